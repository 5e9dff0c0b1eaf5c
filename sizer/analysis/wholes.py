"""Say how large a function is in all, in each row that holds only a part of it.

Rows split a function among the crates that were inlined into it. A rule blames it as a whole.
"""

from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from sizer.model.results import DiffRow, Row
from sizer.model.snapshot import Kind

_Row = TypeVar("_Row", Row, DiffRow)


def with_wholes(rows: tuple[_Row, ...], by: Sequence[str]) -> tuple[_Row, ...]:
    if "symbol" not in by[1:]:
        return rows
    level = list(rows)
    for _ in range(by.index("symbol")):
        level = [inner for row in level for inner in row.rows]
    wholes: Counter[str] = Counter()
    for row in level:
        if row.kind == Kind.CODE and not row.name.startswith("["):
            wholes[row.name] += _amount(row)

    def marked(row: _Row, depth: int) -> _Row:
        if depth:
            return replace(row, rows=tuple(marked(inner, depth - 1) for inner in row.rows))
        whole = wholes.get(row.name)
        return row if whole in (None, _amount(row)) else replace(row, whole=whole)

    return tuple(marked(row, by.index("symbol")) for row in rows)


def _amount(row: Row | DiffRow) -> int:
    return row.bytes if isinstance(row, Row) else row.delta
