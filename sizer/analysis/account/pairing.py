"""Say which items of two builds differ. The account looks at no others."""

from collections.abc import Iterable

from msgspec import Struct, field

from sizer.analysis.matching import Matching
from sizer.analysis.places import Places
from sizer.model.columns import rows_with
from sizer.model.graph import Root
from sizer.model.snapshot import Item, Kind, Snapshot

# A default handler returns or loops at once.
_LONGEST_STUB = 4


class Side(Struct):
    """One build's items, as they compare with the other's."""

    snapshot: Snapshot
    crates: list[str]
    alone: set[int]  # items with no counterpart
    places: Places
    roots: dict[int, Root]
    replaced: set[int] = field(default_factory=set)  # a weak default, or the handler in its place
    differs: bool = False  # whether any pair does, if only in its contents
    # Items that take other room than their counterpart, or that refer to one that has none.
    counterpart: dict[int, int] = field(default_factory=dict)
    resized: set[int] = field(default_factory=set)  # the first of these


def sides_of(matching: Matching) -> tuple[Side, Side]:
    with_lines = "dwarf" in matching.basis
    base = _side(matching.base, matching.base_crates, matching.gone, with_lines)
    head = _side(matching.head, matching.head_crates, matching.new, with_lines)
    base_items, head_items = base.snapshot.items, head.snapshot.items
    base_spaces, head_spaces = (
        [(placed.flash, placed.ram) for placed in side.snapshot.sections] for side in (base, head)
    )
    shapes_compare = base.snapshot.format == head.snapshot.format
    for left, right in matching.pairs:
        old, new = base_items[left], head_items[right]
        resized = old.size != new.size or base_spaces[old.section] != head_spaces[new.section]
        if not resized and (old.shape == new.shape or not shapes_compare):
            continue
        if _replaces_stub(base, left, new) or _replaces_stub(head, right, old):
            base.replaced.add(left)
            head.replaced.add(right)
        # Nameless data shares only the name of some user. Which function uses it tells more.
        is_nameless = old.origin == new.origin == "anonymous" and left not in base.roots
        if left in base.replaced or (is_nameless and right not in head.roots):
            base.alone.add(left)
            head.alone.add(right)
        elif resized:
            base.resized.add(left)
            head.resized.add(right)
        base.differs = head.differs = True

    differing = base.resized | _referring_to_alone(base)
    in_head = _referring_to_alone(head)
    for left, right in matching.pairs:
        if (left in differing or right in in_head) and left not in base.alone:
            base.counterpart[left], head.counterpart[right] = right, left
    return base, head


def _side(snapshot: Snapshot, crates: list[str], alone: Iterable[int], with_lines: bool) -> Side:
    if not with_lines and snapshot.source.files:
        snapshot = snapshot.without_dwarf()
    roots = {root.item: root for root in snapshot.graph.roots}
    return Side(snapshot, crates, set(alone), Places(snapshot), roots)


def _replaces_stub(side: Side, index: int, other: Item) -> bool:
    """Whether `other` is a real handler, and this item the weak default of the same name."""
    stub, graph = side.snapshot.items[index], side.snapshot.graph
    if stub.kind is not Kind.CODE or not stub.size <= _LONGEST_STUB < other.size:
        return False
    users = {graph.sources[row] for row in side.places.referrers.rows_to(index)} - {index}
    is_table = (side.snapshot.items[user].kind is not Kind.CODE for user in users)
    return bool(users) and users <= side.roots.keys() and all(is_table)


def _referring_to_alone(side: Side) -> set[int]:
    graph = side.snapshot.graph
    return {graph.sources[row] for row in rows_with(graph.targets, side.alone)}
