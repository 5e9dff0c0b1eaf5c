"""Read a file that is ready to flash: a plain binary, Intel HEX or UF2."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.image import Image
from sizer.model.sizes import exact, round_size

SUFFIXES = (".bin", ".hex", ".uf2")
MAX_HEX = 64 << 20
MAX_RANGES = 1000

_LARGEST_GAP = 64 << 10
_AGAIN = "Build or copy the file again."
_HEX_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+:[0-9A-Fa-f]{10,}+[ \t]*+(?:[\r\n]|\Z)")
_HEX_END = ":00000001FF"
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

    def as_binary(self) -> bytes:
        """As a .bin would hold it, with erased gaps. Of parts that lie far apart, the largest."""
        parts: list[bytearray] = []
        taken = reached = 0
        for start, end in self.ranges:
            if not parts or start - reached > _LARGEST_GAP:
                parts.append(bytearray())
                reached = start
            parts[-1] += b"\xff" * (start - reached) + self.contents[taken : taken + end - start]
            taken, reached = taken + end - start, end
        return bytes(max(parts, key=len, default=self.contents))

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


def _hex_chunks(data: bytes, path: Path) -> Iterable[Chunk]:
    import bincopy  # it takes long to import

    if len(data) > MAX_HEX:
        raise SizerError(f"{path} is larger than {round_size(MAX_HEX)}, the limit for Intel HEX")
    # A DOS editor ends a file with Ctrl-Z.
    records = data.decode("utf-8-sig", "replace").rstrip("\x1a").split()
    if records[-1].upper() != _HEX_END:
        raise SizerError(f"{path} is cut short: it does not end with {_HEX_END}", _AGAIN)
    file = bincopy.BinFile()
    try:
        # In batches, because each separate range slows the library down for all that follow.
        for batch in _batches(records):
            file.add_ihex("\n".join(batch))
            _limit_ranges(len(file.segments), path)
    except bincopy.AddDataError:
        raise SizerError(f"{path} stores something twice at one address", _AGAIN) from None
    except (bincopy.Error, ValueError) as error:
        raise SizerError(f"{path} is a damaged Intel HEX file: {error!s:.160}", _AGAIN) from None
    return [(segment.minimum_address, bytes(segment.data)) for segment in file.segments]


def _batches(records: list[str]) -> Iterable[list[str]]:
    """Each starts with the records that set the base address, which the library forgets."""
    bases: dict[str, str] = {}
    for start in range(0, len(records), MAX_RANGES):
        batch = records[start : start + MAX_RANGES]
        yield [*bases.values(), *batch]
        bases.update((record[7:9], record) for record in batch if record[7:9] in ("02", "04"))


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
    _limit_ranges(len(ranges), path)
    return FlashFile(bytes(contents), tuple(ranges))


def _limit_ranges(count: int, path: Path) -> None:
    if count > MAX_RANGES:
        raise SizerError(
            f"{path} stores more than {MAX_RANGES:,} separate ranges, which is the limit",
            "Give the .bin of the same build.",
        )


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
