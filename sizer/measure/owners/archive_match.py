"""Find the object in a static library that each function and variable came from.

A name alone proves nothing: a build folder keeps the archives of earlier builds, and a program may
define a name that a library defines too. So the linked bytes must be the object's, apart from what
relocations rewrite and what relaxation removes.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from posixpath import basename
from typing import NamedTuple

import numpy as np

from sizer.arch import architecture_of
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.objects import LinkedObject, ObjectRanges
from sizer.measure.references.graph import References
from sizer.model.archives import Archive, ArchiveMember, Definition
from sizer.model.arrays import Flags, Ints, ints
from sizer.model.contents import Contents
from sizer.model.snapshot import Kind

_MIN_SHARE_THAT_FITS = 0.75  # of an object's global bytes
# For code that the linker recodes
_MIN_SHARE_OF_PAIRS = 0.6
_MAX_GROWTH = 8
_MAX_LISTED = 3
_NONE, _SEVERAL = -1, -2


class _Linked(NamedTuple):
    """A symbol of the program."""

    item: int
    size: int
    is_global: bool
    is_code: bool
    data: bytes  # empty for a variable that is not stored


class _ObjectMatch(NamedTuple):
    item: int
    is_strong: bool  # no other object in the link can define it


class ArchiveMatch(NamedTuple):
    ranges: ObjectRanges
    used: tuple[str, ...]  # the paths of the archives that own something
    notes: tuple[str, ...]


def match_archives(
    contents: Contents, items: ItemTable, references: References, archives: Sequence[Archive]
) -> ArchiveMatch:
    linked = _linked_symbols(contents, items, archives)
    fits = _resembles if architecture_of(contents.elf.machine).linker_recodes else _is_linked_as
    objects: list[LinkedObject] = []
    offers: dict[int, list[tuple[bool, int]]] = defaultdict(list)
    misfits: dict[str, set[int]] = defaultdict(set)
    for archive in archives:
        for member in archive.members:
            matches = _matches(member, linked, fits)
            if matches is None:
                exported = (d.name for d in member.definitions if d.binding == "global")
                misfits[archive.path].update(s.item for name in exported for s in linked[name])
                continue
            for match in matches:
                offers[match.item].append((match.is_strong, len(objects)))
            objects.append(LinkedObject(archive.path, member.name, archive.bundled_in))

    source = np.full(len(items.kind), _NONE)
    for item, offered in offers.items():
        source[item] = _chosen(offered, objects)
    source = _with_private_items(contents, items, references, source)
    rows = np.flatnonzero(source >= 0)
    used = tuple(sorted({objects[number].archive for number in set(source[rows].tolist())}))
    ranges = ObjectRanges(
        start=items.ranges.start[rows],
        end=items.ranges.end[rows],
        object=source[rows],
        is_certain=~references.dependent[rows],
        objects=objects,
    )
    stale = [path for path, wanted in misfits.items() if (source[ints(wanted)] == _NONE).any()]
    return ArchiveMatch(ranges, used, (_note_on(stale),) if stale else ())


def _linked_symbols(
    contents: Contents, items: ItemTable, archives: Sequence[Archive]
) -> dict[str, list[_Linked]]:
    names = {d.name for a in archives for member in a.members for d in member.definitions}
    symbols = [symbol for symbol in contents.elf.symbols if symbol.name in names]
    start = contents.position_in(ints(s.section for s in symbols), ints(s.address for s in symbols))
    item = items.ranges.find(start)
    linked = defaultdict(list)
    for symbol, at, holder in zip(symbols, start.tolist(), item.tolist(), strict=True):
        if holder >= 0:  # and not in ROM
            data = contents.data[at : at + symbol.size]
            linked[symbol.name].append(
                _Linked(holder, symbol.size, symbol.binding != "local", symbol.type == "func", data)
            )
    return linked


def _matches(
    member: ArchiveMember,
    linked: dict[str, list[_Linked]],
    fits: Callable[[Definition, _Linked], bool],
) -> list[_ObjectMatch] | None:
    """The program's items that are this member's. None if the link did not use the member."""
    matches: list[_ObjectMatch] = []
    fitting = compared = 0
    is_needed = False
    for definition in member.definitions:
        namesakes = linked[definition.name]
        if definition.binding == "local":
            namesakes = [symbol for symbol in namesakes if not symbol.is_global]
        same = [symbol for symbol in namesakes if fits(definition, symbol)]
        is_strong = definition.binding == "global"
        if is_strong and len(namesakes) == 1:
            weight = max(definition.size, 1)
            fitting, compared = fitting + weight * len(same), compared + weight
            is_needed |= bool(same)
            # If the member was linked, nothing else can have defined this.
            if 0 < namesakes[0].size <= definition.size or same:
                matches.append(_ObjectMatch(namesakes[0].item, is_strong=True))
        elif len(same) == 1:
            is_needed |= definition.binding != "local"
            matches.append(_ObjectMatch(same[0].item, is_strong))
    return matches if is_needed and fitting >= compared * _MIN_SHARE_THAT_FITS else None


def _is_linked_as(definition: Definition, symbol: _Linked) -> bool:
    removed = definition.size - symbol.size
    kept = sum(len(stretch.data) for stretch in definition.stretches)
    if removed < 0 or kept > symbol.size or (removed and not symbol.data):
        return False
    at = 0
    for offset, data in definition.stretches:
        at = symbol.data.find(data, max(at, offset - removed), offset + len(data))
        if at < 0:
            return False
        at += len(data)
    return True


def _resembles(definition: Definition, symbol: _Linked) -> bool:
    """Whether most pairs of neighbouring bytes are still there, if some instructions are not."""
    if _is_linked_as(definition, symbol):
        return True
    if not (
        symbol.is_code and definition.size // 2 <= symbol.size <= definition.size + _MAX_GROWTH
    ):
        return False
    pairs = [pair for stretch in definition.stretches for pair in pairwise(stretch.data)]
    linked = set(pairwise(symbol.data))
    return sum(pair in linked for pair in pairs) >= len(pairs) * _MIN_SHARE_OF_PAIRS


def _chosen(offered: list[tuple[bool, int]], objects: list[LinkedObject]) -> int:
    """Copies of one archive agree on the library. Different libraries leave it open."""
    numbers = [number for is_strong, number in offered if is_strong == max(offered)[0]]
    return numbers[0] if len({basename(objects[n].archive) for n in numbers}) == 1 else _SEVERAL


def _with_private_items(
    contents: Contents, items: ItemTable, references: References, source: Ints
) -> Ints:
    """Add the static functions and nameless pieces that only one object can have brought."""
    local = contents.elf.local
    is_static = np.zeros(len(source), bool)
    start = contents.position_in(local.section, local.address)[local.private]
    holder = items.ranges.find(start)
    is_static[holder[(holder >= 0) & (items.ranges.start[holder] == start)]] = True
    is_rust = np.array([bool(e and e.name.role == "rust") for e in items.extent], bool)
    is_static &= ~references.dependent & ~is_rust
    while (found := _used_from_one(references, source, is_static)).max(initial=_NONE) >= 0:
        source = np.where(found >= 0, found, source)
    is_nameless = np.array([not (extent and extent.name.text) for extent in items.extent], bool)
    between = _between_items_of_one(contents, items, source)
    takes = (source < 0) & (between >= 0) & (is_nameless | is_static) & ~items.of_kind(Kind.PADDING)
    return np.where(takes, between, source)


def _used_from_one(references: References, source: Ints, is_static: Flags) -> Ints:
    """For each static item without an object: the one object that refers to it, or _NONE."""
    is_open = is_static & (source < 0)
    rows = np.flatnonzero(
        is_open[references.target] & ~(is_open | references.dependent)[references.source]
    )
    lowest, highest = np.full(len(source), len(source)), np.full(len(source), _SEVERAL)
    np.minimum.at(lowest, references.target[rows], source[references.source[rows]])
    np.maximum.at(highest, references.target[rows], source[references.source[rows]])
    return np.where(lowest == highest, highest, _NONE)


def _between_items_of_one(contents: Contents, items: ItemTable, source: Ints) -> Ints:
    """For each item, the object that has the nearest placed items on both sides, or _NONE."""
    is_global = np.zeros(len(source), bool)
    symbols = [s for s in contents.elf.symbols if s.binding != "local" and s.size]
    start = contents.position_in(ints(s.section for s in symbols), ints(s.address for s in symbols))
    is_global[items.ranges.find(start[start >= 0])] = True
    is_rust = np.array([bool(e and e.name.role == "rust") for e in items.extent], bool)
    posts = np.flatnonzero((source >= 0) | is_global | is_rust)
    if not len(posts):
        return source
    after = np.minimum(np.searchsorted(posts, np.arange(len(source))), len(posts) - 1)
    left, right = posts[np.maximum(after - 1, 0)], posts[after]
    section = contents.section_at(items.ranges.start)
    index = np.arange(len(source))
    agree = (source[left] == source[right]) & (section[left] == section[right])
    return np.where(agree & (left < index) & (index < right), source[left], _NONE)


def _note_on(stale: Sequence[str]) -> str:
    more = f" and {len(stale) - _MAX_LISTED} more" if len(stale) > _MAX_LISTED else ""
    return (
        f"Objects in {', '.join(stale[:_MAX_LISTED])}{more} are not used, because they define "
        "its names with other contents. They may be from another build."
    )
