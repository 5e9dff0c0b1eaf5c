"""Name the functions that inlined calls are copies of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import Ints, ints
from sizer.model.columns import Column, column
from sizer.model.names import bare_name
from sizer.model.source import Function
from sizer.readers.dwarf import Sources
from sizer.readers.names import parse_without_module, without_hash


class InlinedNames(NamedTuple):
    functions: list[Function]  # sorted
    of_call: Column  # an index into `functions`
    mangled: dict[str, str]  # as in `SourceMap`


def name_calls(sources: Sources, rows: Ints, crates: Sequence[str]) -> InlinedNames:
    """For these rows of `sources.calls`. `crates` are the owners of `sources.sources`."""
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
    return InlinedNames(
        functions=list(numbers),
        of_call=column(ints(numbers[function] for function in named)[generic][which]),
        mangled={name.mangled: bare_name(name.text) for name, _ in names if name.mangled},
    )
