"""Rust's `{:?}`, and the `Debug` code behind each `unwrap` of a `Result`."""

import re
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure

_DEBUG = re.compile(r"(?: as |<impl )core::fmt::Debug\b.*::fmt$")


def find(program: Program) -> Iterator[Finding]:
    if not program.has_rust:
        return
    printers = {
        index
        for name, indexes in program.symbols.items()
        if "Debug" in name and _DEBUG.search(name)
        for index in indexes
    }
    # Derived code prints through these. Without them, the option is in use or has little to do.
    if not any("Formatter" in name and "::debug_" in name for name in program.symbols) and all(
        program.owners.crates[index] == "core" for index in printers
    ):
        return
    uses = [
        row for row in program.rows_into(printers) if program.graph.sources[row] not in printers
    ]
    yield Finding(
        rule="debug-format",
        subject="Debug formatting",
        freed=program.without(items=printers),
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how="Add -Zfmt-debug=none to rustflags (nightly). On stable, print no {:?}, and "
        "replace unwrap and expect on a Result with let-else",
        cost="{:?} prints nothing, also in the message of a panic",
        rows=uses,
    )
