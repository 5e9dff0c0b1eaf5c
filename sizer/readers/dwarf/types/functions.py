"""Read functions: their types, and where their variables are as they run."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import Ints, distinct
from sizer.model.elf import Elf, read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import BLOCK_FORMS, Entries
from sizer.readers.dwarf.ranges import code_ranges, unit_bases
from sizer.readers.dwarf.sections import damage_reported, unpacked
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import Signature, Type
from sizer.readers.dwarf.types.tree import Entry
from sizer.readers.dwarf.walk import Walk

ENTRY_SP = -1  # as a register: the stack pointer that the function was entered with
_REGISTERS = 32
_SCOPES = (dw.DW_TAG_lexical_block, dw.DW_TAG_inlined_subroutine)


class Location(NamedTuple):
    """A variable equals a register plus an offset, or else lies in memory at that address."""

    register: int
    offset: int = 0
    in_memory: bool = False


class Local(NamedTuple):
    """A parameter or a variable, also of a function that is inlined."""

    type: Type | None
    location: Location
    addresses: range | None  # of the instructions before which it is there; None if not given
    is_parameter: bool  # of the function itself


class Slot(NamedTuple):
    """A variable in the frame, at an offset from a register."""

    name: str
    size: int
    register: int
    offset: int

    def overlaps(self, other: "Slot") -> bool:
        is_apart = (
            self.offset + self.size <= other.offset or other.offset + other.size <= self.offset
        )
        return self.register == other.register and not is_apart


class Functions:
    """By address. Raises DwarfError where the DWARF is not what it should be."""

    @damage_reported()
    def __init__(self, elf: Elf, entries: Entries, code_bit: int, with_rust: bool = False) -> None:
        self._elf, self._entries, self.types = elf, entries, Types(entries)
        self._tree, self._declared = self.types.tree, cache(self._find_declared)
        is_other = entries.in_language(dw.DW_LANG_Rust) & (not with_rust)
        is_other |= entries.in_language(dw.DW_LANG_Mips_Assembler)
        is_other |= ~np.isin(entries.unit, _units_with_types(entries.walked))
        rows = np.flatnonzero((entries.tag == dw.DW_TAG_subprogram) & ~is_other)
        row, start, _ = code_ranges(entries, rows)
        # The ranges of a function in several parts do not say which of them is its entry.
        is_whole = np.bincount(row)[row] == 1
        self._offsets: dict[int, list[int]] = defaultdict(list)
        for address, offset in np.stack([start, entries.offset[row]]).T[is_whole].tolist():
            self._offsets[address & ~code_bit].append(offset)

    def describes(self, address: int) -> bool:
        return address in self._offsets

    @damage_reported()
    def signature(self, address: int) -> Signature | None:
        function = self._function(address)
        return self.types.signature(function) if function else None

    @damage_reported()
    def locals(self, address: int) -> list[Local]:
        """Those that are, at least for a while, in one register or in one piece of memory."""
        function = self._function(address)
        if function is None:
            return []
        return [
            Local(self._type_of(entry), location, addresses, is_parameter)
            for entry, location, addresses, is_parameter in self._variables(function)
        ]

    @damage_reported()
    def slots(self, address: int, stack_pointer: int) -> list[Slot]:
        """The variables that lie in its own frame, also those of what is inlined into it."""
        function = self._function(address)
        if function is None:
            return []
        base, found = self._frame_base(function), []
        bases = (stack_pointer, base.register if base else stack_pointer)
        for entry, (register, offset, in_memory), _, is_parameter in self._variables(function):
            is_callers = is_parameter and register == ENTRY_SP and offset >= 0
            type_ = self._type_of(entry) if in_memory and register in bases else None
            name = self._tree.name(self._tree.stages(entry)[-1]) if type_ else ""
            if type_ and type_.size and name and not is_callers:
                found.append(Slot(name, type_.size, register, offset))
        return found

    def _variables(self, function: Entry) -> Iterator[tuple[Entry, Location, range | None, bool]]:
        base, pending = self._frame_base(function), [function]
        while pending:
            scope = pending.pop()
            tags = (dw.DW_TAG_formal_parameter, dw.DW_TAG_variable, *_SCOPES)
            for entry in self._tree.children(scope, *tags):
                if entry.tag in _SCOPES:
                    pending.append(entry)
                is_parameter = scope is function and entry.tag == dw.DW_TAG_formal_parameter
                for addresses, expression in self._expressions(entry, dw.DW_AT_location):
                    if location := _location(expression, base):
                        yield entry, location, addresses, is_parameter

    def _type_of(self, variable: Entry) -> Type | None:
        return self._declared(self._entries.walked.offset.item(variable.index))

    def _find_declared(self, offset: int) -> Type | None:
        entry = self._tree.at(offset)
        return self.types.declared(entry) if entry else None

    def _function(self, address: int) -> Entry | None:
        """None also where the linker has folded several into one."""
        offsets = self._offsets.get(address, [])
        return self._tree.at(offsets[0]) if len(offsets) == 1 else None

    def _frame_base(self, function: Entry) -> Location | None:
        value = function.values.get(dw.DW_AT_frame_base)
        expression = self._tree.block(value) if value and value.form in BLOCK_FORMS else b""
        if expression == bytes([dw.DW_OP_call_frame_cfa]):
            return Location(ENTRY_SP)
        return _location(expression, None)

    def _expressions(self, entry: Entry, attribute: int) -> Iterator[tuple[range | None, bytes]]:
        value = entry.values.get(attribute)
        if value and value.form in BLOCK_FORMS:
            yield None, self._tree.block(value)
        elif value:
            is_old = self._entries.units[entry.unit].widths.version < 5
            listed = (
                self._pairs(entry.unit, value.number)
                if is_old
                else self._location_list(entry.unit, value.number, value.form)
            )
            yield from ((range(start, end), each) for start, end, each in listed)

    @cached_property
    def _lists(self) -> list[bytes]:
        return unpacked(self._elf, ("loc", "loclists"))

    @cached_property
    def _bases(self) -> list[int]:
        bases: list[int] = unit_bases(self._entries).tolist()
        return bases

    def _pairs(self, unit: int, at: int) -> Iterator[tuple[int, int, bytes]]:
        """Before DWARF 5 a list is pairs of addresses, each with an expression."""
        number, data, base = self._entries.sections.number, self._lists[0], self._bases[unit]
        width = self._entries.units[unit].widths.address
        while True:
            start, end = number(data, at, width), number(data, at + width, width)
            at += 2 * width
            if not (start or end):
                return
            if start == (1 << 8 * width) - 1:
                base = end
                continue
            length = number(data, at, 2)
            at += 2 + length
            yield base + start, base + end, data[at - length : at]

    def _location_list(self, unit: int, at: int, form: int) -> Iterator[tuple[int, int, bytes]]:
        entries, data, base = self._entries, self._lists[1], self._bases[unit]
        _, width, offset_width = entries.units[unit].widths
        if form == dw.DW_FORM_loclistx:
            table = entries.of_unit(unit, dw.DW_AT_loclists_base) or 0
            at = table + entries.sections.number(data, table + at * offset_width, offset_width)

        def number() -> int:
            nonlocal at
            value, at = read_uleb(data, at)
            return value

        def address(is_index: bool) -> int:
            nonlocal at
            if is_index:
                return entries.address(unit, number())
            at += width
            return entries.sections.number(data, at - width, width)

        while (kind := data[at]) != dw.DW_LLE_end_of_list:
            at += 1
            is_index = kind < dw.DW_LLE_offset_pair
            if kind in (dw.DW_LLE_base_addressx, dw.DW_LLE_base_address):
                base = address(is_index)
                continue
            if kind == dw.DW_LLE_offset_pair:
                start, end = base + number(), base + number()
            elif kind in (dw.DW_LLE_startx_endx, dw.DW_LLE_start_end):
                start, end = address(is_index), address(is_index)
            elif kind in (dw.DW_LLE_startx_length, dw.DW_LLE_start_length):
                start = address(is_index)
                end = start + number()
            else:
                return
            length = number()
            at += length
            yield start, end, data[at - length : at]


def _units_with_types(walked: Walk) -> Ints:
    """With -g1 a unit only names its functions, and so seems to say that none has a parameter."""
    tags = (dw.DW_TAG_formal_parameter, dw.DW_TAG_base_type)
    is_typed = np.array([layout.tag in tags for layout in walked.layouts])[walked.layout]
    return distinct(walked.first.searchsorted(np.flatnonzero(is_typed), "right") - 1)


def _location(expression: bytes, frame_base: Location | None) -> Location | None:
    """None if it takes more than a register and an offset."""
    operation = expression[0] if expression else 0
    if 0 <= operation - dw.DW_OP_reg0 < _REGISTERS:
        return Location(operation - dw.DW_OP_reg0) if len(expression) == 1 else None
    if 0 <= operation - dw.DW_OP_breg0 < _REGISTERS:
        base = Location(operation - dw.DW_OP_breg0)
    elif operation == dw.DW_OP_fbreg and frame_base:
        base = frame_base
    else:
        return None
    offset, end = read_uleb(expression, 1)
    if expression[end - 1] & 0x40:
        offset -= 1 << 7 * (end - 1)
    rest = expression[end:]
    if rest and rest != bytes([dw.DW_OP_stack_value]):
        return None
    return Location(base.register, base.offset + offset, in_memory=not rest)
