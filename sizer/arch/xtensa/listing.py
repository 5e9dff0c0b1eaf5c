"""Xtensa code as steps, with the linker's relaxation undone.

The linker turns l32r with callx into a call, shares literals, and widens or narrows other
instructions to keep what follows aligned.
"""

import numpy as np

from sizer.arch.listing import Listing, Role
from sizer.arch.scan import Program
from sizer.arch.xtensa import opcodes as op
from sizer.arch.xtensa.decode import decode
from sizer.arch.xtensa.references import far_calls
from sizer.model.arrays import ints

_WINDOW = 0x30  # in a call: by how many registers, in fours, it turns the window


def list_steps(program: Program) -> Listing:
    site, word, width = code = decode(program)
    listing = Listing.plain(site, word)
    narrow = np.flatnonzero(width == 2)
    distinct, which = np.unique(word[narrow], return_inverse=True)
    listing.form[narrow] = ints(map(op.widened, distinct.tolist()))[which]
    listing.role[listing.form == op.NOP.bits] = Role.FILL

    address_bits = op.address_bits(word)
    rows = np.flatnonzero(address_bits)
    target = op.targets(word[rows], program.contents.address_at(site[rows]))
    blanked = listing.form[rows] & ~op.address_bits(listing.form[rows])
    listing.describe(rows, Role.JUMP, blanked, target)
    is_load = op.L32R.matches(word[rows])
    listing.load_literals(program, rows[is_load], target[is_load], blanked[is_load])

    # The assembler's long call loads the register that the call overwrites in any case.
    goes_on = listing.followed_at(width, program)
    load = far_calls(code)
    window = word[load + 1] & _WINDOW
    is_long = (word[load] >> 4 & 0xF == window >> 2) & (listing.role[load] == Role.NUMBER)
    load, window = load[is_long & goes_on[load]], window[is_long & goes_on[load]]
    listing.describe(load, Role.JUMP, op.CALLN.bits | window, listing.target[load])
    listing.word[load] = listing.form[load]

    # Where the linker shortens a call but cannot take out its l32r, it leaves a no-op.
    left = np.flatnonzero((goes_on & (listing.form == op.OR_A1_A1_A1))[:-1])
    left = left[op.CALLN.matches(word[left + 1])]
    listing.describe(left, Role.JUMP, listing.form[left + 1], listing.target[left + 1])
    listing.word[left] = listing.form[left]
    listing.remove(np.append(load, left) + 1)
    return listing
