"""What `sizer stack` finds, which is also its JSON, and what a user can state for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec import Struct

from sizer.model.results import SCHEMA, BuildInfo

# Words that stand for many functions in the settings.
FORMATTING, POINTERS, ROM, INTERRUPTS = "formatting", "pointers", "rom", "interrupts"

EntryKind = Literal["start", "interrupt", "task", "thread", "named"]
HoleKind = Literal[
    "recursion", "alloca", "rom", "pointer", "code", "interrupts", "threads", "uncalled"
]
# How a function is entered. "any pointer" is one of which only the kind is known.
Via = Literal["call", "pointer", "any pointer"]


@dataclass(frozen=True, kw_only=True)
class StackSettings:
    """What the file cannot tell. Keys are names of functions, or patterns."""

    size: int | None = None
    nesting: int | None = None
    recursion: Mapping[str, int] = field(default_factory=dict)
    calls: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    cost: Mapping[str, int] = field(default_factory=dict)
    frame: Mapping[str, int] = field(default_factory=dict)
    # For these two, an empty one states that there are none.
    threads: Mapping[str, int] | None = None
    interrupts: tuple[str, ...] | None = None
    uncalled: tuple[str, ...] = ()


class Barrier(NamedTuple):
    """An entry of `never_reach`."""

    starts: tuple[str, ...]
    forbidden: tuple[str, ...]
    excepted: tuple[str, ...] = ()
    new_only: bool = False


class Local(Struct, frozen=True):
    name: str
    bytes: int
    shares: str  # the largest other variable that uses the same bytes, or ""


class Frame(Struct, frozen=True, gc=False):
    name: str
    address: int
    bytes: int
    complete: bool  # false if it may be larger, as with alloca
    label: str
    depth: int = 0  # with all that it calls
    locals: tuple[Local, ...] = ()  # the largest first; they add up to `bytes`


class Step(Struct, frozen=True):
    """A function on a path. The frames of a path add up to its depth."""

    name: str
    label: str
    frame: int  # what it holds while the next one runs: nothing, after a tail call
    via: Via
    at: str | None  # the line on which it calls the next one


def depth_before_guess(path: Iterable[Step]) -> int:
    """A bound on recursion is only a bound, so each function counts once."""
    steps = takewhile(lambda step: step.via != "any pointer", path)
    return sum({step.name: step.frame for step in steps}.values())


class Entry(Struct, frozen=True, kw_only=True):
    name: str
    label: str
    kind: EntryKind
    depth: int  # if it is not complete, that of the deepest path that is known
    complete: bool
    path: tuple[Step, ...]
    unknown: tuple[str, ...]  # the `title` of each hole that it reaches
    # If `path` has a call that may lead almost anywhere: the deepest path that has none.
    likely_path: tuple[Step, ...] = ()

    @property
    def sure_depth(self) -> int:
        """That of its path up to the first call whose target is a guess."""
        return depth_before_guess(self.path)


class Thread(Struct, frozen=True, kw_only=True):
    """A function that runs on a stack of its own."""

    entry: str
    name: str | None  # the one that the program gives it
    depth: int  # with what interrupts and a switch of threads put on that stack
    available: int | None
    complete: bool
    found: str  # the function that makes it, or "stack.threads"
    at: str | None
    root: Entry  # the paths from its entry

    @property
    def share(self) -> float:
        return self.depth / max(self.available or 1, 1) if self.available is not None else 0


class Hole(Struct, frozen=True, kw_only=True):
    """Something that a depth leaves out."""

    kind: HoleKind
    title: str
    functions: tuple[str, ...]
    at: str | None = None
    lines: tuple[str, ...]  # for the budget file; their values are examples
    meaning: str  # what those lines state


class Nesting(Struct, frozen=True, kw_only=True):
    """What interrupts add to the depth."""

    levels: int  # how many handlers are taken to be on the stack at once
    stated: bool  # by the budget
    pushed: int  # by the core, for each
    handlers: tuple[str, ...]  # the deepest, one for each level
    bytes: int
    with_crash: int = 0  # if the system reports a fatal error on top of them all, and then halts


class Stack(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    depth: int  # of the main stack, with interrupts
    available: int | None
    complete: bool
    build: BuildInfo
    available_from: str  # such as "section .stack"
    interrupts: Nesting
    spill: int  # what the convention may put under the last frame; it is part of `depth`
    entries: tuple[Entry, ...]  # those that were asked for, the start, and the handlers
    tasks: tuple[Entry, ...]
    threads: tuple[Thread, ...]
    holes: tuple[Hole, ...]
    frames: tuple[Frame, ...]  # largest first
    stated: bool = False  # the depths rest on lines of the budget, which cannot be checked
    notes: tuple[str, ...] = ()

    @property
    def start(self) -> Entry:
        """The deepest way into the program."""
        return max((e for e in self.entries if e.kind == "start"), key=lambda e: e.depth)
