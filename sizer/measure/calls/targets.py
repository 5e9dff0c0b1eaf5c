"""The functions that a call through a register can lead to.

The register is traced to constants where that is possible, also through the function's callers.
Where it is not, the way in which it was loaded still rules most functions out:

- A method in a Rust vtable is called only by loading its slot.
- A `fmt` method needs a Formatter, which only formatting code has.
- Formatting code calls its writer through the Formatter, which is a `fmt` method's second argument.
- An executor calls a task with the very pointer through which it found it.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from sizer.measure.calls.listing import Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.nodes import Nodes
from sizer.measure.calls.switches import stays_inside
from sizer.measure.calls.taken import Taken
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source, Value, Values, loaded, number
from sizer.model.calls import ChoiceKind
from sizer.model.names import generic_of

_MOST_CALLERS_UP = 8  # this also bounds Python's recursion
_ANY_SLOT = -1
_LOWEST_ROM = 1 << 16  # a smaller number beside other values is a number

_WRITE = "core::fmt::write"
_CALLS_VALUES = re.compile(r"core::fmt::(?:builders::Debug|Formatter::debug_)")
_CALLS_WRITERS = re.compile(
    r"<?core::fmt::(?:Formatter::|PostPadding::|builders::PadAdapter|num::|float::)"
    r"|<(?:str|char|bool|\(\)|[iuf]\d+|[iu]size) as core::fmt::"
)
_EXECUTOR = re.compile(r"<?(?:embassy_executor|esp_rtos|esp_hal_embassy)::.*(?:Executor|RunQueue)")


@dataclass
class _Found:
    """What is known of a call's targets."""

    known: set[int] = field(default_factory=set)  # nodes
    slots: set[int] = field(default_factory=set)  # of any Rust vtable
    writer_slots: set[int] = field(default_factory=set)
    any_taken: bool = False
    unknown: bool = False

    def add(self, other: "_Found") -> None:
        self.known |= other.known
        self.slots |= other.slots
        self.writer_slots |= other.writer_slots
        self.any_taken |= other.any_taken
        self.unknown |= other.unknown


class Targets:
    """`formatting` are the functions that can have a Formatter. `entered` are those that
    something other than a direct call or jump enters."""

    def __init__(
        self,
        machine: Machine,
        tracer: Tracer,
        nodes: Nodes,
        taken: Taken,
        formatting: set[int],
        entered: set[int],
    ) -> None:
        listing = machine.listing
        self._machine, self._tracer, self._nodes, self._taken = machine, tracer, nodes, taken
        self._slots = {*taken.slots, _ANY_SLOT}
        self._formatting, self._writers = formatting, taken.writers
        self._entered = entered | taken.plain | taken.methods
        rows = np.append(listing.calls, listing.leaving_jumps)
        rows = rows[listing.is_first[listing.goal[rows]]]
        self._callers = Links(listing.functions_at(listing.goal[rows]), rows)
        self._starts = machine.program.functions.start.data
        self._ends = machine.program.functions.end.data
        self._passed: dict[tuple[int, Value], _Found] = {}
        self._levels = 0
        self._in_function = cache(self._find_in_function)
        self._choices = cache(self._find_choices)
        self._name = cache(lambda function: generic_of(machine.program.names[function]))

    def of(self, rows: list[int]) -> dict[int, tuple[int, ...]]:
        """For each row, the nodes that it may call."""
        values = {row: self._tracer.destination(row) for row in rows}
        polls = self._polls(values) if self._taken.tasks else {}
        return {row: self._nodes_of(row, values[row], polls.get(row)) for row in rows}

    def _nodes_of(self, row: int, values: Values, only_tasks: bool | None) -> tuple[int, ...]:
        if stays_inside(self._machine, row, values):
            return ()
        tasks = (
            () if only_tasks is None else (self._nodes.choice(ChoiceKind.TASKS, self._taken.tasks),)
        )
        if only_tasks:
            return tasks
        return tasks + self._in_function(self._machine.listing.function_at(row), values)

    def _find_in_function(self, function: int, values: Values) -> tuple[int, ...]:
        found = self._by_name(function, values, self._classified(function, values))
        if len(found.known) == 1 and values == {number(next(iter(values)).offset)}:
            return tuple(found.known)
        return self._choices(
            frozenset(found.known),
            frozenset(found.slots & self._slots),
            frozenset(found.writer_slots),
            found.any_taken,
            found.unknown,
            function in self._formatting,
        )

    def _polls(self, values: dict[int, Values]) -> dict[int, bool]:
        """The rows that may poll a task, each with whether it can do nothing else."""
        listing, names = self._machine.listing, self._machine.program.names
        named = [row for row in values if _EXECUTOR.match(names[listing.function_at(row)])]
        polls = {row: True for row in named if self._passes_its_base(row, values[row])}
        offsets = {value.loads[-1] for row in polls for value in values[row]}
        # An executor may also be inlined. It then loads the same field.
        for row, each in values.items():
            may_be = not offsets or any(v.loads and v.loads[-1] in offsets for v in each)
            if row not in polls and may_be and self._passes_its_base(row, each):
                polls[row] = False
        if offsets or (polls and not named):
            return polls
        return dict.fromkeys(named or values, False) | polls

    def _passes_its_base(self, row: int, values: Values) -> bool:
        """Whether it is a call such as `task.poll(task)`."""
        if not all(value.loads for value in values):
            return False
        listing = self._machine.listing
        register = self._machine.frames.first_argument + listing.decoded.window(listing.origin[row])
        passed = {(each.source, each.at, each.loads) for each in self._tracer.before(row, register)}
        return any((value.source, value.at, value.loads[:-1]) in passed for value in values)

    def _by_name(self, function: int, values: Values, found: _Found) -> _Found:
        """core::fmt's own code calls nothing but writers and the `fmt` methods of values."""
        name, taken = self._name(function), self._taken
        calls_values = _CALLS_VALUES.match(name)
        if not (name == _WRITE or calls_values or _CALLS_WRITERS.match(name)):
            return found
        if not (found.slots or found.any_taken or found.unknown):
            return found
        slots = {value.loads[-1] if value.loads else _ANY_SLOT for value in values}
        is_slot = slots <= taken.writer_slots.keys()
        known = set(found.known)
        if name == _WRITE and not is_slot:
            known |= taken.formatters & taken.plain
        elif calls_values:
            known |= taken.formatters & taken.methods
        return _Found(known, writer_slots=found.writer_slots | (slots if is_slot else {_ANY_SLOT}))

    def _classified(self, function: int, values: Values) -> _Found:
        found = _Found()
        local = [value for value in values if value.source is Source.LOCAL]
        are_numbers = all(value.is_number for value in values)
        for value in values.difference(local):
            if value.is_number:
                self._add_number(found, value, len(values) == 1, are_numbers)
            elif value.source is Source.ARGUMENT and not value.offset:
                found.add(self._passed_to(function, value))
            else:
                self._add_loaded(found, value)
        if local and found.unknown:  # the function uses that place for other things too
            found.unknown, found.any_taken = False, True
            found.slots.add(_ANY_SLOT)
        # What a callee stores in a local has the type of what the function stores there.
        if not found.writer_slots:
            for value in local:
                self._add_loaded(found, value)
        if found == _Found() and any(value.source is Source.TABLED for value in values):
            found.any_taken = True
        return found

    def _add_number(self, found: _Found, value: Value, is_alone: bool, are_numbers: bool) -> None:
        """Among other values, a number may be what the register holds when no call is made."""
        machine = self._machine
        address = value.offset & machine.code_mask
        position = machine.memory.position(address)
        is_pointer = value.offset != 0 and value.offset & machine.code_bit == machine.code_bit
        function = -1 if position is None else bisect_right(self._starts, position) - 1
        in_function = function >= 0 and (position or 0) < self._ends[function]
        if is_pointer and in_function and (is_alone or self._starts[function] == position):
            found.known.add(function)
        elif value.source is Source.TABLED:
            if address in self._nodes.rom_symbols:
                found.known.add(self._nodes.outside_at(address))
        elif address and (is_alone or (is_pointer and address >= _LOWEST_ROM)):
            if position is None:
                found.known.add(self._nodes.outside_at(address))
            else:
                found.unknown |= are_numbers  # code that is copied to a buffer, and run there

    def _add_loaded(self, found: _Found, value: Value) -> None:
        source, loads = value.source, value.loads
        found.any_taken = True
        is_computed = source in (Source.COMPUTED, Source.TABLE, Source.STACK) and not loads
        if is_computed or value.offset > self._machine.code_bit or value.offset < 0:
            found.unknown = True
        elif source is Source.POPPED or (source is Source.STACK and len(loads) == 1):
            found.slots.add(_ANY_SLOT)
        elif len(loads) > (source in (Source.NUMBER, Source.TABLE, Source.TABLED)):
            found.slots.add(loads[-1])
        # A read at a small address is one through a null pointer, on a way that is never taken.
        address = loads[0] if source is Source.NUMBER and loads else 0
        if address >= _LOWEST_ROM and self._machine.memory.is_outside(address):
            found.known.add(self._nodes.outside_through(address))

    def _passed_to(self, function: int, value: Value) -> _Found:
        """The targets, where the pointer is an argument or is loaded through one."""
        if (function, value) in self._passed:
            return self._passed[function, value]
        found = _Found()
        is_formatter = function in self._taken.formatters and function in self._entered
        if is_formatter and value.at == self._machine.frames.first_argument + 1 and value.loads:
            found.writer_slots.add(value.loads[-1] if len(value.loads) == 2 else _ANY_SLOT)
            return found
        callers = self._callers.of(function)
        is_worth_it = len(value.loads) <= 1 or function in self._formatting
        unfollowed = self._passed[function, value] = _Found()  # also what recursion finds
        self._add_loaded(unfollowed, value)
        if not (is_worth_it and callers) or self._levels == _MOST_CALLERS_UP:
            return unfollowed
        if function in self._entered:
            found.add(unfollowed)
        self._levels += 1
        for row in callers:
            caller = self._machine.listing.function_at(row)
            found.add(self._classified(caller, self._as_passed(row, value)))
        self._levels -= 1
        if found.unknown:  # a caller need not set an argument that this call does not use
            found.unknown = False
            found.add(unfollowed)
            found.slots |= set() if value.loads else {_ANY_SLOT}
        self._passed[function, value] = found
        return found

    def _as_passed(self, row: int, value: Value) -> Values:
        listing = self._machine.listing
        register = value.at + listing.decoded.window(listing.origin[row])
        values = list(self._tracer.before(row, register))
        for offset in value.loads:
            values = [v for base in values for v in loaded(self._machine.memory, base, offset)]
        return frozenset(values)

    def _find_choices(
        self,
        known: frozenset[int],
        slots: frozenset[int],
        writer_slots: frozenset[int],
        any_taken: bool,
        unknown: bool,
        has_formatter: bool,
    ) -> tuple[int, ...]:
        taken = self._taken
        methods = _in_slots(taken.slots, slots)
        plain = taken.plain - taken.tasks if any_taken else frozenset()
        if not has_formatter:
            methods, plain = methods - taken.formatters, plain - taken.formatters
        known |= _in_slots(taken.writer_slots, writer_slots)
        everything = known | methods | plain
        formatters = everything & taken.formatters
        writers = everything & self._writers - formatters
        rest = everything - formatters - writers
        choices = {
            ChoiceKind.FORMATTERS: formatters,
            ChoiceKind.WRITERS: writers,
            ChoiceKind.KNOWN: rest & known,
            ChoiceKind.SLOT: rest & methods,
            ChoiceKind.TAKEN: rest & plain,
        }
        nodes = [self._nodes.choice(kind, members) for kind, members in choices.items() if members]
        if unknown or (any_taken and not everything):
            nodes.append(self._nodes.choice(ChoiceKind.UNKNOWN, ()))
        return tuple(nodes)


def _in_slots(slots: dict[int, set[int]], offsets: frozenset[int]) -> frozenset[int]:
    chosen = (each for offset, each in slots.items() if offset in offsets or _ANY_SLOT in offsets)
    return frozenset().union(*chosen)
