"""The items that differ, as the source has them: a body for each copy of a function.

A call is the same `Use` whether the compiler inlined it or not.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct, field

from sizer.analysis.graph import GraphIndex
from sizer.analysis.labels import function_label, item_label
from sizer.analysis.lines import FunctionLines
from sizer.analysis.matching import Matching
from sizer.analysis.objects import ObjectFiles
from sizer.analysis.places import UserLines
from sizer.model.columns import rows_with
from sizer.model.names import bare_name
from sizer.model.origin import is_users
from sizer.model.snapshot import Basis, Detail, Item, Kind, Snapshot, Space
from sizer.model.source import NO_CALL, Function, InlinedCalls, SourceFile, SourceLine

# A default handler returns or loops at once.
_MAX_STUB_LENGTH = 4


class Differences(Struct):
    """One build's items, as they compare with the other's."""

    snapshot: Snapshot
    crates: list[str]
    alone: set[int]  # items with no counterpart
    index: GraphIndex
    places: UserLines
    objects: ObjectFiles
    replaced: set[int] = field(default_factory=set)  # a weak default, or the handler in its place
    differs: bool = False  # whether any pair does, if only in its contents
    # Items that take other room than their counterpart, or that refer to one that has none.
    counterpart: dict[int, int] = field(default_factory=dict)
    resized: set[int] = field(default_factory=set)  # the first of these


def differences_of(matching: Matching) -> tuple[Differences, Differences]:
    base = _side(matching.base, matching.base_crates, matching.gone, matching.basis)
    head = _side(matching.head, matching.head_crates, matching.new, matching.basis)
    base_items, head_items = base.snapshot.items, head.snapshot.items
    shapes_compare = Detail.WHOLE_SHAPES not in matching.base.lacks ^ matching.head.lacks
    for (left, right), status in matching.statuses.items():
        if not (status.resized or (status.edited and shapes_compare)):
            continue
        old, new = base_items[left], head_items[right]
        if _replaces_stub(base, left, new) or _replaces_stub(head, right, old):
            base.replaced.add(left)
            head.replaced.add(right)
        # Nameless data shares only the name of some user. Which function uses it tells more.
        is_nameless = old.origin == new.origin == "anonymous" and left not in base.index.roots
        if left in base.replaced or (is_nameless and right not in head.index.roots):
            base.alone.add(left)
            head.alone.add(right)
        elif status.resized:
            base.resized.add(left)
            head.resized.add(right)
        base.differs = head.differs = True

    in_head = (matching.in_base[right] for right in _referring_to_alone(head))
    for left in {*base.resized, *_referring_to_alone(base), *in_head}:
        right = matching.in_head[left]
        base.counterpart[left], head.counterpart[right] = right, left
    return base, head


def _side(snapshot: Snapshot, crates: list[str], alone: Iterable[int], basis: Basis) -> Differences:
    if "dwarf" not in basis and snapshot.source.files:
        snapshot = snapshot.without_dwarf()
    index, objects = GraphIndex(snapshot), ObjectFiles(snapshot, basis)
    return Differences(snapshot, crates, set(alone), index, UserLines(index), objects)


def _replaces_stub(side: Differences, index: int, other: Item) -> bool:
    """Whether `other` is a real handler, and this item the weak default of the same name."""
    stub, graph = side.snapshot.items[index], side.snapshot.graph
    if stub.kind is not Kind.CODE or not stub.size <= _MAX_STUB_LENGTH < other.size:
        return False
    users = {graph.sources[row] for row in side.index.rows_to(index)}
    is_table = (side.snapshot.items[user].kind is not Kind.CODE for user in users)
    return bool(users) and users <= side.index.roots.keys() and all(is_table)


def _referring_to_alone(side: Differences) -> set[int]:
    """The paired items that refer to one without a counterpart."""
    sources, items = side.snapshot.graph.sources, side.snapshot.items
    users = {sources[row] for row in side.index.rows_into(side.alone)} - side.alone
    return {user for user in users if items[user].kind is not Kind.PADDING}


NO_ROW = -1

# The compiler makes these for a function; nobody wrote a reference to them.
_BY_PRODUCTS = (Kind.UNWIND, Kind.LITERAL_POOL, Kind.JUMP_TABLE, Kind.PANIC_LOCATION)


class BodyForm(Enum):
    PAIRED = auto()  # an item that the other build has too
    ALONE = auto()  # an item that it lacks
    INLINED = auto()


class Body(Struct, eq=False):
    """A data item, a function's symbol, or one inlined copy of a function."""

    form: BodyForm
    item: int  # for inlined code, its host
    call: int  # of SourceMap.calls; NO_CALL for an item, and for the standard library's code
    name: str
    key: str  # what it is known by in both builds: no type arguments, and for nameless data a kind
    size: int  # without what is inlined into it
    crate: str
    is_nameless: bool = False
    is_by_product: bool = False
    is_users: bool = False
    is_existing: bool = False  # the other build has it too, in some form
    part_of: "Body | None" = None  # the function whose code this is, though it lies elsewhere
    used_by: "Use | None" = None  # how it is reached, unless it is paired
    uses: "list[Use]" = field(default_factory=list)
    lines: list[tuple[SourceLine, int]] = field(default_factory=list)  # the user's, with bytes

    @property
    def function(self) -> "Body":
        return self.part_of or self

    @property
    def new_targets(self) -> "list[Body]":
        return [use.target for use in self.uses if use.target and not use.target.is_existing]


class Use(Struct, eq=False):
    """A reference, or an inlined call."""

    source: Body
    target: Body | None  # None for an item that both builds have
    key: str  # the target's
    line: SourceLine | None
    row: int  # of the graph; NO_ROW for an inlined call


class Bodies:
    """One build's bodies."""

    def __init__(self, side: Differences, other: Snapshot, matching: Matching) -> None:
        self.side, self.snapshot = side, side.snapshot
        self.basis, self.lacks = matching.basis, matching.lacks
        self._other = other
        self.has_inlined = "dwarf" in self.basis and Detail.NESTING not in self.lacks
        self.of_item = {
            index: self._item_body(index, other)
            for index in sorted(side.alone | side.counterpart.keys())
        }
        self._of_call: dict[int, Body] = {}
        self.bodies = list(self.of_item.values())
        if self.has_inlined:
            self._add_inlined_calls()
        for body in self.of_item.values():
            self._add_lines(body)
            self._add_references(body)

    def item(self, body: Body) -> Item:
        return self.snapshot.items[body.item]

    def label(self, body: Body) -> str:
        if body.form is BodyForm.INLINED or body.name != self.item(body).name:
            return function_label(self.snapshot, body.name)
        return item_label(self.snapshot, body.item)

    def bytes_in(self, body: Body, space: Space) -> int:
        """Nothing for a pair of equal size: what shifts inside it is no change."""
        if body.item not in self.side.alone and body.item not in self.side.resized:
            return 0
        return body.size if self.snapshot.sections[self.item(body).section].counts_in(space) else 0

    def line_of(self, use: Use) -> SourceLine | None:
        """The user's line behind a use: its own, or else the nearest that leads to it."""
        places = self.side.places
        if use.line and is_users(use.line.file):
            return use.line
        if use.row != NO_ROW and (line := places.of_reference(use.row)):
            return line
        return self.line_leading_to(use.source)

    def line_leading_to(self, body: Body) -> SourceLine | None:
        places = self.side.places
        if body.form is BodyForm.INLINED and body.call == NO_CALL and body.used_by:
            return body.used_by.line
        if body.form is BodyForm.INLINED:
            return places.of_call(body.call) or places.leading_to(body.item)
        is_declared = self.item(body).kind is not Kind.CODE and places.of_definition(body.item)
        return is_declared or places.leading_to(body.item)

    @cached_property
    def inlined_in_other(self) -> set[str]:
        """The functions that are inlined anywhere in the other build."""
        return {function.name for function in self._other.source.functions}

    @cached_property
    def by_key(self) -> dict[str, list[Body]]:
        """Ask only once moved code has been folded into its callers."""
        found = defaultdict(list)
        for body in self.bodies:
            found[body.function.key].append(body)
        return dict(found)

    def uses_by(self, key: str) -> Iterator[Use]:
        return (use for body in self.by_key.get(key, ()) for use in body.uses)

    def _item_body(self, index: int, other: Snapshot) -> Body:
        item, counterpart = self.snapshot.items[index], self.side.counterpart.get(index)
        # Of identical functions the compiler keeps one, and not always under the same name.
        name = item.name if counterpart is None else min(item.name, other.items[counterpart].name)
        is_nameless = item.origin == "anonymous"
        return Body(
            form=BodyForm.ALONE if counterpart is None else BodyForm.PAIRED,
            item=index,
            call=NO_CALL,
            name=name,
            key=item.kind.value if is_nameless else bare_name(name),
            size=item.size,
            crate=self.side.crates[index],
            is_nameless=is_nameless,
            is_by_product=item.kind in _BY_PRODUCTS or (is_nameless and item.kind is Kind.CODE),
        )

    def _add_inlined_calls(self) -> None:
        source = self.snapshot.source
        for call in rows_with(source.calls.host, self.of_item):
            function, line = source.function_of(call), source.line_of_call(call)
            self._of_call[call] = body = self._inline(source.calls, call, function, line)
            body.call = call
        standard = source.standard.calls
        for call in rows_with(standard.host, self.of_item):
            function = source.standard.functions[standard.function[call]]
            self._inline(standard, call, function, source.line_of_standard_call(call))

    def _inline(
        self, calls: InlinedCalls, call: int, function: Function, line: SourceLine | None
    ) -> Body:
        host, size, name = calls.host[call], calls.size[call], function.name
        body = Body(BodyForm.INLINED, host, NO_CALL, name, name, size, function.crate)
        caller = self._body_at(host, calls.parent[call])
        caller.size -= size
        caller.is_users |= bool(line and is_users(line.file))
        body.used_by = Use(caller, body, name, line, NO_ROW)
        caller.uses.append(body.used_by)
        self.bodies.append(body)
        return body

    def _body_at(self, host: int, call: int) -> Body:
        body = self._of_call.get(call)
        return body if body and body.item == host else self.of_item[host]

    def _add_lines(self, host: Body) -> None:
        source, lines = self.snapshot.source, self.snapshot.source.lines
        for row, size in lines.runs_of(host.item, self.item(host).size):
            if lines.line[row] and is_users(file := source.files[lines.file[row]]):
                body = self._body_at(host.item, lines.call[row])
                body.lines.append((SourceLine(file, lines.line[row]), size))
                body.is_users = True

    def _add_references(self, host: Body) -> None:
        graph, items = self.snapshot.graph, self.snapshot.items
        for row in self.side.index.rows_from(host.item):
            index = graph.targets[row]
            target = self.of_item[index] if index in self.side.alone else None
            if target:
                key = target.key
            else:
                item = items[index]
                key = f"{item.shape:x}" if item.origin == "anonymous" else bare_name(item.name)
            caller = self._body_at(host.item, graph.inlined[row])
            line = self.snapshot.source.line_at(host.item, graph.sites[row])
            caller.uses.append(Use(caller, target, key, line, row))


def bodies_of(matching: Matching) -> tuple[Bodies, Bodies]:
    base, head = differences_of(matching)
    return (
        Bodies(base, head.snapshot, matching),
        Bodies(head, base.snapshot, matching),
    )


def lines_of(program: Bodies, key: str) -> FunctionLines | None:
    """The lines of one of the user's functions. Inlined library code counts with its call."""
    sizes: Counter[SourceLine] = Counter()
    callees: dict[int, set[str]] = defaultdict(set)
    for body in program.by_key.get(key, ()):
        for line, size in body.lines:
            sizes[line] += size
        for use in body.uses:
            if not (use.line and is_users(use.line.file)):
                continue
            callees[use.line.number].add(use.key)
            if (callee := use.target) and callee.form is BodyForm.INLINED:
                sizes[use.line] += 0 if callee.is_users else _whole_size(program, callee)
    by_file: Counter[SourceFile] = Counter()
    for line, size in sizes.items():
        by_file[line.file] += size
    if not by_file:
        return None
    ((file, _),) = by_file.most_common(1)
    in_file = Counter({at.number: size for at, size in sizes.items() if at.file == file})
    return FunctionLines(file, in_file, callees)


def _whole_size(program: Bodies, inlined: Body) -> int:
    """Nothing for the standard library's code, which is among its caller's lines already."""
    return 0 if inlined.call == NO_CALL else program.snapshot.source.calls.size[inlined.call]
