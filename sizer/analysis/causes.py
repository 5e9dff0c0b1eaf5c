"""The references from old code to new, and the new bytes that each alone keeps linked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sizer.analysis.graph import Edges, inlined_maker, search
from sizer.analysis.matching import Matching
from sizer.model.columns import rows_with
from sizer.model.cycles import depth_first
from sizer.model.results import Cause
from sizer.model.snapshot import Item, Kind, Space

_ROOT = -1
# The compiler makes these for a function; nobody wrote a reference to them.
_BY_PRODUCTS = (Kind.UNWIND, Kind.LITERAL_POOL)


def find_causes(matching: Matching, space: Space) -> tuple[Cause, ...]:
    head, new = matching.head, set(matching.new)
    items = head.items
    edges: dict[int, list[int]] = defaultdict(list)
    # Each cause, and each name that causes lead to, is a node of its own, numbered below the root.
    nodes: dict[tuple[str, ...], int] = {}

    def node(*names: str) -> int:
        return nodes.setdefault(names, _ROOT - 1 - len(nodes))

    graph = head.graph
    references = {(graph.sources[row], graph.targets[row]) for row in rows_with(graph.targets, new)}
    into_new = sorted((source, target) for source, target in references if source != target)
    makers: dict[int, str | None] = {}
    for source, target in into_new:
        if source in new:
            edges[source].append(target)
        elif _is_by_product(items[target]):
            edges[_ROOT].append(target)
        else:
            cause = node(items[source].name, items[target].name)
            if "dwarf" in matching.basis:
                makers.setdefault(cause, inlined_maker(head, source, target))
            edges[_ROOT].append(cause)
            edges[cause].append(node(items[target].name))
            edges[node(items[target].name)].append(target)
    # What is linked for a reason that is not known must not be put down to a cause.
    edges[_ROOT] += sorted(new - {target for _, target in into_new})
    edges[_ROOT] += [root.item for root in graph.roots if root.item in new]

    counted = [placed.counts_in(space) for placed in head.sections]
    sizes = {index: items[index].size for index in new if counted[items[index].section]}
    kept = dominated_sizes(edges, _ROOT, sizes)
    causes = [
        Cause(names[0], names[1], kept[number], kept[nodes[names[1:]]], makers.get(number))
        for names, number in nodes.items()
        if len(names) == 2
    ]
    if space == "ram":  # most new code needs no RAM
        causes = [cause for cause in causes if cause.together]
    return tuple(sorted(causes, key=lambda c: (-c.bytes, -c.together, c.target, c.source)))


def causes_by_target(causes: Sequence[Cause]) -> list[list[Cause]]:
    """References to one name are shown together: none of them alone keeps it linked."""
    by_target: dict[str, list[Cause]] = {}
    for cause in causes:
        by_target.setdefault(cause.target, []).append(cause)
    return sorted(by_target.values(), key=lambda group: -group[0].together)


def _is_by_product(item: Item) -> bool:
    return item.kind in _BY_PRODUCTS or (item.kind == Kind.CODE and item.origin == "anonymous")


def dominated_sizes(edges: Edges, root: int, sizes: Mapping[int, int]) -> dict[int, int]:
    """For each node, the sum of the sizes of all that can be reached only through it.

    Dominators are found by the iterative method of Cooper, Harvey and Kennedy.
    """
    order = depth_first(lambda node: edges.get(node, ()), search(edges, [root])).order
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
