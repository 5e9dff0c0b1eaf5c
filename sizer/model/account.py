"""The account of a change: rows that add up to it, each with a reason. These are also JSON."""

from enum import StrEnum

from msgspec import Struct, field

# What keeps a forced row, besides the kinds of root.
EXCEPTIONS = "exceptions"
LINK_OPTION = "linker"


class Reason(StrEnum):
    PULLED_IN = "pulled-in"  # new, and reached through new references
    FORCED = "forced"  # new, and kept by a root
    CHANGED = "changed"  # gained or lost by a function or table that both builds have
    DROPPED = "dropped"  # gone: the mirror of the first two
    PADDING = "padding"
    UNEXPLAINED = "unexplained"


class Through(Struct, frozen=True, omit_defaults=True):
    """A reference that only one of the builds has, between source functions or to data."""

    source: str = field(name="from")
    target: str = field(name="to")
    at: str | None  # "file:line" in the user's code
    # For an async function, whose name alone reads as a closure's.
    from_label: str | None = None
    to_label: str | None = None
    possible: bool = False  # it may be a number that only equals the target's address


class Share(Struct, frozen=True, omit_defaults=True):
    """The part of a row that one function, table or crate takes."""

    name: str
    bytes: int
    crate: str | None = None  # the owner of a function or table


class AccountRow(Struct, frozen=True):
    """The bytes that one decision costs or saves."""

    reason: Reason
    name: str
    bytes: int
    through: tuple[Through, ...] = ()  # the one that leads to the most comes first
    label: str | None = None  # what the text shows, if that is not `name`
    at: str | None = None  # the "file:line" to open; that of a dropped row is in base
    kept_by: str | None = None  # the root of a forced row, or of the dropped row that mirrors one
    count: int = 0  # the functions and tables that came or went
    parts: tuple[Share, ...] = ()  # the largest of those, or the one that changed
    crates: tuple[Share, ...] = ()  # their largest owners
    more: int = 0  # in a row that carries a remainder: the rows that it stands for
    operation: str | None = None  # such as "f64 arithmetic", if its helpers are most of the row
    settings: tuple[str, ...] = ()  # the changed ones that bear on it, the switched ones first
