"""Which object file a symbol came from, as far as the symbol table tells.

Local symbols follow the STT_FILE symbol of their object. A global one belongs to the same object
as the labels inside it, or as the local symbols that it refers to: no other object could.
"""

import numpy as np

from sizer.attribution.links import Links
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pieces import Pieces


def object_files(memory: Memory, pieces: Pieces, links: Links, wanted: Flags) -> dict[int, str]:
    """Map the wanted pieces to the names of their files, where known."""
    local = memory.elf.local
    file = np.full(len(wanted), -1)
    position = memory.position_in(local.section, local.address)
    piece = pieces.ranges.find(position)
    # A label at a function's end has the next one's address, so those inside come first.
    inside: Ints = np.flatnonzero((piece >= 0) & (position > pieces.ranges.start[piece]))
    at_start = np.flatnonzero(
        (piece >= 0) & (position == pieces.ranges.start[piece]) & local.starts
    )
    for rows in (inside, at_start):
        file[piece[rows]] = local.file[rows]

    is_local = np.zeros(len(wanted), bool)
    # Merged constants and symbols made local by the linker are reached from other objects too.
    is_local[piece[at_start[local.private[at_start]]]] = True
    rows = np.flatnonzero((wanted & (file < 0))[links.source] & is_local[links.target])
    lowest, highest = np.full(len(wanted), len(local.names)), np.full(len(wanted), -1)
    np.minimum.at(lowest, links.source[rows], file[links.target[rows]])
    np.maximum.at(highest, links.source[rows], file[links.target[rows]])
    file = np.where(lowest == highest, highest, file)
    return {n: local.names[file[n]] for n in np.flatnonzero(wanted & (file >= 0)).tolist()}
