"""Find the partner of every item: by its name, by what points at it, or by its neighbours.

A pair that is found here is only a guess. It counts once `addresses` has accepted its operands.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum
from itertools import islice

from sizer.analysis.proof.addresses import LinkerSymbols
from sizer.analysis.proof.matches import (
    CodePairing,
    Match,
    Operand,
    Two,
    compare_bytes,
    compare_data,
    compare_functions,
)
from sizer.analysis.proof.side import MAX_BIAS, Side
from sizer.analysis.proof.unwind import Unwinding
from sizer.arch.listing import Role
from sizer.model.arrays import grouped
from sizer.model.snapshot import Item, Kind

_MAX_CUT = 4096  # how far into nameless data another pointer's target is looked for
_MAX_TRIALS = 50  # for one item, among those that look like it


class _Trust(IntEnum):
    """How surely an operand points at the same thing in both builds. The surest go first."""

    CERTAIN = 0
    CHANGED = 1  # it may be a number, but those seldom change
    UNCHANGED = 2
    LABEL = 3  # it may mean the edge of a section


class PartnerSearch:
    def __init__(self, pairing: CodePairing, labels: LinkerSymbols, unwinding: Unwinding) -> None:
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
        for entry in self._unwinding.compare(match) if match.is_code and not match.mismatch else ():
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
            match.mismatch = match.differs("it is code in one build only")
        elif old != new:
            match.mismatch = match.differs(f"it was in {old}")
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
        return match if is_callee or not match.mismatch else None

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
        cuts = (n for n in range(offset + 1, min(size, _MAX_CUT)) if start + n in self._moved)
        yield from islice(cuts, 1)

    def _is_other_c_string(self, operand: Operand) -> bool:
        """A linker may store one C string as the end of another, so an item can end early."""
        base, head = self._sides
        if operand.is_access or not base.is_from_c(base.item_at(operand.owner.start[0])):
            return False
        text = base.c_string(operand.value[0])
        is_text = "\ufffd" not in text.decode(errors="replace")
        return is_text and head.read(operand.value[1], len(text)) != text

    def _overlaps(self, match: Match) -> bool:
        """Whether some of its bytes have another partner already."""
        return any(
            other.shift != match.shift
            and other.start[which] < match.end[which]
            and match.start[which] < other.end[which]
            for which, side in enumerate(self._sides)
            for other in self._pairing.covering(which, side.item_at(match.start[which]))
        )


class Leftovers:
    """Finds partners for what no operand leads to: by contents, or by what it lies beside."""

    def __init__(self, pairing: CodePairing, labels: LinkerSymbols, search: PartnerSearch) -> None:
        self._pairing, self._sides = pairing, pairing.sides
        self._labels, self._search = labels, search

    def pair(self) -> None:
        self._search.follow()
        self._pair_unreferenced(lambda item: (item.name, item.size, item.shape))
        self._pair_unreferenced(lambda item: item.name if item.origin != "anonymous" else None)
        self._pair_unreferenced(lambda item: (item.size, item.shape))
        while self._extend() or self._pair_strays():
            pass

    def _pair_unreferenced(self, key: Callable[[Item], Hashable]) -> None:
        base, head = self._sides
        partner = self._pairing.partner
        candidates = grouped(self._unpaired(1), lambda index: key(head.items[index]))
        candidates.pop(None, None)
        # Callers go first, since they tell which of several equal callees is which.
        referred = set(base.snapshot.graph.targets)
        for index in sorted(self._unpaired(0), key=referred.__contains__):
            waiting = candidates.get(key(base.items[index]), [])
            waiting[:_MAX_TRIALS] = [n for n in waiting[:_MAX_TRIALS] if n not in partner[1]]
            for other in waiting[:_MAX_TRIALS] if index not in partner[0] else ():
                if not (match := self._search.compare((index, other))).mismatch:
                    self._search.add(match)
                    self._search.follow()
                    break

    def _unpaired(self, which: int) -> list[int]:
        side = self._sides[which]
        return [
            index
            for index in side.objects()
            if side.is_whole(index) and not self._pairing.covering(which, index)
            if side.veneer(index) is None
        ]

    def ranges(self, which: int) -> Iterator[tuple[int, Two]]:
        """The items with bytes that have no partner and are no padding, and those bytes."""
        side = self._sides[which]
        for index in side.objects():
            for start, end in self._pairing.gaps(which, index):
                start = side.past_literals(start, end)
                is_tail = start > side.items[index].address or not side.has_symbol(index)
                is_spare = start >= end or (
                    is_tail and side.is_padding(start, side.past_padding(end))
                )
                if not is_spare and side.veneer(index) is None:
                    yield index, (start, end)

    def _extend(self) -> bool:
        """Nameless bytes that nothing points at must keep the neighbour before or after them."""
        found = False
        for which in (0, 1):
            gaps = [gap for _, gap in self.ranges(which)]
            for neighbours, order in (
                (self._after_previous, gaps),
                (self._before_next, gaps[::-1]),
            ):
                for start, end in order:
                    for other in neighbours(which, start, end):
                        value = (other, start) if which else (start, other)
                        if not self._is_covered(which, start) and self._search.try_pair(value):
                            found = True
            self._search.follow()
        return found

    def _is_covered(self, which: int, address: int) -> bool:
        matches = self._pairing.covering(which, self._sides[which].item_at(address))
        return any(match.start[which] <= address < match.end[which] for match in matches)

    def _after_previous(self, which: int, start: int, end: int) -> Iterator[int]:
        """Where in the other build these bytes would be, by what lies before them."""
        side, other = self._sides[which], self._sides[1 - which]
        edge = side.before_padding(start)
        edges = [
            match.end[1 - which]
            for match in self._pairing.covering(which, side.item_at(edge - 1))
            if match.end[which] == edge or side.is_padding(match.end[which], edge)
        ]
        edges += [pair[1 - which] for pair in self._labels.starts if pair[which] == edge]
        for other_edge in edges:
            yield other_edge + start - edge
            yield other.past_padding(other_edge)

    def _before_next(self, which: int, start: int, end: int) -> Iterator[int]:
        side, other = self._sides[which], self._sides[1 - which]
        edge = side.past_padding(end)
        for match in list(self._pairing.covering(which, side.item_at(edge))):
            if match.start[which] == edge:
                yield match.start[1 - which] - (edge - start)
                yield other.before_padding(match.start[1 - which]) - (end - start)

    def _pair_strays(self) -> bool:
        """A table that is only ever reached by an address a little before it, or after it."""
        strays = sorted(start for _, (start, _) in self.ranges(0))
        if not strays:
            return False
        found = False
        operands = [operand for match in self._pairing.matches for operand in match.operands]
        for operand in operands:
            if operand.role is Role.JUMP or not self._search.may_point(operand):
                continue
            old, new = operand.value
            near = strays[bisect_left(strays, old - MAX_BIAS) : bisect_left(strays, old + MAX_BIAS)]
            for start in near if not self._pairing.match_of(operand.value) else ():
                value = start, start + new - old
                if not self._is_covered(0, start) and not self._is_covered(1, value[1]):
                    found |= self._search.try_pair(value)
        self._search.follow()
        return found
