"""The ledger of memory: what each physical byte is used for. The records are also JSON."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from sizer.model.sizes import exact

Share = Literal["used", "reserved", "free"]


class Purpose(StrEnum):
    """What a part of a region is for."""

    CODE = "code"
    DATA = "data"  # constants and variables, and the copies that they are loaded from
    PADDING = "padding"
    STACK = "stack"
    HEAP = "heap"
    STORAGE = "storage"  # flash that stays erased, for settings or a file system
    TAKEN = "taken"  # by the ROM, a cache, a bootloader or another region
    FREE = "free"


class RegionPart(Struct, frozen=True):
    """A stretch of a region: a section, a gap, or what something else has taken.

    A stack or heap that fills what is left has the share "free", because it gives way to growth.
    """

    name: str
    kind: Purpose
    share: Share
    start: int
    bytes: int
    stored: bool = False  # whether the image holds these bytes

    @property
    def end(self) -> int:
        return self.start + self.bytes

    @property
    def is_filler(self) -> bool:
        return self.share == "free" and self.kind is not Purpose.FREE


class RegionUse(Struct, frozen=True, kw_only=True):
    """A stretch of physical memory. used + reserved + free = length."""

    name: str
    start: int
    length: int
    used: int
    reserved: int
    free: int  # negative when the region is overrun
    headroom: int  # the free bytes that the program can grow into, which lie in one piece
    space: Literal["flash", "ram"]
    aliases: tuple[str, ...] = ()
    parts: tuple[RegionPart, ...] = ()  # by address; they add up to the length plus any overrun

    @property
    def end(self) -> int:
        return self.start + self.length

    @property
    def occupied(self) -> int:
        """The bytes of the build's own sections, without those that only fill what is left."""
        return sum(p.bytes for p in self.parts if p.share != "free" and p.kind is not Purpose.TAKEN)


class Stray(Struct, frozen=True):
    """A section, or the copy that it is loaded from, that lies in no region."""

    section: str
    start: int
    bytes: int

    def __str__(self) -> str:
        return f"{self.section} has {exact(self.bytes)} at {self.start:#x}, which is in no region."


class Ledger(Struct, frozen=True, kw_only=True):
    """Empty if neither a linker script, a map nor the chip tells what the regions are."""

    regions: tuple[RegionUse, ...] = ()  # each byte is used in one of them at most
    # Every address range that has a name, with all that lies in it. Windows may share bytes.
    windows: tuple[RegionUse, ...] = ()
    # For each of the snapshot's sections, the window that it runs in and is loaded from, or "".
    runs_in: tuple[str, ...] = ()
    loads_from: tuple[str, ...] = ()
    strays: tuple[Stray, ...] = ()

    def region_at(self, address: int) -> RegionUse | None:
        """The innermost region that holds a data address."""
        holding = (region for region in self.regions if region.start <= address < region.end)
        return min(holding, key=lambda region: region.length, default=None)

    @property
    def overrun(self) -> tuple[RegionUse, ...]:
        """The regions that are too small, and the windows that are where their region is not."""
        regions = [region for region in self.regions if region.free < 0]
        told = {part.name for region in regions for part in region.parts}
        windows = (window for window in self.windows if window.free < 0)
        return (*regions, *(w for w in windows if not told & {part.name for part in w.parts}))
