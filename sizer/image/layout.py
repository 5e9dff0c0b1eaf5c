"""Lay segments out in an ESP image. Only offsets are kept, never bytes."""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct

from sizer.image.chips import Chip
from sizer.image.packers import ESPTOOL, Segment
from sizer.model.image import Signing
from sizer.model.sizes import align_up

IMAGE_HEADER = 24
SEGMENT_HEADER = 8
DIGEST = 32
_CHECKSUM = 16  # one byte, padded
# Old bootloaders do not map a segment's last page if it holds less than this.
LEAST_TAIL = 0x24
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
        layout.length += align_up(max(0, LEAST_TAIL - layout.length % form.page), 4)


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
