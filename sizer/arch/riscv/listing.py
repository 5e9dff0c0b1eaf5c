"""RISC-V code as steps, with the linker's relaxation undone.

A call is one step, whether it is auipc with jalr, jal or c.jal. So is a branch, whether it is
compressed, plain, or the opposite branch over a jump. A load through gp has the form of one
through the result of a lui.
"""

import numpy as np

from sizer.arch.listing import Listing, Role
from sizer.arch.paths import Paths, users_of_half
from sizer.arch.riscv import opcodes as op
from sizer.arch.riscv.decode import Code, decode
from sizer.arch.riscv.effects import effect_of
from sizer.arch.riscv.references import global_pointer
from sizer.arch.scan import Program, Uses
from sizer.model.arrays import Ints

_RD, _FUNCT3, _RS1 = 31 << 7, 7 << 12, 31 << 15
_OPPOSITE = 1 << 12  # beq and bne, blt and bge, and bltu and bgeu differ in this bit
_NOWHERE = -2
_COMPLETES = 1 << 32  # in a form: its base register and offset have become a target


def list_steps(program: Program) -> Listing:
    code = decode(program)
    listing = _plain(code)
    listing.role[(listing.word == op.NOP) | (listing.word == op.C_NOP)] = Role.FILL
    _list_jumps(listing, code)
    _list_short_addresses(listing, code)
    second_of_calls = _list_calls(listing, code)
    _list_long_addresses(listing, code, program)
    listing.remove(second_of_calls)
    _join_long_branches(listing, program)
    return listing


def list_branches(program: Program) -> Listing:
    code = decode(program)
    listing = _plain(code)
    listing.role[code.jumps], listing.target[code.jumps] = Role.JUMP, code.jump_targets
    return listing


def _plain(code: Code) -> Listing:
    high = code.high * (code.low & 3 == 3)  # a compressed instruction has none
    return Listing.plain(code.site, high.astype(np.int64) << 16 | code.low)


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
    listing.describe(code.jumps, Role.JUMP, form, code.jump_targets)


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


def _list_calls(listing: Listing, code: Code) -> Ints:
    """Each auipc with a jalr right after it. Returns those jalr."""
    word = listing.word
    is_pair = (word[:-1] & op.OPCODE == op.AUIPC) & (word[1:] & op.OPCODE == op.JALR)
    is_pair &= (code.writes[:-1] == code.base[1:]) & (code.base[1:] != op.ZERO)
    first = np.flatnonzero(is_pair & (np.diff(code.site) == 4))
    second = first + 1
    # A jalr whose funct3 is not zero is no instruction, so those bits stay in the form.
    form = word[second] & (_RD | _FUNCT3) | op.JAL
    target = code.upper_values(first) + code.offsets(second) & code.address_mask
    listing.describe(first, Role.JUMP, form, target)
    listing.scratch[first] = code.base[second]
    listing.word[first], listing.word[second] = form, op.NOP
    return second


def _list_long_addresses(listing: Listing, code: Code, program: Program) -> None:
    """Each other lui and auipc, and what completes them."""
    word, upper = listing.word, code.uppers()
    upper = upper[listing.role[upper] == Role.PLAIN]
    value = code.upper_values(upper)
    is_relative = op.opcode_of(word[upper]) == op.AUIPC
    listing.describe(upper, Role.HALF, op.LUI | word[upper] & _RD, value)

    origin, user = _find_users(listing, code, program, upper)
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
    listing.halves, listing.half_sites = Uses(code.site[user], target), code.site[upper[origin]]
    # An auipc alone reads the pc, or is left over from a call to a weak function that is absent.
    listing.role[np.setdiff1d(upper[is_relative], upper[origin])] = Role.ADDRESS


def _find_users(listing: Listing, code: Code, program: Program, upper: Ints) -> tuple[Ints, Ints]:
    """Pairs: an index into `upper`, and a step that adds an offset to it."""
    # A compressed instruction has no room for a lower half.
    has_room = op.adds_offset(listing.word) & (listing.word != op.NOP) & (code.base != op.ZERO)
    base = np.where(has_room, code.base.astype(np.int64), _NOWHERE).tolist()
    paths = Paths(listing, program, effect_of)
    pairs = [
        (origin, user)
        for origin, half in enumerate(upper.tolist())
        for user in users_of_half(paths, half, lambda step, register: base[step] == register)
    ]
    origin, user = np.array(pairs, np.int64).reshape(-1, 2).T
    return origin, user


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
