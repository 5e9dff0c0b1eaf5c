"""Follow the stack pointer along every way through one function."""

from collections import Counter

import numpy as np
from msgspec import Struct, field

from sizer.arch.frames import (
    CALL,
    CALL_REGISTER,
    JUMP,
    JUMP_REGISTER,
    NEXT,
    NOT_UNDERSTOOD,
    RETURN,
    SWITCH,
)
from sizer.arch.listing import signed
from sizer.measure.calls.listing import NO_ROW, Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source
from sizer.model.arrays import Flags
from sizer.model.calls import DoubtKind

_MOST_VISITS = 3  # of one row, each deeper than the last; more means that a loop pushes
_STEPS_PER_INSTRUCTION = 8  # in all: bounds the time that a damaged file can take


class Walk(Struct):
    """What is known of a function so far. A depth is the bytes under the stack pointer on entry."""

    function: int
    frame: int = 0
    exits: dict[int, int] = field(default_factory=dict)  # by row, the bytes held; see `Exits`
    doubts: dict[DoubtKind, int] = field(default_factory=dict)  # by kind, the first row
    new_stack: int | None = None  # the address that it last loads into the stack pointer

    depths: dict[int, int] = field(default_factory=dict)  # before each notable row
    visits: Counter[int] = field(default_factory=Counter)
    pending: list[tuple[int, int]] = field(default_factory=list)  # rows and depths
    after_calls: list[tuple[int, int]] = field(default_factory=list)
    returns_lowered: int | None = None  # a row that returns with something left on the stack
    is_unusual: bool = False  # it loads the stack pointer, or calls a place inside a function
    open_switch_depth: int | None = None  # at a jump whose cases are not known


class Walker:
    def __init__(self, machine: Machine, tracer: Tracer, cases: Links, runs_on: Flags) -> None:
        listing = self._listing = machine.listing
        self._machine, self._tracer, self._cases = machine, tracer, cases
        self._sets_sp = listing.writing(machine.frames.stack_pointer).tobytes()
        is_label = listing.is_first.copy()
        is_label[tracer.arrivals.key] = True
        is_last = np.append(listing.is_first[1:-1], True)
        notable = (listing.flow != NEXT) | (listing.grows != 0) | is_label[:-1] | is_last
        self._notable = (notable | np.frombuffer(self._sets_sp, bool)).tobytes()
        self._is_label, self._is_last = is_label.data, is_last.data
        self._runs_on = set((listing.end[runs_on] - 1).tolist())
        self._flow, self._grows, self._goal = (
            listing.flow.data,
            listing.grows.data,
            listing.goal.data,
        )
        self._goes_on, self._is_first = listing.goes_on.data, listing.is_first.data
        self._allowance = 1000 + _STEPS_PER_INSTRUCTION * len(listing.flow)

    def walk(self, function: int) -> Walk:
        first, end = int(self._listing.first[function]), int(self._listing.end[function])
        walk = Walk(function, pending=[(first, 0)])
        # Only where the stack pointer is set from a register can two ways meet at two depths.
        depths_can_differ = self._sets_sp.find(1, first, end) >= 0
        while walk.pending or walk.after_calls:
            if walk.pending:
                self._run(walk, *walk.pending.pop())
                continue
            row, depth = walk.after_calls.pop()
            # Otherwise another depth there shows that the call does not return.
            if row not in walk.depths or depths_can_differ:
                self._run(walk, row, depth)
        if walk.returns_lowered is not None and not walk.is_unusual:
            walk.doubts.setdefault(DoubtKind.DYNAMIC, walk.returns_lowered)
        self._walk_the_rest(walk, first, end)
        return walk

    def _walk_the_rest(self, walk: Walk, row: int, end: int) -> None:
        """What nothing leads to: landing pads, and the cases of tables that are not known."""
        depth = walk.frame if walk.open_switch_depth is None else walk.open_switch_depth
        while (row := self._notable.find(1, row, end)) >= 0:
            walk.pending = [(row, depth)]
            while walk.pending or walk.after_calls:
                self._run(walk, *(walk.pending or walk.after_calls).pop(), only_new=True)
            row += 1

    def _run(self, walk: Walk, row: int, depth: int, only_new: bool = False) -> None:
        while True:
            row = self._notable.find(1, row)
            if row in walk.depths:
                if only_new or walk.depths[row] >= depth:
                    return
                walk.visits[row] += self._is_label[row]
                if walk.visits[row] >= _MOST_VISITS:
                    walk.doubts.setdefault(DoubtKind.DYNAMIC, row)
                    return
            self._allowance -= 1
            if self._allowance < 0:
                walk.doubts.setdefault(DoubtKind.NOT_UNDERSTOOD, row)
                return
            walk.depths[row] = depth
            flow, after = self._flow[row], depth + self._grows[row]
            if self._sets_sp[row]:
                after = self._set_from_register(walk, row, depth)
            walk.frame = max(walk.frame, after)
            if flow != NEXT:
                self._transfer(walk, row, after)
            if flow < JUMP:
                depth = after
            if row in self._runs_on and not only_new:  # what nothing leads to there is padding
                walk.exits[~row] = max(walk.exits.get(~row, 0), depth)
            if not self._goes_on[row] or self._is_last[row]:
                return
            row += 1
            if flow in (CALL, CALL_REGISTER) and self._is_label[row]:
                walk.after_calls.append((row, depth))
                return

    def _transfer(self, walk: Walk, row: int, depth: int) -> None:
        flow, goal = self._flow[row], self._goal[row]
        is_own_start = goal == self._listing.first[walk.function]
        if flow == NOT_UNDERSTOOD:
            walk.doubts.setdefault(DoubtKind.NOT_UNDERSTOOD, row)
        elif flow == RETURN:
            if depth > 0 and not self._listing.decoded.spills_below:
                walk.returns_lowered = row
        elif goal != NO_ROW and (not self._is_first[goal] or (flow == JUMP and is_own_start)):
            walk.pending.append((goal, depth))
            walk.is_unusual |= flow == CALL
        elif flow <= JUMP_REGISTER:
            walk.exits[row] = max(walk.exits.get(row, 0), depth)
        if flow != JUMP:
            cases = self._cases.of(row)
            walk.pending += ((case, depth) for case in cases)
            if flow in (SWITCH, JUMP_REGISTER) and not cases and depth > 0:
                walk.open_switch_depth = max(walk.open_switch_depth or 0, depth)

    def _set_from_register(self, walk: Walk, row: int, depth: int) -> int:
        """The depth after a row that computes the stack pointer. Another stack starts at 0."""
        listing, machine = self._listing, self._machine
        operation = listing.decoded.operation(listing.origin[row], machine.frames.stack_pointer)
        depths = []
        for value in sorted(self._tracer.result(row, operation)):
            before = walk.depths.get(self._notable.find(1, value.at)) if value.is_on_stack else None
            if before is not None:
                depths.append(before - signed(value.offset & 0xFFFFFFFF, 32))
            elif value.is_on_stack or (value.source is Source.COMPUTED and not value.loads):
                # Start-up code computes its first stack pointer, and never returns to another.
                if walk.frame or self._returns(walk.function):
                    walk.doubts.setdefault(DoubtKind.DYNAMIC, row)
                depths.append(depth)
            elif value.source is not Source.LOCAL:
                walk.is_unusual = True
                walk.new_stack = value.offset & machine.memory.mask if value.is_number else None
        return max(depths, default=0)

    def _returns(self, function: int) -> bool:
        listing = self._listing
        return RETURN in listing.flow[listing.first[function] : listing.end[function]]
