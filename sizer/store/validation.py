"""Check that a stored snapshot holds together, so that no analysis has to."""

from collections.abc import Sequence

import numpy as np

from sizer.image import CHIPS
from sizer.model.calls import NO_NODE, Calls
from sizer.model.columns import as_ints
from sizer.model.graph import NO_TARGET, ReferenceKind
from sizer.model.snapshot import Snapshot
from sizer.model.source import NO_CALL, InlinedCalls


def validate(snapshot: Snapshot) -> None:
    """Check all that the analyses rely on. Raises ValueError or IndexError."""
    items, sections = snapshot.items, snapshot.sections
    for header in (placed.header for placed in sections):
        numbers = (header.address, header.load_address, header.size, header.align, header.flags)
        if min(numbers) < 0 or max(numbers) >= 1 << 64 or not header.size:
            raise ValueError(f"section {header.name} is out of range")
    if not all(0 <= n < 1 << 64 for r in snapshot.regions for n in (r.origin, r.length)):
        raise ValueError("a region is out of range")
    if not {snapshot.image.chip, *snapshot.target.chips} <= {None, *CHIPS}:
        raise ValueError("its chip is not known")
    _validate_graph(snapshot)
    if snapshot.calls:
        _validate_calls(snapshot.calls, len(items))
    _validate_source(snapshot)
    _validate_fields(snapshot)
    _validate_loaded(snapshot)
    _validate_clues(snapshot)

    cut = {item.section for item in items}
    left = [p.header.size if p.flash or p.ram or n in cut else 0 for n, p in enumerate(sections)]
    for item in items:
        left[item.section] -= item.size
    if any(left) or any(item.size <= 0 or item.section < 0 for item in items):
        raise ValueError("its items do not add up to its sections")
    if "plain" not in snapshot.spans:
        raise ValueError("it has no spans")
    for spans in snapshot.spans.values():
        left = [item.size for item in items]
        for span in spans:
            left[span.item] -= span.size
        if any(left) or any(span.size <= 0 or span.item < 0 for span in spans):
            raise ValueError("its spans do not add up to its items")


def _validate_graph(snapshot: Snapshot) -> None:
    graph, count = snapshot.graph, len(snapshot.items)
    if not (
        _same_length(graph.sources, graph.targets, graph.kinds, graph.sites, graph.inlined)
        and _within(graph.sources, 0, count)
        and _within([root.item for root in graph.roots], 0, count)
        and _within(graph.targets, NO_TARGET, count)
        and _within(graph.kinds, min(ReferenceKind), max(ReferenceKind) + 1)
        and _within(graph.inlined, NO_CALL, len(snapshot.source.calls.host))
    ):
        raise ValueError("a reference leads nowhere")
    if not _is_sorted(graph.sources):
        raise ValueError("its references are out of order")


def _validate_calls(calls: Calls, items: int) -> None:
    functions, interrupts, threads = len(calls.items), calls.interrupts, calls.threads
    named = [
        *calls.starts,
        *calls.tasks,
        *calls.single_tasks,
        *(doubt.function for doubt in calls.doubts),
    ]
    named += (node for thread in threads for node in (thread.entry, thread.creator))
    named += (function for function, _ in (*(calls.escaped or ()), *calls.handed))
    named += interrupts.fatal
    optional = [*(thread.trampoline for thread in threads), *interrupts.dispatched, calls.idle]
    named_items = [*calls.items, *(t.name or 0 for t in threads), *(n for _, n in calls.handed)]
    named_items += (thread.record or 0 for thread in threads)
    named_items += (taker for _, taker in calls.escaped or ())
    named_items += (item for item, _ in calls.locals)
    handlers = [*interrupts.handlers, *interrupts.vectors, *interrupts.unmaskable]
    sizes = [*calls.frames, *calls.held, interrupts.pushed, interrupts.context or 0]
    sizes += (calls.spills_below, interrupts.levels or 0, *(thread.size or 0 for thread in threads))
    if not (
        _same_length(calls.items, calls.frames)
        and _same_length(calls.callers, calls.callees, calls.held, calls.sites)
        and _within(named_items, 0, items)
        and _within([*calls.callers, *named], 0, functions)
        and _within(optional, NO_NODE, functions)
        and _within(handlers, 0, calls.first_choice)
        and set(handlers) == set(interrupts.handlers)
        and _within(calls.callees, 0, calls.first_choice + len(calls.choices))
        and all(_within(choice.members, 0, calls.first_choice) for choice in calls.choices)
        and _within(sizes, 0, 1 << 63)
        and _is_sorted(calls.callers)
    ):
        raise ValueError("its calls do not fit its functions")


def _validate_source(snapshot: Snapshot) -> None:
    source, count = snapshot.source, len(snapshot.items)
    calls, lines, files = source.calls, source.lines, max(len(source.files), 1)

    def fit(rows: InlinedCalls, functions: int) -> bool:
        return (
            _same_length(rows.function, rows.host, rows.size, rows.parent, rows.file, rows.line)
            and _within(rows.function, 0, functions)
            and _within(rows.host, 0, count)
            and _within(rows.file, 0, files)
            and _within(rows.parent, NO_CALL, len(calls.host))
            and _within(rows.size, 1, 1 << 63)
        )

    if not (
        fit(calls, len(source.functions))
        and fit(source.standard.calls, len(source.standard.functions))
        and _within([function for _, function in source.readers], 0, len(source.functions))
        and (as_ints(calls.parent) < np.arange(len(calls.parent))).all()
    ):
        raise ValueError("its inlined calls do not fit its items")
    if not (
        _same_length(lines.offset, lines.file, lines.line, lines.call)
        and _within(lines.call, NO_CALL, len(calls.host))
        and len(lines.first) in (0, count + 1)
        and _within(lines.first, 0, len(lines.offset) + 1)
        and _is_sorted(lines.first)
        and _within(lines.file, 0, files)
    ):
        raise ValueError("its source lines do not fit its items")


def _validate_fields(snapshot: Snapshot) -> None:
    if not snapshot.fields:
        return
    for item, fields in zip(snapshot.items, snapshot.fields, strict=True):
        sizes = [field.size for field in fields]
        if sizes and (sum(sizes) != item.size or min(sizes) <= 0):
            raise ValueError("its fields do not add up to its items")


def _validate_loaded(snapshot: Snapshot) -> None:
    loaded = snapshot.loaded
    if loaded is None:
        return
    stored = [p.header.size if p.holds_bytes else 0 for p in snapshot.sections]
    addresses = [*loaded.panic_locations, *loaded.pointer_steps, sum(loaded.pointer_steps)]
    addresses += (edge for edges in (*loaded.data_in_code, *loaded.merged) for edge in edges)
    addresses += (label.address for label in loaded.labels)
    if not (
        list(map(len, loaded.sections)) == stored
        and loaded.bits in (32, 64)
        and _within([*loaded.sized, *loaded.undecoded], 0, len(snapshot.items))
        and _within(addresses, 0, 1 << 63)
    ):
        raise ValueError("its loaded bytes do not fit its sections")
    reached = [placed.header.address for placed in snapshot.sections]
    for item in snapshot.items:
        if item.address != reached[item.section]:
            raise ValueError("its items do not follow each other")
        reached[item.section] += item.size


def _validate_clues(snapshot: Snapshot) -> None:
    clues = snapshot.clues
    items = [*dict(clues.paths), *clues.float_formats, *dict(clues.nonzero_words)]
    items += (*clues.wide_formats, *dict(clues.crc_tables))
    if not (
        _within(items, 0, len(snapshot.items))
        and _within([call.item for call in clues.log_calls], 0, len(snapshot.items))
        and all(count >= 0 for _, count in clues.nonzero_words)
    ):
        raise ValueError("its clues for savings do not fit its items")


def _same_length(*columns: Sequence[int]) -> bool:
    return len(set(map(len, columns))) == 1


def _within(values: Sequence[int], lowest: int, end: int) -> bool:
    numbers = np.asarray(values)
    return not values or (int(numbers.min()) >= lowest and int(numbers.max()) < end)


def _is_sorted(values: Sequence[int]) -> bool:
    return bool((np.diff(as_ints(values)) >= 0).all())
