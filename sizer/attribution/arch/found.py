"""What a scan of machine code finds, and the decoding that architectures share."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sizer.attribution.extents import Extents
from sizer.attribution.intervals import Ranges, distinct, ints
from sizer.attribution.memory import Flags, Ints, Memory
from sizer.attribution.pointers import Targets, find_candidates


@dataclass
class Found:
    """Sites are positions. Targets are addresses, which may lie outside the image."""

    calls: list[tuple[Ints, Ints]] = field(default_factory=list)  # site, target
    addresses: list[tuple[Ints, Ints]] = field(default_factory=list)  # relative, so surely one
    numbers: list[tuple[Ints, Ints]] = field(default_factory=list)  # built up; may be an address
    literals: list[tuple[Ints, Ints]] = field(default_factory=list)  # loads a word from the target
    # A site above, and the site of an instruction that holds the other half of its address.
    partners: list[tuple[Ints, Ints]] = field(default_factory=list)
    # A site in `numbers`, and the offset at which the code first reads through that address.
    first_reads: tuple[Ints, Ints] = field(default_factory=lambda: (ints(()), ints(())))
    tables: Ints = field(default_factory=lambda: ints(()))  # jump tables inside functions
    widths: NDArray[np.uint8] | int = 4  # of the instruction at each halfword, or of all
    notes: tuple[str, ...] = ()


def case_labels(memory: Memory, extents: Extents) -> Ints:
    """The places inside functions that words of data point at. Sorted."""
    candidates = find_candidates(memory, extents, Targets(memory, extents))
    return distinct(candidates.target[candidates.inside_function])


def halfwords(memory: Memory) -> NDArray[np.uint16]:
    return np.frombuffer(memory.data, "<u2")


def instruction_starts(wide: Flags, extents: Extents) -> Ints:
    """For code of 16- and 32-bit instructions: the halfwords that start one.

    `wide` marks the halfwords that would start a 32-bit instruction. Whatever follows one that
    is not wide starts an instruction, so starts simply alternate along each run of wide ones.
    With a bit for each halfword, one long addition finds all the runs that begin at an even one.
    """
    count, functions = len(wide), extents.functions
    code = _covered(count, functions) & ~_covered(count, extents.data_in_code)
    may_lead = wide & code
    may_lead[functions.start // 2 - 1] = False
    runs = int.from_bytes(np.packbits(may_lead, bitorder="little").tobytes(), "little")
    even = int.from_bytes(b"\x55" * (count // 8 + 1), "little")
    from_even = runs & ~(runs + (runs & ~(runs << 1) & even))
    leading = from_even & even | (runs ^ from_even) & ~even
    packed = np.frombuffer((leading << 1).to_bytes(count // 8 + 1, "little"), np.uint8)
    trailing = np.unpackbits(packed, count=count, bitorder="little").view(bool)
    return np.flatnonzero(code & ~trailing)


def _covered(count: int, ranges: Ranges) -> Flags:
    edges = np.stack([ranges.start // 2, ranges.end // 2], axis=1).ravel()
    lengths = np.diff(edges, prepend=0, append=count)
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
