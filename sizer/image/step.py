"""How far a paged segment can grow before the image jumps."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec.structs import replace

from sizer.image.layout import IMAGE_HEADER, SEGMENT_HEADER, Format, lay_out
from sizer.image.packers import Segment
from sizer.model.image import Drop
from sizer.model.sizes import align_up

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

        for growth in _suspects(paged, grown, form):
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

        for shrink in (form.page - growth for growth in _suspects(paged, shrunk, form)[::-1]):
            falls = shrink + _REACH < segment.size and gain(shrink) > shrink + _NOISE
            if falls and gain(shrink + _REACH) >= gain(shrink):
                drops.append(Drop(segment.name, shrink, gain(shrink)))
                break
    return min(drops, key=lambda drop: drop.shrink, default=None)


def _suspects(paged: Sequence[Segment], grown: int, form: Format) -> list[int]:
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
