"""The nodes that each call through a register can lead to.

Where its value is followed to constants, it leads to those. Where it is not, it may lead to any
function whose address has escaped, unless types rule it out: Rust's by `Taken`, and those of C and
C++ by `members`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from itertools import takewhile
from typing import NamedTuple

from sizer.arch.constants import fold
from sizer.arch.instructions import PC, ZERO, Flow, Op
from sizer.measure.calls.members import Members
from sizer.measure.calls.places import copied_from
from sizer.measure.calls.taken import WRITER_METHOD, Taken
from sizer.measure.flow.memory import LOWEST_OUTSIDE
from sizer.measure.flow.uses import ESCAPES
from sizer.measure.flow.value import (
    ANY_SLOT,
    ARGUMENT,
    NEVER_LOADED,
    NO_SLOT,
    UNKNOWN,
    Source,
    Value,
    Values,
    is_unknown,
)
from sizer.measure.flow.values import OPEN, Context, ValueAnalysis
from sizer.model.arrays import Ints
from sizer.model.calls import Choice, ChoiceKind, Outside
from sizer.model.names import FMT_WRITE, generic_of
from sizer.readers.dwarf import DwarfError, Sources
from sizer.readers.names import parse_name

_MAX_CALLERS_UP, _MAX_CONTEXTS = 6, 200  # beyond these, callers are no longer told apart
_EXCEPTION_RETURN = 0xF0000000  # a Cortex-M jumps to such a number to leave a handler
_ROM_WINDOW = 20  # bits: a symbol this near to code that is called is taken for code too
_NOT_CODE = (Source.INDEX, Source.STACK, Source.HEAP)
# nrfx_coredep.h calls an array: `subs r0, #N; bhi .-2; bx lr`. These are its bytes after N.
_DELAY_LOOP = bytes.fromhex("38 fdd8 7047")
_parsed = lru_cache(maxsize=4096)(parse_name)

_EXECUTOR = re.compile(r"<?(?:embassy_executor|esp_rtos|esp_hal_embassy)::.*(?:Executor|RunQueue)")
# core::fmt calls nothing through pointers but writers, and these also the `fmt` of values.
_CALLS_VALUES = re.compile(r"core::fmt::(?:builders::Debug|Formatter::debug_)")
_CALLS_WRITERS = re.compile(
    r"<?core::fmt::(?:Formatter::|PostPadding::|builders::PadAdapter|num::|float::)"
    r"|<&*(?:str|char|bool|\(\)|[iuf]\d+|[iu]size) as core::fmt::"
)
_FORWARDS_VALUE = re.compile(r"<&(?:mut )?dyn core::fmt::(\w+) as core::fmt::\1>::fmt")


class Nodes:
    """Numbers what is no function of the file. Until all are known, they are -1, -2 and so on."""

    def __init__(self, values: ValueAnalysis) -> None:
        self._numbers: dict[Outside | tuple[ChoiceKind, frozenset[int]], int] = {}
        self.rom_names = values.code.memory.outside_symbols

    def outside_at(self, address: int) -> int:
        name, *aliases = self._names(address)
        return self._number(Outside(name, address, aliases=tuple(aliases)))

    def outside_through(self, address: int) -> int:
        """Code whose address is read from a place outside the file."""
        return self._number(Outside(f"a pointer at {self._names(address)[0]}", address, True))

    def supervisor(self) -> int:
        return self._number(Outside("the handler of supervisor calls", 0))

    def choice(self, kind: ChoiceKind, members: Iterable[int]) -> int:
        return self._number((kind, frozenset(members)))

    def settled(self, functions: int) -> tuple[list[Outside], list[Choice], list[int]]:
        """Also the final number of each node, at the complement of its first."""
        outside = [each for each in self._numbers if isinstance(each, Outside)]
        choices = [each for each in self._numbers if not isinstance(each, Outside)]
        place = {each: functions + n for n, each in enumerate([*outside, *choices])}
        final = [place[each] for each in self._numbers]
        numbered = [
            Choice(kind, sorted(n if n >= 0 else final[~n] for n in members))
            for kind, members in choices
        ]
        return outside, numbered, final

    def _number(self, key: Outside | tuple[ChoiceKind, frozenset[int]]) -> int:
        return ~self._numbers.setdefault(key, len(self._numbers))

    def _names(self, address: int) -> list[str]:
        names = (_parsed(each).text for each in sorted(self.rom_names.get(address & ~1, ())))
        return list(filter(None, names)) or [f"{address:#010x}"]


class _Candidates(NamedTuple):
    known: frozenset[int] = frozenset()  # nodes
    arrived: frozenset[int] = frozenset()  # their addresses were followed forward to the call
    slots: frozenset[int] = frozenset()  # of any Rust vtable
    writer_slots: frozenset[int] = frozenset()
    any_escaped: bool = False
    is_computed: bool = False


def contexts_of(
    values: ValueAnalysis, row: int, depends: Callable[[Context], bool], only_direct: bool
) -> list[Context]:
    """The chains of calls to a row, each as long as what is asked there depends on the caller."""
    code, found, pending = values.code, list[Context](), list[Context]([()])
    while pending:
        context = pending.pop(0)
        function = code.graph.function_at(context[0] if context else row)
        callers, is_open = (
            (code.direct_callers(function), False) if only_direct else values.uses.callers(function)
        )
        has_room = len(found) + len(pending) + len(callers) <= _MAX_CONTEXTS
        has_room &= len(context) < _MAX_CALLERS_UP and set(callers).isdisjoint(context)
        if callers and has_room and depends((OPEN, *context)):
            pending += ((call, *context) for call in callers)
            found += [context] * is_open
        else:
            found.append(context)
    return found


class Targets:
    """`elsewhere` are the functions that only a scheduler or the core starts."""

    def __init__(
        self,
        values: ValueAnalysis,
        taken: Taken,
        nodes: Nodes,
        called_outside: Ints,
        elsewhere: set[int],
        read_sources: Callable[[], Sources | None],
    ) -> None:
        self._values, self._code, self._taken, self._nodes = values, values.code, taken, nodes
        self._graph, self._memory = values.code.graph, values.code.memory
        self._names = self._graph.program.names
        self._arrivals: dict[int, set[int]] = defaultdict(set)  # the functions followed to a row
        escaped = set(taken.plain & taken.typed)
        for function in sorted(taken.plain - taken.typed):
            uses = values.uses.of_function(function)
            # Code takes no address for nothing, so one without any use was lost on the way.
            is_lost = not uses and values.uses.origins_of(function)
            escaped.update([function] if ESCAPES in uses or is_lost else [])
            for use in uses:
                self._arrivals[use.row].add(function)
        self.escaped = frozenset(escaped - elsewhere - taken.tasks)

        windows = set((called_outside >> _ROM_WINDOW).tolist())
        in_rom = [each for each in nodes.rom_names if each >> _ROM_WINDOW in windows]
        self._rom = frozenset(in_rom)
        held = sorted(taken.held_addresses(in_rom))
        self._escaped_nodes = {each | self._graph.code_bit: nodes.outside_at(each) for each in held}
        self._escaped_nodes |= {taken.pointers.item(each): each for each in sorted(self.escaped)}
        self._read_sources = read_sources
        self._choices = cache(self._find_choices)

    def of(self, rows: list[int]) -> dict[int, dict[Context, tuple[int, ...]]]:
        """For each row, its targets from any caller, and from those chains of calls that differ."""
        function_at, tasks = self._graph.function_at, self._taken.tasks
        polls = self._polls(rows) if tasks else {}
        general = {row: self._candidates(row, ()) for row in rows if not polls.get(row)}
        by_type = self._by_type([row for row, each in general.items() if each.any_escaped])
        formatting = self._with_formatter(general)
        found: dict[int, dict[Context, tuple[int, ...]]] = {row: {(): ()} for row in rows}
        for row, candidates in general.items():
            has_formatter = function_at(row) in formatting
            if len(candidates.known) == 1 and len(fold(self._graph, row)) == 1:
                found[row] = {(): tuple(candidates.known)}  # a far call, and no choice
                continue
            possible = None if candidates.is_computed else by_type.get(row)
            found[row] = {(): self._choices(candidates, possible, has_formatter)}
            for context in self._contexts(row, candidates) if row not in polls else ():
                narrower = self._candidates(row, context)
                if narrower != candidates:
                    found[row][context] = self._choices(narrower, possible, has_formatter)
        for row in polls:
            found[row][()] += (self._nodes.choice(ChoiceKind.TASKS, tasks),)
        return found

    def _by_type(self, rows: list[int]) -> dict[int, frozenset[int]]:
        """For the rows of C and C++ whose type is known, the escaped nodes that they can call.

        What types account for no longer counts as `escaped`.
        """
        rows = [row for row in rows if not self._taken.is_rust(self._graph.function_at(row))]
        try:
            sources = self._read_sources() if rows and self._escaped_nodes else None
            if sources is None:
                return {}
            members = Members(self._values.uses, self._taken, sources.entries, self._escaped_nodes)
            rows = rows if members.is_worth_asking(rows) else []
            found = {row: nodes for row in rows if (nodes := members.called(row)) is not None}
            self.escaped -= members.only_in_members() if found else set()
            return found
        except DwarfError:
            return {}

    def _contexts(self, row: int, general: _Candidates) -> list[Context]:
        function = self._graph.function_at(row)
        is_formatting = function in self._taken.formatters or "core::fmt::" in self._names[function]
        if is_formatting or (len(general.known) < 2 and not general.any_escaped):
            return []

        def depends(context: Context) -> bool:
            values = self._values.destination(row, context)
            return ARGUMENT in values and not any(each.source is Source.UNKNOWN for each in values)

        return [each for each in contexts_of(self._values, row, depends, only_direct=True) if each]

    def _candidates(self, row: int, context: Context) -> _Candidates:
        if self._code.is_switch(row):
            return _Candidates()
        function = self._graph.function_at(row)
        is_jump = self._graph.flow_at(row) == Flow.JUMP_REGISTER
        values = self._values.destination(row, context)
        if row in self._graph.switches and any(self._is_case(function, each) for each in values):
            return _Candidates()
        # Assembly may jump a computed distance into a row of its own instructions.
        places = [
            self._memory.function_at(each.offset)
            for each in values
            if each.source is Source.NUMBER and each.stride
        ]
        if places and len(places) == len(values):
            entered = {place and place[0] for place in places}
            if entered == {function}:
                return _Candidates()
            if is_jump and entered == {function + 1} and (labels := self._labels_after(function)):
                return _Candidates(labels)
        values = frozenset(
            each
            for each in values
            if each.source is not Source.RETURN_ADDRESS or not is_jump
            if not (is_jump and each.is_constant and each.offset >= _EXCEPTION_RETURN)
        )
        known, is_computed = self._known(values, bool(self._arrivals[row] or self.escaped))
        is_computed |= self._memory.has_unread_values and bool(values)
        unknown = [each for each in values if each.source is Source.UNKNOWN]
        if NEVER_LOADED in values and not (self._escaped_nodes or self._taken.methods):
            unknown = []  # the table is empty, and no pointer of a neighbour's is unaccounted for
        is_computed |= any(
            each.stride or abs(each.offset) > self._graph.code_bit for each in unknown
        )
        others = [each for each in unknown if each.type != WRITER_METHOD]
        # A peripheral's register may give back what was stored in it.
        others += [UNKNOWN] * any(each.source is Source.OUTSIDE for each in values)
        arrived = frozenset(self._arrivals[row])
        if not (others or is_computed):
            # What only following addresses forward has found counts too, for every caller.
            arrived -= self._known(self._values.destination(row))[0]
        found = _Candidates(
            known=known,
            arrived=arrived,
            slots=frozenset(each.of for each in others) - {NO_SLOT},
            writer_slots=frozenset(each.of for each in unknown if each.type == WRITER_METHOD),
            any_escaped=bool(others) or is_computed,
            is_computed=is_computed,
        )
        return self._within_fmt(function, found) if others else found

    def _labels_after(self, function: int) -> frozenset[int]:
        """The further parts of a routine in assembly, each of which starts at a label."""
        runs_on = self._graph.program.runs_on
        return frozenset(takewhile(lambda n: runs_on[n - 1], range(function + 1, len(runs_on))))

    def _is_delay_loop(self, address: int) -> bool:
        memory = self._memory
        is_stored = memory.is_constant(address) and memory.is_constant(address + 5)
        code = bytes(memory.read(address + n, 1) for n in range(6)) if is_stored else b""
        return code[1:] == _DELAY_LOOP

    def _is_case(self, function: int, value: Value) -> bool:
        place = self._memory.function_at(value.offset) if value.is_constant else None
        return place is not None and place[0] == function and place[1] > 1

    def _known(self, values: Values, has_others: bool = False) -> tuple[frozenset[int], bool]:
        """The nodes among the values, and whether there is a target that cannot be told.

        Beside a function, another number is what the register holds when no call is made.
        """
        bit, memory, nodes = self._graph.code_bit, self._memory, self._nodes
        known, strays, is_computed = set(), [], False
        if NEVER_LOADED in values:
            values = frozenset(
                each
                for each in values
                if each.source is Source.UNKNOWN
                or (each.is_constant and memory.starts_function(each.offset))
            )
        has_function = (has_others and is_unknown(values)) or any(
            each.is_constant and memory.starts_function(each.offset) for each in values
        )
        for value in sorted(values):
            address, place = value.offset & ~bit, None
            if value.source is Source.OUTSIDE:
                # Beside a function, what is read from a peripheral is data in the same place.
                is_data = has_function and self._values.uses.is_written(value.of)
                known.update([] if is_data else [nodes.outside_through(value.of)])
            elif not value.is_constant:
                is_computed |= value.source not in (Source.UNKNOWN, *_NOT_CODE)
            elif (
                value.offset & bit == bit
                and value.offset
                and (place := memory.function_at(address))
                and not place[1]
            ):
                known.add(place[0])
            elif address in self._rom:
                known.add(nodes.outside_at(address))
            elif bit and self._is_delay_loop(address):
                continue
            elif address and (value.offset & bit == bit or len(values) == 1):
                strays.append((address, place))
        is_alone = not known and all(each.is_constant for each in values)
        are_pointers = len(strays) + len(known) >= sum(each.offset != 0 for each in values)
        for address, place in strays:
            if memory.position(address) is None:
                is_rom = (is_alone or are_pointers) and (
                    address >= LOWEST_OUTSIDE or len(values) == 1
                )
                known.update([nodes.outside_at(address)] if is_rom else [])
            elif place and is_alone:
                known.add(place[0])
            else:
                # Code may be copied to a buffer, and run there.
                is_computed |= is_alone or (bool(bit) and not memory.is_constant(address))
        is_not_code = any(each.source in _NOT_CODE for each in values)
        has_target = known or any(each.source is Source.UNKNOWN for each in values)
        return frozenset(known), is_computed or (is_not_code and not has_target)

    # Rust

    def _within_fmt(self, function: int, found: _Candidates) -> _Candidates:
        taken, name = self._taken, generic_of(self._names[function])
        # With LTO a caller may pass the `fmt` method itself, and then no vtable has it.
        is_from_vtable = bool(found.slots) and ANY_SLOT not in found.slots
        methods = taken.formatters & (
            taken.in_data if is_from_vtable else taken.in_data | taken.plain
        )
        if self._forwards_value(function):
            return _Candidates(found.known | methods, found.arrived)
        calls_values = _CALLS_VALUES.match(name)
        if not (name == FMT_WRITE or calls_values or _CALLS_WRITERS.match(name)):
            return found
        is_slot = bool(found.slots) and found.slots <= taken.writer_slots.keys()
        known = found.known
        if name == FMT_WRITE and not is_slot:
            known |= taken.formatters & taken.plain
        elif calls_values:
            known |= methods
        # It has no use for write_fmt, which is the last method.
        slots = found.slots if is_slot else frozenset(sorted(taken.writer_slots)[:2])
        return _Candidates(known, found.arrived, writer_slots=found.writer_slots | slots)

    def _forwards_value(self, function: int) -> bool:
        """A caller that is no `fmt` method shows that it was merged with another trait's."""
        callers = map(self._graph.function_at, self._code.direct_callers(function))
        is_named_so = _FORWARDS_VALUE.fullmatch(self._names[function])
        return bool(is_named_so) and self._taken.formatters.issuperset(callers)

    def _with_formatter(self, sites: dict[int, _Candidates]) -> set[int]:
        """The functions that can have a Formatter, and so can call a `fmt` method.

        It goes to no writer, into no panic and to no C function.
        """
        graph, taken, names = self._graph, self._taken, self._names
        if FMT_WRITE not in names:  # it makes the first one, and may be inlined anywhere
            return set(range(len(names)))
        escaped = {*self._escaped_nodes.values()} - taken.formatters
        candidates: dict[int, set[_Candidates]] = defaultdict(set)
        for row, each in sites.items():
            candidates[graph.function_at(row)].add(each)

        def callees(function: int) -> set[int]:
            reached = self._direct_callees[function]
            for each in candidates[function]:
                methods = (taken.in_slots(taken.slots, slot) for slot in each.slots)
                reached.update(
                    each.known, each.arrived, *methods, escaped if each.any_escaped else ()
                )
            return reached

        found = {*taken.formatters, *(n for n, name in enumerate(names) if name == FMT_WRITE)}
        pending, never = list(found), taken.writers | taken.tasks | taken.futures
        while pending:
            for callee in callees(pending.pop()) - found - never:
                if callee >= 0 and taken.is_rust(callee) and graph.may_return[callee]:
                    found.add(callee)
                    pending.append(callee)
        return found

    @cached_property
    def _direct_callees(self) -> dict[int, set[int]]:
        found: dict[int, set[int]] = defaultdict(set)
        for caller, callee in self._code.direct_calls():
            found[caller].add(callee)
        return found

    def _polls(self, rows: list[int]) -> dict[int, bool]:
        """The rows that may poll a task, each with whether it can do nothing else."""
        function_at = self._graph.function_at
        fields = {row: field for row in rows if (field := self._field_of_argument(row)) is not None}
        named = [row for row in rows if _EXECUTOR.match(self._names[function_at(row)])]
        polls = {row: True for row in named if row in fields}
        # An executor may also be inlined. It then loads the same field.
        offsets = {fields[row] for row in polls}
        polls = {row: False for row in fields if not offsets or fields[row] in offsets} | polls
        return (
            polls
            if offsets or (polls and not named)
            else dict.fromkeys(named or rows, False) | polls
        )

    def _field_of_argument(self, row: int) -> int | None:
        """For a call such as `task.poll(task)`, the offset from which its target was loaded."""
        graph = self._graph
        step = graph.instruction(row)
        loads, _, _ = copied_from(graph, row, step.rn) if step.op == Op.ADD else ((row,), PC, 0)
        if len(loads) != 1 or loads[0] < 0:
            return None
        load = graph.instruction(loads[0])
        if load.op != Op.LOAD or load.rm != ZERO or load.rn >= ZERO:
            return None
        base = copied_from(graph, loads[0], load.rn)
        passed = copied_from(
            graph, row, graph.instruction_set.arguments[0] + self._code.window(row)
        )
        return load.imm + base[2] - passed[2] if base[:2] == passed[:2] else None

    # Choices

    def _find_choices(
        self, found: _Candidates, by_type: frozenset[int] | None, has_formatter: bool
    ) -> tuple[int, ...]:
        taken = self._taken
        impossible = frozenset() if has_formatter else taken.only_formatters
        methods = frozenset().union(*(taken.in_slots(taken.slots, each) for each in found.slots))
        methods -= impossible
        escaped = frozenset(self._escaped_nodes.values() if found.any_escaped else ()) - impossible
        known = found.known.union(
            *(taken.in_slots(taken.writer_slots, n) for n in found.writer_slots)
        )
        has_none = found.any_escaped and not (known or methods or escaped or found.arrived)
        escaped = (escaped if by_type is None else escaped & by_type) | found.arrived
        everything = known | methods | escaped
        formatters = everything & taken.formatters
        writers = everything & taken.writers - formatters
        rest = everything - formatters - writers
        choices = {
            ChoiceKind.FORMATTERS: formatters,
            ChoiceKind.WRITERS: writers,
            ChoiceKind.KNOWN: rest & known,
            ChoiceKind.SLOT: rest & methods - known,
            ChoiceKind.TAKEN: rest & escaped - known,
        }
        nodes = [self._nodes.choice(kind, members) for kind, members in choices.items() if members]
        if found.is_computed or has_none:
            nodes.append(self._nodes.choice(ChoiceKind.UNKNOWN, ()))
        return tuple(nodes)
