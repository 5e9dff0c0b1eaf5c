"""Control flow and the stack pointer's moves, for all Thumb instructions at once."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sizer.arch import frames
from sizer.arch.frames import Instructions
from sizer.arch.scan import Program, Uses, halfwords, instruction_starts
from sizer.arch.thumb.frames.operations import LR, PC, SP, Operations, expanded
from sizer.arch.thumb.frames.switches import add_switches
from sizer.model.arrays import Flags, Ints, among, distinct, first_match, ints, sign_extend

_RESULTS = 0xF | 1 << LR  # a division helper returns four words
# lld's far jump for ARMv6-M: push {r0, r1}; ldr r0, [pc, #4]; str r0, [sp, #4]; pop {r0, pc}
_THUNK = (0xB403, 0x4801, 0x9001, 0xBD01)


def decode_instructions(program: Program) -> Instructions:
    contents = program.contents
    half = halfwords(contents)
    index = instruction_starts(half >= 0xE800, program)
    index, in_arm_state = _without_arm_state(program, index)
    first, second = half[index].astype(np.int64), half[index + 1].astype(np.int64)
    count, site = len(index), index * 2
    operations = Operations(contents, site)
    is_wide = first >= 0xE800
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
    here = contents.address_at(site) + 4
    narrow, wide = np.flatnonzero(~is_wide), np.flatnonzero(is_wide)
    found.writes[narrow] = _narrow_writes(first[narrow])
    found.writes[wide] = _wide_writes(first[wide], second[wide])
    _add_narrow_moves(found, narrow, first[narrow])
    _add_wide_moves(found, wide, first[wide], second[wide])

    # Whatever writes the pc is a jump, or a return if it pops it.
    to_pc = found.writes >> PC & 1 == 1
    found.flow[to_pc] = np.where(found.grows[to_pc] < 0, frames.RETURN, frames.JUMP_REGISTER)
    _add_narrow_transfers(found, narrow, first[narrow], here[narrow])
    _add_wide_transfers(found, wide, first[wide], second[wide], here[wide])
    found.writes[(found.flow == frames.CALL) | (found.flow == frames.CALL_REGISTER)] = _RESULTS
    _add_conditions(found, first)
    for row in np.flatnonzero(first[:-3] == _THUNK[0]).tolist():
        if tuple(first[row : row + 4].tolist()) == _THUNK:
            found.flow[row + 3] = frames.JUMP
            found.target[row + 3] = contents.word_at(site[row : row + 1] + 8)[0] & ~1
    cases = add_switches(found, program, first, second)
    found.flow[in_arm_state] = frames.NOT_UNDERSTOOD
    return replace(found, cases=Uses.joined(cases))


def _without_arm_state(program: Program, index: Ints) -> tuple[Ints, Flags]:
    """Of a function with code in ARM state, keep only a first row, and mark it."""
    contents, functions = program.contents, program.functions
    marks = contents.elf.marks
    marked = contents.position_in(marks.section, marks.address)[marks.letter == ord("a")]
    is_foreign = among(functions.find(index * 2), distinct(functions.find(marked)))
    keep = ~is_foreign | among(index * 2, functions.start)
    return index[keep], is_foreign[keep]


def _narrow_writes(op: Ints) -> Ints:
    group, low, upper, listed = op >> 11, 1 << (op & 7), 1 << (op >> 8 & 7), op & 0xFF
    compares = np.isin(op & 0xFFC0, (0x4200, 0x4280, 0x42C0))
    choices = (
        (group <= 0b00011, low),
        (np.isin(group, (0b00100, 0b00110, 0b00111, 0b01001, 0b10011, 0b10100, 0b10101)), upper),
        ((op & 0xFC00 == 0x4000) & ~compares, low),
        (op & 0xFD00 == 0x4400, 1 << (op >> 4 & 8 | op & 7)),  # add and mov, of any register
        ((op >= 0x5600) & (op < 0x6000), low),  # loads with a register offset
        (np.isin(group, (0b01101, 0b01111, 0b10001)), low),  # loads
        (op & 0xF700 == 0xB200, low),  # extensions and reversals
        (op & 0xFE00 == 0xBC00, listed | (op & 0x100) << 7),  # pop
        (group == 0b11000, upper),  # stm
        (group == 0b11001, upper | listed),  # ldm
        (op & 0xFF00 == 0xDF00, op * 0 + 0xF),  # svc
    )
    return first_match(choices)


def _wide_writes(first: Ints, second: Ints) -> Ints:
    base, loaded, result = 1 << (first & 15), 1 << (second >> 12), 1 << (second >> 8 & 15)
    loads, not_pc = first >> 4 & 1, ~(1 << PC)
    written_back: Ints = base * (first >> 5 & 1)
    # With the pc as its destination, a load of less than a word is a hint.
    single = np.where(first & 0x60 == 0x40, loaded, loaded & not_pc) * loads
    single |= base * ((first & 0x80 == 0) & (second & 0x900 == 0x900)) & not_pc
    is_coprocessor = first & 0xEC00 == 0xEC00
    choices = (
        (first & 0xFE40 == 0xE800, np.where(loads, second, 0) | written_back),  # ldm and stm
        (first == 0xE97F, base * 0),  # sg
        (first & 0xFFF0 == 0xE840, result),  # strex and tt
        (first & 0xFFF0 == 0xE8C0, 1 << (second & 15) & not_pc),  # the other exclusive stores
        (first & 0xFF70 == 0xE850, loaded & not_pc),  # exclusive loads, and tbb
        (
            first & 0xFE40 == 0xE840,
            np.where(loads, loaded | result, 0) | written_back,
        ),  # ldrd and strd
        ((first & 0xFFF0 == 0xEA50) & (second & 13 == 13), (base | base >> 1 | result) & 0x5FFF),
        (first & 0xFE00 == 0xEA00, result & not_pc),
        (is_coprocessor & (first & 0x3E0 == 0x040), (loaded | base) * loads),  # to two registers
        (is_coprocessor & (first & 0x200 == 0), written_back),
        (is_coprocessor, loaded * loads * (second >> 4 & 1) * (first & 0x100 == 0) & not_pc),
        ((first & 0xF800 == 0xF000) & (second < 0x8000), result & not_pc),
        ((first & 0xFFE0 == 0xF3E0) & (second & 0xD000 == 0x8000), result),  # mrs
        (first & 0xFE00 == 0xF800, single),
        (first & 0xFF80 == 0xFB80, (loaded | result) & not_pc),  # long multiplies, and divides
        (first & 0xFE00 == 0xFA00, result & not_pc),
    )
    return first_match(choices)


def _bits_set(value: Ints) -> Ints:
    return sum((value >> bit & 1 for bit in range(16)), value * 0)


def _add_narrow_moves(found: Instructions, rows: Ints, op: Ints) -> None:
    keep = op & 0xF000 == 0xB000
    rows, op = rows[keep], op[keep]
    listed, words = 4 * _bits_set(op & 0x1FF), 4 * (op & 0x7F)
    found.grows[rows] = np.select(
        [op & 0xFE00 == 0xB400, op & 0xFE00 == 0xBC00, op >> 7 == 0x161, op >> 7 == 0x160],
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


def _lead(found: Instructions, rows: Ints, flow: int, target: Ints, conditional: bool) -> None:
    found.flow[rows], found.target[rows], found.conditional[rows] = flow, target, conditional


def _add_narrow_transfers(found: Instructions, rows: Ints, op: Ints, here: Ints) -> None:
    for keep, offset, conditional in (
        (op & 0xF800 == 0xE000, sign_extend(op & 0x7FF, 11), False),
        ((op >= 0xD000) & (op < 0xDE00), sign_extend(op & 0xFF, 8), True),
        (op & 0xF500 == 0xB100, op >> 4 & 32 | op >> 3 & 31, True),  # cbz and cbnz
    ):
        _lead(found, rows[keep], frames.JUMP, (here + 2 * offset)[keep], conditional)
    found.flow[rows[op & 0xFF80 == 0x4700]] = frames.JUMP_REGISTER
    found.flow[rows[op & 0xFF80 == 0x4780]] = frames.CALL_REGISTER
    found.flow[rows[np.isin(op, (0x4770, 0x4774, 0x46F7))]] = frames.RETURN  # through lr
    found.flow[rows[op & 0xFF00 == 0xDE00]] = frames.STOP


def _add_wide_transfers(
    found: Instructions, rows: Ints, first: Ints, second: Ints, here: Ints
) -> None:
    keep = (first & 0xF800 == 0xF000) & (second >= 0x8000)
    rows, first, second, here = rows[keep], first[keep], second[keep], here[keep]
    sign, j1, j2, low = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, (second & 0x7FF) << 1
    far = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 | (first & 0x3FF) << 12 | low
    near = sign << 20 | j2 << 19 | j1 << 18 | (first & 0x3F) << 12 | low
    far, near, kind = sign_extend(far, 25), sign_extend(near, 21), second & 0x5000
    # The loops of ARMv8.1-M have the encodings that a blx cannot use.
    is_loop = second & 0xF001 == 0xC001
    loop = ((second & 0x7FE) << 1 | j2 << 1) * np.where(first & 15 == 15, -1, 1)
    for keep, flow, offset, conditional in (
        (kind == 0x5000, frames.CALL, far, False),
        ((kind == 0x4000) & (second & 1 == 0), frames.CALL, far - (here & 2), False),
        (kind == 0x1000, frames.JUMP, far, False),
        ((kind == 0) & (first & 0x380 != 0x380), frames.JUMP, near, True),
        (is_loop, frames.JUMP, loop, True),
    ):
        _lead(found, rows[keep], flow, (here + offset)[keep], conditional)
    found.writes[rows[(kind == 0x4000) & (second & 1 == 1)]] = 1 << LR
    found.flow[rows[(first & 0xFFF0 == 0xF7F0) & (second & 0xF000 == 0xA000)]] = frames.STOP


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
        for step, at in enumerate(range(row + 1, last + 1)):
            condition = it >> 4 & 14 | it >> 4 - step & 1
            if found.flow[at] >= frames.JUMP:
                found.grows[at] += released.pop(condition, 0)
            elif found.grows[at] < 0:
                released[condition] += int(found.grows[at])
                found.grows[at] = 0
