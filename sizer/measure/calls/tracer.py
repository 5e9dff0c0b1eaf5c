"""Find what a register holds by going backward through its function, along every way there."""

from functools import cache, partial

import numpy as np

from sizer.arch.frames import (
    CALL,
    CALL_REGISTER,
    JUMP_REGISTER,
    Frames,
    Operation,
    Operator,
)
from sizer.measure.calls.listing import Links, Listing
from sizer.measure.calls.memory import Memory
from sizer.measure.calls.private_frames import is_private
from sizer.measure.calls.values import (
    Source,
    Value,
    Values,
    computed,
    indexed,
    loaded,
    number,
    summed,
)

_MOST_STEPS = 24  # of one value's making; this also bounds Python's recursion
_MOST_BLOCKS = 3000  # searched for one register
_NEAR = 16  # rows
_MOST_STORES = 8  # to one local
_MOST_BLOCKS_TO_A_STORE = 32
_BLOCKS_PER_INSTRUCTION = 8  # in all: bounds the time that a damaged file can take


class Tracer:
    """`arrivals` gives the jumps to each row."""

    def __init__(self, listing: Listing, frames: Frames, memory: Memory, arrivals: Links) -> None:
        self._listing, self._frames, self._memory = listing, frames, memory
        self.arrivals = arrivals
        falls_in = np.append(False, listing.goes_on[:-1]) & ~listing.is_first[:-1]
        starts_block = ~falls_in
        starts_block[arrivals.key] = True
        self._falls_in = falls_in.tobytes()
        self._starts_block: bytes = starts_block.tobytes()
        self._is_first, self._conditional = listing.is_first.data, listing.conditional.data
        self._flow, self._origin = listing.flow.data, listing.origin.data
        self._made: dict[tuple[int, int], Values] = {}
        self._at_start: dict[tuple[int, int], Values] = {}  # by block and register
        self._frame_registers = {frames.stack_pointer, *frames.frame_pointers}
        self._steps = 0
        self._allowance = _MOST_BLOCKS + _BLOCKS_PER_INSTRUCTION * len(listing.flow)
        self._locals = cache(partial(_find_locals, listing))
        self._is_private = cache(partial(is_private, listing, stack_pointer=frames.stack_pointer))
        self._switches = cache(partial(_find_switches, listing))

    def destination(self, row: int) -> Values:
        """Where a call or a jump through a register leads."""
        return self.result(row, self._listing.decoded.destination(self._origin[row]))

    def before(self, row: int, register: int) -> Values:
        """What a register holds when a row is about to run."""
        if register == self._frames.stack_pointer:
            is_just_set = self._listing.last_writer(register, row - 1, row) >= 0
            if is_just_set and not self._starts_block[row]:
                upper = self._listing.decoded.operation(self._origin[row - 1], register)
                if upper.operator is Operator.NUMBER:  # the first half of `la sp, top`
                    return frozenset([number(upper.constant)])
            return frozenset([Value(Source.STACK, row)])
        start = self.block_start(row)
        writer = self._listing.last_writer(register, start, row)
        if writer < 0:
            if (start, register) not in self._at_start:
                self._at_start[start, register] = self._search(start, start, register)
            return self._at_start[start, register]
        if self._conditional[writer] and not self._run_together(writer, row):
            return self._search(start, row, register)
        return self._made_by(writer, register)

    def _run_together(self, first: int, last: int) -> bool:
        together = self._listing.decoded.run_together
        return all(self._origin[row] in together for row in range(first + 1, last + 1))

    def block_start(self, row: int) -> int:
        return self._starts_block.rfind(1, 0, row + 1)

    def last_stored(self, row: int, base: int, offset: int) -> Values | None:
        """What the function itself last put in a local. None unless it did so on every way."""
        stores = self._locals(self._listing.function_at(row)).get((base, offset), [])
        last = self._last_stores(row, base, stores)
        return None if last is None else frozenset(self._values_of(last))

    def _search(self, block: int, row: int, register: int) -> Values:
        last_writer, last_start = self._listing.last_writer, self._starts_block.rfind
        found: set[Value] = set()
        seen: set[int] = set()
        pending = [(block, row)]  # a row of a block, and where the search ends in it
        while pending:
            inside, end = pending.pop()
            start = last_start(1, 0, inside + 1)
            while (end := last_writer(register, start, end)) >= 0:
                found |= self._made_by(end, register)
                if not self._conditional[end]:
                    break
            if end >= 0:
                continue
            if known := self._at_start.get((start, register)):
                found |= known
                continue
            self._allowance -= 1
            if len(seen) > _MOST_BLOCKS or self._allowance < 0:
                return computed(row)
            if self._is_first[start]:
                found.add(Value(Source.ARGUMENT, register))
            for earlier in self._earlier(start):
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append((earlier, earlier + 1))
        return frozenset(found) or computed(row)

    def _earlier(self, start: int) -> list[int]:
        earlier = self.arrivals.of(start)
        if self._falls_in[start]:
            return [*earlier, start - 1]
        if earlier or self._is_first[start]:
            return earlier
        return self._switches(self._listing.function_at(start))  # a case whose table is not known

    def _made_by(self, row: int, register: int) -> Values:
        key = row, register
        if known := self._made.get(key):
            return known
        if self._flow[row] in (CALL, CALL_REGISTER):
            return frozenset([Value(Source.STORED, row)])
        self._made[key] = computed(row)  # for a loop that leads back here
        operation = self._listing.decoded.operation(self._origin[row], register)
        values = self._made[key] = self.result(row, operation)
        return values

    def result(self, row: int, operation: Operation) -> Values:
        if self._steps == _MOST_STEPS:
            return computed(row)
        self._steps += 1
        values = self._result(row, operation)
        self._steps -= 1
        return values

    def _result(self, row: int, operation: Operation) -> Values:
        operator, constant, memory = operation.operator, operation.constant, self._memory
        match operator:
            case Operator.NUMBER:
                return frozenset([number(constant)])
            case Operator.LITERAL if (word := memory.literal(constant)) is not None:
                return frozenset([number(word)])
            case Operator.POP:
                return frozenset([Value(Source.POPPED)])
            case Operator.OTHER | Operator.LITERAL:
                return computed(row)
            case Operator.SHIFT if not self._follows_number(row, operation.first):
                return computed(row)  # an index, which is not worth a search
        first = self.before(row, operation.first)
        match operator:
            case Operator.ADD:
                return frozenset(value.plus(constant) for value in first) if constant else first
            case Operator.LOAD if self._is_frame(operation.first, first):
                return self._local(row, operation)
            case Operator.LOAD:
                return frozenset(v for base in first for v in loaded(memory, base, constant))
            case Operator.INDEX:
                return frozenset(indexed(memory, base, row) for base in first)
            case Operator.SUM:
                return summed(memory, first, self.before(row, operation.second), row)
            case Operator.DIFFERENCE:
                second = self._applied(row, Operation(Operator.NEGATE, operation.second))
                return summed(memory, first, second, row)
            case Operator.LOAD_INDEXED:
                if not any(base.is_number for base in first):
                    first = self.before(row, operation.second)  # either may be the index
                bases = {indexed(memory, base, row) for base in first}
                return frozenset(v for base in bases for v in loaded(memory, base, 0))
        return self._applied(row, operation)

    def _follows_number(self, row: int, register: int) -> bool:
        """Whether the nearest row before this one that writes the register sets it to a number."""
        writer = self._listing.last_writer(register, row - _NEAR, row)
        if writer < 0:
            return False
        made = self._listing.decoded.operation(self._origin[writer], register)
        return made.operator is Operator.NUMBER

    def _applied(self, row: int, operation: Operation) -> Values:
        """An operation that is followed only for numbers."""
        values, constant = self.before(row, operation.first), operation.constant
        if operation.operator is Operator.MASK and all(v.is_on_stack for v in values):
            slack = ~constant & self._memory.mask & ~3  # the most that aligning can take off
            return frozenset(value.plus(-slack) for value in values)
        if not all(value.is_number for value in values):
            return computed(row)
        numbers = [value.offset & self._memory.mask for value in values]
        match operation.operator:
            case Operator.NEGATE:
                numbers = [-each for each in numbers]
            case Operator.SHIFT:
                numbers = [n << constant if constant >= 0 else n >> -constant for n in numbers]
            case Operator.MASK:
                numbers = [each & constant for each in numbers]
            case _:
                numbers = [constant << 16 | each & 0xFFFF for each in numbers]
        return frozenset(map(number, numbers))

    def _is_frame(self, register: int, values: Values) -> bool:
        return register in self._frame_registers and all(value.is_on_stack for value in values)

    def _local(self, row: int, load: Operation) -> Values:
        """What the function stores in a local, and what a callee may have put there."""
        function, base = self._listing.function_at(row), load.first
        stores = self._locals(function).get((base, load.constant), [])
        if not 0 < len(stores) <= _MOST_STORES:
            return frozenset([Value(Source.STACK, row, (load.constant,))])
        last = self._last_stores(row, base, stores)
        found = self._values_of(last or stores)
        if not last or base == self._frames.stack_pointer or not self._is_private(function, base):
            found.add(Value(Source.LOCAL))
        if len(stores) > 1:  # the place may serve other variables at other times
            found = {Value(Source.TABLED, offset=v.offset) if v.is_number else v for v in found}
        return frozenset(found)

    def _values_of(self, stores: list[tuple[int, int]]) -> set[Value]:
        copies = (self.result(row, Operation(Operator.ADD, register)) for row, register in stores)
        return set().union(*copies)

    def _last_stores(
        self, row: int, base: int, stores: list[tuple[int, int]]
    ) -> list[tuple[int, int]] | None:
        """Those that can be the last before a row. None if some way has none, or moves the base."""
        listing, is_sp = self._listing, base == self._frames.stack_pointer
        found: set[tuple[int, int]] = set()
        seen: set[int] = set()
        pending = [(self.block_start(row), row)]
        while pending:
            start, end = pending.pop()
            store = max((each for each in stores if start <= each[0] < end), default=None)
            after = store[0] if store else start
            is_moved = listing.last_writer(base, after, end) >= 0
            if is_moved or (is_sp and listing.grows[after:end].any()):
                return None
            if store:
                if self._conditional[store[0]]:
                    return None
                found.add(store)
                continue
            ways = self._earlier(start)
            if not ways or self._is_first[start] or len(seen) > _MOST_BLOCKS_TO_A_STORE:
                return None
            pending += ((self.block_start(way), way + 1) for way in set(ways) - seen)
            seen.update(ways)
        return sorted(found) or None


def _find_locals(listing: Listing, function: int) -> dict[tuple[int, int], list[tuple[int, int]]]:
    """By base register and offset: the rows that store there, each with its register."""
    first, end = int(listing.first[function]), int(listing.end[function])
    origins, decoded = listing.origin[first:end], listing.decoded
    found: dict[tuple[int, int], list[tuple[int, int]]] = {}
    for n in np.flatnonzero(decoded.stores[origins]).tolist():
        for register, base, offset in decoded.stored(origins.item(n)):
            found.setdefault((base, offset), []).append((first + n, register))
    return found


def _find_switches(listing: Listing, function: int) -> list[int]:
    first, end = listing.first[function], listing.end[function]
    rows: list[int] = (np.flatnonzero(listing.flow[first:end] == JUMP_REGISTER) + first).tolist()
    return rows
