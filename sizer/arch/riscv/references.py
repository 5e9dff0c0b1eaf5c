"""References in RISC-V code: jumps, lui and auipc pairs, and offsets from gp."""

import numpy as np

from sizer.arch.riscv.decode import INDIRECT, Code, decode
from sizer.arch.riscv.flow import find_users
from sizer.arch.riscv.opcodes import AUIPC, GP, JALR, OP_IMM, OPCODE
from sizer.arch.scan import Program, Scan, Uses
from sizer.model.arrays import Ints, among, distinct
from sizer.model.contents import Contents

_LOOK_AHEAD = 8


def scan(program: Program) -> Scan:
    contents = program.contents
    code = program.once(decode)
    found = Scan(widths=code.widths)
    _add_transfers(found, code, code.jumps, code.jump_targets)

    upper = code.uppers()
    value = code.upper_values(upper)
    # The lower half is signed, so the upper one was rounded to the nearest 4 KiB.
    near_start = np.sort(contents.address) - 0x800
    near_end = np.maximum.accumulate(
        (contents.address + contents.end - contents.start)[np.argsort(contents.address)]
    )
    nearest = np.searchsorted(near_start, value, "right") - 1
    relative = code.low[upper] & OPCODE == AUIPC
    plausible = relative | ((nearest >= 0) & (value < near_end[nearest] + 0x800))
    upper, value, relative = upper[plausible], value[plausible], relative[plausible]

    origin, user = find_users(code, program, upper, value, program.case_labels())
    target = (value[origin] + code.offsets(user)) & code.address_mask
    target[code.writes[user] == GP] = -1  # a base for offsets; what lies there is chance
    site = code.site[user]
    is_call = code.low[user] & OPCODE == JALR
    exact = relative[origin] & ~is_call
    built = ~relative[origin] & ~is_call
    _add_transfers(found, code, user[is_call], target[is_call])
    through_register = np.flatnonzero((code.role == INDIRECT) & (code.writes != 0))
    is_known = among(through_register, distinct(user[is_call]))
    found.indirect_calls = code.site[through_register[~is_known]]
    found.addresses.append(Uses(site[exact], target[exact]))
    found.numbers.append(Uses(site[built], target[built]))
    found.partners.append(Uses(site, code.site[upper[origin]]))
    found.first_reads = _first_reads(code, user[built])
    found.addresses.append(_from_global_pointer(contents, code))
    return found


def _add_transfers(found: Scan, code: Code, index: Ints, target: Ints) -> None:
    transfers, links = Uses(code.site[index], target), code.writes[index] != 0
    found.calls.append(transfers.only(links))
    found.jumps.append(transfers.only(~links))


def _first_reads(code: Code, users: Ints) -> Uses:
    makers = users[code.low[users] & OPCODE == OP_IMM]
    following = np.minimum(makers[:, None] + np.arange(1, _LOOK_AHEAD), len(code.site) - 1)
    register = code.writes[makers][:, None]
    reads = code.base[following] == register
    first = (reads | (code.writes[following] == register)).argmax(axis=1)
    rows = np.flatnonzero(reads[np.arange(len(makers)), first])
    return Uses(code.site[makers[rows]], code.offsets(following[rows, first[rows]]))


def global_pointer(contents: Contents) -> int | None:
    symbols = contents.elf.symbols
    return next((symbol.address for symbol in symbols if symbol.name == "__global_pointer$"), None)


def _from_global_pointer(contents: Contents, code: Code) -> Uses:
    user = np.flatnonzero((code.base == GP) & (code.writes != GP))
    gp = global_pointer(contents) if len(user) else None
    return Uses.joined(()) if gp is None else Uses(code.site[user], gp + code.offsets(user))
