"""A variable that starts as nearly all zeros, which flash stores because it is in .data."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, defined_in
from sizer.model.savings import Figure

_MOST = 5
_STORE = 8  # bytes of code that set one word at start-up: load a constant, and store it


def find(program: Program) -> Iterator[Finding]:
    if program.space != "flash":
        return
    sections, owners = program.snapshot.sections, program.owners
    nonzero = dict(program.clues.nonzero_words)
    gains = {
        index: program.sizes[index] - _STORE * count
        for index, count in nonzero.items()
        if sections[program.items[index].section].ram and owners.is_own(index)
    }
    for index in sorted(gains, key=lambda index: -gains[index])[:_MOST]:
        item, count = program.items[index], nonzero[index]
        if 2 * gains[index] < item.size:
            continue
        if not count:
            how = "It is all zeros: put it in .bss, or in a section that is NOLOAD"
        elif item.origin == "rust":
            how = "Start it as all zeros, or in a StaticCell, and set the rest at start-up"
        else:
            how = "Drop its initializer, and set the fields that are not zero at start-up"
        yield Finding(
            rule="zero-data",
            subject=item.name,
            label=program.label(index),
            freed={index: gains[index]},
            figure=Figure.ESTIMATE if count else Figure.COUNTED,
            effort=Effort.CODE,
            how=f"{how}{defined_in(program, index)}",
        )
