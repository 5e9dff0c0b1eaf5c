"""Decode all RISC-V instructions at once, as far as following addresses needs.

The first halfword of an instruction holds its opcode and destination, so most facts come from
tables of all 65,536 halfwords.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sizer.arch.scan import Program, halfwords, instruction_starts
from sizer.model.arrays import Ints, sign_extend
from sizer.model.contents import Contents

Bytes = NDArray[np.uint8]

LOAD, LOAD_FP, OP_IMM, AUIPC, OP_IMM_32, STORE, STORE_FP = 0x03, 0x07, 0x13, 0x17, 0x1B, 0x23, 0x27
LUI, BRANCH, JALR, JAL = 0x37, 0x63, 0x67, 0x6F
_WRITING = (LOAD, OP_IMM, AUIPC, OP_IMM_32, 0x2F, 0x33, LUI, 0x3B, JALR, JAL, 0x73)

# How an instruction passes control on.
STRAIGHT, CONDITIONAL, DIRECT, INDIRECT, STOP = range(5)
_UPPER = 8


@dataclass(frozen=True)
class Code:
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
        value = np.where(word & 3 == 3, sign_extend(word & 0xFFFFF000, 32), compressed)
        here = self.contents.address_at(self.site[index])
        return np.where(word & 0x7F == AUIPC, here + value, value) & self.address_mask

    def offsets(self, index: Ints) -> Ints:
        word = self.word(index)
        stored = np.isin(word & 0x7F, (STORE, STORE_FP))
        offset = sign_extend(np.where(stored, _bits(word, (25, 7, 5), (7, 5, 0)), word >> 20), 12)
        short = np.flatnonzero(word & 3 != 3)
        word = word[short]
        addi = sign_extend(_bits(word, (12, 1, 5), (2, 5, 0)), 6)
        access = _bits(word, (10, 3, 3), (6, 1, 2), (5, 1, 6))
        offset[short] = np.where(word & 3 == 1, addi, access)
        return offset

    def jump_targets(self, index: Ints) -> Ints:
        word, offset = self.word(index), np.zeros(len(index), np.int64)
        wide, always = word & 3 == 3, self.role[index] == DIRECT
        for rows, width, fields in (
            (wide & always, 21, ((31, 1, 20), (21, 10, 1), (20, 1, 11), (12, 8, 12))),
            (wide & ~always, 13, ((31, 1, 12), (25, 6, 5), (8, 4, 1), (7, 1, 11))),
            (~wide & ~always, 9, ((12, 1, 8), (10, 2, 3), (5, 2, 6), (3, 2, 1), (2, 1, 5))),
            (~wide & always, 12, _COMPRESSED_JUMP),
        ):
            offset[rows] = sign_extend(_bits(word[rows], *fields), width)
        return self.contents.address_at(self.site[index]) + offset


_COMPRESSED_JUMP = (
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
    writes, base, role = (table[low] for table in _tables(contents.word_size == 4))
    # The base of a 32-bit instruction straddles its halfwords; the table has its lowest bit.
    base = (base | (high.astype(np.uint8) << 1 & 30) * (base >> 7)) & 31
    index *= 2
    return Code(contents, index, low, high, writes, base, role, wide.view(np.uint8) * 2 + 2)


def _tables(rv32: bool) -> Bytes:
    op = np.arange(1 << 16, dtype=np.uint16)
    major, rd, rs2 = op & 0x7F, op >> 7 & 31, op >> 2 & 31
    # Compressed instructions, by quadrant and funct3. Most name only x8 to x15.
    group, small_base, small_rd = (op & 3) << 3 | op >> 13, 8 + (rd & 7), 8 + (rs2 & 7)

    def wide(*majors: int) -> NDArray[np.bool_]:
        return np.isin(np.arange(128), majors).take(major)

    def short(*groups: int) -> NDArray[np.bool_]:
        return np.isin(np.arange(32), groups).take(group)

    c_jal = short(0o11) & rv32
    c_jump_register = short(0o24) & (rs2 == 0) & (rd != 0)
    writes, base, role = table = np.zeros((3, 1 << 16), np.uint8)
    for rows, register in (
        (wide(*_WRITING) | short(0o10, 0o11, 0o12, 0o13, 0o20, 0o22, 0o24), rd),
        (short(0o00, 0o02), small_rd),
        (short(0o14), small_base),
        (c_jump_register, op >> 12 & 1),
        (c_jal, op * 0 + 1),
    ):
        np.copyto(writes, register, "unsafe", rows)
    adds = wide(LOAD, LOAD_FP, STORE, STORE_FP, JALR) | (
        wide(OP_IMM, OP_IMM_32) & (op >> 12 & 7 == 0)
    )
    for rows, register in (
        (adds, 0x80 | op >> 15),
        (short(0o02, 0o06), small_base),
        (short(0o10), rd),
    ):
        np.copyto(base, register, "unsafe", rows)
    role[wide(BRANCH) | short(0o16, 0o17)] = CONDITIONAL
    role[wide(JAL) | short(0o15) | c_jal] = DIRECT
    role[wide(JALR) | c_jump_register] = INDIRECT
    role[wide(LUI, AUIPC) | (short(0o13) & (rd != 2))] = _UPPER
    role[0] = STOP  # unimp
    return table
