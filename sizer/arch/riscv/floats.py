"""The FPU that a RISC-V file assumes, from its ELF flags and attributes."""

import re

from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse

EF_RISCV_FLOAT_ABI, EF_RISCV_FLOAT_ABI_DOUBLE = 0x6, 0x4


def read_float_use(elf: Elf) -> FloatUse:
    abi = elf.flags & EF_RISCV_FLOAT_ABI
    found = re.search(rb"rv(?:32|64)([a-z0-9_]+)", elf.note_section(".riscv.attributes"))
    parts = found[1].decode().split("_") if found else []
    letters = "".join(re.sub(r"\d+(?:p\d+)?", "", p) for p in parts if p[:1] not in ("z", "x", "s"))
    claim = f"rv{elf.bits}{letters}" if found else "the ELF header's flags"
    if abi >= EF_RISCV_FLOAT_ABI_DOUBLE:
        return FloatUse("double", "double", claim)
    if {"d", "g"} & set(letters):
        return FloatUse("single" if abi else "soft", "double", claim)
    if abi or "f" in letters:
        return FloatUse("single" if abi else "soft", "single", claim)
    return FloatUse("soft", "none", claim)
