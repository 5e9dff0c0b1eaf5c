"""What the stack analysis needs of machine code, in terms that all instruction sets share.

Where control goes and how the stack pointer moves is decoded for all instructions at once. What
an instruction computes is decoded only when something asks.
"""

from collections.abc import Callable
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from sizer.arch.scan import Program, Uses
from sizer.model.arrays import Flags, Ints, ints

# How an instruction passes control on. Plain numbers, since they fill arrays of bytes.
NEXT = 0
CALL = 1
CALL_REGISTER = 2
NOT_UNDERSTOOD = 3
# From here on, the next instruction follows only if this one is conditional.
JUMP = 4
JUMP_REGISTER = 5  # a switch, a tail call or a return: the register's value tells which
SWITCH = 6  # through a table that follows it
RETURN = 7
RESUME = 8  # the return from an interrupt
STOP = 9


class Operator(IntEnum):
    NUMBER = auto()  # constant
    ADD = auto()  # first + constant, which is also how a register is copied
    SUM = auto()  # first + second
    DIFFERENCE = auto()  # first - second
    INDEX = auto()  # first + some multiple of another register
    NEGATE = auto()  # -first
    SHIFT = auto()  # first << constant; to the right if that is negative
    MASK = auto()  # first & constant
    TOP_HALF = auto()  # the lower 16 bits of first, under the constant
    LOAD = auto()  # the word at first + constant
    LOAD_INDEXED = auto()  # the word at first + an index in second
    LITERAL = auto()  # the word at the constant address
    POP = auto()
    OTHER = auto()


class Operation(Struct, frozen=True, gc=False):
    """How an instruction computes one register. `first` and `second` are registers."""

    operator: Operator
    first: int = 0
    second: int = 0
    constant: int = 0


OTHER = Operation(Operator.OTHER)


class Store(NamedTuple):
    register: int
    base: int
    offset: int


class Instructions(Struct, frozen=True, kw_only=True):
    """A column for each fact, and a row for each instruction in order. Functions take a row."""

    site: Ints
    flow: NDArray[np.uint8]
    conditional: Flags
    target: Ints  # the address that a CALL or a JUMP leads to
    # The constant by which it lowers the stack pointer. A transfer does so only if it is taken.
    grows: NDArray[np.int32]
    # A bit for each register. The stack pointer's is set only for what `grows` cannot say, and
    # a call writes only its link and its results: compilers read nothing else that it spoils.
    writes: NDArray[np.uint32]
    stores: Flags  # it may store a word relative to the stack pointer or the frame pointer
    operation: Callable[[int, int], Operation]  # for one of the registers that it writes
    destination: Callable[[int], Operation]  # of a CALL_REGISTER or a JUMP_REGISTER
    stored: Callable[[int], list[Store]]
    # False only if it surely does not read the register.
    may_read: Callable[[int, int], bool] = lambda _row, _register: True
    # How many registers higher the caller has what the callee sees as its arguments.
    window: Callable[[int], int] = lambda _: 0
    cases: Uses = field(default_factory=lambda: Uses.joined(()))  # of each SWITCH
    # The calls to routines that save registers, and return with the stack pointer lowered.
    saving_calls: Ints = field(default_factory=lambda: ints(()))
    # The conditional rows that run only if the row before them has run, as in Thumb's `itt`.
    run_together: set[int] = field(default_factory=set)
    # The rows that tell the core where to go on an interrupt, each with the register.
    trap_setters: list[tuple[int, int]] = field(default_factory=list)
    uses_fpu: bool = False
    spills_below: int = 0  # the bytes under the stack pointer that the convention may use


class Vectors(NamedTuple):
    """A table of addresses from which the core takes its stack pointer and its handlers."""

    start: int  # positions
    end: int
    initial_sp: int
    reset: int  # addresses
    handlers: list[int]


class Frames(Struct, frozen=True, kw_only=True):
    """How an instruction set uses the stack."""

    decode: Callable[[Program], Instructions]
    stack_pointer: int
    frame_pointers: tuple[int, ...]
    links: tuple[int, ...]  # the registers that may hold the return address on entry
    arguments: range  # the registers, as a callee sees them; the first two also hold results
    read_vectors: Callable[[Program], Vectors | None] = lambda _: None
    interrupts_nest: bool = False  # whether the core itself lets one handler interrupt another
    # What the core pushes for an interrupt: without an FPU in use, and with one.
    pushed: tuple[int, int] = (0, 0)
    # Where handlers have a stack of their own: what a switch of threads saves, in the same way.
    context: tuple[int, int] | None = None
