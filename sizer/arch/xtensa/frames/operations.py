"""What one Xtensa instruction computes or stores. Its fields have the manual's names."""

from sizer.arch.frames import OTHER, Operation, Operator, Store
from sizer.arch.listing import signed
from sizer.arch.xtensa.opcodes import CALLXN, J
from sizer.model.arrays import Ints

SP = 1

# op0, the lowest four bits.
QRST, L32R, LSAI, LSCI, MAC16, CALLN, SI, B, L32I_N, S32I_N, ADD_N, ADDI_N, ST2, ST3 = range(14)
L32I, S32I, MOVI, ADDI, ADDMI = 2, 6, 10, 12, 13  # r, under LSAI
_L32E, _OR, _ADD, _SUB = 0x09, 0x20, 0x80, 0xC0  # op2 and op1, under QRST
_STORES = (4, 5, S32I, 14, 15)  # r, under LSAI
_SCALED_ADDS = (0x90, 0xA0, 0xB0)


class Operations:
    def __init__(self, word: Ints, address: Ints) -> None:
        self._word, self._address = word.data, address.data

    def operation(self, row: int, register: int) -> Operation:
        word = self._word[row]
        op0, t, s, r, byte = word & 15, word >> 4 & 15, word >> 8 & 15, word >> 12 & 15, word >> 16
        if op0 == L32R:
            literal = (self._address[row] + 3 & ~3) + ((word >> 8) - 0x10000) * 4
            return Operation(Operator.LITERAL, constant=literal)
        if op0 == L32I_N or (op0 == LSAI and r == L32I):
            return Operation(Operator.LOAD, s, constant=4 * (r if op0 == L32I_N else byte))
        if op0 == QRST and byte == _L32E:
            return Operation(Operator.LOAD, s, constant=4 * r - 64)
        if op0 == LSAI and r == MOVI:
            return Operation(Operator.NUMBER, constant=signed(s << 8 | byte, 12))
        if op0 == LSAI and r in (ADDI, ADDMI):
            return Operation(Operator.ADD, s, constant=signed(byte, 8) << 8 * (r == ADDMI))
        if op0 == ADDI_N:
            return Operation(Operator.ADD, s, constant=t or -1)
        if op0 == ST2:
            number = (t & 7) << 4 | r
            return Operation(Operator.NUMBER, constant=number - 128 if number >= 96 else number)
        if op0 == ST3 or word & 0xFFF00F == 0x001000 or (op0 == QRST and byte == _OR and s == t):
            return Operation(Operator.ADD, s)  # mov.n, movsp and mov
        if op0 == ADD_N or (op0 == QRST and byte in (_ADD, _SUB)):
            is_sub = op0 == QRST and byte == _SUB
            return Operation(Operator.DIFFERENCE if is_sub else Operator.SUM, s, t)
        if op0 == QRST and byte in _SCALED_ADDS:
            return Operation(Operator.INDEX, t)
        if op0 == QRST and byte & 0xEF == 0x01:  # slli
            return Operation(Operator.SHIFT, s, constant=32 - (byte & 16 | t))
        return OTHER

    def destination(self, row: int) -> Operation:
        return Operation(Operator.ADD, self._word[row] >> 8 & 15)

    def stored(self, row: int) -> list[Store]:
        word = self._word[row]
        words = word >> 12 & 15 if word & 15 == S32I_N else word >> 16
        return [Store(word >> 4 & 15, word >> 8 & 15, 4 * words)]

    def may_read(self, row: int, register: int) -> bool:
        word = self._word[row]
        op0, t, s, r = word & 15, word >> 4 & 15, word >> 8 & 15, word >> 12 & 15
        is_movi = (op0 == LSAI and r == MOVI) or (op0 == ST2 and t < 8)
        if op0 in (L32R, CALLN) or is_movi or J.fits(word):
            return False
        has_t = op0 in (QRST, B, S32I_N, ADD_N) or (op0 == LSAI and r in _STORES)
        return register == s or (register == t and has_t and not CALLXN.fits(word))

    def window(self, row: int) -> int:
        word = self._word[row]
        is_call = word & 15 == CALLN or CALLXN.fits(word)
        return 4 * (word >> 4 & 3) if is_call else 0
