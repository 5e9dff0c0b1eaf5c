"""What a Cortex-M program writes to the NVIC, and so which of its handlers can preempt which.

Two handlers of one priority are never on the stack together. The order of priorities does not
matter for that, so a level is only a number that stands for one.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import gcd
from typing import NamedTuple

import numpy as np

from sizer.arch.instructions import Op
from sizer.measure.calls.targets import contexts_of
from sizer.measure.flow.uses import ESCAPES, Access, Region
from sizer.measure.flow.value import ARGUMENT, Source, Values, constants_in
from sizer.measure.flow.values import Context, ValueAnalysis

# As the architecture reference manuals give them.
FIRST_IRQ, MAX_VECTORS = 16, 16 + 496
_IRQS, _SYSTEM_EXCEPTIONS = range(FIRST_IRQ, MAX_VECTORS), range(4, FIRST_IRQ)
_PERIPHERAL_BUS = 0xE0000000
_NVIC = Region(0xE000E100, 0xE000ED24)
_ENABLES = range(0xE000E100, 0xE000E140)
_IRQ_PRIORITIES = range(0xE000E400, 0xE000E5F0)
_SYSTEM_PRIORITIES = range(0xE000ED14, 0xE000ED24)  # from where exception 0 would have its own
_LEVELS = {"ARMv6-M": 4}
_AFTER_RESET = 0

# Functions that take an IRQ's number, with how many further arguments make its priority. The
# instructions of these are not followed, since they branch on the number and read the grouping.
_SETTERS = {
    "NVIC_SetPriority": 1,  # CMSIS, core_cm*.h
    "__NVIC_SetPriority": 1,
    "HAL_NVIC_SetPriority": 2,  # STM32Cube, *_hal_cortex.c
    "z_arm_irq_priority_set": 2,  # Zephyr, irq_manage.c
}
_ENABLERS = ("NVIC_EnableIRQ", "__NVIC_EnableIRQ", "HAL_NVIC_EnableIRQ", "arch_irq_enable")
_RENAMED = {"arm_irq_priority_set": "z_arm_irq_priority_set", "arm_irq_enable": "arch_irq_enable"}
_SETS_GROUPING = "HAL_NVIC_SetPriorityGrouping"  # it changes what the HAL's arguments mean
# Zephyr, irq_init.c: start-up code gives every IRQ the priority that drivers call 0.
_SETS_DEFAULTS, _DEFAULT = "z_arm_interrupt_init", ("z_arm_irq_priority_set", 0, 0)


class _Write(NamedTuple):
    """It gives one of some exceptions one of some levels, or enables it."""

    rows: Context  # the calls that lead to it, and then its own row
    exceptions: Sequence[int]
    levels: frozenset[int] | None = None  # None if they are not known


def system_accesses(values: ValueAnalysis, region: Region) -> frozenset[Access]:
    """The loads and stores of the NVIC's or the system control block's registers."""
    return values.uses.register_accesses(region, range(_PERIPHERAL_BUS, region.end))


class Priorities:
    """With `runs_first`, no bootloader can have set a priority before the program starts."""

    def __init__(self, values: ValueAnalysis, core: str, runs_first: bool) -> None:
        self._values, self._graph = values, values.code.graph
        self._most, self._runs_first = _LEVELS.get(core), runs_first
        self._level_of: dict[tuple[str | int, ...], int] = {}
        self._apis = self._find_apis()
        self._accesses = system_accesses(values, _NVIC)
        calls = np.append(self._graph.calls, self._graph.tail_calls)
        self._is_known = ESCAPES not in self._accesses and (self._graph.goal[calls] >= 0).all()

        self._stored: list[_Write] = []  # by instructions, also those within the APIs
        self._enables: list[_Write] = []
        for access in sorted(self._accesses) if self._is_known else ():
            self._read_store(access)
        self._sets = [each for each in self._stored if not self._is_in_api(each.rows)]
        self._enables = [each for each in self._enables if not self._is_in_api(each.rows)]
        for function, name in self._apis.items():
            writes = self._sets if name in _SETTERS else self._enables
            writes += self._calls_of(function, name) if name != _SETS_DEFAULTS else ()

    @property
    def count(self) -> int | None:
        """How many levels there can be. Code that sets more than the core has is for another."""
        if not (self._is_known and self._runs_first):
            return self._most
        known = {_AFTER_RESET}.union(*(each.levels or () for each in self._stored))
        unknown = {n for each in self._stored if each.levels is None for n in each.exceptions}
        count = len(known) + len(unknown)
        return min(count, self._most) if self._most and len(known) <= self._most else count

    def levels(self, exception: int) -> list[int]:
        """Those that an exception may be taken at. With none, it may be any."""
        sets = [each for each in self._sets if exception in each.exceptions]
        found = [each.levels for each in sets]
        if not self._is_set_before_use(exception, sets):
            found.append(self._first_levels(exception))
        if not self._is_known or None in found:
            return []
        return sorted(set[int]().union(*filter(None, found)))

    def _first_levels(self, exception: int) -> frozenset[int] | None:
        if exception in _IRQS and _SETS_DEFAULTS in self._apis.values():
            return frozenset([self._level(*_DEFAULT)])
        return frozenset([_AFTER_RESET]) if self._runs_first else None

    def _is_set_before_use(self, exception: int, sets: list[_Write]) -> bool:
        """Whether each place that may enable an IRQ comes after one that sets its priority."""
        sure = [each.rows for each in sets if len(each.exceptions) == 1]
        enables = [each.rows for each in self._enables if exception in each.exceptions]
        return bool(enables) and all(self._comes_after(rows, sure) for rows in enables)

    def _comes_after(self, later: Context, earlier: list[Context]) -> bool:
        graph = self._graph
        for n, row in enumerate(later):
            same_way = {each[n] for each in earlier if each[:n] == later[:n] and len(each) > n}
            rows = [r for r in same_way - {row} if graph.function_at(r) == graph.function_at(row)]
            if min(graph.slot_definitions(row, tuple(sorted(rows))), default=-1) >= 0:
                return True
        return False

    # Calls of the APIs

    def _find_apis(self) -> dict[int, str]:
        graph, memory = self._graph, self._values.code.memory
        found = {}
        for symbol in memory.contents.elf.symbols:
            name = _RENAMED.get(symbol.name, symbol.name)
            is_api = name in (*_ENABLERS, _SETS_DEFAULTS, _SETS_GROUPING, *_SETTERS)
            if is_api and (place := memory.function_at(symbol.address)):
                # A compiler may drop an argument of a local function, and move the others up.
                taken = graph.instruction_set.arguments[: _SETTERS.get(name, 0) + 1]
                if symbol.binding != "local" or all(graph.readers(~place[0], n) for n in taken):
                    found[place[0]] = name
        groupings = {
            value
            for function, name in found.items()
            for row in (self._values.uses.callers(function)[0] if name == _SETS_GROUPING else ())
            for value in self._values.argument(row, 0)
        }
        is_steady = len(groupings) < 2 and all(each.is_constant for each in groupings)
        unused = {_SETS_GROUPING} if is_steady else {_SETS_GROUPING, "HAL_NVIC_SetPriority"}
        return {function: name for function, name in found.items() if name not in unused}

    def _is_in_api(self, rows: Context) -> bool:
        return any(self._graph.function_at(row) in self._apis for row in rows)

    def _calls_of(self, function: int, name: str) -> Iterator[_Write]:
        values, any_exception = self._values, range(MAX_VECTORS)
        callers, is_open = values.uses.callers(function)
        if is_open and function in values.code.followed:
            yield _Write((self._graph.first.item(function),), any_exception)
        for row in callers:

            def passed(context: Context, row: int = row) -> list[Values]:
                return [values.argument(row, n, context) for n in range(_SETTERS.get(name, 0) + 1)]

            for context in contexts_of(values, row, lambda c: _depends(passed(c)), False):
                irqs, *others = map(_all_constants, passed(context))
                numbers = [FIRST_IRQ + values.code.arithmetic.signed(each) for each in irqs]
                is_valid = numbers and all(each in any_exception for each in numbers)
                levels = frozenset(self._level(name, *each) for each in product(*others))
                if not self._is_in_api(rows := (*context, row)):
                    yield _Write(rows, numbers if is_valid else any_exception, levels or None)

    def _level(self, api: str, *arguments: int) -> int:
        """Equal arguments give equal priorities. Zephyr alone adds something to a 0."""
        if not any(arguments) and api != _DEFAULT[0]:
            return _AFTER_RESET
        return self._level_of.setdefault((api.strip("_"), *arguments), 256 + len(self._level_of))

    # Stores

    def _read_store(self, access: Access) -> None:
        values, row = self._values, access.row
        step = self._graph.instruction(row)
        if access.copies is Op.STORE:
            self._stored.append(_Write((row,), range(MAX_VECTORS)))
        if step.op != Op.STORE or access.address >= _NVIC.end:
            return

        def operands(context: Context) -> list[Values]:
            return [values.before(row, each, context) for each in (step.rn, step.rm, *step.moved)]

        for context in contexts_of(values, row, lambda c: _depends(operands(c)), False):
            bases, indexes, *stored = operands(context)
            addresses = [
                base + (index << step.shift) + step.imm & values.code.memory.mask
                for base, index in product(_all_constants(bases), _all_constants(indexes))
            ]
            for n, each in enumerate(stored):
                if not access.is_indexed or len(addresses) == 1:
                    address = addresses[0] if access.is_indexed else access.address
                    self._add_at((*context, row), address + n * step.size, step.size, each)
                else:
                    self._add_indexed((*context, row), access, step.size, each)

    def _add_at(self, rows: Context, address: int, size: int, stored: Values) -> None:
        for byte, at in enumerate(range(address, address + size)):
            found = _byte_of(stored, byte)
            if at in _IRQ_PRIORITIES:
                self._stored.append(_Write(rows, [FIRST_IRQ + at - _IRQ_PRIORITIES.start], found))
            elif at in _SYSTEM_PRIORITIES:
                self._stored.append(_Write(rows, [at - _SYSTEM_PRIORITIES.start], found))
            elif at in _ENABLES:
                first = FIRST_IRQ + 8 * (at - _ENABLES.start)
                bits = [n for n in range(8) if any(each >> n & 1 for each in found or [0xFF])]
                self._enables.append(_Write(rows, [first + n for n in bits]))

    def _add_indexed(self, rows: Context, access: Access, size: int, stored: Values) -> None:
        """An index may hide the distance from the first of the NVIC's registers.

        Only priorities are written by the byte, or by changing a word that was read.
        """
        graph = self._graph
        is_read_too = any(
            other.address == access.address
            and graph.instruction(other.row).op == Op.LOAD
            and graph.function_at(other.row) == graph.function_at(access.row)
            for other in self._accesses
        )
        may_be_priority = size == 1 or is_read_too
        found = [_byte_of(stored, byte) for byte in range(size)]
        levels = None if None in found else frozenset[int]().union(*filter(None, found))
        if access.address in _ENABLES:
            self._enables.append(_Write(rows, _IRQS))
        if access.address >= _IRQ_PRIORITIES.stop:
            if access.address in _SYSTEM_PRIORITIES or may_be_priority:
                self._stored.append(_Write(rows, _SYSTEM_EXCEPTIONS, levels))
        elif access.address in _IRQ_PRIORITIES or may_be_priority:
            self._stored.append(_Write(rows, _IRQS, levels))


def _depends(operands: list[Values]) -> bool:
    return any(ARGUMENT in each for each in operands)


def _all_constants(values: Values) -> list[int]:
    """Empty if any of them is no constant."""
    return constants_in(values) if all(each.is_constant for each in values) else []


def _byte_of(values: Values, byte: int) -> frozenset[int] | None:
    """What one byte of them may be, or None. A priority is shifted into the bits that there are."""
    if constants := _all_constants(values):
        return frozenset(each >> 8 * byte & 0xFF for each in constants)
    is_number = values and all(each.source in (Source.NUMBER, Source.INDEX) for each in values)
    step = gcd(256, *(n for each in values for n in (each.offset, each.stride)))
    return frozenset(range(0, 256, step)) if is_number and step > 1 and not byte else None
