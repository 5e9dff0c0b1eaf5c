"""What has been found to be the same in both builds, and the addresses that must still agree.

Whatever comes in twos has base first and head second.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from sizer.analysis.proof.code.side import Sides
from sizer.arch.listing import Role
from sizer.model.results import Difference
from sizer.model.snapshot import Kind

Two = tuple[int, int]


class Fault(NamedTuple):
    """Why two things are not known to be the same."""

    change: Difference
    address: int  # in head
    reason: str


@dataclass(eq=False, slots=True)
class Match:
    """A stretch of each build. They are the same if their operands agree."""

    start: Two
    end: Two
    items: Two | None = None  # if it pairs two whole items, which stay paired whatever differs
    operands: list["Operand"] = field(default_factory=list)
    fault: Fault | None = None
    # In a function that was relaxed: for each step of base, the steps of head that it may be.
    places: dict[int, tuple[int, ...]] | None = None
    is_code: bool = False
    is_derived: bool = False  # it was not guessed, but follows from another match or the header

    @property
    def shift(self) -> int:
        return self.start[1] - self.start[0]

    def maps(self, value: Two) -> bool:
        if self.places is not None:
            return value[1] in self.places.get(value[0], ())
        offset = value[0] - self.start[0]
        return value[1] - self.start[1] == offset and self.start[0] <= value[0] < self.end[0]


class Operand(NamedTuple):
    """A value in each build that is an address, or may be one."""

    owner: Match
    role: Role
    value: Two
    site: Two  # the instruction or the word that holds it
    step: int | None = None  # of head, if the value is left in a register
    is_access: bool = False  # the step loads or stores there


class Pairing:
    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.matches: dict[Match, None] = {}  # a set that keeps its order
        self.partner: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._covering: tuple[dict[int, list[Match]], ...] = (defaultdict(list), defaultdict(list))

    def add(self, match: Match) -> None:
        self.matches[match] = None
        if match.items:
            self.partner[0][match.items[0]], self.partner[1][match.items[1]] = match.items[::-1]
        for which, side in enumerate(self.sides):
            for index in side.items_in(match.start[which], match.end[which]):
                self._covering[which][index].append(match)

    def remove(self, match: Match) -> None:
        del self.matches[match]
        for which, side in enumerate(self.sides):
            for index in side.items_in(match.start[which], match.end[which]):
                self._covering[which][index].remove(match)

    def covering(self, which: int, index: int | None) -> list[Match]:
        """The matches that have a byte of this item, in base (0) or in head (1)."""
        return [] if index is None else self._covering[which].get(index, [])

    def match_of(self, value: Two) -> Match | None:
        """The match by which these two addresses are the same place."""
        base = self.sides[0]
        index = base.item_at(value[0])
        if index is not None and base.items[index].kind == Kind.CODE:
            code_bit = value[0] & value[1] & base.architecture.code_bit
            value = value[0] - code_bit, value[1] - code_bit
        return next((match for match in self.covering(0, index) if match.maps(value)), None)

    def gaps(self, which: int, index: int) -> list[Two]:
        """The starts and ends of what no match covers of an item."""
        side = self.sides[which]
        at, end = side.items[index].address, side.end_of(index)
        found = []
        for first, last in sorted(
            (m.start[which], m.end[which]) for m in self.covering(which, index)
        ):
            if first > at:
                found.append((at, first))
            at = max(at, last)
        return [*found, (at, end)] if at < end else found
