"""Lay out nested rows. Reports, diffs, proofs and the gate all use these."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from posixpath import commonprefix

from msgspec.structs import replace

from sizer.analysis.tally import FILTERED_OUT, AnyRow, cut, merged, ranked, weight
from sizer.model.results import BuildInfo, DiffRow, Row
from sizer.model.sizes import exact, signed
from sizer.model.snapshot import PADDING
from sizer.model.view import DIRECTORY
from sizer.render.document import (
    Bar,
    Column,
    Line,
    Name,
    Part,
    Records,
    Table,
    Tone,
    Toned,
    shortened,
    symbol,
)

_SHOWN_BY_DEPTH = (12, 5, 4)
_SHOWN_IF_FLAT = 25
_ALWAYS_OPENED = 4
_NOTABLE_SHARE = 0.1
_MIN_STRINGS_TO_FOLD = 4

_HERE = "."


def tone_of(delta: int) -> Tone:
    return "warn" if delta > 0 else "good" if delta < 0 else "plain"


def for_reading(rows: Sequence[AnyRow], levels: int, top: int | None) -> tuple[AnyRow, ...]:
    """Without `top`: as many rows as a person takes in, and a crate's strings as one."""
    if top is not None:
        return cut(rows, top)
    if levels == 1:
        return cut(_fold_strings(rows), _SHOWN_IF_FLAT)
    shown = cut(_fold_strings(rows), lambda depth: _SHOWN_BY_DEPTH[min(depth, 2)])
    notable = max((abs(weight(row)) for row in shown), default=0) * _NOTABLE_SHARE
    # In a long table, only the rows that matter are opened.
    return tuple(
        replace(row, rows=())
        if row.name == PADDING or (n >= _ALWAYS_OPENED and abs(weight(row)) < notable)
        else row
        for n, row in enumerate(shown)
    )


def in_lines(rows: Sequence[DiffRow], lines: int) -> tuple[DiffRow, ...]:
    """Cut two levels of rows to so many lines: the small go first. Empty if too few would fit."""
    for outer, opened, inner in (
        (12, 12, 5), (8, 4, 4), (6, 3, 3), (5, 2, 3), (4, 2, 2), (4, 1, 2), (3, 1, 2), (3, 1, 1),
        (4, 0, 0), (3, 0, 0),
    ):  # fmt: skip
        shown = tuple(
            replace(row, rows=_all_or_cut(row.rows, inner) if number < opened else ())
            for number, row in enumerate(_all_or_cut(rows, outer))
        )
        if sum(1 + len(row.rows) for row in shown) <= lines:
            return shown
    return ()


def _all_or_cut(rows: Sequence[DiffRow], count: int) -> tuple[DiffRow, ...]:
    """A remainder takes a line too, so the last row may as well have it."""
    return tuple(rows) if len(rows) <= count + 1 else cut(rows, lambda depth: 0 if depth else count)


def _fold_strings(rows: Sequence[AnyRow]) -> tuple[AnyRow, ...]:
    kept = [replace(row, rows=_fold_strings(row.rows)) if row.rows else row for row in rows]
    for sign in (1, -1):
        strings = [
            r for r in kept if r.name.startswith('"') and weight(r) * sign > 0 and not r.rows
        ]
        if len(strings) >= _MIN_STRINGS_TO_FOLD:
            name = f"{len(strings):,} strings {shortened(strings[0].name, 32)} …"
            folded = set(strings)
            kept = [row for row in kept if row not in folded]
            kept.append(merged(strings, name))
    return ranked(kept)


def headings(by: Sequence[str], *builds: BuildInfo) -> list[str]:
    """A program without Rust has libraries, and no crates."""
    has_rust = any(build.has_rust for build in builds)
    return ["library" if name == "crate" and not has_rust else name for name in by]


def size_table(rows: Sequence[Row], by: Sequence[str], total: int) -> Table:
    largest = max((row.bytes for row in rows if row.name != FILTERED_OUT), default=0)
    lines = (
        Line(
            (
                _label(row),
                _remark(row),
                exact(row.bytes),
                "" if depth else f"{row.bytes / max(total, 1):.1%}",
                ""
                if depth or row.name == FILTERED_OUT
                else Bar(row.bytes / max(largest, 1), width=12),
            ),
            depth,
        )
        for row, depth in _flattened(rows)
    )
    columns = (_first(by), Column(""), Column("size", True), Column("share", True), Column(""))
    return Table(columns, tuple(lines))


def change_table(rows: Sequence[DiffRow], by: Sequence[str]) -> Table:
    largest = max((abs(row.delta) for row in rows if row.name != FILTERED_OUT), default=0)
    lines = (
        Line(
            (
                _label(row),
                _remark(row),
                Toned(signed(row.delta), "plain" if depth else tone_of(row.delta)),
                ""
                if depth or row.name == FILTERED_OUT
                else Bar(abs(row.delta) / max(largest, 1), tone_of(row.delta), width=12),
            ),
            depth,
        )
        for row, depth in _flattened(rows)
    )
    return Table((_first(by), Column(""), Column("change", True), Column("")), tuple(lines))


def _first(by: Sequence[str]) -> Column:
    return Column(", ".join(by))


def _flattened(rows: Sequence[AnyRow], depth: int = 0) -> Iterator[tuple[AnyRow, int]]:
    for row in rows:
        yield row, depth
        yield from _flattened(row.rows, depth + 1)


def _label(row: Row | DiffRow) -> tuple[Part, ...]:
    if row.more:
        return (Toned(f"… {row.more:,} more", "faint"),)
    name = symbol(row.name, row.label)
    return (Toned("inlined into ", "faint"), name) if row.inlined else (name,)


def _remark(row: Row | DiffRow) -> tuple[Part, ...]:
    counted = _count_or_users(row)
    if row.whole is not None and not row.inlined:
        whole = f"{row.whole:,}" if isinstance(row, Row) else f"{row.whole:+,}"
        return (*counted, ", " if counted else "", f"{whole} in all")
    if row.shares:
        return (*counted, " or " if counted else "or ", Name(shortened(row.shares, 28)))
    return counted


def _count_or_users(row: Row | DiffRow) -> tuple[Part, ...]:
    if row.users:
        listed = ", ".join(row.users)
        return ("by ", Name(listed)) if len(listed) <= 32 else (f"by {len(row.users)} crates",)
    if isinstance(row, Row):
        return (f"×{row.count:,}",) if row.count and row.count > 1 else ()
    if not row.base or not row.head:
        count = max(row.count.base, row.count.head) if row.count else 1
        word = "gone" if row.base else "new"
        return (f"{word} ×{count:,}" if count > 1 else word,)
    if row.count and row.count.delta and not row.name.startswith("["):
        return (f"×{row.count.base:,} → {row.count.head:,}",)
    return ()


def row_records(rows: Sequence[AnyRow], by: Sequence[str], numbers: Sequence[str]) -> Records:
    """One record for each innermost row, so that a column can be summed."""

    def leaves(rows: Sequence[AnyRow], path: tuple[str, ...]) -> Iterator[tuple[str | int, ...]]:
        for row in rows:
            names = (*path, row.name)
            if row.rows:
                yield from leaves(row.rows, names)
            else:
                values = tuple(getattr(row, number) for number in numbers)
                yield names + ("",) * (len(by) - len(names)) + values

    return [(*by, *numbers), *leaves(rows, ())]


def rows_for_reading(
    rows: Sequence[AnyRow], by: Sequence[str], top: int | None
) -> tuple[AnyRow, ...]:
    """As `for_reading`, with folders inside their parents."""
    return for_reading(_with_trees(rows, by), len(by) + (DIRECTORY in by), top)


def _with_trees(rows: Sequence[AnyRow], by: Sequence[str]) -> tuple[AnyRow, ...]:
    """`rows` are those of the first of `by`."""
    if DIRECTORY not in by:
        return tuple(rows)
    if by[0] != DIRECTORY:
        return tuple(replace(row, rows=_with_trees(row.rows, by[1:])) for row in rows)
    return ranked(_tree([(_parts(row.name), row) for row in rows]))


def _parts(path: str) -> list[str]:
    first, *others = path.removeprefix("/").split("/")
    return [f"/{first}" if path.startswith("/") else first, *others]


def _tree(folders: list[tuple[list[str], AnyRow]]) -> list[AnyRow]:
    """A folder that holds nothing but one other is joined with it, as in "net/src"."""
    branches: dict[str, list[tuple[list[str], AnyRow]]] = defaultdict(list)
    for parts, row in folders:
        branches[parts[0] if parts else _HERE].append((parts, row))
    rows = []
    for inside in branches.values():
        common = commonprefix([parts for parts, _ in inside])
        name = "/".join(common) or _HERE
        if len(inside) == 1:
            rows.append(replace(inside[0][1], name=name))
        else:
            below = ranked(_tree([(parts[len(common) :], row) for parts, row in inside]))
            rows.append(replace(merged(below, name), rows=below))
    return rows
