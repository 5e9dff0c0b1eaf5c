"""What a diff says of the stack: only what changed much."""

from msgspec import Struct

# A change is worth a mention from this many bytes, and this share of the larger figure.
NOTABLE_BYTES, NOTABLE_SHARE = 256, 0.2
NOTABLE_OF_THREAD = 0.1  # for a thread's depth, this share of its stack is enough


class StackRow(Struct, frozen=True):
    name: str
    label: str
    base: int  # 0 for what is new
    head: int
    delta: int
    at: str | None = None  # where the function starts, if that is in the user's code


class ThreadChange(Struct, frozen=True, kw_only=True):
    entry: str
    label: str
    base: int | None  # depths; None for a new thread
    head: int
    base_available: int | None
    available: int | None
    at: str | None  # where it is made
    complete: bool = True  # in head

    @property
    def is_changed(self) -> bool:
        return (self.base, self.base_available) != (self.head, self.available)

    @property
    def overflows(self) -> bool:
        return self.available is not None and self.head > self.available


class StackChange(Struct, frozen=True, kw_only=True):
    depth: StackRow  # of the main stack, with interrupts
    complete: bool  # false if either depth is only that of the deepest known path
    available: int | None  # in head
    entries: tuple[StackRow, ...]  # the depths of interrupt handlers and async tasks
    frames: tuple[StackRow, ...]
    threads: tuple[ThreadChange, ...] = ()  # all those of head, the fullest first
    sure_depth: int = 0  # in head, without interrupts and what follows a guess at a pointer

    @property
    def overflows(self) -> bool:
        return self.available is not None and self.depth.head > self.available
