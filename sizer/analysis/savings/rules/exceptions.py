"""C++ exception support in a program that neither throws nor catches."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.analysis.savings.statements import statements
from sizer.model.groups import group_of_name
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_THROWS_OR_CATCHES = ("__cxa_throw", "__cxa_rethrow", "__cxa_begin_catch")
_ENDS_CLEANUP = ("__cxa_end_cleanup", "_Unwind_Resume")


def find(program: Program) -> Iterator[Finding]:
    if not program.named("__gxx_personality_v0", "__aeabi_unwind_cpp_pr1") or program.has_rust:
        return
    graph, owners, items = program.graph, program.owners, program.items
    throws = program.rows_into(program.named(*_THROWS_OR_CATCHES))
    if any(not owners.is_runtime(graph.sources[row]) for row in throws):
        return
    support = program.named(
        *(name for name in program.symbols if group_of_name(name) == "unwinding")
    )
    tables = {index for index, item in enumerate(items) if item.kind is Kind.UNWIND}
    # The personality routine's helpers have no telling names, and nothing that is seen calls them.
    needing = {graph.sources[row] for row in program.rows_into(support)}
    support |= {n for n in needing.intersection(program.unreached) if owners.is_runtime(n)}
    rows = [
        row
        for row in program.rows_into(support | tables)
        if items[graph.sources[row]].kind is Kind.CODE and not owners.is_runtime(graph.sources[row])
    ]
    if not rows:
        return
    cleanups = statements(program, (row for row in rows if graph.targets[row] in support))
    freed = program.without(rows, support | tables, parts=cleanups.code)
    throwers = [
        items[n].name
        for n in sorted(needing)
        if n not in freed and items[n].kind is Kind.CODE and owners.is_runtime(n)
    ]
    how = "Compile C++ with -fno-exceptions: your code neither throws nor catches"
    if throwers:
        freed = program.without(rows, kept=support, parts=cleanups.code)
        how += f". The unwinder stays, because the C++ library needs it in {listed(throwers)}"
    yield Finding(
        rule="exceptions",
        subject="C++ exceptions",
        freed=freed,
        figure=Figure.ESTIMATE,
        effort=Effort.SETTING,
        how=how,
    )
