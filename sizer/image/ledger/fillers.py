"""Find the stacks, heaps and stores that take whatever is left, and shrink as the program grows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from sizer.image.ledger import names
from sizer.image.ledger.facts import ROUND
from sizer.image.ledger.placement import Homes, neighbours
from sizer.model.elf import Section
from sizer.model.memory import Plan, Region, Sizing
from sizer.model.snapshot import Medium, Placed, Snapshot

SMALLEST_RESERVE = 64
_RAM_END_ALIGNMENT = 1024
_LEAST_ALIGNMENT = 16
_MOST_RESERVES = 8  # in a row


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


def find_fillers(sections: Sequence[Placed], plan: Plan, homes: Homes, is_esp: bool) -> set[int]:
    """What the script says holds. Otherwise it is told by its place, its name and its size."""
    told = stated_sizings(sections, plan)
    fillers = {n for n, sizing in told.items() if sizing is Sizing.FILLS}
    for region, run in _runs(sections, {} if is_esp else homes):
        follows_filler = False
        for place, index in enumerate(run):
            placed = sections[index]
            if placed.bare and index not in told and _may_fill(placed, region):
                before = sections[run[place - 1]].header if place else None
                after = [sections[n] for n in run[place + 1 : place + 1 + _MOST_RESERVES]]
                candidate = _Candidate(placed.header, before, after, region)
                # A stack above a heap that takes the rest has a size of its own.
                is_fixed = follows_filler and candidate.is_stack
                if not is_fixed and (_fills_on_esp if is_esp else _fills)(candidate):
                    fillers.add(index)
            follows_filler = index in fillers
    return fillers


def stated_sizings(sections: Sequence[Placed], plan: Plan) -> dict[int, Sizing]:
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


def _runs(sections: Sequence[Placed], homes: Homes) -> Iterator[tuple[Region | None, list[int]]]:
    """Neighbouring sections of one medium and one region."""
    groups: dict[tuple[Medium, Region | None], dict[int, Section]] = defaultdict(dict)
    for index, placed in enumerate(sections):
        if placed.medium in (Medium.RAM, Medium.FLASH):
            groups[placed.medium, homes.get((index, False))][index] = placed.header
    for (_, region), headers in groups.items():
        yield from ((region, run) for run in neighbours(headers))


def _may_fill(placed: Placed, region: Region | None) -> bool:
    header = placed.header
    if placed.medium is Medium.FLASH:
        return region is not None and header.end == region.end and header.size % ROUND != 0
    is_named = bool(names.STACK_OR_HEAP.search(header.name))
    return is_named and header.name != names.LEAST_HEAP_AND_STACK


def _fills_on_esp(candidate: _Candidate) -> bool:
    """RAM ends where the bootloader's begins. After esp-hal's stack a heap may have that."""
    header = candidate.header
    is_marker = header.size < SMALLEST_RESERVE  # such as ESP-IDF's .dram0.heap_start
    return not is_marker and (header.name == ".stack" or candidate.room_end is not None)


def _fills(candidate: _Candidate) -> bool:
    header, region, end = candidate.header, candidate.region, candidate.room_end
    at_end = end is not None and (end == region.end if region else end % _RAM_END_ALIGNMENT == 0)
    gap = header.address - candidate.before.end if candidate.before else 0
    # What takes the rest leaves no room on either side, beyond what its address is aligned to.
    if not 0 <= gap < max(header.address & -header.address, _LEAST_ALIGNMENT):
        return False
    if candidate.before is None and region and header.address != region.origin:
        return False
    if not candidate.is_round:
        # A script may keep the top of RAM for a stack that has no section.
        is_aligned = header.end % _RAM_END_ALIGNMENT == 0
        return is_aligned or (at_end and all(p.header.size % ROUND == 0 for p in candidate.after))
    # A round size is chance only if it has all the room, and no odd-sized one has a better claim.
    if not at_end or gap >= max(header.align, _LEAST_ALIGNMENT):
        return False
    if any(placed.header.size % ROUND for placed in candidate.after):
        return False
    if candidate.after and candidate.after[0].header.address - header.end >= _LEAST_ALIGNMENT:
        return False
    if candidate.is_stack and candidate.after:
        return False
    if candidate.before:
        return True
    return header.address == region.origin if region else not candidate.is_stack
