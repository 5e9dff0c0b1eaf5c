"""Find Xtensa instructions.

They are two or three bytes long, and zeros pad the gap after a jump, so code has to be walked
from each function's start.
"""

from array import array
from typing import NamedTuple

import numpy as np

from sizer.arch.scan import Program, words_at
from sizer.arch.xtensa import opcodes as op
from sizer.model.arrays import Ints

_LONGEST_PADDING = 16
# The first bytes of the instructions that may not lead to the next one.
_MAY_LEAVE = bytes(
    any((byte ^ each.bits) & each.mask & 0xFF == 0 for each in (*op.BRANCHES, *op.NO_WAY_ON))
    for byte in range(256)
)


class Code(NamedTuple):
    site: Ints
    word: Ints
    width: Ints


def decode(program: Program) -> Code:
    contents, functions = program.contents, program.functions
    sites = array("q")
    landings = set(program.case_labels().tolist())
    for start, end in zip(functions.start.tolist(), functions.end.tolist(), strict=True):
        _walk(contents.data, start, end, landings, sites)
    site = np.array(sites, np.int64)
    first_bytes = np.frombuffer(contents.data, np.uint8)[site]
    width = np.frombuffer(op.WIDTHS, np.uint8)[first_bytes].astype(np.int64)
    # Where a function's size ends inside an instruction, what follows is another's.
    width = np.minimum(width, functions.end[functions.find(site)] - site)
    return Code(site, words_at(contents, site, width), width)


def _walk(data: bytes, at: int, end: int, landings: set[int], sites: "array[int]") -> None:
    while at < end:
        sites.append(at)
        after = at + op.WIDTHS[data[at]]
        if _MAY_LEAVE[data[at]]:
            distance, goes_on = op.exits_of(int.from_bytes(data[at:after], "little"))
            if distance is not None:
                landings.add(at + distance)
            if not goes_on:
                after = _past_padding(data, after, landings)
        at = after


def _past_padding(data: bytes, at: int, landings: set[int]) -> int:
    """Skip zeros, but not the first byte of an instruction that something branches to."""
    limit = at + _LONGEST_PADDING
    while at < limit and not data[at] and at not in landings:
        at += 1
    return at
