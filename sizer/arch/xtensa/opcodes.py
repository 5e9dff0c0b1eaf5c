"""Little-endian Xtensa encodings, by the names of the instruction set's reference manual."""

from functools import lru_cache

import numpy as np

from sizer.arch.encoding import Encoding, address_bits_of
from sizer.arch.listing import signed
from sizer.model.arrays import Ints, ints, sign_extend

L32R = Encoding(0xF, 0x1, 0xFFFF00)
CALLN = Encoding(0xF, 0x5, 0xFFFFC0)
J = Encoding(0x3F, 0x06, 0xFFFFC0)
BZ = Encoding(0x3F, 0x16, 0xFFF000)  # beqz, bnez, bltz and bgez
BZ_N = Encoding(0x8F, 0x8C, 0x00F030)  # beqz.n and bnez.n
ENTRY = Encoding(0xFF, 0x36)
LOOP = Encoding(0x80FF, 0x8076, 0xFF0000)  # loop, loopnez and loopgtz
BI = Encoding(0x2F, 0x26, 0xFF0000)  # compares with a constant; but for ENTRY and LOOP
B = Encoding(0xF, 0x7, 0xFF0000)  # compares two registers, or tests a bit

CALLXN = Encoding(0xFFF0CF, 0x0000C0)
JX = Encoding(0xFFF0FF, 0x0000A0)
RET = Encoding(0xFFFFFF, 0x000080)
RETW = Encoding(0xFFFFFF, 0x000090)
RET_N = Encoding(0xFFFF, 0xF00D)
RETW_N = Encoding(0xFFFF, 0xF01D)
RFE_OR_RFI = Encoding(0xFFF0EF, 0x003000)  # returns from an exception or an interrupt
RFWO_OR_RFWU = Encoding(0xFFFEFF, 0x003400)  # returns from a window's overflow or underflow
ILL = Encoding(0xFFFFFF, 0x000000)
ILL_N = Encoding(0xFFFF, 0xF06D)
NOP = Encoding(0xFFFFFF, 0x0020F0)
NOP_N = Encoding(0xFFFF, 0xF03D)
MEMW = Encoding(0xFFFFFF, 0x0020C0)

BRANCHES = (J, BZ, BZ_N, BI, B)
RETURNS = (RET, RETW, RET_N, RETW_N, RFE_OR_RFI, RFWO_OR_RFWU)
NO_WAY_ON = (J, JX, ILL, *RETURNS)

# The bits that tell instructions of one format apart, and those instructions.
RRI8 = 0x00F00F
L8UI, L16UI, L32I, S8I, S16I, S32I = 0x0002, 0x1002, 0x2002, 0x4002, 0x5002, 0x6002
L16SI, MOVI, ADDI, ADDMI = 0x9002, 0xA002, 0xC002, 0xD002
RRR = 0xFF000F
OR, ADD, ADDX2, ADDX4, ADDX8, SUB = 0x200000, 0x800000, 0x900000, 0xA00000, 0xB00000, 0xC00000
OR_A1_A1_A1 = OR | 0x1110
L32I_N, S32I_N, ADD_N, ADDI_N, MOVI_N_OR_BZ_N = range(0x8, 0xD)  # their op0
MOV_N = Encoding(0xF00F, 0x000D)

# By an instruction's first byte. Those with op0 from 8 to 13 are narrow.
WIDTHS = bytes(2 if 8 <= byte & 0xF <= 13 else 3 for byte in range(256))

# An exception comes before the encoding that it is cut out of.
_WITH_ADDRESS = (ENTRY, LOOP, L32R, CALLN, J, BZ, BZ_N, BI, B)


def address_bits(word: Ints) -> Ints:
    return address_bits_of(word, _WITH_ADDRESS)


def targets(word: Ints, here: Ints) -> Ints:
    """Where each l32r loads from, or each call or branch leads."""
    # The offset of an l32r is always negative.
    literal = ((here + 3) & ~3) + ((word >> 8) - 0x10000) * 4
    callee = (here & ~3) + 4 + sign_extend(word >> 6, 18) * 4
    target = np.where(L32R.matches(word), literal, callee)
    branches = np.flatnonzero(~L32R.matches(word) & ~CALLN.matches(word))
    distances = ints(exits_of(each)[0] or 0 for each in word[branches].tolist())
    target[branches] = here[branches] + distances
    return target


@lru_cache(maxsize=1 << 16)
def exits_of(word: int) -> tuple[int | None, bool]:
    """How far it may branch, if at all, and whether control can reach the next instruction."""
    goes_on = not any(each.fits(word) for each in NO_WAY_ON)
    if ENTRY.fits(word) or not any(each.fits(word) for each in BRANCHES):
        return None, goes_on
    if J.fits(word):
        offset = signed(word >> 6, 18)
    elif BZ.fits(word):
        offset = signed(word >> 12, 12)
    elif BZ_N.fits(word):
        offset = word & 0x30 | word >> 12
    else:
        offset = word >> 16 if LOOP.fits(word) else signed(word >> 16, 8)
    return 4 + offset, goes_on


def widened(word: int) -> int:
    """The three-byte instruction that does what this narrow one does. A branch loses its offset."""
    op0, t, s, r = word & 0xF, word >> 4 & 0xF, word >> 8 & 0xF, word >> 12
    if op0 in (L32I_N, S32I_N):
        return (L32I if op0 == L32I_N else S32I) | r << 16 | s << 8 | t << 4
    if op0 == ADD_N:
        return ADD | r << 12 | s << 8 | t << 4
    if op0 == ADDI_N:
        return ADDI | (t or 0xFF) << 16 | s << 8 | r << 4  # an immediate of 0 stands for -1
    if BZ_N.fits(word):
        return BZ.bits | s << 8 | word & 0x40  # that bit tells bnez from beqz
    if op0 == MOVI_N_OR_BZ_N:
        value = t << 4 | r
        value = value - 128 & 0xFFF if value >= 96 else value  # it ranges from -32 to 95
        return MOVI | (value & 0xFF) << 16 | value & 0xF00 | s << 4
    if MOV_N.fits(word):
        return OR | t << 12 | s << 8 | s << 4
    return {RET_N.bits: RET.bits, RETW_N.bits: RETW.bits, NOP_N.bits: NOP.bits}.get(word, word)


def may_write_t(word: int) -> bool:
    """Arithmetic writes register r. Instructions for special registers, and others, write t."""
    op0, op1, op2 = word & 0xF, word >> 16 & 0xF, word >> 20
    return op0 != 0 or op1 > 5 or (op1, op2) in ((0, 0), (0, 4), (1, 6), (3, 0))
