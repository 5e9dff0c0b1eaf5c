"""The room that an image has: a partition, the regions that store it, or a stated number."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sizer.budget.keys import ImageBudget
from sizer.budget.measure import memory_name, require_window, window_named
from sizer.budget.values import at_least
from sizer.image.layout import APP_DESCRIPTOR, ESPTOOL
from sizer.image.ledger.names import C_SDK_SECTIONS, GROWING
from sizer.image.ledger.regions import mcuboot_trailer
from sizer.image.mcuboot import kept_free
from sizer.model.errors import SizerError
from sizer.model.ledger import Purpose, RegionPart, RegionUse
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.readers.partitions import app_partition, read_partitions
from sizer.readers.partitions.rules import EITHER, ESP_IDF, ESPFLASH, TableDialect

NOT_A_PARTITION = "an ESP image goes into a partition, and a MEMORY region is only address space"

# Memories whose contents do not grow with the program.
_CONFIG_NAME = re.compile(
    r"boot|config|cfg|option|fuse|(?<![bc])lock|signature|eeprom|otp|uicr|vector|isr|interrupt|header|ivt",
    re.IGNORECASE,
)
_MAX_CONFIG_REGION = 4 << 10
_MAX_NAMED_CONFIG_REGION = 128 << 10


@dataclass(frozen=True)
class ImageRoom:
    capacity: int
    image: int  # the bytes that must fit
    source: str
    notes: tuple[str, ...] = ()
    region: str | None = None  # which one this is, of several that store the image
    roomier: tuple["ImageRoom", ...] = ()  # the others of those
    doubt: int = 0  # the bytes that MCUboot keeps only if its sectors are as large as can be
    extent: int | None = None  # up to the end of its region, past what is stored further up

    @property
    def declared(self) -> int:
        """The capacity as far as it does not depend on what the image holds."""
        return self.extent or self.capacity

    @property
    def headroom(self) -> int:
        return self.capacity - self.image


def is_partitioned(head: Snapshot) -> bool:
    if head.image.format == "bin":
        return bool(head.image.chip or head.target.chips) and head.target.boot != "direct-boot"
    return head.image.format in ("esp-app", "esp-bootloader")


def find_room(budget: ImageBudget, head: Snapshot, length: int) -> ImageRoom | None:
    """The tightest room. `head` must be placed under `budget.memory`, if that names a script."""
    if budget.capacity is not None:
        return ImageRoom(budget.capacity, length, f"capacity in {budget.file.name}")
    if budget.partitions:
        table = read_partitions(budget.partitions, budget.table_offset, dialects_of(head))
        slot = app_partition(table, budget.partition, budget.where)
        room = ImageRoom(slot.size, length, f"{slot.name} in {budget.partitions.name}")
        return _less_trailer(room, head, slot.offset, slot.offset + slot.size)
    if budget.memory and not is_partitioned(head):
        return _region_room(budget, head) if head.sections else _bare_room(budget, head, length)
    if budget.memory and budget.region:
        raise SizerError(
            f'region "{budget.region}" cannot be the capacity of {head.name}: {NOT_A_PARTITION}',
            f"Set partitions or capacity in place of region {budget.where}.",
        )
    if head.target.slot and not head.target.slot.size and head.regions and not head.image.chip:
        return _region_room(budget, head)  # the link map has the slot as its flash region
    return _slot_room(head, length)


def dialects_of(head: Snapshot | None) -> tuple[TableDialect, ...]:
    """The programs that may have read this build's partition table."""
    names = {placed.header.name for placed in head.sections} if head else set()
    if head is None or not names:
        return EITHER
    packer, on_c_sdk = head.image.packer or head.target.packer, not names.isdisjoint(C_SDK_SECTIONS)
    if packer == ESPTOOL:
        return (ESP_IDF,) if on_c_sdk and APP_DESCRIPTOR in names else EITHER
    # Rust on ESP-IDF can hand its table to either.
    return EITHER if on_c_sdk or head.image.format == "bin" else (ESPFLASH,)


def _slot_room(head: Snapshot, length: int) -> ImageRoom | None:
    slot = head.target.slot
    if slot is None or not slot.size:
        return None
    first = min((start for start, _ in stored_extents(head)), default=slot.start)
    # Zephyr leaves room for the header in its first section. A signed file always has it.
    lacks_header = head.image.format != "bin" and first == slot.start + slot.header
    room = ImageRoom(slot.size - (slot.header if lacks_header else 0), length, "MCUboot's slot")
    return _less_trailer(room, head, slot.start, slot.start + slot.size)


def _less_trailer(room: ImageRoom, head: Snapshot, start: int, end: int) -> ImageRoom:
    slot = head.target.slot
    if slot is None:
        return room
    least, most = kept_free(slot, start, end, is_signed=head.image.format == "bin")
    source = f"{room.source}, less {exact(most)} at its end"
    return ImageRoom(
        room.capacity - most, room.image, source, _trailer_notes(head), doubt=most - least
    )


def _trailer_notes(head: Snapshot) -> tuple[str, ...]:
    slot = head.target.slot
    if slot is None or slot.is_stated:
        return ()
    kept = f"imgtool's usual {exact(slot.trailer)} are kept free for it"
    if slot.moves_sectors:
        size = f"of {exact(slot.sector)}" if slot.sector else "as large as the slot's bounds allow"
        kept = f"whole sectors {size} are kept free for it, and a spare one for the swap"
    return (
        f"The build does not state MCUboot's trailer, so {kept}. "
        "Sysbuild states it, as CONFIG_ROM_END_OFFSET.",
    )


def _region_room(budget: ImageBudget, head: Snapshot) -> ImageRoom:
    script = memory_name(budget) or "the link map"
    storing = storing_regions(head)
    if budget.region:
        counted, exempt = [require_window(head, budget.region, script)], []
        if not stored_parts(region := counted[0]):
            place = f"{region.name} in {script} ({region.start:#x} to {region.end:#x})"
            raise _elsewhere(budget, head, place)
    elif storing:
        main = main_region(storing)
        exempt = [r for r in storing if r is not main and _is_config_region(r, budget)]
        counted = [region for region in storing if region not in exempt]
    else:
        raise _elsewhere(budget, head, f"any region of {script}")

    rooms = [_room_in(region, head, script) for region in counted]
    if len(rooms) > 1:
        rooms = [replace(room, region=r.name) for room, r in zip(rooms, counted, strict=True)]
    wanted = budget.min_headroom or 0
    tightest, *roomier = sorted(
        rooms, key=lambda room: (room.headroom >= at_least(wanted, room.capacity), room.headroom)
    )
    notes = list(_trailer_notes(head))
    if tightest.image != head.image.length:
        notes.append(
            f"The image is counted within {tightest.source}. As one file, with its gaps and what "
            f"other regions hold, it is {exact(head.image.length or 0)}."
        )
    if exempt:
        notes.append(
            f"Headroom leaves out {', '.join(region.name for region in exempt)}, taken for boot "
            "or configuration memory by size or name. A limit on such a region checks its own."
        )
    return replace(tightest, notes=tuple(notes), roomier=tuple(roomier))


def stored_parts(region: RegionUse) -> list[RegionPart]:
    return [part for part in region.parts if part.stored]


def storing_regions(snapshot: Snapshot) -> list[RegionUse]:
    return [region for region in snapshot.ledger.regions if stored_parts(region)]


def stored_extents(snapshot: Snapshot) -> list[tuple[int, int]]:
    """The start and end in flash of each section that is stored there, sorted."""
    stored = (placed.header for placed in snapshot.sections if placed.flash)
    return sorted((each.load_address, each.load_address + each.size) for each in stored)


def main_region(storing: Sequence[RegionUse]) -> RegionUse:
    """The region that takes new code."""

    def rank(region: RegionUse) -> tuple[bool, int]:
        code = [part for part in stored_parts(region) if part.kind is Purpose.CODE]
        is_growing = any(GROWING.fullmatch(part.name) for part in code)
        return is_growing, sum(part.bytes for part in code or stored_parts(region))

    return max(storing, key=rank)


def _is_config_region(region: RegionUse, budget: ImageBudget) -> bool:
    names = [part.name for part in stored_parts(region)]
    if any(map(GROWING.fullmatch, names)):
        return False
    if region.length <= max(_MAX_CONFIG_REGION, at_least(budget.min_headroom or 0, region.length)):
        return True
    is_named = bool(_CONFIG_NAME.search(region.name)) or all(map(_CONFIG_NAME.search, names))
    return is_named and region.length <= _MAX_NAMED_CONFIG_REGION


def _room_in(region: RegionUse, head: Snapshot, script: str) -> ImageRoom:
    """From the image's first byte in the region to as far as it can grow."""
    stored = stored_parts(region)
    start, end = stored[0].start, max(part.end for part in stored)
    source = f"{region.name} in {script}" + (f", from {start:#x}" if start != region.start else "")
    # With something stored at a fixed place further up, the room is a gap inside the image.
    gaps = [part for part in region.parts if part.share == "free" and start < part.start < end]
    is_inside = any(gap.bytes == region.headroom for gap in gaps) or (
        end == region.end and not region.headroom
    )
    image = end - start - (region.headroom if is_inside else 0)
    headroom, doubt = region.headroom, 0
    if trailer := mcuboot_trailer(region.start, region.end, stored, head):
        # The linker does not keep the image out of the trailer.
        lowest, highest = trailer
        if headroom >= lowest - end:
            headroom, doubt = lowest - end, highest - lowest
    return ImageRoom(
        image + headroom,
        image + _surplus(head, end),
        source,
        doubt=doubt,
        extent=region.end - start,
    )


def _surplus(head: Snapshot, end: int) -> int:
    """What a ready-made file has beyond the sections that end at `end`, such as a signature."""
    if head.image.format != "bin":
        return 0
    stored = stored_extents(head)
    for first, last in head.image.ranges or [_extent_of_file(head, stored)]:
        later = (start for start, _ in stored if end <= start < last)
        if first < end <= last and not any(later):
            return last - end
    return 0


def _extent_of_file(head: Snapshot, stored: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """A .bin has no addresses. It starts where the image does, in the memory of the program."""
    length = head.image.length or 0
    storing = storing_regions(head)
    program = stored_parts(main_region(storing))[0].start if storing else stored[0][0]
    start = next(start for start, _ in stored if program - start < length)
    return start, start + length


def _bare_room(budget: ImageBudget, head: Snapshot, length: int) -> ImageRoom:
    """The room of a ready-made image that comes without its ELF file."""
    script = memory_name(budget)
    regions = head.ledger.windows
    if budget.region:
        region = require_window(head, budget.region, script)
    elif head.image.ranges:
        start = max(head.image.ranges, key=lambda each: each[1] - each[0])[0]
        found = head.ledger.region_at(start)
        if found is None:
            raise _elsewhere(budget, head, f"any region of {script}")
        region = found
    elif named := window_named(regions, "FLASH") or (regions[0] if len(regions) == 1 else None):
        region = named
    else:
        raise SizerError(
            f"{script} has several regions that could hold {head.name}: "
            f"{', '.join(region.name for region in regions)}",
            f'Set region = "{regions[0].name}", or another of them, {budget.where}.',
        )
    source = f"{region.name} in {script}"
    inside = [each for each in head.image.ranges if region.start <= each[0] < region.end]
    if not inside:
        return ImageRoom(region.length, length, source)
    others = ", ".join(f"{each[0]:#x}" for each in head.image.ranges if each not in inside)
    notes = (f"What {head.name} stores at {others} is outside {region.name}, and is not checked.",)
    start, end = inside[0][0], inside[-1][1]
    return ImageRoom(region.end - start, end - start, source, notes if others else ())


def _elsewhere(budget: ImageBudget, head: Snapshot, place: str) -> SizerError:
    start = min((start for start, _ in stored_extents(head) or head.image.ranges), default=0)
    return SizerError(
        f"{head.name} is stored from {start:#x}, and no part of it is in {place}",
        f"Set memory to the script that it was linked with, {budget.where}.",
    )
