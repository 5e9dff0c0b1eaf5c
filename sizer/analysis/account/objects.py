"""What comes along with a new body although it does not refer to it.

The linker takes or leaves whole sections, and takes an archive member's constructors with it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from sizer.analysis.account.bodies import Bodies, Body, BodyForm
from sizer.model.snapshot import Kind, Snapshot

_MAX_OBJECT = 64  # items that are looked at on either side
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".tcc", ".inc")


class ObjectFile(NamedTuple):
    """What is known of an item's object file. Each is "" if it is not."""

    source: str  # by DWARF
    listed: str  # by the symbol table

    def contradicts(self, other: "ObjectFile") -> bool:
        if self.source and other.source:
            return self.source != other.source
        return bool(self.listed and other.listed and self.listed != other.listed)

    def agrees(self, other: "ObjectFile") -> bool:
        return not self.contradicts(other) and any(
            a and a == b for a, b in zip(self, other, strict=True)
        )


def object_file_of(snapshot: Snapshot, index: int) -> ObjectFile:
    if snapshot.items[index].origin == "rust":
        return ObjectFile("", "")  # rustc gives each function and variable a section of its own
    line, spans = snapshot.source.line_at(index, 0), snapshot.spans["plain"]
    source = line.file.whole if line and not line.file.path.endswith(_HEADERS) else ""
    return ObjectFile(source, spans[bisect_left(spans, index, key=lambda span: span.item)].file)


def linked_along(snapshot: Snapshot) -> Iterator[tuple[int, int]]:
    """Each C function that nothing refers to, after each other function of its object."""
    items, graph = snapshot.items, snapshot.graph
    used = {*graph.targets, *(root.item for root in graph.roots)}
    for index, item in enumerate(items):
        if index in used or item.kind is not Kind.CODE or item.origin != "symbol":
            continue
        origin = object_file_of(snapshot, index)
        for others in (range(index - 1, -1, -1), range(index + 1, len(items))):
            for other in others[:_MAX_OBJECT]:
                if items[other].kind is Kind.PADDING:
                    continue
                if not origin.agrees(object_file_of(snapshot, other)):
                    break
                yield other, index


def scope_of(body: Body) -> str | None:
    """The function or module that a name is declared in."""
    return body.key.rpartition("::")[0] or None


class LinkedAlong:
    """Hands out each orphan, which nothing refers to, and each constructor."""

    def __init__(
        self, program: Bodies, orphans: Sequence[Body], constructors: Sequence[Body]
    ) -> None:
        self._program, self._orphans = program, set(orphans)
        self._by_file: dict[str, list[Body]] = defaultdict(list)
        for body in (*orphans, *constructors):
            origin = object_file_of(program.snapshot, body.item)
            self._by_file[origin.source or origin.listed].append(body)
        self._by_file.pop("", None)
        # Code may reach a variable through an address outside it. Its name tells whose it is.
        self._by_scope: dict[str | None, list[Body]] = defaultdict(list)
        for body in orphans:
            self._by_scope[scope_of(body)].append(body)
        # Without a file's name, a constructor is known by the variables that it sets up.
        self._by_variable: dict[Body, list[Body]] = defaultdict(list)
        for body in constructors:
            for target in body.new_targets:
                if program.item(target).kind is Kind.VARIABLE and not body.is_users:
                    self._by_variable[target].append(body)

    def of(self, body: Body, placed: Container[Body]) -> Iterator[Body]:
        """`placed` are the bodies whose keeper is known already."""
        yield from self._by_scope.pop(body.key, ())
        if body.form is not BodyForm.ALONE:
            return
        yield from self._by_variable.pop(body, ())
        if not (self._orphans or self._by_file):
            return
        origin = object_file_of(self._program.snapshot, body.item)
        for file in () if body.is_nameless else origin:
            yield from self._by_file.pop(file, ())
        for step in (1, -1):
            yield from self._unused_neighbours(body, origin, step, placed)

    def _unused_neighbours(
        self, body: Body, origin: ObjectFile, step: int, placed: Container[Body]
    ) -> Iterator[Body]:
        items, index = self._program.snapshot.items, body.item + step
        while 0 <= index < len(items) and items[index].section == items[body.item].section:
            if items[index].kind is not Kind.PADDING:
                neighbour = self._program.of_item.get(index)
                if not neighbour or neighbour.is_existing or neighbour in placed:
                    return
                if items[index].origin == "rust" or origin.contradicts(
                    object_file_of(self._program.snapshot, index)
                ):
                    return
                if neighbour in self._orphans:
                    yield neighbour
            index += step
