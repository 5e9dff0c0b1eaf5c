"""Compare a number with its limit, and name the crates and symbols behind a broken one."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from sizer.analysis.labels import item_name
from sizer.analysis.tally import spans_in
from sizer.budget.case import Case
from sizer.budget.values import Amount, Percent, at_least, at_most
from sizer.model.account import AccountRow
from sizer.model.arrays import summed
from sizer.model.errors import SizerError
from sizer.model.results import Diff, DiffRow
from sizer.model.sizes import exact, signed
from sizer.model.snapshot import NO_OWNER, Snapshot, Space, Span
from sizer.model.verdict import Verdict

Blame = tuple[tuple[str, int], ...]
_Entry = TypeVar("_Entry")

MAX_BLAMED = 3


def maximum(rule: str, what: str, value: int, amount: Amount, whole: int = 0) -> Verdict:
    limit = at_most(amount, whole)
    stated = f"the limit of {_stated(limit, amount)}"
    return _verdict(rule, f"{what} is {exact(value)}", value, limit, value - limit, stated)


def minimum(rule: str, what: str, value: int, amount: Amount, whole: int = 0) -> Verdict:
    limit = at_least(amount, whole)
    short = max(limit - value, 0)
    how = f"{exact(short)} short of" if short else "which meets"
    message = f"{what} is {exact(value)}, {how} the minimum of {_stated(limit, amount)}"
    return Verdict(rule=rule, ok=not short, limit=limit, value=value, excess=short, message=message)


def growth(
    case: Case,
    rule: str,
    what: str,
    sizes: tuple[int, int],
    amount: Amount,
    space: Space,
    name: str,
) -> Verdict:
    """`sizes` are the base's and the head's. `name` is how `accept` would name the limit."""
    delta, allowed = sizes[1] - sizes[0], at_most(amount, sizes[0])
    allowances = [
        allowance
        for allowance in case.allowances
        if allowance.raises(name, space) and allowance.bytes
    ]
    limit = allowed + sum(allowance.bytes for allowance in allowances)
    stated = f"the limit of {_stated(allowed, amount)}"
    stated += "".join(f' plus {exact(e.bytes)} accepted for "{e.entry.reason}"' for e in allowances)
    fact = f"{what} changed by {signed(delta)}"
    return replace(
        _verdict(rule, fact, delta, limit, delta - limit, stated), accepted=limit - allowed
    )


def not_compared(rule: str) -> Verdict:
    return Verdict(rule=rule, ok=True, message="the image is new, so there is nothing to compare")


def each_judged(
    entries: Iterable[_Entry], verdicts_on: Callable[[_Entry], Iterable[Verdict]]
) -> Iterator[Verdict]:
    """An entry that cannot be decided does not keep the others from being judged."""
    errors = []
    for entry in entries:
        try:
            yield from verdicts_on(entry)
        except SizerError as error:
            errors.append(error)
    if errors:
        raise errors[0]


def _verdict(rule: str, fact: str, value: int, limit: int, excess: int, stated: str) -> Verdict:
    excess = max(excess, 0)
    message = f"{fact}, {f'{exact(excess)} over' if excess else 'within'} {stated}"
    return Verdict(
        rule=rule, ok=not excess, limit=limit, value=value, excess=excess, message=message
    )


def _stated(limit: int, amount: Amount) -> str:
    return exact(limit) + (f" ({amount.text})" if isinstance(amount, Percent) else "")


def largest(sizes: Mapping[str, int], count: int = MAX_BLAMED) -> Blame:
    ranked = sorted(sizes.items(), key=lambda entry: (-entry[1], entry[0]))
    return tuple(entry for entry in ranked[:count] if entry[1] > 0)


def by_symbol(snapshot: Snapshot, spans: Iterable[Span]) -> Counter[str]:
    return summed((item_name(snapshot, span.item), span.size) for span in spans)


def growth_by_symbol(rows: Iterable[DiffRow]) -> Counter[str]:
    """`rows` are by crate and symbol."""
    return summed((inner.name, inner.delta) for row in rows for inner in row.rows)


def reasons(diff: Diff | None, names: set[str] | None = None) -> tuple[AccountRow, ...]:
    """The account's largest growth; with `names`, only rows that hold such a symbol or crate."""

    def bears(row: AccountRow) -> bool:
        held = (row.name, *(share.name for share in (*row.parts, *row.crates)))
        return names is None or not names.isdisjoint((*held, *(t.target for t in row.through)))

    grown = [row for row in (diff.account if diff else ()) if row.bytes > 0 and bears(row)]
    return tuple(row for row in grown[:MAX_BLAMED] if row.bytes * 10 >= grown[0].bytes)


def blamed(verdict: Verdict, case: Case, space: Space) -> Verdict:
    """Blame what grew, or where nothing did, what is largest: first crates, then symbols."""
    if verdict.ok:
        return verdict
    diff = case.diff(space)
    if diff and getattr(diff, space).delta > 0:
        crates = summed((row.name, row.delta) for row in diff.rows)
        symbols = growth_by_symbol(diff.rows)
        verdict = replace(verdict, account=reasons(diff), grown=True)
    else:
        spans = spans_in(case.head, case.head.spans[case.head.basis], space)
        crates = summed((span.crate, span.size) for span in spans)
        symbols = by_symbol(case.head, spans)
    named = {name: size for name, size in symbols.items() if name not in NO_OWNER}
    blame = largest(crates) + largest(named)
    return replace(verdict, space=space, blame=blame, crates=len(largest(crates)))
