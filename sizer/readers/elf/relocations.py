"""Relocations that a linked file kept: from --emit-relocs, or for a loader."""

import numpy as np
from msgspec import Struct

from sizer.arch import architecture_of
from sizer.model.arrays import Ints, among, ints
from sizer.model.elf import Elf
from sizer.readers.elf.symbols import symbol_array

_STT_OBJECT = 1


class Relocations(Struct, frozen=True):
    """Addresses where the linker wrote an absolute address."""

    words: Ints  # a whole word
    instructions: Ints  # the instruction that completes one
    low_halves: Ints  # those instructions whose target is known from the addend ...
    low_targets: Ints  # ... and their targets
    sites: Ints  # those of any kind that name a variable or a table ...
    objects: Ints  # ... and its address, whatever is added to it


def read_relocations(elf: Elf) -> Relocations | None:
    site, kind, symbol, addend = _entries(elf, loaded=False)
    types = architecture_of(elf.machine).relocations
    if not len(site) or not types.absolute_word:
        return None
    table = next((section for section in elf.sections if section.type == "SYMTAB"), None)
    values = symbol_array(elf.contents(table) if table else b"", elf.bits, elf.little_endian)
    low = np.isin(kind, types.lower_half) & (symbol < len(values))
    is_named = symbol < len(values)
    is_named[is_named] = values["info"][symbol[is_named]] & 0xF == _STT_OBJECT
    # The linker fills the global offset table itself, and keeps no relocations for it.
    tables = (each for each in elf.sections if each.name.startswith(".got") and each.has_contents)
    got = [np.arange(each.address, each.end, elf.bits // 8) for each in tables]
    return Relocations(
        words=np.concatenate([site[np.isin(kind, types.absolute_word)], *got]),
        instructions=site[low | np.isin(kind, types.upper_half + types.relaxed)],
        low_halves=site[low],
        low_targets=values["value"][symbol[low]].astype(np.int64) + addend[low],
        sites=site[is_named],
        objects=values["value"][symbol[is_named]].astype(np.int64),
    )


def read_load_time_pointers(elf: Elf) -> tuple[Ints, Ints]:
    """In a position-independent program: where the loader writes pointers, and their values."""
    site, kind, _, addend = _entries(elf, loaded=True)
    relative = among(kind, ints(sorted(architecture_of(elf.machine).relocations.relative_word)))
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
