"""Follow a register backward, through memory, callers and callees, to the values it can hold."""

from collections.abc import Iterable, Iterator
from itertools import product
from math import gcd

from sizer.arch.constants import base_registers, constant_before
from sizer.arch.instructions import ELSEWHERE, PC, PC_UP, ZERO, Flow, Instruction, Op, Special
from sizer.measure.flow.code import Code, Routine
from sizer.measure.flow.memory import REACH
from sizer.measure.flow.solver import Solver
from sizer.measure.flow.uses import ESCAPES, Access, Region, Uses
from sizer.measure.flow.value import (
    ANY_NUMBER,
    ANY_SLOT,
    ARGUMENT,
    COMPUTED,
    GAVE_UP,
    NEVER_LOADED,
    NO_SLOT,
    NULL,
    RETURN_ADDRESS,
    UNKNOWN,
    Source,
    Value,
    Values,
    from_first_elements,
    index,
    is_unknown,
    number,
)

# The calls that led to the function, outermost first. With none, any caller is meant. If the first
# is OPEN, what comes from further out is not followed, and is given as ARGUMENT.
Context = tuple[int, ...]
OPEN = -1

_SHIFTS = (Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.SHIFT_SIGNED)
_MAX_CONTEXT = 8
_MAX_ROUNDS = 3  # after which a sum that still grows is taken for one in a loop
_LOWEST_OBJECT = 0x40  # below it lie the core's own vectors, where flash starts at 0
_LONGEST_DISTANCE = 1 << 26  # within an image's flash; a larger number is no offset in it
_MAX_STEPS = 3000  # for one question from outside; what is left then is not followed
_MAX_PARTS = 4  # records of a table whose bytes are followed, in every combination
_MAX_PAIRS = 256  # of operands; with more, the result is not followed


class ValueAnalysis:
    """One that is made from another, with an `element`, reads records as they are set up.

    Every table that is indexed is then read at that one element. A frame or a table of the linker's
    holds what is seen to be stored in it, even if a pointer to it has escaped.
    """

    def __init__(
        self, code: Code, other: "ValueAnalysis | None" = None, element: int | None = None
    ) -> None:
        self.code, self._graph, self._memory = code, code.graph, code.memory
        self._solver, self._element = Solver(), element
        self.uses: Uses = other.uses if other else Uses(code, self._solver, self)
        self._arithmetic, self._join = code.arithmetic, code.arithmetic.joined
        self._bases = base_registers(code.graph)
        self._stack_pointer = code.graph.instruction_set.stack_pointer
        self.most_elements = 0  # of the tables that were indexed

    def before(self, row: int, register: int, context: Context = ()) -> Values:
        """What a register may hold before a row runs."""
        if register >= ZERO:
            return frozenset([self._fixed(row, register)])
        if register == self._stack_pointer:
            return frozenset([self.code.stack_address(row, 0)])
        if register in self._bases:
            return frozenset([number(self._bases[register])])
        return self._joined(self._graph.definitions(row, register), register, context)

    def destination(self, row: int, context: Context = ()) -> Values:
        """Where a call or a jump through a register may lead."""
        return self.result(row, PC, context)

    def argument(self, call: int, nth: int, context: Context = ()) -> Values:
        """What a call passes, if each argument takes one word."""
        registers = self._graph.instruction_set.arguments
        if nth < len(registers):
            return self._passed(call, registers[nth], context)
        offset = (nth - len(registers)) * self._memory.word_size
        return self._slot_before(call, self.code.stack_address(call, offset).offset, context)

    def member(
        self, call: int, pointers: Values, offset: int, size: int, context: Context
    ) -> Values:
        """What a callee would load through one of its arguments."""
        addresses = frozenset(self._arithmetic.moved(each, offset) for each in pointers)
        return self._load(addresses, size, False, (*context, call))

    def address(self, row: int, context: Context = ()) -> Values:
        """Where a load or a store goes."""
        return self._sum(row, self._graph.instruction(row), context)

    def stored(self, row: int, register: int, context: Context = ()) -> Values:
        """A register as it comes back from memory, where a number may be a pointer's disguise."""
        values = self.before(row, register, context)
        made = {each for each in values if each.source is Source.UNKNOWN and each.offset}
        made |= values & {COMPUTED}
        return values - made | {GAVE_UP} if made else values

    def result(self, definition: int, register: int, context: Context) -> Values:
        return self._solver.ask(self._result, definition, register, context)

    def _joined(self, definitions: tuple[int, ...], register: int, context: Context) -> Values:
        if len(definitions) == 1:
            return self.result(definitions[0], register, context)
        # Nothing known leads to a landing pad, for one.
        found = set() if definitions else {GAVE_UP}
        for definition in definitions:
            found |= self.result(definition, register, context)
            if GAVE_UP in found:
                break
        return self._join(found)

    def _fixed(self, row: int, register: int) -> Value:
        if register == ZERO:
            return number(0)
        if register > PC_UP or self._graph.instruction(row).rn != register:
            return UNKNOWN if register == ELSEWHERE else COMPUTED
        return number(self._graph.target.item(row) - self._graph.instruction(row).imm)

    def _result(self, row: int, register: int, context: Context) -> Values:
        if self._solver.steps > _MAX_STEPS:
            return frozenset([GAVE_UP])
        if row < 0:
            return self._on_entry(~row, register, context)
        step = self._graph.instruction(row)
        if register != PC and self._graph.flow_at(row) in (Flow.CALL, Flow.CALL_REGISTER):
            if register == step.ra:
                return frozenset([RETURN_ADDRESS])
            is_result = register - self.code.argument_register(row, 0) in (0, 1)
            # After a call that gcc knows not to return, code may read what the call has spoiled.
            is_dead = self._element is not None and not is_result
            return frozenset() if is_dead else self._returned(row, register, context)
        if step.op == Op.LOAD and register in step.moved:
            return self._loaded(row, step, step.size * step.moved.index(register), context)
        if step.step and register == step.rn:
            return self._added(row, self.before(row, register, context), {number(step.step)})
        if register != step.rd or step.op == Op.STORE:
            return frozenset([UNKNOWN if step.rn == ELSEWHERE else COMPUTED])
        return self._computed(row, step, context)

    # Arithmetic

    def _computed(self, row: int, step: Instruction, context: Context) -> Values:
        if step.op in (Op.ADD, Op.SUBTRACT):
            return self._sum(row, step, context)
        if step.op in (Op.READ_SPECIAL, Op.WRITE_SPECIAL, Op.SET_SPECIAL):
            return frozenset(
                [RETURN_ADDRESS if step.special == Special.RESUME_ADDRESS else UNKNOWN]
            )
        if step.op in (Op.OTHER, Op.COMPARE):
            return frozenset([COMPUTED if step.op == Op.OTHER else ANY_NUMBER])
        if step.op == Op.MULTIPLY and step.ra != ZERO:
            products = self._any_product(row, step, context)
            return self._added(row, self.before(row, step.ra, context), products)
        if step.op == Op.MULTIPLY and self._repeats(row):
            return self._any_product(row, step, context)
        if self._repeats(row) and step.op not in (Op.AND, Op.OR, Op.TOP_HALF):
            return frozenset([ANY_NUMBER])
        firsts, seconds = self.before(row, step.rn, context), self._second(row, step, context)
        return self._join(self._combined(step.op, *pair) for pair in _pairs(firsts, seconds))

    def _any_product(self, row: int, step: Instruction, context: Context) -> Values:
        """An index times the size of an element, which generic code is given as a variable."""
        if (scaled := self.code.scaled(row, step.rd, after=True)) or step.rm == ELSEWHERE:
            return frozenset([scaled or ANY_NUMBER])
        for register in (step.rm, step.rn):
            sizes = self.before(row, register, context)
            if all(each.is_constant for each in sizes):
                return frozenset(self._arithmetic.times(ANY_NUMBER, each.offset) for each in sizes)
        return frozenset([ANY_NUMBER])

    def _repeats(self, row: int) -> bool:
        """Whether a row's result feeds the row again, in a loop, through memory or by recursion."""
        return self._solver.rounds > _MAX_ROUNDS or self.code.feeds_itself(row)

    def _combined(self, op: int, first: Value, second: Value) -> Value:
        arithmetic = self._arithmetic
        if ARGUMENT in (first, second):
            return ARGUMENT
        if first.is_constant and not second.is_constant and op in (Op.MULTIPLY, Op.AND, Op.OR):
            first, second = second, first
        if not second.is_constant:
            return ANY_NUMBER if op in _SHIFTS else COMPUTED
        constant = second.offset
        if op in (Op.MULTIPLY, Op.SHIFT_LEFT):
            factor = arithmetic.signed(constant) if op == Op.MULTIPLY else 1 << (constant & 63)
            return arithmetic.times(first, factor)
        if op == Op.AND:
            return arithmetic.masked(first, constant)
        if not first.is_constant:
            # Setting the lowest bit marks a pointer as one to Thumb code.
            keeps = op == Op.OR and (constant == 1 or first == RETURN_ADDRESS)
            return first if keeps else ANY_NUMBER if op in _SHIFTS else COMPUTED
        if op == Op.SHIFT_RIGHT:
            return number(first.offset >> (constant & 63))
        if op == Op.SHIFT_SIGNED:
            return number(arithmetic.signed(first.offset) >> (constant & 63) & self._memory.mask)
        return number((first.offset & 0xFFFF if op == Op.TOP_HALF else first.offset) | constant)

    def _second(self, row: int, step: Instruction, context: Context, sign: int = 1) -> Values:
        arithmetic = self._arithmetic
        if step.rm == ZERO:
            return frozenset([number(step.imm & self._memory.mask)])
        scaled = (
            arithmetic.times(each, sign << step.shift)
            for each in self.before(row, step.rm, context)
        )
        return frozenset(arithmetic.moved(each, step.imm) for each in scaled)

    def _sum(self, row: int, step: Instruction, context: Context) -> Values:
        is_access, sign = step.op in (Op.LOAD, Op.STORE), -1 if step.op == Op.SUBTRACT else 1
        if ZERO in (step.rn, step.rm):
            firsts = self.before(row, step.rn, context)
            seconds = self._second(row, step, context, sign)
        elif not is_access and (multiple := self.code.multiple(row)):
            values = self.before(multiple.row, multiple.register, context)
            firsts = frozenset([NULL])
            seconds = frozenset(self._arithmetic.times(each, multiple.factor) for each in values)
        else:
            # An index is not followed. It may choose any element.
            first = self.code.scaled(row, step.rn)
            second = self.code.scaled(row, step.rm, sign << step.shift)
            firsts = frozenset([first]) if first else self.before(row, step.rn, context)
            seconds = frozenset([second]) if second else self._second(row, step, context, sign)
        if is_access:
            # With flash at address 0, a null pointer would seem to point at something.
            is_null = constant_before(self._graph, row, step.rn) == 0 if NULL in firsts else False
            firsts = firsts if is_null or step.rm != ZERO else firsts - {NULL}
            return self._sums(row, _pairs(firsts, seconds))
        return self._added(row, firsts, seconds)

    def _added(self, row: int, firsts: Values, seconds: Iterable[Value]) -> Values:
        """In a loop, the first sum stands for all later ones, as a start with a stride."""
        arithmetic, pairs = self._arithmetic, _pairs(firsts, seconds)
        if seconds == {NULL} or not self._repeats(row):
            return self._sums(row, pairs)
        if self._solver.rounds > 4 * _MAX_ROUNDS:
            return frozenset([GAVE_UP, ANY_NUMBER])
        found = set()
        for first, second in pairs:
            if self._is_address(second) and not self._is_address(first):
                first, second = second, first
            step = arithmetic.signed(second.offset) if second.is_constant else 1
            stride = second.stride if second.source is Source.INDEX else abs(step)
            start = first if first.stride else arithmetic.plus(first, second)
            if not self._is_address(first):
                start = index(gcd(first.stride or first.offset, stride))
            found.add(arithmetic.moved(start, 0, stride, step < 0 or second.descends))
        return self._join(found)

    def _sums(self, row: int, pairs: Iterable[tuple[Value, Value]]) -> Values:
        step = self._graph.instruction(row)
        if step.rn < ZERO and step.rm < ZERO:
            pairs = (pair for pair in pairs if not self._are_both_pointers(*pair))
        return self._join(self._arithmetic.plus(*pair) for pair in pairs)

    def _are_both_pointers(self, first: Value, second: Value) -> bool:
        """A C++ pointer to a member holds a function, or else an offset to add to a vtable."""
        memory = self._memory
        if not (first.is_constant and second.is_constant):
            return False
        offsets = (first.offset, second.offset)
        return (
            min(offsets) >= _LONGEST_DISTANCE
            and memory.position(sum(offsets) & memory.mask) is None
            and all(memory.position(each) is not None for each in offsets)
            and any(
                memory.starts_function(each & ~1) or memory.starts_function(each + 1)
                for each in offsets
            )
        )

    def _is_address(self, value: Value) -> bool:
        if value.source is not Source.NUMBER:
            return value.source is not Source.INDEX
        memory = self._memory
        # An empty table may lie just past the last section.
        is_placed = memory.position(value.offset) or memory.is_empty_table(
            value.offset, value.stride + 1
        )
        return value.offset >= REACH or (value.offset >= _LOWEST_OBJECT and bool(is_placed))

    # Calls

    def _on_entry(self, function: int, register: int, context: Context) -> Values:
        code, conventions = self.code, self._graph.instruction_set
        if register in conventions.links:
            return self._link_on_entry(function, register)
        if context == (OPEN,):
            return frozenset([ARGUMENT])
        if context:
            return self._passed(context[-1], register, context[:-1])
        if typed := code.typing.argument(function, register):
            return frozenset([typed])
        callers, is_open = self.uses.callers(function)
        if is_open:
            return frozenset([GAVE_UP if callers else UNKNOWN])
        return self._from_callers(self._passed(row, register, ()) for row in callers)

    def _link_on_entry(self, function: int, link: int) -> Values:
        """Assembly may pass a function in the link register, and then jump."""
        graph, jumps = self._graph, self.code.direct_callers(function)
        is_only_jumped_to = function not in self.code.followed and not any(
            graph.flow_at(row) == Flow.CALL for row in jumps
        )
        passed = [constant_before(graph, row, link) for row in jumps] if is_only_jumped_to else []
        if not passed or None in passed:
            return frozenset([RETURN_ADDRESS])
        return frozenset(number(each) for each in passed if each is not None)

    def _passed(self, call: int, register: int, context: Context) -> Values:
        """What the callee finds in a register. A veneer restores that with the pop that jumps."""
        step = self._graph.instruction(call)
        if step.op == Op.LOAD and register in step.moved:
            return self.result(call, register, context)
        return self.before(call, register + self.code.window(call), context)

    def _from_callers(self, each_callers: Iterator[Values]) -> Values:
        """Once one caller passes what is not known, the others need not be asked."""
        found: set[Value] = set()
        for values in each_callers:
            if is_unknown(values):
                return frozenset([GAVE_UP])
            found |= values
        return self._join(found)

    def _returned(self, call: int, register: int, context: Context) -> Values:
        routine = self.code.memory_routine(call)
        if routine and register == self.code.argument_register(call, 0):
            is_new = routine is Routine.ALLOCATE
            block = Value(Source.HEAP, of=call)
            return frozenset([block]) if is_new else self.argument(call, 0, context)
        callees, is_open = self.uses.callees(call)
        found = {UNKNOWN} if is_open or self.code.returns_twice(call) else set()
        register -= self.code.window(call)
        for callee in callees:
            values = self._solver.ask(self._on_exit, callee, register, (OPEN,))
            if ARGUMENT in values:
                is_new = len(context) < _MAX_CONTEXT and call not in context
                inner = (*context, call) if is_new else ()
                values = self._solver.ask(self._on_exit, callee, register, inner)
            found |= values
        return self._join(found)

    def _on_exit(self, function: int, register: int, context: Context) -> Values:
        returns, tail_calls = self.code.ways_out(function)
        found: set[Value] = set()
        for row in returns:
            is_set_there = self._graph.writes[row] >> register & 1
            found |= (self.result if is_set_there else self.before)(row, register, context)
            if is_unknown(found):
                return frozenset([GAVE_UP])
        for row in tail_calls:
            found |= self._solver.ask(self._returned, row, register, context)
        return self._join(found)

    # Memory

    def _loaded(self, row: int, step: Instruction, offset: int, context: Context) -> Values:
        if PC <= step.rn <= PC_UP and step.rm == ZERO:
            address = self._graph.target.item(row) + offset
            return frozenset([number(self._memory.read(address, step.size))])
        slot = self.code.slot_of(row)
        if slot is not None and step.size == self._memory.word_size:
            return self._slot_before(row, slot + offset, context)
        addresses = frozenset(
            self._arithmetic.moved(each, offset) for each in self.address(row, context)
        )
        return self._load(addresses, step.size, bool(step.signed), context)

    def _load(self, addresses: Values, size: int, signed: bool, context: Context) -> Values:
        found: set[Value] = set()
        for address in from_first_elements(addresses):
            if (
                NEVER_LOADED in addresses
                and address.source is Source.NUMBER
                and self._memory.position(address.offset) is None
            ):
                continue
            if address.source is Source.NUMBER:
                found |= self._solver.ask(self._in_memory, address, size, signed)
            elif address.source is Source.STACK:
                found |= self._in_frame(address, size, context)
            elif address.source is Source.HEAP:
                found |= self._solver.ask(self._in_block, address, size)
            elif address in (ARGUMENT, NEVER_LOADED):
                found.add(address)
            else:
                found.add(self.code.typing.loaded(address) or _loaded_through(address))
        if size < self._memory.word_size:
            found = {self._arithmetic.narrowed(each, size, signed) for each in found}
        return self._join(found)

    def _in_memory(self, address: Value, size: int, signed: bool) -> Values:
        memory, start, stride = self._memory, address.offset, address.stride
        # Start-up code copies the first values of variables, which count for them in any case.
        is_empty = memory.is_empty_table(start, stride or size)
        if memory.position(start) is None:
            is_null = abs(self._arithmetic.signed(start)) < REACH and not stride
            if is_empty or is_null or memory.is_load_address(start):
                return frozenset([NEVER_LOADED] * is_empty)
            return frozenset([GAVE_UP if stride else Value(Source.OUTSIDE, of=start)])
        if start < _LOWEST_OBJECT and (stride or start != memory.word_size):
            return frozenset([GAVE_UP] if stride else [])
        spans, found = [range(start, start + 1)], set()
        if stride:
            spans = [memory.elements(start, stride)]
            self.most_elements = max(self.most_elements, len(spans[0]))
            if self._element is not None:
                spans = [spans[0][self._element : self._element + 1]]
            elif not (memory.bounds_array(address) or is_empty):
                found.add(GAVE_UP)
            elif size == memory.word_size and not is_empty:
                others = memory.unreferenced_after(start)
                spans += (
                    range(first + (start - first) % stride, end, stride) for first, end in others
                )
        for span in filter(None, spans):
            is_text = len(span) == 1 and size == memory.word_size and memory.is_text(span[0])
            if is_text or (len(span) == 1 and memory.is_instruction(span[0])):
                found.add(ANY_NUMBER)
            elif len(span) == 1:
                found.add(number(memory.read(span[0], size, signed)))
            elif size == memory.word_size:
                # Of a table's other words, it is enough to know that they are there.
                addresses, has_others = memory.addresses_in(span)
                found.update(map(number, addresses), [ANY_NUMBER] * has_others)
            elif size < stride and len(span) <= _MAX_PARTS:
                # Code reads a pointer in a packed record by its parts.
                found.update(number(memory.read(each, size, signed)) for each in span)
            else:
                found.add(ANY_NUMBER)
            for extent in memory.variables_in(span):
                found |= self._written(Region(*extent), address, size)
        return self._join([*found, *[NEVER_LOADED] * is_empty])

    def _in_block(self, address: Value, size: int) -> Values:
        return self._join([NULL, *self._written(Region.around(address), address, size)])

    def _written(self, region: Region, address: Value, size: int) -> set[Value]:
        """What may be stored at an address through a pointer."""
        accesses = self.uses.accesses(region)
        if ESCAPES in accesses:
            is_table = region.source is Source.NUMBER and self._memory.is_lined_up(region.start)
            if self._element is None or not (region.is_frame or is_table):
                return {self.code.typing.variable(address) or UNKNOWN}
            accesses = self.uses.accesses_by_callees(region) if region.is_frame else frozenset()
        found: set[Value] = set()
        for access in sorted(accesses - {ESCAPES}):
            if access.copies is Op.STORE:
                sources = self.uses.other_side(access, address)
                found |= self._solver.ask(self._load, sources, size, False, ())
            elif not access.copies and self._graph.instruction(access.row).op == Op.STORE:
                for register, is_whole in self.uses.overlap(access, region, address, size):
                    found |= self._moved_by(access, register, is_whole, size)
        return found

    def _moved_by(self, access: Access, register: int, is_whole: bool, size: int) -> Values:
        """What a store of a register leaves in a place that it overlaps."""
        if is_whole:
            return self.stored(access.row, register)
        if register == ELSEWHERE or constant_before(self._graph, access.row, register) is None:
            return frozenset([UNKNOWN])  # it may be a part of a pointer that is copied
        if access.is_indexed:
            return frozenset()
        return frozenset([ANY_NUMBER if size < self._memory.word_size else NULL])

    def _in_frame(self, address: Value, size: int, context: Context) -> Values:
        """A load through a pointer. If the context has the call that passed it, that tells more."""
        function = address.of
        calls = [
            n
            for n, row in enumerate(context)
            if row >= 0 and self._graph.function_at(row) == function
        ]
        if calls and not address.stride and size == self._memory.word_size:
            return self._slot_before(context[calls[-1]], address.offset, context[: calls[-1]])
        return self._solver.ask(self._ever_in_frame, address, size)

    def _ever_in_frame(self, address: Value, size: int) -> Values:
        function, region = address.of, Region.of_frame(address.of)
        found = self._written(region, address, size)
        is_variadic = address.offset >= 0
        for access in self.code.slots(function).stores_near(address, size).items():
            for register, is_whole in self.uses.overlap(Access(*access), region, address, size):
                is_unchanged = (
                    self._graph.definitions(access[0], register) == (~function,)
                    if register < ZERO
                    else False
                )
                is_argument = register in self._graph.instruction_set.arguments
                # What a function saves for its caller is no part of any variable.
                if is_argument or not is_unchanged:
                    found |= self._moved_by(Access(*access), register, is_whole, size)
                # Variable arguments are put right under those that the caller has on the stack.
                is_variadic |= is_argument and is_unchanged and self.code.ends_frame(access[0])
        if is_variadic:
            slot = max(address.offset, 0)
            found |= (
                {GAVE_UP} if address.stride and self.code.gets_stack_arguments(function) else set()
            )
            found |= set() if address.stride else self._passed_on_stack(function, slot, ())
        return self._join(found)

    def _slot_before(self, row: int, slot: int, context: Context) -> Values:
        """What a word of the function's own frame holds."""
        code, function, size = self.code, self._graph.function_at(row), self._memory.word_size
        address, region = Value(Source.STACK, slot, of=function), Region.of_frame(function)
        stores = code.slots(function).stores_near(address, size)
        found: set[Value] = set()
        for store in self._graph.slot_definitions(row, tuple(stores)):
            if store >= 0:
                access = Access(store, stores[store])
                for register, is_whole in self.uses.overlap(access, region, address, size):
                    found |= self.before(store, register, context) if is_whole else {UNKNOWN}
            elif slot >= 0:
                found |= self._passed_on_stack(~store, slot, context)
        if found == {RETURN_ADDRESS}:
            return frozenset(found)
        if code.is_shared(function):
            found.add(GAVE_UP)
        overwritten = self._solver.ask(self._overwritten, address)
        return self._join(found | overwritten if found else overwritten)

    def _overwritten(self, address: Value) -> Values:
        return self._join(
            self._written(Region.of_frame(address.of), address, self._memory.word_size)
        )

    def _passed_on_stack(self, function: int, slot: int, context: Context) -> Values:
        if context == (OPEN,):
            return frozenset([ARGUMENT])
        if context:
            return self._solver.ask(self._outgoing, context[-1], slot, context[:-1])
        callers, is_open = self.uses.callers(function)
        if is_open:
            return frozenset([GAVE_UP if callers else UNKNOWN])
        return self._from_callers(
            self._solver.ask(self._outgoing, row, slot, ()) for row in callers
        )

    def _outgoing(self, call: int, offset: int, context: Context) -> Values:
        """No pointer leads to an argument that is put on the stack for a call."""
        code, function = self.code, self._graph.function_at(call)
        address, size = code.stack_address(call, offset), self._memory.word_size
        stores = code.slots(function).stores_near(address, size)
        found: set[Value] = set()
        for store in self._graph.slot_definitions(call, tuple(stores)):
            if store < 0:
                return self._slot_before(call, address.offset, context)
            access, region = Access(store, stores[store]), Region.of_frame(function)
            for register, is_whole in self.uses.overlap(access, region, address, size):
                found |= self.before(store, register, context) if is_whole else {UNKNOWN}
        return self._join(found)


def _pairs(firsts: Values, seconds: Iterable[Value]) -> Iterable[tuple[Value, Value]]:
    seconds = list(seconds)
    if len(firsts) > 1 and len(seconds) > 1 and len(firsts) * len(seconds) > _MAX_PAIRS:
        return [(GAVE_UP, ANY_NUMBER)]
    return product(firsts, seconds)


def _loaded_through(pointer: Value) -> Value:
    is_exact = pointer.source is not Source.COMPUTED and not pointer.stride
    slot = ANY_SLOT if not is_exact else pointer.offset if pointer.offset >= 0 else NO_SLOT
    return Value(Source.UNKNOWN, of=slot)
