"""Decide whether the two values of an operand mean the same: one place, or one number.

A value does not say which it is. Where that matters and nothing tells, the operand is undecided.
"""

from functools import cache

from sizer.analysis.proof.code.bounds import Bounds
from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Pairing
from sizer.analysis.proof.code.side import LOW_MEMORY, Side
from sizer.arch.listing import Role
from sizer.arch.values import Use
from sizer.model.results import Difference


class Judge:
    def __init__(self, pairing: Pairing, labels: Labels) -> None:
        self._pairing, self._labels, self._sides = pairing, labels, pairing.sides
        self._use_at = cache(pairing.sides[1].steps.use_of)
        self._is_relocated = all(side.loaded.relocated for side in self._sides)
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
        if self._is_relocated_alike(operand) or bounds.is_beside_its_data(operand):
            return None
        is_address = operand.role is not Role.NUMBER or self._seems_an_address(operand)
        if operand.value[0] == operand.value[1] and not (
            is_address and self._is_at_starts(operand)
        ):
            return self._fault("undecided", operand, "a number may mean {} in base and {} in head")
        if bounds.may_be_a_bound(operand):
            return self._fault(
                "undecided", operand, "an array's bound may mean {} in base and {} in head"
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
        """In either build."""
        return any(
            site in side.pointers or site in side.packed_pointers or site in side.relocated_objects
            for side, site in zip(self._sides, operand.site, strict=True)
        )

    def _is_relocated_alike(self, operand: Operand) -> bool:
        """Whether relocations say that both values are equally far from the same object."""
        base, head = self._sides
        old = base.relocated_objects.get(operand.site[0])
        new = head.relocated_objects.get(operand.site[1])
        if old is None or new is None or operand.value[1] - operand.value[0] != new - old:
            return False
        return self._pairing.match_of((old, new)) is not None

    def _is_same_number(self, operand: Operand) -> bool:
        value = operand.value[0]
        if value != operand.value[1]:
            return False
        if all(side.item_at(value) is None for side in self._sides):
            return value < LOW_MEMORY or not self._labels.has_moved_from(value)
        if operand.role is not Role.NUMBER:
            return False
        if self._has_relocations_for(operand):
            return not self._seems_an_address(operand)
        sites = list(zip(self._sides, operand.site, strict=True))
        if all(site in side.numbers for side, site in sites):
            return True
        may_point = any(s.may_be_pointed_at(value) and site not in s.numbers for s, site in sites)
        use = self._use_of(operand)
        is_arithmetic = use.is_computed_with and not (use.is_dereferenced or use.escapes)
        return is_arithmetic or not (may_point or self._seems_an_address(operand))

    def _has_relocations_for(self, operand: Operand) -> bool:
        """They are read for instructions and for aligned words."""
        return self._is_relocated and (operand.step is not None or operand.site[0] % 4 == 0)

    def _doubt_about_number(self, operand: Operand, match: Match) -> Fault | None:
        """The values are the same place, but may be a constant that was edited by as much."""
        old, new = operand.value
        if operand.role is not Role.NUMBER or old == new:
            return None
        if match is operand.owner or self._labels.shared(operand.value):
            return None
        if self._has_relocations_for(operand):
            is_address = self._seems_an_address(operand)
        elif any(site in s.numbers for s, site in zip(self._sides, operand.site, strict=True)):
            is_address = False
        else:
            is_address = min(old, new) >= LOW_MEMORY or self._is_low_address(operand, match)
        if is_address:
            return None
        return self._fault("undecided", operand, "a number changed from {} to {}")

    def _is_low_address(self, operand: Operand, match: Match) -> bool:
        """Where flash starts at 0, an everyday number lies in it too, and may move with it."""
        is_case = match.is_code and any(operand.owner.maps(each.value) for each in match.operands)
        is_start = self._is_at_starts(operand) or (not match.items and operand.value == match.start)
        return is_case or is_start or self._use_of(operand).is_dereferenced

    def _doubt_about_reach(self, operand: Operand, match: Match) -> Fault | None:
        """gcc reaches all variables of a file from the address of the first."""
        if match.is_code or not match.items or operand.role is Role.JUMP:
            return None
        (old, new), use, base = operand.value, self._use_of(operand), self._sides[0]
        size = match.end[0] - old
        beyond = {n for n in use.accessed | use.indexed if n >= size and base.object_at(old + n)}
        # A pointer that is only made may be the bound of a loop.
        if not use.is_compared:
            beyond |= {n for n in use.derived if n >= size and base.starts_object(old + n)}
        for offset in sorted(beyond):
            further = operand._replace(value=(old + offset, new + offset))
            if not self._pairing.match_of(further.value):
                change: Difference = "content" if offset in use.accessed else "undecided"
                return self._fault(change, further, "it reaches {} in base and {} in head")
        return None
