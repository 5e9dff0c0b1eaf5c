"""The instances of Rust's generic functions, whose type arguments only DWARF spells out."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import among, ints
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import follow
from sizer.readers.dwarf.ranges import code_ranges
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.sources import Sources, origins


class Instance(NamedTuple):
    name: str  # without its path, such as `poll<app::Blink>`
    symbol: str  # mangled
    code: list[range]  # its addresses, wherever it is inlined too


@damage_reported()
def instances_of(sources: Sources, names: Iterable[str]) -> list[Instance]:
    entries, column = sources.entries, sources.entries.columns[dw.DW_AT_name]
    # Reading every name would be slow, so the string table is searched first.
    pattern = b"(?:%b)[<\0]" % "|".join(names).encode()
    places = ints(found.start() for found in re.finditer(pattern, entries.sections.strings))
    is_named = (column.form == dw.DW_FORM_strp) & among(column.value, places)
    named = np.flatnonzero(is_named & (entries.tag == dw.DW_TAG_subprogram))

    declared, code = follow(origins(entries)), defaultdict(list)
    ranges = code_ranges(entries, np.flatnonzero(among(declared, named)))
    for entry, start, end in zip(*(each.tolist() for each in ranges), strict=True):
        code[declared.item(entry)].append(range(start, end))
    texts = entries.texts(named, dw.DW_AT_name)
    return [
        Instance(name, symbol, code[entry])
        for entry, name, symbol in zip(named.tolist(), texts, sources.symbols(named), strict=True)
    ]
