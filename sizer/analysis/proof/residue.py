"""List what differs between two builds, item by item."""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from sizer.analysis.matching import Matching
from sizer.analysis.proof.code import Comparison, ItemChange
from sizer.model.arrays import grouped
from sizer.model.results import Difference, Residue
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Kind, Snapshot

_ENTRY_POINT = "entry point"
_NO_ANCHOR = "nothing is known to point at it, and it has other neighbours"


def stored_sections(snapshot: Snapshot) -> dict[str, tuple[int, int]]:
    stored = (placed for placed in snapshot.sections if placed.holds_bytes and not placed.left_out)
    return {placed.header.name: (placed.header.address, placed.digest) for placed in stored}


def equal_sections(base: Snapshot, head: Snapshot) -> set[str]:
    """Those with the same bytes at the same address."""
    if not (base.sha256 and head.sha256):
        return set()
    if base.withheld or head.withheld:
        return set(stored_sections(head)) if _whole_digest(base) == _whole_digest(head) else set()
    names = Counter(placed.header.name for placed in head.sections)
    equal = stored_sections(base).items() & stored_sections(head).items()
    return {name for name, _ in equal if names[name] == 1}


def _whole_digest(snapshot: Snapshot) -> int:
    """As a snapshot of format 2 without code has it, in place of some sections' own."""
    if snapshot.withheld:
        return snapshot.withheld.digest
    digests = [placed.digest for placed in snapshot.sections if placed.holds_bytes]
    return int.from_bytes(blake2b(repr(digests).encode(), digest_size=8).digest())


def resized(matching: Matching) -> list[ItemChange]:
    """What is new, gone or of another size."""
    base, head = matching.base.items, matching.head.items
    found = [ItemChange(index, None, "gone") for index in matching.gone]
    found += (ItemChange(None, index, "new") for index in matching.new)
    found += (ItemChange(a, b, "size") for a, b in matching.pairs if base[a].size != head[b].size)
    return _outside_equal_sections(matching, found)


def rewritten(matching: Matching, stamped: set[int]) -> list[ItemChange]:
    """What has the same size, but other bytes or another address. Only code can tell why."""
    base, head = matching.base.items, matching.head.items
    found = []
    for left, right in matching.pairs:
        old, new = base[left], head[right]
        is_edited = old.digest != new.digest and right not in stamped
        if old.size == new.size and (is_edited or old.address != new.address):
            change: Difference = "content" if is_edited and old.shape != new.shape else "undecided"
            found.append(ItemChange(left, right, change))
    return _outside_equal_sections(matching, found)


def _outside_equal_sections(matching: Matching, findings: list[ItemChange]) -> list[ItemChange]:
    # Where the bytes are equal, a difference could only be in how sizer cut or named them.
    equal = equal_sections(matching.base, matching.head)
    if matching.base.is_stripped or matching.head.is_stripped:
        equal |= {p.header.name for p in matching.head.sections if not p.holds_bytes}
    sections = (*matching.base.sections, *matching.head.sections)
    counted = {p.header.name for p in sections if (p.holds_bytes or p.ram) and not p.left_out}
    counted -= equal
    return [each for each in findings if _place_of(matching, each)[2] in counted]


def in_code(matching: Matching, comparison: Comparison) -> list[ItemChange]:
    """Why the code is not the same."""
    base, head = matching.base.items, matching.head.items
    found = []
    for left, right, change, detail in comparison.findings:
        is_resized = left is not None and right is not None and base[left].size != head[right].size
        change = "size" if is_resized and change == "content" else change
        found.append(ItemChange(left, right, change, detail))

    gone = {each.base for each in comparison.unpaired}
    new = {each.head for each in comparison.unpaired}
    unplaced = []
    for left, right in matching.pairs:
        if left in gone or right in new:
            if base[left].size != head[right].size:
                found.append(ItemChange(left, right, "size"))
            elif base[left].shape != head[right].shape:
                found.append(ItemChange(left, right, "content"))
            else:
                unplaced.append(ItemChange(left, right, "undecided", _NO_ANCHOR))
    found += (
        each
        for each in comparison.unpaired
        if each.base not in matching.in_head and each.head not in matching.in_base
    )
    # What an edited function points at has no partner, but is not to blame.
    return found or unplaced


def explained(
    matching: Matching, changed: list[ItemChange], code: list[ItemChange]
) -> list[ItemChange]:
    """`changed`, once the code has been compared and `code` is what differs in it."""
    base, head = matching.base.items, matching.head.items
    by_size = [each for each in changed if each.change in ("new", "gone", "size")]
    listed = {each.head for each in by_size} - {None}, {each.base for each in by_size} - {None}
    edits = [each for each in code if each.head not in listed[0] and each.base not in listed[1]]
    edited = {each.head for each in edits}
    moves = []
    for left, right, change, _ in changed:
        if change in ("content", "undecided") and right not in edited:
            old, new = base[left or 0], head[right or 0]
            is_line = new.kind == Kind.PANIC_LOCATION and old.address == new.address
            moves.append(ItemChange(left, right, "line numbers" if is_line else "addresses"))
    return by_size + edits + moves


def _place_of(matching: Matching, finding: ItemChange) -> tuple[str, str, str]:
    """Its crate, name and section."""
    if finding.head is not None:
        snapshot, crates, index = matching.head, matching.head_crates, finding.head
    else:
        snapshot, crates, index = matching.base, matching.base_crates, finding.base or 0
    item = snapshot.items[index]
    return crates[index], item.name, snapshot.sections[item.section].header.name


def rows_of(matching: Matching, findings: Iterable[ItemChange]) -> list[Residue]:
    """One row for the findings of each name."""
    groups = grouped(findings, lambda each: (*_place_of(matching, each), each.change))

    def total(snapshot: Snapshot, indexes: set[int | None]) -> int:
        return sum(snapshot.items[index].size for index in indexes if index is not None)

    return [
        Residue(
            crate=crate,
            name=name,
            section=section,
            base=total(matching.base, {each.base for each in group}),
            head=total(matching.head, {each.head for each in group}),
            change=change,
            detail=group[0].detail,
        )
        for (crate, name, section, change), group in groups.items()
    ]


def outside_items(matching: Matching, comparison: Comparison) -> Iterator[Residue]:
    """What the code comparison found in the header, or in a stack or a heap."""
    if comparison.other_entry:
        yield Residue(UNATTRIBUTED, _ENTRY_POINT, "", 0, 0, "content")
    for name in comparison.reserves:
        old, new = (side.reserves.get(name, 0) for side in (matching.base, matching.head))
        yield Residue(UNATTRIBUTED, name, name, old, new, "size")


def other_padding(base: Snapshot, head: Snapshot) -> list[Residue]:
    old, new = (
        {
            (s.sections[i.section].header.name, i.address, i.size, i.digest)
            for i in s.items
            if i.kind == Kind.PADDING
        }
        for s in (base, head)
    )
    unequal = stored_sections(head).keys() - equal_sections(base, head)
    names = sorted({name for name, *_ in old ^ new} & unequal)
    return [Residue(PADDING, PADDING, name, 0, 0, "content") for name in names]


def ranked(rows: Iterable[Residue]) -> tuple[Residue, ...]:
    return tuple(sorted(rows, key=lambda r: (-abs(r.head - r.base), r.crate, r.name, r.change)))
