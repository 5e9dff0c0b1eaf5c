"""Find the future inside the pool of an embassy task.

`#[embassy_executor::task] fn run` declares `run::POOL`. Its type is `TaskPool<Future, N>` on
nightly Rust. On stable it is plain bytes of the same size, which the executor casts to that type.
"""

from collections.abc import Sequence
from functools import cached_property

from sizer.measure.fields.flatten import Flattener, inside
from sizer.measure.fields.pieces import Piece, filled, repeated
from sizer.readers.dwarf.types import Types
from sizer.readers.dwarf.types.records import Array, Composite, Type, Variable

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
        return _only(own or [pool for pool in fitting if _TASK_BODY not in pool.name])

    @cached_property
    def _pools(self) -> list[Composite]:
        return self._types.named(_POOL)


def _only(pools: Sequence[Composite]) -> Composite | None:
    return pools[0] if len(pools) == 1 else None


def _unwrapped(type_: Type) -> Type:
    while isinstance(type_, Composite) and not type_.is_future:
        members = [*type_.members, *(m for variant in type_.variants for m in variant.members)]
        inner = [member.type for member in members if member.size and member.type]
        if len(inner) != 1:
            break
        type_ = inner[0]
    return type_
