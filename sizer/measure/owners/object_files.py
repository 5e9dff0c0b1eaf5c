"""Which object file a symbol came from, as far as the symbol table tells.

Local symbols follow the STT_FILE symbol of their object. A global one belongs to the same object
as the labels inside it, or as the local symbols that it refers to: no other object could.
"""

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.references.graph import References
from sizer.model.arrays import Flags, Ints
from sizer.model.contents import Contents


def object_files(
    contents: Contents, items: ItemTable, references: References, wanted: Flags
) -> dict[int, str]:
    """Map the wanted items to the names of their files, where known."""
    local = contents.elf.local
    file = np.full(len(wanted), -1)
    position = contents.position_in(local.section, local.address)
    item = items.ranges.find(position)
    # A label at a function's end has the next one's address, so those inside come first.
    inside: Ints = np.flatnonzero((item >= 0) & (position > items.ranges.start[item]))
    at_start = np.flatnonzero((item >= 0) & (position == items.ranges.start[item]) & local.starts)
    for rows in (inside, at_start):
        file[item[rows]] = local.file[rows]

    is_local = np.zeros(len(wanted), bool)
    # Merged constants and symbols made local by the linker are reached from other objects too.
    is_local[item[at_start[local.private[at_start]]]] = True
    rows = np.flatnonzero((wanted & (file < 0))[references.source] & is_local[references.target])
    lowest, highest = np.full(len(wanted), len(local.names)), np.full(len(wanted), -1)
    np.minimum.at(lowest, references.source[rows], file[references.target[rows]])
    np.maximum.at(highest, references.source[rows], file[references.target[rows]])
    file = np.where(lowest == highest, highest, file)
    return {n: local.names[file[n]] for n in np.flatnonzero(wanted & (file >= 0)).tolist()}
