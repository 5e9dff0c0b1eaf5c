"""Decide what each section is charged to: flash, RAM, a reserve or nothing.

Flags and names mislead (Zephyr's flash sections are writable, esp-hal's stack is not), so the
evidence is taken in this order: the chip's address map, load addresses, neighbours, names.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from sizer.model.elf import SHF_TLS, SHN_ABS, Elf, Section
from sizer.model.snapshot import Placed

Windows = Sequence[tuple[int, int]]

_PLACEHOLDER = re.compile(r"[._](?:dummy\d*|gap)$|^\.?dummy", re.IGNORECASE)
_STACK_OR_HEAP = re.compile(r"stack|heap", re.IGNORECASE)
_SURELY_RAM = re.compile(r"bss|stack|heap|[nu][on]_?init", re.IGNORECASE)
# Some chips map PSRAM into the same addresses as flash.
_EXTERNAL_RAM = re.compile(r"ext_ram|psram|spiram", re.IGNORECASE)
_NEIGHBOUR_GAP = 1024
_RAM_END_ALIGNMENT = 1024
_SMALLEST_RESERVE = 64


def place_sections(elf: Elf, flash_windows: Windows) -> tuple[Placed, ...]:
    """Return the allocated sections, in header order."""
    sections = [section for section in elf.sections if section.allocated and section.size]
    real = _without_placeholders(elf, sections)
    in_ram = _ram_by_windows(real, flash_windows) if flash_windows else _ram_by_layout(real)
    reserves = _reserves(elf, [s for s in real if s.index in in_ram], bool(flash_windows))
    used = in_ram - reserves
    stored = {section.index for section in real if section.has_contents}
    return tuple(
        Placed(s, s.index in stored, s.index in used, s.index in reserves) for s in sections
    )


def _without_placeholders(elf: Elf, sections: list[Section]) -> list[Section]:
    def holds_nothing(section: Section) -> bool:
        if section.flags & SHF_TLS and not section.has_contents:
            return True  # a template for each thread, which takes no room where it is listed
        named = _PLACEHOLDER.search(section.name) and not _STACK_OR_HEAP.search(section.name)
        return bool(named) and not bytes(elf.contents(section)).strip(b"\0\xff")

    candidates = [section for section in sections if not holds_nothing(section)]
    real: list[Section] = []
    for section in sorted(candidates, key=lambda s: (s.address, -s.has_contents, s.size)):
        # An empty section that starts on top of another only pushes the location counter.
        if section.has_contents or not real or real[-1].address != section.address:
            real.append(section)
    return real


def _ram_by_windows(sections: list[Section], flash_windows: Windows) -> set[int]:
    return {
        section.index
        for section in sections
        if not any(start <= section.address < end for start, end in flash_windows)
        or (not section.has_contents and _EXTERNAL_RAM.search(section.name))
    }


def _ram_by_layout(sections: list[Section]) -> set[int]:
    copied = {s.index for s in sections if s.has_contents and s.load_address != s.address}
    copies = sorted(s.load_address for s in sections if s.index in copied)
    ram: list[Section] = []
    flash: list[Section] = []
    unsure: list[Section] = []
    for run in _runs(sections):
        start, end = run[0].address, run[-1].end
        stored = [section for section in run if section.has_contents]
        empty = [section for section in run if not section.has_contents]
        if bisect_left(copies, start) < bisect_right(copies, end + _NEIGHBOUR_GAP):
            flash += run
        elif any(_SURELY_RAM.search(s.name) for s in empty) or any(s.index in copied for s in run):
            ram += run
        elif not stored:
            unsure += run
        elif all(section.writable and not section.executable for section in stored):
            ram += run
        else:
            flash += run
    # A NOLOAD section beside the program, such as a page for settings, is flash that stays erased.
    flash_banks = {s.address >> 24 for s in flash} - {s.address >> 24 for s in ram}
    ram += [s for s in unsure if s.address >> 24 not in flash_banks or not copies]
    return {section.index for section in ram} | copied


def _runs(sections: list[Section]) -> list[list[Section]]:
    runs: list[list[Section]] = []
    for section in sections:
        if runs and section.address - runs[-1][-1].end <= _NEIGHBOUR_GAP:
            runs[-1].append(section)
        else:
            runs.append([section])
    return runs


def _reserves(elf: Elf, ram: list[Section], esp: bool) -> set[int]:
    """Stacks and heaps whose size is whatever was left, so that they shrink as .bss grows."""
    candidates = {s.index for s in ram if not s.has_contents and _STACK_OR_HEAP.search(s.name)}
    if not candidates:
        return set()
    holding = {s.section for s in elf.symbols if s.size and s.section in candidates}
    stated = {s.address for s in elf.symbols if s.section == SHN_ABS and _is_size(s.name)}
    candidates -= holding
    stated.add(sum(stated))
    reserves = set()
    for run in _runs(ram):
        # An ESP chip's RAM ends wherever the ROM's own data begins.
        to_the_end = esp or run[-1].end % _RAM_END_ALIGNMENT == 0
        for section in reversed(run):
            # esp-hal's stack ends where the bootloader's RAM begins, which a heap may take over.
            to_the_end |= esp and section.name == ".stack"
            to_the_end &= section.index in candidates
            if not to_the_end:
                continue
            fixed = section.size % 256 == 0 and section.size in stated
            alone = len(run) == 1 and section.size % 256 == 0 and len(ram) > 1 and not esp
            # STM32CubeMX's section only proves that the least heap and stack fit.
            minimum = section.name == "._user_heap_stack"
            if section.size >= _SMALLEST_RESERVE and not (fixed or alone or minimum):
                reserves.add(section.index)
    return reserves


def _is_size(name: str) -> bool:
    return name.lower().rstrip("_").endswith("size") and bool(_STACK_OR_HEAP.search(name))
