"""Draw a document for a terminal or a log."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from sizer.model.text import printable
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Document,
    Fold,
    Heading,
    Name,
    Paragraph,
    Part,
    Table,
    Tone,
    Toned,
    draw_bar,
    parts_of,
    shortened,
)

WIDTH = 100
_MIN_NAME_LENGTH = 24

Run = tuple[str, Tone]


def draw_text(document: Document, width: int = WIDTH) -> str:
    return "".join("".join(text for text, _ in line) + "\n" for line in draw_runs(document, width))


def draw_runs(document: Document, width: int) -> list[list[Run]]:
    """Lines of text with their tones, for a terminal to colour."""
    lines = [_inert(line) for line in _blocks(document.blocks, width)]
    return lines[1:] if lines and not lines[0] else lines


def log_safe(text: str) -> str:
    """A CI runner takes a line that starts with "::", or holds "##[", as a command."""
    text = text.replace("##[", "##\\[")
    return text.replace("::", "\\::", 1) if text.lstrip().startswith("::") else text


def _inert(line: list[Run]) -> list[Run]:
    while line and not line[-1][0].strip():
        line = line[:-1]
    whole = "".join(text for text, _ in line)
    return line if log_safe(whole) == whole else [(log_safe(whole), "plain")]


def _blocks(blocks: Iterable[Block], width: int) -> Iterator[list[Run]]:
    follows_title = False
    for block in blocks:
        if not (follows_title or (isinstance(block, Paragraph) and block.tight)):
            yield []
        follows_title = isinstance(block, Heading)
        if isinstance(block, Heading):
            yield [(printable(block.text), "strong")]
        elif isinstance(block, Paragraph):
            yield from _wrapped(block, width)
        elif isinstance(block, Table):
            yield from _table(block, width)
        elif isinstance(block, Fold):
            yield from _wrapped(Paragraph(block.summary), width)
            yield from list(_blocks(block.blocks, width))[1:]


def _run(part: Part) -> Run:
    if isinstance(part, Bar):
        return draw_bar(part), part.tone
    if isinstance(part, Toned):
        return printable(part.text), part.tone
    return printable(part.text if isinstance(part, Name) else part), "plain"


def _wrapped(paragraph: Paragraph, width: int) -> Iterator[list[Run]]:
    """Break between words, but never inside a name: it may be copied into a command."""
    indent = "  " * paragraph.depth
    line: list[Run] = [(indent, "plain")]
    used = len(indent)
    for part in paragraph.parts:
        text, tone = _run(part)
        words = [text] if isinstance(part, Name) else text.replace(" ", "\0 ").split("\0")
        for word in words:
            can_break = word.startswith(" ") or line[-1][0].endswith(" ")
            if used + len(word) > width and can_break and used > len(indent) + 2:
                yield line
                line, used, word = [(indent + "  ", "plain")], len(indent) + 2, word.lstrip(" ")
            line.append((word, tone))
            used += len(word)
    yield line


def _table(table: Table, width: int) -> Iterator[list[Run]]:
    rows: list[list[Cell]] = [
        [("  " * line.depth, *parts_of(line.cells[0])), *line.cells[1:]] for line in table.lines
    ]
    if table.titled:
        rows.insert(0, [Toned(column.title, "faint") for column in table.columns])
    widths = _widths(rows, len(table.columns), width)
    for row in rows:
        last = max((n for n, cell in enumerate(row) if _length(cell) and widths[n]), default=0)
        sizes = widths[: last + 1]
        if not table.columns[last].numeric:  # it may run on into the empty cells after it
            sizes[last] += sum(width + 2 for width in widths[last + 1 :] if width)
        for cells in zip_longest(*map(_folded, row, sizes), fillvalue=()):
            line: list[Run] = []
            for cell, column, size in zip(cells, table.columns, sizes, strict=False):
                if size:
                    runs = _fitted(cell, size)
                    gap: Run = (" " * (size - sum(len(text) for text, _ in runs)), "plain")
                    line += [gap, *runs] if column.numeric else [*runs, gap]
                    line.append(("  ", "plain"))
            yield line


def _widths(rows: Sequence[Sequence[Cell]], count: int, width: int) -> list[int]:
    """A table that is too wide has its names shortened, then its cells folded, then no bars."""
    columns = [[row[n] for row in rows] for n in range(count)]
    widths = [max(map(_length, cells), default=0) for cells in columns]
    for least_of in (_least_length, _least_folded, _least_without_bar):
        for n in sorted(range(count), key=lambda n: -widths[n]):
            if (excess := sum(size + 2 for size in widths if size) - 2 - width) > 0:
                least = max(map(least_of, columns[n]), default=0)
                least = max(least, _MIN_NAME_LENGTH) if least else 0
                widths[n] = min(widths[n], max(widths[n] - excess, least)) if least else 0
    return widths


def _least_folded(cell: Cell) -> int:
    return max(map(_least_length, _folded(cell, 0)))


def _least_without_bar(cell: Cell) -> int:
    return 0 if isinstance(cell, Bar) else _least_folded(cell)


def _folded(cell: Cell, size: int) -> list[Cell]:
    """The lines of a cell whose names do not fit side by side. Each but the last ends with one."""
    if _length(cell) <= size:
        return [cell]
    pieces: list[tuple[Part, ...]] = [()]
    for part in parts_of(cell):
        pieces[-1] += (part,)
        if isinstance(part, Name):
            pieces.append(())
    lines = pieces[:1]
    for piece in pieces[1:]:
        if not _length(piece) or _least_length(lines[-1] + piece) <= size:
            lines[-1] += piece
        else:
            lines.append((" ", *piece))
    return list(lines)


def _length(cell: Cell) -> int:
    return sum(len(_run(part)[0]) for part in parts_of(cell))


def _least_length(cell: Cell) -> int:
    return sum(len(text) for text, _ in _fitted(cell, 0))


def _fitted(cell: Cell, size: int) -> list[Run]:
    """The names share what room there is, as far as each can still be read."""
    parts = parts_of(cell)
    runs = [_run(part) for part in parts]
    names = [n for n, part in enumerate(parts) if isinstance(part, Name)]
    excess = _length(cell) - size
    if excess > 0 and names:
        room = sum(len(runs[n][0]) for n in names) - excess
        least = {n: len(shortened(runs[n][0], 0)) for n in names}
        for n in sorted(names, key=lambda n: len(runs[n][0])):
            share = room // len(least)
            del least[n]
            runs[n] = shortened(runs[n][0], min(share, room - sum(least.values()))), "plain"
            room -= len(runs[n][0])
    return runs
