"""List inlined calls as a snapshot keeps them, with the functions that they are copies of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import Ints, ints
from sizer.model.columns import Column, column
from sizer.model.names import bare_name
from sizer.model.source import Function, InlinedCalls
from sizer.readers.dwarf import Sources
from sizer.readers.names import parse_without_module, without_hash


class _Names(NamedTuple):
    functions: list[Function]  # sorted
    of_call: Column  # an index into `functions`
    mangled: dict[str, str]  # as in `SourceMap`


def list_calls(
    sources: Sources,
    crates: Sequence[str],
    rows: Ints,
    *,
    written: Ints,
    host: Ints,
    size: Ints,
    renumbered: Ints,
) -> tuple[list[Function], InlinedCalls, dict[str, str]]:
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
    return names.functions, listed, names.mangled


def _names(sources: Sources, rows: Ints, crates: Sequence[str]) -> _Names:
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
    return _Names(
        functions=list(numbers),
        of_call=column(ints(numbers[function] for function in named)[generic][which]),
        mangled={name.mangled: bare_name(name.text) for name, _ in names if name.mangled},
    )
