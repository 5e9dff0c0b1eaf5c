"""A quick look at the stack, which tells whether two builds are worth comparing in full.

Following calls through pointers is a third of all measuring, and most edits leave the stack as it
was. A sketch has only the direct calls, and frames as the sum of their pushes. It is never shown.
"""

from collections import Counter, defaultdict

import numpy as np
from msgspec import Struct

from sizer.arch import architecture_of
from sizer.arch.frames import JUMP_REGISTER, Instructions, Operator
from sizer.arch.scan import Program
from sizer.measure.layout.items import ItemTable
from sizer.model.arrays import Ints, distinct, ints
from sizer.model.columns import as_ints
from sizer.model.cycles import components
from sizer.model.graph import ReferenceKind
from sizer.model.snapshot import OUTLINED, Item, Snapshot
from sizer.model.stack_change import NOTABLE_BYTES

_LEAST_CODE = 256 << 10  # in less, the full analysis is quick enough
_NEAR = NOTABLE_BYTES // 2  # a path through a pointer can add up two such changes
_NEVER = -1 << 40  # far from every depth
_FMT = "::fmt"
_NO_FRAME = (Operator.ADD, Operator.LITERAL)  # copying the frame pointer back; starting a stack


class Sketched(Struct, frozen=True, array_like=True, gc=False):
    """One function."""

    name: str
    frame: int
    depth: int  # along direct calls
    at_pointer: int  # the most that is on the stack at a call through a pointer, or _NEVER
    calls_pointer: bool  # in its own code
    is_entered: bool  # through a pointer or by the core
    shape: int  # as in `Item`, if its frame is more than constant pushes; otherwise 0
    weighty: int  # how many functions of its name would be mentioned if they were new


class Sketch(Struct, frozen=True):
    functions: frozenset[Sketched]
    ram: int  # what grows here may leave the stack too little room
    reserved: int


def are_alike(base: Sketch | None, head: Sketch | None) -> bool:
    return (
        base is not None
        and head is not None
        and max(abs(head.ram - base.ram), abs(head.reserved - base.reserved)) < _NEAR
        and _is_covered(base.functions, head.functions)
        and _is_covered(head.functions, base.functions)
    )


def _is_covered(functions: frozenset[Sketched], other: frozenset[Sketched]) -> bool:
    """Whether each function is like one of its name in the other build, or adds too little."""
    namesakes = defaultdict(list)
    for function in other:
        namesakes[function.name].append(function)
    deepest_fmt = max((each.depth for each in other if each.name.endswith(_FMT)), default=0)
    return all(
        any(_is_like(function, each) for each in namesakes[function.name])
        if function.name in namesakes
        else _adds_little(function, deepest_fmt)
        for function in functions - other
    )


def _is_like(one: Sketched, other: Sketched) -> bool:
    changes = one.frame - other.frame, one.depth - other.depth, one.at_pointer - other.at_pointer
    return (
        max(map(abs, changes)) < _NEAR
        and one.calls_pointer == other.calls_pointer
        and one.is_entered == other.is_entered
        and one.shape == other.shape
        and one.weighty == other.weighty
    )


def _adds_little(function: Sketched, deepest_fmt: int) -> bool:
    """For a function that only one build has. Its direct callers show what it adds to a depth."""
    if function.shape or function.frame >= NOTABLE_BYTES:
        return False
    if not function.is_entered:
        return not function.calls_pointer
    if function.name.endswith(_FMT):  # core::fmt may call any, so only the deepest matters
        return function.depth < deepest_fmt + _NEAR
    return function.depth < _NEAR and function.at_pointer == _NEVER


def take_sketch(program: Program, table: ItemTable, snapshot: Snapshot) -> Sketch | None:
    """None if the code is small, or cannot be decoded."""
    items, graph = snapshot.items, snapshot.graph
    elf, functions = program.contents.elf, program.functions
    frames = architecture_of(elf.machine).frames
    is_large = (functions.end - functions.start).sum() >= _LEAST_CODE
    if not (frames and elf.little_endian and is_large):
        return None
    decoded, item_at = frames.decode(program), table.ranges.find
    source, target, kind = map(as_ints, (graph.sources, graph.targets, graph.kinds))
    is_call = (kind == ReferenceKind.CALL) | (kind == ReferenceKind.TAIL_CALL)
    caller, callee = np.divmod(distinct(source[is_call] * len(items) + target[is_call]), len(items))

    frame = _frames(decoded, table, items, caller, callee)
    code: list[int] = item_at(functions.start).tolist()
    calling = _set_of(source[kind == ReferenceKind.INDIRECT_CALL])
    jumping = _set_of(item_at(decoded.site[decoded.flow == JUMP_REGISTER]))
    depth, at_pointer = _depths(code, frame, caller, callee, calling | jumping)
    is_taken = (kind == ReferenceKind.ADDRESS) | (kind == ReferenceKind.POINTER)
    entered = _set_of(target[is_taken]) | (set(code) - _set_of(callee))
    computing = _set_of(item_at(_computed_moves(decoded, frames.stack_pointer)))
    # In legacy Rust all instances of a generic have one name, as the `poll` of every task does.
    deep = (n for n in entered if depth[n] >= _NEAR and not items[n].name.endswith(_FMT))
    weighty = Counter(
        items[n].name for n in {*deep, *(n for n in code if frame[n] >= NOTABLE_BYTES)}
    )
    sketched = frozenset(
        Sketched(
            name=items[n].name,
            frame=frame[n],
            depth=depth[n],
            at_pointer=at_pointer[n],
            calls_pointer=n in calling,
            is_entered=n in entered,
            shape=items[n].shape if n in computing else 0,
            weighty=weighty.get(items[n].name, 0),
        )
        for n in code
    )
    return Sketch(sketched, snapshot.ram, sum(snapshot.reserves.values()))


def _frames(
    decoded: Instructions, table: ItemTable, items: list[Item], caller: Ints, callee: Ints
) -> list[int]:
    """By item. An outlined piece may hold its caller's prologue, so it counts there too."""
    pushes, pushed = np.flatnonzero(decoded.grows > 0), np.zeros(len(items), np.int64)
    np.add.at(pushed, table.ranges.find(decoded.site[pushes]), decoded.grows[pushes])
    in_pieces = pushed * [item.name == OUTLINED for item in items]
    np.add.at(pushed, caller, in_pieces[callee])
    frames: list[int] = pushed.tolist()
    return frames


def _set_of(values: Ints) -> set[int]:
    return set(distinct(values).tolist())


def _computed_moves(decoded: Instructions, stack_pointer: int) -> Ints:
    """The sites that move the stack pointer by more than a constant."""
    rows = np.flatnonzero(decoded.writes & np.uint32(1 << stack_pointer)).tolist()
    moves = (row for row in rows if decoded.operation(row, stack_pointer).operator not in _NO_FRAME)
    return decoded.site[ints(moves)]


def _depths(
    functions: list[int], frames: list[int], caller: Ints, callee: Ints, use_pointers: set[int]
) -> tuple[list[int], list[int]]:
    """`Sketched.depth` and `Sketched.at_pointer`, by item. A cycle counts each frame once."""
    rows, listed = np.searchsorted(caller, range(len(frames) + 1)).tolist(), callee.tolist()
    callees = [listed[each] for each in map(slice, rows, rows[1:])]
    depth, at_pointer = [0] * len(frames), [_NEVER] * len(frames)
    for members in components(callees, functions):
        own, below, to_pointer = 0, 0, _NEVER
        for member in members:
            own += frames[member]
            if member in use_pointers and to_pointer < 0:
                to_pointer = 0
            for each in callees[member]:
                if depth[each] > below:
                    below = depth[each]
                if at_pointer[each] > to_pointer:
                    to_pointer = at_pointer[each]
        for member in members:
            depth[member] = own + below
            at_pointer[member] = own + to_pointer if to_pointer >= 0 else _NEVER
    return depth, at_pointer
