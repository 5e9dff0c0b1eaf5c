"""Name the functions that were inlined, and the one that makes each reference.

Under link-time optimisation one symbol, such as a task's `poll`, can hold most of a program, so
its name alone does not say where to look.
"""

from typing import TYPE_CHECKING

import numpy as np

from sizer.attribution.claims import Claims, source_owner
from sizer.attribution.intervals import Ranges, distinct, firsts, ints
from sizer.attribution.links import Links
from sizer.attribution.memory import Ints
from sizer.model.names import bare_name
from sizer.model.snapshot import Frames, Graph
from sizer.readers.names import parse_name

if TYPE_CHECKING:
    from sizer.readers.dwarf import Sources


def find_frames(
    pieces: Ranges, links: Links, graph: Graph, code: Claims, sources: "Sources"
) -> Frames:
    """`code` gives the inlined function at each position, as `Sources.frame` numbers it."""
    used = distinct(code.owner[code.owner > 0])
    source = np.zeros(sources.frame.max(initial=0) + 1, np.int64)
    source[sources.frame] = sources.source
    crates = [source_owner(each).crate for each in sources.sources]
    named = [
        (bare_name(parse_name(symbol).text), crates[number])
        for symbol, number in zip(sources.symbols(used), source[used].tolist(), strict=True)
    ]
    functions = sorted({("", ""), *named})
    numbers = {function: number for number, function in enumerate(functions)}
    number = np.zeros_like(source)
    number[used] = [numbers[function] for function in named]
    by_name = Claims(code.start, code.end, number[code.owner])
    columns = _of_references(links, graph, by_name, len(functions)), *_inlined(pieces, by_name)
    return Frames(functions, *(column.tolist() for column in columns))


def _of_references(links: Links, graph: Graph, code: Claims, functions: int) -> Ints:
    """Of several sites, the first by name speaks for a reference. So the host's own code wins."""
    sites, site = np.unique(links.site, return_inverse=True)
    count = len(links.dependent)
    keys = (links.source * count + links.target) * functions + code.at(sites)[site]
    edge, function = np.divmod(distinct(keys), functions)
    first = firsts(edge)
    row = np.searchsorted(ints(graph.sources) * count + ints(graph.targets), edge[first])
    found = np.zeros(len(graph.sources), np.int64)
    found[row] = function[first]
    return found


def _inlined(pieces: Ranges, code: Claims) -> tuple[Ints, Ints, Ints]:
    """Each function with each piece that holds it, and the bytes that its ranges cover there."""
    host = pieces.find(code.start)
    rows = np.flatnonzero((code.owner > 0) & (host >= 0) & (code.end > code.start))
    rows = rows[np.lexsort((code.start[rows], code.owner[rows]))]
    function, host, start = code.owner[rows], host[rows], code.start[rows]
    end = np.minimum(code.end[rows], pieces.end[host])
    # A generic function can be inlined into itself. Shifted, each function's ranges lie apart.
    shift = function * (end.max(initial=0) + 1)
    covered = np.append(0, np.maximum.accumulate(end + shift)[:-1])[: len(rows)] - shift
    first = np.flatnonzero(firsts(function) | firsts(host))
    sizes = np.add.reduceat(np.maximum(end - np.maximum(start, covered), 0), first)
    return function[first], host[first], sizes
