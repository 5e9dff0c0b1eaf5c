"""All that a Rust panic says: its message, its place, and the code that prints them."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Effort, Finding, Program
from sizer.analysis.savings.statements import last_argument, statements
from sizer.model.graph import NO_TARGET
from sizer.model.groups import group_of_name
from sizer.model.names import is_log_call
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

_MESSAGE_PARTS = (Kind.STRING, Kind.TABLE, Kind.VTABLE, Kind.PANIC_LOCATION)
_HANDLER = "rust_begin_unwind"


def find(program: Program) -> Iterator[Finding]:
    if not program.has_rust:
        return
    items, graph = program.items, program.graph
    handlers = program.named(_HANDLER, f"__rustc::{_HANDLER}")
    in_core = (name for name in program.symbols if name.startswith(("core::", "alloc::")))
    panics = program.named(*(name for name in in_core if group_of_name(name) == "panics"))
    panics = {index for index in panics | handlers if items[index].kind is Kind.CODE}
    # Once the compiler sees that nothing is read, these functions only call each other.
    targets = (graph.targets[row] for index in panics for row in graph.rows_from(index))
    used = (items[target] for target in targets if target != NO_TARGET)
    if not any(item.kind in _MESSAGE_PARTS or item.name.startswith("core::fmt::") for item in used):
        return
    locations = [index for index, item in enumerate(items) if item.kind is Kind.PANIC_LOCATION]
    calls = statements(
        program, [*program.rows_into(panics), *_before_shared_calls(program, locations)]
    )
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


def _before_shared_calls(program: Program, locations: list[int]) -> Iterator[int]:
    """The last rows of panics that load their message, and then jump to a call that they share."""
    graph, items = program.graph, program.items
    for row in program.rows_into(locations):
        last = last_argument(program, row)
        rows = graph.rows_from(graph.sources[row])
        callee = graph.targets[last + 1] if last + 1 in rows else NO_TARGET
        if callee == NO_TARGET or not is_log_call(items[callee].name):
            yield last
