"""The file, line and column that Rust stores for each place that can panic."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind


def find(program: Program) -> Iterator[Finding]:
    locations = [n for n, item in enumerate(program.items) if item.kind is Kind.PANIC_LOCATION]
    # Those of the prebuilt standard library stay, unless it is built again too.
    paths = (n for n, path in program.clues.paths if path.startswith(("library/", "/rustc/")))
    prebuilt = {program.graph.sources[row] for row in program.rows_into(paths)}
    ours = [index for index in locations if index not in prebuilt]
    if not ours:
        return
    # With LTO the code that passes a location can go too, and calls that are then alike merge.
    passing = statements(program, program.rows_into(ours))
    yield Finding(
        rule="panic-locations",
        subject=f"{len(ours):,} panic locations",
        freed=program.without(items=ours, parts=passing.code),
        surely_freed=program.without(items=ours[1:]),  # one stays, for all panics to share
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how="Add -Zlocation-detail=none to rustflags (nightly)",
        cost="A panic no longer tells its file and line",
    )
