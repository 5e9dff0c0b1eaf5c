"""Walks over references. None recurses: a linked list in .rodata can be any length."""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import TypeVar

from sizer.model.graph import NO_TARGET, Graph
from sizer.model.snapshot import Snapshot

Edges = Mapping[int, Sequence[int]]
Node = TypeVar("Node")


def successors(graph: Graph) -> dict[int, list[int]]:
    """For each item, the other items that it refers to, each once."""
    edges: dict[int, list[int]] = defaultdict(list)
    for source, target in dict.fromkeys(zip(graph.sources, graph.targets, strict=True)):
        if target not in (source, NO_TARGET):
            edges[source].append(target)
    return dict(edges)


def inlined_maker(snapshot: Snapshot, source: int, target: int) -> str | None:
    """The inlined function that makes a reference, unless the source's own code makes one too."""
    rows = (
        row for row in snapshot.graph.rows_from(source) if snapshot.graph.targets[row] == target
    )
    makers = (snapshot.reference(row).inlined for row in rows)
    return min(maker.name if maker else "" for maker in makers) or None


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


def dominated_sizes(edges: Edges, root: int, sizes: Mapping[int, int]) -> dict[int, int]:
    """For each node, the sum of the sizes of all that can be reached only through it.

    Dominators are found by the iterative method of Cooper, Harvey and Kennedy.
    """
    order = postorder(edges, [root])
    number = {node: index for index, node in enumerate(order)}
    before: list[list[int]] = [[] for _ in order]
    for index, node in enumerate(order):
        for target in edges.get(node, ()):
            before[number[target]].append(index)

    dominator = [-1] * (len(order) - 1) + [len(order) - 1]
    changed = True
    while changed:
        changed = False
        for index in reversed(range(len(order) - 1)):
            known = [source for source in before[index] if dominator[source] >= 0]
            common = known[0]
            for other in known[1:]:
                while common != other:
                    if common < other:
                        common = dominator[common]
                    else:
                        other = dominator[other]
            if dominator[index] != common:
                dominator[index], changed = common, True

    totals = [sizes.get(node, 0) for node in order]
    for index in range(len(order) - 1):
        totals[dominator[index]] += totals[index]
    return dict(zip(order, totals, strict=True))


def postorder(edges: Mapping[Node, Sequence[Node]], starts: Iterable[Node]) -> list[Node]:
    """All that `starts` lead to. Outside cycles, each node comes after those that it leads to."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[Node] = []
    waiting = [iter(starts)]
    while waiting:
        for target in waiting[-1]:
            if target not in seen:
                seen.add(target)
                path.append(target)
                waiting.append(iter(edges.get(target, ())))
                break
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order
