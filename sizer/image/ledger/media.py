"""Tell whether each section runs in flash, in RAM or in some other memory.

Flags and names mislead (Zephyr's flash sections are writable, esp-hal's stack is not), so the
evidence is taken in this order: the address map of the chip or the architecture, the region that
the script puts it in, load addresses, neighbours, names.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sizer.arch import architecture_of
from sizer.image.chips import flash_windows
from sizer.image.ledger import names
from sizer.image.ledger.homes import Homes
from sizer.model.elf import Section
from sizer.model.image import Target
from sizer.model.memory import Region
from sizer.model.snapshot import Medium

Sections = Mapping[int, Section]  # those that are no placeholders, by their place in a snapshot

NEIGHBOUR_GAP = 1024
# A second window onto flash starts on a boundary of at least this size.
_WINDOW_ALIGNMENT = 16 << 10


def find_media(
    sections: Sections, target: Target, chip: str | None, homes: Homes
) -> dict[int, Medium]:
    if windows := flash_windows(target, chip):
        return {n: _on_esp(section, windows) for n, section in sections.items()}
    media = _by_layout(sections)
    mirrored = {n for n, section in sections.items() if _is_mirrored(n, section, homes)}
    running: dict[Region, dict[int, Section]] = defaultdict(dict)
    for (index, is_copy), region in homes.items():
        if not is_copy and index not in mirrored:
            running[region][index] = sections[index]
    storing = {region for (_, is_copy), region in homes.items() if is_copy}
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


def _is_mirrored(index: int, section: Section, homes: Homes) -> bool:
    """Whether it runs from the flash that stores it, seen through a second window."""
    if not _is_copied(section) or section.writable or (index, True) not in homes:
        return False
    if (section.address - section.load_address) % _WINDOW_ALIGNMENT:
        return False
    window = homes.get((index, False))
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
    flash_banks = {_bank(sections[n]) for n in flash} - {_bank(sections[n]) for n in ram}
    has_ram_elsewhere = bool(copies or ram)
    ram += [n for n in unsure if _bank(sections[n]) not in flash_banks or not has_ram_elsewhere]
    return dict.fromkeys(sections, Medium.FLASH) | dict.fromkeys((*ram, *copied), Medium.RAM)


def _bank(section: Section) -> int:
    """Chips put each kind of memory in 16 MiB of addresses of its own, or more."""
    return section.address >> 24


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
