"""Split each variable by the members of its type."""

from collections.abc import Sequence

from sizer.measure.fields.flatten import NOT_KNOWN, Flattener
from sizer.measure.fields.pieces import Piece, filled
from sizer.measure.fields.tasks import Tasks
from sizer.model.fields import WHOLE, Field, Fields
from sizer.model.snapshot import PADDING, Item, Kind
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import Composite, Variable


def find_fields(entries: Entries, items: Sequence[Item]) -> Fields:
    """Raises DwarfError if the types cannot be read at all."""
    at: dict[int, list[int]] = {}
    for index, item in enumerate(items):
        if item.kind not in (Kind.CODE, Kind.PADDING) and item.origin != "anonymous":
            at.setdefault(item.address, []).append(index)
    fields: Fields = [()] * len(items)
    with damage_reported():
        types, flattener = Types(entries), Flattener()
        tasks = Tasks(types, flattener)
        for variable in types.variables(at):
            candidates = at[variable.address]
            # Overlays share addresses, and a linker says that what it discarded is at 0.
            needs_name = len(candidates) > 1 or variable.address == 0
            for index in candidates:
                item = items[index]
                if not fields[index] and _describes(variable, item, needs_name):
                    pieces = tasks.pieces(variable) or flattener.pieces(variable.type)
                    fields[index] = _summed(_with_tail(pieces, variable, item.size))
    return fields if any(fields) else []


def _describes(variable: Variable, item: Item, needs_name: bool) -> bool:
    size = variable.type.size
    fits = size == item.size or (size < item.size and _flexible_member(variable) is not None)
    names = (name.rpartition("::")[2].partition(".")[0] for name in (item.name, *item.aliases))
    return fits and (not needs_name or variable.name in names)


def _flexible_member(variable: Variable) -> Piece | None:
    """In C, a struct's last member may be an array that only the initializer gives a length."""
    type_ = variable.type
    if isinstance(type_, Composite) and type_.members and not (last := type_.members[-1]).size:
        return Piece(last.offset, last.offset, last.name or NOT_KNOWN)
    return None


def _with_tail(pieces: list[Piece], variable: Variable, size: int) -> list[Piece]:
    if size > variable.type.size and (tail := _flexible_member(variable)):
        pieces = [*pieces, tail._replace(end=size)]
    return filled(pieces, size)


def _summed(pieces: Sequence[Piece]) -> tuple[Field, ...]:
    """One field for each name. Its largest piece says how many copies it has, and who shares it."""
    by_name: dict[str, list[Piece]] = {}
    for piece in sorted(pieces, key=lambda piece: -piece.size):
        by_name.setdefault(piece.name or WHOLE, []).append(piece)
    return tuple(
        Field(name, sum(piece.size for piece in same))
        if name == PADDING
        else Field(name, sum(piece.size for piece in same), same[0].copies, same[0].shares)
        for name, same in by_name.items()
    )
