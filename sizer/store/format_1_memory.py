"""Recover from a snapshot of format 1 what placing its sections needs.

It records what each section was charged to, and not why. With the facts recovered, it is placed
as its ELF file would be today, and so shows no change that only the placing has made.
"""

from msgspec.structs import replace

from sizer.image import CHIPS
from sizer.image.ledger.facts import ROUND, is_named_placeholder, is_template
from sizer.image.ledger.names import STACK
from sizer.image.repack import repacked
from sizer.model.memory import Sizing
from sizer.model.snapshot import Medium, Placed, Snapshot


def with_memory_facts(snapshot: Snapshot) -> Snapshot:
    holding = {item.section for item in snapshot.items if item.origin != "anonymous"}
    stored_at = {placed.header.address for placed in snapshot.sections if placed.flash}
    sections = tuple(
        replace(
            placed,
            medium=Medium.NONE if _is_placeholder(placed, stored_at) else Medium.RAM,
            bare=not placed.header.has_contents and n not in holding,
            sizing=Sizing.FIXED if _was_fixed_stack(placed) else Sizing.UNKNOWN,
        )
        for n, placed in enumerate(snapshot.sections)
    )
    regions = () if _has_chips(snapshot) else snapshot.regions
    snapshot = replace(snapshot, sections=sections, regions=regions)
    # The lengths that were wrong: those with an AVR's EEPROM, and those of Zephyr's simple boot.
    if snapshot.image.format == "raw" or snapshot.target.boot == "simple-boot":
        return repacked(snapshot, snapshot.name)
    return snapshot


def _is_placeholder(placed: Placed, stored_at: set[int]) -> bool:
    header = placed.header
    if placed.flash or placed.ram or placed.reserve:
        return False
    return is_template(header) or is_named_placeholder(header) or header.address in stored_at


def _was_fixed_stack(placed: Placed) -> bool:
    header = placed.header
    return placed.ram and header.size % ROUND == 0 and bool(STACK.search(header.name))


def _has_chips(snapshot: Snapshot) -> bool:
    """Whether its regions are the chip's address ranges, which stood in for those of a script."""
    chip = CHIPS.get(snapshot.image.chip or "")
    starts = {(region.name, region.origin) for region in chip.regions} if chip else set()
    return all((region.name, region.origin) in starts for region in snapshot.regions)
