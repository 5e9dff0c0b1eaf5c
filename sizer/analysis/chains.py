"""The chain of references that best says why something is linked."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from sizer.analysis.graph import GraphIndex
from sizer.analysis.labels import function_label, item_label
from sizer.analysis.places import UserLines
from sizer.model.origin import is_users
from sizer.model.results import ChainLink, InlinedStep
from sizer.model.snapshot import Snapshot
from sizer.model.source import NO_CALL, SourceLine

Chain = tuple[str | None, tuple[ChainLink, ...]]  # with the kind of its root; None if it has none


class Chains:
    """The best chain to each item of one build."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.index = snapshot, GraphIndex(snapshot)
        self.places = UserLines(self.index)

    def to_nearest(self, items: Collection[int]) -> Chain:
        nearest = next((item for item in self.index.came_from if item in items), None)
        return (None, ()) if nearest is None else self._chain(self.index.path(nearest), nearest)

    def through(self, row: int) -> Chain:
        """The chain whose last step is this reference."""
        graph = self.snapshot.graph
        return self._chain([*self.index.path(graph.sources[row]), row], graph.targets[row])

    def to_inlined(self, call: int) -> Chain:
        host = self.snapshot.source.calls.host[call]
        return self._chain(self.index.path(host), host, call)

    def step(self, row: int) -> ChainLink:
        """The link that makes this reference."""
        snapshot, graph, row = self.snapshot, self.snapshot.graph, self._best_site(row)
        source = graph.sources[row]
        line = snapshot.source.line_at(source, graph.sites[row])
        link = self._link(source, graph.inlined[row], line)
        return replace(link, possible=bool(graph.possible[row]))

    def _chain(self, rows: Sequence[int], last: int, call: int = NO_CALL) -> Chain:
        snapshot, graph = self.snapshot, self.snapshot.graph
        links = [self.step(row) for row in rows]
        links.append(self._link(last, call, None))
        root = self.index.roots.get(graph.sources[rows[0]] if rows else last)
        return snapshot.why_kept(root) if root else None, tuple(links)

    def _best_site(self, row: int) -> int:
        """Of an item's references to one target, one on a line of the user's if there is any."""
        graph, source = self.snapshot.graph, self.snapshot.source
        item = graph.sources[row]
        same = (
            each for each in self.index.rows_from(item) if graph.targets[each] == graph.targets[row]
        )
        for each in (row, *same):
            if self._in_users(source.line_at(item, graph.sites[each])):
                return each
        return row

    def _link(self, index: int, call: int, line: SourceLine | None) -> ChainLink:
        """`line` is that of the reference to the next link, which lies in the inlined `call`.

        A library's inlined layers are left out, but an inlined function with no line is not.
        """
        snapshot, source = self.snapshot, self.snapshot.source
        steps = []
        for inner in source.enclosing(call):
            if self._in_users(line) or (inner == call and line is None):
                function = source.function_of(inner)
                label = function_label(snapshot, function.name)
                steps.append(
                    InlinedStep(function.name, function.crate, self._in_users(line), label)
                )
            line = source.line_of_call(inner)
        item = snapshot.items[index]
        return ChainLink(
            name=item.name,
            crate=self.index.owners.crates[index],
            kind=item.kind,
            bytes=item.size,
            at=self._in_users(line),
            label=item_label(snapshot, index),
            steps=tuple(reversed(steps)),
        )

    def _in_users(self, line: SourceLine | None) -> str | None:
        return self.places.spelled(line) if line and is_users(line.file) else None
