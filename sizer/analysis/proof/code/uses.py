"""Follow a pointer through the registers of its function, to learn what it is for.

The value alone often cannot tell: the end of one array is the start of the next variable.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sizer.arch.listing import Effect
from sizer.arch.paths import Paths

_MOST_VISITS = 400


@dataclass
class Use:
    """Offsets count from the pointer."""

    accessed: set[int] = field(default_factory=set)  # by loads and stores
    indexed: set[int] = field(default_factory=set)  # the same, with an unknown amount added
    derived: set[int] = field(default_factory=set)  # the pointers that are made from it
    is_compared: bool = False
    is_stepped: bool = False  # a loop moves it on, or an index is added to it


class _Held(NamedTuple):
    offset: int
    is_exact: bool = True


def use_of(paths: Paths, first: int | None) -> Use:
    """What becomes of the value that this step leaves in its destination."""
    use = Use()

    def visit(step: int, effect: Effect, register: int, held: _Held) -> Iterator[tuple[int, _Held]]:
        if effect.access and effect.access.register == register:
            start = held.offset + effect.access.amount
            words = range(start, start + 4 * effect.words, 4)
            (use.accessed if held.is_exact else use.indexed).update(words)
        if register in effect.indexes:
            use.indexed.add(held.offset)
        use.is_compared |= register in effect.compares
        use.is_stepped |= register in effect.indexes or register in effect.adds
        if register in effect.adds:
            yield effect.writes[0], _Held(held.offset, is_exact=False)
        if effect.copy and effect.copy.register == register:
            use.is_stepped |= effect.writes[0] == register and effect.copy.amount != 0
            use.derived.update([held.offset + effect.copy.amount] if held.is_exact else [])
            yield effect.writes[0], held._replace(offset=held.offset + effect.copy.amount)
        if effect.advance and effect.advance.register == register:
            use.is_stepped = True
            held = held._replace(offset=held.offset + effect.advance.amount)
        if register not in effect.writes:
            yield register, held

    if first is not None:
        paths.walk(first, _Held(0), visit, _MOST_VISITS)
    return use
