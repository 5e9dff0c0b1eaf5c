"""Tell the bodies that the other build has too from those that are new.

A body is existing code if an item of both builds leads to it through uses that both have. So a
function is not new for having moved in or out of line, and it is new under a new call even if that
call was inlined.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from sizer.analysis.account.bodies import NO_ROW, Bodies, Body, BodyForm, Use, lines_of
from sizer.analysis.lines import LineMap
from sizer.model.columns import rows_with
from sizer.model.names import STANDARD_CRATES
from sizer.model.origin import is_users
from sizer.model.snapshot import Kind

# The compiler may leave no trace of a smaller inlined call, so its absence proves nothing.
_MIN_TELLING_CALL = 32


def find_new(program: Bodies, other: Bodies) -> list[Use]:
    """Set `is_existing` on the program's bodies, and return the uses from those to new ones."""
    known = _KnownUses(program, other)
    unknown = _mark_existing([*_surely_existing(program, other)], known)
    for use in unknown.copy():
        is_doubtful = use.row == NO_ROW and not known.is_on_new_line(use)
        if use.target and is_doubtful and _is_noise(program, use, use.target):
            inlined = [inner.target for inner in _inside(use.target) if inner.row == NO_ROW]
            unknown += _mark_existing([use.target, *filter(None, inlined)], known)
    # Code that turns out to be new is not part of an old function, nor the other way round.
    for body in program.bodies:
        if body.part_of and not (body.is_existing and body.part_of.is_existing):
            body.part_of = (
                body.used_by.source.function if body.is_existing and body.used_by else None
            )
    new_uses = [use for use in unknown if use.target and not use.target.is_existing]
    _undo_hoisting(new_uses, known)
    return new_uses


def _mark_existing(old: list[Body], known: "_KnownUses") -> list[Use]:
    """Mark these and all that known uses lead to as existing, and return the other uses met."""
    for body in old:
        body.is_existing = True
    pending, unknown = list(old), []
    for body in pending:
        for use in body.uses:
            target = use.target
            if target is None or target.is_existing:
                continue
            if target.is_by_product or known.has(use, target):
                target.is_existing, target.used_by = True, use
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


def _surely_existing(program: Bodies, other: Bodies) -> Iterator[Body]:
    """Pairs, the lists that the linker fills, and further copies or pieces of what is paired."""
    paired = {body.name for body in other.bodies if body.form is BodyForm.PAIRED}
    sections = {placed.header.name for placed in other.snapshot.sections}
    for body in program.of_item.values():
        item = program.item(body)
        is_nameless_root = body.is_nameless and body.item in program.side.index.roots
        section = program.snapshot.sections[item.section].header.name
        is_list = is_nameless_root and (bool(body.uses) or section in sections)
        is_clone = item.origin == "symbol" and item.kind is Kind.CODE and body.name in paired
        # LLVM splits a struct into its members, and reaches them all from the first.
        is_piece = item.kind is Kind.VARIABLE and item.origin == "rust" and body.name in paired
        is_piece = is_piece and body.item not in program.snapshot.graph.targets
        if body.form is BodyForm.PAIRED or is_list or is_clone or is_piece:
            yield body


def _inside(inlined: Body) -> Iterator[Use]:
    pending = [inlined]
    for body in pending:
        yield from body.uses
        pending += [use.target for use in body.uses if use.target and use.row == NO_ROW]


def _is_noise(program: Bodies, use: Use, inlined: Body) -> bool:
    """Whether an inlined call that the other build lacks says nothing about the source."""
    size = inlined.size
    for inner in _inside(inlined):
        if body := inner.target:
            if body.form is BodyForm.ALONE and not (body.is_existing or body.is_by_product):
                return False
            size += body.size if body.form is BodyForm.INLINED else 0
    if not (use.line and is_users(use.line.file)):
        return True
    is_new_function = inlined.is_users and inlined.key not in program.inlined_in_other
    return size < _MIN_TELLING_CALL and not is_new_function


class _KnownUses:
    """Whether the other build makes a use too."""

    def __init__(self, program: Bodies, other: Bodies) -> None:
        self._program, self._other = program, other
        self._callees: dict[tuple[Bodies, str], dict[str, list[Use]]] = {}
        self._line_maps: dict[str, LineMap | None] = {}
        self._added: dict[tuple[str, str], set[int]] = {}
        self._inlined_there = {body.key for body in other.bodies if body.form is BodyForm.INLINED}

    def has(self, use: Use, target: Body) -> bool:
        if target.item in self._program.side.replaced and target.form is BodyForm.ALONE:
            return False
        caller = use.source.function
        theirs = self._uses(self._other, caller.key).get(use.key, [])
        if target.part_of is caller and not theirs:
            return True
        # Another instance of a generic function, which both builds have, does not stand for this.
        is_plain_c = self._program.item(target).origin == "symbol" and target.name == target.key
        if target.form is BodyForm.ALONE and not any(each.target or is_plain_c for each in theirs):
            # A library does not change, but DWARF may put the call under another of its functions.
            return bool(use.line) and not caller.is_users and use.key in self._inlined_there
        if not theirs or not (use.line and caller.is_users):
            return bool(theirs)
        return use.line.number not in self._added_lines(caller.key, use.key)

    def is_on_new_line(self, use: Use) -> bool:
        if not (use.line and is_users(use.line.file)):
            return False
        line_map = self._line_map(use.source.function.key)
        return line_map is not None and line_map.is_inserted(use.line.number)

    def _line_map(self, caller: str) -> LineMap | None:
        if caller not in self._line_maps:
            here, there = lines_of(self._program, caller), lines_of(self._other, caller)
            self._line_maps[caller] = LineMap(here, there) if here and there else None
        return self._line_maps[caller]

    def _uses(self, program: Bodies, caller: str) -> dict[str, list[Use]]:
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
        if not (line_map := self._line_map(caller)):
            return set()

        def distance(line: int) -> tuple[bool, int, int]:
            nearest = min(abs(line_map.there(line) - their) for their in theirs)
            return line_map.is_inserted(line), nearest, line

        return set(sorted(ours, key=distance)[len(theirs) :])


def _line_numbers(uses: Iterable[Use]) -> set[int]:
    return {use.line.number for use in uses if use.line}


# Fold into its caller the code that has a symbol in one build and no trace in the other.
#
# Without DWARF an inlined function leaves no name, nor does Rust's standard library inside another
# library. Such a function is known by what it took over: references and bytes that its caller lost.


class _Unfolded:
    """What each function uses and takes, before anything is folded."""

    def __init__(self, program: Bodies) -> None:
        self.program = program
        self.callees: dict[str, set[str]] = defaultdict(set)
        self.sizes: Counter[str] = Counter()
        for body in program.bodies:
            self.callees[body.key] |= _callees(body)
            self.sizes[body.key] += body.size

    @cached_property
    def inlined(self) -> set[str]:
        """The functions that are inlined into items which differ."""
        source = self.program.snapshot.source
        tables = (
            (source.functions, source.calls),
            (source.standard.functions, source.standard.calls),
        )
        return {
            functions[calls.function[call]].name
            for functions, calls in tables
            for call in rows_with(calls.host, self.program.of_item)
        }


def fold_moved_code(base: Bodies, head: Bodies) -> None:
    """Set `part_of` for moved code and for the compiler's by-products."""
    in_base, in_head = _Unfolded(base), _Unfolded(head)
    _fold(in_base, in_head)
    _fold(in_head, in_base)


def _fold(here: _Unfolded, there: _Unfolded) -> None:
    pending = [body for body in here.program.bodies if body.form is BodyForm.PAIRED]
    seen = set(pending)
    for caller in pending:
        for use in caller.uses:
            target = use.target
            if target is None or target in seen:
                continue
            seen.add(target)
            pending.append(target)
            if target.is_by_product or _has_moved(use, target, here, there):
                target.part_of = caller.function


def _has_moved(use: Use, body: Body, here: _Unfolded, there: _Unfolded) -> bool:
    program, caller = here.program, use.source.function.key
    if body.form is not BodyForm.ALONE or program.item(body).kind is not Kind.CODE:
        return False
    if caller not in there.callees:
        return False
    has_dwarf = "dwarf" in program.basis
    if has_dwarf and not _is_standard(body) and (program.has_inlined or body.key in there.inlined):
        return not program.has_inlined
    if body.key in there.callees[caller] and body.key in there.inlined:
        return True
    shrank = 2 * (there.sizes[caller] - here.sizes[caller]) >= body.size
    # rustc moves small functions in and out of line far more often than people replace code.
    is_likely = shrank and program.item(body).origin == "rust"
    callees = _callees(body)
    taken_over = callees & there.callees[caller]
    if callees and 2 * len(taken_over) <= len(callees):
        return False
    lost = taken_over - here.callees[caller]
    return is_likely or (bool(lost) and (shrank or has_dwarf or len(lost) > 1))


def _is_standard(body: Body) -> bool:
    return body.crate in STANDARD_CRATES or body.key.lstrip("<").split("::")[0] in STANDARD_CRATES


def _callees(body: Body) -> set[str]:
    return {use.key for use in body.uses if not (use.target and use.target.is_nameless)}
