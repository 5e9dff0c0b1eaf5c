"""The items that differ, as the source has them: a body for each copy of a function.

A call is the same `Use` whether the compiler inlined it or not.
"""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct, field

from sizer.analysis.account.pairing import Side, sides_of
from sizer.analysis.labels import function_label, item_label
from sizer.analysis.matching import Matching
from sizer.model.columns import rows_with
from sizer.model.graph import NO_TARGET
from sizer.model.names import bare_name
from sizer.model.origin import is_users
from sizer.model.snapshot import Basis, Item, Kind, Snapshot, Space
from sizer.model.source import NO_CALL, Function, InlinedCalls, SourceLine

NO_ROW = -1

# The compiler makes these for a function; nobody wrote a reference to them.
_BY_PRODUCTS = (Kind.UNWIND, Kind.LITERAL_POOL, Kind.JUMP_TABLE, Kind.PANIC_LOCATION)


class Form(Enum):
    PAIRED = auto()  # an item that the other build has too
    ALONE = auto()  # an item that it lacks
    INLINED = auto()


class Body(Struct, eq=False):
    """A data item, a function's symbol, or one inlined copy of a function."""

    form: Form
    item: int  # for inlined code, its host
    call: int  # of SourceMap.calls; NO_CALL for an item, and for the standard library's code
    name: str
    key: str  # what it is known by in both builds: no type arguments, and for nameless data a kind
    size: int  # without what is inlined into it
    crate: str
    is_nameless: bool = False
    is_by_product: bool = False
    is_users: bool = False
    is_old: bool = False  # the other build has it too, in some form
    part_of: "Body | None" = None  # the function whose code this is, though it lies elsewhere
    used_by: "Use | None" = None  # how it is reached, unless it is paired
    uses: "list[Use]" = field(default_factory=list)
    lines: list[tuple[SourceLine, int]] = field(default_factory=list)  # the user's, with bytes

    @property
    def function(self) -> "Body":
        return self.part_of or self

    @property
    def new_targets(self) -> "list[Body]":
        return [use.target for use in self.uses if use.target and not use.target.is_old]


class Use(Struct, eq=False):
    """A reference, or an inlined call."""

    source: Body
    target: Body | None  # None for an item that both builds have
    key: str  # the target's
    line: SourceLine | None
    row: int  # of the graph; NO_ROW for an inlined call


class Program:
    """One build's bodies."""

    def __init__(self, side: Side, other: Snapshot, basis: Basis) -> None:
        self.side, self.snapshot, self.basis = side, side.snapshot, basis
        self._other = other
        # Format 1 does not say which inlined call holds which.
        self.has_inlined = "dwarf" in basis and min(self.snapshot.format, other.format) > 1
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
        if body.form is Form.INLINED or body.name != self.item(body).name:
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
        if body.form is Form.INLINED and body.call == NO_CALL and body.used_by:
            return body.used_by.line
        if body.form is Form.INLINED:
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
            form=Form.ALONE if counterpart is None else Form.PAIRED,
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
        body = Body(Form.INLINED, host, NO_CALL, name, name, size, function.crate)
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
        if not lines.first:
            return
        rows = range(lines.first[host.item], lines.first[host.item + 1])
        ends = [*lines.offset[rows.start + 1 : rows.stop], self.item(host).size]
        for row, end in zip(rows, ends, strict=False):
            if lines.line[row] and is_users(file := source.files[lines.file[row]]):
                body = self._body_at(host.item, lines.call[row])
                body.lines.append((SourceLine(file, lines.line[row]), end - lines.offset[row]))
                body.is_users = True

    def _add_references(self, host: Body) -> None:
        graph, items = self.snapshot.graph, self.snapshot.items
        for row in graph.rows_from(host.item):
            index = graph.targets[row]
            if index in (NO_TARGET, host.item):
                continue
            target = self.of_item[index] if index in self.side.alone else None
            if target:
                key = target.key
            else:
                item = items[index]
                key = f"{item.shape:x}" if item.origin == "anonymous" else bare_name(item.name)
            caller = self._body_at(host.item, graph.inlined[row])
            line = self.snapshot.source.line_at(host.item, graph.sites[row])
            caller.uses.append(Use(caller, target, key, line, row))


def programs_of(matching: Matching) -> tuple[Program, Program]:
    base, head = sides_of(matching)
    return (
        Program(base, head.snapshot, matching.basis),
        Program(head, base.snapshot, matching.basis),
    )
