"""Nest the rows of `--by directory`, which a result lists side by side, as a tree."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import commonprefix

from msgspec.structs import replace

from sizer.analysis.tally import AnyRow, merged, ranked
from sizer.model.view import DIRECTORY
from sizer.render.views.rows import for_reading

_HERE = "."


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
