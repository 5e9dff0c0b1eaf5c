"""Functions with the same instructions and the same callees, of which one would do."""

from collections import defaultdict
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind


def find(program: Program) -> Iterator[Finding]:
    groups: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    for index, item in enumerate(program.items):
        if item.kind is Kind.CODE and item.origin != "anonymous" and program.sizes[index]:
            groups[item.section, item.size, item.shape].append(index)
    twins = sorted(
        (g for g in groups.values() if len(g) > 1),
        key=lambda g: -program.sizes[g[0]] * (len(g) - 1),
    )
    copies = [index for group in twins for index in group[1:]]
    if not copies:
        return
    flag = (
        "Add -Clink-arg=--icf=all to rustflags" if program.has_rust else "Link with -Wl,--icf=all"
    )
    if not any("LLD" in tool for tool in program.snapshot.toolchain):
        flag = "Link with lld and --icf=all, which GNU ld lacks, or keep one of each by hand"
    yield Finding(
        rule="identical-functions",
        subject=f"{len(copies):,} copies of identical functions",
        freed=program.bytes_of(copies),
        figure=Figure.AT_MOST,
        effort=Effort.SETTING,
        how=f"{flag}. The largest are {listed(program.items[index].name for index in twins[0])}",
        cost="Different functions can have the same address",
    )
