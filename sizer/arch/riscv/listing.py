"""RISC-V code as steps, with the linker's relaxation undone.

A call is one step, whether it is auipc with jalr, jal or c.jal. So is a branch, whether it is
compressed, plain, or the opposite branch over a jump. A load through gp has the form of one
through the result of a lui.
"""

import numpy as np

from sizer.arch.listing import Listing, Role
from sizer.arch.riscv import opcodes as op
from sizer.arch.riscv.decode import Code, decode
from sizer.arch.riscv.flow import find_users
from sizer.arch.riscv.references import global_pointer
from sizer.arch.scan import Program, Uses
from sizer.model.arrays import Ints

_RD, _RS1 = 31 << 7, 31 << 15
_OPPOSITE = 1 << 12  # beq and bne, blt and bge, and bltu and bgeu differ in this bit
_NOWHERE = -2
_COMPLETES = 1 << 32  # in a form: its base register and offset have become a target


def list_steps(program: Program) -> Listing:
    code = decode(program)
    listing = _with_jumps(code)
    _list_short_addresses(listing, code)
    second_of_calls = _list_long_addresses(listing, code, program)
    listing.remove(second_of_calls)
    _join_long_branches(listing, program)
    return listing


def list_branches(program: Program) -> Listing:
    return _with_jumps(decode(program))


def _with_jumps(code: Code) -> Listing:
    word = code.word(np.arange(len(code.site)))
    word = np.where(op.is_wide(word), word, word & 0xFFFF)
    listing = Listing.plain(code.site, word)
    no_ops = np.flatnonzero((word == op.NOP) | (word == op.C_NOP))
    listing.role[no_ops] = Role.FILL
    _list_jumps(listing, code)
    return listing


def _list_jumps(listing: Listing, code: Code) -> None:
    word = listing.word[code.jumps]
    opcode = op.opcode_of(word)
    compared = (8 + (word >> 7 & 7)) << 15
    longest: dict[int, Ints | int] = {
        op.C_J: op.JAL,
        op.C_JAL: op.JAL | op.RA << 7,
        op.C_BEQZ: op.BRANCH | compared,
        op.C_BNEZ: op.BRANCH | compared | _OPPOSITE,
    }
    blanked = word & ~op.address_bits(word)
    form = np.select([opcode == short for short in longest], list(longest.values()), blanked)
    listing.describe(code.jumps, Role.JUMP, form, code.jump_targets(code.jumps))


def _completing_form(word: Ints) -> Ints:
    return word & ~op.address_bits(word) & ~_RS1 | _COMPLETES


def _list_short_addresses(listing: Listing, code: Code) -> None:
    """Offsets from gp, and from zero."""
    word = listing.word
    rows = np.flatnonzero(op.adds_offset(word) & (word & _RS1 == 0) & (word != op.NOP))
    target = code.offsets(rows) & code.address_mask
    listing.describe(rows, Role.NUMBER, _completing_form(word[rows]), target)

    rows = np.flatnonzero((code.base == op.GP) & (code.writes != op.GP))
    gp = global_pointer(code.contents)
    if gp is None:
        listing.role[rows] = Role.OPAQUE
    else:
        listing.describe(rows, Role.ADDRESS, _completing_form(word[rows]), gp + code.offsets(rows))


def _list_long_addresses(listing: Listing, code: Code, program: Program) -> Ints:
    """Each lui and auipc, and what completes them. Returns the jalr of each call."""
    word, upper = listing.word, code.uppers()
    value = code.upper_values(upper)
    is_relative = op.opcode_of(word[upper]) == op.AUIPC
    listing.describe(upper, Role.HALF, op.LUI | word[upper] & _RD, value)

    origin, user = find_users(code, program, upper, value, program.case_labels())
    has_room = op.is_wide(word[user])
    origin, user = origin[has_room], user[has_room]
    target = (value[origin] + code.offsets(user)) & code.address_mask
    opcode = op.opcode_of(word[user])
    role = np.select(
        [opcode == op.JALR, is_relative[origin], np.isin(opcode, (op.OP_IMM, op.OP_IMM_32))],
        [Role.JUMP, Role.ADDRESS, Role.NUMBER],
        Role.ACCESS,
    )
    # Offsets from gp are replaced by what they reach, so its own value does not matter.
    sets_gp = (code.writes[user] == op.GP) & (opcode == op.OP_IMM)
    target[sets_gp & (target == global_pointer(code.contents))] = _NOWHERE
    listing.describe(user, role, _completing_form(word[user]), target)
    listing.scratch[user] = code.base[user]

    is_call = (opcode == op.JALR) & is_relative[origin] & (user == upper[origin] + 1)
    first, second = upper[origin[is_call]], user[is_call]
    # A jalr whose funct3 is not zero is no instruction, so those bits stay in the form.
    form = word[second] & 0x7F80 | op.JAL
    listing.describe(first, Role.JUMP, form, target[is_call])
    listing.scratch[first] = code.base[second]
    listing.word[first] = form
    listing.halves = Uses(code.site[user], target).only(~is_call)
    listing.half_sites = code.site[upper[origin[~is_call]]]
    listing.role[np.setdiff1d(upper[is_relative], upper[origin])] = Role.OPAQUE
    return np.asarray(second)


def _join_long_branches(listing: Listing, program: Program) -> None:
    width = np.where(op.is_wide(listing.word), 4, 2)
    is_branch = (listing.role == Role.JUMP) & (listing.form & op.OPCODE == op.BRANCH)
    branch = np.flatnonzero((is_branch & listing.followed_at(width, program))[:-2])
    jump, after = branch + 1, program.contents.address_at(listing.site[branch + 2])
    skips_jump = (listing.form[jump] == op.JAL) & (listing.target[branch] == after)
    branch, jump = branch[skips_jump], jump[skips_jump]
    listing.describe(branch, Role.JUMP, listing.form[branch] ^ _OPPOSITE, listing.target[jump])
    listing.scratch[branch] = listing.scratch[jump]
    listing.remove(jump)
