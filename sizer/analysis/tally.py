"""Sum spans into nested rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from sizer.analysis.dimensions import LABELLERS, name_filter
from sizer.model.results import Change, DiffRow, Row
from sizer.model.snapshot import Item, Snapshot, Space, Span

FILTERED_OUT = "[filtered out]"

Path = tuple[str, ...]
AnyRow = TypeVar("AnyRow", Row, DiffRow)


@dataclass(frozen=True)
class View:
    by: tuple[str, ...]
    space: Space = "flash"
    only: str | None = None


def spans_in(snapshot: Snapshot, spans: Iterable[Span], space: Space) -> list[Span]:
    counted, items = [placed.counts_in(space) for placed in snapshot.sections], snapshot.items
    return [span for span in spans if counted[items[span.item].section]]


def group_spans(snapshot: Snapshot, spans: Iterable[Span], view: View) -> dict[Path, list[Span]]:
    counted = spans_in(snapshot, spans, view.space)
    groups: dict[Path, list[Span]] = defaultdict(list)
    if view.only is not None:
        wanted = name_filter(view.only)
        everything, counted = counted, []
        for span in everything:
            passes = wanted(snapshot.items[span.item], span)
            (counted if passes else groups[FILTERED_OUT,]).append(span)
    labels = [LABELLERS[name](snapshot, counted, view.space) for name in view.by]
    for path, span in zip(zip(*labels, strict=True), counted, strict=True):
        groups[path].append(span)
    return groups


def report_rows(snapshot: Snapshot, spans: Iterable[Span], view: View) -> tuple[Row, ...]:
    def build(groups: dict[Path, list[Span]], depth: int) -> tuple[Row, ...]:
        rows = []
        for name, inner in _branches(groups, depth).items():
            members = [span for spans in inner.values() for span in spans]
            deeper = depth + 1 < len(next(iter(inner)))
            row = Row(name, _size(members), build(inner, depth + 1) if deeper else ())
            if _names_items(view, depth, name):
                count = _count(members)
                shown = count if count > 1 or view.by[depth] == "generic" else None
                row = replace(row, count=shown, **_about(snapshot.items, members, view.by[depth]))
            rows.append(row)
        return ranked(rows)

    return build(group_spans(snapshot, spans, view), 0)


@dataclass(frozen=True)
class Side:
    """One build's spans, and their grouping."""

    items: Sequence[Item]
    groups: dict[Path, list[Span]]


def diff_rows(base: Side, head: Side, same: Sequence[Side], view: View) -> tuple[DiffRow, ...]:
    """`base` and `head` hold what may differ; `same` holds what counts equally in both."""
    changed: dict[Path, list[Span]] = {
        path: []
        for path in (*base.groups, *head.groups)
        if _size(base.groups.get(path, ())) != _size(head.groups.get(path, ()))
    }

    def members(side: Side, depth: int) -> dict[Path, list[Span]]:
        wanted = {path[: depth + 1] for path in changed}
        found: dict[Path, list[Span]] = defaultdict(list)
        for path, spans in side.groups.items():
            if (prefix := path[: depth + 1]) in wanted:
                found[prefix] += spans
        return found

    sides = (base, head, *same)
    levels = [[members(side, depth) for side in sides] for depth in range(len(view.by))]

    def build(paths: dict[Path, list[Span]], depth: int) -> tuple[DiffRow, ...]:
        rows = []
        for name, inner in _branches(paths, depth).items():
            path = next(iter(inner))
            before, after, *common = (found[path[: depth + 1]] for found in levels[depth])
            shared = sum(map(_size, common))
            sizes = _size(before) + shared, _size(after) + shared
            children = build(inner, depth + 1) if depth + 1 < len(path) else ()
            row = DiffRow(name, *sizes, sizes[1] - sizes[0], children)
            if _names_items(view, depth, name):
                kept = sum(map(_count, common))
                counts = _count(before) + kept, _count(after) + kept
                shown = max(counts) > 1 or view.by[depth] == "generic"
                # The larger side describes the row, so that swapping sides changes nothing.
                side, spans = (head, after) if sizes[1] > sizes[0] else (base, before)
                about = _about(side.items, spans, view.by[depth]) if row.delta else {}
                row = replace(row, count=Change.between(*counts) if shown else None, **about)
            rows.append(row)
        return ranked(rows)

    return build(changed, 0)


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


def _branches(groups: dict[Path, list[Span]], depth: int) -> dict[str, dict[Path, list[Span]]]:
    branches: dict[str, dict[Path, list[Span]]] = defaultdict(dict)
    for path, spans in groups.items():
        branches[path[depth]][path] = spans
    return branches


def _names_items(view: View, depth: int, name: str) -> bool:
    return view.by[depth] in ("symbol", "generic") and name != FILTERED_OUT


def _size(spans: Iterable[Span]) -> int:
    return sum([span.size for span in spans])


def _count(spans: Iterable[Span]) -> int:
    return len({span.item for span in spans})


def _about(items: Sequence[Item], spans: Sequence[Span], dimension: str) -> dict[str, object]:
    if dimension != "symbol":
        return {}
    return {
        "kind": min(items[span.item].kind for span in spans),
        "users": tuple(sorted({user for span in spans for user in span.users})),
        "inlined": all(span.evidence == "inline" for span in spans),
    }
