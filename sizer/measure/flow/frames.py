"""How much of the stack each function holds before each of its instructions.

In most functions the stack pointer only moves by constants, and every way to a block brings the
same depth. Those are settled all at once, and the others are walked.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.arch.constants import Constants, Folded, fold
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import ZERO, Flow, Op
from sizer.model.arrays import Flags, Ints, expand, firsts, ints
from sizer.model.calls import DoubtKind

_MAX_RAISES = 3  # of one block's depth; a loop that goes on raising it has no bound
_MAY_NOT_RETURN = (Flow.CALL, Flow.CALL_REGISTER, Flow.BREAKPOINT)


class Exits(NamedTuple):
    """The rows at which control may go to another function, and the bytes held meanwhile."""

    function: Ints
    row: Ints
    held: Ints


class RowDoubt(NamedTuple):
    function: int
    kind: DoubtKind
    row: int


class Frames(Struct, frozen=True, kw_only=True):
    size: Ints  # the most that each function holds
    depth: Ints  # before each row, in its own function
    transfers: Exits  # calls and tail calls, direct or not
    runs_on: Exits  # the row is the last before the next function
    doubts: list[RowDoubt]
    new_stacks: dict[int, int]  # the rows that set the stack pointer to a constant, and that


class _Stretches(NamedTuple):
    """Rows that a function runs through, with the depth before the first."""

    function: Ints
    start: Ints
    end: Ints
    depth: Ints


def find_frames(graph: FlowGraph, constants: Constants) -> Frames:
    moves = _Moves(graph, constants)
    # A routine that saves registers, or outlined code, may return with the stack pointer moved.
    calls = graph.calls[graph.is_first[graph.goal[graph.calls]]]
    callee, link = graph.function[graph.goal[calls]], graph.forms.ra[graph.form[calls]]
    is_partial = graph.program.outlined[callee] | np.isin(link, graph.instruction_set.links[1:])
    net = {
        each: _Walk(moves, each, runs_on=True).net_growth
        for each in set(callee[is_partial].tolist())
    }
    moves.add(calls[is_partial], ints(net[each] for each in callee[is_partial].tolist()))

    regular, is_regular = _regular_stretches(moves)
    walks = [_Walk(moves, each) for each in np.flatnonzero(~is_regular).tolist()]
    walked = np.array([each for walk in walks for each in walk.stretches()], np.int64)
    stretches = _Stretches(*map(np.append, regular, walked.reshape(-1, 4).T))
    doubts = [
        doubt
        for walk in walks
        for doubt in walk.doubts.values()
        if walk.function not in net or graph.flow[doubt.row] != Flow.RETURN
    ]
    new_stacks = {row: top for walk in walks for row, top in walk.new_stacks.items()}
    return _frames(moves, stretches, doubts, new_stacks)


def _frames(
    moves: "_Moves", stretches: _Stretches, doubts: list[RowDoubt], new_stacks: dict[int, int]
) -> Frames:
    graph, total = moves.graph, moves.total
    base = stretches.depth - total[stretches.start]  # with `total`, the depth before a row

    def among_stretches(wanted: Ints) -> tuple[Ints, Ints]:
        """Each of these rows once for each stretch that it lies in, and that stretch."""
        wanted = np.sort(wanted)
        first = np.searchsorted(wanted, stretches.start)
        counts = np.searchsorted(wanted, stretches.end) - first
        return wanted[expand(first, counts)], np.repeat(np.arange(len(counts)), counts)

    size = np.zeros(len(graph.first), np.int64)
    np.maximum.at(size, stretches.function, stretches.depth)
    rows, stretch = among_stretches(np.flatnonzero(moves.growth > 0))
    np.maximum.at(size, stretches.function[stretch], base[stretch] + total[rows + 1])

    is_own = graph.function[stretches.end - 1] == stretches.function
    lengths = (stretches.end - stretches.start)[is_own]
    rows = expand(stretches.start[is_own], lengths)
    depth = np.zeros(len(graph.flow), np.int64)
    depth[rows] = np.repeat(base[is_own], lengths) + total[rows]

    def exits(wanted: Ints) -> Exits:
        rows, stretch = among_stretches(wanted)
        held = base[stretch] + total[rows + (graph.flow[rows] != Flow.CALL)]
        return Exits(stretches.function[stretch], rows, held.clip(min=0))

    unknown = exits(graph.rows_of(Flow.NOT_UNDERSTOOD))
    pairs = dict(zip(unknown.function.tolist(), unknown.row.tolist(), strict=True))
    doubts += (RowDoubt(each, DoubtKind.NOT_UNDERSTOOD, row) for each, row in pairs.items())
    through_registers = graph.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
    last = graph.end[graph.first < graph.end] - 1
    return Frames(
        size=size,
        depth=depth,
        transfers=exits(np.concatenate([graph.calls, graph.tail_calls, through_registers])),
        runs_on=exits(last[graph.goes_on[last]]),
        doubts=doubts,
        new_stacks=new_stacks,
    )


class _Moves:
    """What each row does to the stack pointer."""

    def __init__(self, graph: FlowGraph, constants: Constants) -> None:
        self.graph = graph
        forms, pointer = graph.forms, graph.instruction_set.stack_pointer
        adds = (forms.op == Op.ADD) & (forms.rd == pointer) & (forms.rn == pointer)
        adds &= forms.rm == ZERO
        steps = (forms.rn == pointer) & (forms.step != 0) & (forms.rd != pointer)
        self.growth: Ints = np.select([adds, steps], [-forms.imm, -forms.step])[graph.form]
        is_irregular = ((forms.writes >> pointer & 1 == 1) & ~adds & ~steps)[graph.form]
        sets = constants.register == pointer
        self.set_to = dict(
            zip(constants.row[sets].tolist(), constants.value[sets].tolist(), strict=True)
        )
        is_irregular[constants.row[sets]] = True
        self.growth[is_irregular] = 0
        self.irregular: list[int] = np.flatnonzero(is_irregular).tolist()
        self.total = np.append(0, np.cumsum(self.growth))

        # A routine that saves registers returns through a link register of its own.
        is_usual = (forms.unwinds == 0) & ~np.isin(forms.rn, graph.instruction_set.links[1:])
        self.must_balance: Flags = (graph.flow == Flow.RETURN) & is_usual[graph.form]

        # What follows a call that does not return is another block, whose depth may be another.
        last = graph.block_starts[1:] - 1
        is_padded = (forms.op[graph.form[last]] == Op.NONE) & (graph.flow[last] == Flow.NEXT)
        last = np.maximum(last - is_padded, graph.block_starts[:-1])
        self.is_weak: Flags = np.isin(graph.flow[last], _MAY_NOT_RETURN)
        self.is_weak[graph.block[ints(graph.switches)]] = True
        acts = ((forms.op != Op.NONE)[graph.form] | (graph.flow != Flow.NEXT)) & (
            graph.flow != Flow.STOP
        )
        self.is_filler: Flags = ~np.logical_or.reduceat(acts, graph.block_starts[:-1])

    def add(self, rows: Ints, growth: Ints) -> None:
        if len(rows):
            self.growth[rows] = growth
            self.total = np.append(0, np.cumsum(self.growth))


def _regular_stretches(moves: _Moves) -> tuple[_Stretches, Flags]:
    """The blocks of the functions that need no walk, and which functions those are."""
    graph = moves.graph
    start, end = graph.block_starts[:-1], graph.block_starts[1:]
    function, growth = graph.function[start].astype(np.int64), moves.total[end] - moves.total[start]
    earlier, later = graph.block_edges
    is_entry = graph.is_first[start]
    is_inner = function[earlier] == function[later]
    is_regular = np.ones(len(graph.first), bool)
    is_regular[graph.function[ints(moves.irregular)]] = False
    is_regular[function[earlier[~is_inner & ~is_entry[later]]]] = False
    is_dead = moves.is_filler & ~is_entry & (np.bincount(later, minlength=len(start)) == 0)
    keep = is_inner & ~is_dead[earlier]
    earlier, later = earlier[keep], later[keep]

    # Each block takes its depth from its first predecessor. Doubling sums that up to the entry.
    order = np.sort(later << 32 | earlier)
    order = order[firsts(order >> 32)]
    parent = np.arange(len(start))
    parent[order >> 32] = order & 0xFFFFFFFF
    parent[is_entry] = np.flatnonzero(is_entry)
    depth = np.where(parent == np.arange(len(start)), 0, growth[parent])
    active = np.flatnonzero(~is_entry[parent])
    for _ in range(len(start).bit_length()):
        depth[active] += depth[parent[active]]
        parent[active] = parent[parent[active]]
        active = active[~is_entry[parent[active]] & (parent[active] != active)]

    is_regular[function[~is_entry[parent] & ~is_dead]] = False
    is_regular[function[earlier[depth[earlier] + growth[earlier] != depth[later]]]] = False
    is_regular[function[moves.must_balance[end - 1] & (depth + growth > 0)]] = False
    keep = is_regular[function] & ~is_dead
    return _Stretches(function[keep], start[keep], end[keep], depth[keep]), is_regular


class _Walk:
    """The depths in one function, and in the code of others that it jumps into."""

    def __init__(self, moves: _Moves, function: int, runs_on: bool = False) -> None:
        """With `runs_on`, it goes on into the next function, which is otherwise a tail call."""
        self._runs_on = runs_on
        self._moves, self._graph, self.function = moves, moves.graph, function
        self._starts, self._total = moves.graph.block_starts.data, moves.total.data
        # For each block: where each of its stretches starts, and the depth there.
        self._blocks: dict[int, list[tuple[int, int]]] = {}
        self._raises: Counter[int] = Counter()
        self._deepest = self.net_growth = 0
        self._is_balanced = True  # so far, only constants have moved the stack pointer
        self.doubts: dict[DoubtKind, RowDoubt] = {}
        self.new_stacks: dict[int, int] = {}

        graph = self._graph
        first, end = graph.first.item(function), graph.end.item(function)
        if first < end:
            own = range(graph.block.item(first), graph.block.item(end - 1) + 1)
            self._run(own[0], 0, is_sure=True)
            # Nothing known leads to a landing pad, for one. It runs with the whole frame held.
            for block in own:
                if block not in self._blocks and not moves.is_filler[block]:
                    self._run(block, self._deepest, is_sure=False)

    def stretches(self) -> list[tuple[int, int, int, int]]:
        return [
            (self.function, start, end, depth)
            for block, parts in self._blocks.items()
            for (start, depth), (end, _) in zip(
                parts, [*parts[1:], (self._starts[block + 1], 0)], strict=True
            )
        ]

    def depth_before(self, row: int) -> int | None:
        parts = self._blocks.get(self._graph.block.item(row))
        if not parts:
            return None
        start, depth = parts[bisect_right(parts, (row, 1 << 63)) - 1]
        return depth + self._total[row] - self._total[start]

    def passes(self, definition: int) -> bool:
        if definition < 0:
            return ~definition == self.function
        is_own = self._graph.function_at(definition) == self.function
        return is_own or self._graph.block.item(definition) in self._blocks

    def _run(self, entry: int, depth: int, is_sure: bool) -> None:
        graph = self._graph
        strong, weak = [(entry, depth)], list[tuple[int, int]]()
        while strong or weak:
            is_strong = bool(strong)
            block, depth = (strong or weak).pop()
            if block in self._blocks:
                # A function that restores its stack pointer from another register need not
                # have one depth at each place.
                counts = is_sure and (is_strong or not self._is_balanced)
                if not counts or depth <= self._blocks[block][0][1]:
                    continue
                self._raises[block] += 1
                if self._raises[block] > _MAX_RAISES:
                    self._doubt(DoubtKind.DYNAMIC, self._starts[block])
                    continue
            depth = self._through(block, depth, is_sure)
            for later in graph.successors[block]:
                row = self._starts[later]
                if (
                    self._runs_on
                    or not graph.is_first[row]
                    or graph.function_at(row) == self.function
                ):
                    (weak if self._moves.is_weak[block] else strong).append((later, depth))

    def _through(self, block: int, depth: int, is_sure: bool) -> int:
        """The depth after a block."""
        start, end, irregular = self._starts[block], self._starts[block + 1], self._moves.irregular
        parts = self._blocks[block] = [(start, depth)]
        for row in irregular[bisect_left(irregular, start) : bisect_left(irregular, end)]:
            depth = self._after(row, depth + self._total[row] - self._total[start])
            parts.append((start := row + 1, depth))
            self._deepest = max(self._deepest, depth)
        depth += self._total[end] - self._total[start]
        self._deepest = max(self._deepest, depth)
        if is_sure and self._graph.flow[end - 1] == Flow.RETURN:
            self.net_growth = depth
            if depth > 0 and self._moves.must_balance[end - 1]:
                self._doubt(DoubtKind.DYNAMIC, end - 1)
        return depth

    def _after(self, row: int, depth: int) -> int:
        """The depth after a row that sets the stack pointer."""
        graph, step = self._graph, self._graph.instruction(row)
        if row in self._moves.set_to:
            self.new_stacks.pop(row - 1, None)  # that was its first half
            self.new_stacks[row] = self._moves.set_to[row]
            return 0
        values = fold(graph, row, self) or self._popped(row)
        self._is_balanced &= step.rn == graph.instruction_set.stack_pointer
        if values and all(each.on_stack for each in values):
            return -min(each.value for each in values)
        if len(values) == 1:
            self.new_stacks[row] = values.pop().value
            return 0
        self._doubt(DoubtKind.DYNAMIC if self._is_from_stack(row) else DoubtKind.NEW_STACK, row)
        return depth

    def _popped(self, row: int) -> set[Folded]:
        """What a row copies from a register that was pushed and popped again.

        A handler with gcc's `interrupt` attribute keeps the stack pointer so while it aligns it.
        """
        graph, step = self._graph, self._graph.instruction(row)
        is_copy = step.op == Op.ADD and step.rm == ZERO and not step.imm and step.rn < ZERO
        pops = graph.definitions(row, step.rn) if is_copy else ()
        first = graph.first.item(self.function)
        if len(pops) != 1 or (depth := self._saved_at(pops[0], step.rn, Op.LOAD)) is None:
            return set()
        pushes = [n for n in range(first, row) if self._saved_at(n, step.rn, Op.STORE) == depth]
        sources = graph.definitions(pushes[0], step.rn) if len(pushes) == 1 else ()
        is_plain = len(sources) == 1 and sources[0] >= 0
        found = fold(graph, sources[0], self) if is_plain else set()
        return found if all(each.on_stack for each in found) else set()

    def _saved_at(self, row: int, register: int, op: Op) -> int | None:
        """The depth at which a row pushes or pops a register, if it does."""
        if row < 0 or (depth := self.depth_before(row)) is None:
            return None
        step, pointer = self._graph.instruction(row), self._graph.instruction_set.stack_pointer
        if step.op != op or step.rn != pointer or not step.step or register not in step.moved:
            return None
        return depth - min(step.step, 0) - step.size * step.moved.index(register)

    def _is_from_stack(self, row: int) -> bool:
        """Whether a row computes its result from the stack pointer, as alloca does."""
        graph, pending, seen = self._graph, [row], {row}
        pointer = graph.instruction_set.stack_pointer
        while pending:
            step = graph.instruction(row := pending.pop())
            if step.op != Op.LOAD:
                if pointer in (step.rn, step.rm):
                    return True
                sources = (each for each in (step.rn, step.rm) if each < ZERO)
                found = {n for each in sources for n in graph.definitions(row, each) if n >= 0}
                pending += found - seen
                seen |= found
        return False

    def _doubt(self, kind: DoubtKind, row: int) -> None:
        self.doubts.setdefault(kind, RowDoubt(self.function, kind, row))
