"""Draw up the ledger: what is used, reserved and free in each region."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sizer.image.chips import Chip, find_chip, flash_windows
from sizer.image.chips.record import Holds
from sizer.image.ledger import names
from sizer.image.ledger.banks import Named, draw_up_banks, view_at, views_of
from sizer.image.ledger.charges import is_set_aside
from sizer.image.ledger.heaps import with_heaps
from sizer.image.ledger.placement import Homes, Spot, find_homes, medium_at, of_region, spots_of
from sizer.image.ledger.tiling import Ground, Stretch, taken_part, tile, use_of
from sizer.image.mcuboot import kept_free
from sizer.model.ledger import Ledger, Purpose, RegionPart, RegionUse, Stray
from sizer.model.memory import Region
from sizer.model.snapshot import Medium, Placed, Snapshot, Space

Held = dict[Region, list[Stretch]]


def draw_up(snapshot: Snapshot) -> Ledger:
    """The snapshot's sections must have been charged under its plan."""
    sections, scripted = snapshot.sections, _without_twins(snapshot.regions)
    chip = find_chip(snapshot.image.chip) if snapshot.image.chip else None
    if not (scripted or chip):
        return Ledger()
    spots = [spot for spot in spots_of(sections, snapshot.plan) if _takes_room(spot, snapshot)]
    by_script = find_homes(spots, scripted)
    by_chip = find_homes([s for s in spots if not s.is_copy], chip.regions) if chip else {}
    in_script = _held(spots, by_script, scripted, sections)

    regions: list[RegionUse] = []
    windows: list[RegionUse] = []
    if chip:
        in_chip = _held(spots, by_chip, chip.regions, sections)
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

    homes = by_script if scripted else by_chip
    runs_in = [_name(homes.get((n, False)) or homes.get((n, True))) for n in range(len(sections))]
    return Ledger(
        regions=with_heaps(regions, snapshot),
        windows=tuple(windows),
        runs_in=tuple(runs_in),
        loads_from=tuple(_name(homes.get((n, True))) or name for n, name in enumerate(runs_in)),
        strays=tuple(
            Stray(sections[spot.index].header.name, spot.start, spot.end - spot.start)
            for spot in spots
            # Where an ESP section is stored is up to the packer.
            if spot.key not in homes and not (spot.is_copy and (chip or snapshot.target.chips))
        ),
    )


def _name(region: Region | None) -> str:
    return region.name if region else ""


def _without_twins(regions: Sequence[Region]) -> list[Region]:
    """Regions with the same addresses are one, under the name of the first."""
    merged: dict[tuple[int, int], Region] = {}
    for region in regions:
        first = merged.setdefault((region.origin, region.length), region)
        if first is not region:
            aliases = (*first.aliases, region.name, *region.aliases)
            merged[region.origin, region.length] = replace(first, aliases=aliases)
    return list(merged.values())


def _takes_room(spot: Spot, snapshot: Snapshot) -> bool:
    """False for a second address of bytes in flash, which count where they are stored."""
    placed = snapshot.sections[spot.index]
    if spot.is_copy or placed.medium is Medium.RAM or snapshot.image.chip or snapshot.target.chips:
        return True
    return placed.header.load_address == placed.header.address


def _held(
    spots: Sequence[Spot], homes: Homes, regions: Sequence[Region], sections: Sequence[Placed]
) -> Held:
    held: Held = {region: [] for region in regions}
    for spot in spots:
        if home := homes.get(spot.key):
            placed = sections[spot.index]
            held[home].append(Stretch(_part(spot, placed), spot, home.origin, placed.left_out))
    return held


def _part(spot: Spot, placed: Placed) -> RegionPart:
    header = placed.header
    name, size = header.name, header.size
    if is_set_aside(placed):
        in_ram = Purpose.STACK if names.STACK.search(name) else Purpose.HEAP
        kind = in_ram if placed.medium is Medium.RAM else Purpose.STORAGE
        return RegionPart(name, kind, "free" if placed.fills else "reserved", spot.start, size)
    kind = Purpose.CODE if header.executable and header.has_contents else Purpose.DATA
    is_stored = placed.flash and spot.start == header.load_address
    return RegionPart(name, kind, "used", spot.start, size, is_stored)


def _placeholders(snapshot: Snapshot) -> list[tuple[int, int]]:
    headers = (placed.header for placed in snapshot.sections if placed.medium is Medium.NONE)
    return sorted((header.address, header.end) for header in headers)


def _space(region: Region, stretches: Sequence[Stretch], snapshot: Snapshot) -> Space:
    media = {snapshot.sections[s.spot.index].medium for s in stretches if not s.spot.is_copy}
    if stretches:
        return "ram" if Medium.RAM in media else "flash"
    medium = medium_at(region.origin, snapshot.target.machine) or of_region(region)
    return "ram" if medium is Medium.RAM or (not medium and region.attributes) else "flash"


def _overlapping(region: Region, held: Held) -> list[Region]:
    """The other regions that share addresses with this one, and hold something."""
    return [
        other
        for other, stretches in held.items()
        if stretches and other != region and other.origin < region.end and region.origin < other.end
    ]


def _region(region: Region, held: Held, snapshot: Snapshot) -> RegionUse:
    """What another region holds, or a whole region inside this one, is taken here."""
    taken = []
    inner: list[Stretch] = []
    for other in _overlapping(region, held):
        if region.origin <= other.origin and other.end <= region.end:
            taken.append(taken_part(other.name, other.origin, other.end))
            inner += held[other]
        else:
            taken += [taken_part(other.name, s.part.start, s.part.end) for s in held[other]]
    own = held.get(region, [])
    if trailer := mcuboot_trailer(region.origin, region.end, (s.part for s in own), snapshot):
        taken.append(taken_part("MCUboot's trailer", trailer[0], region.end))
    ground = Ground(region, _space(region, own or inner, snapshot), taken, _placeholders(snapshot))
    tiling = tile(ground, own)
    return use_of(ground, tiling, tiling.room_of(own))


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


def _window(region: Region, held: Held, snapshot: Snapshot) -> RegionUse | None:
    """The region with all that lies at its addresses, if another region has some of that."""
    others = [
        stretch
        for other in _overlapping(region, held)
        for stretch in held[other]
        if region.origin <= stretch.part.start and stretch.part.end <= region.end
    ]
    if not others:
        return None
    own = held.get(region, [])
    ground = Ground(region, _space(region, own or others, snapshot), (), _placeholders(snapshot))
    tiling = tile(ground, own + others)
    return use_of(ground, tiling, tiling.room_of(own or others))


def _is_address_space(use: RegionUse, snapshot: Snapshot) -> bool:
    """Whether it only maps an ESP chip's flash or PSRAM, and so says nothing about their size."""
    chip = snapshot.image.chip
    if snapshot.target.boot == "direct-boot":
        return False
    if chip and find_chip(chip).region_at(use.start):
        return True
    return any(start <= use.start < end for start, end in flash_windows(snapshot.target, chip))


def _on_chip(
    snapshot: Snapshot, chip: Chip, in_script: Held, in_chip: Held
) -> tuple[list[RegionUse], list[RegionUse]]:
    """The chip's banks, and all windows onto them or onto its flash."""
    # A section may have run over its range, and the script knows better which one that is.
    known = {s.spot: s for stretches in in_script.values() for s in stretches}
    named = [Named(region, held, True) for region, held in in_script.items()]
    named += [Named(r, [known.get(s.spot, s) for s in held], False) for r, held in in_chip.items()]
    views = views_of(chip)
    on_chip = [each for each in named if view_at(views, each.region.origin)]
    banks, windows = draw_up_banks(views, on_chip, _placeholders(snapshot), _applying(snapshot))
    mapped = {r: held for r, held in in_chip.items() if not view_at(views, r.origin)}
    return banks, [*windows, *banks, *(_region(region, mapped, snapshot) for region in mapped)]


def _applying(snapshot: Snapshot) -> set[Holds]:
    if snapshot.target.boot not in ("app", "mcuboot"):
        return set()
    is_c_sdk = any(placed.header.name in names.C_SDK_SECTIONS for placed in snapshot.sections)
    return {Holds.FOR_APPS, Holds.FOR_C_SDKS} if is_c_sdk else {Holds.FOR_APPS}
