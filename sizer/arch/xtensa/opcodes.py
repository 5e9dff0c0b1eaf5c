"""Little-endian Xtensa encodings, by the names of the instruction set's reference manual."""

import numpy as np

from sizer.arch.encoding import Encoding, address_bits_of
from sizer.model.arrays import Ints, sign_extend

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
ILL = Encoding(0xFFFFFF, 0x000000)
ILL_N = Encoding(0xFFFF, 0xF06D)

# By an instruction's first byte. Those with op0 from 8 to 13 are narrow.
WIDTHS = bytes(2 if 8 <= byte & 0xF <= 13 else 3 for byte in range(256))

# An exception comes before the encoding that it is cut out of.
_WITH_ADDRESS = (ENTRY, LOOP, L32R, CALLN, J, BZ, BZ_N, BI, B)


def address_bits(word: Ints) -> Ints:
    return address_bits_of(word, _WITH_ADDRESS)


def targets(word: Ints, here: Ints) -> Ints:
    """Where each instruction that has address bits leads, or loads from."""
    after = here + 4
    choices = (
        # The offset of an l32r is always negative.
        (L32R, ((here + 3) & ~3) + ((word >> 8) - 0x10000) * 4),
        (CALLN, (after & ~3) + sign_extend(word >> 6, 18) * 4),
        (J, after + sign_extend(word >> 6, 18)),
        (BZ, after + sign_extend(word >> 12, 12)),
        (BZ_N, after + (word & 0x30 | word >> 12 & 0xF)),
        (LOOP, after + (word >> 16)),
    )
    found: Ints = np.select(
        [encoding.matches(word) for encoding, _ in choices],
        [target for _, target in choices],
        after + sign_extend(word >> 16, 8),
    )
    return found
