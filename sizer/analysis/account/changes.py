"""The rows for functions and tables that both builds have, each with the line to open."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct, field

from sizer.analysis.account.bodies import Body, Form, Program
from sizer.analysis.account.shifts import Profile, Shift, profile_of
from sizer.analysis.labels import function_label
from sizer.model.account import AccountRow, Reason, Share
from sizer.model.names import held_name
from sizer.model.snapshot import OUTLINED, Kind, Space
from sizer.model.source import SourceLine

UNWIND_TABLES = "unwind tables"


class _Tally(Struct):
    """What one build has under a row's label."""

    names: Counter[str] = field(default_factory=Counter)  # with their bytes
    bodies: list[Body] = field(default_factory=list)


def changed_rows(base: Program, head: Program, space: Space) -> Iterator[AccountRow]:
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


def _followed(program: Program) -> set[str]:
    """The functions whose inlined copies count as their own: the user's, and those that moved.

    Other inlined code counts as its caller's, since the compiler mixes the two at will.
    """
    return {
        body.key
        for body in program.bodies
        if body.is_old
        and not (body.part_of or body.is_nameless)
        and (body.form is Form.ALONE or (body.form is Form.INLINED and body.is_users))
    }


def _tallies(program: Program, followed: set[str], space: Space) -> dict[str, _Tally]:
    """By label, which is the same for a task's body and for the `poll` around it."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    labels: dict[tuple[str, Body], str] = {}
    for body in program.bodies:
        if body.is_old and (size := program.bytes_in(body, space)):
            name, holder = _counted_as(program, body, followed)
            if (name, holder) not in labels:
                is_own = name == holder.name and not holder.is_nameless
                label = program.label(holder) if is_own else function_label(program.snapshot, name)
                labels[name, holder] = label
                tallies[label].bodies.append(holder)
            tallies[labels[name, holder]].names[name] += size
    return tallies


def _counted_as(program: Program, body: Body, followed: set[str]) -> tuple[str, Body]:
    """The name of a body's row, and the function or table that stands for it there."""
    item = program.item(body)
    if item.kind is Kind.UNWIND:
        return UNWIND_TABLES, body
    if item.name == OUTLINED:
        return OUTLINED, body
    if body.is_nameless and body.item in program.side.roots:
        return program.snapshot.sections[item.section].header.name, body
    holder = body
    while holder.used_by and (
        holder.part_of
        or holder.is_nameless
        or (holder.form is Form.INLINED and holder.key not in followed)
    ):
        holder = holder.used_by.source
    name = holder.key if holder.key in followed else holder.name
    if body.is_nameless and not (body.is_by_product or holder.is_nameless):
        return held_name(item.kind, name), body
    return name, holder


def _line(base: Program, old: _Tally, head: Program, new: _Tally) -> SourceLine | None:
    """A line of head, unless only base has bytes in this row."""
    program, tally = (head, new) if new.bodies else (base, old)
    body = max(tally.bodies, key=lambda body: (body.is_users, body.size))
    if body.is_nameless:
        return program.line_of(body.used_by) if body.used_by else None
    before, after = profile_of(base, body.key), profile_of(head, body.key)
    if before and after:
        return _edited_line(before, after, grew=new.names.total() > old.names.total())
    return body.lines[0][0] if body.lines else program.line_leading_to(body)


def _edited_line(before: Profile, after: Profile, grew: bool) -> SourceLine:
    """The line of head that gained the most, or the one nearest to where the most was lost."""
    larger, smaller = (after, before) if grew else (before, after)
    shift = Shift(larger, smaller)
    gains = Counter(larger.sizes)
    for line in larger.sizes:
        gains[line] -= 0 if shift.is_inserted(line) else smaller.sizes[shift.there(line)]
    inserted = [line for line in sorted(gains) if shift.is_inserted(line)]
    line = max(inserted or sorted(gains), key=gains.__getitem__)
    return SourceLine(after.file, line if grew else max(shift.there(line), 1))
