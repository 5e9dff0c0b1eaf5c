"""Name each item, and make its record."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from sizer.measure.fingerprints import Fingerprints
from sizer.measure.layout.extents import Extent
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.graph import References
from sizer.model.contents import Contents
from sizer.model.graph import Root, RootKind
from sizer.model.names import held_name
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Item, Kind

_ORIGINS: dict[str, Literal["rust", "symbol"]] = {"rust": "rust", "symbol": "symbol"}


def make_items(
    contents: Contents,
    items: ItemTable,
    references: References,
    roots: Sequence[Root],
    fingerprints: Fingerprints,
) -> list[Item]:
    start, end = items.ranges.start, items.ranges.end
    own_names = [extent.name.text if extent else "" for extent in items.extent]
    names, holders = _names(items, references, own_names, roots)
    section = np.array(contents.placed_index, np.int64)[contents.section_at(start)]
    columns = (section.tolist(), contents.address_at(start).tolist(), (end - start).tolist())
    return [
        Item(
            section, address, size, name, kind,
            _ORIGINS.get(extent.name.role, "anonymous") if extent else "anonymous",
            shape, digest,
            _aliases(extent) if extent and extent.others else (),
            holder,
        )
        for section, address, size, name, holder, kind, extent, shape, digest in zip(
            *columns, names, holders, items.kind, items.extent, *fingerprints, strict=True
        )
    ]  # fmt: skip


def _aliases(extent: Extent) -> tuple[str, ...]:
    return tuple(dict.fromkeys(other.text for other in extent.others if other.text))


def _names(
    items: ItemTable, references: References, own_names: list[str], roots: Sequence[Root]
) -> tuple[list[str], list[str]]:
    """Each item's name, and its holder."""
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
    holders = [extent.name.callee if extent else "" for extent in items.extent]
    for item, place in zip(held.tolist(), holder.tolist(), strict=True):
        if not names[item]:
            holders[item] = own_names[by_name[place]]
            names[item] = held_name(items.kind[item], holders[item])
    for root in roots:
        if root.kind is RootKind.VECTOR_TABLE and not names[root.item]:
            names[root.item] = root.kind.value
    return [
        name or (PADDING if kind == Kind.PADDING else UNATTRIBUTED)
        for name, kind in zip(names, items.kind, strict=True)
    ], holders
