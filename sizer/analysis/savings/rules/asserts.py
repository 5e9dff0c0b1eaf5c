"""C's assert: its texts, its calls, and the printing that only it needs."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.savings import Figure

_HANDLERS = ("__assert_func", "__assert_fail", "__assert")


def find(program: Program) -> Iterator[Finding]:
    if program.has_rust:
        return
    calls = program.rows_into(program.named(*_HANDLERS))
    rows = [row for row in calls if not program.owners.is_runtime(program.graph.sources[row])]
    if not rows:
        return
    checks = statements(program, rows, whole_lines=True)
    if program.snapshot.target.chips:
        how = "In sdkconfig, set CONFIG_COMPILER_OPTIMIZATION_ASSERTIONS_SILENT=y"
        cost = "A failed assert aborts without a message"
        figure = Figure.AT_MOST  # the checks themselves stay, and so do prebuilt libraries' texts
    else:
        how, cost = "Compile with -DNDEBUG", "assert no longer checks anything"
        figure = Figure.ESTIMATE
    yield Finding(
        rule="asserts",
        subject="assert",
        freed=program.without(checks.rows, parts=checks.code),
        figure=figure,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost=cost,
    )
