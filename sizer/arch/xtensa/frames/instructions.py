"""Control flow and the stack pointer's moves, for all Xtensa instructions at once."""

import numpy as np

from sizer.arch import frames
from sizer.arch.frames import Instructions
from sizer.arch.scan import Program
from sizer.arch.xtensa.decode import decode
from sizer.arch.xtensa.frames import operations as op
from sizer.arch.xtensa.frames.operations import SP, Operations
from sizer.model.arrays import Ints, among, distinct, first_match, sign_extend

_ENTRY, _LOOPS = 0x36, (0x8076, 0x9076, 0xA076)
# When register windows overflow, four of the caller's registers go under the stack pointer.
_BASE_SAVE_AREA = 16


def decode_instructions(program: Program) -> Instructions:
    contents = program.contents
    site, word, _ = decode(program)
    count, here = len(site), contents.address_at(site)
    operations = Operations(word, here)
    found = Instructions(
        site=site,
        flow=np.zeros(count, np.uint8),
        conditional=np.zeros(count, bool),
        target=np.zeros(count, np.int64),
        grows=np.zeros(count, np.int32),
        writes=_writes(word).astype(np.uint32),
        stores=(word & 15 == op.S32I_N) | (word & 0xF00F == op.S32I << 12 | op.LSAI),
        operation=operations.operation,
        destination=operations.destination,
        stored=operations.stored,
        may_read=operations.may_read,
        window=operations.window,
        spills_below=_BASE_SAVE_AREA if (word & 0xFF == _ENTRY).any() else 0,
    )
    _add_stack_moves(found, word)
    _add_transfers(found, word, here)
    _add_far_calls(found, program, word, here)
    return found


def _writes(word: Ints) -> Ints:
    op0, op1, op2, field_r = word & 15, word >> 16 & 15, word >> 20, word >> 12 & 15
    t, s, r = 1 << (word >> 4 & 15), 1 << (word >> 8 & 15), 1 << field_r
    is_qrst, code, none = op0 == op.QRST, word >> 16, word * 0
    is_call = (op0 == op.CALLN) | (word & 0xFFF0CF == 0xC0)
    choices = (
        (is_call, 0b111101 << 4 * (word >> 4 & 3) & 0xFFFF),  # the link and four results
        (np.isin(op0, (op.L32R, op.L32I_N)), t),
        ((op0 == op.LSAI) & np.isin(field_r, (0, 1, 2, 9, 10, 11, 12, 13, 14)), t),
        ((op0 == op.LSCI) & (field_r >= 8), s),
        (np.isin(op0, (op.ADD_N, op.ADDI_N)), r),
        ((op0 == op.ST2) & (word & 0x80 == 0), s),
        ((op0 == op.ST3) & (field_r == 0), t),
        (~is_qrst, none),
        (code == 0x00, t * np.isin(field_r, (1, 6))),  # movsp and rsil
        (word & 0xFFFF0F == 0x408000, none + (0xFFFF & ~(1 << SP))),  # rotw
        (code == 0x40, t * np.isin(field_r, (6, 14, 15))),  # rer, nsa and nsau
        (code == 0x50, t * np.isin(field_r & 7, (3, 5, 7))),  # reads of the TLB
        (np.isin(code, (0x61, 0x03, 0x09)), t),  # xsr, rsr and l32e
        (np.isin(code, (0x13, 0xF3)) | ((op1 == 2) & (op2 <= 4)), none),  # wsr, wur and booleans
        (op1 <= 5, r),
        (np.isin(code, (0x18, 0x58)), s),  # float accesses that update their base
        ((op1 == 10) & (np.isin(op2, (8, 9, 10, 11, 14)) | (word & 0xF000F0 == 0xF00040)), r),
    )
    return first_match(choices)


def _add_stack_moves(found: Instructions, word: Ints) -> None:
    byte, small = sign_extend(word >> 16, 8), word >> 4 & 15
    choices = (
        (word & 0xFFF == SP << 8 | _ENTRY, 8 * (word >> 12)),
        (word & 0xFFFF == 0xC112, -byte),  # addi a1, a1
        (word & 0xFFFF == 0xD112, -256 * byte),  # addmi a1, a1
        (word & 0xFF0F == 0x110B, np.where(small, -small, 1)),  # addi.n a1, a1
    )
    matches = [holds for holds, _ in choices]
    found.grows[:] = first_match(choices)
    found.writes[np.any(matches, axis=0)] = 0


def _add_transfers(found: Instructions, word: Ints, here: Ints) -> None:
    op0, low, far = word & 15, word & 0xFF, sign_extend(word >> 6, 18)
    is_loop = np.isin(word & 0xF0FF, _LOOPS)
    is_branch = (op0 == op.B) | ((op0 == op.SI) & (low & 0x20 != 0) & (low != _ENTRY))
    for keep, flow, target, conditional in (
        (op0 == op.CALLN, frames.CALL, (here & ~3) + 4 + 4 * far, False),
        (word & 63 == 0x06, frames.JUMP, here + 4 + far, False),
        (word & 63 == 0x16, frames.JUMP, here + 4 + sign_extend(word >> 12, 12), True),
        (is_branch, frames.JUMP, here + 4 + sign_extend(word >> 16, 8), True),
        (is_loop, frames.JUMP, here + 4 + (word >> 16), True),
        (word & 0x8F == 0x8C, frames.JUMP, here + 4 + (word & 0x30 | word >> 12), True),
    ):
        found.flow[keep], found.conditional[keep] = flow, conditional
        found.target[keep] = target[keep]
    found.flow[word & 0xFFF0CF == 0xC0] = frames.CALL_REGISTER
    found.flow[word & 0xFFF0FF == 0xA0] = frames.JUMP_REGISTER
    found.flow[np.isin(word, (0x80, 0x90, 0xA0, 0xF00D, 0xF01D))] = frames.RETURN
    found.flow[word & 0xFFF0EF == 0x3000] = frames.RESUME  # rfe, rfi and their like
    found.flow[np.isin(word, (0x3400, 0x3500))] = frames.RETURN  # from saving a window
    found.flow[np.isin(word, (0, 0xF06D, 0x41F0))] = frames.STOP  # ill, and gcc's trap
    is_custom = (op0 == op.QRST) & np.isin(word >> 16 & 15, (6, 7, 12, 13, 14, 15))
    found.flow[is_custom | (op0 == op.MAC16) | (op0 > op.ST3)] = frames.NOT_UNDERSTOOD

    # The core itself jumps back from the last instruction of a loop.
    loops = np.flatnonzero(is_loop[:-1])
    last = np.searchsorted(found.site, found.site[loops] + 4 + (word[loops] >> 16)) - 1
    is_plain = found.flow[last] == frames.NEXT
    loops, last = loops[is_plain], last[is_plain]
    found.flow[last], found.conditional[last] = frames.JUMP, True
    found.target[last] = here[loops + 1]


def _add_far_calls(found: Instructions, program: Program, word: Ints, here: Ints) -> None:
    """An l32r and, right after it, a callx or jx of the same register."""
    contents = program.contents
    rows = np.flatnonzero(np.isin(found.flow[1:], (frames.CALL_REGISTER, frames.JUMP_REGISTER))) + 1
    load = word[rows - 1]
    literal = contents.position((here[rows - 1] + 3 & ~3) + ((load >> 8) - 0x10000) * 4)
    is_far = (load & 15 == op.L32R) & (load >> 4 & 15 == word[rows] >> 8 & 15)
    is_far &= (literal >= 0) & (literal < len(contents.data))
    is_far &= ~among(here[rows], distinct(found.target[found.flow == frames.JUMP]))
    rows, literal = rows[is_far], literal[is_far]
    found.target[rows] = contents.word_at(literal)
    found.flow[rows] = np.where(found.flow[rows] == frames.CALL_REGISTER, frames.CALL, frames.JUMP)
