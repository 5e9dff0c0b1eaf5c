"""Find the partner of every item: by its name, or by what points at it.

A pair that is found here is only a guess. It counts once `addresses` has accepted its operands.
"""

from collections import Counter, deque
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice

from sizer.analysis.proof.code.data import compare_bytes, compare_data
from sizer.analysis.proof.code.functions import compare_functions
from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Pairing, Two
from sizer.analysis.proof.code.side import Side
from sizer.analysis.proof.code.unwind import Unwinding
from sizer.arch.listing import Role
from sizer.model.snapshot import Kind

_LONGEST_TEXT = 4096


class _Trust(IntEnum):
    """How surely an operand points at the same thing in both builds. The surest go first."""

    CERTAIN = 0
    CHANGED = 1  # it may be a number, but those seldom change
    UNCHANGED = 2
    LABEL = 3  # it may mean the edge of a section


class Search:
    def __init__(self, pairing: Pairing, labels: Labels, unwinding: Unwinding) -> None:
        self._unwinding = unwinding
        self._pairing, self._labels, self._sides = pairing, labels, pairing.sides
        self._waiting: list[deque[Operand]] = [deque() for _ in _Trust]
        self._moved: set[int] = set()  # the values in base of the operands that changed
        self._tried: set[Two] = set()
        self._names = [
            Counter(item.name for item in side.items if item.origin != "anonymous")
            for side in self._sides
        ]

    def add(self, match: Match) -> None:
        self._pairing.add(match)
        for entry in self._unwinding.compare(match) if match.is_code and not match.fault else ():
            self._pairing.add(entry)
        for number, operand in enumerate(match.operands):
            if operand.role is Role.JUMP:
                old, new = map(Side.past_veneers, self._sides, operand.value)
                operand = match.operands[number] = operand._replace(value=(old, new))
            if operand.value[0] != operand.value[1]:
                self._moved.add(operand.value[0])
            self._waiting[self._trust(operand)].append(operand)

    def _trust(self, operand: Operand) -> _Trust:
        if operand.role is not Role.JUMP and self._labels.shared(operand.value):
            return _Trust.LABEL
        if operand.role in (Role.JUMP, Role.ACCESS):
            return _Trust.CERTAIN
        return _Trust.UNCHANGED if operand.value[0] == operand.value[1] else _Trust.CHANGED

    def pair_by_name(self) -> None:
        old, new = (
            {
                item.name: index
                for index, item in enumerate(side.items)
                if item.origin != "anonymous" and names[item.name] == 1
            }
            for side, names in zip(self._sides, self._names, strict=True)
        )
        for name in sorted(old.keys() & new.keys()):
            self.add(self.compare((old[name], new[name])))

    def compare(self, items: Two) -> Match:
        base, head = self._sides
        is_code = base.items[items[0]].kind == Kind.CODE, head.items[items[1]].kind == Kind.CODE
        match = (compare_functions if all(is_code) else compare_data)(self._sides, items)
        old, new = base.section_of(items[0]).name, head.section_of(items[1]).name
        if any(is_code) != all(is_code):
            match.fault = Fault("content", match.start[1], "it is code in one build only")
        elif old != new:
            match.fault = Fault("content", match.start[1], f"it was in {old}")
        return match

    def follow(self) -> None:
        """Pair what the operands point at, and so on."""
        while queue := next(filter(None, self._waiting), None):
            operand = queue.popleft()
            if operand.role is Role.RUNS_ON or not self.may_point(operand):
                continue
            if not self._pairing.match_of(operand.value):
                self.try_pair(operand.value, operand)

    def may_point(self, operand: Operand) -> bool:
        if operand.role is not Role.NUMBER or operand.value[0] != operand.value[1]:
            return True
        sites = zip(self._sides, operand.site, strict=True)
        return any(site in side.pointers for side, site in sites)

    def try_pair(self, value: Two, operand: Operand | None = None) -> bool:
        base, head = self._sides
        left, right = base.item_at(value[0]), head.item_at(value[1])
        if left is None or right is None or value in self._tried:
            return False
        self._tried.add(value)
        if base.is_whole(left) and head.is_whole(right):
            match = self._match_items((left, right), value, operand)
        elif (base.has_symbol(left) and base.is_whole(left)) or (
            head.has_symbol(right) and head.is_whole(right)
        ):
            match = None
        else:
            match = self._match_nameless((left, right), value, operand)
        if match:
            self.add(match)
        return match is not None

    def _match_items(self, items: Two, value: Two, operand: Operand | None) -> Match | None:
        partner = self._pairing.partner
        if items[0] in partner[0] or items[1] in partner[1]:
            return None
        old, new = self._sides[0].items[items[0]], self._sides[1].items[items[1]]
        is_named = "anonymous" not in (old.origin, new.origin)
        # A variable may have been renamed, but one that keeps its name is not another.
        if old.kind != Kind.CODE and old.name != new.name and self._names[1][old.name]:
            return None
        if old.kind != Kind.CODE and value[0] - old.address != value[1] - new.address:
            return None
        match = self.compare(items)
        # A callee that was edited is still the callee, so that its callers are not blamed.
        is_callee = is_named and old.name == new.name and operand and operand.role is Role.JUMP
        return match if is_callee or not match.fault else None

    def _match_nameless(self, items: Two, value: Two, operand: Operand | None) -> Match | None:
        """From these addresses on, as far as both items reach."""
        base, head = sides = self._sides
        if base.section_of(items[0]).name != head.section_of(items[1]).name:
            return None
        old, new = base.items[items[0]], head.items[items[1]]
        start = value
        is_alike = old.size == new.size and value[0] - old.address == value[1] - new.address
        if is_alike and base.has_symbol(items[0]) and head.has_symbol(items[1]):
            start = old.address, new.address
        size = min(base.end_of(items[0]) - start[0], head.end_of(items[1]) - start[1])
        if operand and Kind.STRING in (old.kind, new.kind) and self._is_other_c_string(operand):
            return None
        is_shared = base.is_constant(items[0]) and head.is_constant(items[1])
        for length in self._lengths(value[0] - start[0], start[0], size):
            match = Match(start, (start[0] + length, start[1] + length))
            may_pair = is_shared or not self._overlaps(match)
            if may_pair and not compare_bytes(sides, match, start, length):
                return match
        return None

    def _lengths(self, offset: int, start: int, size: int) -> Iterator[int]:
        """All of it, or else up to a pointer that was not taken for one until it changed."""
        yield size
        cuts = (n for n in range(offset + 1, min(size, _LONGEST_TEXT)) if start + n in self._moved)
        yield from islice(cuts, 1)

    def _is_other_c_string(self, operand: Operand) -> bool:
        """A linker may store one C string as the end of another, so an item can end early."""
        base, head = self._sides
        if operand.is_access or not base.is_from_c(base.item_at(operand.owner.start[0])):
            return False
        text, ends, _ = base.read(operand.value[0], _LONGEST_TEXT).partition(b"\0")
        is_text = "\ufffd" not in text.decode(errors="replace")
        return is_text and head.read(operand.value[1], len(text + ends)) != text + ends

    def _overlaps(self, match: Match) -> bool:
        """Whether some of its bytes have another partner already."""
        return any(
            other.shift != match.shift
            and other.start[which] < match.end[which]
            and match.start[which] < other.end[which]
            for which, side in enumerate(self._sides)
            for other in self._pairing.covering(which, side.item_at(match.start[which]))
        )
