"""Find the references in machine code. A new architecture is a module and a row here."""

from collections.abc import Callable
from importlib import import_module

from sizer.attribution.arch.found import Found
from sizer.attribution.extents import Extents
from sizer.attribution.memory import Memory

Scanner = Callable[[Memory, Extents], Found]

_MODULES = {"ARM": "thumb", "RISCV": "riscv", "XTENSA": "xtensa", "X86_64": "x86_64"}


def scanner_for(memory: Memory) -> Scanner | None:
    module = _MODULES.get(memory.elf.machine)
    if module is None or not memory.elf.little_endian:
        return None
    scan: Scanner = import_module(f"{__name__}.{module}").scan
    return scan
