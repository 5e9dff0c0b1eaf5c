"""Read a file that is ready to flash: a plain binary, Intel HEX or UF2."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from msgspec import Struct

from sizer.files import read_bytes
from sizer.model.elf import bank_of
from sizer.model.errors import SizerError
from sizer.model.image import Image
from sizer.model.sizes import exact, round_size

SUFFIXES = (".bin", ".hex", ".uf2")
MAX_HEX = 64 << 20
MAX_RANGES = 1000

_AGAIN = "Build or copy the file again."
_HEX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+:[0-9A-Fa-f]{10,}+[ \t]*+(?:[\r\n]|\Z)")
_HEX_RECORD = re.compile(r":(?>[0-9A-Fa-f]{2}){5,}+")
_HEX_END = ":00000001FF"
_HEX_DATA, _HEX_LAST_TYPE = 0, 5
_HEX_BASE_SHIFTS = {2: 4, 4: 16}  # by record type: extended segment and extended linear address
_UF2_MAGIC = b"UF2\nWQ]\x9e"
_UF2_BLOCK = struct.Struct("<8s6I476sI")
_UF2_END = 0x0AB16F30
_UF2_NOT_MAIN_FLASH, _UF2_FILE_CONTAINER, _UF2_HAS_FAMILY = 0x1, 0x1000, 0x2000
_MCUBOOT_HEADER = struct.Struct("<IIHHI")
_MCUBOOT_TLVS = struct.Struct("<HH")
_MCUBOOT_MAGIC, _MCUBOOT_TLV_MAGIC = 0x96F3B83D, 0x6907
_OTHER_FORMATS = (
    (rb"\x7fELF", "an ELF file"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
    (rb"S0[0-9A-Fa-f]{8,}+[\r\n]", "a file of S-records"),
    (rb"\xff\xfe:\0|\xfe\xff\0:", "an Intel HEX file that was saved as UTF-16"),
)

Chunk = tuple[int, bytes]  # an address, and what is stored from there


class FlashFile(Struct, frozen=True):
    contents: bytes  # all that it stores, by address and without the gaps
    ranges: tuple[tuple[int, int], ...] = ()  # a plain binary tells no addresses
    notes: tuple[str, ...] = ()

    def as_binary(self, address: int) -> bytes:
        """As a .bin would hold it, with erased gaps, for the memory that `address` is in.

        If it stores nothing there, as with a file for another slot, for its largest range's.
        """
        if not self.ranges:
            return self.contents
        banks = [range(bank_of(start), bank_of(end - 1) + 1) for start, end in self.ranges]
        if not any(bank_of(address) in each for each in banks):
            address = max(self.ranges, key=lambda each: each[1] - each[0])[0]
        binary = bytearray()
        taken, reached = 0, None
        for (start, end), spanned in zip(self.ranges, banks, strict=True):
            if bank_of(address) in spanned:
                binary += b"\xff" * (0 if reached is None else start - reached)
                binary += self.contents[taken : taken + end - start]
                reached = end
            taken += end - start
        return bytes(binary)

    def image(self, chip: str | None) -> Image:
        return Image(
            length=len(self.contents), format="bin", chip=chip, ranges=self.ranges, notes=self.notes
        )


def read_flash_file(path: Path) -> FlashFile:
    """The format is told by the contents, whatever the file is called."""
    data = read_bytes(path)
    for pattern, what in _OTHER_FORMATS:
        if re.match(pattern, data):
            raise SizerError(
                f"{path} is {what}, not a flash image",
                "Give the .bin, .hex or .uf2 that is flashed.",
            )
    if data.startswith(_UF2_MAGIC):
        found = _uf2(data, path)
    elif _HEX_START.match(data):
        found = _joined(_hex_chunks(data, path), path)
    elif data and path.suffix.lower() in (".hex", ".uf2"):
        raise SizerError(f"{path} does not start as a {path.suffix} file does", _AGAIN)
    else:
        found = FlashFile(data)
    if not found.contents:
        raise SizerError(f"{path} is empty", "Build the image again.")
    return _without_slot_padding(found)


def _hex_chunks(data: bytes, path: Path) -> list[Chunk]:
    if len(data) > MAX_HEX:
        raise SizerError(f"{path} is larger than {round_size(MAX_HEX)}, the limit for Intel HEX")
    # A DOS editor ends a file with Ctrl-Z.
    records = data.decode("utf-8-sig", "replace").rstrip("\x1a").split()
    if records[-1].upper() != _HEX_END:
        raise SizerError(f"{path} is cut short: it does not end with {_HEX_END}", _AGAIN)
    chunks, base = [], 0
    for number, record in enumerate(records, 1):
        try:
            kind, offset, payload = _hex_record(record)
        except ValueError as error:
            raise SizerError(
                f"{path} is a damaged Intel HEX file: its record {number} {error}", _AGAIN
            ) from None
        if kind == _HEX_DATA and payload:
            chunks.append((base + offset, payload))
        elif kind in _HEX_BASE_SHIFTS:
            base = int.from_bytes(payload) << _HEX_BASE_SHIFTS[kind]
    chunks.sort()
    if any(start + len(payload) > after for (start, payload), (after, _) in pairwise(chunks)):
        raise SizerError(f"{path} stores something twice at one address", _AGAIN)
    return chunks


def _hex_record(record: str) -> tuple[int, int, bytes]:
    """Its type, its address field and its data. Raises ValueError with what is wrong."""
    if not _HEX_RECORD.fullmatch(record):
        raise ValueError("is not a colon and pairs of hexadecimal digits")
    fields = bytes.fromhex(record[1:])
    kind, payload = fields[3], fields[4:-1]
    if fields[0] != len(payload) or (kind in _HEX_BASE_SHIFTS and len(payload) != 2):
        raise ValueError("has the wrong length")
    if sum(fields) % 256:
        raise ValueError("has the wrong checksum")
    if kind > _HEX_LAST_TYPE:
        raise ValueError(f"has the unknown type {kind}")
    return kind, int.from_bytes(fields[1:3]), payload


def _uf2(data: bytes, path: Path) -> FlashFile:
    if len(data) % _UF2_BLOCK.size:
        raise SizerError(f"{path} is cut short in the middle of a UF2 block", _AGAIN)
    chunks: dict[int, list[Chunk]] = defaultdict(list)
    totals: dict[int, int] = {}
    for number, block in enumerate(_UF2_BLOCK.iter_unpack(data), 1):
        magic, flags, address, size, _, total, family, payload, end = block
        if (magic, end) != (_UF2_MAGIC, _UF2_END) or size > len(payload):
            raise SizerError(f"{path} is a damaged UF2 file: see its block {number}", _AGAIN)
        family = family if flags & _UF2_HAS_FAMILY else 0
        totals[family] = total
        if not flags & (_UF2_NOT_MAIN_FLASH | _UF2_FILE_CONTAINER):
            chunks[family].append((address, payload[:size]))
    # A board writes the blocks of its own family and skips the others.
    main = max(chunks, key=lambda family: len(chunks[family]), default=0)
    if (missing := totals.get(main, 0) - len(data) // _UF2_BLOCK.size) > 0:
        raise SizerError(f"{path} is cut short: it lacks {missing:,} of its UF2 blocks", _AGAIN)
    found = _joined(chunks[main], path)
    if len(chunks) == 1:
        return found
    note = f"{path.name} is for several chip families. Only the largest, {main:#x}, is counted."
    return FlashFile(found.contents, found.ranges, (note,))


def _joined(chunks: Iterable[Chunk], path: Path) -> FlashFile:
    contents = bytearray()
    ranges: list[tuple[int, int]] = []
    for address, data in sorted(chunks):
        start = address
        if ranges and address <= ranges[-1][1]:
            start, reached = ranges.pop()
            address, data = reached, data[reached - address :]
        contents += data
        ranges.append((start, address + len(data)))
    if len(ranges) > MAX_RANGES:
        raise SizerError(
            f"{path} stores more than {MAX_RANGES:,} separate ranges, which is the limit",
            "Give the .bin of the same build.",
        )
    return FlashFile(bytes(contents), tuple(ranges))


def _without_slot_padding(found: FlashFile) -> FlashFile:
    """`imgtool sign --pad` fills the whole slot. The image ends after its signature."""
    data = found.contents
    if len(data) < _MCUBOOT_HEADER.size:
        return found
    magic, _, header, protected, body = _MCUBOOT_HEADER.unpack_from(data)
    end = header + body + protected
    if magic != _MCUBOOT_MAGIC or end + _MCUBOOT_TLVS.size > len(data):
        return found
    magic, tlvs = _MCUBOOT_TLVS.unpack_from(data, end)
    end += tlvs
    is_whole = not found.ranges or found.ranges[0][1] - found.ranges[0][0] >= end
    if magic != _MCUBOOT_TLV_MAGIC or not is_whole or not _is_padding(data[end:]):
        return found
    note = f"{exact(len(data) - end)} of padding after MCUboot's signature are left out."
    ranges = tuple((start, start + end) for start, _ in found.ranges[:1])
    return FlashFile(data[:end], ranges, (*found.notes, note))


def _is_padding(rest: bytes) -> bool:
    """Erased flash, but for the trailer's few flags and its magic at the very end."""
    return bool(rest) and not rest[:-128].strip(b"\0\xff")
