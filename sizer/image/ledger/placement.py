"""Find the region that each section lies in, and whether that is flash, RAM or another memory.

Flags and names mislead (Zephyr's flash sections are writable, esp-hal's stack is not), so the
evidence for the kind of memory is taken in this order: the address map of the chip or the
architecture, the region that the script puts it in, load addresses, neighbours, names.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from sizer.arch import architecture_of
from sizer.image.chips import flash_windows
from sizer.image.ledger import names
from sizer.model.elf import Section, bank_of
from sizer.model.image import Target
from sizer.model.memory import MemoryPlan, Region, Statement
from sizer.model.sizes import align_up
from sizer.model.snapshot import Medium, Placed

Sections = Mapping[int, Section]  # those that are no placeholders, by their place in a snapshot

NEIGHBOUR_GAP = 1024
# A second window onto flash starts on a boundary of at least this size.
_WINDOW_ALIGNMENT = 16 << 10
# Scripts align to this much without telling the section's header.
_MIN_ALIGNMENT = 8


class Extent(Struct, frozen=True):
    """A section where it runs, or the copy that it is loaded from."""

    index: int  # into the snapshot's sections
    start: int
    end: int
    align: int
    is_copy: bool
    statement: Statement
    unstored: int = 0  # of a copy: the bytes without contents that lie right before it in RAM

    @property
    def key(self) -> tuple[int, bool]:
        return self.index, self.is_copy

    def follows(self, end: int) -> bool:
        """Whether the linker may have put it right after `end`.

        Besides alignment, flash may repeat what lies before a copy in RAM without being stored:
        the gaps of ALIGN_WITH_INPUT, and NOLOAD sections that were given a load address.
        """
        align = max(self.align, _MIN_ALIGNMENT)
        latest = align_up(end, align)
        if self.unstored:
            latest = align_up(latest + self.unstored, align)
        return end <= self.start <= latest


RegionMap = dict[tuple[int, bool], Region]  # by Extent.key


def extents_of(sections: Sequence[Placed], plan: MemoryPlan) -> list[Extent]:
    """By address. Placeholders have none."""
    statements = {statement.section: statement for statement in plan.statements}
    unstored = _unstored_before(sections)
    extents = []
    for index, placed in enumerate(sections):
        header = placed.header
        if placed.medium is Medium.NONE:
            continue
        statement = statements.get(header.name) or Statement(header.name)
        extents.append(Extent(index, header.address, header.end, header.align, False, statement))
        if header.has_contents and header.load_address != header.address:
            start = header.load_address
            end = start + header.size
            extents.append(
                Extent(index, start, end, header.align, True, statement, unstored[index])
            )
    return sorted(extents, key=lambda extent: (extent.start, extent.end))


def _unstored_before(sections: Sequence[Placed]) -> dict[int, int]:
    """For each section, how far its address is from the end of the last stored neighbour."""
    headers = {n: p.header for n, p in enumerate(sections) if p.medium is not Medium.NONE}
    distances = {}
    for run in neighbours(headers):
        stored_end = headers[run[0]].address
        for index in run:
            distances[index] = max(headers[index].address - stored_end, 0)
            if headers[index].has_contents:
                stored_end = headers[index].end
    return distances


def assign_regions(extents: Sequence[Extent], regions: Sequence[Region]) -> RegionMap:
    """An extent that is in no region is left out. One that has run over a region's end is in it."""
    by_name = {name: region for region in regions for name in (*region.aliases, region.name)}
    region_map: RegionMap = {}
    for run in _runs(extents):
        before: Region | None = None
        reached = run[0].start
        for extent in run:
            told = extent.statement
            named = by_name.get(told.load_region if extent.is_copy else told.region)
            if named and (_holds(named, extent.start) or named is before):
                assigned: Region | None = named
            elif before and reached > before.end:
                assigned = before
            else:
                assigned = _by_address(extent, run[-1].end, before, regions)
            if assigned:
                region_map[extent.key] = assigned
            before, reached = assigned, max(reached, extent.end)
    return region_map


def _runs(extents: Sequence[Extent]) -> list[list[Extent]]:
    runs: list[list[Extent]] = []
    end = 0
    for extent in extents:
        if not runs or not (extent.start < end or extent.follows(end)):
            runs.append([])
        runs[-1].append(extent)
        end = max(end, extent.end)
    return runs


def _holds(region: Region, address: int) -> bool:
    return region.origin <= address < region.end


def _by_address(
    extent: Extent, run_end: int, before: Region | None, regions: Sequence[Region]
) -> Region | None:
    """Regions may overlap. The linker fills one from its origin, so that one is the likeliest."""
    holding = [region for region in regions if _holds(region, extent.start)]
    opened = [region for region in holding if extent.follows(region.origin)]
    if before in holding and not any(extent.end <= region.end for region in opened):
        return before
    if before and not opened and not extent.statement.pinned:
        return before  # it was pushed out of that region, whatever lies beyond
    return min(
        opened or holding,
        key=lambda region: (extent.end > region.end, run_end > region.end, region.length),
        default=None,
    )


def find_media(
    sections: Sections, target: Target, chip: str | None, region_map: RegionMap
) -> dict[int, Medium]:
    if windows := flash_windows(target, chip):
        return {n: _on_esp(section, windows) for n, section in sections.items()}
    media = _by_layout(sections)
    mirrored = {n for n, section in sections.items() if _is_mirrored(n, section, region_map)}
    running: dict[Region, dict[int, Section]] = defaultdict(dict)
    for (index, is_copy), region in region_map.items():
        if not is_copy and index not in mirrored:
            running[region][index] = sections[index]
    storing = {region for (_, is_copy), region in region_map.items() if is_copy}
    for region, held in running.items():
        if medium := _of_contents(region, list(held.values()), region in storing):
            media.update(dict.fromkeys(held, medium))
    media.update(dict.fromkeys(mirrored, Medium.FLASH))
    return media | _by_address_space(sections, target.machine)


def of_region(region: Region) -> Medium | None:
    """What its name and attributes say, if anything."""
    allowed = region.attributes.partition("!")[0]
    if names.RAM_REGION.search(region.name):
        return Medium.RAM
    if names.FLASH_REGION.search(region.name) or (allowed and "w" not in allowed):
        return Medium.FLASH
    return None


def medium_at(address: int, machine: str) -> Medium | None:
    """None unless the architecture gives each kind of memory addresses of its own."""
    spaces = architecture_of(machine).address_spaces
    return next((medium for medium, start, end in spaces if start <= address < end), None)


def _on_esp(section: Section, windows: Sequence[tuple[int, int]]) -> Medium:
    in_window = any(start <= section.address < end for start, end in windows)
    is_psram = not section.has_contents and names.EXTERNAL_RAM.search(section.name)
    return Medium.FLASH if in_window and not is_psram else Medium.RAM


def _by_address_space(sections: Sections, machine: str) -> dict[int, Medium]:
    found = {n: medium_at(section.address, machine) for n, section in sections.items()}
    return {n: medium for n, medium in found.items() if medium}


def _is_copied(section: Section) -> bool:
    return section.has_contents and section.load_address != section.address


def _is_mirrored(index: int, section: Section, region_map: RegionMap) -> bool:
    """Whether it runs from the flash that stores it, seen through a second window."""
    if not _is_copied(section) or section.writable or (index, True) not in region_map:
        return False
    if (section.address - section.load_address) % _WINDOW_ALIGNMENT:
        return False
    window = region_map.get((index, False))
    if window is None:
        return section.address % _WINDOW_ALIGNMENT != 0
    if names.FLASH_REGION.search(window.name):
        return True
    return of_region(window) is Medium.FLASH and section.address % _WINDOW_ALIGNMENT != 0


def _of_contents(region: Region, held: Sequence[Section], stores_copies: bool) -> Medium | None:
    if any(_is_copied(section) for section in held):
        return Medium.RAM
    has_variables = any(not s.has_contents and "bss" in s.name for s in held)
    if has_variables and not names.FLASH_REGION.search(region.name):
        return Medium.RAM
    if stated := of_region(region):
        return stated
    if stores_copies:
        return Medium.FLASH
    is_stored = any(section.has_contents for section in held)
    return Medium.RAM if region.attributes and not is_stored else None


def _by_layout(sections: Sections) -> dict[int, Medium]:
    copied = {n for n, section in sections.items() if _is_copied(section)}
    copies = sorted(sections[n].load_address for n in copied)
    ram: list[int] = []
    flash: list[int] = []
    unsure: list[int] = []
    for run in neighbours(sections):
        members = [sections[n] for n in run]
        start, end = members[0].address, max(section.end for section in members)
        stored = [section for section in members if section.has_contents]
        if bisect_left(copies, start) < bisect_right(copies, end + NEIGHBOUR_GAP):
            flash += run
        elif any(map(_is_surely_ram, members)) or not copied.isdisjoint(run):
            ram += run
        elif not stored:
            unsure += run
        elif all(section.writable and not section.executable for section in stored):
            ram += run
        else:
            flash += run
    # A NOLOAD section beside the program, such as a page for settings, is flash that stays erased.
    banks = {n: bank_of(section.address) for n, section in sections.items()}
    flash_banks = {banks[n] for n in flash} - {banks[n] for n in ram}
    has_ram_elsewhere = bool(copies or ram)
    ram += [n for n in unsure if banks[n] not in flash_banks or not has_ram_elsewhere]
    return dict.fromkeys(sections, Medium.FLASH) | dict.fromkeys((*ram, *copied), Medium.RAM)


def _is_surely_ram(section: Section) -> bool:
    named = names.VARIABLES.search(section.name) or names.STACK_OR_HEAP.search(section.name)
    return bool(named) and not section.has_contents


def neighbours(sections: Sections) -> list[list[int]]:
    """Groups of sections that lie close together, each by address."""
    runs: list[list[int]] = []
    end = 0
    for index, section in sorted(sections.items(), key=lambda e: (e[1].address, e[1].end)):
        if not runs or section.address - end > NEIGHBOUR_GAP:
            runs.append([])
        runs[-1].append(index)
        end = max(end, section.end)
    return runs
