"""The rules. Each takes a Case and yields verdicts, or raises SizerError if it cannot look."""

from collections.abc import Callable, Iterable

from sizer.budget.case import Case
from sizer.budget.rules import (
    floats,
    forbid,
    growth,
    limits,
    never_reach,
    room,
    stack,
    totals,
    zero_delta,
)
from sizer.model.verdict import Verdict

# By the name that `warn` knows them by, in the order in which they are shown.
CHECKS: dict[str, Callable[[Case], Iterable[Verdict]]] = {
    "min_headroom": room.min_headroom,
    "capacity": room.capacity,
    "memory": room.memory,
    "min_step": room.min_step,
    "max_flash": totals.max_flash,
    "max_ram": totals.max_ram,
    "max_growth": growth.max_growth,
    "max_ram_growth": growth.max_ram_growth,
    "limits": limits.limits,
    "forbid": forbid.forbid,
    "stack": stack.overflow,
    "max_stack": stack.max_stack,
    "min_stack_headroom": stack.min_stack_headroom,
    "max_stack_growth": stack.max_stack_growth,
    "max_frame": stack.max_frame,
    "never_reach": never_reach.never_reach,
    "fpu": floats.fpu,
    "zero_delta": zero_delta.zero_delta,
}
