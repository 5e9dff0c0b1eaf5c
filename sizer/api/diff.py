"""`sizer diff`: what changed between two builds, and why."""

from collections.abc import Sequence

from msgspec.structs import replace

from sizer.analysis.diff import cut_diff, diff_of
from sizer.analysis.matching import match
from sizer.analysis.savings import undoing_saving
from sizer.analysis.stack.change import stack_change
from sizer.api.answer import Answer
from sizer.api.arguments import FULL, view_of
from sizer.api.builds import Build, Snapshot, StrPath, measured_pair
from sizer.model.results import CodeDiff, Diff
from sizer.model.snapshot import Space
from sizer.model.view import View
from sizer.render.charts import save_chart
from sizer.render.html import diff_page
from sizer.render.views.instructions import code_document, code_records
from sizer.render.views.rows import row_records
from sizer.render.views.sizes import diff_document


def diff(
    base: Snapshot | StrPath,
    head: Snapshot | StrPath,
    *,
    by: str | Sequence[str] = FULL,
    space: Space = "flash",
    top: int | None = None,
    filter: str | None = None,
) -> Diff:
    """What grew, who owns it, and what pulled it in.

    sizer.diff("old.elf", "new.elf").flash.delta
    """
    return answer_diff(base, head, view_of(by, space, top, filter), top).data


def answer_diff(
    base: Build, head: Build, view: View, top: int | None, for_page: bool = False
) -> Answer[Diff]:
    fields = view.has_fields or for_page
    matching = match(*measured_pair(base, head, fields=fields, calls=True))
    whole = replace(diff_of(matching, view), stack=stack_change(matching))
    if undoing := undoing_saving(matching, view.space):
        whole = replace(whole, savings=(undoing,))
    shown = cut_diff(whole, top)
    by_crate = View(("crate",), view.space, view.only)
    return Answer(
        data=shown,
        document=lambda: diff_document(whole, top),
        records=lambda: row_records(shown.rows, view.by, ("base", "head", "delta")),
        page=lambda: diff_page(matching, whole, view, top),
        chart=lambda path: save_chart(diff_of(matching, by_crate), path),
        notes=whole.notes,
    )


def answer_code(base: Build, head: Build, name: str, top: int | None) -> Answer[CodeDiff]:
    """`diff --code`: a function's instructions, side by side."""
    # Only this option needs the disassembler.
    from sizer.analysis.instructions import code_diff

    shown = code_diff(match(*measured_pair(base, head)), name)
    return Answer(
        data=shown,
        document=lambda: code_document(shown, top),
        records=lambda: code_records(shown),
        notes=shown.notes,
    )
