"""What a call through a pointer of C or C++ can lead to, by the member that the pointer is in.

This is multi-layer type analysis (Lu and Hu, CCS 2019). All the members of one type at one offset
count as one cell. Each initial value and each store puts functions into a cell, or copies those of
another. What goes to a place of another or an unknown type is in every cell.

It assumes that a word is read as the type that it was written as, so that memcpy, and other code
without DWARF, moves a function pointer only to a member like the one that it came from.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import fold
from sizer.arch.instructions import PC, ZERO, Flow, Op
from sizer.measure.calls.places import LOCAL, POINTED_AT, Held, Place, Places, Typed, Virtual
from sizer.measure.calls.taken import Taken
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.uses import Uses
from sizer.measure.flow.value import Source, Value
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.types.records import Signature

_ANY_OFFSET = 1 << 32
_CALLS = (Flow.CALL, Flow.CALL_REGISTER)


class _Cell(NamedTuple):
    """Without a signature it is of no known type, and `offset` is the most that it can be."""

    signature: Signature | None
    offset: int
    name: str = ""

    def may_reach(self, read: "_Cell") -> bool:
        """Whether what is put here may be read there."""
        if self.signature is None or read.signature is None:
            return read.offset <= self.offset
        if self.signature.spelling == read.signature.spelling:
            is_any = self.offset == POINTED_AT or read.offset in (POINTED_AT, LOCAL)
            return is_any or self.offset == read.offset
        # C imitates inheritance with records that start alike, but for the type of `self`.
        is_alike = len(self.signature.parameters) == len(read.signature.parameters)
        return is_alike and self.offset >= 0 and self[1:] == read[1:]

    def may_be_copy_of(self, member: "_Cell") -> bool:
        """Whether it lies in an object without a name that can be a copy of a member's record."""
        return self.signature is None and 0 <= member.offset <= self.offset < _ANY_OFFSET


_ANYWHERE = _Cell(None, _ANY_OFFSET)
_Origin = int | _Cell | Virtual  # a pointer itself, or where it is loaded from
_Origins = frozenset[_Origin]
_UNKNOWN: _Origins = frozenset([_ANYWHERE])


class Members:
    """`nodes` has the node of each pointer that has escaped. One in ROM is negative."""

    def __init__(self, uses: Uses, taken: Taken, entries: Entries, nodes: dict[int, int]) -> None:
        self._uses, self._nodes, self._vtables = uses, nodes, taken.class_vtables
        self._typed = Typed(uses.code, entries, taken.symbols)
        self._code, self._graph, self._memory = uses.code, uses.code.graph, uses.code.memory
        self._solver, self._signatures = Solver(), dict[str, Signature]()
        self._constants = {
            (row, register): pointer
            for pointer in nodes
            for _, row, register in uses.origins(pointer, pointer + 1)
        }
        self._read = cache(self._find_read)

    def called(self, row: int) -> frozenset[int] | None:
        """The escaped nodes that a row may call, or None if that may be any."""
        origins = self._called(row)
        if _ANYWHERE in origins:
            return None
        found = (self._solver.ask(self._contents, each) for each in origins)
        return frozenset(self._nodes[pointer] for pointers in found for pointer in pointers)

    def only_in_members(self) -> set[int]:
        """The nodes that only a call through a member or a vtable can run."""
        kept = set().union(*self._in_vtables.values())
        loose: set[_Origin] = set()
        for cell, origins in self._written.items():
            if cell.signature and cell.offset >= 0:
                kept.update(each for each in origins if isinstance(each, int))
            elif cell.offset != LOCAL:
                loose.update(*(self._solver.ask(self._contents, each) for each in origins))
        return {self._nodes[pointer] for pointer in kept - loose}

    def _called(self, row: int) -> _Origins:
        step = self._graph.instruction(row)
        if not self._typed.is_described[self._graph.function_at(row)]:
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
        return frozenset().union(
            *(self._solver.ask(self._contents, each) for each in self._read(origin))
        )

    def _find_read(self, cell: _Cell) -> set[_Origin]:
        """What is put into the cells that a load from this one may read."""
        found: set[_Origin] = set()
        for written, origins in self._written.items():
            if written.may_reach(cell):
                found |= origins
        return found

    def _methods(self, slot: Virtual) -> frozenset[int]:
        untyped = (each for each in self._written[_ANYWHERE] if isinstance(each, int))
        return frozenset(
            each
            for each in {*self._in_vtables[slot.offset], *untyped}
            if self._typed.may_be_method(self._nodes[each], slot.root)
        )

    @cached_property
    def _in_vtables(self) -> dict[int, set[int]]:
        """By slot. The first slot comes after two words that are no functions."""
        memory, size = self._memory, self._memory.word_size
        found: dict[int, set[int]] = defaultdict(set)
        for start, end in self._vtables:
            words = [memory.read(at, size) for at in range(start, end, size)]
            is_method = [bool(word) and memory.starts_function(word) for word in words]
            firsts: list[int] = []
            for nth, word in enumerate(words[2:], 2):
                firsts += [] if any(is_method[nth - 2 : nth]) else [nth]
                for first in firsts if word in self._nodes else ():
                    found[(nth - first) * size].add(word)
        return found

    @cached_property
    def _written(self) -> dict[_Cell, set[_Origin]]:
        found: dict[_Cell, set[_Origin]] = defaultdict(set, {_ANYWHERE: set()})
        for cells, origins in (*self._initial_values(), *self._stores(), *self._handed_over()):
            for cell, origin in product(cells, origins):
                if origin == _ANYWHERE:
                    # What is not followed has the type of its new place.
                    found[cell].update([_Cell(cell.signature, LOCAL)] if cell.signature else [])
                elif isinstance(origin, _Cell) and cell.may_be_copy_of(origin):
                    found[origin._replace(offset=POINTED_AT, name="")].add(origin)
                else:
                    found[cell].add(origin)
        return found

    # Where pointers are put

    def _initial_values(self) -> Iterator[tuple[list[_Cell], _Origins]]:
        typed, (values, addresses) = self._typed, self._memory.words
        tables = (*self._vtables, *self._code.hardware_tables)
        rows = np.isin(values, list(self._nodes))
        for pointer, address in zip(values[rows].tolist(), addresses[rows].tolist(), strict=True):
            if not any(start <= address < end for start, end in tables):
                yield self._as_written(typed.at_address(address)), frozenset([pointer])
        for pointer, node in self._nodes.items():
            signature = typed.signature(node)
            yield [_Cell(signature and self._shared(signature), LOCAL)], frozenset([pointer])
        for (row, register), pointer in self._constants.items():
            if self._is_lost(row, register):
                yield [_ANYWHERE], frozenset([pointer])

    def _is_lost(self, definition: int, register: int) -> bool:
        """Whether code without DWARF takes a pointer, or some code takes it apart."""
        graph = self._graph
        if register >= ZERO:
            return False
        if not self._typed.is_described[graph.function_at(definition)]:
            return True
        return self._uses.is_taken_apart(definition, register)

    def _stores(self) -> Iterator[tuple[list[_Cell], _Origins]]:
        graph, forms = self._graph, self._graph.forms
        rows = graph.rows_with((forms.op == Op.STORE) & (forms.size == self._memory.word_size))
        for row in rows[self._typed.is_described[graph.function[rows]]].tolist():
            for register in () if self._typed.is_push(row) else graph.instruction(row).moved:
                if origins := self._before(row, register):
                    cells = self._stored_in(row, register)
                    if cells == [_ANYWHERE]:
                        like = self._like_members(row, register, origins)
                        yield from (([cell], frozenset([each])) for each, cell in like.items())
                        origins -= like.keys()
                    yield cells, frozenset(origins)

    def _like_members(self, store: int, register: int, origins: _Origins) -> dict[_Origin, _Cell]:
        """DWARF does not show the cast in `((struct uart *)device->data)->callback = callback`.

        Such a store is taken for one to a member of the value's own type, if there is one that is
        called and has that offset.
        """
        typed = {
            each: each.signature for each in origins if isinstance(each, _Cell) and each.signature
        }
        offset = self._typed.offset_from_void(store, register) if typed else None
        return {
            each: _Cell(signature, POINTED_AT)
            for each, signature in typed.items()
            if (signature, offset) in self._called_members
        }

    @cached_property
    def _called_members(self) -> set[tuple[Signature | None, int | None]]:
        rows = self._graph.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER).tolist()
        origins = (each for row in rows for each in self._called(row))
        return {(each.signature, each.offset) for each in origins if isinstance(each, _Cell)}

    def _stored_in(self, row: int, register: int) -> list[_Cell]:
        typed, slot = self._typed, self._typed.slot_at(row, register)
        if slot is None:
            return self._as_written(typed.accessed(row, register))
        is_exposed = typed.is_exposed(self._graph.function_at(row), slot)
        if is_exposed and (places := typed.in_frame(row, slot)):
            return self._as_written(places)
        if not is_exposed and self._is_followed(row, slot):
            return []
        return [_Cell(None, max(typed.room_under(row, slot), 0))]

    def _is_followed(self, store: int, slot: int) -> bool:
        """Whether a slot is loaded again, or else is a parameter of the function called next."""
        code, typed, function = self._code, self._typed, self._graph.function_at(store)
        place, size = Value(Source.STACK, slot), self._memory.word_size
        loads, stores = (
            [row for row, _ in near(place, size)]
            for near in (code.slots(function).loads_near, code.slots(function).stores_near)
        )
        if self._graph.slot_readers(store, loads, stores):
            return True
        for call in code.next_calls(store):
            callee, offset = typed.callee(call), slot - code.stack_address(call, 0).offset
            if callee is None or not typed.is_described[callee] or typed.is_exposed(callee, offset):
                return False
        return True

    def _handed_over(self) -> Iterator[tuple[list[_Cell], _Origins]]:
        """The arguments and results that go where they are not followed."""
        graph, code, typed = self._graph, self._code, self._typed
        arguments = graph.instruction_set.arguments
        direct = np.append(graph.calls, graph.tail_calls)
        is_followed = graph.is_first[graph.goal[direct]]
        is_followed &= typed.is_described[graph.function[graph.goal[direct]]]
        rows = np.append(
            direct[~is_followed], graph.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
        )
        for row in rows[typed.is_described[graph.function[rows]]].tolist():
            if not (code.memory_routine(row) or code.is_switch(row)):
                for register, cells in self._parameters(row):
                    yield cells, self._before(row, register + code.window(row))
        for function in np.flatnonzero(typed.is_described).tolist():
            if typed.is_open(function):
                signature = typed.signature(function)
                if not signature or signature.result:
                    cells = self._as_written(typed.as_locals([typed.result(function)]))
                    yield cells, self._solver.ask(self._on_exit, function, arguments[0])

    def _parameters(self, call: int) -> Iterator[tuple[int, list[_Cell]]]:
        """The registers that may be arguments, and not just left over, each with its type."""
        graph, typed, step = self._graph, self._typed, self._graph.instruction(call)
        registers = graph.instruction_set.arguments
        if graph.flow_at(call) not in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER):
            callee = typed.callee(call)
            used = (r for r in registers if callee is None or self._uses.uses_argument(callee, r))
            yield from ((register, [_ANYWHERE]) for register in used)
            return
        for origin in self._called(call):
            if isinstance(origin, int):
                signature = typed.signature(self._nodes[origin])
            else:
                signature = origin.signature if isinstance(origin, _Cell) else None
            if signature and typed.takes_words(signature):
                for register, type_ in zip(registers, signature.parameters, strict=False):
                    yield register, self._as_written(typed.as_locals([type_]))
            else:
                target = step.rn - self._code.window(call) if step.op == Op.ADD else None
                yield from ((each, [_ANYWHERE]) for each in registers if each != target)

    def _as_written(self, places: Places) -> list[_Cell]:
        return [self._cell(each) if isinstance(each, Place) else _ANYWHERE for each in places]

    def _as_read(self, places: Places) -> _Origins:
        return frozenset(
            self._cell(each) if isinstance(each, Place) else each or _ANYWHERE for each in places
        )

    def _cell(self, place: Place) -> _Cell:
        signature = self._typed.target(place.type)
        assert isinstance(signature, Signature)
        return _Cell(self._shared(signature), place.offset, place.name)

    def _shared(self, signature: Signature) -> Signature:
        """Each unit has its own copy of a type."""
        return self._signatures.setdefault(signature.spelling, signature)

    # Where a register's value comes from

    def _before(self, row: int, register: int) -> _Origins:
        if register >= ZERO or register == self._graph.instruction_set.stack_pointer:
            return frozenset()
        if self._typed.holds_record(row, register):
            return _UNKNOWN
        definitions = self._graph.definitions(row, register)
        found = [self._solver.ask(self._defined, each, register) for each in definitions]
        origins = frozenset().union(*found) if found else _UNKNOWN
        if _ANYWHERE in origins and (holders := self._typed.holders(row, register)):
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
        typed = self._typed
        if typed.is_left_over(function, register):
            return _UNKNOWN
        found = self._before_each(typed.passed(function, register))
        found |= _UNKNOWN if typed.is_open(function) else frozenset()
        first = self._graph.first.item(function)
        if _ANYWHERE in found and (holders := typed.holders(first, register)):
            return found - _UNKNOWN | self._as_read(holders)
        return found

    def _returned(self, call: int, register: int) -> _Origins:
        callee = self._typed.callee(call)
        if callee is None or not self._typed.is_described[callee]:
            return _UNKNOWN
        signature, size = self._typed.signature(callee), self._memory.word_size
        returned = (
            2 * size if signature is None else signature.result.size if signature.result else 0
        )
        if (
            not 0
            <= (register - self._graph.instruction_set.arguments[0]) * size
            < min(returned, 2 * size)
        ):
            return _UNKNOWN
        return self._solver.ask(self._on_exit, callee, register)

    def _on_exit(self, function: int, register: int) -> _Origins:
        returns, tail_calls, is_plain = self._code.ways_out(function)
        found = set() if is_plain else set(_UNKNOWN)
        for row in returns:
            is_set_there = self._graph.writes[row] >> register & 1
            found |= self._defined(row, register) if is_set_there else self._before(row, register)
        return frozenset(found.union(*(self._returned(row, register) for row in tail_calls)))

    def _loaded(self, row: int, register: int) -> _Origins:
        typed = self._typed
        if self._graph.instruction(row).size != self._memory.word_size:
            return _UNKNOWN
        slot = typed.slot_at(row, register)
        if slot is None:
            return self._as_read(typed.accessed(row, register))
        return self._solver.ask(self._in_slot, row, slot)

    def _in_slot(self, row: int, slot: int) -> _Origins:
        code, typed, function = self._code, self._typed, self._graph.function_at(row)
        stores, has_others = typed.spilled(row, slot)
        found = self._before_each(stores)
        if has_others and slot >= 0:
            calls = [call for call, _ in typed.passed(function, 0)]
            slots = ((call, code.stack_address(call, slot).offset) for call in calls)
            found = found.union(*(self._solver.ask(self._in_slot, *each) for each in slots))
            has_others = typed.is_open(function)
        if has_others or typed.is_exposed(function, slot):
            found |= self._as_read(typed.in_frame(row, slot)) or _UNKNOWN
        return found
