"""Thumb, by the names of the Armv7-M and Armv8-M reference manuals.

A 32-bit word has its first halfword on top, as the manuals print it.
"""

# A row of the table stays on one line, so that the patterns can be read as a column.
# ruff: noqa: E501

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from sizer.arch.instructions import (
    ELSEWHERE,
    PC,
    PC_DOWN,
    ZERO,
    Encoding,
    Fields,
    Flow,
    Instructions,
    InstructionSet,
    Meaning,
    Number,
    Op,
    Special,
    adds,
    computes,
    does,
    mask_of,
    nothing,
    only,
)
from sizer.arch.program import Program, Uses, halfwords, instruction_starts
from sizer.model.arrays import Ints, among, distinct, sign_extend

SP, LR, R15 = 13, 14, 15
FIRST_WIDE = 0xE800  # a halfword from here on starts a 32-bit instruction
_ARGUMENTS = 0b1111
_CALLER_SAVED = _ARGUMENTS | 1 << 12 | 1 << LR
_ARM_STATE = ord("a")
_SPECIALS = {
    8: Special.MAIN_STACK,
    9: Special.THREAD_STACK,
    10: Special.STACK_LIMIT,
    20: Special.STACK_SELECT,
}


def _branch(flow: Flow, offset: Ints, base: int = PC) -> Meaning:
    return {"op": Op.ADD, "flow": flow, "rd": PC, "rn": base, "imm": offset + 4}


def _call(transfer: Meaning) -> Meaning:
    return transfer | {"ra": LR, "writes": _CALLER_SAVED}


def _access(loads: Number, rt: Number, rn: Number, imm: Number, size: Number = 4) -> Meaning:
    return does(np.where(loads, Op.LOAD, Op.STORE), rd=rt, rn=rn, imm=imm, size=size)


def _literal(rt: Number, offset: Ints, size: Number = 4) -> Meaning:
    return _access(1, rt, PC_DOWN, offset + 4, size)


def _multiple(loads: Number, rn: Number, listed: Ints, upward: Number, back: Number) -> Meaning:
    length: Ints = 4 * np.bitwise_count(listed).astype(np.int64)
    step = np.where(back, np.where(upward, length, -length), 0)
    several: Meaning = {"listed": listed, "step": step}
    return _access(loads, ZERO, rn, np.where(upward, 0, -length)) | several


def _indexed(f: Fields, offset: Ints) -> Meaning:
    """The addressing that the bits P, U and W choose."""
    offset = np.where(f.U, offset, -offset)
    return {"imm": offset * f.P, "step": offset * f.W}


def _single(f: Fields) -> Meaning:
    """With the PC as its destination, a load of less than a word is a hint."""
    rt = np.where((f.t == R15) & (f.z != 2), ZERO, f.t)
    return _access(f.L, rt, f.n, 0, 1 << f.z) | {"signed": f.S}


def _up_or_down(field: Ints, bits: int, scale: int) -> Ints:
    """An offset that has the bit U above it."""
    offset = scale * (field & (1 << bits) - 1)
    return np.where(field >> bits, offset, -offset)


def _far_offset(field: Ints) -> Ints:
    """S:imm10:J1:J2:imm11"""
    sign, j1, j2 = field >> 23, field >> 12 & 1, field >> 11 & 1
    upper = sign << 12 | (j1 ^ sign ^ 1) << 11 | (j2 ^ sign ^ 1) << 10 | field >> 13 & 0x3FF
    return sign_extend(upper << 12 | (field & 0x7FF) << 1, 25)


def _conditional_offset(field: Ints) -> Ints:
    """S:imm6:J1:J2:imm11"""
    upper = field >> 19 << 8 | (field >> 11 & 1) << 7 | (field >> 12 & 1) << 6 | field >> 13 & 0x3F
    return sign_extend(upper << 12 | (field & 0x7FF) << 1, 21)


def _half(field: Ints) -> Ints:
    """i:imm4:imm3:imm8"""
    return (field >> 11 & 0xF) << 12 | field >> 15 << 11 | field & 0x7FF


def _adr(f: Fields) -> Meaning:
    """Two bits of the field say whether it subtracts."""
    offset = f.a >> 13 << 11 | f.a & 0x7FF
    return adds(f.d, PC_DOWN, np.where(f.a >> 11 & 1, -offset, offset) + 4)


def _expanded(imm12: Ints) -> Ints:
    """ThumbExpandImm"""
    repeats = np.array((1, 0x00010001, 0x01000100, 0x01010101))[imm12 >> 8 & 3]
    rotated = (imm12 & 0x7F | 0x80) << 32 - (imm12 >> 7)
    value: Ints = np.where(imm12 < 0x400, (imm12 & 0xFF) * repeats, rotated)
    return sign_extend(value, 32)


_AND, _BIC, _ORR, _ORN, _ADD, _SUB, _RSB = 0, 1, 2, 3, 8, 13, 14


def _data_processing(f: Fields, ops: dict[int, Op], meaning: Meaning) -> Meaning:
    """With the PC as its destination it only sets flags, and as its source it reads 0."""
    op = np.select([f.o == each for each in ops], list(ops.values()), Op.OTHER)
    is_move = (f.n == R15) & (op == Op.OR)
    return {
        **meaning,
        "op": np.where(f.d == R15, Op.COMPARE, np.where(is_move, Op.ADD, op)),
        "rd": np.where(f.d == R15, ZERO, f.d),
        "rn": np.where(f.n == R15, ZERO, f.n),
        "sets_flags": f.S,
    }


def _with_constant(f: Fields) -> Meaning:
    ops = {_AND: Op.AND, _BIC: Op.AND, _ORR: Op.OR, _ORN: Op.OR, _ADD: Op.ADD, _SUB: Op.ADD}
    constant = _expanded(f.i)
    imm = np.select([(f.o == _BIC) | (f.o == _ORN), f.o == _SUB], [~constant, -constant], constant)
    return _data_processing(f, ops, {"imm": imm})


def _with_register(f: Fields) -> Meaning:
    ops = {_AND: Op.AND, _ORR: Op.OR, _ADD: Op.ADD, _SUB: Op.SUBTRACT}
    return _data_processing(f, ops, {"rm": f.m, "shift": f.i})


def _msr(f: Fields) -> Meaning:
    special = np.select([f.y == each for each in _SPECIALS], list(_SPECIALS.values()))
    return does(Op.WRITE_SPECIAL, rn=f.n, special=special, sets_flags=1)


def _coprocessor_access(f: Fields) -> Meaning:
    """Without P it moves several registers, and with P and W it does so downward."""
    size = np.where(f.P & ~f.W, 16, np.maximum(4 * f.i, 4))
    return _access(f.L, ELSEWHERE, f.n, 0, size) | _indexed(f, 4 * f.i)


def _loop_offset(field: Ints) -> Ints:
    """imml:immh"""
    return (field & 0x3FF) << 2 | field >> 10 << 1


# fmt: off
_NARROW = (
    Encoding("LSL (immediate)", "00000 iiiii mmm ddd", lambda f: adds(f.d, ZERO, rm=f.m) | {"shift": f.i}),
    Encoding("LSR (immediate)", "00001 iiiii nnn ddd", lambda f: does(Op.SHIFT_RIGHT, rd=f.d, rn=f.n, imm=(f.i - 1 & 31) + 1)),
    Encoding("ASR (immediate)", "00010 iiiii nnn ddd", lambda f: does(Op.SHIFT_SIGNED, rd=f.d, rn=f.n, imm=(f.i - 1 & 31) + 1)),
    Encoding("ADD (register)", "0001100 mmm nnn ddd", lambda f: adds(f.d, f.n, rm=f.m)),
    Encoding("SUB (register)", "0001101 mmm nnn ddd", lambda f: does(Op.SUBTRACT, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("ADD (immediate) T1", "0001110 iii nnn ddd", lambda f: adds(f.d, f.n, f.i)),
    Encoding("SUB (immediate) T1", "0001111 iii nnn ddd", lambda f: adds(f.d, f.n, -f.i)),
    Encoding("MOV (immediate)", "00100 ddd iiiiiiii", lambda f: adds(f.d, ZERO, f.i)),
    Encoding("CMP (immediate)", "00101 nnn iiiiiiii", lambda f: does(Op.COMPARE, rn=f.n, imm=f.i)),
    Encoding("ADD (immediate) T2", "00110 ddd iiiiiiii", lambda f: adds(f.d, f.d, f.i)),
    Encoding("SUB (immediate) T2", "00111 ddd iiiiiiii", lambda f: adds(f.d, f.d, -f.i)),
    Encoding("AND (register)", "0100000000 mmm ddd", lambda f: does(Op.AND, rd=f.d, rn=f.d, rm=f.m)),
    Encoding("LSL (register)", "0100000010 mmm ddd", lambda f: does(Op.SHIFT_LEFT, rd=f.d, rn=f.d, rm=f.m)),
    Encoding("RSB (immediate)", "0100001001 mmm ddd", lambda f: does(Op.SUBTRACT, rd=f.d, rm=f.m)),
    Encoding("TST, CMP, CMN", "01000010.. mmm nnn", lambda f: does(Op.COMPARE, rn=f.n, rm=f.m)),
    Encoding("ORR (register)", "0100001100 mmm ddd", lambda f: does(Op.OR, rd=f.d, rn=f.d, rm=f.m)),
    Encoding("MUL", "0100001101 nnn ddd", lambda f: does(Op.MULTIPLY, rd=f.d, rn=f.n, rm=f.d)),
    Encoding("MVN (register)", "0100001111 mmm ddd", lambda f: does(Op.SUBTRACT, rd=f.d, rm=f.m, imm=-1)),
    Encoding("Data processing", "010000.... mmm ddd", lambda f: computes(f.d, f.d, f.m)),
    Encoding("ADD (register), of the PC", "01000100 d 1111 ddd", lambda f: adds(f.d, PC, 4, rm=f.d)),
    Encoding("ADD (register) T2", "01000100 d mmmm ddd", lambda f: adds(f.d, f.d, 4 * (f.d == R15), rm=f.m)),
    Encoding("CMP (register) T2", "01000101 n mmmm nnn", lambda f: does(Op.COMPARE, rn=f.n, rm=f.m)),
    Encoding("NOP, as MOV r8, r8", "01000110 11000000", nothing),
    Encoding("MOV (register)", "01000110 d mmmm ddd", lambda f: adds(f.d, f.m, 4 * (f.m == R15))),
    Encoding("BX, BXNS", "01000111 0 mmmm ...", lambda f: adds(PC, f.m, 4 * (f.m == R15))),
    Encoding("BLX, BLXNS", "01000111 1 mmmm ...", lambda f: _call(adds(PC, f.m) | {"flow": Flow.CALL_REGISTER})),
    Encoding("LDR (literal)", "01001 ttt aaaaaaaa", lambda f: _literal(f.t, 4 * f.a)),
    Encoding("LDRSB, LDRSH (register)", "0101 h11 mmm nnn ttt", lambda f: _access(1, f.t, f.n, 0, 1 + f.h) | {"rm": f.m, "signed": 1}),
    Encoding("LDR, STR (register)", "0101 Lzz mmm nnn ttt", lambda f: _access(f.L, f.t, f.n, 0, 4 >> f.z) | {"rm": f.m}),
    Encoding("LDR, STR (immediate)", "0110 L iiiii nnn ttt", lambda f: _access(f.L, f.t, f.n, 4 * f.i)),
    Encoding("LDRB, STRB (immediate)", "0111 L iiiii nnn ttt", lambda f: _access(f.L, f.t, f.n, f.i, 1)),
    Encoding("LDRH, STRH (immediate)", "1000 L iiiii nnn ttt", lambda f: _access(f.L, f.t, f.n, 2 * f.i, 2)),
    Encoding("LDR, STR (SP plus immediate)", "1001 L ttt iiiiiiii", lambda f: _access(f.L, f.t, SP, 4 * f.i)),
    Encoding("ADR", "10100 ddd aaaaaaaa", lambda f: adds(f.d, PC_DOWN, 4 * f.a + 4)),
    Encoding("ADD (SP plus immediate) T1", "10101 ddd iiiiiiii", lambda f: adds(f.d, SP, 4 * f.i)),
    Encoding("ADD (SP plus immediate) T2", "101100000 iiiiiii", lambda f: adds(SP, SP, 4 * f.i)),
    Encoding("SUB (SP minus immediate)", "101100001 iiiiiii", lambda f: adds(SP, SP, -4 * f.i)),
    Encoding("CBZ, CBNZ", "1011 .0a1 aaaaa nnn", lambda f: _branch(Flow.BRANCH, 2 * f.a) | {"reads": 1 << f.n}),
    Encoding("UXTH, UXTB", "101100101 b nnn ddd", lambda f: does(Op.AND, rd=f.d, rn=f.n, imm=0xFFFF >> 8 * f.b)),
    Encoding("SXTH, SXTB, REV", "1011 .010 .. nnn ddd", lambda f: computes(f.d, f.n)),
    Encoding("PUSH", "1011010 M rrrrrrrr", lambda f: _multiple(0, SP, f.r | f.M << LR, 0, 1)),
    Encoding("POP", "1011110 P rrrrrrrr", lambda f: _multiple(1, SP, f.r | f.P << R15, 1, 1)),
    Encoding("CPS", "10110110 011.....", nothing),
    Encoding("BKPT", "10111110 ........", lambda f: adds(0, ELSEWHERE) | {"flow": Flow.BREAKPOINT}),
    Encoding("IT, and hints", "10111111 ........", nothing),
    Encoding("STM", "11000 nnn rrrrrrrr", lambda f: _multiple(0, f.n, f.r, 1, 1)),
    Encoding("LDM", "11001 nnn rrrrrrrr", lambda f: _multiple(1, f.n, f.r, 1, ~f.r >> f.n & 1)),
    Encoding("UDF", "11011110 ........", only(Flow.STOP)),
    Encoding("SVC", "11011111 ........", lambda f: adds(0, ELSEWHERE) | {"reads": _ARGUMENTS, "writes": _ARGUMENTS}),
    Encoding("B T1", "1101 .... aaaaaaaa", lambda f: _branch(Flow.BRANCH, 2 * sign_extend(f.a, 8))),
    Encoding("B T2", "11100 aaaaaaaaaaa", lambda f: _branch(Flow.JUMP, 2 * sign_extend(f.a, 11))),
)

_WIDE = (
    Encoding("BL", "11110 aaaaaaaaaaa  11a1a aaaaaaaaaaa", lambda f: _call(_branch(Flow.CALL, _far_offset(f.a)))),
    Encoding("B T4", "11110 aaaaaaaaaaa  10a1a aaaaaaaaaaa", lambda f: _branch(Flow.JUMP, _far_offset(f.a))),
    Encoding("LE, LETP", "11110 00000 .. 1111  1100 iiiiiiiiiii 1", lambda f: _branch(Flow.BRANCH, -_loop_offset(f.i)) | {"writes": 1 << LR}),
    Encoding("WLS, WLSTP", "11110 0000 ... nnnn  1100 iiiiiiiiiii 1", lambda f: _branch(Flow.BRANCH, _loop_offset(f.i)) | {"writes": 1 << LR}),
    Encoding("DLS, DLSTP, LCTP, VCTP", "11110 0000 ... ....  1110 ........... 1", lambda f: computes(LR)),
    Encoding("BLX (immediate)", "11110 aaaaaaaaaaa  11a0a aaaaaaaaaaa", lambda f: _call(_branch(Flow.CALL, _far_offset(f.a), PC_DOWN))),
    Encoding("UDF T2", "11110 1111111 ....  1010 ............", only(Flow.STOP)),
    Encoding("MSR", "11110 011100 . nnnn  10.0 .... yyyyyyyy", _msr),
    Encoding("MRS", "11110 011111 . ....  10.0 dddd ........", lambda f: does(Op.READ_SPECIAL, rd=f.d)),
    Encoding("Hints and barriers", "11110 .111 .......  10.0 ............", nothing),
    Encoding("B T3", "11110 a .... aaaaaa  10a0a aaaaaaaaaaa", lambda f: _branch(Flow.BRANCH, _conditional_offset(f.a))),

    Encoding("RSB (immediate)", "11110 i 0 1110 S mmmm  0 iii dddd iiiiiiii", lambda f: does(Op.SUBTRACT, rd=f.d, rm=f.m, imm=_expanded(f.i), sets_flags=f.S)),
    Encoding("Data processing (modified immediate)", "11110 i 0 oooo S nnnn  0 iii dddd iiiiiiii", _with_constant),
    Encoding("ADR T2, T3", "11110 a 10 a0a 0 1111  0 aaa dddd aaaaaaaa", _adr),
    Encoding("ADDW", "11110 i 10 000 0 nnnn  0 iii dddd iiiiiiii", lambda f: adds(f.d, f.n, f.i)),
    Encoding("SUBW", "11110 i 10 101 0 nnnn  0 iii dddd iiiiiiii", lambda f: adds(f.d, f.n, -f.i)),
    Encoding("MOVW", "11110 a 10 010 0 aaaa  0 aaa dddd aaaaaaaa", lambda f: adds(f.d, ZERO, _half(f.a)) | {"is_upper": 1}),
    Encoding("MOVT", "11110 a 10 110 0 aaaa  0 aaa dddd aaaaaaaa", lambda f: does(Op.TOP_HALF, rd=f.d, rn=f.d, imm=_half(f.a) << 16)),
    Encoding("BFC", "11110 0 11 011 0 1111  0 iii dddd ii 0 hhhhh", lambda f: does(Op.AND, rd=f.d, rn=f.d, imm=~((2 << f.h) - (1 << f.i)))),
    Encoding("BFI", "11110 0 11 011 0 nnnn  0 ... dddd ........", lambda f: computes(f.d, f.d, f.n)),
    Encoding("UBFX, from bit 0", "11110 0 11 110 0 nnnn  0 000 dddd 00 0 wwwww", lambda f: does(Op.AND, rd=f.d, rn=f.n, imm=(2 << f.w) - 1)),
    Encoding("Saturation and bit fields", "11110 . 1 ..... nnnn  0 ... dddd ........", lambda f: computes(f.d, f.n)),

    Encoding("CLRM", "1110100 01001 1111  . rrrrrrrrrrrrrrr", lambda f: does(Op.OTHER, writes=f.r)),
    Encoding("LDM, STM", "1110100 .U0 W L nnnn  rrrrrrrrrrrrrrrr", lambda f: _multiple(f.L, f.n, f.r, f.U, f.W)),
    Encoding("SG", "1110100 10111 1111  1110100 10111 1111", nothing),
    Encoding("TT", "1110100 00100 nnnn  1111 dddd ........", lambda f: computes(f.d)),
    Encoding("STREX", "1110100 00100 nnnn  tttt dddd iiiiiiii", lambda f: _access(0, f.t, f.n, 4 * f.i) | {"writes": 1 << f.d}),
    Encoding("LDREX", "1110100 00101 nnnn  tttt .... iiiiiiii", lambda f: _access(1, f.t, f.n, 4 * f.i)),
    Encoding("TBB, TBH", "1110100 01101 nnnn  1111 0000 000h mmmm", lambda f: does(Op.LOAD, flow=Flow.NOT_UNDERSTOOD, rn=f.n, rm=f.m, shift=f.h, size=1 + f.h)),
    Encoding("LDA, STL, LDREXB and the like", "1110100 0110L nnnn  tttt .... ..zz dddd", lambda f: _access(f.L, f.t, f.n, 0, 1 << f.z) | {"writes": 1 << f.d}),
    Encoding("LDRD (literal)", "1110100 1a101 1111  tttt uuuu aaaaaaaa", lambda f: _literal(f.t, _up_or_down(f.a, 8, 4)) | {"ra": f.u}),
    Encoding("LDRD, STRD", "1110100 PU1WL nnnn  tttt uuuu iiiiiiii", lambda f: _access(f.L, f.t, f.n, 0) | _indexed(f, 4 * f.i) | {"ra": f.u}),

    Encoding("Long shifts", "1110101 00101 nnn.  mmmm hhhh .... 11.1", lambda f: computes(2 * f.n, 2 * f.n, 2 * f.n + 1, f.h, f.m) | {"writes": mask_of(f.h, 2 * f.n + 1) & ~(1 << SP)}),
    Encoding("CSEL and the like", "1110101 00101 nnnn  10.. dddd .... mmmm", lambda f: adds(f.d, ELSEWHERE) | {"reads": mask_of(f.n, f.m)}),
    Encoding("LSR (immediate) T2", "1110101 0010 S 1111  0 iii dddd ii 01 nnnn", lambda f: does(Op.SHIFT_RIGHT, rd=f.d, rn=f.n, imm=(f.i - 1 & 31) + 1, sets_flags=f.S)),
    Encoding("ASR (immediate) T2", "1110101 0010 S 1111  0 iii dddd ii 10 nnnn", lambda f: does(Op.SHIFT_SIGNED, rd=f.d, rn=f.n, imm=(f.i - 1 & 31) + 1, sets_flags=f.S)),
    Encoding("Data processing (register, LSL)", "1110101 oooo S nnnn  0 iii dddd ii 00 mmmm", _with_register),
    Encoding("ADD (register, shifted right)", "1110101 1000 0 nnnn  0 ... dddd .. .. mmmm", lambda f: does(Op.MULTIPLY, rd=f.d, rn=f.m, rm=ELSEWHERE, ra=f.n)),
    Encoding("Data processing (register)", "1110101 oooo S nnnn  . ... dddd .. .. mmmm", lambda f: _data_processing(f, {-1: Op.OTHER}, {"rm": f.m})),

    Encoding("LDR (literal) T2", "1111100 0 a 10 1 1111  tttt aaaaaaaaaaaa", lambda f: _literal(f.t, _up_or_down(f.a, 12, 1))),
    Encoding("LDRB, LDRH (literal)", "1111100 . i zz 1 1111  tttt iiiiiiiiiiii", lambda f: computes(np.where(f.t == R15, ZERO, f.t))),
    Encoding("LDR, STR (12-bit offset)", "1111100 S 1 zz L nnnn  tttt iiiiiiiiiiii", lambda f: _single(f) | {"imm": f.i}),
    Encoding("LDR, STR (8-bit offset)", "1111100 S 0 zz L nnnn  tttt 1PUW iiiiiiii", lambda f: _single(f) | _indexed(f, f.i)),
    Encoding("LDR, STR (register) T2", "1111100 S 0 zz L nnnn  tttt 000000 ii mmmm", lambda f: _single(f) | {"rm": f.m, "shift": f.i}),

    Encoding("LSL (register) T2", "11111010 000 S nnnn  1111 dddd 0000 mmmm", lambda f: does(Op.SHIFT_LEFT, rd=f.d, rn=f.n, rm=f.m, sets_flags=f.S)),
    Encoding("UXTH, UXTB T2", "11111010 0b01 1111  1111 dddd 1000 nnnn", lambda f: does(Op.AND, rd=f.d, rn=f.n, imm=0xFFFF >> 8 * f.b)),
    Encoding("CLZ", "11111010 1011 nnnn  1111 dddd 1000 ....", lambda f: does(Op.COMPARE, rd=f.d, rn=f.n)),
    Encoding("Data processing (register) T2", "11111010 .... nnnn  .... dddd .... mmmm", lambda f: computes(f.d, f.n, f.m) | {"sets_flags": 1}),
    Encoding("MUL, MLA", "11111011 0000 nnnn  uuuu dddd 0000 mmmm", lambda f: does(Op.MULTIPLY, rd=f.d, rn=f.n, rm=f.m, ra=np.where(f.u == R15, ZERO, f.u))),
    Encoding("Other multiplies", "11111011 0... nnnn  uuuu dddd .... mmmm", lambda f: computes(np.where(f.d == R15, ZERO, f.d), f.n, f.m, f.u)),
    Encoding("SDIV, UDIV", "11111011 10.1 nnnn  1111 dddd 1111 mmmm", lambda f: computes(f.d, f.n, f.m)),
    Encoding("SMULL, UMULL", "11111011 10.0 nnnn  llll dddd 0000 mmmm", lambda f: computes(f.d, f.n, f.m) | {"writes": 1 << f.l}),
    Encoding("Long multiplies that accumulate", "11111011 1... nnnn  llll dddd .... mmmm", lambda f: computes(f.d, f.n, f.m, f.l, f.d) | {"writes": 1 << f.l}),

    Encoding("VLDR (literal)", "11101101 a.01 1111  .... 101z aaaaaaaa", lambda f: _literal(ELSEWHERE, _up_or_down(f.a, 8, 4), 4 << f.z)),
    Encoding("MRRC, VMOV to two registers", "111.1100 0101 uuuu  tttt ............", lambda f: adds(f.t, ELSEWHERE) | {"writes": 1 << f.u}),
    Encoding("MCRR, VMOV from two registers", "111.1100 0100 uuuu  tttt ............", lambda f: computes(ZERO, f.t, f.u)),
    Encoding("VSCCLRM", "11101100 1.01 1111  ................", nothing),
    Encoding("VLLDM, VLSTM", "11101100 001. ....  0000 1010 ........", nothing),
    Encoding("VLDR, VSTR", "11101101 U.0L nnnn  .... 101z iiiiiiii", lambda f: _access(f.L, ELSEWHERE, f.n, np.where(f.U, 4, -4) * f.i, 4 << f.z)),
    Encoding("LDC, STC, VLDM, VSTM, VPUSH, VPOP", "1110110 PU.WL nnnn  .... 101. iiiiiiii", _coprocessor_access),
    Encoding("Vector loads and stores", "111.110 ...W. nnnn  ................", lambda f: computes(np.where(f.W, f.n, ZERO), f.n, f.n & 7)),
    Encoding("MRC, VMOV to a register, VMRS", "111.1110 ...1 ....  tttt .... ...1 ....", lambda f: adds(np.where(f.t == R15, ZERO, f.t), ELSEWHERE) | {"sets_flags": 1}),
    Encoding("MCR, VMOV from a register, VMSR", "111.1110 ...0 ....  tttt .... ...1 ....", lambda f: computes(ZERO, f.t)),
    Encoding("Float and vector arithmetic", "111.111. ........  ................", lambda f: does(Op.OTHER)),
)
# fmt: on
TABLE = (*_NARROW, *_WIDE)
ALIASES = {R15: PC}


def decode(program: Program) -> Instructions:
    contents, functions = program.contents, program.functions
    half = halfwords(contents)
    is_wide = half >= FIRST_WIDE
    index = instruction_starts(is_wide, program)
    first = half[index].astype(np.int64)
    site, word = 2 * index, np.where(is_wide[index], first << 16 | half[index + 1], first)

    # A function in ARM state has one row, which is not understood.
    marks = contents.elf.marks
    marked = contents.position_in(marks.section, marks.address)[marks.letter == _ARM_STATE]
    if len(marked):
        is_arm = among(functions.find(site), distinct(functions.find(marked)))
        keep = ~is_arm | among(site, functions.start)
        site, word = site[keep], np.where(is_arm, FIRST_WIDE, word)[keep]

    code = Instructions.decoded(program, site, word, TABLE, ALIASES)
    _add_it_blocks(code)
    return replace(code, cases=Uses.joined(list(_switches(program, code))))


def uses_fpu(code: Instructions) -> bool:
    """Helium's instructions use the FPU's registers too, and lie among the coprocessors'."""
    return bool((code.forms.word & 0xEC000000 == 0xEC000000).any())


def _add_it_blocks(code: Instructions) -> None:
    """Turn each IT block into jumps over the instructions whose condition fails."""
    words = code.forms.word
    blocks = code.rows_with((words & ~0xFF == 0xBF00) & (words & 0xF != 0))
    keeps_flags = (code.forms.op != Op.COMPARE) & (code.forms.sets_flags == 0)
    keeps_flags = (keeps_flags & (code.forms.flow == Flow.NEXT))[code.form].data
    # A block that directly follows another on the same condition goes on with it.
    groups: list[tuple[int, dict[int, int]]] = []  # the IT's row, and the condition of each row
    for row, word in zip(blocks.tolist(), words[code.form[blocks]].tolist(), strict=True):
        count = min(5 - (word & -word).bit_length(), len(code.site) - 2 - row)
        conditions = {row + 1 + n: word >> 4 & 14 | word >> 4 - n & 1 for n in range(count)}
        before = groups[-1][1].get(row - 1) if groups else None
        if before is not None and before >> 1 == word >> 5 & 7 and keeps_flags[row - 1]:
            groups[-1][1].update(conditions)
        elif conditions:
            groups.append((row, conditions))

    for start, conditions in groups:
        end = max(conditions) + 1
        upcoming = [end, end]  # the next row that runs, if the condition is even or odd
        for row in sorted([start, *conditions], reverse=True):
            if row != start and keeps_flags[row]:
                following = upcoming[conditions[row] & 1]
                code.skips_always[row] = following > row + 1
            else:
                following = max(upcoming)
            if following > row + 1 and code.flow[row] < Flow.JUMP:
                code.skip[row] = following - row
            if row != start:
                upcoming[conditions[row] & 1] = row


# The type of a table's entries, as NumPy names it, and the bytes that each unit stands for.
_BYTES, _HALFWORDS = ("u1", 2), ("<u2", 2)
# ARMv6-M has no TBB, so gcc calls one of these, which reads the table after the call.
_CASE_HELPERS = {
    "__gnu_thumb1_case_uqi": _BYTES,
    "__gnu_thumb1_case_sqi": ("i1", 2),
    "__gnu_thumb1_case_uhi": _HALFWORDS,
    "__gnu_thumb1_case_shi": ("<i2", 2),
    "__gnu_thumb1_case_si": ("<i4", 1),
}


def _switches(program: Program, code: Instructions) -> Iterator[Uses]:
    """The cases of each switch that is followed by a table of distances."""
    forms, contents = code.forms, program.contents
    tables: dict[int, tuple[str, int]] = {}
    is_table_branch = (forms.op == Op.LOAD) & (forms.rn == PC) & (forms.rm != ZERO)
    for row in code.rows_with(is_table_branch & (forms.rd == ZERO)).tolist():
        tables[row] = _HALFWORDS if forms.size[code.form[row]] == 2 else _BYTES
    # On ARMv6-M, LLVM loads an entry, doubles it and adds it to the PC.
    for row in code.rows_with((forms.rd == PC) & (forms.rn == PC) & (forms.rm != ZERO)).tolist():
        sizes = forms.size[code.form[max(row - 3, 0) : row]]
        tables[row] = _HALFWORDS if 2 in sizes else _BYTES
    starts = contents.address_at(program.functions.start).tolist()
    helpers = {}
    for function, name in enumerate(program.names):
        if name in _CASE_HELPERS:
            is_caller = (code.flow == Flow.CALL) & (code.target == starts[function])
            helpers[function] = callers = np.flatnonzero(is_caller)
            tables |= dict.fromkeys(callers.tolist(), _CASE_HELPERS[name])

    for row, table in tables.items():
        site = int(code.site[row])
        cases = _cases(program, site, forms.word[code.form[row]] >= 1 << 16, *table)
        if len(cases):
            yield Uses(np.full(len(cases), site), cases)
            # A helper has a small frame of its own, so its call stays one.
            if code.flow[row] == Flow.CALL:
                code.skips_always[row] = True
            else:
                code.flow[row] = Flow.SWITCH
    # A helper moves its return address on to the case, which its callers now have an edge to.
    for function, callers in helpers.items():
        if code.skips_always[callers].all():
            is_inside = program.functions.find(code.site) == function
            code.flow[is_inside & (code.flow == Flow.JUMP_REGISTER)] = Flow.RETURN


def _cases(program: Program, site: int, is_wide: bool, entry: str, scale: int) -> Ints:
    """The addresses of a table's cases. It ends where the code of the nearest one starts."""
    contents, functions = program.contents, program.functions
    size = np.dtype(entry).itemsize
    table = base = site + 4  # what reading the PC gives, and where a call returns to
    if size == 4:
        table = base = table + 3 & ~3
    elif not is_wide and site % 4 == 2:
        table = site + 2
    function = functions.find(np.array([site]))[0]
    start, end = int(functions.start[function]), int(functions.end[function])
    data = program.data_in_code.find(np.array([table]))[0]
    limit = min(end, int(program.data_in_code.end[data])) if data >= 0 else end
    count = max(limit - table, 0) // size
    target = base + np.frombuffer(contents.data, entry, count, table).astype(np.int64) * scale & ~1
    after = table + size * np.arange(1, count + 1)
    nearest = np.minimum.accumulate(np.where(target >= after, target, end))
    inside = (target >= start) & (target < end) & (after <= nearest)
    target = target[: np.argmin(np.append(inside, False))]
    return contents.address_at(target[(target < site) | (target >= table + size * len(target))])


INSTRUCTION_SET = InstructionSet(
    decode=decode,
    stack_pointer=SP,
    links=(LR,),
    arguments=range(4),
    caller_saved=_CALLER_SAVED,
    code_bit=1,
    floats=("111.110. ........  .... 101. ........", "111.1110 ........  .... 101. ........"),
    doubles=(
        "111.1110 ........  .... 1011 ...0 ....",  # arithmetic with sz set
        "11101110 1.11 0111  .... 1010 11.0 ....",  # VCVT.F64.F32
    ),
)
