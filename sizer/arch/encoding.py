"""The bit pattern of an instruction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import Flags, Ints


class Encoding(NamedTuple):
    mask: int  # the bits that tell this instruction from others
    bits: int  # their value
    address: int = 0  # the bits that hold an address, a part of one, or a distance to one

    def matches(self, words: Ints) -> Flags:
        found: Flags = words & self.mask == self.bits
        return found

    def fits(self, word: int) -> bool:
        return word & self.mask == self.bits


def any_of(encodings: Sequence[Encoding], word: Ints) -> Flags:
    found: Flags = np.any([encoding.matches(word) for encoding in encodings], axis=0)
    return found


def address_bits_of(words: Ints, encodings: Sequence[Encoding]) -> Ints:
    """For each instruction, the address bits of the first encoding that it has."""
    return np.select([e.matches(words) for e in encodings], [e.address for e in encodings])
