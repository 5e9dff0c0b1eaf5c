"""Look up functions that have no symbol because they were inlined."""

from collections.abc import Callable

from sizer.model.snapshot import Evidence, Kind, Snapshot, Span


def inlined_functions(snapshot: Snapshot, is_named: Callable[[str], object]) -> set[int]:
    """Indexes into `SourceMap.functions`."""
    functions = snapshot.source.functions
    return {n for n, function in enumerate(functions) if function.name and is_named(function.name)}


def calls_inside(snapshot: Snapshot, functions: set[int]) -> set[int]:
    """The inlined calls of these functions, and all that was inlined into those."""
    calls, inside = snapshot.source.calls, set[int]()
    for call, (function, parent) in enumerate(zip(calls.function, calls.parent, strict=True)):
        if function in functions or parent in inside:
            inside.add(call)
    return inside


def inlined_spans(snapshot: Snapshot, functions: set[int]) -> list[Span]:
    """One span in each host, for all the code that calls of these functions left there."""
    source, calls = snapshot.source, snapshot.source.calls
    inside = calls_inside(snapshot, functions) if functions else set()
    spans: dict[int, Span] = {}
    for call in sorted(call for call in inside if calls.parent[call] not in inside):
        host, size, crate = calls.host[call], calls.size[call], source.function_of(call).crate
        before = spans[host].size if host in spans else 0
        # Format 1 does not say which call holds which, so only the largest is sure to count.
        total = max(before, size) if snapshot.format == 1 else before + size
        total = min(total, snapshot.items[host].size)
        spans[host] = Span(host, total, Kind.CODE, crate, crate, "", Evidence.INLINE)
    return [spans[host] for host in sorted(spans)]
