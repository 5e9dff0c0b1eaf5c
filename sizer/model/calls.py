"""What a snapshot keeps for the stack: each function's frame, and what it may call.

It differs from the graph of references in that outlined code is put back where it was cut out,
a call through a pointer has its possible targets, and each call says how much stack is held.

Nodes are numbered in one row: the functions, then code outside the file, then the choices.
"""

from enum import IntEnum

from msgspec import Struct


class ChoiceKind(IntEnum):
    """How the targets of a call through a pointer were found. Snapshots store these numbers."""

    KNOWN = 0  # the code or a constant table holds these very addresses
    SLOT = 1  # one slot of every Rust vtable
    FORMATTERS = 2  # `fmt` methods, which core::fmt calls for each value
    WRITERS = 3  # the methods of core::fmt::Write
    TASKS = 4  # what an executor polls
    TAKEN = 5  # every function whose address is taken
    UNKNOWN = 6  # the address is computed, or no function can be there


class Choice(Struct, frozen=True, array_like=True):
    """Functions of which a call through a pointer runs one."""

    kind: ChoiceKind
    members: list[int]  # nodes, none of them a choice


class Passed(Struct, frozen=True, array_like=True):
    """All that a helper calls through pointers, while it runs for one of its direct callers."""

    helper: int
    caller: int
    targets: list[int]  # nodes, none of them a choice


class Outside(Struct, frozen=True, array_like=True):
    """Code that is called, but is not in the file."""

    name: str
    address: int
    is_pointer: bool = False  # only a pointer to it lies at that address


class DoubtKind(IntEnum):
    """Why a frame may be larger than its figure. Snapshots store these numbers."""

    DYNAMIC = 0  # alloca, an array of variable length, or pushes in a loop
    NOT_UNDERSTOOD = 1  # an instruction, or a jump to where no function is


class Doubt(Struct, frozen=True, array_like=True):
    function: int
    kind: DoubtKind
    site: int  # the offset into the function


class Interrupts(Struct, frozen=True, kw_only=True):
    handlers: list[int] = []
    nest: bool = False  # whether the core itself lets one handler interrupt another
    pushed: int = 0  # by the core, for each
    # Where handlers have a stack of their own: what a switch of threads saves.
    context: int | None = None


class Calls(Struct, frozen=True, kw_only=True):
    items: list[int] = []  # of each function: an index into Snapshot.items
    frames: list[int] = []
    outside: list[Outside] = []
    choices: list[Choice] = []
    passed: list[Passed] = []
    doubts: list[Doubt] = []

    # A row for each function and each node that it calls, sorted by both.
    callers: list[int] = []
    callees: list[int] = []
    held: list[int] = []  # the most that the caller has on the stack then; less for a tail call
    sites: list[int] = []  # the offset into the caller

    starts: list[int] = []  # the entry point, and the reset handler if that is another
    interrupts: Interrupts = Interrupts()
    tasks: list[int] = []  # the functions that poll an async task
    initial_sp: int | None = None
    floor: int | None = (
        None  # the nearest mark under it: an empty section, or a label such as _ebss
    )
    spills_below: int = 0  # the bytes under the stack pointer that the convention may use

    @property
    def first_choice(self) -> int:
        return len(self.items) + len(self.outside)
