"""Double-precision arithmetic in software, on a chip whose FPU has single precision."""

import re
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.analysis.savings.statements import statements
from sizer.model.savings import Figure

_DOUBLE_HELPER = re.compile(
    r"__aeabi_(?:c?d\w+|\w+2d)$|__(?:[a-z]+df[23]|truncdfsf2|fix(?:uns)?df[sd]i|float(?:un)?[sd]idf)$"
)
_DOUBLE_FUNCTIONS = (
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "exp2",
    "log", "log2", "log10", "pow", "sqrt", "cbrt", "hypot", "fmod", "floor", "ceil", "round",
)  # fmt: skip


def find(program: Program) -> Iterator[Finding]:
    if program.snapshot.floats.fpu != "single":
        return
    helpers = program.named(*filter(_DOUBLE_HELPER.match, program.symbols))
    functions = program.named(*_DOUBLE_FUNCTIONS)
    rows = [row for row in program.rows_into(helpers | functions) if program.owners.is_own_row(row)]
    if not rows:
        return
    targets = {program.graph.targets[row] for row in rows}
    called = sorted(program.items[index].name for index in targets & functions)
    if program.has_rust:
        how = "Use f32 in place of f64"
    else:
        how = "Write 1.0f for 1.0, and float for double. -Wdouble-promotion shows each place"
    if called and not program.has_rust:
        how = f"Call {listed(f'{name}f' for name in called)} in place of {listed(called)}. {how}"
    yield Finding(
        rule="double-math",
        subject="double-precision arithmetic",
        freed=program.without(rows, parts=statements(program, rows).code),
        # The single-precision functions that replace these take room too.
        figure=Figure.AT_MOST if called else Figure.COUNTED,
        effort=Effort.CODE,
        how=how,
        cost="About 7 significant digits in place of 16",
        rows=rows,
    )
