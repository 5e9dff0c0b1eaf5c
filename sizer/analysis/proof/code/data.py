"""Compare two stretches of data, and set aside the words that may be addresses."""

from collections.abc import Iterator

import numpy as np

from sizer.analysis.proof.code.pairing import Fault, Match, Operand, Two
from sizer.analysis.proof.code.side import Side, Sides
from sizer.arch.listing import Role, signed
from sizer.model.snapshot import Kind


def compare_data(sides: Sides, items: Two) -> Match:
    """Two variables or tables that have symbols."""
    old, new = sides[0].items[items[0]], sides[1].items[items[1]]
    start = old.address, new.address
    match = Match(start, (old.address + old.size, new.address + new.size), items)
    if old.size != new.size:
        match.fault = Fault("size", new.address, "")
    else:
        match.fault = compare_bytes(sides, match, start, old.size)
    return match


def compare_bytes(sides: Sides, match: Match, start: Two, size: int) -> Fault | None:
    """Adds to the match an operand for each word that differs, or that seems to be a pointer."""
    base, head = sides
    old, new = base.read(start[0], size), head.read(start[1], size)
    if len(old) != len(new):
        return Fault("content", start[1], "only one build stores it")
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

    def add_word(offset: int) -> None:
        site = start[0] + offset, start[1] + offset
        settle(offset, width)
        value = base.word(site[0]), head.word(site[1])
        match.operands.append(Operand(match, Role.NUMBER, value, site))

    # A literal is compared where it is loaded, since that tells how it is used.
    for at in base.literals_in(start[0], size - width + 1):
        if at + start[1] - start[0] in head.steps.literals:
            settle(at - start[0], width)

    pointers = {
        at - first
        for s, first in zip(sides, start, strict=True)
        for at in s.pointers_in(first, size)
    }
    for offset in sorted(pointers):
        if offset + width <= size and settled.isdisjoint((offset, offset + width - 1)):
            add_word(offset)
    for offset in _differing(old, new):
        if offset not in settled:
            word = _word_around(sides, start, size, offset, settled)
            if word is None:
                return Fault("content", start[1] + offset, "other data")
            add_word(word)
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
    target = site + signed(side.word(site, 4) & 0x7FFFFFFF, 31)
    item = side.object_at(target)
    if item is None or item.kind == Kind.UNWIND:
        return None
    return target if target & ~side.architecture.code_bit == item.address else None
