"""Say in the source's terms where a door is, and what a body is called."""

from typing import NamedTuple

from sizer.analysis.account.bodies import NO_ROW, Body, Form, Program, Use
from sizer.analysis.account.keepers import Door
from sizer.analysis.labels import usual_alias
from sizer.model.names import held_name
from sizer.model.origin import is_users
from sizer.model.snapshot import Kind
from sizer.model.source import SourceLine


class Passage(NamedTuple):
    """A door as the source has it."""

    door: Door
    source: str | None  # None if nothing refers to the target
    target: str
    line: SourceLine | None  # in the user's code


def passage_of(program: Program, door: Door) -> Passage:
    use, target = door.use, name_of(program, door.target)
    defined = program.side.places.of_definition(door.target.item)
    if use is None:
        return Passage(door, None, target, defined)
    source = (use.source.function if use.source.is_by_product else use.source).name
    if door.root:
        return Passage(door, source, target, defined)
    if not program.has_inlined and use.row != NO_ROW:
        passage = _through_inlined(program, door, use, source)
        if passage:
            return passage
    # An address that was hoisted may have no line, and the callers above say less than its target.
    if defined and not (use.line or use.source.is_nameless):
        return Passage(door, source, target, defined)
    return Passage(door, source, target, program.line_of(use) or defined)


def _through_inlined(program: Program, door: Door, use: Use, host: str) -> Passage | None:
    """Against format 1, which lists only names: the outermost inlined call of a new function."""
    snapshot = program.snapshot
    calls = list(snapshot.source.enclosing(snapshot.graph.inlined[use.row]))
    caller = host
    for call in reversed(calls):
        name, line = snapshot.source.function_of(call).name, snapshot.source.line_of_call(call)
        if name not in program.inlined_in_other and line and is_users(line.file):
            return Passage(door, caller, name, line)
        caller = name
    target = name_of(program, door.target)
    return Passage(door, caller, target, program.line_of(use)) if calls else None


def name_of(program: Program, body: Body) -> str:
    """Nameless data is called after the source function that uses it, not after its host."""
    if body.form is not Form.ALONE:
        return body.name
    item = program.item(body)
    if usual := usual_alias(item):
        return usual
    if body.is_nameless and item.kind not in (Kind.STRING, Kind.CODE):
        for row in program.side.places.referrers.rows_to(body.item):
            if maker := program.snapshot.reference(row).inlined:
                return held_name(item.kind, maker.name)
    return body.name
