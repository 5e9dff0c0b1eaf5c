"""The record that describes an ESP chip."""

from enum import Enum, auto

from msgspec import Struct

from sizer.model.elf import Section
from sizer.model.memory import Region

KIB = 1 << 10
DEFAULT_PAGE = 64 * KIB

FLASH_NAMES = ("IROM", "DROM", "FLASH")


class Holds(Enum):
    """For which programs a part of a memory is taken."""

    ALWAYS = auto()
    FOR_APPS = auto()  # for what a second-stage bootloader loads, unless its script says otherwise
    FOR_C_SDKS = auto()  # the same, but only by the scripts of ESP-IDF and Zephyr


class Taken(Struct, frozen=True):
    """A part of a memory in which the linker may put nothing."""

    name: str
    start: int
    end: int
    holds: Holds = Holds.ALWAYS


class Window(Struct, frozen=True):
    """One of a chip's address ranges, as a view of a bank."""

    name: str  # in `Chip.regions`
    at: int | None = None  # the bank's address that the range starts at, if not the range's own
    backwards: bool = False  # it shows the bank's words in reverse, from `at` downwards


class Bank(Struct, frozen=True):
    """A physical RAM. Its addresses are those of the data bus, extended where that sees none."""

    name: str
    start: int
    length: int
    windows: tuple[Window, ...]
    taken: tuple[Taken, ...] = ()
    below: str = ""  # what a build sets aside by starting further up


class Chip(Struct, frozen=True):
    name: str
    machine: str
    regions: tuple[Region, ...]
    banks: tuple[Bank, ...] = ()  # a range of on-chip RAM that none names is a bank of its own
    fpu: bool = False
    pages: tuple[int, ...] = (DEFAULT_PAGE,)  # the MMU page sizes that it can be packed with
    espflash_pages: tuple[int, ...] = ()  # where espflash 4 takes fewer
    espflash3: bool = True  # whether espflash 3 knows it
    espflash4: bool = True
    pads_last_page: bool = False  # esptool extends a segment that ends just inside a page
    # The ranges that other makers' chips, and the ESP8266, do not share with it.
    telling: tuple[str, ...] = ("IRAM", "DRAM", "RAM", "DROM")
    paged_psram: bool = False  # packers align a segment in PSRAM as they do one in flash
    boot_offset: int = 0  # where in flash the ROM looks for an image
    seams: tuple[int, ...] = ()  # addresses inside a region that esptool never merges across
    rom: dict[str, int] = {}  # ROM functions that tell it from chips with the same addresses
    aliases: tuple[str, ...] = ()

    def region_at(self, address: int) -> str:
        """The region's name, or "" where the chip has no memory."""
        return next((r.name for r in self.regions if r.origin <= address < r.end), "")

    def is_flash(self, address: int) -> bool:
        return self.region_at(address) in FLASH_NAMES

    def is_ram(self, address: int) -> bool:
        return self.region_at(address) not in ("", *FLASH_NAMES)

    def is_paged(self, address: int) -> bool:
        return self.is_flash(address) or (self.paged_psram and self.region_at(address) == "PSRAM")

    def holds(self, section: Section) -> bool:
        """Whether the chip has memory where the section runs, or where it is loaded."""
        return any(
            self.region_at(start) and self.region_at(start + section.size - 1)
            for start in (section.address, section.load_address)
        )
