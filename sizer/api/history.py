"""`sizer history`, `bisect` and `trend`: where the bytes went over commits."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.diff import cut_diff
from sizer.analysis.trend import SavedBuild, trend
from sizer.api.answer import Answer
from sizer.api.arguments import positive_size
from sizer.api.project import Project
from sizer.model import snapshot as model
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.trend import Bisection, Trend
from sizer.model.view import View
from sizer.render.charts import save_chart
from sizer.render.html import diff_page
from sizer.render.views.history import bisection_document, trend_document, trend_records
from sizer.render.views.rows import row_records
from sizer.store.loading import Input, load
from sizer.workflows.building import DEFAULT_CACHE, open_builds
from sizer.workflows.check import reads_bytes
from sizer.workflows.history import BisectRequest, bisect, find_entries, measure_history
from sizer.workflows.project import chosen_images, nearest_budget_file, open_budget, require_build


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
        return _trend_answer(measure_history(builds, chosen, commits, progress))


def answer_bisect(
    project: Project, good: str, bad: str, growth: str | None, view: View, top: int | None
) -> Answer[Bisection]:
    size = positive_size("--growth", growth, "Give 1 or more: every commit has grown by 0.")
    request = BisectRequest(good=good, bad=bad, growth=size, view=view)
    with_code = size is None and reads_bytes(project.image_budget())
    with project.opened(with_code=with_code) as (builds, image):
        whole, matching = bisect(builds, require_build(image), request, project.progress)
    shown = replace(whole, diff=cut_diff(whole.diff, top))
    return Answer(
        data=shown,
        document=lambda: bisection_document(whole, top),
        records=lambda: row_records(shown.diff.rows, view.by, ("base", "head", "delta")),
        page=lambda: diff_page(matching, whole.diff, view, top),
        notes=whole.notes,
    )


def answer_trend(
    paths: Sequence[Path], packing: ImageOptions, capacity: str | None, images: Sequence[str]
) -> Answer[Trend]:
    room = positive_size("--capacity", capacity, "Give the partition's or flash's size, as 1M.")

    def open_entry(entry: SavedBuild) -> model.Snapshot:
        return load(Input(Path(entry.file), packing, digests=False))

    return _trend_answer(trend(find_entries(paths or [_cache()]), open_entry, room, images))


def _cache() -> Path:
    budget_file = nearest_budget_file()
    if budget_file is None or not (budget_file.parent / DEFAULT_CACHE).is_dir():
        raise SizerError(
            "no snapshots are given, and there is no cache of them",
            "Name some, or run `sizer history HEAD~20..HEAD`.",
        )
    return budget_file.parent / DEFAULT_CACHE


def _trend_answer(found: Trend) -> Answer[Trend]:
    return Answer(
        data=found,
        document=lambda: trend_document(found),
        records=lambda: trend_records(found),
        chart=lambda path: save_chart(found, path),
        notes=found.notes,
    )
