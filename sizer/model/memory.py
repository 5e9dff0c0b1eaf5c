"""Named address ranges, and what a link map says about them."""

from msgspec import Struct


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


class Placement(Struct, frozen=True, gc=False):
    """An input section, at the address where the linker put it."""

    output: str  # the output section's name
    address: int
    size: int
    name: str  # such as ".rodata.str1.4"; "*fill*" for padding
    archive: str  # the path of the .a or .rlib file, or ""
    object: str  # the member or the object file's path; "" for what the linker made or merged


class LinkMap(Struct, frozen=True):
    """A GNU ld or lld map. Placements are those that hold bytes, in the map's order."""

    path: str
    regions: tuple[Region, ...]  # lld lists none
    sections: tuple[tuple[str, int, int], ...]  # output sections: name, address, size
    placements: tuple[Placement, ...]
    symbols: tuple[tuple[str, int], ...]  # name and address, as the map prints them
