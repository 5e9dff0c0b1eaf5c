"""Where the two programs that read partition tables differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    name: str
    # ESP-IDF's own additions: bootloader and TEE rows, a component's subtypes, blank subtypes,
    # negative sizes and environment variables.
    extended: bool
    in_order: bool  # rows must be listed by offset
    whole_sectors: bool  # an app's size is aligned to a sector, and so is every offset


ESP_IDF = Dialect("ESP-IDF", extended=True, in_order=True, whole_sectors=True)
ESPFLASH = Dialect("espflash", extended=False, in_order=False, whole_sectors=False)
EITHER = (ESP_IDF, ESPFLASH)
