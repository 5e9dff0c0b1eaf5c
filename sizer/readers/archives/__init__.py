"""Read what a static library defines, as far as one program may have linked it."""

import os
import struct
from bisect import bisect_left
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from sizer.model.archives import ArchiveMember, Definition, Stretch
from sizer.model.errors import SizerError
from sizer.readers.elf.symbols import symbol_array


def read_members(path: Path, names: Container[str], code_bit: int) -> list[ArchiveMember] | None:
    """The members that define one of `names`, or None if the file is no archive.

    Linkers also take a script under the name of an archive, and Cargo's build scripts write some.
    """
    try:
        with path.open("rb") as file:
            if file.read(len(MAGICS[0])) not in MAGICS:
                return None
            archive = ArFile(file, path.parent)
            members = (
                ArchiveMember(name, read_definitions(data, names, code_bit))
                for name, data in archive.members_defining(names)
                if not name.endswith(".rcgu.o")  # Rust's names tell more than the archive does
            )
            return [member for member in members if member.definitions]
    except OSError as error:
        raise SizerError(f"cannot be read: {error.strerror}") from None
    except (ValueError, IndexError, struct.error):
        raise SizerError("is damaged or cut short") from None


# The `ar` format, in its GNU, BSD and thin forms. Damage raises ValueError or struct.error.

MAGICS = (b"!<arch>\n", b"!<thin>\n")
MAX_MEMBER = 256 << 20

_HEADER = struct.Struct("16s32x10s2s")  # name, then date, owner and mode, then size and a mark
_INDEX_WORDS = {"/": "I", "/SYM64/": "Q"}
_LONG_NAMES = "//"
_BSD_NAME = "#1/"  # and the length of the name, which comes before the contents


class _Header(NamedTuple):
    name: str
    start: int
    size: int


class ArFile:
    """Reads only what is asked for: a build folder can hold hundreds of megabytes of archives."""

    def __init__(self, file: BinaryIO, folder: Path) -> None:
        self._file, self._folder = file, folder
        self._length = os.fstat(file.fileno()).st_size
        self._is_thin = self._read(0, len(MAGICS[1])) == MAGICS[1]
        self._index: _Header | None = None
        self._long_names = b""
        self._first = len(MAGICS[0])
        while self._first < self._length:
            header = self._header(self._first)
            if header.name == _LONG_NAMES:
                self._long_names = self._read(header.start, header.size)
            elif header.name in _INDEX_WORDS:
                self._index = self._index or header
            else:
                break
            self._first = _even(header.start + header.size)

    def members_defining(self, names: Container[str]) -> Iterator[tuple[str, bytes]]:
        """Each member's name and contents. Without an index, all members are candidates."""
        offsets = self._indexed(self._index, names) if self._index else self._all_offsets()
        return map(self._member, offsets)

    def _indexed(self, index: _Header, names: Container[str]) -> list[int]:
        data, word = self._read(index.start, index.size), _INDEX_WORDS[index.name]
        width = struct.calcsize(f">{word}")
        (count,) = struct.unpack_from(f">{word}", data)
        offsets = struct.unpack_from(f">{count}{word}", data, width)
        defined = data[width * (count + 1) :].decode(errors="replace").split("\0")
        return sorted({at for at, name in zip(offsets, defined, strict=False) if name in names})

    def _all_offsets(self) -> list[int]:
        offsets, at = [], self._first
        while at < self._length:
            offsets.append(at)
            header = self._header(at)
            at = _even(header.start + (0 if self._is_thin else header.size))
        return offsets

    def _member(self, offset: int) -> tuple[str, bytes]:
        name, start, size = self._header(offset)
        if name.startswith(_BSD_NAME):
            length = int(name.removeprefix(_BSD_NAME))
            name = self._read(start, length).rstrip(b"\0").decode(errors="replace")
            start, size = start + length, size - length
        elif name.startswith("/"):
            at = int(name[1:])
            name = self._long_names[at : self._long_names.index(b"\n", at)].decode(errors="replace")
        name = name.removesuffix("/")
        if not self._is_thin:
            return name, self._read(start, size)
        outside = self._folder / name
        if not outside.is_file() or outside.stat().st_size > MAX_MEMBER:
            raise ValueError(name)
        return name, outside.read_bytes()

    def _header(self, offset: int) -> _Header:
        name, size, mark = _HEADER.unpack(self._read(offset, _HEADER.size))
        if mark != b"`\n" or int(size) < 0:
            raise ValueError(offset)
        return _Header(name.rstrip().decode(errors="replace"), offset + _HEADER.size, int(size))

    def _read(self, start: int, size: int) -> bytes:
        if not 0 <= size <= min(self._length - start, MAX_MEMBER):
            raise ValueError(start)
        self._file.seek(start)
        return self._file.read(size)


def _even(offset: int) -> int:
    return offset + offset % 2


# The symbols of a relocatable ELF file. Damage raises ValueError, IndexError or struct.error.

SHT_SYMTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 2, 4, 8, 9
STT_FUNC = 2
SHN_LORESERVE = 0xFF00
_BINDINGS = {0: "local", 2: "weak"}
# The most that a linker rewrites from a relocation's offset on: RISC-V's auipc and jalr.
_RELOCATED = 8


class _SectionHeader(NamedTuple):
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
        self.sections = list(map(_SectionHeader._make, layout.iter_unpack(rows)))
        if len(self.sections) < count:
            raise ValueError(count)
        self._relocations = {s.info: s for s in self.sections if s.type in (SHT_REL, SHT_RELA)}
        self._offsets: dict[int, list[int]] = {}

    def contents(self, section: _SectionHeader) -> bytes:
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
