"""Which variable or member a load or a store reaches, by the types that DWARF gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import base_registers, constant_before, fold
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import ZERO, Flow, Instruction, Op
from sizer.measure.calls.variables import VTABLE_POINTER, Held, Variables, class_of
from sizer.measure.flow.code import Code
from sizer.measure.flow.memory import REACH
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.value import Source, Value
from sizer.readers.dwarf.types.functions import Location
from sizer.readers.dwarf.types.records import (
    Array,
    Composite,
    Member,
    Pointer,
    Signature,
    Type,
)

# As `Place.offset`, for what is no member.
GLOBAL, LOCAL, POINTED_AT = -1, -2, -3  # the last is whatever a pointer to a pointer leads to
_MAX_STEPS = 300  # for one address; with more, its type is not known


class Place(NamedTuple):
    """Where a pointer is kept."""

    type: Pointer
    offset: int  # in the innermost record; for an array's elements, the array's
    name: str = ""
    record: Composite | None = None


class Virtual(NamedTuple):
    """A slot in the vtable of any class that derives from `root`, or of any class if that is ""."""

    root: str
    offset: int


Places = frozenset[Place | Virtual | None]  # None stands for a place of another or an unknown type
UNTYPED: Places = frozenset([None])
_Own = tuple[int, str, Composite | None]  # a `Place` but for its type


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


class Pointees:
    """Follows a register back until a variable's type says what it points at."""

    def __init__(self, code: Code, variables: Variables) -> None:
        self._code, self._graph, self._memory = code, code.graph, code.memory
        self._variables, self._target = variables, variables.target
        self._pointer = code.graph.instruction_set.stack_pointer
        self._solver, self._bases = Solver(), base_registers(code.graph)
        self._views = cache(self._find_views)

    def accessed(self, row: int, register: int) -> Places:
        """The function pointers that a row may load into a register, or store from it."""
        return self._solver.ask(self._accessed, row, register, True)

    def at_address(self, address: int) -> Places:
        """The same for a word of data. It is empty if that is out of line with a pointer there."""
        found = self._in_memory(_Wanted(True, address))
        variable = self._variables.at_address(address)
        if None in found and variable and (excess := address % self._memory.word_size):
            offset = address - excess - variable.address
            is_beside = any(self._leaves(variable.type, offset, 0, (GLOBAL, "", None)))
            return frozenset() if is_beside else found
        return found

    def holders(self, row: int, register: int) -> Places:
        """The function pointers among the variables that are in a register before a row."""
        variables = self._variables.in_register(row, register)
        types = (each.type for each in variables if not each.location.offset)
        return self.as_locals(types) - UNTYPED

    def offset_from_void(self, row: int, register: int) -> int | None:
        """Where a row stores a register, if that is through a `void *` that it has just loaded."""
        graph, step = self._graph, self._graph.instruction(row)
        if step.rm != ZERO or step.rn >= ZERO or self._variables.holds_record(row, step.rn):
            return None
        for each in graph.definitions(row, step.rn):
            is_load = each >= 0 and graph.instruction(each).op == Op.LOAD
            if not is_load or graph.instruction(each).rd != step.rn or fold(graph, each):
                return None
            if self._solver.ask(self._accessed, each, step.rn, False) != UNTYPED:
                return None
        return step.imm + step.size * step.moved.index(register)

    def as_locals(self, types: Iterable[Type | None]) -> Places:
        return frozenset(
            Place(each, LOCAL) if isinstance(each, Pointer) and self._is(each, True) else None
            for each in types
        )

    def in_frame(self, row: int, slot: int) -> Places:
        """What DWARF has in a word of the frame. It is empty if no variable ever lies there."""
        return self._in_frame(row, _Wanted(True, slot))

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
        return self._plus_unknown(row, [base for base, _, _ in orders], wanted)

    def _plus_unknown(self, row: int, bases: list[int], wanted: _Wanted) -> Places:
        """One of these registers is the pointer, and nothing is known of what is added to it."""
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
        for pointer, (_, offset, _), *_ in self._variables.in_register(row, register):
            found |= self._pointed_at(pointer, wanted.moved(-offset))
            target = self._target(pointer) if isinstance(pointer, Pointer) else None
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
        shift = graph.program.functions.start.item(function) - self._variables.starts[function]
        sites = graph.code.site[graph.host[first:end]]
        # The range of a variable in a register that a call spoils may start within that call.
        held = [
            (first + int(sites.searchsorted(each.addresses.start + shift)), each)
            for each in self._variables.locals(function)
            if each.addresses and sites[-1] >= each.addresses.start + shift >= sites[0]
        ]
        calls = first + np.flatnonzero(np.isin(graph.flow[first:end], (Flow.CALL, Flow.JUMP)))
        for call in calls.tolist():
            callee = self._variables.callee(call)
            for each in self._variables.parameters(callee) if callee is not None else ():
                register = each.location.register + code.window(call)
                held.append((call, each._replace(location=Location(register))))
        found = defaultdict(list)
        for row, (type_, (register, offset, in_memory), *_) in held:
            is_own = 0 <= register < ZERO and register != self._pointer
            if is_own and isinstance(type_, Pointer) and isinstance(self._target(type_), Composite):
                copy = copied_from(graph, row, register)
                found[copy[:2]].append(_View(row, type_, copy.offset + offset, in_memory))
        return found

    def _defined(self, row: int, register: int, wanted: _Wanted) -> Places:
        graph, code = self._graph, self._code
        if row < 0:
            named = self._through_variables(graph.first.item(~row), register, wanted)
            return named or self._from_callers(~row, register, wanted)
        if graph.goes_on[row] and (named := self._through_variables(row + 1, register, wanted)):
            return named
        step = graph.instruction(row)
        if graph.flow_at(row) != Flow.NEXT:
            callee = self._variables.callee(row)
            if callee is None or register != code.argument_register(row, 0):
                return UNTYPED
            return self._pointed_at(self._variables.result(callee), wanted)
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

    def _from_callers(self, function: int, register: int, wanted: _Wanted) -> Places:
        if self._variables.is_open(function):
            return UNTYPED
        return self._through_each(self._variables.passed(function, register), wanted)

    def _stepped(self, row: int, wanted: _Wanted, step: int) -> _Wanted:
        if not (step and self._code.feeds_itself(row)):
            return wanted.moved(step)
        # A loop may step first and then reach back, and not to what lies before its table.
        return wanted.moved(step if wanted.offset < 0 < step else 0, step)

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
            elif place.name.startswith(VTABLE_POINTER):
                is_slot = wanted.is_code and not wanted.stride and wanted.offset >= 0
                found.add(Virtual(class_of(place.name), wanted.offset) if is_slot else None)
            else:
                found |= self._pointed_at(place.type, wanted)
        function, slot = self._graph.function_at(row), self._variables.slot_at(row, register)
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
        if None in found and slot is not None and not self._variables.is_exposed(function, slot):
            stores, has_others = self._variables.spilled(row, slot)
            return UNTYPED if has_others else self._through_each(stores, wanted)
        return frozenset(found)

    # Types

    def _pointed_at(self, pointer: Type | None, wanted: _Wanted) -> Places:
        target = self._target(pointer) if isinstance(pointer, Pointer) else None
        if target is None or isinstance(target, Signature):
            return UNTYPED
        return self._within(target, wanted, POINTED_AT)

    def _within(self, type_: Type, wanted: _Wanted, kind: int) -> Places:
        """Of a union's members, those of the wanted sort stand for the others."""
        _, offset, stride = wanted
        if stride and type_.size and stride % type_.size == 0 and kind == POINTED_AT:
            offset, stride = offset % type_.size, 0
        leaves = self._leaves(type_, offset, stride, (kind, "", None))
        found = frozenset(each for each in leaves if self._is(each.type, wanted.is_code))
        return found or UNTYPED

    def _is(self, pointer: Pointer, is_code: bool) -> bool:
        target = self._target(pointer)
        return target is not None and isinstance(target, Signature) == is_code

    def _leaves(self, type_: Type | None, offset: int, stride: int, own: _Own) -> Iterator[Place]:
        """An index may reach any array, since compilers fold an array's offset into it."""
        if isinstance(type_, Pointer) and not (offset or stride):
            yield Place(type_, *own)
        elif isinstance(type_, Array) and (size := type_.element.size):
            if stride or 0 <= offset < (type_.size or offset + 1):
                inner = stride if stride % size else 0
                yield from self._leaves(type_.element, offset % size, inner, own)
        elif isinstance(type_, Composite):
            for member, place in _members_of(type_):
                if stride or 0 <= offset - member.offset < (member.size or 1 << 16):
                    yield from self._leaves(member.type, offset - member.offset, stride, place)

    # Variables

    def _in_memory(self, wanted: _Wanted) -> Places:
        memory, address = self._memory, wanted.offset & self._memory.mask
        variable = self._variables.at_address(address)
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

    def _in_frame(self, row: int, wanted: _Wanted) -> Places:
        """Variables of different blocks may share a place, and then it may be any of them."""
        variables = self._variables.at_slot(row, wanted.offset)
        found = (self._within(type_, wanted.moved(-start), LOCAL) for start, type_ in variables)
        return frozenset().union(*found)


class Copied(Pointees):
    """The function pointers that memcpy, or a loop that does the same, moves as plain bytes.

    Such a copy covers the whole object that it starts at, whichever caller has passed that.
    """

    def __init__(self, typed: Pointees) -> None:
        super().__init__(typed._code, typed._variables)
        self._typed, self._views = typed, typed._views
        self._followed: set[tuple[int, int]] = set()  # each a function, and a register on entry
        self._pending: list[Held] = []

    def among(self, accesses: Iterable[int], arguments: Iterable[Held]) -> set[Place]:
        """Those that these loads or stores reach, and copies from or to these arguments on."""
        found: set[Place | Virtual | None] = set()
        for row in accesses:
            found |= self._sum(row, self._graph.instruction(row), _Wanted(True))
        self._pending += arguments
        while self._pending:
            found |= self._through(*self._pending.pop(), _Wanted(True, stride=1))
        return {each for each in found if isinstance(each, Place)}

    def _accessed(self, row: int, register: int, is_code: bool) -> Places:
        return self._typed._solver.ask(self._typed._accessed, row, register, is_code)

    def _is_bulk(self, wanted: _Wanted) -> bool:
        return 0 < wanted.stride <= self._memory.word_size

    def _plus_unknown(self, row: int, bases: list[int], wanted: _Wanted) -> Places:
        return UNTYPED.union(*(self._through(row, base, wanted.moved(0, 1)) for base in bases))

    def _from_callers(self, function: int, register: int, wanted: _Wanted) -> Places:
        if not self._is_bulk(wanted):
            return super()._from_callers(function, register, wanted)
        if (function, register) not in self._followed:
            self._followed.add((function, register))
            calls = self._code.direct_callers(function)
            self._pending += ((row, register + self._code.window(row)) for row in calls)
        return frozenset()

    def _through_each(self, held: list[Held], wanted: _Wanted) -> Places:
        return frozenset().union(*(self._through(*each, wanted) for each in held))

    def _within(self, type_: Type, wanted: _Wanted, kind: int) -> Places:
        if not self._is_bulk(wanted):
            return super()._within(type_, wanted, kind)
        pointers = _pointers_from(type_, wanted.offset, (kind, "", None))
        return frozenset(each for each in pointers if self._is(each.type, True)) or UNTYPED


def _pointers_from(type_: Type | None, offset: int, own: _Own) -> Iterator[Place]:
    """Those in the largest part of an object that starts at an offset."""
    if isinstance(type_, Pointer) and not offset:
        yield Place(type_, *own)
    elif isinstance(type_, Array) and type_.element.size:
        yield from _pointers_from(type_.element, offset % type_.element.size, own)
    elif isinstance(type_, Composite):
        for member, place in _members_of(type_):
            if not offset or 0 <= offset - member.offset < member.size:
                yield from _pointers_from(member.type, offset and offset - member.offset, place)


@lru_cache(maxsize=1024)
def _members_of(record: Composite) -> list[tuple[Member, _Own]]:
    found: list[tuple[Member, _Own]] = []
    for member in (*record.members, *(each.members[0] for each in record.variants if each.members)):
        # With a virtual base, a class's vtable also holds the methods of others.
        is_hidden = not record.is_complete and member.name.startswith(VTABLE_POINTER)
        name = VTABLE_POINTER[0] if is_hidden else member.name
        found.append((member, (member.offset - member.base_offset, name, record)))
    return found
