"""Where a program starts, which stack it starts on, and which functions handle interrupts."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sizer.arch.constants import constant_before, fold
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import ZERO, Flow, Op, Special
from sizer.arch.thumb.encodings import uses_fpu
from sizer.measure.calls.priorities import MAX_VECTORS, Priorities, system_accesses
from sizer.measure.calls.targets import Nodes
from sizer.measure.calls.threads import Threads
from sizer.measure.flow.frames import RowDoubt
from sizer.measure.flow.memory import Extent, Memory
from sizer.measure.flow.uses import ESCAPES, GOES_TO_HARDWARE, Region
from sizer.measure.flow.value import Source, Values, constants_in, number
from sizer.measure.flow.values import ValueAnalysis
from sizer.model.arrays import Flags, Ints, among, ints
from sizer.model.calls import NO_NODE, DoubtKind, Interrupts

# The Cortex-M, as its architecture reference manuals give it.
_TABLE_ALIGNMENT = 128
# A chip starts from the first address of a memory, and those lie at round addresses under RAM.
_MEMORY_ALIGNMENT, _FIRST_RAM = 2 << 20, 0x20000000
_NMI, _HARD_FAULT, _SVCALL, _PENDSV = 2, 3, 11, 14
_RESERVED = (7, 8, 9, 10, 13)  # vendors keep a checksum or a header there
_FAULTS = (4, 5, 6, 7, 12)  # with the debug monitor
_STOPPED = -1  # one level for all handlers that only spin: the first has stopped the program
_DEVICES = 0xA0000000
_VTOR = 0xE000ED08
_IPSR = 5  # as an MRS instruction numbers it
# What the core pushes: eight words, or 26 with the FPU's registers, and one that aligns them.
_PUSHED = (36, 108)
_PUSHED_IF_SECURE = (76, 212)  # a non-secure interrupt saves all the other registers too
_SWITCH_CONTEXT = (36, 100)  # r4 to r11 and the return code, and then s16 to s31
_SECURE_ENTRY = "__acle_se_"
_BLXNS = (0xFF87, 0x4784)
_SVC = 0xDF00
_FIRST_SOFTDEVICE_CALL = 0x10  # Nordic's SoftDevice passes only lower numbers on to the program

_MIE = 8  # the bit of RISC-V's mstatus that lets interrupts in
_VECTORED, _TABLE_OF_ADDRESSES = 1, 3  # the modes in the low bits of mtvec

_L32E = (0xFF000F, 0x090000)  # with it, Xtensa gets a caller's registers back from the stack

# These routines of C libraries set the stack pointer, and stay on the stack that was in use: they
# go back to a frame that is still there, or to the top that the linker has given.
_KEEP_THE_STACK = (
    *("longjmp", "_longjmp", "siglongjmp", "__restore_core_regs", "restore_core_regs"),
    *("__user_setup_stackheap", "_mainCRTStartup", "_stack_init"),
)
# The start-up code of IAR and of armlink calls the routines that the linker lists in a table.
_RUNS_REGION_TABLE = ("__iar_data_init", "__scatterload")
_REGION_TABLE = ("Region$$Table$$Base", "Region$$Table$$Limit")

_TABLE_NAME = re.compile(r"vec|isr|interrupt|rom_start", re.IGNORECASE)
_VECTOR_SECTION = re.compile(r"vector", re.IGNORECASE)
_NO_HANDLER = re.compile(r"Window|Reset|vector_(?:table|base)|_init_(?:start|end)")


class VectorTable(NamedTuple):
    extent: Extent
    words: list[int]


class _Vector(NamedTuple):
    handler: int
    levels: list[int]
    target: int = NO_NODE


def find_vector_table(graph: FlowGraph, memory: Memory) -> VectorTable | None:
    """A Cortex-M's: the initial stack pointer, and then the address of each handler."""
    program, contents = graph.program, memory.contents
    stored = [n for n, section in enumerate(contents.sections) if section.has_contents]
    # The table starts a section, or follows a boot block or a header that is padded for it.
    starts = [
        (n, start)
        for n in stored
        for start in range(int(contents.start[n]), int(contents.end[n]) - 7, _TABLE_ALIGNMENT)[:33]
        if start % 4 == 0
    ]
    if not starts or not graph.code_bit:
        return None

    def is_handler(word: Ints) -> Flags:
        has_thumb_bit: Flags = word & 1 == 1
        return has_thumb_bit & among(contents.position(word & ~1), program.functions.start)

    section, start = np.array(starts, np.int64).T
    top, reset = contents.word_at(start), contents.word_at(start + 4)
    is_code = program.functions.holds(start) & ~program.data_in_code.holds(start)
    is_entry = reset == contents.elf.entry | 1
    is_first, is_lowest = start == contents.start[section], start == contents.start[0]
    is_named = np.array([bool(_TABLE_NAME.search(s.name)) for s in contents.sections])[section]
    has_faults = is_handler(contents.word_at(start + 8)) & is_handler(contents.word_at(start + 12))
    # Many scripts give RAM's last byte, or 0 if start-up code sets the pointer. That is believed
    # only where all else speaks for a table.
    is_usual_top = (top % 4 == 0) & (top != 0)
    is_sure = (is_entry | (has_faults & is_lowest)) & ~is_handler(top)
    fits = (is_usual_top | is_sure) & is_handler(reset)
    fits &= is_entry | (is_first & is_named) | (has_faults & (is_first | is_lowest) & ~is_code)
    if not fits.any():
        return None
    best = start[np.argmax(fits * (1 + 2 * is_entry + is_named))]
    return _read_table(graph, memory, int(contents.address_at(ints([best]))[0]))


def _read_table(graph: FlowGraph, memory: Memory, start: int) -> VectorTable:
    """It ends at the first word that cannot be a vector, or at the next code.

    A script may line it up from several variables, so their sizes only say how long it is at least.
    """
    program, words = graph.program, list[int]()
    symbols = memory.contents.elf.symbols
    stated = max((s.size for s in symbols if s.address == start and s.type == "object"), default=0)
    first_item, section = memory.item_at(start), memory.section_at(start)
    for index in range(min(MAX_VECTORS, (section.end - start) // 4 if section else 0)):
        address = start + 4 * index
        word, position = memory.read(address, 4), ints([memory.position(address) or 0])
        if program.functions.holds(position)[0] and not program.data_in_code.holds(position)[0]:
            break
        place = memory.function_at(word & ~1) if word & 1 else None
        is_alone = stated and not _TABLE_NAME.search(section.name if section else "")
        if is_alone and 4 * index >= stated and not (place or word == 0):
            break
        # An entry may lead into ROM.
        may_be_rom = word & 1 and (memory.item_at(address) == first_item or not is_alone)
        is_known = place or not word or index == 0 or index in _RESERVED or 4 * index < stated
        if not (is_known or may_be_rom):
            break
        words.append(word)
    return VectorTable(Extent(start, start + 4 * len(words)), words)


class Entries:
    """`doubts` and `transfers` are what special registers add to those of the instructions."""

    def __init__(
        self,
        values: ValueAnalysis,
        nodes: Nodes,
        table: VectorTable | None,
        core: str,
        threads: Threads,
    ) -> None:
        self._values, self._code, self._nodes = values, values.code, nodes
        self._graph, self._memory = values.code.graph, values.code.memory
        self.doubts: list[RowDoubt] = []
        self.transfers: list[tuple[int, int]] = []  # a row, and a function that may run after it
        self.resolved: list[int] = []  # the calls through a register that lead only to those
        self.table, self._threads = table, threads
        entry = self._memory.contents.elf.entry
        self.starts = self._functions_at([entry, *(table.words[1:2] if table else ())])
        self._gateways = self._secure_entries()
        self.initial_sp, self.limit = self._stacks()
        self.starts += self._gateways
        self._follow_region_table()
        for function in filter(values.uses.is_in_unread_table, sorted(self._code.followed)):
            for _, row, _ in values.uses.origins_of(function):
                self._doubt(DoubtKind.HANDLERS, row)
        self.interrupts = self._cortex_m(core) if self._graph.code_bit else self._trap_handlers()

    def _functions_at(self, addresses: list[int]) -> list[int]:
        places = (self._memory.function_at(each & ~self._graph.code_bit) for each in addresses)
        return list(dict.fromkeys(place[0] for place in places if place))

    def _functions_named(self, names: tuple[str, ...]) -> list[int]:
        """By how their symbols start."""
        symbols = self._memory.contents.elf.symbols
        return self._functions_at([s.address for s in symbols if s.name.startswith(names)])

    def _doubt(self, kind: DoubtKind, row: int) -> None:
        self.doubts.append(RowDoubt(self._graph.function_at(row), kind, row))

    def _writes_to(self, special: Special) -> Iterator[tuple[int, Values]]:
        graph, forms = self._graph, self._graph.forms
        is_write = (forms.op == Op.WRITE_SPECIAL) | (forms.op == Op.SET_SPECIAL)
        for row in graph.rows_with(is_write & (forms.special == special)).tolist():
            step = graph.instruction(row)
            is_immediate = step.rn == ZERO
            yield (
                row,
                frozenset([number(step.imm)])
                if is_immediate
                else self._values.before(row, step.rn),
            )

    def _follow_region_table(self) -> None:
        """IAR gives each routine by its distance from its word, and armlink by its address."""
        graph, memory, exits = self._graph, self._memory, self._code.frames.transfers
        bounds = [s.address for s in memory.contents.elf.symbols if s.name in _REGION_TABLE]
        if len(bounds) != len(_REGION_TABLE):
            return
        words = {at: memory.read(at, 4) for at in range(min(bounds), max(bounds), 4)}
        addresses = [*words.values(), *(at + word & memory.mask for at, word in words.items())]
        places = (memory.function_at(each & ~graph.code_bit) for each in addresses)
        routines = {place[0] for place in places if place and not place[1]} - {*self.starts}
        runners = set(self._functions_named(_RUNS_REGION_TABLE)) - routines
        is_indirect = np.isin(graph.flow[exits.row], (Flow.CALL_REGISTER, Flow.JUMP_REGISTER))
        self.resolved = exits.row[is_indirect & np.isin(exits.function, ints(runners))].tolist()
        self.transfers += ((row, each) for row in self.resolved for each in sorted(routines))

    # Stacks

    def is_understood(self, doubt: RowDoubt) -> bool:
        """A port's assembly may also return on another stack than it was called on."""
        if doubt.kind is DoubtKind.NEW_STACK:
            return self.may_switch(doubt.function)
        is_return = self._graph.flow_at(doubt.row) == Flow.RETURN
        return doubt.kind is DoubtKind.DYNAMIC and is_return and self._is_port(doubt.function)

    def may_switch(self, function: int) -> bool:
        """Whether it sets the stack pointer only to stacks that are checked."""
        return self._graph.program.names[function] in _KEEP_THE_STACK or self._is_port(function)

    def _is_port(self, function: int) -> bool:
        return self._threads.switches_in(function, self._scheduling_handlers)

    @cached_property
    def _scheduling_handlers(self) -> set[int]:
        words = self.table.words if self.table else []
        found = self._functions_at([words[n] for n in (_SVCALL, _PENDSV) if n < len(words)])
        return set(found).union(*(self._code.sharing_code.get(each, ()) for each in found))

    def _stacks(self) -> tuple[int | None, int | None]:
        """The first stack pointer and its limit. Any other that is set is a doubt."""
        frames = self._code.frames
        tops: dict[int, int | None] = dict(frames.new_stacks)
        unknown = (each.row for each in frames.doubts if each.kind is DoubtKind.NEW_STACK)
        tops |= {row: None for row in unknown if not self._restores_own_stack(row)}
        tops |= {row: _only_constant(values) for row, values in self._writes_to(Special.MAIN_STACK)}
        early = self._before_any_frame()
        first_rows = sorted(row for row in tops if self._graph.function_at(row) in early)
        first = self.table.words[0] & ~3 or None if self.table else None
        known = [top for row in first_rows if (top := tops[row])]
        if known and not (first and first in known):
            first = known[-1]
        for row, top in tops.items():
            # Where no table gives one, the pointer that start-up code works out is the first.
            is_first = row in first_rows and (top or not self.table)
            if not is_first and (top is None or top != first):
                self._doubt(DoubtKind.NEW_STACK, row)
        for row, values in self._writes_to(Special.THREAD_STACK):
            if not all(each.source is Source.STACK for each in values):  # it is the same stack
                self._doubt(DoubtKind.NEW_STACK, row)
        for row, values in self._writes_to(Special.RESUME_ADDRESS):
            if self._graph.function_at(row) in early or all(each.is_constant for each in values):
                self.transfers += ((row, each) for each in self._functions_at(constants_in(values)))
            is_followed = (
                self._functions_at([v.offset])
                if v.is_constant
                else v.source is Source.RETURN_ADDRESS
                for v in values
            )
            if not all(is_followed):
                self._doubt(DoubtKind.NEW_STACK, row)
        limits = [_only_constant(values) or 0 for _, values in self._writes_to(Special.STACK_LIMIT)]
        return first, max(limits, default=0) or None

    def _restores_own_stack(self, row: int) -> bool:
        """Whether a row loads a stack pointer that its own function or its caller had."""
        is_xtensa = self._memory.contents.elf.machine == "XTENSA"
        if is_xtensa and self._graph.instruction(row).word & _L32E[0] == _L32E[1]:
            return True
        values = self._values.result(row, self._graph.instruction_set.stack_pointer, ())
        function = self._graph.function_at(row)
        return bool(values) and all(
            each.source is Source.STACK and each.of == function for each in values
        )

    def _before_any_frame(self) -> set[int]:
        """The functions that start-up code goes through while its stack is still empty."""
        exits, graph = self._code.frames.transfers, self._graph
        is_early = (
            (exits.held == 0) & (graph.goal[exits.row] >= 0) & (graph.flow[exits.row] != Flow.CALL)
        )
        caller, callee = exits.function[is_early], graph.function[graph.goal[exits.row[is_early]]]
        found, pending = set(self.starts), list(self.starts)
        while pending:
            function = pending.pop()
            new = {
                *callee[caller == function].tolist(),
                *self._code.sharing_code.get(function, ()),
            } - found
            found |= new
            pending += new
        return found

    # The Cortex-M

    def _secure_entries(self) -> list[int]:
        """TrustZone's other half may call these whenever this one has called it."""
        graph, entries = self._graph, self._functions_named((_SECURE_ENTRY,))
        if entries:
            rows = graph.rows_with((graph.forms.word & ~(0xFFFF ^ _BLXNS[0])) == _BLXNS[1]).tolist()
            self.transfers += ((row, entry) for row in rows for entry in entries)
        return entries

    def _cortex_m(self, core: str) -> Interrupts:
        tables = self._vector_tables()
        start = self.table.extent.start if self.table else _FIRST_RAM
        runs_first = start < _FIRST_RAM and start % _MEMORY_ALIGNMENT == 0 and not self._gateways
        priorities = Priorities(self._values, core, runs_first)
        unmaskable, fatal = list[int](), self._threads.fatal()
        found: list[_Vector] = []
        for table in tables:
            for index, word in enumerate(table.words[_NMI:], _NMI):
                handler = self._handler(word, index)
                # The code that reports a fault is taken not to fault itself.
                if handler is None or (index in _FAULTS and word == table.words[_HARD_FAULT]):
                    continue
                if index == _HARD_FAULT and fatal and handler >= 0:
                    fatal.append(handler)
                if index <= _HARD_FAULT:
                    unmaskable.append(handler)
                elif not self._halts(handler):
                    target = self._dispatched(handler, index)
                    found.append(_Vector(handler, priorities.levels(index), target))
                elif _Vector(handler, [_STOPPED]) not in found:
                    found.append(_Vector(handler, [_STOPPED]))
        found += (_Vector(each, []) for each in self._given_to_hardware())
        self._follow_supervisor_calls(runs_first)
        with_fpu = uses_fpu(self._graph.code)
        return Interrupts(
            handlers=list(dict.fromkeys([*unmaskable, *(each.handler for each in found)])),
            nest=True,
            vectors=[each.handler for each in found],
            priorities=[each.levels for each in found],
            dispatched=[each.target for each in found],
            unmaskable=unmaskable,
            fatal=fatal,
            levels=priorities.count,
            lacks_table=not tables,
            pushed=(_PUSHED_IF_SECURE if self._gateways else _PUSHED)[with_fpu],
            context=_SWITCH_CONTEXT[with_fpu],
        )

    def _follow_supervisor_calls(self, runs_first: bool) -> None:
        """An image that lies before this one may serve them, and does so on the same stack."""
        graph, words = self._graph, self.table.words if self.table else []
        handler = self._handler(words[_SVCALL], _SVCALL) if len(words) > _SVCALL else None
        is_served = handler is not None and not self._halts(handler)
        is_call = graph.forms.word & ~0xFF == _SVC
        is_call &= (graph.forms.word & 0xFF >= _FIRST_SOFTDEVICE_CALL) | (not is_served)
        for row in () if runs_first else graph.rows_with(is_call).tolist():
            self.transfers.append((row, self._nodes.supervisor()))

    def _vector_tables(self) -> list[VectorTable]:
        """The first one, and the constant ones that VTOR is set to. Any other is a doubt."""
        graph, tables = self._graph, [self.table] if self.table else []
        accesses = system_accesses(self._values, Region(_VTOR - 8, _VTOR + 4))
        if ESCAPES in accesses:
            self._doubt(DoubtKind.HANDLERS, self._first_row)
        for access in sorted(accesses - {ESCAPES}):
            step = graph.instruction(access.row)
            for n, register in enumerate(step.moved if step.op == Op.STORE else ()):
                if access.address + n * step.size not in range(_VTOR, _VTOR + 4):
                    continue
                values = self._values.before(access.row, register)
                starts = sorted(set(constants_in(values)) - {each.extent.start for each in tables})
                is_known = all(each.is_constant for each in values)
                if is_known and all(map(self._memory.is_constant, starts)):
                    tables += (_read_table(graph, self._memory, start) for start in starts)
                else:
                    self._doubt(DoubtKind.HANDLERS, access.row)
        return tables

    def _handler(self, word: int, index: int) -> int | None:
        place = self._memory.function_at(word & ~1)
        if place and word & 1 and (index not in _RESERVED or not place[1]):
            return None if place[0] in self.starts else place[0]
        # Some tables end in a magic number, at which the core could not run any code.
        is_rom = word & 1 and index not in _RESERVED and word < _DEVICES
        return self._nodes.outside_at(word & ~1) if is_rom else None

    def _halts(self, handler: int) -> bool:
        if handler < 0 or self._graph.may_return[handler]:
            return False
        return handler not in self._code.frames.transfers.function

    def _dispatched(self, handler: int, exception: int) -> int:
        """The function that a shared handler looks up by the exception's number, or NO_NODE."""
        graph, exits = self._graph, self._code.frames.transfers
        rows = [
            row
            for row in exits.row[exits.function == handler].tolist()
            if graph.flow_at(row) in (Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
            and len(fold(graph, row)) != 1
        ]
        step = graph.instruction(rows[0]) if len(rows) == 1 else None
        address = step and self._result_in(exception, rows[0], step.rd)
        place = self._memory.function_at(address & ~1) if address else None
        return place[0] if place and not place[1] else NO_NODE

    def _result_in(self, exception: int, row: int, register: int) -> int | None:
        """What a row leaves in a register, if that follows from the exception's number."""
        graph, step = self._graph, self._graph.instruction(row)

        def operand(source: int) -> int | None:
            if (constant := constant_before(graph, row, source)) is not None or source > ZERO:
                return constant
            first, *others = graph.definitions(row, source) or (row,)
            is_plain = 0 <= first < row and not others
            return self._result_in(exception, first, source) if is_plain else None

        if step.op == Op.READ_SPECIAL:
            return exception if step.word & 0xFF == _IPSR else None
        first, second = operand(step.rn), operand(step.rm)
        if first is None or second is None:
            return None
        sign = -1 if step.op == Op.SUBTRACT else 1
        total = first + sign * (second << step.shift) + step.imm & self._memory.mask
        if step.op == Op.LOAD and step.size == 4 and register in step.moved:
            address = total + 4 * step.moved.index(register)
            return self._memory.read(address, 4) if self._memory.is_constant(address) else None
        return total if step.op in (Op.ADD, Op.SUBTRACT) and register == step.rd else None

    # RISC-V and Xtensa

    def _trap_handlers(self) -> Interrupts:
        """What the core is told to go to, what lies in a section of vectors, and what resumes."""
        graph, program = self._graph, self._graph.program
        handlers, has_controller = list[int](), False
        for row, values in self._writes_to(Special.VECTOR_BASE):
            installed = [
                each for base in constants_in(values) for each in self._at_vector_base(base)
            ]
            has_controller |= any(base & 3 == _TABLE_OF_ADDRESSES for base in constants_in(values))
            handlers += (each for each in installed if not _NO_HANDLER.search(program.names[each]))
            if not all(
                each.is_constant and self._memory.position(each.offset) is not None
                for each in values
            ):
                self._doubt(DoubtKind.HANDLERS, row)
        for row, values in self._writes_to(Special.VENDOR):
            if any(
                each > 0xFFFF and self._memory.position(each) is not None
                for each in constants_in(values)
            ):
                self._doubt(DoubtKind.HANDLERS, row)
        for row, values in self._writes_to(Special.STATUS):
            restores = graph.instruction(row).op == Op.WRITE_SPECIAL
            if any(
                v.offset & _MIE if v.is_constant else not (restores and v.source is Source.UNKNOWN)
                for v in values
            ):
                self._doubt(DoubtKind.UNMASKS, row)

        sections = program.contents.sections
        holds_vectors = np.array([bool(_VECTOR_SECTION.search(each.name)) for each in sections])
        placed = np.flatnonzero(holds_vectors[program.contents.section_at(program.functions.start)])
        named = [each for each in placed.tolist() if not _NO_HANDLER.search(program.names[each])]
        entered = {callee for _, callee in self._code.direct_calls()} | self._before_any_frame()
        entered.update(*self._code.sharing_code.values())
        uncalled = [each for each in (*named, *self.resumers()) if each not in entered]
        handlers += (each for function in uncalled for each in self._past_table(function))
        handlers = sorted({*handlers, *self._given_to_hardware(handlers)} - {*self.starts})
        # Each of Xtensa's levels has a vector of its own, and preempts the lower ones.
        nest = has_controller or self._memory.contents.elf.machine == "XTENSA"
        return Interrupts(handlers=handlers, nest=nest, vectors=handlers)

    def _at_vector_base(self, base: int) -> list[int]:
        memory, address = self._memory, base & ~3
        if base & 3 == _TABLE_OF_ADDRESSES and (extent := memory.extent_at(address)):
            words = [memory.read(each, 4) for each in range(address, extent.end, 4)]
            places = [memory.function_at(word) for word in words if word]
            if found := [place[0] for place in places if place and not place[1]]:
                return found
        return [
            each
            for function in self._functions_at([address])
            for each in self._past_table(function)
        ]

    def _past_table(self, function: int) -> list[int]:
        """The function itself, or if it is a table of jumps, those that it leads to."""
        graph = self._graph
        rows = np.arange(graph.first[function], graph.end[function])
        jumps = rows[(graph.flow[rows] == Flow.JUMP) & graph.is_first[graph.goal[rows]]]
        does_nothing_else = (graph.forms.op[graph.form[rows]] != Op.NONE).sum() <= 2 * len(jumps)
        is_table = len(jumps) > 1 and does_nothing_else and not self._code.frames.size[function]
        found: list[int] = graph.function[graph.goal[jumps]].tolist() if is_table else [function]
        return found

    def resumers(self) -> list[int]:
        """The functions that return from an interrupt, themselves or in what they jump to."""
        graph = self._graph
        jumps = np.append(graph.tail_calls, graph.jumps)
        jumps = jumps[graph.goal[jumps] >= 0]
        jumper, goal = graph.function[jumps], graph.function[graph.goal[jumps]]
        jumper, goal = jumper[jumper != goal], goal[jumper != goal]
        found = np.zeros(len(graph.first), bool)
        new = graph.function[graph.rows_of(Flow.RESUME)]
        while len(new):
            found[new] = True
            new = jumper[found[goal] & ~found[jumper]]
        functions: list[int] = np.flatnonzero(found).tolist()
        return functions

    def _given_to_hardware(self, known: Collection[int] = ()) -> list[int]:
        """The functions whose address is stored in a register of the core or of a peripheral.

        One that never returns is no handler. It is where another core starts, on its own stack.
        """
        followed = {function for _, function in self.transfers}
        uses = self._values.uses
        given = [
            function
            for function in sorted(self._code.followed - followed - {*self.starts})
            if GOES_TO_HARDWARE in uses.of_function(function)
        ]
        for function in given:
            if not (self._graph.may_return[function] or self._halts(function) or function in known):
                for _, row, _ in uses.origins_of(function) or [(0, self._first_row, 0)]:
                    self._doubt(DoubtKind.NEW_STACK, row)
        return [each for function in given for each in self._past_table(function)]

    @property
    def _first_row(self) -> int:
        """For a doubt about the whole program."""
        return self._graph.first.item(self.starts[0]) if self.starts else 0


def _only_constant(values: Values) -> int | None:
    constants = constants_in(values)
    return constants[0] if len(constants) == len(values) == 1 else None
