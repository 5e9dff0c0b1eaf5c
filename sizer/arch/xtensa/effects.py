"""What one Xtensa instruction does with registers."""

from sizer.arch.listing import Effect, Flow, Offset, signed
from sizer.arch.xtensa import opcodes as op

_LOADS = {op.L8UI: 1, op.L16UI: 2, op.L16SI: 2, op.L32I: 4}  # and the size of each
_STORES = {op.S8I: 1, op.S16I: 2, op.S32I: 4}


def effect_of(word: int) -> Effect:
    if op.WIDTHS[word & 0xFF] == 2:
        word = op.widened(word)
    t, s, r, imm8 = word >> 4 & 0xF, word >> 8 & 0xF, word >> 12 & 0xF, word >> 16
    if op.CALLN.fits(word) or op.CALLXN.fits(word):
        turned = (t & 3) * 4
        return Effect(tuple(range(turned, 16) if turned else range(12)), flow=Flow.CALL)
    if op.ILL.fits(word) or op.ILL_N.fits(word):
        return Effect(flow=Flow.TRAP)
    if op.J.fits(word) or op.JX.fits(word):
        return Effect(flow=Flow.JUMP if op.J.fits(word) else Flow.INDIRECT)
    if any(each.fits(word) for each in op.RETURNS):
        return Effect(flow=Flow.RETURN)
    if op.ENTRY.fits(word):
        return Effect()
    if any(each.fits(word) for each in op.BRANCHES):
        return Effect(compares=(s, t) if op.B.fits(word) else (), flow=Flow.BRANCH)
    if op.L32R.fits(word):
        return Effect((t,))
    if (opcode := word & op.RRI8) in _LOADS:
        return Effect((t,), access=Offset(s, imm8 * _LOADS[opcode]))
    if opcode in _STORES:
        return Effect(access=Offset(s, imm8 * _STORES[opcode]))
    if opcode in (op.ADDI, op.ADDMI):
        return Effect((t,), copy=Offset(s, signed(imm8, 8) << (8 if opcode == op.ADDMI else 0)))
    if opcode == op.MOVI:
        return Effect((t,))
    if (opcode := word & op.RRR) == op.OR and s == t:
        return Effect((r,), copy=Offset(s, 0))
    if opcode == op.SUB:
        return Effect((r,), compares=(s, t))
    if opcode in (op.ADD, op.ADDX2, op.ADDX4, op.ADDX8):
        return Effect((r,), adds=(s, t))
    if op.MEMW.fits(word) or op.NOP.fits(word):
        return Effect()
    return Effect((r, t) if op.may_write_t(word) else (r,))
