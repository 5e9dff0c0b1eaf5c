"""The room that an image has: a partition, a MEMORY region or a stated number."""

from collections.abc import Sequence
from dataclasses import dataclass

from sizer.budget.keys import ImageBudget
from sizer.budget.regions import Use, find_use, region_uses
from sizer.model.errors import SizerError
from sizer.model.memory import Region
from sizer.model.snapshot import Snapshot
from sizer.readers.partitions import app_partition, read_partitions

NOT_A_PARTITION = "an ESP image goes into a partition, and a MEMORY region is only address space"


@dataclass(frozen=True)
class Room:
    capacity: int
    image: int  # the bytes that must fit
    source: str
    notes: tuple[str, ...] = ()

    @property
    def headroom(self) -> int:
        return self.capacity - self.image


def read_memory(budget: ImageBudget) -> tuple[Region, ...]:
    if not budget.memory:
        return ()
    from sizer.readers.ldscript import read_regions

    return read_regions(budget.memory, budget.symbols or {}, budget.include_dirs)


def memory_name(budget: ImageBudget) -> str:
    return ", ".join(path.name for path in budget.memory)


def is_partitioned(head: Snapshot) -> bool:
    if head.image.format == "bin":
        return bool(head.image.chip or head.target.chips) and head.target.boot != "direct-boot"
    return head.image.format in ("esp-app", "esp-bootloader")


def find_room(budget: ImageBudget, head: Snapshot, length: int) -> Room | None:
    """`head.regions` must be those of `budget.memory`, if it names any."""
    if budget.capacity is not None:
        return Room(budget.capacity, length, f"capacity in {budget.file.name}")
    if budget.partitions:
        table = read_partitions(budget.partitions, budget.table_offset)
        slot = app_partition(table, budget.partition, budget.where)
        return Room(slot.size, length, f"{slot.name} in {budget.partitions.name}")
    if budget.memory and not is_partitioned(head):
        return _region_room(budget, head, length)
    if budget.memory and budget.region:
        raise SizerError(
            f'region "{budget.region}" cannot be the capacity of {head.name}: {NOT_A_PARTITION}',
            f"Set partitions or capacity in place of region {budget.where}.",
        )
    return None


def _region_room(budget: ImageBudget, head: Snapshot, length: int) -> Room:
    uses, script = region_uses(head, head.regions), memory_name(budget)
    if budget.region:
        use = find_use(uses, budget.region, script)
    else:
        use = _main_region(budget, head, uses)
    region, source = use.region, f"{use.region.name} in {script}"
    if head.sections and not use.stored:
        raise _elsewhere(budget, head, f"{source} ({region.origin:#x} to {region.end:#x})")
    if head.image.format == "bin":
        return Room(region.length, length, source)

    start = use.stored[0].start
    if start != region.origin:
        source += f", from {start:#x}"
    # Option bytes, or a page of settings at the end of flash, would hide the real headroom.
    apart = dict.fromkeys(
        extent.placed.header.name
        for other in uses
        for extent in other.stored
        if extent not in use.stored and _is_apart(other.region, region)
    )
    if not apart:
        return Room(region.end - start, length, source)
    mine = [e for other in uses for e in other.stored if e.placed.header.name not in apart]
    note = (
        f"The image is counted within {region.name}, without {', '.join(apart)}, which other "
        f"regions hold. As one file it is {length:,} B."
    )
    return Room(region.end - start, max(e.end for e in mine) - start, source, (note,))


def _is_apart(other: Region, region: Region) -> bool:
    return other.end <= region.origin or region.end <= other.origin


def _main_region(budget: ImageBudget, head: Snapshot, uses: Sequence[Use]) -> Use:
    """The region that stores most of the image."""
    sizes = [sum(extent.placed.header.size for extent in use.stored) for use in uses]
    if head.sections and not any(sizes):
        raise _elsewhere(budget, head, f"any region of {memory_name(budget)}")
    most = [use for use, size in zip(uses, sizes, strict=True) if size == max(sizes)]
    if len({use.region.end for use in most}) == 1:
        return most[0]
    named = [use for use in most if use.region.name.upper() == "FLASH"]
    if named:
        return named[0]
    names = [use.region.name for use in most]
    raise SizerError(
        f"{memory_name(budget)} has several regions that could hold {head.name}: "
        f"{', '.join(names)}",
        f'Set region = "{names[0]}", or another of them, {budget.where}.',
    )


def _elsewhere(budget: ImageBudget, head: Snapshot, place: str) -> SizerError:
    start = min((p.header.load_address for p in head.sections if p.flash), default=0)
    return SizerError(
        f"{head.name} is stored from {start:#x}, and no part of it is in {place}",
        f"Set memory to the script that it was linked with, {budget.where}.",
    )
