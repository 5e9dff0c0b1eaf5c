"""Step through .debug_info, and note where each entry starts and which layout it has."""

from array import array
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sizer.readers.dwarf.abbreviations import (
    BLOCK,
    LEB,
    LEB_BLOCK,
    STRING,
    Abbreviations,
    Layout,
    Widths,
)
from sizer.readers.dwarf.sections import DebugSections, DwarfError
from sizer.readers.leb128 import read_uleb

Ints = NDArray[np.int64]

MAX_ENTRIES = 20_000_000
_MAX_UNITS = 100_000
_COMPILE, _PARTIAL, _SKELETON = 1, 3, 4


@dataclass(frozen=True)
class Unit:
    start: int
    widths: Widths


@dataclass(frozen=True)
class Walk:
    """Every entry in file order, the null entries that end lists of children included."""

    units: list[Unit]
    layouts: list[Layout]
    first: Ints  # for each unit, the index of its first entry
    offset: Ints
    layout: NDArray[np.int32]


def walk(sections: DebugSections) -> Walk:
    info = sections.info
    raw = np.frombuffer(info, np.uint8)
    abbreviations = Abbreviations(sections.abbrev)
    units, first, numbers = [], [], [np.empty(0, np.int32)]
    offsets = array("q")
    position = 0
    while position + 11 <= len(info):
        header = _header(sections, position)
        start, (body, position, table_at, widths) = position, header
        if body >= position:
            continue
        table = abbreviations.table(table_at, widths)
        units.append(Unit(start, widths))
        first.append(len(offsets))
        if len(units) > _MAX_UNITS:
            raise DwarfError(f"it has more than {_MAX_UNITS:,} units, which is the limit")
        long_codes = _step(sections, body, position, table, abbreviations.layouts, offsets)
        codes = raw[np.array(offsets[first[-1] :])]
        number = np.array([table.get(code, 0) for code in range(256)], np.int32)[codes]
        number[codes >= 0x80] = long_codes
        numbers.append(number)
    layouts = abbreviations.layouts
    return Walk(
        units, layouts, np.array(first, np.int64), np.array(offsets), np.concatenate(numbers)
    )


def initial_length(sections: DebugSections, data: bytes, position: int) -> tuple[int, int, int]:
    """Return the position after a unit's length, the unit's end, and the width of its offsets."""
    length, width = sections.number(data, position, 4), 4
    position += 4
    if length == 0xFFFFFFFF:
        length, width = sections.number(data, position, 8), 8
        position += 8
    if position + length > len(data):
        raise IndexError(position)
    return position, position + length, width


def _header(sections: DebugSections, position: int) -> tuple[int, int, int, Widths]:
    """Return a unit's first entry, end, abbreviation offset and widths."""
    info = sections.info
    position, end, width = initial_length(sections, info, position)
    version = sections.number(info, position, 2)
    if not 2 <= version <= 5:
        raise DwarfError(f"its version is {version}, and only 2 to 5 are supported")
    if version == 5:
        kind, address = info[position + 2], info[position + 3]
        if kind == _SKELETON:
            raise DwarfError("it is split off into .dwo files")
        table = sections.number(info, position + 4, width)
        body = position + 4 + width if kind in (_COMPILE, _PARTIAL) else end
    else:
        table, address = sections.number(info, position + 2, width), info[position + 2 + width]
        body = position + 3 + width
    if address not in (2, 4, 8):
        raise ValueError(address)
    return body, end, table, Widths(version, address, width)


def _step(
    sections: DebugSections,
    position: int,
    end: int,
    table: dict[int, int],
    layouts: list[Layout],
    offsets: "array[int]",
) -> list[int]:
    """Add one unit's entries to `offsets`. Return the layouts of those with multi-byte codes."""
    info, note = sections.info, offsets.append
    steps = {code: layouts[number].steps for code, number in table.items()}
    strides = [0] * 256
    for code, widths in steps.items():
        if code < 0x80 and min(widths, default=0) >= 0:
            strides[code] = 1 + sum(widths)
    long_codes = []
    while position < end:
        if len(offsets) > MAX_ENTRIES:
            raise DwarfError(f"it has more than {MAX_ENTRIES:,} entries, which is the limit")
        pause = min(end, position + (1 << 20))
        while position < pause:
            note(position)
            if stride := strides[info[position]]:
                position += stride
                continue
            code, position = read_uleb(info, position)
            if info[offsets[-1]] >= 0x80:
                long_codes.append(table[code])
            for width in steps[code]:
                position = position + width if width >= 0 else skip(sections, info, position, width)
    if position != end:
        raise IndexError(position)
    return long_codes


def skip(sections: DebugSections, data: bytes, position: int, width: int) -> int:
    """Return the position after a value whose width is not fixed."""
    if width == STRING:
        return data.index(0, position) + 1
    if width in (LEB, LEB_BLOCK):
        value, position = read_uleb(data, position)
        return position if width == LEB else position + value
    return position + BLOCK - width + sections.number(data, position, BLOCK - width)
