"""Pointers that do not mean what lies at their address.

The end of an array has the address of the next variable, `_sdata` that of the first, and a
compiler makes `table - 4` of `table[i - 1]`. When the neighbours change, such a pointer seems to
point at something else. So does one that was edited, so each reading here needs evidence.
"""

from collections.abc import Callable
from functools import cached_property

from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Match, Operand, Pairing, Two
from sizer.analysis.proof.code.side import FURTHEST_BIAS, Side
from sizer.arch.values import Use
from sizer.model.graph import RootKind


class Bounds:
    def __init__(self, pairing: Pairing, labels: Labels, use_of: Callable[[Operand], Use]) -> None:
        self._pairing, self._sides = pairing, pairing.sides
        self._labels, self._use_of = labels, use_of

    def is_label(self, operand: Operand) -> bool:
        """Whether it means a symbol of the linker script, which moved with the sections."""
        value, labels, use = operand.value, self._labels, self._use_of(operand)
        if not labels.shared(value) or not labels.follows_sections(value):
            return False
        if not self._is_at_object(value):
            return True
        if use.accessed and not (use.is_stepped or use.is_compared):
            return False
        # Code that means a bound holds the other bound too.
        others = {each.value for each in operand.owner.operands if labels.shared(each.value)}
        others = {other for other in others if other[0] not in (0, value[0])}
        has_end = any(v in labels.ends or not self._is_at_object(v) for v in (value, *others))
        return labels.names_empty_object(value) or bool(others and (has_end or use.is_compared))

    def _is_at_object(self, value: Two) -> bool:
        return any(map(Side.object_at, self._sides, value))

    def is_in_reserve(self, value: Two) -> bool:
        """A stack or a heap holds no items, so a place in it counts from one of its ends."""
        return not self._is_at_object(value) and any(
            old.address <= value[0] <= old.end
            and value[1] - value[0] in (new.address - old.address, new.end - old.end)
            for old, new in self._labels.sections
        )

    def is_beside_its_data(self, operand: Operand) -> bool:
        return any(self._is_meant(data, operand) for data in self._neighbours(operand.value))

    def may_be_a_bound(self, operand: Operand) -> bool:
        """Whether it is the end of some data, or a loop may step from it into some."""
        use = self._use_of(operand)
        is_unclear = use.is_stepped or not all(map(Side.starts_object, self._sides, operand.value))
        return not use.accessed and any(
            use.is_stepped or operand.value == data.end
            for data in self._neighbours(operand.value)
            if is_unclear or self._siblings(data, operand)
        )

    def _neighbours(self, value: Two) -> list[Match]:
        """The data from which both values are equally far."""
        near = self._sides[0].items_in(value[0] - FURTHEST_BIAS, value[0] + FURTHEST_BIAS)
        matches = (match for index in near for match in self._pairing.covering(0, index))
        return [m for m in matches if not m.is_code and m.shift == value[1] - value[0]]

    def _is_meant(self, data: Match, operand: Operand) -> bool:
        use, value = self._use_of(operand), operand.value[0]
        inside = range(data.start[0] - value, data.end[0] - value)
        if reached := use.accessed or use.indexed:
            if all(offset in inside for offset in reached):
                return True
            if use.accessed:
                return False
        siblings = self._siblings(data, operand)
        walks = any(self._use_of(each).is_stepped for each in siblings)
        if use.is_compared and (walks or any(offset in inside for offset in use.derived)):
            return True

        is_end = operand.value == data.end
        if is_end and (use.is_stack_top or self._is_first_vector(operand)):
            return True
        # Where nothing lies in either build, the values can mean nothing else.
        return (is_end or use.is_stepped) and not self._is_at_object(operand.value)

    def _is_first_vector(self, operand: Operand) -> bool:
        """A Cortex-M loads its stack pointer from there."""
        base = self._sides[0]
        roots = base.snapshot.graph.roots
        tables = (base.items[root.item] for root in roots if root.kind is RootKind.VECTOR_TABLE)
        is_first = any(table.address == operand.site[0] for table in tables)
        return is_first and bool(base.architecture.code_bit)

    def _siblings(self, data: Match, operand: Operand) -> list[Operand]:
        """The other pointers of the same function or table into this data, or to its end."""
        return [
            each
            for each in operand.owner.operands
            if each.value != operand.value and (data.maps(each.value) or each.value == data.end)
        ]

    @cached_property
    def pointed_at(self) -> set[Match | None]:
        """What some operand leads to. The linker kept the rest for another reason."""
        operands = (operand for match in self._pairing.matches for operand in match.operands)
        found = {self._pairing.match_of(operand.value) for operand in operands}
        roots = self._sides[0].snapshot.graph.roots
        vectors = (root.item for root in roots if root.kind is RootKind.VECTOR_TABLE)
        return found.union(*(self._pairing.covering(0, table) for table in vectors))
