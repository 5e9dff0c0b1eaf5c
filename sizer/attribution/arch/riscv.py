"""References in RISC-V code: jumps, lui and auipc pairs, and offsets from gp."""

import numpy as np

from sizer.attribution.arch.found import Found, case_labels
from sizer.attribution.arch.riscv_decode import AUIPC, JALR, OP_IMM, Code, decode
from sizer.attribution.arch.riscv_flow import find_users
from sizer.attribution.extents import Extents
from sizer.attribution.intervals import ints
from sizer.attribution.memory import Ints, Memory

_GP = 3
_LOOK_AHEAD = 8


def scan(memory: Memory, extents: Extents) -> Found:
    code = decode(memory, extents)
    found = Found(widths=code.widths)
    found.calls.append((code.site[code.jumps], code.jump_targets(code.jumps)))

    upper = code.uppers()
    value = code.upper_values(upper)
    # The lower half is signed, so the upper one was rounded to the nearest 4 KiB.
    near_start = np.sort(memory.address) - 0x800
    near_end = np.maximum.accumulate(
        (memory.address + memory.end - memory.start)[np.argsort(memory.address)]
    )
    nearest = np.searchsorted(near_start, value, "right") - 1
    relative = code.low[upper] & 0x7F == AUIPC
    plausible = relative | ((nearest >= 0) & (value < near_end[nearest] + 0x800))
    upper, value, relative = upper[plausible], value[plausible], relative[plausible]

    origin, user = find_users(code, extents, upper, value, case_labels(memory, extents))
    target = (value[origin] + code.offsets(user)) & code.address_mask
    target[code.writes[user] == _GP] = -1  # a base for offsets; what lies there is chance
    site = code.site[user]
    is_call = code.low[user] & 0x7F == JALR
    exact = relative[origin] & ~is_call
    built = ~relative[origin] & ~is_call
    found.calls.append((site[is_call], target[is_call]))
    found.addresses.append((site[exact], target[exact]))
    found.numbers.append((site[built], target[built]))
    found.partners.append((site, code.site[upper[origin]]))
    found.first_reads = _first_reads(code, user[built])
    found.addresses.append(_from_global_pointer(memory, code))
    return found


def _first_reads(code: Code, users: Ints) -> tuple[Ints, Ints]:
    makers = users[code.low[users] & 0x7F == OP_IMM]
    following = np.minimum(makers[:, None] + np.arange(1, _LOOK_AHEAD), len(code.site) - 1)
    register = code.writes[makers][:, None]
    reads = code.base[following] == register
    first = (reads | (code.writes[following] == register)).argmax(axis=1)
    rows = np.flatnonzero(reads[np.arange(len(makers)), first])
    return code.site[makers[rows]], code.offsets(following[rows, first[rows]])


def _from_global_pointer(memory: Memory, code: Code) -> tuple[Ints, Ints]:
    user = np.flatnonzero((code.base == _GP) & (code.writes != _GP))
    symbols = memory.elf.symbols if len(user) else ()
    gp = next((symbol.address for symbol in symbols if symbol.name == "__global_pointer$"), None)
    if gp is None:
        return ints(()), ints(())
    return code.site[user], gp + code.offsets(user)
