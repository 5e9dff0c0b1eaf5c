"""Follow an address forward, to every instruction that uses it.

An address escapes if it goes where it cannot be followed. What has not escaped is reached only by
the loads, stores and calls that were found, and so cannot be behind an unknown pointer.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from math import gcd
from typing import NamedTuple, Protocol

import numpy as np

from sizer.arch.constants import constant_before
from sizer.arch.instructions import ELSEWHERE, PC, ZERO, Flow, Instruction, Op
from sizer.measure.flow.code import LONGEST_ACCESS, Code, length_of
from sizer.measure.flow.memory import REACH, Extent
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.value import (
    GAVE_UP,
    NULL,
    Source,
    Value,
    Values,
    from_first_elements,
    number,
)

_NO_FUNCTION = -1
_SMALLEST_TABLE = 64  # of vectors: a Cortex-M has sixteen of its own
# For one region, and in one function. An address that goes further has escaped.
_MAX_STEPS, _MAX_STEPS_WITHIN = 2000, 200


class Region(NamedTuple):
    """Some addresses, or the frame of a function."""

    start: int
    end: int
    frame_of: int = _NO_FUNCTION

    @staticmethod
    def of_frame(function: int) -> "Region":
        return Region(-1 << 63, 1 << 63, function)

    @property
    def is_frame(self) -> bool:
        return self.frame_of != _NO_FUNCTION

    def holds(self, value: Value) -> bool:
        if self.is_frame:
            return value.source is Source.STACK and value.of == self.frame_of
        return value.source is Source.NUMBER and self.start <= value.offset < self.end


class Access(NamedTuple):
    """A load, a store or a call through the address."""

    row: int
    address: int
    is_indexed: bool = False  # something unknown is added to that
    copies: Op = Op.NONE  # LOAD or STORE, if the row is a call of memcpy with that address


# These stand among the accesses.
ESCAPES = Access(-1, 0)
GOES_TO_HARDWARE = Access(-2, 0)  # to a special register, or to a peripheral's
STARTS_THREAD = Access(-3, 0)
IS_STORED = -4  # as a row: code stores a function's address at the access's address


class _Role(Enum):
    ACCESSED = auto()
    CALLED = auto()
    STORED = auto()
    SPILLED = auto()  # stored in the function's own frame
    PASSED = auto()
    RETURNED = auto()
    SPECIAL = auto()
    SUBTRACTED = auto()  # from something else, which gives a length
    LOST = auto()


class _Use(NamedTuple):
    role: _Role
    row: int
    register: int
    offset: int
    is_indexed: bool


class _Held(NamedTuple):
    """A definition that leaves the address, plus an offset, in a register."""

    definition: int
    register: int
    offset: int = 0
    is_indexed: bool = False


class Backward(Protocol):
    def address(self, row: int) -> Values: ...

    def destination(self, row: int) -> Values: ...

    def argument(self, call: int, nth: int) -> Values: ...


class Uses:
    def __init__(self, code: Code, solver: Solver, values: Backward) -> None:
        self.code, self.values, self._solver = code, values, solver
        self._graph, self._memory = code.graph, code.memory
        self._arithmetic = code.arithmetic
        constants = code.constants
        order = np.argsort(constants.value, kind="stable")
        self._constants = np.stack([constants.value, constants.row, constants.register])[:, order]
        self.within_function, self._readers = cache(self._find_uses), cache(code.graph.readers)
        self._starts = code.memory.contents.address_at(code.graph.program.functions.start).data

    def accesses(self, region: Region) -> frozenset[Access]:
        """Not those of a frame's own slots. A region that escapes may have no more than ESCAPES."""
        return self._solver.ask(self._find_accesses, region)

    def accesses_by_callees(self, frame: Region) -> frozenset[Access]:
        """Those by the functions that are handed a pointer to a frame, even if it escapes too."""
        search = _Search(self, frame, is_code=False)
        search.stays_in_registers = True
        search.add_frame(frame.frame_of)
        return search.finish()

    def accesses_from(
        self, region: Region, lowest: int, others: list[tuple[int, int, bool]]
    ) -> frozenset[Access]:
        """The same for registers of the hardware, from the constants as far down as `lowest`.

        `others` are further rows that make such an address: with it, and whether it is indexed.
        """
        search = _Search(self, region, is_code=False)
        search.is_hardware = True
        for value, row, register in self.origins(lowest, region.end):
            search.add_constant(value, row, register)
        for row, value, is_indexed in others:
            search.follow(_Held(row, self._graph.instruction(row).rd, value, is_indexed))
        return search.finish()

    def is_in_unread_table(self, function: int) -> bool:
        """Whether code puts it in a table that no code reads, as only the core reads vectors."""
        stores = (each.address for each in self.of_function(function) if each.row == IS_STORED)
        for start, end in filter(None, map(self._memory.extent_at, stores)):
            accesses = self.accesses(Region(start, end))
            ops = {each.copies or self._graph.instruction(each.row).op for each in accesses}
            if end - start >= _SMALLEST_TABLE and ESCAPES not in accesses and Op.LOAD not in ops:
                return True
        return False

    def may_be_argument(self, call: int, register: int) -> bool:
        """Whether a callee that is not known may use a register, which may only be left over."""
        is_indirect = self._graph.flow_at(call) in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
        if not is_indirect or self._memory.outside_symbols:
            return True
        return bool(self._solver.ask(self._taken_that_use, register))

    def uses_argument(self, function: int, register: int) -> bool:
        """Whether it may use what it is entered with in a register as an address."""
        return bool(self._solver.ask(self._uses_argument, function, register))

    def is_taken_apart(self, definition: int, register: int) -> bool:
        """Whether an address goes into arithmetic, also in the functions that it is passed to."""
        return bool(self._solver.ask(self._taken_apart, definition, register))

    def _taken_apart(self, definition: int, register: int) -> frozenset[bool]:
        graph = self._graph
        for use in self.within_function(definition, register):
            goal, passed = graph.goal.item(use.row), use.register - self.code.window(use.row)
            is_passed = use.role is _Role.PASSED and graph.is_first[goal]
            if use.role in (_Role.LOST, _Role.SUBTRACTED) or use.is_indexed or abs(use.offset) > 1:
                return frozenset([True])
            if is_passed and self.is_taken_apart(~graph.function_at(goal), passed):
                return frozenset([True])
        return frozenset()

    def _taken_that_use(self, register: int) -> frozenset[bool]:
        taken = sorted(self.code.followed | self.code.typed)
        return frozenset([True] * any(self.uses_argument(each, register) for each in taken))

    def _uses_argument(self, function: int, register: int) -> frozenset[bool]:
        graph = self._graph
        for use in self.within_function(~function, register):
            is_result = (
                use.role is _Role.RETURNED and use.register == graph.instruction_set.arguments[0]
            )
            if use.role is _Role.PASSED:
                goal, passed = graph.goal.item(use.row), use.register - self.code.window(use.row)
                is_used = (
                    self.uses_argument(graph.function_at(goal), passed)
                    if graph.is_first[goal]
                    else self.may_be_argument(use.row, passed)
                )
            elif use.role is _Role.SPILLED:
                is_used = bool(self.code.stack_readers(function))
            else:
                is_used = use.role is not _Role.RETURNED or is_result
            if is_used:
                return frozenset([True])
        return frozenset()

    def of_function(self, function: int) -> frozenset[Access]:
        """What becomes of its address."""
        if function not in self.code.followed:
            return frozenset([ESCAPES] if function in self.code.typed else [])
        address = self._starts[function] | self._graph.code_bit
        return self._solver.ask(self._find_calls, address)

    def callers(self, function: int) -> tuple[list[int], bool]:
        """The rows that may call it, and whether something else may too."""
        uses = self.of_function(function)
        indirect = sorted(each.row for each in uses if each.row >= 0)
        callers = self.code.direct_callers(function) + indirect
        is_open = not uses.isdisjoint((ESCAPES, GOES_TO_HARDWARE, STARTS_THREAD))
        return callers, is_open or not (callers or self._is_run_into(function))

    def callees(self, call: int) -> tuple[list[int], bool]:
        """The functions that a row may call, and whether it may call something else too."""
        graph = self._graph
        if graph.flow_at(call) not in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER):
            goal = graph.goal.item(call)
            return ([graph.function_at(goal)], False) if graph.is_first[goal] else ([], True)
        found, is_open = [], False
        for value in self.values.destination(call):
            place = self._memory.function_at(value.offset & ~graph.code_bit)
            if value.is_constant and place and not place[1]:
                found.append(place[0])
            elif value.is_constant:
                is_open |= value.offset >= REACH and self._memory.position(value.offset) is None
            else:
                is_open |= value.source in (
                    Source.UNKNOWN,
                    Source.COMPUTED,
                    Source.OUTSIDE,
                    Source.NUMBER,
                )
        return sorted(found), is_open

    def overlap(
        self, access: Access, region: Region, place: Value, size: int
    ) -> list[tuple[int, bool]]:
        """The registers that an access may move from or to a place, and whether each is just it."""
        step = self._graph.instruction(access.row)
        addresses = [
            place._replace(offset=access.address, stride=int(access.is_indexed), descends=True)
        ]
        if access.is_indexed:
            known = from_first_elements(self.values.address(access.row))
            if all(each.source in (Source.NUMBER, Source.STACK) for each in known):
                addresses = [each for each in known if region.holds(each)]
        found = set()
        for address in addresses:
            period = gcd(address.stride, place.stride)
            for nth, register in enumerate(step.moved):
                gap = place.offset - address.offset - nth * step.size
                # In a frame, an array starts where it is indexed from, and others lie below.
                if region.is_frame and (
                    (gap <= -size and not (address.descends or place.stride))
                    or (gap >= step.size and not (place.descends or address.stride))
                ):
                    continue
                gaps = (gap % period, gap % period - period) if period else (gap,)
                if any(-size < each < step.size for each in gaps):
                    # Compiled code keeps words aligned, so an index cannot split them.
                    is_aligned = not gaps[0] or 0 < period < step.size
                    found.add(
                        (register, size == step.size and is_aligned and register != ELSEWHERE)
                    )
        return sorted(found)

    def other_side(self, copy: Access, place: Value) -> Values:
        """The places that a call of memcpy may copy to or from a place."""
        lengths = self.values.argument(copy.row, 2)
        distance = place.offset - copy.address
        is_exact = not (copy.is_indexed or place.stride)
        is_beyond = all(each.is_constant and distance >= each.offset for each in lengths)
        if is_exact and (distance < 0 or is_beyond):
            return frozenset()
        others = self.values.argument(copy.row, 0 if copy.copies is Op.LOAD else 1) - {NULL}
        moved = (distance, 0) if is_exact else (0, self._memory.word_size)
        return frozenset(self._arithmetic.moved(each, *moved) for each in others)

    def origins(self, start: int, end: int) -> list[tuple[int, int, int]]:
        """The value, the row and the register of each constant in a range."""
        first, last = np.searchsorted(self._constants[0], (start, end))
        return list(zip(*self._constants[:, first:last].tolist(), strict=True))

    def origins_of(self, function: int) -> list[tuple[int, int, int]]:
        address = self._starts[function] | self._graph.code_bit
        return self.origins(address, address + 1)

    def _is_run_into(self, function: int) -> bool:
        first = self._graph.first.item(function)
        return first > 0 and bool(self._graph.goes_on[first - 1])

    def _find_calls(self, address: int) -> frozenset[Access]:
        search = _Search(self, Region(address, address + 1), is_code=True)
        for value, row, register in self.origins(address, address + 1):
            search.add_constant(value, row, register)
        search.add_words()
        return search.finish()

    def _find_accesses(self, region: Region) -> frozenset[Access]:
        search = _Search(self, region, is_code=False)
        if region.is_frame:
            if self.code.is_shared(region.frame_of):
                return frozenset([ESCAPES])
            search.add_frame(region.frame_of)
            return search.finish()
        search.add_words()
        for value, row, register in self.origins(region.start, region.end):
            search.add_constant(value, row, register)
        if ESCAPES not in search.finish():
            # Code reaches the variables of one file from a single address, also a little below it.
            before = self.origins(region.start - REACH, region.start)
            for value, row, register in before + self.origins(region.end, region.end + REACH // 16):
                if register != ZERO or value > region.start - LONGEST_ACCESS:
                    search.add_constant(value, row, register)
        found = search.finish()
        is_lost = not found and not self._memory.is_referenced(Extent(region.start, region.end))
        return frozenset([ESCAPES]) if is_lost and self._memory.position(region.start) else found

    # Within one function

    def _find_uses(self, definition: int, register: int) -> list[_Use]:
        return self.uses_after([_Held(definition, register)], [])

    def uses_after(self, pending: list[_Held], found: list[_Use]) -> list[_Use]:
        seen = set(pending)
        # What each definition was first reached from, and with which offset.
        came_from = {held[:2]: (held[:2], held.offset) for held in pending}
        while pending and len(seen) < _MAX_STEPS_WITHIN:
            held = pending.pop()
            for row in self._readers(held.definition, held.register):
                for later in self.step(row, held, found):
                    _, offset = came_from.setdefault(later[:2], (held[:2], later.offset))
                    if offset != later.offset and _is_ancestor(later[:2], held[:2], came_from):
                        later = later._replace(offset=offset, is_indexed=True)
                    if later not in seen:
                        seen.add(later)
                        pending.append(later)
        lost = {held.offset for held in seen} if pending else ()
        return found + [_Use(_Role.LOST, 0, ZERO, offset, True) for offset in lost]

    def step(self, row: int, held: _Held, found: list[_Use]) -> Iterator[_Held]:
        """Note how a row uses the address, and give the definitions that hold it afterwards."""
        graph, (_, register, offset, is_indexed) = self._graph, held
        step, flow = graph.instruction(row), graph.flow_at(row)

        def note(role: _Role, more: int = 0, is_unknown: bool = False) -> None:
            found.append(_Use(role, row, register, offset + more, is_indexed or is_unknown))

        if flow not in (Flow.NEXT, Flow.BREAKPOINT, Flow.NOT_UNDERSTOOD):
            conventions = graph.instruction_set
            if (
                flow in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
                and step.op == Op.ADD
                and step.rn == register
            ):
                note(_Role.CALLED, step.imm)
            is_argument = register - self.code.window(row) in conventions.arguments
            if is_argument and (
                flow in (Flow.CALL, Flow.CALL_REGISTER) or self.code.is_tail_call(row)
            ):
                note(_Role.PASSED)
            is_result = register - conventions.arguments[0] in (0, 1)
            if flow == Flow.CALL and not is_result and self._is_kept_across(row, register):
                yield held._replace(definition=row)
            if is_result and flow in (Flow.RETURN, Flow.JUMP_REGISTER):
                note(_Role.RETURNED)
            if step.op != Op.LOAD:
                return
        if not step.reads >> register & 1 or step.op == Op.COMPARE:
            return
        more = self._added_to(row, step, register)
        if step.op in (Op.LOAD, Op.STORE):
            if register in (step.rn, step.rm) and not (step.rm == register and step.shift):
                note(_Role.ACCESSED, more or 0 if more is not None else step.imm, more is None)
            if step.step and step.rn == register:
                yield _Held(row, register, offset + step.step, is_indexed)
            if step.op == Op.STORE and register in step.moved:
                yield from self._stored(row, step, held, found)
        elif step.op in (Op.WRITE_SPECIAL, Op.SET_SPECIAL):
            note(_Role.SPECIAL)
        elif step.op == Op.AND and step.rm == ZERO and step.imm >= 0:
            return  # a few low bits are no pointer
        elif step.rd >= ZERO or step.rn == ELSEWHERE or (step.rm == register and step.shift):
            note(_Role.LOST)
        elif step.rd == graph.instruction_set.stack_pointer:
            return
        elif step.op == Op.SUBTRACT and step.rn != register:
            note(_Role.SUBTRACTED)
        elif step.op in (Op.ADD, Op.SUBTRACT):
            yield _Held(
                row,
                step.rd,
                offset + (step.imm if more is None else more),
                is_indexed or more is None,
            )
        elif step.op in (Op.AND, Op.OR):
            is_tag = step.rm == ZERO and step.imm in (1, -2)
            yield _Held(row, step.rd, offset, is_indexed or not is_tag)
        elif step.op == Op.MULTIPLY and register == step.ra:
            yield _Held(row, step.rd, offset, True)
        else:
            note(_Role.LOST)

    def _is_kept_across(self, call: int, register: int) -> bool:
        """A compiler knows which of its helpers restore a register, and then goes on to read it."""
        graph = self._graph
        readers = self._readers(call, register) if graph.writes[call] >> register & 1 else ()
        return any(graph.instruction(row).reads >> register & 1 for row in readers)

    def _added_to(self, row: int, step: Instruction, register: int) -> int | None:
        """What a row adds to the register, if that is a constant."""
        if step.rm == ZERO or step.op not in (Op.ADD, Op.SUBTRACT, Op.LOAD, Op.STORE):
            return step.imm
        if step.rm == register and (step.op == Op.SUBTRACT or step.rn == PC):
            return None
        other = constant_before(self._graph, row, step.rn if step.rm == register else step.rm)
        if other is None:
            return None
        sign = -1 if step.op == Op.SUBTRACT else 1
        return self._arithmetic.signed(sign * (other << step.shift) + step.imm)

    def _stored(
        self, row: int, step: Instruction, held: _Held, found: list[_Use]
    ) -> Iterator[_Held]:
        code, size = self.code, self._memory.word_size
        slot = code.slot_of(row)
        role = _Role.LOST if step.size != size else _Role.STORED if slot is None else _Role.SPILLED
        if role is _Role.SPILLED and slot is not None:
            function = self._graph.function_at(row)
            place = Value(Source.STACK, slot + size * step.moved.index(held.register), of=function)
            slots = code.slots(function)
            loads = dict(slots.loads_near(place, size))
            stores = dict(slots.stores_near(place, size))
            reloads = set(self._graph.slot_readers(row, list(loads), list(stores)))
            for load in sorted(reloads):
                access = Access(load, loads[load])
                for register, is_whole in self.overlap(
                    access, Region.of_frame(function), place, size
                ):
                    if is_whole and register == PC:
                        found.append(_Use(_Role.CALLED, load, PC, *held[2:]))
                    elif is_whole:
                        yield held._replace(definition=load, register=register)
                    else:
                        role = _Role.LOST
            # What is not read again is an argument on the stack, unless it only pads a push.
            if not reloads and not step.step and role is _Role.SPILLED:
                role = _Role.STORED
        found.append(_Use(role, row, *held[1:]))


def _is_ancestor(
    wanted: tuple[int, ...],
    place: tuple[int, ...],
    came_from: dict[tuple[int, int], tuple[tuple[int, int], int]],
) -> bool:
    while place != wanted:
        parent = came_from[place[0], place[1]][0]
        if parent == place:
            return False
        place = parent
    return True


class _Search:
    """Follows the addresses of one region from function to function, and through memory."""

    def __init__(self, uses: Uses, region: Region, is_code: bool) -> None:
        self._uses, self._region, self._is_code = uses, region, is_code
        self._code, self._graph, self._memory = uses.code, uses.code.graph, uses.code.memory
        self._found: set[Access] = set()
        # No program computes with the address of a register of the core, or hands it to a callback.
        self.is_hardware = False
        self.stays_in_registers = False  # it then also goes on after an escape
        self._pending: list[_Held] = []
        self._seen: set[_Held] = set()
        self._places: set[tuple[Value, int, bool, bool]] = set()
        self._visits: dict[tuple[int, int], int] = defaultdict(int)
        # For each function: the calls that passed it the address, and how it is returned.
        self._passed_by: dict[int, set[int]] = defaultdict(set)
        self._returned: dict[int, set[_Use]] = defaultdict(set)

    @property
    def _is_over(self) -> bool:
        """A function's address is followed further, to see whether hardware gets it."""
        goes_on = self._is_code or self.stays_in_registers
        return ESCAPES in self._found and (not goes_on or len(self._seen) > _MAX_STEPS)

    def add_constant(self, value: int, row: int, register: int) -> None:
        if self._is_over:
            return
        if register == ZERO:
            is_call = self._graph.flow_at(row) in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
            if is_call or self._graph.instruction(row).op in (Op.LOAD, Op.STORE):
                self._use(
                    _Use(_Role.CALLED if is_call else _Role.ACCESSED, row, ZERO, value, False),
                    False,
                )
        elif register == PC:
            self._use(_Use(_Role.CALLED, row, PC, value, False), False)
        elif register < ZERO:
            # Start-up code works out a section's length from its start, in whatever way.
            is_length = value == self._region.start and self._code.fills_section(row, value)
            self.follow(_Held(row, register, value), ignoring=_Role.LOST if is_length else None)

    def add_words(self) -> None:
        for address, value in self._memory.words_pointing_into(Extent(*self._region[:2])):
            if not any(start <= address < end for start, end in self._code.hardware_tables):
                self._through_memory(number(address), value, False)

    def add_frame(self, function: int) -> None:
        pointer = self._graph.instruction_set.stack_pointer
        for row in self._code.stack_readers(function):
            found: list[_Use] = []
            start = _Held(row, pointer, self._code.stack_address(row, 0).offset)
            for held in self._uses.step(row, start, found):
                self.follow(held)
            for use in found:
                self._use(use, False)
            self._drain()

    def finish(self) -> frozenset[Access]:
        self._drain()
        return frozenset([ESCAPES] if self._is_over and not self._is_code else self._found)

    def _drain(self) -> None:
        while self._pending and not self._is_over:
            if len(self._seen) > _MAX_STEPS:
                self._found.add(ESCAPES)
            self.follow(self._pending.pop())

    def _add(self, held: _Held) -> None:
        if held not in self._seen:
            self._seen.add(held)
            # A recursive function may move a pointer on each time.
            self._visits[held[:2]] += 1
            if self._visits[held[:2]] > _MAX_STEPS // 20:
                self._found.add(ESCAPES)
            else:
                self._pending.append(held)

    def follow(self, held: _Held, ignoring: _Role | None = None) -> None:
        was_passed = held.definition < 0 or self._graph.flow_at(held.definition) != Flow.NEXT
        for use in self._uses.within_function(held.definition, held.register):
            if self._is_over:
                return
            if use.role is ignoring:
                continue
            offset, is_indexed = held.offset + use.offset, held.is_indexed or use.is_indexed
            self._use(_Use(use.role, use.row, use.register, offset, is_indexed), was_passed)

    def _use(self, use: _Use, was_passed: bool) -> None:
        role, row, region = use.role, use.row, self._region
        if role is _Role.ACCESSED:
            self._accessed(use)
        elif not region.start <= use.offset < region.end + self._is_code:
            return
        elif role is _Role.CALLED:
            self._found.update([Access(row, use.offset)] * self._is_code)
        elif (role is _Role.SUBTRACTED and not self._is_code) or (
            self.is_hardware and role in (_Role.LOST, _Role.RETURNED, _Role.SPILLED) and row
        ):
            return
        elif role is _Role.PASSED:
            self._passed(use)
        elif role is _Role.RETURNED:
            self._return(use, was_passed)
        elif role in (_Role.STORED, _Role.SPILLED) and not self.stays_in_registers:
            self._stored(use)
        else:
            self._found.add(
                GOES_TO_HARDWARE if role is _Role.SPECIAL and self._is_code else ESCAPES
            )

    def _accessed(self, use: _Use) -> None:
        region, step = self._region, self._graph.instruction(use.row)
        if self._is_code or (
            region.frame_of == self._graph.function_at(use.row)
            and self._code.slot_of(use.row) is not None
        ):
            return
        if region.start < use.offset + length_of(step) and use.offset < region.end:
            self._found.add(Access(use.row, use.offset, use.is_indexed))
        elif self.is_hardware:
            return
        elif use.is_indexed and step.size == self._memory.word_size and use.offset < region.start:
            # A compiler folds a constant of the index into the address, which then lies before it.
            for address in from_first_elements(self._uses.values.address(use.row)):
                is_before = (
                    address.source is Source.NUMBER and 0 <= region.start - address.offset < REACH
                )
                is_array = 0 < address.stride < region.end - region.start
                if (
                    is_before
                    and is_array
                    and self._memory.may_mean_later_table(address.offset, address.stride)
                ):
                    self._found.add(ESCAPES)

    def _passed(self, use: _Use) -> None:
        if (routine := self._code.memory_routine(use.row)) and not self._is_code:
            self._copied(use, routine == "copy")
            return
        callees, is_open = self._uses.callees(use.row)
        step = self._graph.instruction(use.row)
        register = use.register - self._code.window(use.row)
        is_target = step.op == Op.ADD and step.rn == use.register
        if (
            is_open
            and not (is_target or self.is_hardware)
            and self._uses.may_be_argument(use.row, register)
        ):
            self._found.add(ESCAPES)
        for callee in callees:
            if (callee, register) in self._code.entry_parameters and self._is_code:
                self._found.add(STARTS_THREAD)
                continue
            self._add(_Held(~callee, register, use.offset, use.is_indexed))
            if use.row not in self._passed_by[callee]:
                self._passed_by[callee].add(use.row)
                for returned in list(self._returned[callee]):
                    self._return_to([use.row], returned, True)

    def _copied(self, use: _Use, is_copy: bool) -> None:
        """Filling memory with one byte makes no pointer, and neither does start-up code."""
        code, row = self._code, use.row
        is_destination = use.register == code.argument_register(row, 0)
        if is_destination:
            self._return_to([row], use._replace(register=use.register - code.window(row)), True)
        if is_copy and (is_destination or use.register == code.argument_register(row, 1)):
            self._found.add(
                Access(row, use.offset, use.is_indexed, Op.STORE if is_destination else Op.LOAD)
            )

    def _return(self, use: _Use, was_passed: bool) -> None:
        """An argument goes back only to the calls that passed it."""
        function = self._graph.function_at(use.row)
        key = use._replace(row=int(was_passed))
        if function == self._region.frame_of or key in self._returned[function]:
            return
        if self._code.is_shared(function):
            self._found.add(ESCAPES)
        self._returned[function].add(key)
        if was_passed and self._passed_by[function]:
            self._return_to(sorted(self._passed_by[function]), use, True)
            return
        callers, is_open = self._uses.callers(function)
        if is_open and ESCAPES in self._uses.of_function(function):
            self._found.add(ESCAPES)
        self._return_to(callers, use, False)

    def _return_to(self, calls: Iterable[int], use: _Use, was_passed: bool) -> None:
        for call in calls:
            if self._code.is_tail_call(call):
                self._return(use._replace(row=call), was_passed)
            else:
                register = use.register + self._code.window(call)
                self._add(_Held(call, register, use.offset, use.is_indexed))

    def _stored(self, use: _Use) -> None:
        step, arithmetic = self._graph.instruction(use.row), self._code.arithmetic
        offset = step.size * step.moved.index(use.register)
        slot = self._code.slot_of(use.row)
        if slot is None:
            addresses = from_first_elements(self._uses.values.address(use.row))
        else:
            addresses = [Value(Source.STACK, slot, of=self._graph.function_at(use.row))]
        for address in addresses:
            place = arithmetic.moved(address, offset)
            if place.source is Source.NUMBER and self._memory.is_constant(place.offset):
                continue  # it is a member of what a null pointer points at, with flash at 0
            is_read = self._through_memory(
                place, use.offset, use.is_indexed, with_slots=slot is None
            )
            if self._is_code and place.is_constant and self._memory.position(place.offset) is None:
                is_register = constant_before(self._graph, use.row, step.rn) is not None
                self._found.update([GOES_TO_HARDWARE] * is_register)
            elif self._is_code and place.source is Source.NUMBER:
                self._found.add(Access(IS_STORED, place.offset))
            if slot is not None and use.role is _Role.STORED and not is_read:
                for call in self._code.next_calls(use.row):
                    self._passed_on_stack(call, place.offset, use, set())

    def _passed_on_stack(self, call: int, slot: int, use: _Use, seen: set[int]) -> None:
        callees, is_open = self._uses.callees(call)
        offset = slot - self._code.stack_address(call, 0).offset
        if is_open and not self._code.memory_routine(call):
            self._found.add(ESCAPES)
        for callee in set(callees) - seen if offset >= 0 else ():
            seen.add(callee)
            self._through_memory(Value(Source.STACK, offset, of=callee), use.offset, use.is_indexed)
            for tail_call in self._code.ways_out(callee).tail_calls:
                self._passed_on_stack(tail_call, offset, use, seen)

    def _through_memory(
        self, place: Value, value: int, is_indexed: bool, with_slots: bool = True
    ) -> bool:
        """Go on from each load that may read the address back. Returns whether there is one."""
        memory, size = self._memory, self._memory.word_size
        if (place, value, is_indexed, with_slots) in self._places:
            return True
        self._places.add((place, value, is_indexed, with_slots))
        if len(self._places) > _MAX_STEPS // 10:
            place = GAVE_UP
        extent = memory.extent_at(place.offset) if place.source is Source.NUMBER else None
        if place.source is Source.STACK:
            region = Region.of_frame(place.of)
        elif extent and (not place.stride or memory.starts_array(place.offset, place.stride)):
            region = Region(*extent)
        else:
            # A store through a null pointer is never made.
            self._found.update([ESCAPES] * (not place.is_constant or place.offset >= REACH))
            return True
        accesses = set(self._uses.accesses(region))
        if ESCAPES in accesses:
            self._found.add(ESCAPES)
            return True
        if place.source is Source.STACK and with_slots:
            accesses.update(
                Access(*each) for each in self._code.slots(place.of).loads_near(place, size)
            )
        is_read = False
        for access in sorted(accesses):
            if access.copies is Op.LOAD:
                for copy in sorted(self._uses.other_side(access, place)):
                    is_read = True
                    self._through_memory(copy, value, is_indexed)
            elif not access.copies and self._graph.instruction(access.row).op == Op.LOAD:
                for register, is_whole in self._uses.overlap(access, region, place, size):
                    is_read = True
                    if not is_whole:
                        self._found.add(ESCAPES)
                    elif register == PC:
                        self._use(_Use(_Role.CALLED, access.row, PC, value, is_indexed), False)
                    elif register < ZERO:
                        self._add(_Held(access.row, register, value, is_indexed))
        return is_read
