"""A result laid out for reading, before any format is chosen.

Every string in a document is plain text. Each format escapes all of them, so a builder never
writes markup and nothing from a user's file can become markup.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from sizer.model.labels import label_of
from sizer.model.labels.shortening import shortened as shortened

Tone = Literal["plain", "good", "bad", "warn", "faint", "strong"]


class Name(Struct, frozen=True):
    """A symbol, crate, file or command: set in a code face, and shortened to fit a table."""

    text: str
    link: str = ""  # the row of the account whose bytes a click shows, in a page


class Toned(Struct, frozen=True):
    text: str
    tone: Tone


class Bar(Struct, frozen=True):
    """A share from 0 to 1. A gauge also draws the part that is empty."""

    share: float
    tone: Tone = "plain"
    gauge: bool = False
    width: int = 20


Part = str | Name | Toned | Bar
Cell = Part | tuple[Part, ...]


class Paragraph(Struct, frozen=True):
    parts: tuple[Part, ...]
    depth: int = 0  # above 0, an entry of a list
    tight: bool = False  # in text, no empty line before it


class Heading(Struct, frozen=True):
    text: str


class Column(Struct, frozen=True):
    title: str
    numeric: bool = False


class Line(Struct, frozen=True):
    cells: tuple[Cell, ...]
    depth: int = 0  # nesting, drawn in the first cell


class Table(Struct, frozen=True):
    columns: tuple[Column, ...]
    lines: tuple[Line, ...]
    titled: bool = True  # in text, whether the column titles are printed


class Fold(Struct, frozen=True):
    """Detail that Markdown and HTML hide until it is opened, and that text prints in full."""

    summary: tuple[Part, ...]
    blocks: tuple["Block", ...]


Block = Paragraph | Heading | Table | Fold
Records = list[tuple[str | int | None, ...]]


class Document(Struct, frozen=True):
    title: str  # of an HTML page
    blocks: tuple[Block, ...]


def parts_of(cell: Cell) -> tuple[Part, ...]:
    return cell if isinstance(cell, tuple) else (cell,)


def joined(groups: Iterable[Sequence[Part]], between: str = ", ") -> list[Part]:
    """The parts of all groups, with `between` between each two groups."""
    return [part for group in groups for part in (between, *group)][1:]


def draw_bar(bar: Bar) -> str:
    share = min(max(bar.share, 0.0), 1.0)
    if bar.gauge:
        # Only an image that is full gets a full bar.
        filled = bar.width if share == 1 else min(round(share * bar.width), bar.width - 1)
        return "█" * filled + "░" * (bar.width - filled)
    whole, eighths = divmod(max(round(share * bar.width * 8), share > 0), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def symbol(name: str, label: str | None = None, length: int | None = None) -> Name:
    """A function or variable, as a person reads it. `label` is that of a result, if it has one."""
    text = label or label_of(name)
    return Name(shortened(text, length) if length else text)
