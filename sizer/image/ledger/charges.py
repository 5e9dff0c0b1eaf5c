"""Charge each section to flash, to RAM, to both or to neither."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sizer.image.ledger import names
from sizer.image.ledger.facts import ROUND
from sizer.image.ledger.placement import (
    RegionMap,
    assign_regions,
    extents_of,
    find_media,
    neighbours,
)
from sizer.model.elf import Section
from sizer.model.image import Target
from sizer.model.memory import MemoryPlan, Region, Sizing
from sizer.model.snapshot import Medium, Placed, Snapshot


def charge(
    sections: Sequence[Placed], target: Target, chip: str | None, plan: MemoryPlan
) -> tuple[Placed, ...]:
    """The same sections, with their media and charges decided afresh."""
    region_map = assign_regions(extents_of(sections, plan), plan.regions)
    real = {n: p.header for n, p in enumerate(sections) if p.medium is not Medium.NONE}
    media = find_media(real, target, chip, region_map)
    sections = [replace(p, medium=media.get(n, Medium.NONE)) for n, p in enumerate(sections)]
    fillers = find_fillers(sections, plan, region_map, is_esp=bool(chip or target.chips))
    own = {n: header for n, header in real.items() if not sections[n].left_out}
    in_ram = {n: header for n, header in own.items() if media[n] is Medium.RAM}
    counted = _without_overlaid({n: s for n, s in in_ram.items() if n not in fillers})
    return tuple(
        replace(
            placed,
            flash=n in own and placed.header.has_contents and placed.medium is not Medium.OTHER,
            ram=n in counted,
            reserve=n in in_ram and n in fillers,
            fills=n in fillers,
        )
        for n, placed in enumerate(sections)
    )


def is_set_aside(placed: Placed) -> bool:
    """Whether it only keeps room: for a stack or a heap, or in flash for what is written later."""
    header = placed.header
    if placed.medium is not Medium.RAM:
        return not header.has_contents
    is_named = header.size >= _MIN_RESERVE and names.STACK_OR_HEAP.search(header.name)
    return placed.fills or (placed.bare and bool(is_named))


def _without_overlaid(sections: Mapping[int, Section]) -> set[int]:
    """Overlays take turns at an address, so RAM holds those that fill the most of it together."""
    by_end = sorted(sections, key=lambda n: (sections[n].end, n))
    ends = [sections[n].end for n in by_end]
    # The most bytes that the first k sections can fill without an overlap.
    most = [0]
    for index in by_end:
        section = sections[index]
        most.append(max(most[-1], most[bisect_right(ends, section.address)] + section.size))
    kept, count = set(), len(by_end)
    while count:
        if most[count] == most[count - 1]:
            count -= 1
        else:
            kept.add(by_end[count - 1])
            count = bisect_right(ends, sections[by_end[count - 1]].address)
    return kept


# A filler is a stack, heap or store that takes whatever is left, and shrinks as the program grows.

_MIN_RESERVE = 64
_RAM_END_ALIGNMENT = 1024
_MIN_ALIGNMENT = 16
_MAX_RESERVES = 8  # in a row


class _Candidate(Struct, frozen=True):
    """A bare section of which nothing says how it is sized, and its surroundings."""

    header: Section
    before: Section | None  # its neighbour in the same memory
    after: Sequence[Placed]  # the next few that follow it
    region: Region | None

    @property
    def is_round(self) -> bool:
        return self.header.size % ROUND == 0

    @property
    def is_stack(self) -> bool:
        return bool(names.STACK.search(self.header.name))

    @property
    def room_end(self) -> int | None:
        """Where its neighbours end, if only reserves follow it."""
        if all(p.bare and names.STACK_OR_HEAP.search(p.header.name) for p in self.after):
            return self.after[-1].header.end if self.after else self.header.end
        return None


def find_fillers(
    sections: Sequence[Placed], plan: MemoryPlan, region_map: RegionMap, is_esp: bool
) -> set[int]:
    """What the script says holds. Otherwise it is told by its place, its name and its size."""
    told = stated_sizings(sections, plan)
    fillers = {n for n, sizing in told.items() if sizing is Sizing.FILLS}
    for region, run in _runs(sections, {} if is_esp else region_map):
        follows_filler = False
        for place, index in enumerate(run):
            placed = sections[index]
            if placed.bare and index not in told and _may_fill(placed, region):
                before = sections[run[place - 1]].header if place else None
                after = [sections[n] for n in run[place + 1 : place + 1 + _MAX_RESERVES]]
                candidate = _Candidate(placed.header, before, after, region)
                # A stack above a heap that takes the rest has a size of its own.
                is_fixed = follows_filler and candidate.is_stack
                if not is_fixed and (_fills_on_esp if is_esp else _fills)(candidate):
                    fillers.add(index)
            follows_filler = index in fillers
    return fillers


def stated_sizings(sections: Sequence[Placed], plan: MemoryPlan) -> dict[int, Sizing]:
    """The bare sections whose sizing does not rest on a guess."""
    by_script = {s.section: s.sizing for s in plan.statements if s.sizing is not Sizing.UNKNOWN}
    sizings = {
        n: by_script.get(placed.header.name, placed.sizing)
        for n, placed in enumerate(sections)
        if placed.bare and placed.medium is not Medium.NONE
    }
    return {n: sizing for n, sizing in sizings.items() if sizing is not Sizing.UNKNOWN}


def ambiguous_fillers(snapshot: Snapshot) -> list[Section]:
    """The sections that are taken to fill the rest, but look just like fixed ones in a full RAM."""
    told = stated_sizings(snapshot.sections, snapshot.plan)
    is_esp = snapshot.image.chip or snapshot.target.chips
    return [
        placed.header
        for n, placed in enumerate(snapshot.sections)
        if placed.reserve and n not in told and placed.header.size % ROUND == 0 and not is_esp
    ]


def _runs(
    sections: Sequence[Placed], region_map: RegionMap
) -> Iterator[tuple[Region | None, list[int]]]:
    """Neighbouring sections of one medium and one region."""
    groups: dict[tuple[Medium, Region | None], dict[int, Section]] = defaultdict(dict)
    for index, placed in enumerate(sections):
        if placed.medium in (Medium.RAM, Medium.FLASH):
            groups[placed.medium, region_map.get((index, False))][index] = placed.header
    for (_, region), headers in groups.items():
        yield from ((region, run) for run in neighbours(headers))


def _may_fill(placed: Placed, region: Region | None) -> bool:
    header = placed.header
    if placed.medium is Medium.FLASH:
        return region is not None and header.end == region.end and header.size % ROUND != 0
    is_named = bool(names.STACK_OR_HEAP.search(header.name))
    return is_named and header.name != names.MIN_HEAP_AND_STACK


def _fills_on_esp(candidate: _Candidate) -> bool:
    """RAM ends where the bootloader's begins. After esp-hal's stack a heap may have that."""
    header = candidate.header
    is_marker = header.size < _MIN_RESERVE  # such as ESP-IDF's .dram0.heap_start
    return not is_marker and (header.name == ".stack" or candidate.room_end is not None)


def _fills(candidate: _Candidate) -> bool:
    header, region, end = candidate.header, candidate.region, candidate.room_end
    at_end = end is not None and (end == region.end if region else end % _RAM_END_ALIGNMENT == 0)
    gap = header.address - candidate.before.end if candidate.before else 0
    # What takes the rest leaves no room on either side, beyond what its address is aligned to.
    if not 0 <= gap < max(header.address & -header.address, _MIN_ALIGNMENT):
        return False
    if candidate.before is None and region and header.address != region.origin:
        return False
    if not candidate.is_round:
        # A script may keep the top of RAM for a stack that has no section.
        is_aligned = header.end % _RAM_END_ALIGNMENT == 0
        return is_aligned or (at_end and all(p.header.size % ROUND == 0 for p in candidate.after))
    # A round size is chance only if it has all the room, and no odd-sized one has a better claim.
    if not at_end or gap >= max(header.align, _MIN_ALIGNMENT):
        return False
    if any(placed.header.size % ROUND for placed in candidate.after):
        return False
    if candidate.after and candidate.after[0].header.address - header.end >= _MIN_ALIGNMENT:
        return False
    if candidate.is_stack and candidate.after:
        return False
    if candidate.before:
        return True
    return header.address == region.origin if region else not candidate.is_stack
