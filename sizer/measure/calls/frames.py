"""Each function's frame, and how much of it is held at each call.

Most functions lower the stack pointer in one straight run and by constants. Those are settled all
at once here, and only the others are walked.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.arch.frames import (
    CALL,
    CALL_REGISTER,
    JUMP,
    JUMP_REGISTER,
    NEXT,
    NOT_UNDERSTOOD,
    RETURN,
    Operator,
)
from sizer.measure.calls.listing import NO_ROW, Links, Listing
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.walk import Walker
from sizer.model.arrays import Flags, Ints, among, distinct, firsts, ints
from sizer.model.calls import DoubtKind

_LONGEST_SAVING_ROUTINE = 64


class Exits(NamedTuple):
    """Where functions call or leave for others. `~row` says that the row runs on into the next."""

    function: Ints
    row: Ints
    held: Ints


class FoundFrames(Struct, frozen=True):
    frames: Ints
    exits: Exits
    doubts: list[tuple[int, DoubtKind, int]]  # function, kind, row
    new_stacks: dict[int, int]  # by function, the address that it last loads into sp


def settle_saving_calls(machine: Machine) -> Ints:
    """Turn each call of a routine such as __riscv_save_4 into the push that it stands for.

    Returns those that go deeper for a moment than where they end.
    """
    listing = machine.listing
    rows = np.flatnonzero(listing.flow == CALL)
    rows = rows[among(listing.origin[rows].astype(np.int64), listing.decoded.saving_calls)]
    rows = rows[listing.goal[rows] != NO_ROW]
    deeper = [ints(())]
    for routine in distinct(listing.goal[rows]).tolist():
        if pushed := _pushed_by(machine, routine):
            callers = rows[listing.goal[rows] == routine]
            listing.flow[callers], listing.grows[callers] = NEXT, pushed[0]
            deeper += [callers] if pushed[1] > pushed[0] else []
    return np.concatenate(deeper)


def _pushed_by(machine: Machine, row: int) -> tuple[int, int] | None:
    """What a routine without branches leaves on the stack, and the most that it takes."""
    listing, sp = machine.listing, machine.frames.stack_pointer
    numbers: dict[int, int] = {}
    depth = deepest = 0
    for _ in range(_LONGEST_SAVING_ROUTINE):
        if not 0 <= row < len(listing.flow) or listing.conditional[row]:
            break
        flow, register = listing.flow[row], int(listing.writes[row]).bit_length() - 1
        depth += int(listing.grows[row])
        if flow == RETURN:
            return depth, deepest
        if flow == NEXT and register > 0:
            made = listing.decoded.operation(listing.origin[row], register)
            if register != sp:
                numbers.pop(register, None)
                numbers |= {register: made.constant} if made.operator is Operator.NUMBER else {}
            elif (made.operator, made.first) == (
                Operator.DIFFERENCE,
                sp,
            ) and made.second in numbers:
                depth += numbers[made.second]
            else:
                break
        elif flow not in (NEXT, JUMP):
            break
        deepest = max(deepest, depth)
        row = int(listing.goal[row]) if flow == JUMP else row + 1
    return None


def find_frames(machine: Machine, tracer: Tracer, cases: Links) -> FoundFrames:
    listing = machine.listing
    runs_on = _runs_on(machine, tracer.arrivals)
    plain = _Plain(machine, tracer.arrivals, cases, runs_on)
    walker = Walker(machine, tracer, cases, runs_on)
    frames = plain.frames
    doubts: list[tuple[int, DoubtKind, int]] = []
    new_stacks: dict[int, int] = {}
    walked: list[tuple[int, int, int]] = []
    for function in np.flatnonzero(plain.is_irregular).tolist():
        walk = walker.walk(function)
        frames[function] = walk.frame
        new_stacks |= {} if walk.new_stack is None else {function: walk.new_stack}
        walked += ((function, row, held) for row, held in walk.exits.items())
        doubts += ((function, kind, row) for kind, row in walk.doubts.items())
    empty = np.flatnonzero(listing.first == listing.end)
    doubts += ((function, DoubtKind.NOT_UNDERSTOOD, NO_ROW) for function in empty.tolist())
    keep = ~plain.is_irregular[plain.exits.function]
    columns = zip(plain.exits, np.array(walked, np.int64).reshape(-1, 3).T, strict=True)
    return FoundFrames(
        frames, Exits(*(np.append(a[keep], b) for a, b in columns)), doubts, new_stacks
    )


def _runs_on(machine: Machine, arrivals: Links) -> Flags:
    """For each function, whether its last instruction leads into the next function."""
    listing, functions = machine.listing, machine.program.functions
    last = np.maximum(listing.end - 1, 0)
    is_label = np.array([not each.sized or each.runs_on for each in machine.extents])

    def is_call(rows: Ints) -> Flags:
        return np.isin(listing.flow[rows], (CALL, CALL_REGISTER)) & ~listing.conditional[rows]

    # A compiler ends a function with a call only if it does not return, and may pad it with a nop.
    leads_on = listing.goes_on[last] & (is_label | ~is_call(last))
    is_reached = listing.goes_on[last - 1] & (is_label | ~is_call(last - 1))
    is_reached |= (last == listing.first) | among(last, arrivals.key)
    site = listing.decoded.site[listing.host[last]]
    touches = np.append(functions.start[1:] - site[:-1] <= 8, False)
    runs_on: Flags = leads_on & is_reached & touches & (listing.first < listing.end)
    return runs_on


class _Plain:
    """The frames and exits that hold for each function that is not irregular."""

    def __init__(self, machine: Machine, arrivals: Links, cases: Links, runs_on: Flags) -> None:
        listing = self._listing = machine.listing
        self.is_irregular = runs_on.copy()
        # A run is code that is entered only at its start, and left only at its end or by a call.
        starts_run = listing.is_first[:-1].copy()
        starts_run[1:] |= listing.flow[:-1] >= JUMP
        starts_run[arrivals.key] = True
        self._runs = np.flatnonzero(starts_run)
        self._moves = np.flatnonzero(listing.grows)
        self._sums = np.append(0, np.cumsum(listing.grows[self._moves], dtype=np.int64))

        self.frames = np.zeros(len(listing.first), np.int64)
        self._prologue = listing.end.copy()  # the row of each function's first push
        self._find_prologues(arrivals)
        moves_sp = listing.writing(machine.frames.stack_pointer)
        self._mark(np.flatnonzero(moves_sp | (listing.flow == NOT_UNDERSTOOD)))
        self._mark(cases.key[listing.functions_at(cases.key) != listing.functions_at(cases.value)])
        self.exits = self._find_exits()

    def _mark(self, rows: Ints) -> None:
        self.is_irregular[self._listing.functions_at(rows)] = True

    def _run_of(self, rows: Ints) -> Ints:
        return self._runs[np.searchsorted(self._runs, rows, "right") - 1]

    def _grown(self, first: Ints, last: Ints) -> Ints:
        moves, sums = self._moves, self._sums
        grown: Ints = (
            sums[np.searchsorted(moves, last, "right")] - sums[np.searchsorted(moves, first)]
        )
        return grown

    def _find_prologues(self, arrivals: Links) -> None:
        listing = self._listing
        pushes = self._moves[listing.grows[self._moves] > 0]
        function = listing.functions_at(pushes)
        np.add.at(self.frames, function, listing.grows[pushes])
        first, last = pushes[firsts(function)], pushes[firsts(function[::-1])[::-1]]
        function = function[firsts(function)]
        self._prologue[function] = first
        is_one_run = self._run_of(first) == self._run_of(last)
        self._mark(first[~is_one_run | (self._grown(first, last) != self.frames[function])])
        self._mark(pushes[listing.conditional[pushes]])
        # A jump back to before the prologue may run it again.
        backward = arrivals.value >= arrivals.key
        jump, goal = arrivals.value[backward], arrivals.key[backward]
        prologue = self._prologue[listing.functions_at(jump)]
        self._mark(jump[(jump >= prologue) & (goal <= prologue)])

    def _find_exits(self) -> Exits:
        listing: Listing = self._listing
        calls = np.flatnonzero((listing.flow == CALL) | (listing.flow == CALL_REGISTER))
        goal = listing.goal[listing.leaving_jumps]
        is_loop = goal == listing.first[listing.functions_at(listing.leaving_jumps)]
        jumps = np.append(
            listing.leaving_jumps[~is_loop], np.flatnonzero(listing.flow == JUMP_REGISTER)
        )
        direct = np.append(listing.calls, listing.leaving_jumps)
        self._mark(
            direct[(listing.goal[direct] != NO_ROW) & ~listing.is_first[listing.goal[direct]]]
        )

        self._mark(jumps[self._held_after(jumps) > 0])
        # A function that releases less than it pushed may return with the stack still lowered.
        returns = np.flatnonzero(listing.flow == RETURN)
        function = listing.functions_at(returns)
        is_kept = self._grown(listing.first[function], listing.end[function] - 1) > 0
        self._mark(returns[is_kept & (not listing.decoded.spills_below)])

        callers = listing.functions_at(calls)
        held = np.where(calls < self._prologue[callers], 0, self.frames[callers])
        return Exits(
            np.append(callers, listing.functions_at(jumps)),
            np.append(calls, jumps),
            np.append(held, jumps * 0),
        )

    def _held_after(self, rows: Ints) -> Ints:
        """At most how much is on the stack once each row has run."""
        function, run = self._listing.functions_at(rows), self._run_of(rows)
        before = np.where(run <= self._prologue[function], 0, self.frames[function])
        return before + self._grown(run, rows)
