"""How many bytes the stack has that start-up runs on."""

import re
from typing import NamedTuple

from sizer.model.calls import Calls
from sizer.model.elf import Section, bank_of
from sizer.model.ledger import Purpose
from sizer.model.snapshot import Medium, Snapshot

_STACK_SECTION = re.compile(r"[._]*(?:c|main_|cpu0_)?stack0?", re.IGNORECASE)
_HEAP_AND_STACK = re.compile(r"heap.*stack|stack.*heap", re.IGNORECASE)
# Sections that are there only to make the link fail if too little RAM is left.
_ONLY_A_MINIMUM = re.compile(rf"{_HEAP_AND_STACK.pattern}|dummy", re.IGNORECASE)
_UNDER_SP = "the room under the initial stack pointer"
_DOWN_TO_LIMIT = "down to the limit that the linker gives the stack"
_STACK_ALIGNMENT = 16


class Room(NamedTuple):
    bytes: int | None = None
    source: str = ""


def available_stack(snapshot: Snapshot, calls: Calls) -> Room:
    """The room from the initial stack pointer down, if it is known to be RAM that nothing uses."""
    sections = [placed.header for placed in snapshot.sections if placed.medium is Medium.RAM]
    top = calls.initial_sp
    for section in sections:
        if _STACK_SECTION.fullmatch(section.name) and (not top or _holds_top(section, top)):
            # Start-up code may align the pointer, and then the section's end is still meant.
            end = top if top and section.end - top >= _STACK_ALIGNMENT else section.end
            return Room(end - section.address, f"section {section.name}")
    if not top:
        return Room()
    holder = next((section for section in sections if _holds_top(section, top)), None)
    if holder and not _HEAP_AND_STACK.search(holder.name):
        bottom, source = _bottom_within(snapshot, holder, top)
        limit = _stated_bottom(snapshot, top)
        return Room(top - max(bottom, limit), source if bottom > limit else _DOWN_TO_LIMIT)
    below = holder or max((s for s in sections if s.end < top), key=lambda s: s.end, default=None)
    free_from = _free_from(snapshot, calls, below, top)
    return Room() if free_from is None else Room(top - free_from, _UNDER_SP)


def stack_ceiling(snapshot: Snapshot, calls: Calls) -> int | None:
    """The depth past which the stack is sure to overflow. It is never less than what is available.

    A stack without a section or array of its own may run on through a gap or an unused heap, and
    only the next variables or the start of its region are sure to stop it.
    """
    available, top = available_stack(snapshot, calls).bytes, calls.initial_sp
    if not top:
        return available
    in_ram = [placed for placed in snapshot.sections if placed.medium is Medium.RAM]
    holders = (placed.header for placed in in_ram if _holds_top(placed.header, top))
    if any(not _ONLY_A_MINIMUM.search(section.name) for section in holders):
        return available
    stops = [p.header.end for p in in_ram if not p.bare and p.header.end < top]
    if region := snapshot.ledger.region_at(top - 1):
        stops.append(region.start)
    return max(top - max(stops), available or 0) if stops else available


def _holds_top(section: Section, top: int) -> bool:
    return section.address < top <= section.end


def _bottom_within(snapshot: Snapshot, section: Section, top: int) -> tuple[int, str]:
    """The start and the name of the array, or of the nameless part of a section, under `top`."""
    for item in snapshot.items:
        if item.address < top <= item.address + item.size:
            is_named = item.origin != "anonymous"
            return item.address, item.name if is_named else f"section {section.name}"
    return section.address, f"section {section.name}"


def _stated_bottom(snapshot: Snapshot, top: int) -> int:
    """The nearest stack limit or end of a heap under `top`, or 0."""
    symbols = snapshot.target.stack
    return max((at for at in (*symbols.limits, *symbols.heap_ends) if at < top), default=0)


def _free_from(snapshot: Snapshot, calls: Calls, below: Section | None, top: int) -> int | None:
    """The lowest address of a stack that has no section of its own. `below` is its neighbour."""
    symbols, stated = snapshot.target.stack, _stated_bottom(snapshot, top)
    floor = below.end if below else 0
    if below and _HEAP_AND_STACK.search(below.name):
        # STM32Cube sets the least heap and then the least stack aside in one section.
        if symbols.min_size is None and stated < below.address:
            return None
        floor = max(below.end - (symbols.min_size or below.size), below.address)
    if stated >= floor and stated in symbols.limits:
        return stated
    floor = max(floor, stated)
    if region := snapshot.ledger.region_at(top - 1):
        taken = (p.end for p in region.parts if p.kind is Purpose.TAKEN and p.end < top)
        return max(floor, region.start, *taken)
    if symbols.ram and symbols.ram[0] < top <= symbols.ram[1]:
        return max(floor, symbols.ram[0])
    if below and top <= below.end:
        return floor
    if _is_one_memory(below.end if below else 0, top):
        return floor
    return calls.floor if calls.floor and _is_one_memory(calls.floor, top) else None


def _is_one_memory(address: int, top: int) -> bool:
    """Whether RAM at `address` and RAM just under `top` must have RAM between them.

    An address decoder starts each memory at a multiple of its size, rounded up to a power of two.
    So a memory that ends at `top` holds at least the last block that `top` is a multiple of.
    """
    return top - address <= top & -top and bank_of(address) == bank_of(top - 1)
