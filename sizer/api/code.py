"""`sizer diff --code`: a function's instructions, side by side."""

from sizer.analysis.matching import match
from sizer.api.answer import Answer
from sizer.api.builds import Build, measured_pair
from sizer.model.instructions import CodeDiff
from sizer.render.views.instructions import code_document, code_records


def answer_code(base: Build, head: Build, name: str, top: int | None) -> Answer[CodeDiff]:
    # Every `diff` imports this module, and only this option needs what reads code.
    from sizer.analysis.instructions import code_diff

    shown = code_diff(match(*measured_pair(base, head)), name)
    return Answer(
        data=shown,
        document=lambda: code_document(shown, top),
        records=lambda: code_records(shown),
        notes=shown.notes,
    )
