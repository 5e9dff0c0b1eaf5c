"""The user's largest variables, in RAM."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, defined_in
from sizer.model.names import TASK_POOL
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_MOST = 8
_LEAST_SHARE = 0.02
_LEAST_BYTES = 256


def find(program: Program) -> Iterator[Finding]:
    if program.space != "ram":
        return
    least = max(_LEAST_BYTES, _LEAST_SHARE * program.snapshot.ram)
    large = [
        index
        for index, item in enumerate(program.items)
        if program.sizes[index] >= least and item.kind is Kind.VARIABLE
        if item.origin != "anonymous" and program.owners.is_own(index)
    ]
    for index in sorted(large, key=lambda index: -program.sizes[index])[:_MOST]:
        item = program.items[index]
        if item.name.endswith(TASK_POOL):
            how = (
                "Halve the buffers that it holds across an await, which `sizer report --space ram "
                "--by field` lists, or its pool_size if that is over 1"
            )
        else:
            how = f"Halve its {item.size:,} B"
        yield Finding(
            rule="large-buffer",
            subject=item.name,
            label=program.label(index),
            freed={index: item.size // 2},
            figure=Figure.COUNTED,
            effort=Effort.CODE,
            how=f"{how}{defined_in(program, index)}",
            cost="It holds half as much. Measure first how much of it is used",
            rows=program.reach.rows_into(index),
        )
