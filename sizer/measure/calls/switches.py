"""Tell what each jump through a register is: a return, a switch, or else a tail call."""

import numpy as np

from sizer.arch.frames import JUMP_REGISTER, RETURN, SWITCH
from sizer.measure.calls.listing import NO_ROW, Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source, Value, Values
from sizer.model.arrays import Ints, ints


def settle_jumps(machine: Machine) -> Links:
    """Mark the returns and switches in the listing, and return the cases of each switch."""
    listing, contents = machine.listing, machine.program.contents
    site, address = listing.decoded.cases
    inline = _links(listing.rows_at(site), listing.rows_at(contents.position(address)))
    tracer = make_tracer(machine, inline)
    returns = {
        Value(Source.POPPED),
        *(Value(Source.ARGUMENT, link) for link in machine.frames.links),
    }
    jumps: list[int] = []
    numbers: list[int] = []
    for row in np.flatnonzero(listing.flow == JUMP_REGISTER).tolist():
        values = tracer.destination(row)
        if values - {Value(Source.LOCAL)} <= returns:
            listing.flow[row] = RETURN
        elif stays_inside(machine, row, values):
            listing.flow[row] = SWITCH
        elif all(value.is_number or value.source is Source.LOCAL for value in values):
            numbers += sorted(value.offset & machine.code_mask for value in values)
            jumps += [row] * len(values)

    jump, case = ints(jumps), listing.rows_at(contents.position(ints(numbers)))
    own, other = listing.functions_at(jump), listing.functions_at(case)
    is_case = (case != NO_ROW) & (own == other) & ~listing.is_first[case]
    listing.flow[jump[is_case]] = SWITCH
    # The part of a function that gcc moves away as cold has the same name.
    for n in np.flatnonzero((case != NO_ROW) & (own != other)).tolist():
        names = machine.program.names
        is_case[n] = listing.flow[jump[n]] == SWITCH and names[own[n]] == names[other[n]]
    return _links(np.append(inline.key, jump[is_case]), np.append(inline.value, case[is_case]))


def stays_inside(machine: Machine, row: int, values: Values) -> bool:
    """Whether a transfer goes some way into its own function, as in an unrolled memset."""
    if next(iter(values)).source is not Source.TABLE:
        return False
    functions, function = machine.program.functions, machine.listing.function_at(row)
    return all(
        value.source is Source.TABLE
        and not value.loads
        and functions.start[function]
        <= (machine.memory.position(value.at) or 0)
        < functions.end[function]
        for value in values
    )


def make_tracer(machine: Machine, cases: Links) -> Tracer:
    listing = machine.listing
    rows = np.append(listing.jumps, listing.calls)
    goal = listing.goal[rows]
    # What enters a function at its start is a caller, unless it is a loop of the function's own.
    is_loop = listing.is_first[goal] & (np.arange(len(rows)) < len(listing.jumps))
    is_loop[is_loop] = listing.functions_at(rows[is_loop]) == listing.functions_at(goal[is_loop])
    keep = (goal != NO_ROW) & (~listing.is_first[goal] | is_loop)
    arrivals = Links(np.append(goal[keep], cases.value), np.append(rows[keep], cases.key))
    return Tracer(listing, machine.frames, machine.memory, arrivals)


def _links(switch: Ints, case: Ints) -> Links:
    known = (switch != NO_ROW) & (case != NO_ROW)
    return Links(switch[known], case[known])
