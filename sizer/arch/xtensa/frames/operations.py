"""What one Xtensa instruction computes or stores. Its fields have the manual's names."""

from sizer.arch.encoding import Encoding
from sizer.arch.frames import OTHER, Operation, Operator, Store
from sizer.arch.listing import signed
from sizer.arch.xtensa import opcodes as op
from sizer.model.arrays import Ints

SP = 1
MOVSP = Encoding(0xFFF00F, 0x001000)
L32E = Encoding(0xFF000F, 0x090000)
_SLLI = Encoding(0xEF000F, 0x010000)
_READ_ONLY_S = (op.L8UI, op.L16UI, op.L16SI, op.L32I, op.ADDI, op.ADDMI)


class Operations:
    """`word` has each instruction in its three-byte form, and `target` each l32r's literal."""

    def __init__(self, word: Ints, target: Ints) -> None:
        self._word, self._target = word.data, target.data

    def operation(self, row: int, register: int) -> Operation:
        word = self._word[row]
        t, s, r, byte = word >> 4 & 15, word >> 8 & 15, word >> 12 & 15, word >> 16
        with_byte, with_registers = word & op.RRI8, word & op.RRR
        if op.L32R.fits(word):
            return Operation(Operator.LITERAL, constant=self._target[row])
        if with_byte == op.L32I or L32E.fits(word):
            return Operation(Operator.LOAD, s, constant=4 * (r - 16 if L32E.fits(word) else byte))
        if with_byte == op.MOVI:
            return Operation(Operator.NUMBER, constant=signed(s << 8 | byte, 12))
        if with_byte in (op.ADDI, op.ADDMI):
            scale = 256 if with_byte == op.ADDMI else 1
            return Operation(Operator.ADD, s, constant=signed(byte, 8) * scale)
        if MOVSP.fits(word) or (with_registers == op.OR and s == t):
            return Operation(Operator.ADD, s)
        if with_registers in (op.ADD, op.SUB):
            return Operation(
                Operator.SUM if with_registers == op.ADD else Operator.DIFFERENCE, s, t
            )
        if with_registers in (op.ADDX2, op.ADDX4, op.ADDX8):
            return Operation(Operator.INDEX, t)
        if _SLLI.fits(word):
            return Operation(Operator.SHIFT, s, constant=32 - (byte & 16 | t))
        return OTHER

    def destination(self, row: int) -> Operation:
        return Operation(Operator.ADD, self._word[row] >> 8 & 15)

    def stored(self, row: int) -> list[Store]:
        word = self._word[row]
        return [Store(word >> 4 & 15, word >> 8 & 15, 4 * (word >> 16))]

    def may_read(self, row: int, register: int) -> bool:
        word = self._word[row]
        if word & op.RRI8 == op.MOVI or any(each.fits(word) for each in (op.L32R, op.CALLN, op.J)):
            return False
        has_only_s = word & op.RRI8 in _READ_ONLY_S or any(
            each.fits(word) for each in (op.CALLXN, op.BZ, op.BI)
        )
        return register == word >> 8 & 15 or (register == word >> 4 & 15 and not has_only_s)

    def window(self, row: int) -> int:
        word = self._word[row]
        return 4 * (word >> 4 & 3) if op.CALLN.fits(word) or op.CALLXN.fits(word) else 0
