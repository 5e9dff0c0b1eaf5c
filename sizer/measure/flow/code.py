"""What each function shows by itself: its callers, its ways out, and the slots of its frame."""

import re
from bisect import bisect_left
from collections import defaultdict
from enum import Enum
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from sizer.arch.constants import Constants, constant_before
from sizer.arch.flow import FlowGraph, Links
from sizer.arch.instructions import ELSEWHERE, ZERO, Flow, Instruction, Op
from sizer.measure.flow.frames import Frames
from sizer.measure.flow.memory import Extent, Memory
from sizer.measure.flow.value import Arithmetic, Source, Value, index
from sizer.model.arrays import distinct
from sizer.model.calls import DoubtKind

LONGEST_ACCESS = 128  # in bytes: a push of all the FPU's registers
_LONGEST_PRODUCT, _MAX_FEEDING = 3, 64  # instructions; beyond these, less is known


# Control comes back to their callers by no edge: from longjmp, or to an exception's landing pad.
_SET_JUMP = re.compile(r"_*(sig)?setjmp")
_ENDS_LANDING_PAD = re.compile(r"_Unwind_Resume|__cxa_(begin_catch|end_cleanup)")


class Routine(Enum):
    """What the standards of C and C++, and ARM's run-time ABI, say that a function does."""

    COPY = "(__aeabi_)?mem(cpy|move)[48]?"  # it takes its destination first, and its source next
    FILL = "(__aeabi_)?mem(set|clr)[48]?"
    ALLOCATE = "[mc]alloc|_Zn[wa][jm]"
    FREE = "free|_Zd[la]Pv[jm]?"


class Typing(Protocol):
    """What types say of a value that is not followed, or None."""

    def argument(self, function: int, register: int) -> Value | None: ...

    def variable(self, address: Value) -> Value | None: ...

    def loaded(self, pointer: Value) -> Value | None: ...


class WaysOut(NamedTuple):
    returns: list[int]
    tail_calls: list[int]


class Multiple(NamedTuple):
    """What a register holds before a row, times a factor."""

    row: int
    register: int
    factor: int


class Slots:
    """The loads and stores that a function makes at a fixed place in its own frame."""

    def __init__(self, graph: FlowGraph, offsets: dict[int, int]) -> None:
        self._step, self.offsets = graph.instruction, offsets  # by row
        self._near = cache(self._find_near)
        self._sorted = sorted((offset, row) for row, offset in offsets.items())

    def stores_near(self, address: Value, size: int) -> dict[int, int]:
        """The offset of each store that overlaps a place, by its row and in order."""
        return self._near(None if address.stride else address.offset, size, Op.STORE)

    def loads_near(self, address: Value, size: int) -> dict[int, int]:
        return self._near(None if address.stride else address.offset, size, Op.LOAD)

    def _find_near(self, start: int | None, size: int, op: Op) -> dict[int, int]:
        """Without a start, those at any place."""
        candidates = self._sorted
        if start is not None:
            first = bisect_left(candidates, (start - LONGEST_ACCESS, 0))
            candidates = candidates[first : bisect_left(candidates, (start + size, 0))]
        found = {}
        for offset, row in candidates:
            step = self._step(row)
            if step.op == op and (start is None or start < offset + length_of(step)):
                found[row] = offset
        return dict(sorted(found.items()))


def length_of(access: Instruction) -> int:
    return access.size * len(access.moved)


def _closure(function: int, links: dict[int, set[int]]) -> list[int]:
    found = [function]
    for each in found:
        found += sorted(links.get(each, set()).difference(found))
    return found


class Code:
    def __init__(
        self, graph: FlowGraph, constants: Constants, frames: Frames, memory: Memory, typing: Typing
    ) -> None:
        self.graph, self.constants, self.frames = graph, constants, frames
        self.memory, self.typing = memory, typing
        # What is read by the core alone, as a vector table is.
        self.hardware_tables: list[Extent] = []
        # The functions whose address is taken: those whose type tells their callers, and the rest.
        self.typed = self.followed = frozenset[int]()
        # Each function and register through which an RTOS is given the entry of a thread.
        self.entry_parameters: set[tuple[int, int]] = set()
        self.arithmetic = Arithmetic(memory.mask, cache(memory.may_be_called))
        self.slots, self.ways_out = cache(self._find_slots), cache(self._find_ways_out)
        self._frame_registers = cache(self._find_frame_registers)
        self.multiple = cache(self._find_multiple)
        self.feeds_itself = cache(self._find_feeds_itself)

        direct = np.append(graph.calls, graph.tail_calls)
        direct = direct[graph.goal[direct] >= 0]
        self._callers = Links(
            graph.function[graph.goal[direct]].astype(np.int64), direct, len(graph.first)
        )
        self._tail_calls = set(graph.tail_calls.tolist())

    def direct_callers(self, function: int) -> list[int]:
        """The rows that call it or jump to it."""
        return list(self._callers[function])

    def direct_calls(self) -> list[tuple[int, int]]:
        """Each function, and each that it calls or jumps to."""
        graph = self.graph
        rows = np.append(graph.calls, graph.tail_calls)
        rows = rows[graph.goal[rows] >= 0]
        pairs = distinct(
            graph.function[rows].astype(np.int64) << 32 | graph.function[graph.goal[rows]]
        )
        return list(zip((pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), strict=True))

    def is_tail_call(self, row: int) -> bool:
        graph = self.graph
        is_indirect = graph.flow_at(row) == Flow.JUMP_REGISTER and not self.is_switch(row)
        return is_indirect or row in self._tail_calls

    def is_switch(self, row: int) -> bool:
        """The frame is released before a tail call, so a jump that keeps it stays inside."""
        return row in self.graph.switches and self.frames.depth[row] > 0

    def is_shared(self, function: int) -> bool:
        """Whether places in its frame cannot be told apart for sure."""
        return function in self._with_unsure_frames

    def returns_twice(self, call: int) -> bool:
        return call in self._calls_of_setjmp

    def outlives_unwinding(self, definition: int, register: int) -> bool:
        """Whether a landing pad may read what a row leaves in a register."""
        is_saved = not self.graph.instruction_set.caller_saved >> register & 1
        if not (self._with_landing_pads and is_saved and definition >= 0):
            return False
        return self.graph.function_at(definition) in self._with_landing_pads

    @cached_property
    def resumed(self) -> set[int]:
        """The functions in which any slot may be read again after a longjmp or an exception."""
        return self._with_landing_pads.union(map(self.graph.function_at, self._calls_of_setjmp))

    @cached_property
    def _calls_of_setjmp(self) -> set[int]:
        return self._calls_of(_SET_JUMP)

    @cached_property
    def _with_landing_pads(self) -> set[int]:
        return set(map(self.graph.function_at, self._calls_of(_ENDS_LANDING_PAD)))

    def _calls_of(self, names: re.Pattern[str]) -> set[int]:
        graph, symbols = self.graph, self.memory.contents.elf.symbols
        found = [each.address & ~graph.code_bit for each in symbols if names.fullmatch(each.name)]
        rows = np.append(graph.calls, graph.tail_calls)
        return set(rows[np.isin(graph.target[rows], found)].tolist())

    @cached_property
    def switching_stacks(self) -> set[int]:
        """The functions that return to whoever the new stack belongs to, as longjmp does."""
        return {each.function for each in self.frames.doubts if each.kind is DoubtKind.NEW_STACK}

    def window(self, call: int) -> int:
        """How many registers higher the caller has what the callee sees."""
        step = self.graph.instruction(call)
        return step.shift if step.op == Op.ADD else 0

    def argument_register(self, call: int, nth: int) -> int:
        return self.graph.instruction_set.arguments[nth] + self.window(call)

    def memory_routine(self, call: int) -> Routine | None:
        graph = self.graph
        is_direct = graph.flow_at(call) in (Flow.CALL, Flow.JUMP)
        return self._memory_routines.get(graph.target.item(call)) if is_direct else None

    @cached_property
    def _memory_routines(self) -> dict[int, Routine]:
        names = re.compile("|".join(f"(?P<{each.name}>{each.value})" for each in Routine))
        return {
            symbol.address & ~self.graph.code_bit: Routine[match.lastgroup or ""]
            for symbol in self.memory.contents.elf.symbols
            if (match := names.fullmatch(symbol.name))
        }

    def scaled(self, row: int, register: int, factor: int = 1, after: bool = False) -> Value | None:
        """If a register holds a product, which a pointer is not: that, as an index.

        With `after`, the product is the one that the row itself makes.
        """
        graph = self.graph
        if register >= ZERO or (not after and constant_before(graph, row, register) is not None):
            return None
        definitions = (row,) if after else graph.definitions(row, register)
        if len(definitions) == 1 and definitions[0] >= 0:
            step = graph.instruction(definition := definitions[0])
            is_product = step.op == Op.MULTIPLY and step.rm != ELSEWHERE
            if step.rd == register and is_product and (after or step.ra == ZERO):
                factors = (constant_before(graph, definition, each) for each in (step.rn, step.rm))
                factor *= self.arithmetic.signed(next(filter(None, factors), 1))
            if step.rd == register and (multiple := self.multiple(definition)):
                factor *= multiple.factor
        return index(factor) if abs(factor) > 1 else None

    def _find_multiple(self, row: int, nesting: int = 0) -> Multiple | None:
        """A compiler multiplies by shifts and sums."""
        graph, step = self.graph, self.graph.instruction(row)
        if step.op not in (Op.ADD, Op.SUBTRACT) or step.imm or nesting > _LONGEST_PRODUCT:
            return None
        terms: dict[tuple[tuple[int, ...], int], Multiple] = {}
        sign = -1 if step.op == Op.SUBTRACT else 1
        for register, factor in ((step.rn, 1), (step.rm, sign << step.shift)):
            if register > ZERO or register == graph.instruction_set.stack_pointer:
                return None
            if register == ZERO:
                continue
            term = Multiple(row, register, factor)
            (definition, *others) = graph.definitions(row, register) or (-1,)
            is_result = (
                not others and definition >= 0 and graph.instruction(definition).rd == register
            )
            if is_result and (inner := self.multiple(definition, nesting + 1)):
                term = inner._replace(factor=inner.factor * factor)
            key = graph.definitions(term.row, term.register), term.register
            terms[key] = term._replace(
                factor=term.factor + (terms[key].factor if key in terms else 0)
            )
        return next(iter(terms.values())) if len(terms) == 1 else None

    def _find_feeds_itself(self, row: int) -> bool:
        """Whether a row's result comes back to it, by arithmetic and through the frame's slots."""
        graph, pointer = self.graph, self.graph.instruction_set.stack_pointer
        step = graph.instruction(row)
        pending, seen = [(row, step.rn if step.step else step.rd)], set[tuple[int, int]]()
        while pending and len(seen) < _MAX_FEEDING:
            definition, register = pending.pop()
            step = graph.instruction(definition)
            reads = [(definition, each) for each in (step.rn, step.rm, step.ra)]
            if step.step and register == step.rn:
                reads = reads[:1]
            elif step.op == Op.LOAD:
                reads = self._spilled(definition, register)
            elif graph.flow_at(definition) != Flow.NEXT:
                reads = []
            for reader, source in reads:
                for each in (
                    graph.definitions(reader, source) if source < ZERO and source != pointer else ()
                ):
                    if each == row:
                        return True
                    if each >= 0 and (each, source) not in seen:
                        seen.add((each, source))
                        pending.append((each, source))
        return False

    def _spilled(self, load: int, register: int) -> list[tuple[int, int]]:
        """The stores whose word a load from the frame may give back, each with its register."""
        graph, slot = self.graph, self.slot_of(load)
        step = graph.instruction(load)
        if slot is None or register not in step.moved:
            return []
        place = Value(Source.STACK, slot + step.size * step.moved.index(register))
        stores = self.slots(graph.function_at(load)).stores_near(place, step.size)
        rows = (row for row in graph.slot_definitions(load, tuple(stores)) if row >= 0)
        return [
            (row, store.moved[max(place.offset - stores[row], 0) // store.size])
            for row in rows
            if (store := graph.instruction(row))
        ]

    def stack_address(self, row: int, offset: int) -> Value:
        """The stack pointer before a row, plus an offset."""
        function = self.graph.function_at(row)
        return Value(Source.STACK, offset - self.frames.depth.item(row), of=function)

    def slot_of(self, row: int) -> int | None:
        """The offset in its own frame at which a row loads or stores, if it surely does."""
        step = self.graph.instruction(row)
        if step.rm != ZERO:
            return None
        if step.rn == self.graph.instruction_set.stack_pointer:
            return step.imm - self.frames.depth.item(row)
        may_be_frame = step.rn in self._frame_registers(self.graph.function_at(row))
        base = self._frame_pointer(row, step.rn) if may_be_frame else None
        return None if base is None else base + step.imm

    def _find_frame_registers(self, function: int) -> set[int]:
        return {self.graph.instruction(row).rd for row in self.stack_readers(function)} - {ZERO}

    def _frame_pointer(self, row: int, register: int) -> int | None:
        graph, pointer = self.graph, self.graph.instruction_set.stack_pointer
        definitions = graph.definitions(row, register)
        if len(definitions) != 1 or definitions[0] < 0:
            return None
        step = graph.instruction(definition := definitions[0])
        if (
            step.op != Op.ADD
            or step.rd != register
            or step.shift
            or pointer not in (step.rn, step.rm)
        ):
            return None
        added = constant_before(graph, definition, step.rm if step.rn == pointer else step.rn)
        if added is None:
            return None
        return self.arithmetic.signed(added + step.imm) - self.frames.depth.item(definition)

    def ends_frame(self, store: int) -> bool:
        """Whether a row stores an argument register in the highest word of the frame."""
        step, slot = self.graph.instruction(store), self.slot_of(store)
        is_highest = slot is not None and slot + length_of(step) == 0
        return is_highest and step.moved[-1] in self.graph.instruction_set.arguments

    def gets_stack_arguments(self, function: int) -> bool:
        """Whether some caller may put arguments on the stack for it."""
        if function in self.followed or function in self.typed:
            return True
        for call in self.direct_callers(function):
            lowest = self.stack_address(call, 0)
            stores = self.slots(lowest.of).stores_near(lowest, self.memory.word_size)
            definitions = self.graph.slot_definitions(call, tuple(stores))
            if self.is_tail_call(call) or any(
                row >= 0 and not self.graph.instruction(row).step for row in definitions
            ):
                return True
        return False

    def reads_stack_arguments(self, function: int) -> bool:
        """Whether it loads from above its frame, or takes an address from which it could."""
        slots = self.slots(function).offsets
        is_variadic = any(
            self.graph.instruction(row).op == Op.STORE and self.ends_frame(row) for row in slots
        )
        if is_variadic or self.is_shared(function):
            return True
        if any(
            offset + length_of(self.graph.instruction(row)) > 0 for row, offset in slots.items()
        ):
            return True
        for row in self.stack_readers(function):
            step = self.graph.instruction(row)
            is_fixed = step.op == Op.ADD and step.rm == ZERO
            if not is_fixed or self.stack_address(row, step.imm).offset >= 0:
                return True
        return False

    @cached_property
    def calls_rom(self) -> bool:
        """Whether it calls any address outside the file. That of a missing weak function is 0."""
        rows = np.append(self.graph.calls, self.graph.tail_calls)
        target = self.graph.target[rows] & ~self.graph.code_bit
        return bool(((self.memory.contents.position(target) < 0) & (target != 0)).any())

    def fills_section(self, row: int, address: int) -> bool:
        """Whether a row takes the start of a section in RAM, in a function that has its end too."""
        section, function = self.memory.section_at(address), self.graph.function_at(row)
        if not section or section.address != address or self.memory.is_constant(address):
            return False
        holders = self.constants.row[
            abs(self.constants.value - section.end) < self.memory.word_size
        ]
        return function in self.graph.function[holders]

    def next_calls(self, row: int) -> list[int]:
        """The first call or tail call on each way from a row."""
        graph, function = self.graph, self.graph.function_at(row)
        first, end = graph.first.item(function), graph.end.item(function)
        flow = graph.flow[first:end]
        calls = (
            first + np.flatnonzero((flow == Flow.CALL) | (flow == Flow.CALL_REGISTER))
        ).tolist()
        calls = sorted([*calls, *self.ways_out(function).tail_calls])
        return sorted(graph.slot_readers(row, calls, [call + 1 for call in calls]))

    def stack_readers(self, function: int) -> list[int]:
        """The rows that read the stack pointer, other than to move it or to reach a slot."""
        rows = self._stack_readers
        first, end = self.graph.first.item(function), self.graph.end.item(function)
        return rows[bisect_left(rows, first) : bisect_left(rows, end)].tolist()

    @cached_property
    def _stack_readers(self) -> memoryview:
        forms, pointer = self.graph.forms, self.graph.instruction_set.stack_pointer
        is_access = (forms.op == Op.LOAD) | (forms.op == Op.STORE)
        is_slot = is_access & (forms.rn == pointer) & (forms.rm == ZERO) & (forms.rd != pointer)
        moves = ~is_access & (forms.rd == pointer)
        return self.graph.rows_with((forms.reads >> pointer & 1 == 1) & ~is_slot & ~moves).data

    def _find_slots(self, function: int) -> Slots:
        graph, forms = self.graph, self.graph.forms
        first, end = graph.first.item(function), graph.end.item(function)
        form = graph.form[first:end]
        is_direct = np.isin(forms.op[form], (Op.LOAD, Op.STORE)) & (forms.rm[form] == ZERO)
        rows = np.flatnonzero(is_direct & (forms.rn[form] == graph.instruction_set.stack_pointer))
        offset = forms.imm[form[rows]] - self.frames.depth[first + rows]
        offsets = dict(zip((first + rows).tolist(), offset.tolist(), strict=True))
        for definition in self.stack_readers(function):
            register = graph.instruction(definition).rd
            for row in graph.readers(definition, register) if register < ZERO else ():
                step = graph.instruction(row)
                is_access = step.op in (Op.LOAD, Op.STORE) and step.rn == register
                if is_access and (slot := self.slot_of(row)) is not None:
                    offsets[row] = slot
        return Slots(graph, offsets)

    def _find_ways_out(self, function: int) -> WaysOut:
        """With those of the functions whose code it goes on in."""
        graph, leaving = self.graph, list[int]()
        for each in _closure(function, self.sharing_code):
            first, end = graph.first.item(each), graph.end.item(each)
            leaving += (first + np.flatnonzero(graph.flow[first:end] >= Flow.BRANCH)).tolist()
        return WaysOut(
            returns=[row for row in leaving if graph.flow_at(row) == Flow.RETURN],
            tail_calls=[row for row in leaving if self.is_tail_call(row)],
        )

    def running_in(self, function: int) -> list[int]:
        """It, and the functions that go on in its code."""
        return _closure(function, self._shared_by)

    @cached_property
    def _shared_by(self) -> dict[int, set[int]]:
        found = defaultdict(set)
        for function, others in self.sharing_code.items():
            for other in others:
                found[other].add(function)
        return dict(found)

    @cached_property
    def sharing_code(self) -> dict[int, set[int]]:
        """For each function that jumps into another's middle or runs on into it, those others."""
        graph, found = self.graph, defaultdict(set)
        earlier, later = (graph.function[graph.block_starts[each]] for each in graph.block_edges)
        leaves = earlier != later
        for function, other in zip(earlier[leaves].tolist(), later[leaves].tolist(), strict=True):
            found[function].add(other)
        return dict(found)

    @cached_property
    def _with_unsure_frames(self) -> set[int]:
        dynamic = {each.function for each in self.frames.doubts if each.kind is DoubtKind.DYNAMIC}
        return dynamic.union(self.switching_stacks, self.resumed, *self.sharing_code.values())
