"""How much stack there is."""

import re
from typing import NamedTuple

from sizer.model.calls import Calls
from sizer.model.elf import Section
from sizer.model.ledger import Purpose
from sizer.model.snapshot import Medium, Snapshot

_STACK_SECTION = re.compile(r"[._]*(?:c|main_|cpu0_)?stack0?", re.IGNORECASE)
_UNDER_SP = "the room under the initial stack pointer"
# Without regions, a section this far under the stack pointer is taken to be in another memory.
_LARGEST_GAP = 1 << 22


class Room(NamedTuple):
    bytes: int | None = None
    source: str = ""


def available_stack(snapshot: Snapshot, calls: Calls) -> Room:
    sections = [placed.header for placed in snapshot.sections if placed.medium is Medium.RAM]
    top = calls.initial_sp
    for section in sections:
        if _STACK_SECTION.fullmatch(section.name) and (not top or _holds_top(section, top)):
            # Start-up code may align the pointer, and then the section's end is still meant.
            size = section.size if not top or section.end - top < 16 else top - section.address
            return Room(size, f"section {section.name}")
    if not top:
        return Room()
    if holder := next((section for section in sections if _holds_top(section, top)), None):
        return _within(snapshot, holder, top)
    region = snapshot.ledger.region_at(top - 1)
    part = region.part_at(top - 1) if region else None
    if part and part.kind in (Purpose.STACK, Purpose.FREE):
        return Room(top - part.start, _UNDER_SP)
    floor = max((section.end for section in sections if section.end < top), default=0)
    if top - floor > _LARGEST_GAP:
        floor = calls.floor or 0
    return Room(top - floor, _UNDER_SP) if floor and top - floor <= _LARGEST_GAP else Room()


def _holds_top(section: Section, top: int) -> bool:
    return section.address < top <= section.end


def _within(snapshot: Snapshot, section: Section, top: int) -> Room:
    """The stack is an array, or the end of a section that it shares with the heap."""
    for item in snapshot.items:
        if item.address < top <= item.address + item.size:
            is_named = item.origin != "anonymous"
            return Room(top - item.address, item.name if is_named else f"section {section.name}")
    return Room(top - section.address, f"section {section.name}")
