"""Move each reference to data from where its address is formed to where it is read.

A compiler forms a table's address once, before the loop that reads it. If the reader was inlined
into that loop, the two places belong to different functions, and often to different crates.
"""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of, flow_graph_of
from sizer.arch.flow import FlowGraph
from sizer.arch.program import Program
from sizer.arch.usage import use_of
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.doubts import leaves_in_register
from sizer.measure.references.graph import References
from sizer.measure.references.source_map import InlinedCode
from sizer.model.arrays import Flags, Ints, distinct, first_from, ints
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

_READABLE = (Kind.TABLE, Kind.STRING, Kind.VARIABLE, Kind.BLOB)
_MIN_SIZE = 32  # following every short string would double the time that a large build takes


class _Read(NamedTuple):
    site: int
    loop_ends: list[int]  # of the loops that hold it, and not the place where the address is formed


Hoisted = dict[int, list[_Read]]  # by the index of a reference


def find_hoisted(program: Program, items: ItemTable, references: References) -> Hoisted:
    """The references whose address is formed before a loop, each with what reads through it."""
    elf = program.contents.elf
    if not (architecture_of(elf.machine).instruction_set and elf.little_endian):
        return {}
    is_readable = np.any([items.of_kind(kind) for kind in _READABLE], axis=0)
    is_readable &= items.ranges.end - items.ranges.start >= _MIN_SIZE
    index = np.flatnonzero(
        (references.kind == ReferenceKind.ADDRESS)
        & is_readable[references.target]
        & program.functions.holds(references.site)
    )
    if not len(index):
        return {}
    graph = flow_graph_of(program)
    loops, rows = _Loops(graph), graph.rows_at(references.site[index])
    may_be_hoisted = (rows >= 0) & leaves_in_register(graph, rows) & loops.follow(rows)
    index, rows = index[may_be_hoisted], rows[may_be_hoisted]
    is_text = items.of_kind(Kind.STRING)[references.target[index]].tolist()
    return {
        reference: [
            _Read(graph.site_of(read), [graph.site_of(end) for end in loops.after(row, read)])
            for read in _reads(graph, row, is_string)
        ]
        for reference, row, is_string in zip(index.tolist(), rows.tolist(), is_text, strict=True)
    }


def at_reads(references: References, hoisted: Hoisted, inlined: InlinedCode) -> References:
    """The same references, with one for each inlined call that reads a hoisted address."""
    sites = ints(site for read in chain(*hoisted.values()) for site in (read.site, *read.loop_ends))
    sites = distinct(sites, references.site[ints(hoisted)])
    call_at = dict(zip(sites.tolist(), (inlined.claims.at(sites) - 1).tolist(), strict=True))
    enclosing = cache(inlined.enclosing)
    kept = np.ones(len(references.site), bool)
    moved: list[int] = []
    readers: list[int] = []
    for reference, reads in hoisted.items():
        # What a function reads in a loop of its own may as well be an argument, which is its
        # caller's. So one of the loops must be closed outside the reader.
        first_by_call = {
            call_at[site]: site
            for site, loop_ends in reversed(reads)
            if any(call_at[site] not in enclosing(call_at[end]) for end in loop_ends)
        }
        # An inlined function that forms an address and returns it has chosen the data itself.
        if first_by_call.keys() - enclosing(call_at[references.site.item(reference)]):
            kept[reference] = False
            moved += [reference] * len(first_by_call)
            readers += first_by_call.values()
    order = np.append(np.flatnonzero(kept), ints(moved))
    return replace(
        references,
        site=np.append(references.site[kept], ints(readers)),
        source=references.source[order],
        target=references.target[order],
        kind=references.kind[order],
        possible=references.possible[order],
    )


def _reads(graph: FlowGraph, row: int, is_text: bool) -> list[int]:
    """The rows of its function that access the address, or else that hand it to a call."""
    use = use_of(graph, [row])
    # A function that reads through a string was given it: only a call shows whose it is.
    found = use.passes if is_text else use.reads or use.passes
    return sorted(each for each in found if graph.function_at(each) == graph.function_at(row))


class _Loops:
    """The jumps that lead back inside a function."""

    def __init__(self, graph: FlowGraph) -> None:
        jumps, goal = graph.jumps, graph.goal[graph.jumps]
        closes = (goal <= jumps) & (graph.function[goal] == graph.function[jumps])
        self._graph, self.ends, self._starts = graph, jumps[closes], goal[closes]

    def follow(self, rows: Ints) -> Flags:
        """Whether a loop ends after each row, in its function."""
        following = np.append(self.ends, len(self._graph.form))[first_from(self.ends, rows)]
        found: Flags = following < self._graph.end[self._graph.function[rows]]
        return found

    def after(self, start: int, row: int) -> Iterator[int]:
        """The closing jumps of the loops that hold `row` and not `start`."""
        starts, ends = self._starts.data, self.ends.data
        function_end = self._graph.end.item(self._graph.function_at(start))
        for loop in range(bisect_left(ends, row), bisect_left(ends, function_end)):
            if starts[loop] <= row and not starts[loop] <= start <= ends[loop]:
                yield ends[loop]
