"""Code as steps that are the same wherever the linker put it, and however it relaxed it."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from sizer.arch.constants import Constants, Making, find_constants
from sizer.arch.flow import NO_ROW, FlowGraph
from sizer.arch.instructions import PC, PC_UP, ZERO, Flow, Op, address_mask
from sizer.arch.program import Program, Uses
from sizer.arch.references import computed_from
from sizer.model.arrays import Flags, Ints, among, distinct, expand, ints

_COLUMNS = ("site", "row", "word", "flow", "form", "role", "target", "scratch")


class Role(IntEnum):
    """What a step's `target` means."""

    PLAIN = 0  # it has none
    JUMP = 1  # control may go there
    ADDRESS = 2  # it is relative to the code or to a base register, so it is surely an address
    ACCESS = 3  # a load or a store goes there; the address may be a fixed one
    NUMBER = 4  # a register is set to it; it may be an address
    HALF = 5  # a part of an address, which other steps complete; see `Listing.halves`
    FILL = 6  # a no-op, of which a linker keeps as many as alignment needs
    DATA = 7  # no instruction; the target is where it ends
    OPAQUE = 8  # it uses an address that cannot be worked out
    RUNS_ON = 9  # control reaches the target by leaving a function at its end


class Listing(Struct, kw_only=True):
    """A column for each fact, and a row for each step: an instruction, or a few that act as one."""

    site: Ints  # a position
    row: Ints  # the first instruction's in `Instructions`, or NO_ROW
    word: Ints  # that instruction
    flow: Ints  # where control goes after the step
    form: Ints  # that of the longest encoding, without its address bits
    role: Ints
    target: Ints
    scratch: Ints  # the register that carries the address in a long form; 0 in a short one
    # The site of each step that completes an address, the address, and the site of its HALF.
    halves: Uses = field(default_factory=lambda: Uses.joined(()))
    half_sites: Ints = field(default_factory=lambda: ints(()))
    # The steps whose target is a word that they load, and the position of that word.
    literals: Uses = field(default_factory=lambda: Uses.joined(()))

    @staticmethod
    def plain(site: Ints, word: Ints) -> "Listing":
        role, target, scratch = np.zeros((3, len(site)), np.int64)
        return Listing(
            site=site,
            row=np.full(len(site), NO_ROW),
            word=word,
            flow=np.full(len(site), Flow.STOP),
            form=word.copy(),
            role=role,
            target=target,
            scratch=scratch,
        )

    def describe(self, rows: Ints, role: Role | Ints, form: Ints | int, target: Ints) -> None:
        self.role[rows], self.form[rows], self.target[rows] = role, form, target

    def followed_at(self, width: Ints | int, program: Program) -> Flags:
        """Whether each step has another `width` bytes on, which nothing jumps to."""
        landings = program.contents.position(self.target[self.role == Role.JUMP])
        entered = np.concatenate([landings, program.functions.start, program.case_labels()])
        following = np.append(self.site[1:], -1)[: len(self.site)]
        found: Flags = (following == self.site + width) & ~np.isin(following, entered)
        return found

    def remove(self, rows: Ints) -> None:
        for column in _COLUMNS:
            setattr(self, column, np.delete(getattr(self, column), rows))

    def insert(self, other: "Listing") -> None:
        rows = np.searchsorted(self.site, other.site)
        for column in _COLUMNS:
            setattr(self, column, np.insert(getattr(self, column), rows, getattr(other, column)))


class Veneer(NamedTuple):
    """Code that a linker adds to carry a call that cannot reach its callee."""

    target: int
    size: int


def list_code(
    graph: FlowGraph, width_of: Callable[[Ints], Ints], part_bits: Callable[[Ints], Ints]
) -> Listing:
    """A step for each instruction, so that the steps are numbered as the rows of `graph.code`."""
    code, forms = graph.code, graph.forms
    listing = Listing.plain(code.site, code.word.copy())
    listing.row, listing.flow = np.arange(len(code.site)), code.flow.astype(np.int64)
    blanked = (forms.word & ~forms.address_bits)[code.form]

    is_relative = (forms.rn >= PC) & (forms.rn <= PC_UP) & (forms.address_bits != 0)
    rows = code.rows_with(is_relative)
    is_transfer = np.isin(code.flow[rows], (Flow.CALL, Flow.BRANCH, Flow.JUMP))
    role = np.where(is_transfer, Role.JUMP, Role.ADDRESS)
    listing.describe(rows, role, blanked[rows], code.target[rows])
    is_one_word = (forms.op == Op.LOAD) & (forms.rd <= PC) & (forms.ra == ZERO)
    _list_literals(listing, graph, code.rows_with(is_relative & is_one_word))

    rows = code.rows_with((forms.is_upper == 1) | (forms.op == Op.TOP_HALF))
    value = np.where(is_relative[code.form[rows]], code.target[rows], forms.imm[code.form[rows]])
    listing.describe(rows, Role.HALF, blanked[rows], value & address_mask(graph.program))

    constants = find_constants(graph, everywhere=True)
    # A compressed instruction has no room for the lower half that a linker would write.
    is_wide = width_of(forms.word[graph.form[constants.row]]) > 2
    has_half = (constants.source != NO_ROW) & (constants.making != Making.LITERAL) & is_wide
    _list_parts(listing, graph, constants, has_half)
    rows = distinct(np.searchsorted(code.site, np.append(listing.halves.site, listing.half_sites)))
    rows = rows[~among(code.site[rows], listing.literals.site)]
    listing.form[rows] = blanked[rows] & ~part_bits(listing.word[rows])
    return listing


def _list_literals(listing: Listing, graph: FlowGraph, rows: Ints) -> None:
    """Let each load stand for the word that it loads, since linkers share and move those."""
    functions, address = graph.program.functions, listing.target[rows]
    value, is_stored = graph.literals(address)
    rows, slot = rows[is_stored], graph.program.contents.position(address[is_stored])
    # A function's own literals move with it, so the distance to them is part of the form.
    is_own = functions.find(listing.site[rows]) == functions.find(slot)
    is_own &= graph.program.data_in_code.holds(slot)
    form = np.where(is_own, listing.word[rows], listing.form[rows])
    listing.describe(rows, Role.NUMBER, form, value[is_stored])
    listing.literals = Uses(listing.site[rows], slot)


def _list_parts(listing: Listing, graph: FlowGraph, constants: Constants, has_half: Flags) -> None:
    """The addresses that several instructions make. The last stands for the whole address."""
    computed, part = computed_from(graph, constants)
    has_half = has_half & ~among(constants.row, distinct(part))
    order = np.argsort(constants.row, kind="stable")
    first, end = (np.searchsorted(constants.row[order], computed, at) for at in ("left", "right"))
    index = np.append(np.flatnonzero(has_half), order[expand(first, end - first)])
    half = np.append(constants.source[has_half], np.repeat(part, end - first))

    columns = (graph.origin[half], graph.origin[constants.row[index]], constants.value[index])
    (half, user, value), kept = np.unique(np.stack(columns), axis=1, return_index=True)
    forms, form = graph.forms, graph.code.form[user]
    role = np.select(
        [
            forms.flow[form] != Flow.NEXT,
            constants.making[index[kept]] == Making.RELATIVE,
            np.isin(forms.op[form], (Op.LOAD, Op.STORE)),
        ],
        [Role.JUMP, Role.ADDRESS, Role.ACCESS],
        Role.NUMBER,
    )
    listing.role[half] = Role.HALF
    listing.role[user], listing.target[user] = role, value
    listing.halves, listing.half_sites = Uses(listing.site[user], value), listing.site[half]
