"""`sizer advise`: what can be changed to get bytes back."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

from msgspec.structs import replace

from sizer import api
from sizer.analysis import savings
from sizer.api.answer import Answer
from sizer.api.arguments import positive_size, require_choice
from sizer.api.builds import Build, Input, Snapshot, StrPath, measured
from sizer.files import plan_output, write_atomic
from sizer.model.results import Advice
from sizer.model.snapshot import Space
from sizer.model.stack import StackSettings
from sizer.render.views.savings import advice_document, advice_records

if TYPE_CHECKING:
    from sizer.budget import ImageBudget


def advise(
    build: Snapshot | StrPath, *, need: int | str | None = None, space: Space = "flash"
) -> Advice:
    """Savings, the mildest first. With `need`, also a plan that gives that many bytes.

    [(saving.bytes, saving.how) for saving in sizer.advise("fw.elf").savings]
    """
    return answer_advise(build, goal_of(need), space, None).data


def answer_advise(
    build: Build,
    goal: int | None,
    space: Space,
    top: int | None,
    image: "ImageBudget | None" = None,
) -> Answer[Advice]:
    """The stack's depths take into account what the budget of `image` states."""
    require_choice("space", space, get_args(Space))
    snapshot = measured(build, calls=space == "ram")
    stated, groups = (image.stack, image.groups) if image else (StackSettings(), None)
    stack = savings.stack_of(snapshot, space, stated, groups)
    return _answer(savings.advise(snapshot, space, goal, stack), top)


def goal_of(need: int | str | None) -> int | None:
    return positive_size("--need", need, "Give the bytes that you need back, such as 40K.")


def _answer(advice: Advice, top: int | None) -> Answer[Advice]:
    shown = replace(advice, savings=advice.savings[: top or None])
    return Answer(
        data=shown,
        document=lambda: advice_document(advice, top),
        records=lambda: advice_records(shown),
        notes=advice.notes,
    )


def answer_trials(
    project: "api.project.Project",
    options: Input,
    goal: int | None,
    space: Space,
    top: int | None,
    patch: Path | None,
) -> Answer[Advice]:
    # The code that builds is slow to import, and advice on a file needs none of it.
    from sizer.workflows.trials import try_settings

    if patch:
        plan_output(patch)
    with project.opened(options) as (builds, image):
        advice, changes = try_settings(builds, image, space, goal)
    if patch:
        write_atomic(patch, changes)
        about = f"`git apply {patch}` makes the changes that were measured. Then build from clean."
        note = about if changes else f"No setting helped, so {patch} is empty."
        advice = replace(advice, notes=(*advice.notes, note))
    return _answer(advice, top)
