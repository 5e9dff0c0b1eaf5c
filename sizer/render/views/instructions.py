"""Lay out a function's instructions in two builds, side by side."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import PurePosixPath

from sizer.model.labels import label_of
from sizer.model.results import CodeDiff, CodeLine, FunctionDiff, ShownInstruction
from sizer.model.sizes import signed
from sizer.render.document import (
    Block,
    Cell,
    Column,
    Document,
    Line,
    Name,
    Paragraph,
    Records,
    Table,
    Toned,
    shortened,
    symbol,
)
from sizer.render.views.rows import tone_of

_FUNCTIONS = 3
_SHOWN_WHOLE = 40  # lines; a longer function is cut down to its changes
_CONTEXT = 3
_LONGEST_NAME, _LONGEST_TEXT, _LONGEST_FILE = 70, 33, 14
_MARKS = {
    "same": Toned("", "plain"),
    "changed": Toned("~", "warn"),
    "added": Toned("+", "bad"),
    "removed": Toned("-", "good"),
}
_COLUMNS = (
    Column(""),
    Column("", numeric=True),
    Column("base"),
    Column("", numeric=True),
    Column("head"),
    Column("line"),
)


def code_document(diff: CodeDiff, top: int | None) -> Document:
    """`top` is the number of functions. With 0, all are shown, and nothing is cut from them."""
    differing = sum(function.differs for function in diff.functions)
    limit = min(differing or 1, _FUNCTIONS) if top is None else top or len(diff.functions)
    blocks: list[Block] = []
    for function in diff.functions[:limit]:
        lines = _lines(function.lines, whole=top == 0 or len(function.lines) <= _SHOWN_WHOLE)
        blocks += (_headline(function), Table(_COLUMNS, tuple(lines)))
    if rest := diff.functions[limit:]:
        others = sum(function.differs for function in rest)
        more = f"… {len(rest):,} more of that name, of which {others:,} changed. --top 0 shows all."
        blocks.append(Paragraph((Toned(more, "faint"),)))
    return Document("Instructions", tuple(blocks))


def _headline(function: FunctionDiff) -> Paragraph:
    size = function.bytes
    counts = Counter(line.change for line in function.lines if line.change != "same")
    edits = ", ".join(f"{count:,} {change}" for change, count in sorted(counts.items()))
    return Paragraph(
        (
            symbol(function.name, length=_LONGEST_NAME),
            f"  {size.base:,} → {size.head:,}  ",
            Toned(signed(size.delta), tone_of(size.delta)),
            f"  {edits or 'the same instructions'}",
        )
    )


def _lines(lines: Sequence[CodeLine], whole: bool) -> Iterator[Line]:
    changed = [number for number, line in enumerate(lines) if line.change != "same"]
    near = {number + by for number in changed for by in range(-_CONTEXT, _CONTEXT + 1)}
    near = near or set(range(_SHOWN_WHOLE))
    for is_shown, run in groupby(range(len(lines)), lambda number: whole or number in near):
        numbers = list(run)
        if not is_shown:
            yield Line(("", "", Toned(f"… {len(numbers):,} the same", "faint"), "", "", ""))
            continue
        last = None
        for line in (lines[number] for number in numbers):
            at = next((each.at for each in (line.head, line.base) if each), None)
            place = Toned(_short_place(at), "faint") if at and at != last else ""
            last = at or last
            yield Line((_MARKS[line.change], *_cells(line.base), *_cells(line.head), place))


def _cells(instruction: ShownInstruction | None) -> tuple[Cell, Cell]:
    if instruction is None:
        return "", ""
    text, target = instruction.text, instruction.target
    if target:
        room = max(_LONGEST_TEXT - (len(text) - len(target)), 8)
        text = text.replace(target, shortened(label_of(target), room))
    return Toned(f"{instruction.offset:x}", "faint"), Name(text)


def _short_place(at: str) -> str:
    path, _, number = at.rpartition(":")
    return f"{shortened(PurePosixPath(path).name, _LONGEST_FILE)}:{number}"


def code_records(diff: CodeDiff) -> Records:
    def cells(each: ShownInstruction | None) -> tuple[str | int | None, ...]:
        return (each.offset, each.text, each.at) if each else (None, None, None)

    header = ("function", "change", "base_offset", "base", "base_line")
    return [
        (*header, "head_offset", "head", "head_line"),
        *(
            (function.name, line.change, *cells(line.base), *cells(line.head))
            for function in diff.functions
            for line in function.lines
        ),
    ]
