"""Draw a document as Markdown for GitHub or GitLab, in which nothing can become markup.

Escapes do not stop a forge from linking @names, #numbers and URLs, but code spans do. So a word
of prose that is not plainly harmless is set as code too.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from typing import Literal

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
    Toned,
    draw_bar,
    parts_of,
    shortened,
)

Face = Literal["plain", "bold", "code"]

_MAX_NAME_LENGTH_IN_TABLE = 120
_MAX_BACKTICKS = 16  # parsers give up on long fences
_OPENERS, _CLOSERS = '("', ')",.:;?!'
_HARMLESS = re.compile(r"(?:[^\W_]|[-+,.='’→…×·✅❌⚠️])*(?:(?<=\d)%)?")
# Bare host names, commit hashes and ticket numbers are linked too.
_LINKED = re.compile(r"www\.|\b[0-9a-f]{7,}\b|[a-z]\d*-\d", re.IGNORECASE | re.ASCII)
_STARTS_A_BLOCK = re.compile(r"(?:[-+=]|\d+[.)])(?![^-+= ])|[:;]")
# Read from the raw text, code or not: a runner's command, a marker, and a pipe that may be escaped.
_SEAM = re.compile(r"(?<=##)(?=\[)|(?<=<!)(?=--)|(?<=\\)(?=\|)")
_INVISIBLE = "&#8203;"


def draw_markdown(document: Document) -> str:
    return _blocks(document.blocks) + "\n"


def _blocks(blocks: Iterable[Block]) -> str:
    drawn: list[str] = []
    open_lists = 0
    for block in blocks:
        depth = min(block.depth, open_lists + 1) if isinstance(block, Paragraph) else 0
        if text := _block(block):
            bullet = "  " * (depth - 1) + "- " if depth else ""
            drawn += ["\n" if open_lists and depth else "\n\n", bullet + text]
            open_lists = depth
    return "".join(drawn[1:])


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"#### {_inline([block.text])}"
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Fold):
        opening = f"<details><summary>{_html(block.summary)}</summary>"
        return f"{opening}\n\n{_blocks(block.blocks)}\n\n</details>"
    text = _inline(block.parts)
    start = _STARTS_A_BLOCK.match(text)
    return f"{text[: start.end() - 1]}\\{text[start.end() - 1 :]}" if start else text


def _table(table: Table) -> str:
    used = [
        n
        for n in range(len(table.columns))
        if any(line.cells[n] not in ("", ()) for line in table.lines)
    ] or [0]
    rows = [
        [_cell(table.columns[n].title) for n in used],
        ["--:" if table.columns[n].numeric else ":--" for n in used],
    ]
    for line in table.lines:
        cells = [_cell(line.cells[n]) for n in used]
        rows.append(["&emsp;" * line.depth + cells[0], *cells[1:]])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = _inline(
        Name(shortened(part.text, _MAX_NAME_LENGTH_IN_TABLE)) if isinstance(part, Name) else part
        for part in parts_of(cell)
    )
    return text.replace("|", "\\|")  # a pipe ends a cell even in a code span


def _inline(parts: Iterable[Part]) -> str:
    pieces = [
        (face, "".join(_span(word) if is_code else word for word, is_code in _words(face, text)))
        for face, text in _runs(parts)
    ]
    drawn = ""
    for n, (face, piece) in enumerate(pieces):
        if face == "bold":
            piece = _bold(piece, drawn[-1:], pieces[n + 1][1][0] if n + 1 < len(pieces) else "")
        # Two code spans that touch would read as one with a longer fence.
        drawn += _INVISIBLE + piece if drawn.endswith("`") and piece.startswith("`") else piece
    return drawn.strip()


def _bold(text: str, before: str, after: str) -> str:
    """Asterisks are sure to pair up only between spaces."""
    core = text.strip()
    left, _, right = text.partition(core)
    spaced = (before + left)[-1:] in ("", " ") and (right + after)[:1] in ("", " ")
    return f"{left}**{core}**{right}" if spaced else f"{left}<b>{core}</b>{right}"


def _span(text: str) -> str:
    if "`" * (_MAX_BACKTICKS + 1) in text:
        text = text.replace("`", "\\x60")
    return _INVISIBLE.join(map(_fenced, _SEAM.split(text)))


def _fenced(text: str) -> str:
    taken = set(map(len, re.findall("`+", text)))
    fence = "`" * next(length for length in count(1) if length not in taken)
    # A parser takes one space off both ends, if both have one.
    padded = text[0] == "`" or text[-1] == "`" or text[0] == text[-1] == " "
    return f"{fence} {text} {fence}" if padded else f"{fence}{text}{fence}"


def _html(parts: Iterable[Part]) -> str:
    """Markdown is not read inside <summary>."""
    drawn = ""
    for face, text in _runs(parts):
        piece = "".join(
            f"<code>{_entities(word)}</code>" if is_code else word
            for word, is_code in _words(face, text)
        )
        drawn += f"<b>{piece}</b>" if face == "bold" else piece
    return drawn.strip()


def _entities(text: str) -> str:
    return re.sub(r"[&<>`@#$*\\]", lambda found: f"&#{ord(found[0])};", text)


def _runs(parts: Iterable[Part]) -> list[tuple[Face, str]]:
    """Neighbours are joined, since two harmless halves can make a link."""
    runs = (run for run in map(_run, parts) if run[1])
    return [
        (face, "".join(text for _, text in group))
        for face, group in groupby(runs, key=lambda run: run[0])
    ]


def _run(part: Part) -> tuple[Face, str]:
    if isinstance(part, Bar):
        return "code", draw_bar(part)
    text = printable(part if isinstance(part, str) else part.text)
    if text.strip() and isinstance(part, Name):
        return "code", text
    bold = text.strip() and isinstance(part, Toned) and part.tone in ("strong", "bad")
    return "bold" if bold else "plain", text


def _words(face: Face, text: str) -> Iterator[tuple[str, bool]]:
    """The pieces of a run, and whether each must be set as code."""
    if face == "code":
        yield text, True
        return
    for word in re.split("( +)", text):
        core = word.lstrip(_OPENERS).rstrip(_CLOSERS)
        if word.isspace() or (_HARMLESS.fullmatch(core) and not _LINKED.search(word)):
            yield word, False
        elif "(" in core or '"' in core:
            yield word, True  # the closer belongs to it
        else:
            left, _, right = word.partition(core)
            yield from ((left, False), (core, True), (right, False))
