"""RISC-V opcodes, registers and immediates, by the names of the specification."""

import numpy as np

from sizer.model.arrays import Flags, Ints

# Major opcodes: the lowest seven bits of a 32-bit instruction.
OPCODE = 0x7F
LOAD, LOAD_FP, MISC_MEM, OP_IMM, AUIPC, OP_IMM_32 = 0x03, 0x07, 0x0F, 0x13, 0x17, 0x1B
STORE, STORE_FP, AMO, OP, LUI, OP_32, OP_FP = 0x23, 0x27, 0x2F, 0x33, 0x37, 0x3B, 0x53
BRANCH, JALR, JAL, SYSTEM = 0x63, 0x67, 0x6F, 0x73

# Compressed instructions: funct3 in the highest three bits, and the quadrant in the lowest two.
C_OPCODE = 0xE003
C_ADDI4SPN, C_LW, C_SW = 0x0000, 0x4000, 0xC000
C_ADDI, C_JAL, C_LI, C_LUI, C_MISC_ALU = 0x0001, 0x2001, 0x4001, 0x6001, 0x8001
C_J, C_BEQZ, C_BNEZ = 0xA001, 0xC001, 0xE001
C_SLLI, C_LWSP, C_JR_MV_ADD, C_SWSP = 0x0002, 0x4002, 0x8002, 0xC002

NOP, C_NOP, UNIMP, C_UNIMP = 0x00000013, 0x0001, 0xC0001073, 0x0000
EBREAK, C_EBREAK, MRET, SRET = 0x00100073, 0x9002, 0x30200073, 0x10200073

ZERO, RA, SP, GP, T0, T1 = 0, 1, 2, 3, 5, 6
CALLEE_SAVED = frozenset({8, 9, *range(18, 28)})

# The bits that each format gives to its immediate.
_I_TYPE, _S_TYPE, _U_TYPE = 0xFFF00000, 0xFE000F80, 0xFFFFF000
_CI, _CL, _CB, _CJ = 0x107C, 0x1C60, 0x1C7C, 0x1FFC
_IMMEDIATES = {
    _U_TYPE: (LUI, AUIPC, JAL),
    _S_TYPE: (STORE, STORE_FP, BRANCH),
    _I_TYPE: (LOAD, LOAD_FP, OP_IMM, OP_IMM_32, JALR),
    _CI: (C_LUI, C_ADDI),
    _CL: (C_LW, C_SW),
    _CB: (C_BEQZ, C_BNEZ),
    _CJ: (C_J, C_JAL),
}


def is_wide(word: Ints) -> Flags:
    wide: Flags = word & 3 == 3
    return wide


def opcode_of(word: Ints) -> Ints:
    """The major opcode, or the compressed one. No number stands for both."""
    return word & np.where(is_wide(word), OPCODE, C_OPCODE)


def adds_offset(word: Ints) -> Flags:
    """The 32-bit instructions that add an immediate to a base: loads, stores, jalr and addi."""
    opcode, funct3 = word & OPCODE, word >> 12 & 7
    is_addi = np.isin(opcode, (OP_IMM, OP_IMM_32)) & (funct3 == 0)
    found: Flags = np.isin(opcode, (LOAD, LOAD_FP, STORE, STORE_FP, JALR)) | is_addi
    return found


def address_bits(word: Ints) -> Ints:
    by_opcode = np.zeros(C_OPCODE + 1, np.int64)
    for bits, opcodes in _IMMEDIATES.items():
        by_opcode[list(opcodes)] = bits
    return by_opcode[opcode_of(word)]
