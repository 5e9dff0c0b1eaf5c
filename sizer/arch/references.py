"""The addresses that code uses, read from its control-flow graph and the constants it builds."""

import numpy as np
from msgspec import Struct, field

from sizer.arch.constants import Constants, Making, constant_before
from sizer.arch.flow import NO_ROW, FlowGraph
from sizer.arch.instructions import PC, PC_UP, ZERO, Flow, Op, address_mask
from sizer.arch.program import Uses
from sizer.arch.usage import parts_of
from sizer.model.arrays import Flags, Ints, among, distinct, firsts, ints, without

_LOOK_AHEAD = 8  # instructions, for the first read through an address


def _no_uses() -> Uses:
    return Uses.joined(())


def _no_sites() -> Ints:
    return ints(())


class Scan(Struct, frozen=True, kw_only=True):
    """Sites are positions. Those in outlined code are listed there, and not at each caller."""

    calls: Uses = field(default_factory=_no_uses)  # they leave a return address
    jumps: Uses = field(default_factory=_no_uses)  # they leave none; most stay in their function
    addresses: Uses = field(default_factory=_no_uses)  # relative, so surely an address
    numbers: Uses = field(default_factory=_no_uses)  # built up; may be an address
    immediates: Uses = field(default_factory=_no_uses)  # a linker may leave one of a low address
    literals: Uses = field(default_factory=_no_uses)  # loads a word from the target
    called_literals: Ints = field(default_factory=_no_sites)  # loads whose word is called
    distances: Ints = field(default_factory=_no_sites)  # loads whose word is added to an address
    indirect_calls: Ints = field(default_factory=_no_sites)  # the callee is not known
    # A site above, and the site of an instruction that holds another part of its address.
    partners: Uses = field(default_factory=_no_uses)
    # A site in `numbers`, and the offset at which the code first reads through that address.
    first_reads: Uses = field(default_factory=_no_uses)
    tables: Ints = field(default_factory=_no_sites)  # where jump tables inside functions may start


def scan(graph: FlowGraph, constants: Constants) -> Scan:
    code, forms = graph.code, graph.forms
    constants = _once_each(graph, constants)
    row, form = constants.row, graph.form[constants.row]
    found = Uses(graph.sites(row), constants.value)
    # What lies at the address in a base register is chance.
    found.target[np.isin(constants.register, list(graph.instruction_set.bases))] = -1
    computed, part = computed_from(graph, constants)
    is_part = among(row, distinct(part))
    is_transfer = np.isin(forms.flow[form], (Flow.CALL_REGISTER, Flow.JUMP_REGISTER))
    is_transfer &= (forms.op[form] == Op.ADD) & (constants.source != NO_ROW)

    def made(making: Making) -> Flags:
        chosen: Flags = (constants.making == making) & ~is_transfer & ~is_part
        return chosen

    far, far_target = far_transfers(graph)
    far_uses = Uses(code.site[far], far_target)
    is_far_call = forms.flow[code.form[far]] == Flow.CALL_REGISTER
    is_other = ~among(found.site, far_uses.site)
    is_call = is_transfer & is_other & (forms.flow[form] == Flow.CALL_REGISTER)
    is_jump = is_transfer & is_other & ~is_call

    def direct(*flows: Flow) -> Uses:
        rows = code.rows_with(np.isin(forms.flow, flows))
        return Uses(code.site[rows], code.target[rows])

    is_literal = constants.making == Making.LITERAL
    is_float = is_literal & (constants.register > PC)
    loads = Uses(found.site, constants.source)
    has_half = (constants.source != NO_ROW) & ~is_literal
    through_register = graph.rows_with(forms.flow == Flow.CALL_REGISTER)
    is_settled = graph.flow[through_register] == Flow.CALL
    return Scan(
        calls=Uses.joined([direct(Flow.CALL), far_uses.only(is_far_call), found.only(is_call)]),
        jumps=Uses.joined(
            [direct(Flow.BRANCH, Flow.JUMP), far_uses.only(~is_far_call), found.only(is_jump)]
        ),
        addresses=Uses.joined(
            [
                found.only(made(Making.RELATIVE)),
                loads.only(is_float),
                _entries_of_got(graph, row[among(row, distinct(computed))]),
            ]
        ),
        numbers=found.only(made(Making.HALVES)),
        immediates=found.only(made(Making.SHORT)),
        literals=loads.only(is_literal & ~is_float),
        called_literals=_called_literals(graph, through_register[is_settled]),
        distances=distinct(found.site[is_literal & is_part]),
        indirect_calls=without(
            distinct(
                graph.sites(through_register[graph.flow[through_register] == Flow.CALL_REGISTER])
            ),
            found.site[is_call],
        ),
        partners=Uses(
            np.append(graph.sites(np.append(row[has_half], computed)), far_uses.site),
            np.append(graph.sites(np.append(constants.source[has_half], part)), code.site[far - 1]),
        ),
        first_reads=_first_reads(graph, row[made(Making.HALVES) & (constants.register < ZERO)]),
        tables=_tables(graph),
    )


def far_transfers(graph: FlowGraph) -> tuple[Ints, Ints]:
    """The rows of `graph.code` that call or jump right after the first half of their target, and
    that target. The graph itself has no row for one that leads to outlined code."""
    code, forms = graph.code, graph.forms
    rows = code.rows_with((forms.op == Op.ADD) & (forms.rd == PC) & (forms.rn < ZERO))
    own, before = code.form[rows], code.form[rows - 1]
    is_pair = (rows > 0) & (forms.is_upper[before] == 1) & (forms.rd[before] == forms.rn[own])
    is_pair &= (forms.rn[before] == PC) & (forms.address_bits[own] != 0)
    rows = rows[is_pair & (code.site[rows - 1] + 4 == code.site[rows])]
    return rows, code.target[rows - 1] + forms.imm[code.form[rows]] & address_mask(graph.program)


def _once_each(graph: FlowGraph, constants: Constants) -> Constants:
    """Outlined code has a copy in each caller, and most copies build the same constant."""
    forms, form = graph.forms, graph.form[constants.row]
    is_half = (constants.source != NO_ROW) & (constants.making != Making.LITERAL)
    half = np.where(is_half, constants.source, 0)
    source = np.where(is_half, graph.origin[half], constants.source)
    keys = (constants.value, source, graph.sites(constants.row))
    order = np.lexsort(keys)
    order = order[np.any([firsts(key[order]) for key in keys], axis=0)]
    # A compressed load or store has no room for the lower half that a linker would write.
    is_narrow = np.isin(forms.op[form], (Op.LOAD, Op.STORE)) & (forms.address_bits[form] < 1 << 16)
    order = order[~(is_narrow & (constants.making == Making.HALVES))[order]]
    return Constants(*(column[order] for column in constants))


def computed_from(graph: FlowGraph, constants: Constants) -> tuple[Ints, Ints]:
    """Pairs of rows: a constant that is added to the PC or shifted together, and a part of it."""
    forms, form = graph.forms, graph.form[constants.row]
    is_computed = (constants.making <= Making.HALVES) & (constants.source == NO_ROW)
    is_computed &= (forms.rm[form] != ZERO) | (constants.making == Making.HALVES)
    rows = distinct(constants.row[is_computed]).tolist()
    pairs = [(row, part) for row in rows for part in sorted(parts_of(graph, row))]
    computed, part = np.array(pairs, np.int64).reshape(-1, 2).T
    return computed, part


def _entries_of_got(graph: FlowGraph, bases: Ints) -> Uses:
    """Position-independent code loads an address from a constant offset into the GOT."""
    found = []
    for base in bases.tolist():
        for row in graph.readers(base, graph.instruction(base).rd):
            step = graph.instruction(row)
            if step.op == Op.LOAD and step.rm != ZERO:
                start, offset = (constant_before(graph, row, n) for n in (step.rn, step.rm))
                if start is not None and offset is not None:
                    found.append((row, start + (offset << step.shift)))
    rows, address = np.array(found, np.int64).reshape(-1, 2).T
    return Uses(graph.sites(rows), address & address_mask(graph.program))


def _called_literals(graph: FlowGraph, calls: Ints) -> Ints:
    """The loads right before these calls, if the call is the last use of what they load."""
    forms, load = graph.forms, graph.form[calls - 1]
    is_last_use = forms.writes[graph.form[calls]] >> forms.rd[load] & 1 == 1
    return distinct(graph.sites(calls[(forms.op[load] == Op.LOAD) & is_last_use] - 1))


def _first_reads(graph: FlowGraph, rows: Ints) -> Uses:
    forms = graph.forms
    following = np.minimum(rows[:, None] + np.arange(1, _LOOK_AHEAD), len(graph.form) - 1)
    form, register = graph.form[following], forms.rd[graph.form[rows]][:, None]
    reads = (forms.rn[form] == register) & (forms.address_bits[form] != 0)
    first = (reads | (graph.writes[following] >> register & 1 == 1)).argmax(axis=1)
    found = np.flatnonzero(reads[np.arange(len(rows)), first])
    return Uses(graph.sites(rows[found]), forms.imm[form[found, first[found]]])


def _tables(graph: FlowGraph) -> Ints:
    """A switch may be followed by its table."""
    forms, data = graph.forms, graph.program.data_in_code
    leaves = (forms.rd == PC) | (forms.flow == Flow.NOT_UNDERSTOOD)
    indexed = graph.rows_with(leaves & (forms.rm != ZERO) & (forms.rn <= PC_UP))
    jumps = distinct(graph.sites(np.append(indexed, ints(graph.switches))), graph.code.cases.site)
    previous = np.searchsorted(graph.code.site, data.start) - 1
    # A no-op may align a table of words.
    is_after_jump = np.zeros(len(previous), bool)
    for back in (0, 1) if len(jumps) else ():
        is_no_op = forms.op[graph.code.form[previous]] == Op.NONE
        is_after_jump |= among(graph.code.site[previous - back], jumps) & (is_no_op | (back == 0))
    tables: Ints = data.start[is_after_jump]
    return tables
