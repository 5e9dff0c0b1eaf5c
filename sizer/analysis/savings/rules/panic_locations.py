"""The file, line and column that Rust stores for each place that can panic."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind


def find(program: Program) -> Iterator[Finding]:
    locations = [n for n, item in enumerate(program.items) if item.kind is Kind.PANIC_LOCATION]
    # Those of the prebuilt standard library stay, unless it is built again too.
    ours = [n for n in locations if not _is_prebuilt(program, n)]
    if ours:
        yield Finding(
            rule="panic-locations",
            subject=f"{len(ours):,} panic locations",
            freed=program.without(items=ours),
            figure=Figure.ESTIMATE,
            effort=Effort.DIAGNOSTICS,
            how="Add -Zlocation-detail=none to rustflags (nightly)",
            cost="A panic no longer tells its file and line",
        )


def _is_prebuilt(program: Program, location: int) -> bool:
    graph = program.graph
    paths = (program.clues.paths.get(graph.targets[row], "") for row in graph.rows_from(location))
    return any(path.startswith(("library/", "/rustc/")) for path in paths)
