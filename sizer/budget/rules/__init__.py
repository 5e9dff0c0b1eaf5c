"""The rules. Each takes a Case and yields verdicts, or raises SizerError if it cannot look."""

from collections.abc import Callable, Iterable

from sizer.budget.case import Case
from sizer.budget.rules import forbid, limits, never_reach, size, stack
from sizer.model.verdict import Verdict

# By the name that `warn` knows them by, in the order in which they are shown.
CHECKS: dict[str, Callable[[Case], Iterable[Verdict]]] = {
    "min_headroom": size.min_headroom,
    "capacity": size.capacity,
    "memory": size.memory,
    "shared_flash": size.shared_flash,
    "min_step": size.min_step,
    "max_flash": size.max_flash,
    "max_ram": size.max_ram,
    "max_growth": size.max_growth,
    "max_ram_growth": size.max_ram_growth,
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
