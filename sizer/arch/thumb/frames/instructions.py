"""Control flow and the stack pointer's moves, for all Thumb instructions at once."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from sizer.arch import frames
from sizer.arch.encoding import Encoding, any_of
from sizer.arch.frames import Instructions
from sizer.arch.scan import Program, Uses
from sizer.arch.thumb import opcodes as op
from sizer.arch.thumb.decode import decode, relative_targets
from sizer.arch.thumb.frames.operations import Operations, expanded
from sizer.arch.thumb.frames.registers import narrow_writes, wide_writes
from sizer.arch.thumb.frames.switches import add_switches
from sizer.arch.thumb.opcodes import FIRST_WIDE, LR, PC, SP
from sizer.model.arrays import Flags, Ints, among, distinct, first_match, ints

_RESULTS = 0xF | 1 << LR  # a division helper returns four words
_BX_OR_BXNS, _BLX_OR_BLXNS = Encoding(0xFF80, 0x4700), Encoding(0xFF80, 0x4780)
_RETURNS_THROUGH_LR = (0x4770, 0x4774, 0x46F7)  # bx, bxns and mov pc
_UDF, _UDF_W = Encoding(0xFF00, 0xDE00), Encoding(0xF000FFF0, 0xA000F7F0)
# The loops of ARMv8.1-M have the encodings that a blx cannot use.
_LOOP_INSTRUCTION = Encoding(0xD001F800, 0xC001F000)
# lld's far jump for ARMv6-M: push {r0, r1}; ldr r0, [pc, #4]; str r0, [sp, #4]; pop {r0, pc}
_THUNK = (0xB403, 0x4801, 0x9001, 0xBD01)


def decode_instructions(program: Program) -> Instructions:
    contents = program.contents
    site, word = program.once(decode)
    keep, in_arm_state = _without_arm_state(program, site)
    site, word = site[keep], word[keep]
    count, first, second = len(site), word & 0xFFFF, word >> 16
    operations = Operations(contents, site)
    is_wide = first >= FIRST_WIDE
    found = Instructions(
        site=site,
        flow=np.zeros(count, np.uint8),
        conditional=np.zeros(count, bool),
        target=np.zeros(count, np.int64),
        grows=np.zeros(count, np.int32),
        writes=np.zeros(count, np.uint32),
        stores=np.isin(first >> 11, (0b01100, 0b10010)) | (is_wide & (first & 0x610 == 0)),
        operation=operations.operation,
        destination=operations.destination,
        stored=operations.stored,
        may_read=operations.may_read,
        uses_fpu=bool(((first & 0xEC00 == 0xEC00) & (second & 0xE00 == 0xA00)).any()),
    )
    narrow, wide = np.flatnonzero(~is_wide), np.flatnonzero(is_wide)
    found.writes[narrow] = narrow_writes(first[narrow])
    found.writes[wide] = wide_writes(first[wide], second[wide])
    _add_narrow_moves(found, narrow, first[narrow])
    _add_wide_moves(found, wide, first[wide], second[wide])

    # Whatever writes the pc is a jump, or a return if it pops it.
    to_pc = found.writes >> PC & 1 == 1
    found.flow[to_pc] = np.where(found.grows[to_pc] < 0, frames.RETURN, frames.JUMP_REGISTER)
    _add_transfers(found, word, contents.address_at(site))
    found.writes[(found.flow == frames.CALL) | (found.flow == frames.CALL_REGISTER)] = _RESULTS
    _add_conditions(found, first)
    for row in np.flatnonzero(first[:-3] == _THUNK[0]).tolist():
        if tuple(first[row : row + 4].tolist()) == _THUNK:
            found.flow[row + 3] = frames.JUMP
            found.target[row + 3] = contents.word_at(site[row : row + 1] + 8)[0] & ~1
    cases = add_switches(found, program, first, second)
    found.flow[in_arm_state] = frames.NOT_UNDERSTOOD
    return replace(found, cases=Uses.joined(cases))


def _without_arm_state(program: Program, site: Ints) -> tuple[Flags, Flags]:
    """The rows to keep, and which of those stand for a whole function in ARM state."""
    contents, functions = program.contents, program.functions
    marks = contents.elf.marks
    marked = contents.position_in(marks.section, marks.address)[marks.letter == ord("a")]
    is_foreign = among(functions.find(site), distinct(functions.find(marked)))
    keep = ~is_foreign | among(site, functions.start)
    return keep, is_foreign[keep]


def _bits_set(value: Ints) -> Ints:
    return sum((value >> bit & 1 for bit in range(16)), value * 0)


def _add_narrow_moves(found: Instructions, rows: Ints, first: Ints) -> None:
    keep = first & 0xF000 == 0xB000
    rows, first = rows[keep], first[keep]
    listed, words = 4 * _bits_set(first & 0x1FF), 4 * (first & 0x7F)
    found.grows[rows] = np.select(
        [
            first & 0xFE00 == 0xB400,
            first & 0xFE00 == 0xBC00,
            first >> 7 == 0x161,
            first >> 7 == 0x160,
        ],
        [listed, -listed, words, -words],
    )


def _add_wide_moves(found: Instructions, rows: Ints, first: Ints, second: Ints) -> None:
    keep = (found.writes[rows] >> SP & 1 == 1) & (first & 15 == SP)
    rows, first, second = rows[keep], first[keep], second[keep]
    twelve_bits = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 0xFF
    constant = ints(map(expanded, twelve_bits.tolist()))
    down, loads_sp = np.where(first & 0x80, -1, 1), (first & 0x10 != 0) & (second >> 12 == SP)
    is_dual_or_float = (first & 0xFE60 == 0xE860) | (first & 0xEE20 == 0xEC20)
    choices = (
        (np.isin(first, (0xE92D, 0xE8BD, 0xE93D, 0xE8AD)), 4 * _bits_set(second) * down),
        (is_dual_or_float, 4 * (second & 0xFF) * down),
        ((first & 0xFE80 == 0xF800) & ~loads_sp, (second & 0xFF) * np.where(second & 0x200, -1, 1)),
        (first & 0xFBEF == 0xF1AD, constant),
        (first & 0xFBEF == 0xF10D, -constant),
        (first & 0xFBFF == 0xF2AD, twelve_bits),
        (first & 0xFBFF == 0xF20D, -twelve_bits),
    )
    matches = [holds for holds, _ in choices]
    amount = first_match(choices)
    is_constant = np.any(matches, axis=0) & (abs(amount) < 1 << 30)
    found.grows[rows[is_constant]] = amount[is_constant]
    found.writes[rows[is_constant]] &= ~np.uint32(1 << SP)


def _add_transfers(found: Instructions, word: Ints, here: Ints) -> None:
    is_conditional = op.B_COND.matches(word) & ~op.UDF_OR_SVC.matches(word)
    is_conditional |= op.B_COND_W.matches(word) & ~op.MISC_CONTROL.matches(word)
    is_conditional |= op.CBZ_OR_CBNZ.matches(word)
    is_jump = is_conditional | any_of((op.B, op.B_W), word)
    is_call = any_of((op.BL, op.BLX), word) & ~_LOOP_INSTRUCTION.matches(word)
    direct = is_jump | is_call
    found.target[direct] = relative_targets(word[direct], here[direct])
    found.conditional[is_conditional] = True
    for rows, flow in (
        (is_jump, frames.JUMP),
        (is_call, frames.CALL),
        (_BX_OR_BXNS.matches(word), frames.JUMP_REGISTER),
        (_BLX_OR_BLXNS.matches(word), frames.CALL_REGISTER),
        (np.isin(word, _RETURNS_THROUGH_LR), frames.RETURN),
        (any_of((_UDF, _UDF_W), word), frames.STOP),
    ):
        found.flow[rows] = flow

    loops = np.flatnonzero(_LOOP_INSTRUCTION.matches(word))
    found.writes[loops] = 1 << LR
    loops = loops[word[loops] >> 28 == 0xC]  # wls leads past the loop, and le back to its start
    distance = word[loops] >> 15 & 0xFFC | word[loops] >> 26 & 2
    found.target[loops] = here[loops] + 4 + np.where(word[loops] & 15 == PC, -distance, distance)
    found.flow[loops], found.conditional[loops] = frames.JUMP, True


def _add_conditions(found: Instructions, first: Ints) -> None:
    """Mark what an `it` governs. A pop there counts only for a transfer on the same condition.

    An epilogue of more than four instructions goes on in a second block, right after the first.
    """
    blocks = np.flatnonzero((first & 0xFF00 == 0xBF00) & (first & 15 != 0))
    released: Counter[int] = Counter()  # by condition
    last = -1
    for row, it in zip(blocks.tolist(), first[blocks].tolist(), strict=True):
        if row != last + 1:
            released.clear()
        last = min(row + 5 - (it & -it).bit_length(), len(first) - 1)
        found.conditional[row + 1 : last + 1] = True
        previous = None
        for step, at in enumerate(range(row + 1, last + 1)):
            condition = it >> 4 & 14 | it >> 4 - step & 1
            if condition == previous:
                found.run_together.add(at)
            previous = condition
            if found.flow[at] >= frames.JUMP:
                found.grows[at] += released.pop(condition, 0)
            elif found.grows[at] < 0:
                released[condition] += int(found.grows[at])
                found.grows[at] = 0
