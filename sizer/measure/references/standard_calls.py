"""List the calls into Rust's standard library that the project makes and the compiler inlined."""

import numpy as np

from sizer.measure.references.inlined_names import name_calls
from sizer.model.arrays import Ints
from sizer.model.columns import column
from sizer.model.origin import is_users
from sizer.model.source import InlinedCalls, StandardCalls
from sizer.readers.dwarf import Sources


def standard_calls(sources: Sources, host: Ints, size: Ints, renumbered: Ints) -> StandardCalls:
    """`host`, `size` and `renumbered` have an entry for each of `sources.calls`."""
    calls = sources.calls
    in_project = np.array([is_users(file) for file in sources.files.rows], bool)
    held = calls.parent >= 0
    own_size = size - np.bincount(calls.parent[held], size[held], len(size)).astype(np.int64)
    rows = np.flatnonzero(calls.is_standard & in_project[calls.file] & (own_size > 0))

    names = name_calls(sources, rows, [each.module.partition("::")[0] for each in sources.sources])
    listed = InlinedCalls(
        function=names.of_call,
        host=column(host[rows]),
        size=column(own_size[rows]),
        parent=column(renumbered[calls.parent[rows]]),
        file=column(calls.file[rows]),
        line=column(np.maximum(calls.line[rows], 0)),
    )
    return StandardCalls(names.functions, listed)
