"""The threads of an RTOS, from the arguments that reach the functions which make one."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from sizer.arch.constants import constant_before
from sizer.measure.calls.crash import with_crash_apart
from sizer.measure.calls.systems import SYSTEMS, Creation, LateCalls, Parameter, System
from sizer.measure.calls.targets import contexts_of
from sizer.measure.flow.code import Code
from sizer.measure.flow.frames import RowDoubt
from sizer.measure.flow.value import ARGUMENT, NEVER_LOADED, UNKNOWN, Values, constants_in, number
from sizer.measure.flow.values import OPEN, Context, ValueAnalysis
from sizer.model.arrays import ints
from sizer.model.calls import NO_NODE, Calls, DoubtKind, Interrupts
from sizer.model.elf import Symbol
from sizer.readers.dwarf import DwarfError, Sources
from sizer.readers.dwarf.types.functions import ENTRY_SP
from sizer.readers.dwarf.types.parameters import Parameters, Passed, inlined_copies

_MAX_ELEMENTS = 256  # of a table of threads
_BESIDE_LOCALS = 24  # a header of two words, and what aligns a thread's own variables
_PARTS = re.compile(r"\.(?:part|cold)\b")  # gcc's names for what it splits off a function
_NO_SYSTEM = System("", (), (), port="")


class Thread(NamedTuple):
    entry: int
    size: int | None
    api: str
    row: int  # of the outermost call that tells it apart
    name: int | None  # an item
    record: int | None = None  # the item that describes it


class _Place(NamedTuple):
    """An argument of the call, a register before a row, or a constant. With none, it is lost."""

    nth: int | None = None
    register: tuple[int, int] | None = None
    constant: int | None = None


class _Copy(NamedTuple):
    """A function that makes threads, as the compiler has left it: whole, cloned or inlined."""

    api: str
    creation: Creation
    places: dict[Parameter, _Place]


class Threads:
    """The RTOS that a program is linked with, if sizer knows it, and the threads that it makes."""

    def __init__(self, code: Code, read_sources: Callable[[], Sources | None]) -> None:
        self._code, self._graph, self._memory = code, code.graph, code.memory
        # A compiler adds a suffix to the name of a clone, and with LTO to that of anything static.
        self._symbols: dict[str, list[Symbol]] = defaultdict(list)
        for symbol in code.memory.contents.elf.symbols:
            self._symbols[symbol.name.partition(".")[0]].append(symbol)
        self.found: list[Thread] = []
        self.doubts: list[RowDoubt] = []
        linked = (each for each in SYSTEMS if self._symbol(*each.marks))
        system = self._system = next(linked, _NO_SYSTEM)
        self.trampoline, self._idle = map(self._function, (system.trampoline, system.idle))

        self._copies: dict[int, _Copy] = {}  # by function
        self._inlined: list[tuple[int, _Copy]] = []  # each with its first row
        # Whether every thread must go through the copies that were found.
        self._is_whole = system is not _NO_SYSTEM and self._find_copies(read_sources)
        self._is_whole &= not system.idle or self._idle != NO_NODE
        registers = code.graph.instruction_set.arguments
        for function, copy in self._copies.items():
            nth = copy.places[copy.creation.entry].nth
            if nth is not None and nth < len(registers):
                code.entry_parameters.add((function, registers[nth]))

    def _symbol(self, *names: str) -> Symbol | None:
        return next((each for name in names for each in self._symbols.get(name, ())), None)

    def _function(self, name: str) -> int:
        names = self._graph.program.names
        if "::" in name:
            return names.index(name) if name in names else NO_NODE
        symbol = self._symbol(name) if name else None
        place = self._memory.function_at(symbol.address) if symbol else None
        return place[0] if place and not place[1] else NO_NODE

    # The copies of the functions that make a thread

    def _find_copies(self, read_sources: Callable[[], Sources | None]) -> bool:
        """Whether they are all. Only DWARF shows what LTO has made of a function."""
        creations = {name: each for each in self._system.creations for name in each.functions}
        symbols = {
            place[0]: (name, symbol)
            for name in creations
            for symbol in self._symbols.get(name, ())
            if (place := self._memory.function_at(symbol.address)) and not place[1]
            if not _PARTS.search(symbol.name)
        }
        for function, (name, symbol) in symbols.items():
            places = {
                each: _Place(each.nth if symbol.name == name else None)
                for each in _parameters(creations[name])
            }
            self._copies[function] = _Copy(name, creations[name], places)
        local = {n: each for n, (_, each) in symbols.items() if each.binding == "local"}
        is_described = False
        with suppress(DwarfError):
            sources = read_sources()
            is_described = bool(sources and self._read_copies(sources, creations, local))
        # esp-rtos has no threads of its own, and each of the others starts in its trampoline.
        makes_none = bool(self._system.idle) and self.trampoline == NO_NODE
        return len(local) < len(symbols) or is_described or makes_none

    def _read_copies(
        self, sources: Sources, creations: dict[str, Creation], local: dict[int, Symbol]
    ) -> bool:
        """Whether the DWARF describes any of them."""
        bit = self._graph.code_bit
        wanted = [name for name, each in creations.items() if not each.is_wrapper]
        inlined = inlined_copies(sources, wanted)
        if not (local or inlined):
            return False
        dwarf = Parameters(self._memory.contents.elf, sources.entries, bit, with_rust=True)
        is_described = bool(inlined)
        for function, symbol in local.items():
            if passed := dwarf.of_function(symbol.address & ~bit):
                copy, is_described = self._copies[function], True
                places = self._places(copy.creation, passed, symbol.address & ~bit)
                if all(each != _Place() for each in places.values()) or "." in symbol.name:
                    self._copies[function] = copy._replace(places=places)
        for name, address, offset in inlined:
            row = self._row_at(address)
            if row >= 0 and self._graph.function_at(row) not in self._copies:
                places = self._places(creations[name], dwarf.of_inlined(offset, address), None)
                self._inlined.append((row, _Copy(name, creations[name], places)))
        return is_described

    def _places(
        self, creation: Creation, passed: dict[int, Passed], start: int | None
    ) -> dict[Parameter, _Place]:
        """`start` is the address of a copy that is not inlined."""
        registers = self._graph.instruction_set.arguments

        def place_of(parameter: Parameter) -> _Place:
            found = passed.get(parameter.nth if parameter.declared is None else parameter.declared)
            if found is None:
                return _Place()
            if isinstance(found.place, int):
                return _Place(constant=found.place)
            (register, offset, in_memory), row = found.place, self._row_at(found.address)
            if found.address == start and register == ENTRY_SP and in_memory and offset >= 0:
                return _Place(len(registers) + offset // self._memory.word_size)
            if in_memory or offset or row < 0:
                return _Place()
            if start is None:
                return _Place(register=(row, register))
            is_passed = found.address == start and register in registers
            return _Place(registers.index(register) if is_passed else None)

        return {each: place_of(each) for each in _parameters(creation)}

    def _row_at(self, address: int) -> int:
        position = self._memory.contents.position(ints([address & ~self._graph.code_bit]))
        return self._graph.rows_at(position).item()

    # Threads

    def find(self, values: ValueAnalysis) -> None:
        at_element = cache(partial(ValueAnalysis, self._code, values))
        from_records = set()  # an empty table of them has the address of whatever follows it
        for row, copy in self._sites(values):
            if (recorded := self._recorded(row, copy)) is not None:
                self.found += recorded
                from_records.add(row)
                continue
            passed_on: list[int] = []
            for context in self._contexts(values, row, copy):
                # A loop over a table makes a thread of each element.
                first = at_element(0)
                threads = self._read(first, row, context, copy)
                for element in range(1, min(first.most_elements, _MAX_ELEMENTS)):
                    threads += self._read(at_element(element), row, context, copy)
                self.found += (each for each in threads if each.entry != NO_NODE)
                unknown = {each.row for each in threads if each.entry == NO_NODE}
                entry = self._passed(values, row, copy, copy.creation.entry, (OPEN, *context))
                if ARGUMENT in entry:
                    passed_on += unknown
                else:
                    self._doubt(*unknown)
            # The wrappers whose callers are not known may all stand for one thread.
            self._doubt(*passed_on[:1])
        # A wrapper may pass one request on to either of two functions.
        unique = {
            (each.entry, each.row, each.name, each.size, each.record): each
            for each in reversed(self.found)
        }
        self.found = list(reversed(unique.values()))
        # Addresses are also followed forward, and both ways must give the same threads.
        own = {*map(self._function, self._system.own_entries)} if not self.doubts else set()
        for function in sorted(self._code.followed - {each.entry for each in self.found}):
            if (self._copies or self._inlined) and (
                function in own or values.uses.creations(function) - from_records
            ):
                origins = values.uses.origins_of(function)
                self._doubt(origins[0][1] if origins else self._graph.first.item(function))

    def _doubt(self, *rows: int) -> None:
        self.doubts += (RowDoubt(self._graph.function_at(n), DoubtKind.THREAD, n) for n in rows)

    def _sites(self, values: ValueAnalysis) -> Iterator[tuple[int, _Copy]]:
        for function, copy in self._copies.items():
            callers, is_open = values.uses.callers(function)
            if is_open and function in self._code.followed and not copy.api.startswith("svc"):
                self._doubt(self._graph.first.item(function))
            yield from ((row, copy) for row in callers)
        yield from self._inlined

    def _contexts(self, values: ValueAnalysis, row: int, copy: _Copy) -> list[Context]:
        """Not those on which one function that makes threads calls another."""

        def depends(context: Context) -> bool:
            parameters = (copy.creation.entry, copy.creation.size)
            return any(ARGUMENT in self._passed(values, row, copy, n, context) for n in parameters)

        def is_inner(rows: Context) -> bool:
            return any(self._graph.function_at(each) in self._copies for each in rows)

        contexts = [] if is_inner((row,)) else contexts_of(values, row, depends, only_direct=False)
        return [each for each in contexts if not is_inner(each)]

    def _passed(
        self, values: ValueAnalysis, row: int, copy: _Copy, parameter: Parameter, context: Context
    ) -> Values:
        nth, register, constant = copy.places[parameter]
        if nth is not None:
            found = values.argument(row, nth, context)
        elif register:
            found = values.before(*register, context)
        else:
            found = frozenset([UNKNOWN if constant is None else number(constant)])
        if parameter.member is None:
            return found
        return values.member(row, found, parameter.member, self._memory.word_size, context)

    def _read(self, values: ValueAnalysis, row: int, context: Context, copy: _Copy) -> list[Thread]:
        """One for each function that may be the entry. NO_NODE stands for one that is not known."""
        memory, bit, creation = self._memory, self._graph.code_bit, copy.creation
        passed = self._passed(values, row, copy, creation.entry, context)
        if NEVER_LOADED in passed:  # the table may be empty, and then another one was read
            passed = frozenset([UNKNOWN])
        places = [memory.function_at(each & ~bit) for each in constants_in(passed) if each]
        entries = [place[0] if place and not place[1] else NO_NODE for place in places]
        entries += [NO_NODE] * any(not each.is_constant for each in passed)

        passed = self._passed(values, row, copy, creation.size, context)
        sizes = [each for each in constants_in(passed) if each]
        is_known = sizes and all(each.is_constant for each in passed)
        size = min(sizes) * (memory.word_size if creation.counts_words else 1) if is_known else None

        name = None
        if creation.name:
            names = constants_in(self._passed(values, row, copy, creation.name, context))
            name = memory.whole_string_at(names[0]) if len(names) == 1 and names[0] else None
        outermost = context[0] if context else row
        return [
            Thread(entry, size, creation.shown_as or copy.api, outermost, name) for entry in entries
        ]

    def _recorded(self, row: int, copy: _Copy) -> list[Thread] | None:
        """The threads of the system's records, if this is the call that makes them."""
        graph, memory, constants = self._graph, self._memory, self._code.constants
        records, nth = self._system.records, copy.places[copy.creation.entry].nth
        if records is None or nth is None or nth >= len(graph.instruction_set.arguments):
            return None
        if constant_before(graph, row, self._code.argument_register(row, nth)) is not None:
            return None
        symbols = memory.contents.elf.symbols
        firsts = {each.address for each in symbols if re.fullmatch(records.label, each.name)}
        held = constants.value[graph.function[constants.row] == graph.function_at(row)].tolist()
        found = [each for each in symbols if each.size and each.name.startswith(records.prefix)]
        if firsts.isdisjoint(held) or (found and min(each.address for each in found) not in firsts):
            return None
        threads = []
        for record in found:
            words = {n: memory.read(record.address + n, 4) for n in range(0, record.size, 4)}
            place = memory.function_at(words.get(records.entry, 0) & ~graph.code_bit)
            if not place or place[1]:
                return None
            # Its name is the last string in it, at an offset that differs between versions.
            names = (memory.whole_string_at(word) for word in reversed(words.values()) if word)
            name = next((each for each in names if each is not None), None)
            item = memory.item_at(record.address)
            threads.append(Thread(place[0], words[records.size], records.macro, row, name, item))
        return threads

    def started_by_scheduler(self, values: ValueAnalysis, takers: dict[int, list[int]]) -> set[int]:
        """The functions whose address is taken for nothing else. `takers` has what takes each."""
        found, entries = {self.trampoline, self._idle}, [thread.entry for thread in self.found]
        for entry in set(entries):
            is_handed_over = bool(values.uses.creations(entry))
            items, origins = takers[entry], values.uses.origins_of(entry)
            in_one_function = len(set(items)) == 1 and len(origins) >= len(items)
            if len(items) <= entries.count(entry) or (is_handed_over and in_one_function):
                found.add(entry)
        return found

    # The port

    def switches_in(self, function: int, handlers: set[int]) -> bool:
        """Whether it is a part of the port. `handlers` are those that the core has for one."""
        return self._is_whole and (function in handlers or self._is_port(function))

    def _is_port(self, function: int) -> bool:
        """A local label in assembly is a part of the routine before it."""
        names = self._graph.program.names
        while True:
            name = names[function].partition(".")[0]
            if name and re.fullmatch(self._system.port, name):
                return True
            symbols = self._symbols.get(name)
            is_label = symbols and all((s.type, s.binding) == ("label", "local") for s in symbols)
            if not (is_label and function):
                return False
            function -= 1

    def fatal(self) -> list[int]:
        return [each for each in map(self._function, self._system.fatal) if each != NO_NODE]

    def completed(self, calls: Calls) -> Calls:
        """With what the system adds to the stacks, and what it does only after a crash."""
        calls = replace(calls, interrupts=self._with_own_stack(calls.interrupts), idle=self._idle)
        if self._system.rounds_top:
            calls = replace(calls, skipped_at_top=8 if self._graph.code_bit else 16)
        if not (known := self._system.after_crash):
            return calls
        enabler, halt = map(self._function, (known.enabler, known.halt))
        if NO_NODE in (enabler, halt) or self._graph.may_return[halt]:
            return calls
        enabling = {*map(self._graph.function_at, self._code.direct_callers(enabler))}
        if enabling != {halt} or enabler in self._code.followed:
            return calls
        late = {pair for each in known.calls for pair in self._late_calls(each)}
        return with_crash_apart(calls, halt, late)

    def _late_calls(self, known: LateCalls) -> Iterator[tuple[int, int]]:
        """Each caller with each callee. The first callee tells it from others of its name."""

        def callers_of(names: Iterable[str]) -> set[int]:
            rows = (row for each in self._all(names) for row in self._code.direct_callers(each))
            return {*map(self._graph.function_at, rows)}

        callers = self._all(known.callers) & callers_of(known.callees[:1])
        callers &= callers_of(known.beside) if known.beside else callers
        return product(callers, self._all(known.callees))

    def _all(self, names: Iterable[str]) -> set[int]:
        symbols = (each for name in names for each in self._symbols.get(name, ()))
        places = (self._memory.function_at(each.address) for each in symbols)
        return {place[0] for place in places if place and not place[1]}

    def _with_own_stack(self, found: Interrupts) -> Interrupts:
        system, stack = self._system, self._symbol(*self._system.handler_stack)
        if not (stack and stack.size):
            return found
        setting, pointers = self._symbol(system.stack_setting), self._symbol(*system.per_core)
        cores = max(pointers.size // self._memory.word_size, 1) if pointers else 1
        size = min(setting.address, stack.size) if setting else stack.size // cores
        # Where the core pushes nothing, the port's code saves the registers before it moves over.
        frames = self._code.frames.size
        entered = [n for n in range(len(frames)) if n in found.handlers or self._is_port(n)]
        contexts = (each for name, each in system.contexts if self._symbol(name))
        context = next(contexts, found.context or int(frames[entered].max(initial=0)))
        if system.has_locals_on_stack:
            sections = self._memory.contents.elf.sections
            own = sum(each.size for each in sections if each.name.endswith(("tdata", "tbss")))
            context += own and own + _BESIDE_LOCALS
        end = stack.address + stack.size
        return replace(
            found, stack=(end - size, end), shares_start=system.starts_on_it, context=context
        )


def _parameters(creation: Creation) -> list[Parameter]:
    return [each for each in (creation.entry, creation.size, creation.name) if each]
