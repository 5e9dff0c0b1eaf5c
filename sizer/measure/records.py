"""Name each item, and take the fingerprints by which it is found again in another build."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal
from zlib import crc32

import numpy as np

from sizer.measure.layout.extents import Extent
from sizer.measure.layout.items import ItemTable
from sizer.measure.layout.unwind import Unwind
from sizer.measure.references.graph import References
from sizer.measure.references.sites import Sites
from sizer.model.arrays import expand, ints
from sizer.model.contents import Contents
from sizer.model.graph import Root, RootKind
from sizer.model.names import held_name
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Item, Kind

_ORIGINS: dict[str, Literal["rust", "symbol"]] = {"rust": "rust", "symbol": "symbol"}


def without_positions(
    contents: Contents, sites: Sites, unwind: Unwind, items: ItemTable
) -> memoryview:
    """The contents' data, with zeros for addresses and for the lines and columns of panics."""
    masked = sites.masked.copy()
    lines = items.panic_locations + 2 * contents.word_size
    for start, size in ((unwind.moving_words, 4), (lines, 8)):
        masked[expand(start, np.full(len(start), size))] = 0
    return masked.data


def make_items(
    contents: Contents,
    items: ItemTable,
    references: References,
    masked: memoryview,
    roots: Sequence[Root],
    stamped: bytes | None,
) -> list[Item]:
    """`stamped` is the contents' data with stamps masked; None leaves the digests out."""
    start, end = items.ranges.start, items.ranges.end
    bounds = list(zip(start.tolist(), end.tolist(), strict=True))
    own_names = [extent.name.text if extent else "" for extent in items.extent]
    names = _names(items, references, own_names, roots)
    shapes = _shapes(items, references, own_names, masked, bounds)
    digests = digests_of(stamped, bounds)
    section = np.array(contents.placed_index, np.int64)[contents.section_at(start)]
    columns = (section.tolist(), contents.address_at(start).tolist(), (end - start).tolist())
    return [
        Item(
            section, address, size, name, kind,
            _ORIGINS.get(extent.name.role, "anonymous") if extent else "anonymous",
            shape, digest,
            _aliases(extent) if extent and extent.others else (),
        )
        for section, address, size, name, kind, extent, shape, digest in zip(
            *columns, names, items.kind, items.extent, shapes, digests, strict=True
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


def _names(
    items: ItemTable, references: References, own_names: list[str], roots: Sequence[Root]
) -> list[str]:
    # Of the symbols that reach an item, the first by name lends it its name: addresses shift.
    by_name = sorted(range(len(own_names)), key=own_names.__getitem__)
    rank = np.empty(len(by_name), np.int64)
    rank[by_name] = np.arange(len(by_name))
    named = np.array([bool(name) for name in own_names], bool)
    seeds = references.seeds[
        named[references.source[references.seeds]] & ~named[references.target[references.seeds]]
    ]
    held, holder = references.spread(
        references.target[seeds], rank[references.source[seeds]], rank * 0
    )

    names = [name or text for name, text in zip(own_names, items.text, strict=True)]
    for item, place in zip(held.tolist(), holder.tolist(), strict=True):
        if not names[item]:
            names[item] = held_name(items.kind[item], own_names[by_name[place]])
    for root in roots:
        if root.kind is RootKind.VECTOR_TABLE and not names[root.item]:
            names[root.item] = root.kind.value
    return [
        name or (PADDING if kind == Kind.PADDING else UNATTRIBUTED)
        for name, kind in zip(names, items.kind, strict=True)
    ]


def _shapes(
    items: ItemTable,
    references: References,
    own_names: list[str],
    masked: memoryview,
    bounds: list[tuple[int, int]],
) -> list[int]:
    shape = ints([crc32(masked[start:end]) for start, end in bounds])

    # With addresses blanked, a call to one function looks like a call to another.
    identity = shape.copy()
    named = np.flatnonzero(~references.dependent)
    identity[named] = [crc32(own_names[item].encode()) for item in named.tolist()]
    offset = (references.site - items.ranges.start[references.source]) & 0xFFFFFF
    np.add.at(shape, references.source, identity[references.target] * (2 * offset + 1) & 0xFFFFFFFF)
    shapes: list[int] = (shape & 0xFFFFFFFF).tolist()
    return shapes
