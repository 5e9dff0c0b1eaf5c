"""Tile one range of addresses with what lies in it, and find the room that is left."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from operator import itemgetter

from msgspec import Struct, field
from msgspec.structs import replace

from sizer.image.ledger import names
from sizer.image.ledger.placement import Extent
from sizer.model.ledger import Purpose, RegionPart, RegionUse
from sizer.model.memory import Region
from sizer.model.snapshot import PADDING, Space

FREE = "[free]"
# Between code and data a script may align to a page, of an MPU or of flash.
_MAX_PAGE = 4096
# Compilers align data to this much at most, and linkers call the bytes that it may cost free.
_MAX_USUAL_ALIGNMENT = 32


class Block(Struct, frozen=True):
    """An extent, at the addresses of the range that it lies in."""

    part: RegionPart
    extent: Extent
    origin: int  # the origin of its region, which it may have run over
    left_out: bool  # it belongs to another image of the same ELF file
    window: str = ""  # the chip's address range that it is placed through

    @property
    def grows(self) -> bool:
        return self.part.share == "used" and bool(names.GROWING.fullmatch(self.part.name))

    @property
    def pinned(self) -> bool | None:
        return None if self.extent.is_copy else self.extent.statement.pinned


class RegionLayout(Struct, frozen=True):
    """A range of addresses, and all that is known about it besides the sections in it."""

    region: Region
    space: Space
    taken: Sequence[RegionPart] = ()  # where they overlap, the first holds
    placeholders: Sequence[tuple[int, int]] = ()  # in order; a gap that one covers is padding
    below: str = ""  # what lies before the first section, if that is known


class Run(Struct):
    """Sections that follow each other, so that the growth of one pushes the rest along."""

    blocks: list[Block]
    end: int
    room: int = 0

    def room_for(self, growing: Container[Block]) -> int | None:
        """How far each of `growing` can grow. None if none of them is in this run."""
        rooms, room = [], self.room
        for index, block in reversed(list(enumerate(self.blocks))):
            if block in growing:
                rooms.append(min(room, self.room))
            # A section moves only in steps of its alignment, once the padding before it is used up.
            padding = max(block.part.start - self.blocks[index - 1].part.end, 0)
            align = block.extent.align
            if block.part.start % (1 << padding.bit_length()) == 0 and not block.extent.is_copy:
                align = max(align, 1 << padding.bit_length())
            if align > _MAX_USUAL_ALIGNMENT:
                room += padding - room % align
        return min(rooms, default=None)


class Tiling(Struct):
    parts: list[RegionPart] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    overrun: int = 0

    def room_of(self, blocks: Sequence[Block]) -> int | None:
        """How far the program can grow among these. None if there are none."""
        if self.overrun:
            return -self.overrun
        growing = set(_growing_among(blocks))
        rooms = (run.room_for(growing) for run in self.runs)
        return min((room for room in rooms if room is not None), default=None)


def _growing_among(blocks: Sequence[Block]) -> list[Block]:
    """Of the image's own sections: the usual ones, or else the largest code, or the largest."""
    used = [block for block in blocks if block.part.share == "used"]
    used = [block for block in used if not block.left_out] or used
    if growing := [block for block in used if block.grows]:
        return growing
    return sorted(used, key=lambda s: (s.part.kind is Purpose.CODE, s.part.bytes))[-1:]


def use_of(layout: RegionLayout, tiling: Tiling, headroom: int | None) -> RegionUse:
    """Without a `headroom`, nothing is there that could grow, and the largest gap is the room."""
    region, parts = layout.region, tiling.parts
    if tiling.overrun:
        parts = [_as_taken(p, "out of reach") if p.share == "free" else p for p in parts]
    if headroom is None:
        headroom = max((part.bytes for part in parts if part.share == "free"), default=0)
    shares: Counter[str] = Counter()
    for part in parts:
        shares[part.share] += part.bytes
    return RegionUse(
        name=region.name,
        start=region.origin,
        length=region.length,
        used=shares["used"],
        reserved=shares["reserved"],
        free=shares["free"] - tiling.overrun,
        headroom=headroom,
        space=layout.space,
        aliases=region.aliases,
        parts=tuple(parts),
    )


def tile(layout: RegionLayout, blocks: Sequence[Block]) -> Tiling:
    """No block may start before the range does."""
    region = layout.region
    fillers = [block.part for block in blocks if block.part.is_filler]
    solid = [block for block in blocks if not block.part.is_filler]
    solid.sort(key=lambda s: (s.part.start, s.part.share != "used", -s.part.bytes))
    end = max(region.end, *(block.part.end for block in blocks), 0)
    tiling = Tiling(overrun=end - region.end)
    shared, overlay = _shared_starts(solid), (-1, -1)
    reached = region.origin
    for block in solid:
        part = block.part
        if part.start in shared:
            overlay = part.start, max(overlay[1], part.end)
        if part.start < reached:
            _add_overlapping(tiling, block, reached, overlay)
        else:
            _add_next(tiling, block, reached, layout, fillers)
        reached = tiling.runs[-1].end = max(reached, part.end)
    _add_gap(tiling, list(_gap(reached, end, fillers, layout.taken)))
    if solid:
        _assign_leading_gap(tiling, layout, has_fillers=bool(fillers))
    return tiling


def _shared_starts(solid: Sequence[Block]) -> set[int]:
    """The addresses at which sections take turns by design, as they start at the same."""
    starts = Counter((s.part.start, s.window) for s in solid if not s.extent.is_copy)
    return {start for (start, _), count in starts.items() if count > 1}


def _add_overlapping(tiling: Tiling, block: Block, reached: int, overlay: tuple[int, int]) -> None:
    """`overlay` is where the latest overlay starts and ends."""
    part, run = block.part, tiling.runs[-1]
    if part.stored:
        collides = True
    elif part.share == "reserved":
        collides = part.start != overlay[0]
    else:
        collides = bool(block.pinned) and part.start >= overlay[1]
    if collides or block.window != run.blocks[-1].window:
        # What comes before has run into it. Both need their bytes, which the range lacks.
        tiling.parts.append(part)
        tiling.overrun += min(reached, part.end) - part.start
    elif part.end > reached:
        tiling.parts.append(replace(part, start=reached, bytes=part.end - reached))
    run.blocks.append(block)


def _add_next(
    tiling: Tiling, block: Block, reached: int, layout: RegionLayout, fillers: Sequence[RegionPart]
) -> None:
    part = block.part
    gap = list(_gap(reached, part.start, fillers, layout.taken))
    is_clear = all(each.kind is Purpose.FREE for each in gap)
    run = tiling.runs[-1] if tiling.runs else None
    if is_clear and _is_pushed(block, reached, run, layout):
        tiling.parts += [
            RegionPart(PADDING, Purpose.PADDING, "used", reached, g.bytes) for g in gap
        ]
        if run:
            run.blocks.append(block)
        else:
            tiling.runs.append(Run([block], part.end))
    else:
        _add_gap(tiling, gap)
        tiling.runs.append(Run([block], part.end))
    tiling.parts.append(part)


def _is_pushed(block: Block, reached: int, run: Run | None, layout: RegionLayout) -> bool:
    """Whether it lies where it does only because of what comes before, and of alignment."""
    start, extent = block.part.start, block.extent
    before = bisect_right(layout.placeholders, reached, key=itemgetter(0))
    if before and start <= layout.placeholders[before - 1][1]:
        return True
    if block.pinned:
        return False
    if extent.follows(reached + extent.start - start):
        return True
    if run and extent.is_copy and extent.statement.load_region:
        return True  # "AT > region" takes the region's next address, whatever the gap
    is_aligned = start - reached < min(start & -start, _MAX_PAGE)
    is_program = block.grows and run is not None and any(s.grows for s in run.blocks)
    return is_aligned and (is_program or (block.pinned is False and run is not None))


def _gap(
    start: int, end: int, fillers: Sequence[RegionPart], taken: Sequence[RegionPart]
) -> Iterator[RegionPart]:
    """Cut a gap between sections into what fills it, what has taken it, and free bytes."""
    claims = [claim for claim in (*fillers, *taken) if claim.start < end and start < claim.end]
    before = None
    while start < end:
        claim = next((claim for claim in claims if claim.start <= start < claim.end), None)
        stronger = claims[: claims.index(claim)] if claim else claims
        starts = [other.start for other in stronger if other.start > start]
        until = min(end, claim.end if claim else end, *starts)
        part = replace(claim or _free(start, until), start=start, bytes=until - start)
        # The program cannot grow past the end of what fills the rest.
        yield _as_taken(part, f"after {before.name}") if before and not claim else part
        start, before = until, claim if claim and claim.is_filler else None


def _add_gap(tiling: Tiling, gap: Sequence[RegionPart]) -> None:
    tiling.parts += gap
    for part in gap if tiling.runs else ():
        if part.share != "free":
            break
        tiling.runs[-1].room += part.bytes


def _assign_leading_gap(tiling: Tiling, layout: RegionLayout, has_fillers: bool) -> None:
    """Decide whose the free bytes before the first section are."""
    first, last = tiling.runs[0], tiling.runs[-1]
    start = first.blocks[0].part.start
    lead = [part for part in tiling.parts if part.end == start and part.share == "free"]
    if not lead:
        return
    is_program = any(block.grows for block in first.blocks)
    at_top = first is last and 0 <= layout.region.end - last.end < _MAX_USUAL_ALIGNMENT
    has_stack = has_fillers or any(s.part.kind is Purpose.STACK for s in first.blocks)
    if lead[0].is_filler or (layout.space == "ram" and at_top and not has_stack):
        # As with flip-link, the variables sit on top of the stack and grow downwards.
        if at_top:
            first.room += lead[0].bytes
    elif is_program or layout.below or any(block.part.stored for block in first.blocks):
        name = layout.below or f"before {first.blocks[0].part.name}"
        tiling.parts[tiling.parts.index(lead[0])] = _as_taken(lead[0], name)


def taken_part(name: str, start: int, end: int) -> RegionPart:
    return RegionPart(name, Purpose.TAKEN, "reserved", start, end - start)


def _as_taken(part: RegionPart, name: str) -> RegionPart:
    return taken_part(name, part.start, part.end)


def _free(start: int, end: int) -> RegionPart:
    return RegionPart(FREE, Purpose.FREE, "free", start, end - start)
