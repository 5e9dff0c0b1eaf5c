"""Which references are only possible, by what the code does with a value and by its type.

No guess here removes one, so a mistake can make an explanation worse, but no verdict wrong.
"""

import numpy as np

from sizer.arch import architecture_of, flow_graph_of
from sizer.arch.constants import constant_before
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import PC, ZERO, Op
from sizer.arch.program import Program
from sizer.arch.usage import Use, use_of
from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import Sites
from sizer.model.arrays import Flags, Ints, among, flag_at
from sizer.model.contents import Contents
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import Kind
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import scalar_at

_LOOK_AHEAD = 6  # instructions; following every address would take too long in a large build


def judge_by_use(program: Program, extents: Extents, sites: Sites) -> tuple[Flags, Flags]:
    """For each site: whether its reference is only possible, and whether it is surely a number."""
    contents = program.contents
    possible, is_number = np.zeros((2, len(sites.site)), bool)
    is_decoded = (
        architecture_of(contents.elf.machine).instruction_set and contents.elf.little_endian
    )
    if not (is_decoded and len(sites.site)):
        return possible, is_number
    index = np.flatnonzero((sites.kind == ReferenceKind.ADDRESS) & (sites.target >= 0))
    index = index[flag_at(~extents.code, extents.ranges.find(sites.target[index]))]
    graph = flow_graph_of(program)
    index = index[graph.rows_at(sites.site[index]) >= 0]
    rows, target = graph.rows_at(sites.site[index]), sites.target[index]
    value = contents.address_at(sites.held[index])
    is_start = among(target, extents.ranges.start)
    is_guess = ~sites.is_sure[index]
    is_weak = is_guess & ~is_start & contents.is_low(target)
    # A stack grows down from its top, which is the address of whatever follows it.
    may_be_top = is_start & among(value, extents.edges)
    may_be_top |= is_start & (
        graph.forms.rd[graph.form[rows]] == graph.instruction_set.stack_pointer
    )
    is_open = is_weak | may_be_top | (is_guess & _is_near_arithmetic(graph, rows))
    is_open &= leaves_in_register(graph, rows)
    for n in np.flatnonzero(is_open).tolist():
        use = use_of(graph, [rows.item(n)])
        if not use.is_dereferenced:
            is_number[index[n]] = is_guess[n] and (
                (use.is_computed_with and not use.leaves)
                or _is_added_to_flags(graph, use, value.item(n))
            )
            possible[index[n]] = is_weak[n] or (may_be_top[n] and use.is_stack_top)
    return possible | is_number, is_number


def judge_by_type(
    entries: Entries, contents: Contents, items: ItemTable, site: Ints
) -> tuple[Flags, Flags]:
    """For each word: whether DWARF calls it a number, and one that cannot hold an address.

    An address can be cast to an integer, as in many vector tables. So the type is asked only where
    the value may well be chance: in low memory, inside an item, or if it is round.
    """
    holder, value = items.ranges.find(site), contents.word_at(site)
    position = contents.position(value)
    is_code = items.of_kind(Kind.CODE)
    is_start = is_code[items.ranges.find(position)] | among(position, items.ranges.start)
    is_named = np.array([bool(extent and extent.name.text) for extent in items.extent]) & ~is_code
    is_weak = contents.is_low(position) | ~is_start | (value & 0xFFFF == 0)
    asked = np.flatnonzero(is_weak & is_named[holder])
    is_number, is_no_address = np.zeros((2, len(site)), bool)
    if not len(asked):
        return is_number, is_no_address
    start = items.ranges.start[holder[asked]]
    addresses, offsets = contents.address_at(start).tolist(), (site[asked] - start).tolist()
    with damage_reported():
        # A linker says that what it discarded is at 0.
        types = {each.address: each.type for each in Types(entries).variables(set(addresses) - {0})}
    for n, scalar in zip(asked, map(scalar_at, map(types.get, addresses), offsets), strict=True):
        if scalar and scalar.is_number:
            is_number[n] = True
            is_no_address[n] = scalar.is_float or scalar.size < contents.word_size
    return is_number, is_no_address


def leaves_in_register(graph: FlowGraph, rows: Ints) -> Flags:
    """Whether each row leaves its address in a register, and not what lies there."""
    forms, form = graph.forms, graph.form[rows]
    is_literal = (forms.op[form] == Op.LOAD) & (forms.rn[form] >= PC)
    found: Flags = is_literal | np.isin(forms.op[form], (Op.ADD, Op.TOP_HALF))
    return found & (forms.rd[form] < ZERO)


def _is_near_arithmetic(graph: FlowGraph, rows: Ints) -> Flags:
    """Whether an operation on bits reads each result soon, or comes before a sum that does."""
    following = np.minimum(rows[:, None] + np.arange(-1, _LOOK_AHEAD), len(graph.form) - 1)
    op, register = graph.forms.op[graph.form[following]], graph.forms.rd[graph.form[rows]]
    reads = graph.reads[following] >> register[:, None] & 1 == 1
    is_masked = np.logical_or.accumulate(op == Op.AND, axis=1)
    found: Flags = (reads & ((op == Op.OR) | ((op == Op.ADD) & is_masked))).any(axis=1)
    return found


def _is_added_to_flags(graph: FlowGraph, use: Use, value: int) -> bool:
    """Compilers write `(flags & mask) | value` as a sum. No index has bits above its array's."""
    for row in use.reads:
        step = graph.instruction(row)
        operands = (register for register in (step.rn, step.rm) if register < ZERO)
        for masking in (n for register in operands for n in graph.definitions(row, register)):
            if masking >= 0 and (operation := graph.instruction(masking)).op == Op.AND:
                masks = (constant_before(graph, masking, n) for n in (operation.rn, operation.rm))
                if any(mask and mask > value and not mask & value for mask in masks):
                    return True
    return False
