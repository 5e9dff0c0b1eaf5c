"""A build as the rules see it, and what a rule finds."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from sizer.analysis.labels import function_label, item_label
from sizer.analysis.places import Places
from sizer.analysis.savings.foundations import Foundations
from sizer.analysis.savings.ownership import Ownership
from sizer.analysis.savings.passengers import find_passengers
from sizer.analysis.savings.reach import Reach
from sizer.model.clues import Compiled
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind, Snapshot, Space
from sizer.model.source import SourceLine

_LEAST_BYTES = 64
_LEAST_SHARE = 0.001
_PLACES = 20

# For each item, how many of its bytes go.
Freed = Mapping[int, int]


class Effort(IntEnum):
    """A plan tries the lower ones first."""

    SETTING = 0  # the program does what it did
    DIAGNOSTICS = 1  # it says less about itself
    CODE = 2  # the source must change


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A saving, with the bytes behind it, so that overlaps can be counted once."""

    rule: str
    subject: str
    label: str | None = None
    freed: Freed
    surely_freed: Freed | None = None  # where `freed` is only a bound
    figure: Figure
    effort: Effort
    how: str
    cost: str = ""
    rows: Collection[int] = ()  # of the graph: the references to change
    calls: Collection[int] = ()  # inlined calls to change

    @cached_property
    def bytes(self) -> int:
        return sum(self.freed.values())


class Program:
    def __init__(self, snapshot: Snapshot, space: Space) -> None:
        self.snapshot, self.space = snapshot, space
        self.items, self.graph, self.clues = snapshot.items, snapshot.graph, snapshot.clues
        self.has_rust, self._places = snapshot.has_rust, Places(snapshot)
        counted = [placed.counts_in(space) for placed in snapshot.sections]
        self.sizes = [item.size if counted[item.section] else 0 for item in self.items]
        self.least = max(_LEAST_BYTES, int(snapshot.total(space) * _LEAST_SHARE))
        self.owners = Ownership(snapshot)
        self.foundations = Foundations(snapshot, self.owners)
        self.reach = Reach(self.graph, len(self.items))
        self.unreached = self.reach.unreached()
        self.reach.take_along(find_passengers(snapshot, self.owners, self.unreached))

    @cached_property
    def symbols(self) -> dict[str, list[int]]:
        """The items of each name and alias, without anonymous data."""
        symbols = defaultdict(list)
        for index, item in enumerate(self.items):
            if item.origin != "anonymous":
                for name in (item.name, *item.aliases):
                    symbols[name].append(index)
        return dict(symbols)

    @cached_property
    def own_compiled(self) -> list[Compiled]:
        """The user's C files by their options, where the compiler recorded those."""
        own = {file.whole for file in self.snapshot.source.files if self.owners.is_own_file(file)}
        return [
            Compiled(each.options, files)
            for each in self.clues.compiled
            if each.options and (files := tuple(path for path in each.files if path in own))
        ]

    def named(self, *names: str) -> set[int]:
        return {index for name in names for index in self.symbols.get(name, ())}

    def rows_into(self, items: Iterable[int]) -> list[int]:
        return sorted(row for item in items for row in self.reach.rows_into(item))

    def without(
        self,
        rows: Collection[int] = (),
        items: Collection[int] = (),
        *,
        kept: Collection[int] = (),
        parts: Freed | None = None,
    ) -> dict[int, int]:
        """The bytes that go with these references, these items and these parts of items."""
        return self.bytes_of(self.reach.freed(rows, items, kept), parts)

    def bytes_of(self, items: Collection[int], parts: Freed | None = None) -> dict[int, int]:
        """These items with the padding that follows them, and these parts of others."""
        sizes, last = self.sizes, len(self.items) - 1
        padding = [n + 1 for n in items if n < last and self.items[n + 1].kind is Kind.PADDING]
        partly = {n: min(size, sizes[n]) for n, size in (parts or {}).items() if sizes[n]}
        return partly | {item: sizes[item] for item in (*items, *padding) if sizes[item]}

    def label(self, item: int) -> str:
        return item_label(self.snapshot, item)

    def maker(self, row: int) -> str:
        """The label of the function, inlined or not, that makes a reference."""
        inlined = self.snapshot.reference(row).inlined
        if inlined:
            return function_label(self.snapshot, inlined.name)
        return self.label(self.graph.sources[row])

    def own_line(self, row: int) -> SourceLine | None:
        """The innermost of the user's lines that leads to a reference."""
        source, graph = self.snapshot.source, self.graph
        calls = map(source.line_of_call, source.enclosing(graph.inlined[row]))
        lines = (source.line_at(graph.sources[row], graph.sites[row]), *calls)
        return next((line for line in lines if line and self.owners.is_own_file(line.file)), None)

    def places(self, rows: Iterable[int] = (), calls: Iterable[int] = ()) -> tuple[str, ...]:
        """The user's lines, those with the most references first."""
        lines = (*map(self.own_line, rows), *map(self.snapshot.source.line_of_call, calls))
        counts = Counter(line for line in lines if line)
        most = sorted(counts, key=lambda line: (-counts[line], line.file.path, line.number))
        return tuple(dict.fromkeys(filter(None, map(self._places.spelled, most[:_PLACES]))))


def listed(names: Iterable[str], most: int = 3) -> str:
    """Such as "a, b, c and 2 more"."""
    distinct = list(dict.fromkeys(names))
    shown = distinct[:most] + ([f"{len(distinct) - most:,} more"] if distinct[most:] else [])
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def defined_in(program: Program, item: int) -> str:
    """A sentence to follow an edit, if the item's file is known."""
    file = program.owners.files[item]
    return f". It is defined in {file.partition('/')[2] or file}" if file else ""
