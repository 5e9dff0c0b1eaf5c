"""The deepest path from each node.

Without a cycle that is exact. Where every cycle has a bound, it is the deepest walk that keeps to
the bounds. Otherwise there is no deepest, and it is the deepest that is known.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain, product
from math import prod
from operator import attrgetter

from sizer.analysis.stack.cycles import components, depth_first
from sizer.analysis.stack.known_paths import is_wide, known_paths
from sizer.analysis.stack.network import Bound, Network
from sizer.analysis.stack.routes import Edges, Route
from sizer.model.errors import SizerError

_MOST_STEPS = 5_000_000  # for the bounds of one cycle: calls, times what is left of the bounds


class Depths:
    def __init__(self, network: Network, roots: Sequence[int]) -> None:
        self._network = network
        self.routes: dict[int, Route] = {}
        self.components: list[list[int]] = []  # callees first
        self.open_cycles: list[list[int]] = []
        for members in components(network.callees, roots):
            self.components.append(members)
            node = members[0]
            if len(members) == 1 and node not in network.callees[node]:
                self.routes[node] = self._leaving(node)
            else:
                self._settle_cycle(members)

    def _leaving(self, node: int) -> Route:
        """The deepest route that goes straight on to a node that is settled."""
        network, routes = self._network, self.routes
        depth = most_held = network.frames[node]
        deepest = None
        for callee, held in zip(network.callees[node], network.held[node], strict=True):
            if (route := routes.get(callee)) and held + route.depth > depth:
                depth, most_held, deepest = held + route.depth, held, route
        return Route(depth, node, most_held, deepest)

    def _settle_cycle(self, members: list[int]) -> None:
        inner = self._edges_within(members)
        leaving = {node: self._leaving(node) for node in inner}
        if bounds := bounds_within(self._network, members):
            counted = {node for bound in bounds for node in bound.nodes}
            free = (node for node in inner if node not in counted)
            search = depth_first(lambda node: (callee for callee, _ in inner[node]), free)
            if not search.back_edges:
                self.routes |= _within_bounds(self._network, inner, leaving, bounds, search.order)
                return
        self.open_cycles.append(members)
        for node in members:
            if is_wide(self._network, node):
                self._narrow(node, inner, leaving)
        self.routes |= known_paths(self._network, inner, leaving)

    def _edges_within(self, members: list[int]) -> Edges:
        """In an order that stays when the linker moves something: what is entered, then by name."""
        network, inside = self._network, set(members)
        inner = {
            node: [
                edge
                for edge in zip(network.callees[node], network.held[node], strict=True)
                if edge[0] in inside
            ]
            for node in members
        }
        from_inside = Counter(callee for edges in inner.values() for callee, _ in edges)

        def rank(node: int) -> tuple[bool, str, int]:
            return (
                from_inside[node] == self._callers[node],
                network.name(node),
                network.frames[node],
            )

        place = {node: n for n, node in enumerate(sorted(members, key=rank))}
        return {node: sorted(inner[node], key=lambda edge: place[edge[0]]) for node in place}

    @cached_property
    def _callers(self) -> Counter[int]:
        network = self._network
        return Counter(chain(network.functions.calls.starts, network.handlers, *network.callees))

    def _narrow(self, choice: int, inner: Edges, leaving: dict[int, Route]) -> None:
        """A wide choice is no knowledge of a path, unless nothing else leads to the function."""
        surely_called = self._network.surely_called
        inner[choice] = [edge for edge in inner[choice] if edge[0] not in surely_called]
        beyond = (
            self.routes.get(n) for n in self._network.callees[choice] if n not in surely_called
        )
        deepest = max(filter(None, beyond), key=attrgetter("depth"), default=None)
        leaving[choice] = Route(deepest.depth if deepest else 0, choice, 0, deepest)


def bounds_within(network: Network, members: Iterable[int]) -> list[Bound]:
    free, bounds = set(members), []
    for bound in network.bounds:
        if nodes := bound.nodes & free:
            free -= nodes
            bounds.append(Bound(nodes, bound.times))
    return bounds


def _within_bounds(
    network: Network,
    inner: Edges,
    leaving: dict[int, Route],
    bounds: list[Bound],
    order: list[int],
) -> dict[int, Route]:
    """One pass for each mix of what is left of the bounds. `order` has the nodes without one."""
    edges = sum(map(len, inner.values()))
    # Taking two bounds as one allows more walks, never fewer.
    while len(bounds) > 1 and prod(bound.times + 1 for bound in bounds) * edges > _MOST_STEPS:
        first, second, *bounds = bounds
        bounds.insert(0, Bound(first.nodes | second.nodes, first.times + second.times))
    if (bounds[0].times + 1) * edges > _MOST_STEPS:
        name = next(filter(None, map(network.name, inner)))
        raise SizerError(
            f"the bounds on the recursion through {name} are too large to work through",
            "Lower them, or give a function that enters it a stack.cost.",
        )
    layers: dict[tuple[int, ...], dict[int, Route]] = {}
    for left in product(*(range(bound.times + 1) for bound in bounds)):
        layer = layers[left] = {}
        for n, bound in enumerate(bounds):
            for node in bound.nodes if left[n] else ():
                below = layers[(*left[:n], left[n] - 1, *left[n + 1 :])]
                layer[node] = _deepest(leaving[node], inner[node], below)
        for node in order:
            layer[node] = _deepest(leaving[node], inner[node], layer)
    return layer


def _deepest(best: Route, edges: list[tuple[int, int]], routes: dict[int, Route]) -> Route:
    for callee, held in edges:
        if (route := routes.get(callee)) and held + route.depth > best.depth:
            best = Route(held + route.depth, best.node, held, route)
    return best
