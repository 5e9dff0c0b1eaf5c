"""The chain of references that best says why something is linked."""

from collections.abc import Collection, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush

from sizer.analysis.graph import inlined_maker
from sizer.analysis.labels import function_label, item_label
from sizer.analysis.matching import main_crates
from sizer.analysis.places import Places
from sizer.model.graph import NO_TARGET, ReferenceKind, RootKind
from sizer.model.origin import is_users
from sizer.model.results import InlinedStep, Link
from sizer.model.snapshot import Snapshot
from sizer.model.source import NO_CALL, SourceLine

START = -1

# A call says more than an address, which may be that of a constant that the linker merged.
_COSTS = {ReferenceKind.ADDRESS: 2, ReferenceKind.POINTER: 2, ReferenceKind.UNWIND: 50}
# What the program reaches from its entry point is not there for the sake of a handler.
_FROM_ANOTHER_ROOT = 1000
_FROM_NO_ROOT = 1 << 40

Chain = tuple[str | None, tuple[Link, ...]]  # with the kind of its root; None if it has none


class Chains:
    """The best chain to each item of one build."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._places = snapshot, Places(snapshot)
        self._roots = {root.item: root for root in snapshot.graph.roots}

    @cached_property
    def came_from(self) -> dict[int, int]:
        """For each item, best first, the graph's row that reaches it, or START."""
        graph, count = self.snapshot.graph, len(self.snapshot.items)
        rows_from: list[list[int]] = [[] for _ in range(count)]
        used = set()
        for row, (source, target) in enumerate(zip(graph.sources, graph.targets, strict=True)):
            # Start-up code installs the vector table, but that is not what keeps a handler.
            if target not in (source, NO_TARGET) and target not in self._roots:
                rows_from[source].append(row)
                used.add(target)

        def first_cost(item: int) -> int:
            if root := self._roots.get(item):
                return 0 if root.kind is RootKind.ENTRY_POINT else _FROM_ANOTHER_ROOT
            return _FROM_NO_ROOT

        costs = [_COSTS.get(kind, 1) for kind in ReferenceKind]
        queue = [(first_cost(item), START, item) for item in range(count) if item not in used]
        heapify(queue)
        found: dict[int, int] = {}
        # What is left then lies in a ring that nothing else refers to.
        in_rings = iter(range(count))
        while len(found) < count:
            if not queue:
                queue.append((_FROM_NO_ROOT, START, next(in_rings)))
            cost, row, item = heappop(queue)
            if item not in found:
                found[item] = row
                for row in rows_from[item]:
                    if (target := graph.targets[row]) not in found:
                        heappush(queue, (cost + costs[graph.kinds[row]], row, target))
        return found

    @cached_property
    def homes(self) -> list[str]:
        """Each item's crate. A Rust function's is in its name, whatever was inlined into it."""
        snapshot = self.snapshot
        hosts = main_crates(snapshot, snapshot.spans["map" if "map" in snapshot.spans else "plain"])
        owners = main_crates(snapshot, snapshot.spans[snapshot.basis])
        return [
            host if item.origin == "rust" else owner
            for item, host, owner in zip(snapshot.items, hosts, owners, strict=True)
        ]

    def to_nearest(self, items: Collection[int]) -> Chain:
        nearest = next((item for item in self.came_from if item in items), None)
        return (None, ()) if nearest is None else self._chain(self._rows_to(nearest), nearest)

    def through(self, row: int) -> Chain:
        """The chain whose last step is this reference."""
        graph = self.snapshot.graph
        return self._chain([*self._rows_to(graph.sources[row]), row], graph.targets[row])

    def to_inlined(self, call: int) -> Chain:
        host = self.snapshot.source.calls.host[call]
        return self._chain(self._rows_to(host), host, call)

    def step(self, row: int) -> Link:
        """The link that makes this reference."""
        snapshot, graph, row = self.snapshot, self.snapshot.graph, self._best_site(row)
        source = graph.sources[row]
        line = snapshot.source.line_at(source, graph.sites[row])
        maker = inlined_maker(snapshot, source, graph.targets[row])
        return self._link(source, graph.inlined[row], line, maker)

    def _rows_to(self, item: int) -> list[int]:
        rows = []
        while (row := self.came_from[item]) != START:
            rows.append(row)
            item = self.snapshot.graph.sources[row]
        return rows[::-1]

    def _chain(self, rows: Sequence[int], last: int, call: int = NO_CALL) -> Chain:
        snapshot, graph = self.snapshot, self.snapshot.graph
        links = [self.step(row) for row in rows]
        ending = None if call == NO_CALL else snapshot.source.function_of(call).name
        links.append(self._link(last, call, None, ending))
        root = self._roots.get(graph.sources[rows[0]] if rows else last)
        return snapshot.why_kept(root) if root else None, tuple(links)

    def _best_site(self, row: int) -> int:
        """Of an item's references to one target, one on a line of the user's if there is any."""
        graph, source = self.snapshot.graph, self.snapshot.source
        item = graph.sources[row]
        same = (each for each in graph.rows_from(item) if graph.targets[each] == graph.targets[row])
        for each in (row, *same):
            if self._in_users(source.line_at(item, graph.sites[each])):
                return each
        return row

    def _link(self, index: int, call: int, line: SourceLine | None, maker: str | None) -> Link:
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
        return Link(
            name=item.name,
            crate=self.homes[index],
            kind=item.kind,
            bytes=item.size,
            inlined=maker,
            at=self._in_users(line),
            label=item_label(snapshot, index),
            steps=tuple(reversed(steps)),
        )

    def _in_users(self, line: SourceLine | None) -> str | None:
        return self._places.spelled(line) if line and is_users(line.file) else None
