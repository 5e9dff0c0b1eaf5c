"""What a snapshot keeps for the stack: each function's frame, and what it may call.

It differs from the graph of references in that outlined code is put back where it was cut out,
a call through a pointer has its possible targets, and each call says how much stack is held.

Nodes are numbered in one row: the functions, then code outside the file, then the choices. A
function that calls its argument has a further node for each caller that passes it something else.
"""

from enum import IntEnum

from msgspec import Struct

from sizer.model.fields import Field

NO_NODE = -1


class ChoiceKind(IntEnum):
    """How the targets of a call through a pointer were found. Snapshots store these numbers."""

    KNOWN = 0  # these very addresses were followed to the call
    SLOT = 1  # one slot of every Rust vtable
    FORMATTERS = 2  # `fmt` methods, which core::fmt calls for each value
    WRITERS = 3  # the methods of core::fmt::Write
    TASKS = 4  # what an executor polls
    TAKEN = 5  # every function whose address has gone where it cannot be followed
    UNKNOWN = 6  # the address is computed, or no function can be there


class Choice(Struct, frozen=True, array_like=True):
    """Functions of which a call through a pointer runs one."""

    kind: ChoiceKind
    members: list[int]  # nodes, none of them a choice


class Outside(Struct, frozen=True, array_like=True):
    """Code that is called, but is not in the file."""

    name: str
    address: int
    is_pointer: bool = False  # only a pointer to it lies at that address
    aliases: tuple[str, ...] = ()  # a routine in ROM often has several, such as __eqsf2 and __nesf2


class DoubtKind(IntEnum):
    """What a function does that is not understood. Snapshots store these numbers."""

    DYNAMIC = 0  # alloca, an array of variable length, or pushes in a loop
    NOT_UNDERSTOOD = 1  # an instruction, or a jump to where no function is
    NEW_STACK = 2  # it sets a stack pointer, or where an interrupt returns to
    HANDLERS = 3  # it tells the core of interrupt handlers
    UNMASKS = 4  # it lets interrupts in, which matters if a handler calls it
    THREAD = 5  # it makes a thread whose entry is not known


class Doubt(Struct, frozen=True, array_like=True):
    function: int
    kind: DoubtKind
    site: int  # the offset into the function


class Interrupts(Struct, frozen=True, kw_only=True):
    handlers: list[int] = []
    nest: bool = False  # whether the core itself lets one handler interrupt another
    # A handler for each vector that has a priority of its own, and for those above all priorities.
    vectors: list[int] = []
    unmaskable: list[int] = []
    # For each vector, if known: the levels that it may have (with none, any), and the one function
    # that its handler then calls through a table (or NO_NODE).
    priorities: list[list[int]] = []
    dispatched: list[int] = []
    fatal: list[int] = []  # what reports a crash, and never returns to a handler
    levels: int | None = None  # how many priorities the vectors can have, if that is known
    lacks_table: bool = False  # the core has a vector table, and it was not found
    pushed: int = 0  # by the core, for each
    # Where handlers have a stack of their own: what a switch of threads saves.
    context: int | None = None
    stack: tuple[int, int] | None = None  # its start and end, if it is not the one of start-up
    shares_start: bool = True  # whether start-up code runs on that stack too


class FoundThread(Struct, frozen=True, array_like=True):
    entry: int
    size: int | None  # in bytes
    api: str  # the function or the macro that makes it
    creator: int  # the function that calls that
    site: int
    name: int | None = None  # the item that holds its name
    trampoline: int = NO_NODE  # the system's function that calls the entry
    record: int | None = None  # the item that describes it, if a variable does


class Calls(Struct, frozen=True, kw_only=True):
    items: list[int] = []  # of each function: an index into Snapshot.items
    frames: list[int] = []
    outside: list[Outside] = []
    choices: list[Choice] = []
    doubts: list[Doubt] = []

    # A row for each function and each node that it calls, sorted by both.
    callers: list[int] = []
    callees: list[int] = []
    held: list[int] = []  # the most that the caller has on the stack then; less for a tail call
    sites: list[int] = []  # the offset into the caller

    starts: list[int] = []  # the entry point, the reset handler, and TrustZone's entry functions
    interrupts: Interrupts = Interrupts()
    tasks: list[int] = []  # the functions that poll an async task
    single_tasks: list[int] = []  # those of which there is known to be one instance
    threads: list[FoundThread] = []
    skipped_at_top: int = 0  # the most bytes of a thread's stack that the system leaves unused
    idle: int = NO_NODE  # a function that the scheduler runs on top of the main stack
    # Each function whose address has escaped, with an item that takes or holds it.
    # None if that was not looked for, and so nothing shows that the calls are all there are.
    escaped: list[tuple[int, int]] | None = None
    handed: list[tuple[int, int]] = []  # a function in RAM, and an item that a caller passes it
    locals: list[tuple[int, tuple[Field, ...]]] = []  # an item, and the parts of its large frame
    initial_sp: int | None = None
    # The nearest mark under it: the core's limit, an empty section, or a label such as _ebss.
    floor: int | None = None
    spills_below: int = 0  # the bytes under the stack pointer that the convention may use

    @property
    def first_choice(self) -> int:
        return len(self.items) + len(self.outside)
