"""Decode single entries on demand. Few of a file's types belong to a variable that was linked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.model.elf import read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.abbreviations import BLOCK, LEB, LEB_BLOCK, STRING, Attribute
from sizer.readers.dwarf.entries import BLOCK_FORMS, Entries
from sizer.readers.dwarf.sections import DwarfLimitError
from sizer.readers.dwarf.walk import skip

MAX_DECODED = 2_000_000

_UNIT_RELATIVE_FORMS = (
    dw.DW_FORM_ref1,
    dw.DW_FORM_ref2,
    dw.DW_FORM_ref4,
    dw.DW_FORM_ref8,
    dw.DW_FORM_ref_udata,
)
_CONSTANT_FORMS = (
    dw.DW_FORM_data1,
    dw.DW_FORM_data2,
    dw.DW_FORM_data4,
    dw.DW_FORM_data8,
    dw.DW_FORM_sdata,
    dw.DW_FORM_udata,
    dw.DW_FORM_implicit_const,
)


class Value(NamedTuple):
    form: int
    number: int  # for a string or a block, its position
    end: int  # the position after it


_ABSENT = Value(0, 0, 0)


class Entry(Struct, frozen=True):
    index: int  # among all the file's entries
    tag: int
    unit: int
    values: dict[int, Value]

    def constant(self, attribute: int) -> int | None:
        value = self.values.get(attribute)
        return value.number if value and value.form in _CONSTANT_FORMS else None


class Tree:
    """Raises what `sections.DAMAGE` lists where an entry is not what it should be."""

    def __init__(self, entries: Entries) -> None:
        walked = entries.walked
        self._entries, self._walked, self._sections = entries, walked, entries.sections
        self._decoded = 0
        self._count = len(walked.offset)
        change = np.array([-1] + [layout.children for layout in walked.layouts[1:]], np.int8)
        steps = change[walked.layout]
        self._depth = np.cumsum(steps, dtype=np.int64) - steps
        # Sorted by depth and then by position, an entry's children are neighbours.
        self._by_depth = np.sort(self._depth * self._count + np.arange(self._count))

    @property
    def is_little_endian(self) -> bool:
        return self._sections.order == "little"

    def at(self, offset: int) -> Entry | None:
        """None if no entry that could be read starts there."""
        offsets = self._walked.offset
        index = int(offsets.searchsorted(offset)) if 0 <= offset <= int(offsets[-1]) else 0
        return self._decode(index) if int(offsets[index]) == offset else None

    def tagged(self, tags: tuple[int, ...]) -> Iterator[Entry]:
        wanted = np.array([layout.tag in tags for layout in self._walked.layouts])
        return map(self._decode, np.flatnonzero(wanted[self._walked.layout]).tolist())

    def children(self, entry: Entry, *tags: int) -> list[Entry]:
        walked, keys, count = self._walked, self._by_depth, self._count
        level = int(self._depth[entry.index]) * count
        following = int(keys.searchsorted(level + entry.index)) + 1
        end = min(int(keys[following]) - level, count) if following < count else count
        first, last = keys.searchsorted([level + count + entry.index, level + count + end])
        indexes = keys[first:last] % count
        self._spend(len(indexes))
        numbers = zip(indexes.tolist(), walked.layout[indexes].tolist(), strict=True)
        return [self._decode(index) for index, n in numbers if walked.layouts[n].tag in tags]

    def parent(self, entry: Entry) -> Entry | None:
        above = (int(self._depth[entry.index]) - 1) * self._count
        key = int(self._by_depth[self._by_depth.searchsorted(above + entry.index) - 1])
        return self._decode(key - above) if 0 <= key - above < entry.index else None

    def referred(self, entry: Entry, attribute: int) -> Entry | None:
        """None also if it lies in a type unit or in another file."""
        form, number, _ = entry.values.get(attribute, _ABSENT)
        if form in _UNIT_RELATIVE_FORMS:
            return self.at(self._walked.units[entry.unit].start + number)
        return self.at(number) if form == dw.DW_FORM_ref_addr else None

    def stages(self, entry: Entry) -> list[Entry]:
        """An entry, and those to which it leaves its name or its type."""
        found = [entry]
        # With link-time optimisation, an abstract entry has an origin of its own.
        for link in (dw.DW_AT_abstract_origin, dw.DW_AT_abstract_origin, dw.DW_AT_specification):
            if declaration := self.referred(found[-1], link):
                found.append(declaration)
        return found

    def name(self, entry: Entry) -> str:
        form, number, _ = entry.values.get(dw.DW_AT_name, _ABSENT)
        return self._entries.string(entry.unit, form, number)

    def address_size(self, entry: Entry) -> int:
        return self._walked.units[entry.unit].widths.address

    def member_offset(self, member: Entry) -> int | None:
        """None if the program computes it, as it does for a virtual base class."""
        value = member.values.get(dw.DW_AT_data_member_location)
        if value is None:
            return 0
        if value.form not in BLOCK_FORMS:
            return member.constant(dw.DW_AT_data_member_location)
        info = self._sections.info
        is_sum = info[value.number] == dw.DW_OP_plus_uconst
        return read_uleb(info, value.number + 1)[0] if is_sum else None

    def block(self, value: Value) -> bytes:
        """The bytes of an attribute that has one of BLOCK_FORMS."""
        return self._sections.info[value.number : value.end]

    def _spend(self, entries: int) -> None:
        self._decoded += entries
        if self._decoded > MAX_DECODED:
            raise DwarfLimitError(f"they have more than {MAX_DECODED:,} parts, which is the limit")

    def _decode(self, index: int) -> Entry:
        self._spend(1)
        walked = self._walked
        layout = walked.layouts[walked.layout[index]]
        _, position = read_uleb(self._sections.info, int(walked.offset[index]))
        values = {}
        for attribute in layout.attributes:
            number, position = self._read(attribute, position)
            values[attribute.name] = Value(attribute.form, number, position)
        unit = int(walked.first.searchsorted(index, "right")) - 1
        return Entry(index, layout.tag, unit, values)

    def _read(self, attribute: Attribute, position: int) -> tuple[int, int]:
        """Return the attribute's number, and the position after it."""
        sections, info, width = self._sections, self._sections.info, attribute.width
        if attribute.form == dw.DW_FORM_implicit_const:
            return attribute.constant, position
        if width >= 0:
            number = sections.number(info, position, width)
            # Clang writes a negative number as eight bytes.
            is_negative = attribute.form == dw.DW_FORM_data8 and number >> 63
            return number - (1 << 64) if is_negative else number, position + width
        end = skip(sections, info, position, width)
        if width == LEB:
            number = read_uleb(info, position)[0]
            is_negative = attribute.form == dw.DW_FORM_sdata and info[end - 1] & 0x40
            return number - (1 << 7 * (end - position)) if is_negative else number, end
        if width == STRING:
            return position, end
        start = read_uleb(info, position)[1] if width == LEB_BLOCK else position + BLOCK - width
        return start, end
