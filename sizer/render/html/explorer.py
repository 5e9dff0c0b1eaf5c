"""The data behind the treemap, the tree and the causes, as explorer.js and rows.js read it."""

from collections.abc import Sequence

from sizer.analysis.causes import causes_by_target
from sizer.analysis.tally import weight
from sizer.model.results import Cause, Diff, DiffRow, Report, Row
from sizer.model.text import printable

PLACE = '<div class="explorer"><p>The treemap and the tree need JavaScript.</p></div>\n'


def explorer_data(result: Report | Diff) -> dict[str, object]:
    return {
        "name": f"All {'RAM' if result.space == 'ram' else 'flash'}",
        "by": [printable(name) for name in result.by],
        "rows": _rows(result.rows),
        "causes": _causes(result.causes) if isinstance(result, Diff) else None,
    }


def _rows(rows: Sequence[Row | DiffRow]) -> list[object]:
    """Arrays, since keys would double the size of the page."""
    return [
        (
            printable(row.name),
            weight(row),
            printable(row.kind or ""),
            printable(", ".join(_remarks(row))),
            row.base if isinstance(row, DiffRow) else None,
            _rows(row.rows),
        )
        for row in rows
    ]


def _remarks(row: Row | DiffRow) -> list[str]:
    remarks = ["inlined into this"] * row.inlined
    if isinstance(row, Row):
        before = after = row.count or 1
    else:
        before, after = (row.count.base, row.count.head) if row.count else (1, 1)
        if not row.base or not row.head:
            remarks.append("gone" if row.base else "new")
            before = after = max(before, after)
    if not row.name.startswith("[") and max(before, after) > 1:
        remarks.append(f"×{after:,}" if before == after else f"×{before:,} → {after:,}")
    if row.users:
        remarks.append(f"used by {', '.join(row.users)}")
    return remarks


def _causes(causes: Sequence[Cause]) -> list[tuple[str, int, str, int]]:
    """For each name that is pulled in: its first referrer, how many others, and its bytes."""
    return [
        (printable(_referrer(first)), len(others), printable(first.target), first.together)
        for first, *others in causes_by_target(causes)
    ]


def _referrer(cause: Cause) -> str:
    return f"{cause.inlined}, inlined into {cause.source}" if cause.inlined else cause.source
