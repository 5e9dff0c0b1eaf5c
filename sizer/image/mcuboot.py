"""The slot that MCUboot has for a Zephyr application, from the Kconfig symbols in its ELF file."""

from collections.abc import Mapping

from sizer.model.elf import SHN_ABS, Elf
from sizer.model.image import Slot

# What imgtool goes by when a build does not say: it refuses an image that leaves less.
_SECTORS = 128
_STATUSES = 3
_WRITE_SIZE = 8
_FLAG_SIZE = 8
_MAGIC_SIZE = 16
_SIGNATURE = 336  # with RSA-2048, which is MCUboot's default
_HASH = 40
_WITHOUT_SWAP = (
    "MCUBOOT_IMGTOOL_OVERWRITE_ONLY",
    "MCUBOOT_BOOTLOADER_MODE_OVERWRITE_ONLY",
    "MCUBOOT_BOOTLOADER_MODE_SINGLE_APP",
)


def read_slot(elf: Elf) -> Slot | None:
    """None unless the program is built to be started by MCUboot."""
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
    return Slot(
        start=config.get("FLASH_BASE_ADDRESS", 0) + config.get("FLASH_LOAD_OFFSET", 0),
        size=config.get("FLASH_LOAD_SIZE", 0),
        header=config.get("ROM_START_OFFSET", 0),
        trailer=stated or _trailer(config),
        signature=0 if stated else signature,
        is_stated=bool(stated),
    )


def _trailer(config: Mapping[str, int]) -> int:
    if any(map(config.get, _WITHOUT_SWAP)):
        return 2 * _FLAG_SIZE + _MAGIC_SIZE
    write_size = config.get("DT_FLASH_WRITE_BLOCK_SIZE") or _WRITE_SIZE
    flag_size = max(write_size, _FLAG_SIZE)
    return _SECTORS * _STATUSES * write_size + 4 * flag_size + max(_MAGIC_SIZE, flag_size)
