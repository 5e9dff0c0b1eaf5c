"""Savings in Rust's formatting and panics."""

import re
from collections import Counter
from collections.abc import Iterator

from sizer.analysis.graph import Cut, inlined_bytes
from sizer.analysis.savings.pricing import (
    BuildToShrink,
    PricedEdit,
    last_argument,
    whole_lines,
    with_arguments,
)
from sizer.model.graph import NO_TARGET, ReferenceKind
from sizer.model.groups import group_of_name
from sizer.model.names import is_log_call
from sizer.model.savings import Effect, Figure
from sizer.model.snapshot import Kind

# Rust's `{:?}`, and the `Debug` code behind each `unwrap` of a `Result`.

_DEBUG = re.compile(r"(?: as |<impl )core::fmt::Debug\b.*::fmt$")


def debug_format(build: BuildToShrink) -> Iterator[PricedEdit]:
    if not build.has_rust:
        return
    printers = build.named_by(_is_printer)
    # Derived code prints through the builders. With the option in use, only core's code is left.
    is_derived = any("core::fmt::builders::" in name for name in build.symbols)
    if not is_derived and all(build.owners.is_runtime(index) for index in printers):
        return
    uses = [
        row for row in build.index.rows_into(printers) if build.graph.sources[row] not in printers
    ]
    inlined = inlined_bytes(build.snapshot, build.inlined(_is_printer))
    yield PricedEdit(
        rule="debug-format",
        subject="Debug formatting",
        freed=build.without(
            Cut(items=printers, parts=Counter(whole_lines(build, uses).parts) + inlined)
        ),
        figure=Figure.AT_MOST,
        effect=Effect.DIAGNOSTICS,
        needs=build.needs_nightly,
        how="Add -Zfmt-debug=none to rustflags",
        cost="{:?} prints nothing, also in the message of a panic",
    )


def _is_printer(name: str) -> bool:
    return "Debug" in name and _DEBUG.search(name) is not None


def debug_vtables(build: BuildToShrink) -> set[int]:
    """Those by which the user's unwrap, expect and assert_eq hand a value to a panic."""
    graph, printers = build.graph, build.named_by(_is_printer)
    vtables = build.index.users_of(printers).intersection(build.of_kind(Kind.VTABLE))
    # A derived Debug hands its fields on in the same way, and needs no edit.
    rows = (row for row in build.index.rows_into(vtables) if graph.sources[row] not in printers)
    return {graph.targets[row] for row in rows} | build.named("core::result::unwrap_failed")


# All that a Rust panic says: its message, its place, and the code that prints them.

_MESSAGE_PARTS = (Kind.STRING, Kind.TABLE, Kind.VTABLE, Kind.PANIC_LOCATION)
_CALLS = (ReferenceKind.CALL, ReferenceKind.TAIL_CALL, ReferenceKind.INDIRECT_CALL)
_HANDLER = "rust_begin_unwind"


def panic_messages(build: BuildToShrink) -> Iterator[PricedEdit]:
    if not build.has_rust:
        return
    items, graph = build.items, build.graph
    handlers = build.named(_HANDLER, f"__rustc::{_HANDLER}")
    in_core = (name for name in build.symbols if name.startswith(("core::", "alloc::")))
    panics = build.named(*(name for name in in_core if group_of_name(name) == "panics"))
    panics = {index for index in panics | handlers if items[index].kind is Kind.CODE}
    # Once the compiler sees that nothing is read, these functions only call each other.
    targets = (graph.targets[row] for index in panics for row in graph.rows_from(index))
    used = (items[target] for target in targets if target != NO_TARGET)
    if not any(item.kind in _MESSAGE_PARTS or item.name.startswith("core::fmt::") for item in used):
        return
    locations = build.of_kind(Kind.PANIC_LOCATION)
    passing = (*_before_shared_calls(build, locations), *_before_wrappers(build, panics))
    calls = with_arguments(build, [*build.index.rows_into(panics), *passing])
    if handlers and not any(map(build.graph.rows_from, handlers)):
        how = 'Set lto = "fat", so that the compiler sees that your panic handler reads nothing'
        cost = "Longer builds"
    else:
        how = 'Use a panic handler that ignores its PanicInfo, such as panic-halt, with lto = "fat"'
        cost = "A panic stops the program without a word"
    yield PricedEdit(
        rule="panic-messages",
        subject="panic messages",
        freed=build.without(Cut(rows=calls.rows, items=panics, parts=calls.parts)),
        figure=Figure.ESTIMATE,
        effect=Effect.DIAGNOSTICS,
        how=how,
        cost=cost,
    )


def _before_wrappers(build: BuildToShrink, panics: set[int]) -> Iterator[int]:
    """The rows that hand a text to a function which calls nothing but panics."""
    graph, index = build.graph, build.index
    for function in index.users_of(panics) - panics:
        calls = (row for row in graph.rows_from(function) if graph.kinds[row] in _CALLS)
        if all(graph.targets[row] in panics for row in calls):
            for row in index.rows_to(function):
                is_after_text = row - 1 in index.rows_from(graph.sources[row])
                if is_after_text and build.items[graph.targets[row - 1]].kind is Kind.STRING:
                    yield row - 1


def _before_shared_calls(build: BuildToShrink, locations: list[int]) -> Iterator[int]:
    """The last rows of panics that load their message, and then jump to a call that they share."""
    graph, items = build.graph, build.items
    for row in build.index.rows_into(locations):
        last = last_argument(build, row)
        rows = graph.rows_from(graph.sources[row])
        callee = graph.targets[last + 1] if last + 1 in rows else NO_TARGET
        if callee == NO_TARGET or not is_log_call(items[callee].name):
            yield last


# The file, line and column that Rust stores for each place that can panic.


def panic_locations(build: BuildToShrink) -> Iterator[PricedEdit]:
    # Those of the prebuilt standard library stay, unless it is built again too.
    paths = (n for n, path in build.clues.paths if path.startswith(("library/", "/rustc/")))
    prebuilt = build.index.users_of(paths)
    ours = [index for index in build.of_kind(Kind.PANIC_LOCATION) if index not in prebuilt]
    if not ours:
        return
    # With LTO the code that passes a location can go too, and calls that are then alike merge.
    passing = with_arguments(build, build.index.rows_into(ours))
    yield PricedEdit(
        rule="panic-locations",
        subject=f"{len(ours):,} panic locations",
        freed=build.without(Cut(items=ours, parts=passing.parts)),
        surely_freed=build.without(Cut(items=ours[1:])),  # one stays, for all panics to share
        figure=Figure.AT_MOST,
        effect=Effect.DIAGNOSTICS,
        needs=build.needs_nightly,
        how="Add -Zlocation-detail=none to rustflags",
        cost="A panic no longer tells its file and line",
    )
