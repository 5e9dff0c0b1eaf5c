"""Named constants that a linker merged with equal ones that had no name."""

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.references.graph import References
from sizer.model.arrays import Flags
from sizer.model.contents import Contents
from sizer.model.snapshot import Kind

_POOLED_SIZES = (4, 8, 16, 32)  # those of .rodata.cst4 and its like


def mergeable_constants(contents: Contents, items: ItemTable, references: References) -> Flags:
    """Rust statics that the linker may have pooled: read-only, of a pool's size, and no pointer."""
    start, end = items.ranges.start, items.ranges.end
    found: Flags = np.isin(end - start, _POOLED_SIZES) & ~references.dependent
    found &= ~items.of_kind(Kind.CODE) & (end <= len(contents.data))
    found[references.source] = False
    for item, slot in zip(np.flatnonzero(found), contents.section_at(start[found]), strict=True):
        extent, data = items.extent[item], contents.data[start[item] : end[item]]
        # esp-hal places the pools in .data, where only text is plainly constant.
        is_text = data.isascii() and data.decode().isprintable()
        is_constant = is_text or not contents.sections[slot].writable
        found[item] = bool(extent and extent.name.role == "rust") and is_constant
    return found
