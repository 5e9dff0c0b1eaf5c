"""The Thumb encodings that hold an address, by the names of the Armv7-M reference manual.

A 32-bit instruction is read as it lies in memory, so its first halfword is the lower one.
"""

from sizer.arch.encoding import Encoding, address_bits_of
from sizer.model.arrays import Ints

FIRST_WIDE = 0xE800  # a halfword from here on starts a 32-bit instruction
SP, LR, PC = 13, 14, 15


def _wide(mask: tuple[int, int], bits: tuple[int, int], address: tuple[int, int]) -> Encoding:
    """Each argument is the first halfword and the second, as the manual prints them."""
    return Encoding(*(first | second << 16 for first, second in (mask, bits, address)))


LDR_LITERAL = Encoding(0xF800, 0x4800, 0x00FF)
ADR = Encoding(0xF800, 0xA000, 0x00FF)
B = Encoding(0xF800, 0xE000, 0x07FF)
B_COND = Encoding(0xF000, 0xD000, 0x00FF)  # but for UDF_OR_SVC
UDF_OR_SVC = Encoding(0xFE00, 0xDE00)
CBZ_OR_CBNZ = Encoding(0xF500, 0xB100, 0x02F8)
BX = Encoding(0xFF87, 0x4700)
BLX_REGISTER = Encoding(0xFF87, 0x4780)
ADD_PC = Encoding(0xFF87, 0x4487)
MOV_PC = Encoding(0xFF87, 0x4687)

BL = _wide((0xF800, 0xD000), (0xF000, 0xD000), (0x07FF, 0x2FFF))
BLX = _wide((0xF800, 0xD000), (0xF000, 0xC000), (0x07FF, 0x2FFF))
B_W = _wide((0xF800, 0xD000), (0xF000, 0x9000), (0x07FF, 0x2FFF))
B_COND_W = _wide((0xF800, 0xD000), (0xF000, 0x8000), (0x043F, 0x2FFF))  # but for MISC_CONTROL
MISC_CONTROL = _wide((0xFB80, 0xD000), (0xF380, 0x8000), (0, 0))
LDR_LITERAL_W = _wide((0xFF7F, 0), (0xF85F, 0), (0x0080, 0x0FFF))
LDRD_LITERAL = _wide((0xFF7F, 0), (0xE95F, 0), (0x0080, 0x00FF))
VLDR_LITERAL = _wide((0xFF3F, 0x0E00), (0xED1F, 0x0A00), (0x0080, 0x00FF))
ADR_AFTER = _wide((0xFBFF, 0x8000), (0xF20F, 0), (0x04A0, 0x70FF))
ADR_BEFORE = _wide((0xFBFF, 0x8000), (0xF2AF, 0), (0x04A0, 0x70FF))
MOVW = _wide((0xFBF0, 0x8000), (0xF240, 0), (0x040F, 0x70FF))
MOVT = _wide((0xFBF0, 0x8000), (0xF2C0, 0), (0x040F, 0x70FF))
TBB_OR_TBH = _wide((0xFFF0, 0xFFE0), (0xE8D0, 0xF000), (0, 0))
LDR_PC_REGISTER = _wide((0xFFF0, 0xFFC0), (0xF850, 0xF000), (0, 0))

TRANSFERS = (B, B_COND, CBZ_OR_CBNZ, BL, BLX, B_W, B_COND_W)
# An exception comes before the encoding that it is cut out of.
_WITH_ADDRESS = (
    UDF_OR_SVC, MISC_CONTROL, LDR_LITERAL, ADR, *TRANSFERS, LDR_LITERAL_W,
    LDRD_LITERAL, VLDR_LITERAL, ADR_AFTER, ADR_BEFORE, MOVW, MOVT,
)  # fmt: skip


def address_bits(word: Ints) -> Ints:
    return address_bits_of(word, _WITH_ADDRESS)
