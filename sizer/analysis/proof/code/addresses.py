"""Decide whether the two values of an operand mean the same: one place, or one number.

A value does not say which it is. Where that matters and nothing tells, the operand is undecided.
"""

import struct
from functools import cache

from sizer.analysis.proof.code.bounds import Bounds
from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Pairing
from sizer.analysis.proof.code.side import LOW_MEMORY, Side
from sizer.arch.listing import Role
from sizer.arch.values import Use
from sizer.model.results import Difference

_LARGEST_COUNT = 0x100  # smaller numbers are everywhere
_SMALLEST_ADDRESS = 0x800  # smaller numbers fit one instruction, where one changed bit alters them
_USUAL_EDIT = 64  # by which a constant and the things in memory may both change by chance
_FLOAT_DIGITS = 4


class Judge:
    def __init__(self, pairing: Pairing, labels: Labels) -> None:
        self._pairing, self._labels, self._sides = pairing, labels, pairing.sides
        self._use_at = cache(pairing.sides[1].steps.use_of)
        self._is_relocated = any(side.loaded.relocated for side in self._sides)
        self.bounds = Bounds(pairing, labels, self._use_of)

    def _use_of(self, operand: Operand) -> Use:
        return Use(accessed={0}) if operand.is_access else self._use_at(operand.step)

    def fault_of(self, operand: Operand) -> Fault | None:
        if match := self._pairing.match_of(operand.value):
            return self._doubt_about_number(operand, match) or self._doubt_about_reach(
                operand, match
            )
        if operand.role is Role.RUNS_ON:
            return self._fault("undecided", operand, "it may run on into {} in base and {} in head")
        if self._is_same_number(operand):
            return None
        if operand.role is Role.JUMP:
            return self._fault("content", operand, "it leads to {} in base and to {} in head")
        bounds = self.bounds
        if bounds.is_label(operand) or bounds.is_in_reserve(operand.value):
            return None
        if bounds.is_beside_its_data(operand):
            return None
        if operand.value[0] == operand.value[1] and not self._is_at_starts(operand):
            return self._fault("undecided", operand, "a number may mean {} in base and {} in head")
        if bounds.may_be_an_end(operand):
            return self._fault(
                "undecided", operand, "an array's end may mean {} in base and {} in head"
            )
        return self._fault("content", operand, "it holds {} in base and {} in head")

    def _fault(self, change: Difference, operand: Operand, reason: str) -> Fault:
        names = list(map(Side.name_of, self._sides, operand.value))
        if names[0] == names[1] and not names[0].startswith("0x"):
            names = [f"{names[0]} at {address:#x}" for address in operand.value]
        steps = self._sides[1].steps
        site = operand.site[1] if operand.step is None else steps.address[operand.step]
        return Fault(change, site, reason.format(*names))

    def _is_at_starts(self, operand: Operand) -> bool:
        return all(map(Side.starts_object, self._sides, operand.value))

    def _seems_an_address(self, operand: Operand) -> bool:
        """In either build. If one of them has relocations, the other is not asked."""
        return any(
            site in side.pointers or site in side.packed_pointers
            for side, site in zip(self._sides, operand.site, strict=True)
            if side.loaded.relocated or not self._is_relocated
        )

    def _is_same_number(self, operand: Operand) -> bool:
        value = operand.value[0]
        if value != operand.value[1]:
            return False
        if all(side.item_at(value) is None for side in self._sides):
            return value < LOW_MEMORY or not self._labels.has_moved_from(value)
        if operand.role is not Role.NUMBER:
            return False
        if not self._seems_an_address(operand):
            return True
        use = self._use_of(operand)
        is_used = use.accessed or use.indexed or self._is_relocated
        is_everyday = value < _LARGEST_COUNT or _is_short_float(value)
        return is_everyday and not is_used and not self._is_at_starts(operand)

    def _doubt_about_number(self, operand: Operand, match: Match) -> Fault | None:
        """The values are the same place, but may be a constant that was edited by as much."""
        old, new = operand.value
        if operand.role is not Role.NUMBER or old == new or self._seems_an_address(operand):
            return None
        if match is operand.owner or self._labels.shared(operand.value):
            return None
        # Relocations are read for instructions and for aligned words.
        is_number = self._is_relocated and (operand.step is not None or operand.site[0] % 4 == 0)
        if is_number or (min(old, new) < LOW_MEMORY and not self._is_low_address(operand, match)):
            return self._fault("undecided", operand, "a number changed from {} to {}")
        return None

    def _is_low_address(self, operand: Operand, match: Match) -> bool:
        """Where flash starts at 0, an everyday number lies in it too, and may move with it."""
        use, lowest = self._use_of(operand), min(operand.value)
        is_case = any(operand.owner.maps(each.value) for each in match.operands) and match.is_code
        is_constant = not match.items  # nameless data is there for some pointer
        is_far = abs(match.shift) > _USUAL_EDIT and lowest >= _SMALLEST_ADDRESS
        is_telling = lowest >= _LARGEST_COUNT and (
            is_constant or is_far or self._is_at_starts(operand)
        )
        return bool(use.accessed or use.indexed) or is_case or is_telling

    def _doubt_about_reach(self, operand: Operand, match: Match) -> Fault | None:
        """gcc reaches all variables of a file from the address of the first."""
        if match.is_code or not match.items or operand.role is Role.JUMP:
            return None
        (old, new), use, base = operand.value, self._use_of(operand), self._sides[0]
        size = match.end[0] - old
        beyond = {n for n in use.accessed | use.indexed if n >= size and base.object_at(old + n)}
        # A pointer that is only made may be the end of an array, or the bound of a loop.
        if not use.is_compared:
            first = size if beyond else size + 1
            beyond |= {n for n in use.derived if n >= first and base.starts_object(old + n)}
        for offset in sorted(beyond):
            further = operand._replace(value=(old + offset, new + offset))
            if not self._pairing.match_of(further.value):
                change: Difference = "content" if offset in use.accessed else "undecided"
                return self._fault(change, further, "it reaches {} in base and {} in head")
        return None


def _is_short_float(value: int) -> bool:
    """Whether these bits are a float as people write one, such as 4.1 or 33.5."""
    bits = struct.pack("<I", value & 0xFFFFFFFF)
    (number,) = struct.unpack("<f", bits)
    is_everyday = 1e-6 < abs(number) < 1e9
    return is_everyday and struct.pack("<f", float(f"{number:.{_FLOAT_DIGITS}g}")) == bits
