"""All of a build's bytes with their name in every dimension, so that a page can nest them any way.

The names come from the labellers and the pairing that `report` and `diff` use, so every sum is
the one that those give. Whatever else a page shows finds its rows here by their items.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import get_args

from sizer.analysis.diff import sides_of
from sizer.analysis.dimensions import copies_in, sharer_of
from sizer.analysis.graph import GraphIndex
from sizer.analysis.labels import common_label, function_label, item_label, item_name
from sizer.analysis.matching import Matching
from sizer.analysis.places import UserLines
from sizer.analysis.tally import Groups, Path, group_spans
from sizer.model.origin import is_users
from sizer.model.snapshot import Evidence, Snapshot, Space, Span
from sizer.model.source import SourceLine
from sizer.model.view import DIRECTORY, FIELD, LINE, View

# The file that a line is in. "file" is that of its owner, which for inlined code may be another.
SOURCE = "source"

_USUAL = ("crate", "module", "file", "section", "region", "kind", "group", "generic", "symbol")
CRATE, SYMBOL = _USUAL.index("crate"), _USUAL.index("symbol")
FIELD_NAME = len(_USUAL)


@dataclass
class Holding:
    """What one build has of a leaf."""

    size: int = 0
    items: set[int] = field(default_factory=set)
    copies: int = 0  # of a field


@dataclass(eq=False)
class Leaf:
    """The bytes that have the same name in every dimension."""

    names: Path
    space: Space
    base: Holding = field(default_factory=Holding)
    head: Holding = field(default_factory=Holding)
    is_inlined: bool = True
    users: set[str] = field(default_factory=set)  # the crates that share it
    shares: str | None = None  # as in Row


@dataclass(eq=False)
class TreeSymbol:
    """A function or variable, whichever crates and files its bytes come from.

    Names that read the same are one symbol, such as a task's poll function and its body.
    """

    number: int
    identity: str  # no other symbol has it
    label: str
    inlined: set[str] = field(default_factory=set)  # the labels of the functions inlined into it
    lines: set[str] = field(default_factory=set)  # the user's lines that it has code of


class Inventory:
    def __init__(
        self, dimensions: tuple[str, ...], leaves: list[Leaf], base: Snapshot | None, head: Snapshot
    ) -> None:
        self.dimensions, self.leaves, self.base, self.head = dimensions, leaves, base, head
        # The leaves that hold each item.
        self.in_base: dict[int, list[Leaf]] = defaultdict(list)
        self.in_head: dict[int, list[Leaf]] = defaultdict(list)
        by_name: dict[str, list[Leaf]] = defaultdict(list)
        for leaf in leaves:
            by_name[leaf.names[SYMBOL]].append(leaf)
            for item in leaf.base.items:
                self.in_base[item].append(leaf)
            for item in leaf.head.items:
                self.in_head[item].append(leaf)

        self.symbols: dict[str, TreeSymbol] = {}
        self._of_name = {
            name: self.symbol(name, self._label(name, its)) for name, its in by_name.items()
        }
        self._add_sources(head, self.in_head)
        if base:
            self._add_sources(base, self.in_base)
        self._items_named: dict[str, list[int]] = defaultdict(list)
        for item in self.in_head:
            for name in {head.items[item].name, item_name(head, item)}:
                self._items_named[name].append(item)

    def symbol(self, name: str, label: str) -> TreeSymbol:
        # A label that leaves out type arguments does not tell the instances apart.
        identity = name if "…" in label else label
        if identity not in self.symbols:
            self.symbols[identity] = TreeSymbol(len(self.symbols), identity, label)
        return self.symbols[identity]

    def symbol_of(self, leaf: Leaf) -> TreeSymbol:
        return self._of_name[leaf.names[SYMBOL]]

    def function(self, name: str, label: str | None = None) -> TreeSymbol | None:
        """The symbol of head's item with this name and label. A routine in ROM has none."""
        items = self._items_named.get(name, ())
        found = (item for item in items if label in (None, item_label(self.head, item)))
        return next((self.symbol_of(self.in_head[item][0]) for item in found), None)

    def _label(self, name: str, leaves: Iterable[Leaf]) -> str:
        """The one that a row of `report` has."""
        if name.startswith("["):
            return name
        in_base, in_head = set[int](), set[int]()
        for leaf in leaves:
            in_base |= leaf.base.items
            in_head |= leaf.head.items
        snapshot = self.head if in_head else self.base or self.head
        items = [item for item in in_head or in_base if snapshot.items[item].name == name]
        return common_label(snapshot, items, name) or name

    def _add_sources(self, snapshot: Snapshot, leaves: dict[int, list[Leaf]]) -> None:
        source, places = snapshot.source, UserLines(GraphIndex(snapshot))
        symbols = {item: self.symbol_of(its[0]) for item, its in leaves.items()}
        lines = source.lines
        runs = ((item, row) for item in symbols for row, _ in lines.runs_of(item, 0))
        located = {(item, lines.file[row], lines.line[row]) for item, row in runs}
        for calls, functions in (
            (source.calls, source.functions),
            (source.standard.calls, source.standard.functions),
        ):
            located.update(zip(calls.host, calls.file, calls.line, strict=True))
            labels = [function_label(snapshot, function.name) for function in functions]
            for item, function in zip(calls.host, calls.function, strict=True):
                if item in symbols:
                    symbols[item].inlined.add(labels[function])
        own = [is_users(file) for file in source.files]
        for item, file, line in located:
            if line and own[file] and item in symbols:
                symbols[item].lines.add(places.spelled(SourceLine(source.files[file], line)) or "")


def inventory_of_build(snapshot: Snapshot, by: Sequence[str]) -> Inventory:
    """Lines are kept apart only if `by` names them."""
    leaves = _Leaves(LINE in by)
    for space in get_args(Space):
        groups = group_spans(snapshot, snapshot.spans[snapshot.basis], leaves.view(space))
        for leaf, spans in leaves.of(groups, space):
            _add(leaf.head, spans)
    return leaves.inventory(None, snapshot)


def inventory_of_pair(matching: Matching, by: Sequence[str]) -> Inventory:
    leaves = _Leaves(LINE in by)
    for space in get_args(Space):
        before, after, same_as_base, same_as_head = sides_of(matching, leaves.view(space))
        for leaf, spans in leaves.of(before.groups, space):
            _add(leaf.base, spans)
        for leaf, spans in leaves.of(after.groups, space):
            _add(leaf.head, spans)
        for leaf, spans in leaves.of(same_as_base.groups, space):
            _add(leaf.base, spans)
            _add(leaf.head, spans, matching.in_head)
        for leaf, spans in leaves.of(same_as_head.groups, space):
            _add(leaf.base, spans, matching.in_base)
            _add(leaf.head, spans)
    return leaves.inventory(matching.base, matching.head)


class _Leaves:
    def __init__(self, with_lines: bool) -> None:
        self._with_lines = with_lines
        self._found: dict[tuple[Space, Path], Leaf] = {}

    def view(self, space: Space) -> View:
        return View((*_USUAL, FIELD, DIRECTORY, LINE), space)

    def of(self, groups: Groups, space: Space) -> list[tuple[Leaf, list[Span]]]:
        """The leaf of each group, which takes on what the group's spans have in common."""
        merged: Groups = defaultdict(list)
        for (*names, line), spans in groups.items():
            source = line.rpartition(":")[0]  # none, for bytes that have no line
            merged[(*names, source, line) if self._with_lines else (*names, source)] += spans
        pairs = []
        for path, spans in merged.items():
            leaf = self._found.get((space, path)) or Leaf(path, space)
            self._found[space, path] = leaf
            leaf.is_inlined &= all(span.evidence == Evidence.INLINE for span in spans)
            leaf.users.update(user for span in spans for user in span.users)
            leaf.shares = leaf.shares or sharer_of(spans)
            pairs.append((leaf, spans))
        return pairs

    def inventory(self, base: Snapshot | None, head: Snapshot) -> Inventory:
        dimensions = (*_USUAL, FIELD, DIRECTORY, SOURCE, *([LINE] if self._with_lines else []))
        return Inventory(dimensions, [self._found[key] for key in sorted(self._found)], base, head)


def _add(holding: Holding, spans: Sequence[Span], partners: dict[int, int] | None = None) -> None:
    """With `partners`, the spans are the other build's, and stand for their items' partners."""
    holding.size += sum(span.size for span in spans)
    holding.items.update(partners[span.item] if partners else span.item for span in spans)
    holding.copies += copies_in(spans)
