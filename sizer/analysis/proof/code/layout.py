"""Where a place does matter: hardware finds vectors by it, and code walks tables in order."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sizer.analysis.proof.code.labels import Labels, section_pairs
from sizer.analysis.proof.code.pairing import Fault, Match, Pairing
from sizer.analysis.proof.code.side import Sides
from sizer.model.elf import SHF_TLS
from sizer.model.graph import RootKind

_VECTORS = re.compile(r"vector|intvec", re.IGNORECASE)


def misplaced(
    pairing: Pairing, labels: Labels, pointed_at: set[Match | None]
) -> Iterator[tuple[Match, Fault]]:
    yield from _fixed_places(pairing)
    yield from _merged_variables(pairing)
    yield from _walked_tables(pairing, labels, pointed_at)
    yield from _padding(pairing)


def _fixed_places(pairing: Pairing) -> Iterator[tuple[Match, Fault]]:
    """Vectors and thread-local variables are found by their offset in their section."""
    base = pairing.sides[0]
    shifts = {old: new.address - old.address for old, new in section_pairs(pairing.sides)}
    tables = {r.item for r in base.snapshot.graph.roots if r.kind is RootKind.VECTOR_TABLE}
    fixed = {old for old in shifts if _VECTORS.search(old.name) or old.flags & SHF_TLS}
    for index in base.objects():
        section = base.section_of(index)
        is_first = base.items[index].address == section.address
        if section in fixed or (index in tables and is_first):
            matches = pairing.covering(0, index)
            if matches and all(match.shift != shifts.get(section) for match in matches):
                reason = f"it has another place in {section.name}"
                yield matches[0], Fault("content", matches[0].start[1], reason)


def _merged_variables(pairing: Pairing) -> Iterator[tuple[Match, Fault]]:
    """Code reaches each of the variables that LLVM merged from the address of the first."""
    base = pairing.sides[0]
    for start, end in base.loaded.merged:
        members = base.items_in(start, end)
        matches = [match for index in members for match in pairing.covering(0, index)]
        for before, match in pairwise(matches):
            if before.shift != match.shift:
                yield match, Fault("content", match.start[1], "it was merged with other variables")


def _walked_tables(
    pairing: Pairing, labels: Labels, pointed_at: set[Match | None]
) -> Iterator[tuple[Match, Fault]]:
    """Entries that the linker collects between two labels, and that code only finds by those."""
    base = pairing.sides[0]
    values = {operand.value for match in pairing.matches for operand in match.operands}
    bounds = sorted(value for value in values if labels.shared(value))
    for start, end in pairwise(bounds):
        members = [index for index in base.items_in(start[0], end[0]) if base.is_whole(index)]
        entries = [match for index in members for match in pairing.covering(0, index)]
        if not entries or any(match.is_code for match in entries):
            continue
        section = base.section_of(members[0])
        is_copied = section.load_address != section.address
        is_variables = is_copied and (start[0], end[0]) == (section.address, section.end)
        unreferenced = sum(match not in pointed_at for match in entries[1:])
        if is_variables or end[0] > section.end or not section.has_contents:
            continue
        if 2 * unreferenced >= len(entries) - 1:
            for before, match in pairwise(entries):
                if before.start[1] > match.start[1]:
                    yield match, Fault("content", match.start[1], "its table is in another order")


def _padding(pairing: Pairing) -> Iterator[tuple[Match, Fault]]:
    """Where both neighbours stayed in place, a linker would have filled the gap as before."""
    base, head = pairing.sides
    for match in pairing.matches:
        start, end = match.end[0], base.past_padding(match.end[0])
        stayed = start == match.end[1] and start < end and pairing.match_of((end, end))
        if stayed and base.read(start, end - start) != head.read(start, end - start):
            yield match, Fault("content", start, "other bytes follow it")


def resized_reserves(sides: Sides) -> list[str]:
    """The stacks and heaps whose size changed by more than padding elsewhere can explain."""
    base, head = (side.snapshot for side in sides)
    pairs = section_pairs(sides)
    names = base.reserves.keys() | head.reserves.keys()
    slack = sum(
        abs(new.size - old.size) + max(old.align, 16) * (new.size != old.size)
        for old, new in pairs
        if old.name not in names
    )
    old, new = ({p.header.name: p.header.size for p in side.sections} for side in (base, head))
    return sorted(name for name in names if abs(new.get(name, 0) - old.get(name, 0)) > slack)
