"""What one Thumb instruction does with registers. The groups are the Armv7-M manual's."""

from sizer.arch.encoding import Encoding
from sizer.arch.listing import Effect, Flow, Offset
from sizer.arch.thumb import opcodes as op

_CALL = Effect(writes=(0, 1, 2, 3, 12, op.LR), flow=Flow.CALL)

_ADD_OR_SUB = Encoding(0xF800, 0x1800)
_SHIFT = Encoding(0xE000, 0x0000)
_WITH_IMM8 = Encoding(0xE000, 0x2000)  # mov, cmp, add and sub
_CMP_REGISTER = Encoding(0xFFC0, 0x4280)
_DATA_PROCESSING = Encoding(0xFC00, 0x4000)
_HIGH_REGISTERS = Encoding(0xFC00, 0x4400)  # add, cmp and mov
_ACCESS_BY_REGISTER = Encoding(0xF000, 0x5000)
_ACCESS_SIZES = {0x6: 4, 0x7: 1, 0x8: 2}  # by the highest four bits
_POP = Encoding(0xFE00, 0xBC00)
_EXTEND_OR_REVERSE = Encoding(0xF700, 0xB200)
_MISCELLANEOUS = Encoding(0xF000, 0xB000)
_MULTIPLE = Encoding(0xF000, 0xC000)
_UDF, _BKPT = Encoding(0xFF00, 0xDE00), Encoding(0xFF00, 0xBE00)
_BX_LR = 0x4770
_STR_SP = Encoding(0xF800, 0x9000)

_MULTIPLE_W = Encoding(0xFE40, 0xE800)
_DUAL_OR_EXCLUSIVE = Encoding(0xFE40, 0xE840)
_SHIFTED_REGISTER = Encoding(0xFE00, 0xEA00)
_IMMEDIATE = Encoding(0x8000F800, 0xF000)
_SINGLE_ACCESS = Encoding(0xFE00, 0xF800)
_VLDR_OR_VSTR = Encoding(0x0E00FF20, 0x0A00ED00)
_COPROCESSOR = Encoding(0xEC00, 0xEC00)
_UDF_W = Encoding(0xF000FFF0, 0xA000F7F0)
_ADD, _SUB = 0x8, 0xD  # the op field of 32-bit data processing
_ADDW, _SUBW = 0xF200, 0xF2A0


def effect_of(word: int) -> Effect:
    if any(encoding.fits(word) for encoding in (op.BL, op.BLX, op.BLX_REGISTER)):
        return _CALL
    if op.B.fits(word) or op.B_W.fits(word):
        return Effect(flow=Flow.JUMP)
    if any(encoding.fits(word) for encoding in (_UDF, _UDF_W, _BKPT)):
        return Effect(flow=Flow.TRAP)
    if any(encoding.fits(word) for encoding in (op.BX, op.ADD_PC, op.MOV_PC, op.TBB_OR_TBH)):
        return Effect(flow=Flow.RETURN if word == _BX_LR else Flow.INDIRECT)
    if op.UDF_OR_SVC.fits(word) or op.MISC_CONTROL.fits(word):
        return Effect(writes=(word >> 24 & 0xF,) if word >> 24 & 0xF != op.PC else ())
    if any(encoding.fits(word) for encoding in op.TRANSFERS):
        return Effect(flow=Flow.BRANCH)
    effect = _wide(word & 0xFFFF, word >> 16) if word & 0xFFFF >= op.FIRST_WIDE else _narrow(word)
    if op.PC not in effect.writes:
        return effect
    is_pop = _POP.fits(word) or (effect.access is not None and effect.access.register == op.SP)
    return effect._replace(flow=Flow.RETURN if is_pop else Flow.INDIRECT)


def _registers(mask: int) -> tuple[int, ...]:
    return tuple(register for register in range(16) if mask >> register & 1)


def _narrow(word: int) -> Effect:
    rd, rn, rm, upper_rd = word & 7, word >> 3 & 7, word >> 6 & 7, word >> 8 & 7
    loads = bool(word & 0x800)
    if _ADD_OR_SUB.fits(word):
        subtracts, has_immediate = word & 0x200, word & 0x400
        if has_immediate:
            return Effect((rd,), copy=Offset(rn, -rm if subtracts else rm))
        return Effect((rd,), compares=(rn, rm)) if subtracts else Effect((rd,), adds=(rn, rm))
    if _SHIFT.fits(word):
        return Effect((rd,), copy=Offset(rn, 0) if word >> 6 == 0 else None)
    if _WITH_IMM8.fits(word):
        more, less = (Offset(upper_rd, sign * (word & 0xFF)) for sign in (1, -1))
        mov, cmp = Effect((upper_rd,)), Effect()
        return (mov, cmp, mov._replace(copy=more), mov._replace(copy=less))[word >> 11 & 3]
    if _DATA_PROCESSING.fits(word):
        return Effect(compares=(rd, rn)) if _CMP_REGISTER.fits(word) else Effect((rd,))
    if _HIGH_REGISTERS.fits(word):
        rd, rm = word >> 4 & 8 | rd, word >> 3 & 0xF
        add, cmp = Effect((rd,), adds=(rd, rm)), Effect(compares=(rd, rm))
        return (add, cmp, Effect((rd,), copy=Offset(rm, 0)), _CALL)[word >> 8 & 3]
    if _ACCESS_BY_REGISTER.fits(word):
        return Effect((rd,) if word >> 9 & 7 >= 3 else (), indexes=(rn, rm))
    if size := _ACCESS_SIZES.get(word >> 12):
        return Effect((rd,) if loads else (), access=Offset(rn, (word >> 6 & 0x1F) * size))
    if _POP.fits(word):
        return Effect(_registers(word & 0xFF | (word >> 8 & 1) << op.PC))
    if _MISCELLANEOUS.fits(word):
        return Effect((rd,) if _EXTEND_OR_REVERSE.fits(word) else ())
    if _MULTIPLE.fits(word):
        moved = _registers(word & 0xFF)
        advance = Offset(upper_rd, 4 * len(moved))
        return Effect(moved if loads else (), Offset(upper_rd, 0), len(moved), advance=advance)
    return Effect(() if _STR_SP.fits(word) else (upper_rd,))


def _wide(first: int, second: int) -> Effect:
    word = first | second << 16
    rn, rt, rd, rm = first & 0xF, second >> 12, second >> 8 & 0xF, second & 0xF
    loads, writes_back, up = first & 0x10, first & 0x20, 1 if first & 0x80 else -1
    if _MULTIPLE_W.fits(word):
        length = 4 * second.bit_count()
        return Effect(
            _registers(second) if loads else (),
            access=Offset(rn, 0 if up > 0 else -length),
            words=second.bit_count(),
            advance=Offset(rn, up * length) if writes_back else None,
        )
    if _DUAL_OR_EXCLUSIVE.fits(word):
        if not first & 0x120:  # neither indexed nor written back, so it is exclusive
            results = (rt,) if loads else (rd, rm)
            return Effect(tuple(r for r in results if r != op.PC), access=Offset(rn, 0))
        offset = Offset(rn, up * (second & 0xFF) * 4)
        access = offset if first & 0x100 else Offset(rn, 0)
        return Effect((rt, rd) if loads else (), access, 2, advance=offset if writes_back else None)
    if _VLDR_OR_VSTR.fits(word):
        return Effect(access=Offset(rn, up * (second & 0xFF) * 4))
    if _SINGLE_ACCESS.fits(word):
        return _single_access(first, second)
    # The pc as the destination of data processing means that only the flags are set.
    writes, operation = (rd,) if rd != op.PC else (), first >> 5 & 0xF
    if _SHIFTED_REGISTER.fits(word):
        compares, adds = ((rn, rm) if operation == each else () for each in (_SUB, _ADD))
        return Effect(writes, compares=compares, adds=adds if writes else ())
    if _IMMEDIATE.fits(word):
        return Effect(writes, copy=_added_immediate(first, second) if writes else None)
    if _COPROCESSOR.fits(word):
        # Only a move from a float register writes a core register, or two.
        one = (rt,) if first & 0xF10 == 0xE10 and second & 0x10 else ()
        written = (rt, rn) if first & 0xFF0 == 0xC50 else one
        return Effect(tuple(register for register in written if register != op.PC))
    return Effect(tuple(register for register in (rd, rt) if register != op.PC))


def _single_access(first: int, second: int) -> Effect:
    rn, rt = first & 0xF, second >> 12
    is_hint = rt == op.PC and first >> 5 & 3 != 2  # such as pld
    writes = (rt,) if first & 0x10 and not is_hint else ()
    if first & 0x80 or rn == op.PC:
        return Effect(writes, access=Offset(rn, second & 0xFFF))
    if not second & 0x800:
        return Effect(writes, indexes=(rn, second & 0xF))
    offset = Offset(rn, (second & 0xFF) * (1 if second & 0x200 else -1))
    access = offset if second & 0x400 else Offset(rn, 0)
    return Effect(writes, access, advance=offset if second & 0x100 else None)


def _added_immediate(first: int, second: int) -> Offset | None:
    twelve = (first >> 10 & 1) << 11 | (second >> 12 & 7) << 8 | second & 0xFF
    if first & 0xFBF0 in (_ADDW, _SUBW):
        return Offset(first & 0xF, twelve if first & 0xFBF0 == _ADDW else -twelve)
    operation, is_modified = first >> 5 & 0xF, not first & 0x200
    if not is_modified or operation not in (_ADD, _SUB) or 0x100 <= twelve < 0x400:
        return None  # the last are patterns of repeated bytes
    # Beyond one byte, it is eight bits rotated right by the upper five.
    amount = twelve if twelve < 0x100 else (0x80 | twelve & 0x7F) << 32 - (twelve >> 7)
    return Offset(first & 0xF, amount if operation == _ADD else -amount)
