"""Find each function's frame and what it may call, from the instructions alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of, constants_of, flow_graph_of
from sizer.arch.flow import NO_ROW
from sizer.arch.instructions import Flow
from sizer.arch.program import Program
from sizer.arch.xtensa.encodings import is_windowed
from sizer.measure.calls.entries import Entries, find_vector_table
from sizer.measure.calls.executors import Executors
from sizer.measure.calls.nameless import nameless_code, with_functions
from sizer.measure.calls.taken import Taken
from sizer.measure.calls.targets import Nodes, Targets
from sizer.measure.calls.threads import Threads
from sizer.measure.flow.code import Code
from sizer.measure.flow.frames import RowDoubt, find_frames
from sizer.measure.flow.memory import Memory
from sizer.measure.flow.value import constants_in
from sizer.measure.flow.values import Context, ValueAnalysis
from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.references.sites import program_of
from sizer.model.arrays import Ints, firsts, ints
from sizer.model.calls import NO_NODE, Calls, ChoiceKind, Doubt, DoubtKind, FoundThread
from sizer.model.snapshot import Kind, Placed
from sizer.readers.dwarf import Sources

# When Xtensa's register windows overflow, four registers go under the stack pointer.
_BASE_SAVE_AREA = 16


class _Edges(NamedTuple):
    caller: Ints
    callee: Ints
    held: Ints
    row: Ints


def find_calls(
    program: Program,
    placed: tuple[Placed, ...],
    extents: Extents,
    items: ItemTable,
    read_sources: Callable[[], Sources | None],
    for_rules: bool,
) -> Calls | None:
    """None if the file has no code that can be decoded. Only rules need `Calls.handed`."""
    elf = program.contents.elf
    if not (architecture_of(elf.machine).instruction_set and elf.little_endian):
        return None
    if not len(extents.functions) or not len(flow_graph_of(program).flow):
        return None
    if nameless := nameless_code(program, items):
        extents = with_functions(extents, nameless)
        program = program_of(program.contents, extents)
    finder = _Finder(program, placed, extents, items, read_sources)
    calls = finder.calls(read_sources)
    return replace(calls, handed=sorted(set(finder.handed_to_ram()))) if for_rules else calls


class _Finder:
    def __init__(
        self,
        program: Program,
        placed: tuple[Placed, ...],
        extents: Extents,
        items: ItemTable,
        read_sources: Callable[[], Sources | None],
    ) -> None:
        self._program, self._extents, self._items = program, extents, items
        graph, constants = flow_graph_of(program), constants_of(program)
        self._graph, self._frames = graph, find_frames(graph, constants)
        memory = self._memory = Memory(program, placed, items, constants)
        table = find_vector_table(graph, memory)
        tables = [table.extent] if table else []
        symbols = [row for row in extents.rows if row.code]
        taken = self._taken = Taken(graph, constants, memory, items, symbols, tables)
        code = self._code = Code(graph, constants, self._frames, memory, taken)
        code.hardware_tables = tables
        code.followed = taken.plain - taken.typed
        code.typed = taken.typed
        self._threads = Threads(code, read_sources)
        values = self._values = ValueAnalysis(code)
        self._nodes = Nodes(values)
        self._threads.find(values)
        core = architecture_of(program.contents.elf.machine).read_core(program.contents.elf)
        self._entries = Entries(values, self._nodes, table, core, self._threads)
        doubts = [each for each in self._frames.doubts if each.kind is not DoubtKind.NEW_STACK]
        self._doubts = [
            each for each in doubts + self._entries.doubts if not self._entries.is_understood(each)
        ]
        self._doubts += self._threads.doubts

    def calls(self, read_sources: Callable[[], Sources | None]) -> Calls:
        program, entries, taken = self._program, self._entries, self._taken
        direct, called_outside = self._direct_edges()
        targets = Targets(
            self._values,
            taken,
            self._nodes,
            called_outside,
            self._started_elsewhere(),
            read_sources,
        )
        rows = self._indirect_rows()
        by_context = targets.of(sorted(set(rows.row.tolist())))
        executors = Executors(self._values, taken.tasks, read_sources)
        self._narrow_polls(by_context, executors)
        copies = _Copies(self._code, direct, rows, by_context)
        originals = [*range(len(self._frames.size)), *copies.originals]
        outside, choices, final = self._nodes.settled(len(originals))

        def numbered(nodes: list[int]) -> list[int]:
            return [node if node >= 0 else final[~node] for node in nodes]

        edges = copies.edges()
        edges.callee[edges.callee < 0] = ints(final)[~edges.callee[edges.callee < 0]]
        edges = _deepest_of_each(edges)
        doubts_of = defaultdict(list)
        for doubt in dict.fromkeys(self._doubts):
            doubts_of[doubt.function].append(doubt)
        interrupts = entries.interrupts
        function_items = self._items.ranges.find(program.functions.start)
        calls = Calls(
            items=function_items[originals].tolist(),
            frames=self._frames.size[originals].tolist(),
            outside=outside,
            choices=choices,
            doubts=[
                Doubt(node, doubt.kind, self._offset(function, doubt.row))
                for node, function in enumerate(originals)
                for doubt in doubts_of.get(function, ())
            ],
            callers=edges.caller.tolist(),
            callees=edges.callee.tolist(),
            held=edges.held.tolist(),
            sites=self._offsets(ints(originals)[edges.caller], edges.row),
            starts=entries.starts,
            interrupts=replace(
                interrupts,
                handlers=numbered(interrupts.handlers),
                vectors=numbered(interrupts.vectors),
                unmaskable=numbered(interrupts.unmaskable),
            ),
            tasks=sorted(taken.tasks | taken.futures),
            single_tasks=sorted(executors.single),
            threads=list(self._found_threads()),
            escaped=[
                (function, taker)
                for function in sorted(targets.escaped - taken.typed)
                for taker in sorted(set(taken.takers[function]))
            ],
            initial_sp=entries.initial_sp,
            floor=entries.limit or self._floor(),
            spills_below=_BASE_SAVE_AREA * (self._is_xtensa and is_windowed(self._graph.code)),
        )
        return self._threads.completed(calls)

    @property
    def _is_xtensa(self) -> bool:
        return self._program.contents.elf.machine == "XTENSA"

    # Edges

    def _direct_edges(self) -> tuple[_Edges, Ints]:
        """Also the addresses outside the file that are called."""
        graph, exits, runs_on = self._graph, self._frames.transfers, self._frames.runs_on
        is_direct = ~np.isin(graph.flow[exits.row], (Flow.CALL_REGISTER, Flow.JUMP_REGISTER))
        function, row, held = (column[is_direct] for column in exits)
        goal, address = graph.goal[row], graph.target[row] & ~graph.code_bit
        is_placed = self._program.contents.position(address) >= 0
        # A call of a weak function that is missing leads to address 0, and is never made.
        is_lost, is_outside = (goal == NO_ROW) & (address != 0) & [is_placed, ~is_placed]
        lost = zip(function[is_lost].tolist(), row[is_lost].tolist(), strict=True)
        self._doubts += (
            RowDoubt(each, DoubtKind.NOT_UNDERSTOOD, at) for each, at in dict(lost).items()
        )
        callee = graph.function[goal].astype(np.int64)
        callee[is_outside] = [self._nodes.outside_at(each) for each in address[is_outside].tolist()]
        keep = (goal != NO_ROW) | is_outside

        special_row, special_callee = np.array(self._entries.transfers, np.int64).reshape(-1, 2).T
        special_caller = graph.function[special_row]
        edges = _Edges(
            np.concatenate([function[keep], runs_on.function, special_caller]),
            np.concatenate([callee[keep], graph.function[runs_on.row + 1], special_callee]),
            np.concatenate([held[keep], runs_on.held, self._frames.size[special_caller]]),
            np.concatenate([row[keep], runs_on.row, special_row]),
        )
        # The kernel jumps to its trampoline only after it has moved to the thread's stack.
        trampoline = self._threads.trampoline
        keep = (edges.callee != trampoline) | (trampoline == NO_NODE)
        return _Edges(*(column[keep] for column in edges)), address[is_outside]

    def _indirect_rows(self) -> _Edges:
        """A function that switches stacks goes on with what that stack holds, by a jump."""
        graph, exits = self._graph, self._frames.transfers
        flow = graph.flow[exits.row]
        doubts = (*self._entries.doubts, *self._frames.doubts)
        switchers = ints(each.function for each in doubts if each.kind is DoubtKind.NEW_STACK)
        is_link = np.isin(graph.forms.rn[graph.form[exits.row]], graph.instruction_set.links)
        resumes = np.isin(exits.function, switchers) & is_link
        keep = (flow == Flow.CALL_REGISTER) | ((flow == Flow.JUMP_REGISTER) & ~resumes)
        keep &= exits.function != self._threads.trampoline
        goes_back = [each for each in set(switchers.tolist()) if self._entries.may_switch(each)]
        keep &= ~(np.isin(exits.function, goes_back) & (flow == Flow.JUMP_REGISTER))
        keep &= ~np.isin(exits.row, self._entries.resolved)
        return _Edges(exits.function[keep], exits.function[keep], exits.held[keep], exits.row[keep])

    def _narrow_polls(
        self, targets: dict[int, dict[Context, tuple[int, ...]]], executors: Executors
    ) -> None:
        """Where an interrupt executor polls, leave out the tasks that cannot be spawned on it."""
        if executors.in_handlers == self._taken.tasks:
            return
        any_task = self._nodes.choice(ChoiceKind.TASKS, self._taken.tasks)
        fewer = self._nodes.choice(ChoiceKind.TASKS, executors.in_handlers)
        for row, found in targets.items():
            for context in executors.contexts_in_handlers(row) if any_task in found[()] else ():
                found[context] = tuple(fewer if each == any_task else each for each in found[()])

    def _offsets(self, function: Ints, row: Ints) -> list[int]:
        """Where each row lies in its function. One in another function's code counts as 0."""
        functions, site = self._program.functions, self._graph.code.site[self._graph.host[row]]
        inside = (site >= functions.start[function]) & (site < functions.end[function])
        offsets: list[int] = np.where(inside, site - functions.start[function], 0).tolist()
        return offsets

    def _offset(self, function: int, row: int) -> int:
        return self._offsets(ints([function]), ints([row]))[0]

    # Threads and handlers

    def _started_elsewhere(self) -> set[int]:
        """The functions whose address is taken only for the scheduler or the core."""
        found = self._threads.started_by_scheduler(self._values, self._taken.takers)
        return found if self._graph.code_bit else found | {*self._entries.resumers()}

    def _found_threads(self) -> Iterator[FoundThread]:
        for entry, size, api, row, name, record in self._threads.found:
            creator = self._graph.function_at(row)
            site, trampoline = self._offset(creator, row), self._threads.trampoline
            yield FoundThread(entry, size, api, creator, site, name, trampoline, record)

    def handed_to_ram(self) -> Iterator[tuple[int, int]]:
        """Code is put in RAM so that it can run while flash cannot be read."""
        memory, uses = self._memory, self._values.uses
        if not memory.has_code_in_ram:
            return
        starts = self._program.contents.address_at(self._program.functions.start).tolist()
        in_ram = [n for n, start in enumerate(starts) if not memory.is_constant(start)]
        for function in in_ram if len(in_ram) < len(starts) else ():
            for nth, register in enumerate(self._graph.instruction_set.arguments):
                calls = uses.callers(function)[0] if uses.uses_argument(function, register) else ()
                passed = (self._values.argument(call, nth) for call in calls)
                for address in {address for each in passed for address in constants_in(each)}:
                    item = memory.item_at(address)
                    if address and item is not None and self._items.kind[item] is not Kind.CODE:
                        yield function, item

    def _floor(self) -> int | None:
        sections = self._program.contents.elf.sections
        marks = [
            *self._extents.edges.tolist(),
            *(s.address for s in sections if s.allocated and not s.size),
        ]
        return max(
            (mark for mark in marks if 0 < mark < (self._entries.initial_sp or 0)), default=None
        )


class _Copies:
    """Gives a function a further node for each chain of calls on which it has other targets."""

    def __init__(
        self,
        code: Code,
        direct: _Edges,
        indirect: _Edges,
        targets: dict[int, dict[Context, tuple[int, ...]]],
    ) -> None:
        self._direct, self._indirect, self._targets = direct, indirect, targets
        graph = code.graph
        chains = {
            context[: n + 1]
            for each in targets.values()
            for context in each
            for n in range(len(context))
        }
        self._node = {chain: len(graph.first) + n for n, chain in enumerate(sorted(chains))}
        self.originals = [graph.function_at(graph.goal.item(chain[-1])) for chain in self._node]

    def edges(self) -> _Edges:
        direct, indirect = self._direct, self._indirect
        callee = direct.callee.copy()
        for index in np.flatnonzero(
            np.isin(direct.row, [c[0] for c in self._node if len(c) == 1])
        ).tolist():
            callee[index] = self._callee((), direct.row.item(index), callee.item(index))
        found = [
            (caller, target, held, row)
            for caller, _, held, row in zip(*(column.tolist() for column in indirect), strict=True)
            for target in self._targets[row][()]
        ]
        direct_of, indirect_of = (
            _by_caller(each, set(self.originals)) for each in (direct, indirect)
        )
        for (chain, node), function in zip(self._node.items(), self.originals, strict=True):
            found += (
                (node, self._callee(chain, row, each), held, row)
                for each, held, row in direct_of[function]
            )
            for _, held, row in indirect_of[function]:
                known = self._targets[row]
                context = next(chain[n:] for n in range(len(chain) + 1) if chain[n:] in known)
                found += ((node, target, held, row) for target in known[context])
        added = np.array(found, np.int64).reshape(-1, 4).T
        return _Edges(*map(np.append, direct._replace(callee=callee), added))

    def _callee(self, chain: Context, row: int, original: int) -> int:
        """The copy for the longest end of a chain that has one."""
        chain = (*chain, row)
        nodes = (self._node[chain[n:]] for n in range(len(chain)) if chain[n:] in self._node)
        first_copy = len(self._node) and next(iter(self._node.values()))
        return next((n for n in nodes if self.originals[n - first_copy] == original), original)


def _by_caller(edges: _Edges, callers: set[int]) -> dict[int, list[tuple[int, int, int]]]:
    found, keep = defaultdict(list), np.isin(edges.caller, ints(callers))
    for caller, callee, held, row in zip(*(column[keep].tolist() for column in edges), strict=True):
        found[caller].append((callee, held, row))
    return found


def _deepest_of_each(edges: _Edges) -> _Edges:
    order = np.lexsort((edges.row, -edges.held, edges.caller << 32 | edges.callee))
    order = order[firsts(edges.caller[order]) | firsts(edges.callee[order])]
    return _Edges(*(column[order] for column in edges))
