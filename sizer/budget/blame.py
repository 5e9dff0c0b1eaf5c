"""Say which crates, tables and causes are behind a broken rule."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sizer.analysis.labels import item_name
from sizer.analysis.tally import spans_in
from sizer.budget.case import Case
from sizer.model.account import AccountRow
from sizer.model.results import Diff
from sizer.model.snapshot import NO_OWNER, Snapshot, Space, Span
from sizer.model.verdict import Verdict

Blame = tuple[tuple[str, int], ...]

SHOWN = 3


def largest(sizes: Mapping[str, int], count: int = SHOWN) -> Blame:
    ranked = sorted(sizes.items(), key=lambda entry: (-entry[1], entry[0]))
    return tuple(entry for entry in ranked[:count] if entry[1] > 0)


def by_symbol(snapshot: Snapshot, spans: Iterable[Span]) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for span in spans:
        sizes[item_name(snapshot, span.item)] += span.size
    return sizes


def reasons(diff: Diff | None, names: set[str] | None = None) -> tuple[AccountRow, ...]:
    """The account's largest growth; with `names`, only rows that hold such a symbol or crate."""

    def bears(row: AccountRow) -> bool:
        held = (row.name, *(share.name for share in (*row.parts, *row.crates)))
        return names is None or not names.isdisjoint((*held, *(t.target for t in row.through)))

    grown = [row for row in (diff.account if diff else ()) if row.bytes > 0 and bears(row)]
    return tuple(row for row in grown[:SHOWN] if row.bytes * 10 >= grown[0].bytes)


def blamed(verdict: Verdict, case: Case, space: Space) -> Verdict:
    """Blame what grew, or where nothing did, what is largest: first crates, then symbols."""
    if verdict.ok:
        return verdict
    crates: Counter[str] = Counter()
    symbols: Counter[str] = Counter()
    diff = case.diff(space)
    if diff and getattr(diff, space).delta > 0:
        for row in diff.rows:
            crates[row.name] += row.delta
            symbols.update({inner.name: inner.delta for inner in row.rows})
        verdict = replace(verdict, account=reasons(diff), grown=True)
    else:
        spans = spans_in(case.head, case.head.spans[case.head.basis], space)
        for span in spans:
            crates[span.crate] += span.size
        symbols = by_symbol(case.head, spans)
    named = {name: size for name, size in symbols.items() if name not in NO_OWNER}
    blame = largest(crates) + largest(named)
    return replace(verdict, space=space, blame=blame, crates=len(largest(crates)))
