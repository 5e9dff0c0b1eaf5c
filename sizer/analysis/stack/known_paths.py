"""Deep paths through a cycle that has no bound.

A known path has no function twice, but for the small ones through which nested values are
formatted. Finding the longest takes exponential time, so paths are lengthened in rounds. Each node
keeps its earlier paths too, for the callers that its deepest one already goes through.
"""

from bisect import insort
from collections import deque
from collections.abc import Iterable
from heapq import nlargest
from itertools import cycle
from operator import attrgetter, itemgetter

from msgspec import Struct

from sizer.analysis.stack.network import BROAD, Bound, Network
from sizer.analysis.stack.routes import Edges, Route, bounded_routes
from sizer.model.calls import ChoiceKind
from sizer.model.cycles import depth_first

_ROUNDS, _FEWEST_ROUNDS = 8, 3  # each adds one more call through a pointer
_STEPS = 10_000  # calls times rounds
# Each broad choice on a path may be false, and a long row of them tells nobody anything.
_MOST_GUESSES = 3  # a wide one takes them all
_KEPT_OF_A_CHOICE = 4  # in each round
# In a larger cycle functions share bits, which can only end a path early. Without a limit, memory
# would grow with the square of the cycle.
_MOST_BITS = 8192
_HEAVIEST = 3  # the nodes to which a way is found in any case
USUAL_NESTING = 3  # of formatted values
_LARGEST_REPEATED = 160  # frame in formatting: a larger one counts once
_DEPTH, _NODE = attrgetter("depth"), itemgetter(0)


class _Trail(Struct):
    route: Route
    depth: int
    used: int  # the bits of the nodes on it
    guesses: int


def known_paths(network: Network, inner: Edges, leaving: dict[int, Route]) -> dict[int, Route]:
    """`leaving` has each node's deepest way out. The nodes that are entered first come first."""
    search = _Search(network, inner, leaving)
    # What direct calls give is exact where they make no cycle, so it is settled first.
    search.lengthen_functions(only_forward=True)
    for node in nlargest(_HEAVIEST, search.functions, key=lambda node: leaving[node].depth):
        search.add_shortest_ways_to(node)
    for route in _nested_values(network, inner, leaving):
        search.add_route(route)
    # A large cycle gets fewer rounds. Its long paths are mostly false, and a diff must be quick.
    calls = sum(map(len, inner.values()))
    for _ in range(max(_FEWEST_ROUNDS, min(_ROUNDS, _STEPS // (calls + 1)))):
        if not search.lengthen_choices() | search.lengthen_functions():
            break
    return {node: trails[-1].route for node, trails in search.trails.items()}


def _nested_values(network: Network, inner: Edges, leaving: dict[int, Route]) -> Iterable[Route]:
    """The deepest routes through formatting alone, for values that nest as deep as is usual."""
    bounds = network.formatting_bounds(USUAL_NESTING)
    choices = {node for bound in bounds for node in bound.nodes} & inner.keys()
    nodes = choices.union(*(network.callees[choice] for choice in choices))
    nodes.update(node for node in inner if choices and "core::fmt::" in network.name(node))
    nodes = {node for node in nodes if network.frames[node] <= _LARGEST_REPEATED}
    part = {
        n: [edge for edge in edges if edge[0] in nodes] for n, edges in inner.items() if n in nodes
    }
    bounds = [Bound(bound.nodes & choices, bound.times) for bound in bounds]
    routes = bounded_routes(network, part, leaving, bounds) or {}
    return (routes[node] for node in part if node in routes)


class _Search:
    def __init__(self, network: Network, inner: Edges, leaving: dict[int, Route]) -> None:
        self._inner = inner
        self._choices = [node for node in inner if node in network.kinds]
        self.functions = depth_first(
            lambda node: (callee for callee, _ in inner[node]),
            (node for node in inner if node not in network.kinds),
        ).order
        bits = cycle(2 << place for place in range(_MOST_BITS))
        self._bits = dict(zip(self.functions, bits, strict=False))
        self._guesses = dict.fromkeys(inner, 0)
        for node in self._choices:
            self._bits[node] = network.kinds[node] is ChoiceKind.TASKS  # only that may not repeat
            is_broad = network.kinds[node] in BROAD
            self._guesses[node] = _MOST_GUESSES if network.is_wide(node) else is_broad
        self._ends = {
            node: _Trail(route, route.depth, self._bits[node], self._guesses[node])
            for node, route in leaving.items()
        }
        self.trails = {node: [end] for node, end in self._ends.items()}  # the deepest is last
        self._callers: Edges = {node: [] for node in inner}
        for node, edges in inner.items():
            for callee, held in edges:
                self._callers[callee].append((node, held))
        self._stale = set(inner)  # those with a callee that has a new trail

    def lengthen_functions(self, only_forward: bool = False) -> bool:
        trails, changed = self.trails, False
        waiting = set(self._inner) if only_forward else set()
        for node in self.functions:
            if node not in self._stale:
                continue
            if not only_forward:
                self._stale.remove(node)
            bit, depth, found = self._bits[node], trails[node][-1].depth, None
            for callee, held in self._inner[node]:
                for trail in () if callee in waiting else reversed(trails[callee]):
                    if held + trail.depth <= depth:
                        break
                    if not bit & trail.used:
                        depth, found = held + trail.depth, (held, trail)
                        break
            waiting.discard(node)
            if found:
                self._add(node, *found)
                self._stale.update(map(_NODE, self._callers[node]))
                changed = True
        return changed

    def lengthen_choices(self) -> bool:
        changed = False
        for choice in self._choices:
            offered = []
            for member, _ in self._inner[choice]:
                for trail in reversed(self.trails[member]):
                    if self._may_add(choice, trail):
                        offered.append(trail)
                        break
            known = {id(trail.route.rest) for trail in self.trails[choice]}
            for trail in nlargest(_KEPT_OF_A_CHOICE, offered, key=_DEPTH):
                if id(trail.route) not in known:
                    self._add(choice, 0, trail)
                    self._stale.update(map(_NODE, self._callers[choice]))
                    changed = True
        return changed

    def add_shortest_ways_to(self, end: int) -> None:
        """So that no large frame is lost behind a longer path that its callers are already on."""
        seen, queue = {end}, deque([self._ends[end]])
        while queue:
            trail = queue.popleft()
            for node, held in self._callers[trail.route.node]:
                if node not in seen and self._may_add(node, trail):
                    seen.add(node)
                    queue.append(self._add(node, held, trail))

    def add_route(self, route: Route) -> None:
        used = 0
        for step in route:
            used |= self._bits.get(step.node, 0)
        insort(self.trails[route.node], _Trail(route, route.depth, used, 0), key=_DEPTH)

    def _may_add(self, node: int, trail: _Trail) -> bool:
        has_room = trail.guesses + self._guesses[node] <= _MOST_GUESSES
        return has_room and not self._bits[node] & trail.used

    def _add(self, node: int, held: int, trail: _Trail) -> _Trail:
        route = Route(held + trail.depth, node, held, trail.route)
        used = trail.used | self._bits[node]
        longer = _Trail(route, route.depth, used, trail.guesses + self._guesses[node])
        insort(self.trails[node], longer, key=_DEPTH)
        return longer
