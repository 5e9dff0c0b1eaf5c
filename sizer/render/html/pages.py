"""The three pages. Each answers first, and then offers the rows to explore."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sizer.analysis.tally import cut
from sizer.model.image import Image
from sizer.model.results import Change, Diff, Report
from sizer.model.sizes import exact, round_size, signed
from sizer.model.verdict import Check, ImageVerdict
from sizer.render.document import (
    Bar,
    Block,
    Cell,
    Column,
    Line,
    Name,
    Paragraph,
    Table,
    Tone,
    Toned,
)
from sizer.render.html.explorer import PLACE, explorer_data
from sizer.render.html.markup import draw_blocks, draw_cell, draw_fold
from sizer.render.html.shell import whole_page
from sizer.render.views.check import check_document
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import build_label, coverage_line, packed

_SECTIONS_SHOWN = 4


def report_page(report: Report) -> str:
    reserves = (f"{name} reserves {exact(size)}" for name, size in report.reserves.items())
    length = "unknown" if report.image is None else exact(report.image)
    cards = (
        _card("Flash", exact(report.flash), _sections(report, "flash")),
        _card("RAM", exact(report.ram), _sections(report, "ram"), *reserves),
        _card("Image", length, *_packing(report.build.packing)),
    )
    build = report.build
    about = [Paragraph(build_label(build))] if build.commit or build.features else []
    main = draw_blocks(about) + _cards(cards) + PLACE * bool(report.rows)
    footer = [coverage_line(report.coverage, report.space), *_notes(report.notes)]
    return _page(build.name, main, footer, [report] * bool(report.rows))


def diff_page(diff: Diff) -> str:
    about = [Paragraph((*build_label(diff.base), " → ", *build_label(diff.head)))]
    labelled = any(side.commit or side.features for side in (diff.base, diff.head))
    main = draw_blocks(about * labelled) + _changes(diff)
    footer = [coverage_line(diff.coverage, f"head's {diff.space}"), *_notes(diff.notes)]
    return _page(f"{diff.base.name} → {diff.head.name}", main, footer, [diff] * bool(diff.rows))


def check_page(check: Check) -> str:
    document = check_document(check, 1)
    answer = draw_blocks(document.blocks[:1])
    main = f'<div class="verdict{" failed" * (not check.ok)}">{answer}</div>\n'
    if len(check.images) > 1:
        main += draw_blocks([_overview(check.images)])
    # What fails is open, but only one explorer is: each takes time to draw.
    first = min(check.images, key=lambda i: (i.ok, not (i.diff and i.diff.rows)), default=None)
    for image in check.images:
        main += _image_fold(image, image is first or not (image.ok or image.diff))
    facts = {"Base": check.base_commit, "Head": check.head_commit, "Command": check.command}
    footer = [Paragraph((f"{label}: ", Name(text))) for label, text in facts.items() if text]
    diffs = (image.diff for image in check.images if image.diff and image.diff.rows)
    return _page(document.title, main, [*footer, *_notes(check.notes)], diffs)


def _overview(images: Sequence[ImageVerdict]) -> Table:
    def line(image: ImageVerdict) -> Line:
        size, capacity, headroom = image.image, image.capacity, image.headroom
        tone: Tone = "bad" if (headroom or 0) < 0 else "plain"
        cells: tuple[Cell, ...] = (
            Name(image.name),
            _state(image),
            "" if size is None else exact(size),
            _change(image.diff.image)[0] if image.diff else "new" * image.new,
            "" if capacity is None else round_size(capacity),
            "" if headroom is None else Toned(exact(headroom), tone),
            Bar(size / capacity, tone, gauge=True) if size and capacity else "",
        )
        return Line(cells)

    numbers = (Column(title, True) for title in ("size", "change", "capacity", "headroom"))
    return Table((Column("image"), Column(""), *numbers, Column("")), tuple(map(line, images)))


def _state(image: ImageVerdict) -> Toned:
    if not image.ok:
        return Toned("not checked" if image.error else "fails", "bad")
    warned = not all(rule.ok for rule in image.rules)
    return Toned("passes with a warning", "warn") if warned else Toned("passes", "good")


def _image_fold(image: ImageVerdict, opened: bool) -> str:
    # The gate's own layout, but for its verdict and heading; the explorer stands in for its diff.
    alone = Check(ok=image.ok, images=(replace(image, diff=None),))
    inner = draw_blocks([*check_document(alone).blocks[2:], *_notes(image.notes)])
    if image.diff:
        inner += _changes(image.diff)
    elif not (image.error or image.new):
        inner += draw_blocks(
            [Paragraph((Toned("With a base, what changed is shown here.", "faint"),))]
        )
    return draw_fold((f"{image.name}: ", _state(image)), inner, opened)


def _page(title: str, main: str, footer: Sequence[Block], shown: Iterable[Report | Diff]) -> str:
    body = f"<main>\n<h1>{draw_cell(title)}</h1>\n{main}</main>\n"
    body += f"<footer>\n{draw_blocks(footer)}</footer>\n"
    return whole_page(title, body, [explorer_data(result) for result in shown])


def _changes(diff: Diff) -> str:
    reserves = (f"{name} reserve {signed(c.delta)}" for name, c in diff.reserves.items() if c.delta)
    cards = (
        _card("Flash", *_change(diff.flash), _sections(diff, "flash")),
        _card("RAM", *_change(diff.ram), _sections(diff, "ram"), *reserves),
        _card("Image", *_change(diff.image), *_packing(diff.head.packing)),
    )
    nothing = draw_blocks([Paragraph((f"Nothing in {diff.space} changed size.",))])
    return _cards(cards) + (PLACE if diff.rows else nothing)


def _cards(cards: Iterable[str]) -> str:
    return f'<dl class="cards">\n{"".join(cards)}</dl>\n'


def _card(title: str, *lines: Cell) -> str:
    drawn = "".join(f"<dd>{draw_cell(line)}</dd>" for line in lines if line)
    return f'<div class="card"><dt>{title}</dt>{drawn}</div>\n'


def _change(change: Change | None) -> tuple[Cell, ...]:
    if change is None:
        return ("unknown",)
    delta = Toned(signed(change.delta), tone_of(change.delta))
    return delta, f"{change.base:,} → {exact(change.head)}"


def _sections(result: Report | Diff, space: str) -> Cell:
    if result.space != space:
        return ""
    if isinstance(result, Diff):
        sizes = [f"{row.name} {row.delta:+,}" for row in cut(result.sections, _SECTIONS_SHOWN)]
    else:
        sizes = [f"{row.name} {row.bytes:,}" for row in cut(result.sections, _SECTIONS_SHOWN)]
    return tuple(Toned(size, "plain") for size in sizes)


def _packing(image: Image) -> tuple[Cell, ...]:
    if image.length is None:
        return (("Name the chip with ", Name("--chip")),)
    return packed(image), "" if image.step is None else f"{exact(image.step)} to the next page jump"


def _notes(notes: Iterable[str]) -> list[Block]:
    return [Paragraph((f"Note: {note}",)) for note in notes]
