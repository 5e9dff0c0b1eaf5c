"""References in RISC-V code: jumps, lui and auipc pairs, and offsets from gp."""

import numpy as np

from sizer.attribution.arch.found import Found
from sizer.attribution.arch.riscv_decode import AUIPC, JALR, Code, decode
from sizer.attribution.arch.riscv_flow import find_users
from sizer.attribution.extents import Extents
from sizer.attribution.intervals import ints
from sizer.attribution.memory import Ints, Memory

_GP = 3


def scan(memory: Memory, extents: Extents, cases: Ints) -> Found:
    code = decode(memory, extents)
    found = Found(widths=code.widths)
    jumps = code.jumps()
    found.calls.append((code.site[jumps], code.jump_targets(jumps)))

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

    origin, user = find_users(code, extents, upper, value, cases)
    target = (value[origin] + code.offsets(user)) & code.address_mask
    site = code.site[user]
    is_call = code.low[user] & 0x7F == JALR
    exact = relative[origin] & ~is_call
    built = ~relative[origin] & ~is_call
    found.calls.append((site[is_call], target[is_call]))
    found.addresses.append((site[exact], target[exact]))
    found.numbers.append((site[built], target[built]))
    found.partners.append((site, code.site[upper[origin]]))
    found.addresses.append(_from_global_pointer(memory, code))
    return found


def _from_global_pointer(memory: Memory, code: Code) -> tuple[Ints, Ints]:
    user = np.flatnonzero((code.base == _GP) & (code.writes != _GP))
    symbols = memory.elf.symbols if len(user) else ()
    gp = next((symbol.address for symbol in symbols if symbol.name == "__global_pointer$"), None)
    if gp is None:
        return ints(()), ints(())
    return code.site[user], gp + code.offsets(user)
