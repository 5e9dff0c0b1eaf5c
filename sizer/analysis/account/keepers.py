"""Find what keeps each new body linked: a new reference, a root, or its object file."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from sizer.analysis.account.bodies import NO_ROW, Body, Form, Program, Use
from sizer.model.account import EXCEPTIONS, LINK_OPTION
from sizer.model.graph import RootKind
from sizer.model.snapshot import Kind

# Compilers call these from the clean-up code that they add when exceptions are on.
_CLEAN_UP = frozenset(
    {"_Unwind_Resume", "__cxa_end_cleanup", "__cxa_call_terminate", "__clang_call_terminate"}
)
# newlib-nano refers to these weakly, so only -u links them.
_ON_REQUEST = frozenset({"_printf_float", "_scanf_float"})
_HANDLER_TABLE = re.compile(r"vector|_INTERRUPTS$|_EXCEPTIONS$", re.IGNORECASE)
_CONSTRUCTORS = re.compile(r"init_array|fini_array|[cd]tors")
_ORDINARY_SECTION = re.compile(r"text|data|bss")
_MOST_RANKED = 200


@dataclass(frozen=True, eq=False)
class Door:
    """A way into new bodies."""

    target: Body
    use: Use | None  # None if nothing refers to the target
    root: str | None = None  # what keeps it, if no reference that somebody wrote does


@dataclass
class Keepers:
    doors: list[Door] = field(default_factory=list)
    # For each new body that a door leads to, the new bodies that it keeps linked.
    keeps: dict[Body, list[Body]] = field(default_factory=dict)
    by_reference: set[Body] = field(default_factory=set)  # those that need no root


def find_keepers(program: Program, other: Program, new_uses: list[Use]) -> Keepers:
    doors = [
        Door(use.target, use, _root_behind(program, other, use, use.target))
        for use in new_uses
        if use.target and not _is_section_bound(program, use, use.target)
    ]
    new = [body for body in program.bodies if not body.is_old]
    used = {use.target for body in new for use in body.uses} | {door.target for door in doors}
    doors += [
        Door(body, None, root)
        for body in new
        if body.form is Form.ALONE and (root := _own_root(program, body, body in used))
    ]
    rooted = {door.target for door in doors}
    orphans = [body for body in new if body not in used and body not in rooted]
    constructors = [d.target for d in doors if d.root and _CONSTRUCTORS.search(d.root)]
    walk = _Walk(program, orphans, constructors)

    # What both keep goes to the references: the roots that they bring along depend on them.
    walk.enter(door for door in doors if not door.root)
    walk.found.by_reference = set(walk.found.keeps)
    walk.enter(door for door in doors if door.root and door.target not in walk.found.by_reference)
    if _calls_are_known(program):
        for orphan in _by_reach(orphans):
            item = program.item(orphan)
            if orphan not in walk.found.keeps and (item.kind, item.origin) == (Kind.CODE, "symbol"):
                walk.enter([Door(orphan, None, LINK_OPTION)])
    return walk.found


def _own_root(program: Program, body: Body, is_used: bool) -> str | None:
    if body.name in _ON_REQUEST:
        return LINK_OPTION
    if root := program.side.roots.get(body.item):
        return program.snapshot.why_kept(root)
    section = program.snapshot.sections[program.item(body).section].header.name
    is_kept = not (is_used or body.is_by_product or _ORDINARY_SECTION.search(section))
    return f"{RootKind.KEPT_SECTION} {section}" if is_kept else None


def _root_behind(program: Program, other: Program, use: Use, target: Body) -> str | None:
    """The root that a new use stands for, if nobody wrote it as a call."""
    if use.row == NO_ROW:
        return None
    source = program.item(use.source)
    if source.kind is Kind.UNWIND or target.name in _CLEAN_UP:
        return EXCEPTIONS
    root = program.side.roots.get(use.source.item)
    is_table = source.kind is not Kind.CODE
    if _HANDLER_TABLE.search(source.name) and (root or is_table):
        return RootKind.VECTOR_TABLE.value
    if root and is_table:
        return program.snapshot.why_kept(root)
    if target.name in _ON_REQUEST or _was_weak(program, other, use):
        return LINK_OPTION
    return None


def _was_weak(program: Program, other: Program, use: Use) -> bool:
    """Whether code gained a reference in place, as when a weak symbol comes to be defined."""
    index = use.source.item
    if index in program.side.resized or program.item(use.source).kind is not Kind.CODE:
        return False
    if index not in program.side.counterpart or program.item(use.source).origin == "rust":
        return False
    ours, theirs = _sites(program, index), _sites(other, program.side.counterpart[index])
    has_sites = min(program.snapshot.format, other.snapshot.format) > 1
    return has_sites and theirs < ours and not use.source.is_users


def _sites(program: Program, item: int) -> set[int]:
    graph = program.snapshot.graph
    return {graph.sites[row] for row in graph.rows_from(item)}


def _is_section_bound(program: Program, use: Use, target: Body) -> bool:
    """Whether unchanged code means the start of a section, where a new object happens to lie."""
    item = program.item(target)
    header = program.snapshot.sections[item.section].header
    if item.address != header.address or item.kind is Kind.CODE:
        return False
    if use.source.item in program.side.resized or use.source.item in program.side.alone:
        return False
    graph = program.snapshot.graph
    users = {graph.sources[row] for row in program.side.places.referrers.rows_to(target.item)}
    has_real_user = any(
        user in program.side.resized or user in program.side.alone for user in users
    )
    is_code = program.item(use.source).kind is Kind.CODE
    return is_code and (has_real_user or not _ORDINARY_SECTION.search(header.name))


def _calls_are_known(program: Program) -> bool:
    """On a machine whose code is not decoded, every function seems to have no caller."""
    items = program.snapshot.items
    return any(items[source].kind is Kind.CODE for source in program.snapshot.graph.sources)


def _by_reach(orphans: list[Body]) -> list[Body]:
    """Of the unused functions in one object, the one that leads furthest was asked for."""

    def reach(start: Body) -> int:
        pending, seen = [start], {start}
        for body in pending:
            for kept in _new_targets(body):
                if kept not in seen:
                    seen.add(kept)
                    pending.append(kept)
        return sum(body.size for body in seen)

    largest = sorted(orphans, key=lambda body: -body.size)
    return sorted(largest[:_MOST_RANKED], key=reach, reverse=True) + largest[_MOST_RANKED:]


def _new_targets(body: Body) -> list[Body]:
    return [use.target for use in body.uses if use.target and not use.target.is_old]


class _Walk:
    """Follows uses, and takes along what the linker could not leave out of an object file."""

    def __init__(self, program: Program, orphans: list[Body], constructors: list[Body]) -> None:
        self.found = Keepers()
        self._program, self._orphans = program, set(orphans)
        self._by_file: dict[str, list[Body]] = defaultdict(list)
        for body in (*orphans, *constructors):
            if file := self._file(body):
                self._by_file[file].append(body)
        # Without a file's name, a constructor is known by the variables that it sets up.
        self._by_variable: dict[Body, list[Body]] = defaultdict(list)
        for body in constructors:
            for target in _new_targets(body):
                if program.item(target).kind is Kind.VARIABLE and not body.is_users:
                    self._by_variable[target].append(body)

    def enter(self, doors: Iterable[Door]) -> None:
        keeps, doors = self.found.keeps, list(doors)
        self.found.doors += doors
        starts = [door.target for door in doors]
        while reached := self._follow(starts):
            starts = []
            for body in reached:
                if body.form is Form.ALONE:
                    along = [each for each in self._taken_along(body) if each not in keeps]
                    keeps[body] += along
                    starts += along

    def _follow(self, starts: list[Body]) -> list[Body]:
        keeps, reached, pending = self.found.keeps, [], list(starts)
        for body in pending:
            if body not in keeps:
                keeps[body] = _new_targets(body)
                reached.append(body)
                pending += keeps[body]
        return reached

    def _taken_along(self, body: Body) -> Iterator[Body]:
        yield from self._by_variable.pop(body, ())
        if not body.is_nameless:
            yield from self._by_file.pop(self._file(body), ())
        for step in (1, -1) if self._orphans else ():
            yield from self._unused_neighbours(body, step)

    def _unused_neighbours(self, body: Body, step: int) -> Iterator[Body]:
        items, file = self._program.snapshot.items, self._file(body)
        index = body.item + step
        while 0 <= index < len(items) and items[index].section == items[body.item].section:
            if items[index].kind is not Kind.PADDING:
                neighbour = self._program.of_item.get(index)
                if not neighbour or neighbour.is_old or neighbour in self.found.keeps:
                    return
                its_file = self._file(neighbour)
                if items[index].origin == "rust" or (file and its_file and file != its_file):
                    return
                if neighbour in self._orphans:
                    yield neighbour
            index += step

    def _file(self, body: Body) -> str:
        """The object's source, where known. Rust's functions are never linked as whole objects."""
        if self._program.item(body).origin == "rust":
            return ""
        spans = self._program.snapshot.spans[self._program.basis]
        return spans[bisect_left(spans, body.item, key=lambda span: span.item)].file
