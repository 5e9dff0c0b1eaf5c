"""RISC-V with its compressed instructions, by the names of the specification."""

# A row of the table stays on one line, so that the patterns can be read as a column.
# ruff: noqa: E501

import numpy as np

from sizer.arch.instructions import (
    ELSEWHERE,
    PC,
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
    gives_any,
    mask_of,
    nothing,
    only,
    scatter,
)
from sizer.arch.program import Program, halfwords, instruction_starts
from sizer.model.arrays import Ints, sign_extend

RA, SP, GP, T0, A0, A1 = 1, 2, 3, 5, 10, 11
_ARGUMENTS = 0xFF << A0
_CALLER_SAVED = 1 << RA | 0b111 << T0 | _ARGUMENTS | 0xF << 28
_SPECIALS = {
    0x100: Special.STATUS,
    0x300: Special.STATUS,
    0x105: Special.VECTOR_BASE,
    0x305: Special.VECTOR_BASE,
    0x141: Special.RESUME_ADDRESS,
    0x341: Special.RESUME_ADDRESS,
    0x307: Special.VENDOR,  # the CLIC's table of handlers
}


def _jump(link: Number, base: Number, offset: Number) -> Meaning:
    call = np.where(base == PC, Flow.CALL, Flow.CALL_REGISTER)
    jump = np.where(base == PC, Flow.JUMP, Flow.JUMP_REGISTER)
    flow, writes = np.where(link, call, jump), np.where(link, _CALLER_SAVED, 0)
    return adds(PC, base, offset) | {"flow": flow, "ra": link, "writes": writes}


def _branch(offset: Ints, *compared: Ints) -> Meaning:
    return adds(PC, PC, offset) | {"flow": Flow.BRANCH, "reads": mask_of(*compared)}


def _load(rd: Number, rn: Number, imm: Ints, size: Number) -> Meaning:
    return does(Op.LOAD, rd=rd, rn=rn, imm=imm, size=size)


def _store(rd: Number, rn: Number, imm: Ints, size: Number) -> Meaning:
    return does(Op.STORE, rd=rd, rn=rn, imm=imm, size=size)


def _csr(f: Fields, rn: Number, imm: Number) -> Meaning:
    """Bits 7 and 6 of a number are both set in the ranges that vendors may use."""
    is_custom = (f.c & 0xC0 == 0xC0) | (f.c >> 8 == 8)
    known = [f.c == each for each in _SPECIALS]
    special = np.select([*known, is_custom], [*_SPECIALS.values(), Special.VENDOR])
    sets = (f.o == 2) & (f.n != 0)
    op = np.select([f.o == 1, sets], [Op.WRITE_SPECIAL, Op.SET_SPECIAL], Op.READ_SPECIAL)
    return does(op, rd=f.d, rn=rn, imm=imm, special=special)


def _push_or_pop(f: Fields, word_size: int) -> Meaning:
    count = np.where(f.r == 15, 13, f.r - 3)
    # ra, s0 and s1, and then s2 to s11.
    listed = 1 << RA | (1 << np.clip(count - 1, 0, 2)) - 1 << 8
    listed |= (1 << np.maximum(count - 3, 0)) - 1 << 18
    length = count * word_size
    frame, pops = (length + 15 & ~15) + 16 * f.s, f.k != 0
    return {
        "op": np.where(pops, Op.LOAD, Op.STORE),
        "flow": np.where(f.k >= 2, Flow.RETURN, Flow.NEXT),
        "rn": SP,
        "imm": np.where(pops, frame, 0) - length,
        "size": word_size,
        "listed": listed,
        "step": np.where(pops, frame, -frame),
        "writes": (f.k == 2) << A0,
    }


def _i(field: Ints) -> Ints:
    return sign_extend(field, 12)


def _six(field: Ints) -> Ints:
    return sign_extend(field, 6)


def _cj(field: Ints) -> Ints:
    return scatter(field, "11|4|9:8|10|6|7|3:1|5", signed=True)


# fmt: off
_BASE = (
    Encoding("NOP", "000000000000 00000 000 00000 0010011", nothing),
    Encoding("LUI", "aaaaaaaaaaaaaaaaaaaa ddddd 0110111", lambda f: adds(f.d, ZERO, sign_extend(f.a << 12, 32)) | {"is_upper": 1}),
    Encoding("AUIPC", "aaaaaaaaaaaaaaaaaaaa ddddd 0010111", lambda f: adds(f.d, PC, sign_extend(f.a << 12, 32)) | {"is_upper": 1}),
    Encoding("JAL", "aaaaaaaaaaaaaaaaaaaa ddddd 1101111", lambda f: _jump(f.d, PC, scatter(f.a, "20|10:1|11|19:12", signed=True))),
    Encoding("JALR", "aaaaaaaaaaaa nnnnn 000 ddddd 1100111", lambda f: _jump(f.d, f.n, _i(f.a))),
    Encoding("BRANCH", "aaaaaaa mmmmm nnnnn ... aaaaa 1100011", lambda f: _branch(scatter(f.a, "12|10:5|4:1|11", signed=True), f.n, f.m)),
    Encoding("LOAD", "aaaaaaaaaaaa nnnnn uzz ddddd 0000011", lambda f: _load(f.d, f.n, _i(f.a), 1 << f.z) | {"signed": 1 - f.u}),
    Encoding("STORE", "aaaaaaa ttttt nnnnn 0zz aaaaa 0100011", lambda f: _store(f.t, f.n, _i(f.a), 1 << f.z)),
    Encoding("LOAD-FP", "aaaaaaaaaaaa nnnnn zzz ..... 0000111", lambda f: _load(ELSEWHERE, f.n, _i(f.a), 1 << f.z)),
    Encoding("STORE-FP", "aaaaaaa ..... nnnnn zzz aaaaa 0100111", lambda f: _store(ELSEWHERE, f.n, _i(f.a), 1 << f.z)),
    Encoding("ADDI, ADDIW", "aaaaaaaaaaaa nnnnn 000 ddddd 001.011", lambda f: adds(f.d, f.n, _i(f.a))),
    Encoding("ANDI", "iiiiiiiiiiii nnnnn 111 ddddd 0010011", lambda f: does(Op.AND, rd=f.d, rn=f.n, imm=_i(f.i))),
    Encoding("ORI", "iiiiiiiiiiii nnnnn 110 ddddd 0010011", lambda f: does(Op.OR, rd=f.d, rn=f.n, imm=_i(f.i))),
    Encoding("SLLI", "000000 iiiiii mmmmm 001 ddddd 0010011", lambda f: adds(f.d, ZERO, rm=f.m) | {"shift": f.i}),
    Encoding("SRLI", "000000 iiiiii nnnnn 101 ddddd 0010011", lambda f: does(Op.SHIFT_RIGHT, rd=f.d, rn=f.n, imm=f.i)),
    Encoding("SRAI", "010000 iiiiii nnnnn 101 ddddd 0010011", lambda f: does(Op.SHIFT_SIGNED, rd=f.d, rn=f.n, imm=f.i)),
    Encoding("SLTI, SLTIU", "iiiiiiiiiiii nnnnn 01. ddddd 0010011", lambda f: does(Op.COMPARE, rd=f.d, rn=f.n, imm=_i(f.i))),
    Encoding("OP-IMM", "............ nnnnn ... ddddd 001.011", lambda f: computes(f.d, f.n)),
    Encoding("ADD", "0000000 mmmmm nnnnn 000 ddddd 0110011", lambda f: adds(f.d, f.n, rm=f.m)),
    Encoding("SUB", "0100000 mmmmm nnnnn 000 ddddd 0110011", lambda f: does(Op.SUBTRACT, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("SLL", "0000000 mmmmm nnnnn 001 ddddd 0110011", lambda f: does(Op.SHIFT_LEFT, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("SLT, SLTU", "0000000 mmmmm nnnnn 01. ddddd 0110011", lambda f: does(Op.COMPARE, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("OR", "0000000 mmmmm nnnnn 110 ddddd 0110011", lambda f: does(Op.OR, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("AND", "0000000 mmmmm nnnnn 111 ddddd 0110011", lambda f: does(Op.AND, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("MUL", "0000001 mmmmm nnnnn 000 ddddd 0110011", lambda f: does(Op.MULTIPLY, rd=f.d, rn=f.n, rm=f.m)),
    Encoding("SH1ADD, SH2ADD, SH3ADD", "0010000 nnnnn mmmmm ii0 ddddd 0110011", lambda f: adds(f.d, f.n, rm=f.m) | {"shift": f.i}),
    Encoding("CZERO", "0000111 mmmmm nnnnn 1.1 ddddd 0110011", lambda f: gives_any(f.d, f.n)),
    Encoding("OP", "....... mmmmm nnnnn ... ddddd 011.011", lambda f: computes(f.d, f.n, f.m)),
    Encoding("AMO", "....... mmmmm nnnnn ... ddddd 0101111", lambda f: gives_any(f.d, f.n, f.m)),
    Encoding("MISC-MEM", "............ ..... ... ..... 0001111", nothing),
    Encoding("FMV.X.W, FCLASS", "11100.. ..... ..... ... ddddd 1010011", lambda f: gives_any(f.d)),
    Encoding("FCVT to an integer", "11000.. ..... ..... ... ddddd 1010011", lambda f: computes(f.d)),
    Encoding("FEQ, FLT, FLE", "10100.. ..... ..... ... ddddd 1010011", lambda f: computes(f.d)),
    Encoding("FMV.W.X, FCVT from an integer", "11.10.. ..... nnnnn ... ..... 1010011", lambda f: computes(ZERO, f.n)),
    Encoding("OP-FP", "......................... 1010011", lambda f: does(Op.OTHER)),
    Encoding("MADD, MSUB, NMSUB, NMADD", "......................... 100..11", lambda f: does(Op.OTHER)),
    Encoding("ECALL", "000000000000 00000 000 00000 1110011", lambda f: adds(A0, ELSEWHERE) | {"reads": _ARGUMENTS, "writes": 1 << A1}),
    Encoding("EBREAK", "000000000001 00000 000 00000 1110011", only(Flow.BREAKPOINT)),
    Encoding("UNIMP", "110000000000 00000 001 00000 1110011", only(Flow.STOP)),
    Encoding("MRET, SRET", "00.1000 00010 00000 000 00000 1110011", only(Flow.RESUME)),
    Encoding("WFI, SFENCE and the like", "............ ..... 000 00000 1110011", nothing),
    Encoding("CSRRW, CSRRS, CSRRC", "cccccccccccc nnnnn 0oo ddddd 1110011", lambda f: _csr(f, f.n, 0)),
    Encoding("CSRRWI, CSRRSI, CSRRCI", "cccccccccccc nnnnn 1oo ddddd 1110011", lambda f: _csr(f, ZERO, f.n)),
)

# Most of these name only the registers from x8 to x15.
_COMPRESSED = (
    Encoding("C.UNIMP", "000 00000000 000 00", only(Flow.STOP)),
    Encoding("C.ADDI4SPN", "000 iiiiiiii ddd 00", lambda f: adds(8 + f.d, SP, scatter(f.i, "5:4|9:6|2|3"))),
    Encoding("C.FLD", "001 iii nnn ii ... 00", lambda f: _load(ELSEWHERE, 8 + f.n, scatter(f.i, "5:3|7:6"), 8)),
    Encoding("C.LW", "010 aaa nnn aa ddd 00", lambda f: _load(8 + f.d, 8 + f.n, scatter(f.a, "5:3|2|6"), 4)),
    Encoding("C.FLW", "011 iii nnn ii ... 00", lambda f: _load(ELSEWHERE, 8 + f.n, scatter(f.i, "5:3|2|6"), 4)),
    Encoding("C.LBU", "100 000 nnn ii ddd 00", lambda f: _load(8 + f.d, 8 + f.n, scatter(f.i, "0|1"), 1)),
    Encoding("C.LHU, C.LH", "100 001 nnn si ddd 00", lambda f: _load(8 + f.d, 8 + f.n, 2 * f.i, 2) | {"signed": f.s}),
    Encoding("C.SB, C.SH", "100 01z nnn ii ttt 00", lambda f: _store(8 + f.t, 8 + f.n, scatter(f.i, "0|1"), 1 + f.z)),
    Encoding("C.FSD", "101 iii nnn ii ... 00", lambda f: _store(ELSEWHERE, 8 + f.n, scatter(f.i, "5:3|7:6"), 8)),
    Encoding("C.SW", "110 aaa nnn aa ttt 00", lambda f: _store(8 + f.t, 8 + f.n, scatter(f.a, "5:3|2|6"), 4)),
    Encoding("C.FSW", "111 iii nnn ii ... 00", lambda f: _store(ELSEWHERE, 8 + f.n, scatter(f.i, "5:3|2|6"), 4)),
    Encoding("C.NOP", "000 0 00000 00000 01", nothing),
    Encoding("C.ADDI", "000 a ddddd aaaaa 01", lambda f: adds(f.d, f.d, _six(f.a))),
    Encoding("C.JAL", "001 aaaaaaaaaaa 01", lambda f: _jump(RA, PC, _cj(f.a))),
    Encoding("C.LI", "010 i ddddd iiiii 01", lambda f: adds(f.d, ZERO, _six(f.i))),
    Encoding("C.ADDI16SP", "011 i 00010 iiiii 01", lambda f: adds(SP, SP, scatter(f.i, "9|4|6|8:7|5", signed=True))),
    Encoding("C.LUI", "011 a ddddd aaaaa 01", lambda f: adds(f.d, ZERO, _six(f.a) << 12) | {"is_upper": 1}),
    Encoding("C.SRLI", "100 i 00 ddd iiiii 01", lambda f: does(Op.SHIFT_RIGHT, rd=8 + f.d, rn=8 + f.d, imm=f.i)),
    Encoding("C.ANDI", "100 i 10 ddd iiiii 01", lambda f: does(Op.AND, rd=8 + f.d, rn=8 + f.d, imm=_six(f.i))),
    Encoding("C.SUB", "100 0 11 ddd 00 mmm 01", lambda f: does(Op.SUBTRACT, rd=8 + f.d, rn=8 + f.d, rm=8 + f.m)),
    Encoding("C.OR", "100 0 11 ddd 10 mmm 01", lambda f: does(Op.OR, rd=8 + f.d, rn=8 + f.d, rm=8 + f.m)),
    Encoding("C.AND", "100 0 11 ddd 11 mmm 01", lambda f: does(Op.AND, rd=8 + f.d, rn=8 + f.d, rm=8 + f.m)),
    Encoding("C.SRAI", "100 i 01 ddd iiiii 01", lambda f: does(Op.SHIFT_SIGNED, rd=8 + f.d, rn=8 + f.d, imm=f.i)),
    Encoding("C.XOR and the like", "100 . 11 ddd .. mmm 01", lambda f: computes(8 + f.d, 8 + f.d, 8 + f.m)),
    Encoding("C.J", "101 aaaaaaaaaaa 01", lambda f: _jump(0, PC, _cj(f.a))),
    Encoding("C.BEQZ, C.BNEZ", "11. aaa nnn aaaaa 01", lambda f: _branch(scatter(f.a, "8|4:3|7:6|2:1|5", signed=True), 8 + f.n)),
    Encoding("C.SLLI", "000 i ddddd iiiii 10", lambda f: adds(f.d, ZERO, rm=f.d) | {"shift": f.i}),
    Encoding("C.FLDSP", "001 i ..... iiiii 10", lambda f: _load(ELSEWHERE, SP, scatter(f.i, "5|4:3|8:6"), 8)),
    Encoding("C.LWSP", "010 i ddddd iiiii 10", lambda f: _load(f.d, SP, scatter(f.i, "5|4:2|7:6"), 4)),
    Encoding("C.FLWSP", "011 i ..... iiiii 10", lambda f: _load(ELSEWHERE, SP, scatter(f.i, "5|4:2|7:6"), 4)),
    Encoding("C.EBREAK", "100 1 00000 00000 10", only(Flow.BREAKPOINT)),
    Encoding("C.JR, C.JALR", "100 l nnnnn 00000 10", lambda f: _jump(f.l * RA, f.n, 0)),
    Encoding("C.MV", "100 0 ddddd mmmmm 10", lambda f: adds(f.d, f.m)),
    Encoding("C.ADD", "100 1 ddddd mmmmm 10", lambda f: adds(f.d, f.d, rm=f.m)),
    Encoding("C.FSDSP", "101 iiiiii ..... 10", lambda f: _store(ELSEWHERE, SP, scatter(f.i, "5:3|8:6"), 8)),
    Encoding("C.SWSP", "110 iiiiii ttttt 10", lambda f: _store(f.t, SP, scatter(f.i, "5:2|7:6"), 4)),
    Encoding("C.FSWSP", "111 iiiiii ..... 10", lambda f: _store(ELSEWHERE, SP, scatter(f.i, "5:2|7:6"), 4)),
)

# These take over some of the encodings above.
_RV64 = (
    Encoding("C.LD", "011 iii nnn ii ddd 00", lambda f: _load(8 + f.d, 8 + f.n, scatter(f.i, "5:3|7:6"), 8)),
    Encoding("C.SD", "111 iii nnn ii ttt 00", lambda f: _store(8 + f.t, 8 + f.n, scatter(f.i, "5:3|7:6"), 8)),
    Encoding("C.ADDIW", "001 i ddddd iiiii 01", lambda f: adds(f.d, f.d, _six(f.i))),
    Encoding("C.LDSP", "011 i ddddd iiiii 10", lambda f: _load(f.d, SP, scatter(f.i, "5|4:3|8:6"), 8)),
    Encoding("C.SDSP", "111 iiiiii ttttt 10", lambda f: _store(f.t, SP, scatter(f.i, "5:3|8:6"), 8)),
)


def _zcmp(word_size: int) -> tuple[Encoding, ...]:
    def saved(field: Ints) -> Ints:
        return np.where(field < 2, 8 + field, 16 + field)

    return (
        Encoding("CM.PUSH, CM.POP, CM.POPRETZ, CM.POPRET", "101 11 kk 0 rrrr ss 10", lambda f: _push_or_pop(f, word_size)),
        Encoding("CM.MVSA01", "101 011 ppp 01 qqq 10", lambda f: gives_any(saved(f.p), A0, A1) | {"writes": 1 << saved(f.q)}),
        Encoding("CM.MVA01S", "101 011 ppp 11 qqq 10", lambda f: gives_any(A0, saved(f.p), saved(f.q)) | {"writes": 1 << A1}),
        Encoding("CM.JT, CM.JALT", "101 ........... 10", only(Flow.NOT_UNDERSTOOD)),
    )
# fmt: on


TABLE: tuple[Encoding, ...] = (*_BASE, *_COMPRESSED)
ALIASES = {0: ZERO}


def decode(program: Program) -> Instructions:
    contents = program.contents
    half = halfwords(contents)
    is_wide = half & 3 == 3
    index = instruction_starts(is_wide, program)
    word = half[index] | (half[index + 1] * is_wide[index]).astype(np.int64) << 16
    table = (*_RV64, *TABLE) if contents.word_size == 8 else TABLE
    if b"_zcmp" in contents.elf.note_section(".riscv.attributes"):
        table = (*_zcmp(contents.word_size), *table)
    return Instructions.decoded(program, 2 * index, word, table, ALIASES)


INSTRUCTION_SET = InstructionSet(
    decode=decode,
    stack_pointer=SP,
    links=(RA, T0),
    arguments=range(A0, A0 + 8),
    caller_saved=_CALLER_SAVED,
    bases={GP: "__global_pointer$"},
    floats=(
        "....... ..... ..... ... ..... 0.00111",  # LOAD-FP, STORE-FP
        "....... ..... ..... ... ..... 1010011",  # OP-FP
        "....... ..... ..... ... ..... 100..11",  # MADD, MSUB, NMSUB, NMADD
        "0000000 0001. ..... ... ..... 1110011",  # the CSRs frm and fcsr
        ".11 ........... .0",  # C.FLW, C.FSW, C.FLWSP, C.FSWSP
    ),
    doubles=(
        "....... ..... ..... 011 ..... 0.00111",  # FLD, FSD
        ".....01 ..... ..... ... ..... 1010011",  # OP-FP with the format D
        ".....01 ..... ..... ... ..... 100..11",
        "0100000 00001 ..... ... ..... 1010011",  # FCVT.S.D
        ".01 ........... .0",  # C.FLD, C.FSD, C.FLDSP, C.FSDSP
    ),
)
