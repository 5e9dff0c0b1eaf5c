"""What linker scripts and link maps say about memory."""

from enum import StrEnum

from msgspec import Struct

from sizer.model.errors import SizerError

# The names of placements that the linker made itself.
FILL_SECTION = "*fill*"
START_UP_TABLE = "*start-up table*"  # what start-up code is to copy and to zero
INITIAL_VALUES = "*initial values*"  # of the variables of many objects, packed together


class Region(Struct, frozen=True):
    """An entry of a linker script's MEMORY block."""

    name: str
    origin: int
    length: int
    attributes: str = ""
    aliases: tuple[str, ...] = ()

    @property
    def end(self) -> int:
        return self.origin + self.length


class Sizing(StrEnum):
    """How a section without contents or variables comes by its size."""

    UNKNOWN = "unknown"
    FIXED = "fixed"
    FILLS = "fills"  # it takes whatever is left, and shrinks as the program grows


class Statement(Struct, frozen=True, omit_defaults=True):
    """What a script's SECTIONS block says about one output section."""

    section: str
    region: str = ""  # after ">"
    load_region: str = ""  # after "AT >"
    pinned: bool | None = None  # whether it has an address of its own; None if that is not told
    sizing: Sizing = Sizing.UNKNOWN


class MemoryPlan(Struct, frozen=True):
    """The regions that a build was linked for. A memory.x has regions and no statements."""

    regions: tuple[Region, ...] = ()
    statements: tuple[Statement, ...] = ()


class Placement(Struct, frozen=True, gc=False):
    """An input section, at the address where the linker put it."""

    output: str  # the output section's name; "" if the map does not tell it
    address: int
    size: int
    name: str  # such as ".rodata.str1.4"
    archive: str  # the path of the .a or .rlib file, or ""
    object: str  # the member or the object file's path; "" for what the linker made or merged


class LinkMap(Struct, frozen=True):
    """Placements are those that hold bytes, in the map's order."""

    path: str
    regions: tuple[Region, ...]  # lld lists none
    sections: tuple[tuple[str, int, int], ...]  # output sections: name or "", address, size
    placements: tuple[Placement, ...]
    symbols: tuple[tuple[str, int], ...]  # name and address, as the map prints them
    statements: tuple[Statement, ...] = ()


def split_member(file: str) -> tuple[str, str]:
    """Split "libc.a(memcpy.o)" in two. A plain object file has no archive."""
    archive, _, member = file.rpartition("(")
    if archive and member.endswith(")"):
        return archive, member[:-1]
    return "", file


def cut_short(path: str, missing: str) -> SizerError:
    return SizerError(
        f"{path} is cut short: it ends before {missing}",
        "The link failed or the copy is incomplete. Link again and give the whole map.",
    )
