"""The control-flow graph of every function, and which instruction's result each other one reads.

Outlined code may hold its caller's prologue, or load the pointer that its caller goes on to call.
So each caller has a copy of it here, and no later step needs to know of outlining.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce

import numpy as np
from numpy.typing import NDArray

from sizer.arch.instructions import (
    PC,
    PC_UP,
    REGISTERS,
    ZERO,
    Flow,
    Forms,
    Instruction,
    InstructionSet,
    Op,
    address_mask,
)
from sizer.arch.program import Program
from sizer.model.arrays import Flags, Ints, among, distinct, expand, stable_order, without

Masks = NDArray[np.uint32]  # a bit for each register
NO_ROW = -1
# Zephyr, sys/__assert.h. It ends in a trap and a return, but its callers put other code after it.
_FAILED_ASSERTION = "assert_post_action"
_OUTLINING_ROUNDS = 3  # outlined code can be outlined again; what is left stays a call
_MAX_CASE_EDGES = 1 << 20  # of one function, beyond which its switches are not understood


class Links(dict[int, tuple[int, ...]]):
    """For each number below `count`, the values that are paired with it. They are made as asked."""

    def __init__(self, key: Ints, value: Ints, count: int) -> None:
        self._value = value[stable_order(key)].astype(np.int32).data
        starts = np.append(0, np.cumsum(np.bincount(key, minlength=count)))
        self._start = starts.astype(np.int32).data

    def __missing__(self, key: int) -> tuple[int, ...]:
        found = self[key] = tuple(self._value[self._start[key] : self._start[key + 1]])
        return found


def _of(forms: Forms, form: Ints, row: int) -> Instruction:
    return forms[form.item(row)]


class FlowGraph:
    """A row for each instruction. Function n has the rows from `first[n]` to `end[n]`.

    A call or a tail call is no edge. A jump into the middle of another function is one, and so is
    running on into the next.
    """

    def __init__(self, program: Program, instruction_set: InstructionSet) -> None:
        self.program, self.instruction_set = program, instruction_set
        code = self.code = instruction_set.decode(program)
        self.forms = code.forms
        rows = np.arange(len(code.site), dtype=np.int32)
        self.origin = rows  # the row of `code`
        self.host = rows  # the same, but for a copy the call that it stands for
        self.form, self.flow, self.target = code.form, code.flow.copy(), code.target.copy()
        self.first: Ints = np.searchsorted(code.site, program.functions.start)
        self.end: Ints = np.searchsorted(code.site, program.functions.end)
        self.skip = np.where(code.skip, rows + code.skip, NO_ROW)

        self._settle_far_transfers()
        self.goal = np.full(len(rows), NO_ROW, np.int32)  # where a direct transfer leads
        direct = self.rows_of(Flow.CALL, Flow.BRANCH, Flow.JUMP)
        self.goal[direct] = self.rows_at(program.contents.position(self.target[direct]))
        self._find_returns()
        self._inline_outlined()

        self.function = np.repeat(np.arange(len(self.first), dtype=np.int32), self.end - self.first)
        self.is_first = np.zeros(len(self.flow) + 1, bool)  # NO_ROW finds the last, False
        self.is_first[self.first[self.first < self.end]] = True
        self.calls, self.tail_calls, self.jumps = self._sort_transfers()
        self._doubt_returns()
        self.may_return = self._find_may_return()
        self.goes_on = self._find_goes_on()
        self.reads, self.writes = self._find_masks()
        self.switches: set[int] = set()  # the jumps through a register that have edges to cases
        self.edge_from, self.edge_to = self._find_edges()

        # These are asked millions of times, and a method would take several times as long.
        self.instruction: Callable[[int], Instruction] = cache(partial(_of, self.forms, self.form))
        self.flow_at: Callable[[int], int] = self.flow.data.__getitem__
        self.function_at: Callable[[int], int] = self.function.data.__getitem__
        self._reads, self._writes = self.reads.data, self.writes.data
        # By a register, or by the stores to a slot: the definitions that reach each block.
        self._reaching: dict[Hashable, dict[int, tuple[int, ...]]] = defaultdict(dict)

    def rows_with(self, holds: Flags) -> Ints:
        """The rows whose form has this flag."""
        return np.flatnonzero(holds[self.form])

    def rows_of(self, *flows: Flow) -> Ints:
        return np.flatnonzero(reduce(np.logical_or, (self.flow == int(each) for each in flows)))

    def rows_at(self, position: Ints) -> Ints:
        """The row of the instruction at each position, or NO_ROW."""
        site = self.code.site
        if not len(site):
            return np.full(len(position), NO_ROW)
        index = np.minimum(np.searchsorted(site, position), len(site) - 1)
        row = index if len(self.host) == len(site) else self._own_rows[index]
        return np.where(site[index] == position, row, NO_ROW)

    def sites(self, rows: Ints) -> Ints:
        """The positions of the instructions, which for a copy lie in the outlined code."""
        return self.code.site[self.origin[rows]]

    def site_of(self, row: int) -> int:
        """The position of an instruction, which for a copy is that of the call it stands for."""
        return self.code.site.item(self.host.item(row))

    def literals(self, address: Ints) -> tuple[Ints, Flags]:
        """The words at these addresses, and which of them the file holds."""
        contents = self.program.contents
        slot = contents.position(address)
        is_stored = (slot >= 0) & (slot < len(contents.data)) & (slot % contents.word_size == 0)
        return contents.word_at(np.where(is_stored, slot, 0)), is_stored

    # Which instruction's result another one reads.

    def definitions(self, row: int, register: int) -> tuple[int, ...]:
        """The rows whose result the register may hold before this one.

        Where it may still hold what function n was entered with, that is given as ~n.
        """
        writes, block_writes, starts = self._writes, self._block_masks[1], self._starts
        bit = 1 << register

        def last_writer(block: int, end: int) -> int:
            if block_writes[block] & bit:
                for row in range(end - 1, starts[block] - 1, -1):
                    if writes[row] & bit:
                        return row
            return NO_ROW

        return self._writers_before(row, last_writer, self._reaching[register])

    def slot_definitions(self, row: int, stores: tuple[int, ...]) -> tuple[int, ...]:
        """The same for a slot of the frame, to which these rows store. They are sorted."""
        starts = self._starts

        def last_writer(block: int, end: int) -> int:
            earlier = bisect_left(stores, end) - 1
            return stores[earlier] if earlier >= 0 and stores[earlier] >= starts[block] else NO_ROW

        return self._writers_before(row, last_writer, self._reaching[stores])

    def _writers_before(
        self, row: int, last_writer: Callable[[int, int], int], known: dict[int, tuple[int, ...]]
    ) -> tuple[int, ...]:
        """`known` has the answers for the starts of blocks, and gets this one's."""
        own = self._block[row]
        if (writer := last_writer(own, row)) >= 0:
            return (writer,)
        if own in known:
            return known[own]
        starts, found, pending, seen = self._starts, set(), [own], set()
        is_first, predecessors = self.is_first.data, self._predecessors
        while pending:
            block = pending.pop()
            if is_first[starts[block]]:
                found.add(~self.function_at(starts[block]))
            for earlier in predecessors[block]:
                if earlier not in seen:
                    seen.add(earlier)
                    writer = last_writer(earlier, starts[earlier + 1])
                    if writer >= 0:
                        found.add(writer)
                    elif earlier in known:
                        found.update(known[earlier])
                    else:
                        pending.append(earlier)
        known[own] = tuple(sorted(found))
        return known[own]

    def readers(self, definition: int, register: int, with_calls: bool = False) -> list[int]:
        """The rows that may read what a definition leaves in the register.

        A call and a tail call read every argument register, and a return those of the results.
        `with_calls` adds the calls that find it in any other register.
        """
        reads, writes, block_touches = self._reads, self._writes, self._block_masks[0]
        bit, found = 1 << register, []
        wanted = bit | with_calls << self.instruction_set.arguments[-1]

        def survives(block: int, start: int, end: int) -> bool:
            if block_touches[block] & wanted:
                for row in range(start, end):
                    if reads[row] & bit or (reads[row] & wanted and self.goal[row] >= 0):
                        found.append(row)
                    if writes[row] & bit:
                        return False
            return True

        self._walk_from(definition, survives)
        return found

    def slot_readers(self, store: int, loads: Sequence[int], stores: Sequence[int]) -> set[int]:
        """The same for a slot of the frame, which these rows load and store. They are sorted."""
        found: set[int] = set()

        def survives(_: int, start: int, end: int) -> bool:
            following = bisect_left(stores, start)
            stop = min(stores[following], end) if following < len(stores) else end
            found.update(loads[bisect_left(loads, start) : bisect_left(loads, stop)])
            return stop == end and len(found) < len(loads)

        self._walk_from(store, survives)
        return found

    def _walk_from(self, definition: int, survives: Callable[[int, int, int], bool]) -> None:
        """Visit the rows after a definition, block by block, for as long as its result survives."""
        start = definition + 1 if definition >= 0 else self.first.item(~definition)
        if definition < 0 and start == self.end[~definition]:
            return
        starts, successors, seen = self._starts, self.successors, set()
        pending = [(start, self._block[definition if definition >= 0 else start])]
        while pending:
            row, block = pending.pop()
            if survives(block, row, starts[block + 1]):
                for later in successors[block]:
                    if later not in seen:
                        seen.add(later)
                        pending.append((starts[later], later))

    @cached_property
    def _block_masks(self) -> tuple[memoryview, memoryview]:
        """The registers that each block reads or writes, and those that it writes."""
        starts = self.block_starts[:-1]
        reads, writes = (np.bitwise_or.reduceat(each, starts) for each in (self.reads, self.writes))
        return (reads | writes).data, writes.data

    # Basic blocks. Each edge leads from the last row of one to the first of another.

    @cached_property
    def block_starts(self) -> Ints:
        """The first row of each block, and then the number of rows."""
        is_start = self.is_first.copy()
        is_start[self.edge_to] = is_start[self.edge_from + 1] = is_start[-1] = True
        is_start[1:] |= ~self.goes_on
        return np.flatnonzero(is_start)

    @cached_property
    def block(self) -> Ints:
        """For each row."""
        lengths = np.diff(self.block_starts)
        return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)

    @cached_property
    def block_edges(self) -> tuple[Ints, Ints]:
        """With those from one block to the next, which `edge_from` and `edge_to` leave out."""
        falling = np.flatnonzero(self.goes_on[self.block_starts[1:] - 1])
        earlier = np.append(falling, self.block[self.edge_from])
        return earlier, np.append(falling + 1, self.block[self.edge_to])

    @cached_property
    def successors(self) -> Links:
        return Links(*self.block_edges, len(self.block_starts))

    @cached_property
    def _predecessors(self) -> Links:
        earlier, later = self.block_edges
        return Links(later, earlier, len(self.block_starts))

    @cached_property
    def _starts(self) -> memoryview:
        return self.block_starts.data

    @cached_property
    def _block(self) -> memoryview:
        return self.block.data

    # The steps that build it, in order.

    def _settle_far_transfers(self) -> None:
        """A call or a jump through a register is direct if the row before sets it to a constant."""
        forms = self.forms
        rows = self.rows_of(Flow.CALL_REGISTER, Flow.JUMP_REGISTER)
        rows = rows[rows > 0]
        own, before = self.form[rows], self.form[rows - 1]
        is_pair = (forms.op[own] == Op.ADD) & (forms.rm[own] == ZERO)
        is_pair &= (forms.rd[before] == forms.rn[own]) & (forms.rm[before] == ZERO)
        is_relative = (forms.rn[before] >= PC) & (forms.rn[before] <= PC_UP)
        literal, is_stored = self.literals(self.target[rows - 1])
        is_literal = is_relative & (forms.op[before] == Op.LOAD) & is_stored
        is_pair &= is_literal | (forms.is_upper[before] == 1)
        landings = self.program.contents.position(self.target[self.rows_of(Flow.BRANCH, Flow.JUMP)])
        is_pair &= ~among(self.code.site[rows], distinct(landings))
        is_pair &= ~among(rows, distinct(self.first, self.skip[self.skip != NO_ROW]))

        upper = np.where(is_relative, self.target[rows - 1], forms.imm[before])
        target = np.where(is_literal, literal, upper) + forms.imm[own]
        rows = rows[is_pair]
        self.target[rows] = target[is_pair] & address_mask(self.program) & ~self.code_bit
        self.flow[rows] = np.where(self.flow[rows] == Flow.CALL_REGISTER, Flow.CALL, Flow.JUMP)

    @property
    def code_bit(self) -> int:
        return self.instruction_set.code_bit

    def _find_returns(self) -> None:
        forms, conventions = self.forms, self.instruction_set
        through_link = (
            (forms.op == Op.ADD) & np.isin(forms.rn, conventions.links) & (forms.imm == 0)
        )
        pops = (forms.op == Op.LOAD) & (forms.rn == conventions.stack_pointer) & (forms.step > 0)
        rows = self.rows_of(Flow.JUMP_REGISTER)
        self.flow[rows[(through_link | pops)[self.form[rows]]]] = Flow.RETURN

    def _inline_outlined(self) -> None:
        outlined = self.program.outlined
        for _ in range(_OUTLINING_ROUNDS if outlined.any() else 0):
            users = self._users_of_pieces(outlined)
            if len(users):
                self._copy_pieces(users)
        # A piece that lives on only in its copies must not pass for a caller of anything.
        is_used = among(self.first, distinct(self.goal[self.goal >= 0].astype(np.int64)))
        self.is_spent = outlined & ~is_used & among(self.first, distinct(self._copied))
        rows = expand(self.first[self.is_spent], (self.end - self.first)[self.is_spent])
        self.flow[rows], self.goal[rows], self.skip[rows] = Flow.STOP, NO_ROW, NO_ROW

    @property
    def _copied(self) -> Ints:
        """The rows of which there are copies."""
        rows: Ints = self._own_rows[self.origin[self.origin != self.host]]
        return rows

    def _users_of_pieces(self, outlined: Flags) -> Ints:
        """The calls and jumps to pieces that run straight to one way out."""
        first, end = self.first[outlined], self.end[outlined]
        first, last = first[first < end], end[first < end] - 1
        transfers = np.flatnonzero(self.flow >= Flow.NOT_UNDERSTOOD)
        is_straight = np.searchsorted(transfers, first) == np.searchsorted(transfers, last)
        ways_out = (Flow.CALL, Flow.CALL_REGISTER, Flow.JUMP, Flow.JUMP_REGISTER, Flow.RETURN)
        is_straight &= np.isin(self.flow[last], ways_out)
        skipping = np.flatnonzero(self.skip != NO_ROW)
        is_straight &= np.searchsorted(skipping, first) == np.searchsorted(skipping, last, "right")
        starts_piece = np.zeros(len(self.flow) + 1, bool)
        starts_piece[first[is_straight]] = True
        return np.flatnonzero(starts_piece[self.goal] & (self.flow != Flow.BRANCH))

    def _copy_pieces(self, users: Ints) -> None:
        """Each copy takes the place of its call or jump."""
        start = self.goal[users].astype(np.int64)
        length = self.end[np.searchsorted(self.first, start, "right") - 1] - start
        counts = np.ones(len(self.flow), np.int64)
        counts[users] = length
        moved_to = np.append(0, np.cumsum(counts)).astype(np.int32)
        stands_for = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        source = stands_for.copy()
        source[expand(moved_to[users].astype(np.int64), length)] = expand(start, length)

        last = moved_to[users + 1] - 1
        flow, skip = self.flow[source], self.skip[source]
        skip[last] = self.skip[users]
        # The return of a piece that was called leads on, and its tail call becomes a call.
        as_called = np.arange(len(Flow), dtype=np.uint8)
        as_called[Flow.RETURN], as_called[Flow.JUMP] = Flow.NEXT, Flow.CALL
        as_called[Flow.JUMP_REGISTER] = Flow.CALL_REGISTER
        called = last[self.flow[users] == Flow.CALL]
        flow[called] = as_called[flow[called]]

        self.flow, self.host, self.origin = flow, self.host[stands_for], self.origin[source]
        self.form, self.target = self.form[source], self.target[source]
        renumbered = np.append(moved_to, np.int32(NO_ROW))
        self.goal, self.skip = renumbered[self.goal[source]], renumbered[skip]
        own_rows = np.searchsorted(self.host, np.arange(len(self.code.site) + 1, dtype=np.int32))
        self.first = own_rows[np.searchsorted(self.code.site, self.program.functions.start)]
        self.end = own_rows[np.searchsorted(self.code.site, self.program.functions.end)]
        self._own_rows = own_rows

    @cached_property
    def _own_rows(self) -> Ints:
        """For each row of `code`, the row that stands for it here."""
        return np.arange(len(self.code.site) + 1)

    def _sort_transfers(self) -> tuple[Ints, Ints, Ints]:
        """The direct transfers: those that call, those that leave the function, and the others."""
        rows = self.rows_of(Flow.CALL, Flow.BRANCH, Flow.JUMP)
        goal, is_call = self.goal[rows], self.flow[rows] == Flow.CALL
        is_own = self.function[goal] == self.function[rows]
        # ARMv6-M has no far jump but `bl`, and assembly calls routines inside its own function.
        stays = (goal != NO_ROW) & np.where(is_own, ~(is_call & self.is_first[goal]), ~is_call)
        stays &= is_own | ~self.is_first[goal]
        return rows[is_call & ~stays], rows[~is_call & ~stays], rows[stays]

    def _doubt_returns(self) -> None:
        """A return is a jump like any other if the function may have put another address there."""
        forms, stack_pointer = self.forms, self.instruction_set.stack_pointer
        rows = self.rows_of(Flow.RETURN)
        own, before = self.form[rows], self.form[rows - 1]
        # A linker's veneer writes over the word that it then pops.
        is_doubted = (forms.op[own] == Op.LOAD) & (forms.op[before] == Op.STORE)
        is_doubted &= (forms.rn[before] == stack_pointer) & (forms.step[before] == 0)
        is_doubted &= (forms.imm[before] == forms.step[own] - 4) & (forms.flow[own] != Flow.RETURN)
        restores = (forms.op == Op.LOAD) & (forms.rn == stack_pointer)
        is_call = np.isin(forms.flow, (Flow.CALL, Flow.CALL_REGISTER))
        for link in self.instruction_set.links:
            setters = self.rows_with((forms.writes >> link & 1 == 1) & ~restores & ~is_call)
            # The first half of a far call may lie in the link register.
            setters = setters[self.flow[np.minimum(setters + 1, len(self.flow) - 1)] != Flow.CALL]
            is_set = np.isin(self.function[rows], self.function[setters])
            is_doubted |= is_set & (forms.rn[own] == link)
        is_doubted &= self.code.flow[self.origin[rows]] != Flow.RETURN  # the decoder knew better
        self.flow[rows[is_doubted]] = Flow.JUMP_REGISTER

    def _find_may_return(self) -> Flags:
        returns = np.zeros(len(self.first), bool)
        exits = self.rows_of(Flow.JUMP_REGISTER, Flow.RETURN, Flow.RESUME, Flow.NOT_UNDERSTOOD)
        leaving = self.jumps[self.function[self.goal[self.jumps]] != self.function[self.jumps]]
        returns[self.function[np.concatenate([exits, leaving, self.tail_calls])]] = True
        found: Flags = returns | self._runs_on
        found[[n for n, name in enumerate(self.program.names) if name == _FAILED_ASSERTION]] = False
        return found

    @cached_property
    def _runs_on(self) -> Flags:
        """For each function, whether control can reach the next one by its end.

        A compiler ends a function with a call that does not return, or with a trap, and may pad it.
        """
        last, functions = np.maximum(self.end - 1, 0), self.program.functions
        if not len(self.flow):
            return np.zeros(len(last), bool)
        forms = self.forms
        is_padding = (((forms.op == Op.NONE) | (forms.word == 0)) & (forms.flow == Flow.NEXT))[
            self.form
        ]
        acting = np.maximum.accumulate(np.where(is_padding, 0, np.arange(len(self.flow))))[last]
        is_open = (acting >= self.first) & np.isin(self.flow[acting], (Flow.NEXT, Flow.BRANCH))
        is_open |= self.program.runs_on & (self.flow[last] < Flow.JUMP)
        touches = np.append(functions.start[1:] == functions.end[:-1], False)
        ends_in_data = self.program.data_in_code.holds(functions.end - 1)
        has_rows = (self.first < self.end) & (self.end < len(self.flow))
        found: Flags = is_open & touches[: len(last)] & ~ends_in_data & has_rows
        return found

    def _find_goes_on(self) -> Flags:
        """For each row, whether the next one can follow."""
        goes_on: Flags = (self.flow < Flow.JUMP) & ~self.code.skips_always[self.host]
        goes_on[:-1] |= (self.host[1:] == self.host[:-1]) & (self.flow[:-1] < Flow.JUMP)
        calls = self.calls[self.is_first[self.goal[self.calls]]]
        goes_on[calls] &= self.may_return[self.function[self.goal[calls]]]
        has_rows = self.first < self.end
        goes_on[self.end[has_rows] - 1] &= self._runs_on[has_rows]
        # A skip past a function's last row leads nowhere either.
        self.skip[self.is_first[self.skip] | (self.skip >= len(self.skip))] = NO_ROW
        before_data = np.searchsorted(self.code.site, self.program.data_in_code.start)
        goes_on[self._own_rows[before_data[before_data > 0]] - 1] = False
        return goes_on

    def _find_masks(self) -> tuple[Masks, Masks]:
        """What each row reads and writes. A call writes only what its callee does, as far as is
        known: gcc keeps values in the other registers across it."""
        forms, conventions = self.forms, self.instruction_set
        reads, writes = (mask.astype(np.uint32)[self.form] for mask in (forms.reads, forms.writes))
        arguments = sum(1 << register for register in conventions.arguments)
        passing = np.append(
            self.rows_of(Flow.CALL, Flow.CALL_REGISTER, Flow.JUMP_REGISTER), self.tail_calls
        )
        window = forms.shift[self.form[passing]] * (forms.op[self.form[passing]] == Op.ADD)
        reads[passing] |= (arguments << window & REGISTERS).astype(np.uint32)
        reads[self.rows_of(Flow.RETURN, Flow.JUMP_REGISTER)] |= 0b11 << conventions.arguments[0]
        spent = self.is_spent[self.function]
        reads[spent] = writes[spent] = 0

        # A tail call that outlining made of a call spoils what a call does.
        caller_saved = np.uint32(conventions.caller_saved)
        calls = self.rows_of(Flow.CALL, Flow.CALL_REGISTER)
        writes[calls[writes[calls] == 0]] = caller_saved
        inner_calls = self.jumps[self.flow[self.jumps] == Flow.CALL]
        writes[inner_calls] = 1 << forms.ra[self.form[inner_calls]]
        known = np.append(self.calls, self.tail_calls)
        known = known[self.is_first[self.goal[known]] & (forms.shift[self.form[known]] == 0)]
        is_call = self.flow[known] == Flow.CALL
        links = forms.ra[self.form[known]]
        own = writes.copy()
        own[known] = np.where(links < ZERO, 1 << links, 0) * is_call
        unknown = without(np.append(self.tail_calls, self.rows_of(Flow.JUMP_REGISTER)), known)
        own[unknown] |= caller_saved
        # Code that a function jumps or runs into counts as its callee.
        leaving = self.jumps[self.function[self.goal[self.jumps]] != self.function[self.jumps]]
        running_on = np.flatnonzero(self._runs_on)
        caller = np.concatenate([self.function[known], self.function[leaving], running_on])
        callee = self.function[
            np.concatenate([self.goal[known], self.goal[leaving], self.end[running_on]])
        ]
        spoiled = np.bitwise_or.reduceat(np.append(own, np.uint32(0)), self.first)
        # Outlined code that was not copied keeps no register for its caller.
        not_sp = np.uint32(REGISTERS & ~(1 << conventions.stack_pointer))
        may_spoil = np.where(self.program.outlined, not_sp, caller_saved)
        spoiled &= may_spoil
        while len(news := np.flatnonzero(spoiled[callee] & may_spoil[caller] & ~spoiled[caller])):
            np.bitwise_or.at(spoiled, caller[news], spoiled[callee[news]] & may_spoil[caller[news]])
        writes[known[is_call]] = (own[known] | spoiled[callee[: len(known)]])[is_call]
        return reads, writes

    def _find_edges(self) -> tuple[Ints, Ints]:
        """All but those from a row to the next."""
        skipping = np.flatnonzero(self.skip != NO_ROW)
        switch, case = self.code.cases
        case_rows = self.rows_at(self.program.contents.position(case))
        earlier = np.concatenate([self.jumps, skipping, self.rows_at(switch)[case_rows >= 0]])
        later = np.concatenate(
            [self.goal[self.jumps], self.skip[skipping], case_rows[case_rows >= 0]]
        )
        parts = [(earlier, later), *self._switch_edges(later)]
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _switch_edges(self, goals: Ints) -> Iterator[tuple[Ints, Ints]]:
        """A jump through a register may lead to any case of its function.

        The cases are what data points at. If a table holds distances, only the code shows that
        there are cases, by blocks that nothing else leads to; then any block may be one.
        """
        forms, stack_pointer = self.forms, self.instruction_set.stack_pointer
        jumps = self.rows_of(Flow.JUMP_REGISTER)
        if not len(jumps):
            return
        labels = self.rows_at(distinct(self.program.case_labels(), self._labels_in_code(jumps)))
        labels = labels[(labels >= 0) & ~self.is_first[labels]]
        after_end = np.flatnonzero(~self.goes_on[:-1] & ~self.is_first[1:-1]) + 1
        orphans = without(after_end, goals)
        orphans = orphans[forms.op[self.form[orphans]] != Op.NONE]
        blocks = distinct(goals, after_end, labels, self.first)

        def within(rows: Ints, function: int) -> Ints:
            bounds = np.array((self.first[function], self.end[function]), rows.dtype)
            return rows[slice(*np.searchsorted(rows, bounds))]

        has_cases = np.isin(self.function[jumps], self.function[np.append(labels, orphans)])
        for function in sorted(set(self.function[jumps[has_cases]].tolist())):
            own_jumps, cases = within(jumps, function), within(labels, function)
            for jump in own_jumps.tolist():
                form = self.form[blocks[np.searchsorted(blocks, jump, "right") - 1] : jump + 1]
                is_sum = (forms.op[form] == Op.ADD) & (forms.rm[form] < ZERO)
                is_sum &= (forms.rd[form] == forms.rn[form[-1]]) & (forms.rn[form] < ZERO)
                adds_distance = is_sum[-2:].any()
                releases = (forms.rn[form] == stack_pointer) & (forms.step[form] > 0)
                releases |= (forms.rd[form] == stack_pointer) & (forms.imm[form] > 0)
                goals_here = (
                    within(blocks, function)[1:] if adds_distance and not len(cases) else cases
                )
                if releases.any() or not len(goals_here):
                    continue
                if len(own_jumps) * len(goals_here) > _MAX_CASE_EDGES:
                    self.flow[jump] = Flow.NOT_UNDERSTOOD
                    continue
                if not len(cases):
                    self.flow[jump] = Flow.SWITCH
                self.switches.add(jump)
                yield np.full(len(goals_here), jump), goals_here

    def _labels_in_code(self, jumps: Ints) -> Ints:
        """The places that the words among a function's own code point at, if they lie in it."""
        contents, functions = self.program.contents, self.program.functions
        data = self.program.data_in_code
        data = data.only(np.isin(functions.find(data.start), self.function[jumps]))
        first = -(-data.start // 4)
        site = 4 * expand(first, np.maximum(data.end // 4 - first, 0))
        pointed = contents.position(contents.word_at(site) & ~self.code_bit)
        return pointed.compress(functions.find(pointed) == functions.find(site))
