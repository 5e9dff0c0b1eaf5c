"""A raw image: memory from the lowest load address to the highest, as `objcopy -O binary`."""

from collections.abc import Sequence

from sizer.model.elf import Section
from sizer.model.sizes import exact

# A gap that is larger than this, and than all the contents, is no part of one flash memory.
HUGE_GAP = 1 << 20


def stored_sections(sections: Sequence[Section]) -> list[Section]:
    return [s for s in sections if s.allocated and s.has_contents and s.size]


def raw_length(sections: Sequence[Section]) -> tuple[int, tuple[str, ...]]:
    """The length, and a note if most of it is one gap."""
    stored = sorted(stored_sections(sections), key=lambda s: s.load_address)
    if not stored:
        return 0, ()
    first = after_gap = stored[0]
    end, gap = first.load_address, 0
    for section in stored:
        if section.load_address - end > gap:
            gap, after_gap = section.load_address - end, section
        end = max(end, section.load_address + section.size)
    length = end - first.load_address
    if gap <= max(HUGE_GAP, sum(s.size for s in stored)):
        return length, ()
    return length, (
        f"The raw image has a gap of {exact(gap)} before {after_gap.name}, which loads at "
        f"{after_gap.load_address:#x}. If that section is flashed apart or not at all, give the "
        "real file with --bin, or go by the flash total.",
    )
