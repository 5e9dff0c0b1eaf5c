"""Build HTML in which no text can become markup, and the file around it."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from html import escape
from importlib.resources import files

from sizer.analysis.inventory import TreeSymbol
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

_STYLES = ("base.css", "panel.css", "explorer.css")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)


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
    return Html(f"<{' '.join(start)}>{as_html(content).markup}</{tag}>")


def as_html(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(_text(content))
    if isinstance(content, Name):
        code = element("code", content.text)
        return link(code, data_only=content.link) if content.link else code
    if isinstance(content, Toned):
        return element("span", content.text, class_=content.tone)
    if isinstance(content, Bar):
        return _bar(content)
    return Html("".join(as_html(part).markup for part in content))


def draw_blocks(blocks: Iterable[Block]) -> Html:
    return as_html(map(_block, blocks))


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


def link(label: Content, **target: str) -> Html:
    """A click shows the target in the explorer: data_only, data_symbol or data_search."""
    return element("button", label, type="button", class_="link", **target)


def symbol_link(symbol: TreeSymbol | None, label: Content) -> Content:
    return link(label, data_symbol=str(symbol.number)) if symbol else label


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


def whole_page(title: str, body: Content) -> str:
    style, script = "".join(_source("styles", name) for name in _STYLES), _bundle("main.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{element("title", f"{title} · sizer").markup}
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{as_html(body).markup}
<script type="module">{script}</script>
</body>
</html>
"""


def _bundle(entry: str) -> str:
    """The modules as one, each after those that it imports. Their top-level names must differ."""
    sources: dict[str, str] = {}
    imports: dict[str, list[str]] = {}
    waiting = [entry]
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = _source("scripts", name)
            imports[name] = _IMPORT.findall(sources[name])
            waiting += imports[name]
    ordered = (sources[name] for name in TopologicalSorter(imports).static_order())
    return _EXPORT.sub("", _IMPORT.sub("", "".join(ordered)))


def _source(folder: str, name: str) -> str:
    return (files("sizer.render.html") / folder / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
