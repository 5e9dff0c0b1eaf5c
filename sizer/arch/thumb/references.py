"""References in ARM Thumb code: branches, movw/movt pairs, literal pools, adr, tbb and tbh."""

import numpy as np

from sizer.arch.encoding import Encoding, any_of
from sizer.arch.scan import Program, Scan, Uses, halfwords
from sizer.arch.thumb import opcodes as op
from sizer.arch.thumb.decode import Code, decode, pair_moves, relative_targets
from sizer.model.arrays import Ints, among

_ARM_STATE = ord("a")


def scan(program: Program) -> Scan:
    contents, functions = program.contents, program.functions
    site, word = program.once(decode)
    found = Scan(widths=(halfwords(contents) >= op.FIRST_WIDE).astype(np.uint8) * 2 + 2)
    marks = contents.elf.marks
    arm_state = contents.position_in(marks.section, marks.address)[marks.letter == _ARM_STATE]
    if len(arm_state):
        is_thumb = ~among(functions.find(site), np.sort(functions.find(arm_state)))
        site, word = site[is_thumb], word[is_thumb]
        found.notes = ("It has code in ARM state, whose references are not followed.",)

    has_address = op.address_bits(word) != 0
    at, holder = site[has_address], word[has_address]
    relative = Uses(at, relative_targets(holder, contents.address_at(at)))

    def uses(*encodings: Encoding) -> Uses:
        return relative.only(any_of(encodings, holder))

    found.calls.append(uses(op.BL, op.BLX))
    found.jumps.append(uses(op.B, op.B_COND, op.B_W, op.B_COND_W))
    found.addresses.append(uses(op.ADR, op.ADR_AFTER, op.ADR_BEFORE, op.VLDR_LITERAL))
    pairs = uses(op.LDRD_LITERAL)
    found.literals += [uses(op.LDR_LITERAL, op.LDR_LITERAL_W), pairs]
    found.literals.append(Uses(pairs.site, pairs.target + 4))
    found.indirect_calls = site[op.BLX_REGISTER.matches(word)]

    top, bottom, value = pair_moves(program, at, holder)
    found.numbers.append(Uses(at[top], value))
    found.partners.append(Uses(at[top], at[bottom]))
    found.tables = _jump_tables(program, Code(site, word), Uses.joined(found.calls))
    return found


def _jump_tables(program: Program, code: Code, calls: Uses) -> Ints:
    """The positions at which a switch may have its table."""
    site, word = code
    after_wide = site[any_of((op.TBB_OR_TBH, op.LDR_PC_REGISTER), word)] + 4
    # Without tbb, a switch adds to the pc, or calls a helper that reads the table after the call.
    after_narrow = site[any_of((op.ADD_PC, op.MOV_PC), word)] + 2
    is_helper = [name.startswith("__gnu_thumb1_case") for name in program.names]
    helpers = program.functions.start[np.array(is_helper, bool)]
    after_helper = calls.site[np.isin(program.contents.position(calls.target), helpers)] + 4
    after = np.concatenate([after_wide, after_narrow, after_helper])
    return np.concatenate([after, after + 2])  # a table of words is aligned first
