"""Find the user of an array of variables that nothing seems to refer to.

A loop over an array may start one element early and step before each use. The code then holds an
address inside whatever the linker put before the array. Every embassy task's pool is walked so.
"""

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Ints, among, distinct
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind

_MOST_ELEMENTS = 16
_SMALLEST_ELEMENT = 16


def items_meant(items: ItemTable, sites: Sites) -> Ints:
    """For each site, the item that it refers to, or -1."""
    start, end = items.ranges.start, items.ranges.end
    target = items.ranges.find(sites.target)
    is_unused = np.bincount(target[target >= 0], minlength=len(start)) == 0
    rows = np.flatnonzero((sites.kind == ReferenceKind.ADDRESS) & (target >= 0))
    inside_variable = items.of_kind(Kind.VARIABLE)[target[rows]] & ~among(sites.held[rows], start)
    rows = rows[inside_variable]
    candidates = distinct(sites.held[rows])

    arrays = np.flatnonzero(is_unused & items.of_kind(Kind.VARIABLE))
    for count in range(1, _MOST_ELEMENTS + 1):
        element, rest = np.divmod(end[arrays] - start[arrays], count)
        early = start[arrays] - element
        found = (rest == 0) & (element >= _SMALLEST_ELEMENT) & among(early, candidates)
        for array, position in zip(arrays[found].tolist(), early[found].tolist(), strict=True):
            target[rows[sites.held[rows] == position]] = array
        arrays = arrays[~found]
    return target
