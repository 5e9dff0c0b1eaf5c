"""Rebuild the objects of meter.rs. They are kept, since few machines can build them.

Usage: python build.py [RUSTC_OPTION ...], such as --sysroot.
"""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
TARGETS = {
    "thumb": ("thumbv7em-none-eabihf", ()),
    "riscv": ("riscv32imac-unknown-none-elf", ("-Ctarget-feature=+relax",)),
}
OPTIONS = ("--edition=2024", "-Copt-level=z", "-Clto", "-Cpanic=abort", "--emit=obj")

if __name__ == "__main__":
    for name, (target, extra) in TARGETS.items():
        command = ["rustc", f"--target={target}", *OPTIONS, *extra, *sys.argv[1:]]
        output = ["meter.rs", "-o", f"meter-{name}.o"]
        subprocess.run([*command, *output], cwd=HERE, check=True)
        subprocess.run(["llvm-objcopy", "--strip-debug", output[-1]], cwd=HERE, check=True)
