"""The rules. Each takes a Case and yields verdicts, or raises SizerError if it cannot look."""

from collections.abc import Callable, Iterable
from functools import partial

from sizer.budget.case import Case
from sizer.budget.rules import forbid, limits, never_reach, size, stack
from sizer.model.verdict import Verdict

# By the name that `warn` knows them by, in the order in which they are shown.
CHECKS: dict[str, Callable[[Case], Iterable[Verdict]]] = {
    "min_headroom": size.min_headroom,
    "capacity": size.capacity,
    "memory": size.memory,
    "shared_flash": lambda case: case.conflicts,
    "min_step": size.min_step,
    "max_flash": partial(size.max_total, "max_flash", "flash"),
    "max_ram": partial(size.max_total, "max_ram", "ram"),
    "max_growth": partial(size.max_total_growth, "max_growth", "flash"),
    "max_ram_growth": partial(size.max_total_growth, "max_ram_growth", "ram"),
    "limits": limits.limits,
    "forbid": forbid.forbid,
    "stack": stack.overflow,
    "max_stack": stack.max_stack,
    "min_stack_headroom": stack.min_stack_headroom,
    "max_stack_growth": stack.max_stack_growth,
    "max_frame": stack.max_frame,
    "never_reach": never_reach.never_reach,
    "fpu": forbid.fpu,
    "zero_delta": size.zero_delta,
}
