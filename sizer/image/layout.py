"""Lay an ESP image out as each packer does: sections into segments, and those into the file.

Only offsets are kept, never bytes.
"""

from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from sizer.image.chips import DEFAULT_PAGE, Chip, look_up
from sizer.model.elf import Section
from sizer.model.image import Drop, Signing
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


# The offsets of the segments in the file.

IMAGE_HEADER = 24
SEGMENT_HEADER = 8
DIGEST = 32
_CHECKSUM = 16  # one byte, padded
# Old bootloaders do not map a segment's last page if it holds less than this.
_MIN_TAIL = 0x24
# The header counts segments in one byte. Packing stops past that.
MAX_SEGMENTS = 255
# Secure Boot 1 appends a version word and an ECDSA signature. Version 2 appends a whole sector.
_SIGNATURE_V1 = 68
_SECTOR = 4096


class Format(Struct, frozen=True):
    """All that decides an image's layout, besides its segments."""

    chip: Chip
    packer: str
    page: int
    ram_first: bool = False  # esptool's --ram-only-header
    signing: Signing = Signing()


class Layout(Struct):
    length: int = IMAGE_HEADER
    segments: int = 0
    misfit: str = ""  # a segment that esptool fails to align
    secure_pad: int | None = None  # the size of the segment that pads a signed image

    def add(self, size: int) -> None:
        self.length += SEGMENT_HEADER + size
        self.segments += 1

    def add_checksum(self) -> None:
        self.length = align_up(self.length + 1, _CHECKSUM)


def lay_out(paged: Sequence[Segment], ram: Sequence[Segment], form: Format) -> Layout:
    return (_ram_first if form.ram_first else _ram_as_filler)(paged, ram, form)


def _ram_as_filler(paged: Sequence[Segment], ram: Sequence[Segment], form: Format) -> Layout:
    layout = Layout()
    filler = deque(segment.padded_size for segment in ram)
    for segment in paged:
        while layout.segments <= MAX_SEGMENTS and (size := _padding(layout, segment, form)):
            if size > SEGMENT_HEADER and filler:
                available = filler.popleft()
                if available > size:
                    filler.appendleft(available - size)
                size = align_up(min(size, available), 4)
            layout.add(size)
        _add_paged(layout, segment, form)
    for size in filler:
        layout.add(align_up(size, 4))
    if form.signing.is_padded:
        _add_secure_pad(layout, form)
    layout.add_checksum()
    layout.length += DIGEST
    if form.signing.version == 1:
        layout.length += _SIGNATURE_V1
    elif form.signing.version == 2:
        layout.length = align_up(layout.length, _SECTOR) + _SECTOR
    return layout


def _add_secure_pad(layout: Layout, form: Format) -> None:
    """esptool's --secure-pad ends the page with the signature, and --secure-pad-v2 before it."""
    after = _CHECKSUM + DIGEST
    if form.signing.version == 1:
        after += align_up(_SIGNATURE_V1, _CHECKSUM)
    layout.secure_pad = -(layout.length + SEGMENT_HEADER + after) % form.page
    layout.add(layout.secure_pad)


def _padding(layout: Layout, segment: Segment, form: Format) -> int:
    """The size of the padding segment after which file offset and address agree in a page."""
    gap = (segment.address - SEGMENT_HEADER - layout.length) % form.page
    if not gap:
        return 0
    offset = segment.address % form.page
    if gap % 4 or (gap == SEGMENT_HEADER and offset < 2 * SEGMENT_HEADER):
        layout.misfit = segment.name
    # esptool always pads into the next page, even when the right offset is still ahead in this.
    skips = layout.length % form.page < offset - SEGMENT_HEADER
    if gap <= SEGMENT_HEADER or (skips and form.packer == ESPTOOL):
        gap += form.page
    return gap - SEGMENT_HEADER


def _add_paged(layout: Layout, segment: Segment, form: Format) -> None:
    layout.add(segment.padded_size)
    if form.packer != ESPTOOL or form.chip.pads_last_page:
        layout.length += align_up(max(0, _MIN_TAIL - layout.length % form.page), 4)


def _ram_first(paged: Sequence[Segment], ram: Sequence[Segment], form: Format) -> Layout:
    """The ROM loads the RAM segments and sees no others. The program maps its flash itself."""
    layout = Layout()
    for segment in ram:
        layout.add(segment.padded_size)
    layout.add_checksum()
    for segment in reversed(paged):
        in_flash = form.chip.boot_offset + layout.length + 2 * SEGMENT_HEADER
        layout.add((segment.address - in_flash) % form.page)
        _add_paged(layout, segment, form)
    return layout


# How far a paged segment can grow before the image jumps.

# Headers, a segment's least tail and the checksum's padding move an image by less than this.
_NOISE = 128
# A jump comes within this distance of a page boundary, or of the next segment's place in a page.
_REACH = 64
# Linker scripts that put one segment right after another leave no more than this between them.
_FIXED_GAP = 256


def find_step(paged: Sequence[Segment], ram: Sequence[Segment], form: Format) -> int | None:
    """The least growth, over the paged segments, that is safe while one byte more is not.

    A few sizes cost a page that 8 bytes more give back. They count only if no jump lasts.
    """
    lasting, passing = [], []
    for grown, segment in enumerate(paged):

        def length(growth: int, grown: int = grown) -> int:
            return lay_out(_grow(paged, grown, growth, form), ram, form).length

        for growth in _candidate_growths(paged, grown, form):
            before = length(growth)
            if length(growth + 4) - before > _NOISE:
                step = segment.padded_size - segment.size + growth
                passing.append(step)
                if length(growth + _REACH) - before > _REACH + _NOISE:
                    lasting.append(step)
                    break
    return min(lasting or passing, default=None)


def find_drop(paged: Sequence[Segment], ram: Sequence[Segment], form: Format) -> Drop | None:
    """The step's mirror: the least shrinking after which the image falls, and stays down."""
    drops, now = [], lay_out(paged, ram, form).length
    for shrunk, segment in enumerate(paged):

        def gain(shrink: int, shrunk: int = shrunk) -> int:
            return now - lay_out(_grow(paged, shrunk, -shrink, form), ram, form).length

        for shrink in (
            form.page - growth for growth in _candidate_growths(paged, shrunk, form)[::-1]
        ):
            falls = shrink + _REACH < segment.size and gain(shrink) > shrink + _NOISE
            if falls and gain(shrink + _REACH) >= gain(shrink):
                drops.append(Drop(segment.name, shrink, gain(shrink)))
                break
    return min(drops, key=lambda drop: drop.shrink, default=None)


def _candidate_growths(paged: Sequence[Segment], grown: int, form: Format) -> list[int]:
    """The growths, in whole words, that bring the end of a moving segment near a boundary."""
    in_file = paged[::-1] if form.ram_first else paged
    moving = [paged[grown], *(paged[n] for n in _followers(paged, grown, form))]
    growths: set[int] = set()
    for segment, following in pairwise(in_file):
        if segment in moving:
            for boundary in (0, following.address):
                distance = align_up(boundary - segment.end, 4)
                growths.update((distance + n) % form.page for n in range(-_REACH, _REACH, 4))
    return sorted(growths)


def _followers(paged: Sequence[Segment], grown: int, form: Format) -> Iterator[int]:
    """The segments that the linker pushes along.

    One that it starts on a new page (after `.text_gap` or a `*_dummy` section) moves by whole
    pages, and a packer sees only the place in the page, so that one stands still here.
    """
    end = paged[grown].end
    for n, segment in sorted(enumerate(paged), key=lambda pair: pair[1].address):
        on_new_page = segment.address % form.page == IMAGE_HEADER + SEGMENT_HEADER
        if 0 <= segment.address - end <= _FIXED_GAP and not on_new_page:
            yield n
            end = segment.end


def _grow(paged: Sequence[Segment], grown: int, growth: int, form: Format) -> list[Segment]:
    segments = list(paged)
    segments[grown] = replace(paged[grown], size=paged[grown].size + growth)
    for n in _followers(paged, grown, form):
        segments[n] = replace(paged[n], address=paged[n].address + growth)
    return segments
