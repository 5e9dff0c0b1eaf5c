"""RISC-V, with or without compressed instructions."""

import re

import numpy as np

from sizer.arch.constants import base_registers
from sizer.arch.flow import FlowGraph
from sizer.arch.instructions import PC, ZERO, Flow, Op, address_mask
from sizer.arch.listing import Listing, Role
from sizer.arch.record import Architecture, RelocationTypes
from sizer.arch.references import far_transfers
from sizer.arch.riscv.encodings import GP, INSTRUCTION_SET
from sizer.model.arrays import Ints, among, distinct
from sizer.model.elf import Elf
from sizer.model.snapshot import FloatUse

R_RISCV_32, R_RISCV_64, R_RISCV_RELATIVE, R_RISCV_LO12_I, R_RISCV_LO12_S = 1, 2, 3, 27, 28
R_RISCV_GPREL_I, R_RISCV_GPREL_S = 47, 48
EF_RISCV_FLOAT_ABI, EF_RISCV_FLOAT_ABI_DOUBLE = 0x6, 0x4

_NOP, _C_NOP, _LUI, _BRANCH, _JAL = 0x13, 0x01, 0x37, 0x63, 0x6F
_RS1 = 31 << 15
_OPPOSITE = 1 << 12  # beq and bne, blt and bge, and bltu and bgeu differ in this bit
_COMPLETES = 1 << 32  # in a form: its base register and offset have become a target
_NOWHERE = -2


def _width_of(word: Ints) -> Ints:
    return np.where(word & 3 == 3, 4, 2)


def _undo_relaxation(listing: Listing, graph: FlowGraph) -> None:
    """A call is one step, whether it is auipc with jalr, jal or c.jal. So is a branch, whether it
    is compressed, plain, or the opposite branch over a jump. A load through gp has the form of one
    through the result of a lui.
    """
    listing.role[np.isin(listing.word, (_NOP, _C_NOP))] = Role.FILL
    _widen_jumps(listing, graph)
    _list_short_addresses(listing, graph)
    _list_long_addresses(listing, graph)
    _join_calls(listing, graph)
    _join_long_branches(listing, graph)


def _widen_jumps(listing: Listing, graph: FlowGraph) -> None:
    code, forms = graph.code, graph.forms
    rows = code.rows_with(np.isin(forms.flow, (Flow.CALL, Flow.JUMP)))
    listing.form[rows] = _jal(forms.ra[code.form[rows]])
    rows = code.rows_with((forms.flow == Flow.BRANCH) & (_width_of(forms.word) == 2))
    compared, is_bnez = 8 + (listing.word[rows] >> 7 & 7), listing.word[rows] >> 13 & 1
    listing.form[rows] = _BRANCH | compared << 15 | is_bnez * _OPPOSITE


def _jal(link: Ints) -> Ints:
    return _JAL | link % ZERO << 7


def _list_short_addresses(listing: Listing, graph: FlowGraph) -> None:
    """Offsets from zero, and from gp."""
    code, forms, gp = graph.code, graph.forms, base_registers(graph).get(GP)
    adds_offset = (forms.address_bits != 0) & (_width_of(forms.word) == 4) & (forms.is_upper == 0)
    completing = forms.word & ~forms.address_bits & ~_RS1 | _COMPLETES
    rows = code.rows_with(adds_offset & (forms.rn == ZERO))
    form = code.form[rows]
    target = forms.imm[form] & address_mask(graph.program)
    listing.describe(rows, Role.NUMBER, completing[form], target)

    rows = code.rows_with((forms.address_bits != 0) & (forms.rn == GP) & (forms.writes != 1 << GP))
    form = code.form[rows]
    role = Role.OPAQUE if gp is None else Role.ADDRESS
    listing.describe(rows, role, completing[form], (gp or 0) + forms.imm[form])


def _list_long_addresses(listing: Listing, graph: FlowGraph) -> None:
    """Each lui and auipc, and what completes them."""
    code, forms = graph.code, graph.forms
    upper = code.rows_with(forms.is_upper == 1)
    listing.form[upper] = _LUI | forms.rd[code.form[upper]] % ZERO << 7
    # An auipc alone reads the pc, or is left over from a call to a weak function that is absent.
    is_alone = ~among(code.site[upper], distinct(listing.half_sites))
    listing.role[upper[is_alone & (forms.rn[code.form[upper]] == PC)]] = Role.ADDRESS

    user, target = np.searchsorted(code.site, listing.halves.site), listing.halves.target
    form = code.form[user]
    # Offsets from gp are replaced by what they reach, so its own value does not matter.
    sets_gp = (forms.rd[form] == GP) & (forms.op[form] == Op.ADD)
    target[sets_gp & (target == base_registers(graph).get(GP))] = _NOWHERE
    listing.target[user], listing.scratch[user] = target, forms.rn[form]
    listing.form[user] = listing.form[user] & ~_RS1 | _COMPLETES


def _join_calls(listing: Listing, graph: FlowGraph) -> None:
    """Each auipc with a jalr right after it."""
    code, forms = graph.code, graph.forms
    second, target = far_transfers(graph)
    first, jalr = second - 1, code.form[second]
    listing.describe(first, Role.JUMP, _jal(forms.ra[jalr]), target)
    listing.scratch[first] = forms.rn[jalr]
    listing.flow[first] = np.where(forms.ra[jalr] == ZERO, Flow.JUMP, Flow.CALL)
    is_other = ~among(listing.halves.site, code.site[second])
    listing.halves, listing.half_sites = listing.halves.only(is_other), listing.half_sites[is_other]
    listing.remove(second)


def _join_long_branches(listing: Listing, graph: FlowGraph) -> None:
    program = graph.program
    is_branch = (listing.flow == Flow.BRANCH) & listing.followed_at(
        _width_of(listing.word), program
    )
    branch = np.flatnonzero(is_branch[:-2])
    jump, after = branch + 1, program.contents.address_at(listing.site[branch + 2])
    skips_jump = (listing.form[jump] == _JAL) & (listing.target[branch] == after)
    branch, jump = branch[skips_jump], jump[skips_jump]
    listing.describe(branch, Role.JUMP, listing.form[branch] ^ _OPPOSITE, listing.target[jump])
    listing.scratch[branch] = listing.scratch[jump]
    listing.remove(jump)


def _read_float_use(elf: Elf) -> FloatUse:
    abi = elf.flags & EF_RISCV_FLOAT_ABI
    found = re.search(rb"rv(?:32|64)([a-z0-9_]+)", elf.note_section(".riscv.attributes"))
    parts = found[1].decode().split("_") if found else []
    letters = "".join(re.sub(r"\d+(?:p\d+)?", "", p) for p in parts if p[:1] not in ("z", "x", "s"))
    claim = f"rv{elf.bits}{letters}" if found else "the ELF header's flags"
    if abi >= EF_RISCV_FLOAT_ABI_DOUBLE:
        return FloatUse("double", "double", claim)
    if {"d", "g"} & set(letters):
        return FloatUse("single" if abi else "soft", "double", claim)
    if abi or "f" in letters:
        return FloatUse("single" if abi else "soft", "single", claim)
    return FloatUse("soft", "none", claim)


def _encode_argument(argument: int, value: int) -> tuple[bytes, ...]:
    register = (10 + argument) << 7  # a0 is x10
    c_li, li = 0x4001 | register | value << 2, 0x13 | register | value << 20
    return c_li.to_bytes(2, "little"), li.to_bytes(4, "little")


RISCV = Architecture(
    machine="RISCV",
    instruction_set=INSTRUCTION_SET,
    width_of=_width_of,
    undo_relaxation=_undo_relaxation,
    sleigh_language="RISCV:LE:{bits}:default",
    encode_argument=_encode_argument,
    instruction_alignment=2,
    has_mapping_symbols=True,
    relocations=RelocationTypes(
        absolute_word=(R_RISCV_32, R_RISCV_64),
        relative_word=(R_RISCV_RELATIVE,),
        lower_half=(R_RISCV_LO12_I, R_RISCV_LO12_S),
        relaxed=(R_RISCV_GPREL_I, R_RISCV_GPREL_S),
    ),
    read_float_use=_read_float_use,
)
