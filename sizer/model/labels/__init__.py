"""Names as a person would say them: `task app::ota::update` for an executor's `poll`.

A label is for showing. Matching, and the `name` fields of JSON, use the name itself.
"""

import re
from functools import lru_cache

from sizer.model.labels.cxx import cxx_label
from sizer.model.labels.rust import rust_label
from sizer.model.labels.shortening import LONGEST_NAME, split_lead

_MAY_HAVE_A_LABEL = re.compile(r"[{<(\[]|__")


@lru_cache(maxsize=1 << 14)
def label_of(name: str, is_async: bool = False) -> str:
    """Return a readable form of a demangled name, or the name itself if it is plain enough.

    A symbol spells the body of an async function as a closure, so only DWARF can tell `is_async`.
    """
    if name.startswith(('"', "[")) or len(name) > LONGEST_NAME:
        return name
    if not _MAY_HAVE_A_LABEL.search(name):
        return name
    lead, symbol = split_lead(name)
    return lead + cxx_label(rust_label(symbol, is_async))
