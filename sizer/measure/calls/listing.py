"""All instructions as one table, with outlined code put back where it was cut out.

An outlined piece may hold its caller's prologue, or load the pointer that its caller goes on to
call. With a copy of it in each caller, no later step needs to know of outlining.
"""

from bisect import bisect_left
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from sizer.arch.frames import (
    CALL,
    CALL_REGISTER,
    JUMP,
    JUMP_REGISTER,
    NEXT,
    RESUME,
    RETURN,
    STOP,
    SWITCH,
    Instructions,
)
from sizer.arch.scan import Program
from sizer.model.arrays import Flags, Ints, expand, stable_order

Rows = NDArray[np.int32]  # a large image has a million, so they are kept narrow
NO_ROW = -1
_ROUNDS = 3  # outlined code can be outlined again


class Listing(Struct, frozen=True, kw_only=True, dict=True):
    """The columns are those of `Instructions`. Function n has the rows `first[n]` to `end[n]`."""

    decoded: Instructions
    origin: Rows  # the row in `decoded`
    host: Rows  # the row in `decoded` that it stands for: for a copy, the call of the piece
    flow: NDArray[np.uint8]
    conditional: Flags
    grows: NDArray[np.int32]
    writes: NDArray[np.uint32]
    goal: Rows  # the row that a CALL or a JUMP leads to, or NO_ROW
    first: Ints
    end: Ints

    def functions_at(self, rows: Ints | Rows) -> Ints:
        return self._function[rows].astype(np.int64)

    def function_at(self, row: int) -> int:
        return self._function.item(row)

    def rows_at(self, position: Ints) -> Ints:
        """The row of the instruction at each position, or NO_ROW."""
        decoded = _rows_at(self.decoded.site, position)
        return np.where(decoded < 0, NO_ROW, np.searchsorted(self.host, decoded.astype(np.int32)))

    def writing(self, register: int) -> Flags:
        flags: Flags = self.writes & np.uint32(1 << register) != 0
        return flags

    def last_writer(self, register: int, start: int, end: int) -> int:
        """The last row from `start` and before `end` that writes the register, or NO_ROW."""
        if register not in self._writers:
            self._writers[register] = np.flatnonzero(self.writing(register)).astype(np.int32).data
        rows = self._writers[register]
        earlier = bisect_left(rows, end)
        return rows[earlier - 1] if earlier and rows[earlier - 1] >= start else NO_ROW

    @cached_property
    def _writers(self) -> dict[int, memoryview]:
        return {}

    @cached_property
    def _function(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.first), dtype=np.int32), self.end - self.first)

    @cached_property
    def is_first(self) -> Flags:
        """It has one more entry, False, which NO_ROW finds."""
        flags = np.zeros(len(self.flow) + 1, bool)
        flags[self.first[self.first < self.end]] = True
        return flags

    @cached_property
    def jumps(self) -> Ints:
        return np.flatnonzero(self.flow == JUMP)

    @cached_property
    def calls(self) -> Ints:
        return np.flatnonzero(self.flow == CALL)

    @cached_property
    def leaving_jumps(self) -> Ints:
        """The jumps to another function, or to the function's own start."""
        own, goal = self.functions_at(self.jumps), self.goal[self.jumps]
        return self.jumps[(goal <= self.first[own]) | (goal >= self.end[own])]

    @cached_property
    def goes_on(self) -> Flags:
        """Whether the next row can follow: not after a call that never returns."""
        goes_on = (self.flow < JUMP) | self.conditional
        calls = self.calls[self.is_first[self.goal[self.calls]] & ~self.conditional[self.calls]]
        goes_on[calls] = self.may_return[self.functions_at(self.goal[calls])]
        return goes_on

    @cached_property
    def may_return(self) -> Flags:
        returns = np.zeros(len(self.first), bool)
        exits = np.flatnonzero(self.flow >= JUMP_REGISTER)
        exits = exits[np.isin(self.flow[exits], (JUMP_REGISTER, RETURN, RESUME))]
        returns[self.functions_at(exits)] = True
        last = self.end - 1
        returns |= (self.flow[last] == NEXT) | self.conditional[last] | (self.first == self.end)
        jumper, goal = self.functions_at(self.leaving_jumps), self.goal[self.leaving_jumps]
        returns[jumper[(goal == NO_ROW) | (self.functions_at(goal) != jumper)]] = True
        return returns


class Links:
    """Pairs of rows, to be looked up by the first."""

    def __init__(self, key: Ints, value: Ints) -> None:
        order = stable_order(key)
        self.key, self.value = key[order], value[order]
        self._value = self.value.data
        # For each row, how many keys are smaller.
        runs = np.diff(self.key, prepend=-1, append=self.key[-1:] + 1)
        self._counts = np.repeat(np.arange(len(runs), dtype=np.int32), runs).data

    def of(self, row: int) -> list[int]:
        if row >= len(self._counts) - 1:
            return []
        return self._value[self._counts[row] : self._counts[row + 1]].tolist()


def make_listing(program: Program, decoded: Instructions) -> Listing:
    site = decoded.site
    direct = np.flatnonzero((decoded.flow == CALL) | (decoded.flow == JUMP))
    row_at = np.full(site[-1] + 2, NO_ROW, np.int32)  # by position; the last stands for all others
    row_at[site] = np.arange(len(site))
    goal = np.full(len(site), NO_ROW, np.int32)
    goal[direct] = row_at[
        program.contents.position(decoded.target[direct]).clip(-1, len(row_at) - 1)
    ]
    rows = np.arange(len(site), dtype=np.int32)
    listing = Listing(
        decoded=decoded,
        origin=rows,
        host=rows,
        flow=decoded.flow,
        conditional=decoded.conditional,
        grows=decoded.grows,
        writes=decoded.writes,
        goal=goal,
        first=np.searchsorted(site, program.functions.start),
        end=np.searchsorted(site, program.functions.end),
    )
    for _ in range(_ROUNDS if program.outlined.any() else 0):
        users = _users_of_pieces(listing, program.outlined)
        if not len(users):
            break
        listing = _with_copies(listing, users)
    if program.outlined.any():
        _blank_spent_pieces(listing, program.outlined)
    return listing


def _blank_spent_pieces(listing: Listing, outlined: Flags) -> None:
    """A piece that lives on only in its copies must not pass for a caller of anything."""
    is_used = np.zeros(len(outlined), bool)
    is_used[listing.functions_at(listing.goal[listing.goal != NO_ROW])] = True
    spent = np.flatnonzero(outlined & ~is_used)
    rows = expand(listing.first[spent], (listing.end - listing.first)[spent])
    listing.flow[rows], listing.goal[rows] = STOP, NO_ROW
    listing.grows[rows] = listing.writes[rows] = 0


def _rows_at(site: Ints, position: Ints) -> Ints:
    row = np.minimum(np.searchsorted(site, position), len(site) - 1)
    return np.where(site[row] == position, row, NO_ROW)


def _users_of_pieces(listing: Listing, outlined: Flags) -> Ints:
    """The calls and jumps, always taken, to pieces that run straight to one way out."""
    transfers = np.flatnonzero(listing.flow >= JUMP)
    count = np.bincount(listing.functions_at(transfers), minlength=len(outlined))
    last = listing.end - 1
    ends_in_call = np.isin(listing.flow[last], (CALL, CALL_REGISTER))
    is_straight = outlined & (count == ~ends_in_call) & (listing.first < listing.end)
    is_straight &= (listing.flow[last] >= JUMP) | ends_in_call
    is_straight &= (listing.flow[last] != SWITCH) & ~listing.conditional[last]
    starts_piece = np.zeros(len(listing.flow) + 1, bool)
    starts_piece[listing.first[is_straight]] = True
    return np.flatnonzero(starts_piece[listing.goal] & ~listing.conditional)


def _with_copies(listing: Listing, users: Ints) -> Listing:
    piece = listing.functions_at(listing.goal[users])
    length = (listing.end - listing.first)[piece]
    # These arrays are large, so they are worked on in place.
    moved_to = np.ones(len(listing.flow) + 1, np.int64)
    moved_to[0], moved_to[users + 1] = 0, 1 + length
    np.cumsum(moved_to, out=moved_to)
    copies = expand(moved_to[users] + 1, length)
    source = np.ones(moved_to[-1], np.int64)
    source[0] = source[copies] = 0
    np.cumsum(source, out=source)
    host = listing.host[source]
    source[copies] = expand(listing.first[piece], length)

    flow, writes = listing.flow[source], listing.writes[source]
    call, last = moved_to[users], moved_to[users] + length
    # The return of a piece that was called leads on, and its tail call becomes a call.
    called = last[flow[call] == CALL]
    as_called = np.arange(256, dtype=np.uint8)
    as_called[[RETURN, JUMP, JUMP_REGISTER]] = NEXT, CALL, CALL_REGISTER
    flow[called] = as_called[flow[called]]
    calls_on = (flow[call] == CALL) & (flow[last] != NEXT)
    writes[last[calls_on]] |= writes[call[calls_on]]
    flow[call], writes[call] = NEXT, 0
    goal = listing.goal[source]
    goal[call] = NO_ROW
    transfers = np.flatnonzero(goal != NO_ROW)
    goal[transfers] = moved_to[goal[transfers]]
    return replace(
        listing,
        origin=listing.origin[source],
        host=host,
        flow=flow,
        conditional=listing.conditional[source],
        grows=listing.grows[source],
        writes=writes,
        goal=goal,
        first=moved_to[listing.first],
        end=moved_to[listing.end],
    )
