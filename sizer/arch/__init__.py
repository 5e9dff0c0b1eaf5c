"""All that differs between instruction sets. A new one is a package and a name in `_KNOWN`."""

from sizer.arch.aarch64 import AARCH64
from sizer.arch.avr import AVR
from sizer.arch.record import Architecture
from sizer.arch.riscv import RISCV
from sizer.arch.thumb import THUMB
from sizer.arch.x86_64 import X86_64
from sizer.arch.xtensa import XTENSA

__all__ = ["Architecture", "architecture_of"]

_KNOWN = {each.machine: each for each in (AARCH64, AVR, RISCV, THUMB, X86_64, XTENSA)}


def architecture_of(machine: str) -> Architecture:
    """The record for an `Elf.machine`. That of an unknown machine claims nothing."""
    return _KNOWN.get(machine) or Architecture(machine=machine)
