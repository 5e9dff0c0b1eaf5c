"""Sizes as people type and read them."""

import re
from fractions import Fraction

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_NUMBER = r"\d{1,3}(?:,\d{3}){1,5}|\d[\d_]{0,24}(?:\.\d{1,12})?"
_SIZE = re.compile(
    rf"\+?(?:(?P<hex>0x[0-9a-f][0-9a-f_]{{0,20}})|(?P<number>{_NUMBER}))"
    r"\s*(?:(?P<unit>[kmg])(?:i?b|i)?|b|bytes?)?",
    re.IGNORECASE | re.ASCII,
)


def parse_size(text: str) -> int:
    """Read "64 KiB", "64K", "1.5M", "1,424 B" or "0x10000". K, KB and KiB all mean 1,024.

    Raises ValueError with a reason that can be shown to the user.
    """
    match = _SIZE.fullmatch(" ".join(text.split()))
    if not match:
        raise ValueError(f'"{text}" is not a size such as 4096, "64 KiB", "1.5M" or "0x10000"')
    digits = (match["hex"] or match["number"]).replace("_", "").replace(",", "")
    number = Fraction(int(digits, 16)) if match["hex"] else Fraction(digits)
    size = number * _UNITS[(match["unit"] or "").lower()]
    if size.denominator != 1 and not match["unit"]:
        raise ValueError(f'"{text}" is not a whole number of bytes')
    return int(size)


def exact(size: int) -> str:
    """3868 → "3,868 B"."""
    return f"{size:,} B"


def signed(delta: int) -> str:
    """3868 → "+3,868 B"; no change has no sign."""
    return f"{delta:+,} B" if delta else "0 B"


def round_size(size: int) -> str:
    """A capacity or page in the largest unit that states it exactly: 65536 → "64 KiB"."""
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit:,} {name}"
    return exact(size)


def align_up(value: int, boundary: int) -> int:
    return value + -value % boundary
