"""Where a function's parameters are in each copy that the compiler has made of it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import among, distinct, ints
from sizer.model.elf import read_uleb
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.ranges import code_ranges
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.sources import Sources
from sizer.readers.dwarf.types.functions import Functions, Location, _location
from sizer.readers.dwarf.types.tree import Entry


class Passed(NamedTuple):
    """A constant, or where a parameter is first seen and the address from which on it is there."""

    place: Location | int
    address: int


@damage_reported()
def inlined_copies(sources: Sources, names: Collection[str]) -> list[tuple[str, int, int]]:
    """The name, the first address and the entry's offset of each inlined call of some functions."""
    entries, calls = sources.entries, sources.calls
    declared = distinct(calls.declared)
    texts = zip(declared.tolist(), entries.texts(declared, dw.DW_AT_name), strict=True)
    named = {row: text for row, text in texts if text in names}
    found = []
    for call in np.flatnonzero(among(calls.declared, ints(named))).tolist():
        row, name = calls.entry[call : call + 1], named[calls.declared.item(call)]
        if len(starts := code_ranges(entries, row)[1]):
            found.append((name, int(starts.min()), entries.offset[row].item()))
    return found


class Parameters(Functions):
    """Parameters are by their place in the declaration. Those that are not told are left out."""

    @damage_reported()
    def of_function(self, address: int) -> dict[int, Passed]:
        function = self._function(address)
        return dict(self._of(function, address, self._frame_base(function))) if function else {}

    @damage_reported()
    def of_inlined(self, offset: int, address: int) -> dict[int, Passed]:
        call = self._tree.at(offset)
        return dict(self._of(call, address, None)) if call else {}

    def _of(self, copy: Entry, address: int, base: Location | None) -> Iterator[tuple[int, Passed]]:
        tree, stages = self._tree, self._tree.stages(copy)
        declaration = next(each for each in stages if dw.DW_AT_abstract_origin not in each.values)
        declared = tree.children(declaration, dw.DW_TAG_formal_parameter)
        nth = {each.index: n for n, each in enumerate(declared)}
        for stage in reversed(stages):
            for parameter in tree.children(stage, dw.DW_TAG_formal_parameter):
                n = nth.get(tree.stages(parameter)[-1].index)
                if n is not None and (passed := self._first_seen(parameter, address, base)):
                    yield n, passed

    def _first_seen(self, parameter: Entry, address: int, base: Location | None) -> Passed | None:
        if (constant := parameter.constant(dw.DW_AT_const_value)) is not None:
            return Passed(constant, address)
        for addresses, expression in self._expressions(parameter, dw.DW_AT_location):
            place = _location(expression, base) or _constant(expression)
            return None if place is None else Passed(place, getattr(addresses, "start", address))
        return None


def _constant(expression: bytes) -> int | None:
    """The value of an expression that only gives a number which is not negative."""
    if expression[-1:] != bytes([dw.DW_OP_stack_value]):
        return None
    operation, operand = expression[0], expression[1:-1]
    if operation == dw.DW_OP_constu:
        number, end = read_uleb(operand, 0)
        return number if end == len(operand) else None
    widths = {dw.DW_OP_addr: 4, dw.DW_OP_const1u: 1, dw.DW_OP_const2u: 2, dw.DW_OP_const4u: 4}
    return int.from_bytes(operand, "little") if widths.get(operation) == len(operand) else None
