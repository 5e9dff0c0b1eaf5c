"""The references between items, and the roots that keep them linked."""

from bisect import bisect_left
from enum import IntEnum, StrEnum

from msgspec import Struct, field
from msgspec.structs import force_setattr

from sizer.model.columns import Column, column

NO_TARGET = -1


class ReferenceKind(IntEnum):
    """Snapshots store these numbers."""

    UNKNOWN = 0  # from a snapshot of format 1, which has neither kinds nor sites
    CALL = 1  # also one whose target is first loaded into a register as a constant
    TAIL_CALL = 2  # a jump to another function, or running on into it
    INDIRECT_CALL = 3  # through a register whose value is not known; the target is NO_TARGET
    ADDRESS = 4  # code takes the target's address, or reads or writes it
    POINTER = 5  # data holds the target's address
    UNWIND = 6  # from a function to its unwind entry, and from there onward


class RootKind(StrEnum):
    ENTRY_POINT = "entry point"
    VECTOR_TABLE = "vector table"
    KEPT_SECTION = "kept section"


class Root(Struct, frozen=True, array_like=True):
    """An item that the linker keeps although nothing may refer to it."""

    item: int
    kind: RootKind


class Graph(Struct, frozen=True, kw_only=True):
    """A column for each fact, and a row for each place that refers to something.

    Rows are sorted by source and site. A function that calls itself refers to itself. What
    outlined code or a thunk refers to is put down to each of its callers.
    """

    sources: Column = field(default_factory=column)  # indexes into Snapshot.items
    targets: Column = field(default_factory=column)
    kinds: Column = field(default_factory=column)  # of ReferenceKind
    sites: Column = field(default_factory=column)  # the offset into the source
    # The innermost inlined call at the site, or NO_CALL.
    inlined: Column = field(default_factory=column)
    # 1 where the site may as well hold a number that only equals the target's address.
    possible: Column = field(default_factory=column)
    roots: list[Root] = []

    def __post_init__(self) -> None:
        if not self.possible:
            force_setattr(self, "possible", column([0]) * len(self.sources))

    def rows_from(self, item: int) -> range:
        return range(bisect_left(self.sources, item), bisect_left(self.sources, item + 1))
