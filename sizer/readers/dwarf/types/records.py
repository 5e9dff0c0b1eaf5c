"""Types, as far as they say where bytes lie. Typedefs and qualifiers are gone."""

from typing import NamedTuple

from msgspec import Struct


class Scalar(Struct, frozen=True, eq=False):
    """A number, a pointer or an enum without data."""

    size: int
    is_number: bool = False  # it is an integer, a float or an enum
    is_float: bool = False


class Pointer(Scalar, frozen=True, eq=False):
    """A pointer or a reference. `Types.target` reads what it points at."""

    entry: int = 0  # the offset of its own entry


class Array(Struct, frozen=True, eq=False):
    element: "Type"
    count: int  # of all dimensions together; 0 if it has no bound

    @property
    def size(self) -> int:
        return self.count * self.element.size


class Member(NamedTuple):
    name: str  # "" for an anonymous struct or union
    offset: int
    size: int  # for a bit-field, the bytes that it touches
    type: "Type | None"  # None for a bit-field
    base_offset: int = 0  # where the base class that declares it starts


class Variant(NamedTuple):
    name: str
    members: tuple[Member, ...]


class Composite(Struct, frozen=True, eq=False, kw_only=True):
    """A struct, a class, a union, or a Rust enum or future."""

    name: str
    size: int
    scope: tuple[str, ...] = ()  # the namespaces around it; given for futures only
    members: tuple[Member, ...] = ()  # with those of its base classes
    variants: tuple[Variant, ...] = ()  # they use the same bytes; a union has one for each member
    tag: Member | None = None  # it tells which variant is in use
    is_complete: bool = True  # false if the place or the type of some member is not known

    @property
    def is_future(self) -> bool:
        return is_future_name(self.name)


Type = Scalar | Array | Composite


class Signature(NamedTuple):
    """The type of a function."""

    spelling: str  # equal for equal types, in whichever unit
    result: Type | None
    parameters: tuple[Type | None, ...]
    is_variadic: bool


class Variable(NamedTuple):
    name: str
    address: int
    scope: tuple[str, ...]
    type: Type


def scalar_at(type_: Type | None, offset: int) -> Scalar | None:
    """What the byte there belongs to. In a union, a Rust enum or a bit-field that is not known."""
    if isinstance(type_, Array):
        size = type_.element.size
        return scalar_at(type_.element, offset % size) if size else None
    if isinstance(type_, Composite):
        holding = (each for each in type_.members if 0 <= offset - each.offset < each.size)
        member = next(holding, None)
        return scalar_at(member.type, offset - member.offset) if member else None
    return type_


def is_future_name(name: str) -> bool:
    """rustc calls the state of an async function or block {async_fn_env#0} and the like."""
    return name.startswith(("{async_", "{coroutine_env", "{generator_env"))
