"""Fold into its caller the code that has a symbol in one build and no trace in the other.

Without DWARF an inlined function leaves no name, nor does Rust's standard library inside another
library. Such a function is known by what it took over: references and bytes that its caller lost.
"""

from collections import Counter, defaultdict
from functools import cached_property

from sizer.analysis.account.bodies import Body, Form, Program, Use
from sizer.model.columns import rows_with
from sizer.model.names import STANDARD_CRATES
from sizer.model.snapshot import Kind


class _Functions:
    """What each function uses and takes, before anything is folded."""

    def __init__(self, program: Program) -> None:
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


def fold_moved_code(base: Program, head: Program) -> None:
    """Set `part_of` for moved code and for the compiler's by-products."""
    in_base, in_head = _Functions(base), _Functions(head)
    _fold(in_base, in_head)
    _fold(in_head, in_base)


def _fold(here: _Functions, there: _Functions) -> None:
    pending = [body for body in here.program.bodies if body.form is Form.PAIRED]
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


def _has_moved(use: Use, body: Body, here: _Functions, there: _Functions) -> bool:
    program, caller = here.program, use.source.function.key
    if body.form is not Form.ALONE or program.item(body).kind is not Kind.CODE:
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
