"""Where the ESP packers differ, and how each turns sections into segments."""

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from sizer.image.chips import DEFAULT_PAGE, Chip
from sizer.image.spelling import look_up
from sizer.model.elf import Section
from sizer.model.sizes import align_up

ESPFLASH3, ESPFLASH4, ESPTOOL, RAW = PACKERS = ("espflash3", "espflash4", "esptool", "raw")

APP_DESCRIPTOR = ".flash.appdesc"
BOOT_DESCRIPTOR = ".dram0.bootdesc"

_SPELLINGS = {name: name for name in PACKERS} | {
    "espflash": ESPFLASH4,
    "cargoespflash": ESPFLASH4,
    "espflashv3": ESPFLASH3,
    "espflashv4": ESPFLASH4,
    "esptool.py": ESPTOOL,
    "objcopy": RAW,
}

_PACKED_TYPES = {
    ESPFLASH3: ("PROGBITS",),
    ESPFLASH4: ("PROGBITS", "INIT_ARRAY"),
    ESPTOOL: ("PROGBITS", "INIT_ARRAY", "FINI_ARRAY", "PREINIT_ARRAY"),
}


class Segment(Struct, frozen=True):
    """Neighbouring sections under one header. `name` is the first section's."""

    name: str
    address: int
    size: int
    align: int = 1

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def padded_size(self) -> int:
        return align_up(self.size, 4)


def normal_packer(text: str) -> str:
    """Turn "espflash" or "Espflash 4" into "espflash4". Raises SizerError for an unknown one."""
    return look_up(text, _SPELLINGS, "packer")


def packers_for(chip: Chip) -> tuple[str, ...]:
    """Those that know the chip, the oldest first."""
    known = {ESPFLASH3: chip.espflash3, ESPFLASH4: chip.espflash4, ESPTOOL: True}
    return tuple(packer for packer, knows in known.items() if knows)


def page_sizes(chip: Chip, packer: str) -> tuple[int, ...]:
    if packer == ESPFLASH3:
        return (DEFAULT_PAGE,)
    return chip.espflash_pages if packer == ESPFLASH4 and chip.espflash_pages else chip.pages


def make_segments(
    sections: Sequence[Section], chip: Chip, packer: str, ram_first: bool = False
) -> tuple[list[Segment], list[Segment]]:
    """The paged segments and the RAM segments, each in the order that the packer takes them."""
    pieces = [
        Segment(s.name, _address(s, chip, packer), s.size, max(s.align, 1))
        for s in sections
        if s.type in _PACKED_TYPES[packer] and s.address and s.size
        if s.flags or packer != ESPFLASH4
    ]
    descriptor = next((p.address for p in pieces if p.name == APP_DESCRIPTOR), None)
    if ram_first or packer != ESPTOOL:
        pieces.sort(key=lambda piece: piece.address)
    if ram_first:
        pieces = [*(_filled(*pair) for pair in pairwise(pieces)), *pieces[-1:]]
    segments = sorted(_merge(pieces, chip, packer), key=lambda segment: segment.address)
    if packer == ESPTOOL:
        segments.sort(key=lambda s: s.name not in (APP_DESCRIPTOR, BOOT_DESCRIPTOR))
    elif packer == ESPFLASH4 and descriptor is not None:
        segments.sort(key=lambda s: not s.address <= descriptor < s.end)
    paged = [segment for segment in segments if chip.is_paged(segment.address)]
    return paged, [segment for segment in segments if not chip.is_paged(segment.address)]


def _address(section: Section, chip: Chip, packer: str) -> int:
    # A load address in flash is for the program's own start-up code, not for the bootloader.
    if packer == ESPFLASH4 and not chip.is_paged(section.load_address):
        return section.load_address
    return section.address


def _filled(piece: Segment, following: Segment) -> Segment:
    """With --ram-only-header, esptool fills a gap that the next section's alignment has left."""
    if align_up(piece.address + piece.padded_size, following.align) != following.address:
        return piece
    return replace(piece, size=following.address - piece.address)


def _merge(pieces: list[Segment], chip: Chip, packer: str) -> list[Segment]:
    merged: list[Segment] = []
    for piece in pieces:
        if merged and _joins(merged[-1], piece, chip, packer):
            merged[-1] = replace(merged[-1], size=piece.end - merged[-1].address)
        else:
            merged.append(piece)
    return merged


def _joins(last: Segment, piece: Segment, chip: Chip, packer: str) -> bool:
    if packer == ESPFLASH4:
        return last.end <= piece.address <= align_up(last.end, 4)
    if packer == ESPTOOL and _memory(last, chip) != _memory(piece, chip):
        return False
    return last.address + last.padded_size == piece.address


def _memory(segment: Segment, chip: Chip) -> tuple[str, int]:
    return chip.region_at(segment.address), bisect(chip.seams, segment.address)
