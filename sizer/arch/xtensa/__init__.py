"""Xtensa, with the windowed or the call0 convention."""

import numpy as np

from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import Flow
from sizer.arch.listing import Listing, Role
from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.xtensa.encodings import INSTRUCTION_SET, WIDTHS
from sizer.model.arrays import Ints, ints

R_XTENSA_32 = 1

# The instructions that a linker puts in the place of others, with 0 for their operands.
_L32I, _S32I, _MOVI, _ADDI, _OR, _ADD = 0x2002, 0x6002, 0xA002, 0xC002, 0x200000, 0x800000
_BZ, _CALLN, _NOP, _OR_A1_A1_A1 = 0x16, 0x05, 0x20F0, _OR | 0x1110
_L32I_N, _S32I_N, _ADD_N, _ADDI_N, _MOVI_N_OR_BZ_N, _MOV_N = range(0x8, 0xE)  # their op0
_WITHOUT_OPERANDS = {0xF00D: 0x80, 0xF01D: 0x90, 0xF03D: _NOP}  # ret.n, retw.n and nop.n


def _width_of(word: Ints) -> Ints:
    return ints(WIDTHS).take(word & 0xFF)


def _undo_relaxation(listing: Listing, graph: FlowGraph) -> None:
    """The linker turns l32r with callx into a call, shares literals, and widens or narrows other
    instructions to keep what follows aligned.
    """
    code, forms = graph.code, graph.forms
    width = _width_of(listing.word)
    narrow = np.flatnonzero(width == 2)
    words, which = np.unique(listing.word[narrow], return_inverse=True)
    listing.form[narrow] = ints(map(_widened, words.tolist()))[which]
    listing.role[listing.form == _NOP] = Role.FILL
    goes_on = listing.followed_at(width, graph.program)[:-1]

    # The assembler's long call loads the register that the call overwrites in any case.
    load = np.flatnonzero(goes_on & (listing.role[:-1] == Role.NUMBER))
    loaded, call = forms.rd[code.form[load]], code.form[load + 1]
    is_long = (forms.flow[call] == Flow.CALL_REGISTER) & (forms.rn[call] == loaded)
    is_long &= forms.ra[call] == loaded
    load, window = load[is_long], loaded[is_long] // 4
    listing.describe(load, Role.JUMP, _CALLN | window << 4, listing.target[load])

    # Where the linker shortens a call but cannot take out its l32r, it leaves a no-op.
    left = np.flatnonzero(goes_on & (listing.form[:-1] == _OR_A1_A1_A1))
    left = left[listing.flow[left + 1] == Flow.CALL]
    listing.describe(left, Role.JUMP, listing.form[left + 1], listing.target[left + 1])
    listing.flow[np.append(load, left)] = Flow.CALL
    listing.remove(np.append(load, left) + 1)


def _widened(word: int) -> int:
    """The three-byte instruction that does what this narrow one does. A branch loses its offset."""
    op0, t, s, r = word & 0xF, word >> 4 & 0xF, word >> 8 & 0xF, word >> 12
    if op0 in (_L32I_N, _S32I_N):
        return (_L32I if op0 == _L32I_N else _S32I) | r << 16 | s << 8 | t << 4
    if op0 == _ADD_N:
        return _ADD | r << 12 | s << 8 | t << 4
    if op0 == _ADDI_N:
        return _ADDI | (t or 0xFF) << 16 | s << 8 | r << 4  # an immediate of 0 stands for -1
    if op0 == _MOVI_N_OR_BZ_N and t & 8:
        return _BZ | s << 8 | word & 0x40  # that bit tells bnez from beqz
    if op0 == _MOVI_N_OR_BZ_N:
        value = t << 4 | r
        value = value - 128 & 0xFFF if value >= 96 else value  # it ranges from -32 to 95
        return _MOVI | (value & 0xFF) << 16 | value & 0xF00 | s << 4
    if op0 == _MOV_N and not r:
        return _OR | t << 12 | s << 8 | s << 4
    return _WITHOUT_OPERANDS.get(word, word)


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    register = 10 + argument  # call8 passes a10 and up
    movi_n, movi = (0x0C, value << 4 | register), (register << 4 | 0x02, 0xA0, value)
    return bytes(movi_n), bytes(movi)


XTENSA = Architecture(
    machine="XTENSA",
    instruction_set=INSTRUCTION_SET,
    width_of=_width_of,
    undo_relaxation=_undo_relaxation,
    sleigh_language="Xtensa:LE:32:default",
    encode_argument=_encode_argument,
    relocations=RelocationTypes(absolute_word=(R_XTENSA_32,)),
    linker_recodes=True,
    has_one_fpu=True,
)
