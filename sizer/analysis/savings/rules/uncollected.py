"""Functions and data that nothing uses, and that the linker could not or did not throw away."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_SPLIT = "-ffunction-sections"
_LEAST_BLIND_SHARE = 0.02


def find(program: Program) -> Iterator[Finding]:
    if program.has_rust:
        return  # rustc asks for both by itself
    items, owners = program.items, program.owners
    unused = [n for n in program.unreached if items[n].origin == "symbol" and owners.is_own(n)]
    # A virtual function is not unused just because the way to its table is not seen.
    uncalled = (n for n in unused if items[n].kind is Kind.CODE and not program.reach.rows_into(n))
    code = sum(items[index].size for index in uncalled)
    options = [each.options for each in program.own_compiled]
    is_split = bool(options) and all(_SPLIT in each or "-flto" in each for each in options)
    # Otherwise these are more likely reached in a way that the references do not show.
    if not code or owners.main in unused or (is_split and program.clues.collected):
        return
    if (is_split or not options) and code < _LEAST_BLIND_SHARE * program.snapshot.flash:
        return
    if is_split:
        how = "Link with -Wl,--gc-sections"
    else:
        how = f"Compile with {_SPLIT} -fdata-sections, and link with -Wl,--gc-sections"
    largest = sorted(unused, key=lambda index: -items[index].size)
    yield Finding(
        rule="uncollected",
        subject=f"unused {listed(items[index].name for index in largest)}",
        freed=program.bytes_of(program.unreached),
        figure=Figure.AT_MOST,
        effort=Effort.SETTING,
        how=f"{how}. The linker script must KEEP the vector table",
    )
