"""Draw the blocks of a document as HTML, in which nothing can become markup."""

from collections.abc import Iterable
from html import escape

from sizer.model.text import printable
from sizer.render.document import Bar, Block, Cell, Fold, Heading, Name, Table, Toned, parts_of


def draw_blocks(blocks: Iterable[Block]) -> str:
    return "".join(f"{_block(block)}\n" for block in blocks)


def draw_cell(cell: Cell) -> str:
    drawn = []
    for part in parts_of(cell):
        if isinstance(part, Name):
            drawn.append(f"<code>{_text(part.text)}</code>")
        elif isinstance(part, Toned):
            drawn.append(f'<span class="{part.tone}">{_text(part.text)}</span>')
        else:
            drawn.append(_bar(part) if isinstance(part, Bar) else _text(part))
    return "".join(drawn)


def draw_fold(summary: Cell, inner_html: str, opened: bool = False) -> str:
    start = "<details open>" if opened else "<details>"
    return f"{start}<summary>{draw_cell(summary)}</summary>\n{inner_html}</details>"


def _text(text: str) -> str:
    return escape(printable(text)).replace("##[", "#&num;[")  # or a CI log would obey it


def _bar(bar: Bar) -> str:
    """As SVG, since the page's policy forbids the style attribute that a width would need."""
    share = min(max(bar.share, 0.0), 1.0)
    return (
        f'<svg class="bar {bar.tone}{" gauge" * bar.gauge}" role="img" aria-label="{share:.0%}">'
        f'<rect width="{share:.1%}" height="100%"/></svg>'
    )


def _block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h3>{_text(block.text)}</h3>"
    if isinstance(block, Table):
        return _table(block)
    if isinstance(block, Fold):
        return draw_fold(block.summary, draw_blocks(block.blocks))
    start = ("<p>", '<p class="entry">', '<p class="entry inner">')[min(block.depth, 2)]
    return f"{start}{draw_cell(block.parts)}</p>"


def _table(table: Table) -> str:
    classes = [' class="numeric"' * column.numeric for column in table.columns]

    def row(tag: str, cells: Iterable[Cell], depth: int = 0) -> str:
        first, *others = map(draw_cell, cells)
        drawn = zip(classes, ("&emsp;" * depth + first, *others), strict=True)
        return "<tr>" + "".join(f"<{tag}{kind}>{cell}</{tag}>" for kind, cell in drawn) + "</tr>\n"

    head = row("th", (column.title for column in table.columns)) if table.titled else ""
    body = "".join(row("td", line.cells, line.depth) for line in table.lines)
    return f'<div class="wide"><table>\n{head}{body}</table></div>'
