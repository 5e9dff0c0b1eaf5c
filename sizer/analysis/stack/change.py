"""The frames and depths that changed much between two builds."""

from collections.abc import Iterable, Mapping, Sequence

from sizer.analysis.matching import Matching
from sizer.analysis.stack import nesting_of, steps_of
from sizer.analysis.stack.depths import Depths
from sizer.analysis.stack.functions import Functions
from sizer.analysis.stack.network import Network
from sizer.analysis.stack.room import available_stack
from sizer.model.calls import Calls, ChoiceKind
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.model.stack import StackSettings, depth_before_guess
from sizer.model.stack_change import NOTABLE_BYTES, NOTABLE_SHARE, StackChange, StackRow


class _Side:
    def __init__(
        self, snapshot: Snapshot, settings: StackSettings, groups: Mapping[str, Sequence[str]]
    ) -> None:
        self.functions = Functions(snapshot, groups)
        calls = self.calls = self.functions.calls
        network = Network(self.functions, settings, strict=False)
        self.entries = [*network.handlers, *calls.tasks, *network.threads]
        depths = Depths(network, [*calls.starts, *self.entries])
        self.routes = depths.routes
        self.depth = max(depths.routes[start].depth for start in calls.starts)
        paths = (steps_of(network, depths.routes[n], self.functions.label) for n in calls.starts)
        self.sure_depth = max(map(depth_before_guess, paths))
        self.depth += nesting_of(network, depths, settings).bytes + calls.spills_below
        holes = {*network.doubts, *network.without_cost, *network.choices(ChoiceKind.UNKNOWN)}
        is_open = depths.open_cycles or network.signs_of_missing_handlers
        self.complete = not is_open and holes.isdisjoint(depths.routes)
        self.available = settings.size or available_stack(snapshot, calls).bytes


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
            _Side(snapshot, settings or StackSettings(), groups or {})
            for snapshot in (matching.base, matching.head)
        )
    except SizerError:  # a stated bound is too large to work through, which its rule reports
        return None
    pairing = _Pairing(matching, base.functions, head.functions)
    frames = pairing.rows(enumerate(old.frames), enumerate(new.frames))
    entries = pairing.rows(*([(n, s.routes[n].depth) for n in s.entries] for s in (base, head)))
    change = StackChange(
        depth=StackRow("depth", "depth", base.depth, head.depth, head.depth - base.depth),
        complete=base.complete and head.complete,
        available=head.available,
        entries=entries,
        frames=frames,
        sure_depth=head.sure_depth,
    )
    crosses = change.overflows != (base.available is not None and base.depth > base.available)
    return change if frames or entries or crosses or _is_notable(base.depth, head.depth) else None


def _decisive(snapshot: Snapshot, calls: Calls) -> tuple[object, ...]:
    """The frames, entry points, calls and room. If these are equal, no change is shown."""
    entries = calls.starts, calls.interrupts, calls.tasks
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
