"""The cards at the top of a panel."""

from collections.abc import Iterator, Mapping

from sizer.analysis.diff import changed_sizes
from sizer.analysis.report import section_sizes
from sizer.analysis.survey import Survey
from sizer.analysis.tally import cut
from sizer.model.image import Image
from sizer.model.results import Change, Diff, Report
from sizer.model.sizes import exact, signed
from sizer.model.snapshot import Space
from sizer.model.stack import Stack
from sizer.render.document import Cell, Name, Toned
from sizer.render.html.markup import Html, element
from sizer.render.views.rows import tone_of
from sizer.render.views.sizes import packed
from sizer.render.views.stack import bounded

_SECTIONS_SHOWN = 3


def cards(survey: Survey) -> Html:
    summary = survey.summary
    drawn = _changes(survey, summary) if isinstance(summary, Diff) else _sizes(survey, summary)
    return element("dl", drawn, _stack(survey), class_="cards")


def change_of(change: Change | None) -> Cell:
    return "unknown" if change is None else Toned(signed(change.delta), tone_of(change.delta))


def _sizes(survey: Survey, report: Report) -> Iterator[Html]:
    reserves = (f"{name} reserves {size:,}" for name, size in report.reserves.items())
    length = "unknown" if report.image is None else exact(report.image)
    yield _card("Flash", exact(report.flash), _sections(survey, "flash"))
    yield _card("RAM", exact(report.ram), _sections(survey, "ram"), *reserves)
    yield _card("Image", length, *_packing(report.build.packing))


def _changes(survey: Survey, diff: Diff) -> Iterator[Html]:
    reserves = (f"{name} reserve {c.delta:+,}" for name, c in diff.reserves.items() if c.delta)
    yield _card("Flash", *_change(diff.flash), _sections(survey, "flash"))
    yield _card("RAM", *_change(diff.ram), _sections(survey, "ram"), *reserves)
    yield _card("Image", *_change(diff.image), *_packing(diff.head.packing))


def _stack(survey: Survey) -> Html | str:
    head, base = survey.stack, survey.base_stack
    if not isinstance(head, Stack):
        return ""
    depth, room = bounded(head.depth, head.complete), head.available
    verdict: Cell = "" if room is None else f"of {exact(room)} available"
    if room is not None and head.depth > room:
        verdict = Toned(f"{exact(head.depth - room)} more than there is", "bad")
    doubt = "" if head.complete else "the deepest path that is known"
    if isinstance(base, Stack):
        return _card("Stack", *_change(Change.between(base.depth, head.depth)), verdict, doubt)
    return _card("Stack", depth, verdict, doubt)


def _card(title: str, *lines: Cell) -> Html:
    figures = (element("dd", line) for line in lines if line)
    return element("div", element("dt", title), figures, class_="card")


def _change(change: Change | None) -> tuple[Cell, ...]:
    if change is None:
        return (change_of(change),)
    if not change.delta:
        return "no change", exact(change.head)
    return change_of(change), f"{change.base:,} → {exact(change.head)}"


def _sections(survey: Survey, space: Space) -> Cell:
    """The largest sections, or the largest changes in them."""
    before: Mapping[str, int] = section_sizes(survey.base, space) if survey.base else {}
    rows = cut(changed_sizes(before, section_sizes(survey.head, space)), _SECTIONS_SHOWN)
    sign = "+" if survey.base else ""
    return tuple(
        Toned(f"{'others' if r.more else r.name} {r.delta:{sign},}", "plain") for r in rows
    )


def _packing(image: Image) -> tuple[Cell, ...]:
    if image.length is None:
        return (("Name the chip with ", Name("--chip")),)
    return packed(image), "" if image.step is None else f"{exact(image.step)} to the next page jump"
