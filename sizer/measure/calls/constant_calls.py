"""Calls that go through a register although their target is a constant.

Xtensa code makes every far call so, and Thumb code does it to save bytes. Such a call is a direct
one, and loading its target does not take the function's address.
"""

import numpy as np

from sizer.arch.frames import CALL, CALL_REGISTER, JUMP, JUMP_REGISTER, RETURN
from sizer.measure.calls.listing import NO_ROW
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source
from sizer.model.arrays import Ints, ints

_MOST_ROWS = 2000  # that one register is followed through


def settle_constant_calls(machine: Machine, tracer: Tracer) -> Ints:
    """Make them direct in the listing, and return their rows."""
    listing, rows, numbers = machine.listing, [], []
    for row in np.flatnonzero(
        (listing.flow == CALL_REGISTER) | (listing.flow == JUMP_REGISTER)
    ).tolist():
        value, *others = tracer.destination(row)
        if not others and value.source is Source.NUMBER and not value.loads:
            rows.append(row)
            numbers.append(value.offset & machine.code_mask)
    goal = listing.rows_at(machine.program.contents.position(ints(numbers)))
    settled, goal = ints(rows)[listing.is_first[goal]], goal[listing.is_first[goal]]
    listing.flow[settled] = np.where(listing.flow[settled] == CALL_REGISTER, CALL, JUMP)
    listing.goal[settled] = goal
    return settled


def is_only_called(machine: Machine, load: int, constant_calls: set[int]) -> bool:
    """Whether nothing but those calls uses the register that a row loads."""
    listing, decoded, frames = machine.listing, machine.listing.decoded, machine.frames
    register = int(listing.writes[load]).bit_length() - 1
    pending = [load + 1]
    seen: set[int] = set()
    while pending:
        row = pending.pop()
        if row in seen:
            continue
        if len(seen) == _MOST_ROWS or row == len(listing.flow) or listing.is_first[row]:
            return False
        seen.add(row)
        flow, origin, goal = listing.flow[row], listing.origin[row], int(listing.goal[row])
        is_inside = flow == JUMP and goal != NO_ROW and not listing.is_first[goal]
        is_spent = listing.writes[row] >> register & 1
        if row in constant_calls and decoded.destination(origin).first == register:
            is_spent = register - decoded.window(origin) in frames.arguments
        elif decoded.may_read(origin, register):
            return False
        elif is_inside:
            pending.append(goal)
        elif flow in (CALL, CALL_REGISTER, JUMP, JUMP_REGISTER):
            if register - decoded.window(origin) in frames.arguments:
                return False
        elif flow > JUMP_REGISTER and (flow != RETURN or register in frames.arguments[:2]):
            return False  # a switch, or a return with the register as its result
        if listing.goes_on[row] and (listing.conditional[row] or not is_spent):
            pending.append(row + 1)
    return True
