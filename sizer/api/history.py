"""`sizer history` and `sizer bisect`: build past commits, to find where the bytes went."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.diff import cut_diff
from sizer.api.answer import Answer
from sizer.api.arguments import size_of
from sizer.api.project import Project
from sizer.api.trend import trend_answer
from sizer.model.bisect import Bisection
from sizer.model.errors import SizerError
from sizer.model.trend import Trend
from sizer.model.view import View
from sizer.render.html import diff_page
from sizer.render.views.bisect import bisection_document
from sizer.render.views.rows import row_records
from sizer.workflows.bisect import Question, bisect
from sizer.workflows.building import open_builds
from sizer.workflows.check.bases import reads_bytes
from sizer.workflows.history import measure_history
from sizer.workflows.project import chosen_images, open_budget, require_build


def answer_history(
    commits: str,
    budget_file: Path | None,
    images: Sequence[str],
    cache: Path | None,
    progress: Callable[[str], None],
) -> Answer[Trend]:
    budget = open_budget(budget_file)
    chosen = [require_build(image) for image in chosen_images(budget, images)]
    with open_builds(budget, cache=cache) as builds:
        return trend_answer(measure_history(builds, chosen, commits, progress))


def answer_bisect(
    project: Project, good: str, bad: str, growth: str | None, view: View, top: int | None
) -> Answer[Bisection]:
    size = size_of("--growth", growth)
    if size == 0:
        raise SizerError("--growth is 0, which every commit has grown by", "Give 1 or more.")
    question = Question(good=good, bad=bad, growth=size, view=view)
    with_code = size is None and reads_bytes(project.image_budget())
    with project.opened(with_code=with_code) as (builds, image):
        whole, matching = bisect(builds, require_build(image), question, project.progress)
    shown = replace(whole, diff=cut_diff(whole.diff, top))
    return Answer(
        data=shown,
        document=lambda: bisection_document(whole, top),
        records=lambda: row_records(shown.diff.rows, view.by, ("base", "head", "delta")),
        page=lambda: diff_page(matching, whole.diff, view, top),
        notes=whole.notes,
    )
