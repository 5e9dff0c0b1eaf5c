"""The deepest walk through cycles that all have a bound."""

from collections.abc import Iterable
from itertools import product
from math import prod

from sizer.analysis.stack.cycles import depth_first
from sizer.analysis.stack.helpers import helper_bounds
from sizer.analysis.stack.network import Bound, Network
from sizer.analysis.stack.routes import Edges, Route
from sizer.model.errors import SizerError

_MOST_STEPS = 5_000_000  # calls, times the mixes of what is left of the bounds


def bounds_within(network: Network, members: Iterable[int]) -> list[Bound]:
    free, bounds = set(members), []
    for bound in (*network.bounds, *helper_bounds(network, free)):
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
    while len(bounds) > 1 and prod(bound.times + 1 for bound in bounds) * edges > _MOST_STEPS:
        first, second, *bounds = bounds
        bounds.insert(0, Bound(first.nodes | second.nodes, first.times + second.times))
    if (bounds[0].times + 1) * edges > _MOST_STEPS:
        name = next(filter(None, map(network.name, inner)))
        raise SizerError(
            f"the bounds on the recursion through {name} are too large to work through",
            "Lower them, or give a function that enters it a stack.cost.",
        )
    # A layer for each mix of what is left of the bounds.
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
    depth, found = best.depth, None
    for callee, held in edges:
        if callee in routes and held + routes[callee].depth > depth:
            depth, found = held + routes[callee].depth, (held, routes[callee])
    return Route(depth, best.node, *found) if found else best
