"""The float support of C's printf and scanf, where the library lets it be left out."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program, listed
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.savings import Figure

_PICOLIBC_FLOAT_ENGINES = ("__dtoa_engine", "__ftoa_engine")


def find(program: Program) -> Iterator[Finding]:
    formats = [n for n in program.clues.float_formats if not program.owners.is_runtime(n)]
    rows = program.rows_into(formats)
    first = (
        f"Print the floats in {listed(program.items[n].name for n in formats)} as integers. Then "
    )
    for name in LINKED_ON_REQUEST:
        if converter := program.named(name):
            edit = f"drop -u {name} from the linker's flags"
            yield Finding(
                rule="float-printf",
                subject=name,
                freed=program.without(program.rows_into(converter), converter),
                figure=Figure.COUNTED,
                effort=Effort.CODE if formats else Effort.SETTING,
                how=first + edit if formats else f"D{edit[1:]}: no format string has %f, %e or %g",
                cost="%f, %e and %g no longer work" if formats else "",
                rows=rows,
            )
    if engines := program.named(*_PICOLIBC_FLOAT_ENGINES):
        printers = {program.graph.sources[row] for row in program.rows_into(engines)}
        edit = "compile and link with -DPICOLIBC_INTEGER_PRINTF_SCANF"
        if all("vfprintf" in program.items[index].name for index in printers):
            yield Finding(
                rule="float-printf",
                subject="floats in vfprintf",
                freed=program.without(items=printers),
                figure=Figure.AT_MOST,
                effort=Effort.CODE if formats else Effort.SETTING,
                how=first + edit if formats else f"C{edit[1:]}: no format string has %f, %e or %g",
                cost="%f, %e, %g and %lld no longer work",
                rows=rows,
            )
