"""Name each piece, and take the fingerprints by which it is found again in another build."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal
from zlib import crc32

import numpy as np

from sizer.attribution.extents import Extent
from sizer.attribution.intervals import expand, ints
from sizer.attribution.links import VECTOR_TABLE, Links
from sizer.attribution.memory import Memory
from sizer.attribution.pieces import Pieces
from sizer.attribution.references import References
from sizer.attribution.unwind import Unwind
from sizer.model.names import held_name
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Item

_ORIGINS: dict[str, Literal["rust", "symbol"]] = {"rust": "rust", "symbol": "symbol"}


def without_positions(
    memory: Memory, references: References, unwind: Unwind, pieces: Pieces
) -> memoryview:
    """The memory's data, with zeros for addresses and for the lines and columns of panics."""
    masked = references.masked.copy()
    lines = pieces.panic_locations + 2 * memory.word_size
    for start, size in ((unwind.moving_words, 4), (lines, 8)):
        masked[expand(start, np.full(len(start), size))] = 0
    return masked.data


def make_items(
    memory: Memory,
    pieces: Pieces,
    links: Links,
    masked: memoryview,
    roots: dict[int, str],
    stamped: bytes | None,
) -> list[Item]:
    """`stamped` is the memory's data with stamps masked; None leaves the digests out."""
    start, end = pieces.ranges.start, pieces.ranges.end
    bounds = list(zip(start.tolist(), end.tolist(), strict=True))
    own_names = [extent.name.text if extent else "" for extent in pieces.extent]
    names = _names(pieces, links, own_names, roots)
    shapes = _shapes(pieces, links, own_names, masked, bounds)
    digests = digests_of(stamped, bounds)
    section = np.array(memory.placed_index, np.int64)[memory.section_at(start)]
    columns = (section.tolist(), memory.address_at(start).tolist(), (end - start).tolist())
    return [
        Item(
            section, address, size, name, kind,
            _ORIGINS.get(extent.name.role, "anonymous") if extent else "anonymous",
            shape, digest,
            _aliases(extent) if extent and extent.others else (),
        )
        for section, address, size, name, kind, extent, shape, digest in zip(
            *columns, names, pieces.kind, pieces.extent, shapes, digests, strict=True
        )
    ]  # fmt: skip


def _aliases(extent: Extent) -> tuple[str, ...]:
    return tuple(dict.fromkeys(other.text for other in extent.others if other.text))


def digests_of(data: bytes | None, bounds: Sequence[tuple[int, int]]) -> list[int]:
    if data is None:
        return [0] * len(bounds)
    view = memoryview(data)
    return [
        int.from_bytes(blake2b(view[start:end], digest_size=8).digest()) for start, end in bounds
    ]


def _names(pieces: Pieces, links: Links, own_names: list[str], roots: dict[int, str]) -> list[str]:
    # Of the symbols that reach a piece, the first by name lends it its name: addresses shift.
    by_name = sorted(range(len(own_names)), key=own_names.__getitem__)
    rank = np.empty(len(by_name), np.int64)
    rank[by_name] = np.arange(len(by_name))
    named = np.array([bool(name) for name in own_names], bool)
    seeds = links.seeds[named[links.source[links.seeds]] & ~named[links.target[links.seeds]]]
    held, holder = links.spread(links.target[seeds], rank[links.source[seeds]], rank * 0)

    names = [name or text for name, text in zip(own_names, pieces.text, strict=True)]
    for piece, place in zip(held.tolist(), holder.tolist(), strict=True):
        if not names[piece]:
            names[piece] = held_name(pieces.kind[piece], own_names[by_name[place]])
    for piece, reason in roots.items():
        if reason == VECTOR_TABLE and not names[piece]:
            names[piece] = VECTOR_TABLE
    return [
        name or (PADDING if kind == "padding" else UNATTRIBUTED)
        for name, kind in zip(names, pieces.kind, strict=True)
    ]


def _shapes(
    pieces: Pieces,
    links: Links,
    own_names: list[str],
    masked: memoryview,
    bounds: list[tuple[int, int]],
) -> list[int]:
    shape = ints([crc32(masked[start:end]) for start, end in bounds])

    # With addresses blanked, a call to one function looks like a call to another.
    identity = shape.copy()
    named = np.flatnonzero(~links.dependent)
    identity[named] = [crc32(own_names[piece].encode()) for piece in named.tolist()]
    offset = (links.site - pieces.ranges.start[links.source]) & 0xFFFFFF
    np.add.at(shape, links.source, identity[links.target] * (2 * offset + 1) & 0xFFFFFFFF)
    shapes: list[int] = (shape & 0xFFFFFFFF).tolist()
    return shapes
