"""References in Xtensa code: l32r, callN and j. A callxN gets its target from an l32r."""

import numpy as np

from sizer.arch.encoding import Encoding
from sizer.arch.scan import Program, Scan, Uses
from sizer.arch.xtensa import opcodes as op
from sizer.arch.xtensa.decode import Code, decode
from sizer.model.arrays import Ints, among


def scan(program: Program) -> Scan:
    site, word, width = code = program.once(decode)

    def uses(encoding: Encoding) -> Uses:
        rows = np.flatnonzero(encoding.matches(word) & (width == 3))
        return Uses(site[rows], op.targets(word[rows], program.contents.address_at(site[rows])))

    found = Scan(widths=3, literals=[uses(op.L32R)], calls=[uses(op.CALLN)], jumps=[uses(op.J)])
    found.called_literals = site[far_calls(code)]
    through_register = site[op.CALLXN.matches(word)]
    found.indirect_calls = through_register[~among(through_register - 3, found.called_literals)]
    return found


def far_calls(code: Code) -> Ints:
    """The index of each l32r that has a callx of the same register right after it."""
    load, call = code.word[:-1], code.word[1:]
    is_pair = op.L32R.matches(load) & op.CALLXN.matches(call) & (np.diff(code.site) == 3)
    return np.flatnonzero(is_pair & (load >> 4 & 0xF == call >> 8 & 0xF))
