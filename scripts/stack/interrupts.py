"""Build a program with nested interrupts, and trace it in QEMU, since Unicorn has no NVIC."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

from elftools.elf.elffile import ELFFile

from scripts.stack.builds import Recipe, build
from scripts.stack.corpus import Truth, save_truth
from scripts.stack.emulator import TOP
from scripts.stack.programs import SOURCES
from scripts.stack.trace import calls_in, functions_of, thumb_step

RECIPES = [
    Recipe(compiler, target, f"{flags} {vectors}".strip(), linker, flash=0)
    for compiler, linker in (("gcc", "ld"), ("clang", "lld"))
    for target, flags in (("m3", "-O0 -g"), ("m3", "-Os"), ("m3", "-O2 -flto -g"), ("m0", "-Oz"))
    for vectors in ("", "-DRAM_VECTORS")
]
_NESTED_HANDLERS = 9
_REGISTERS = re.compile(r"R13=(\w+) R14=\w+ R15=(\w+)\nXPSR=(\w+)")
_IPSR = 0x1FF


def add_traced_build(folder: Path, number: int) -> Path:
    """Build with one of RECIPES, write the truth as a corpus has it, and return the ELF file."""
    recipe = RECIPES[number]
    source = folder / f"nested{number:02}-c-{recipe.compiler}-{recipe.target}.c"
    shutil.copyfile(SOURCES / "interrupts.c", source)
    elf = build(source, recipe).elf
    with elf.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        start, code = text["sh_addr"], text.data()

    # Each exception is taken once, so its number tells its instructions from the others'.
    steps, lowest = defaultdict(list), TOP
    for registers in _REGISTERS.findall(_trace(elf)):
        sp, pc, xpsr = (int(value, 16) for value in registers)
        steps[xpsr & _IPSR].append(thumb_step(pc, code[pc - start : pc - start + 4]))
        lowest = min(lowest, sp)
    if len(steps) != 1 + _NESTED_HANDLERS:
        raise RuntimeError(f"{elf} took the exceptions {sorted(steps)}")
    functions = functions_of(elf)
    calls = {call for own in steps.values() for call in calls_in(own, functions)}
    save_truth(elf, Truth(depth=TOP - lowest, calls=sorted(calls), recipe=recipe, interrupts=True))
    return elf


def _trace(elf: Path) -> str:
    """The registers before each instruction, until the program asks for a reset."""
    log = elf.with_suffix(".log")
    command = ["qemu-system-arm", "-M", "mps2-an385", "-nic", "none", "-display", "none"]
    command += ["-no-reboot", "-singlestep", "-d", "cpu,nochain", "-D", log, "-kernel", elf]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    return log.read_text()
