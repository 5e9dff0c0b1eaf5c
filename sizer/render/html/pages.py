"""The pages of a report and of a diff. Each answers first, and then offers the rows to explore."""

from collections.abc import Iterable

from sizer.analysis.survey import Survey
from sizer.model.results import Build, Diff
from sizer.render.document import Block, Paragraph, Part
from sizer.render.html.markup import Content, draw_blocks, element
from sizer.render.html.panel import panel_content
from sizer.render.html.shell import whole_page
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


def _labels(builds: list[Build]) -> Content:
    """The title has the names, so this is only for commits and features."""
    if not any(build.commit or build.features for build in builds):
        return ""
    parts: list[Part] = [part for build in builds for part in (" → ", *build_label(build))]
    return element("p", parts[1:])
