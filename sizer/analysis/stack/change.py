"""The frames and depths that changed much between two builds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter

from sizer.analysis.matching import Matching
from sizer.analysis.stack import Stacks
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.network import Network
from sizer.analysis.stack.room import available_stack
from sizer.model.calls import Calls
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.model.stack import StackSettings, Thread, depth_before_guess
from sizer.model.stack_change import (
    NOTABLE_BYTES,
    NOTABLE_OF_THREAD,
    NOTABLE_SHARE,
    StackChange,
    StackRow,
    ThreadChange,
)


def stack_change(
    matching: Matching,
    settings: StackSettings | None = None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> StackChange | None:
    """None if nothing changed much, or if the stack of either build cannot be read."""
    old, new = matching.base.calls, matching.head.calls
    if not (old and old.starts and new and new.starts):
        return None
    if _decisive(matching.base, old) == _decisive(matching.head, new):
        return None
    try:
        base, head = (
            Stacks(Network(Functions(side, groups), settings or StackSettings(), strict=False))
            for side in (matching.base, matching.head)
        )
    except SizerError:  # a stated bound is too large to work through, which its rule reports
        return None
    pairing = _Pairing(matching, base.network.functions, head.network.functions)
    frames = pairing.rows(*(_frames(side) for side in (base, head)))
    entries = pairing.rows(*(_depths(side) for side in (base, head)))
    threads = tuple(_paired_threads(base.threads, head.threads))
    available, was_available = head.room.bytes, base.room.bytes
    overflows = available is not None and head.depth > available
    crosses = overflows != (was_available is not None and base.depth > was_available)
    is_notable = _is_notable(base.depth, head.depth) or any(map(_is_notable_thread, threads))
    if not (frames or entries or crosses or is_notable):
        return None
    return StackChange(
        depth=StackRow("depth", "depth", base.depth, head.depth, head.depth - base.depth),
        complete=base.is_complete and head.is_complete,
        available=available,
        entries=entries,
        frames=frames,
        threads=threads,
        sure_depth=depth_before_guess(head.steps(head.routes[head.start])),
    )


def _frames(side: Stacks) -> list[tuple[int, int]]:
    functions = side.network.functions
    return [(node, functions.calls.frames[node]) for node in functions.node_of_item.values()]


def _depths(side: Stacks) -> list[tuple[int, int]]:
    network, functions = side.network, side.network.functions
    entries = (node for node in (*network.handlers, *functions.calls.tasks))
    return [(node, side.routes[node].depth) for node in entries if not functions.is_outside(node)]


def threads_in_base(base: Sequence[Thread], head: Sequence[Thread]) -> list[Thread | None]:
    """For each of head's. Threads that share an entry are told apart by their names and sizes."""
    left, paired = list(base), dict[int, Thread]()
    for fields in (("name", "available"), ("name",), ("available",), ()):
        key = attrgetter("entry", *fields)
        for n, thread in enumerate(head):
            same = [each for each in left if key(each) == key(thread)]
            if same and n not in paired:
                paired[n] = same[0]
                left.remove(same[0])
    return [paired.get(n) for n in range(len(head))]


def _paired_threads(base: Sequence[Thread], head: Sequence[Thread]) -> Iterator[ThreadChange]:
    for thread, old in zip(head, threads_in_base(base, head), strict=True):
        yield ThreadChange(
            entry=thread.entry,
            label=thread.root.label,
            base=old.depth if old else None,
            head=thread.depth,
            base_available=old.available if old else None,
            available=thread.available,
            at=thread.at,
            complete=thread.complete,
        )


def _is_notable_thread(thread: ThreadChange) -> bool:
    """Whether it is new or changed much, has another size, or starts or stops to overflow."""
    if thread.base is None or thread.base_available != thread.available:
        return True
    if thread.available is None:
        return _is_notable(thread.base, thread.head)
    enough = min(NOTABLE_BYTES, NOTABLE_OF_THREAD * thread.available)
    crosses = thread.overflows != (thread.base > thread.available)
    return crosses or abs(thread.head - thread.base) >= max(enough, 1)


def _decisive(snapshot: Snapshot, calls: Calls) -> tuple[object, ...]:
    """The frames, entry points, calls and room. If these are equal, no change is shown."""
    threads = [(each.entry, each.size) for each in calls.threads]
    entries = calls.starts, calls.interrupts, calls.tasks, calls.single_tasks, threads
    edges = calls.callers, calls.callees, calls.held, calls.choices
    return calls.frames, entries, edges, available_stack(snapshot, calls).bytes


def _is_notable(base: int, head: int) -> bool:
    return abs(head - base) >= max(NOTABLE_BYTES, NOTABLE_SHARE * max(base, head))


class _Pairing:
    """Functions are the same if the diff has paired them, or else if they have one name."""

    def __init__(self, matching: Matching, base: Functions, head: Functions) -> None:
        self._base, self._head = base, head
        self._in_base = {new: old for old, new in matching.pairs}

    def rows(
        self, base: Iterable[tuple[int, int]], head: Iterable[tuple[int, int]]
    ) -> tuple[StackRow, ...]:
        """Each side gives functions, with a figure for each. The largest change comes first."""
        before = {self._base.calls.items[node]: (node, size) for node, size in base}
        rows, new = [], []
        for node, size in head:
            if old := before.pop(self._in_base.get(self._head.calls.items[node], -1), None):
                rows.append((self._head, node, old[1], size))
            else:
                new.append((node, size))
        gone: dict[str, list[tuple[int, int]]] = {}
        for node, size in sorted(before.values(), key=lambda each: each[1]):
            gone.setdefault(self._base.names[node], []).append((node, size))
        for node, size in sorted(new, key=lambda each: -each[1]):
            namesakes = gone.get(self._head.names[node])
            rows.append((self._head, node, namesakes.pop()[1] if namesakes else 0, size))
        rows += ((self._base, node, size, 0) for left in gone.values() for node, size in left)
        # Functions may share a label, as a task's `poll` and its body do. The larger then counts.
        merged: dict[str, StackRow] = {}
        for side, node, old_size, size in rows:
            if _is_notable(old_size, size):
                label = side.label(node)
                at = side.own_start(node)
                other = merged.get(label) or StackRow(side.names[node], label, 0, 0, 0, at)
                first, second = max(other.base, old_size), max(other.head, size)
                name = min(other.name, side.names[node])
                merged[label] = StackRow(name, label, first, second, second - first, other.at)
        found = (row for row in merged.values() if _is_notable(row.base, row.head))
        return tuple(sorted(found, key=lambda row: (-abs(row.delta), row.name)))
