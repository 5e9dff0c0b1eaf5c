"""Decode all Thumb instructions at once, as far as following addresses needs."""

from typing import NamedTuple

import numpy as np

from sizer.arch.encoding import any_of
from sizer.arch.scan import Program, halfwords, instruction_starts
from sizer.arch.thumb import opcodes as op
from sizer.model.arrays import Ints, firsts, sign_extend


class Code(NamedTuple):
    site: Ints
    word: Ints  # the first halfword, with the second above it if there is one


class MovePairs(NamedTuple):
    top: Ints  # indexes into `Code`, of each movt and its movw
    bottom: Ints
    value: Ints


def decode(program: Program) -> Code:
    half = halfwords(program.contents)
    wide = half >= op.FIRST_WIDE
    index = instruction_starts(wide, program)
    return Code(index * 2, half[index] | (half[index + 1] * wide[index]).astype(np.int64) << 16)


def relative_targets(word: Ints, here: Ints) -> Ints:
    """Where each branch leads, or what each adr or load of a literal points at."""
    target = np.zeros(len(word), np.int64)
    pc = here + 4
    aligned = pc & ~3
    for encodings, base, offset in (
        ((op.LDR_LITERAL, op.ADR), aligned, lambda w: (w & 0xFF) * 4),
        ((op.B,), pc, lambda w: sign_extend(w & 0x7FF, 11) * 2),
        ((op.B_COND,), pc, lambda w: sign_extend(w & 0xFF, 8) * 2),
        ((op.CBZ_OR_CBNZ,), pc, lambda w: (w >> 9 & 1) << 6 | (w >> 3 & 0x1F) << 1),
        ((op.BL, op.B_W), pc, _far_offset),
        ((op.BLX,), aligned, _far_offset),
        ((op.B_COND_W,), pc, _conditional_offset),
        ((op.LDR_LITERAL_W,), aligned, lambda w: _direction(w) * (w >> 16 & 0xFFF)),
        ((op.LDRD_LITERAL, op.VLDR_LITERAL), aligned, lambda w: _direction(w) * (w >> 14 & 0x3FC)),
        ((op.ADR_AFTER,), aligned, _twelve_bits),
        ((op.ADR_BEFORE,), aligned, lambda w: -_twelve_bits(w)),
    ):
        rows = np.flatnonzero(any_of(encodings, word))
        target[rows] = base[rows] + offset(word[rows])
    return target


def _direction(word: Ints) -> Ints:
    return np.where(word & 0x80, 1, -1)


def _branch_fields(word: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """S, J1, J2, and imm11 in bytes."""
    return word >> 10 & 1, word >> 29 & 1, word >> 27 & 1, (word >> 16 & 0x7FF) << 1


def _far_offset(word: Ints) -> Ints:
    sign, j1, j2, low = _branch_fields(word)
    i1, i2 = j1 ^ sign ^ 1, j2 ^ sign ^ 1
    return sign_extend(sign << 24 | i1 << 23 | i2 << 22 | (word & 0x3FF) << 12 | low, 25)


def _conditional_offset(word: Ints) -> Ints:
    sign, j1, j2, low = _branch_fields(word)
    return sign_extend(sign << 20 | j2 << 19 | j1 << 18 | (word & 0x3F) << 12 | low, 21)


def _twelve_bits(word: Ints) -> Ints:
    """The immediate i:imm3:imm8."""
    return (word >> 10 & 1) << 11 | (word >> 28 & 7) << 8 | word >> 16 & 0xFF


def half_values(word: Ints) -> Ints:
    """The 16 bits that each movw or movt sets."""
    return (word & 0xF) << 12 | _twelve_bits(word)


def pair_moves(program: Program, site: Ints, word: Ints) -> MovePairs:
    """Pair each movt with the last movw to the same register in the same function."""
    rows = np.flatnonzero(any_of((op.MOVW, op.MOVT), word))
    group = program.functions.find(site[rows]) << 4 | word[rows] >> 24 & 0xF
    order = np.argsort(group, kind="stable")
    rows, group = rows[order], group[order]
    is_top = op.MOVT.matches(word[rows])
    last = np.maximum.accumulate(np.arange(len(rows)) * (~is_top | firsts(group)))
    paired = is_top & ~is_top[last]
    top, bottom = rows[paired], rows[last[paired]]
    return MovePairs(top, bottom, half_values(word[top]) << 16 | half_values(word[bottom]))
