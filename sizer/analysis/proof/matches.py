"""Compare one item of each build, and set aside the operands that may be addresses.

Whatever comes in twos has base first and head second.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sizer.analysis.proof.side import Side, Sides, Steps
from sizer.arch.instructions import Flow
from sizer.arch.listing import Role
from sizer.model.arrays import sign_extend
from sizer.model.results import Difference
from sizer.model.snapshot import Kind

Two = tuple[int, int]
_OTHER_INSTRUCTION = "another instruction"


class Mismatch(NamedTuple):
    """Why two things are not known to be the same."""

    change: Difference
    address: int  # in head
    reason: str


@dataclass(eq=False, slots=True)
class Match:
    """A stretch of each build. They are the same if their operands agree."""

    start: Two
    end: Two
    items: Two | None = None  # if it pairs two whole items, which stay paired whatever differs
    operands: list["Operand"] = field(default_factory=list)
    mismatch: Mismatch | None = None
    # In a function that was relaxed: for each step of base, the steps of head that it may be.
    places: dict[int, tuple[int, ...]] | None = None
    is_code: bool = False
    is_derived: bool = False  # it was not guessed, but follows from another match or the header

    @property
    def shift(self) -> int:
        return self.start[1] - self.start[0]

    def differs(self, reason: str, change: Difference = "content") -> Mismatch:
        """A mismatch of the whole stretch."""
        return Mismatch(change, self.start[1], reason)

    def maps(self, value: Two) -> bool:
        if self.places is not None:
            return value[1] in self.places.get(value[0], ())
        offset = value[0] - self.start[0]
        return value[1] - self.start[1] == offset and self.start[0] <= value[0] < self.end[0]


class Operand(NamedTuple):
    """A value in each build that is an address, or may be one."""

    owner: Match
    role: Role
    value: Two
    site: Two  # the instruction or the word that holds it
    step: int | None = None  # of head, if the value is left in a register
    is_access: bool = False  # the step loads or stores there


class CodePairing:
    def __init__(self, sides: Sides) -> None:
        self.sides = sides
        self.matches: dict[Match, None] = {}  # a set that keeps its order
        self.partner: tuple[dict[int, int], dict[int, int]] = ({}, {})
        self._covering: tuple[dict[int, list[Match]], ...] = (defaultdict(list), defaultdict(list))

    def add(self, match: Match) -> None:
        self.matches[match] = None
        if match.items:
            self.partner[0][match.items[0]], self.partner[1][match.items[1]] = match.items[::-1]
        for which, side in enumerate(self.sides):
            for index in side.items_in(match.start[which], match.end[which]):
                self._covering[which][index].append(match)

    def remove(self, match: Match) -> None:
        del self.matches[match]
        for which, side in enumerate(self.sides):
            for index in side.items_in(match.start[which], match.end[which]):
                self._covering[which][index].remove(match)

    def covering(self, which: int, index: int | None) -> list[Match]:
        """The matches that have a byte of this item, in base (0) or in head (1)."""
        return [] if index is None else self._covering[which].get(index, [])

    def match_of(self, value: Two) -> Match | None:
        """The match by which these two addresses are the same place."""
        base = self.sides[0]
        index = base.item_at(value[0])
        if index is not None and base.items[index].kind == Kind.CODE:
            code_bit = value[0] & value[1] & base.architecture.code_bit
            value = value[0] - code_bit, value[1] - code_bit
        return next((match for match in self.covering(0, index) if match.maps(value)), None)

    def gaps(self, which: int, index: int) -> list[Two]:
        """The starts and ends of what no match covers of an item."""
        side = self.sides[which]
        at, end = side.items[index].address, side.end_of(index)
        found = []
        for first, last in sorted(
            (m.start[which], m.end[which]) for m in self.covering(which, index)
        ):
            if first > at:
                found.append((at, first))
            at = max(at, last)
        return [*found, (at, end)] if at < end else found


def compare_functions(sides: Sides, items: Two) -> Match:
    base, head = sides
    start = base.items[items[0]].address, head.items[items[1]].address
    match = Match(start, (base.end_of(items[0]), head.end_of(items[1])), items, is_code=True)
    left, right = map(_steps_of, sides, items)
    pairs = _aligned(sides, match, left, right)
    if match.mismatch:
        return match
    old, new = base.steps.address, head.steps.address
    shift = start[1] - start[0]
    if len(pairs) < max(len(left), len(right)) or any(new[j] - old[i] != shift for i, j in pairs):
        match.places = _places(sides, match, pairs, left, right)
    role = base.steps.role
    for i, j in pairs:
        if (role[i] or head.steps.role[j]) and (mismatch := _compare_step(sides, match, i, j)):
            match.mismatch = match.mismatch or mismatch
    following = base.past_padding(match.end[0]), head.past_padding(match.end[1])
    is_before_code = any(map(Side.is_code_at, sides, following))
    if is_before_code and _runs_on(head, right):
        match.operands.append(Operand(match, Role.RUNS_ON, following, match.end))
    return match


def _steps_of(side: Side, item: int) -> range:
    """Code without a symbol takes in the zeros that align it."""
    steps = side.steps.of_item[item]
    while len(steps) > 1 and not side.has_symbol(item) and not side.steps.word[steps[0]]:
        if side.steps.role[steps[0]] != Role.PLAIN:
            break
        steps = steps[1:]
    return steps


def _aligned(sides: Sides, match: Match, left: range, right: range) -> list[Two]:
    """The pairs of steps with the same form. What one build lacks must be relaxation's doing."""
    old, new = sides[0].steps, sides[1].steps
    if old.form[left.start : left.stop] == new.form[right.start : right.stop]:
        return list(zip(left, right, strict=True))
    pairs: list[Two] = []
    spare: tuple[list[int], list[int]] = ([], [])
    i, j = left.start, right.start
    while i < left.stop and j < right.stop:
        if old.form[i] == new.form[j]:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif _may_lack(sides[0], i, new.address[j] - match.start[1], match.start[0]):
            spare[0].append(i)
            i += 1
        elif _may_lack(sides[1], j, old.address[i] - match.start[0], match.start[1]):
            spare[1].append(j)
            j += 1
        else:
            match.mismatch = Mismatch("content", new.address[j], _OTHER_INSTRUCTION)
            return pairs
    # A label without a size takes in the padding after its code.
    for side, rest, end in zip(
        sides, (range(i, left.stop), range(j, right.stop)), match.end, strict=True
    ):
        if rest and not side.is_padding(side.steps.address[rest.start], end):
            at = new.address[j] if j < right.stop else match.end[1]
            match.mismatch = Mismatch("content", at, "more instructions in one build")
    for which, (own, other) in enumerate(((old, new), (new, old))):
        partner = {pair[which]: pair[1 - which] for pair in pairs}
        users = (user for half in spare[which] for user in own.users.get(half, ()))
        is_needed = any(user not in partner or other.scratch[partner[user]] for user in users)
        if not match.mismatch and (
            is_needed or _is_bypassed(own, spare[which], (left, right)[which])
        ):
            match.mismatch = match.differs("half of an address is missing")
    return pairs


def _is_bypassed(steps: Steps, spare: list[int], function: range) -> bool:
    """Whether a jump lands just after one of these halves, and brings no such half along.

    In the build that lacks the half, that jump looks the same as one that lands on it.
    """
    skipping = {
        steps.address[half + 1]: half
        for half in spare
        if half in steps.users and half + 1 in function
    }
    for jump in function if skipping else ():
        if steps.role[jump] == Role.JUMP and (half := skipping.get(steps.target[jump])) is not None:
            users = set(steps.users[half])
            sharing = (each for each in function if not users.isdisjoint(steps.users.get(each, ())))
            if not any(steps.reaches(each, jump) for each in sharing):
                return True
    return False


def _may_lack(side: Side, step: int, other_offset: int, start: int) -> bool:
    """Whether relaxation may have taken this step out of the other build."""
    steps = side.steps
    if steps.role[step] != Role.FILL:
        return step in steps.users
    # No-ops make up for bytes that were saved before them, and so end on a boundary.
    after = step
    while after + 1 < len(steps.role) and steps.role[after] == Role.FILL:
        after += 1
    here, boundary = steps.address[step], steps.address[after]
    is_aligned = boundary % 4 == 0 and boundary - here < boundary & -boundary
    return is_aligned and here - start != other_offset


def _places(
    sides: Sides, match: Match, pairs: list[Two], left: range, right: range
) -> dict[int, tuple[int, ...]]:
    """A step that only one build has counts as the place of the next that both have."""
    old, new = sides[0].steps.address, sides[1].steps.address
    places: dict[int, tuple[int, ...]] = {match.end[0]: (match.end[1],)}
    before = left.start - 1, right.start - 1
    for i, j in pairs:
        heads = tuple(new[before[1] + 1 : j + 1])
        places.update(dict.fromkeys(old[before[0] + 1 : i + 1], heads))
        if sides[0].steps.role[i] == Role.DATA:
            size = sides[0].steps.target[i] - old[i]
            places.update({old[i] + offset: (new[j] + offset,) for offset in range(1, size)})
        before = i, j
    return places


def _compare_step(sides: Sides, match: Match, i: int, j: int) -> Mismatch | None:
    old, new = sides[0].steps, sides[1].steps
    roles, site = (old.role[i], new.role[j]), (old.address[i], new.address[j])
    value = old.target[i], new.target[j]
    if Role.OPAQUE in roles:
        return Mismatch("undecided", site[1], "it uses an address that cannot be worked out")
    if roles == (Role.FILL, Role.FILL):
        return None
    if roles == (Role.DATA, Role.DATA):
        return _compare_inner_data(sides, match, site, value)
    if roles == (Role.HALF, Role.HALF):
        is_completed = i in old.users, j in new.users
        is_same = all(is_completed) or (not any(is_completed) and value[0] == value[1])
        return None if is_same else Mismatch("content", site[1], "another constant")
    scratch = old.scratch[i], new.scratch[j]
    if not all(Role.JUMP <= role <= Role.NUMBER for role in roles) or (
        all(scratch) and scratch[0] != scratch[1]
    ):
        return Mismatch("content", site[1], _OTHER_INSTRUCTION)

    if roles == (Role.JUMP, Role.JUMP) and match.maps(value) and j not in new.targets:
        return None
    role = Role(min(roles))  # the surer of the two
    is_access = new.is_access(j)
    holder = old.literal.get(i, site[0]), new.literal.get(j, site[1])
    for each in _values(old.targets.get(i) or [value[0]], new.targets.get(j) or [value[1]]):
        match.operands.append(Operand(match, role, each, holder, j, is_access))
    return None


def _values(old: list[int], new: list[int]) -> Iterator[Two]:
    """A step has a value for each half that reaches it, and one if it needs no half."""
    if len(old) == len(new):
        return zip(old, new, strict=True)
    return ((left, right) for left in set(old) for right in set(new))


def _compare_inner_data(sides: Sides, match: Match, start: Two, end: Two) -> Mismatch | None:
    size = min(end[0] - start[0], end[1] - start[1])
    for side, first, last in zip(sides, start, end, strict=True):
        if first + size < last and not side.is_padding(first + size, last):
            return Mismatch("content", start[1] + size, "more data in one build")
    return compare_bytes(sides, match, start, size)


def _runs_on(side: Side, steps: range) -> bool:
    """Whether control leaves the function by its end."""
    listed = side.steps
    for step in reversed(steps):
        if listed.role[step] == Role.DATA:
            return False
        if listed.role[step] != Role.FILL and not side.is_fill(listed.address[step], 2):
            return listed.flow[step] in (Flow.NEXT, Flow.BRANCH)
    return False


def compare_data(sides: Sides, items: Two) -> Match:
    """Two variables or tables that have symbols."""
    old, new = sides[0].items[items[0]], sides[1].items[items[1]]
    start = old.address, new.address
    match = Match(start, (old.address + old.size, new.address + new.size), items)
    if old.size != new.size:
        match.mismatch = Mismatch("size", new.address, "")
    else:
        match.mismatch = compare_bytes(sides, match, start, old.size)
    return match


def compare_bytes(sides: Sides, match: Match, start: Two, size: int) -> Mismatch | None:
    """Adds to the match an operand for each word that differs, or that seems to be a pointer."""
    base, head = sides
    old, new = base.read(start[0], size), head.read(start[1], size)
    if len(old) != len(new):
        return Mismatch("content", start[1], "only one build stores it")
    if not old:
        return None
    width = base.word_size
    settled: set[int] = set()  # offsets

    def settle(offset: int, length: int) -> None:
        settled.update(range(offset, offset + length))

    for offset, value in _relative_words(sides, start, size):
        site = start[0] + offset, start[1] + offset
        match.operands.append(Operand(match, Role.ADDRESS, value, site))
        settle(offset, 4)

    def operand_at(offset: int) -> Operand:
        site = start[0] + offset, start[1] + offset
        return Operand(match, Role.NUMBER, (base.word(site[0]), head.word(site[1])), site)

    def add_word(offset: int) -> None:
        settle(offset, width)
        match.operands.append(operand_at(offset))

    # A literal is compared where it is loaded, since that tells how it is used.
    for at in base.literals_in(start[0], size - width + 1):
        if at + start[1] - start[0] in head.steps.literals:
            settle(at - start[0], width)

    def offsets_of(words_in: Callable[[Side, int, int], list[int]]) -> list[int]:
        sides_at = zip(sides, start, strict=True)
        found = {at - first for s, first in sides_at for at in words_in(s, first, size - width + 1)}
        return sorted(found)

    for offset in offsets_of(Side.pointers_in):
        if settled.isdisjoint((offset, offset + width - 1)):
            add_word(offset)
    for offset in _differing(old, new):
        if offset not in settled:
            word = _word_around(sides, start, size, offset, settled)
            if word is None:
                return Mismatch("content", start[1] + offset, "other data")
            add_word(word)
    # Of several unchanged words that overlap, any may be the pointer, so each is an operand.
    for offset in offsets_of(Side.possible_pointers_in):
        end = offset + width
        if old[offset:end] == new[offset:end] and not settled.issuperset(range(offset, end)):
            match.operands.append(operand_at(offset))
    return None


def _differing(old: bytes, new: bytes) -> list[int]:
    if old == new:
        return []
    offsets: list[int] = np.flatnonzero(
        np.frombuffer(old, np.uint8) != np.frombuffer(new, np.uint8)
    ).tolist()
    return offsets


def _word_around(sides: Sides, start: Two, size: int, offset: int, settled: set[int]) -> int | None:
    """The offset of the word that holds a differing byte, if it could be an address."""
    width = sides[0].word_size
    aligned = offset - (start[0] + offset) % width
    for first in (aligned, *range(offset, offset - width, -1)):
        is_free = settled.isdisjoint((first, first + width - 1))
        if first >= 0 and first + width <= size and is_free:
            values = (side.word(at + first) for side, at in zip(sides, start, strict=True))
            if all(map(Side.may_be_address, sides, values)):
                return first
    return None


def _relative_words(sides: Sides, start: Two, size: int) -> Iterator[tuple[int, Two]]:
    """The offsets and the targets of the words that hold a distance in both builds."""
    base = sides[0]
    item = base.object_at(start[0])
    if item is None or item.origin != "anonymous":
        return
    is_unwind = item.kind == Kind.UNWIND
    if not is_unwind and start[0] not in base.relative_cases:
        return
    for offset in range(-start[0] % 4, size - 3, 4):
        old, new = (
            _unwind_target(side, first + offset)
            if is_unwind
            else side.relative_cases.get(first + offset)
            for side, first in zip(sides, start, strict=True)
        )
        if old is not None and new is not None:
            yield offset, (old, new)


def _unwind_target(side: Side, site: int) -> int | None:
    """Exception tables name personality routines and types by their distance, in 31 or 32 bits."""
    target = site + sign_extend(side.word(site, 4) & 0x7FFFFFFF, 31)
    item = side.object_at(target)
    if item is None or item.kind == Kind.UNWIND:
        return None
    return target if target & ~side.architecture.code_bit == item.address else None
