"""Decode the entries that say where code and data come from, a column for each attribute."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.model.arrays import Flags, Ints, ints
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.abbreviations import (
    BLOCK,
    LEB,
    LEB_BLOCK,
    STRING,
    Attribute,
)
from sizer.readers.dwarf.sections import DebugSections, text_at
from sizer.readers.dwarf.walk import Unit, Walk

UNIT_TAGS = (dw.DW_TAG_compile_unit, dw.DW_TAG_partial_unit)
_OF_ENTRIES = (
    dw.DW_AT_location,
    dw.DW_AT_name,
    dw.DW_AT_low_pc,
    dw.DW_AT_high_pc,
    dw.DW_AT_abstract_origin,
    dw.DW_AT_decl_file,
    dw.DW_AT_ranges,
    dw.DW_AT_linkage_name,
    dw.DW_AT_decl_line,
    dw.DW_AT_call_file,
    dw.DW_AT_call_line,
)
_OF_UNITS = (
    dw.DW_AT_stmt_list,
    dw.DW_AT_language,
    dw.DW_AT_comp_dir,
    dw.DW_AT_producer,
    dw.DW_AT_str_offsets_base,
    dw.DW_AT_addr_base,
    dw.DW_AT_rnglists_base,
    dw.DW_AT_loclists_base,
)

STRING_INDEX_FORMS = (
    dw.DW_FORM_strx,
    dw.DW_FORM_strx1,
    dw.DW_FORM_strx2,
    dw.DW_FORM_strx3,
    dw.DW_FORM_strx4,
)
BLOCK_FORMS = (
    dw.DW_FORM_block2,
    dw.DW_FORM_block4,
    dw.DW_FORM_block,
    dw.DW_FORM_block1,
    dw.DW_FORM_exprloc,
)


class Column(Struct, frozen=True):
    """One attribute. `form` is 0 where it is absent. A string or block's value is its position."""

    value: Ints
    form: NDArray[np.uint16]

    @staticmethod
    def empty(rows: int) -> "Column":
        return Column(np.zeros(rows, np.int64), np.zeros(rows, np.uint16))


class Entries(Struct, frozen=True):
    """Units, namespaces, functions, inlined calls and variables with an address, in file order."""

    sections: DebugSections
    walked: Walk  # every entry, for those who need others than these
    units: list[Unit]
    offset: Ints
    tag: Ints
    unit: Ints  # an index into `units`
    parent: Ints  # the nearest ancestor among these entries; a unit is its own
    unit_entry: Ints  # for each unit, its own entry
    columns: dict[int, Column]
    unit_columns: dict[int, Column]  # what only units have, with a row for each

    def of_unit(self, unit: int, attribute: int) -> int | None:
        column = self.unit_columns[attribute]
        return int(column.value[unit]) if column.form[unit] else None

    def unit_text(self, unit: int, attribute: int) -> str:
        if attribute not in self.unit_columns:
            return self.text(int(self.unit_entry[unit]), attribute)
        column = self.unit_columns[attribute]
        return self.string(unit, int(column.form[unit]), int(column.value[unit]))

    def in_language(self, language: int) -> Flags:
        """For each entry, whether its unit is written in it."""
        found: Flags = (self.unit_columns[dw.DW_AT_language].value == language)[self.unit]
        return found

    def text(self, entry: int, attribute: int) -> str:
        column = self.columns[attribute]
        return self.string(int(self.unit[entry]), int(column.form[entry]), int(column.value[entry]))

    def texts(self, rows: Ints, attribute: int) -> list[str]:
        column = self.columns[attribute]
        if (column.form[rows] == dw.DW_FORM_strp).all():
            return [text_at(self.sections.strings, at) for at in column.value[rows].tolist()]
        fields = (self.unit[rows], column.form[rows], column.value[rows])
        return list(map(self.string, *(field.tolist() for field in fields)))

    def string(self, unit: int, form: int, value: int) -> str:
        sections = self.sections
        if form == dw.DW_FORM_strp:
            return text_at(sections.strings, value)
        if form in STRING_INDEX_FORMS:
            width = self.units[unit].widths.offset
            slot = (self.of_unit(unit, dw.DW_AT_str_offsets_base) or 0) + value * width
            return text_at(sections.strings, sections.number(sections.string_offsets, slot, width))
        pools = {dw.DW_FORM_string: sections.info, dw.DW_FORM_line_strp: sections.line_strings}
        return text_at(pools[form], value) if form in pools else ""

    def address(self, unit: int, index: int) -> int:
        width = self.units[unit].widths.address
        slot = (self.of_unit(unit, dw.DW_AT_addr_base) or 0) + index * width
        return self.sections.number(self.sections.addresses, slot, width)


def read_entries(sections: DebugSections, walked: Walk) -> Entries:
    layouts = walked.layouts
    wanted = np.array([_is_wanted(layout.tag, layout.attributes) for layout in layouts])
    keep = wanted[walked.layout]
    keep[walked.first] = True
    kept = np.flatnonzero(keep)
    layout, offset = walked.layout[kept], walked.offset[kept]
    unit_entry = np.searchsorted(kept, walked.first)
    unit = np.repeat(np.arange(len(unit_entry)), np.diff(unit_entry, append=len(kept)))
    columns = {name: Column.empty(len(kept)) for name in _OF_ENTRIES}
    unit_columns = {name: Column.empty(len(unit_entry)) for name in _OF_UNITS}
    columns[dw.DW_AT_specification] = columns[dw.DW_AT_abstract_origin]

    reader, wanted_names = _BulkReader(sections), columns.keys() | unit_columns.keys()
    order = np.argsort(layout.astype(np.uint16), kind="stable")  # 16 bits are sorted in one pass
    for rows in np.split(order, np.flatnonzero(np.diff(layout[order])) + 1):
        attributes = list(layouts[layout[rows[0]]].attributes)
        while attributes and attributes[-1].name not in wanted_names:
            attributes.pop()
        _, cursor = reader.uleb(offset[rows])
        for attribute in attributes:
            if attribute.name not in wanted_names and attribute.width >= 0:
                cursor = cursor + attribute.width
                continue
            value, cursor = reader.read(attribute, cursor)
            if column := columns.get(attribute.name):
                column.value[rows], column.form[rows] = value, attribute.form
            elif column := unit_columns.get(attribute.name):
                is_root = unit_entry[unit[rows]] == rows
                units = unit[rows[is_root]]
                column.value[units], column.form[units] = value[is_root], attribute.form

    return Entries(
        sections,
        walked,
        walked.units,
        offset,
        np.array([layout.tag for layout in layouts])[layout],
        unit,
        _parents(walked, kept, unit_entry),
        unit_entry,
        columns,
        unit_columns,
    )


def follow(links: Ints) -> Ints:
    """Where each chain of links ends. An index that links to itself is an end."""
    for _ in range(32):
        further = links[links]
        if np.array_equal(further, links):
            break
        links = further
    return links


def _is_wanted(tag: int, attributes: tuple[Attribute, ...]) -> bool:
    if tag == dw.DW_TAG_variable:
        # Parameters and locals have location lists; declarations have no location.
        return all(a.name != dw.DW_AT_location or a.form in BLOCK_FORMS for a in attributes)
    return tag in (
        dw.DW_TAG_inlined_subroutine,
        dw.DW_TAG_subprogram,
        dw.DW_TAG_namespace,
        *UNIT_TAGS,
    )


def _parents(walked: Walk, kept: Ints, unit_entry: Ints) -> Ints:
    change = np.array([-1] + [layout.children for layout in walked.layouts[1:]], np.int8)
    change = change[walked.layout]
    depth = np.cumsum(change, dtype=np.int32) - change
    count = len(depth)
    is_kept = np.zeros(count, bool)
    is_kept[kept] = True
    # An entry's parent is the last one before it that has children and is one level up.
    rows = np.flatnonzero(is_kept | (change > 0))
    keys = np.sort(depth[rows].astype(np.int64) * count + rows)
    rows = keys % count
    openers = np.append(keys[change[rows] > 0], np.iinfo(np.int64).max)
    found = openers[np.searchsorted(openers, keys - count) - 1]
    has_parent = found // count == depth[rows] - 1
    # From here on an entry is known by its place in `rows`, and the place after the last is none.
    own, none = np.arange(len(rows)), len(rows)
    place = np.empty(count, np.int64)
    place[rows] = own
    above = np.where(has_parent, place[found % count], none)
    nearest_kept = follow(np.append(np.where(is_kept[rows], own, above), none))
    among_kept = np.append(np.cumsum(is_kept, dtype=np.int32)[rows] - 1, np.int64(0))
    parent = among_kept[nearest_kept[above[place[kept]]]]
    own_unit = np.repeat(unit_entry, np.diff(unit_entry, append=len(kept)))
    # In a damaged file levels may not balance; a parent still comes first, in the same unit.
    latest = np.maximum(np.arange(len(kept)) - 1, own_unit)
    clipped: Ints = np.clip(parent, own_unit, latest)
    return clipped


class _BulkReader:
    """Reads one attribute from many entries at once."""

    def __init__(self, sections: DebugSections) -> None:
        self._info = sections.info
        self._raw = np.frombuffer(sections.info, np.uint8)
        self._order = "<" if sections.order == "little" else ">"

    def read(self, attribute: Attribute, cursor: Ints) -> tuple[Ints, Ints]:
        width = attribute.width
        if attribute.form == dw.DW_FORM_implicit_const:
            return np.full(len(cursor), attribute.constant), cursor
        if width >= 0:
            return self._fixed(cursor, width), cursor + width
        if width == LEB:
            return self.uleb(cursor)
        if width == STRING:
            return cursor, ints(self._info.index(0, at) + 1 for at in cursor.tolist())
        if width == LEB_BLOCK:
            length, start = self.uleb(cursor)
        else:
            length, start = self._fixed(cursor, BLOCK - width), cursor + BLOCK - width
        return np.where(length > 0, start, 0), start + length

    def _fixed(self, cursor: Ints, width: int) -> Ints:
        if width in (1, 2, 4, 8):
            count = len(self._raw) - width + 1
            at_every_byte = np.ndarray(count, f"{self._order}u{width}", self._raw, strides=1)
            return at_every_byte[cursor].astype(np.int64)
        if width == 3:
            word = self._fixed(cursor - 1, 4)
            return word >> 8 if self._order == "<" else word & 0xFFFFFF
        return np.zeros(len(cursor), np.int64)

    def uleb(self, cursor: Ints) -> tuple[Ints, Ints]:
        byte = self._raw[cursor].astype(np.int64)
        value, cursor = byte & 0x7F, cursor + 1
        rows = np.flatnonzero(byte >= 0x80)
        shift = 7
        while len(rows):
            byte = self._raw[cursor[rows]].astype(np.int64)
            if shift < 56:
                value[rows] |= (byte & 0x7F) << shift
            cursor[rows] += 1
            rows, shift = rows[byte >= 0x80], shift + 7
        return value, cursor
