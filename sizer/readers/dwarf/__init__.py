"""Read from DWARF 2 to 5 which source each address comes from.

pyelftools builds an object for every entry, which takes seconds on a full-size image. This reader
only steps over entries in Python, and then decodes the few attributes it needs in bulk.
"""

from sizer.model.elf import Elf
from sizer.readers.dwarf.sections import DwarfError, damage_reported, read_sections
from sizer.readers.dwarf.sources import Source, Sources, find_sources

__all__ = ["DwarfError", "Source", "Sources", "read_dwarf"]


def read_dwarf(elf: Elf) -> Sources | None:
    """Return None if the file has no DWARF. Raises DwarfError if it cannot be read."""
    with damage_reported():
        sections = read_sections(elf)
        return find_sources(sections) if sections.info else None
