"""The ESP chips, by name."""

from sizer.image.chips.record import DEFAULT_PAGE, FLASH_NAMES, Chip
from sizer.image.chips.rows import ROWS
from sizer.image.spelling import look_up
from sizer.model.image import Target

__all__ = [
    "CHIPS",
    "DEFAULT_PAGE",
    "Chip",
    "chip_has_fpu",
    "find_chip",
    "flash_windows",
    "normal_chip",
]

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
