"""Helpers that call their argument, and that only look recursive.

With a copy of such a helper for each caller, each copy calls only what that caller passes. If no
copy can reach itself, the helper is on the stack at most once for each.
"""

from collections import defaultdict
from collections.abc import Iterator

from sizer.analysis.stack.network import Bound, Network
from sizer.model.calls import ChoiceKind
from sizer.model.cycles import components

_LARGEST_CYCLE = 200  # a larger one is real recursion somewhere, and a diff must be quick
_MOST_TIMES = 8


def helper_bounds(network: Network, members: set[int]) -> Iterator[Bound]:
    """A bound for each helper among the members of a cycle that has one."""
    if len(members) > _LARGEST_CYCLE:
        return
    nodes = sorted(members)
    place = {node: n for n, node in enumerate(nodes)}
    passed = [
        each
        for each in network.functions.calls.passed
        if each.helper in members and each.caller in members
    ]
    copy_for = {(each.caller, each.helper): len(nodes) + n for n, each in enumerate(passed)}
    helpers = {each.helper for each in passed}
    if not helpers:
        return

    def numbered(caller: int, callees: list[int]) -> list[int]:
        return [copy_for.get((caller, each), place[each]) for each in callees if each in members]

    edges = [numbered(node, network.callees[node]) for node in nodes]
    copies = defaultdict(list)
    for each in passed:
        others = [n for n in network.callees[each.helper] if not _is_traced(network, n)]
        copies[each.helper].append(len(edges))
        # A function that is passed may be a helper too, and then that call has no copy.
        targets = [place[target] for target in each.targets if target in members]
        edges.append(numbered(each.helper, others) + targets)
    cycles = components(edges, range(len(edges)))
    repeated = {n for cycle in cycles for n in cycle if len(cycle) > 1 or n in edges[n]}
    for helper in sorted(helpers):
        # The helper's own node stands for the callers that have no copy.
        instances = [place[helper], *copies[helper]]
        if repeated.isdisjoint(instances) and len(instances) <= _MOST_TIMES:
            yield Bound(frozenset([helper]), len(instances))


def _is_traced(network: Network, node: int) -> bool:
    """Whether it is a choice of known targets from the file, and not one that the budget adds."""
    calls = network.functions.calls
    is_from_file = node < calls.first_choice + len(calls.choices)
    return is_from_file and network.kinds.get(node) is ChoiceKind.KNOWN
