"""Branches according to objdump.

The assembler resolves a branch within one input section itself, so it has no relocation.
"""

import re
import shutil
import subprocess
from pathlib import Path

_OBJDUMP = {
    "ARM": "arm-none-eabi-objdump",
    "RISCV": "riscv64-unknown-elf-objdump",
    "XTENSA": "xtensa-lx106-elf-objdump",
}
_BRANCH = re.compile(r"^ *([0-9a-f]+):\t(?:b|j|call)\S*\t.*?\b([0-9a-f]+) <", re.MULTILINE)


def branches(elf: Path, machine: str) -> list[tuple[int, int]] | None:
    """Site and target of each, or None if this architecture's objdump is not on PATH."""
    objdump = shutil.which(_OBJDUMP[machine])
    if not objdump:
        return None
    command = [objdump, "-d", "--no-show-raw-insn", str(elf)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [(int(site, 16), int(target, 16)) for site, target in _BRANCH.findall(listing)]
