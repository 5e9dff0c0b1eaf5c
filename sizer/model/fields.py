"""What is inside a variable."""

from msgspec import Struct

WHOLE = "[whole]"  # code, or a variable that has no members
NO_TYPE = "[no type]"  # a variable that DWARF does not describe


class Field(Struct, frozen=True, array_like=True, gc=False):
    """The bytes of a variable that one member takes."""

    name: str  # the way to it, such as "peers[].name"
    size: int  # of all its copies
    count: int = 1  # its copies: one for each element of the arrays that hold it
    shares: str = ""  # the largest member of another variant that uses the same bytes


# For each of Snapshot.items, its fields, which add up to its size, or none. Empty if none has any.
Fields = list[tuple[Field, ...]]
