"""Which interrupt handlers can be on the stack at once, and the most that they take together."""

from collections import Counter
from collections.abc import Mapping
from heapq import nlargest
from itertools import product
from operator import attrgetter

from msgspec.structs import replace

from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.network import Network, Vector
from sizer.analysis.stack.routes import Route
from sizer.model.calls import NO_NODE, ChoiceKind
from sizer.model.stack import Nesting

_MAX_EXECUTORS = 5  # among which tasks are shared out; with more, each may run the deepest

Routes = Mapping[int, Route]


def nested_handlers(network: Network, routes: Routes, start: int) -> Nesting:
    """`start` is the function that they interrupt."""
    interrupts, stated = network.functions.calls.interrupts, network.settings.nesting
    unmaskable = [*map(Vector, interrupts.unmaskable)]
    if stated is not None:
        nested = _deepest(network, routes, [*network.vectors, *unmaskable])[:stated]
        # With more levels than vectors, one handler serves several interrupts.
        return _together(network, routes, start, nested + nested[:1] * (stated - len(nested)))
    if not interrupts.nest:
        return _together(network, routes, start, _deepest(network, routes, network.vectors)[:1])

    calm = network.without(interrupts.fatal)
    calm_routes = Depths(calm, [start, *network.handlers]).routes if interrupts.fatal else routes
    nested = _one_for_each_level(_deepest(calm, calm_routes, network.vectors))
    running = _together(calm, calm_routes, start, nested[: interrupts.levels] + unmaskable)
    if not (interrupts.fatal and unmaskable):
        return running
    # The system outlives only a crash in a thread, and then no other handler is under its report.
    worst = _deepest(network, routes, [*network.vectors, *unmaskable])[0]
    above = [each for each in unmaskable if each.handler not in (worst.handler, *interrupts.fatal)]
    crashing = _together(network, routes, start, [worst, *above])
    with_crash = running.bytes + _depth(network, routes, worst)
    return replace(max(running, crashing, key=attrgetter("bytes")), with_crash=with_crash)


def _together(network: Network, routes: Routes, start: int, vectors: list[Vector]) -> Nesting:
    pushed = network.functions.calls.interrupts.pushed
    handlers = [each.handler for each in _deepest(network, routes, vectors)]
    total = sum(_depth(network, routes, each) + pushed for each in vectors)
    return Nesting(
        levels=len(vectors),
        stated=network.settings.nesting is not None,
        pushed=pushed,
        handlers=tuple(map(network.name, handlers)),
        bytes=total - _counted_twice(network, routes, start, vectors),
    )


def _deepest(network: Network, routes: Routes, vectors: list[Vector]) -> list[Vector]:
    return sorted(vectors, key=lambda v: (-_depth(network, routes, v), network.name(v.handler)))


def _depth(network: Network, routes: Routes, vector: Vector) -> int:
    """A handler that vectors share may call only this one's entry of its table."""
    handler, target = vector.handler, vector.dispatched
    if target == NO_NODE or target not in routes or network.has_stated_calls(handler):
        return routes[handler].depth
    edges = zip(network.callees[handler], network.held[handler], strict=True)
    depths = (held + routes[target if n in network.kinds else n].depth for n, held in edges)
    return min(max([network.frames[handler], *depths]), routes[handler].depth)


def _one_for_each_level(vectors: list[Vector]) -> list[Vector]:
    """The earliest vectors that can all have different levels.

    This is a matching by augmenting paths. Taking the deepest first makes its sum the largest.
    """
    holders: dict[int, Vector] = {}

    def place(vector: Vector, tried: set[int]) -> bool:
        for level in sorted(vector.levels, key=holders.__contains__):
            if level not in tried:
                tried.add(level)
                if level not in holders or place(holders[level], tried):
                    holders[level] = vector
                    return True
        return False

    return [each for each in vectors if not each.levels or place(each, set())]


def _counted_twice(network: Network, routes: Routes, start: int, nested: list[Vector]) -> int:
    """Each executor counts its deepest task, but one instance of a task is polled by only one."""
    polls, single = network.choices(ChoiceKind.TASKS), network.functions.calls.single_tasks
    roots = [start, *(each.handler for each in nested)]
    on_route = ((root, step.node) for root in roots for step in routes[root])
    executors = [(root, node) for root, node in on_route if node in polls]
    is_one_each = len(dict(executors)) == len(executors)
    if not (single and is_one_each and 1 < len(executors) <= _MAX_EXECUTORS):
        return 0

    # Once an executor takes less, another handler of its level may be the deeper one.
    others = (_depth(network, routes, each) for each in network.vectors if each not in nested)
    floor = max(others, default=0)
    options = []  # for each executor: a task, and how much less it takes with that one
    for root, poll in executors:
        least = Depths(network.without({poll}), [root]).routes[root].depth
        most = max(routes[root].depth - max(least, 0 if root == start else floor), 0)
        tasks = nlargest(len(executors), network.callees[poll], key=lambda n: routes[n].depth)
        less = [(task, min(routes[poll].depth - routes[task].depth, most)) for task in tasks]
        options.append([*less, (NO_NODE, most)])
    return min(
        sum(less for _, less in chosen)
        for chosen in product(*options)
        if all(times == 1 or n not in single for n, times in Counter(n for n, _ in chosen).items())
    )
