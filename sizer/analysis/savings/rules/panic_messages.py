"""All that a Rust panic says: its message, its place, and the code that prints them."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import statements
from sizer.model.groups import group_of_name
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_HANDLER = "rust_begin_unwind"


def find(program: Program) -> Iterator[Finding]:
    items = program.items
    locations = (index for index, item in enumerate(items) if item.kind is Kind.PANIC_LOCATION)
    # Once nothing reads them, link-time optimisation removes the locations with the messages.
    if not program.has_rust or next(locations, None) is None:
        return
    handlers = program.named(_HANDLER, f"__rustc::{_HANDLER}")
    in_core = (name for name in program.symbols if name.startswith(("core::", "alloc::")))
    panics = program.named(*(name for name in in_core if group_of_name(name) == "panics"))
    panics = {index for index in panics | handlers if items[index].kind is Kind.CODE}
    calls = statements(program, program.rows_into(panics))
    if handlers and not any(map(program.graph.rows_from, handlers)):
        how = 'Set lto = "fat", so that the compiler sees that your panic handler reads nothing'
        cost = "Longer builds"
    else:
        how = 'Use a panic handler that ignores its PanicInfo, such as panic-halt, with lto = "fat"'
        cost = "A panic stops the program without a word"
    yield Finding(
        rule="panic-messages",
        subject="panic messages",
        freed=program.without(calls.rows, panics, parts=calls.code),
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost=cost,
    )
