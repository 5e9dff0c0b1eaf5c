"""A program as a decoder is given it, and the decoding that instruction sets share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.model.arrays import Flags, Ints, Ranges, ints
from sizer.model.contents import Contents

Result = TypeVar("Result")


class Program(Struct, frozen=True, kw_only=True, dict=True):
    """The bytes, and where symbols say that the code is."""

    contents: Contents
    functions: Ranges
    names: Sequence[str]  # of each function
    outlined: Flags  # for each function: the compiler cut it out of others
    # For each function: it is a label or an entry point in assembly, which goes on in the next.
    runs_on: Flags
    data_in_code: Ranges
    case_labels: Callable[[], Ints]  # the places inside functions that data points at; sorted

    def once(self, work: Callable[["Program"], Result]) -> Result:
        """`work(self)`, which is kept for the next who asks. It must not be changed."""
        if work not in self._results:
            self._results[work] = work(self)
        result: Result = self._results[work]
        return result

    def forget(self) -> None:
        """Let go of all that `once` has kept."""
        self._results.clear()

    @cached_property
    def _results(self) -> dict[object, Any]:
        return {}


class Uses(NamedTuple):
    """Instructions, by position, and the address that each uses. It may lie outside the image."""

    site: Ints
    target: Ints

    @staticmethod
    def joined(parts: Sequence["Uses"]) -> "Uses":
        empty = ints(())
        return Uses(
            np.concatenate([empty, *(part.site for part in parts)]),
            np.concatenate([empty, *(part.target for part in parts)]),
        )

    def only(self, keep: Flags) -> "Uses":
        return Uses(self.site[keep], self.target[keep])


def halfwords(contents: Contents) -> NDArray[np.uint16]:
    return np.frombuffer(contents.data, "<u2")


def words_at(contents: Contents, site: Ints, width: Ints) -> Ints:
    """The little-endian numbers of up to four bytes at these positions, aligned or not."""
    words = np.ndarray(len(contents.data) - 3, "<u4", contents.data, strides=1)
    found: Ints = words[site].astype(np.int64) & (1 << 8 * width) - 1
    return found


def instruction_starts(wide: Flags, program: Program) -> Ints:
    """For code of 16- and 32-bit instructions: the halfwords that start one.

    `wide` marks the halfwords that would start a 32-bit instruction. Whatever follows one that
    is not wide starts an instruction, so starts simply alternate along each run of wide ones.
    With a bit for each halfword, one long addition finds all the runs that begin at an even one.
    """
    count, functions = len(wide), program.functions
    code = _covered(count, functions) & ~_covered(count, program.data_in_code)
    may_lead = wide & code
    may_lead[(functions.start - 1) // 2] = False
    runs = int.from_bytes(np.packbits(may_lead, bitorder="little").tobytes(), "little")
    even = int.from_bytes(b"\x55" * (count // 8 + 1), "little")
    from_even = runs & ~(runs + (runs & ~(runs << 1) & even))
    leading = from_even & even | (runs ^ from_even) & ~even
    packed = np.frombuffer((leading << 1).to_bytes(count // 8 + 1, "little"), np.uint8)
    trailing = np.unpackbits(packed, count=count, bitorder="little").view(bool)
    return np.flatnonzero(code & ~trailing)


def _covered(count: int, ranges: Ranges) -> Flags:
    """Which halfwords lie wholly inside these ranges. A stray label can start one anywhere."""
    first = (ranges.start + 1) // 2
    edges = np.stack([first, np.maximum(ranges.end // 2, first)], axis=1).ravel()
    lengths = np.diff(edges, prepend=0, append=count)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
