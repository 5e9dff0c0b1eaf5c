"""Little-endian Xtensa, by the names of the instruction set's reference manual.

Instructions are two or three bytes long, and zeros pad the gap after a jump, so code has to be
walked from each function's start.
"""

# A row of the table stays on one line, so that the patterns can be read as a column.
# ruff: noqa: E501

from array import array

import numpy as np

from sizer.arch.instructions import (
    ELSEWHERE,
    PC,
    PC_DOWN,
    PC_UP,
    ZERO,
    Encoding,
    Fields,
    Flow,
    Forms,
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
)
from sizer.arch.program import Program, words_at
from sizer.model.arrays import Ints, distinct, expand, sign_extend

SP = 1
# By an instruction's first byte. Those with op0 from 8 to 13 are narrow.
WIDTHS = bytes(2 if 8 <= byte & 0xF <= 13 else 3 for byte in range(256))
_LONGEST_PADDING = 16
_VECBASE, _FIRST_EPC, _LAST_EPC = 231, 177, 183
_CALL0_CALLER_SAVED = 0x0FFD


def _branch(offset: Ints, *compared: Ints) -> Meaning:
    return adds(PC, PC, offset + 4) | {"flow": Flow.BRANCH, "reads": mask_of(*compared)}


def _call(flow: Flow, f: Fields, base: Number, offset: Number) -> Meaning:
    window = 4 * f.n
    writes = np.where(window, 0xFFFF >> window << window, _CALL0_CALLER_SAVED)
    return adds(PC, base, offset) | {"flow": flow, "ra": window, "shift": window, "writes": writes}


def _access(stores: Number, rt: Number, rn: Number, imm: Number, size: Number = 4) -> Meaning:
    return does(np.where(stores, Op.STORE, Op.LOAD), rd=rt, rn=rn, imm=imm, size=size)


def _write_special(f: Fields, rd: Number) -> Meaning:
    is_epc = (f.c >= _FIRST_EPC) & (f.c <= _LAST_EPC)
    special = np.select([f.c == _VECBASE, is_epc], [Special.VECTOR_BASE, Special.RESUME_ADDRESS])
    return does(Op.WRITE_SPECIAL, rd=rd, rn=f.t, special=special)


def _or(f: Fields) -> Meaning:
    is_move = f.s == f.t
    return does(np.where(is_move, Op.ADD, Op.OR), rd=f.r, rn=f.s, rm=np.where(is_move, ZERO, f.t))


def _movi_n(f: Fields) -> Meaning:
    value = f.h << 4 | f.l
    return adds(f.s, ZERO, np.where(value >= 96, value - 128, value))


def _return(f: Fields) -> Meaning:
    return adds(PC, 0) | {"unwinds": f.w}


# fmt: off
LOOP = Encoding("LOOP, LOOPNEZ, LOOPGTZ", "aaaaaaaa 10.. ssss 0111 0110", lambda f: _branch(f.a, f.s))
ENTRY = Encoding("ENTRY", "iiiiiiiiiiii ssss 0011 0110", lambda f: adds(f.s, f.s, -8 * f.i))
TABLE = (
    Encoding("L32I.N, S32I.N", "iiii ssss tttt 100w", lambda f: _access(f.w, f.t, f.s, 4 * f.i)),
    Encoding("ADD.N", "rrrr ssss tttt 1010", lambda f: adds(f.r, f.s, rm=f.t)),
    Encoding("ADDI.N", "rrrr ssss iiii 1011", lambda f: adds(f.r, f.s, np.where(f.i, f.i, -1))),
    Encoding("MOVI.N", "llll ssss 0hhh 1100", _movi_n),
    Encoding("BEQZ.N, BNEZ.N", "aaaa ssss 1.aa 1100", lambda f: _branch((f.a & 3) << 4 | f.a >> 2, f.s)),
    Encoding("MOV.N", "0000 ssss tttt 1101", lambda f: adds(f.t, f.s)),
    Encoding("RET.N, RETW.N", "1111 0000 000w 1101", _return),
    Encoding("ILL.N", "1111 0000 0110 1101", only(Flow.STOP)),
    Encoding("NOP.N, BREAK.N", "1111 .... 001. 1101", nothing),

    Encoding("L32R", "aaaaaaaaaaaaaaaa tttt 0001", lambda f: _access(0, f.t, PC_UP, 4 * (f.a - 0x10000))),
    Encoding("CALLn", "aaaaaaaaaaaaaaaaaa nn 0101", lambda f: _call(Flow.CALL, f, PC_DOWN, 4 * sign_extend(f.a, 18) + 4)),
    Encoding("J", "aaaaaaaaaaaaaaaaaa 00 0110", lambda f: _branch(sign_extend(f.a, 18)) | {"flow": Flow.JUMP}),
    Encoding("BEQZ, BNEZ, BLTZ, BGEZ", "aaaaaaaaaaaa ssss ..01 0110", lambda f: _branch(sign_extend(f.a, 12), f.s)),
    ENTRY,
    LOOP,
    Encoding("BEQI, BF and the like", "aaaaaaaa .... ssss ..1. 0110", lambda f: _branch(sign_extend(f.a, 8), f.s)),
    Encoding("BEQ, BBCI and the like", "aaaaaaaa .... ssss tttt 0111", lambda f: _branch(sign_extend(f.a, 8), f.s, f.t)),

    Encoding("Cache control", "........ 0111 .... .... 0010", nothing),
    Encoding("L8UI, L16UI, L32I, S8I, S16I, S32I", "iiiiiiii 0wzz ssss tttt 0010", lambda f: _access(f.w, f.t, f.s, f.i << f.z, 1 << f.z)),
    Encoding("L16SI", "iiiiiiii 1001 ssss tttt 0010", lambda f: _access(0, f.t, f.s, 2 * f.i, 2) | {"signed": 1}),
    Encoding("MOVI", "llllllll 1010 hhhh tttt 0010", lambda f: adds(f.t, ZERO, sign_extend(f.h << 8 | f.l, 12))),
    Encoding("L32AI, S32RI", "iiiiiiii 1w11 ssss tttt 0010", lambda f: _access(f.w, f.t, f.s, 4 * f.i)),
    Encoding("ADDI, ADDMI", "iiiiiiii 110m ssss tttt 0010", lambda f: adds(f.t, f.s, sign_extend(f.i, 8) << 8 * f.m)),
    Encoding("S32C1I", "........ 1110 ssss tttt 0010", lambda f: gives_any(f.t, f.s, f.t)),
    Encoding("LSI, SSI", "iiiiiiii 0w00 ssss .... 0011", lambda f: _access(f.w, ELSEWHERE, f.s, 4 * f.i)),
    Encoding("LSIU, SSIU", "........ 1... ssss .... 0011", lambda f: computes(f.s, f.s)),

    Encoding("ILL", "0000 0000 0000 0000 0000 0000", only(Flow.STOP)),
    Encoding("RET, RETW", "0000 0000 0000 .... 100w 0000", _return),
    Encoding("JX", "0000 0000 0000 ssss 1010 0000", lambda f: adds(PC, f.s)),
    Encoding("CALLXn", "0000 0000 0000 ssss 11nn 0000", lambda f: _call(Flow.CALL_REGISTER, f, f.s, 0)),
    Encoding("MOVSP", "0000 0000 0001 ssss tttt 0000", lambda f: adds(f.t, f.s)),
    Encoding("RFWO, RFWU", "0000 0000 0011 010. 0000 0000", only(Flow.RETURN)),
    Encoding("RFE, RFI", "0000 0000 0011 .... 000. 0000", only(Flow.RESUME)),
    Encoding("BREAK 1, 15, which is gcc's trap", "0000 0000 0100 0001 1111 0000", only(Flow.STOP)),
    Encoding("RSIL", "0000 0000 0110 .... tttt 0000", lambda f: does(Op.READ_SPECIAL, rd=f.t)),
    Encoding("NOP, MEMW, SYSCALL and the like", "0000 0000 .... .... .... 0000", nothing),
    Encoding("AND", "0001 0000 rrrr ssss tttt 0000", lambda f: does(Op.AND, rd=f.r, rn=f.s, rm=f.t)),
    Encoding("NOP, as OR a1, a1, a1", "0010 0000 0001 0001 0001 0000", nothing),
    Encoding("OR", "0010 0000 rrrr ssss tttt 0000", _or),
    Encoding("ROTW", "0100 0000 1000 0000 .... 0000", lambda f: gives_any(0) | {"writes": 0xFFFF & ~(1 << SP)}),
    Encoding("RER, NSA, NSAU", "0100 0000 .11. ssss tttt 0000", lambda f: computes(f.t, f.s, f.t)),
    Encoding("SSR, SSL and the like", "0100 0000 .... .... .... 0000", nothing),
    Encoding("TLB access", "0101 0000 .... ssss tttt 0000", lambda f: computes(np.where(f.t == SP, ZERO, f.t), f.s)),
    Encoding("NEG", "0110 0000 rrrr 0000 tttt 0000", lambda f: does(Op.SUBTRACT, rd=f.r, rm=f.t)),
    Encoding("ADD, ADDX2, ADDX4, ADDX8", "10ii 0000 rrrr ssss tttt 0000", lambda f: adds(f.r, f.t, rm=f.s) | {"shift": f.i}),
    Encoding("SUB", "1100 0000 rrrr ssss tttt 0000", lambda f: does(Op.SUBTRACT, rd=f.r, rn=f.s, rm=f.t)),
    Encoding("SLLI", "000i 0001 rrrr ssss iiii 0000", lambda f: adds(f.r, ZERO, rm=f.s) | {"shift": 32 - f.i}),
    Encoding("SRLI", "0100 0001 rrrr iiii tttt 0000", lambda f: does(Op.SHIFT_RIGHT, rd=f.r, rn=f.t, imm=f.i)),
    Encoding("XSR", "0110 0001 cccccccc tttt 0000", lambda f: _write_special(f, f.t)),
    Encoding("Booleans", "00.. 0010 .... .... .... 0000", nothing),
    Encoding("XORB", "0100 0010 .... .... .... 0000", nothing),
    Encoding("MULL", "1000 0010 rrrr ssss tttt 0000", lambda f: does(Op.MULTIPLY, rd=f.r, rn=f.s, rm=f.t)),
    Encoding("RSR", "0000 0011 ........ tttt 0000", lambda f: does(Op.READ_SPECIAL, rd=f.t)),
    Encoding("WSR", "0001 0011 cccccccc tttt 0000", lambda f: _write_special(f, ZERO)),
    Encoding("WUR", "1111 0011 ........ tttt 0000", lambda f: computes(ZERO, f.t)),
    Encoding("MOVEQZ, MOVNEZ, MOVLTZ, MOVGEZ", "10.. 0011 rrrr ssss .... 0000", lambda f: gives_any(f.r, f.r, f.s)),
    Encoding("MOVF, MOVT", "110. 0011 rrrr ssss .... 0000", lambda f: gives_any(f.r, f.r, f.s)),
    Encoding("EXTUI, from bit 0", "wwww 0100 rrrr 0000 tttt 0000", lambda f: does(Op.AND, rd=f.r, rn=f.t, imm=(2 << f.w) - 1)),
    Encoding("EXTUI", ".... 010. rrrr .... tttt 0000", lambda f: computes(f.r, f.t)),
    Encoding("Other arithmetic", ".... 00.. rrrr ssss tttt 0000", lambda f: computes(f.r, f.s, f.t)),
    Encoding("LSX, SSX and their updating forms", "0.0u 1000 .... ssss tttt 0000", lambda f: computes(np.where(f.u, f.s, ZERO), f.s, f.t)),
    Encoding("L32E, S32E", "0w00 1001 iiii ssss tttt 0000", lambda f: _access(f.w, f.t, f.s, 4 * (f.i - 16))),
    Encoding("RFR", "1111 1010 rrrr .... 0100 0000", lambda f: gives_any(f.r)),
    Encoding("ROUND.S, TRUNC.S, FLOOR.S, CEIL.S", "10.. 1010 rrrr .... .... 0000", lambda f: computes(f.r)),
    Encoding("UTRUNC.S", "1110 1010 rrrr .... .... 0000", lambda f: computes(f.r)),
    Encoding("Other float arithmetic", ".... 101. .... ssss .... 0000", lambda f: computes(ZERO, f.s)),
)
# fmt: on
ALIASES: dict[int, int] = {}


def decode(program: Program) -> Instructions:
    contents, functions = program.contents, program.functions
    widths = np.frombuffer(WIDTHS, np.uint8)[np.frombuffer(contents.data, np.uint8)]
    site = _instruction_starts(program, widths.astype(np.int64))
    # Where a function's size ends inside an instruction, what follows is another's.
    width = np.minimum(widths[site], functions.end[functions.find(site)] - site)
    code = Instructions.decoded(program, site, words_at(contents, site, width), TABLE, ALIASES)

    # The core itself jumps back from the last instruction of a loop.
    loops = code.rows_with(code.forms.word & LOOP.mask == LOOP.bits)
    last = np.searchsorted(site, contents.position(code.target[loops])) - 1
    loops, last = loops[last > loops], last[last > loops]
    code.skip[last] = loops + 1 - last
    return code


def is_windowed(code: Instructions) -> bool:
    return bool((code.forms.word & ENTRY.mask == ENTRY.bits).any())


def _instruction_starts(program: Program, widths: Ints) -> Ints:
    contents, functions = program.contents, program.functions
    data = contents.data
    # What would be at each byte, if an instruction started there.
    everywhere = expand(functions.start, functions.end - functions.start)
    word = words_at(contents, everywhere, widths[everywhere])
    words = distinct(word)
    forms, form = Forms(words, TABLE, ALIASES), np.searchsorted(words, word)
    distances, leaves = np.zeros(len(data), np.int64), np.zeros(len(data), bool)
    distances[everywhere] = (forms.imm * np.isin(forms.flow, (Flow.BRANCH, Flow.JUMP)))[form]
    leaves[everywhere] = (forms.flow >= Flow.JUMP)[form]

    sites, landings = array("q"), set(program.case_labels().tolist())
    distance, is_last = distances.data, leaves.data
    for at, end in zip(functions.start.tolist(), functions.end.tolist(), strict=True):
        while at < end:
            sites.append(at)
            if distance[at]:
                landings.add(at + distance[at])
            after = at + WIDTHS[data[at]]
            # Skip zeros, but not the first byte of an instruction that something branches to.
            limit = after + _LONGEST_PADDING if is_last[at] else after
            while after < limit and not data[after] and after not in landings:
                after += 1
            at = after
    return np.array(sites, np.int64)


INSTRUCTION_SET = InstructionSet(
    decode=decode,
    stack_pointer=SP,
    links=(0,),
    arguments=range(2, 8),
    caller_saved=_CALL0_CALLER_SAVED,
    floats=(
        ".... .... .... .... .... 0011",  # LSI, SSI
        ".... 1000 .... .... .... 0000",  # LSX, SSX
        ".... 101. .... .... .... 0000",  # arithmetic
    ),
)
