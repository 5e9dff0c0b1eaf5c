"""Find what keeps each new body linked: a new reference, a root, or its object file."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import islice

from msgspec import Struct

from sizer.analysis.account.bodies import NO_ROW, Bodies, Body, BodyForm, Use
from sizer.model.account import EXCEPTIONS, LINK_OPTION
from sizer.model.cycles import reachable
from sizer.model.graph import RootKind
from sizer.model.groups import LINKED_ON_REQUEST
from sizer.model.snapshot import Detail, Kind

# Compilers call these from the clean-up code that they add when exceptions are on.
_CLEAN_UP = frozenset(
    {"_Unwind_Resume", "__cxa_end_cleanup", "__cxa_call_terminate", "__clang_call_terminate"}
)
# newlib-nano refers to these weakly, and they come with its streams.
_WEAK_IN_NEWLIB = frozenset({"__sf_fake_stdin", "__sf_fake_stdout", "__sf_fake_stderr"})
_HANDLER_TABLE = re.compile(r"vector|_INTERRUPTS$|_EXCEPTIONS$", re.IGNORECASE)
_CONSTRUCTORS = re.compile(r"init_array|fini_array|[cd]tors")
_ORDINARY_SECTION = re.compile(r"text|data|bss")
_MAX_RANKED = 200


class NewReference(Struct, frozen=True, eq=False):
    """A reference from existing code to added code, or a root that keeps added code."""

    target: Body
    use: Use | None  # None if nothing refers to the target
    root: str | None = None  # what keeps it, if no reference that somebody wrote does


class Keepers:
    """The new references of one build, and all that they lead to."""

    def __init__(self, linked_along: "LinkedAlong") -> None:
        self.references: list[NewReference] = []
        # For each new body that a reference leads to, the new bodies that it keeps linked.
        self.keeps: dict[Body, list[Body]] = {}
        self.by_reference: set[Body] = set()  # those that need no root
        self._linked_along = linked_along

    def enter(self, references: list[NewReference]) -> None:
        """Add those of these references that lead to something which no earlier one does."""
        references = [reference for reference in references if reference.target not in self.keeps]
        self.references += references
        self._spread([reference.target for reference in references])

    def enter_by(self, use: Use, target: Body) -> None:
        """Follow a use that the graph lacks."""
        if use.source.is_existing:
            self.enter([NewReference(target, use)])
        elif use.source in self.keeps:
            self.keeps[use.source].append(target)
            self._spread([target])

    def _spread(self, starts: list[Body]) -> None:
        while reached := self._follow(starts):
            starts = []
            for body in reached:
                along = [b for b in self._linked_along.of(body, self.keeps) if b not in self.keeps]
                self.keeps[body] += along
                starts += along

    def _follow(self, starts: list[Body]) -> list[Body]:
        reached, pending = [], list(starts)
        for body in pending:
            if body not in self.keeps:
                self.keeps[body] = [b for b in body.new_targets if b.name not in LINKED_ON_REQUEST]
                reached.append(body)
                pending += self.keeps[body]
        return reached


def find_keepers(program: Bodies, other: Bodies, new_uses: list[Use]) -> Keepers:
    """What keeps each new body. An orphan is one that nothing refers to."""
    new = [body for body in program.bodies if not body.is_existing]
    # A weak reference keeps nothing: it is filled in once something else links its target.
    filled_in = dict.fromkeys(use for use in new_uses if _was_weak(program, other, use))
    weak = {use.target: use for use in filled_in}
    statics = _statics_of_new_functions(program, new)
    for body in new if statics else ():
        body.uses = [use for use in body.uses if use.target not in statics]
    references = [
        NewReference(target, use, _root_behind(program, use, target))
        for use in new_uses
        if (target := use.target)
        and not (use in filled_in or target in statics or _is_section_bound(program, use, target))
    ]
    used = {use.target for body in new for use in body.uses}
    used.update(each.target for each in references)
    orphans = []
    for body in new:
        if body.form is not BodyForm.ALONE:
            continue
        if root := _own_root(program, body, body in used):
            references.append(NewReference(body, weak.get(body), root))
        elif body not in used:
            orphans.append(body)
    roots = [each for each in references if each.root]
    constructors = [each for each in roots if _CONSTRUCTORS.search(each.root or "")]
    keepers = Keepers(LinkedAlong(program, orphans, [each.target for each in constructors]))

    # What both keep goes to the references: the roots that they bring along depend on them.
    keepers.enter([reference for reference in references if not reference.root])
    for orphan in orphans:
        if orphan not in keepers.keeps and (use := use_through_neighbour(program, orphan)):
            keepers.enter_by(use, orphan)
    keepers.by_reference = set(keepers.keeps)
    keepers.enter([each for each in roots if each not in constructors])
    keepers.enter(constructors)
    for orphan in _by_reach(orphans) if _calls_are_known(program) else ():
        item = program.item(orphan)
        if orphan in weak or (item.kind, item.origin) == (Kind.CODE, "symbol"):
            keepers.enter([NewReference(orphan, weak.get(orphan), LINK_OPTION)])
    return keepers


def _statics_of_new_functions(program: Bodies, new: list[Body]) -> set[Body]:
    """Such a static comes with its function, wherever the compiler has put its address."""
    functions = {body.key for body in new if program.item(body).kind is Kind.CODE}
    variables = (body for body in new if program.item(body).kind is Kind.VARIABLE)
    return {body for body in variables if scope_of(body) in functions}


def _own_root(program: Bodies, body: Body, is_used: bool) -> str | None:
    if body.name in LINKED_ON_REQUEST:
        return LINK_OPTION
    if root := program.side.index.roots.get(body.item):
        return program.snapshot.why_kept(root)
    section = program.snapshot.sections[program.item(body).section].header.name
    is_kept = not (is_used or body.is_by_product or _ORDINARY_SECTION.search(section))
    return f"{RootKind.KEPT_SECTION} {section}" if is_kept else None


def _root_behind(program: Bodies, use: Use, target: Body) -> str | None:
    """The root that a new use stands for, if nobody wrote it as a call."""
    if use.row == NO_ROW:
        return None
    source = program.item(use.source)
    if source.kind is Kind.UNWIND or target.name in _CLEAN_UP:
        return EXCEPTIONS
    root = program.side.index.roots.get(use.source.item)
    is_table = source.kind is not Kind.CODE
    if _HANDLER_TABLE.search(source.name) and (root or is_table):
        return RootKind.VECTOR_TABLE.value
    if root and is_table:
        return program.snapshot.why_kept(root)
    return LINK_OPTION if target.name in LINKED_ON_REQUEST else None


def _was_weak(program: Bodies, other: Bodies, use: Use) -> bool:
    """Whether a library gained a reference in place, as when a weak symbol comes to be defined."""
    if use.key in _WEAK_IN_NEWLIB:
        return True
    index, item, side = use.source.item, program.item(use.source), program.side
    if use.source.form is not BodyForm.PAIRED or index in side.resized or index in side.index.roots:
        return False
    if item.origin != "symbol" or use.source.is_users or use.row == NO_ROW:
        return False
    # People fill in their own tables too, so a table must be known to be a library's.
    if item.kind is not Kind.CODE and not program.snapshot.source.line_at(index, 0):
        return False
    has_sites = Detail.SITES not in program.lacks
    return has_sites and _sites(other, side.counterpart[index]) < _sites(program, index)


def _sites(program: Bodies, item: int) -> set[int]:
    graph = program.snapshot.graph
    return {graph.sites[row] for row in graph.rows_from(item)}


def _is_section_bound(program: Bodies, use: Use, target: Body) -> bool:
    """Whether unchanged code means the start of a section, where a new object happens to lie."""
    item = program.item(target)
    header = program.snapshot.sections[item.section].header
    if item.address != header.address or item.kind is Kind.CODE:
        return False
    if use.source.item in program.side.resized or use.source.item in program.side.alone:
        return False
    graph = program.snapshot.graph
    users = {graph.sources[row] for row in program.side.index.rows_to(target.item)}
    has_real_user = any(
        user in program.side.resized or user in program.side.alone for user in users
    )
    is_code = program.item(use.source).kind is Kind.CODE
    return is_code and (has_real_user or not _ORDINARY_SECTION.search(header.name))


def _calls_are_known(program: Bodies) -> bool:
    """On a machine whose code is not decoded, every function seems to have no caller."""
    items, graph = program.snapshot.items, program.snapshot.graph
    return any(item.kind is Kind.CODE and graph.rows_from(n) for n, item in enumerate(items))


def _by_reach(orphans: list[Body]) -> list[Body]:
    """Of the unused functions in one object, the one that leads furthest was asked for."""

    def reach(start: Body) -> int:
        return sum(body.size for body in reachable([start], lambda body: body.new_targets))

    largest = sorted(orphans, key=lambda body: -body.size)
    return sorted(largest[:_MAX_RANKED], key=reach, reverse=True) + largest[_MAX_RANKED:]


# What comes along with a new body although it does not refer to it.
#
# The linker takes or leaves whole sections, and takes an archive member's constructors with it.


def scope_of(body: Body) -> str | None:
    """The function or module that a name is declared in."""
    return body.key.rpartition("::")[0] or None


class LinkedAlong:
    """Gives each orphan and each constructor to the first new body of its object file."""

    def __init__(
        self, program: Bodies, orphans: Sequence[Body], constructors: Sequence[Body]
    ) -> None:
        self._program, self._orphans = program, set(orphans)
        self._by_file: dict[str, list[Body]] = defaultdict(list)
        for body in (*orphans, *constructors):
            origin = program.side.objects.of(body.item)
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
        origin = self._program.side.objects.of(body.item)
        for file in () if body.is_nameless else origin:
            yield from self._by_file.pop(file, ())
        for step in (1, -1):
            yield from self._unused_neighbours(body, step, placed)

    def _unused_neighbours(self, body: Body, step: int, placed: Container[Body]) -> Iterator[Body]:
        for item in self._program.side.objects.maybe_beside(body.item, step):
            neighbour = self._program.of_item.get(item)
            if not neighbour or neighbour.is_existing or neighbour in placed:
                return
            if neighbour in self._orphans:
                yield neighbour


# Find the user of a new variable that code reaches through another one's address.
#
# Without -fdata-sections gcc addresses all of a file's variables from one anchor, and it may
# compute an array's start from its end.

_MAX_NEIGHBOURS = 200


def use_through_neighbour(program: Bodies, orphan: Body) -> Use | None:
    """A use of the variable, if just one new or resized function refers to data beside it."""
    item = program.item(orphan)
    if item.kind is Kind.CODE or item.origin != "symbol":
        return None
    graph, side = program.snapshot.graph, program.side
    users = {
        graph.sources[row]: row
        for neighbour in _neighbours(program, orphan.item)
        for row in side.index.rows_to(neighbour)
        if graph.sources[row] in side.resized or graph.sources[row] in side.alone
    }
    if len(users) != 1:
        return None
    ((user, row),) = users.items()
    body = program.of_item[user]
    if program.item(body).kind is not Kind.CODE:
        return None
    return Use(body, orphan, orphan.key, None, row)


def _neighbours(program: Bodies, index: int) -> Iterator[int]:
    """The data of the same file that lies before it, and whatever comes right after it."""
    items = program.snapshot.items
    yield from islice(program.side.objects.surely_beside(index, -1), _MAX_NEIGHBOURS)
    if index + 1 < len(items) and items[index + 1].section == items[index].section:
        yield index + 1
