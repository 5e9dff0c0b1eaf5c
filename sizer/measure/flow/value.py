"""What is known of a value, and arithmetic on that."""

from collections.abc import Callable, Iterable
from enum import IntEnum, auto
from math import gcd
from typing import NamedTuple

NO_SLOT, ANY_SLOT = -1, -2
_MAX_VALUES = 512  # in one set; beyond that, the analysis gives up on them
_MAX_UNKNOWN = 6  # of those, the kinds of unknown pointer that are told apart


class Source(IntEnum):
    NUMBER = auto()
    INDEX = auto()  # an integer that is not known
    STACK = auto()  # an address in the frame of the function `of`, from its first stack pointer
    HEAP = auto()  # an address in a block that the call in the row `of` has allocated
    # It was not followed. It may be any address that has escaped, and if it was loaded through such
    # a pointer, `of` is the offset from that, which for a Rust vtable is the method's slot.
    UNKNOWN = auto()
    COMPUTED = auto()  # by arithmetic that is not followed
    OUTSIDE = auto()  # it is loaded from the address `of`, which lies outside the file
    RETURN_ADDRESS = auto()
    # It is read from where an empty table lies, so the other values may be a neighbour's.
    NEVER_LOADED = auto()
    ARGUMENT = auto()  # it depends on the caller, which the question has left open


class Value(NamedTuple):
    """Its source, plus `offset`, plus any multiple of `stride`."""

    source: Source
    offset: int = 0
    stride: int = 0
    of: int = NO_SLOT
    descends: bool = False  # the multiple may be a negative one
    type: int = 0  # of an UNKNOWN value; see `Typing`

    @property
    def is_constant(self) -> bool:
        return self.source is Source.NUMBER and not self.stride

    @property
    def is_relative(self) -> bool:
        """Whether it lies in a frame or a block, whose own address is not known."""
        return self.source is Source.STACK or self.source is Source.HEAP


Values = frozenset[Value]

NULL = Value(Source.NUMBER)
ANY_NUMBER = Value(Source.INDEX, stride=1)
UNKNOWN = Value(Source.UNKNOWN)
GAVE_UP = Value(Source.UNKNOWN, of=ANY_SLOT)  # it stands for every other pointer
COMPUTED = Value(Source.COMPUTED)
RETURN_ADDRESS = Value(Source.RETURN_ADDRESS)
ARGUMENT = Value(Source.ARGUMENT)
NEVER_LOADED = Value(Source.NEVER_LOADED)
_STOOD_FOR = (Source.UNKNOWN, Source.NUMBER, Source.INDEX, Source.STACK, Source.HEAP)
_WITHOUT_OFFSET = (Source.COMPUTED, Source.ARGUMENT, Source.NEVER_LOADED)


def number(value: int) -> Value:
    return Value(Source.NUMBER, value)


def index(stride: int) -> Value:
    """Any multiple of a stride."""
    is_telling = 0 < abs(stride) < 1 << 16
    return Value(Source.INDEX, stride=abs(stride) if is_telling else 1, descends=stride < 0)


def is_unknown(values: Iterable[Value]) -> bool:
    return any(each.source is Source.UNKNOWN and not each.type for each in values)


def constants_in(values: Values) -> list[int]:
    return sorted(each.offset for each in values if each.is_constant)


def from_first_elements(addresses: Values) -> list[Value]:
    """A loop gives its first address, and all later ones from the second. This joins the two."""
    found = set(addresses)
    for later in addresses:
        first = later._replace(offset=later.offset - later.stride, stride=0, descends=False)
        if later.stride and first in addresses:
            found -= {first, later}
            found.add(later._replace(offset=first.offset))
    return sorted(found)


class Arithmetic:
    """Numbers wrap at the word size. Other offsets have a sign."""

    def __init__(self, mask: int, is_callable: Callable[[int], bool]) -> None:
        self._mask, self._half, self._is_callable = mask, mask + 1 >> 1, is_callable

    def joined(self, values: Iterable[Value]) -> Values:
        """An unknown pointer stands for all pointers to data, so beside it those are dropped."""
        found = frozenset(values)
        if len(found) < 2:
            return found
        unknown = [each for each in found if each.source is Source.UNKNOWN and not each.type]
        if len(found) > _MAX_VALUES or len(unknown) > _MAX_UNKNOWN:
            is_moved = any(each.offset or each.stride for each in unknown)
            unknown = [GAVE_UP, *[Value(Source.UNKNOWN, stride=1)] * is_moved]
        if not unknown:
            return found
        others = (each for each in found if each.source not in _STOOD_FOR or each.type)
        numbers = (each for each in found if each.is_constant and self._is_callable(each.offset))
        return frozenset([*unknown, *others, *numbers])

    def signed(self, value: int) -> int:
        return (value + self._half & self._mask) - self._half

    def moved(self, value: Value, offset: int, stride: int = 0, descends: bool = False) -> Value:
        source = value.source
        if source in _WITHOUT_OFFSET or not (offset or stride):
            return value
        offset = 0 if source is Source.INDEX else offset + value.offset
        offset = offset & self._mask if source is Source.NUMBER else self.signed(offset)
        stride = gcd(value.stride, stride)
        # What is added to is a pointer to data, so the slot that it came from no longer matters.
        of = NO_SLOT if source is Source.UNKNOWN and abs(offset) > 1 else value.of
        return Value(source, offset, stride, of, value.descends or descends, value.type)

    def plus(self, first: Value, second: Value) -> Value:
        if ARGUMENT in (first, second):
            return ARGUMENT
        if first.source is Source.INDEX or (
            first.source is Source.NUMBER and second.source is not Source.INDEX
        ):
            first, second = second, first
        if second.source in (Source.NUMBER, Source.INDEX):
            if first == NULL and second.source is Source.INDEX:
                return second
            return self.moved(first, second.offset, second.stride, second.descends)
        if first.is_relative or second.is_relative:
            return self.moved(first if first.is_relative else second, 0, 1)
        return Value(Source.UNKNOWN, stride=1)

    def times(self, value: Value, factor: int) -> Value:
        if factor == 1 or value == ARGUMENT:
            return value
        if value.is_constant or not factor:
            return number(value.offset * factor & self._mask)
        return index(factor * (value.stride if value.source is Source.INDEX else 1))

    def narrowed(self, value: Value, size: int, signed: bool) -> Value:
        """What a load of fewer bytes than a word makes of it."""
        if not value.is_constant:
            return value if value == ARGUMENT else ANY_NUMBER
        sign = signed << 8 * size - 1
        return number((value.offset & (1 << 8 * size) - 1 ^ sign) - sign & self._mask)

    def masked(self, value: Value, mask: int) -> Value:
        if value.is_constant or value == ARGUMENT:
            return value._replace(offset=value.offset & mask)
        if self.signed(mask) >= 0:
            stride = value.stride if value.source is Source.INDEX else 1
            return index(max(mask & -mask, stride & -stride))
        # Clearing the lowest bit takes a tag off a pointer, and clearing more aligns it.
        return value if self.signed(mask) == -2 else self.moved(value, 0, 1)
