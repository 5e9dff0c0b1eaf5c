"""What a call through a pointer of C or C++ can lead to, by the member that the pointer is in.

This is multi-layer type analysis (Lu and Hu, CCS 2019). All the members of one type at one offset
count as one cell. Each initial value and each store puts functions into a cell, or copies those of
another. What goes to a place of another or an unknown type is in every cell.

A member that is copied to as plain bytes, by memcpy or by a loop, may get any function of its type.
DWARF shows no casts, so a record that holds functions and that no call goes through is taken to be
read as another.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import fold
from sizer.arch.instructions import PC, ZERO, Flow, Op
from sizer.measure.calls.places import (
    LOCAL,
    POINTED_AT,
    UNTYPED,
    Copied,
    Place,
    Places,
    Pointees,
    Virtual,
)
from sizer.measure.calls.taken import Taken
from sizer.measure.calls.variables import Held, Variables
from sizer.measure.flow.code import Routine
from sizer.measure.flow.memory import Extent
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.uses import Uses
from sizer.measure.flow.value import Source, Value
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.types.records import Pointer, Signature

_ANY_OFFSET = 1 << 32
_OWN_TYPE = -4  # as an offset: a variable of a function's own type may have got it in any way
_ANY_NAME = "*"  # of a member, in a record that is read as another
_MIN_SHARE = 0.02  # of the calls that are not followed, those in code with DWARF
_CALLS = (Flow.CALL, Flow.CALL_REGISTER)


class _Cell(NamedTuple):
    """Without a signature it is of no known type, and `offset` is the most that it can be."""

    signature: Signature | None
    offset: int
    name: str = ""

    def may_reach(self, read: "_Cell") -> bool:
        """Whether what is put here may be read there."""
        if self.offset == _OWN_TYPE:
            return read.offset == LOCAL and self.signature in (None, read.signature)
        if self.signature is None or read.signature is None:
            return read.offset <= self.offset
        is_cast = self.name == _ANY_NAME
        if self.signature.spelling == read.signature.spelling:
            is_any = self.offset == POINTED_AT or read.offset in (POINTED_AT, LOCAL)
            return is_any or is_cast or self.offset == read.offset
        # C imitates inheritance with records that start alike, but for the type of `self`.
        is_alike = len(self.signature.parameters) == len(read.signature.parameters)
        return is_alike and 0 <= self.offset == read.offset and (is_cast or self.name == read.name)

    def may_be_copy_of(self, member: "_Cell") -> bool:
        """Whether it lies in an object without a name that can be a copy of a member's record."""
        return self.signature is None and 0 <= member.offset <= self.offset < _ANY_OFFSET


class _Argument(NamedTuple):
    """What a call through a pointer passes, if a callee's DWARF does not say what it gets."""

    call: int
    register: int


_ANYWHERE = _Cell(None, _ANY_OFFSET)
_IN_ROM = _Cell(None, _ANY_OFFSET - 1)  # it may keep a copy of any record
_Origin = int | _Cell | Virtual | _Argument  # a pointer itself, or where it is loaded from
_Origins = frozenset[_Origin]
_Put = tuple[list[_Cell], _Origins]
_UNKNOWN: _Origins = frozenset([_ANYWHERE])


class Members:
    """`nodes` has the node of each pointer that has escaped. One in ROM is negative."""

    def __init__(self, uses: Uses, taken: Taken, entries: Entries, nodes: dict[int, int]) -> None:
        self._uses, self._nodes, self._vtables = uses, nodes, taken.class_vtables
        self._variables = Variables(uses.code, entries, taken.symbols)
        self._pointees = Pointees(uses.code, self._variables)
        self._code, self._graph, self._memory = uses.code, uses.code.graph, uses.code.memory
        self._signatures = dict[str, Signature]()
        self._records = defaultdict[_Cell, set[tuple[str, int]]](set)  # each by its name and size
        # A register's origins must be final before a cell's contents are worked out from them.
        self._solver, self._cells = Solver(), Solver()
        self._constants = {
            (row, register): pointer
            for pointer in nodes
            for _, row, register in uses.origins(pointer, pointer + 1)
        }
        self._read = cache(self._find_read)
        self._roots = cache(lambda vtable: self._variables.roots(self._vtables[vtable]))

    def is_worth_asking(self, rows: list[int]) -> bool:
        """An answer takes a look at every store, which a few calls among a blob's do not repay."""
        is_described = self._variables.is_described[self._graph.function[rows]]
        return bool(is_described.mean() >= _MIN_SHARE)

    def called(self, row: int) -> frozenset[int] | None:
        """The escaped nodes that a row may call, or None if that may be any."""
        origins = self._called(row)
        if _ANYWHERE in origins:
            return None
        return frozenset(self._nodes[pointer] for pointer in self._contents_of_all(origins))

    def only_in_members(self) -> set[int]:
        """The nodes that only a call through a member or a vtable can run."""
        kept = {pointer for slot in self._in_vtables.values() for _, pointer in slot}
        loose: set[_Origin] = set()
        for cell, origins in self._written.items():
            if cell.signature and cell.offset >= 0:
                kept.update(each for each in origins if isinstance(each, int))
            elif cell.offset not in (LOCAL, _OWN_TYPE):
                loose |= self._contents_of_all(origins)
        return {self._nodes[pointer] for pointer in kept - loose}

    def _called(self, row: int) -> _Origins:
        step = self._graph.instruction(row)
        if not self._variables.is_described[self._graph.function_at(row)]:
            return _UNKNOWN
        if step.op == Op.LOAD:
            return self._solver.ask(self._defined, row, PC)
        return self._before(row, step.rn) if step.op == Op.ADD and step.rm == ZERO else _UNKNOWN

    # What a cell holds

    def _contents(self, origin: _Origin) -> frozenset[int]:
        if isinstance(origin, int):
            return frozenset([origin])
        if isinstance(origin, Virtual):
            return self._methods(origin)
        if isinstance(origin, _Cell):
            return self._contents_of_all(self._read(origin))
        call, register = origin
        callees = (self._nodes[each] for each in self._contents_of_all(self._called(call)))
        if not any(each < 0 or self._may_lose(each, register) for each in callees):
            return frozenset()
        passed = self._before(call, register + self._code.window(call))
        return self._contents_of_all(passed - _UNKNOWN)

    def _may_lose(self, callee: int, register: int) -> bool:
        """A callee that declares a number where a function is passed is a false candidate."""
        if self._pointees.holders(self._graph.first.item(callee), register):
            return False
        signature = self._variables.signature(callee)
        if not (signature and self._variables.takes_words(signature)):
            return True
        nth = self._graph.instruction_set.arguments.index(register)
        return nth >= len(signature.parameters) or isinstance(signature.parameters[nth], Pointer)

    def _contents_of_all(self, origins: Iterable[_Origin]) -> frozenset[int]:
        return frozenset().union(*(self._cells.ask(self._contents, each) for each in origins))

    def _find_read(self, cell: _Cell) -> set[_Origin]:
        """What is put into the cells that a load from this one may read."""
        found: set[_Origin] = set()
        for written, origins in self._written.items():
            if written.may_reach(cell):
                found |= origins
        return found

    def _methods(self, slot: Virtual) -> frozenset[int]:
        """A vtable that has no symbol is data of no known type."""
        variables, nodes = self._variables, self._nodes
        untyped = (each for each in self._written[_ANYWHERE] if isinstance(each, int))
        found = {each for each in untyped if variables.may_be_method(nodes[each])}
        return frozenset(found.union(pointer for _, pointer in self._in_related_vtables(slot)))

    def _in_related_vtables(self, slot: Virtual) -> Iterator[tuple[Extent, int]]:
        for vtable, pointer in self._in_vtables[slot.offset]:
            roots = self._roots(vtable) if slot.root else None
            if roots is None or slot.root in roots:
                yield vtable, pointer

    @cached_property
    def _in_vtables(self) -> dict[int, set[tuple[Extent, int]]]:
        """By slot. The first slot comes after two words that are no functions."""
        memory, size = self._memory, self._memory.word_size
        found: dict[int, set[tuple[Extent, int]]] = defaultdict(set)
        for start, end in self._vtables:
            words = [memory.read(at, size) for at in range(start, end, size)]
            is_method = [bool(word) and memory.starts_function(word) for word in words]
            firsts: list[int] = []
            for nth, word in enumerate(words[2:], 2):
                firsts += [] if any(is_method[nth - 2 : nth]) else [nth]
                for first in firsts if word in self._nodes else ():
                    found[(nth - first) * size].add((Extent(start, end), word))
        return found

    @cached_property
    def _written(self) -> dict[_Cell, set[_Origin]]:
        found: dict[_Cell, set[_Origin]] = defaultdict(set, {_ANYWHERE: set()})
        puts = (*self._initial_values(), *self._stores(), *self._handed_over(), *self._copies())
        for cells, origins in puts:
            for cell, origin in product(cells, origins):
                if origin == _ANYWHERE:
                    # What is not followed has the type of its new place.
                    found[cell].update([_Cell(cell.signature, LOCAL)] if cell.signature else [])
                elif isinstance(origin, _Cell) and cell.may_be_copy_of(origin):
                    found[origin._replace(offset=POINTED_AT, name="")].add(origin)
                else:
                    found[cell].add(origin)
                    # The pointer to the place may have been cast, and not the function.
                    if cell.offset == POINTED_AT and (own := self._signature_of(origin)):
                        found[_Cell(own, POINTED_AT)].add(origin)
        self._close_books(found)
        return found

    def _close_books(self, written: dict[_Cell, set[_Origin]]) -> None:
        """Widen the cells of the functions that the types would leave without any caller."""
        placed = (origins for cell, origins in written.items() if cell.offset != _OWN_TYPE)
        methods = (pointer for slot in self._in_vtables.values() for _, pointer in slot)
        # One that has escaped, and that no store is seen to keep, is in any pointer of its type.
        for pointer in self._nodes.keys() - self._called_origins.union(methods, *placed):
            if own := self._signature_of(pointer):
                written[_Cell(own, POINTED_AT)].add(pointer)
        for cell in self._never_called(written):
            written[cell._replace(name=_ANY_NAME)] |= written[cell]
        slots = (each for each in self._called_origins if isinstance(each, Virtual))
        called = {vtable for slot in slots for vtable, _ in self._in_related_vtables(slot)}
        for offset, in_slot in self._in_vtables.items():
            for pointer in (pointer for vtable, pointer in in_slot if vtable not in called):
                written[_Cell(self._signature_of(pointer), offset, _ANY_NAME)].add(pointer)

    def _never_called(self, written: dict[_Cell, set[_Origin]]) -> list[_Cell]:
        """The cells of those records from which no member's value ever gets to a call."""
        reads, unread = list(self._called_cells), {each for each in written if each.signature}
        called = set(reads)
        for read in reads:
            for cell in [each for each in unread if each.may_reach(read)]:
                unread.remove(cell)
                copied = {each for each in written[cell] if isinstance(each, _Cell)} - called
                called |= copied | {cell}
                reads += (each for each in copied if each.signature)
        records = {record for cell in called for record in self._records[cell]}
        kept = (cell for cell in written if cell in unread and cell.offset != _OWN_TYPE)
        return [cell for cell in kept if records.isdisjoint(self._records[cell])]

    # Where pointers are put

    def _initial_values(self) -> Iterator[_Put]:
        values, addresses = self._memory.words
        tables = (*self._vtables, *self._code.hardware_tables)
        rows = np.isin(values, list(self._nodes))
        for pointer, address in zip(values[rows].tolist(), addresses[rows].tolist(), strict=True):
            if not any(start <= address < end for start, end in tables):
                yield self._as_written(self._pointees.at_address(address)), frozenset([pointer])
        for pointer in self._nodes:
            yield [_Cell(self._signature_of(pointer), _OWN_TYPE)], frozenset([pointer])
        for (row, register), pointer in self._constants.items():
            if self._is_lost(row, register):
                yield [_ANYWHERE], frozenset([pointer])

    def _is_lost(self, definition: int, register: int) -> bool:
        """Whether code without DWARF takes a pointer, or some code takes it apart."""
        graph = self._graph
        if register >= ZERO:
            return False
        if not self._variables.is_described[graph.function_at(definition)]:
            return True
        return self._uses.is_taken_apart(definition, register)

    def _stores(self) -> Iterator[_Put]:
        graph, forms = self._graph, self._graph.forms
        rows = graph.rows_with((forms.op == Op.STORE) & (forms.size == self._memory.word_size))
        for row in rows[self._variables.is_described[graph.function[rows]]].tolist():
            for register in () if self._variables.is_push(row) else graph.instruction(row).moved:
                slot = self._variables.slot_at(row, register)
                yield from (
                    self._stored(row, register)
                    if slot is None
                    else self._stored_in_frame(row, register, slot)
                )

    def _stored(self, row: int, register: int) -> Iterator[_Put]:
        origins = self._before(row, register)
        cells = self._as_written(self._pointees.accessed(row, register)) if origins else []
        like = self._like_members(row, register, origins) if cells == [_ANYWHERE] else {}
        yield from (([cell], frozenset([each])) for each, cell in like.items())
        yield cells, origins.difference(like)

    def _like_members(self, store: int, register: int, origins: _Origins) -> dict[_Origin, _Cell]:
        """DWARF does not show the cast in `((struct uart *)device->data)->callback = callback`.

        Such a store is taken for one to a member of the value's own type, if there is one that is
        called and has that offset.
        """
        typed = {
            each: each.signature for each in origins if isinstance(each, _Cell) and each.signature
        }
        offset = self._pointees.offset_from_void(store, register) if typed else None
        return {
            each: _Cell(signature, POINTED_AT)
            for each, signature in typed.items()
            if any(cell[:2] == (signature, offset) for cell in self._called_cells)
        }

    @cached_property
    def _called_origins(self) -> set[_Origin]:
        rows = self._graph.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER).tolist()
        return {each for row in rows for each in self._called(row)}

    @cached_property
    def _called_cells(self) -> set[_Cell]:
        return {each for each in self._called_origins if isinstance(each, _Cell) and each.signature}

    def _stored_in_frame(self, row: int, register: int, slot: int) -> Iterator[_Put]:
        """A slot needs no cell if only its own function's loads, or its callee's, can read it."""
        code, variables, function = self._code, self._variables, self._graph.function_at(row)
        is_exposed = variables.is_exposed(function, slot)
        loads = code.slots(function).loads_near(Value(Source.STACK, slot), self._memory.word_size)
        if loads and slot < 0 and not is_exposed:
            return
        origins = self._before(row, register)
        if is_exposed and (places := self._pointees.in_frame(row, slot)):
            yield self._as_written(places), origins
        elif origins - _UNKNOWN and (is_exposed or not self._is_followed_argument(row, slot)):
            yield [_Cell(None, max(variables.room_under(row, slot), 0))], origins

    def _is_followed_argument(self, store: int, slot: int) -> bool:
        code, variables = self._code, self._variables
        for call in code.next_calls(store):
            callee, offset = variables.callee(call), slot - code.stack_address(call, 0).offset
            if (
                callee is None
                or not variables.is_described[callee]
                or variables.is_exposed(callee, offset)
            ):
                return False
        return True

    def _copies(self) -> Iterator[_Put]:
        """What is copied out under one type, and never copied in under it, has changed its type."""
        graph, code = self._graph, self._code
        loads, stores = zip(*moves, strict=True) if (moves := list(self._moves())) else ((), ())
        direct = np.append(graph.calls, graph.tail_calls).tolist()
        calls = [row for row in direct if code.memory_routine(row) is Routine.COPY]

        def cells(accesses: Iterable[int], nth: int) -> set[_Cell]:
            arguments = ((row, code.argument_register(row, nth)) for row in calls)
            return set(map(self._cell, Copied(self._pointees).among(accesses, arguments)))

        if copied_to := cells(stores, 0):
            copied_from = cells(loads, 1)
            yield list(copied_to), _UNKNOWN
            yield list(copied_to - copied_from), frozenset(copied_from - copied_to)

    def _moves(self) -> Iterator[tuple[int, int]]:
        """Each load and store that move a part of a word, or a word to a place of no known type."""
        graph, size = self._graph, self._memory.word_size
        rows = graph.rows_with(graph.forms.op == Op.STORE)
        for store in rows[self._variables.is_described[graph.function[rows]]].tolist():
            step = graph.instruction(store)
            register = step.moved[0] if step.moved else ZERO
            if step.size == size and self._code.slot_of(store) is not None:
                continue
            for load in self._loads_of(store, register):
                if step.size < size or self._pointees.accessed(store, register) == UNTYPED:
                    yield load, store

    def _loads_of(self, row: int, register: int, may_be_masked: bool = True) -> Iterator[int]:
        """The loads whose result a register may hold."""
        for each in self._graph.definitions(row, register) if register < ZERO else ():
            step = self._graph.instruction(max(each, 0))
            if each >= 0 and step.op == Op.LOAD and step.rn < ZERO:
                yield each
            elif each >= 0 and may_be_masked and step.op in (Op.ADD, Op.AND) and step.rm == ZERO:
                yield from self._loads_of(each, step.rn, may_be_masked=False)

    def _handed_over(self) -> Iterator[_Put]:
        """The arguments and results that go where they are not followed."""
        graph, code, variables = self._graph, self._code, self._variables
        direct = np.append(graph.calls, graph.tail_calls)
        is_followed = graph.is_first[graph.goal[direct]]
        is_followed &= variables.is_described[graph.function[graph.goal[direct]]]
        rows = np.append(
            direct[~is_followed], graph.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
        )
        for row in rows[variables.is_described[graph.function[rows]]].tolist():
            only_moves = code.memory_routine(row) in (Routine.COPY, Routine.FILL)
            if not (only_moves or code.is_switch(row)):
                for register, cells in self._parameters(row):
                    yield cells, self._before(row, register + code.window(row))
                    if cells[0].signature:
                        yield [_ANYWHERE], frozenset([_Argument(row, register)])
        for function in np.flatnonzero(variables.is_described).tolist():
            for register in (
                variables.result_registers(function) if variables.is_open(function) else ()
            ):
                cells = self._as_written(self._pointees.as_locals([variables.result(function)]))
                yield cells, self._solver.ask(self._on_exit, function, register)

    def _parameters(self, call: int) -> Iterator[tuple[int, list[_Cell]]]:
        """The registers that may be arguments, and not just left over, each with its type."""
        graph, variables, step = self._graph, self._variables, self._graph.instruction(call)
        registers = graph.instruction_set.arguments
        if graph.flow_at(call) not in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER):
            callee = variables.callee(call)
            used = (r for r in registers if callee is None or self._uses.uses_argument(callee, r))
            yield from ((register, [_IN_ROM if callee is None else _ANYWHERE]) for register in used)
            return
        for origin in self._called(call):
            signature = self._signature_of(origin)
            if signature and variables.takes_words(signature):
                for register, type_ in zip(registers, signature.parameters, strict=False):
                    if not variables.points_at_record(type_):
                        yield register, self._as_written(self._pointees.as_locals([type_]))
            else:
                target = step.rn - self._code.window(call) if step.op == Op.ADD else None
                yield from ((each, [_ANYWHERE]) for each in registers if each != target)

    def _signature_of(self, origin: _Origin) -> Signature | None:
        if not isinstance(origin, int):
            return origin.signature if isinstance(origin, _Cell) else None
        signature = self._variables.signature(self._nodes[origin])
        return signature and self._shared(signature)

    def _as_written(self, places: Places) -> list[_Cell]:
        return [self._cell(each) if isinstance(each, Place) else _ANYWHERE for each in places]

    def _as_read(self, places: Places) -> _Origins:
        return frozenset(
            self._cell(each) if isinstance(each, Place) else each or _ANYWHERE for each in places
        )

    def _cell(self, place: Place) -> _Cell:
        signature = self._variables.target(place.type)
        assert isinstance(signature, Signature)
        cell = _Cell(self._shared(signature), place.offset, place.name)
        if record := place.record:
            self._records[cell].add((record.name, record.size))
        return cell

    def _shared(self, signature: Signature) -> Signature:
        """Each unit has its own copy of a type."""
        return self._signatures.setdefault(signature.spelling, signature)

    # Where a register's value comes from

    def _before(self, row: int, register: int) -> _Origins:
        if register >= ZERO or register == self._graph.instruction_set.stack_pointer:
            return frozenset()
        if self._variables.holds_record(row, register):
            return _UNKNOWN
        definitions = self._graph.definitions(row, register)
        found = [self._solver.ask(self._defined, each, register) for each in definitions]
        origins = frozenset().union(*found) if found else _UNKNOWN
        if _ANYWHERE in origins and (holders := self._pointees.holders(row, register)):
            return origins - _UNKNOWN | self._as_read(holders)
        return origins

    def _before_each(self, held: Iterable[Held]) -> _Origins:
        return frozenset().union(*(self._before(*each) for each in held))

    def _defined(self, row: int, register: int) -> _Origins:
        graph = self._graph
        if (row, register) in self._constants:
            return frozenset([self._constants[row, register]])
        if row < 0:
            return self._on_entry(~row, register)
        step = graph.instruction(row)
        if register != PC and graph.flow_at(row) in _CALLS:
            return self._returned(row, register - self._code.window(row))
        if step.op == Op.LOAD and register in step.moved:
            return frozenset() if step.rn > ZERO else self._loaded(row, register)
        if register != step.rd:
            return _UNKNOWN
        is_tag = step.op in (Op.AND, Op.OR) and step.imm in (1, -2)
        if step.rm == ZERO and (is_tag or (step.op == Op.ADD and abs(step.imm) <= 1)):
            return self._before(row, step.rn) if step.rn <= ZERO else _UNKNOWN
        is_constant = step.op == Op.ADD and step.rn == step.rm == ZERO
        return frozenset() if is_constant or fold(graph, row) else _UNKNOWN

    def _on_entry(self, function: int, register: int) -> _Origins:
        variables = self._variables
        if variables.is_left_over(function, register):
            return _UNKNOWN
        found = self._before_each(variables.passed(function, register))
        found |= _UNKNOWN if variables.is_open(function) else frozenset()
        first = self._graph.first.item(function)
        if _ANYWHERE in found and (holders := self._pointees.holders(first, register)):
            return found - _UNKNOWN | self._as_read(holders)
        return found

    def _returned(self, call: int, register: int) -> _Origins:
        callee = self._variables.callee(call)
        if callee is None or not self._variables.is_described[callee]:
            return _UNKNOWN
        if register not in self._variables.result_registers(callee):
            return _UNKNOWN
        return self._solver.ask(self._on_exit, callee, register)

    def _on_exit(self, function: int, register: int) -> _Origins:
        returns, tail_calls = self._code.ways_out(function)
        found = set(_UNKNOWN if function in self._code.sharing_code else ())
        for row in returns:
            is_set_there = self._graph.writes[row] >> register & 1
            found |= self._defined(row, register) if is_set_there else self._before(row, register)
        return frozenset(found.union(*(self._returned(row, register) for row in tail_calls)))

    def _loaded(self, row: int, register: int) -> _Origins:
        variables = self._variables
        if self._graph.instruction(row).size != self._memory.word_size:
            return _UNKNOWN
        slot = variables.slot_at(row, register)
        if slot is None:
            return self._as_read(self._pointees.accessed(row, register))
        return self._solver.ask(self._in_slot, row, slot)

    def _in_slot(self, row: int, slot: int) -> _Origins:
        code, variables, function = self._code, self._variables, self._graph.function_at(row)
        if variables.holds_record_in(row, slot):
            return _UNKNOWN
        stores, has_others = variables.spilled(row, slot)
        found = self._before_each(stores)
        if has_others and slot >= 0:
            calls = [call for call, _ in variables.passed(function, 0)]
            slots = ((call, code.stack_address(call, slot).offset) for call in calls)
            found = found.union(*(self._solver.ask(self._in_slot, *each) for each in slots))
            has_others = variables.is_open(function)
        if has_others or variables.is_exposed(function, slot):
            # A slot that has no name has the type of what is stored in it.
            places = self._pointees.in_frame(row, slot) or frozenset().union(
                *(self._pointees.holders(*each) or UNTYPED for each in stores),
                UNTYPED if has_others else (),
            )
            found |= self._as_read(places)
        return found
