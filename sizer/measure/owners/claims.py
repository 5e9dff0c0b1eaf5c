"""Claims on bytes, from DWARF and from link maps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.libraries import (
    library_of_archive,
    library_of_file,
    short_file,
    short_rust_file,
)
from sizer.model.arrays import Flags, Ints, among, flag_at, ints
from sizer.model.contents import Contents
from sizer.model.memory import LinkMap
from sizer.model.snapshot import PADDING, UNATTRIBUTED, Evidence, Kind
from sizer.readers.dwarf import Source, Sources


class Owner(NamedTuple):
    crate: str
    module: str
    file: str
    evidence: Evidence
    users: tuple[str, ...] = ()


NOBODY = Owner(UNATTRIBUTED, UNATTRIBUTED, "", Evidence.NONE)
FILL = Owner(PADDING, PADDING, "", Evidence.PADDING)


class Owners:
    """Numbers owners, so that arrays can hold them. Number 0 is nobody."""

    def __init__(self) -> None:
        self.rows = [NOBODY]
        self._numbers = {NOBODY: 0}

    def number(self, owner: Owner) -> int:
        if owner not in self._numbers:
            self._numbers[owner] = len(self.rows)
            self.rows.append(owner)
        return self._numbers[owner]


@dataclass(frozen=True)
class Claims:
    """Ranges of positions and their owners. Where they overlap, the later one holds."""

    start: Ints
    end: Ints
    owner: Ints

    def at(self, points: Ints) -> Ints:
        """The owner in the last claim that covers each of these sorted positions; 0 if none does.

        Each claim is laid down as two blocks whose length is a power of two, and blocks are then
        halved level by level. That takes the same time however deeply claims are nested.
        """
        first, last = np.searchsorted(points, self.start), np.searchsorted(points, self.end)
        level = np.frexp(np.maximum(last - first, 0))[1] - 1
        best = np.zeros(len(points), np.int32)
        for power in range(int(level.max(initial=-1)), -1, -1):
            length = 1 << power
            best[length:] = np.maximum(best[length:], best[:-length])
            rows = np.flatnonzero(level == power)
            for start in (first[rows], last[rows] - length):
                np.maximum.at(best, start, (rows + 1).astype(np.int32))
        return np.append(0, self.owner)[best]


def live_ranges(contents: Contents, extents: Extents, sources: Sources) -> Flags:
    """Which ranges of `sources` are code that the linker kept."""
    start = contents.position(sources.start)
    end = start + np.minimum(sources.end - sources.start, len(contents.data))
    # The linker leaves discarded functions at address 0, where some chips have their flash.
    functions = extents.functions
    holder = functions.find(start)
    is_function = among(start, functions.start) & (np.append(functions.end, -1)[holder] == end)
    live: Flags = (start >= 0) & ((sources.start > 1) | is_function)
    live &= (sources.function < 0) | live[sources.function]
    return live


def claims_from_dwarf(
    contents: Contents,
    extents: Extents,
    items: ItemTable,
    sources: Sources,
    live: Flags,
    owners: Owners,
) -> Claims:
    """The owners of code and variables. Inlined code of the standard library is its caller's."""
    own = [source_owner(source) for source in sources.sources]
    numbers = ints([owners.number(owner) for owner in own])
    as_inlined = ints([owners.number(owner._replace(evidence=Evidence.INLINE)) for owner in own])
    claimed = np.where(sources.call >= 0, as_inlined[sources.source], numbers[sources.source])
    start = contents.position(sources.start)
    end = start + np.minimum(sources.end - sources.start, len(contents.data))
    live = live & (numbers[sources.source] != 0)
    live &= ~flag_at(sources.calls.is_standard, sources.call)

    variable = contents.position(sources.variable)
    item = items.ranges.find(variable)
    is_data = ~items.of_kind(Kind.CODE)
    placed = among(variable, extents.ranges.start) & is_data[item] & (sources.variable > 0)
    placed &= numbers[sources.variable_source] != 0
    return Claims(
        np.concatenate([start[live], variable[placed]]),
        np.concatenate([end[live], items.ranges.end[item[placed]]]),
        np.concatenate([claimed[live], numbers[sources.variable_source[placed]]]),
    )


def source_owner(source: Source) -> Owner:
    if source.rust:
        crate = source.module.partition("::")[0]
        file = short_rust_file(crate, source.path)
        return Owner(crate, source.module, file, Evidence.DWARF) if crate else NOBODY
    if not source.path:
        return NOBODY
    library = library_of_file(source.path)
    return Owner(library, library, short_file(library, source.path), Evidence.DWARF)


def claims_from_map(
    contents: Contents, link_map: LinkMap, owners: Owners, by_dwarf: Claims | None
) -> Claims:
    names = {section.name for section in contents.sections}
    placements = [
        placement
        for placement in link_map.placements
        if placement.output in names and placement.address < 1 << 62
    ]
    start = contents.position(ints([placement.address for placement in placements]))
    size = ints([min(placement.size, 1 << 47) for placement in placements])
    end = np.minimum(start + size, contents.end[contents.section_at(start)])

    # DWARF knows an object's source file, and its folder says more than the build folder's name.
    compiled: dict[tuple[str, str], Owner] = {}
    if by_dwarf is not None:
        first = dict(zip(by_dwarf.start[::-1].tolist(), by_dwarf.owner[::-1].tolist(), strict=True))
        for placement, position in zip(placements, start.tolist(), strict=True):
            if position in first:
                key = placement.archive, placement.object
                compiled.setdefault(key, owners.rows[first[position]])

    numbers: dict[tuple[str, str], int] = {}
    for key in dict.fromkeys((placement.archive, placement.object) for placement in placements):
        numbers[key] = owners.number(_object_owner(*key, compiled.get(key)))
    fill = owners.number(FILL)
    owner = ints([fill if p.name == "*fill*" else numbers[p.archive, p.object] for p in placements])
    keep = (start >= 0) & (owner != 0)
    return Claims(start[keep], end[keep], owner[keep])


def _object_owner(archive: str, member: str, compiled: Owner | None) -> Owner:
    if member.endswith(".rcgu.o"):
        # Outside its rlib, a Rust object may hold every crate, merged by link-time optimisation.
        crate = library_of_archive(archive) if archive.endswith(".rlib") else ""
        return Owner(crate, crate, "", Evidence.MAP) if crate else NOBODY
    if not member or member == "linker stubs" or ".ltrans" in member:
        return NOBODY
    if compiled and not archive:
        return compiled._replace(evidence=Evidence.MAP)
    library = library_of_archive(archive) if archive else library_of_file(member)
    return Owner(
        library, library, short_file(library, compiled.file if compiled else member), Evidence.MAP
    )
