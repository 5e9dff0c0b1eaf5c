"""Find partners for what no operand leads to: by contents, or by what it lies beside."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator

from sizer.analysis.proof.code.labels import Labels
from sizer.analysis.proof.code.pairing import Pairing, Two
from sizer.analysis.proof.code.search import Search
from sizer.analysis.proof.code.side import FURTHEST_BIAS
from sizer.arch.listing import Role
from sizer.model.snapshot import Item

_MOST_TRIALS = 50  # for one item, among those that look like it


class Leftovers:
    def __init__(self, pairing: Pairing, labels: Labels, search: Search) -> None:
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
        candidates = defaultdict(list)
        for index in self._unpaired(1):
            candidates[key(head.items[index])].append(index)
        candidates.pop(None, None)
        # Callers go first, since they tell which of several equal callees is which.
        referred = set(base.snapshot.graph.targets)
        for index in sorted(self._unpaired(0), key=referred.__contains__):
            waiting = candidates.get(key(base.items[index]), [])
            waiting[:_MOST_TRIALS] = [n for n in waiting[:_MOST_TRIALS] if n not in partner[1]]
            for other in waiting[:_MOST_TRIALS] if index not in partner[0] else ():
                if not (match := self._search.compare((index, other))).fault:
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
            near = strays[
                bisect_left(strays, old - FURTHEST_BIAS) : bisect_left(strays, old + FURTHEST_BIAS)
            ]
            for start in near if not self._pairing.match_of(operand.value) else ():
                value = start, start + new - old
                if not self._is_covered(0, start) and not self._is_covered(1, value[1]):
                    found |= self._search.try_pair(value)
        self._search.follow()
        return found
