"""Savings in Rust's formatting and panics."""

import re
from collections import Counter
from collections.abc import Iterator

from sizer.analysis.graph import Cut
from sizer.analysis.savings.program import Effort, Finding, Program, last_argument, statements
from sizer.analysis.selection import inlined_functions, inlined_spans
from sizer.model.graph import NO_TARGET
from sizer.model.groups import group_of_name
from sizer.model.names import is_log_call
from sizer.model.savings import Figure
from sizer.model.snapshot import Kind

# Rust's `{:?}`, and the `Debug` code behind each `unwrap` of a `Result`.

_DEBUG = re.compile(r"(?: as |<impl )core::fmt::Debug\b.*::fmt$")


def debug_format(program: Program) -> Iterator[Finding]:
    if not program.has_rust:
        return
    printers = program.named(*filter(_is_printer, program.symbols))
    # Derived code prints through the builders. With the option in use, only core's code is left.
    is_derived = any("core::fmt::builders::" in name for name in program.symbols)
    if not is_derived and all(program.owners.is_runtime(index) for index in printers):
        return
    uses = [
        row
        for row in program.index.rows_into(printers)
        if program.graph.sources[row] not in printers
    ]
    functions = inlined_functions(program.snapshot, _is_printer)
    inlined = Counter({span.item: span.size for span in inlined_spans(program.snapshot, functions)})
    yield Finding(
        rule="debug-format",
        subject="Debug formatting",
        freed=program.without(
            Cut(items=printers, parts=statements(program, uses, whole_lines=True).code + inlined)
        ),
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how="Add -Zfmt-debug=none to rustflags (nightly). On stable, print no {:?}, and "
        "replace unwrap and expect on a Result with let-else",
        cost="{:?} prints nothing, also in the message of a panic",
        rows=uses,
    )


def _is_printer(name: str) -> bool:
    return "Debug" in name and _DEBUG.search(name) is not None


# Rust's code for printing floats, where only the user's lines ask for it.

_PRINTS_FLOAT = re.compile(
    r"<(?:&(?:mut )?)*f(?:32|64) as core::fmt::\w+>::fmt$"
    r"|core::fmt::float::<impl .* for f\d+>::fmt$"
)


def float_format(program: Program) -> Iterator[Finding]:
    printers = program.named(*filter(_PRINTS_FLOAT.match, program.symbols))
    rows = [row for row in program.index.rows_into(printers) if program.owners.is_own_row(row)]
    if rows:
        yield Finding(
            rule="float-format",
            subject="float formatting",
            freed=program.without(Cut(rows=rows)),
            figure=Figure.COUNTED,
            effort=Effort.CODE,
            how="Print floats as scaled integers, such as (volts * 1000.0) as i32",
            cost="A fixed number of decimals. The conversion takes a few of the bytes back",
            rows=rows,
        )


# All that a Rust panic says: its message, its place, and the code that prints them.

_MESSAGE_PARTS = (Kind.STRING, Kind.TABLE, Kind.VTABLE, Kind.PANIC_LOCATION)
_HANDLER = "rust_begin_unwind"


def panic_messages(program: Program) -> Iterator[Finding]:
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
        program, [*program.index.rows_into(panics), *_before_shared_calls(program, locations)]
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
        freed=program.without(Cut(rows=calls.rows, items=panics, parts=calls.code)),
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how=how,
        cost=cost,
    )


def _before_shared_calls(program: Program, locations: list[int]) -> Iterator[int]:
    """The last rows of panics that load their message, and then jump to a call that they share."""
    graph, items = program.graph, program.items
    for row in program.index.rows_into(locations):
        last = last_argument(program, row)
        rows = graph.rows_from(graph.sources[row])
        callee = graph.targets[last + 1] if last + 1 in rows else NO_TARGET
        if callee == NO_TARGET or not is_log_call(items[callee].name):
            yield last


# The file, line and column that Rust stores for each place that can panic.


def panic_locations(program: Program) -> Iterator[Finding]:
    locations = [n for n, item in enumerate(program.items) if item.kind is Kind.PANIC_LOCATION]
    # Those of the prebuilt standard library stay, unless it is built again too.
    paths = (n for n, path in program.clues.paths if path.startswith(("library/", "/rustc/")))
    prebuilt = {program.graph.sources[row] for row in program.index.rows_into(paths)}
    ours = [index for index in locations if index not in prebuilt]
    if not ours:
        return
    # With LTO the code that passes a location can go too, and calls that are then alike merge.
    passing = statements(program, program.index.rows_into(ours))
    yield Finding(
        rule="panic-locations",
        subject=f"{len(ours):,} panic locations",
        freed=program.without(Cut(items=ours, parts=passing.code)),
        surely_freed=program.without(Cut(items=ours[1:])),  # one stays, for all panics to share
        figure=Figure.AT_MOST,
        effort=Effort.DIAGNOSTICS,
        how="Add -Zlocation-detail=none to rustflags (nightly)",
        cost="A panic no longer tells its file and line",
    )
