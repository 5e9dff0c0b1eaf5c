"""Machine code in terms that all instruction sets share.

Each instruction set has one table of encodings, which says what an instruction computes and where
control goes. A file has far fewer distinct instruction words than instructions, so the table is
applied to each distinct word once, and to all of them together.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum, auto
from functools import cache, cached_property
from typing import Literal, NamedTuple, TypedDict, Unpack

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from sizer.arch.program import Program, Uses
from sizer.model.arrays import Flags, Ints, firsts, sign_extend, stable_order

# Registers that no instruction set numbers.
ZERO = 32  # no operand: it reads as 0, and a write to it is lost
PC = 33  # it reads as the instruction's own address
PC_DOWN, PC_UP = 34, 35  # that address, rounded to a word
ELSEWHERE = 36  # a register that is not followed, such as the FPU's
REGISTERS = (1 << 32) - 1  # as a mask, the real ones


class Op(IntEnum):
    """What an instruction computes. The second operand is `(rm << shift) + imm`."""

    NONE = 0
    OTHER = auto()  # something that is not followed
    ADD = auto()  # also a copy, a constant, a shift to the left, and the target of a transfer
    SUBTRACT = auto()  # rn - (rm << shift) + imm
    MULTIPLY = auto()  # rn * rm + ra
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    SHIFT_SIGNED = auto()  # to the right
    AND = auto()
    OR = auto()
    TOP_HALF = auto()  # the lower 16 bits of rn, under imm
    COMPARE = auto()  # also a count of bits: the result cannot give an address back
    LOAD = auto()  # at rn plus the second operand
    STORE = auto()
    READ_SPECIAL = auto()
    WRITE_SPECIAL = auto()  # rn + imm goes to `special`, and its old value to rd
    SET_SPECIAL = auto()  # the same, but it only sets those bits


class Flow(IntEnum):
    """Where control goes after an instruction."""

    NEXT = 0
    CALL = auto()
    CALL_REGISTER = auto()
    BREAKPOINT = auto()  # a debugger may go on after it, as semihosting does
    NOT_UNDERSTOOD = auto()
    BRANCH = auto()  # to the target, or to the next instruction
    # From here on, the next instruction does not follow.
    JUMP = auto()
    JUMP_REGISTER = auto()  # a switch, a tail call or a return: the value tells which
    SWITCH = auto()  # through a table that follows it
    RETURN = auto()
    RESUME = auto()  # the return from an interrupt
    STOP = auto()


class Special(IntEnum):
    """The special registers that bear on the stack."""

    OTHER = 0
    MAIN_STACK = auto()
    THREAD_STACK = auto()
    STACK_LIMIT = auto()
    STACK_SELECT = auto()  # it says which of those two stacks is in use
    VECTOR_BASE = auto()
    RESUME_ADDRESS = auto()
    STATUS = auto()  # it holds the bit that unmasks interrupts
    VENDOR = auto()  # the manual of the instruction set does not say what it does


Number = int | Ints


class Meaning(TypedDict, total=False):
    """What a row of a table says. Registers are ZERO unless they are given, and all else is 0."""

    op: Number
    flow: Number
    rd: Number  # the destination, or what a store stores
    rn: Number
    rm: Number
    ra: Number  # an addend, the second register of a pair, or the link register of a call
    imm: Number
    shift: Number  # for a call: how many registers higher the caller has the callee's
    size: Number  # the bytes that a load or a store moves for each register
    signed: Number
    listed: Number  # a mask of the registers that it moves, lowest address first
    step: Number  # what it adds to rn, after the access
    special: Number
    reads: Number  # masks; the operands above are added to them
    writes: Number
    sets_flags: Number
    unwinds: Number  # a return that gives the caller its stack pointer back by itself
    is_upper: Number  # the constant is half of an address, which another instruction completes


class Instruction(NamedTuple):
    """One distinct word. The fields are those of `Meaning`."""

    op: int
    flow: int
    rd: int
    rn: int
    rm: int
    ra: int
    imm: int
    shift: int
    size: int
    signed: int
    listed: int
    step: int
    special: int
    reads: int
    writes: int
    sets_flags: int
    unwinds: int
    is_upper: int
    address_bits: int  # those that may hold an address, a part of one, or a distance to one
    word: int

    @property
    def moved(self) -> tuple[int, ...]:
        """The registers that a load or a store moves, lowest address first."""
        if self.listed:
            return registers_in(self.listed)
        return (self.rd,) if self.ra == ZERO else (self.rd, self.ra)


@cache
def registers_in(mask: int) -> tuple[int, ...]:
    return tuple(register for register in range(mask.bit_length()) if mask >> register & 1)


def mask_of(*registers: Number) -> Number:
    mask: Number = 0
    for register in registers:
        mask = mask | 1 << register
    return mask


class Fields:
    """The fields of some words, by the letters of their encoding."""

    def __init__(self, pattern: str, words: Ints) -> None:
        self._pattern, self._words = pattern, words

    def __getattr__(self, letter: str) -> Ints:
        value = np.zeros(len(self._words), np.int64)
        for run in re.finditer(f"{letter}+", self._pattern):
            width = len(run[0])
            value = (
                value << width | self._words >> len(self._pattern) - run.end() & (1 << width) - 1
            )
        return value


class Encoding:
    """A row of a table.

    `pattern` has the bits as the manual prints them, highest first. A letter marks a field, and `a`
    the one that may hold an address. A dot is a bit that does not matter.
    """

    def __init__(self, name: str, pattern: str, meaning: Callable[[Fields], Meaning]) -> None:
        self.name, self.pattern, self.meaning = name, pattern.replace(" ", ""), meaning
        self.bits = self._where("1")
        self.mask = self._where("01") | -1 << len(self.pattern)
        self.address_bits = self._where("a")

    def _where(self, marks: str) -> int:
        return int("".join("01"[each in marks] for each in self.pattern), 2)


def does(op: Number, /, **meaning: Unpack[Meaning]) -> Meaning:
    meaning["op"] = op
    return meaning


def adds(rd: Number, rn: Number, imm: Number = 0, rm: Number = ZERO) -> Meaning:
    return does(Op.ADD, rd=rd, rn=rn, rm=rm, imm=imm)


def computes(rd: Number, *sources: Number) -> Meaning:
    """Arithmetic that is not followed."""
    return does(Op.OTHER, rd=rd, reads=mask_of(*sources))


def gives_any(rd: Number, *sources: Number) -> Meaning:
    """Its result may be any value that the program has, as a swap's or a conditional move's."""
    return adds(rd, ELSEWHERE) | {"reads": mask_of(*sources)}


def nothing(_: Fields) -> Meaning:
    return {}


def only(flow: Flow) -> Callable[[Fields], Meaning]:
    return lambda _: {"flow": flow}


def scatter(value: Ints, places: str, *, signed: bool = False) -> Ints:
    """An immediate whose bits are stored in the order that a manual writes as "12|10:5|4:1|11"."""
    result, highest = np.zeros(len(value), np.int64), 0
    for part in reversed(places.split("|")):
        high, _, low = part.partition(":")
        width = int(high) - int(low or high) + 1
        result |= (value & (1 << width) - 1) << int(low or high)
        value, highest = value >> width, max(highest, int(high))
    return sign_extend(result, highest + 1) if signed else result


class Forms:
    """What some distinct words mean: a column for each field of `Instruction`.

    The first encoding that fits a word counts. `aliases` gives the registers that are ZERO or PC.
    """

    op: Ints
    flow: Ints
    rd: Ints
    rn: Ints
    rm: Ints
    ra: Ints
    imm: Ints
    shift: Ints
    size: Ints
    signed: Ints
    listed: Ints
    step: Ints
    special: Ints
    reads: Ints
    writes: Ints
    sets_flags: Ints
    unwinds: Ints
    is_upper: Ints
    address_bits: Ints
    word: Ints

    def __init__(self, words: Ints, table: Sequence[Encoding], aliases: Mapping[int, int]) -> None:
        self._rows = np.zeros((len(Instruction._fields), len(words)), np.int64)
        vars(self).update(zip(Instruction._fields, self._rows, strict=True))
        self._made: list[Instruction | None] = [None] * len(words)
        self.word[:] = words
        self.rd[:] = self.rn[:] = self.rm[:] = self.ra[:] = ZERO
        left = np.arange(len(words))
        for encoding in table:
            fits = words & encoding.mask == encoding.bits
            if fits.any():
                rows = left[fits]
                for name, value in encoding.meaning(Fields(encoding.pattern, words[fits])).items():
                    getattr(self, name)[rows] = value
                self.address_bits[rows] = encoding.address_bits
                left, words = left[~fits], words[~fits]
        self.flow[left] = Flow.NOT_UNDERSTOOD
        self._rename(aliases)
        self._add_masks()

    def __getitem__(self, index: int) -> Instruction:
        found = self._made[index]
        if found is None:
            found = self._made[index] = Instruction._make(self._rows[:, index].tolist())
        return found

    def _rename(self, aliases: Mapping[int, int]) -> None:
        for number, register in aliases.items():
            for column in (self.rd, self.rn, self.rm, self.ra):
                column[column == number] = register
            self.listed[self.listed >> number & 1 == 1] ^= 1 << number | 1 << register
            self.reads &= ~(1 << number)
            self.writes &= ~(1 << number)
        # A copy has its source in rn.
        is_copy = (self.op == Op.ADD) & (self.rn == ZERO) & (self.shift == 0)
        self.rn[is_copy], self.rm[is_copy] = self.rm[is_copy], ZERO

    def _add_masks(self) -> None:
        moved = np.where(self.listed, self.listed, 1 << self.rd | 1 << self.ra)
        is_store, is_product = self.op == Op.STORE, self.op == Op.MULTIPLY
        self.reads |= 1 << self.rn | 1 << self.rm | moved * is_store | (1 << self.ra) * is_product
        self.writes |= np.where(is_product, 1 << self.rd, moved) * ~is_store
        self.writes |= (1 << self.rn) * (self.step != 0)
        self.flow[(self.writes >> PC & 1 == 1) & (self.flow == Flow.NEXT)] = Flow.JUMP_REGISTER
        self.reads &= REGISTERS
        self.writes &= REGISTERS


class Instructions(Struct, frozen=True, kw_only=True, dict=True):
    """A row for each instruction of a program, in order."""

    site: Ints  # a position
    form: Ints  # an index into `forms`
    forms: Forms
    flow: NDArray[np.uint8]
    target: Ints  # rn + imm where rn is the PC: a transfer's target, or a literal's address
    # The rows from here to another that can follow, as in an IT block or at a loop's end; or 0.
    skip: Ints
    skips_always: Flags  # the next row does not follow
    cases: Uses = field(default_factory=lambda: Uses.joined(()))  # of each SWITCH

    @staticmethod
    def decoded(
        program: Program,
        site: Ints,
        word: Ints,
        table: Sequence[Encoding],
        aliases: Mapping[int, int],
    ) -> "Instructions":
        order = stable_order(word - (1 << 31))
        is_new = firsts(word[order])
        form = np.empty(len(word), np.int64)
        form[order] = np.cumsum(is_new) - 1
        forms = Forms(word[order[is_new]], table, aliases)

        target = np.zeros(len(site), np.int64)
        rows = np.flatnonzero(((forms.rn >= PC) & (forms.rn <= PC_UP))[form])
        here, base = program.contents.address_at(site[rows]), forms.rn[form[rows]]
        here = np.select([base == PC_DOWN, base == PC_UP], [here & ~3, here + 3 & ~3], here)
        target[rows] = here + forms.imm[form[rows]] & address_mask(program)
        return Instructions(
            site=site,
            form=form,
            forms=forms,
            flow=forms.flow.astype(np.uint8)[form],
            target=target,
            skip=np.zeros(len(site), np.int32),
            skips_always=np.zeros(len(site), bool),
        )

    @cached_property
    def word(self) -> Ints:
        return self.forms.word[self.form]

    def rows_with(self, holds: Flags) -> Ints:
        """The rows whose form has this flag."""
        return np.flatnonzero(holds[self.form])


def address_mask(program: Program) -> int:
    return 0xFFFFFFFF if program.contents.word_size == 4 else (1 << 63) - 1


class InstructionSet(Struct, frozen=True, kw_only=True):
    """How an instruction set is decoded, and its calling convention."""

    decode: Callable[[Program], Instructions]
    stack_pointer: int
    links: tuple[int, ...]  # the registers that may hold the return address on entry
    arguments: range  # as a callee sees them; the first two also hold results
    caller_saved: int  # a mask
    code_bit: int = 0  # set in every pointer to a function, and no part of its address
    # The registers that hold one address throughout the program, and that address's symbol.
    bases: Mapping[int, str] = {}
    # The bit patterns of all that needs an FPU, and of those that need one of double precision.
    floats: tuple[str, ...] = ()
    doubles: tuple[str, ...] = ()

    def fpu_for(self, code: Instructions) -> Literal["none", "single", "double"]:
        """The least FPU that can run this code."""

        def has(patterns: Sequence[str]) -> bool:
            encodings = (Encoding("", pattern, nothing) for pattern in patterns)
            return any((code.forms.word & each.mask == each.bits).any() for each in encodings)

        return "double" if has(self.doubles) else "single" if has(self.floats) else "none"
