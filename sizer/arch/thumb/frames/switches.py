"""Read the tables that Thumb code keeps right after a switch."""

from typing import NamedTuple

import numpy as np

from sizer.arch import frames
from sizer.arch.frames import Instructions
from sizer.arch.scan import Program, Uses
from sizer.arch.thumb.opcodes import FIRST_WIDE
from sizer.model.arrays import Ints

_LONGEST_TABLE = 1 << 16


class _Form(NamedTuple):
    entry: str  # as NumPy names the type
    scale: int  # of an offset from the table; 0 if the entries are addresses


_BYTES, _HALFWORDS, _ADDRESSES = _Form("u1", 2), _Form("<u2", 2), _Form("<u4", 0)
_HELPERS = {
    "__gnu_thumb1_case_uqi": _BYTES,
    "__gnu_thumb1_case_sqi": _Form("i1", 2),
    "__gnu_thumb1_case_uhi": _HALFWORDS,
    "__gnu_thumb1_case_shi": _Form("<i2", 2),
    "__gnu_thumb1_case_si": _Form("<i4", 1),
}


def add_switches(found: Instructions, program: Program, first: Ints, second: Ints) -> list[Uses]:
    """Mark each switch that has such a table, and return its cases."""
    contents, site = program.contents, found.site
    forms: dict[int, _Form] = {}
    is_table_branch = (first & 0xFFF0 == 0xE8D0) & (second & 0xFFE0 == 0xF000)
    for row in np.flatnonzero(is_table_branch).tolist():
        forms[row] = _HALFWORDS if second[row] & 0x10 else _BYTES
        found.flow[row] = frames.NOT_UNDERSTOOD  # unless its table is found below
    for row in np.flatnonzero(first & 0xFF87 == 0x4487).tolist():  # add pc: tbb for ARMv6-M
        reads_halfwords = (first[max(row - 3, 0) : row] & 0xF800 == 0x8800).any()
        forms[row] = _HALFWORDS if reads_halfwords else _BYTES
    is_load = (first & 0xFFF0 == 0xF850) & (second & 0xFFC0 == 0xF000)
    forms |= dict.fromkeys(np.flatnonzero(is_load).tolist(), _ADDRESSES)
    starts = contents.address_at(program.functions.start).tolist()
    for name, start in zip(program.names, starts, strict=True):
        if name in _HELPERS:
            callers = np.flatnonzero((found.flow == frames.CALL) & (found.target == start))
            forms |= dict.fromkeys(callers.tolist(), _HELPERS[name])

    cases = []
    for row, form in forms.items():
        targets = _cases(program, int(site[row]), first[row] >= FIRST_WIDE, form)
        if len(targets):
            cases.append(Uses(np.full(len(targets), site[row]), targets))
            # A helper has a small frame of its own, so its call stays one.
            if found.flow[row] != frames.CALL:
                found.flow[row] = frames.SWITCH
    return cases


def _cases(program: Program, site: int, is_wide: bool, form: _Form) -> Ints:
    """The addresses of a table's cases. It ends where the code of the nearest one starts."""
    contents, functions = program.contents, program.functions
    size = np.dtype(form.entry).itemsize
    table = site + 4  # what reading the pc gives, and where a call returns to
    if size == 4 or (not is_wide and site % 4 == 2):
        table = site + (4 if is_wide else 2) + 3 & ~3
    function = functions.find(np.array([site]))[0]
    start, end = int(functions.start[function]), int(functions.end[function])
    data = program.data_in_code.find(np.array([table]))[0]
    limit = min(end, int(program.data_in_code.end[data])) if data >= 0 else end
    count = min(max(limit - table, 0) // size, _LONGEST_TABLE)
    entries = np.frombuffer(contents.data, form.entry, count, table).astype(np.int64)
    base = table if size == 4 else site + 4
    target = (base + entries * form.scale if form.scale else contents.position(entries & ~1)) & ~1
    after = table + size * np.arange(1, count + 1)
    nearest = np.minimum.accumulate(np.where(target >= after, target, end))
    inside = (target >= start) & (target < end) & (after <= nearest)
    target = target[: np.argmin(np.append(inside, False))]
    return contents.address_at(target[(target < site) | (target >= table + size * len(target))])
