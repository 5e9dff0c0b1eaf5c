"""The deepest path from each node.

Without a cycle that is exact. Where every cycle has a bound, it is the deepest walk that keeps to
the bounds. Otherwise there is no deepest, and it is the deepest that is known.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from operator import attrgetter

from sizer.analysis.stack.known_paths import known_paths
from sizer.analysis.stack.network import Network
from sizer.analysis.stack.routes import Edges, Route, bounded_routes, bounds_within
from sizer.model.cycles import components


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
        if not any(held for edges in inner.values() for _, held in edges):
            self.routes |= _through_jumps(inner, leaving)
            return
        bounds = bounds_within(self._network, members)
        if bounds and (routes := bounded_routes(self._network, inner, leaving, bounds)):
            self.routes |= routes
            return
        self.open_cycles.append(members)
        for node in members:
            if self._network.is_wide(node):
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


def _through_jumps(inner: Edges, leaving: dict[int, Route]) -> dict[int, Route]:
    """A cycle that holds nothing on the stack is a loop, as between the labels of assembly.

    Each of its nodes leads to the deepest way out.
    """
    callers: dict[int, list[int]] = defaultdict(list)
    for node, edges in inner.items():
        for callee, _ in edges:
            callers[callee].append(node)
    deepest = max(leaving.values(), key=attrgetter("depth"))
    routes, reached = {deepest.node: deepest}, [deepest]
    for route in reached:
        for node in callers[route.node]:
            if node not in routes:
                routes[node] = Route(route.depth, node, 0, route)
                reached.append(routes[node])
    return routes
