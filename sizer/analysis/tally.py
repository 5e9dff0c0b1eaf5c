"""Sum spans into nested rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from sizer.analysis.dimensions import LABELLERS, copies_in, sharer_of, split_by_field
from sizer.analysis.labels import common_label, item_name
from sizer.analysis.lines import SourceLines, wants_lines
from sizer.analysis.selection import Names
from sizer.model.arrays import summed
from sizer.model.fields import WHOLE
from sizer.model.results import Change, DiffRow, Row
from sizer.model.snapshot import Evidence, Kind, Snapshot, Space, Span
from sizer.model.view import FIELD, View

FILTERED_OUT = "[filtered out]"

Path = tuple[str, ...]
Groups = dict[Path, list[Span]]
AnyRow = TypeVar("AnyRow", Row, DiffRow)


def spans_in(snapshot: Snapshot, spans: Iterable[Span], space: Space) -> list[Span]:
    counted, items = [placed.counts_in(space) for placed in snapshot.sections], snapshot.items
    return [span for span in spans if counted[items[span.item].section]]


def group_spans(
    snapshot: Snapshot, spans: Iterable[Span], view: View, lines: SourceLines | None = None
) -> Groups:
    counted = spans_in(snapshot, spans, view.space)
    groups: Groups = defaultdict(list)
    if view.only is not None:
        wanted = Names(snapshot).containing(view.only)
        everything, counted = counted, []
        for span in everything:
            (counted if wanted(span) else groups[FILTERED_OUT,]).append(span)
    if view.has_fields:
        counted = split_by_field(snapshot, counted, view.by)
    by_line: dict[str, list[str]] = {}
    if wants_lines(view.by):
        counted, by_line = (lines or SourceLines(snapshot)).split(counted)
    labels = [
        by_line[name] if name in by_line else LABELLERS[name](snapshot, counted, view.space)
        for name in view.by
    ]
    for path, span in zip(zip(*labels, strict=True), counted, strict=True):
        groups[path].append(span)
    return groups


def report_rows(snapshot: Snapshot, spans: Iterable[Span], view: View) -> tuple[Row, ...]:
    rows = _report_level(snapshot, group_spans(snapshot, spans, view), view, 0)
    return with_wholes(rows, view.by)


def _report_level(snapshot: Snapshot, groups: Groups, view: View, depth: int) -> tuple[Row, ...]:
    rows = []
    for name, inner in _branches(groups, depth).items():
        members = [span for spans in inner.values() for span in spans]
        deeper = depth + 1 < len(next(iter(inner)))
        row = Row(
            name, _size(members), _report_level(snapshot, inner, view, depth + 1) if deeper else ()
        )
        if _names_items(view, depth, name):
            count = _count(members, view.by[depth])
            shown = count if count > 1 or view.by[depth] == "generic" else None
            row = replace(row, count=shown, **_about(snapshot, members, view.by[depth]))
        rows.append(_closed_if_whole(row))
    return ranked(rows)


class GroupedSpans(Struct, frozen=True):
    """Some of one build's spans, grouped."""

    snapshot: Snapshot
    groups: Groups

    def above(self, leaves: Iterable[Path]) -> "GroupedSpans":
        """The spans of these rows and of all their parents."""
        wanted = {path[:depth] for path in leaves for depth in range(1, len(path) + 1)}
        found: Groups = defaultdict(list)
        for path, spans in self.groups.items():
            for depth in range(1, len(path) + 1):
                if path[:depth] not in wanted:
                    break
                found[path[:depth]] += spans
        return GroupedSpans(self.snapshot, found)


def diff_rows(
    base: GroupedSpans, head: GroupedSpans, same: Sequence[GroupedSpans], view: View
) -> tuple[DiffRow, ...]:
    """`base` and `head` hold what may differ; `same` holds what counts equally in both."""
    changed: Groups = {
        path: []
        for path in (*base.groups, *head.groups)
        if _size(base.groups.get(path, ())) != _size(head.groups.get(path, ()))
    }
    sides = [side.above(changed) for side in (base, head, *same)]
    return with_wholes(_diff_level(sides, changed, view, 0), view.by)


def _diff_level(
    sides: Sequence[GroupedSpans], paths: Groups, view: View, depth: int
) -> tuple[DiffRow, ...]:
    rows = []
    for name, inner in _branches(paths, depth).items():
        path = next(iter(inner))
        before, after, *common = (side.groups[path[: depth + 1]] for side in sides)
        shared = sum(map(_size, common))
        sizes = _size(before) + shared, _size(after) + shared
        children = _diff_level(sides, inner, view, depth + 1) if depth + 1 < len(path) else ()
        row = DiffRow(name, *sizes, sizes[1] - sizes[0], children)
        if _names_items(view, depth, name):
            old, new, *kept = (_count(spans, view.by[depth]) for spans in (before, after, *common))
            counts = old + sum(kept), new + sum(kept)
            shown = max(counts) > 1 or view.by[depth] == "generic"
            # The larger side describes the row, so that swapping sides changes nothing.
            side, spans = (sides[1], after) if row.delta > 0 else (sides[0], before)
            about = _about(side.snapshot, spans, view.by[depth]) if row.delta else {}
            row = replace(row, count=Change.between(*counts) if shown else None, **about)
        rows.append(_closed_if_whole(row))
    return ranked(rows)


def weight(row: Row | DiffRow) -> int:
    return row.bytes if isinstance(row, Row) else row.delta


def cut(
    rows: Sequence[AnyRow], top: int | Callable[[int], int], depth: int = 0
) -> tuple[AnyRow, ...]:
    """Keep the largest rows at each level, and let one more carry the rest. 0 keeps all."""
    limit = (top if isinstance(top, int) else top(depth)) or len(rows)
    last = [row for row in rows if row.name == FILTERED_OUT]
    others = [row for row in rows if row.name != FILTERED_OUT]
    kept = [replace(row, rows=cut(row.rows, top, depth + 1)) for row in others[:limit]]
    if rest := others[limit:]:
        count = sum(row.more or 1 for row in rest)
        kept.append(replace(merged(rest, f"[{count:,} more]"), more=count))
    return tuple(kept + last)


def merged(rows: Sequence[AnyRow], name: str) -> AnyRow:
    """One row that stands for several."""
    total = sum(map(weight, rows))
    if isinstance(rows[0], Row):
        return Row(name, total, ())
    base = sum(row.base for row in rows)
    return DiffRow(name, base, base + total, total, ())


def ranked(rows: Iterable[AnyRow]) -> tuple[AnyRow, ...]:
    return tuple(sorted(rows, key=_order))


def _order(row: Row | DiffRow) -> tuple[bool, int, str]:
    return row.name == FILTERED_OUT or row.more > 0, -abs(weight(row)), row.name


def _branches(groups: Groups, depth: int) -> dict[str, Groups]:
    branches: dict[str, Groups] = defaultdict(dict)
    for path, spans in groups.items():
        branches[path[depth]][path] = spans
    return branches


def _names_items(view: View, depth: int, name: str) -> bool:
    return view.by[depth] in ("symbol", "generic", FIELD) and name != FILTERED_OUT


def _size(spans: Iterable[Span]) -> int:
    return sum([span.size for span in spans])


def _count(spans: Iterable[Span], dimension: str) -> int:
    return copies_in(spans) if dimension == FIELD else len({span.item for span in spans})


def _closed_if_whole(row: AnyRow) -> AnyRow:
    """A function, or a variable without members, needs no row for its one field."""
    is_whole = len(row.rows) == 1 and row.rows[0].name == WHOLE and not row.rows[0].rows
    return replace(row, rows=()) if is_whole else row


def _about(snapshot: Snapshot, spans: Sequence[Span], dimension: str) -> dict[str, object]:
    if dimension == FIELD:
        return {"shares": sharer_of(spans)}
    if dimension != "symbol":
        return {}
    items = snapshot.items
    return {
        "kind": min(items[span.item].kind for span in spans),
        "users": tuple(sorted({user for span in spans for user in span.users})),
        "inlined": all(span.evidence == Evidence.INLINE for span in spans),
        "label": common_label(
            snapshot, {span.item for span in spans}, item_name(snapshot, spans[0].item)
        ),
    }


# Say how large a function is in all, in each row that holds only a part of it.
#
# Rows split a function among the crates that were inlined into it. A rule blames it as a whole.


def with_wholes(rows: tuple[AnyRow, ...], by: Sequence[str]) -> tuple[AnyRow, ...]:
    if "symbol" not in by[1:]:
        return rows
    level = list(rows)
    for _ in range(by.index("symbol")):
        level = [inner for row in level for inner in row.rows]
    functions = (row for row in level if row.kind == Kind.CODE and not row.name.startswith("["))
    wholes = summed((row.name, weight(row)) for row in functions)

    def marked(row: AnyRow, depth: int) -> AnyRow:
        if depth:
            return replace(row, rows=tuple(marked(inner, depth - 1) for inner in row.rows))
        whole = wholes.get(row.name)
        return row if whole in (None, weight(row)) else replace(row, whole=whole)

    return tuple(marked(row, by.index("symbol")) for row in rows)
