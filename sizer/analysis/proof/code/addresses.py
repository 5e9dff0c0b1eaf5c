"""Decide whether the two values of an operand mean the same.

They do if they are the same place, or the same number. The hard part is that a value does not say
what it is: a constant may look like an address, and the end of an array like its neighbour. Each
such reading needs evidence, and without it the operand is undecided.
"""

import struct
from functools import cache, cached_property, partial

from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Pairing, Two
from sizer.analysis.proof.code.side import FURTHEST_BIAS, LOW_MEMORY, Side
from sizer.analysis.proof.code.uses import Use, use_of
from sizer.arch.listing import Role
from sizer.model.results import Difference

_SMALLEST_STACK = 64
_SMALLEST_ADDRESS = 0x800  # for a number to be taken for one that moved
_FLOAT_DIGITS = 4


class Judge:
    def __init__(self, pairing: Pairing, labels: Labels) -> None:
        self._pairing, self._labels, self._sides = pairing, labels, pairing.sides
        self._use_of = cache(partial(use_of, pairing.sides[1].steps.paths))

    def fault_of(self, operand: Operand) -> Fault | None:
        if match := self._pairing.match_of(operand.value):
            return self._doubt_about(operand, match)
        if operand.role is Role.RUNS_ON:
            return self._fault("undecided", operand, "it may run on into {} in base and {} in head")
        if self._is_same_number(operand):
            return None
        if operand.role is Role.JUMP:
            return self._fault("content", operand, "it leads to {} in base and to {} in head")
        use = self._use_of(operand.step) if operand.role is not Role.ACCESS else Use({0})
        if self._is_label(operand, use) or self._is_in_reserve(operand.value):
            return None
        beside = self._neighbours(operand.value) if operand.role is not Role.ACCESS else []
        if any(self._is_meant(match, operand, use) for match in beside):
            return None
        if self._is_ambiguous(operand, use, beside):
            return self._fault("undecided", operand, "it may mean {} in base and {} in head")
        return self._fault("content", operand, "it holds {} in base and {} in head")

    def _fault(self, change: Difference, operand: Operand, reason: str) -> Fault:
        names = map(Side.name_of, self._sides, operand.value)
        site = (
            operand.site[1] if operand.step is None else self._sides[1].steps.address[operand.step]
        )
        return Fault(change, site, reason.format(*names))

    def _believers(self, operand: Operand) -> list[bool]:
        """For each build that is to be trusted: whether it takes the value for an address."""
        sides = list(zip(self._sides, operand.site, strict=True))
        certain = [(side, site) for side, site in sides if side.loaded.relocated]
        return [
            site in side.pointers or site in side.packed_pointers for side, site in certain or sides
        ]

    @cached_property
    def _is_relocated(self) -> bool:
        return any(side.loaded.relocated for side in self._sides)

    def _doubt_about(self, operand: Operand, match: Match) -> Fault | None:
        """The values are the same place. They may still be two numbers, or the base of more."""
        old, new = operand.value
        if operand.role is Role.NUMBER and old != new and not any(self._believers(operand)):
            is_own = match is operand.owner or self._labels.shared(operand.value)
            is_start = all(map(Side.starts_object, self._sides, operand.value))
            is_small = min(old, new) < LOW_MEMORY and not (is_start and old >= _SMALLEST_ADDRESS)
            if not is_own and (
                is_small or (self._is_relocated and (operand.step or operand.site[0] % 4 == 0))
            ):
                return self._fault("undecided", operand, "a number changed as {} moved")
        if operand.step is None or match.is_code or operand.role in (Role.JUMP, Role.ACCESS):
            return None
        # gcc reaches a file's variables from the address of the first.
        use = self._use_of(operand.step)
        if not match.items or use.is_stepped:
            return None
        for reached in ((old + offset, new + offset) for offset in sorted(use.accessed)):
            if self._sides[0].object_at(reached[0]) and not self._pairing.match_of(reached):
                further = operand._replace(value=reached)
                return self._fault("content", further, "it reaches {} in base and {} in head")
        return None

    def _is_same_number(self, operand: Operand) -> bool:
        value = operand.value[0]
        if value != operand.value[1]:
            return False
        inside = [side.item_at(value) is not None for side in self._sides]
        if not any(inside):
            return value < LOW_MEMORY or not self._labels.has_moved_from(value)
        if operand.role is not Role.NUMBER:
            return False
        believers = self._believers(operand)
        if not any(believers):
            return True
        use = self._use_of(operand.step)
        if use.accessed or use.indexed or self._is_relocated:
            return False
        starts = [side.starts_object(value) for side in self._sides]
        return _is_short_float(value) and not all(starts)

    def _is_label(self, operand: Operand, use: Use) -> bool:
        value, labels = operand.value, self._labels
        if not labels.shared(value) or not labels.follows_sections(value):
            return False
        if not self._is_at_object(value):
            return True
        # The first variable of .data has the address of `_sdata`, but is no bound of anything.
        if use.accessed and not (use.is_stepped or use.is_compared):
            return False
        others = {each.value for each in operand.owner.operands if labels.shared(each.value)}
        others = {other for other in others if other[0] not in (0, value[0])}
        bounds = [each in labels.ends or not self._is_at_object(each) for each in (value, *others)]
        return use.is_compared or labels.names_empty_object(value) or bool(others and any(bounds))

    def _is_at_object(self, value: Two) -> bool:
        return any(map(Side.object_at, self._sides, value))

    def _is_in_reserve(self, value: Two) -> bool:
        """A stack or a heap holds no items, so a place in it counts from one of its ends."""
        return not self._is_at_object(value) and any(
            old.address <= value[0] <= old.end
            and value[1] - value[0] in (new.address - old.address, new.end - old.end)
            for old, new in self._labels.sections
        )

    def _neighbours(self, value: Two) -> list[Match]:
        """The data from which both values are equally far."""
        near = self._sides[0].items_in(value[0] - FURTHEST_BIAS, value[0] + FURTHEST_BIAS)
        matches = (match for index in near for match in self._pairing.covering(0, index))
        shift = value[1] - value[0]
        return [m for m in matches if not m.is_code and m.start[1] - m.start[0] == shift]

    def _is_meant(self, match: Match, operand: Operand, use: Use) -> bool:
        """Whether there is evidence that a pointer outside this data is a pointer for it."""
        value = operand.value[0]
        start, end = match.start[0], match.end[0]
        reached = {value + offset for offset in use.accessed or use.indexed}
        if reached and all(start <= address < end for address in reached):
            return True
        if use.accessed:
            return False
        starts = list(map(Side.starts_object, self._sides, operand.value))
        is_end = value == end
        if use.is_compared and (is_end or self._is_used_by(match, operand.owner)):
            return True
        if is_end and not any(starts):
            return True
        if is_end and not all(starts) and self._is_used_by(match, operand.owner):
            return True
        if use.is_stepped and not any(starts):
            return True
        if match in self.pointed_at:
            return False
        # Nothing else keeps it linked.
        is_stack = is_end and end - start >= _SMALLEST_STACK and not self._sides[0].read(start, 1)
        return use.is_stepped or is_stack or not all(starts)

    def _is_used_by(self, match: Match, owner: Match) -> bool:
        return owner is match or any(match.maps(each.value) for each in owner.operands)

    @cached_property
    def pointed_at(self) -> set[Match | None]:
        operands = (operand for match in self._pairing.matches for operand in match.operands)
        return {self._pairing.match_of(operand.value) for operand in operands}

    def _is_ambiguous(self, operand: Operand, use: Use, beside: list[Match]) -> bool:
        """Whether some reading would make the values the same, though nothing speaks for it."""
        old, new = operand.value
        if old == new:
            is_start = all(map(Side.starts_object, self._sides, operand.value))
            return not is_start
        if use.accessed:
            return False
        return any(old == m.end[0] and self._is_used_by(m, operand.owner) for m in beside)


def _is_short_float(value: int) -> bool:
    """Whether these bits are a float as people write one, such as 4.1 or 33.5."""
    bits = struct.pack("<I", value & 0xFFFFFFFF)
    (number,) = struct.unpack("<f", bits)
    is_everyday = 1e-6 < abs(number) < 1e9
    return is_everyday and struct.pack("<f", float(f"{number:.{_FLOAT_DIGITS}g}")) == bits
