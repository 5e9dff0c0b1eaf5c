"""Name each piece, and take the fingerprints by which it is found again in another build."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal
from zlib import crc32

import numpy as np

from sizer.attribution.extents import Extent
from sizer.attribution.intervals import expand, ints
from sizer.attribution.links import Links
from sizer.attribution.memory import Ints, Memory
from sizer.attribution.pieces import Pieces
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Item

_PHRASES = {
    "jump-table": "jump table in",
    "panic-location": "panic location in",
    "literal-pool": "literal pool in",
    "unwind": "unwind entry of",
}
_ORIGINS: dict[str, Literal["rust", "symbol"]] = {"rust": "rust", "symbol": "symbol"}


def make_items(
    memory: Memory,
    pieces: Pieces,
    links: Links,
    address_bytes: Ints,
    roots: dict[int, str],
    stamped: bytes | None,
) -> list[Item]:
    """`stamped` is the memory's data with stamps masked; None leaves the digests out."""
    start, end = pieces.ranges.start, pieces.ranges.end
    bounds = list(zip(start.tolist(), end.tolist(), strict=True))
    own_names = [extent.name.text if extent else "" for extent in pieces.extent]
    names = _names(pieces, links, own_names, roots)
    shapes = _shapes(memory, pieces, links, own_names, address_bytes, bounds)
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
    seeds = seeds[np.argsort(rank[links.source[seeds]], kind="stable")]
    holders = links.spread(links.target[seeds].tolist(), links.source[seeds].tolist())

    def made_up(piece: int) -> str:
        kind = pieces.kind[piece]
        if kind == "padding":
            return PADDING
        if piece in holders:
            return f"{_PHRASES.get(kind) or kind + ' in'} {own_names[holders[piece]]}"
        return "vector table" if roots.get(piece) == "vector table" else UNATTRIBUTED

    return [
        name or text or made_up(piece)
        for piece, (name, text) in enumerate(zip(own_names, pieces.text, strict=True))
    ]


def _shapes(
    memory: Memory,
    pieces: Pieces,
    links: Links,
    own_names: list[str],
    address_bytes: Ints,
    bounds: list[tuple[int, int]],
) -> list[int]:
    masked = np.frombuffer(memory.data, np.uint8).copy()
    masked[address_bytes] = 0
    lines = pieces.panic_locations + 2 * memory.word_size
    masked[expand(lines, np.full(len(lines), 8))] = 0
    view = masked.data
    shape = ints([crc32(view[start:end]) for start, end in bounds])

    # With addresses blanked, a call to one function looks like a call to another.
    identity = shape.copy()
    named = np.flatnonzero(~links.dependent)
    identity[named] = [crc32(own_names[piece].encode()) for piece in named.tolist()]
    offset = (links.site - pieces.ranges.start[links.source]) & 0xFFFFFF
    np.add.at(shape, links.source, identity[links.target] * (2 * offset + 1) & 0xFFFFFFFF)
    shapes: list[int] = (shape & 0xFFFFFFFF).tolist()
    return shapes
