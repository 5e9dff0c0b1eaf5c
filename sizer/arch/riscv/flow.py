"""Follow the upper half of an address to the instructions that complete it.

Compilers hoist a lui out of loops and share it between branches, so its users can be anywhere
in the function, even before it. Most are the very next instruction, and need no search.
"""

from bisect import bisect_left

import numpy as np

from sizer.arch.riscv.decode import CONDITIONAL, DIRECT, INDIRECT, STOP, Code
from sizer.arch.riscv.opcodes import AUIPC, CALLEE_SAVED, JALR, OPCODE, RA, T0
from sizer.arch.scan import Program
from sizer.model.arrays import Ints, ints

_OUTLINER_LINK = T0
_QUADRANT = 0b11  # compressed loads and stores are in quadrant 0
_MAX_BLOCKS = 2000  # for one lui
_BLOCKS_PER_INSTRUCTION = 4  # for all of them: bounds the time that a damaged file can take


def find_users(
    code: Code, program: Program, upper: Ints, value: Ints, cases: Ints
) -> tuple[Ints, Ints]:
    """Return pairs: an index into `upper`, and an instruction that adds an offset to it."""
    register = code.writes[upper]
    after = np.minimum(upper + 1, len(code.site) - 1)
    adjacent = (code.base[after] == register) & (register != 0) & (after > upper)
    is_jump = code.low[after] & OPCODE == JALR
    settled = adjacent & ((code.writes[after] == register) | is_jump)
    origins, users = [np.flatnonzero(settled)], [after[settled]]

    rest = np.flatnonzero(~settled & (register != 0))
    if len(rest):
        function = program.functions.find(code.site[upper[rest]])
        searched = program.functions.only(
            np.bincount(function, minlength=len(program.functions)) > 0
        )
        calls = np.flatnonzero(adjacent & is_jump & searched.holds(code.site[upper]))
        targets = (value[calls] + code.offsets(after[calls])) & code.address_mask
        near = searched.holds(code.site[code.jumps])
        exits = ((code.jumps[near], code.jump_targets[near]), (after[calls], targets))
        search = _Search(code, program, cases, exits)
        starts = zip(upper[rest].tolist(), function.tolist(), strict=True)
        found = [search.users(*start) for start in starts]
        origins.append(np.repeat(rest, [len(each) for each in found]))
        users.append(ints([user for each in found for user in each]))
    origin, user = np.concatenate(origins), np.concatenate(users)
    # A compressed load or store has no room for a lower half; only a relaxed addi does.
    whole = (code.low[user] & _QUADRANT != 0) | (code.low[upper[origin]] & OPCODE == AUIPC)
    return origin[whole], user[whole]


class _Search:
    """Walks basic blocks. Each question about a block is one bytes.find.

    `exits` pairs jumps and calls with the addresses that they lead to.
    """

    def __init__(
        self, code: Code, program: Program, cases: Ints, exits: tuple[tuple[Ints, Ints], ...]
    ) -> None:
        site, functions = code.site, program.functions
        flow = code.flow()
        goal = np.full(len(site), -1, np.int32)
        for index, address in exits:
            position = code.contents.position(address)
            goal[index] = np.where(position < 0, -1, np.searchsorted(site, position))
            flow[index[flow[index] == INDIRECT]] = DIRECT  # an auipc tells where its jalr leads
        self._goal = goal.data
        self._flow, self._ends_block = flow.tobytes(), (flow != 0).tobytes()
        self._writes, self._base, self._low = (
            code.writes.tobytes(),
            code.base.tobytes(),
            code.low.data,
        )
        first, last = np.searchsorted(site, functions.start), np.searchsorted(site, functions.end)
        self._first, self._last = first.tolist(), last.tolist()
        outlined = program.outlined
        self._outlined = dict(zip(first[outlined].tolist(), last[outlined].tolist(), strict=True))
        self._cases = np.searchsorted(site, cases).tolist()
        self._allowance = _MAX_BLOCKS + _BLOCKS_PER_INSTRUCTION * len(site)

    def users(self, upper: int, function: int) -> list[int]:
        register = self._writes[upper]
        first, last = self._first[function], self._last[function]
        found: list[int] = []
        pending = [upper + 1]
        seen: set[int] = set()
        while pending and len(seen) < _MAX_BLOCKS and self._allowance > 0:
            start = pending.pop()
            if start in seen or not first <= start < last:
                continue
            seen.add(start)
            self._allowance -= 1
            end = self._ends_block.find(1, start, last)
            if self._survives(register, start, end + 1 or last, found) and end >= 0:
                pending += self._successors(end, register, first, last, found)
        return list(dict.fromkeys(found))

    def _survives(self, register: int, start: int, end: int, found: list[int]) -> bool:
        """Note the register's users in a block, and say whether it is still intact after it."""
        overwritten = self._writes.find(register, start, end)
        stop = overwritten + 1 or end
        while (start := self._base.find(register, start, stop) + 1) > 0:
            found.append(start - 1)
        return overwritten < 0

    def _successors(
        self, at: int, register: int, first: int, last: int, found: list[int]
    ) -> list[int]:
        flow, link, goal = self._flow[at], self._writes[at], self._goal[at]
        if flow == CONDITIONAL:
            return [goal, at + 1]
        if flow == STOP:
            return []
        if goal in self._outlined:
            # Outlined code runs with its caller's registers, and may itself end in a real call.
            end = self._outlined[goal]
            if not self._survives(register, goal, end, found):
                return []
            if link == _OUTLINER_LINK:
                return [at + 1]
        if link:
            return [at + 1] if register in CALLEE_SAVED or link == _OUTLINER_LINK else []
        if flow == INDIRECT and self._low[at] >> 7 & 31 != RA:
            cases: list[int] = self._cases
            return cases[bisect_left(cases, first) : bisect_left(cases, last)][:_MAX_BLOCKS]
        return [goal]
