"""What the analyses return. These records are also the JSON that the commands print."""

from typing import Literal

from msgspec import Struct

from sizer.model.account import AccountRow, Through
from sizer.model.image import Image
from sizer.model.ledger import RegionPart, RegionUse
from sizer.model.savings import Plan, Saving, Trial
from sizer.model.settings import CrateStep, SettingChange
from sizer.model.snapshot import Space
from sizer.model.stack_change import StackChange

SCHEMA = 1

Level = Literal["size", "symbols", "code", "bytes"]
Difference = Literal[
    "new", "gone", "size", "content", "addresses", "line numbers", "undecided", "relaxed"
]


class BuildInfo(Struct, frozen=True, kw_only=True):
    """Which build a result speaks of."""

    name: str
    packing: Image
    commit: str | None = None
    edited: bool = False  # its working tree differed from `commit`
    features: tuple[str, ...] | None = None
    toolchain: tuple[str, ...] = ()
    has_rust: bool = True  # if not, text says "library" for "crate"


class Row(Struct, frozen=True, omit_defaults=True):
    """A line of a report. `rows`, unless empty, add up to `bytes`."""

    name: str
    bytes: int
    rows: tuple["Row", ...]
    count: int | None = None  # the items of a symbol or generic row; the copies of a field
    kind: str | None = None  # in a symbol row
    users: tuple[str, ...] = ()  # in a symbol row: the crates that share it
    inlined: bool = False  # in a symbol row: all its bytes were inlined into that symbol
    more: int = 0  # in the row that carries a remainder: the rows that it stands for
    shares: str | None = None  # in a field row: a member of another variant in the same bytes
    label: str | None = None  # in a symbol row: what the text shows, if that is not `name`
    whole: int | None = None  # in a row that has only a part of a function: all of it


class Coverage(Struct, frozen=True):
    """How many bytes have an owner, and by what evidence. `evidence` adds up to the total."""

    attributed: int
    unattributed: int
    evidence: dict[str, int]


class Report(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    image: int | None
    flash: int
    ram: int
    reserves: dict[str, int]
    regions: tuple[RegionUse, ...] = ()
    build: BuildInfo
    space: Space
    by: tuple[str, ...]
    coverage: Coverage
    sections: tuple[Row, ...]
    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()


class Change(Struct, frozen=True):
    base: int
    head: int
    delta: int

    @classmethod
    def between(cls, base: int, head: int) -> "Change":
        return cls(base, head, head - base)


class RegionChange(Struct, frozen=True, kw_only=True):
    """A `RegionUse` of two builds. `start` and `parts` are head's."""

    name: str
    start: int
    length: Change
    used: Change
    reserved: Change
    free: Change
    headroom: Change
    space: Space
    parts: tuple[RegionPart, ...] = ()

    @property
    def has_changed(self) -> bool:
        return any(change.delta for change in (self.length, self.used, self.reserved))


class DiffRow(Struct, frozen=True, omit_defaults=True):
    """A line of a diff. The deltas of `rows`, unless it is empty, add up to `delta`."""

    name: str
    base: int
    head: int
    delta: int
    rows: tuple["DiffRow", ...]
    count: Change | None = None
    kind: str | None = None
    users: tuple[str, ...] = ()
    inlined: bool = False
    more: int = 0
    shares: str | None = None
    label: str | None = None
    whole: int | None = None


class Diff(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    image: Change | None
    flash: Change
    ram: Change
    reserves: dict[str, Change]
    regions: tuple[RegionChange, ...] = ()
    base: BuildInfo
    head: BuildInfo
    space: Space
    by: tuple[str, ...]
    coverage: Coverage  # of head
    settings: tuple[SettingChange, ...] = ()  # those that somebody switched come first
    sections: tuple[DiffRow, ...]
    account: tuple[AccountRow, ...] = ()  # adds up to the change in `space`
    ram_account: tuple[AccountRow, ...] = ()  # the same for RAM, if `space` is flash
    rows: tuple[DiffRow, ...]
    # Where no size differs: whether the contents are the same but for addresses and panic lines.
    same_contents: bool | None = None
    stack: StackChange | None = None  # None unless a frame or a depth changed much
    savings: tuple[Saving, ...] = ()  # the one that undoes most of the growth, if there is one
    notes: tuple[str, ...] = ()


class InlinedStep(Struct, frozen=True):
    """A function that a chain passes through inside one of its links."""

    name: str
    crate: str
    at: str | None  # the "file:line" where it leads on
    label: str


class ChainLink(Struct, frozen=True):
    """A step in a chain of references."""

    name: str
    crate: str
    kind: str
    bytes: int
    at: str | None = None  # where it leads on, if that is in the user's code
    label: str | None = None
    steps: tuple[InlinedStep, ...] = ()  # outermost first
    possible: bool = False  # its reference to the next may be a number that only looks like one


Matched = Literal["symbol", "crate", "group", "inlined"]


class Why(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    build: BuildInfo
    name: str
    matched: Matched
    matches: tuple[str, ...]  # the names of the items, largest first
    space: Space
    flash: int  # of the matches themselves
    ram: int
    retained: int  # the matches, and all that only they keep linked
    retained_other: int = 0  # the same in the other space
    root: str | None  # why the chain's first link is kept; None if no chain starts at a root
    chain: tuple[ChainLink, ...]
    through: tuple[Through, ...] = ()  # references from outside; the first leads to the most code
    cuts: tuple[Through, ...] = ()  # the user's references that lead to it, one for each line
    held_by: tuple[str, ...] = ()  # start-up code and handlers that lead to it without those
    dependency_path: tuple[CrateStep, ...] = ()  # from the program to a crate, if Cargo told it
    rows: tuple[Row, ...]  # the retained bytes, by crate and symbol
    notes: tuple[str, ...] = ()


class WhyEach(Struct, frozen=True, kw_only=True):
    """The answer for several names."""

    schema: int = SCHEMA
    space: Space
    retained: int  # by all of them at once
    answers: tuple[Why, ...]


class Residue(Struct, frozen=True):
    """Something that differs between two builds that should be equal."""

    crate: str
    name: str
    section: str
    base: int
    head: int
    change: Difference
    detail: str = ""  # where and how it differs, if the code was compared


class Proof(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    ok: bool
    level: Level
    base: BuildInfo
    head: BuildInfo
    base_sha256: str
    head_sha256: str
    masked: tuple[str, ...]
    image: Change | None
    flash: Change
    ram: Change
    summary: str  # one sentence: what is equal, or what differs
    sections: tuple[DiffRow, ...]  # those whose size differs
    residue: tuple[Residue, ...]
    relaxed: tuple[Residue, ...] = ()  # at the code level: equal functions of different sizes
    account: tuple[AccountRow, ...] = ()  # of flash, as in a diff
    ram_account: tuple[AccountRow, ...] = ()
    notes: tuple[str, ...] = ()


class Advice(Struct, frozen=True, kw_only=True):
    """What `sizer advise` returns."""

    schema: int = SCHEMA
    build: BuildInfo
    space: Space
    total: int  # the build's bytes in that space
    savings: tuple[Saving, ...]  # by effect, and then the largest first; they may overlap
    plan: Plan | None = None
    trials: tuple[Trial, ...] = ()
    notes: tuple[str, ...] = ()


# What each Cargo feature costs, for `sizer features`.


class Baseline(Struct, frozen=True, kw_only=True):
    """The build that every price is measured against."""

    package: str
    build: BuildInfo  # its name is the binary's, and its features are all that are on
    flash: int
    ram: int
    image: int | None
    command: str = ""  # the Cargo command that builds it


class Price(Struct, frozen=True, kw_only=True):
    """One feature or named set. In every change, base is without it and head is with it."""

    name: str
    features: tuple[str, ...] = ()  # all that it switches, with those that come along
    in_baseline: bool = False  # it is on in the baseline, so it was priced by turning it off
    flash: Change | None = None  # None if there is an error
    ram: Change | None = None
    image: Change | None = None  # None also when the chip is not known
    rows: tuple[DiffRow, ...] = ()  # by crate; they add up to the change in flash
    unchanged: bool = False  # no loaded byte differs, apart from stamps and the order of items
    summary: str = ""  # one sentence on what differs, as a `bytes` proof gives it
    on_anyway: tuple[str, ...] = ()  # what it turns on that a dependency turns on too
    error: str | None = None  # why there is no price, such as the compiler's first error
    command: str = ""  # the Cargo command that builds the side that is not the baseline


class Prices(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    baseline: Baseline
    features: tuple[Price, ...]  # the most flash first, and failures last
    notes: tuple[str, ...] = ()


# A function's instructions in two builds, for `diff --code`.


Edit = Literal["same", "changed", "added", "removed"]


class ShownInstruction(Struct, frozen=True, kw_only=True):
    offset: int  # into the function
    size: int
    text: str  # with `target` in place of the address
    target: str | None = None  # a name, or an offset such as "+0x1c" inside the function
    at: str | None = None  # its "file:line"


class CodeLine(Struct, frozen=True):
    change: Edit  # a line that differs only in addresses or by relaxation is the same
    base: ShownInstruction | None
    head: ShownInstruction | None


class FunctionDiff(Struct, frozen=True, kw_only=True):
    name: str
    bytes: Change
    lines: tuple[CodeLine, ...]

    @property
    def differs(self) -> bool:
        return any(line.change != "same" for line in self.lines)


class CodeDiff(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    base: BuildInfo
    head: BuildInfo
    functions: tuple[FunctionDiff, ...]  # those that the name stands for; the most changed first
    notes: tuple[str, ...] = ()
