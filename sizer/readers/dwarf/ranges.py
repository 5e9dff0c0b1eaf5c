"""The address ranges of entries."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from sizer.model.arrays import Ints
from sizer.model.leb128 import read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import DAMAGE, DwarfLimitError

_ADDRESS_INDEX_FORMS = (
    dw.DW_FORM_addrx,
    dw.DW_FORM_addrx1,
    dw.DW_FORM_addrx2,
    dw.DW_FORM_addrx3,
    dw.DW_FORM_addrx4,
)
_HIGHEST = (1 << 62) - 1


def code_ranges(entries: Entries, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Return entry, start and end for every range of these entries, in the entries' order."""
    columns = entries.columns
    single = rows[
        (columns[dw.DW_AT_low_pc].form[rows] != 0) & (columns[dw.DW_AT_high_pc].form[rows] != 0)
    ]
    start, end = (
        _addresses(entries, dw.DW_AT_low_pc, single),
        _addresses(entries, dw.DW_AT_high_pc, single),
    )
    is_length = ~np.isin(
        columns[dw.DW_AT_high_pc].form[single], (dw.DW_FORM_addr, *_ADDRESS_INDEX_FORMS)
    )
    end = np.where(is_length, start + end, end)

    listed = _listed(entries, rows[columns[dw.DW_AT_ranges].form[rows] != 0])
    entry, start, end = np.concatenate([np.stack([single, start, end]), listed], axis=1)
    order = np.argsort(entry, kind="stable")
    order = order[(start[order] < end[order]) & (start[order] >= 0)]
    return entry[order], start[order], end[order]


def variable_addresses(entries: Entries, rows: Ints) -> tuple[Ints, Ints]:
    """Return entry and address for the variables that are at a fixed address."""
    sections, info = entries.sections, entries.sections.info
    place = entries.columns[dw.DW_AT_location].value[rows]
    fixed = (place > 0) & np.isin(
        np.frombuffer(info, np.uint8)[place], (dw.DW_OP_addr, dw.DW_OP_addrx)
    )
    rows, addresses = rows[fixed], []
    for unit, at in zip(entries.unit[rows].tolist(), place[fixed].tolist(), strict=True):
        end = at + info[at - 1]  # such a block is short, so its length is the byte before it
        if info[at] == dw.DW_OP_addr:
            width = entries.units[unit].widths.address
            address, at = sections.number(info, at + 1, width), at + 1 + width
        else:
            index, at = read_uleb(info, at + 1)
            address = entries.address(unit, index)
        if at < end and info[at] == dw.DW_OP_plus_uconst:  # a member of LLVM's merged globals
            offset, at = read_uleb(info, at + 1)
            address += offset
        # Anything more computes a value from the address: the variable is not stored there.
        addresses.append(address & _HIGHEST if at == end else -1)
    return rows, np.array(addresses, np.int64)


def _addresses(entries: Entries, attribute: int, rows: Ints) -> Ints:
    column = entries.columns[attribute]
    value = column.value[rows]
    indexed = np.flatnonzero(np.isin(column.form[rows], _ADDRESS_INDEX_FORMS))
    pairs = zip(entries.unit[rows[indexed]].tolist(), value[indexed].tolist(), strict=True)
    value[indexed] = [entries.address(unit, index) & _HIGHEST for unit, index in pairs]
    return value


def _listed(entries: Entries, rows: Ints) -> Ints:
    sections, column = entries.sections, entries.columns[dw.DW_AT_ranges]
    bases = _addresses(entries, dw.DW_AT_low_pc, entries.unit_entry).tolist()

    @cache
    def words(width: int) -> memoryview:
        stored = f"{'<' if sections.order == 'little' else '>'}u{width}"
        count = len(sections.ranges) // width
        return np.frombuffer(sections.ranges, stored, count).astype(np.uint64).data

    # Entries can share a list, but a sound file reads each byte only a few times.
    limit = 3 * (2 * (len(sections.ranges) + len(sections.range_lists)) + len(rows))
    found: list[int] = []
    about = (rows, entries.unit[rows], column.form[rows], column.value[rows])
    for row, unit, form, at in zip(*(values.tolist() for values in about), strict=True):
        version, width, _ = entries.units[unit].widths
        if version >= 5:
            ranges = _range_list(entries, unit, at, form, bases[unit])
        else:
            ranges = _pairs(words(width), at // width, (1 << 8 * width) - 1, bases[unit])
        with suppress(*DAMAGE):  # a list that breaks off costs only its own entry
            for start, end in ranges:
                found += (row, start & _HIGHEST, end & _HIGHEST)
        if len(found) > limit:
            raise DwarfLimitError("its range lists overlap")
    return np.array(found, np.int64).reshape(-1, 3).T


def _pairs(words: memoryview, at: int, new_base: int, base: int) -> Iterator[tuple[int, int]]:
    while (start := words[at]) | (end := words[at + 1]):
        if start == new_base:
            base = start = end
        # A linker points what it discarded at 0, -1 or -2; offsets from that are no addresses.
        yield (base + start, base + end) if base < new_base - 1 else (0, 0)
        at += 2


def _range_list(
    entries: Entries, unit: int, at: int, form: int, base: int
) -> Iterator[tuple[int, int]]:
    sections, data = entries.sections, entries.sections.range_lists
    _, width, offset_width = entries.units[unit].widths
    if form == dw.DW_FORM_rnglistx:
        table = entries.of_unit(unit, dw.DW_AT_rnglists_base) or 0
        at = table + sections.number(data, table + at * offset_width, offset_width)

    def number() -> int:
        nonlocal at
        value, at = read_uleb(data, at)
        return value

    def address() -> int:
        nonlocal at
        at += width
        return sections.number(data, at - width, width)

    def indexed() -> int:
        return entries.address(unit, number())

    while (kind := data[at]) != dw.DW_RLE_end_of_list:
        at += 1
        if kind == dw.DW_RLE_offset_pair:
            yield base + number(), base + number()
        elif kind in (dw.DW_RLE_base_addressx, dw.DW_RLE_base_address):
            base = indexed() if kind == dw.DW_RLE_base_addressx else address()
            yield 0, 0  # counts towards the limit on work
        elif kind == dw.DW_RLE_startx_endx:
            yield indexed(), indexed()
        elif kind == dw.DW_RLE_start_end:
            yield address(), address()
        elif kind in (dw.DW_RLE_startx_length, dw.DW_RLE_start_length):
            start = indexed() if kind == dw.DW_RLE_startx_length else address()
            yield start, start + number()
        else:
            raise ValueError(kind)
