"""Step through .debug_info, and note where each entry starts and which layout it has."""

from array import array

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.model.arrays import Ints
from sizer.model.elf import read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.abbreviations import (
    BLOCK,
    INDIRECT,
    LEB,
    LEB_BLOCK,
    STRING,
    Abbreviations,
    Attribute,
    Layout,
    Widths,
)
from sizer.readers.dwarf.sections import DAMAGE, DAMAGED, DebugSections, DwarfError, DwarfLimitError

MAX_ENTRIES = 20_000_000
_MAX_UNITS = 100_000
_SHORTEST_UNIT = 11
_SPLIT_OFF = "it is split off into .dwo files"


class Unit(Struct, frozen=True):
    start: int
    widths: Widths


class Walk(Struct, frozen=True):
    """Every entry in file order, the null entries that end lists of children included."""

    units: list[Unit]
    layouts: list[Layout]
    first: Ints  # for each unit, the index of its first entry
    offset: Ints
    layout: NDArray[np.int32]
    skipped: list[str]  # for each unit that could not be read, the reason


def walk(sections: DebugSections) -> Walk:
    """A unit that cannot be read is left out, and the others are still walked."""
    info = sections.info
    abbreviations = Abbreviations(sections.abbrev)
    units: list[Unit] = []
    first: list[int] = []
    skipped: list[str] = []
    layouts = [np.empty(0, np.int32)]
    offsets = array("q")
    end = 0
    while end + _SHORTEST_UNIT <= len(info):
        if len(units) + len(skipped) > _MAX_UNITS:
            raise DwarfLimitError(f"it has more than {_MAX_UNITS:,} units, which is the limit")
        # Without its length, there is no way to the units that follow one.
        start, end, before = end, len(info), len(offsets)
        try:
            _, end, _ = initial_length(sections, info, start)
            body, table_at, widths = _header(sections, start)
            if body < end:
                table = abbreviations.table(table_at, widths)
                layouts.append(_step(sections, body, end, table, abbreviations, widths, offsets))
                units.append(Unit(start, widths))
                first.append(before)
        except DwarfLimitError:
            raise
        except (DwarfError, *DAMAGE) as error:
            skipped.append(str(error) if isinstance(error, DwarfError) else DAMAGED)
            del offsets[before:]
    return Walk(
        units=units,
        layouts=abbreviations.layouts,
        first=np.array(first, np.int64),
        offset=np.asarray(offsets),
        layout=np.concatenate(layouts),
        skipped=skipped,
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


def _header(sections: DebugSections, position: int) -> tuple[int, int, Widths]:
    """Return a unit's first entry, abbreviation offset and widths."""
    info = sections.info
    position, end, width = initial_length(sections, info, position)
    version = sections.number(info, position, 2)
    if not 2 <= version <= 5:
        raise DwarfError(f"its version is {version}, and only 2 to 5 are supported")
    if version == 5:
        kind, address = info[position + 2], info[position + 3]
        if kind == dw.DW_UT_skeleton:
            raise DwarfError(_SPLIT_OFF)
        table = sections.number(info, position + 4, width)
        body = position + 4 + width if kind in (dw.DW_UT_compile, dw.DW_UT_partial) else end
    else:
        table, address = sections.number(info, position + 2, width), info[position + 2 + width]
        body = position + 3 + width
    if address not in (2, 4, 8):
        raise ValueError(address)
    return body, table, Widths(version, address, width)


def _step(
    sections: DebugSections,
    position: int,
    end: int,
    table: dict[int, int],
    abbreviations: Abbreviations,
    widths: Widths,
    offsets: "array[int]",
) -> NDArray[np.int32]:
    """Add one unit's entries to `offsets`, and return the layout of each."""
    info, note, layouts = sections.info, offsets.append, abbreviations.layouts
    root = layouts[table[read_uleb(info, position)[0]]]
    if any(attribute.name == dw.DW_AT_GNU_dwo_name for attribute in root.attributes):
        raise DwarfError(_SPLIT_OFF)
    strides = [0] * 256
    short_steps: list[tuple[int, ...]] = [()] * 256  # for the codes that their first byte tells
    numbers = np.zeros(256, np.int32)
    for code, number in table.items():
        if code < 0x80 and INDIRECT not in (layout := layouts[number]).steps:
            strides[code], short_steps[code], numbers[code] = layout.stride, layout.steps, number
    first = len(offsets)
    unusual: dict[int, int] = {}  # the layouts that an entry's first byte does not tell
    while position < end:
        if len(offsets) > MAX_ENTRIES:
            raise DwarfLimitError(f"it has more than {MAX_ENTRIES:,} entries, which is the limit")
        pause = min(end, position + (1 << 20))
        while position < pause:
            note(position)
            if stride := strides[info[position]]:
                position += stride
                continue
            if steps := short_steps[info[position]]:
                position += 1
            else:
                code, position = read_uleb(info, position)
                number = table[code]
                steps = layouts[number].steps
                if INDIRECT in steps:
                    attributes, position = _resolve_forms(
                        sections, position, layouts[number], widths
                    )
                    number, steps = abbreviations.resolved(layouts[number], attributes), ()
                unusual[len(offsets) - 1 - first] = number
            # Most numbers take one byte, and a call for each would double the time of the walk.
            for width in steps:
                if width >= 0:
                    position += width
                elif width == LEB and info[position] < 0x80:
                    position += 1
                elif width == LEB_BLOCK and info[position] < 0x80:
                    position += 1 + info[position]
                else:
                    position = skip(sections, info, position, width)
    if position != end:
        raise IndexError(position)
    found: NDArray[np.int32] = numbers[np.frombuffer(info, np.uint8)[np.asarray(offsets[first:])]]
    found[list(unusual)] = list(unusual.values())
    return found


def _resolve_forms(
    sections: DebugSections, position: int, layout: Layout, widths: Widths
) -> tuple[tuple[Attribute, ...], int]:
    """Return the attributes of an entry that names some of its own forms, and the entry's end."""
    attributes = []
    for attribute in layout.attributes:
        while attribute.width == INDIRECT:
            form, after = read_uleb(sections.info, position)
            attributes.append(Attribute(0, 0, after - position, 0))  # steps over the form's number
            attribute, position = attribute._replace(form=form, width=widths.of(form)), after
        attributes.append(attribute)
        width = attribute.width
        position = (
            position + width if width >= 0 else skip(sections, sections.info, position, width)
        )
    return tuple(attributes), position


def skip(sections: DebugSections, data: bytes, position: int, width: int) -> int:
    """Return the position after a value whose width is not fixed."""
    if width == STRING:
        return data.index(0, position) + 1
    if width in (LEB, LEB_BLOCK):
        value, position = read_uleb(data, position)
        return position if width == LEB else position + value
    return position + BLOCK - width + sections.number(data, position, BLOCK - width)
