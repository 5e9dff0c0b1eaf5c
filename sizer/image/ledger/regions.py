"""Build the ledger: what is used, reserved and free in each region."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from sizer.image.chips import Chip, Holds, find_chip, flash_windows
from sizer.image.ledger import names
from sizer.image.ledger.banks import NamedRange, build_banks, view_at, views_of
from sizer.image.ledger.charges import is_set_aside
from sizer.image.ledger.placement import (
    Extent,
    RegionMap,
    assign_regions,
    extents_of,
    medium_at,
    of_region,
)
from sizer.image.ledger.tiling import Block, RegionLayout, taken_part, tile, use_of
from sizer.image.mcuboot import kept_free
from sizer.model.ledger import Ledger, Purpose, RegionPart, RegionUse, Stray
from sizer.model.memory import Region
from sizer.model.snapshot import Item, Kind, Medium, Placed, Snapshot, Space

BlocksByRegion = dict[Region, list[Block]]


def build_ledger(snapshot: Snapshot) -> Ledger:
    """The snapshot's sections must have been charged under its plan."""
    sections, scripted = snapshot.sections, _merge_equal_regions(snapshot.regions)
    chip = find_chip(snapshot.image.chip) if snapshot.image.chip else None
    if not (scripted or chip):
        return Ledger()
    extents = [
        extent for extent in extents_of(sections, snapshot.plan) if _takes_room(extent, snapshot)
    ]
    by_script = assign_regions(extents, scripted)
    by_chip = assign_regions([s for s in extents if not s.is_copy], chip.regions) if chip else {}
    in_script = _held(extents, by_script, scripted, sections)

    regions: list[RegionUse] = []
    windows: list[RegionUse] = []
    if chip:
        in_chip = _held(extents, by_chip, chip.regions, sections)
        regions, windows = _on_chip(snapshot, chip, in_script, in_chip)
    views = views_of(chip) if chip else []
    plain = {r: held for r, held in in_script.items() if not view_at(views, r.origin)}
    occupied = {region: held for region, held in plain.items() if held}
    for region in plain:
        use = _region(region, occupied, snapshot)
        regions += [] if _is_address_space(use, snapshot) else [use]
        windows.append(_window(region, occupied, snapshot) or use)
    # Where the script and the chip use one name, the script's meaning holds.
    ranges = {(region.name, region.origin, region.length) for region in scripted}
    windows.sort(key=lambda use: (use.name, use.start, use.length) not in ranges)

    region_map = by_script if scripted else by_chip
    runs_in = [
        _name(region_map.get((n, False)) or region_map.get((n, True))) for n in range(len(sections))
    ]
    return Ledger(
        regions=with_heaps(regions, snapshot),
        windows=tuple(windows),
        runs_in=tuple(runs_in),
        loads_from=tuple(
            _name(region_map.get((n, True))) or name for n, name in enumerate(runs_in)
        ),
        strays=tuple(
            Stray(sections[extent.index].header.name, extent.start, extent.end - extent.start)
            for extent in extents
            # Where an ESP section is stored is up to the packer.
            if extent.key not in region_map
            and not (extent.is_copy and (chip or snapshot.target.chips))
        ),
    )


def _name(region: Region | None) -> str:
    return region.name if region else ""


def _merge_equal_regions(regions: Sequence[Region]) -> list[Region]:
    """Regions with the same addresses are one, under the name of the first."""
    merged: dict[tuple[int, int], Region] = {}
    for region in regions:
        first = merged.setdefault((region.origin, region.length), region)
        if first is not region:
            aliases = (*first.aliases, region.name, *region.aliases)
            merged[region.origin, region.length] = replace(first, aliases=aliases)
    return list(merged.values())


def _takes_room(extent: Extent, snapshot: Snapshot) -> bool:
    """False for a second address of bytes in flash, which count where they are stored."""
    placed = snapshot.sections[extent.index]
    if (
        extent.is_copy
        or placed.medium is Medium.RAM
        or snapshot.image.chip
        or snapshot.target.chips
    ):
        return True
    return placed.header.load_address == placed.header.address


def _held(
    extents: Sequence[Extent],
    region_map: RegionMap,
    regions: Sequence[Region],
    sections: Sequence[Placed],
) -> BlocksByRegion:
    held: BlocksByRegion = {region: [] for region in regions}
    for extent in extents:
        if assigned := region_map.get(extent.key):
            placed = sections[extent.index]
            held[assigned].append(
                Block(_part(extent, placed), extent, assigned.origin, placed.left_out)
            )
    return held


def _part(extent: Extent, placed: Placed) -> RegionPart:
    header = placed.header
    name, size = header.name, header.size
    if is_set_aside(placed):
        in_ram = Purpose.STACK if names.STACK.search(name) else Purpose.HEAP
        kind = in_ram if placed.medium is Medium.RAM else Purpose.STORAGE
        return RegionPart(name, kind, "free" if placed.fills else "reserved", extent.start, size)
    kind = Purpose.CODE if header.executable and header.has_contents else Purpose.DATA
    is_stored = placed.flash and extent.start == header.load_address
    return RegionPart(name, kind, "used", extent.start, size, is_stored)


def _placeholders(snapshot: Snapshot) -> list[tuple[int, int]]:
    headers = (placed.header for placed in snapshot.sections if placed.medium is Medium.NONE)
    return sorted((header.address, header.end) for header in headers)


def _space(region: Region, blocks: Sequence[Block], snapshot: Snapshot) -> Space:
    media = {snapshot.sections[s.extent.index].medium for s in blocks if not s.extent.is_copy}
    if blocks:
        return "ram" if Medium.RAM in media else "flash"
    medium = medium_at(region.origin, snapshot.target.machine) or of_region(region)
    return "ram" if medium is Medium.RAM or (not medium and region.attributes) else "flash"


def _overlapping(region: Region, held: BlocksByRegion) -> list[Region]:
    """The other regions that share addresses with this one, and hold something."""
    return [
        other
        for other, blocks in held.items()
        if blocks and other != region and other.origin < region.end and region.origin < other.end
    ]


def _region(region: Region, held: BlocksByRegion, snapshot: Snapshot) -> RegionUse:
    """What another region holds, or a whole region inside this one, is taken here."""
    taken = []
    inner: list[Block] = []
    for other in _overlapping(region, held):
        if region.origin <= other.origin and other.end <= region.end:
            taken.append(taken_part(other.name, other.origin, other.end))
            inner += held[other]
        else:
            taken += [taken_part(other.name, s.part.start, s.part.end) for s in held[other]]
    own = held.get(region, [])
    if trailer := mcuboot_trailer(region.origin, region.end, (s.part for s in own), snapshot):
        taken.append(taken_part("MCUboot's trailer", trailer[0], region.end))
    layout = RegionLayout(
        region, _space(region, own or inner, snapshot), taken, _placeholders(snapshot)
    )
    tiling = tile(layout, own)
    return use_of(layout, tiling, tiling.room_of(own))


def mcuboot_trailer(
    start: int, end: int, parts: Iterable[RegionPart], snapshot: Snapshot
) -> tuple[int, int] | None:
    """The lowest and the highest address at which MCUboot may need the program's region free."""
    slot = snapshot.target.slot
    has_program = any(part.stored and names.GROWING.fullmatch(part.name) for part in parts)
    if slot is None or slot.is_stated or not has_program:
        return None
    first, last = slot.start, slot.start + slot.size
    if not (slot.size and start < last <= end):
        # The region may start after MCUboot's header, which is in the slot's first sector.
        starts_after_header = slot.header and start & -start == slot.header
        first, last = start - slot.header if starts_after_header else start, end
    least, most = kept_free(slot, first, last, is_signed=snapshot.image.format == "bin")
    return max(last - most, start), max(last - least, start)


def _window(region: Region, held: BlocksByRegion, snapshot: Snapshot) -> RegionUse | None:
    """The region with all that lies at its addresses, if another region has some of that."""
    others = [
        block
        for other in _overlapping(region, held)
        for block in held[other]
        if region.origin <= block.part.start and block.part.end <= region.end
    ]
    if not others:
        return None
    own = held.get(region, [])
    layout = RegionLayout(
        region, _space(region, own or others, snapshot), (), _placeholders(snapshot)
    )
    tiling = tile(layout, own + others)
    return use_of(layout, tiling, tiling.room_of(own or others))


def _is_address_space(use: RegionUse, snapshot: Snapshot) -> bool:
    """Whether it only maps an ESP chip's flash or PSRAM, and so says nothing about their size."""
    chip = snapshot.image.chip
    if snapshot.target.boot == "direct-boot":
        return False
    if chip and find_chip(chip).region_at(use.start):
        return True
    return any(start <= use.start < end for start, end in flash_windows(snapshot.target, chip))


def _on_chip(
    snapshot: Snapshot, chip: Chip, in_script: BlocksByRegion, in_chip: BlocksByRegion
) -> tuple[list[RegionUse], list[RegionUse]]:
    """The chip's banks, and all windows onto them or onto its flash."""
    # A section may have run over its range, and the script knows better which one that is.
    known = {s.extent: s for blocks in in_script.values() for s in blocks}
    named = [NamedRange(region, held, True) for region, held in in_script.items()]
    named += [
        NamedRange(r, [known.get(s.extent, s) for s in held], False) for r, held in in_chip.items()
    ]
    views = views_of(chip)
    on_chip = [each for each in named if view_at(views, each.region.origin)]
    banks, windows = build_banks(
        views, on_chip, _placeholders(snapshot), _reservations_in_force(snapshot)
    )
    mapped = {r: held for r, held in in_chip.items() if not view_at(views, r.origin)}
    return banks, [*windows, *banks, *(_region(region, mapped, snapshot) for region in mapped)]


def _reservations_in_force(snapshot: Snapshot) -> set[Holds]:
    if snapshot.target.boot not in ("app", "mcuboot"):
        return set()
    is_c_sdk = any(placed.header.name in names.C_SDK_SECTIONS for placed in snapshot.sections)
    return {Holds.FOR_APPS, Holds.FOR_C_SDKS} if is_c_sdk else {Holds.FOR_APPS}


# Show the variables that are an allocator's heap as parts of their own. No figure changes.

# esp-alloc's and embedded-alloc's usual names, FreeRTOS's and Zephyr's.
_HEAP = re.compile(r"(?:.*::)?(?:HEAP(?:_MEM|_MEMORY)?\d?|ucHeap|kheap_\w+)")
_MIN_HEAP = 1024


def with_heaps(regions: Sequence[RegionUse], snapshot: Snapshot) -> tuple[RegionUse, ...]:
    heaps = [
        item
        for item in snapshot.items
        if item.size >= _MIN_HEAP and item.kind is Kind.VARIABLE and _HEAP.fullmatch(item.name)
    ]
    heaps.sort(key=lambda item: item.address)
    return tuple(
        replace(
            region,
            parts=tuple(cut for part in region.parts for cut in _split_at_heaps(part, heaps)),
        )
        for region in regions
    )


def _split_at_heaps(part: RegionPart, heaps: Sequence[Item]) -> Iterator[RegionPart]:
    start = part.start
    for heap in heaps if part.kind is Purpose.DATA and not part.stored else ():
        if start <= heap.address and heap.address + heap.size <= part.end:
            if start < heap.address:
                yield replace(part, start=start, bytes=heap.address - start)
            name = f"{heap.name.rpartition('::')[2]} in {part.name}"
            yield RegionPart(name, Purpose.HEAP, "used", heap.address, heap.size)
            start = heap.address + heap.size
    if start < part.end:
        yield replace(part, start=start, bytes=part.end - start)
