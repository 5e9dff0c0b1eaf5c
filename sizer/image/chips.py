"""The ESP chips, one row of data each."""

from msgspec import Struct

from sizer.image.spelling import look_up
from sizer.model.elf import Section
from sizer.model.image import Target
from sizer.model.memory import Region

KIB = 1 << 10
DEFAULT_PAGE = 64 * KIB

_FLASH_NAMES = ("IROM", "DROM", "FLASH")


class Chip(Struct, frozen=True):
    name: str
    machine: str
    regions: tuple[Region, ...]
    fpu: bool = False
    pages: tuple[int, ...] = (DEFAULT_PAGE,)  # the MMU page sizes that it can be packed with
    espflash_pages: tuple[int, ...] = ()  # where espflash 4 takes fewer
    espflash3: bool = True  # whether espflash 3 knows it
    paged_psram: bool = False  # packers align a segment in PSRAM as they do one in flash
    boot_offset: int = 0  # where in flash the ROM looks for an image
    seams: tuple[int, ...] = ()  # addresses inside a region that esptool never merges across
    rom: dict[str, int] = {}  # ROM functions that tell it from chips with the same addresses
    aliases: tuple[str, ...] = ()

    def region_at(self, address: int) -> str:
        """The region's name, or "" where the chip has no memory."""
        return next((r.name for r in self.regions if r.origin <= address < r.end), "")

    def is_flash(self, address: int) -> bool:
        return self.region_at(address) in _FLASH_NAMES

    def is_ram(self, address: int) -> bool:
        return self.region_at(address) not in ("", *_FLASH_NAMES)

    def is_paged(self, address: int) -> bool:
        return self.is_flash(address) or (self.paged_psram and self.region_at(address) == "PSRAM")

    def holds(self, section: Section) -> bool:
        """Whether the chip has memory where the section runs, or where it is loaded."""
        return any(
            self.region_at(start) and self.region_at(start + section.size - 1)
            for start in (section.address, section.load_address)
        )


def _regions(**ranges: tuple[int, int]) -> tuple[Region, ...]:
    return tuple(
        Region(name, start, end - start, "rx" if name in _FLASH_NAMES else "rwx")
        for name, (start, end) in ranges.items()
    )


_SMALL_PAGES = (8 * KIB, 16 * KIB, 32 * KIB, 64 * KIB)

_ROWS = (
    Chip(
        "esp32", "XTENSA", fpu=True, boot_offset=0x1000, seams=(0x3FFE_0000, 0x400A_0000),
        regions=_regions(
            DROM=(0x3F40_0000, 0x3F80_0000), PSRAM=(0x3F80_0000, 0x3FC0_0000),
            RTC_FAST_DRAM=(0x3FF8_0000, 0x3FF8_2000), DRAM=(0x3FFA_E000, 0x4000_0000),
            CACHE=(0x4007_0000, 0x4008_0000), IRAM=(0x4008_0000, 0x400C_0000),
            RTC_FAST_IRAM=(0x400C_0000, 0x400C_2000), IROM=(0x400D_0000, 0x4040_0000),
            RTC_SLOW=(0x5000_0000, 0x5000_2000),
        ),
    ),
    Chip(
        "esp32c2", "RISCV", pages=_SMALL_PAGES[1:], aliases=("esp8684",),
        rom={"memcpy": 0x4000_048C, "__udivdi3": 0x4000_09F0},
        regions=_regions(
            DROM=(0x3C00_0000, 0x3C40_0000), DRAM=(0x3FCA_0000, 0x3FCE_0000),
            IRAM=(0x4037_C000, 0x403C_0000), IROM=(0x4200_0000, 0x4240_0000),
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
    ),
    Chip(
        "esp32c5", "RISCV", espflash3=False, boot_offset=0x2000,
        rom={"memcpy": 0x4000_04BC, "__udivdi3": 0x4000_0A08},
        regions=_regions(
            RAM=(0x4080_0000, 0x4086_0000), FLASH=(0x4200_0000, 0x4400_0000),
            RTC=(0x5000_0000, 0x5000_4000),
        ),
    ),
    Chip(
        "esp32c6", "RISCV", pages=_SMALL_PAGES,
        rom={"memcpy": 0x4000_04AC, "__udivdi3": 0x4000_09CC},
        regions=_regions(
            RAM=(0x4080_0000, 0x4088_0000), FLASH=(0x4200_0000, 0x4300_0000),
            RTC=(0x5000_0000, 0x5000_4000),
        ),
    ),
    Chip(
        "esp32c61", "RISCV", espflash3=False, pages=_SMALL_PAGES, espflash_pages=(DEFAULT_PAGE,),
        rom={"memcpy": 0x4000_04BC, "__udivdi3": 0x4000_0970},
        regions=_regions(RAM=(0x4080_0000, 0x4085_0000), FLASH=(0x4200_0000, 0x4400_0000)),
    ),
    Chip(
        "esp32h2", "RISCV", pages=_SMALL_PAGES,
        rom={"memcpy": 0x4000_04A4, "__udivdi3": 0x4000_0998},
        regions=_regions(
            RAM=(0x4080_0000, 0x4085_0000), FLASH=(0x4200_0000, 0x4300_0000),
            RTC=(0x5000_0000, 0x5000_1000),
        ),
    ),
    Chip(
        "esp32h4", "RISCV", fpu=True, espflash3=False, pages=_SMALL_PAGES, boot_offset=0x2000,
        regions=_regions(RAM=(0x4081_0000, 0x4086_0000), FLASH=(0x4200_0000, 0x4400_0000)),
    ),
    Chip(
        "esp32p4", "RISCV", fpu=True, paged_psram=True, boot_offset=0x2000, seams=(0x4FFA_0000,),
        regions=_regions(
            TCM=(0x3010_0000, 0x3010_2000), FLASH=(0x4000_0000, 0x4400_0000),
            PSRAM=(0x4800_0000, 0x4C00_0000), RAM=(0x4FF0_0000, 0x4FFC_0000),
            RTC=(0x5010_8000, 0x5011_0000), RAM_UNCACHED=(0x8FF0_0000, 0x8FFC_0000),
        ),
    ),
    Chip(
        "esp32s2", "XTENSA", boot_offset=0x1000,
        regions=_regions(
            DROM=(0x3F00_0000, 0x3F40_0000), PSRAM=(0x3F50_0000, 0x3FF8_0000),
            RTC_FAST_DRAM=(0x3FF9_E000, 0x3FFA_0000), DRAM=(0x3FFB_0000, 0x4000_0000),
            IRAM=(0x4002_0000, 0x4007_0000), RTC_FAST_IRAM=(0x4007_0000, 0x4007_2000),
            IROM=(0x4008_0000, 0x4080_0000), RTC_SLOW=(0x5000_0000, 0x5000_2000),
        ),
    ),
    Chip(
        "esp32s3", "XTENSA", fpu=True, seams=(0x3D00_0000, 0x4280_0000),
        regions=_regions(
            DROM=(0x3C00_0000, 0x3E00_0000), DRAM=(0x3FC8_8000, 0x3FD0_0000),
            IRAM=(0x4037_0000, 0x403E_0000), IROM=(0x4200_0000, 0x4400_0000),
            RTC_SLOW=(0x5000_0000, 0x5000_2000), RTC_FAST=(0x600F_E000, 0x6010_0000),
        ),
    ),
    Chip(
        "esp32s31", "RISCV", fpu=True, espflash3=False, paged_psram=True, boot_offset=0x2000,
        pages=(32 * KIB, 64 * KIB, 128 * KIB, 256 * KIB), espflash_pages=(DEFAULT_PAGE,),
        regions=_regions(
            RTC=(0x2E00_0000, 0x2E00_8000), RAM=(0x2F00_0000, 0x2F08_0000),
            FLASH=(0x4000_0000, 0x5000_0000), PSRAM=(0x5000_0000, 0x5400_0000),
        ),
    ),
)  # fmt: skip

CHIPS = {chip.name: chip for chip in _ROWS}

_SPELLINGS = {
    spelling: chip.name
    for chip in _ROWS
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


def chip_regions(chip: str) -> tuple[Region, ...]:
    """The chip's address ranges, in order and without overlap. Only flash lacks "w"."""
    return find_chip(chip).regions


def flash_windows(target: Target, chip: str | None) -> tuple[tuple[int, int], ...]:
    """The [start, end) ranges that map flash on `chip`, or on any chip that the file fits."""
    regions = (r for name in ((chip,) if chip else target.chips) for r in chip_regions(name))
    windows: list[tuple[int, int]] = []
    for start, end in sorted((r.origin, r.end) for r in regions if r.name in _FLASH_NAMES):
        if windows and start <= windows[-1][1]:
            windows[-1] = (windows[-1][0], max(end, windows[-1][1]))
        else:
            windows.append((start, end))
    return tuple(windows)
