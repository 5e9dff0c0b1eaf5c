"""The ESP chips: the record that describes one, a row of data for each, and their names."""

import re
from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct

from sizer.model.elf import Section
from sizer.model.errors import SizerError
from sizer.model.image import Target
from sizer.model.memory import Region
from sizer.model.text import did_you_mean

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


# The ESP chips, one row of data each.
#
# Address ranges are those that the packers go by. The banks and their taken parts follow ESP-IDF's
# soc.h, memory.ld.in and heap layout, and esp-hal's memory.x. Where releases of those differ, a
# bootloader's part starts where the latest ones put it.


def _regions(**ranges: tuple[int, int]) -> tuple[Region, ...]:
    return tuple(
        Region(name, start, end - start, "rx" if name in FLASH_NAMES else "rwx")
        for name, (start, end) in ranges.items()
    )


def _top(bootloader: int, rom: int, end: int) -> tuple[Taken, Taken]:
    """The top of SRAM: the bootloader's part, which a heap can take over, and the ROM's data."""
    return Taken("bootloader", bootloader, rom, Holds.FOR_APPS), Taken("ROM", rom, end)


def _one_window(start: int, length: int, bootloader: int, rom: int) -> tuple[Bank]:
    """An SRAM that has the same addresses for code and for data."""
    return (Bank("RAM", start, length, (Window("RAM"),), _top(bootloader, rom, start + length)),)


_XTENSA_TELLING = ("IRAM", "DROM")
_SMALL_PAGES = (8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB)

ROWS = (
    Chip(
        "esp32", "XTENSA", fpu=True, boot_offset=0x1000, seams=(0x3FFE_0000,),
        pads_last_page=True, telling=_XTENSA_TELLING,
        regions=_regions(
            DROM=(0x3F40_0000, 0x3F80_0000), PSRAM=(0x3F80_0000, 0x3FC0_0000),
            RTC_FAST_DRAM=(0x3FF8_0000, 0x3FF8_2000), DRAM=(0x3FFA_E000, 0x4000_0000),
            CACHE=(0x4007_0000, 0x4008_0000), IRAM=(0x4008_0000, 0x400A_0000),
            SRAM1_IRAM=(0x400A_0000, 0x400C_0000),
            RTC_FAST_IRAM=(0x400C_0000, 0x400C_2000), IROM=(0x400D_0000, 0x4040_0000),
            RTC_SLOW=(0x5000_0000, 0x5000_2000),
        ),
        banks=(
            Bank(
                "DRAM", 0x3FFA_E000, 328 * KIB,
                (Window("DRAM"), Window("SRAM1_IRAM", 0x4000_0000, backwards=True)),
                (
                    Taken("ROM", 0x3FFA_E000, 0x3FFB_0000),
                    Taken("heap only", 0x3FFD_C200, 0x3FFE_0000, Holds.FOR_C_SDKS),
                    Taken("ROM", 0x3FFE_0000, 0x3FFE_0440),
                    Taken("ROM", 0x3FFE_3F20, 0x3FFE_4350),
                    Taken("bootloader", 0x3FFE_0440, 0x4000_0000, Holds.FOR_APPS),
                ),
                below="Bluetooth",
            ),
            Bank(
                "IRAM", 0x4007_0000, 192 * KIB, (Window("CACHE"), Window("IRAM")),
                (Taken("cache", 0x4007_0000, 0x4008_0000),),
            ),
            Bank(
                "RTC_FAST", 0x3FF8_0000, 8 * KIB,
                (Window("RTC_FAST_DRAM"), Window("RTC_FAST_IRAM", 0x3FF8_0000)),
            ),
        ),
    ),
    Chip(
        "esp32c2", "RISCV", pages=_SMALL_PAGES[1:], aliases=("esp8684",),
        rom={"memcpy": 0x4000_048C, "__udivdi3": 0x4000_09F0},
        regions=_regions(
            DROM=(0x3C00_0000, 0x3C40_0000), DRAM=(0x3FCA_0000, 0x3FCE_0000),
            IRAM=(0x4037_C000, 0x403C_0000), IROM=(0x4200_0000, 0x4240_0000),
        ),
        banks=(
            Bank(
                "SRAM", 0x3FC9_C000, 272 * KIB, (Window("IRAM", 0x3FC9_C000), Window("DRAM")),
                (
                    Taken("cache", 0x3FC9_C000, 0x3FCA_0000),
                    *_top(0x3FCC_EB70, 0x3FCD_EB70, 0x3FCE_0000),
                ),
            ),
        ),
    ),
    Chip(
        "esp32c3", "RISCV", seams=(0x3FC8_8000,), aliases=("esp8685",),
        rom={"memcpy": 0x4000_0358, "__udivdi3": 0x4000_08AC},
        regions=_regions(
            DROM=(0x3C00_0000, 0x3C80_0000), DRAM=(0x3FC8_0000, 0x3FCE_0000),
            IRAM=(0x4037_C000, 0x403E_0000), IROM=(0x4200_0000, 0x4280_0000),
            RTC=(0x5000_0000, 0x5000_2000),
        ),
        banks=(
            Bank(
                "SRAM", 0x3FC7_C000, 400 * KIB, (Window("IRAM", 0x3FC7_C000), Window("DRAM")),
                (
                    Taken("cache", 0x3FC7_C000, 0x3FC8_0000),
                    *_top(0x3FCC_E710, 0x3FCD_E710, 0x3FCE_0000),
                ),
            ),
        ),
    ),
    Chip(
        "esp32c5", "RISCV", espflash3=False, boot_offset=0x2000,
        rom={"memcpy": 0x4000_04BC, "__udivdi3": 0x4000_0A08},
        regions=_regions(
            RAM=(0x4080_0000, 0x4086_0000), FLASH=(0x4200_0000, 0x4400_0000),
            RTC=(0x5000_0000, 0x5000_4000),
        ),
        banks=_one_window(0x4080_0000, 384 * KIB, 0x4084_E5A0, 0x4085_E5A0),
    ),
    Chip(
        "esp32c6", "RISCV", pages=_SMALL_PAGES,
        rom={"memcpy": 0x4000_04AC, "__udivdi3": 0x4000_09CC},
        regions=_regions(
            RAM=(0x4080_0000, 0x4088_0000), FLASH=(0x4200_0000, 0x4300_0000),
            RTC=(0x5000_0000, 0x5000_4000),
        ),
        banks=_one_window(0x4080_0000, 512 * KIB, 0x4086_E610, 0x4087_E610),
    ),
    Chip(
        "esp32c61", "RISCV", espflash3=False, pages=_SMALL_PAGES, espflash_pages=(DEFAULT_PAGE,),
        rom={"memcpy": 0x4000_04BC, "__udivdi3": 0x4000_0970},
        regions=_regions(RAM=(0x4080_0000, 0x4085_0000), FLASH=(0x4200_0000, 0x4400_0000)),
        banks=_one_window(0x4080_0000, 320 * KIB, 0x4083_EA70, 0x4084_EA70),
    ),
    Chip(
        "esp32e22", "RISCV", fpu=True, espflash3=False, espflash4=False,
        regions=_regions(
            RAM=(0x30FE_0000, 0x3120_0000), FLASH=(0x3C00_0000, 0x4000_0000),
            RTC=(0xC000_0000, 0xC000_8000),
        ),
    ),
    Chip(
        "esp32h2", "RISCV", pages=_SMALL_PAGES,
        rom={"memcpy": 0x4000_04A4, "__udivdi3": 0x4000_0998},
        regions=_regions(
            RAM=(0x4080_0000, 0x4085_0000), FLASH=(0x4200_0000, 0x4300_0000),
            RTC=(0x5000_0000, 0x5000_1000),
        ),
        banks=_one_window(0x4080_0000, 320 * KIB, 0x4083_EFD0, 0x4084_FEE0),
    ),
    Chip(
        "esp32h21", "RISCV", espflash3=False, espflash4=False, pages=_SMALL_PAGES,
        rom={"memcpy": 0x4000_049C, "__udivdi3": 0x4000_0994},
        regions=_regions(
            RAM=(0x4080_0000, 0x4085_0000), FLASH=(0x4200_0000, 0x4300_0000),
            RTC=(0x5000_0000, 0x5000_1000),
        ),
        banks=_one_window(0x4080_0000, 320 * KIB, 0x4083_BA78, 0x4084_F380),
    ),
    Chip(
        "esp32h4", "RISCV", fpu=True, espflash3=False, pages=_SMALL_PAGES, boot_offset=0x2000,
        regions=_regions(RAM=(0x4081_0000, 0x4086_0000), FLASH=(0x4200_0000, 0x4400_0000)),
        banks=_one_window(0x4081_0000, 320 * KIB, 0x4084_F350, 0x4085_D350),
    ),
    Chip(
        "esp32p4", "RISCV", fpu=True, paged_psram=True, boot_offset=0x2000, seams=(0x4FFA_0000,),
        regions=_regions(
            TCM=(0x3010_0000, 0x3010_2000), FLASH=(0x4000_0000, 0x4400_0000),
            PSRAM=(0x4800_0000, 0x4C00_0000), RAM=(0x4FF0_0000, 0x4FFC_0000),
            RTC=(0x5010_8000, 0x5011_0000), RAM_UNCACHED=(0x8FF0_0000, 0x8FFC_0000),
        ),
        banks=(
            Bank(
                "RAM", 0x4FF0_0000, 768 * KIB, (Window("RAM"), Window("RAM_UNCACHED", 0x4FF0_0000)),
                # From revision 3 on. Earlier chips have these in the middle, as their scripts tell.
                (
                    Taken("bootloader", 0x4FFA_DFC0, 0x4FFB_EFC0, Holds.FOR_APPS),
                    Taken("ROM", 0x4FFB_EFC0, 0x4FFC_0000, Holds.FOR_APPS),
                ),
                below="cache",
            ),
        ),
    ),
    Chip(
        "esp32s2", "XTENSA", boot_offset=0x1000, telling=_XTENSA_TELLING,
        regions=_regions(
            DROM=(0x3F00_0000, 0x3F40_0000), PSRAM=(0x3F50_0000, 0x3FF8_0000),
            RTC_FAST_DRAM=(0x3FF9_E000, 0x3FFA_0000), DRAM=(0x3FFB_0000, 0x4000_0000),
            IRAM=(0x4002_0000, 0x4007_0000), RTC_FAST_IRAM=(0x4007_0000, 0x4007_2000),
            IROM=(0x4008_0000, 0x4080_0000), RTC_SLOW=(0x5000_0000, 0x5000_2000),
        ),
        banks=(
            Bank(
                "SRAM", 0x3FFB_0000, 320 * KIB, (Window("IRAM", 0x3FFB_0000), Window("DRAM")),
                (
                    Taken("cache", 0x3FFB_0000, 0x3FFB_2000),
                    *_top(0x3FFD_E000, 0x3FFF_E710, 0x4000_0000),
                ),
                below="cache",
            ),
            Bank(
                "RTC_FAST", 0x3FF9_E000, 8 * KIB,
                (Window("RTC_FAST_DRAM"), Window("RTC_FAST_IRAM", 0x3FF9_E000)),
            ),
        ),
    ),
    Chip(
        "esp32s3", "XTENSA", fpu=True, seams=(0x3D00_0000, 0x4280_0000), telling=_XTENSA_TELLING,
        regions=_regions(
            DROM=(0x3C00_0000, 0x3E00_0000), DRAM=(0x3FC8_8000, 0x3FD0_0000),
            IRAM=(0x4037_0000, 0x403E_0000), IROM=(0x4200_0000, 0x4400_0000),
            RTC_SLOW=(0x5000_0000, 0x5000_2000), RTC_FAST=(0x600F_E000, 0x6010_0000),
        ),
        banks=(
            Bank(
                "SRAM", 0x3FC8_0000, 512 * KIB, (Window("IRAM", 0x3FC8_0000), Window("DRAM")),
                (
                    Taken("cache", 0x3FC8_0000, 0x3FC8_4000),
                    *_top(0x3FCD_B700, 0x3FCE_D710, 0x3FCF_0000),
                    Taken("data cache", 0x3FCF_0000, 0x3FD0_0000),
                ),
                below="cache",
            ),
        ),
    ),
    Chip(
        "esp32s31", "RISCV", fpu=True, espflash3=False, paged_psram=True, boot_offset=0x2000,
        pages=(32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB), espflash_pages=(DEFAULT_PAGE,),
        regions=_regions(
            RTC=(0x2E00_0000, 0x2E00_8000), RAM=(0x2F00_0000, 0x2F08_0000),
            FLASH=(0x4000_0000, 0x5000_0000), PSRAM=(0x5000_0000, 0x5400_0000),
        ),
        banks=_one_window(0x2F00_0000, 512 * KIB, 0x2F06_CFB0, 0x2F07_CFB0),
    ),
)  # fmt: skip


CHIPS = {chip.name: chip for chip in ROWS}

_SPELLINGS = {
    spelling: chip.name
    for chip in ROWS
    for spelling in (chip.name, chip.name.removeprefix("esp32"), *chip.aliases)
    if spelling
}


def normal_chip(text: str) -> str:
    """Turn "ESP32-C6" or "c6" into "esp32c6". Raises SizerError for an unknown chip."""
    return look_up(text, _SPELLINGS, "chip")


def find_chip(text: str) -> Chip:
    return CHIPS[normal_chip(text)]


def chip_has_fpu(chip: str) -> bool:
    return find_chip(chip).fpu


def flash_windows(target: Target, chip: str | None) -> tuple[tuple[int, int], ...]:
    """The [start, end) ranges that map flash on `chip`, or on any chip that the file fits."""
    regions = (r for name in ((chip,) if chip else target.chips) for r in find_chip(name).regions)
    windows: list[tuple[int, int]] = []
    for start, end in sorted((r.origin, r.end) for r in regions if r.name in FLASH_NAMES):
        if windows and start <= windows[-1][1]:
            windows[-1] = (windows[-1][0], max(end, windows[-1][1]))
        else:
            windows.append((start, end))
    return tuple(windows)


def look_up(text: str, spellings: Mapping[str, str], kind: str) -> str:
    """The name that `text` stands for, whatever its case, spaces, hyphens and underscores."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    if plain in spellings:
        return spellings[plain]
    guess = did_you_mean(plain, spellings.values())
    names = ", ".join(dict.fromkeys(spellings.values()))
    raise SizerError(f"{text!r} is not a {kind} that sizer knows", f"{guess}Choose from {names}.")
