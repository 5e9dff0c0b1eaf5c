"""Find the same item in two builds, in passes from strict to loose.

Each pass pairs what is left by a key. Items with equal keys pair up in address order, so
duplicates never overwrite each other, and swapping the builds gives the same pairs.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.normalise import with_same_details, with_same_owners
from sizer.analysis.withholding import with_withheld_items_paired
from sizer.model.arrays import grouped
from sizer.model.columns import rows_with
from sizer.model.graph import NO_TARGET
from sizer.model.names import generic_of
from sizer.model.snapshot import (
    Basis,
    Detail,
    Item,
    Kind,
    Snapshot,
    Span,
    shared_basis,
)

# An item, its section's name and its crate. None leaves the item out of a pass.
Key = Callable[[Item, str, str], Hashable | None]


def _same_content(item: Item, section: str, crate: str) -> Hashable:
    return section, item.kind == Kind.CODE, item.size, item.shape


def _is_rust_code(item: Item) -> bool:
    return item.origin == "rust" and item.kind == Kind.CODE


STRICT_PASSES: tuple[Key, ...] = (
    lambda item, section, crate: (item.shape, item.size, item.name, section, crate),
    lambda item, section, crate: (item.shape, item.size, item.name, section),
    # Anonymous data is named after a user, and another may come first now.
    lambda item, *place: _same_content(item, *place) if item.origin == "anonymous" else None,
    lambda item, section, crate: (item.size, item.name, section, crate),
    # Of identical functions the compiler keeps one, under whichever name it met first.
    lambda item, *place: (
        _same_content(item, *place) if _is_rust_code(item) or item.aliases else None
    ),
)
LOOSE_PASSES: tuple[Key, ...] = (
    lambda item, section, crate: (item.name, section, crate),
    lambda item, section, crate: item.name if item.origin != "anonymous" else None,
    # Only one side may know the owner, as when the other is a snapshot of format 1.
    lambda item, section, crate: (item.name, section) if item.holder else None,
)


class PairStatus(NamedTuple):
    """How the two items of a pair differ."""

    resized: bool  # in size, or in whether they take flash or RAM
    moved: bool  # into another section
    edited: bool  # in contents other than addresses


class Matching(Struct, frozen=True, dict=True):
    """Pairs of item indexes. Padding is never paired, and is in none of these lists."""

    base: Snapshot
    head: Snapshot
    basis: Basis
    base_crates: list[str]
    head_crates: list[str]
    pairs: list[tuple[int, int]]
    gone: list[int]
    new: list[int]

    @property
    def lacks(self) -> frozenset[Detail]:
        """What either build lacks, and so tells nothing about the change."""
        return self.base.lacks | self.head.lacks

    @cached_property
    def in_head(self) -> dict[int, int]:
        return dict(self.pairs)

    @cached_property
    def in_base(self) -> dict[int, int]:
        return {right: left for left, right in self.pairs}

    @cached_property
    def statuses(self) -> dict[tuple[int, int], PairStatus]:
        """For each pair that differs. The others are the same but for address, name or owner."""
        base, head = self.base, self.head
        before, after = (
            [(placed.header.name, (placed.flash, placed.ram)) for placed in side.sections]
            for side in (base, head)
        )
        found = {}
        for left, right in self.pairs:
            old, new = base.items[left], head.items[right]
            (old_section, old_spaces), (section, spaces) = before[old.section], after[new.section]
            resized = old.size != new.size or old_spaces != spaces
            moved, edited = old_section != section, old.shape != new.shape
            if resized or moved or edited:
                found[left, right] = PairStatus(resized, moved, edited)
        return found

    def then(self, key: Key) -> "Matching":
        """Run one more pass over what is left."""
        waiting: dict[Hashable, list[int]] = defaultdict(list)
        for index, found in _keys(self.base, self.base_crates, self.gone[::-1], key):
            waiting[found].append(index)
        pairs = [
            (candidates.pop(), index)
            for index, found in _keys(self.head, self.head_crates, self.new, key)
            if (candidates := waiting.get(found))
        ]
        return self.with_pairs(pairs)

    def with_pairs(self, pairs: list[tuple[int, int]]) -> "Matching":
        in_base, in_head = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
        return replace(
            self,
            pairs=self.pairs + pairs,
            gone=[index for index in self.gone if index not in in_base],
            new=[index for index in self.new if index not in in_head],
        )


def match(base: Snapshot, head: Snapshot) -> Matching:
    basis = shared_basis(base, head)
    crates = [main_crates(side, side.spans[basis]) for side in (base, head)]
    base, head = with_withheld_items_paired(*with_same_details(base, head), crates)
    gone, new = (
        [index for index, item in enumerate(side.items) if item.kind != Kind.PADDING]
        for side in (base, head)
    )
    matching = Matching(base, head, basis, crates[0], crates[1], [], gone, new)
    for key in STRICT_PASSES:
        matching = matching.then(key)
    alike = likely_pairs(base, matching.gone, head, matching.new, "dwarf" in basis)
    matching = matching.with_pairs(alike)
    for key in LOOSE_PASSES:
        matching = matching.then(key)
    return _with_same_owners(matching.then(_same_instance))


def _with_same_owners(matching: Matching) -> Matching:
    basis, pairs = matching.basis, matching.pairs
    base, head = with_same_owners(matching.base, matching.head, basis, pairs)
    if base is matching.base and head is matching.head:
        return matching
    base_crates, head_crates = (main_crates(side, side.spans[basis]) for side in (base, head))
    return replace(matching, base=base, head=head, base_crates=base_crates, head_crates=head_crates)


def _same_instance(item: Item, section: str, crate: str) -> Hashable | None:
    """Legacy mangling leaves out the type arguments that v0 spells."""
    return (generic_of(item.name), item.size, section, crate) if item.origin == "rust" else None


def main_crates(snapshot: Snapshot, spans: Sequence[Span]) -> list[str]:
    """For each item, the crate that owns its largest span."""
    crates, largest = [""] * len(snapshot.items), [0] * len(snapshot.items)
    for span in spans:
        if span.size > largest[span.item]:
            crates[span.item], largest[span.item] = span.crate, span.size
    return crates


def _keys(
    snapshot: Snapshot, crates: list[str], indexes: list[int], key: Key
) -> list[tuple[int, Hashable]]:
    items, sections = snapshot.items, [placed.header.name for placed in snapshot.sections]
    return [
        (index, found)
        for index in indexes
        if (found := key(item := items[index], sections[item.section], crates[index])) is not None
    ]


# Pair functions that share one name, by what they call and inline.
#
# Rust's legacy mangling leaves out type arguments, so every task of an executor has the same name.
# Pairing such functions in address order would take a new task for an old one.

_MAX_COMPARED = 10_000  # pairs, for one name


def likely_pairs(
    base: Snapshot, gone: Sequence[int], head: Snapshot, new: Sequence[int], with_dwarf: bool
) -> list[tuple[int, int]]:
    """Of the unpaired items, for each name that leaves a choice, those that are most alike."""
    before, after = _by_name(base, gone), _by_name(head, new)
    names = [
        name for name in before if 1 < len(before[name]) * len(after.get(name, ())) <= _MAX_COMPARED
    ]
    if not names:
        return []
    old_marks = _marks(base, [index for name in names for index in before[name]], with_dwarf)
    new_marks = _marks(head, [index for name in names for index in after[name]], with_dwarf)

    def rank(pair: tuple[int, int]) -> tuple[float, list[tuple[int, int]]]:
        """The same whichever build is base."""
        one, other = old_marks[pair[0]], new_marks[pair[1]]
        items = base.items[pair[0]], head.items[pair[1]]
        return -len(one & other) / len(one | other), sorted((i.size, i.address) for i in items)

    pairs: list[tuple[int, int]] = []
    for name in names:
        alike = [(a, b) for a in before[name] for b in after[name] if old_marks[a] & new_marks[b]]
        pairs += _each_once(sorted(alike, key=rank))
    return pairs


def _by_name(snapshot: Snapshot, indexes: Sequence[int]) -> dict[str, list[int]]:
    items = snapshot.items
    named = (n for n in indexes if items[n].kind is Kind.CODE and items[n].origin != "anonymous")
    return grouped(named, lambda index: items[index].name)


def _marks(snapshot: Snapshot, functions: list[int], with_dwarf: bool) -> dict[int, set[str]]:
    """For each function, the names of what it refers to and of what is inlined into it."""
    graph, source = snapshot.graph, snapshot.source
    marks = {}
    for index in functions:
        targets = {graph.targets[row] for row in graph.rows_from(index)} - {NO_TARGET}
        marks[index] = {snapshot.items[target].name for target in targets}
    for call in rows_with(source.calls.host, marks) if with_dwarf else ():
        marks[source.calls.host[call]].add(source.function_of(call).name)
    return marks


def _each_once(best_first: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    in_base, in_head = set(), set()
    for left, right in best_first:
        if left not in in_base and right not in in_head:
            in_base.add(left)
            in_head.add(right)
            yield left, right
