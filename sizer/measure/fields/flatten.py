"""Open a type down to its innermost members."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sizer.model.snapshot import PADDING
from sizer.readers.dwarf.sections import DwarfLimitError
from sizer.readers.dwarf.types import MAX_NESTING
from sizer.readers.dwarf.types.records import Array, Composite, Member, Type

# Stretches of a type's bytes, and how those that overlap come to count once.

MAX_PIECES = 1000
SMALL_FIELDS = "[small fields]"

# A member is worth naming as one that shares bytes if it has this many, and a tenth of the other's.
_NOTABLE_SIZE = 16


class Piece(NamedTuple):
    start: int
    end: int
    name: str
    copies: int = 1
    shares: str = ""

    @property
    def size(self) -> int:
        return self.end - self.start


def claim(candidates: Iterable[Piece], size: int) -> list[Piece]:
    """Give each of `size` bytes to the first piece that asks for it. Returns them in order."""
    taken: list[Piece] = []
    for piece in candidates:
        start, end = max(piece.start, 0), min(piece.end, size)
        at = bisect_right(taken, start, key=lambda other: other.end)
        while start < end:
            following = taken[at] if at < len(taken) else Piece(end, end, "")
            if start < following.start:
                taken.insert(at, piece._replace(start=start, end=min(end, following.start)))
                at += 1
            start, at = following.end, at + 1
    return taken


def filled(pieces: Sequence[Piece], size: int, name: str = PADDING) -> list[Piece]:
    """With a piece of this name in each gap."""
    return claim([*pieces, Piece(0, size, name)], size)


def overlaid(variants: Sequence[Sequence[Piece]], size: int) -> list[Piece]:
    """The variant that uses the most bytes keeps all of them. The others get what is left."""
    ranked = sorted(variants, key=lambda pieces: -sum(piece.size for piece in pieces))
    everything = list(dict.fromkeys(piece for pieces in ranked for piece in pieces))
    notable = [p for p in everything if p.size >= _NOTABLE_SIZE and p.name != PADDING]
    rivals = sorted(notable, key=lambda piece: -piece.size)[:100]
    return [_with_rival(piece, rivals) for piece in claim(everything, size)]


def _with_rival(piece: Piece, largest_first: Sequence[Piece]) -> Piece:
    for rival in largest_first:
        overlap = min(piece.end, rival.end) - max(piece.start, rival.start)
        if rival.name != piece.name and overlap > 0 and overlap * 10 >= piece.size:
            return piece._replace(shares=piece.shares or rival.name)
    return piece


def repeated(element: Sequence[Piece], count: int) -> list[Piece]:
    """An array of a type that has no gaps, as if all the copies of each member lay together."""
    return [
        piece._replace(
            start=piece.start * count, end=piece.end * count, copies=piece.copies * count
        )
        for piece in element
    ]


def bounded(pieces: list[Piece]) -> list[Piece]:
    """Past MAX_PIECES, only the largest keep their names."""
    if len(pieces) <= MAX_PIECES:
        return pieces
    largest = set(sorted(pieces, key=lambda piece: -piece.size)[: MAX_PIECES // 4])
    return list(_merge_others(pieces, largest))


def _merge_others(pieces: Sequence[Piece], kept: set[Piece]) -> Iterator[Piece]:
    for is_kept, neighbours in groupby(pieces, kept.__contains__):
        run = list(neighbours)
        yield from run if is_kept else [Piece(run[0].start, run[-1].end, SMALL_FIELDS)]


# From a type to its pieces.

NOT_KNOWN = "[not known]"
MAX_WORK = 1_000_000
# Structs only to the compiler: Rust's slices and trait objects, and an array built as a tree.
_NOT_OPENED = ("&", "*", "GenericArray<")


class Flattener:
    """Opens each type once."""

    def __init__(self) -> None:
        self._known: dict[Type, list[Piece]] = {}
        self._nesting = 0
        self._work = 0

    def pieces(self, type_: Type) -> list[Piece]:
        """In order, and with gaps for padding. A type without members is one nameless piece."""
        if type_ not in self._known:
            self._nesting += 1
            opened = self._open(type_) if self._nesting <= MAX_NESTING else None
            self._nesting -= 1
            self._known[type_] = [Piece(0, type_.size, "")] if opened is None else bounded(opened)
        self._work += len(self._known[type_])
        if self._work > MAX_WORK:
            raise DwarfLimitError(f"they have more than {MAX_WORK:,} members, which is the limit")
        return self._known[type_]

    def _open(self, type_: Type) -> list[Piece] | None:
        if isinstance(type_, Array):
            element = filled(self.pieces(type_.element), type_.element.size)
            has_members = any(piece.name for piece in element)
            return inside(ELEMENT, repeated(element, type_.count)) if has_members else None
        if not isinstance(type_, Composite) or type_.name.startswith(_NOT_OPENED):
            return None
        if type_.variants:
            pieces = self._variants(type_)
        else:
            sized = [member for member in type_.members if member.size]
            pieces = claim(self._members(sized, type_, sized), type_.size)
        return pieces if type_.is_complete else filled(pieces, type_.size, NOT_KNOWN)

    def _variants(self, owner: Composite) -> list[Piece]:
        sized = [[member for member in each.members if member.size] for each in owner.variants]
        everything = [member for members in sized for member in members]
        # Like the Some of an Option, the only variant with data needs no name.
        is_named = not owner.is_future and sum(map(bool, sized)) > 1
        variants = [
            inside(
                variant.name if is_named else "",
                self._members(members, owner, members if variant.name else everything),
            )
            for variant, members in zip(owner.variants, sized, strict=True)
        ]
        pieces = overlaid(variants, owner.size)
        if tag := owner.tag:
            # It comes last, because it may be a spare value of a member and have no bytes.
            name = "[state]" if owner.is_future else "[tag]"
            pieces = claim([*pieces, Piece(tag.offset, tag.offset + tag.size, name)], owner.size)
        return pieces

    def _members(
        self, members: Sequence[Member], owner: Composite, siblings: Sequence[Member]
    ) -> list[Piece]:
        pieces = list(_bit_fields([member for member in members if member.type is None]))
        for member in members:
            if member.type is None:
                continue
            step = step_to(member, owner, siblings)
            if isinstance(member.type, Composite) and member.type.is_future:
                step = joined(step, call_of(member.type))
            pieces += inside(step, self.pieces(member.type), member.offset)
        return sorted(pieces)


def inside(step: str, pieces: Iterable[Piece], offset: int = 0) -> list[Piece]:
    """The pieces of a member, as its owner sees them."""
    return [
        Piece(
            start=piece.start + offset,
            end=piece.end + offset,
            name=PADDING if piece.name == PADDING else joined(step, piece.name),
            copies=piece.copies,
            shares=joined(step, piece.shares) if piece.shares else "",
        )
        for piece in pieces
    ]


def _bit_fields(members: Sequence[Member]) -> Iterator[Piece]:
    """One piece for each run of bit-fields that share bytes."""
    runs: list[list[Member]] = []
    for member in sorted(members, key=lambda member: member.offset):
        if runs and member.offset < runs[-1][-1].offset + runs[-1][-1].size:
            runs[-1].append(member)
        else:
            runs.append([member])
    for run in runs:
        end = max(member.offset + member.size for member in run)
        yield Piece(run[0].offset, end, bit_fields([member.name for member in run]))


# Name a member by the way to it, leaving out the steps that a programmer does not write.

ELEMENT = "[]"

_NUMBERED = re.compile(r"__(\d+)")
_AWAITED = "__awaitee"
_BIT_FIELDS_NAMED = 3
_MAX_NAME_LENGTH = 400
# Those of Rust's cells and atomics that have no type argument, and so do not look like wrappers.
_PLAIN_WRAPPERS = ("Atomic", "NonZero", "Nanoseconds")


def joined(outer: str, inner: str) -> str:
    dot = "." if outer and inner and not inner.startswith(ELEMENT) else ""
    return f"{outer}{dot}{inner}"[:_MAX_NAME_LENGTH]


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
