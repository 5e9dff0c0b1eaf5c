"""Which variable or member a load or a store reaches, by the types that DWARF gives."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from math import ceil, gcd, inf
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import base_registers, constant_before, fold
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import ZERO, Flow, Instruction, Op
from sizer.measure.flow.code import Code
from sizer.measure.flow.memory import REACH
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.value import Source, Value
from sizer.measure.layout.extents import Extent as Symbols
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.types.functions import ENTRY_SP, Functions, Local, Location
from sizer.readers.dwarf.types.records import (
    Array,
    Composite,
    Pointer,
    Scalar,
    Signature,
    Type,
    Variable,
)

# As `Place.offset`, for what is no member.
GLOBAL, LOCAL, POINTED_AT = -1, -2, -3  # the last is whatever a pointer to a pointer leads to
_MAX_STEPS = 300  # for one address; with more, its type is not known
_LONGEST_WRAPPER = 4  # instructions: on ARMv6-M it is a call between a push and a pop
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_VTABLE_POINTER = ("_vptr.", "_vptr$")  # gcc's and clang's name for it, before that of its class


class Place(NamedTuple):
    """Where a pointer is kept."""

    type: Pointer
    offset: int  # in the innermost record; for an array's elements, the array's
    name: str = ""


class Virtual(NamedTuple):
    """A slot in the vtable of any class that derives from `root`, or of any class if that is ""."""

    root: str
    offset: int


Places = frozenset[Place | Virtual | None]  # None stands for a place of another or an unknown type
UNTYPED: Places = frozenset([None])
Held = tuple[int, int]  # a row, and a register before it


class _Wanted(NamedTuple):
    """The word at `offset` from a pointer, plus any multiple of `stride`."""

    is_code: bool  # a pointer to a function, and not one to data
    offset: int = 0
    stride: int = 0

    def moved(self, offset: int, stride: int = 0) -> "_Wanted":
        return _Wanted(self.is_code, self.offset + offset, gcd(self.stride, stride))


class Copy(NamedTuple):
    """What some definitions leave in a register, plus a constant."""

    definitions: tuple[int, ...]
    register: int
    offset: int


class _View(NamedTuple):
    """Before a row, a variable equals some value plus an offset, or lies at that address."""

    row: int
    type: Pointer
    offset: int
    in_memory: bool


def copied_from(graph: FlowGraph, row: int, register: int) -> Copy:
    offset, seen = 0, set()
    while len(found := graph.definitions(row, register)) == 1 and found[0] >= 0:
        step = graph.instruction(row := found[0])
        is_copy = (step.op, step.rd, step.rm) == (Op.ADD, register, ZERO) and step.rn < ZERO
        if not is_copy or row in seen:
            break
        register, offset = step.rn, offset + step.imm
        seen.add(row)
    return Copy(found, register, offset)


class Typed:
    """Functions are by their number. Without DWARF, nothing about one is known."""

    def __init__(self, code: Code, entries: Entries, symbols: list[Symbols]) -> None:
        functions = Functions(code.memory.contents.elf, entries, code.graph.code_bit)
        self._code, self._graph, self._memory = code, code.graph, code.memory
        self._functions, self.target, self._symbols = functions, functions.types.target, symbols
        self._pointer = code.graph.instruction_set.stack_pointer
        self._solver, self._bases = Solver(), base_registers(code.graph)
        self._starts = code.memory.contents.address_at(code.graph.program.functions.start).tolist()
        self.is_described = np.array([functions.describes(each) for each in self._starts], bool)
        self.signature, self._locals = cache(self._find_signature), cache(self._find_locals)
        self._in_frames = cache(self._find_in_frame)
        self._in_registers = cache(self._find_in_registers)
        self._exposed, self._views = cache(self._find_exposed), cache(self._find_views)

    def accessed(self, row: int, register: int) -> Places:
        """The function pointers that a row may load into a register, or store from it."""
        return self._solver.ask(self._accessed, row, register, True)

    def at_address(self, address: int) -> Places:
        """The same for a word of data. It is empty if that is out of line with a pointer there."""
        found, variable = self._in_memory(_Wanted(True, address)), self._variable(address)
        if None in found and variable and (excess := address % self._memory.word_size):
            offset = address - excess - variable.address
            return frozenset() if any(self._leaves(variable.type, offset, 0, GLOBAL, "")) else found
        return found

    def holders(self, row: int, register: int) -> Places:
        """The function pointers among the variables that are in a register before a row."""
        types = (each.type for each in self._in_register(row, register) if not each.location.offset)
        return self.as_locals(types) - UNTYPED

    def offset_from_void(self, row: int, register: int) -> int | None:
        """Where a row stores a register, if that is through a `void *` that it has just loaded."""
        graph, step = self._graph, self._graph.instruction(row)
        if step.rm != ZERO or step.rn >= ZERO or self.holds_record(row, step.rn):
            return None
        for each in graph.definitions(row, step.rn):
            is_load = each >= 0 and graph.instruction(each).op == Op.LOAD
            if not is_load or graph.instruction(each).rd != step.rn or fold(graph, each):
                return None
            if self._solver.ask(self._accessed, each, step.rn, False) != UNTYPED:
                return None
        return step.imm + step.size * step.moved.index(register)

    def holds_record(self, row: int, register: int) -> bool:
        """Whether the variables that are in a register all point at records."""
        types = [each.type for each in self._in_register(row, register)]
        return bool(types) and all(map(self.points_at_record, types))

    def holds_record_in(self, row: int, slot: int) -> bool:
        """The same for a slot of the frame."""
        types = [type_ for _, type_ in self._at_slot(row, slot)]
        return bool(types) and all(map(self.points_at_record, types))

    def points_at_record(self, type_: Type | None) -> bool:
        return isinstance(type_, Pointer) and isinstance(self.target(type_), Composite)

    def as_locals(self, types: Iterable[Type | None]) -> Places:
        return frozenset(
            Place(each, LOCAL) if isinstance(each, Pointer) and self._is(each, True) else None
            for each in types
        )

    def in_frame(self, row: int, slot: int) -> Places:
        """What DWARF has in a word of the frame. It is empty if no variable ever lies there."""
        return self._in_frame(row, _Wanted(True, slot))

    def room_under(self, row: int, slot: int) -> int:
        """How far a slot can be from the start of an object that has no name."""
        variables = self._in_frames(self._graph.function_at(row))
        ends = (start + type_.size for start, type_, addresses in variables if not addresses)
        lowest = max((end for end in ends if end <= slot), default=-1 << 32)
        return slot - max(lowest, self._code.stack_address(row, 0).offset)

    def result(self, function: int) -> Type | None:
        signature = self.signature(function)
        return signature.result if signature else None

    def result_registers(self, function: int) -> range:
        registers, signature = self._graph.instruction_set.arguments[:2], self.signature(function)
        if signature is None:
            return registers
        size = signature.result.size if signature.result else 0
        return registers[: ceil(size / self._memory.word_size)]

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
        located = {each.location.register for each in self._parameters(function)}
        return register not in declared and located == declared

    def takes_words(self, signature: Signature) -> bool:
        """Whether its nth parameter is passed in the nth register."""
        is_word = (
            isinstance(each, Scalar) and each.size <= self._memory.word_size and not each.is_float
            for each in signature.parameters
        )
        return all(is_word) and not isinstance(signature.result, Composite)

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

    def spilled(self, row: int, slot: int) -> tuple[list[Held], bool]:
        """The stores whose word a slot may hold before a row, and whether it may hold another."""
        graph, size = self._graph, self._memory.word_size
        slots = self._code.slots(graph.function_at(row))
        stores = dict(slots.stores_near(Value(Source.STACK, slot), size))
        rows = graph.slot_definitions(row, list(stores))
        found = []
        for store in (each for each in rows if each >= 0):
            step, (nth, rest) = graph.instruction(store), divmod(slot - stores[store], size)
            if step.size == size and not rest and not self.is_push(store):
                found.append((store, step.moved[nth]))
        return found, len(found) < max(len(rows), 1)

    def is_push(self, row: int) -> bool:
        """Whether a store only saves registers or makes room, unlike that of variable arguments."""
        step = self._graph.instruction(row)
        is_push = step.rn == self._pointer and step.step and step.listed
        return bool(is_push) and not self._code.ends_frame(row)

    def slot_at(self, row: int, register: int) -> int | None:
        """The offset in the frame from which a row loads a register, or at which it stores it."""
        slot, step = self._code.slot_of(row), self._graph.instruction(row)
        return None if slot is None else slot + step.size * step.moved.index(register)

    # What a register points at

    def _accessed(self, row: int, register: int, is_code: bool) -> Places:
        step = self._graph.instruction(row)
        if step.size != self._memory.word_size:
            return UNTYPED
        return self._sum(row, step, _Wanted(is_code, step.size * step.moved.index(register)))

    def _sum(self, row: int, step: Instruction, wanted: _Wanted) -> Places:
        wanted = wanted.moved(step.imm)
        if step.rm == ZERO:
            return self._through(row, step.rn, wanted)
        is_sum = step.op != Op.SUBTRACT
        orders = [(step.rn, step.rm, (1 if is_sum else -1) << step.shift)]
        orders += [(step.rm, step.rn, 1)] if is_sum and not step.shift else []
        for base, other, factor in orders:
            if index := self._code.scaled(row, other, factor):
                return self._through(row, base, wanted.moved(0, index.stride))
        for base, other, factor in orders:
            added = constant_before(self._graph, row, other)
            if added is not None and abs(added := self._code.arithmetic.signed(added)) < REACH:
                return self._through(row, base, wanted.moved(added * factor))
        return UNTYPED

    def _through(self, row: int, register: int, wanted: _Wanted) -> Places:
        if register == ZERO or register in self._bases:
            return self._in_memory(wanted.moved(self._bases.get(register, 0)))
        if register > ZERO or self._solver.steps > _MAX_STEPS:
            return UNTYPED
        if register == self._pointer:
            slot = wanted.moved(self._code.stack_address(row, 0).offset)
            return self._in_frame(row, slot) or UNTYPED
        if named := self._through_variables(row, register, wanted):
            return named
        definitions = self._graph.definitions(row, register)
        each_found = (
            self._solver.ask(self._defined, each, register, wanted) for each in definitions
        )
        found = frozenset().union(*each_found) if definitions else UNTYPED
        if None not in found:
            return found
        copy = copied_from(self._graph, row, register)
        views = (
            (each, wanted.moved(copy.offset - each.offset))
            for each in self._views_of(row, copy)
            if not each.in_memory
        )
        return found - UNTYPED | self._seen(row, copy, views)

    def _through_variables(self, row: int, register: int, wanted: _Wanted) -> Places:
        """All the variables in a register point into one object. Empty if none tells anything."""
        found: set[Place | Virtual | None] = set()
        is_other = False
        for pointer, (_, offset, _), *_ in self._in_register(row, register):
            found |= self._pointed_at(pointer, wanted.moved(-offset))
            target = self.target(pointer) if isinstance(pointer, Pointer) else None
            is_other |= isinstance(target, Composite) and 0 <= wanted.offset - offset < target.size
        return frozenset(found - UNTYPED) or (UNTYPED if is_other else frozenset())

    def _seen(self, row: int, copy: Copy, views: Iterable[tuple[_View, _Wanted]]) -> Places:
        """By the types that a value has earlier or later on the same way through the code.

        On another way, a `void *` may point at something else.
        """
        ends = [each + 1 for each in copy.definitions if each >= 0]
        found: Places = frozenset()
        for view, wanted in views:
            places = self._pointed_at(view.type, wanted) - UNTYPED - found
            orders = ((row, view.row), (view.row, row))
            if places and any(a == b or self._graph.slot_readers(a, [b], ends) for a, b in orders):
                found |= places
        return found or UNTYPED

    def _views_of(self, row: int, copy: Copy) -> list[_View]:
        return self._views(self._graph.function_at(row)).get(copy[:2], [])

    def _find_views(self, function: int) -> dict[tuple[tuple[int, ...], int], list[_View]]:
        """Its variables that point at records, and the parameters of its callees that do."""
        graph, code = self._graph, self._code
        first, end = graph.first.item(function), graph.end.item(function)
        shift = graph.program.functions.start.item(function) - self._starts[function]
        sites = graph.code.site[graph.host[first:end]]
        # The range of a variable in a register that a call spoils may start within that call.
        held = [
            (first + int(sites.searchsorted(each.addresses.start + shift)), each)
            for each in self._locals(function)
            if each.addresses and sites[-1] >= each.addresses.start + shift >= sites[0]
        ]
        calls = first + np.flatnonzero(np.isin(graph.flow[first:end], (Flow.CALL, Flow.JUMP)))
        for call in calls.tolist():
            callee = self.callee(call)
            for each in self._parameters(callee) if callee is not None else ():
                register = each.location.register + code.window(call)
                held.append((call, each._replace(location=Location(register))))
        found = defaultdict(list)
        for row, (type_, (register, offset, in_memory), *_) in held:
            is_own = 0 <= register < ZERO and register != self._pointer
            if is_own and isinstance(type_, Pointer) and isinstance(self.target(type_), Composite):
                copy = copied_from(graph, row, register)
                found[copy[:2]].append(_View(row, type_, copy.offset + offset, in_memory))
        return found

    def _parameters(self, function: int) -> Iterator[Local]:
        """Those that it is entered with in a register."""
        first = self._graph.first.item(function)
        for register in self._graph.instruction_set.arguments:
            variables = self._in_register(first, register)
            yield from (
                each for each in variables if each.is_parameter and not each.location.offset
            )

    def _defined(self, row: int, register: int, wanted: _Wanted) -> Places:
        graph, code = self._graph, self._code
        if row < 0:
            named = self._through_variables(graph.first.item(~row), register, wanted)
            if named or self.is_open(~row):
                return named or UNTYPED
            return self._through_each(self.passed(~row, register), wanted)
        if graph.goes_on[row] and (named := self._through_variables(row + 1, register, wanted)):
            return named
        step = graph.instruction(row)
        if graph.flow_at(row) != Flow.NEXT:
            callee = self.callee(row)
            if callee is None or register != code.argument_register(row, 0):
                return UNTYPED
            return self._pointed_at(self.result(callee), wanted)
        if step.step and register == step.rn:
            return self._through(row, register, self._stepped(row, wanted, step.step))
        if register == step.rd and (constants := fold(graph, row)):
            addresses = (each.value for each in constants if each.value or wanted.stride)
            return frozenset().union(*(self._in_memory(wanted.moved(each)) for each in addresses))
        if step.op == Op.LOAD and register in step.moved:
            return self._through_loaded(row, register, wanted)
        if step.op == Op.ADD and step.rm == ZERO:
            return self._through(row, step.rn, self._stepped(row, wanted, step.imm))
        if step.op in (Op.ADD, Op.SUBTRACT) and not code.feeds_itself(row):
            return self._sum(row, step, wanted)
        if step.op == Op.MULTIPLY and (index := code.scaled(row, register, after=True)):
            return self._through(row, step.ra, wanted.moved(0, index.stride))
        return UNTYPED

    def _stepped(self, row: int, wanted: _Wanted, step: int) -> _Wanted:
        is_in_loop = step and self._code.feeds_itself(row)
        return wanted.moved(0, step) if is_in_loop else wanted.moved(step)

    def _through_each(self, held: list[Held], wanted: _Wanted) -> Places:
        found: Places = frozenset()
        for row, register in held:
            found |= self._through(row, register, wanted)
            if None in found:
                break
        return found

    def _through_loaded(self, row: int, register: int, wanted: _Wanted) -> Places:
        found: set[Place | Virtual | None] = set()
        for place in self._solver.ask(self._accessed, row, register, False):
            if not isinstance(place, Place):
                found.add(None)
            elif place.name.startswith(_VTABLE_POINTER):
                is_slot = wanted.is_code and not wanted.stride and wanted.offset >= 0
                found.add(Virtual(_class_of(place.name), wanted.offset) if is_slot else None)
            else:
                found |= self._pointed_at(place.type, wanted)
        function, slot = self._graph.function_at(row), self.slot_at(row, register)
        step = self._graph.instruction(row)
        if None in found and slot is None and step.rm == ZERO and step.rn < ZERO:
            # gcc locates a variable at the member that it was copied from.
            copy = copied_from(self._graph, row, step.rn)
            at = copy.offset + step.imm + step.size * step.moved.index(register)
            views = (
                each for each in self._views_of(row, copy) if each.in_memory and each.offset == at
            )
            return frozenset(found - UNTYPED) | self._seen(
                row, copy, ((each, wanted) for each in views)
            )
        if None in found and slot is not None and not self.is_exposed(function, slot):
            stores, has_others = self.spilled(row, slot)
            return UNTYPED if has_others else self._through_each(stores, wanted)
        return frozenset(found)

    def is_exposed(self, function: int, slot: int) -> bool:
        """Whether it takes an address from which a slot of its frame can be reached."""
        return any(start <= slot < end for start, end in self._exposed(function))

    def _find_exposed(self, function: int) -> list[tuple[float, float]]:
        """An address leads as far as the next variable. One just past an array leads into that."""
        graph, code = self._graph, self._code
        taken = [address for row in code.stack_readers(function) for address in self._taken(row)]
        if None in taken:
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

    # Types

    def _pointed_at(self, pointer: Type | None, wanted: _Wanted) -> Places:
        target = self.target(pointer) if isinstance(pointer, Pointer) else None
        if target is None or isinstance(target, Signature):
            return UNTYPED
        return self._within(target, wanted, POINTED_AT)

    def _within(self, type_: Type, wanted: _Wanted, kind: int) -> Places:
        """Of a union's members, those of the wanted sort stand for the others."""
        _, offset, stride = wanted
        if stride and type_.size and stride % type_.size == 0 and kind == POINTED_AT:
            offset, stride = offset % type_.size, 0
        leaves = self._leaves(type_, offset, stride, kind, "")
        found = frozenset(each for each in leaves if self._is(each.type, wanted.is_code))
        return found or UNTYPED

    def _is(self, pointer: Pointer, is_code: bool) -> bool:
        target = self.target(pointer)
        return target is not None and isinstance(target, Signature) == is_code

    def _leaves(
        self, type_: Type | None, offset: int, stride: int, own: int, name: str
    ) -> Iterator[Place]:
        """An index may reach any array, since compilers fold an array's offset into it."""
        if isinstance(type_, Pointer) and not (offset or stride):
            yield Place(type_, own, name)
        elif isinstance(type_, Array) and (size := type_.element.size):
            if stride or 0 <= offset < (type_.size or offset + 1):
                inner = stride if stride % size else 0
                yield from self._leaves(type_.element, offset % size, inner, own, name)
        elif isinstance(type_, Composite):
            members = [
                *type_.members,
                *(each.members[0] for each in type_.variants if each.members),
            ]
            for member in members:
                if stride or 0 <= offset - member.offset < (member.size or 1 << 16):
                    # With a virtual base, a class's vtable also holds the methods of others.
                    is_hidden = not type_.is_complete and member.name.startswith(_VTABLE_POINTER)
                    yield from self._leaves(
                        member.type,
                        offset - member.offset,
                        stride,
                        member.offset - member.base_offset,
                        _VTABLE_POINTER[0] if is_hidden else member.name,
                    )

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
            found.update(_class_of(each) for each in names if each.startswith(_VTABLE_POINTER))
        return found or None

    # Variables

    def _in_memory(self, wanted: _Wanted) -> Places:
        memory, address = self._memory, wanted.offset & self._memory.mask
        variable = self._variable(address)
        if variable is None:
            return UNTYPED
        start, type_ = variable.address, variable.type
        # A constant of the index may be folded into the address, which then lies before its table.
        if wanted.stride and not memory.may_mean_later_table(
            Value(Source.NUMBER, address, wanted.stride)
        ):
            type_ = type_ if isinstance(type_, Array) else Array(type_, 0)
        elif wanted.stride and memory.unreferenced_after(address):
            return UNTYPED
        return self._within(type_, wanted._replace(offset=address - start), GLOBAL)

    def _variable(self, address: int) -> Variable | None:
        """Its symbol says where it ends, since the type of an array may give no bound."""
        item = self._memory.item_at(address)
        variable = None if item is None else self._functions.types.last_before(address)
        return variable if variable and self._memory.item_at(variable.address) == item else None

    def _find_signature(self, function: int) -> Signature | None:
        is_unknown = function < 0 or self._is_folded(function)
        return None if is_unknown else self._functions.signature(self._starts[function])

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
            [] if self._is_folded(function) else self._functions.locals(self._starts[function])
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

    def _address(self, row: int) -> int:
        """-1 within a copy of outlined code, of which DWARF says nothing."""
        graph = self._graph
        function, host = graph.function_at(row), graph.host.item(row)
        if row and graph.host[row - 1] == host:
            return -1
        start = graph.program.functions.start.item(function)
        address: int = self._starts[function] + graph.code.site.item(host) - start
        return address

    def _in_register(self, row: int, register: int) -> Iterator[Local]:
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
        for each in self._locals(function):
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

    def _in_frame(self, row: int, wanted: _Wanted) -> Places:
        """Variables of different blocks may share a place, and then it may be any of them."""
        variables = self._at_slot(row, wanted.offset)
        found = (self._within(type_, wanted.moved(-start), LOCAL) for start, type_ in variables)
        return frozenset().union(*found)

    def _at_slot(self, row: int, slot: int) -> Iterator[tuple[int, Type]]:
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
            for type_, (register, offset, in_memory), addresses, _ in self._locals(function)
            if type_ and in_memory and register in (fixed if addresses else bases)
            if register in bases
        ]


def _class_of(vtable_pointer: str) -> str:
    return vtable_pointer[len(_VTABLE_POINTER[0]) :].partition("<")[0]
