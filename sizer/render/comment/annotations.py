"""Failures and warnings as the workflow commands of GitHub Actions."""

from collections.abc import Iterator

from sizer.model.review import Review
from sizer.render.comment.findings import failures, warnings
from sizer.render.comment.parts import sentence
from sizer.render.comment.table import page_warning
from sizer.render.formats.text import log_safe

MAX_ANNOTATIONS = 10  # GitHub shows no more from one step

_IN_MESSAGE = str.maketrans({"%": "%25"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def draw_annotations(review: Review) -> list[str]:
    found = list(_annotations(review))
    if len(found) > MAX_ANNOTATIONS:
        rest = found[MAX_ANNOTATIONS - 1 :]
        found[MAX_ANNOTATIONS - 1 :] = [(rest[0][0], "sizer", f"{len(rest):,} more in the summary")]
    return [
        f"::{level} title={_line(title).translate(_IN_PROPERTY)}::"
        + _line(message).translate(_IN_MESSAGE)
        for level, title, message in found
    ]


def _line(text: str) -> str:
    return log_safe(sentence(text))


def _annotations(review: Review) -> Iterator[tuple[str, str, str]]:
    if review.stopped:
        yield "error", "sizer", "A check stopped without a result."
    if review.missing:
        yield "error", "sizer", f"No report for {', '.join(review.missing)}."
    for level, findings in (("error", failures), ("warning", warnings)):
        for finding in findings(review.images):
            rule = f", {finding.rule.rule}" if finding.rule else ""
            yield level, f"sizer: {finding.image}{rule}", finding.text
    for entry in review.images:
        if warning := page_warning(entry):
            yield "warning", f"sizer: {entry.image.name}", warning
