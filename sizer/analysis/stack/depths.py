"""The deepest path from each node.

Without a cycle that is exact. Where every cycle has a bound, it is the deepest walk that keeps to
the bounds. Otherwise there is no deepest, and it is a deep path that has no function twice.
"""

import re
from bisect import insort
from collections.abc import Iterable, Iterator
from itertools import product
from math import prod
from operator import attrgetter

from msgspec import Struct

from sizer.analysis.stack.cycles import components, depth_first
from sizer.analysis.stack.network import BROAD, Bound, Network
from sizer.model.calls import ChoiceKind
from sizer.model.errors import SizerError

_MOST_STEPS = 5_000_000  # for the bounds of one cycle: calls, times what is left of the bounds
# In a cycle without a bound: the calls through pointers that a path may make, and how many of them
# may be broad. Each broad one may be false, and a long row of them tells nobody anything.
_ROUNDS, _MOST_BROAD = 8, 3
_WIDE = 32  # a broad choice with more members than this is no knowledge of a path
_KEPT_OF_A_CHOICE = 4
# Nested values go through core::fmt's own functions again, so a known path may have those twice.
_FORMATTING_GLUE = re.compile(
    r"<?core::fmt::(?:builders::|Formatter\b|write$|Write::)|<&(?:mut )?T as core::fmt::"
)


class Route(Struct):
    """A path, as a linked list."""

    depth: int
    node: int
    held: int
    rest: "Route | None"

    def __iter__(self) -> Iterator["Route"]:
        route: Route | None = self
        while route:
            yield route
            route = route.rest


class _Trail(Struct):
    """A route within a cycle, with a bit for each member that it uses."""

    route: Route
    depth: int
    used: int
    broad: int


class Depths:
    def __init__(self, network: Network, roots: Iterable[int]) -> None:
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
        network = self._network
        # By name, so that the result does not change when the linker moves something.
        members.sort(key=lambda node: (network.name(node), network.frames[node], node))
        place = {node: n for n, node in enumerate(members)}
        inner = {
            node: sorted(
                (
                    e
                    for e in zip(network.callees[node], network.held[node], strict=True)
                    if e[0] in place
                ),
                key=lambda edge: place[edge[0]],
            )
            for node in members
        }
        leaving = {node: self._leaving(node) for node in members}
        bounds = bounds_within(network, members)
        counted = {node for bound in bounds for node in bound.nodes}

        def callees(node: int) -> list[int]:
            return [callee for callee, _ in inner[node]]

        search = depth_first(callees, (n for n in members if n not in counted)) if bounds else None
        if search and not search.back_edges:
            self.routes |= _within_bounds(network, inner, leaving, bounds, search.order)
            return
        self.open_cycles.append(members)
        # A wide choice still leads to the functions that nothing else is known to call.
        for node in (node for node in members if _is_wide(network, node)):
            inner[node] = [edge for edge in inner[node] if edge[0] not in network.surely_called]
            beyond = (
                self.routes.get(n) for n in network.callees[node] if n not in network.surely_called
            )
            deepest = max(filter(None, beyond), key=attrgetter("depth"), default=None)
            leaving[node] = Route(deepest.depth if deepest else 0, node, 0, deepest)
        direct = depth_first(callees, (node for node in members if node not in network.kinds))
        self.routes |= _without_repeats(network, inner, leaving, direct.order)


def _is_wide(network: Network, node: int) -> bool:
    return network.kinds.get(node) in BROAD and len(network.callees[node]) > _WIDE


def bounds_within(network: Network, members: Iterable[int]) -> list[Bound]:
    free, bounds = set(members), []
    for bound in network.bounds:
        if nodes := bound.nodes & free:
            free -= nodes
            bounds.append(Bound(nodes, bound.times))
    return bounds


_Edges = dict[int, list[tuple[int, int]]]  # each node's callees in the cycle, with the bytes held


def _within_bounds(
    network: Network,
    inner: _Edges,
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


def _without_repeats(
    network: Network, inner: _Edges, leaving: dict[int, Route], order: list[int]
) -> dict[int, Route]:
    """Lengthen paths in rounds. The longest path without repeats takes exponential time to find.

    Each node keeps its earlier paths too, for the callers that its best one already goes through.
    """
    tasks = 1 << 2 * len(inner)  # no task polls another
    is_glue = _FORMATTING_GLUE.match
    bits = {n: (3 if is_glue(network.name(n)) else 1) << 2 * at for at, n in enumerate(order)}
    choices = [node for node in inner if node in network.kinds]
    bits |= {node: tasks * (network.kinds[node] is ChoiceKind.TASKS) for node in choices}
    broad = {
        n: _MOST_BROAD if _is_wide(network, n) else int(network.kinds[n] in BROAD) for n in choices
    }
    trails = {
        n: [_Trail(r, r.depth, _with(0, bits[n]), broad.get(n, 0))] for n, r in leaving.items()
    }
    best = {node: route.depth for node, route in leaving.items()}
    for _ in range(_ROUNDS):
        changed = False
        for node in order:
            bit, depth, found = bits[node], best[node], None
            for callee, held in inner[node]:
                if held + best[callee] <= depth:
                    continue
                for trail in reversed(trails[callee]):
                    if held + trail.depth <= depth:
                        break
                    if ~trail.used & bit:
                        depth, found = held + trail.depth, (held, trail)
                        break
            if found:
                held, trail = found
                route = Route(depth, node, held, trail.route)
                trails[node].append(_Trail(route, depth, _with(trail.used, bit), trail.broad))
                best[node], changed = depth, True
        for node in choices:
            changed |= _offer(node, bits[node], broad[node], inner[node], trails)
            best[node] = trails[node][-1].depth
        if not changed:
            break
    return {node: each[-1].route for node, each in trails.items()}


def _with(used: int, bits: int) -> int:
    """Use the lowest of a node's bits that is free."""
    free = bits & ~used
    return used | free & -free


def _offer(
    choice: int, bit: int, broad: int, edges: list[tuple[int, int]], trails: dict[int, list[_Trail]]
) -> bool:
    """Add the deepest paths of a choice's members to its own, and say whether any is new."""
    offered = []
    for member, _ in edges:
        for trail in reversed(trails[member]):
            if not trail.used & bit and trail.broad + broad <= _MOST_BROAD:
                offered.append(trail)
                break
    offered.sort(key=attrgetter("depth"), reverse=True)
    known = {id(trail.route.rest) for trail in trails[choice]}
    new = [trail for trail in offered[:_KEPT_OF_A_CHOICE] if id(trail.route) not in known]
    for trail in new:
        route = Route(trail.depth, choice, 0, trail.route)
        longer = _Trail(route, trail.depth, trail.used | bit, trail.broad + broad)
        insort(trails[choice], longer, key=attrgetter("depth"))
    return bool(new)
