"""What stays linked when some references and items go.

Every item hangs in one tree below the roots. Only the branches below a cut can be lost, so a
question costs as much as those branches, and not as much as the whole program.
"""

from collections.abc import Collection, Sequence

import numpy as np

from sizer.analysis.savings.passengers import Passengers
from sizer.model.arrays import Ints, ints
from sizer.model.graph import NO_TARGET, Graph

_ROOT, _UNSEEN = -1, -2


class _Grouped:
    """The numbers 0, 1, 2... grouped by a key for each."""

    def __init__(self, keys: Ints, count: int) -> None:
        order = np.argsort(keys, kind="stable")
        self._members: list[int] = order.tolist()
        self._first: list[int] = np.searchsorted(keys[order], np.arange(count + 1)).tolist()

    def __getitem__(self, key: int) -> list[int]:
        return self._members[self._first[key] : self._first[key + 1]]


class Reach:
    """Its edges are the graph's rows, and after them those that keep passengers linked."""

    def __init__(self, graph: Graph, count: int) -> None:
        self._graph, self._count = graph, count
        self._grow(Passengers(), [root.item for root in graph.roots])

    def unreached(self) -> list[int]:
        return [item for item, edge in enumerate(self._edge_to) if edge == _UNSEEN]

    def take_along(self, passengers: Passengers) -> None:
        """After this every item is linked: what is still not reached counts as a root."""
        roots = [root.item for root in self._graph.roots] + passengers.roots
        if passengers.sources or passengers.roots:
            self._grow(passengers, roots)
        for item in self.unreached():
            if not self._into[item]:
                self._spread([item])
        self._spread(self.unreached())

    def rows_into(self, item: int) -> list[int]:
        """The graph's rows that refer to an item."""
        rows = len(self._graph.sources)
        return [edge for edge in self._into[item] if edge < rows]

    def branch_sizes(self, sizes: Sequence[int]) -> list[int]:
        """For each item, a limit to what it alone can keep linked."""
        totals = list(sizes)
        for item in reversed(self._order):
            if (edge := self._edge_to[item]) >= 0:
                totals[self._sources[edge]] += totals[item]
        return totals

    def freed(
        self, rows: Collection[int] = (), items: Collection[int] = (), kept: Collection[int] = ()
    ) -> set[int]:
        """What goes when these rows and these items go, and `kept` stay in any case."""
        sources, targets, edge_to = self._sources, self._targets, self._edge_to
        cut, removed = set(rows), set(items)
        below_cuts = (targets[row] for row in cut if edge_to[targets[row]] == row)
        lost = removed.union(below_cuts)
        pending = list(lost)
        for item in pending:
            for edge in self._out_of[item]:
                if edge_to[target := targets[edge]] == edge and target not in lost:
                    lost.add(target)
                    pending.append(target)

        def is_held(item: int) -> bool:
            return any(sources[edge] not in lost and edge not in cut for edge in self._into[item])

        pending = [item for item in lost - removed if item in kept or is_held(item)]
        lost.difference_update(pending)
        for item in pending:
            for edge in self._out_of[item]:
                if (target := targets[edge]) in lost and edge not in cut and target not in removed:
                    lost.remove(target)
                    pending.append(target)
        return lost

    def _grow(self, passengers: Passengers, roots: list[int]) -> None:
        self._sources = [*self._graph.sources, *passengers.sources]
        self._targets = [*self._graph.targets, *passengers.targets]
        sources, targets = ints(self._sources), ints(self._targets)
        ignored = (targets == NO_TARGET) | (sources == targets)
        ignored[passengers.ignored_rows] = True
        self._out_of = _Grouped(np.where(ignored, -1, sources), self._count)
        self._into = _Grouped(np.where(ignored, -1, targets), self._count)
        self._edge_to = [_UNSEEN] * self._count
        self._order: list[int] = []
        self._spread(roots)

    def _spread(self, roots: list[int]) -> None:
        targets, edge_to = self._targets, self._edge_to
        pending = [root for root in dict.fromkeys(roots) if edge_to[root] == _UNSEEN]
        for root in pending:
            edge_to[root] = _ROOT
        for item in pending:
            for edge in self._out_of[item]:
                if edge_to[target := targets[edge]] == _UNSEEN:
                    edge_to[target] = edge
                    pending.append(target)
        self._order += pending
