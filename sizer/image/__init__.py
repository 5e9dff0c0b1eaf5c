"""The length of the file that gets flashed, and the chips that it is packed for."""

from sizer.image.chips import CHIPS, chip_has_fpu, normal_chip
from sizer.image.layout import PACKERS, normal_packer
from sizer.image.measure import measure_image
from sizer.image.target import read_target

__all__ = [
    "CHIPS",
    "PACKERS",
    "chip_has_fpu",
    "measure_image",
    "normal_chip",
    "normal_packer",
    "read_target",
]
