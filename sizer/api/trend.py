"""`sizer trend`: each image's size over commits."""

from collections.abc import Sequence
from pathlib import Path

from sizer.analysis.trend import Entry, trend
from sizer.api.answer import Answer
from sizer.api.arguments import size_of
from sizer.model import snapshot as model
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.trend import Trend
from sizer.render.charts import save_trend_chart
from sizer.render.views.trend import trend_document, trend_records
from sizer.store.loading import Input, load
from sizer.workflows.building import DEFAULT_CACHE
from sizer.workflows.project import nearest_budget_file
from sizer.workflows.trend import find_entries


def answer_trend(
    paths: Sequence[Path], packing: ImageOptions, capacity: str | None, images: Sequence[str]
) -> Answer[Trend]:
    room = size_of("--capacity", capacity)
    if room == 0:
        raise SizerError("--capacity is 0", "Give the size of the partition or flash, such as 1M.")

    def open_entry(entry: Entry) -> model.Snapshot:
        return load(Input(Path(entry.file), packing, digests=False))

    return trend_answer(trend(find_entries(paths or [_cache()]), open_entry, room, images))


def _cache() -> Path:
    budget_file = nearest_budget_file()
    if budget_file is None or not (budget_file.parent / DEFAULT_CACHE).is_dir():
        raise SizerError(
            "no snapshots are given, and there is no cache of them",
            "Name some, or run `sizer history HEAD~20..HEAD`.",
        )
    return budget_file.parent / DEFAULT_CACHE


def trend_answer(found: Trend) -> Answer[Trend]:
    return Answer(
        data=found,
        document=lambda: trend_document(found),
        records=lambda: trend_records(found),
        chart=lambda path: save_trend_chart(found, path),
        notes=found.notes,
    )
