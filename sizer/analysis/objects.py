"""Which items share an object file, and so are linked together.

C libraries are often compiled without a section for each function. The linker then takes or
leaves a whole object file, and a function that nothing calls goes when its neighbours go.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, takewhile
from typing import NamedTuple

from msgspec import Struct, field

from sizer.analysis.ownership import Ownership
from sizer.model.snapshot import Basis, Kind, Snapshot

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".tcc", ".inc")
_ASSEMBLY = (".S", ".s")
_CONSTRUCTOR = "_GLOBAL__sub_I_"


class ObjectFile(NamedTuple):
    """What is known of an item's object file. Each is "" if it is not."""

    source: str  # by DWARF
    listed: str  # by the symbol table, the map or the archives

    def contradicts(self, other: "ObjectFile") -> bool:
        if self.source and other.source:
            return self.source != other.source
        return bool(self.listed and other.listed and self.listed != other.listed)

    def agrees(self, other: "ObjectFile") -> bool:
        shares_a_name = any(a and a == b for a, b in zip(self, other, strict=True))
        return shares_a_name and not self.contradicts(other)


class ObjectFiles:
    """The object files of one build, as far as one mix of evidence tells them."""

    def __init__(self, snapshot: Snapshot, basis: Basis) -> None:
        self._snapshot = snapshot
        listing: Basis = "map" if "map" in basis else "archives" if "archives" in basis else "plain"
        self._spans = snapshot.spans[listing]

    def of(self, item: int) -> ObjectFile:
        if self._snapshot.items[item].origin == "rust":
            return ObjectFile("", "")  # rustc gives each function and variable a section of its own
        line = self._snapshot.source.line_at(item, 0)
        source = line.file.whole if line and not line.file.path.endswith(_HEADERS) else ""
        first_span = self._spans[bisect_left(self._spans, item, key=lambda span: span.item)]
        return ObjectFile(source, first_span.file)

    def maybe_beside(self, item: int, step: int) -> Iterator[int]:
        """The items after (1) or before (-1) this one, until one is known to be another file's."""
        items, own = self._snapshot.items, self.of(item)
        for other in range(item + step, len(items) if step > 0 else -1, step):
            if items[other].section != items[item].section or items[other].origin == "rust":
                return
            if items[other].kind is not Kind.PADDING:
                if own.contradicts(self.of(other)):
                    return
                yield other

    def surely_beside(self, item: int, step: int) -> Iterator[int]:
        """The same, until one is not known to be this file's."""
        own = self.of(item)
        return takewhile(lambda other: own.agrees(self.of(other)), self.maybe_beside(item, step))


class SameObjectEdges(Struct):
    """Edges that stand for sharing an object file. Each such file is a node, after the items."""

    node_count: int
    # A library's constructors. They are in the list of constructors only while their file is
    # linked, so that list does not keep them.
    constructors: set[int]
    sources: list[int] = field(default_factory=list)
    targets: list[int] = field(default_factory=list)

    def add(self, source: int, target: int) -> None:
        self.sources.append(source)
        self.targets.append(target)

    def add_object(self, keepers: Iterable[int], kept: Iterable[int]) -> None:
        for item in keepers:
            self.add(item, self.node_count)
        for item in kept:
            self.add(self.node_count, item)
        self.node_count += 1


def same_object_edges(
    snapshot: Snapshot, owners: Ownership, unreached: Sequence[int]
) -> SameObjectEdges:
    """Tie the items that no reference keeps to those that they were linked with."""
    items, has_rust = snapshot.items, snapshot.has_rust
    constructors = {
        index
        for index, item in enumerate(items)
        if item.name.startswith(_CONSTRUCTOR) and owners.is_runtime(index)
    }
    edges = SameObjectEdges(len(items), constructors)
    loose = constructors | {
        index
        for index in unreached
        if items[index].kind not in (Kind.PADDING, Kind.UNWIND)
        if items[index].origin != "rust"
        if items[index].origin == "symbol" or not has_rust
    }
    files, seen = ObjectFiles(snapshot, snapshot.basis), set[int]()
    for item in sorted(loose):
        # One assembly file is often built into many object files.
        if item in seen or any(name.endswith(_ASSEMBLY) for name in files.of(item)):
            continue
        members = [item, *files.surely_beside(item, -1), *files.surely_beside(item, 1)]
        seen.update(members)
        if not loose.issuperset(members):
            # The user can take a function out of a file, but a library's object stays whole.
            kept = loose.intersection(members) if owners.is_own(item) else members
            edges.add_object(members, sorted(kept))
            loose.difference_update(members)
    if loose := {item for item in loose if not owners.is_own(item)}:
        _tie_to_neighbours(snapshot, owners, files, loose, edges)
    return edges


def _tie_to_neighbours(
    snapshot: Snapshot,
    owners: Ownership,
    files: ObjectFiles,
    loose: set[int],
    edges: SameObjectEdges,
) -> None:
    """Where the file is not known, an unused item goes with what lies before it or after it."""
    items, graph = snapshot.items, snapshot.graph

    def kinship(item: int, other: int) -> tuple[bool, int]:
        """Functions of one file tend to call each other, or the same functions."""
        mine, theirs = ({graph.targets[row] for row in graph.rows_from(n)} for n in (item, other))
        return not files.of(item).contradicts(files.of(other)), len(mine & (theirs | {other}))

    references = zip(graph.sources, graph.targets, strict=True)
    used = {target for source, target in references if source != target} - edges.constructors
    placed = [n for n, item in enumerate(items) if item.kind not in (Kind.PADDING, Kind.UNWIND)]
    runs = [[], *(list(run) for _, run in groupby(placed, loose.__contains__)), []]
    for before, run, after in zip(runs, runs[1:], runs[2:], strict=False):
        for item in run if run[0] in loose else ():
            neighbours = [
                other
                for other in (*before[-1:], *after[:1])
                if items[other].section == items[item].section
                if items[other].origin != "rust" and not owners.is_own(other)
            ]
            if neighbours and item not in used:
                edges.add(max(neighbours, key=partial(kinship, item)), item)
