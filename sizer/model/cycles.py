"""Searches in graphs. None recurses, since a chain of calls can be any length."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

Node = TypeVar("Node")


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """These nodes and all that they lead to, nearest first."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for following in successors(node):
            if following not in seen:
                seen.add(following)
                found.append(following)
    return found


def components(callees: Sequence[Sequence[int]], roots: Iterable[int]) -> Iterator[list[int]]:
    """The sets of nodes that all reach each other, callees first. This is Tarjan's method."""
    finished = len(callees) + 1
    lowest = [0] * len(callees)  # 0 before a node is seen
    open_nodes: list[int] = []
    for root in roots:
        if lowest[root]:
            continue
        open_nodes.append(root)
        lowest[root] = 1
        path = [(root, 1, iter(callees[root]))]
        while path:
            node, place, rest = path[-1]
            for callee in rest:
                if not lowest[callee]:
                    open_nodes.append(callee)
                    lowest[callee] = len(open_nodes)
                    path.append((callee, len(open_nodes), iter(callees[callee])))
                    break
                if lowest[callee] < lowest[node]:
                    lowest[node] = lowest[callee]
            else:
                path.pop()
                if lowest[node] == place:
                    members = open_nodes[place - 1 :]
                    del open_nodes[place - 1 :]
                    for member in members:
                        lowest[member] = finished
                    yield members
                elif lowest[node] < lowest[path[-1][0]]:
                    lowest[path[-1][0]] = lowest[node]


class DepthFirst(NamedTuple, Generic[Node]):
    order: list[Node]  # callees first, but for the back edges
    back_edges: list[tuple[Node, Node]]  # every cycle has one


def depth_first(
    callees: Callable[[Node], Iterable[Node]], nodes: Iterable[Node]
) -> DepthFirst[Node]:
    """Search among these nodes only, starting at each in turn."""
    starts = list(nodes)
    unseen, on_path = set(starts), set()
    found = DepthFirst[Node]([], [])
    for start in starts:
        if start not in unseen:
            continue
        unseen.remove(start)
        on_path.add(start)
        path = [(start, iter(callees(start)))]
        while path:
            node, rest = path[-1]
            for callee in rest:
                if callee in unseen:
                    unseen.remove(callee)
                    on_path.add(callee)
                    path.append((callee, iter(callees(callee))))
                    break
                if callee in on_path:
                    found.back_edges.append((node, callee))
            else:
                path.pop()
                on_path.remove(node)
                found.order.append(node)
    return found
