"""Thumb code as steps. No linker changes its length, but one may add veneers."""

import numpy as np

from sizer.arch.encoding import any_of
from sizer.arch.listing import Listing, Role
from sizer.arch.paths import Paths, users_of_half
from sizer.arch.scan import Program, Uses
from sizer.arch.thumb import opcodes as op
from sizer.arch.thumb.decode import decode, half_values, relative_targets
from sizer.arch.thumb.effects import effect_of
from sizer.model.arrays import Ints


def list_steps(program: Program) -> Listing:
    contents = program.contents
    site, word = decode(program)
    listing = Listing.plain(site, word)
    address_bits = op.address_bits(word)
    blanked = word & ~address_bits

    is_half = op.MOVW.matches(word) | op.MOVT.matches(word)
    rows = np.flatnonzero((address_bits != 0) & ~is_half)
    target = relative_targets(word[rows], contents.address_at(site[rows]))
    role = np.where(any_of(op.TRANSFERS, word[rows]), Role.JUMP, Role.ADDRESS)
    listing.describe(rows, role, blanked[rows], target)

    is_load = any_of((op.LDR_LITERAL, op.LDR_LITERAL_W), word[rows])
    loads, slot = rows[is_load], target[is_load]
    # A function's own literals move with it, so the distance to them is part of the form.
    own = program.functions.find(site[loads]) == program.functions.find(contents.position(slot))
    listing.load_literals(program, loads, slot, np.where(own, word[loads], blanked[loads]))

    halves = np.flatnonzero(is_half)
    listing.describe(halves, Role.HALF, blanked[halves], half_values(word[halves]))
    top, bottom = _pair_halves(listing, program)
    value = half_values(word[top]) << 16 | half_values(word[bottom])
    listing.describe(top, Role.NUMBER, blanked[top], value)
    listing.halves, listing.half_sites = Uses(site[top], value), site[bottom]
    return listing


def _pair_halves(listing: Listing, program: Program) -> tuple[Ints, Ints]:
    """Each movt, and a movw whose register reaches it."""
    word = listing.word
    tops = np.flatnonzero(op.MOVT.matches(word))
    register = dict(zip(tops.tolist(), (word[tops] >> 24 & 0xF).tolist(), strict=True))
    paths = Paths(listing, program, effect_of)
    pairs = [
        (top, bottom)
        for bottom in np.flatnonzero(op.MOVW.matches(word)).tolist()
        for top in users_of_half(paths, bottom, lambda step, held: register.get(step) == held)
    ]
    top, bottom = np.array(pairs, np.int64).reshape(-1, 2).T
    return top, bottom
