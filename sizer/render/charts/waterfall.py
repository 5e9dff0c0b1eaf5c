"""How each crate's change adds up to the whole."""

from itertools import accumulate

from sizer.analysis.tally import FILTERED_OUT, cut
from sizer.model.results import Change, Diff, DiffRow
from sizer.model.sizes import exact, signed
from sizer.render.charts.bars import THICKNESS, Bars, bar, name_pen
from sizer.render.charts.sheet import (
    INK,
    INNER,
    MARGIN,
    MUTED,
    NEUTRAL,
    PLAIN,
    SMALL,
    STRONG,
    WIDTH,
    Pen,
    Sheet,
    colour_of,
    message_sheet,
)
from sizer.render.document import shortened

_MOST_ROWS = 16
_MOST_CAUSES = 3
_LINE = 0.22


def draw_waterfall(diff: Diff) -> Sheet:
    total = diff.flash if diff.space == "flash" else diff.ram
    title, subtitle = _title(diff, total), _subtitle(diff, total)
    rows = sorted(cut([row for row in diff.rows if row.delta], _MOST_ROWS), key=_place)
    if not rows:
        return message_sheet(title, subtitle)
    causes = _causes(diff)
    sheet = Bars(title, subtitle, len(rows) + 1, below=len(causes) * _LINE + 0.1 * bool(causes))

    left = sheet.names([*map(_name, rows), ("Total", STRONG)])
    figures = [(signed(row.delta), PLAIN) for row in rows]
    right = sheet.figures(WIDTH - MARGIN, [*figures, (signed(total.delta), STRONG)])

    ends = list(accumulate(row.delta for row in rows))
    axes = sheet.byte_lanes(left, right, ends)
    for n, (row, end) in enumerate(zip(rows, ends, strict=True)):
        bar(axes, n, end - row.delta, row.delta, NEUTRAL if _is_rest(row) else colour_of(row.delta))
        link = (n + THICKNESS / 2, n + 1 - THICKNESS / 2)
        axes.plot((end, end), link, color=MUTED, linewidth=0.6)
    bar(axes, len(rows), 0, total.delta, INK)
    _write_causes(sheet, causes)
    return sheet


def _name(row: DiffRow) -> tuple[str, Pen]:
    if row.more:
        return f"… {row.more:,} more", PLAIN.inked(MUTED)
    return row.name, name_pen(row.name)


def _is_rest(row: DiffRow) -> bool:
    return bool(row.more) or row.name == FILTERED_OUT


def _place(row: DiffRow) -> tuple[bool, bool, int]:
    """Growth, then savings, then the rest: the steps go out and come back only once."""
    return _is_rest(row), row.delta < 0, -abs(row.delta)


def _title(diff: Diff, total: Change) -> str:
    space = "Flash" if diff.space == "flash" else "RAM"
    if not total.delta:
        return f"{space} did not change size"
    share = (
        f" ({total.delta / total.base:+.1%})" if abs(total.delta) * 2000 > total.base > 0 else ""
    )
    return f"{space} {'grew' if total.delta > 0 else 'shrank'} by {exact(abs(total.delta))}{share}"


def _subtitle(diff: Diff, total: Change) -> str:
    base, head = (shortened(side.name, 28) for side in (diff.base, diff.head))
    parts = [f"{base} → {head}", f"{total.base:,} → {exact(total.head)}"]
    if diff.image and diff.space == "flash":
        parts.append(f"image {signed(diff.image.delta)}")
    return "   ·   ".join(parts)


def _causes(diff: Diff) -> list[tuple[str, str]]:
    """The references that alone keep the most bytes linked."""
    return [
        (
            f"{shortened(c.inlined or c.source, 70)} → {shortened(c.target, 70)}",
            f"keeps {exact(c.bytes)} linked",
        )
        for c in diff.causes[:_MOST_CAUSES]
        if c.bytes
    ]


def _write_causes(sheet: Bars, causes: list[tuple[str, str]]) -> None:
    top = sheet.height - len(causes) * _LINE - 0.06
    if causes:
        sheet.write(MARGIN, top, "Pulled in by", SMALL)
    for n, (reference, keeps) in enumerate(causes):
        room = INNER - 1.3 - SMALL.width(keeps)
        sheet.write(MARGIN + 0.9, top + n * _LINE, reference, Pen(8.5, code=True), room)
        sheet.write(WIDTH - MARGIN, top + n * _LINE, keeps, SMALL, align="right")
