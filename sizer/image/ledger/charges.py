"""Charge each section to flash, to RAM, to both or to neither."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sizer.image.ledger import names
from sizer.image.ledger.fillers import SMALLEST_RESERVE, find_fillers
from sizer.image.ledger.placement import find_homes, find_media, spots_of
from sizer.model.elf import Section
from sizer.model.image import Target
from sizer.model.memory import Plan
from sizer.model.snapshot import Medium, Placed


def charge(
    sections: Sequence[Placed], target: Target, chip: str | None, plan: Plan
) -> tuple[Placed, ...]:
    """The same sections, with their media and charges decided afresh."""
    homes = find_homes(spots_of(sections, plan), plan.regions)
    real = {n: p.header for n, p in enumerate(sections) if p.medium is not Medium.NONE}
    media = find_media(real, target, chip, homes)
    sections = [replace(p, medium=media.get(n, Medium.NONE)) for n, p in enumerate(sections)]
    fillers = find_fillers(sections, plan, homes, is_esp=bool(chip or target.chips))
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
    is_named = header.size >= SMALLEST_RESERVE and names.STACK_OR_HEAP.search(header.name)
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
