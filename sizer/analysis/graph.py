"""What keeps each item linked, and what goes with a cut. Every explanation asks this index.

It follows certain references, and a possible one only where nothing else keeps its target. So it
reaches all that the whole graph reaches, and "nothing refers to it" holds for every reference.
No walk recurses: a linked list in .rodata can be any length.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush

import numpy as np
from msgspec import Struct

from sizer.analysis.objects import same_object_edges
from sizer.analysis.ownership import RUNTIME, Ownership
from sizer.model.arrays import Flags, Ints, expand, flag_at, ints, stable_order
from sizer.model.columns import as_ints, rows_with
from sizer.model.cycles import depth_first
from sizer.model.graph import NO_TARGET, ReferenceKind, RootKind
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.snapshot import STACK_AND_HEAP, Detail, Snapshot

Edges = Mapping[int, Sequence[int]]

START, _UNSEEN = -1, -2  # in place of the edge that leads to a node

# A call says more than an address, which may be that of a constant that the linker merged.
_COSTS = {ReferenceKind.ADDRESS: 2, ReferenceKind.POINTER: 2, ReferenceKind.UNWIND: 50}
# What the program reaches from its entry point is not there for the sake of a handler.
_FROM_ANOTHER_ROOT = 1000
_FROM_NO_ROOT = 1 << 40
_CRATE_IN_NAME = re.compile(r"(?<![\w:])(\w+)::")


class Cut(Struct, frozen=True, kw_only=True):
    """What an edit takes out of a build."""

    rows: Collection[int] = ()  # of the graph
    items: Collection[int] = ()
    calls: Collection[int] = ()  # inlined calls, with all that is inlined into them
    parts: Mapping[int, int] = {}  # for items that stay, the bytes that they lose
    kept: Collection[int] = ()  # items that stay in any case


class Grouped:
    """The numbers 0, 1, 2... grouped by a key for each. Those with a negative key are left out."""

    def __init__(self, keys: Ints, key_count: int) -> None:
        self._members = stable_order(keys)
        self._first = np.searchsorted(keys[self._members], np.arange(key_count + 1))

    def __getitem__(self, key: int) -> list[int]:
        members: list[int] = self._members[self._first[key] : self._first[key + 1]].tolist()
        return members

    def of_all(self, keys: Ints) -> Ints:
        first = self._first[keys]
        members: Ints = self._members[expand(first, self._first[keys + 1] - first)]
        return members


class GraphIndex:
    """One build's references. Each table is made when it is first needed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._graph, self._count = snapshot, snapshot.graph, len(snapshot.items)
        self._sources, self._targets = as_ints(self._graph.sources), as_ints(self._graph.targets)
        self.roots = {root.item: root for root in self._graph.roots}

    def rows_to(self, item: int) -> list[int]:
        """The references that keep an item linked."""
        return self._by_target[item]

    def rows_into(self, items: Iterable[int]) -> list[int]:
        return sorted(self._by_target.of_all(ints(items)).tolist())

    def users_of(self, items: Iterable[int]) -> set[int]:
        """The items that keep any of these linked."""
        return {self._graph.sources[row] for row in self.rows_into(items)}

    def rows_from(self, item: int) -> list[int]:
        """The references by which an item keeps others linked."""
        return self._by_source[item]

    @cached_property
    def is_keeping(self) -> Flags:
        """For each row, whether it is one that keeps its target linked."""
        sources, targets = self._sources, self._targets
        refers: Flags = (targets != NO_TARGET) & (targets != sources)
        possible = refers & (as_ints(self._graph.possible) != 0)
        if not possible.any():
            return refers
        certain, is_held = refers & ~possible, np.zeros(self._count, bool)
        is_held[targets[certain]] = is_held[ints(self.roots)] = True
        keeps: Flags = certain | (possible & ~is_held[targets])
        # A certain reference keeps nothing if its source is not reached, as inside a ring.
        tree, starts = _SpanningTree(sources, targets, keeps, self._count), ints(self.roots)
        doubtful = np.flatnonzero(possible & ~keeps)
        while len(starts):
            tree.grow(starts)
            needed = doubtful[tree.has(sources[doubtful]) & ~tree.has(targets[doubtful])]
            keeps[needed], starts = True, targets[needed]
        return keeps

    @cached_property
    def _by_source(self) -> Grouped:
        return Grouped(np.where(self.is_keeping, self._sources, -1), self._count)

    @cached_property
    def _by_target(self) -> Grouped:
        return Grouped(np.where(self.is_keeping, self._targets, -1), self._count)

    @cached_property
    def owners(self) -> Ownership:
        return Ownership(self.snapshot)

    @cached_property
    def unreached(self) -> list[int]:
        """The items to which no reference leads from a root, not even a possible one."""
        tree = _SpanningTree(self._sources, self._targets, self.is_keeping, self._count)
        tree.grow(ints(self.roots))
        return tree.unreached()

    # Why an item is linked

    def path(self, item: int) -> list[int]:
        """The rows that best say why an item is linked, from a root onward."""
        rows = []
        while (row := self.came_from[item]) != START:
            rows.append(row)
            item = self._graph.sources[row]
        return rows[::-1]

    @cached_property
    def came_from(self) -> dict[int, int]:
        """For each item, nearest first, the last row of its path, or START."""
        graph, roots = self._graph, self.roots

        def first_cost(item: int) -> int:
            if item not in roots:
                return _FROM_NO_ROOT
            return 0 if roots[item].kind is RootKind.ENTRY_POINT else _FROM_ANOTHER_ROOT

        costs = [_COSTS.get(kind, 1) for kind in ReferenceKind]
        starts = (item for item in range(self._count) if item in roots or not self.rows_to(item))
        queue = [(first_cost(item), START, item) for item in starts]
        heapify(queue)
        found: dict[int, int] = {}
        in_rings = iter(range(self._count))
        while len(found) < self._count:
            if not queue:  # what is left lies in a ring that nothing else refers to
                queue.append((_FROM_NO_ROOT, START, next(in_rings)))
            cost, row, item = heappop(queue)
            if item in found:
                continue
            found[item] = row
            for row in self.rows_from(item):
                # Start-up code installs the vector table, but that is not what keeps a handler.
                if (target := graph.targets[row]) not in found and target not in roots:
                    heappush(queue, (cost + costs[graph.kinds[row]], row, target))
        return found

    # What a cut frees

    def library_cut(self, crates: Collection[str]) -> Cut:
        """All of these crates or libraries: their items, and their code inside other functions."""
        source = self.snapshot.source
        functions = [n for n, function in enumerate(source.functions) if function.crate in crates]
        parts: Counter[int] = Counter()
        for crate in crates:
            parts.update(self.owners.bytes_by_crate[crate])
        return Cut(
            items={item for crate in crates for item in self._items_by_crate[crate]},
            calls=calls_inside(self.snapshot, rows_with(source.calls.function, functions)),
            parts=parts,
        )

    def freed(self, cut: Cut) -> set[int]:
        """The items that go: those of the cut, and all that only the cut keeps linked."""
        rows = {*cut.rows, *self._by_call.of_all(ints(cut.calls)).tolist()}
        lost = self._linkage.lost(rows, set(cut.items), cut.kept)
        return {node for node in lost if node < self._count}

    def bytes_freed(self, cut: Cut) -> dict[int, int]:
        """For each item that goes or shrinks, the bytes that it gives back."""
        items = self.snapshot.items
        parts = inlined_bytes(self.snapshot, cut.calls) | Counter(cut.parts)
        shrunk = {item: min(size, items[item].size) for item, size in parts.items()}
        return shrunk | {item: items[item].size for item in self.freed(cut)}

    def entrances(self, cut: Cut, gone: Container[int]) -> tuple[list[int], list[int]]:
        """The rows and the inlined calls that lead into a cut, from items that are not `gone`."""
        graph, calls = self._graph, self.snapshot.source.calls
        rows = [
            row
            for row in self.rows_into(cut.items)
            if graph.sources[row] not in gone and graph.inlined[row] not in cut.calls
        ]
        outermost = (call for call in sorted(cut.calls) if calls.parent[call] not in cut.calls)
        return rows, [call for call in outermost if calls.host[call] not in gone]

    def branch_sizes(self, sizes: Sequence[int]) -> list[int]:
        """For each item, a limit to what it alone can keep linked."""
        return self._linkage.branch_sizes(sizes)[: self._count]

    @cached_property
    def _by_call(self) -> Grouped:
        calls = np.where(self.is_keeping, as_ints(self._graph.inlined), -1)
        return Grouped(calls, len(self.snapshot.source.calls.host))

    @cached_property
    def _items_by_crate(self) -> dict[str, list[int]]:
        """A crate also has the runtime's generics that were made for its types."""
        found = defaultdict(list)
        for index, item in enumerate(self.snapshot.items):
            crates = {home := self.owners.crates[index]}
            if item.origin == "rust" and home in RUNTIME:
                crates |= set(_CRATE_IN_NAME.findall(item.name)) - RUNTIME
            for crate in crates:
                found[crate].append(index)
        return found

    @cached_property
    def _linkage(self) -> "_SpanningTree":
        """A tree with every item. Its edges are the graph's rows, and then those of objects."""
        shared = same_object_edges(self.snapshot, self.owners, self.unreached)
        is_edge = np.append(self.is_keeping, np.ones(len(shared.sources), bool))
        is_edge[self.rows_into(shared.constructors)] = False
        tree = _SpanningTree(
            np.append(self._sources, ints(shared.sources)),
            np.append(self._targets, ints(shared.targets)),
            is_edge,
            shared.node_count,
        )
        requested = (n for n, i in enumerate(self.snapshot.items) if i.name in LINKED_ON_REQUEST)
        # The linker script sets a heap or a stack aside, whether or not code uses it.
        reserves = (n for n, crate in enumerate(self.owners.crates) if crate == STACK_AND_HEAP)
        tree.grow(ints((*self.roots, *requested, *reserves)))
        # What is still not reached is linked for a reason that is not known, so no cut frees it.
        tree.grow(ints(node for node in tree.unreached() if not tree.into[node]))
        in_rings = depth_first(tree.successors, tree.unreached()).order
        for node in reversed(in_rings):
            tree.grow(ints([node]))
        return tree


class _SpanningTree:
    """A breadth-first spanning tree. Only the branches below a cut can be lost, so a question
    costs as much as those branches, and not as much as the whole program.
    """

    def __init__(self, sources: Ints, targets: Ints, is_edge: Flags, count: int) -> None:
        self._sources, self._targets, self._is_edge = sources, targets, is_edge
        self._out_of = Grouped(np.where(is_edge, sources, -1), count)
        self._edge_to = np.full(count, _UNSEEN)
        self._levels: list[Ints] = []

    @cached_property
    def into(self) -> Grouped:
        return Grouped(np.where(self._is_edge, self._targets, -1), len(self._edge_to))

    def has(self, nodes: Ints) -> Flags:
        reached: Flags = self._edge_to[nodes] != _UNSEEN
        return reached

    def unreached(self) -> list[int]:
        nodes: list[int] = np.flatnonzero(self._edge_to == _UNSEEN).tolist()
        return nodes

    def successors(self, node: int) -> list[int]:
        nodes: list[int] = self._targets[self._out_of[node]].tolist()
        return nodes

    def grow(self, starts: Ints) -> None:
        """Add these nodes as roots, with all that they lead to."""
        level = np.unique(starts[~self.has(starts)])
        self._edge_to[level] = START
        while len(level):
            self._levels.append(level)
            edges = self._out_of.of_all(level)
            edges = edges[~self.has(self._targets[edges])]
            level, first = np.unique(self._targets[edges], return_index=True)
            self._edge_to[level] = edges[first]

    def branch_sizes(self, sizes: Sequence[int]) -> list[int]:
        totals = np.pad(ints(sizes), (0, len(self._edge_to) - len(sizes)))
        for level in reversed(self._levels):
            children = level[self._edge_to[level] != START]
            np.add.at(totals, self._sources[self._edge_to[children]], totals[children])
        found: list[int] = totals.tolist()
        return found

    def lost(self, cut: set[int], removed: set[int], kept: Container[int]) -> set[int]:
        """The nodes that no root leads to, without the edges `cut` and the nodes `removed`."""
        sources, targets, edge_to = self._columns
        lost = removed.union(targets[edge] for edge in cut if edge_to[targets[edge]] == edge)
        pending = list(lost)
        for node in pending:
            for edge in self._out_of[node]:
                if edge_to[target := targets[edge]] == edge and target not in lost:
                    lost.add(target)
                    pending.append(target)

        def is_held(node: int) -> bool:
            return any(sources[edge] not in lost and edge not in cut for edge in self.into[node])

        # Other edges than the tree's may still lead into those branches.
        pending = [node for node in lost - removed if node in kept or is_held(node)]
        lost.difference_update(pending)
        for node in pending:
            for edge in self._out_of[node]:
                if (target := targets[edge]) in lost and edge not in cut and target not in removed:
                    lost.remove(target)
                    pending.append(target)
        return lost

    @cached_property
    def _columns(self) -> tuple[list[int], list[int], list[int]]:
        """Lists are quicker than arrays to read one by one. Ask only once the tree is grown."""
        return self._sources.tolist(), self._targets.tolist(), self._edge_to.tolist()


def calls_inside(snapshot: Snapshot, calls: Iterable[int]) -> set[int]:
    """These inlined calls, and all that was inlined into them."""
    parents = as_ints(snapshot.source.calls.parent)
    inside = np.zeros(len(parents), bool)
    inside[ints(calls)] = True
    while (deeper := flag_at(inside, parents) & ~inside).any():
        inside |= deeper
    return set(np.flatnonzero(inside).tolist())


def inlined_bytes(snapshot: Snapshot, inside: Collection[int]) -> Counter[int]:
    """For each host, the bytes that these calls take of it. They are from `calls_inside`."""
    calls, sizes = snapshot.source.calls, Counter[int]()
    for call in inside:
        if calls.parent[call] not in inside:
            host, size = calls.host[call], calls.size[call]
            # Where it is not known which call holds which, only the largest is sure to count.
            total = (
                max(sizes[host], size) if Detail.NESTING in snapshot.lacks else sizes[host] + size
            )
            sizes[host] = min(total, snapshot.items[host].size)
    return sizes


def search(edges: Edges, starts: Iterable[int], avoid: Container[int] = ()) -> dict[int, int]:
    """Breadth first. Maps each node reached, nearest first, to the one before it; -1 at a start."""
    came_from = {start: -1 for start in starts if start not in avoid}
    queue = deque(came_from)
    while queue:
        node = queue.popleft()
        for target in edges.get(node, ()):
            if target not in came_from and target not in avoid:
                came_from[target] = node
                queue.append(target)
    return came_from
