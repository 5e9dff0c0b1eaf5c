"""Paths through the calls, and the deepest through cycles that all have a bound."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import prod

from msgspec import Struct

from sizer.analysis.stack.network import Bound, Network
from sizer.model.cycles import depth_first
from sizer.model.errors import SizerError

_MAX_STEPS = 5_000_000  # calls, times the mixes of what is left of the bounds
_Left = tuple[int, ...]  # for each bound, how many more times its nodes may be on the stack
# The callees of each node of a cycle that lie in the cycle too, with the bytes held meanwhile.
Edges = dict[int, list[tuple[int, int]]]


class Route(Struct):
    """A path, as a linked list, so that paths share their ends."""

    depth: int
    node: int
    held: int
    rest: "Route | None"

    def __iter__(self) -> Iterator["Route"]:
        route: Route | None = self
        while route:
            yield route
            route = route.rest


def bounds_within(network: Network, members: Iterable[int]) -> list[Bound]:
    free, bounds = set(members), []
    for bound in network.bounds:
        if nodes := bound.nodes & free:
            free -= nodes
            bounds.append(Bound(nodes, bound.times))
    return bounds


def bounded_routes(
    network: Network, inner: Edges, leaving: dict[int, Route], bounds: list[Bound]
) -> dict[int, Route] | None:
    """None if the bounds leave a cycle. `leaving` has each node's deepest way out."""
    counted = {node for bound in bounds for node in bound.nodes}
    free = (node for node in inner if node not in counted)
    order, back_edges = depth_first(lambda node: (callee for callee, _ in inner[node]), free)
    if back_edges:
        return None
    edges = sum(map(len, inner.values()))
    # Taking two bounds as one allows more walks, never fewer.
    while len(bounds) > 1 and prod(bound.times + 1 for bound in bounds) * edges > _MAX_STEPS:
        first, second, *bounds = bounds
        bounds.insert(0, Bound(first.nodes | second.nodes, first.times + second.times))
    if (bounds[0].times + 1) * edges > _MAX_STEPS:
        name = next(filter(None, map(network.name, inner)))
        raise SizerError(
            f"the bounds on the recursion through {name} are too large to work through",
            "Lower them, or give a function that enters it a stack.cost.",
        )
    return _Walks(inner, leaving, bounds, order).deepest_routes()


class _Walks:
    """A layer of depths for each mix of what is left of the bounds.

    `order` has the nodes that no bound counts, callees first.
    """

    def __init__(
        self, inner: Edges, leaving: dict[int, Route], bounds: list[Bound], order: list[int]
    ) -> None:
        self._inner, self._leaving = inner, leaving
        self._bound_of = {node: n for n, bound in enumerate(bounds) for node in bound.nodes}
        self._whole = tuple(bound.times for bound in bounds)
        self._layers: dict[_Left, dict[int, int]] = {}
        self._routes: dict[tuple[_Left, int], Route] = {}
        for left in product(*(range(bound.times + 1) for bound in bounds)):
            layer = self._layers[left] = {}
            for n, bound in enumerate(bounds):
                if left[n]:
                    self._settle(bound.nodes, layer, self._layers[_one_less(left, n)])
            self._settle(order, layer, layer)

    def deepest_routes(self) -> dict[int, Route]:
        return {node: self._route(self._whole, node) for node in self._layers[self._whole]}

    def _settle(self, nodes: Iterable[int], layer: dict[int, int], below: dict[int, int]) -> None:
        for node in nodes:
            depth = self._leaving[node].depth
            for callee, held in self._inner[node]:
                if callee in below and held + below[callee] > depth:
                    depth = held + below[callee]
            layer[node] = depth

    def _route(self, left: _Left, node: int) -> Route:
        """Follow the calls that gave each depth, as far as a route that is known."""
        steps: list[tuple[_Left, int, int]] = []
        while (route := self._routes.get((left, node))) is None:
            depth, route = self._layers[left][node], self._leaving[node]
            if depth == route.depth:
                break
            after = _one_less(left, self._bound_of[node]) if node in self._bound_of else left
            below = self._layers[after]
            callee, held = next(
                edge for edge in self._inner[node] if below.get(edge[0]) == depth - edge[1]
            )
            steps.append((left, node, held))
            left, node = after, callee
        for left, node, held in reversed(steps):
            route = self._routes[left, node] = Route(held + route.depth, node, held, route)
        return route


def _one_less(left: _Left, bound: int) -> _Left:
    return (*left[:bound], left[bound] - 1, *left[bound + 1 :])
