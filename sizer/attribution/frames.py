"""Name the inlined function that makes each reference.

Under link-time optimisation one symbol, such as a task's `poll`, can hold most of a program, so
its name alone does not say where to look.
"""

from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from sizer.attribution.claims import Claims
from sizer.attribution.intervals import distinct, firsts, ints
from sizer.attribution.links import Links
from sizer.model.names import bare_name
from sizer.model.snapshot import Graph
from sizer.readers.names import parse_name

if TYPE_CHECKING:
    from sizer.readers.dwarf import Sources


def with_frames(graph: Graph, links: Links, frames: Claims, sources: "Sources") -> Graph:
    """`frames` gives the inlined function at each position, as `Sources.frame` numbers it."""
    sites, site = np.unique(links.site, return_inverse=True)
    frame = frames.at(sites)[site]
    used = distinct(frame[frame > 0])
    named = [bare_name(parse_name(symbol).text) for symbol in sources.symbols(used)]
    names = sorted({"", *named})
    numbers = {name: number for number, name in enumerate(names)}
    number = np.zeros(frame.max(initial=0) + 1, np.int64)
    number[used] = [numbers[name] for name in named]

    # Of several sites, the first by name speaks for the reference: "", the function's own, wins.
    count = len(links.dependent)
    keys = (links.source * count + links.target) * len(names) + number[frame]
    edge, name = np.divmod(distinct(keys), len(names))
    first = firsts(edge)
    row = np.searchsorted(ints(graph.sources) * count + ints(graph.targets), edge[first])
    frame_of = np.zeros(len(graph.sources), np.int64)
    frame_of[row] = name[first]
    return replace(graph, frames=frame_of.tolist(), frame_names=names)
