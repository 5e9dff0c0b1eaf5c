"""Follow an address forward, to every instruction that uses it.

An address escapes if it goes where it cannot be followed. What has not escaped is reached only by
the loads, stores and calls that were found, and so cannot be behind an unknown pointer.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from math import gcd
from typing import NamedTuple, Protocol

import numpy as np

from sizer.arch.constants import constant_before, fold
from sizer.arch.instructions import PC, ZERO, Flow, Op
from sizer.measure.flow.code import LONGEST_ACCESS, Code, Routine, length_of
from sizer.measure.flow.local_uses import Held, LocalUses, Role, Use, overlapping
from sizer.measure.flow.memory import REACH, Extent
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.value import (
    GAVE_UP,
    NEVER_LOADED,
    NO_SLOT,
    NULL,
    Source,
    Value,
    Values,
    constants_in,
    from_first_elements,
    number,
)

_NO_FUNCTION = -1
_SMALLEST_TABLE = 64  # of vectors: a Cortex-M has sixteen of its own
_MAX_CANDIDATES = 24  # of a call whose target is not known; with more, what it is passed escapes
_MAX_COPIED = 16  # words of a copy that are followed one by one
_MAX_STEPS = 2000  # for one region; an address that goes further has escaped


class Region(NamedTuple):
    """Some addresses, the frame of a function, or the blocks that a call allocates."""

    start: int
    end: int
    source: Source = Source.NUMBER
    of: int = NO_SLOT  # as in `Value`

    @staticmethod
    def around(address: Value) -> "Region":
        """The frame or the block."""
        return Region(-1 << 63, 1 << 63, address.source, address.of)

    @staticmethod
    def of_frame(function: int) -> "Region":
        return Region.around(Value(Source.STACK, of=function))

    @property
    def is_frame(self) -> bool:
        return self.source is Source.STACK

    def is_frame_of(self, function: int) -> bool:
        return self.source is Source.STACK and self.of == function

    def holds(self, value: Value) -> bool:
        is_same = value.source is self.source and value.of == self.of
        return is_same and self.start <= value.offset < self.end


class Access(NamedTuple):
    """A load, a store or a call through the address."""

    row: int
    address: int
    is_indexed: bool = False  # something unknown is added to that
    copies: Op = Op.NONE  # LOAD or STORE, if the row is a call of memcpy with that address


# These stand among the accesses.
ESCAPES = Access(-1, 0)
GOES_TO_HARDWARE = Access(-2, 0)  # to a special register, or to a peripheral's
_STARTS_THREAD = -3  # as a row: the access's address is the row that makes a thread of a function
IS_STORED = -4  # as a row: code stores a function's address at the access's address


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
        self.local = LocalUses(code)
        self.is_written = cache(self._find_written)
        self._starts = code.memory.contents.address_at(code.graph.program.functions.start).data

    def accesses(self, region: Region) -> frozenset[Access]:
        """Not those of a frame's own slots. A region that escapes may have no more than ESCAPES."""
        return self._solver.ask(self._find_accesses, region)

    def accesses_by_callees(self, frame: Region) -> frozenset[Access]:
        """Those by the functions that are handed a pointer to a frame, even if it escapes too."""
        search = _Search(self, frame, is_code=False)
        search.stays_in_registers = True
        search.add_frame(frame.of)
        return search.finish()

    def register_accesses(self, region: Region, bases: range) -> frozenset[Access]:
        """The same for registers of the hardware, which code reaches from these addresses."""
        search = _Search(self, region, is_code=False)
        search.add_registers(bases)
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
        for use in self.local.of(definition, register):
            goal, passed = graph.goal.item(use.row), use.register - self.code.window(use.row)
            is_passed = use.role is Role.PASSED and graph.is_first[goal]
            if use.role in (Role.LOST, Role.SUBTRACTED) or use.is_indexed or abs(use.offset) > 1:
                return frozenset([True])
            if is_passed and self.is_taken_apart(~graph.function_at(goal), passed):
                return frozenset([True])
        return frozenset()

    def _taken_that_use(self, register: int) -> frozenset[bool]:
        taken = sorted(self.code.followed | self.code.typed)
        return frozenset([True] * any(self.uses_argument(each, register) for each in taken))

    def _uses_argument(self, function: int, register: int) -> frozenset[bool]:
        graph = self._graph
        for use in self.local.of(~function, register):
            is_result = (
                use.role is Role.RETURNED and use.register == graph.instruction_set.arguments[0]
            )
            if use.role is Role.PASSED:
                goal, passed = graph.goal.item(use.row), use.register - self.code.window(use.row)
                is_used = (
                    self.uses_argument(graph.function_at(goal), passed)
                    if graph.is_first[goal]
                    else self.may_be_argument(use.row, passed)
                )
            elif use.role is Role.SPILLED:
                is_used = bool(self.code.stack_readers(function))
            else:
                is_used = use.role is not Role.RETURNED or is_result
            if is_used:
                return frozenset([True])
        return frozenset()

    def of_function(self, function: int) -> frozenset[Access]:
        """What becomes of its address."""
        if function not in self.code.followed:
            return frozenset([ESCAPES] if function in self.code.typed else [])
        address = self._starts[function] | self._graph.code_bit
        return self._solver.ask(self._find_calls, address)

    def creations(self, function: int) -> set[int]:
        """The calls that may give it to an RTOS as the entry of a thread."""
        return {each.address for each in self.of_function(function) if each.row == _STARTS_THREAD}

    def callers(self, function: int) -> tuple[list[int], bool]:
        """The rows that may call it, and whether something else may too."""
        uses = self.of_function(function)
        indirect = sorted(each.row for each in uses if each.row >= 0)
        callers = self.code.direct_callers(function) + indirect
        is_open = ESCAPES in uses or GOES_TO_HARDWARE in uses or bool(self.creations(function))
        is_reached = callers or function in self.code.followed or self._is_run_into(function)
        return callers, is_open or not is_reached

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

    def receivers(self, call: int) -> tuple[list[int], bool]:
        """As `callees`, but with each function that an unknown pointer can lead to, if few can."""
        callees, is_open = self.callees(call)
        code = self.code
        if not is_open or len(code.typed) > _MAX_CANDIDATES or code.calls_rom:
            return callees, is_open
        if self._graph.flow_at(call) not in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER) or any(
            self._may_lead_outside(each) for each in self.values.destination(call)
        ):
            return callees, True
        arrivals = self._solver.ask(self._arrivals)
        found = {function for row, function in arrivals if row in (call, ESCAPES.row)}
        if _NO_FUNCTION in found:
            return callees, True
        return sorted(found.union(callees, code.typed)), False

    def _may_lead_outside(self, value: Value) -> bool:
        if value.source is Source.OUTSIDE:
            return not self.is_written(value.of)
        if value.source is Source.NUMBER:
            return value.offset >= REACH and self._memory.position(value.offset) is None
        return value.source is Source.COMPUTED

    def _find_written(self, address: int) -> bool:
        """Whether the program stores to an address outside the file, which is then no ROM."""
        search = _Search(self, Region(address, address + 1), is_code=False)
        search.stays_in_function = True
        search.add_registers(range(address - REACH, address + 1))
        steps = (self._graph.instruction(each.row) for each in search.finish() if each.row >= 0)
        return any(step.op == Op.STORE for step in steps)

    @cached_property
    def round_numbers(self) -> list[Held]:
        """Compilers make a peripheral's address from small constants, and add it to an index."""
        graph, forms, mask = self._graph, self._graph.forms, self._memory.mask
        is_sum = np.isin(forms.op, (Op.ADD, Op.OR)) & (forms.rd < ZERO)
        found = []
        for row in graph.rows_with(
            is_sum & (forms.imm >> 16 != 0) & (forms.imm >> 16 != -1)
        ).tolist():
            step = graph.instruction(row)
            found.append(Held(row, step.rd, step.imm & mask, step.rn != ZERO))
        is_shift = is_sum & (forms.shift >= 8) & (forms.rn == ZERO) & (forms.word < 1 << 16)
        for row in graph.rows_with(is_shift).tolist():
            found += (Held(row, graph.instruction(row).rd, each.value) for each in fold(graph, row))
        return found

    def _arrivals(self) -> frozenset[tuple[int, int]]:
        """Each row that an address is followed to, or the row of ESCAPES, with the function."""
        found: set[tuple[int, int]] = set()
        escaped = len(self.code.typed)
        for function in sorted(self.code.followed):
            with self._solver.own_steps():
                uses = self.of_function(function)
            found.update((each.row, function) for each in uses)
            if (escaped := escaped + (ESCAPES in uses)) > _MAX_CANDIDATES:
                return frozenset([(ESCAPES.row, _NO_FUNCTION)])
        return frozenset(found)

    def overlap(
        self, access: Access, region: Region, place: Value, size: int
    ) -> list[tuple[int, bool]]:
        """As `overlapping`, for an access whose address may be indexed."""
        step = self._graph.instruction(access.row)
        addresses = [
            place._replace(offset=access.address, stride=int(access.is_indexed), descends=True)
        ]
        if access.is_indexed:
            known = from_first_elements(self.values.address(access.row))
            is_known = all(each.source is Source.NUMBER or each.is_relative for each in known)
            if is_known and (access.address >= region.start or any(map(region.holds, known))):
                addresses = [each for each in known if region.holds(each)]
        return overlapping(step, addresses, place, size, region.is_frame)

    def other_side(self, copy: Access, place: Value) -> Values:
        """The places that a call of memcpy may copy to or from a place."""
        own, other = (1, 0) if copy.copies is Op.LOAD else (0, 1)
        size = self._memory.word_size
        lengths = self.values.argument(copy.row, 2)
        length = max(constants_in(lengths), default=0)
        if not all(each.is_constant for each in lengths):
            length = 1 << 8 * size
        starts = [place._replace(offset=copy.address, stride=int(copy.is_indexed))]
        if copy.is_indexed:
            known = from_first_elements(self.values.argument(copy.row, own))
            is_known = all(each.source is place.source and each.of == place.of for each in known)
            starts = known if is_known else starts
        moves: set[tuple[int, int]] = set()
        for start in starts:
            distance, period = place.offset - start.offset, gcd(start.stride, place.stride)
            if not period:
                moves.update([(distance, 0)] * (0 <= distance < length))
                continue
            distance, period = (distance % period, period) if period >= size else (0, size)
            if length // period > _MAX_COPIED:
                moves.add((distance, period))
            else:
                moves.update((each, 0) for each in range(distance, length, period))
        others = [
            each
            for each in self.values.argument(copy.row, other)
            if each != NULL and not (each.is_constant and self._memory.is_load_address(each.offset))
        ]
        return frozenset(self._arithmetic.moved(each, *move) for each in others for move in moves)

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
            if self.code.is_shared(region.of):
                return frozenset([ESCAPES])
            search.add_frame(region.of)
            return search.finish()
        if region.source is Source.HEAP:
            search.add_block(region.of)
            return search.finish()
        search.is_own_address = True
        search.add_words()
        for value, row, register in self.origins(region.start, region.end):
            search.add_constant(value, row, register)
        if ESCAPES not in search.finish():
            search.is_own_address = False
            # Code reaches the variables of one file from a single address, also a little below it.
            before = self.origins(region.start - REACH, region.start)
            for value, row, register in before + self.origins(region.end, region.end + REACH // 16):
                if register != ZERO or value > region.start - LONGEST_ACCESS:
                    search.add_constant(value, row, register)
        found = search.finish()
        is_lost = not found and not self._memory.is_referenced(Extent(region.start, region.end))
        return frozenset([ESCAPES]) if is_lost and self._memory.position(region.start) else found


class _Search:
    """Follows the addresses of one region from function to function, and through memory."""

    def __init__(self, uses: Uses, region: Region, is_code: bool) -> None:
        self._uses, self._region, self._is_code = uses, region, is_code
        self._code, self._graph, self._memory = uses.code, uses.code.graph, uses.code.memory
        self._found: set[Access] = set()
        # No program computes with the address of a register of the core, or hands it to a callback.
        self.is_hardware = False
        self.stays_in_function = False  # it then asks nothing whose answer may still grow
        self.is_own_address = False  # and not a neighbour's
        self.stays_in_registers = False  # it then also goes on after an escape
        self._pending: list[Held] = []
        self._seen: set[Held] = set()
        self._places: set[tuple[Value, int, bool, bool]] = set()
        self._visits: dict[tuple[int, int], int] = defaultdict(int)
        # For each function: the calls that passed it the address, and how it is returned.
        self._passed_by: dict[int, set[int]] = defaultdict(set)
        self._returned: dict[int, set[Use]] = defaultdict(set)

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
                    Use(Role.CALLED if is_call else Role.ACCESSED, row, ZERO, value, False),
                    False,
                )
        elif register == PC:
            self._use(Use(Role.CALLED, row, PC, value, False), False)
        elif register < ZERO:
            # Start-up code works out a section's length from its start, in whatever way.
            is_length = value == self._region.start and self._code.fills_section(row, value)
            self.follow(Held(row, register, value), ignoring=Role.LOST if is_length else None)

    def add_registers(self, bases: range) -> None:
        self.is_hardware = True
        for value, row, register in self._uses.origins(bases.start, bases.stop):
            self.add_constant(value, row, register)
        for held in self._uses.round_numbers:
            if held.offset in bases:
                self.follow(held)

    def add_words(self) -> None:
        for address, value in self._memory.words_pointing_into(Extent(*self._region[:2])):
            if not any(start <= address < end for start, end in self._code.hardware_tables):
                self._through_memory(number(address), value, False)

    def add_frame(self, function: int) -> None:
        pointer = self._graph.instruction_set.stack_pointer
        for row in self._code.stack_readers(function):
            found: list[Use] = []
            start = Held(row, pointer, self._code.stack_address(row, 0).offset)
            for held in self._uses.local.step(row, start, found):
                self.follow(held)
            for use in found:
                self._use(use, False)
            self._drain()

    def add_block(self, call: int) -> None:
        result = self._graph.instruction_set.arguments[0]
        self._return_to([call], Use(Role.RETURNED, call, result, 0, False), False)

    def finish(self) -> frozenset[Access]:
        self._drain()
        return frozenset([ESCAPES] if self._is_over and not self._is_code else self._found)

    def _drain(self) -> None:
        while self._pending and not self._is_over:
            if len(self._seen) > _MAX_STEPS:
                self._found.add(ESCAPES)
            self.follow(self._pending.pop())

    def _add(self, held: Held) -> None:
        if held not in self._seen:
            self._seen.add(held)
            # A recursive function may move a pointer on each time.
            self._visits[held[:2]] += 1
            if self._visits[held[:2]] > _MAX_STEPS // 20:
                self._found.add(ESCAPES)
            else:
                self._pending.append(held)

    def follow(self, held: Held, ignoring: Role | None = None) -> None:
        was_passed = held.definition < 0 or self._graph.flow_at(held.definition) != Flow.NEXT
        for use in self._uses.local.of(held.definition, held.register):
            if self._is_over:
                return
            if use.role is ignoring:
                continue
            offset, is_indexed = held.offset + use.offset, held.is_indexed or use.is_indexed
            self._use(Use(use.role, use.row, use.register, offset, is_indexed), was_passed)

    def _use(self, use: Use, was_passed: bool) -> None:
        role, row, region = use.role, use.row, self._region
        if role is Role.ACCESSED:
            self._accessed(use)
        elif self.stays_in_function or not region.start <= use.offset < region.end + self._is_code:
            return
        elif role is Role.CALLED:
            self._found.update([Access(row, use.offset)] * self._is_code)
        elif (role is Role.SUBTRACTED and not self._is_code) or (
            self.is_hardware and role in (Role.LOST, Role.RETURNED, Role.SPILLED) and row
        ):
            return
        elif role is Role.PASSED:
            self._passed(use)
        elif role is Role.RETURNED:
            self._return(use, was_passed)
        elif role in (Role.STORED, Role.SPILLED) and not self.stays_in_registers:
            self._stored(use)
        else:
            self._found.add(GOES_TO_HARDWARE if role is Role.SPECIAL and self._is_code else ESCAPES)

    def _accessed(self, use: Use) -> None:
        region, step = self._region, self._graph.instruction(use.row)
        if self._is_code or (
            region.is_frame_of(self._graph.function_at(use.row))
            and self._code.slot_of(use.row) is not None
        ):
            return
        if region.start < use.offset + length_of(step) and use.offset < region.end:
            self._found.add(Access(use.row, use.offset, use.is_indexed))
        elif self.is_own_address and use.is_indexed and use.offset < region.start:
            self._found.add(Access(use.row, use.offset, True))  # as in table[n - 1]
        elif self.is_hardware:
            return
        elif use.is_indexed and step.size == self._memory.word_size and use.offset < region.start:
            # A compiler folds a constant of the index into the address, which then lies before it.
            for address in from_first_elements(self._uses.values.address(use.row)):
                is_before = (
                    address.source is Source.NUMBER and 0 <= region.start - address.offset < REACH
                )
                # A linker may also line up a constant table from variables of one element each.
                length = region.end - region.start + self._memory.is_constant(region.start)
                is_array = 0 < address.stride < length
                if is_before and is_array and self._memory.may_mean_later_table(address):
                    self._found.add(ESCAPES)

    def _passed(self, use: Use) -> None:
        if (routine := self._code.memory_routine(use.row)) and not self._is_code:
            if routine in (Routine.COPY, Routine.FILL):
                self._copied(use, routine is Routine.COPY)
            return
        callees, is_open = self._uses.receivers(use.row)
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
                self._found.add(Access(_STARTS_THREAD, use.row))
                continue
            self._add(Held(~callee, register, use.offset, use.is_indexed))
            if use.row not in self._passed_by[callee]:
                self._passed_by[callee].add(use.row)
                for returned in list(self._returned[callee]):
                    self._return_to([use.row], returned, True)

    def _copied(self, use: Use, is_copy: bool) -> None:
        """Filling memory with one byte makes no pointer, and neither does start-up code."""
        code, row = self._code, use.row
        is_destination = use.register == code.argument_register(row, 0)
        if is_destination:
            self._return_to([row], use._replace(register=use.register - code.window(row)), True)
        if is_copy and (is_destination or use.register == code.argument_register(row, 1)):
            self._found.add(
                Access(row, use.offset, use.is_indexed, Op.STORE if is_destination else Op.LOAD)
            )

    def _return(self, use: Use, was_passed: bool) -> None:
        """An argument goes back only to the calls that passed it."""
        key = use._replace(row=int(was_passed))
        owners = self._code.running_in(self._graph.function_at(use.row))
        if not self._code.switching_stacks.isdisjoint(owners):
            self._found.add(ESCAPES)
        passed_to = [each for each in owners if was_passed and self._passed_by[each]]
        for function in owners:
            if self._region.is_frame_of(function) or key in self._returned[function]:
                continue
            self._returned[function].add(key)
            if passed_to:
                self._return_to(sorted(self._passed_by[function]), use, True)
                continue
            callers, is_open = self._uses.callers(function)
            if is_open and ESCAPES in self._uses.of_function(function):
                self._found.add(ESCAPES)
            self._return_to(callers, use, False)

    def _return_to(self, calls: Iterable[int], use: Use, was_passed: bool) -> None:
        for call in calls:
            if self._code.is_tail_call(call):
                self._return(use._replace(row=call), was_passed)
            else:
                register = use.register + self._code.window(call)
                self._add(Held(call, register, use.offset, use.is_indexed))

    def _stored(self, use: Use) -> None:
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
                # A ROM has variables too, which the program knows by name and calls through.
                is_variable = is_read and place.offset in self._memory.outside_symbols
                self._found.update([ESCAPES if is_variable else GOES_TO_HARDWARE] * is_register)
            elif self._is_code and place.source is Source.NUMBER:
                self._found.add(Access(IS_STORED, place.offset))
            if slot is not None and use.role is Role.STORED and not is_read:
                for call in self._code.next_calls(use.row):
                    self._passed_on_stack(call, place.offset, use, set())

    def _passed_on_stack(self, call: int, slot: int, use: Use, seen: set[int]) -> None:
        callees, is_open = self._uses.receivers(call)
        offset = slot - self._code.stack_address(call, 0).offset
        if is_open and not self._code.memory_routine(call):
            self._found.add(ESCAPES)
        for callee in set(callees) - seen if offset >= 0 else ():
            seen.add(callee)
            if self._code.reads_stack_arguments(callee):
                place = Value(Source.STACK, offset, of=callee)
                self._through_memory(place, use.offset, use.is_indexed)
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
        if place.is_relative:
            region = Region.around(place)
        elif extent and (not place.stride or memory.bounds_array(place)):
            region = Region(*extent)
        else:
            # A store through a null pointer is never made.
            is_null = place == NEVER_LOADED or (place.is_constant and place.offset < REACH)
            self._found.update([ESCAPES] * (not is_null))
            return True
        accesses = set(self._uses.accesses(region))
        if ESCAPES in accesses:
            self._found.add(ESCAPES)
            return True
        if place.source is Source.STACK and with_slots:
            loads = self._code.slots(place.of).loads_near(place, size)
            accesses.update(Access(row, offset) for row, offset in loads.items())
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
                        self._use(Use(Role.CALLED, access.row, PC, value, is_indexed), False)
                    elif register < ZERO:
                        self._add(Held(access.row, register, value, is_indexed))
        return is_read
