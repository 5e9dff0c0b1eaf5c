"""Build HTML in which no text can become markup."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from sizer.model.text import printable
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Column,
    Fold,
    Heading,
    Name,
    Table,
    Toned,
)


@dataclass(frozen=True)
class Html:
    """Markup that `element` made. Anything else is text."""

    markup: str


Content = Html | Cell | Iterable["Content"]
NOTHING = Html("")


def element(tag: str, *content: Content, **attributes: str | bool) -> Html:
    """`class_` and `data_tab` are the attributes class and data-tab. A false one is left out."""
    start = [tag]
    for key, value in attributes.items():
        name = key.rstrip("_").replace("_", "-")
        if value:
            start.append(name if value is True else f'{name}="{_text(value)}"')
    return Html(f"<{' '.join(start)}>{joined(content).markup}</{tag}>")


def joined(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(_text(content))
    if isinstance(content, Name):
        return element("code", content.text)
    if isinstance(content, Toned):
        return element("span", content.text, class_=content.tone)
    if isinstance(content, Bar):
        return _bar(content)
    return Html("".join(joined(part).markup for part in content))


def draw_blocks(blocks: Iterable[Block]) -> Html:
    return joined(map(_block, blocks))


def fold(summary: Content, *content: Content, **attributes: str | bool) -> Html:
    return element("details", element("summary", summary), *content, **attributes)


def table(
    columns: Sequence[Column], rows: Iterable[Sequence[Content]], titled: bool = True
) -> Html:
    """Each cell names its column, for a narrow window in which the titles have no room."""

    def line(tag: str, cells: Iterable[Content]) -> Html:
        drawn = (
            element(
                tag,
                cell,
                class_=column.numeric and "numeric",
                data_title=titled and column.numeric and column.title,
            )
            for column, cell in zip(columns, cells, strict=True)
        )
        return element("tr", drawn)

    head = element("thead", line("th", (column.title for column in columns))) if titled else NOTHING
    return element("table", head, element("tbody", (line("td", row) for row in rows)))


def symbol_link(name: str, label: Content) -> Html:
    """A click finds the function or variable in the explorer."""
    return element("button", label, type="button", class_="link", data_symbol=name)


def _text(text: str) -> str:
    return escape(printable(text)).replace("##[", "#&num;[")  # or a CI log would obey it


def _bar(bar: Bar) -> Html:
    """As SVG, since the page's policy forbids the style attribute that a width would need."""
    share = min(max(bar.share, 0.0), 1.0)
    classes = f"bar {bar.tone} gauge" if bar.gauge else f"bar {bar.tone}"
    fill = element("rect", width=f"{share:.1%}", height="100%")
    return element("svg", fill, class_=classes, role="img", aria_label=f"{share:.0%}")


def _block(block: Block) -> Html:
    if isinstance(block, Heading):
        return element("h3", block.text)
    if isinstance(block, Table):
        rows = (
            ((Html("&emsp;" * line.depth), line.cells[0]), *line.cells[1:]) for line in block.lines
        )
        return table(block.columns, rows, block.titled)
    if isinstance(block, Fold):
        return fold(block.summary, draw_blocks(block.blocks))
    return element("p", block.parts, class_=("", "entry", "entry inner")[min(block.depth, 2)])
