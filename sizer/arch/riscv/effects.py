"""What one RISC-V instruction does with registers."""

from sizer.arch.listing import Effect, Flow, Offset, signed
from sizer.arch.riscv import opcodes as op

_CALLER_SAVED = tuple(sorted(set(range(1, 32)) - op.CALLEE_SAVED))
_ADD, _SUB = 0x00000033, 0x40000033
_SHIFT_AND_ADD = (0x20002033, 0x20004033, 0x20006033)
_R_TYPE = 0xFE00707F


def effect_of(word: int) -> Effect:
    if word in (op.UNIMP, op.C_UNIMP, op.EBREAK, op.C_EBREAK):
        return Effect(flow=Flow.TRAP)
    if word in (op.MRET, op.SRET):
        return Effect(flow=Flow.END)
    return _wide(word) if word & 3 == 3 else _compressed(word)


def _call(link: int) -> Effect:
    # Outlined code is called through t0, and runs with its caller's registers.
    return Effect(writes=_CALLER_SAVED if link == op.RA else (link,), flow=Flow.CALL)


def _wide(word: int) -> Effect:
    opcode, rd, rs1, rs2 = word & op.OPCODE, word >> 7 & 31, word >> 15 & 31, word >> 20 & 31
    from_base = Offset(rs1, signed(word >> 20, 12))
    if opcode in (op.LOAD, op.LOAD_FP):
        return Effect(writes=(rd,) if opcode == op.LOAD else (), access=from_base)
    if opcode in (op.STORE, op.STORE_FP):
        return Effect(access=Offset(rs1, signed(word >> 25 << 5 | rd, 12)))
    if opcode == op.AMO:
        return Effect(writes=(rd,), access=Offset(rs1, 0))
    if opcode == op.OP_IMM and word >> 12 & 7 == 0:
        return Effect(writes=(rd,), copy=from_base)
    if opcode == op.BRANCH:
        return Effect(compares=(rs1, rs2), flow=Flow.BRANCH)
    if opcode in (op.JAL, op.JALR):
        return _call(rd) if rd else Effect(flow=Flow.JUMP if opcode == op.JAL else Flow.END)
    if word & _R_TYPE == _SUB:
        return Effect(writes=(rd,), compares=(rs1, rs2))
    if word & _R_TYPE in (_ADD, *_SHIFT_AND_ADD):
        return Effect(writes=(rd,), adds=(rs1, rs2))
    return Effect(writes=(rd,))


def _compressed(word: int) -> Effect:
    opcode, rd, rs2 = word & op.C_OPCODE, word >> 7 & 31, word >> 2 & 31
    small_rs1, small_rs2, bit_12 = 8 + (rd & 7), 8 + (rs2 & 7), word >> 12 & 1
    if opcode in (op.C_LW, op.C_SW):
        offset = (word >> 10 & 7) << 3 | (word >> 6 & 1) << 2 | (word >> 5 & 1) << 6
        writes = (small_rs2,) if opcode == op.C_LW else ()
        return Effect(writes=writes, access=Offset(small_rs1, offset))
    if opcode == op.C_ADDI:
        return Effect(writes=(rd,), copy=Offset(rd, signed(bit_12 << 5 | rs2, 6)))
    if opcode == op.C_JAL:
        return _call(op.RA)
    if opcode in (op.C_J, op.C_BEQZ, op.C_BNEZ):
        return Effect(flow=Flow.JUMP if opcode == op.C_J else Flow.BRANCH)
    if opcode == op.C_JR_MV_ADD and not rs2:
        return _call(op.RA) if bit_12 else Effect(flow=Flow.END)
    if opcode == op.C_JR_MV_ADD:
        return Effect((rd,), adds=(rd, rs2)) if bit_12 else Effect((rd,), copy=Offset(rs2, 0))
    if opcode == op.C_MISC_ALU:
        is_sub = word & 0x1C60 == 0x0C00
        return Effect(writes=(small_rs1,), compares=(small_rs1, small_rs2) if is_sub else ())
    if opcode == op.C_SWSP:
        return Effect()
    return Effect(writes=(small_rs2,) if word & 3 == 0 else (rd,))
