"""What is linked only because it shares an object file with something that is needed.

C libraries are often compiled without a section for each function. The linker then takes or
leaves a whole object file, and a function that nothing calls goes when its neighbours go.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise

from sizer.analysis.ownership import Ownership
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.snapshot import Kind, Snapshot

_CONSTRUCTOR = "_GLOBAL__sub_I_"


@dataclass
class Passengers:
    """Made-up references that stand for such sharing."""

    sources: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)
    ignored_rows: list[int] = field(default_factory=list)  # of the graph
    roots: list[int] = field(default_factory=list)  # items that a linker's option keeps

    def add(self, source: int, target: int) -> None:
        self.sources.append(source)
        self.targets.append(target)


def find_passengers(snapshot: Snapshot, owners: Ownership, unreached: Sequence[int]) -> Passengers:
    items = snapshot.items
    found = Passengers(roots=[n for n, item in enumerate(items) if item.name in LINKED_ON_REQUEST])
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
    for (_, file), members in groupby(
        placed, lambda n: (items[n].section, owners.compiled_from(n))
    ):
        run = list(members)
        # One assembly file is often built into many object files.
        is_one_object = file and not file.endswith((".S", ".s"))
        if is_one_object and not loose.isdisjoint(run) and not loose.issuperset(run):
            for source, target in pairwise([*run, run[0]]):
                found.add(source, target)
            loose.difference_update(run)
    _hang_on_neighbours(snapshot, owners, placed, loose, found)
    return found


def _hang_on_neighbours(
    snapshot: Snapshot, owners: Ownership, placed: list[int], loose: set[int], found: Passengers
) -> None:
    """Each stretch of loose items rides with what lies before it, or with what lies after it."""
    stretches = [list(run) for _, run in groupby(placed, loose.__contains__)]
    for before, stretch, after in zip(
        [[], *stretches], stretches, [*stretches[1:], []], strict=False
    ):
        if stretch[0] not in loose:
            continue
        for item in stretch:
            section = snapshot.items[item].section
            carriers = [
                other
                for other in (*before[-1:], *after[:1])
                if snapshot.items[other].section == section and not owners.is_own(other)
            ]
            if carriers:
                kinship = partial(_kinship, snapshot, owners, item)
                found.add(max(carriers, key=kinship), item)


def _kinship(snapshot: Snapshot, owners: Ownership, item: int, other: int) -> tuple[bool, int]:
    """Functions of one file tend to call each other, or the same functions."""
    graph = snapshot.graph
    mine, theirs = ({graph.targets[row] for row in graph.rows_from(n)} for n in (item, other))
    return owners.compiled_from(item) == owners.compiled_from(other), len(mine & (theirs | {other}))
