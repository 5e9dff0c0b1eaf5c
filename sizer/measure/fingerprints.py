"""Take the fingerprints by which an item is found again in another build.

`Item.shape` has two halves. The lower is the outline: a CRC of the bytes without the instructions
and words that hold an address, mixed with the names of their targets. It is all that a snapshot of
format 1 has, so it must stay as it is. The upper half adds what the outline leaves out.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

import numpy as np

from sizer.measure.layout.items import ItemTable
from sizer.measure.layout.unwind import Unwind
from sizer.measure.references.graph import References
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Ints, expand, ints
from sizer.model.contents import Contents
from sizer.model.snapshot import OUTLINE_BITS, Kind

_HALF = (1 << OUTLINE_BITS) - 1
_LINE_AND_COLUMN = 8
_ODD = (0x1E3779B97F4A7C15, 0x3F58476D1CE4E5B9)  # multiplying by one stirs the bits upward
_DEPTH = 4  # of the targets behind a target, such as a literal's table and the table's strings


class Fingerprints(NamedTuple):
    """`Item.shape` and `Item.digest` of each item."""

    shapes: list[int]
    digests: list[int]


def take_fingerprints(
    contents: Contents,
    items: ItemTable,
    sites: Sites,
    unwind: Unwind,
    references: References,
    stamped: bytes | None,
) -> Fingerprints:
    """`stamped` is the contents' data with stamps masked; None leaves the digests out."""
    bounds = list(zip(items.ranges.start.tolist(), items.ranges.end.tolist(), strict=True))
    blanked = _blanked(contents, items, sites, unwind)
    crcs = ints(crc32(blanked[start:end]) for start, end in bounds)
    # A C++ name counts as it is mangled, since hosts spell it differently.
    spelled = (extent.name.mangled or extent.name.text if extent else "" for extent in items.extent)
    names = ints(crc32(name.encode()) for name in spelled)
    outline = _outlines(items, references, names, crcs)
    detail = _with_targets(items, references, names, outline, _details(contents, items, sites))
    # The highest bit stays clear, so that a shape fits a signed 64-bit number.
    shapes = (detail & _HALF >> 1) << OUTLINE_BITS | outline
    return Fingerprints(shapes.tolist(), digests_of(stamped, bounds))


def digests_of(data: bytes | None, bounds: Sequence[tuple[int, int]]) -> list[int]:
    if data is None:
        return [0] * len(bounds)
    view = memoryview(data)
    return [
        int.from_bytes(blake2b(view[start:end], digest_size=8).digest()) for start, end in bounds
    ]


def _blanked(contents: Contents, items: ItemTable, sites: Sites, unwind: Unwind) -> memoryview:
    """The data, with zeros for all that holds an address, and for the lines of panics."""
    data, moving = np.frombuffer(contents.data, np.uint8).copy(), sites.moving
    for byte in range(int(moving.widths.max(initial=0))):
        data[moving.instructions[moving.widths > byte] + byte] = 0
    for start, size in (
        (moving.words, contents.word_size),
        (unwind.moving_words, 4),
        (items.panic_locations + 2 * contents.word_size, _LINE_AND_COLUMN),
    ):
        data[expand(start, np.full(len(start), size))] = 0
    return data.data


def _outlines(items: ItemTable, references: References, names: Ints, crcs: Ints) -> Ints:
    # With addresses blanked, a call to one function looks like a call to another.
    identity, outline = np.where(references.dependent, crcs, names), crcs.copy()
    offset = (references.site - items.ranges.start[references.source]) & 0xFFFFFF
    np.add.at(outline, references.source, identity[references.target] * (2 * offset + 1) & _HALF)
    return outline & _HALF


def _details(contents: Contents, items: ItemTable, sites: Sites) -> Ints:
    """The opcodes and registers of blanked instructions, and where in its target each points."""
    moving, ranges = sites.moving, items.ranges
    # What lies at the edge of a section is chance, so there the section stands for the target.
    into = sites.held - ranges.start[ranges.find(sites.target)]
    into = np.where(sites.target < 0, ~contents.section_at(sites.held), into)
    detail = np.zeros(len(ranges), np.int64)
    facts = ((moving.instructions, moving.fixed_bits), (sites.site, into), moving.calls_outside)
    for site, fact in facts:
        item = ranges.find(site)
        np.add.at(detail, item[item >= 0], _mixed(site - ranges.start[item], fact)[item >= 0])
    return detail


def _with_targets(
    items: ItemTable, references: References, names: Ints, outline: Ints, own: Ints
) -> Ints:
    """Add what a target holds and points at, where no name of its own can stand for it."""
    _, name, bearers = np.unique(names, return_inverse=True, return_counts=True)
    # A panic's file is left out, because its path depends on where the source was checked out.
    unnamed = (references.dependent | (bearers[name] > 1)) & ~items.of_kind(Kind.PANIC_LOCATION)
    rows = unnamed[references.target]
    source, target = references.source[rows], references.target[rows]
    offset = references.site[rows] - items.ranges.start[source]
    detail = own
    for _ in range(_DEPTH):
        behind, detail = _mixed(offset, detail[target] + outline[target]), own.copy()
        np.add.at(detail, source, behind)
    return detail


def _mixed(offset: Ints, fact: Ints) -> Ints:
    """A hash of each pair."""
    value = (offset + 1) * _ODD[0] + fact
    value = (value ^ value >> 29) * _ODD[1]
    return value >> OUTLINE_BITS & _HALF
