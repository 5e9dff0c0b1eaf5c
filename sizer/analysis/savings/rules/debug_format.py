"""Rust's `{:?}`, and the `Debug` code behind each `unwrap` of a `Result`."""

import re
from collections import Counter
from collections.abc import Iterator

from sizer.analysis.inlined import inlined_functions, inlined_spans
from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.savings import Figure

_DEBUG = re.compile(r"(?: as |<impl )core::fmt::Debug\b.*::fmt$")


def find(program: Program) -> Iterator[Finding]:
    if not program.has_rust:
        return
    printers = program.named(*filter(_is_printer, program.symbols))
    # Derived code prints through the builders. With the option in use, only core's code is left.
    is_derived = any("core::fmt::builders::" in name for name in program.symbols)
    if not is_derived and all(program.owners.is_runtime(index) for index in printers):
        return
    uses = [
        row for row in program.rows_into(printers) if program.graph.sources[row] not in printers
    ]
    functions = inlined_functions(program.snapshot, _is_printer)
    inlined = Counter({span.item: span.size for span in inlined_spans(program.snapshot, functions)})
    yield Finding(
        rule="debug-format",
        subject="Debug formatting",
        freed=program.without(
            items=printers, parts=statements(program, uses, whole_lines=True).code + inlined
        ),
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how="Add -Zfmt-debug=none to rustflags (nightly). On stable, print no {:?}, and "
        "replace unwrap and expect on a Result with let-else",
        cost="{:?} prints nothing, also in the message of a panic",
        rows=uses,
    )


def _is_printer(name: str) -> bool:
    return "Debug" in name and _DEBUG.search(name) is not None
