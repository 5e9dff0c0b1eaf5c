"""Abbreviation tables: the layout of each sort of entry."""

import re
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from sizer.model.elf import read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.sections import DwarfError, DwarfLimitError

# Widths of forms that have no fixed one. A block's is that of its length, taken from BLOCK.
LEB, STRING, LEB_BLOCK, INDIRECT, BLOCK = -1, -2, -3, -4, -10

_OFFSET_FORMS = (
    dw.DW_FORM_strp,
    dw.DW_FORM_sec_offset,
    dw.DW_FORM_strp_sup,
    dw.DW_FORM_line_strp,
    dw.DW_FORM_GNU_ref_alt,
    dw.DW_FORM_GNU_strp_alt,
)
_WIDTHS = {
    **dict.fromkeys((dw.DW_FORM_flag_present, dw.DW_FORM_implicit_const), 0),
    **dict.fromkeys(
        (dw.DW_FORM_data1, dw.DW_FORM_flag, dw.DW_FORM_ref1, dw.DW_FORM_strx1, dw.DW_FORM_addrx1), 1
    ),
    **dict.fromkeys((dw.DW_FORM_data2, dw.DW_FORM_ref2, dw.DW_FORM_strx2, dw.DW_FORM_addrx2), 2),
    **dict.fromkeys((dw.DW_FORM_strx3, dw.DW_FORM_addrx3), 3),
    **dict.fromkeys(
        (
            dw.DW_FORM_data4,
            dw.DW_FORM_ref4,
            dw.DW_FORM_ref_sup4,
            dw.DW_FORM_strx4,
            dw.DW_FORM_addrx4,
        ),
        4,
    ),
    **dict.fromkeys(
        (dw.DW_FORM_data8, dw.DW_FORM_ref8, dw.DW_FORM_ref_sig8, dw.DW_FORM_ref_sup8), 8
    ),
    **dict.fromkeys(
        (
            dw.DW_FORM_sdata,
            dw.DW_FORM_udata,
            dw.DW_FORM_ref_udata,
            dw.DW_FORM_strx,
            dw.DW_FORM_addrx,
            dw.DW_FORM_loclistx,
            dw.DW_FORM_rnglistx,
            dw.DW_FORM_GNU_addr_index,
            dw.DW_FORM_GNU_str_index,
        ),
        LEB,
    ),
    **{
        dw.DW_FORM_data16: 16,
        dw.DW_FORM_string: STRING,
        dw.DW_FORM_block: LEB_BLOCK,
        dw.DW_FORM_exprloc: LEB_BLOCK,
        dw.DW_FORM_indirect: INDIRECT,
    },
    **{dw.DW_FORM_block1: BLOCK - 1, dw.DW_FORM_block2: BLOCK - 2, dw.DW_FORM_block4: BLOCK - 4},
}
_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_DECLARATION = re.compile(
    rb"((?!\0)%b)(%b[\0\1](?>(?!\0)%b(?:\x21%b|%b)){0,200}+\0\0)" % ((_NUMBER,) * 5)
)
_MAX_LAYOUTS = 50_000
_MAX_DECLARATIONS = 5_000_000


class Widths(NamedTuple):
    """The sizes that a unit's header sets."""

    version: int
    address: int
    offset: int

    def of(self, form: int) -> int:
        if form == dw.DW_FORM_addr or (form == dw.DW_FORM_ref_addr and self.version == 2):
            return self.address
        if form == dw.DW_FORM_ref_addr or form in _OFFSET_FORMS:
            return self.offset
        if form not in _WIDTHS:
            raise DwarfError(f"it uses form {form:#x}, which is not supported")
        return _WIDTHS[form]


class Attribute(NamedTuple):
    name: int
    form: int
    width: int
    constant: int


class Layout(Struct, frozen=True, dict=True):
    tag: int
    children: bool
    attributes: tuple[Attribute, ...]
    steps: tuple[int, ...]  # the widths, with neighbouring fixed ones summed

    @cached_property
    def stride(self) -> int:
        """The size of an entry whose code takes one byte, or 0 if the size varies."""
        return 1 + sum(self.steps) if min(self.steps, default=0) >= 0 else 0


class Abbreviations:
    """Parses tables on demand. Equal declarations in different tables share one Layout."""

    def __init__(self, data: bytes) -> None:
        self.layouts = [Layout(0, False, (), ())]  # number 0 ends a list of children
        self._data = data
        self._numbers: dict[tuple[bytes, Widths], int] = {}
        self._tables: dict[tuple[int, Widths], dict[int, int]] = {}
        self._resolved: dict[Layout, int] = {}
        self._declarations = 0

    def table(self, position: int, widths: Widths) -> dict[int, int]:
        """Map each abbreviation code to an index into `layouts`."""
        if (position, widths) in self._tables:
            return self._tables[position, widths]
        start, table = position, {0: 0}
        while found := _DECLARATION.match(self._data, position):
            position = found.end()
            key = (found[2], widths)
            if key not in self._numbers:
                self.layouts.append(_layout(*key))
                self._numbers[key] = len(self.layouts) - 1
            table[read_uleb(found[1], 0)[0]] = self._numbers[key]
        self._tables[start, widths] = table
        self._declarations += len(table)
        if len(self.layouts) > _MAX_LAYOUTS or self._declarations > _MAX_DECLARATIONS:
            raise DwarfLimitError("it has more abbreviations than the limit")
        return table

    def resolved(self, layout: Layout, attributes: tuple[Attribute, ...]) -> int:
        """The index of the layout that one entry has, once its DW_FORM_indirect are known."""
        concrete = Layout(layout.tag, layout.children, attributes, ())
        if concrete not in self._resolved:
            if len(self.layouts) > _MAX_LAYOUTS:
                raise DwarfLimitError("it has more abbreviations than the limit")
            self._resolved[concrete] = len(self.layouts)
            self.layouts.append(concrete)
        return self._resolved[concrete]


def _layout(declaration: bytes, widths: Widths) -> Layout:
    tag, start = read_uleb(declaration, 0)
    attributes: list[Attribute] = []
    steps: list[int] = []
    position = start + 1
    while declaration[position]:
        name, position = read_uleb(declaration, position)
        form, position = read_uleb(declaration, position)
        constant = 0
        if form == dw.DW_FORM_implicit_const:
            constant, position = read_uleb(declaration, position)
        width = widths.of(form)
        attributes.append(Attribute(name, form, width, constant & 0xFFFFFFFF))
        if steps and steps[-1] >= 0 and width >= 0:
            steps[-1] += width
        else:
            steps.append(width)
    return Layout(tag & 0xFFFF, bool(declaration[start]), tuple(attributes), tuple(steps))
