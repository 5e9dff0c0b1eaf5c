"""Rust's code for printing floats, where only the user's lines ask for it."""

import re
from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure

_PRINTS_FLOAT = re.compile(
    r"<(?:&(?:mut )?)*f(?:32|64) as core::fmt::\w+>::fmt$"
    r"|core::fmt::float::<impl .* for f\d+>::fmt$"
)


def find(program: Program) -> Iterator[Finding]:
    printers = program.named(*filter(_PRINTS_FLOAT.match, program.symbols))
    rows = [row for row in program.rows_into(printers) if program.owners.is_own_row(row)]
    if rows:
        yield Finding(
            rule="float-format",
            subject="float formatting",
            freed=program.without(rows),
            figure=Figure.COUNTED,
            effort=Effort.CODE,
            how="Print floats as scaled integers, such as (volts * 1000.0) as i32",
            cost="A fixed number of decimals. The conversion takes a few of the bytes back",
            rows=rows,
        )
