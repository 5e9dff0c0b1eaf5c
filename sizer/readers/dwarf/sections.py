"""Fetch and unpack the debug sections."""

import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import zstandard
from msgspec import Struct

from sizer.model.elf import SHF_COMPRESSED, Elf

MAX_UNPACKED = 512 << 20
MAX_TEXT = 4096
_NAMES = ("info", "abbrev", "str", "line_str", "str_offsets", "addr", "ranges", "rnglists", "line")
_ZLIB, _ZSTD = 1, 2


class DwarfError(Exception):
    """The DWARF cannot be read. The text completes "..., because"."""


class DwarfLimitError(DwarfError):
    """The file as a whole is past a limit, so no further unit is tried."""


# What reading bytes that are not what they should be can raise.
DAMAGE = (IndexError, KeyError, ValueError, OverflowError, struct.error, zlib.error)
DAMAGED = "it is damaged or cut short"


@contextmanager
def damage_reported() -> Iterator[None]:
    try:
        yield
    except DAMAGE as error:
        raise DwarfError(DAMAGED) from error


class DebugSections(Struct, frozen=True):
    order: Literal["little", "big"]
    info: bytes
    abbrev: bytes
    strings: bytes
    line_strings: bytes
    string_offsets: bytes
    addresses: bytes
    ranges: bytes
    range_lists: bytes
    line: bytes

    def number(self, data: bytes, position: int, size: int) -> int:
        if position + size > len(data):
            raise IndexError(position)
        return int.from_bytes(data[position : position + size], self.order)


def read_sections(elf: Elf) -> DebugSections:
    return DebugSections("little" if elf.little_endian else "big", *unpacked(elf, _NAMES))


def unpacked(elf: Elf, names: tuple[str, ...]) -> list[bytes]:
    """The contents of some sections, each by its name after `.debug_`."""
    stored = [_stored(elf, name) for name in names]
    if sum(size for method, size, _ in stored if method) > MAX_UNPACKED:
        raise DwarfError(f"it unpacks to more than {MAX_UNPACKED >> 20} MiB, which is the limit")
    return [_unpack(*each) for each in stored]


def text_at(data: bytes, position: int) -> str:
    """Cut at MAX_TEXT: the name of a deeply generic function has no bound."""
    if position >= len(data):
        raise IndexError(position)
    end = data.find(0, position, position + MAX_TEXT)
    return data[position : end if end >= 0 else position + MAX_TEXT].decode("utf-8", "replace")


def _stored(elf: Elf, name: str) -> tuple[int, int, memoryview]:
    """A section's compression method, unpacked size and bytes."""
    if section := elf.section_named(f".debug_{name}"):
        data = elf.contents(section)
        if not section.flags & SHF_COMPRESSED:
            return 0, len(data), data
        layout = ("<" if elf.little_endian else ">") + ("II4x" if elf.bits == 32 else "I4xQ8x")
        method, size = struct.unpack_from(layout, data)
        return method, size, data[struct.calcsize(layout) :]
    if section := elf.section_named(f".zdebug_{name}"):
        data = elf.contents(section)
        return _ZLIB, int.from_bytes(data[4:12], "big"), data[12:]
    return 0, 0, memoryview(b"")


def _unpack(method: int, size: int, data: memoryview) -> bytes:
    if not method:
        return bytes(data)
    if method == _ZLIB:
        return zlib.decompressobj().decompress(data, size or 1)
    if method != _ZSTD:
        raise DwarfError(f"it is compressed by unknown method {method}")
    try:
        return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read(size)
    except zstandard.ZstdError as error:
        raise ValueError(str(error)) from error
