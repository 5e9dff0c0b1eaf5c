"""Look up functions that have no symbol because they were inlined."""

from collections.abc import Callable

from sizer.model.snapshot import Snapshot, Span


def inlined_functions(snapshot: Snapshot, is_named: Callable[[str], object]) -> set[int]:
    """Indexes into `Frames.functions`."""
    return {n for n, (name, _) in enumerate(snapshot.frames.functions) if name and is_named(name)}


def inlined_spans(snapshot: Snapshot, functions: set[int]) -> list[Span]:
    """One span in each host. Where several are there, one may hold another: the largest counts."""
    frames = snapshot.frames
    calls = zip(frames.size, frames.function, frames.host, strict=True)
    largest = {}
    for size, function, host in sorted(call for call in calls if call[1] in functions):
        crate = frames.functions[function][1]
        largest[host] = Span(host, size, "code", crate, crate, "", "inline")
    return [largest[host] for host in sorted(largest)]
