"""Draw a document as Markdown for GitHub or GitLab, in which nothing can become markup.

Escapes do not stop a forge from linking @names, #numbers and URLs, but code spans do. So a word
of prose that is not plainly harmless is set as code too.
"""

import re
from collections.abc import Iterable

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
    printable,
    shortened,
)

_LONGEST_NAME_IN_TABLE = 120
_HARMLESS = re.compile(r"""[("]?(?:[^\W_]|[-+,.%='’→…×·✅❌⚠️])*[)"]?[,.:;?]?""")
# Bare host names, commit hashes and ticket numbers are linked too.
_LINKED = re.compile(r"www\.|(?=\d*[a-f])[0-9a-f]{7}|[a-z]-\d|\d{7}", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"(?:[-+=]|\d+[.)])(?![^-= ])")


def draw_markdown(document: Document) -> str:
    return _blocks(document.blocks) + "\n"


def _blocks(blocks: Iterable[Block]) -> str:
    drawn, in_list = [], False
    for block in blocks:
        is_entry = isinstance(block, Paragraph) and block.depth > 0
        drawn += ["\n" if in_list and is_entry else "\n\n", _block(block, in_list)]
        in_list = is_entry
    return "".join(drawn[1:])


def _block(block: Block, in_list: bool) -> str:
    if isinstance(block, Heading):
        return f"#### {_prose(block.text)}"
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Fold):
        # Markdown is not read inside <summary>, unless an empty line ends the HTML before it.
        parts = ("<details><summary>", _line(block.summary), "</summary>", _blocks(block.blocks))
        return "\n\n".join((*parts, "</details>"))
    bullet = "  " * min(block.depth - 1, in_list) + "- " if block.depth else ""
    return bullet + _line(block.parts)


def _line(parts: Iterable[Part]) -> str:
    text = _inline(parts).strip()
    start = _STARTS_A_BLOCK.match(text)
    return f"{text[: start.end() - 1]}\\{text[start.end() - 1 :]}" if start else text


def _table(table: Table) -> str:
    used = [
        n
        for n in range(len(table.columns))
        if any(line.cells[n] not in ("", ()) for line in table.lines)
    ] or [0]
    rows = [
        [_prose(table.columns[n].title) for n in used],
        ["--:" if table.columns[n].numeric else ":--" for n in used],
    ]
    for line in table.lines:
        cells = [_cell(line.cells[n]) for n in used]
        rows.append(["&emsp;" * line.depth + cells[0], *cells[1:]])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    return _inline(
        Name(shortened(part.text, _LONGEST_NAME_IN_TABLE)) if isinstance(part, Name) else part
        for part in parts_of(cell)
    ).strip()


def _inline(parts: Iterable[Part]) -> str:
    text = ""
    for part in parts:
        drawn = _part(part)
        # Two code spans that touch would read as one with a longer fence.
        text += f" {drawn}" if text.endswith("`") and drawn.startswith("`") else drawn
    return text


def _part(part: Part) -> str:
    if isinstance(part, Name):
        return _code(printable(part.text))
    if isinstance(part, Bar):
        return _code(draw_bar(part))
    if isinstance(part, Toned):
        text = _prose(part.text)
        emphatic = part.tone in ("strong", "bad") and text.strip()
        return text.replace(text.strip(), f"**{text.strip()}**") if emphatic else text
    return _prose(part)


def _prose(text: str) -> str:
    return " ".join(
        word if _HARMLESS.fullmatch(word) and not _LINKED.search(word) else _code(word)
        for word in printable(text).split(" ")
    )


def _code(text: str) -> str:
    if not text.strip():
        return text
    if re.search(r"[`|]|##\[|<!--", text):
        # A pipe ends a table cell even in a code span, and forges differ on how to escape it.
        return "<code>" + re.sub(r"[!-/:-@\[-`{-~]", lambda c: f"&#{ord(c[0])};", text) + "</code>"
    return f"`{text}`"
