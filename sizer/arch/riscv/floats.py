"""The FPU that a RISC-V file assumes, from its ELF flags and attributes."""

import re

from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse


def read_float_use(elf: Elf) -> FloatUse:
    width = elf.flags >> 1 & 3
    found = re.search(rb"rv(?:32|64)([a-z0-9_]+)", elf.note_section(".riscv.attributes"))
    parts = found[1].decode().split("_") if found else []
    letters = "".join(re.sub(r"\d+(?:p\d+)?", "", p) for p in parts if p[:1] not in ("z", "x", "s"))
    claim = f"rv{elf.bits}{letters}" if found else "the ELF header's flags"
    if width >= 2:
        return FloatUse("double", "double", claim)
    if {"d", "g"} & set(letters):
        return FloatUse("single" if width else "soft", "double", claim)
    if width or "f" in letters:
        return FloatUse("single" if width else "soft", "single", claim)
    return FloatUse("soft", "none", claim)
