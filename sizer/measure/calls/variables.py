"""What DWARF says of each function: its type, and the variables in its registers and its frame."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from math import ceil, inf

import numpy as np

from sizer.arch.constants import constant_before
from sizer.arch.instructions import ZERO, Flow, Op
from sizer.measure.flow.code import Code
from sizer.measure.flow.value import Source, Value
from sizer.measure.layout.extents import Extent as Symbols
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.types.functions import ENTRY_SP, Functions, Local
from sizer.readers.dwarf.types.records import (
    Array,
    Composite,
    Pointer,
    Scalar,
    Signature,
    Type,
    Variable,
)

VTABLE_POINTER = ("_vptr.", "_vptr$")  # gcc's and clang's name for it, before that of its class
_LONGEST_WRAPPER = 4  # instructions: on ARMv6-M it is a call between a push and a pop
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")

Held = tuple[int, int]  # a row, and a register before it


def class_of(vtable_pointer: str) -> str:
    return vtable_pointer[len(VTABLE_POINTER[0]) :].partition("<")[0]


class Variables:
    """Functions are by their number. Without DWARF, nothing about one is known."""

    def __init__(self, code: Code, entries: Entries, symbols: list[Symbols]) -> None:
        functions = Functions(code.memory.contents.elf, entries, code.graph.code_bit)
        self._code, self._graph, self._memory = code, code.graph, code.memory
        self._functions, self.target, self._symbols = functions, functions.types.target, symbols
        self._pointer = code.graph.instruction_set.stack_pointer
        self.starts = code.memory.contents.address_at(code.graph.program.functions.start).tolist()
        self.is_described = np.array([functions.describes(each) for each in self.starts], bool)
        self.signature, self.locals = cache(self._find_signature), cache(self._find_locals)
        self._in_frames = cache(self._find_in_frame)
        self._in_registers = cache(self._find_in_registers)
        self._exposed = cache(self._find_exposed)

    # Functions

    def callee(self, call: int) -> int | None:
        goal = self._graph.goal.item(call)
        return self._graph.function_at(goal) if self._graph.is_first[goal] else None

    def is_open(self, function: int) -> bool:
        """Whether it may have callers other than direct ones with DWARF."""
        code, callers = self._code, self._code.direct_callers(function)
        is_taken = function in code.followed or function in code.typed
        return is_taken or not (callers and self.is_described[self._graph.function[callers]].all())

    def passed(self, function: int, register: int) -> list[Held]:
        """Where the direct callers that have DWARF hold one of its arguments."""
        code, function_at = self._code, self._graph.function_at
        calls = (
            row for row in code.direct_callers(function) if self.is_described[function_at(row)]
        )
        return [(row, register + code.window(row)) for row in calls]

    def result(self, function: int) -> Type | None:
        signature = self.signature(function)
        return signature.result if signature else None

    def result_registers(self, function: int) -> range:
        registers, signature = self._graph.instruction_set.arguments[:2], self.signature(function)
        if signature is None:
            return registers
        size = signature.result.size if signature.result else 0
        return registers[: ceil(size / self._memory.word_size)]

    def takes_words(self, signature: Signature) -> bool:
        """Whether its nth parameter is passed in the nth register."""
        is_word = (
            isinstance(each, Scalar) and each.size <= self._memory.word_size and not each.is_float
            for each in signature.parameters
        )
        return all(is_word) and not isinstance(signature.result, Composite)

    def is_left_over(self, function: int, register: int) -> bool:
        """Whether a register is none of its parameters."""
        registers = self._graph.instruction_set.arguments
        signature = self.signature(function)
        if register not in registers:
            return True
        if signature is None or not self.takes_words(signature):
            return False
        # A compiler may change the parameters of a function whose callers it knows.
        declared = set(registers[: len(signature.parameters)])
        located = {each.location.register for each in self.parameters(function)}
        return register not in declared and located == declared

    def may_be_method(self, function: int) -> bool:
        """A thunk has no parameters in DWARF."""
        signature = self.signature(function)
        return not (signature and signature.parameters) or isinstance(
            signature.parameters[0], Pointer
        )

    def roots(self, vtable_symbols: Iterable[str]) -> set[str] | None:
        """The classes whose vtable pointer may lead to a vtable, or None if that is not known.

        Its methods do not tell, since gcc folds equal ones of unrelated classes without a trace.
        """
        found: set[str] = set()
        for name in vtable_symbols:
            while (shorter := _TEMPLATE_ARGUMENTS.sub("", name)) != name:
                name = shorter
            own = name.removeprefix("vtable for ").rpartition("::")[2]
            classes = self._functions.types.instances(own)
            if not (classes and all(each and each.is_complete for each in classes)):
                return None
            names = (member.name for each in classes if each for member in each.members)
            found.update(class_of(each) for each in names if each.startswith(VTABLE_POINTER))
        return found or None

    def _find_signature(self, function: int) -> Signature | None:
        is_unknown = function < 0 or self._is_folded(function)
        return None if is_unknown else self._functions.signature(self.starts[function])

    def _is_folded(self, function: int) -> bool:
        """Whether it may be the code of several functions, which have other types.

        Each leaves its symbol, or else a jump for which gcc writes no DWARF.
        """
        graph = self._graph
        callers = graph.function[self._code.direct_callers(function)]
        is_jump = (
            graph.end[callers] - graph.first[callers] <= _LONGEST_WRAPPER
        ) & ~self.is_described[callers]
        return bool(self._symbols[function].others or is_jump.any())

    def _find_locals(self, function: int) -> list[Local]:
        found = []
        for each in (
            [] if self._is_folded(function) else self._functions.locals(self.starts[function])
        ):
            # gcc gives an empty range to what holds only on the way from the instruction before.
            if each.addresses is None or each.addresses:
                found.append(each)
            elif (start := each.addresses.start) not in self._joins:
                found.append(each._replace(addresses=range(start, start + 1)))
        return found

    @cached_property
    def _joins(self) -> set[int]:
        graph = self._graph
        sites = graph.code.site[graph.host[graph.edge_to]]
        return set(self._memory.contents.address_at(sites).tolist())

    # Registers

    def holds_record(self, row: int, register: int) -> bool:
        """Whether the variables that are in a register all point at records."""
        types = [each.type for each in self.in_register(row, register)]
        return bool(types) and all(map(self.points_at_record, types))

    def points_at_record(self, type_: Type | None) -> bool:
        return isinstance(type_, Pointer) and isinstance(self.target(type_), Composite)

    def parameters(self, function: int) -> Iterator[Local]:
        """Those that it is entered with in a register."""
        first = self._graph.first.item(function)
        for register in self._graph.instruction_set.arguments:
            variables = self.in_register(first, register)
            yield from (
                each for each in variables if each.is_parameter and not each.location.offset
            )

    def in_register(self, row: int, register: int) -> Iterator[Local]:
        function = self._graph.function_at(row)
        variables = self._in_registers(function).get(register, ())
        address = self._address(row) if variables else -1
        for each in variables:
            if each.addresses is not None:
                is_there = address in each.addresses
            elif each.is_parameter:
                is_there = self._graph.definitions(row, register) == (~function,)
            else:
                is_there = self._has_one_value(row, register)
            if is_there:
                yield each

    def _find_in_registers(self, function: int) -> dict[int, list[Local]]:
        found = defaultdict(list)
        for each in self.locals(function):
            if not each.location.in_memory:
                found[each.location.register].append(each)
        return found

    def _has_one_value(self, row: int, register: int) -> bool:
        """A location without addresses may hold only from somewhere in its function."""
        graph, function = self._graph, self._graph.function_at(row)
        first = graph.first.item(function)
        writes = np.flatnonzero(graph.writes[first : graph.end[function]] >> register & 1) + first
        own = [each for each in writes.tolist() if self._code.slot_of(each) is None]
        return len(own) <= 1 and graph.definitions(row, register) == (*(own or [~function]),)

    def _address(self, row: int) -> int:
        """-1 within a copy of outlined code, of which DWARF says nothing."""
        graph = self._graph
        function, host = graph.function_at(row), graph.host.item(row)
        if row and graph.host[row - 1] == host:
            return -1
        start = graph.program.functions.start.item(function)
        address: int = self.starts[function] + graph.code.site.item(host) - start
        return address

    # Frames

    def slot_at(self, row: int, register: int) -> int | None:
        """The offset in the frame from which a row loads a register, or at which it stores it."""
        slot, step = self._code.slot_of(row), self._graph.instruction(row)
        return None if slot is None else slot + step.size * step.moved.index(register)

    def is_push(self, row: int) -> bool:
        """Whether a store only saves registers or makes room, unlike that of variable arguments."""
        step = self._graph.instruction(row)
        is_push = step.rn == self._pointer and step.step and step.listed
        return bool(is_push) and not self._code.ends_frame(row)

    def spilled(self, row: int, slot: int) -> tuple[list[Held], bool]:
        """The stores whose word a slot may hold before a row, and whether it may hold another."""
        graph, size = self._graph, self._memory.word_size
        slots = self._code.slots(graph.function_at(row))
        stores = slots.stores_near(Value(Source.STACK, slot), size)
        rows = graph.slot_definitions(row, tuple(stores))
        found = []
        for store in (each for each in rows if each >= 0):
            step, (nth, rest) = graph.instruction(store), divmod(slot - stores[store], size)
            if step.size == size and not rest and not self.is_push(store):
                found.append((store, step.moved[nth]))
        return found, len(found) < max(len(rows), 1)

    def holds_record_in(self, row: int, slot: int) -> bool:
        """The same for a slot of the frame."""
        types = [type_ for _, type_ in self.at_slot(row, slot)]
        return bool(types) and all(map(self.points_at_record, types))

    def room_under(self, row: int, slot: int) -> int:
        """How far a slot can be from the start of an object that has no name."""
        variables = self._in_frames(self._graph.function_at(row))
        ends = (start + type_.size for start, type_, addresses in variables if not addresses)
        lowest = max((end for end in ends if end <= slot), default=-1 << 32)
        return slot - max(lowest, self._code.stack_address(row, 0).offset)

    def is_exposed(self, function: int, slot: int) -> bool:
        """Whether it takes an address from which a slot of its frame can be reached."""
        return any(start <= slot < end for start, end in self._exposed(function))

    def _find_exposed(self, function: int) -> list[tuple[float, float]]:
        """An address leads as far as the next variable. One just past an array leads into that."""
        graph, code = self._graph, self._code
        taken = [address for row in code.stack_readers(function) for address in self._taken(row)]
        if None in taken or function in code.resumed:
            return [(-inf, inf)]
        variables = self._in_frames(function)
        spans = [(start, type_) for start, type_, addresses in variables if not addresses]
        bounds = [start for start, _ in spans]
        # What alloca gives lies under the frame pointer.
        form = graph.form[graph.first[function] : graph.end[function]]
        restores = (graph.forms.rd[form] == self._pointer) & (graph.forms.rn[form] != self._pointer)
        for row in code.stack_readers(function)[: int(restores.any())]:
            bounds.append(code.stack_address(row, graph.instruction(row).imm).offset)
        # Variable arguments are saved right under those on the stack, and are read from there up.
        saved = len(graph.instruction_set.arguments) * self._memory.word_size
        found: list[tuple[float, float]] = []
        for address in (each for each in taken if each is not None):
            found += (
                (start, start + type_.size)
                for start, type_ in spans
                if 0 <= address - start < type_.size + isinstance(type_, Array)
            )
            later = [each for each in bounds if each > address]
            found.append((address, min([*later, inf if address >= -saved else 0])))
        return found

    def _taken(self, row: int) -> Iterator[int | None]:
        """The addresses that are made of the stack pointer. None is one that is computed."""
        graph, step = self._graph, self._graph.instruction(row)
        added = constant_before(graph, row, step.rn if step.rn != self._pointer else step.rm)
        if step.op != Op.ADD or step.rd >= ZERO or added is None:
            yield None
            return
        offset = self._code.arithmetic.signed((added << step.shift) + step.imm)
        address = self._code.stack_address(row, offset).offset
        # It may be a frame pointer, from which the variables' addresses are made.
        for reader in graph.readers(row, step.rd):
            later = graph.instruction(reader)
            is_base = later.rn == step.rd and later.rm == ZERO
            if later.op in (Op.LOAD, Op.STORE) and is_base and not later.step:
                if step.rd in later.moved and later.op == Op.STORE:
                    yield address
                elif self._code.slot_of(reader) is None:
                    yield address + min(later.imm, 0)
            elif later.op != Op.ADD or graph.flow_at(reader) != Flow.NEXT:
                yield address
            elif later.rd != self._pointer:
                yield address + later.imm

    def at_slot(self, row: int, slot: int) -> Iterator[tuple[int, Type]]:
        for start, type_, addresses in self._in_frames(self._graph.function_at(row)):
            if 0 <= slot - start < type_.size and (
                not addresses or self._address(row) in addresses
            ):
                yield start, type_

    def _find_in_frame(self, function: int) -> list[tuple[int, Type, range | None]]:
        """The offset and the type of each variable, and the addresses at which it is there."""
        graph, code = self._graph, self._code
        bases = {ENTRY_SP: 0}
        if not code.is_shared(function):
            bases[self._pointer] = -code.frames.size.item(function)
        # A frame pointer is set from the stack pointer before anything else is put in it.
        for row in reversed(code.stack_readers(function)):
            if (step := graph.instruction(row)).op == Op.ADD and step.rm == ZERO:
                bases[step.rd] = code.stack_address(row, step.imm).offset
        fixed = (ENTRY_SP, self._pointer)
        return [
            (bases[register] + offset, type_, addresses)
            for type_, (register, offset, in_memory), addresses, _ in self.locals(function)
            if type_ and in_memory and register in (fixed if addresses else bases)
            if register in bases
        ]

    # Static variables

    def at_address(self, address: int) -> Variable | None:
        """Its symbol says where it ends, since the type of an array may give no bound."""
        item = self._memory.item_at(address)
        variable = None if item is None else self._functions.types.last_before(address)
        return variable if variable and self._memory.item_at(variable.address) == item else None
