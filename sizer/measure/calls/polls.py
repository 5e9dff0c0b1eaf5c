"""Find the calls by which embassy's executor polls a task.

It calls a task with the very pointer through which it found it, and always from the same field.
"""

import re

from sizer.measure.calls.machine import Machine
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Values
from sizer.model.arrays import ints

_EXECUTOR = re.compile(r"<?(?:embassy_executor|esp_rtos|esp_hal_embassy)::.*(?:Executor|RunQueue)")


def find_polls(machine: Machine, tracer: Tracer, values: dict[int, Values]) -> dict[int, bool]:
    """The rows that may poll a task, each with whether it can do nothing else."""
    listing, names = machine.listing, machine.program.names
    functions = listing.functions_at(ints(values)).tolist()
    named = [row for row, n in zip(values, functions, strict=True) if _EXECUTOR.match(names[n])]
    polls = {row: True for row in named if _passes_its_base(machine, tracer, row, values[row])}
    offsets = {value.loads[-1] for row in polls for value in values[row]}
    # An executor may also be inlined. It then loads the same field.
    for row, each in values.items():
        may_be = not offsets or any(v.loads and v.loads[-1] in offsets for v in each)
        if row not in polls and may_be and _passes_its_base(machine, tracer, row, each):
            polls[row] = False
    if offsets or (polls and not named):
        return polls
    return dict.fromkeys(named or values, False) | polls


def _passes_its_base(machine: Machine, tracer: Tracer, row: int, values: Values) -> bool:
    """Whether it is a call such as `task.poll(task)`."""
    if not all(value.loads for value in values):
        return False
    listing = machine.listing
    register = machine.frames.arguments[0] + listing.decoded.window(listing.origin[row])
    passed = {(each.source, each.at, each.loads) for each in tracer.before(row, register)}
    return any((value.source, value.at, value.loads[:-1]) in passed for value in values)
