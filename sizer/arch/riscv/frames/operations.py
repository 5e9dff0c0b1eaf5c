"""What one RISC-V instruction computes or stores."""

from bisect import bisect_right
from collections.abc import Container

from sizer.arch.frames import OTHER, Operation, Operator, Store
from sizer.arch.listing import signed
from sizer.arch.riscv.decode import Code
from sizer.arch.riscv.opcodes import (
    AUIPC,
    C_ADDI,
    C_ADDI4SPN,
    C_BEQZ,
    C_BNEZ,
    C_J,
    C_JR_MV_ADD,
    C_LI,
    C_LUI,
    C_LW,
    C_LWSP,
    C_MISC_ALU,
    C_OPCODE,
    C_SLLI,
    C_SW,
    C_SWSP,
    JAL,
    JALR,
    LOAD,
    LUI,
    OP,
    OP_IMM,
    OP_IMM_32,
    SP,
    STORE,
)

S0, A0, A1 = 8, 10, 11
C_LD, C_SD, C_LDSP, C_SDSP = 0x6000, 0xE000, 0x6002, 0xE002  # on RV64


class Operations:
    def __init__(self, code: Code) -> None:
        self._site, self._sections = code.site.data, code.contents.sections
        self._starts: list[int] = code.contents.start.tolist()
        self._low, self._high = code.low.data, code.high.data
        self._is_64 = code.contents.word_size == 8
        self._word_access = 3 if self._is_64 else 2  # funct3 of a load or store of a pointer

    def operation(self, row: int, register: int) -> Operation:
        low = self._low[row]
        return self._wide(row, self._high[row] << 16 | low) if low & 3 == 3 else self._short(low)

    def destination(self, row: int) -> Operation:
        low = self._low[row]
        if low & 0x7F != JALR:
            return Operation(Operator.ADD, low >> 7 & 31)
        word = self._high[row] << 16 | low
        return _added(word >> 15 & 31, signed(word >> 20, 12))

    def stored(self, row: int) -> list[Store]:
        low = self._low[row]
        if low & 3 == 3:
            word = self._high[row] << 16 | low
            offset = signed(word >> 25 << 5 | word >> 7 & 31, 12)
            is_pointer = low & 0x7F == STORE and low >> 12 & 7 == self._word_access
            return [Store(word >> 20 & 31, word >> 15 & 31, offset)] if is_pointer else []
        opcode = low & C_OPCODE
        if opcode == (C_SD if self._is_64 else C_SW):
            return [Store(8 + (low >> 2 & 7), 8 + (low >> 7 & 7), self._short_offset(low))]
        if opcode == (C_SDSP if self._is_64 else C_SWSP):
            field = low >> 7 & 63
            moved = 7 if self._is_64 else 3
            return [Store(low >> 2 & 31, SP, field & ~moved | (field & moved) << 6)]
        return []

    def may_read(self, row: int, register: int) -> bool:
        low = self._low[row]
        if low & 3 != 3:
            return register in _short_reads(low)
        word, major = self._high[row] << 16 | low, low & 0x7F
        if major in (LUI, AUIPC, JAL):
            return False
        has_second = major not in (LOAD, OP_IMM, OP_IMM_32, JALR)
        return register == word >> 15 & 31 or (has_second and register == word >> 20 & 31)

    def _address(self, row: int) -> int:
        section = bisect_right(self._starts, self._site[row]) - 1
        return self._sections[section].address + self._site[row] - self._starts[section]

    def _wide(self, row: int, word: int) -> Operation:
        major, funct3, funct7 = word & 0x7F, word >> 12 & 7, word >> 25
        first, second, constant = word >> 15 & 31, word >> 20 & 31, signed(word >> 20, 12)
        if major == LOAD and funct3 == self._word_access:
            return Operation(Operator.LOAD, first, constant=constant) if first else OTHER
        if major in (OP_IMM, OP_IMM_32) and funct3 == 0:
            return _added(first, constant)
        if major in (LUI, AUIPC):
            upper = signed(word & 0xFFFFF000, 32) + (self._address(row) if major == AUIPC else 0)
            return Operation(Operator.NUMBER, constant=upper)
        if major == OP_IMM and funct3 == 7:
            return Operation(Operator.MASK, first, constant=constant)
        if major == OP_IMM and funct3 in (1, 5) and funct7 == 0:
            return Operation(Operator.SHIFT, first, constant=second if funct3 == 1 else -second)
        if major == OP and funct3 == 0 and funct7 in (0, 0x20) and first and second:
            return Operation(Operator.DIFFERENCE if funct7 else Operator.SUM, first, second)
        if major == OP and funct3 == 0 and funct7 == 0:
            return _added(first or second, 0)
        return OTHER

    def _short(self, low: int) -> Operation:
        opcode, register, second = low & C_OPCODE, low >> 7 & 31, low >> 2 & 31
        small, constant = 8 + (register & 7), signed(low >> 7 & 32 | second, 6)
        if opcode == (C_LD if self._is_64 else C_LW):
            return Operation(Operator.LOAD, small, constant=self._short_offset(low))
        if opcode == (C_LDSP if self._is_64 else C_LWSP):
            moved = 7 if self._is_64 else 3
            offset = low >> 7 & 32 | second & ~moved | (second & moved) << 6
            return Operation(Operator.LOAD, SP, constant=offset)
        if opcode == C_JR_MV_ADD and second:
            is_add = low >> 12 & 1
            return Operation(Operator.SUM, register, second) if is_add else _added(second, 0)
        if opcode in (C_ADDI, C_LI):
            return _added(register if opcode == C_ADDI else 0, constant)
        if opcode == C_LUI:
            return Operation(Operator.NUMBER, constant=constant << 12)
        if opcode == C_ADDI4SPN:
            return _added(SP, low >> 7 & 48 | low >> 1 & 0x3C0 | low >> 4 & 4 | low >> 2 & 8)
        if opcode == C_SLLI:
            return Operation(Operator.SHIFT, register, constant=constant & 63)
        if opcode == C_MISC_ALU and low >> 10 & 3 == 2:
            return Operation(Operator.MASK, small, constant=constant)
        if opcode == C_MISC_ALU and low & 0x1C60 == 0x0C00:
            return Operation(Operator.DIFFERENCE, small, 8 + (second & 7))
        return OTHER

    def _short_offset(self, low: int) -> int:
        rest = low << 1 & 0xC0 if self._is_64 else low >> 4 & 4 | low << 1 & 64
        return low >> 7 & 56 | rest


def _short_reads(low: int) -> Container[int]:
    """The registers that a compressed instruction may read; all of them for a rare one."""
    opcode, first, second = low & C_OPCODE, low >> 7 & 31, low >> 2 & 31
    if opcode in (C_LI, C_J):
        return ()
    if opcode in (C_ADDI, C_SLLI, C_LUI):  # c.addi16sp has the opcode of c.lui
        return (first,)
    if opcode in (C_ADDI4SPN, C_LWSP):
        return (SP,)
    if opcode == C_SWSP:
        return (SP, second)
    if opcode == C_JR_MV_ADD:
        return (first, second)
    if opcode in (C_LW, C_BEQZ, C_BNEZ):
        return (8 + (first & 7),)
    if opcode in (C_SW, C_MISC_ALU):
        return (8 + (first & 7), 8 + (second & 7))
    return range(32)


def _added(register: int, constant: int) -> Operation:
    """Register 0 is always zero."""
    return Operation(Operator.ADD if register else Operator.NUMBER, register, constant=constant)
