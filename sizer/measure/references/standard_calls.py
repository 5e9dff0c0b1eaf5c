"""List the calls into Rust's standard library that the project makes and the compiler inlined."""

import numpy as np

from sizer.model.arrays import Ints, ints
from sizer.model.columns import column
from sizer.model.names import bare_name
from sizer.model.origin import is_users
from sizer.model.source import Function, InlinedCalls, StandardCalls
from sizer.readers.dwarf import Sources
from sizer.readers.names import parse_without_module


def standard_calls(sources: Sources, host: Ints, size: Ints, renumbered: Ints) -> StandardCalls:
    """`host`, `size` and `renumbered` have an entry for each of `sources.calls`."""
    calls = sources.calls
    in_project = np.array([is_users(file) for file in sources.files.rows], bool)
    held = calls.parent >= 0
    own_size = size - np.bincount(calls.parent[held], size[held], len(size)).astype(np.int64)
    rows = np.flatnonzero(calls.is_standard & in_project[calls.file] & (own_size > 0))

    declared, first, which = np.unique(calls.declared[rows], return_index=True, return_inverse=True)
    modules = (sources.sources[source].module for source in calls.source[rows[first]].tolist())
    named = [
        Function(bare_name(parse_without_module(symbol).text), module.partition("::")[0])
        for symbol, module in zip(sources.symbols(declared), modules, strict=True)
    ]
    numbers = {function: number for number, function in enumerate(sorted(set(named)))}
    listed = InlinedCalls(
        function=column(ints(numbers[function] for function in named)[which]),
        host=column(host[rows]),
        size=column(own_size[rows]),
        parent=column(renumbered[calls.parent[rows]]),
        file=column(calls.file[rows]),
        line=column(np.maximum(calls.line[rows], 0)),
    )
    return StandardCalls(list(numbers), listed)
