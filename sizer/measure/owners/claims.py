"""Owners, and their claims on ranges of bytes."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.model.arrays import Flags, Ints, first_from
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Evidence


class Owner(NamedTuple):
    """The fields of a `Span` that say whose it is."""

    crate: str
    module: str
    file: str
    evidence: Evidence
    users: tuple[str, ...] = ()
    linked_as: str = ""


NOBODY = Owner(UNATTRIBUTED, UNATTRIBUTED, "", Evidence.NONE)
FILL = Owner(PADDING, PADDING, "", Evidence.PADDING)


class Owners:
    """Numbers owners, so that arrays can hold them. Number 0 is nobody."""

    def __init__(self) -> None:
        self.rows = [NOBODY]
        self._numbers = {NOBODY: 0}

    def number(self, owner: Owner) -> int:
        if owner not in self._numbers:
            self._numbers[owner] = len(self.rows)
            self.rows.append(owner)
        return self._numbers[owner]

    def are(self, *crates: str) -> Flags:
        """For each owner so far, whether it is one of these crates."""
        return np.array([row.crate in crates for row in self.rows], bool)


class Claims(Struct, frozen=True):
    """Ranges of positions and their owners. Where they overlap, the later one holds."""

    start: Ints
    end: Ints
    owner: Ints

    def at(self, points: Ints) -> Ints:
        """The owner in the last claim that covers each of these sorted positions; 0 if none does.

        Each claim is laid down as two blocks whose length is a power of two, and blocks are then
        halved level by level. That takes the same time however deeply claims are nested.
        """
        first, last = first_from(points, self.start), first_from(points, self.end)
        level = np.frexp(np.maximum(last - first, 0))[1] - 1
        best = np.zeros(len(points), np.int32)
        for power in range(int(level.max(initial=-1)), -1, -1):
            length = 1 << power
            best[length:] = np.maximum(best[length:], best[:-length])
            rows = np.flatnonzero(level == power)
            for start in (first[rows], last[rows] - length):
                np.maximum.at(best, start, (rows + 1).astype(np.int32))
        return np.append(0, self.owner)[best]
