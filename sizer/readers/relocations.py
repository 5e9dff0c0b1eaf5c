"""Relocations that a linked file kept: from --emit-relocs, or for a loader."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sizer.model.elf import Elf
from sizer.readers.symbols import symbol_array

Ints = NDArray[np.int64]

_ABSOLUTE_WORD = {"ARM": (2, 38), "RISCV": (1, 2), "XTENSA": (1,), "X86_64": (1,)}
_RELATIVE = {"X86_64": 8, "AARCH64": 1027, "RISCV": 3}
_MOVT = {"ARM": (48,)}
_LOW_HALF = {"RISCV": (27, 28)}


@dataclass(frozen=True)
class Relocations:
    """Addresses where the linker wrote an absolute address."""

    words: Ints  # a whole word
    instructions: Ints  # the instruction that completes one
    low_halves: Ints  # those instructions whose target is known from the addend ...
    low_targets: Ints  # ... and their targets


def read_relocations(elf: Elf) -> Relocations | None:
    site, kind, symbol, addend = _entries(elf, loaded=False)
    if not len(site) or elf.machine not in _ABSOLUTE_WORD:
        return None
    table = next((section for section in elf.sections if section.type == "SYMTAB"), None)
    values = symbol_array(elf.contents(table) if table else b"", elf.bits, elf.little_endian)
    low = np.isin(kind, _LOW_HALF.get(elf.machine, ())) & (symbol < len(values))
    return Relocations(
        words=site[np.isin(kind, _ABSOLUTE_WORD[elf.machine])],
        instructions=site[low | np.isin(kind, _MOVT.get(elf.machine, ()))],
        low_halves=site[low],
        low_targets=values["value"][symbol[low]].astype(np.int64) + addend[low],
    )


def read_load_time_pointers(elf: Elf) -> tuple[Ints, Ints]:
    """In a position-independent program: where the loader writes pointers, and their values."""
    site, kind, _, addend = _entries(elf, loaded=True)
    relative = kind == _RELATIVE.get(elf.machine, -1)
    return site[relative], addend[relative]


def _entries(elf: Elf, loaded: bool) -> tuple[Ints, Ints, Ints, Ints]:
    allocated = {section.name for section in elf.sections if section.allocated}
    word = np.dtype(f"{'<' if elf.little_endian else '>'}i{elf.bits // 8}")
    tables = [np.empty((0, 3), np.int64)]
    for section in elf.sections:
        if section.type not in ("REL", "RELA") or section.allocated != loaded:
            continue
        if loaded or section.name.removeprefix(f".{section.type.lower()}") in allocated:
            width = 3 if section.type == "RELA" else 2
            count = section.size // (word.itemsize * width)
            rows = np.frombuffer(elf.contents(section), word, count * width).reshape(count, width)
            tables.append(np.pad(rows.astype(np.int64), ((0, 0), (0, 3 - width))))
    site, info, addend = np.concatenate(tables).T
    if elf.bits == 32:
        return site & 0xFFFFFFFF, info & 0xFF, info >> 8 & 0xFFFFFF, addend
    return site, info & 0xFFFFFFFF, info >> 32 & 0xFFFFFFFF, addend
