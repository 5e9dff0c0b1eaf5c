"""The rows of an account."""

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct, field

from sizer.analysis.account.bodies import NO_ROW, Bodies, Body, BodyForm, Use, lines_of
from sizer.analysis.account.keepers import Keepers, NewReference
from sizer.analysis.labels import function_label, labelled_reference, usual_alias
from sizer.analysis.lines import FunctionLines, LineMap
from sizer.model.account import EXCEPTIONS, AccountRow, Reason, Share, Through
from sizer.model.cycles import depth_first, reachable
from sizer.model.groups import operation_of
from sizer.model.labels import label_of
from sizer.model.names import held_name
from sizer.model.origin import is_users
from sizer.model.snapshot import NO_OWNER, OUTLINED, Kind, Space
from sizer.model.source import NO_CALL, SourceLine

# Say in the source's terms where a reference is, and what a body is called.


class SourceReference(NamedTuple):
    """A reference as the source has it."""

    reference: NewReference
    source: str | None  # None if nothing refers to the target
    target: str
    line: SourceLine | None  # in the user's code


def _in_source(program: Bodies, reference: NewReference) -> SourceReference:
    use, target = reference.use, name_of(program, reference.target)
    defined = program.side.places.of_definition(reference.target.item)
    if use is None:
        return SourceReference(reference, None, target, defined)
    source = (use.source.function if use.source.is_by_product else use.source).name
    if reference.root:
        return SourceReference(reference, source, target, defined)
    if not program.has_inlined and use.row != NO_ROW:
        each = _through_inlined(program, reference, use, source)
        if each:
            return each
    # An address that was hoisted may have no line, and the callers above say less than its target.
    if defined and not (use.line or use.source.is_nameless):
        return SourceReference(reference, source, target, defined)
    return SourceReference(reference, source, target, program.line_of(use) or defined)


def _through_inlined(
    program: Bodies, reference: NewReference, use: Use, host: str
) -> SourceReference | None:
    """Against a build that lists only names: the outermost inlined call of a new function."""
    snapshot = program.snapshot
    calls = list(snapshot.source.enclosing(snapshot.graph.inlined[use.row]))
    caller = host
    for call in reversed(calls):
        name, line = snapshot.source.function_of(call).name, snapshot.source.line_of_call(call)
        if name not in program.inlined_in_other and line and is_users(line.file):
            return SourceReference(reference, caller, name, line)
        caller = name
    target = name_of(program, reference.target)
    return SourceReference(reference, caller, target, program.line_of(use)) if calls else None


def name_of(program: Bodies, body: Body) -> str:
    """Nameless data is called after the source function that uses it, not after its host."""
    if body.form is not BodyForm.ALONE:
        return body.name
    item = program.item(body)
    if usual := usual_alias(item):
        return usual
    if body.is_nameless and item.kind not in (Kind.STRING, Kind.CODE):
        for row in program.side.index.rows_to(body.item):
            if (call := program.snapshot.graph.inlined[row]) != NO_CALL:
                return held_name(item.kind, program.snapshot.source.function_of(call).name)
    return body.name


# Group what only one build has into rows: one for each decision that somebody made.
#
# New references on one source line are one decision. Bodies that the same decisions lead to are
# one row, and a row that several decisions share takes in the little that each keeps alone.

# A shared row takes in a group that is at most this part of it.
_MINOR = 1 / 4


class _Group(Struct):
    """Bodies with their bytes, and the bytes behind each set of references. A set is a bit mask."""

    decisions: frozenset[Hashable]
    sizes: dict[Body, int] = field(default_factory=dict)
    by_references: Counter[int] = field(default_factory=Counter)

    def reach(self, starts: Iterable[Body], avoid: Container[Body] = ()) -> list[Body]:
        """These, and what they lead to within the group. Inlined code may have no bytes."""

        def is_inside(body: Body) -> bool:
            return body not in avoid and (body in self.sizes or body.form is BodyForm.INLINED)

        return reachable(starts, lambda body: filter(is_inside, body.new_targets))

    def bytes_of(self, bodies: Iterable[Body]) -> int:
        return sum(self.sizes.get(body, 0) for body in bodies)

    def is_most(self, bodies: Iterable[Body]) -> bool:
        return 2 * self.bytes_of(bodies) > self.by_references.total()


def decision_rows(program: Bodies, keepers: Keepers, space: Space) -> Iterator[AccountRow]:
    references = keepers.references
    written = [_in_source(program, reference) for reference in references]
    decisions = [_decision(program, each) for each in written]
    groups: dict[frozenset[Hashable], _Group] = {}
    of_mask: dict[int, _Group] = {}
    for body, mask in _references_to(keepers).items():
        if size := program.bytes_in(body, space):
            if mask not in of_mask:
                made = frozenset(decisions[number] for number in _numbers(mask))
                of_mask[mask] = groups.setdefault(made, _Group(made))
            of_mask[mask].sizes[body] = size
            of_mask[mask].by_references[mask] += size

    for group in _merged(list(groups.values())):
        behind: Counter[int] = Counter()
        for mask, size in group.by_references.items():
            behind.update(dict.fromkeys(_numbers(mask), size))
        order = _in_order(program, references, behind)
        yield _row(program, group, [written[number] for number in order])


def unexplained_rows(
    base: Bodies, gone: Keepers, head: Bodies, new: Keepers, space: Space
) -> Iterator[AccountRow]:
    """Rows for named things that no reference leads to. Nameless ones are left to the remainder."""
    sizes: Counter[str] = Counter()
    lines: dict[str, str | None] = {}
    for program, keepers, sign in ((base, gone, -1), (head, new, 1)):
        for body in program.bodies:
            host = program.of_item[body.item]
            if not (body.is_existing or body in keepers.keeps or host.is_nameless):
                sizes[host.name] += sign * program.bytes_in(body, space)
                places = program.side.places
                lines[host.name] = places.spelled(places.of_definition(body.item))
    for name, size in sizes.items():
        yield AccountRow(Reason.UNEXPLAINED, name, size, at=lines[name])


def _decision(program: Bodies, each: SourceReference) -> Hashable:
    reference = each.reference
    if reference.root or not reference.use:
        return reference.root, None if reference.root == EXCEPTIONS else reference.target
    source = reference.use.source
    is_call = reference.use.line and program.item(source).kind is Kind.CODE
    if each.line and (is_call or source.is_by_product):
        return each.line
    # With no line to tell them apart, a function's or table's new constants go together.
    return source.function.key, None if reference.target.is_nameless else reference.target.key


def _in_order(program: Bodies, references: list[NewReference], behind: Counter[int]) -> list[int]:
    """Of the references that lead to much, the user's own function first, then any function."""
    much = max(behind.values()) * _MINOR

    def rank(number: int) -> tuple[bool, bool, int, str]:
        target, is_major = references[number].target, behind[number] >= much
        is_function = is_major and program.item(target).kind is Kind.CODE
        return not (is_function and target.is_users), not is_function, -behind[number], target.name

    return sorted(sorted(behind), key=rank)


def _references_to(keepers: Keepers) -> dict[Body, int]:
    """For each body, the references that lead to it, as a bit mask."""
    masks = dict.fromkeys(keepers.keeps, 0)
    for number, reference in enumerate(keepers.references):
        masks[reference.target] |= 1 << number
    order = depth_first(keepers.keeps.__getitem__, keepers.keeps).order[::-1]
    by_reference, changed = keepers.by_reference, True
    while changed:
        changed = False
        for body in order:
            mask, is_forced = masks[body], body not in by_reference
            for kept in keepers.keeps[body]:
                if mask & ~masks[kept] and not (is_forced and kept in by_reference):
                    masks[kept] |= mask
                    changed = True
    return masks


def _numbers(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _merged(groups: list[_Group]) -> list[_Group]:
    rows: list[tuple[int, _Group]] = []
    for group in sorted(groups, key=lambda group: -group.by_references.total()):
        size = group.by_references.total()
        for its_size, row in rows:
            if size <= its_size * _MINOR and group.decisions < row.decisions:
                row.sizes |= group.sizes
                row.by_references.update(group.by_references)
                break
        else:
            rows.append((size, group))
    return [row for _, row in rows]


def _row(program: Bodies, group: _Group, written: list[SourceReference]) -> AccountRow:
    parts: Counter[str] = Counter()
    crates: Counter[str] = Counter()
    bodies: dict[str, Body] = {}
    for body, size in group.sizes.items():
        part = _outermost(body)
        name = name_of(program, part)
        parts[name] += size
        bodies.setdefault(name, part)
        if body.crate not in NO_OWNER:
            crates[body.crate] += size
    if inner := _inside_closure(program, group, written[0].reference):
        written = [_in_source(program, inner), *written]
    first, line = written[0].reference, written[0].line
    name = _row_name(program, written[0], parts, bodies)
    named = bodies.get(name, first.target)
    label = program.label(named) if name == named.name else label_of(name)
    return AccountRow(
        reason=Reason.FORCED if first.root else Reason.PULLED_IN,
        name=name,
        bytes=parts.total(),
        through=_through(program, written),
        label=None if label == name else label,
        at=program.side.places.spelled(line),
        kept_by=first.root,
        count=len(parts),
        parts=tuple(Share(name, size, bodies[name].crate) for name, size in _ranked(parts)),
        crates=tuple(Share(name, size) for name, size in _ranked(crates)),
        operation=_operation(program, group),
    )


def _inside_closure(program: Bodies, group: _Group, outer: NewReference) -> NewReference | None:
    """In `mutex.lock(|x| ...)`, what the user did is in the closure, if most of the row is."""
    if outer.root or not outer.use:
        return None
    prefix = f"{outer.use.source.function.key}::{{"
    closures = [body for body in group.reach([outer.target]) if body.key.startswith(prefix)]
    uses = {
        use.target: use
        for closure in reversed(closures)
        for use in closure.uses
        if use.target and not use.target.is_existing and use.target not in closures
    }
    if not group.is_most(group.reach(uses, closures)):
        return None
    target = max(uses, key=lambda body: group.bytes_of(group.reach([body], closures)))
    return NewReference(target, uses[target])


def _operation(program: Bodies, group: _Group) -> str | None:
    """Nobody writes a call of a compiler's helper, so its name does not say what was written."""
    is_rust = program.snapshot.has_rust
    helpers: dict[str, list[Body]] = defaultdict(list)
    for body in group.sizes:
        aliases = program.item(body).aliases if body.form is BodyForm.ALONE else ()
        operations = (operation_of(name, is_rust) for name in (body.name, *aliases))
        if operation := next(filter(None, operations), None):
            helpers[operation].append(body)
    large = (name for name in sorted(helpers) if group.is_most(group.reach(helpers[name])))
    return next(large, None)


def _outermost(body: Body) -> Body:
    """Inlined code counts with the outermost new function around it, as a symbol's size does."""
    while body.form is BodyForm.INLINED and body.used_by and not body.used_by.source.is_existing:
        body = body.used_by.source
    return body


def _row_name(
    program: Bodies, first: SourceReference, parts: Counter[str], bodies: dict[str, Body]
) -> str:
    """The first reference's target, unless the row lacks it or another part says more."""
    reference, ranked = first.reference, _ranked(parts)
    name, (largest, size) = name_of(program, reference.target), ranked[0]
    if reference.root == EXCEPTIONS:
        return name
    is_most = 2 * size > parts.total()
    if name not in parts or reference.target.is_nameless:
        named = (part for part, _ in ranked if not bodies[part].is_nameless)
        return largest if is_most else next(named, largest)
    # A library's entry point may be a thin wrapper around another crate.
    inner = bodies[largest]
    is_function = program.item(inner).kind is Kind.CODE and not inner.is_nameless
    is_wrapper = not (
        reference.target.is_users or reference.root or reference.target.crate == inner.crate
    )
    return largest if is_most and is_function and is_wrapper else name


def _through(program: Bodies, written: list[SourceReference]) -> tuple[Through, ...]:
    # For each pair of names and each line, whether the reference there is only possible.
    found: dict[tuple[str, str], dict[str | None, bool]] = defaultdict(dict)
    for reference, source, target, line in written:
        if source is not None and reference.use:
            at = None if reference.root else program.side.places.spelled(line)
            row, lines = reference.use.row, found[source, target]
            is_possible = row != NO_ROW and bool(program.snapshot.graph.possible[row])
            lines[at] = is_possible and lines.get(at, True)
    # One that has no line is the same reference as those that have.
    return tuple(
        labelled_reference(program.snapshot, *ends, at, is_possible)
        for ends, lines in found.items()
        for at, is_possible in lines.items()
        if at or len(lines) == 1
    )


def _ranked(sizes: Counter[str]) -> list[tuple[str, int]]:
    return sorted(sizes.items(), key=lambda entry: (-entry[1], entry[0]))


# The rows for functions and tables that both builds have, each with the line to open.

UNWIND_TABLES = "unwind tables"


class _RowContents(Struct):
    """What one build has under a row's label."""

    names: Counter[str] = field(default_factory=Counter)  # with their bytes
    bodies: list[Body] = field(default_factory=list)


def changed_rows(base: Bodies, head: Bodies, space: Space) -> Iterator[AccountRow]:
    followed = _followed(base) | _followed(head)
    before, after = _tallies(base, followed, space), _tallies(head, followed, space)
    for label in sorted(before.keys() | after.keys()):
        old, new = before[label], after[label]
        if change := new.names.total() - old.names.total():
            both = old.names + new.names
            name = max(sorted(both), key=both.__getitem__)
            line = None if name in (UNWIND_TABLES, OUTLINED) else _line(base, old, head, new)
            yield AccountRow(
                Reason.CHANGED,
                name,
                change,
                label=None if label == name else label,
                at=(head if new.bodies else base).side.places.spelled(line),
                parts=(Share(name, change, (new.bodies or old.bodies)[0].crate),),
            )


def _followed(program: Bodies) -> set[str]:
    """The functions whose inlined copies count as their own: the user's, and those that moved.

    Other inlined code counts as its caller's, since the compiler mixes the two at will.
    """
    return {
        body.key
        for body in program.bodies
        if body.is_existing
        and not (body.part_of or body.is_nameless)
        and (body.form is BodyForm.ALONE or (body.form is BodyForm.INLINED and body.is_users))
    }


def _tallies(program: Bodies, followed: set[str], space: Space) -> dict[str, _RowContents]:
    """By label, which is the same for a task's body and for the `poll` around it."""
    tallies: dict[str, _RowContents] = defaultdict(_RowContents)
    labels: dict[tuple[str, Body], str] = {}
    for body in program.bodies:
        if body.is_existing and (size := program.bytes_in(body, space)):
            name, holder = _counted_as(program, body, followed)
            if (name, holder) not in labels:
                is_own = name == holder.name and not holder.is_nameless
                label = program.label(holder) if is_own else function_label(program.snapshot, name)
                labels[name, holder] = label
                tallies[label].bodies.append(holder)
            tallies[labels[name, holder]].names[name] += size
    return tallies


def _counted_as(program: Bodies, body: Body, followed: set[str]) -> tuple[str, Body]:
    """The name of a body's row, and the function or table that stands for it there."""
    item = program.item(body)
    if item.kind is Kind.UNWIND:
        return UNWIND_TABLES, body
    if item.name == OUTLINED:
        return OUTLINED, body
    if body.is_nameless and body.item in program.side.index.roots:
        return program.snapshot.sections[item.section].header.name, body
    holder = body
    while holder.used_by and (
        holder.part_of
        or holder.is_nameless
        or (holder.form is BodyForm.INLINED and holder.key not in followed)
    ):
        holder = holder.used_by.source
    name = holder.key if holder.key in followed else holder.name
    if body.is_nameless and not (body.is_by_product or holder.is_nameless):
        return held_name(item.kind, name), body
    return name, holder


def _line(base: Bodies, old: _RowContents, head: Bodies, new: _RowContents) -> SourceLine | None:
    """A line of head, unless only base has bytes in this row."""
    program, tally = (head, new) if new.bodies else (base, old)
    body = max(tally.bodies, key=lambda body: (body.is_users, body.size))
    if body.is_nameless:
        return program.line_of(body.used_by) if body.used_by else None
    before, after = lines_of(base, body.key), lines_of(head, body.key)
    if before and after:
        return _edited_line(before, after, grew=new.names.total() > old.names.total())
    return body.lines[0][0] if body.lines else program.line_leading_to(body)


def _edited_line(before: FunctionLines, after: FunctionLines, grew: bool) -> SourceLine:
    """The line of head that gained the most, or the one nearest to where the most was lost."""
    larger, smaller = (after, before) if grew else (before, after)
    line_map = LineMap(larger, smaller)
    gains = Counter(larger.sizes)
    for line in larger.sizes:
        gains[line] -= 0 if line_map.is_inserted(line) else smaller.sizes[line_map.there(line)]
    inserted = [line for line in sorted(gains) if line_map.is_inserted(line)]
    line = max(inserted or sorted(gains), key=gains.__getitem__)
    return SourceLine(after.file, line if grew else max(line_map.there(line), 1))
