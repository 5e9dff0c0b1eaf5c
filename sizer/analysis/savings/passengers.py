"""What is linked only because it shares an object file with something that is needed.

C libraries are often compiled without a section for each function. The linker then takes or
leaves a whole object file, and a function that nothing calls goes when its neighbours go.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from sizer.analysis.savings.ownership import Ownership
from sizer.model.snapshot import Kind, Snapshot

_CONSTRUCTOR = "_GLOBAL__sub_I_"


@dataclass
class Passengers:
    """Made-up references that stand for such sharing."""

    sources: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    ignored_rows: list[int] = field(default_factory=list)  # of the graph

    def add(self, source: int, target: int) -> None:
        self.sources.append(source)
        self.targets.append(target)


def find_passengers(snapshot: Snapshot, owners: Ownership, unreached: Sequence[int]) -> Passengers:
    items, found = snapshot.items, Passengers()
    # A library's constructor is in the list of constructors only while its file is linked.
    constructors = {
        index
        for index, item in enumerate(items)
        if item.name.startswith(_CONSTRUCTOR) and owners.is_runtime(index)
    }
    if constructors:
        targets = snapshot.graph.targets
        found.ignored_rows = [row for row, target in enumerate(targets) if target in constructors]
    loose = constructors | {
        index
        for index in unreached
        if items[index].kind not in (Kind.PADDING, Kind.UNWIND)
        if items[index].origin != "rust" and not owners.is_own(index)
        if items[index].origin == "symbol" or not snapshot.has_rust
    }
    if not loose:
        return found

    placed = [n for n, item in enumerate(items) if item.kind not in (Kind.PADDING, Kind.UNWIND)]
    for (_, file), members in groupby(placed, lambda n: (items[n].section, owners.files[n])):
        run = list(members)
        if loose.isdisjoint(run):
            continue
        # One assembly file is often built into many object files.
        if file and not file.endswith((".S", ".s")) and not loose.issuperset(run):
            for source, target in pairwise([*run, run[0]]):
                found.add(source, target)
        else:
            _hang_on_neighbours(snapshot, owners, run, loose, found)
    return found


def _hang_on_neighbours(
    snapshot: Snapshot, owners: Ownership, run: list[int], loose: set[int], found: Passengers
) -> None:
    """Where files are not known, each stretch of loose items rides with an item next to it."""
    stretches: dict[int, list[int]] = defaultdict(list)
    before = _neighbour(snapshot, run[0], -1)
    for item in run:
        if item in loose:
            stretches[before].append(item)
        else:
            before = item
    for before, stretch in stretches.items():
        after = _neighbour(snapshot, stretch[-1], 1)
        carriers = [n for n in (before, after) if n >= 0 and not owners.is_own(n)]
        for item in stretch if carriers else ():
            found.add(max(carriers, key=lambda n: _kinship(snapshot, owners, item, n)), item)


def _neighbour(snapshot: Snapshot, index: int, step: int) -> int:
    """The next item of the same section in that direction, or -1."""
    items, other = snapshot.items, index + step
    while 0 <= other < len(items) and items[other].section == items[index].section:
        if items[other].kind is not Kind.PADDING:
            return other
        other += step
    return -1


def _kinship(snapshot: Snapshot, owners: Ownership, item: int, other: int) -> tuple[bool, int]:
    """Functions of one file tend to call each other, or the same functions."""
    graph = snapshot.graph
    mine, theirs = ({graph.targets[row] for row in graph.rows_from(n)} for n in (item, other))
    return owners.files[item] == owners.files[other], len(mine & (theirs | {other}))
