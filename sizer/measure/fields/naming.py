"""Name a member by the way to it, leaving out the steps that a programmer does not write."""

import re
from collections.abc import Sequence

from sizer.readers.dwarf.types.records import Composite, Member

ELEMENT = "[]"

_NUMBERED = re.compile(r"__(\d+)")
_AWAITED = "__awaitee"
_BIT_FIELDS_NAMED = 3
_LONGEST_NAME = 400
# Those of Rust's cells and atomics that have no type argument, and so do not look like wrappers.
_PLAIN_WRAPPERS = ("Atomic", "NonZero", "Nanoseconds")


def joined(outer: str, inner: str) -> str:
    dot = "." if outer and inner and not inner.startswith(ELEMENT) else ""
    return f"{outer}{dot}{inner}"[:_LONGEST_NAME]


def step_to(member: Member, owner: Composite, siblings: Sequence[Member]) -> str:
    """What a member adds to the names inside it. `siblings` are all that take bytes beside it."""
    if owner.is_future:
        return _local(member)
    numbered = _NUMBERED.fullmatch(member.name)
    if len(siblings) == 1 and (numbered or _is_wrapper(owner)):
        return ""
    if member.name.startswith("_vptr"):
        return "[vtable pointer]"
    # A closure calls what it borrows _ref__name.
    return numbered[1] if numbered else member.name.removeprefix("_ref__")


def _is_wrapper(owner: Composite) -> bool:
    """Such as UnsafeCell<T>, MaybeUninit<T> or std::array<T, N>, given that it has one member."""
    return "<" in owner.name or owner.name.startswith(_PLAIN_WRAPPERS)


def _local(member: Member) -> str:
    awaited = member.type
    if member.name == _AWAITED and isinstance(awaited, Composite):
        return "" if awaited.is_future else awaited.name.partition("<")[0]
    # The compiler numbers temporaries, and any edit changes the numbers.
    return "[temporary]" if _NUMBERED.fullmatch(member.name) else member.name


def call_of(future: Composite) -> str:
    """Such as "download()". An async block goes by the function that it is written in."""
    functions = (name for name in reversed(future.scope) if not name.startswith("{"))
    return "async" if future.name.startswith("{async_block") else f"{next(functions, 'async')}()"


def bit_fields(names: Sequence[str]) -> str:
    """One name for bit-fields that share bytes."""
    if len(names) == 1:
        return names[0]
    more = ", …" if len(names) > _BIT_FIELDS_NAMED else ""
    return f"{{{', '.join(names[:_BIT_FIELDS_NAMED])}{more}}}"
