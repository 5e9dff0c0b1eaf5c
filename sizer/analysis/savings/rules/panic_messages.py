"""All that a Rust panic says: its message, its place, and the code that prints them."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.groups import group_of_name
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind


def find(program: Program) -> Iterator[Finding]:
    if not program.has_rust:
        return
    items = program.items
    panics = {
        index
        for name, indexes in program.symbols.items()
        if ("core::" in name or "alloc::" in name or "rust_begin_unwind" in name)
        and group_of_name(name) == "panics"
        for index in indexes
        if items[index].kind is Kind.CODE
    }
    calls = statements(program, program.rows_into(panics))
    freed = program.without(calls.rows, panics, parts=calls.code)
    if any(items[index].kind in (Kind.STRING, Kind.PANIC_LOCATION) for index in freed):
        yield Finding(
            rule="panic-messages",
            subject="panic messages",
            freed=freed,
            figure=Figure.ESTIMATE,
            effort=Effort.DIAGNOSTICS,
            how="Add -Zunstable-options -Cpanic=immediate-abort to rustflags, and build with "
            "-Zbuild-std (nightly). On stable, LTO and a panic handler that ignores its "
            "PanicInfo, such as panic-halt, give most of it",
            cost="A panic stops the program without a word",
        )
