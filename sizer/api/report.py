"""`sizer report`: where one build's bytes are."""

from collections.abc import Sequence

from msgspec.structs import replace

from sizer.analysis import report as reports
from sizer.analysis.tally import cut
from sizer.api.answer import Answer
from sizer.api.arguments import FULL, view_of
from sizer.api.builds import Build, Snapshot, StrPath, measured
from sizer.model.results import Report
from sizer.model.snapshot import Space
from sizer.model.view import View
from sizer.render.charts import save_chart
from sizer.render.html import report_page
from sizer.render.views.rows import row_records
from sizer.render.views.sizes import report_document


def report(
    build: Snapshot | StrPath,
    *,
    by: str | Sequence[str] = FULL,
    space: Space = "flash",
    top: int | None = None,
    filter: str | None = None,
) -> Report:
    """Where one build's bytes are.

    sizer.report("fw.elf", by="crate", top=5).rows
    """
    return answer_report(build, view_of(by, space, top, filter), top).data


def answer_report(
    build: Build, view: View, top: int | None, for_page: bool = False
) -> Answer[Report]:
    snapshot = measured(build, fields=view.has_fields or for_page, calls=for_page)
    whole = reports.report(snapshot, view)
    shown = replace(whole, rows=cut(whole.rows, top)) if top else whole
    return Answer(
        data=shown,
        document=lambda: report_document(whole, top),
        records=lambda: row_records(shown.rows, view.by, ("bytes",)),
        page=lambda: report_page(snapshot, whole, view, top),
        chart=lambda path: save_chart(whole, path),
        notes=whole.notes,
    )
