"""The symbols of a relocatable ELF file. Damage raises ValueError, IndexError or struct.error."""

import struct
from bisect import bisect_left
from collections.abc import Container
from typing import NamedTuple

import numpy as np

from sizer.model.archives import Definition, Stretch
from sizer.readers.elf.symbols import symbol_array

SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 2, 4, 8, 9
STT_FUNC = 2
SHN_LORESERVE = 0xFF00
_BINDINGS = {0: "local", 2: "weak"}
# The most that a linker rewrites from a relocation's offset on: RISC-V's auipc and jalr.
_RELOCATED = 8


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    align: int
    entry_size: int


def read_definitions(data: bytes, names: Container[str], code_bit: int) -> list[Definition]:
    """Those of an object's symbols that are in `names`. Bitcode and other formats have none."""
    if not data.startswith(b"\x7fELF"):
        return []
    file = _Object(data)
    table = next((section for section in file.sections if section.type == SHT_SYMTAB), None)
    if table is None:
        return []
    strings = file.contents(file.sections[table.link])
    symbols = symbol_array(file.contents(table), file.bits, file.order == "<")
    # A label in assembly has no size. Local ones are too many, and their names tell nothing.
    is_named = (symbols["size"] > 0) | (symbols["info"] >> 4 != 0)
    symbols = symbols[is_named & (symbols["section"] > 0) & (symbols["section"] < SHN_LORESERVE)]
    columns = (symbols[column].tolist() for column in ("name", "value", "size", "info", "section"))
    definitions = []
    for name_at, value, size, info, section in zip(*columns, strict=True):
        name = strings[name_at : strings.index(0, name_at)].decode(errors="replace")
        if name in names and not name.startswith(".L"):
            start = value & ~code_bit if info & 15 == STT_FUNC else value
            stretches = file.stretches(section, start, size)
            definitions.append(
                Definition(name, size, _BINDINGS.get(info >> 4, "global"), stretches)
            )
    return definitions


class _Object:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.bits = 64 if data[4] == 2 else 32
        self.order = ">" if data[5] == 2 else "<"
        word = "Q" if self.bits == 64 else "I"
        start, count = struct.unpack_from(f"{self.order}{word}12xH", data, 24 + self.bits // 4)
        layout = struct.Struct(f"{self.order}II4{word}II2{word}")
        rows = data[start : start + count * layout.size]
        self.sections = list(map(_Section._make, layout.iter_unpack(rows)))
        if len(self.sections) < count:
            raise ValueError(count)
        self._relocations = {s.info: s for s in self.sections if s.type in (SHT_REL, SHT_RELA)}
        self._offsets: dict[int, list[int]] = {}

    def contents(self, section: _Section) -> bytes:
        if section.offset + section.size > len(self._data):
            raise ValueError(section)
        return self._data[section.offset : section.offset + section.size]

    def stretches(self, number: int, start: int, size: int) -> list[Stretch]:
        section = self.sections[number]
        if section.type == SHT_NOBITS:
            return []
        offsets, end = self._relocated(number), min(start + size, section.size)
        found, at = [], start
        for offset in (*offsets[bisect_left(offsets, start) : bisect_left(offsets, end)], end):
            if offset > at:
                stored = self._data[section.offset + at : section.offset + offset]
                found.append(Stretch(at - start, stored))
            at = offset + _RELOCATED
        return found

    def _relocated(self, number: int) -> list[int]:
        """The offsets at which a section has relocations, sorted."""
        if number not in self._offsets:
            table, self._offsets[number] = self._relocations.get(number), []
            if table:
                words = np.frombuffer(self.contents(table), f"{self.order}u{self.bits // 8}")
                fields = 3 if table.type == SHT_RELA else 2
                self._offsets[number] = sorted(words[::fields].tolist())
        return self._offsets[number]
