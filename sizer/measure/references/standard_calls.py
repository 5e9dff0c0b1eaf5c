"""List the calls into Rust's standard library that the project makes and the compiler inlined."""

import numpy as np

from sizer.measure.references.inlined_calls import list_calls
from sizer.model.arrays import Ints
from sizer.model.origin import is_users
from sizer.model.source import StandardCalls
from sizer.readers.dwarf import Sources


def standard_calls(sources: Sources, host: Ints, size: Ints, renumbered: Ints) -> StandardCalls:
    """`host`, `size` and `renumbered` have an entry for each of `sources.calls`."""
    calls = sources.calls
    in_project = np.array([is_users(file) for file in sources.files.rows], bool)
    held = calls.parent >= 0
    own_size = size - np.bincount(calls.parent[held], size[held], len(size)).astype(np.int64)
    rows = np.flatnonzero(calls.is_standard & in_project[calls.file] & (own_size > 0))

    crates = [each.module.partition("::")[0] for each in sources.sources]
    functions, listed, _ = list_calls(
        sources, crates, rows, written=rows, host=host, size=own_size, renumbered=renumbered
    )
    return StandardCalls(functions, listed)
