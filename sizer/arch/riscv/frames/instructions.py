"""Control flow and the stack pointer's moves, for all RISC-V instructions at once."""

import numpy as np
from numpy.typing import NDArray

from sizer.arch import frames
from sizer.arch.frames import Instructions
from sizer.arch.riscv.decode import (
    CONDITIONAL,
    DIRECT,
    INDIRECT,
    STOP,
    Code,
    decode,
)
from sizer.arch.riscv.frames.operations import A0, A1, C_LDSP, Operations
from sizer.arch.riscv.opcodes import (
    AUIPC,
    C_ADDI,
    C_EBREAK,
    C_LUI,
    C_LWSP,
    C_OPCODE,
    EBREAK,
    JALR,
    LOAD,
    LUI,
    MRET,
    OP_FP,
    OP_IMM,
    OPCODE,
    RA,
    SP,
    SRET,
    STORE,
    SYSTEM,
    T0,
    UNIMP,
    opcode_of,
)
from sizer.arch.scan import Program
from sizer.model.arrays import Flags, Ints, among, distinct, sign_extend

_CUSTOM = (0x0B, 0x2B, 0x5B, 0x7B, 0x1F, 0x3F, 0x5F, 0x7F)  # and those of more than 32 bits
_FP_TO_INTEGER = (0x14, 0x18, 0x1C)  # funct5: compare, convert, move
_C_FSDSP = 0xA002
_MTVEC, _STVEC = 0x305, 0x105
_SAVED_BY_PUSH = 0x0FFC0302  # ra and s0 to s11


def decode_instructions(program: Program) -> Instructions:
    code = program.once(decode)
    count, operations = len(code.site), Operations(code)
    major = code.low.astype(np.uint8) & np.uint8(0x7F)
    found = Instructions(
        site=code.site,
        flow=np.zeros(count, np.uint8),
        conditional=code.role == CONDITIONAL,
        target=np.zeros(count, np.int64),
        grows=np.zeros(count, np.int32),
        writes=np.uint32(1) << code.writes,
        stores=(major == STORE) | (code.low & 0xC001 == 0xC000),
        operation=operations.operation,
        destination=operations.destination,
        stored=operations.stored,
        may_read=operations.may_read,
        saving_calls=_transfers_linked_by_t0(code),
    )
    _add_transfers(found, program, code)
    _add_stack_moves(found, code)
    _add_rare(found, code, major)
    if b"_zcmp" in program.contents.elf.note_section(".riscv.attributes"):
        _add_pushes_and_pops(found, code)
    return found


def _transfers_linked_by_t0(code: Code) -> Ints:
    rows = np.flatnonzero(code.writes == T0)
    return rows[np.isin(code.role[rows], (DIRECT, INDIRECT))]


def _add_transfers(found: Instructions, program: Program, code: Code) -> None:
    found.target[code.jumps] = code.jump_targets
    found.flow[code.jumps] = np.where(code.writes[code.jumps] != 0, frames.CALL, frames.JUMP)

    rows = np.flatnonzero(code.role == INDIRECT)
    is_wide, links = code.low[rows] & OPCODE == JALR, code.writes[rows] != 0
    register = np.where(is_wide, code.base[rows], code.low[rows] >> 7 & 31)
    flow = np.where(links, frames.CALL_REGISTER, frames.JUMP_REGISTER)
    flow[~links & _returns(program, code, rows, register)] = frames.RETURN
    # A far call or jump follows the auipc or lui that holds the upper half of its target.
    before = np.maximum(rows - 1, 0)
    is_upper = np.zeros(len(code.site), bool)
    is_upper[code.uppers()] = True
    far = is_wide & is_upper[before] & (code.writes[before] == register)
    flow[far] = np.where(links[far], frames.CALL, frames.JUMP)
    found.flow[rows] = flow
    target = code.upper_values(before[far]) + code.offsets(rows[far])
    found.target[rows[far]] = target & code.address_mask

    calls = np.flatnonzero((found.flow == frames.CALL) | (found.flow == frames.CALL_REGISTER))
    found.writes[calls[code.writes[calls] == RA]] |= 1 << A0 | 1 << A1
    found.flow[(code.role == STOP) | (code.low == C_EBREAK)] = frames.STOP


def _returns(program: Program, code: Code, rows: Ints, register: Ints) -> Flags:
    """Outlined code and the routines that save registers return through t0.

    Start-up code also jumps through t0 or ra, after it has put an address there.
    """

    function = program.functions.find(code.site[rows])

    def in_function_with(others: Ints) -> Flags:
        return among(function, distinct(program.functions.find(code.site[others])))

    to_ra = np.flatnonzero(code.writes == RA)
    opcode = opcode_of(code.low[to_ra].astype(np.int64))
    sets_ra = in_function_with(to_ra[(opcode == OP_IMM) & (code.base[to_ra] == RA)])
    sets_ra &= ~in_function_with(to_ra[np.isin(opcode, (LOAD, C_LWSP, C_LDSP))])
    sets_t0 = in_function_with(np.flatnonzero(code.writes == T0))
    returns: Flags = ((register == RA) & ~sets_ra) | ((register == T0) & ~sets_t0)
    return returns


def _add_stack_moves(found: Instructions, code: Code) -> None:
    rows = np.flatnonzero(code.writes == SP)
    word = code.word(rows)
    is_addi = word & 0xFF07F == SP << 15 | OP_IMM
    is_short_addi, is_addi16sp = word & C_OPCODE == C_ADDI, word & C_OPCODE == C_LUI
    sixteens = word >> 3 & 0x200 | word >> 2 & 16 | word << 1 & 64 | word << 4 & 0x180
    added = np.select(
        [is_addi, is_short_addi, is_addi16sp],
        [
            sign_extend(word >> 20, 12),
            sign_extend(word >> 7 & 32 | word >> 2 & 31, 6),
            sign_extend(sixteens | word << 3 & 32, 10),
        ],
    )
    # In `la sp, top`, the addi completes an address.
    completes = among(rows - 1, rows[np.isin(word & OPCODE, (AUIPC, LUI))])
    constant = (is_addi | is_short_addi | is_addi16sp) & ~completes
    found.grows[rows[constant]] = -added[constant]
    found.writes[rows[constant]] = 0


def _add_rare(found: Instructions, code: Code, major: NDArray[np.uint8]) -> None:
    is_rare = np.isin(np.arange(128), (OP_FP, SYSTEM, *_CUSTOM))
    rows = np.flatnonzero(is_rare[major])
    word, major = code.word(rows), major[rows]
    found.flow[rows[np.isin(major, _CUSTOM)]] = frames.NOT_UNDERSTOOD
    found.flow[rows[np.isin(word, (MRET, SRET))]] = frames.RESUME
    found.flow[rows[np.isin(word, (UNIMP, EBREAK))]] = frames.STOP
    to_integer = (major == OP_FP) & np.isin(word >> 27, _FP_TO_INTEGER)
    found.writes[rows[to_integer]] = 1 << (word[to_integer] >> 7 & 31)
    sets_vector = (word & 0x707F == 0x1000 | SYSTEM) & np.isin(word >> 20, (_MTVEC, _STVEC))
    registers = word[sets_vector] >> 15 & 31
    found.trap_setters.extend(zip(rows[sets_vector].tolist(), registers.tolist(), strict=True))


def _add_pushes_and_pops(found: Instructions, code: Code) -> None:
    """The Zcmp extension, which takes over the encodings of c.fsdsp."""
    rows = np.flatnonzero(code.low & C_OPCODE == _C_FSDSP)
    low = code.low[rows].astype(np.int64)
    is_stack = low & 0x1900 == 0x1800
    is_move = low & 0x1C20 == 0x0C20
    found.writes[rows[is_move]] = _SAVED_BY_PUSH & ~(1 << RA) | 1 << A0 | 1 << A1
    found.flow[rows[~is_stack & ~is_move]] = frames.NOT_UNDERSTOOD
    rows, low = rows[is_stack], low[is_stack]
    listed, kind = low >> 4 & 15, low >> 9 & 3  # push, pop, popretz, popret
    saved = np.where(listed == 15, 13, listed - 3) * code.contents.word_size
    size = (saved + 15 & ~15) + (low >> 2 & 3) * 16
    found.grows[rows] = np.where(kind == 0, size, -size)
    found.writes[rows[kind != 0]] = _SAVED_BY_PUSH
    found.flow[rows[kind >= 2]] = frames.RETURN
