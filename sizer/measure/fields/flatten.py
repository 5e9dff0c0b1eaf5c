"""Open a type down to its innermost members."""

from collections.abc import Iterable, Iterator, Sequence

from sizer.measure.fields.naming import ELEMENT, bit_fields, call_of, joined, step_to
from sizer.measure.fields.pieces import Piece, bounded, claim, filled, overlaid, repeated
from sizer.model.snapshot import PADDING
from sizer.readers.dwarf.sections import DwarfLimitError
from sizer.readers.dwarf.types import MAX_NESTING
from sizer.readers.dwarf.types.records import Array, Composite, Member, Type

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
