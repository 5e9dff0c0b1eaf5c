"""Walk the paths through a listing, to learn where the value in a register goes."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from sizer.arch.listing import Effect, Flow, Listing, Role
from sizer.arch.scan import Program

Value = TypeVar("Value")
# Given a step, its effect, and where a value is before it: where it is afterwards.
Visit = Callable[[int, Effect, int, Value], Iterable[tuple[int, Value]]]

_Way = tuple[int, int, tuple[int, ...]]  # a step, its function, and the steps to return to
_VISITS_PER_STEP = 200  # for all walks together: bounds the time that a damaged file can take
_MOST_VISITS = 50_000  # for one half of an address
_DEEPEST_OUTLINING = 4
_NOWHERE = -1


class Paths:
    """Steps are indexes into the listing as it is now."""

    def __init__(self, listing: Listing, program: Program, effect_of: Callable[[int], Effect]):
        self._effect_of = cache(effect_of)
        site, functions = listing.site, program.functions
        landing = program.contents.position(listing.target)
        is_jump = (listing.role == Role.JUMP) & functions.holds(landing)
        self._goal: list[int] = np.where(is_jump, np.searchsorted(site, landing), _NOWHERE).tolist()
        self._word: list[int] = listing.word.tolist()
        self._data = set(np.flatnonzero(listing.role == Role.DATA).tolist())
        self._first: list[int] = np.searchsorted(site, functions.start).tolist()
        self._last: list[int] = np.searchsorted(site, functions.end).tolist()
        self._outlined = set(np.flatnonzero(program.outlined).tolist())
        self._labels: list[int] = np.searchsorted(site, program.case_labels()).tolist()
        self._allowance = _VISITS_PER_STEP * (len(site) + 1000)
        self._may_return = cache(self._has_way_out)
        self._cases = cache(self._find_cases)

    def effect(self, step: int) -> Effect:
        return Effect(flow=Flow.TRAP) if step in self._data else self._effect_of(self._word[step])

    def walk(self, first: int, value: Value, visit: Visit[Value], most: int) -> None:
        """Follow what a step leaves in its destination, for at most so many visits."""
        writes, function = self.effect(first).writes, self._function(first)
        start: _Way = (first + 1, function, ())
        pending = [(start, (place, value)) for place in writes[:1]]
        seen: set[tuple[int, tuple[int, ...], int]] = set()
        while pending and len(seen) < most and self._allowance:
            (step, function, returns), (place, value) = pending.pop()
            if step >= self._last[function] or (step, returns, place) in seen:
                continue
            seen.add((step, returns, place))
            self._allowance -= 1
            effect = self.effect(step)
            if effect.flow is Flow.NEXT:
                ways = [(step + 1, function, returns)]
            else:
                effect, ways = self._transfer(step, effect, function, returns)
            for held in visit(step, effect, place, value):
                pending += [(way, held) for way in ways]

    def _function(self, step: int) -> int:
        return bisect_right(self._first, step) - 1

    def _transfer(
        self, step: int, effect: Effect, function: int, returns: tuple[int, ...]
    ) -> tuple[Effect, list[_Way]]:
        """What the step does to registers, and each step that may follow, with its function.

        Outlined code runs with its caller's registers, so a walk goes into it and out again.
        """
        goal, flow = self._goal[step], effect.flow
        callee = self._function(goal) if goal != _NOWHERE else _NOWHERE
        following = (step + 1, function, returns)
        if flow is Flow.CALL and callee in self._outlined and len(returns) < _DEEPEST_OUTLINING:
            return Effect(), [(goal, callee, (*returns, step + 1))]
        comes_back = callee in (_NOWHERE, function) or self._may_return(callee)
        if flow is Flow.CALL:
            return effect, [following] if comes_back else []
        ways = [following] if flow is Flow.BRANCH else []
        if flow in (Flow.BRANCH, Flow.JUMP) and (callee == function or callee in self._outlined):
            return effect, [*ways, (goal, callee, returns)]
        if function in self._outlined and flow is not Flow.TRAP and comes_back:
            after = returns[-1:] or self._after_calls.get(function, ())
            ways += ((each, self._function(each - 1), returns[:-1]) for each in after)
            # A jump to another function acts as the call that the outlined code replaced.
            return effect if flow is Flow.RETURN else self._call_to(after), ways
        if flow is Flow.INDIRECT:
            ways += ((case, function, returns) for case in self._cases(function))
        return effect, ways

    def _call_to(self, returns: Sequence[int]) -> Effect:
        return self.effect(returns[0] - 1) if returns else Effect()

    def _steps(self, function: int) -> range:
        return range(self._first[function], self._last[function])

    @cached_property
    def _after_calls(self) -> dict[int, list[int]]:
        """For each piece of outlined code, the steps to which it may return."""
        entries = {self._first[function]: function for function in self._outlined}
        found = defaultdict(list)
        for step, goal in enumerate(self._goal):
            if goal in entries and self.effect(step).flow is Flow.CALL:
                found[entries[goal]].append(step + 1)
        return found

    def _has_way_out(self, function: int) -> bool:
        steps = self._steps(function)
        flows = ((self.effect(step).flow, self._goal[step]) for step in reversed(steps))
        return any(
            flow in (Flow.RETURN, Flow.INDIRECT)
            or (flow in (Flow.JUMP, Flow.BRANCH) and goal not in steps)
            for flow, goal in flows
        ) or (bool(steps) and self.effect(steps[-1]).flow is Flow.NEXT)

    def _find_cases(self, function: int) -> list[int]:
        """Where a switch may lead: to what data points at, or else to any start of a block."""
        steps, labels = self._steps(function), self._labels
        cases = labels[bisect_left(labels, steps.start) : bisect_left(labels, steps.stop)]
        return cases or list(self._after_jumps(steps))

    def _after_jumps(self, steps: range) -> Iterator[int]:
        ends = (Flow.JUMP, Flow.RETURN, Flow.INDIRECT, Flow.TRAP)
        starts = [step for step in steps[1:] if self.effect(step - 1).flow in ends]
        goals = set(self._goal[steps.start : steps.stop])
        # If jumps reach every block, the function has no switch, and this was a tail call.
        has_switch = any(step not in goals and step not in self._data for step in starts)
        return iter(starts if has_switch else ())


def users_of_half(paths: Paths, half: int, completes: Callable[[int, int], bool]) -> list[int]:
    """The steps that complete half of an address, wherever it is copied or spilled on the way.

    `completes` tells whether a step does so with the half in this register.
    """
    users = set()

    def visit(step: int, effect: Effect, place: int, _: None) -> list[tuple[int, None]]:
        if place >= 0 and completes(step, place):
            users.add(step)
            return [] if place in effect.writes else [(place, None)]
        return [(each, None) for each in _places_after(effect, place)]

    paths.walk(half, None, visit, _MOST_VISITS)
    return sorted(users)


def steps_reached(paths: Paths, first: int) -> set[int]:
    """The steps at which the value that one step makes is still held somewhere."""
    reached = set()

    def visit(step: int, effect: Effect, place: int, _: None) -> list[tuple[int, None]]:
        reached.add(step)
        return [(each, None) for each in _places_after(effect, place)]

    paths.walk(first, None, visit, _MOST_VISITS)
    return reached


def _places_after(effect: Effect, place: int) -> list[int]:
    """A place is a register, or the complement of an offset from the stack pointer."""
    if effect.stack_slot is not None and place == ~effect.stack_slot:
        return [place, *effect.writes] if effect.stores is None else []
    places = [] if place in effect.writes else [place]
    if effect.copy == (place, 0):
        places.append(effect.writes[0])
    if effect.stack_slot is not None and effect.stores == place:
        places.append(~effect.stack_slot)
    return places
