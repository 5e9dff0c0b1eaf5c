"""Find the stacks, heaps and stores that take whatever is left, and shrink as the program grows."""

from collections.abc import Sequence
from itertools import takewhile

from sizer.image.ledger import names
from sizer.image.ledger.facts import ROUND
from sizer.image.ledger.homes import Homes
from sizer.image.ledger.media import neighbours
from sizer.model.memory import Plan, Sizing
from sizer.model.snapshot import Medium, Placed

SMALLEST_RESERVE = 64
_RAM_END_ALIGNMENT = 1024
_LEAST_ALIGNMENT = 16


def find_fillers(sections: Sequence[Placed], plan: Plan, homes: Homes, is_esp: bool) -> set[int]:
    """What the script says holds. Otherwise it is told by its place, its name and its size."""
    told = stated_sizings(sections, plan)
    fillers = {n for n, sizing in told.items() if sizing is Sizing.FILLS}
    for medium in (Medium.RAM, Medium.FLASH):
        headers = {n: p.header for n, p in enumerate(sections) if p.medium is medium}
        for run in neighbours(headers):
            for last in _ends_of_room(run, sections, homes, is_esp):
                upwards = run[: run.index(last) + 1]
                in_region = (last, False) in homes and not is_esp
                tail = list(takewhile(lambda n: sections[n].bare, reversed(upwards)))
                if fillers.isdisjoint(tail):
                    unknown = [n for n in _reserves(tail, sections, in_region) if n not in told]
                    fillers.update(_likeliest(unknown, sections, upwards, homes, is_esp))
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


def _ends_of_room(
    run: Sequence[int], sections: Sequence[Placed], homes: Homes, is_esp: bool
) -> list[int]:
    """The sections of a run that end where their memory does."""
    ends = []
    for index in run:
        placed, home = sections[index], homes.get((index, False))
        header, is_last, in_ram = placed.header, index == run[-1], placed.medium is Medium.RAM
        if is_esp:
            # RAM ends where the bootloader's begins. After esp-hal's stack a heap may have that.
            at_end = in_ram and (is_last or header.name == ".stack")
        else:
            # A script may keep the top of RAM for a stack that has no section.
            at_end = in_ram and is_last and header.end % _RAM_END_ALIGNMENT == 0
            at_end |= home is not None and header.end == home.end
        if at_end and placed.bare:
            ends.append(index)
    return ends


def _reserves(tail: Sequence[int], sections: Sequence[Placed], in_region: bool) -> list[int]:
    def is_reserve(index: int) -> bool:
        header = sections[index].header
        if names.STACK_OR_HEAP.search(header.name):
            return True
        return in_region and header.size % ROUND != 0 and sections[index].medium is Medium.FLASH

    return [
        index
        for index in takewhile(is_reserve, tail)
        if sections[index].header.name != names.LEAST_HEAP_AND_STACK
    ]


def _likeliest(
    reserves: Sequence[int],
    sections: Sequence[Placed],
    run: Sequence[int],
    homes: Homes,
    is_esp: bool,
) -> list[int]:
    """Of neighbouring reserves one at most takes the rest. Return that one, or none."""
    if not reserves:
        return []

    def likelihood(index: int) -> tuple[bool, bool, int]:
        header = sections[index].header
        return header.size % ROUND != 0, not names.STACK.search(header.name), header.size

    best = max(reserves, key=likelihood)
    header, home = sections[best].header, homes.get((best, False))
    if is_esp:
        return [best] if header.size >= SMALLEST_RESERVE else []  # ESP-IDF marks its heap's start
    if best != run[0]:
        gap = header.address - sections[run[run.index(best) - 1]].header.end
        # A round size is chance only in one that reaches from the last section to the very end.
        adjoins = gap < max(header.align, _LEAST_ALIGNMENT)
        to_the_end = not home or sections[run[-1]].header.end == home.end
        return [best] if gap >= 0 and (header.size % ROUND or (adjoins and to_the_end)) else []
    # Nothing comes before it. Either it has a memory to itself, or it is pinned to the top of one.
    if home:
        return [best] if header.address == home.origin else []
    is_pinned = header.size % ROUND == 0 and names.STACK.search(header.name)
    return [] if is_pinned else [best]
