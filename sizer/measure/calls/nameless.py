"""Code without a symbol that calls or vectors lead to, which counts as functions of its own."""

from bisect import bisect_right
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from sizer.arch import flow_graph_of
from sizer.arch.flow import NO_ROW
from sizer.arch.program import Program
from sizer.measure.layout.extents import Extent, Extents
from sizer.measure.layout.items import ItemTable
from sizer.model.arrays import Ints, among, distinct, ints
from sizer.model.snapshot import Kind
from sizer.readers.names import SymbolName

_VECTOR_BYTES = 1024  # a vector table at the start of an image is looked at this far


def nameless_code(program: Program, items: ItemTable) -> list[Extent]:
    """Such as the top of newlib's strcmp, and the weak handlers whose symbols IAR leaves out."""
    graph, contents, data = flow_graph_of(program), program.contents, program.data_in_code
    rows = np.append(graph.calls, graph.tail_calls)
    vectors = _vectors(program) if graph.code_bit else ints([])
    called = contents.position(graph.target[rows[graph.goal[rows] == NO_ROW]])
    goals = distinct(called[called >= 0], vectors)
    goals = goals[~program.functions.holds(goals)]
    item = items.ranges.find(goals)
    is_code = items.of_kind(Kind.CODE)[item]
    bounds = [
        (items.ranges.start.item(n), items.ranges.end.item(n))
        for n in distinct(item[is_code]).tolist()
        if not items.extent[n]
    ]

    # Elsewhere only mapping symbols show that it is code, also after another function's literals.
    after_literals = vectors[among(vectors, data.end) & ~among(vectors, program.functions.start)]
    marked = distinct(goals[~is_code & ~data.holds(goals)], after_literals)
    stops = distinct(marked, program.functions.start, program.functions.end, contents.end)
    is_executable = np.array([each.executable for each in contents.sections], bool)
    for start in marked[is_executable[contents.section_at(marked)]].tolist():
        if len(contents.elf.marks.address) and not any(a <= start < b for a, b in bounds):
            bounds.append((start, stops.item(np.searchsorted(stops, start, side="right"))))
    return [Extent(start, end, True, SymbolName("", "anonymous")) for start, end in bounds]


def with_functions(extents: Extents, added: list[Extent]) -> Extents:
    """A function that held one of them ends where that starts."""
    starts = sorted(each.start for each in added)

    def shortened(row: Extent) -> Extent:
        following = bisect_right(starts, row.start)
        is_cut = row.code and following < len(starts) and starts[following] < row.end
        return replace(row, end=starts[following]) if is_cut else row

    rows = [*map(shortened, extents.rows), *added]
    return replace(extents, rows=sorted(rows, key=attrgetter("start")))


def _vectors(program: Program) -> Ints:
    """The positions of what the first words of an image may point at as Thumb code."""
    contents = program.contents
    first, end = contents.start[0], contents.end[0]
    words = contents.word_at(np.arange(first, min(end - 3, first + _VECTOR_BYTES), 4))
    positions = contents.position(words[words & 1 == 1] & ~1)
    return distinct(positions[positions >= 0])
