"""The constants that code builds, any of which may be an address."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from sizer.arch.flow import NO_ROW, FlowGraph, Links
from sizer.arch.instructions import PC, PC_UP, ZERO, Flow, Instruction, Op, address_mask
from sizer.model.arrays import Flags, Ints, ints, without

_LONGEST_CHAIN = 16  # of instructions that `fold` goes through before it gives up


class Making(IntEnum):
    """How a constant is made."""

    RELATIVE = 0  # from the PC or a base register, so it is surely an address
    HALVES = 1  # by several instructions
    LITERAL = 2  # it is loaded from a pool
    SHORT = 3  # by one instruction, as a linker leaves an address near 0 that it has relaxed


class Constants(NamedTuple):
    """A row for each instruction that completes a constant, and each value that it may have."""

    row: Ints
    register: Ints  # that holds it afterwards; ZERO if the row itself loads, stores or jumps there
    value: Ints
    making: Ints
    source: Ints  # the row of the first half, or the address of the literal; otherwise NO_ROW


class Folded(NamedTuple):
    """A number, or a distance from the stack pointer that the function was entered with."""

    value: int
    on_stack: bool = False


class Walk(Protocol):
    """The rows that one function runs through, which may include code that others share."""

    def depth_before(self, row: int) -> int | None: ...

    def passes(self, definition: int) -> bool: ...


def find_constants(graph: FlowGraph, everywhere: bool = False) -> Constants:
    """Unless `everywhere`, it may leave out those that are far from every section."""
    parts = [*_whole(graph), *_literals(graph), _from_halves(graph, everywhere), _computed(graph)]
    row, register, value, making, source = map(np.concatenate, zip(*parts, strict=True))
    is_live = ~graph.is_spent[graph.function[row]]
    columns = (row, register, value & address_mask(graph.program), making, source)
    return Constants(*(column[is_live] for column in columns))


def _part(
    graph: FlowGraph, row: Ints, value: Ints, making: Making | Ints, source: Ints
) -> Constants:
    forms, form = graph.forms, graph.form[row]
    holds = np.isin(forms.op[form], (Op.ADD, Op.TOP_HALF)) & (forms.rd[form] < ZERO)
    return Constants(row, np.where(holds, forms.rd[form], ZERO), value, row * 0 + making, source)


def base_registers(graph: FlowGraph) -> dict[int, int]:
    """The address in each register that holds one throughout, such as RISC-V's gp."""
    registers = {name: register for register, name in graph.instruction_set.bases.items()}
    symbols = graph.program.contents.elf.symbols if registers else ()
    return {registers[each.name]: each.address for each in symbols if each.name in registers}


def _whole(graph: FlowGraph) -> Iterator[Constants]:
    """What one instruction makes of the PC, of a base register, or of nothing."""
    forms = graph.forms
    has_offset = np.isin(forms.op, (Op.ADD, Op.LOAD, Op.STORE)) & (forms.rm == ZERO)
    has_offset &= (forms.is_upper == 0) & (forms.rd != PC)
    is_relative = (forms.rn >= PC) & (forms.rn <= PC_UP)
    rows = graph.rows_with(has_offset & is_relative & (forms.op == Op.ADD))
    yield _part(graph, rows, graph.target[rows], Making.RELATIVE, rows * 0 + NO_ROW)
    for register, address in base_registers(graph).items():
        sets_base = (forms.rd == register) & (forms.op != Op.STORE)
        rows = graph.rows_with(has_offset & (forms.rn == register) & ~sets_base)
        value = address + forms.imm[graph.form[rows]]
        yield _part(graph, rows, value, Making.RELATIVE, rows * 0 + NO_ROW)
    rows = graph.rows_with(has_offset & (forms.rn == ZERO) & (forms.address_bits != 0))
    yield _part(graph, rows, forms.imm[graph.form[rows]], Making.SHORT, rows * 0 + NO_ROW)


def _literals(graph: FlowGraph) -> Iterator[Constants]:
    forms = graph.forms
    is_literal = (forms.op == Op.LOAD) & (forms.rn >= PC) & (forms.rn <= PC_UP) & (forms.rm == ZERO)
    for offset, loaded in ((0, forms.rd), (4, forms.ra)):
        rows = graph.rows_with(is_literal & (loaded != ZERO))
        address = graph.target[rows] + offset
        value, is_stored = graph.literals(address)
        columns = (rows, loaded[graph.form[rows]], value, rows * 0 + Making.LITERAL, address)
        yield Constants(*(column[is_stored] for column in columns))


def _from_halves(graph: FlowGraph, everywhere: bool) -> Constants:
    """Compilers hoist a first half out of loops and share it, so its users can be anywhere."""
    forms = graph.forms
    completes = (forms.address_bits != 0) & (forms.rn < ZERO)
    half = graph.rows_with((forms.is_upper == 1) & (forms.rd != ZERO))
    register = forms.rd[graph.form[half]]
    # Most are completed and overwritten by the very next instruction, and need no search.
    after = np.minimum(half + 1, len(graph.form) - 1)
    is_settled = completes[graph.form[after]] & (forms.rn[graph.form[after]] == register)
    is_last_use = (graph.writes[after] >> register & 1 == 1) | (graph.flow[after] == Flow.JUMP)
    is_settled &= graph.goes_on[half] & is_last_use

    # Thumb's first half is the lower one, which does not tell where the address lies.
    is_near = _is_near_image(graph, _first_half(graph, half))
    # The first half of a far call of outlined code has no use where a copy stands for that call.
    is_spent = (graph.origin[after] != graph.host[after]) & (graph.origin[half] == graph.host[half])
    is_spent &= forms.rn[graph.code.form[graph.host[after]]] == register
    is_searched = ~is_settled & ~is_spent & (is_near | everywhere | bool(graph.code_bit))
    starts = zip(*(each[is_searched].tolist() for each in (half, register, is_near)), strict=True)
    search = _HalfSearch(graph, completes)
    pairs = [(start[0], user) for start in starts for user in search.users(*start)]
    searched = np.array(pairs, np.int64).reshape(-1, 2).T
    half, user = np.append(half[is_settled], searched[0]), np.append(after[is_settled], searched[1])

    making = np.where(forms.rn[graph.form[half]] == PC, Making.RELATIVE, Making.HALVES)
    return _part(graph, user, _first_half(graph, half) + forms.imm[graph.form[user]], making, half)


def _first_half(graph: FlowGraph, rows: Ints) -> Ints:
    form = graph.form[rows]
    value = np.where(graph.forms.rn[form] == PC, graph.target[rows], graph.forms.imm[form])
    return value & address_mask(graph.program)


def _is_near_image(graph: FlowGraph, upper: Ints) -> Flags:
    """The lower half is signed, so the upper one was rounded to the nearest 4 KiB."""
    contents = graph.program.contents
    order = np.argsort(contents.address)
    ends = np.maximum.accumulate((contents.address + contents.end - contents.start)[order])
    highest = upper + 0x800 & address_mask(graph.program)  # auipc may lead to just under 0
    nearest = np.searchsorted(contents.address[order], highest, "right") - 1
    found: Flags = (nearest >= 0) & (highest <= ends[nearest] + 0x1000)
    return found & (not graph.code_bit)


class _HalfSearch:
    def __init__(self, graph: FlowGraph, completes: Flags) -> None:
        self._graph, self._completes = graph, completes.data
        calls = graph.calls[~graph.goes_on[graph.calls] & ~graph.is_first[graph.calls + 1]]
        calls = without(calls[calls + 1 < len(graph.form)], graph.edge_to - 1)
        self._before_dead_code = Links(
            graph.function[calls].astype(np.int64), calls, len(graph.first)
        )

    def users(self, half: int, register: int, follows_spills: bool) -> set[int]:
        """Wherever the half is copied on the way."""
        graph = self._graph
        users, pending, seen = set(), [(half, register)], {half}
        while pending:
            definition, register = pending.pop()
            for row in self._readers(definition, register):
                step = graph.instruction(row)
                copies: list[int] = []
                if step.rn == register and self._completes[graph.form.item(row)]:
                    users.add(row)
                elif step.op == Op.ADD and (step.rn, step.rm, step.imm) == (register, ZERO, 0):
                    copies = [row] if step.rd not in (register, ZERO, PC) else []
                elif step.op == Op.STORE and step.rd == register and follows_spills:
                    copies = self._reloads(row, step)
                pending += ((n, graph.instruction(n).rd) for n in copies if n not in seen)
                seen.update(copies)
        return users

    def _readers(self, definition: int, register: int) -> Iterator[int]:
        """Also those after a call that never returns, if the compiler did not know that."""
        graph = self._graph
        yield from graph.readers(definition, register)
        for call in self._before_dead_code[graph.function_at(definition)]:
            is_kept = not graph.instruction(call).writes >> register & 1
            if is_kept and definition in graph.definitions(call, register):
                if graph.reads[call + 1] >> register & 1:
                    yield call + 1
                if not graph.writes[call + 1] >> register & 1:
                    yield from graph.readers(call + 1, register)

    def _reloads(self, spill: int, store: Instruction) -> list[int]:
        """The loads that may give back what a row has stored, by the stack or the frame pointer."""
        graph, forms = self._graph, self._graph.forms
        first, end = graph.first[graph.function[spill]], graph.end[graph.function[spill]]
        form = graph.form[first:end]
        in_slot = (forms.rn[form] == store.rn) & (forms.imm[form] == store.imm)
        loads = first + np.flatnonzero(
            in_slot & (forms.op[form] == Op.LOAD) & (forms.rd[form] < ZERO)
        )
        stores = first + np.flatnonzero(in_slot & (forms.op[form] == Op.STORE))
        return sorted(graph.slot_readers(spill, loads.tolist(), stores.tolist()))


def _computed(graph: FlowGraph) -> Constants:
    """Position-independent code adds the PC, and execute-only code for ARMv6-M shifts in bytes."""
    forms = graph.forms
    is_add = (forms.op == Op.ADD) & (forms.rd < ZERO)
    relative = graph.rows_with(is_add & (forms.rn == PC) & (forms.rm != ZERO)).tolist()
    shifts = graph.rows_with(
        is_add & (forms.rn == ZERO) & (forms.shift == 8) & (forms.word < 1 << 16)
    )
    bytewise = {
        row
        for shift in (shifts.tolist() if graph.code_bit else ())
        for row in graph.readers(shift, graph.instruction(shift).rd)
        if _shifted_bytes(graph, row) == 3
    }
    found = [
        (row, folded.value, Making.HALVES if row in bytewise else Making.RELATIVE)
        for row in (*relative, *sorted(bytewise))
        for folded in fold(graph, row)
    ]
    row, value, making = (ints(each[n] for each in found) for n in range(3))
    return _part(graph, row, value, making, row * 0 + NO_ROW)


def _shifted_bytes(graph: FlowGraph, row: int) -> int:
    """How many times, up to this addition of a byte, the value was shifted to make room for one."""
    step, count = graph.instruction(row), 0
    while step.op == Op.ADD and step.rm == ZERO and step.rn < ZERO and count <= 3:
        row = max(graph.definitions(row, step.rn), default=NO_ROW)
        if row < 0 or (step := graph.instruction(row)).op != Op.ADD:
            break
        if step.shift == 8 and step.rn == ZERO:
            row, count = max(graph.definitions(row, step.rm), default=NO_ROW), count + 1
            if row < 0:
                break
            step = graph.instruction(row)
        elif step.imm or step.rm != ZERO:
            break
    return count


def fold(graph: FlowGraph, row: int, walk: Walk | None = None) -> set[Folded]:
    """Every value of a row's result, if all come from constants. Otherwise it is empty.

    On a walk through a function, the stack pointer counts as a constant too.
    """
    return _Folding(graph, walk).result(row, _LONGEST_CHAIN) or set()


def constant_before(graph: FlowGraph, row: int, register: int) -> int | None:
    """What a register holds before the row, if that is always the same constant."""
    found = _Folding(graph, None).before(row, register, _LONGEST_CHAIN) or ()
    return next(iter(found)).value if len(found) == 1 else None


class _Folding:
    def __init__(self, graph: FlowGraph, walk: Walk | None) -> None:
        self._graph, self._walk, self._active = graph, walk, set[int]()

    def before(self, row: int, register: int, steps: int) -> set[Folded] | None:
        graph, walk = self._graph, self._walk
        if register == ZERO:
            return {Folded(0)}
        if register > ZERO:
            is_pc = register <= PC_UP and register == graph.instruction(row).rn
            return {Folded(graph.target.item(row) - graph.instruction(row).imm)} if is_pc else None
        if register == graph.instruction_set.stack_pointer:
            depth = walk.depth_before(row) if walk else None
            return None if depth is None else {Folded(-depth, on_stack=True)}
        found: set[Folded] = set()
        for definition in graph.definitions(row, register):
            if walk and not walk.passes(definition):
                continue
            is_result = definition >= 0 and graph.instruction(definition).rd == register
            values = self.result(definition, steps - 1) if is_result else None
            if not values or len(found := found | values) > _LONGEST_CHAIN:
                return None
        return found

    def result(self, row: int, steps: int) -> set[Folded] | None:
        if not steps or row in self._active:
            return None
        self._active.add(row)
        found = self._result(row, self._graph.instruction(row), steps)
        self._active.remove(row)
        return found

    def _result(self, row: int, step: Instruction, steps: int) -> set[Folded] | None:
        graph, mask = self._graph, address_mask(self._graph.program)
        if step.op == Op.LOAD and PC <= step.rn <= PC_UP and step.rm == ZERO:
            word, is_stored = graph.literals(graph.target[row : row + 1])
            return {Folded(word.item())} if is_stored.item() else None
        if step.op == Op.AND and step.rm == ZERO and step.imm < 0:
            # Aligning a pointer to the stack lowers it by at most this much.
            return {
                Folded(value - (~step.imm & ~3) if on_stack else value & step.imm, on_stack)
                for value, on_stack in self.before(row, step.rn, steps) or ()
            }
        if step.op == Op.ADD and step.rn == ZERO and step.shift:
            # Without an immediate for that, ARMv6-M aligns by shifting down and up again.
            earlier, *others = graph.definitions(row, step.rm) or (NO_ROW,)
            down = graph.instruction(earlier) if earlier >= 0 and not others else step
            if down.op == Op.SHIFT_RIGHT and down.imm == step.shift:
                aligning = down._replace(op=Op.AND, imm=-1 << step.shift)
                return self._result(earlier, aligning, steps)
        if step.op not in (Op.ADD, Op.SUBTRACT, Op.TOP_HALF):
            return None
        firsts = self.before(row, step.rn, steps)
        seconds = self.before(row, step.rm, steps) if firsts else None
        if not (firsts and seconds):
            return None
        found = set()
        for first in firsts:
            for second in seconds:
                if second.on_stack and (first.on_stack or step.shift or step.op != Op.ADD):
                    return None
                sign = -1 if step.op == Op.SUBTRACT else 1
                lower = first.value & 0xFFFF if step.op == Op.TOP_HALF else first.value
                value = lower + sign * (second.value << step.shift) + step.imm & mask
                if first.on_stack or second.on_stack:
                    found.add(Folded(value - (mask + 1) * (value > mask >> 1), on_stack=True))
                else:
                    found.add(Folded(value))
        return found
