"""Split each variable by the members of its type."""

from collections.abc import Sequence
from functools import cached_property

from sizer.measure.fields.flatten import NOT_KNOWN, Flattener, Piece, filled, inside, repeated
from sizer.model.arrays import grouped
from sizer.model.fields import WHOLE, Field, Fields
from sizer.model.snapshot import PADDING, Item, Kind
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import damage_reported
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import Array, Composite, Type, Variable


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
    largest_first = sorted(pieces, key=lambda piece: -piece.size)
    by_name = grouped(largest_first, lambda piece: piece.name or WHOLE)
    return tuple(
        Field(name, sum(piece.size for piece in same))
        if name == PADDING
        else Field(name, sum(piece.size for piece in same), same[0].copies, same[0].shares)
        for name, same in by_name.items()
    )


# Find the future inside the pool of an embassy task.
#
# `#[embassy_executor::task] fn run` declares `run::POOL`. Its type is `TaskPool<Future, N>` on
# nightly Rust. On stable it is plain bytes of the same size, which the executor casts to that type.

TASK_HEADER = "[task header]"

_POOL, _ERASED_POOL = "TaskPool<", "TaskPoolHolder<"
_TASK_BODY = "_task_inner_function"


class Tasks:
    def __init__(self, types: Types, flattener: Flattener) -> None:
        self._types, self._flattener = types, flattener

    def pieces(self, variable: Variable) -> list[Piece] | None:
        """None unless the variable is a pool whose future is known."""
        pool = self._pool_of(variable)
        slots = pool.members[0].type if pool and pool.members else None
        if not isinstance(slots, Array) or not isinstance(slots.element, Composite):
            return None
        slot: list[Piece] = []
        for member in slots.element.members:
            if member.name == "future" and member.type:
                slot += inside("", self._locals(member.type), member.offset)
            else:
                slot.append(Piece(member.offset, member.offset + member.size, TASK_HEADER))
        return repeated(filled(slot, slots.element.size), slots.count)

    def _locals(self, cell: Type) -> list[Piece]:
        """The task's own locals go without the name of its function."""
        future = _unwrapped(cell)
        if isinstance(future, Composite) and future.is_future and future.size == cell.size:
            return self._flattener.pieces(future)
        return self._flattener.pieces(cell)

    def _pool_of(self, variable: Variable) -> Composite | None:
        declared = variable.type
        if not isinstance(declared, Composite):
            return None
        if declared.name.startswith(_POOL):
            return declared
        if not declared.name.startswith(_ERASED_POOL) or not variable.scope:
            return None
        *module, task = variable.scope
        prefix = _POOL + "::".join([*module, f"__{task}_task", ""])
        fitting = [pool for pool in self._pools if pool.size == declared.size]
        own = [pool for pool in fitting if pool.name.startswith(prefix)]
        # A task may also return a future that is written elsewhere.
        found = own or [pool for pool in fitting if _TASK_BODY not in pool.name]
        return found[0] if len(found) == 1 else None

    @cached_property
    def _pools(self) -> list[Composite]:
        return self._types.named(_POOL)


def _unwrapped(type_: Type) -> Type:
    while isinstance(type_, Composite) and not type_.is_future:
        members = [*type_.members, *(m for variant in type_.variants for m in variant.members)]
        inner = [member.type for member in members if member.size and member.type]
        if len(inner) != 1:
            break
        type_ = inner[0]
    return type_
