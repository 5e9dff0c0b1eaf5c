"""What one Thumb instruction computes or stores. `first` and `second` are its halfwords."""

from sizer.arch.frames import OTHER, Operation, Operator, Store
from sizer.arch.scan import halfwords
from sizer.arch.thumb.frames.registers import listed, narrow_reads, wide_reads
from sizer.arch.thumb.opcodes import FIRST_WIDE, PC, SP
from sizer.model.arrays import Ints
from sizer.model.contents import Contents

_AND, _BIC, _ORR, _ORN, _ADD, _SUB = 0, 1, 2, 3, 8, 13  # of a 32-bit data-processing instruction


class Operations:
    def __init__(self, contents: Contents, site: Ints) -> None:
        self._half, self._site = halfwords(contents).data, site.data
        self._address = contents.address_at(site).data

    def operation(self, row: int, register: int) -> Operation:
        first, second = self._halves(row)
        literals = self._address[row] + 4 & ~3
        if first < FIRST_WIDE:
            return _narrow(first, register, literals)
        if first & 0xFE00 in (0xE800, 0xF800):
            return _wide_load(first, second, register, literals)
        if first & 0xFE00 == 0xEA00:
            return _with_register(first, second)
        is_immediate = first & 0xF800 == 0xF000 and second < 0x8000
        return _with_immediate(first, second, literals) if is_immediate else OTHER

    def destination(self, row: int) -> Operation:
        first, _ = self._halves(row)
        if first & 0xFF00 == 0x4700:  # bx and blx
            return Operation(Operator.ADD, first >> 3 & 15)
        return self.operation(row, PC)

    def stored(self, row: int) -> list[Store]:
        first, second = self._halves(row)
        base, register = first & 15, second >> 12
        if first & 0xF800 == 0x9000:
            return [Store(first >> 8 & 7, SP, (first & 0xFF) * 4)]
        if first & 0xF800 == 0x6000:
            return [Store(first & 7, first >> 3 & 7, (first >> 6 & 31) * 4)]
        if first & 0xFF70 == 0xF840 and (offset := _single_offset(first, second)) is not None:
            return [Store(register, base, offset)]
        if first & 0xFF50 == 0xE940:  # strd
            offset = _dual_offset(first, second)
            return [Store(register, base, offset), Store(second >> 8 & 15, base, offset + 4)]
        if first & 0xFFD0 == 0xE880:  # stm
            return [Store(each, base, 4 * n) for n, each in enumerate(listed(second))]
        return []

    def may_read(self, row: int, register: int) -> bool:
        first, second = self._halves(row)
        return register in (
            narrow_reads(first) if first < FIRST_WIDE else wide_reads(first, second)
        )

    def _halves(self, row: int) -> tuple[int, int]:
        index = self._site[row] // 2
        return self._half[index], self._half[index + 1]


def expanded(twelve_bits: int) -> int:
    """The constant of a 32-bit data-processing instruction."""
    byte = twelve_bits & 0xFF
    if twelve_bits < 0x400:
        return byte * (1, 0x00010001, 0x01000100, 0x01010101)[twelve_bits >> 8]
    return (byte | 0x80) << 32 - (twelve_bits >> 7)


def _added(register: int, constant: int) -> Operation:
    return Operation(Operator.ADD, register, constant=constant)


def _number(constant: int) -> Operation:
    return Operation(Operator.NUMBER, constant=constant)


def _loaded(base: int, offset: int, literals: int) -> Operation:
    if base == PC:
        return Operation(Operator.LITERAL, constant=literals + offset)
    return Operation(Operator.LOAD, base, constant=offset)


def _narrow(op: int, register: int, literals: int) -> Operation:
    group, source, third, byte = op >> 11, op >> 3 & 7, op >> 6 & 7, op & 0xFF
    match group:
        case 0b00000 if op < 0x40:  # movs
            return _added(source, 0)
        case 0b00000 | 0b00001:  # lsls and lsrs
            amount = op >> 6 & 31
            return Operation(Operator.SHIFT, source, constant=-(amount or 32) if group else amount)
        case 0b00011 if op & 0x400:
            return _added(source, -third if op & 0x200 else third)
        case 0b00011:
            return Operation(Operator.DIFFERENCE if op & 0x200 else Operator.SUM, source, third)
        case 0b00100:
            return _number(byte)
        case 0b00110 | 0b00111:
            return _added(register, -byte if group & 1 else byte)
        case 0b01000 if op & 0xFF00 == 0x4600 and op >> 3 & 15 != PC:
            return _added(op >> 3 & 15, 0)
        case 0b01000 if op & 0xFF00 == 0x4400 and PC not in (register, op >> 3 & 15):
            return Operation(Operator.SUM, register, op >> 3 & 15)
        case 0b01000 if op & 0xFFC0 == 0x4240:
            return Operation(Operator.NEGATE, source)
        case 0b01001:
            return _loaded(PC, byte * 4, literals)
        case 0b01011 if op & 0x600 == 0:
            return Operation(Operator.LOAD_INDEXED, source, third)
        case 0b01101:
            return _loaded(source, (op >> 6 & 31) * 4, literals)
        case 0b10011:
            return _loaded(SP, byte * 4, literals)
        case 0b10100:
            return _number(literals + byte * 4)
        case 0b10101:
            return _added(SP, byte * 4)
        case 0b10111 if op & 0x600 == 0x400:
            return Operation(Operator.POP)
        case 0b11001 if byte >> register & 1:  # ldm
            return _loaded(op >> 8 & 7, 4 * listed(byte).index(register), literals)
    return OTHER


def _single_offset(first: int, second: int) -> int | None:
    """Where a 32-bit ldr or str goes, from its base. None if a register gives that."""
    if first & 0x80:
        return second & 0xFFF
    if first & 15 == PC:
        return -(second & 0xFFF)
    if not second & 0x800:
        return None
    offset = second & 0xFF if second & 0x200 else -(second & 0xFF)
    return offset if second & 0x400 else 0


def _dual_offset(first: int, second: int) -> int:
    return (second & 0xFF) * (4 if first & 0x80 else -4) if first & 0x100 else 0


def _wide_load(first: int, second: int, register: int, literals: int) -> Operation:
    base, loaded = first & 15, second >> 12
    if first & 0xFF70 == 0xF850 and register == loaded:
        if base == SP and first & 0x80 == 0 and second & 0xF00 == 0xB00:
            return Operation(Operator.POP)
        offset = _single_offset(first, second)
        if offset is None:
            return Operation(Operator.LOAD_INDEXED, base, second & 15)
        return _loaded(base, offset, literals)
    if first & 0xFE50 == 0xE850 and first & 0x120 and register in (loaded, second >> 8 & 15):
        return _loaded(base, _dual_offset(first, second) + 4 * (register != loaded), literals)
    if first & 0xFFD0 == 0xE890 and second >> register & 1:  # ldm
        if base == SP and first & 0x20:
            return Operation(Operator.POP)
        return _loaded(base, 4 * listed(second).index(register), literals)
    return OTHER


def _with_register(first: int, second: int) -> Operation:
    code, source, other = first >> 5 & 15, first & 15, second & 15
    amount, shift = second >> 10 & 28 | second >> 6 & 3, second >> 4 & 3
    if code == _ORR and source == PC and amount == shift == 0:  # mov.w
        return _added(other, 0)
    if code == _ORR and source == PC and shift <= 1 and amount:
        return Operation(Operator.SHIFT, other, constant=-amount if shift else amount)
    if code in (_ADD, _SUB) and amount == shift == 0:
        return Operation(Operator.SUM if code == _ADD else Operator.DIFFERENCE, source, other)
    if code in (_ADD, _SUB):
        return Operation(Operator.INDEX, source)
    return OTHER


def _with_immediate(first: int, second: int, literals: int) -> Operation:
    source = first & 15
    twelve_bits = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 0xFF
    if first & 0x200:
        return _with_plain_immediate(first, second, twelve_bits, literals)
    code, constant = first >> 5 & 15, expanded(twelve_bits)
    if code in (_ADD, _SUB):
        return _added(source, constant if code == _ADD else -constant)
    if code in (_ORR, _ORN) and source == PC:
        return _number(constant if code == _ORR else ~constant)
    if code in (_AND, _BIC):
        return Operation(Operator.MASK, source, constant=constant if code == _AND else ~constant)
    return OTHER


def _with_plain_immediate(first: int, second: int, twelve_bits: int, literals: int) -> Operation:
    source, register, kind = first & 15, second >> 8 & 15, first & 0x1F0
    if kind in (0x000, 0x0A0):  # addw and subw
        offset = -twelve_bits if kind else twelve_bits
        return _number(literals + offset) if source == PC else _added(source, offset)
    if kind == 0x040:
        return _number(source << 12 | twelve_bits)
    if kind == 0x0C0:
        return Operation(Operator.TOP_HALF, register, constant=source << 12 | twelve_bits)
    if kind == 0x160 and source == PC and second & 0x70C0 == 0:  # bfc of the lowest bits
        return Operation(Operator.MASK, register, constant=-2 << (second & 31))
    return OTHER
