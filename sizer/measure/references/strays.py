"""Find the user of an object that nothing seems to refer to.

Compilers fold a loop's first step into a table's address, so the code holds `table - 12`, which
lies in whatever the linker put before the table, or `table + 4`.
"""

import numpy as np

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.text import text_length
from sizer.model.arrays import Ints, Ranges, among, distinct, firsts
from sizer.model.contents import Contents

_FURTHEST_BEFORE = 256
_FURTHEST_INSIDE = 32


def retarget(
    contents: Contents,
    extents: Extents,
    target: Ints,
    used: Ints,
    pointer_site: Ints,
    pointed: Ints,
) -> Ints:
    """Correct the targets of references from code to data.

    `used` is where the code first reads through each, as far as is known.
    """
    tables = _tables_after_text(contents, extents, distinct(target, pointed), pointer_site)
    edges = (contents.start, extents.ranges.start, extents.data_marks, extents.jump_tables)
    starts = distinct(*edges, extents.constants, tables)
    everything = distinct(target, pointed)
    next_target = np.append(everything, 1 << 62)[np.searchsorted(everything, starts)]
    end = np.minimum(np.append(starts[1:], 1 << 62), contents.end[contents.section_at(starts)])
    is_data = (starts < len(contents.data)) & ~extents.functions.holds(starts)
    is_data &= ~among(starts, contents.start) | among(starts, extents.ranges.start)
    strays = Ranges(starts, end).only(is_data & (next_target >= end))
    result = target.copy()

    # With no symbol to say how far it reaches, an object would lose the bytes before the target.
    late = among(starts, tables) & (next_target < np.minimum(end, starts + _FURTHEST_INSIDE))
    for start, inside in zip(starts[late].tolist(), next_target[late].tolist(), strict=True):
        result[target == inside] = start
    if not len(strays):
        return result

    read = strays.find(used)
    result[read >= 0] = strays.start[read[read >= 0]]
    left = np.delete(strays.start, read[read >= 0])
    loose = distinct(
        target[(read < 0) & ~among(target, starts) & ~among(target, distinct(pointed))]
    )
    if not len(left) or not len(loose):
        return result
    following = np.minimum(np.searchsorted(left, loose), len(left) - 1)
    stray = left[following]
    near = (stray > loose) & (stray - loose <= _FURTHEST_BEFORE)
    # Fields of variables are referred to all the time; only constants are read with a bias.
    read_only = np.array([not s.writable or "rodata" in s.name for s in contents.sections], bool)
    near &= read_only[contents.section_at(stray)] & firsts(following[::-1])[::-1]
    moved = among(target, loose[near])
    result[moved] = stray[near][np.searchsorted(loose[near], target[moved])]
    return result


def _tables_after_text(
    contents: Contents, extents: Extents, targets: Ints, pointer_site: Ints
) -> Ints:
    """Where no symbol says so, an object still starts at a pointer that follows a string."""
    site = pointer_site[~extents.ranges.holds(pointer_site) & ~among(pointer_site, targets)]
    if not len(targets):
        return site[:0]
    before = np.searchsorted(targets, site) - 1
    site, text = (
        site[firsts(before) & (before >= 0)],
        targets[before[firsts(before) & (before >= 0)]],
    )
    follows = [
        (length := text_length(contents.data, start, end)) >= 4
        and not contents.data[start + length : end].strip(b"\0")
        and end - start - length <= contents.word_size
        for start, end in zip(text.tolist(), site.tolist(), strict=True)
    ]
    return site[np.flatnonzero(np.array(follows, bool) & ~among(text, pointer_site))]
