"""Abbreviation tables: the layout of each sort of entry."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from sizer.readers.dwarf.sections import DwarfError
from sizer.readers.leb128 import read_uleb

# Widths of forms that have no fixed one. A block's is that of its length, taken from BLOCK.
LEB, STRING, LEB_BLOCK, BLOCK = -1, -2, -3, -10

FORM_ADDR, FORM_REF_ADDR, FORM_IMPLICIT_CONST = 0x01, 0x10, 0x21
_OFFSET_FORMS = (0x0E, 0x17, 0x1D, 0x1F, 0x1F20, 0x1F21)
_WIDTHS = {
    **dict.fromkeys((0x19, FORM_IMPLICIT_CONST), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x13, 0x1C, 0x28, 0x2C), 4),
    **dict.fromkeys((0x07, 0x14, 0x20, 0x24), 8),
    **dict.fromkeys((0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02), LEB),
    **{0x1E: 16, 0x08: STRING, 0x09: LEB_BLOCK, 0x18: LEB_BLOCK},
    **{0x0A: BLOCK - 1, 0x03: BLOCK - 2, 0x04: BLOCK - 4},
}
_NUMBER = rb"[\x80-\xff]{0,9}[\x00-\x7f]"
_DECLARATION = re.compile(
    rb"((?!\0)%b)(%b[\0\1](?:(?!\0)%b(?:\x21%b|%b)){0,200}+\0\0)" % ((_NUMBER,) * 5)
)
_MAX_LAYOUTS = 50_000
_MAX_DECLARATIONS = 5_000_000


class Widths(NamedTuple):
    """The sizes that a unit's header sets."""

    version: int
    address: int
    offset: int

    def of(self, form: int) -> int:
        if form == FORM_ADDR or (form == FORM_REF_ADDR and self.version == 2):
            return self.address
        if form == FORM_REF_ADDR or form in _OFFSET_FORMS:
            return self.offset
        if form not in _WIDTHS:
            raise DwarfError(f"it uses form {form:#x}, which is not supported")
        return _WIDTHS[form]


class Attribute(NamedTuple):
    name: int
    form: int
    width: int
    constant: int


@dataclass(frozen=True)
class Layout:
    tag: int
    children: bool
    attributes: tuple[Attribute, ...]
    steps: tuple[int, ...]  # the widths, with neighbouring fixed ones summed


class Abbreviations:
    """Parses tables on demand. Equal declarations in different tables share one Layout."""

    def __init__(self, data: bytes) -> None:
        self.layouts = [Layout(0, False, (), ())]  # number 0 ends a list of children
        self._data = data
        self._numbers: dict[tuple[bytes, Widths], int] = {}
        self._tables: dict[tuple[int, Widths], dict[int, int]] = {}
        self._declarations = 0

    def table(self, position: int, widths: Widths) -> dict[int, int]:
        """Map each abbreviation code to an index into `layouts`."""
        if (position, widths) in self._tables:
            return self._tables[position, widths]
        table = self._tables[position, widths] = {0: 0}
        while found := _DECLARATION.match(self._data, position):
            position = found.end()
            key = (found[2], widths)
            if key not in self._numbers:
                self._numbers[key] = len(self.layouts)
                self.layouts.append(_layout(*key))
            table[read_uleb(found[1], 0)[0]] = self._numbers[key]
        self._declarations += len(table)
        if len(self.layouts) > _MAX_LAYOUTS or self._declarations > _MAX_DECLARATIONS:
            raise DwarfError("it has more abbreviations than the limit")
        return table


def _layout(declaration: bytes, widths: Widths) -> Layout:
    tag, start = read_uleb(declaration, 0)
    attributes: list[Attribute] = []
    steps: list[int] = []
    position = start + 1
    while declaration[position]:
        name, position = read_uleb(declaration, position)
        form, position = read_uleb(declaration, position)
        constant = 0
        if form == FORM_IMPLICIT_CONST:
            constant, position = read_uleb(declaration, position)
        width = widths.of(form)
        attributes.append(Attribute(name, form, width, constant & 0xFFFFFFFF))
        if steps and steps[-1] >= 0 and width >= 0:
            steps[-1] += width
        else:
            steps.append(width)
    return Layout(tag & 0xFFFF, bool(declaration[start]), tuple(attributes), tuple(steps))
