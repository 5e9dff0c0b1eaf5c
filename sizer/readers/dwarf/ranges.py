"""The address ranges of entries."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from sizer.model.arrays import Ints, distinct, expand, ints
from sizer.model.elf import read_uleb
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
_OVERLAP = "its range lists overlap"


def code_ranges(entries: Entries, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Return entry, start and end for every range of these entries, in the entries' order."""
    columns = entries.columns
    single = rows[
        (columns[dw.DW_AT_low_pc].form[rows] != 0) & (columns[dw.DW_AT_high_pc].form[rows] != 0)
    ]
    start = _addresses(entries, dw.DW_AT_low_pc, single)
    end = _addresses(entries, dw.DW_AT_high_pc, single)
    is_length = ~np.isin(
        columns[dw.DW_AT_high_pc].form[single], (dw.DW_FORM_addr, *_ADDRESS_INDEX_FORMS)
    )
    end = np.where(is_length, start + end, end)

    listed = _listed(entries, rows[columns[dw.DW_AT_ranges].form[rows] != 0])
    entry, start, end = np.concatenate([np.stack([single, start, end]), listed], axis=1)
    order = np.argsort(entry, kind="stable")
    order = order[(start[order] < end[order]) & (start[order] >= 0)]
    return entry[order], start[order], end[order]


def unit_bases(entries: Entries) -> Ints:
    """For each unit, the address that its lists of ranges and of locations count from."""
    return _addresses(entries, dw.DW_AT_low_pc, entries.unit_entry)


def variable_addresses(entries: Entries, rows: Ints) -> tuple[Ints, Ints]:
    """Return entry and address for the variables that are at a fixed address."""
    sections, info = entries.sections, entries.sections.info
    place = entries.columns[dw.DW_AT_location].value[rows]
    operation = np.frombuffer(info, np.uint8)[place]
    fixed = (place > 0) & ((operation == dw.DW_OP_addr) | (operation == dw.DW_OP_addrx))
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
    """Three rows: the entry, the start and the end."""
    sections = entries.sections
    bases = unit_bases(entries)
    # Entries can share a list, but a sound file reads each byte only a few times.
    limit = 2 * (len(sections.ranges) + len(sections.range_lists)) + len(rows)
    widths = (unit.widths for unit in entries.units)
    pair_width = ints(each.address if each.version < 5 else 0 for each in widths)[
        entries.unit[rows]
    ]
    found = [
        _pairs(entries, rows[pair_width == width], width, bases, limit)
        for width in distinct(pair_width[pair_width > 0]).tolist()
    ]
    found.append(_range_lists(entries, rows[pair_width == 0], bases.tolist(), limit))
    return np.concatenate(found, axis=1)


def _pairs(entries: Entries, rows: Ints, width: int, bases: Ints, limit: int) -> Ints:
    """Before DWARF 5 a list is pairs of addresses, and two zeros end it."""
    sections = entries.sections
    stored = f"{'<' if sections.order == 'little' else '>'}u{width}"
    words = np.frombuffer(sections.ranges, stored, len(sections.ranges) // width)
    # A list that breaks off ends with the section.
    stops = np.flatnonzero((words[:-1] | words[1:]) == 0)
    stops = np.append(stops, [len(words) - 1, len(words)])
    first = np.clip(entries.columns[dw.DW_AT_ranges].value[rows] // width, 0, len(words))
    count = np.zeros(len(rows), np.int64)
    for parity in (0, 1):
        lists, ends = first % 2 == parity, stops[stops % 2 == parity]
        count[lists] = (ends[np.searchsorted(ends, first[lists])] - first[lists]) // 2
    if count.sum() > limit:
        raise DwarfLimitError(_OVERLAP)

    place = expand(np.zeros_like(count), count)  # of each pair in its list
    at, entry = np.repeat(first, count) + 2 * place, np.repeat(rows, count)
    start, end = words[at].astype(np.uint64), words[at + 1].astype(np.uint64)
    new_base = (1 << 8 * width) - 1
    sets_base = start == new_base
    base = np.where(sets_base, end, bases.astype(np.uint64)[entries.unit[entry]])
    base = base[np.maximum.accumulate(np.arange(len(at)) * (sets_base | (place == 0)))]
    # A linker points what it discarded at 0, -1 or -2; offsets from that are no addresses.
    keep = ~sets_base & (base < new_base - 1)
    bounds = ((base + offset & _HIGHEST).astype(np.int64) for offset in (start, end))
    found: Ints = np.stack([entry, *bounds])[:, keep]
    return found


def _range_lists(entries: Entries, rows: Ints, bases: list[int], limit: int) -> Ints:
    column = entries.columns[dw.DW_AT_ranges]
    found: list[int] = []
    about = (rows, entries.unit[rows], column.form[rows], column.value[rows])
    for row, unit, form, at in zip(*(values.tolist() for values in about), strict=True):
        with suppress(*DAMAGE):  # a list that breaks off costs only its own entry
            for start, end in _range_list(entries, unit, at, form, bases[unit]):
                found += (row, start & _HIGHEST, end & _HIGHEST)
        if len(found) > 3 * limit:
            raise DwarfLimitError(_OVERLAP)
    return np.array(found, np.int64).reshape(-1, 3).T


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
