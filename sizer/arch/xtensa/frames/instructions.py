"""Control flow and the stack pointer's moves, for all Xtensa instructions at once."""

import numpy as np

from sizer.arch import frames
from sizer.arch.encoding import Encoding, any_of
from sizer.arch.frames import Instructions
from sizer.arch.scan import Program
from sizer.arch.xtensa import opcodes as op
from sizer.arch.xtensa.decode import decode
from sizer.arch.xtensa.frames.operations import L32E, MOVSP, SP, Operations
from sizer.model.arrays import Ints, among, distinct, first_match, ints, sign_extend

# When register windows overflow, four of the caller's registers go under the stack pointer.
_BASE_SAVE_AREA = 16

# op0, the lowest four bits. The last three are for extensions that sizer does not read.
_QRST, _LSAI, _LSCI, _MAC16, _WIDE_FORMATS = 0, 2, 3, 4, 14
_CUSTOM_OP1 = (6, 7, 12, 13, 14, 15)
_ROTW = Encoding(0xFFFF0F, 0x408000)
_RSIL = Encoding(0xFFF00F, 0x006000)
_GCC_TRAP = Encoding(0xFFFFFF, 0x0041F0)  # break 1, 15
_RETURN_THROUGH_JX = Encoding(0xFFFFFF, op.JX.bits)  # jx a0


def decode_instructions(program: Program) -> Instructions:
    site, stored, width = program.once(decode)
    count, here = len(site), program.contents.address_at(site)
    has_target = any_of((op.L32R, op.CALLN, *op.BRANCHES), stored)
    target = np.zeros(count, np.int64)
    target[has_target] = op.targets(stored[has_target], here[has_target])
    word = stored.copy()
    narrow = distinct(stored[width == 2])
    word[width == 2] = ints(map(op.widened, narrow.tolist()))[
        np.searchsorted(narrow, stored[width == 2])
    ]
    operations = Operations(word, target)
    found = Instructions(
        site=site,
        flow=np.zeros(count, np.uint8),
        conditional=np.zeros(count, bool),
        target=target.copy(),
        grows=np.zeros(count, np.int32),
        writes=_writes(word).astype(np.uint32),
        stores=word & op.RRI8 == op.S32I,
        operation=operations.operation,
        destination=operations.destination,
        stored=operations.stored,
        may_read=operations.may_read,
        window=operations.window,
        spills_below=_BASE_SAVE_AREA if op.ENTRY.matches(word).any() else 0,
    )
    _add_stack_moves(found, word)
    _add_transfers(found, word, here)
    _add_far_calls(found, program, word, here)
    return found


def _writes(word: Ints) -> Ints:
    op0, op1, op2, field_r = word & 15, word >> 16 & 15, word >> 20, word >> 12 & 15
    t, s, r = 1 << (word >> 4 & 15), 1 << (word >> 8 & 15), 1 << field_r
    code, none = word >> 16, word * 0  # op2 and op1 together
    link_and_results = 0b111101 << 4 * (word >> 4 & 3) & 0xFFFF
    choices = (
        (any_of((op.CALLN, op.CALLXN), word), link_and_results),
        (any_of((op.L32R, L32E, MOVSP, _RSIL), word), t),
        ((op0 == _LSAI) & ~np.isin(field_r, (4, 5, 6, 7, 15)), t),  # all but stores and caches
        ((op0 == _LSCI) & (field_r >= 8), s),  # float accesses that update their base
        ((op0 != _QRST) | (code == 0x00), none),
        (_ROTW.matches(word), none + (0xFFFF & ~(1 << SP))),
        (code == 0x40, t * np.isin(field_r, (6, 14, 15))),  # rer, nsa and nsau
        (code == 0x50, t * np.isin(field_r & 7, (3, 5, 7))),  # reads of the TLB
        (np.isin(code, (0x61, 0x03)), t),  # xsr and rsr
        (np.isin(code, (0x13, 0xF3)) | ((op1 == 2) & (op2 <= 4)), none),  # wsr, wur and booleans
        (op1 <= 5, r),  # arithmetic
        (np.isin(code, (0x18, 0x58)), s),  # indexed float accesses that update their base
        ((op1 == 10) & np.isin(op2, (8, 9, 10, 11, 14)), r),  # from a float to an integer
        (word & 0xFF00F0 == 0xFA0040, r),  # rfr
    )
    return first_match(choices)


def _add_stack_moves(found: Instructions, word: Ints) -> None:
    on_sp, byte = word & 0xFF0 == SP << 8 | SP << 4, sign_extend(word >> 16, 8)
    choices = (
        (op.ENTRY.matches(word) & (word >> 8 & 15 == SP), 8 * (word >> 12)),
        (on_sp & (word & op.RRI8 == op.ADDI), -byte),
        (on_sp & (word & op.RRI8 == op.ADDMI), -256 * byte),
        (word == op.OR_A1_A1_A1, word * 0),  # a nop
    )
    found.grows[:] = first_match(choices)
    found.writes[np.any([holds for holds, _ in choices], axis=0)] = 0


def _add_transfers(found: Instructions, word: Ints, here: Ints) -> None:
    op0 = word & 15
    is_branch = any_of(op.BRANCHES, word) & ~op.ENTRY.matches(word)
    is_custom = (op0 == _QRST) & np.isin(word >> 16 & 15, _CUSTOM_OP1)
    for rows, flow in (
        (is_branch, frames.JUMP),
        (op.CALLN.matches(word), frames.CALL),
        (op.CALLXN.matches(word), frames.CALL_REGISTER),
        (op.JX.matches(word), frames.JUMP_REGISTER),
        (any_of((*op.RETURNS, _RETURN_THROUGH_JX), word), frames.RETURN),
        (op.RFE_OR_RFI.matches(word) & ~op.RFWO_OR_RFWU.matches(word), frames.RESUME),
        (any_of((op.ILL, op.ILL_N, _GCC_TRAP), word), frames.STOP),
        (is_custom | (op0 == _MAC16) | (op0 >= _WIDE_FORMATS), frames.NOT_UNDERSTOOD),
    ):
        found.flow[rows] = flow
    found.conditional[is_branch & ~op.J.matches(word)] = True

    # The core itself jumps back from the last instruction of a loop.
    loops = np.flatnonzero(op.LOOP.matches(word[:-1]))
    last = np.searchsorted(found.site, found.site[loops] + 4 + (word[loops] >> 16)) - 1
    is_plain = found.flow[last] == frames.NEXT
    loops, last = loops[is_plain], last[is_plain]
    found.flow[last], found.conditional[last] = frames.JUMP, True
    found.target[last] = here[loops + 1]


def _add_far_calls(found: Instructions, program: Program, word: Ints, here: Ints) -> None:
    """An l32r and, right after it, a callx or jx of the same register."""
    contents = program.contents
    rows = np.flatnonzero(np.isin(found.flow[1:], (frames.CALL_REGISTER, frames.JUMP_REGISTER))) + 1
    load, literal = word[rows - 1], contents.position(found.target[rows - 1])
    is_far = op.L32R.matches(load) & (load >> 4 & 15 == word[rows] >> 8 & 15)
    is_far &= (literal >= 0) & (literal < len(contents.data))
    is_far &= ~among(here[rows], distinct(found.target[found.flow == frames.JUMP]))
    rows, literal = rows[is_far], literal[is_far]
    found.target[rows] = contents.word_at(literal)
    found.flow[rows] = np.where(found.flow[rows] == frames.CALL_REGISTER, frames.CALL, frames.JUMP)
