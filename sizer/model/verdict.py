"""The gate's result. As JSON it holds all that a PR comment needs."""

from typing import Literal

from msgspec import Struct

from sizer.model.account import AccountRow
from sizer.model.ledger import RegionUse
from sizer.model.results import SCHEMA, Diff, Proof
from sizer.model.savings import Saving
from sizer.model.snapshot import Space


class Verdict(Struct, frozen=True, kw_only=True):
    """One rule, applied to one image."""

    rule: str  # the budget key, such as "min_headroom"
    ok: bool  # false also for a broken rule that only warns
    warn: bool = False  # true if breaking it does not fail the gate
    subject: str | None = None  # the region, section, crate, group or pattern
    space: Space | None = None  # of a broken rule that fewer bytes there would mend
    limit: int | None = None
    value: int | None = None
    excess: int = 0  # bytes beyond the limit
    accepted: int = 0  # how much of the limit is accepted growth
    message: str = ""  # plain text, which may hold names from the firmware
    blame: tuple[tuple[str, int], ...] = ()  # crates and tables, with their bytes
    crates: int = 0  # how many entries at the start of `blame` are crates; the rest are symbols
    grown: bool = False  # whether the bytes in `blame` are growth, or else sizes
    account: tuple[AccountRow, ...] = ()  # the rows of the diff's account that bear on the rule
    chain: tuple[str, ...] = ()  # what links a forbidden name, from the root down


class Origin(Struct, frozen=True, kw_only=True):
    """Where one side of a check comes from."""

    how: Literal["built", "cached", "given"]  # what is given is taken on trust
    commit: str | None = None
    edited: bool = False  # tracked files differ from that commit
    file: str = ""  # what was measured, as the budget file or --base names it


class MovedLimit(Struct, frozen=True):
    """A capacity that a change alters, or a rule that it loosens or removes."""

    name: str  # such as "capacity", "max_growth" or "max of crate ui"
    base: int | str | None  # bytes, or text such as "5%"; None where there is no such limit
    head: int | str | None


class ImageVerdict(Struct, frozen=True, kw_only=True):
    name: str
    ok: bool = True
    image: int | None
    capacity: int | None
    headroom: int | None
    capacity_source: str = ""  # such as "ota_0 in partitions.csv"
    flash: int | None = None
    ram: int | None = None
    regions: tuple[RegionUse, ...] = ()
    step: int | None = None
    page_size: int | None = None
    new: bool = False  # a base was asked for, and it has no such image
    rules: tuple[Verdict, ...]
    moved_limits: tuple[MovedLimit, ...] = ()
    diff: Diff | None = None  # by crate and symbol; None without a base
    proof: Proof | None = None
    head: Origin | None = None
    base: Origin | None = None
    savings: tuple[Saving, ...] = ()  # the largest, if the image fails for its size
    error: str | None = None  # why the image could not be checked
    notes: tuple[str, ...] = ()


class Check(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    ok: bool
    base_commit: str | None = None
    head_commit: str | None = None
    head_parents: tuple[str, ...] = ()  # in a pull request's merge, the last is its own head
    command: str = ""  # the command line that gives this result again
    expected: tuple[str, ...] = ()  # every image in the budget file, checked here or not
    images: tuple[ImageVerdict, ...]
    removed_images: tuple[str, ...] = ()  # those that the base's budget checked, and this does not
    notes: tuple[str, ...] = ()
