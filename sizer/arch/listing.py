"""Code as steps that are the same wherever the linker put it, and however it relaxed it."""

from enum import Enum, IntEnum, auto
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from sizer.arch.scan import Program, Uses
from sizer.model.arrays import Flags, Ints, ints

_COLUMNS = ("site", "word", "form", "role", "target", "scratch")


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
    word: Ints  # the first instruction, as it is stored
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
            site=site, word=word, form=word.copy(), role=role, target=target, scratch=scratch
        )

    def describe(self, rows: Ints, role: Role | Ints, form: Ints | int, target: Ints) -> None:
        self.role[rows], self.form[rows], self.target[rows] = role, form, target

    def load_literals(self, program: Program, rows: Ints, address: Ints, form: Ints) -> None:
        """Let each load stand for the word that it loads, since linkers share and move those."""
        contents = program.contents
        slot = contents.position(address)
        stored = (slot >= 0) & (slot < len(contents.data)) & (slot % contents.word_size == 0)
        self.describe(rows, Role.ADDRESS, form, address)
        self.describe(rows[stored], Role.NUMBER, form[stored], contents.word_at(slot[stored]))
        self.literals = Uses(self.site[rows[stored]], slot[stored])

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


class Flow(Enum):
    """Where control goes after a step."""

    NEXT = auto()
    BRANCH = auto()  # to the target, or to the next step
    JUMP = auto()  # to the target
    CALL = auto()  # to the next step, if the callee returns
    RETURN = auto()
    INDIRECT = auto()  # to an address in a register or a table
    TRAP = auto()


class Offset(NamedTuple):
    register: int
    amount: int


class Effect(NamedTuple):
    """What an instruction does with registers, as far as following a pointer needs.

    `writes` may name a register too many, but never one too few.
    """

    writes: tuple[int, ...] = ()  # the destination comes first
    access: Offset | None = None  # where it loads or stores
    words: int = 1  # how many in a row it moves there
    copy: Offset | None = None  # what the destination becomes
    advance: Offset | None = None  # what it adds to the base register, besides the access
    compares: tuple[int, ...] = ()  # also by subtracting one from the other
    adds: tuple[int, ...] = ()  # the destination becomes their sum
    indexes: tuple[int, ...] = ()  # it loads or stores at their sum
    stack_slot: int | None = None  # the offset from the stack pointer of the word that it moves
    stores: int | None = None  # the register that it puts there
    flow: Flow = Flow.NEXT


def signed(value: int, bits: int) -> int:
    return (value ^ 1 << bits - 1) - (1 << bits - 1)
