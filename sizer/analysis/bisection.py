"""Find the first bad step in a row of steps, some of which cannot be tried."""

from collections.abc import Callable
from typing import NamedTuple


class Boundary(NamedTuple):
    """The last good step and the first bad one. No step between them can be tried."""

    good: int
    bad: int


def find_boundary(good: int, bad: int, is_bad: Callable[[int], bool | None]) -> Boundary:
    """`is_bad` gives None for a step that cannot be tried, and is asked about each at most once."""
    untried: set[int] = set()
    failures_in_a_row = 0
    while open_steps := [step for step in range(good + 1, bad) if step not in untried]:
        # Commits that do not build come in runs, so each failure doubles the stride away from them.
        stride = (1 << failures_in_a_row >> 1) * (1 if failures_in_a_row % 2 else -1)
        aim = (good + bad) // 2 + stride
        step = min(open_steps, key=lambda each: abs(each - aim))
        verdict = is_bad(step)
        if verdict is None:
            untried.add(step)
            failures_in_a_row += 1
            continue
        failures_in_a_row = 0
        good, bad = (good, step) if verdict else (step, bad)
    return Boundary(good, bad)
