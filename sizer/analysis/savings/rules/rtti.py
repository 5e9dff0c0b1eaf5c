"""C++ type information in a program that asks for none."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind


def find(program: Program) -> Iterator[Finding]:
    graph, items = program.graph, program.items
    infos = program.named(*(name for name in program.symbols if name.startswith("typeinfo for ")))
    rows = [
        row for row in program.rows_into(infos) if not program.owners.is_runtime(graph.sources[row])
    ]
    users = [items[graph.sources[row]] for row in rows]
    # Code refers to type information for typeid and dynamic_cast.
    if any(user.kind is Kind.CODE for user in users):
        return
    in_vtables = [
        row
        for row in rows
        if items[graph.sources[row]].kind is Kind.VTABLE
        and not items[graph.sources[row]].name.startswith(("vtable for std::", "vtable for __cxx"))
    ]
    if in_vtables:
        yield Finding(
            rule="rtti",
            subject="C++ type information",
            freed=program.without(in_vtables),
            figure=Figure.COUNTED,
            effort=Effort.SETTING,
            how="Compile C++ with -fno-rtti: no dynamic_cast was found",
            cost="typeid and dynamic_cast no longer compile",
        )
