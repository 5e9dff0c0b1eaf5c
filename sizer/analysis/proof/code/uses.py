"""Follow a pointer through the registers of its function, to learn what it is for.

The value alone often cannot tell: the end of one array is the start of the next variable.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from sizer.analysis.proof.code.side import Side
from sizer.arch.listing import Effect, Flow, Role

_MOST_STEPS = 300


@dataclass
class Use:
    """Offsets count from the pointer."""

    accessed: set[int] = field(default_factory=set)  # by loads and stores
    indexed: set[int] = field(default_factory=set)  # the same, with an unknown amount added
    is_compared: bool = False
    is_stepped: bool = False  # a loop moves it on, or an index is added to it
    steps: set[int] = field(default_factory=set)  # those that it reaches in some register


@dataclass(frozen=True)
class _Held:
    offset: int
    is_exact: bool = True


class Uses:
    def __init__(self, side: Side) -> None:
        self._side = side
        self._effect_of: Callable[[int], Effect] = cache(side.architecture.effect_of)
        self.of = cache(self._follow)
        self._may_return = cache(self._has_way_out)

    def _follow(self, first: int | None) -> Use:
        """What becomes of the value that this step leaves in its destination."""
        use, steps = Use(), self._side.steps
        if first is None or not (writes := self._effect_of(steps.word[first]).writes):
            return use
        item = self._side.item_at(steps.address[first])
        function = steps.of_item[item] if item is not None else range(0)
        pending = [(first + 1, {writes[0]: _Held(0)})]
        while pending and len(use.steps) < _MOST_STEPS:
            step, held = pending.pop()
            if step in use.steps or step not in function or steps.role[step] == Role.DATA:
                continue
            use.steps.add(step)
            effect = self._effect_of(steps.word[step])
            if held := _after(effect, held, use):
                pending += ((following, held) for following in self._successors(step, effect))
        return use

    def _successors(self, step: int, effect: Effect) -> list[int]:
        steps = self._side.steps
        found = []
        if effect.flow in (Flow.JUMP, Flow.BRANCH):
            found.append(bisect_left(steps.address, steps.target[step]))
        if effect.flow is Flow.CALL and steps.role[step] == Role.JUMP:
            return [step + 1] if self._may_return(steps.target[step]) else []
        if effect.flow in (Flow.NEXT, Flow.BRANCH, Flow.CALL):
            found.append(step + 1)
        return found

    def _has_way_out(self, callee: int) -> bool:
        steps, item = self._side.steps, self._side.item_at(callee)
        if item not in steps.of_item:
            return True
        for step in steps.of_item[item]:
            flow = self._effect_of(steps.word[step]).flow
            leaves = (
                flow in (Flow.JUMP, Flow.BRANCH) and self._side.item_at(steps.target[step]) != item
            )
            if leaves or flow is Flow.END:
                return True
        return False


def _after(effect: Effect, held: dict[int, _Held], use: Use) -> dict[int, _Held]:
    """Note what an instruction does with the pointer, and return who holds it afterwards."""
    if effect.access and (base := held.get(effect.access.register)):
        (use.accessed if base.is_exact else use.indexed).add(base.offset + effect.access.amount)
    if not held.keys().isdisjoint(effect.compares):
        use.is_compared = True
    after = {register: each for register, each in held.items() if register not in effect.writes}
    if effect.advance and (base := after.get(effect.advance.register)):
        use.is_stepped = True
        after[effect.advance.register] = _Held(base.offset + effect.advance.amount, base.is_exact)
    if effect.copy and (base := held.get(effect.copy.register)):
        use.is_stepped |= effect.copy.register == effect.writes[0] and effect.copy.amount != 0
        after[effect.writes[0]] = _Held(base.offset + effect.copy.amount, base.is_exact)
    for base in filter(None, map(held.get, effect.adds)):
        use.is_stepped = True
        after[effect.writes[0]] = _Held(base.offset, is_exact=False)
    for base in filter(None, map(held.get, effect.indexes)):
        use.is_stepped = True
        use.indexed.add(base.offset)
    return after
