"""Helpers for sorted positions and the ranges between them, and for grouping by a key."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
_Number = TypeVar("_Number", int, Ints)
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")

# For many values, a table of the answer at every position is quicker than a search for each.
_MIN_FOR_A_TABLE = 64
_ENTRIES_PER_SEARCH = 64  # that can be filled in the time of one


class Ranges(Struct, frozen=True):
    """Sorted ranges that do not overlap."""

    start: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.start)

    def find(self, position: Ints) -> Ints:
        """The range that holds each position, or -1."""
        if not len(self.start):
            return np.full(len(position), -1)
        index = last_up_to(self.start, position)
        return np.where(position < self.end[index], index, -1)

    def holds(self, position: Ints) -> Flags:
        return self.find(position) >= 0

    def only(self, keep: Flags) -> "Ranges":
        return Ranges(self.start[keep], self.end[keep])


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def grouped(values: Iterable[_Value], key: Callable[[_Value], _Key]) -> dict[_Key, list[_Value]]:
    """The values of each key, in their order. Any other key gives an empty list."""
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups


def summed(amounts: Iterable[tuple[_Key, int]]) -> Counter[_Key]:
    """The total of each key, also where it is zero or negative."""
    totals: Counter[_Key] = Counter()
    for key, amount in amounts:
        totals[key] += amount
    return totals


def last_up_to(known: Ints, values: Ints) -> Ints:
    """For each value, the index of the last in the sorted `known` that is not larger, or -1."""
    if len(known) < _MIN_FOR_A_TABLE or len(values) < len(known) // 2:
        return np.searchsorted(known, values, "right") - 1
    below, highest = int(known[0]) - 1, int(known[-1])
    if highest - below > _ENTRIES_PER_SEARCH * len(values):
        return np.searchsorted(known, values, "right") - 1
    runs = np.diff(known, prepend=below, append=highest + 1)
    answers = np.repeat(np.arange(-1, len(known), dtype=np.int32), runs)
    found: Ints = answers.take(values.clip(below, highest) - below).astype(np.int64)
    return found


def first_from(known: Ints, values: Ints) -> Ints:
    """For each value, the index of the first in the sorted `known` that is not smaller."""
    return last_up_to(known, values - 1) + 1


def stable_order(keys: Ints) -> Ints:
    """The order that sorts keys of up to 31 bits. It is several times quicker than np.argsort."""
    return np.sort(keys << 32 | np.arange(len(keys))) & 0xFFFFFFFF


def distinct(*parts: Ints) -> Ints:
    """Sorted, without repeats. np.unique hashes first, which is several times slower here."""
    values = np.sort(np.concatenate(parts))
    return values[firsts(values)]


def firsts(values: Ints) -> Flags:
    """Where a value differs from the one before it."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return first


def among(values: Ints, known: Ints) -> Flags:
    """Whether each value is in `known`, which is sorted."""
    if not len(known):
        return np.zeros(len(values), bool)
    found: Flags = known[last_up_to(known, values)] == values
    return found


def without(values: Ints, unwanted: Ints) -> Ints:
    return values[~among(values, distinct(unwanted))]


def flag_at(flags: Flags, index: Ints) -> Flags:
    """`flags[index]`, and False where the index is -1."""
    return np.append(flags, False)[index]


def expand(start: Ints, count: Ints) -> Ints:
    """start[0], start[0] + 1, ... for count[0] values, then the same for the next."""
    first: Ints = np.repeat(start - (np.cumsum(count) - count), count)
    return first + np.arange(len(first))


def sign_extend(value: _Number, bits: int) -> _Number:
    return (value ^ 1 << bits - 1) - (1 << bits - 1)
