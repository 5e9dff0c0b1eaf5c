"""Rebuild the objects of meter.rs. They are kept, since few machines can build them.

Usage: python build.py [RUSTC_OPTION ...], such as --sysroot.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
TARGETS = {
    "thumb": ("thumbv7em-none-eabihf", ()),
    "riscv": ("riscv32imac-unknown-none-elf", ("-Ctarget-feature=+relax",)),
}
# Only a crate that is linked gets LTO, which puts what it needs of core into its object.
OPTIONS = (
    "--edition=2024", "--crate-type=staticlib", "--emit=link,obj", "-Copt-level=z", "-Clto",
    "-Cpanic=abort",
)  # fmt: skip

if __name__ == "__main__":
    for name, (target, extra) in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            command = ["rustc", f"--target={target}", *OPTIONS, *extra, *sys.argv[1:]]
            subprocess.run([*command, "meter.rs", f"--out-dir={folder}"], cwd=HERE, check=True)
            kept = [f"{folder}/meter.o", f"meter-{name}.o"]
            subprocess.run(["llvm-objcopy", "--strip-debug", *kept], cwd=HERE, check=True)
