"""The pages of a report, a diff and a check. Each answers first, and then offers the rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sizer.analysis.survey import Survey
from sizer.model.results import BuildInfo, Diff
from sizer.model.sizes import exact, round_size
from sizer.model.text import counted
from sizer.model.verdict import Check, ImageVerdict
from sizer.render.document import Bar, Block, Column, Name, Paragraph, Tone, Toned, joined
from sizer.render.html.cards import change_of
from sizer.render.html.markup import Content, Html, draw_blocks, element, fold, table, whole_page
from sizer.render.html.panel import panel_content
from sizer.render.views.check import check_document
from sizer.render.views.sizes import build_label, coverage_line


def survey_page(survey: Survey, top: int | None) -> str:
    summary = survey.summary
    if isinstance(summary, Diff):
        builds, subject = [summary.base, summary.head], f"head's {summary.space}"
    else:
        builds, subject = [summary.build], summary.space
    main = (_labels(builds), element("div", panel_content(survey, top), class_="panel"))
    footer = [coverage_line(summary.coverage, subject), *note_blocks(summary.notes)]
    return page(" → ".join(build.name for build in builds), main, footer)


def page(title: str, main: Content, footer: Iterable[Block]) -> str:
    body = (element("main", element("h1", title), main), element("footer", draw_blocks(footer)))
    return whole_page(title, body)


def note_blocks(notes: Iterable[str]) -> list[Block]:
    return [Paragraph((f"Note: {note}",)) for note in notes]


def _labels(builds: list[BuildInfo]) -> Content:
    """The title has the names, so this is only for commits and features."""
    if not any(build.commit or build.features for build in builds):
        return ""
    return element("p", joined(map(build_label, builds), " → "))


def gate_page(check: Check, surveys: Mapping[str, Survey], top: int | None) -> str:
    """`surveys` lacks the images that could not be measured, or that have no ELF file."""
    document = check_document(check, 1)
    classes = "verdict" if check.ok else "verdict failed"
    main = (
        element("div", draw_blocks(document.blocks[:1]), class_=classes),
        _overview(check.images) if len(check.images) > 1 else "",
        _folds(check.images, surveys, top),
    )
    facts = {"Base": check.base_commit, "Head": check.head_commit, "Command": check.command}
    footer = [Paragraph((f"{label}: ", Name(text))) for label, text in facts.items() if text]
    return page(document.title, main, [*footer, *note_blocks(check.notes)])


def _anchor(number: int) -> str:
    return f"image-{number + 1}"


def _overview(images: Sequence[ImageVerdict]) -> Html:
    has_base = any(image.diff or image.new for image in images)
    changes = ("flash change", "RAM change", "image change") if has_base else ()
    numbers = (Column(title, True) for title in (*changes, "size", "capacity", "headroom"))
    rows = (
        (
            element("a", Name(image.name), href=f"#{_anchor(number)}"),
            _state(image),
            *(_changes(image) if has_base else ()),
            *_room(image),
        )
        for number, image in enumerate(images)
    )
    return table((Column("image"), Column(""), *numbers, Column("")), rows)


def _changes(image: ImageVerdict) -> tuple[Content, ...]:
    if diff := image.diff:
        return change_of(diff.flash), change_of(diff.ram), change_of(diff.image)
    return "", "", "new" if image.new else ""


def _room(image: ImageVerdict) -> tuple[Content, ...]:
    size, capacity, headroom = image.image, image.capacity, image.headroom
    tone: Tone = "bad" if (headroom or 0) < 0 else "plain"
    return (
        "" if size is None else exact(size),
        "" if capacity is None else round_size(capacity),
        "" if headroom is None else Toned(exact(headroom), tone),
        Bar(size / capacity, tone, gauge=True) if size and capacity else "",
    )


def _state(image: ImageVerdict) -> Toned:
    if not image.ok:
        return Toned("not checked" if image.error else "fails", "bad")
    warned = not all(rule.ok for rule in image.rules)
    return Toned("passes with a warning", "warn") if warned else Toned("passes", "good")


def _folds(
    images: Sequence[ImageVerdict], surveys: Mapping[str, Survey], top: int | None
) -> Iterator[Html]:
    """All that fail are open. If none does, the first that changed is."""
    first = min(images, key=lambda i: (i.ok, not (i.diff and i.diff.rows)), default=None)
    for number, image in enumerate(images):
        survey = surveys.get(image.name)
        yield fold(
            (f"{image.name}: ", _state(image)),
            _rules(image),
            panel_content(survey, top) if survey else "",
            class_="panel",
            id=_anchor(number),
            open=image is first or not image.ok,
            data_prefix=f"{image.name}." if len(images) > 1 else "",
        )


def _rules(image: ImageVerdict) -> Html:
    """The gate's own layout, less its verdict and heading, and less what the panel shows."""
    alone = Check(ok=image.ok, images=(replace(image, diff=None, regions=(), savings=()),))
    count = len(image.notes)
    summary = counted(count, "note")
    notes = fold(summary, draw_blocks(note_blocks(image.notes)), class_="notes") if count else ""
    return element("div", draw_blocks(check_document(alone).blocks[2:]), notes, class_="rules")
