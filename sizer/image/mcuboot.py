"""The slot that MCUboot has for a Zephyr application, and how much of it an image may fill."""

from collections.abc import Mapping

from sizer.model.elf import SHN_ABS, Elf
from sizer.model.image import McubootSlot
from sizer.model.sizes import align_up

# What imgtool goes by when a build does not say: it refuses an image that leaves less.
_SECTORS = 128
_STATUSES = 3
_WRITE_SIZE = 8
_FLAG_SIZE = 8
_MAGIC_SIZE = 16
_SIGNATURE = 336  # with RSA-2048, which is MCUboot's default
_HASH = 40
# A swap without scratch needs a sector for the image, one for the trailer and a spare one.
_MIN_SECTORS = 3

# From Zephyr's modules/Kconfig.mcuboot.
_MODES_WITHOUT_STATUS = (
    "MCUBOOT_IMGTOOL_OVERWRITE_ONLY",
    "MCUBOOT_BOOTLOADER_MODE_OVERWRITE_ONLY",
    "MCUBOOT_BOOTLOADER_MODE_SINGLE_APP",
)
_MODES_WITHOUT_SPARE_SECTOR = (
    *_MODES_WITHOUT_STATUS,
    "MCUBOOT_BOOTLOADER_MODE_SWAP_SCRATCH",
    "MCUBOOT_BOOTLOADER_MODE_DIRECT_XIP",
    "MCUBOOT_BOOTLOADER_MODE_DIRECT_XIP_WITH_REVERT",
    "MCUBOOT_BOOTLOADER_MODE_RAM_LOAD",
    "MCUBOOT_BOOTLOADER_MODE_RAM_LOAD_WITH_REVERT",
    "MCUBOOT_BOOTLOADER_MODE_FIRMWARE_UPDATER",
)
# The erase size is in the devicetree, which leaves no symbols. These families have only one.
_SECTOR_SIZES = {
    "SOC_FAMILY_NRF": 4096,
    "SOC_FAMILY_NORDIC_NRF": 4096,
    "SOC_FAMILY_ESP32": 4096,
    "SOC_FAMILY_ESPRESSIF_ESP32": 4096,
    "SOC_FAMILY_RPI_PICO": 4096,
}


def read_slot(elf: Elf) -> McubootSlot | None:
    """What the Kconfig symbols tell, or None unless the program is built for MCUboot."""
    config = {
        symbol.name.removeprefix("CONFIG_"): symbol.address
        for symbol in elf.symbols
        if symbol.section == SHN_ABS and symbol.name.startswith("CONFIG_")
    }
    if not config.get("BOOTLOADER_MCUBOOT"):
        return None
    # Sysbuild works out the signature and the trailer together, and shortens the region by them.
    stated = config.get("ROM_END_OFFSET", 0)
    signature = _HASH if config.get("MCUBOOT_GENERATE_UNSIGNED_IMAGE") else _SIGNATURE
    # The linker script then takes the slot from the devicetree, whatever Kconfig says.
    is_mapped = config.get("FLASH_USES_MAPPED_PARTITION")
    return McubootSlot(
        start=config.get("FLASH_BASE_ADDRESS", 0) + config.get("FLASH_LOAD_OFFSET", 0),
        size=0 if is_mapped else config.get("FLASH_LOAD_SIZE", 0),
        header=config.get("ROM_START_OFFSET", 0),
        trailer=stated or _trailer(config),
        signature=0 if stated else signature,
        is_stated=bool(stated),
        moves_sectors=not any(map(config.get, _MODES_WITHOUT_SPARE_SECTOR)),
        sector=next((size for name, size in _SECTOR_SIZES.items() if config.get(name)), None),
    )


def kept_free(slot: McubootSlot, start: int, end: int, is_signed: bool) -> tuple[int, int]:
    """The least and the most bytes that an image must leave free in a slot from `start` to `end`.

    The two differ if the sector size is not known. See app_max_size in MCUboot's swap_move.c.
    """
    signature = 0 if is_signed else slot.signature
    least = slot.trailer + signature
    if slot.is_stated or not slot.moves_sectors:
        return least, least
    sector = slot.sector or _largest_sector(start, end)
    most = align_up(slot.trailer, sector) + sector + signature
    return most if slot.sector else least, most


def _largest_sector(start: int, end: int) -> int:
    """Sector sizes are powers of two, and a slot starts and ends on a sector's boundary."""
    edges = start | end
    largest_that_fits = 1 << max((end - start) // _MIN_SECTORS, 1).bit_length() - 1
    return min(edges & -edges or 1, largest_that_fits)


def _trailer(config: Mapping[str, int]) -> int:
    if any(map(config.get, _MODES_WITHOUT_STATUS)):
        return 2 * _FLAG_SIZE + _MAGIC_SIZE
    write_size = config.get("DT_FLASH_WRITE_BLOCK_SIZE") or _WRITE_SIZE
    flag_size = max(write_size, _FLAG_SIZE)
    return _SECTORS * _STATUSES * write_size + 4 * flag_size + max(_MAGIC_SIZE, flag_size)
