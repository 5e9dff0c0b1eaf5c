"""Tell the bodies that the other build has too from those that are new.

A body is old if it can be reached from an item of both builds through uses that both have. So a
function is not new for having moved in or out of line, and it is new under a new call even if that
call was inlined.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sizer.analysis.account.bodies import NO_ROW, Body, Form, Program, Use
from sizer.analysis.account.shifts import Shift, profile_of
from sizer.model.origin import is_users
from sizer.model.snapshot import Kind

# The compiler may leave no trace of a smaller inlined call, so its absence proves nothing.
_LEAST_TELLING_CALL = 32


def find_new(program: Program, other: Program) -> list[Use]:
    """Set `is_old` on the program's bodies, and return the uses from old bodies to new ones."""
    known = _KnownUses(program, other)
    unknown = _spread_age([*_surely_old(program, other)], known)
    for use in unknown.copy():
        is_doubtful = use.row == NO_ROW and not known.is_on_new_line(use)
        if use.target and is_doubtful and _is_noise(program, use, use.target):
            inlined = [inner.target for inner in _inside(use.target) if inner.row == NO_ROW]
            unknown += _spread_age([use.target, *filter(None, inlined)], known)
    # Code that turns out to be new is not part of an old function, nor the other way round.
    for body in program.bodies:
        if body.part_of and not (body.is_old and body.part_of.is_old):
            body.part_of = body.used_by.source.function if body.is_old and body.used_by else None
    new_uses = [use for use in unknown if use.target and not use.target.is_old]
    _undo_hoisting(new_uses, known)
    return new_uses


def _spread_age(old: list[Body], known: "_KnownUses") -> list[Use]:
    """Mark these as old with all that known uses lead to, and return the other uses met."""
    for body in old:
        body.is_old = True
    pending, unknown = list(old), []
    for body in pending:
        for use in body.uses:
            target = use.target
            if target is None or target.is_old:
                continue
            if target.is_by_product or known.has(use, target):
                target.is_old, target.used_by = True, use
                pending.append(target)
            else:
                unknown.append(use)
    return unknown


def _undo_hoisting(new_uses: list[Use], known: "_KnownUses") -> None:
    """A new constant alone on an old line was hoisted there from a new line further down."""
    by_function: dict[str, list[Use]] = defaultdict(list)
    for use in new_uses:
        by_function[use.source.function.key].append(use)
    for uses in by_function.values():
        new_lines = {use.line for use in uses if use.line and known.is_on_new_line(use)}
        edited = {use.line for use in uses if use.target and not use.target.is_nameless}
        if len(new_lines) != 1:
            continue
        (new_line,) = new_lines
        for use in uses:
            if use.line and use.line not in edited and use.line.file == new_line.file:
                use.line = new_line if use.line.number < new_line.number else use.line


def _surely_old(program: Program, other: Program) -> Iterator[Body]:
    """Pairs, the lists that the linker fills, and further copies or pieces of what is paired."""
    paired = {body.name for body in other.bodies if body.form is Form.PAIRED}
    sections = {placed.header.name for placed in other.snapshot.sections}
    for body in program.of_item.values():
        item = program.item(body)
        is_nameless_root = body.is_nameless and body.item in program.side.roots
        section = program.snapshot.sections[item.section].header.name
        is_list = is_nameless_root and (bool(body.uses) or section in sections)
        is_clone = item.origin == "symbol" and item.kind is Kind.CODE and body.name in paired
        # LLVM splits a struct into its members, and reaches them all from the first.
        is_piece = item.kind is Kind.VARIABLE and item.origin == "rust" and body.name in paired
        is_piece = is_piece and body.item not in program.snapshot.graph.targets
        if body.form is Form.PAIRED or is_list or is_clone or is_piece:
            yield body


def _inside(inlined: Body) -> Iterator[Use]:
    pending = [inlined]
    for body in pending:
        yield from body.uses
        pending += [use.target for use in body.uses if use.target and use.row == NO_ROW]


def _is_noise(program: Program, use: Use, inlined: Body) -> bool:
    """Whether an inlined call that the other build lacks says nothing about the source."""
    size = inlined.size
    for inner in _inside(inlined):
        if body := inner.target:
            if body.form is Form.ALONE and not (body.is_old or body.is_by_product):
                return False
            size += body.size if body.form is Form.INLINED else 0
    if not (use.line and is_users(use.line.file)):
        return True
    is_new_function = inlined.is_users and inlined.key not in program.inlined_in_other
    return size < _LEAST_TELLING_CALL and not is_new_function


class _KnownUses:
    """Whether the other build makes a use too."""

    def __init__(self, program: Program, other: Program) -> None:
        self._program, self._other = program, other
        self._callees: dict[tuple[Program, str], dict[str, list[Use]]] = {}
        self._shifts: dict[str, Shift | None] = {}
        self._added: dict[tuple[str, str], set[int]] = {}
        self._inlined_there = {body.key for body in other.bodies if body.form is Form.INLINED}

    def has(self, use: Use, target: Body) -> bool:
        if target.item in self._program.side.replaced and target.form is Form.ALONE:
            return False
        caller = use.source.function
        theirs = self._uses(self._other, caller.key).get(use.key, [])
        if target.part_of is caller and not theirs:
            return True
        # Another instance of a generic function, which both builds have, does not stand for this.
        is_plain_c = self._program.item(target).origin == "symbol" and target.name == target.key
        if target.form is Form.ALONE and not any(each.target or is_plain_c for each in theirs):
            # A library does not change, but DWARF may put the call under another of its functions.
            return bool(use.line) and not caller.is_users and use.key in self._inlined_there
        if not theirs or not (use.line and caller.is_users):
            return bool(theirs)
        return use.line.number not in self._added_lines(caller.key, use.key)

    def is_on_new_line(self, use: Use) -> bool:
        if not (use.line and is_users(use.line.file)):
            return False
        shift = self._shift(use.source.function.key)
        return shift is not None and shift.is_inserted(use.line.number)

    def _shift(self, caller: str) -> Shift | None:
        if caller not in self._shifts:
            here, there = profile_of(self._program, caller), profile_of(self._other, caller)
            self._shifts[caller] = Shift(here, there) if here and there else None
        return self._shifts[caller]

    def _uses(self, program: Program, caller: str) -> dict[str, list[Use]]:
        if (program, caller) not in self._callees:
            by_callee: dict[str, list[Use]] = defaultdict(list)
            self._callees[program, caller] = by_callee
            for use in program.uses_by(caller):
                by_callee[use.key].append(use)
        return self._callees[program, caller]

    def _added_lines(self, caller: str, callee: str) -> set[int]:
        """Where a function makes more calls of another than it did, the lines of the new ones."""
        if (caller, callee) not in self._added:
            ours, theirs = (
                _line_numbers(self._uses(program, caller)[callee])
                for program in (self._program, self._other)
            )
            added = len(ours) > len(theirs) > 0
            self._added[caller, callee] = self._furthest(caller, ours, theirs) if added else set()
        return self._added[caller, callee]

    def _furthest(self, caller: str, ours: set[int], theirs: set[int]) -> set[int]:
        if not (shift := self._shift(caller)):
            return set()

        def distance(line: int) -> tuple[bool, int, int]:
            nearest = min(abs(shift.there(line) - their) for their in theirs)
            return shift.is_inserted(line), nearest, line

        return set(sorted(ours, key=distance)[len(theirs) :])


def _line_numbers(uses: Iterable[Use]) -> set[int]:
    return {use.line.number for use in uses if use.line}
