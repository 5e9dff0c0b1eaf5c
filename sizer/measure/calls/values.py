"""What a register may hold, as far as finding a call's target or a frame's size needs."""

from enum import IntEnum, auto

from msgspec import Struct

from sizer.measure.calls.memory import Memory

_LONGEST_PATH = 4
_MOST_VALUES = 4096


class Source(IntEnum):
    NUMBER = auto()
    TABLED = auto()  # a number from a table or a local, which may be one that is not meant
    ARGUMENT = auto()  # a register on entry to the function; `at` is the register
    STACK = auto()  # the stack pointer before the row `at`
    TABLE = auto()  # the address `at`, plus an index that is not known
    STORED = auto()  # a pointer that the call at `at` returned, or that lies far down a chain
    LOCAL = auto()  # what a callee may have put in a local, beside what the function put there
    POPPED = auto()
    COMPUTED = auto()  # by the row `at`, in a way that is not followed


_NUMBERS = (Source.NUMBER, Source.TABLED)


class Value(Struct, frozen=True, order=True, gc=False):
    """The source; then for each number in `loads`, the word at that offset; then plus `offset`."""

    source: Source
    at: int = 0
    loads: tuple[int, ...] = ()
    offset: int = 0

    @property
    def is_number(self) -> bool:
        return self.source in _NUMBERS and not self.loads

    @property
    def is_on_stack(self) -> bool:
        return self.source is Source.STACK and not self.loads

    def plus(self, constant: int) -> "Value":
        return Value(self.source, self.at, self.loads, self.offset + constant)


Values = frozenset[Value]  # their order differs between runs, so sort them where it matters


def number(constant: int) -> Value:
    return Value(Source.NUMBER, 0, (), constant)


def computed(row: int) -> Values:
    return frozenset([Value(Source.COMPUTED, row)])


def loaded(memory: Memory, base: Value, offset: int) -> list[Value]:
    """The word at an offset from a value. What cannot change at run time is read here."""
    offset += base.offset
    if base.is_number:
        offset &= memory.mask
        if (word := memory.constant(offset)) is not None:
            return [Value(base.source, 0, (), word)]
        if base.source is Source.TABLED and not memory.holds(offset):
            return []
    elif base.source is Source.TABLE and not base.loads:
        words = memory.table(base.at + offset)
        if 0 < len(words) <= _MOST_VALUES:
            return [Value(Source.TABLED, 0, (), word) for word in words]
    if len(base.loads) == _LONGEST_PATH:
        return [Value(Source.STORED, base.at, (*base.loads[1:], offset))]
    return [Value(base.source, base.at, (*base.loads, offset))]


def summed(memory: Memory, left: Values, right: Values, row: int) -> Values:
    if len(left) * len(right) > _MOST_VALUES:
        return computed(row)
    return frozenset(_sum(memory, one, other, row) for one in left for other in right)


def _sum(memory: Memory, one: Value, other: Value, row: int) -> Value:
    if one.is_number and other.is_number:
        if memory.is_address(one.offset) and memory.is_address(other.offset):
            return Value(Source.COMPUTED, row)  # no run has both at once
        return other.plus(one.offset) if one.source is Source.NUMBER else one.plus(other.offset)
    for constant, rest in ((one, other), (other, one)):
        if constant.is_number:
            is_address = rest.source is not Source.STACK and memory.is_address(constant.offset)
            return indexed(memory, constant, row) if is_address else rest.plus(constant.offset)
    return Value(Source.COMPUTED, row)


def indexed(memory: Memory, base: Value, row: int) -> Value:
    """A value plus an index that is not known."""
    if base.is_number and memory.is_address(base.offset):
        return Value(Source.TABLE, base.offset & memory.mask)
    return Value(Source.COMPUTED, row)
