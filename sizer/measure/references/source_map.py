"""Say which source line and which inlined function each byte of code comes from.

Under link-time optimisation one symbol, such as a task's `poll`, can hold most of a program, so
its name alone does not say where to look.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.claims import Claims
from sizer.model.arrays import Flags, Ints, Ranges, among, distinct, firsts, flag_at, ints
from sizer.model.columns import Column, as_ints, column
from sizer.model.contents import Contents
from sizer.model.graph import Graph
from sizer.model.labels.rust import closure_path
from sizer.model.names import bare_name
from sizer.model.origin import is_users
from sizer.model.snapshot import Kind
from sizer.model.source import NO_CALL, Function, InlinedCalls, Lines, SourceMap, StandardCalls
from sizer.readers.dwarf import Sources
from sizer.readers.dwarf.lines import LineRanges
from sizer.readers.names import parse_without_module, without_hash


class _CallRanges(Struct, frozen=True):
    """The ranges of inlined calls, outer before inner. `call` indexes `Sources.calls`."""

    start: Ints
    end: Ints
    host: Ints
    call: Ints

    def innermost(self, points: Ints, counted: Flags) -> Ints:
        """At each sorted position, the innermost of these calls, or NO_CALL."""
        keep = counted[self.call]
        return Claims(self.start[keep], self.end[keep], self.call[keep] + 1).at(points) - 1

    def hosts_and_sizes(self, count: int) -> tuple[Ints, Ints]:
        """For each call, the item that holds it and its bytes there."""
        host = np.zeros(count, np.int64)
        host[self.call[::-1]] = self.host[::-1]
        in_host = self.host == host[self.call]  # and not in a cold part with a symbol of its own
        size = np.bincount(self.call, (self.end - self.start) * in_host, count)
        return host, size.astype(np.int64)


def map_source(
    contents: Contents,
    items: ItemTable,
    graph: Graph,
    sources: Sources,
    live: Flags,
    crates: list[str],
) -> tuple[SourceMap, Graph]:
    """Return the source map, and the graph with the inlined call at each site.

    `live` marks the ranges of `sources` whose code the linker kept, and `crates` are the owners
    of its sources.
    """
    ranges = _call_ranges(contents, items.ranges, sources, live)
    is_listed = np.zeros(len(sources.calls.parent), bool)
    is_listed[ranges.call] = True
    is_listed &= ~sources.calls.is_standard
    # The last entry lets NO_CALL, as an index, stay what it is.
    renumbered = np.append(np.where(is_listed, np.cumsum(is_listed) - 1, NO_CALL), NO_CALL)
    host, size = ranges.hosts_and_sizes(len(is_listed))
    functions, calls = _inlined_calls(sources, crates, host, size, is_listed, renumbered)
    sites = items.ranges.start[as_ints(graph.sources)] + as_ints(graph.sites)
    inlined = renumbered[ranges.innermost(sites, is_listed)]
    source_map = SourceMap(
        files=sources.files.rows,
        functions=functions,
        calls=calls,
        standard=_standard_calls(sources, host, size, renumbered),
        lines=_lines(contents, items, sources, ranges, renumbered),
        readers=_readers(items, graph, np.append(as_ints(calls.function), NO_CALL)[inlined]),
        async_bodies=sorted(
            {closure_path(parse_without_module(s).text) for s in sources.async_bodies()}
        ),
        whole=not sources.skipped,
    )
    return source_map, replace(graph, inlined=column(inlined))


class InlinedCode(Struct, frozen=True):
    """The code of each inlined call outside the standard library. Calls index `Sources.calls`."""

    claims: Claims  # for a call's index plus one
    parent: Ints

    def enclosing(self, call: int) -> set[int]:
        """A call, those that it was inlined into, and NO_CALL for their host."""
        found, parent = {NO_CALL}, self.parent.data
        while call not in found:
            found.add(call)
            call = parent[call]
        return found


def inlined_code(
    contents: Contents, items: ItemTable, sources: Sources, live: Flags
) -> InlinedCode:
    ranges = _call_ranges(contents, items.ranges, sources, live)
    keep = ~sources.calls.is_standard[ranges.call]
    claims = Claims(ranges.start[keep], ranges.end[keep], ranges.call[keep] + 1)
    return InlinedCode(claims, sources.calls.parent)


def _call_ranges(contents: Contents, items: Ranges, sources: Sources, live: Flags) -> _CallRanges:
    rows = np.flatnonzero(live & (sources.call >= 0))
    start = contents.position(sources.start[rows])
    host = items.find(start)
    end = np.minimum(start + sources.end[rows] - sources.start[rows], items.end[host])
    keep = (host >= 0) & (end > start)
    return _CallRanges(start[keep], end[keep], host[keep], sources.call[rows[keep]])


def _inlined_calls(
    sources: Sources, crates: list[str], host: Ints, size: Ints, is_listed: Flags, renumbered: Ints
) -> tuple[list[Function], InlinedCalls]:
    calls, rows = sources.calls, np.flatnonzero(is_listed)

    # A closure that an iterator calls counts as called where the iterator is.
    parent = calls.parent[rows]
    through_standard = (parent >= 0) & calls.is_standard[parent]
    written = np.where(through_standard, parent, rows)
    return _list_calls(
        sources, crates, rows, written=written, host=host, size=size, renumbered=renumbered
    )


def _readers(items: ItemTable, graph: Graph, function: Ints) -> list[tuple[int, int]]:
    """`function` is the inlined function that makes each reference, or NO_CALL."""
    target, count = as_ints(graph.targets), len(items.kind)
    rows = np.flatnonzero(
        flag_at(items.of_kind(Kind.TABLE), target) & (as_ints(graph.possible) == 0)
    )
    lowest, highest = np.full(count, 1 << 62), np.full(count, NO_CALL)
    np.minimum.at(lowest, target[rows], function[rows])
    np.maximum.at(highest, target[rows], function[rows])
    tables = np.flatnonzero((lowest == highest) & (highest != NO_CALL)).tolist()
    extents = ((table, items.extent[table]) for table in tables)
    return [(table, int(highest[table])) for table, own in extents if not (own and own.name.text)]


def _variables(contents: Contents, items: ItemTable, sources: Sources) -> tuple[Ints, Ints]:
    """The positions of named variables that DWARF gives a line, and their rows in `sources`."""
    start = contents.position(sources.variable)
    is_variable = ~items.of_kind(Kind.CODE) & np.array(list(map(bool, items.extent)), bool)
    is_known = among(start, items.ranges.start[is_variable]) & (sources.variable_line > 0)
    rows = np.flatnonzero(is_known & (sources.variable > 0))
    return start[rows], rows


def _cut_by_line(
    contents: Contents, items: ItemTable, listed: LineRanges, ranges: _CallRanges, variables: Ints
) -> tuple[Ints, Ints, Ints]:
    """The positions at which a run may start, and the file and the line there."""
    start = contents.position(listed.start)
    order = np.argsort(start, kind="stable")
    order = order[start[order] >= 0]
    by_program = Ranges(start[order], (start + listed.end - listed.start)[order])

    code = items.ranges.only(items.of_kind(Kind.CODE))
    cuts = distinct(code.start, by_program.start, by_program.end, ranges.start, ranges.end)
    cuts = distinct(cuts[code.holds(cuts)], variables)
    row = by_program.find(cuts)
    file, line = (np.append(each[order], 0)[row] for each in (listed.file, listed.line))
    return cuts, file, line


def _lines(
    contents: Contents, items: ItemTable, sources: Sources, ranges: _CallRanges, renumbered: Ints
) -> Lines:
    calls = sources.calls
    variables, declared = _variables(contents, items, sources)
    cuts, file, line = _cut_by_line(contents, items, sources.lines, ranges, variables)

    call = ranges.innermost(cuts, np.ones(len(calls.parent), bool))
    standard = np.flatnonzero(np.append(calls.is_standard, False)[call])
    file[standard], line[standard] = calls.file[call[standard]], calls.line[call[standard]]
    call[standard] = calls.parent[call[standard]]
    call = renumbered[call]

    at = np.searchsorted(cuts, variables)
    file[at], line[at] = sources.variable_file[declared], sources.variable_line[declared]
    call[at] = NO_CALL

    item = items.ranges.find(cuts)
    keep = firsts(item) | firsts(file) | firsts(line) | firsts(call)
    return Lines(
        first=column(np.searchsorted(item[keep], np.arange(len(items.kind) + 1))),
        offset=column((cuts - items.ranges.start[item])[keep]),
        file=column(file[keep]),
        line=column(np.maximum(line[keep], 0)),
        call=column(call[keep]),
    )


class _FunctionNames(NamedTuple):
    functions: list[Function]  # sorted
    of_call: Column  # an index into `functions`


def _list_calls(
    sources: Sources,
    crates: Sequence[str],
    rows: Ints,
    *,
    written: Ints,
    host: Ints,
    size: Ints,
    renumbered: Ints,
) -> tuple[list[Function], InlinedCalls]:
    """List these rows of `sources.calls`, each with the line and parent of its row in `written`.

    `crates` are the owners of `sources.sources`. `host`, `size` and `renumbered` have an entry
    for each of `sources.calls`.
    """
    calls, names = sources.calls, _names(sources, rows, crates)
    listed = InlinedCalls(
        function=names.of_call,
        host=column(host[rows]),
        size=column(size[rows]),
        parent=column(renumbered[calls.parent[written]]),
        file=column(calls.file[written]),
        line=column(np.maximum(calls.line[written], 0)),
    )
    return names.functions, listed


def _names(sources: Sources, rows: Ints, crates: Sequence[str]) -> _FunctionNames:
    calls = sources.calls
    declared, first, which = np.unique(calls.declared[rows], return_index=True, return_inverse=True)
    symbols = map(without_hash, sources.symbols(declared))
    owners = (crates[source] for source in calls.source[rows[first]].tolist())
    # Most are instances of a few generics, so each distinct one is demangled once.
    generics: dict[tuple[str, str], int] = {}
    generic = ints(
        generics.setdefault(pair, len(generics)) for pair in zip(symbols, owners, strict=True)
    )
    names = [(parse_without_module(symbol), crate) for symbol, crate in generics]
    named = [Function(bare_name(name.text), crate) for name, crate in names]
    numbers = {function: number for number, function in enumerate(sorted(set(named)))}
    return _FunctionNames(
        functions=list(numbers),
        of_call=column(ints(numbers[function] for function in named)[generic][which]),
    )


def _standard_calls(sources: Sources, host: Ints, size: Ints, renumbered: Ints) -> StandardCalls:
    """The calls into Rust's standard library that the project makes and the compiler inlined.

    `host`, `size` and `renumbered` have an entry for each of `sources.calls`.
    """
    calls = sources.calls
    in_project = np.array([is_users(file) for file in sources.files.rows], bool)
    held = calls.parent >= 0
    own_size = size - np.bincount(calls.parent[held], size[held], len(size)).astype(np.int64)
    rows = np.flatnonzero(calls.is_standard & in_project[calls.file] & (own_size > 0))

    crates = [each.module.partition("::")[0] for each in sources.sources]
    functions, listed = _list_calls(
        sources, crates, rows, written=rows, host=host, size=own_size, renumbered=renumbered
    )
    return StandardCalls(functions, listed)
