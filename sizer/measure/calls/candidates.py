"""What the value of a register says about the target of a call through it.

The register is traced to constants where that is possible, also through the function's callers.
Where it is not, the way in which it was loaded still rules functions out:

- A method in a Rust vtable is called only by loading its slot.
- Formatting code calls its writer through the Formatter, which is a `fmt` method's second argument.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from functools import cache

import numpy as np
from msgspec import Struct, field

from sizer.measure.calls.listing import Links
from sizer.measure.calls.machine import Machine
from sizer.measure.calls.nodes import Nodes
from sizer.measure.calls.stack_arguments import StackArguments
from sizer.measure.calls.taken import Taken
from sizer.measure.calls.tracer import Tracer
from sizer.measure.calls.values import Source, Value, Values, loaded
from sizer.model.names import FMT_WRITE, generic_of

_MOST_CALLERS_UP = 8  # this also bounds Python's recursion
ANY_SLOT = -1
_LOWEST_ROM = 1 << 16  # a smaller number beside other values is a number

_CALLS_VALUES = re.compile(r"core::fmt::(?:builders::Debug|Formatter::debug_)")
_FORWARDS_VALUE = re.compile(r"<&(?:mut )?dyn core::fmt::(\w+) as core::fmt::\1>::fmt")
# They hand vfprintf a FILE on their own stack, and it does not change that FILE's functions.
_OWNS_ITS_STREAM = re.compile(r"v?(?:s|sn|as)printf")
_CALLS_WRITERS = re.compile(
    r"<?core::fmt::(?:Formatter::|PostPadding::|builders::PadAdapter|num::|float::)"
    r"|<(?:str|char|bool|\(\)|[iuf]\d+|[iu]size) as core::fmt::"
)


class Candidates(Struct):
    """What is known of a call's targets."""

    known: set[int] = field(default_factory=set)  # nodes
    slots: set[int] = field(default_factory=set)  # of any Rust vtable
    writer_slots: set[int] = field(default_factory=set)
    any_taken: bool = False
    unknown: bool = False

    @property
    def is_all_known(self) -> bool:
        return not (self.slots or self.writer_slots or self.any_taken or self.unknown)

    def add(self, other: "Candidates") -> None:
        self.known |= other.known
        self.slots |= other.slots
        self.writer_slots |= other.writer_slots
        self.any_taken |= other.any_taken
        self.unknown |= other.unknown


class Classifier:
    """`entered` are the functions that something other than a call or a jump enters."""

    def __init__(
        self, machine: Machine, tracer: Tracer, nodes: Nodes, taken: Taken, entered: set[int]
    ) -> None:
        listing = machine.listing
        self._machine, self._tracer, self._nodes, self._taken = machine, tracer, nodes, taken
        self._entered = entered | taken.plain | taken.methods
        rows = np.append(listing.calls, listing.leaving_jumps)
        rows = rows[listing.is_first[listing.goal[rows]]]
        self._callers = Links(listing.functions_at(listing.goal[rows]), rows)
        self._starts = machine.program.functions.start.data
        self._ends = machine.program.functions.end.data
        self._passed: dict[tuple[int, Value], Candidates] = {}
        self._levels = 0
        self._on_stack = StackArguments(machine, tracer)
        self._writers = taken.writers
        self._name = cache(lambda function: generic_of(machine.program.names[function]))
        self._known: dict[tuple[int | None, Values], Candidates] = {}

    def candidates(self, function: int, values: Values) -> Candidates:
        # Many functions call through the same table, and only arguments and locals are their own.
        is_own = any(each.source in (Source.ARGUMENT, Source.LOCAL) for each in values)
        key = function if is_own else None, values
        if key not in self._known:
            self._known[key] = self._classified(function, values)
        is_rust = self._machine.extents[function].name.role == "rust"
        return self._by_name(function, values, self._known[key]) if is_rust else self._known[key]

    def by_caller(self, function: int, values: Values) -> dict[int, set[int]]:
        """The known targets for each caller. Empty unless all the values are its arguments."""
        if function in self._entered or not all(map(self._is_passed, values)):
            return {}
        targets: dict[int, set[int]] = defaultdict(set)
        for row in self._callers.of(function):
            caller = self._machine.listing.function_at(row)
            for value in sorted(values):
                found = self._classified(caller, self._as_passed(row, value))
                if not found.is_all_known:
                    return {}
                targets[caller] |= found.known
        return targets

    def _by_name(self, function: int, values: Values, found: Candidates) -> Candidates:
        """core::fmt's own code calls nothing but writers and the `fmt` methods of values."""
        name, taken = self._name(function), self._taken
        if self._forwards_value(function):
            return Candidates(found.known | self._value_methods(values))
        calls_values = _CALLS_VALUES.match(name)
        if not (name == FMT_WRITE or calls_values or _CALLS_WRITERS.match(name)):
            return found
        if not (found.slots or found.any_taken or found.unknown):
            return found
        slots = set(map(_slot_of, values))
        is_slot = slots <= taken.writer_slots.keys()
        known = set(found.known)
        if name == FMT_WRITE and not is_slot:
            known |= taken.formatters & taken.plain
        elif calls_values:
            known |= self._value_methods(values)
        # It has no use for write_fmt, which is the last method.
        unsure = set() if is_slot else set(sorted(taken.writer_slots)[:2]) or {ANY_SLOT}
        return Candidates(known, writer_slots=found.writer_slots | (unsure or slots))

    def _value_methods(self, values: Values) -> frozenset[int]:
        """With LTO a caller may pass the `fmt` method itself, and then no vtable has it."""
        taken = self._taken
        is_from_vtable = ANY_SLOT not in map(_slot_of, values)
        return taken.formatters & (taken.in_data if is_from_vtable else taken.in_data | taken.plain)

    def _forwards_value(self, function: int) -> bool:
        """A caller that is no `fmt` method shows that it was merged with another trait's."""
        machine = self._machine
        callers = map(machine.listing.function_at, self._callers.of(function))
        is_named_so = _FORWARDS_VALUE.fullmatch(machine.program.names[function])
        return bool(is_named_so) and self._taken.formatters.issuperset(callers)

    def _classified(self, function: int, values: Values) -> Candidates:
        found = Candidates()
        local = sorted(value for value in values if value.source is Source.LOCAL)
        are_numbers = all(value.is_number for value in values)
        for value in sorted(values.difference(local)):
            if value.is_number:
                self._add_number(found, value, len(values) == 1, are_numbers)
            elif self._is_passed(value):
                found.add(self._passed_to(function, value))
            else:
                self._add_loaded(found, value)
        is_shared = found.known or any(value.loads for value in values)
        if local and found.unknown and is_shared:  # the place serves other variables too
            found.unknown, found.any_taken = False, True
            found.slots.add(ANY_SLOT)
        # What a callee stores in a local has the type of what the function stores there.
        # A `fmt` method puts a Formatter of its own there to indent what it prints.
        is_indenting = function in self._taken.formatters and bool(found.known)
        is_indenting = is_indenting and found.known <= self._writers
        if is_indenting and all(len(value.loads) == 1 for value in local):
            found.writer_slots.update(value.loads[0] for value in local)
        if not found.writer_slots:
            for value in local:
                self._add_loaded(found, value)
        if found == Candidates() and any(value.source is Source.TABLED for value in values):
            found.any_taken = True
        return found

    def _is_passed(self, value: Value) -> bool:
        is_in_register = value.source is Source.ARGUMENT and not value.offset
        return is_in_register or self._on_stack.place_of(value) is not None

    def _add_number(
        self, found: Candidates, value: Value, is_alone: bool, are_numbers: bool
    ) -> None:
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

    def _add_loaded(self, found: Candidates, value: Value) -> None:
        source, loads = value.source, value.loads
        found.any_taken = True
        is_computed = source in (Source.COMPUTED, Source.TABLE, Source.STACK) and not loads
        if is_computed or value.offset > self._machine.code_bit or value.offset < 0:
            found.unknown = True
        elif source is Source.POPPED or (source is Source.STACK and len(loads) == 1):
            found.slots.add(ANY_SLOT)
        elif len(loads) > (source in (Source.NUMBER, Source.TABLE, Source.TABLED)):
            found.slots.add(loads[-1])
        # A read at a small address is one through a null pointer, on a way that is never taken.
        address = loads[0] if source is Source.NUMBER and loads else 0
        if address >= _LOWEST_ROM and self._machine.memory.is_outside(address):
            found.known.add(self._nodes.outside_through(address))

    def _passed_to(self, function: int, value: Value) -> Candidates:
        """The targets, where the pointer is an argument or is loaded through one."""
        if (function, value) in self._passed:
            return self._passed[function, value]
        found = Candidates()
        is_formatter = function in self._taken.formatters and function in self._entered
        is_formatter = is_formatter and value.source is Source.ARGUMENT
        if is_formatter and value.at == self._machine.frames.arguments[1] and value.loads:
            found.writer_slots.add(value.loads[-1] if len(value.loads) == 2 else ANY_SLOT)
            return found
        callers = self._callers.of(function)
        # Further than one load, callers tell nothing unless they lead back to a Formatter.
        is_worth_it = len(value.loads) <= 1 or value.loads[-1] in self._taken.writer_slots
        unfollowed = self._passed[function, value] = Candidates()  # also what recursion finds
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
        self._passed[function, value] = found
        return found

    def _as_passed(self, row: int, value: Value) -> Values:
        listing = self._machine.listing
        if (place := self._on_stack.place_of(value)) is not None:
            return self._on_stack.passed(row, place) or frozenset([Value(Source.POPPED)])
        register = value.at + listing.decoded.window(listing.origin[row])
        values = list(self._tracer.before(row, register))
        for offset in value.loads:
            values = [v for base in values for v in loaded(self._machine.memory, base, offset)]
        if _OWNS_ITS_STREAM.fullmatch(self._name(listing.function_at(row))):
            values = [each for value in values for each in self._as_stored(value)]
        return frozenset(values)

    def _as_stored(self, value: Value) -> Values:
        """The value of a local that only its own function writes."""
        stored = None
        if value.source is Source.STACK and len(value.loads) == 1 and not value.offset:
            stack_pointer = self._machine.frames.stack_pointer
            stored = self._tracer.last_stored(value.at, stack_pointer, value.loads[0])
        return stored or frozenset([value])


def _slot_of(value: Value) -> int:
    """The offset in a vtable from which it was loaded. One on the stack says nothing of that."""
    is_loaded = len(value.loads) > (value.source is Source.STACK)
    return value.loads[-1] if is_loaded else ANY_SLOT
