"""Decode all RISC-V instructions at once, as far as following addresses needs.

The first halfword of an instruction holds its opcode and destination, so most facts come from
tables of all 65,536 halfwords.
"""

from functools import cache, cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sizer.arch.riscv import opcodes as op
from sizer.arch.scan import Program, halfwords, instruction_starts
from sizer.model.arrays import Flags, Ints, sign_extend
from sizer.model.contents import Contents

Bytes = NDArray[np.uint8]

_WRITING = (
    op.LOAD, op.OP_IMM, op.AUIPC, op.OP_IMM_32, op.AMO, op.OP, op.LUI, op.OP_32, op.JALR, op.JAL,
    op.SYSTEM,
)  # fmt: skip

# How an instruction passes control on.
STRAIGHT, CONDITIONAL, DIRECT, INDIRECT, STOP = range(5)
_UPPER = 8  # a lui or an auipc, which also goes straight on
_STRADDLES = 0x80


class Code(Struct, frozen=True, dict=True):
    """One entry for each instruction, in order. Registers are numbers; 0 is none."""

    contents: Contents
    site: Ints
    low: NDArray[np.uint16]
    high: NDArray[np.uint16]
    writes: Bytes
    base: Bytes  # the register that a load, store, addi or jalr adds its offset to
    role: Bytes
    widths: Bytes  # for each halfword

    @property
    def address_mask(self) -> int:
        return 0xFFFFFFFF if self.contents.word_size == 4 else -1

    def word(self, index: Ints) -> Ints:
        return self.high[index].astype(np.int64) << 16 | self.low[index]

    @cached_property
    def jumps(self) -> Ints:
        return np.flatnonzero((self.role == CONDITIONAL) | (self.role == DIRECT))

    def uppers(self) -> Ints:
        return np.flatnonzero(self.role == _UPPER)

    def flow(self) -> Bytes:
        return self.role & np.uint8(_UPPER - 1)

    def upper_values(self, index: Ints) -> Ints:
        word = self.word(index)
        compressed = sign_extend(_bits(word, (12, 1, 17), (2, 5, 12)), 18)
        value = np.where(op.is_wide(word), sign_extend(word & 0xFFFFF000, 32), compressed)
        here = self.contents.address_at(self.site[index])
        return np.where(word & op.OPCODE == op.AUIPC, here + value, value) & self.address_mask

    def offsets(self, index: Ints) -> Ints:
        word = self.word(index)
        stored = np.isin(word & op.OPCODE, (op.STORE, op.STORE_FP))
        offset = sign_extend(np.where(stored, _bits(word, (25, 7, 5), (7, 5, 0)), word >> 20), 12)
        short = np.flatnonzero(~op.is_wide(word))
        word = word[short]
        addi = sign_extend(_bits(word, (12, 1, 5), (2, 5, 0)), 6)
        access = _bits(word, (10, 3, 3), (6, 1, 2), (5, 1, 6))
        offset[short] = np.where(word & op.C_OPCODE == op.C_ADDI, addi, access)
        return offset

    @cached_property
    def jump_targets(self) -> Ints:
        """For each of `jumps`."""
        index = self.jumps
        word, offset = self.word(index), np.zeros(len(index), np.int64)
        wide, always = op.is_wide(word), self.role[index] == DIRECT
        for rows, width, fields in (
            (wide & always, 21, _J_OFFSET),
            (wide & ~always, 13, _B_OFFSET),
            (~wide & ~always, 9, _CB_OFFSET),
            (~wide & always, 12, _CJ_OFFSET),
        ):
            offset[rows] = sign_extend(_bits(word[rows], *fields), width)
        return self.contents.address_at(self.site[index]) + offset


# How each format scatters its offset, as `_bits` takes it.
_J_OFFSET = ((31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12))
_B_OFFSET = ((31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11))
_CB_OFFSET = ((12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5))
_CJ_OFFSET = (
    (12, 1, 11), (11, 1, 4), (9, 2, 8), (8, 1, 10), (7, 1, 6), (6, 1, 7), (3, 3, 1), (2, 1, 5),
)  # fmt: skip


def _bits(word: Ints, *fields: tuple[int, int, int]) -> Ints:
    """Gather fields, each given as its lowest bit, its width, and where it goes."""
    value = np.zeros(len(word), np.int64)
    for lowest, width, to in fields:
        value |= (word >> lowest & (1 << width) - 1) << to
    return value


def decode(program: Program) -> Code:
    contents = program.contents
    half = halfwords(contents)
    wide = half & 3 == 3
    index = instruction_starts(wide, program)
    low, high = half[index], half[1:][index]
    writes, base, role = _tables(contents.word_size == 4).take(low, axis=1)
    # The base of a 32-bit instruction straddles its halfwords; the table has its lowest bit.
    upper_bits = (high & 0xF).astype(np.uint8) << 1
    base = np.where(base & _STRADDLES, upper_bits | base & 1, base)
    index *= 2
    return Code(contents, index, low, high, writes, base, role, wide.view(np.uint8) * 2 + 2)


@cache
def _tables(rv32: bool) -> Bytes:
    """`Code.writes`, `Code.base` and `Code.role` for each first halfword."""
    half = np.arange(1 << 16, dtype=np.uint16)
    rd, rs2, funct3, bit_12 = half >> 7 & 31, half >> 2 & 31, half >> 12 & 7, half >> 12 & 1
    # Most compressed instructions name only x8 to x15.
    small_rs1, small_rd = 8 + (rd & 7), 8 + (rs2 & 7)
    opcode = np.where(half & 3 == 3, half & op.OPCODE, half & op.C_OPCODE)

    def is_one_of(*opcodes: int) -> Flags:
        listed = np.zeros(1 << 16, bool)
        listed[list(opcodes)] = True
        return listed.take(opcode)

    c_jal = is_one_of(op.C_JAL) & rv32  # on RV64 this is c.addiw
    c_jr_or_jalr = is_one_of(op.C_JR_MV_ADD) & (rs2 == 0) & (rd != 0)
    c_writing = (op.C_ADDI, op.C_JAL, op.C_LI, op.C_LUI, op.C_SLLI, op.C_LWSP, op.C_JR_MV_ADD)
    addi = is_one_of(op.OP_IMM, op.OP_IMM_32) & (funct3 == 0)
    adds_offset = addi | is_one_of(op.LOAD, op.LOAD_FP, op.STORE, op.STORE_FP, op.JALR)

    writes, base, role = table = np.zeros((3, 1 << 16), np.uint8)
    # Later rows win.
    for column, rows, value in (
        (writes, is_one_of(*_WRITING, *c_writing), rd),
        (writes, is_one_of(op.C_ADDI4SPN, op.C_LW), small_rd),
        (writes, is_one_of(op.C_MISC_ALU), small_rs1),
        (writes, c_jr_or_jalr, bit_12 * op.RA),
        (base, adds_offset, _STRADDLES | half >> 15),
        (base, is_one_of(op.C_LW, op.C_SW), small_rs1),
        (base, is_one_of(op.C_ADDI), rd),
    ):
        np.copyto(column, value, "unsafe", rows)
    writes[c_jal] = op.RA
    role[is_one_of(op.BRANCH, op.C_BEQZ, op.C_BNEZ)] = CONDITIONAL
    role[is_one_of(op.JAL, op.C_J) | c_jal] = DIRECT
    role[is_one_of(op.JALR) | c_jr_or_jalr] = INDIRECT
    role[is_one_of(op.LUI, op.AUIPC) | (is_one_of(op.C_LUI) & (rd != op.SP))] = _UPPER
    role[op.C_UNIMP] = STOP
    return table
