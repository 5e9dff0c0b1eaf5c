"""Images that share one flash, as a bootloader and its application do.

Each linker script describes the whole flash from its own side, with empty regions for the other
image and for updates. Such a region bounds the image that goes there, and the scripts must agree.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, product

from sizer.budget.capacity import (
    ImageRoom,
    is_partitioned,
    main_region,
    stored_extents,
    stored_parts,
    storing_regions,
)
from sizer.budget.keys import ImageBudget
from sizer.budget.measure import bare_snapshot, memory_name, window_named, with_memory
from sizer.image.raw import HUGE_GAP
from sizer.model.errors import SizerError
from sizer.model.image import Image, Target
from sizer.model.ledger import RegionUse
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import Verdict
from sizer.readers.partitions import read_partitions

UPDATE_SLOT = "the update slot"  # starts the source of a capacity that is one
# What embassy-boot, MCUboot's ports and vendors' examples call the slot that receives an update.
_UPDATE_SLOT_NAME = re.compile(
    r"((APP|FW|FLASH|FIRMWARE)_)?(DFU|OTA|UPDATE|UPGRADE|DOWNLOAD|STAGING|SECONDARY)"
    r"(_(APP|AREA|FLASH|IMAGE|PARTITION|SLOT))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class FlashLayout:
    """How one image divides its chip's memory."""

    image: ImageBudget
    target: Target | None  # None if the image was not built
    program: range  # the addresses that it is stored at; of one that was not built, the first
    reserved: tuple[RegionUse, ...]  # regions of flash that it leaves empty
    ram: frozenset[tuple[int, int]]  # the start and end of each region

    @property
    def source(self) -> str:
        return memory_name(self.image) or f"the link map of {self.image.name}"

    def slot_for(self, other: "FlashLayout") -> RegionUse | None:
        """The innermost region that this image keeps free where the other one starts."""
        holding = (each for each in self.reserved if each.start <= other.program.start < each.end)
        return min(holding, key=lambda region: region.length, default=None)


def layout_of(image: ImageBudget, snapshot: Snapshot) -> FlashLayout | None:
    """None for an image without addresses in flash. `snapshot` must be placed in its regions."""
    if is_partitioned(snapshot):
        return None
    windows = snapshot.ledger.windows
    if storing := storing_regions(snapshot):
        extents = [(part.start, part.end) for part in stored_parts(main_region(storing))]
    elif snapshot.sections:
        extents = stored_extents(snapshot)
    elif snapshot.image.ranges:
        extents = list(snapshot.image.ranges)
    elif own := window_named(windows, image.region or "FLASH"):
        extents = [(own.start, own.start + (snapshot.image.length or 1))]
    else:
        return None
    if not extents:
        return None
    start = end = extents[0][0]
    for first, last in extents:
        if first - end < HUGE_GAP:
            end = max(end, last)
    empty = (each for each in windows if each.space == "flash" and not stored_parts(each))
    return FlashLayout(
        image=image,
        target=snapshot.target if snapshot.sections else None,
        program=range(start, end),
        reserved=tuple(each for each in empty if not each.start <= start < each.end),
        ram=frozenset((each.start, each.end) for each in windows if each.space == "ram"),
    )


def layout_from_script(image: ImageBudget, machine: str = "") -> FlashLayout | None:
    """The layout of an image that was not built, if its `memory` can be read without a build."""
    with suppress(SizerError):
        bare = bare_snapshot(image.name, Image(format="bin", length=None), machine)
        return layout_of(image, with_memory(replace(image, sections=()), bare))
    return None


def within_update_slots(
    room: ImageRoom | None, layout: FlashLayout, owner: FlashLayout
) -> ImageRoom | None:
    """The room of `layout`'s image, bounded by each update slot that `owner` declares."""
    if layout.image.capacity is not None:
        return room  # the user knows best, as where updates are compressed
    for region in owner.reserved:
        # Below the image, a region of such a name is the bootloader that installs updates.
        if _UPDATE_SLOT_NAME.fullmatch(region.name) and region.start > layout.program.start:
            source = f"{UPDATE_SLOT} {region.name} in {owner.source}"
            room = _tighter(room, layout, region.length, source)
    return room


def _tighter(room: ImageRoom | None, layout: FlashLayout, size: int, source: str) -> ImageRoom:
    """The room that leaves less: the one so far, or one of that size."""
    if room is None:
        return ImageRoom(size, len(layout.program), source)
    length = len(layout.program) if room.region else room.image
    if room.headroom <= size - length:
        return room
    others = (replace(room, roomier=()), *room.roomier) if room.region else ()
    return ImageRoom(size, length, source, room.notes, roomier=others)


@dataclass(frozen=True)
class Pair:
    """Two images in one flash."""

    lower: FlashLayout
    upper: FlashLayout
    disagreements: tuple[str, ...]
    is_sure: bool = True  # if not, the two may be for different boards

    def partner_of(self, image: ImageBudget) -> FlashLayout | None:
        sides = {self.lower.image.name: self.upper, self.upper.image.name: self.lower}
        return sides.get(image.name)


def find_pairs(layouts: Sequence[FlashLayout]) -> list[Pair]:
    """The images that share a flash: those of one `board`, and those that leave room for another.

    Two boards often have the same addresses. So where scripts disagree, the pair is dropped if both
    images agree with another in the partner's place.
    """
    ordered = sorted(layouts, key=lambda layout: layout.program.start)
    pairs = [
        Pair(lower, upper, tuple(_disagreements(lower, upper)))
        for lower, upper in combinations(ordered, 2)
        if _may_share(lower, upper)
    ]
    agreed = [pair for pair in pairs if not pair.disagreements]
    # Of several that agree, those with the same RAM are the likelier board.
    alike = [pair for pair in agreed if pair.lower.ram == pair.upper.ram]

    def has_other(pair: Pair, own: FlashLayout, among: Sequence[Pair]) -> bool:
        partners = (other.partner_of(own.image) for other in among if other is not pair)
        rival = pair.upper if own is pair.lower else pair.lower
        return any(each and each.program.start in _place_of(rival, own) for each in partners)

    found = []
    for pair in pairs:
        lower, upper = pair.lower, pair.upper
        taken = [has_other(pair, side, agreed) for side in (lower, upper)]
        if lower.image.board and upper.image.board:
            found.append(pair)
        elif not pair.disagreements:
            if pair in alike or not any(has_other(pair, side, alike) for side in (lower, upper)):
                found.append(pair)
        elif not all(taken):
            found.append(replace(pair, is_sure=not any(taken) or lower.ram == upper.ram))
    return found


def _place_of(layout: FlashLayout, seen_from: FlashLayout) -> range:
    slot = seen_from.slot_for(layout)
    return range(slot.start, slot.end) if slot else layout.program[:1]


def _may_share(lower: FlashLayout, upper: FlashLayout) -> bool:
    if lower.program.start == upper.program.start:
        return False  # they are alternatives, of which only one is flashed
    if lower.image.board and upper.image.board:
        return lower.image.board == upper.image.board
    if lower.target and upper.target:
        cores = {lower.target.core, upper.target.core} - {"", None}
        if lower.target.machine != upper.target.machine or len(cores) > 1:
            return False
    shares_ram = any(a[0] < b[1] and b[0] < a[1] for a, b in product(lower.ram, upper.ram))
    if lower.ram and upper.ram and not shares_ram:
        return False
    names = {region.name for region in lower.reserved} & {region.name for region in upper.reserved}
    return any(
        slot.start == guest.program.start or (names and slot.name not in names)
        for host, guest in ((lower, upper), (upper, lower))
        if (slot := host.slot_for(guest))
    )


def _disagreements(lower: FlashLayout, upper: FlashLayout) -> Iterator[str]:
    """Where the two scripts divide the flash differently. A region may lie inside another."""
    for one, other in product(lower.reserved, upper.reserved):
        same_name = one.name.casefold() == other.name.casefold()
        if same_name and (one.start, one.end) != (other.start, other.end):
            yield (
                f"{one.name} is {_extent(one)} in {lower.source}, and {_extent(other)} in "
                f"{upper.source}"
            )
        elif one.start < other.start < one.end < other.end or (
            other.start < one.start < other.end < one.end
        ):
            yield (
                f"{one.name} in {lower.source} ({_extent(one)}) overlaps {other.name} in "
                f"{upper.source} ({_extent(other)})"
            )


def _extent(region: RegionUse) -> str:
    return f"{exact(region.length)} at {region.start:#x}"


def within_partners(
    room: ImageRoom | None, layout: FlashLayout, pairs: Sequence[Pair]
) -> ImageRoom | None:
    """The room, bounded by the slots that other images give this one, and by their starts."""
    start = layout.program.start
    for pair in pairs:
        partner = pair.partner_of(layout.image)
        if partner is None or not pair.is_sure:
            continue
        if slot := partner.slot_for(layout):
            room = _tighter(room, layout, slot.end - start, f"{slot.name} in {partner.source}")
            room = within_update_slots(room, layout, partner)
        if start < partner.program.start:
            size = partner.program.start - start
            room = _tighter(room, layout, size, f"the flash before {partner.image.name}")
    return room


def conflicts_of(
    image: ImageBudget, pairs: Sequence[Pair], others: Sequence[ImageBudget]
) -> Iterator[Verdict]:
    """A verdict on each image that shares this one's flash. `others` are all of the budget's."""
    for pair in pairs:
        if partner := pair.partner_of(image):
            yield _verdict(partner.image, pair.disagreements, pair.is_sure, image.board)
    for other in others:
        is_same_board = other.name != image.name and image.board and image.board == other.board
        if is_same_board and (tables := _partitions_of(image, other)):
            differing = sorted({entry[0] for entry in tables[0] ^ tables[1]})
            problems = [f"their partition tables differ in {', '.join(differing)}"]
            yield _verdict(other, problems if differing else [], True, image.board)


def _partitions_of(*images: ImageBudget) -> list[set[tuple[str, int, int]]]:
    """Each image's partitions, or nothing if one has no table that can be read."""
    with suppress(SizerError):
        tables = [read_partitions(i.partitions, i.table_offset) for i in images if i.partitions]
        if len(tables) == len(images):
            return [{(p.name, p.offset, p.size) for p in table.partitions} for table in tables]
    return []


def _verdict(
    partner: ImageBudget, problems: Sequence[str], is_sure: bool, board: str | None
) -> Verdict:
    message = f"it shares its flash with {partner.name}, and they agree on its layout"
    if problems:
        shares = "shares" if is_sure else "may share"
        message = f"it {shares} its flash with {partner.name}, but {'; '.join(problems)}"
        if not (board and partner.board):
            message += ". If they are for different boards, set board for each"
    return Verdict(
        rule="shared_flash",
        ok=not problems,
        warn=not is_sure,
        subject=partner.name,
        message=message,
    )
