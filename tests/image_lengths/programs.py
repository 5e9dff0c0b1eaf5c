"""Run the real packers. Each is named by an environment variable, and works offline."""

import os
import subprocess
import tempfile
from pathlib import Path

VARIABLES = {
    "espflash3": "SIZER_ESPFLASH3",
    "espflash4": "SIZER_ESPFLASH4",
    "esptool": "SIZER_ESPTOOL",
}


def real_length(packer, case):
    """The length of the file that the program writes, or None if it refuses."""
    program, page = os.environ[VARIABLES[packer]], case.page_option
    if packer == "esptool":
        command = [program, "--chip", case.chip, "elf2image", "-o", "out.bin", "in.elf"]
        command += ["--flash-mmu-page-size", f"{page // 1024}KB"] if page else []
        command += ["--ram-only-header"] if case.ram_only_header else []
    else:
        command = [program, "--skip-update-check", "save-image", "--chip", case.chip]
        command += ["--flash-size", "16mb", "in.elf", "out.bin"]
        if packer == "espflash4":
            command += ["--ignore-app-descriptor"]
            command += ["--mmu-page-size", str(page)] if page else []
        elif page not in (None, 65536):
            return None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.elf").write_bytes(case.data)
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=60, check=False)
        return None if done.returncode else Path(folder, "out.bin").stat().st_size
