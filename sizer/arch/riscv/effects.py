"""What one RISC-V instruction does with registers."""

from sizer.arch.listing import Effect, Flow, Offset, signed
from sizer.arch.riscv import opcodes as op

_CALLER_SAVED = tuple(sorted(set(range(1, 32)) - op.CALLEE_SAVED))
_ADD, _SUB = 0x00000033, 0x40000033
_SHIFT_AND_ADD = (0x20002033, 0x20004033, 0x20006033)
_R_TYPE, _WITH_FUNCT3 = 0xFE00707F, 0x707F
_FUSED = (0x43, 0x47, 0x4B, 0x4F)  # fmadd and its like
_FLOAT_TO_INTEGER = (0x14, 0x18, 0x1C)  # the funct5 of comparisons, fcvt.w and fmv.x
_LW, _SW = 0x2003, 0x2023


def effect_of(word: int) -> Effect:
    if word in (op.UNIMP, op.C_UNIMP, op.EBREAK, op.C_EBREAK):
        return Effect(flow=Flow.TRAP)
    if word in (op.MRET, op.SRET):
        return Effect(flow=Flow.RETURN)
    return _wide(word) if word & 3 == 3 else _compressed(word)


def _call(link: int) -> Effect:
    # Code that is called through t0, such as __riscv_save_0, keeps the caller's registers.
    return Effect(writes=_CALLER_SAVED if link == op.RA else (link,), flow=Flow.CALL)


def _jump_to(register: int) -> Effect:
    return Effect(flow=Flow.RETURN if register in (op.RA, op.T0) else Flow.INDIRECT)


def _wide(word: int) -> Effect:
    opcode, rd, rs1, rs2 = word & op.OPCODE, word >> 7 & 31, word >> 15 & 31, word >> 20 & 31
    from_base = Offset(rs1, signed(word >> 20, 12))
    stored = Offset(rs1, signed(word >> 25 << 5 | rd, 12))
    if word & _WITH_FUNCT3 == _LW and rs1 == op.SP and from_base.amount >= 0:
        return Effect(writes=(rd,), stack_slot=from_base.amount)
    if word & _WITH_FUNCT3 == _SW and rs1 == op.SP and stored.amount >= 0:
        return Effect(stack_slot=stored.amount, stores=rs2)
    if opcode in (op.LOAD, op.LOAD_FP):
        return Effect(writes=(rd,) if opcode == op.LOAD else (), access=from_base)
    if opcode in (op.STORE, op.STORE_FP):
        return Effect(access=stored)
    if opcode == op.AMO:
        return Effect(writes=(rd,), access=Offset(rs1, 0))
    if opcode == op.OP_IMM and word >> 12 & 7 == 0:
        return Effect(writes=(rd,), copy=from_base)
    if opcode == op.BRANCH:
        return Effect(compares=(rs1, rs2), flow=Flow.BRANCH)
    if opcode == op.JAL:
        return _call(rd) if rd else Effect(flow=Flow.JUMP)
    if opcode == op.JALR:
        return _call(rd) if rd else _jump_to(rs1)
    if word & _R_TYPE == _SUB:
        return Effect(writes=(rd,), compares=(rs1, rs2))
    if word & _R_TYPE in (_ADD, *_SHIFT_AND_ADD):
        return Effect(writes=(rd,), adds=(rs1, rs2))
    return Effect(writes=(rd,) if _writes_integer(word) else ())


def _writes_integer(word: int) -> bool:
    opcode = word & op.OPCODE
    if opcode == op.OP_FP:
        return word >> 27 in _FLOAT_TO_INTEGER
    return opcode not in _FUSED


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
        return _call(op.RA) if bit_12 else _jump_to(rd)
    if opcode == op.C_JR_MV_ADD:
        return Effect((rd,), adds=(rd, rs2)) if bit_12 else Effect((rd,), copy=Offset(rs2, 0))
    if opcode == op.C_MISC_ALU:
        is_sub = word & 0x1C60 == 0x0C00
        return Effect(writes=(small_rs1,), compares=(small_rs1, small_rs2) if is_sub else ())
    if opcode == op.C_SWSP:
        return Effect(stack_slot=(word >> 9 & 15) << 2 | (word >> 7 & 3) << 6, stores=rs2)
    if opcode == op.C_LWSP:
        return Effect((rd,), stack_slot=bit_12 << 5 | (word >> 4 & 7) << 2 | (word >> 2 & 3) << 6)
    if word & 3 == 0:  # but for c.addi4spn, the rest of this quadrant moves floats
        return Effect((small_rs2,) if opcode == op.C_ADDI4SPN else ())
    return Effect((rd,) if opcode in (op.C_LI, op.C_LUI, op.C_SLLI) else ())
