"""Functions with the same instructions and the same callees, of which one would do."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.model.graph import ReferenceKind
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_ITSELF = -2


def find(program: Program) -> Iterator[Finding]:
    if program.snapshot.format == 1:
        return  # its shapes do not tell all instructions apart
    items = program.items
    code = (n for n, item in enumerate(items) if item.kind is Kind.CODE and program.sizes[n])
    alike = _groups(code, lambda n: (items[n].section, items[n].size, items[n].shape))
    twins = [
        group
        for members in alike
        for group in _groups(members, lambda n: _references(program, n, {}))
    ]
    if not twins:
        return
    largest = max(twins, key=lambda group: items[group[0]].size * (len(group) - 1))
    copies = _with_callers(program, {copy: first for first, *rest in twins for copy in rest})
    graph = program.graph
    rows = (row for copy in copies for row in graph.rows_from(copy))
    unwinding = [graph.targets[row] for row in rows if graph.kinds[row] == ReferenceKind.UNWIND]
    if not any("LLD" in tool for tool in program.snapshot.toolchain):
        how = "Link with lld and --icf=all, which GNU ld lacks, or keep one of each by hand"
    elif program.has_rust:
        how = "Add -Clink-arg=--icf=all to rustflags"
    else:
        how = "Link with -Wl,--icf=all"
    yield Finding(
        rule="identical-functions",
        subject=f"{len(copies):,} copies of identical functions",
        freed=program.bytes_of([*copies, *unwinding]),
        # The linker folds whole sections, and a library may have several functions in one.
        figure=Figure.AT_MOST,
        effort=Effort.SETTING,
        how=f"{how}. Largest: {listed(map(program.label, largest))}",
        cost="Different functions can have the same address",
    )


def _with_callers(program: Program, originals: dict[int, int]) -> dict[int, int]:
    """Add the functions that may differ only in which of the copies they call."""
    items, sources = program.items, program.graph.sources

    def outline(function: int) -> Hashable:
        item = items[function]
        return item.section, item.size, _references(program, function, originals)

    while True:
        rows = program.rows_into({*originals, *originals.values()})
        callers = {sources[row] for row in rows if items[sources[row]].kind is Kind.CODE}
        groups = _groups(sorted(callers - originals.keys()), outline)
        more = {
            copy: first
            for first, *rest in groups
            for copy in rest
            if _references(program, copy, {}) != _references(program, first, {})
        }
        if not more:
            return originals
        originals = {copy: more.get(first, first) for copy, first in originals.items()} | more


def _references(program: Program, function: int, originals: dict[int, int]) -> Hashable:
    graph, same = program.graph, {function: _ITSELF}
    rows = (row for row in graph.rows_from(function) if graph.kinds[row] != ReferenceKind.UNWIND)
    targets = ((graph.sites[row], graph.targets[row]) for row in rows)
    return tuple((site, same.get(n, originals.get(n, n))) for site, n in targets)


def _groups(members: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """Those of two or more."""
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return [group for group in groups.values() if len(group) > 1]
