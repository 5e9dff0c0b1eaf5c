"""The `ar` format, in its GNU, BSD and thin forms. Damage raises ValueError or struct.error."""

import os
import struct
from collections.abc import Container, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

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
