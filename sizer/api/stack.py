"""`sizer stack`: how deep the stack can get, and along which path."""

from collections.abc import Mapping, Sequence

from sizer.analysis.stack import analyse_stack
from sizer.api.answer import Answer
from sizer.api.arguments import as_names
from sizer.api.builds import Build, Snapshot, StrPath, measured
from sizer.model.stack import Stack, StackSettings
from sizer.render.views.stack import stack_document, stack_records

__all__ = ["StackSettings", "answer_stack", "stack"]


def stack(build: Snapshot | StrPath, *, entry: str | Sequence[str] = ()) -> Stack:
    """Each function's frame, and the depth of each entry point and of the functions in `entry`.

    sizer.stack("fw.elf").depth
    """
    return answer_stack(build, StackSettings(), as_names(entry), None).data


def answer_stack(
    build: Build,
    settings: StackSettings,
    entries: Sequence[str],
    top: int | None,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> Answer[Stack]:
    snapshot = measured(build, calls=True, fields=bool(entries))
    found = analyse_stack(snapshot, settings, entries, groups=groups, with_likely=not entries)
    return Answer(
        data=found,
        document=lambda: stack_document(found, top),
        records=lambda: stack_records(found),
        notes=found.notes,
    )
