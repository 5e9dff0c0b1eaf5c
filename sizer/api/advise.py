"""`sizer advise`: what can be changed to get bytes back."""

from typing import get_args

from msgspec.structs import replace

from sizer import api
from sizer.analysis import savings
from sizer.api.answer import Answer
from sizer.api.arguments import require_choice, size_of
from sizer.api.builds import Build, Input, Snapshot, StrPath, measured
from sizer.model.errors import SizerError
from sizer.model.savings import Advice
from sizer.model.snapshot import Space
from sizer.render.views.savings import advice_document, advice_records


def advise(
    build: Snapshot | StrPath, *, need: int | str | None = None, space: Space = "flash"
) -> Advice:
    """Savings, largest first. With `need`, also a plan that gives that many bytes.

    [(saving.bytes, saving.how) for saving in sizer.advise("fw.elf").savings]
    """
    return answer_advise(build, goal_of(need), space, None).data


def answer_advise(build: Build, goal: int | None, space: Space, top: int | None) -> Answer[Advice]:
    require_choice("space", space, get_args(Space))
    return _answer(savings.advise(measured(build), space, goal), top)


def goal_of(need: int | str | None) -> int | None:
    goal = size_of("--need", need) if isinstance(need, str) else need
    if goal is not None and goal <= 0:
        raise SizerError(f"--need is {goal}", "Give the bytes that you need back, such as 40K.")
    return goal


def _answer(advice: Advice, top: int | None) -> Answer[Advice]:
    shown = replace(advice, savings=advice.savings[: top or None])
    return Answer(
        data=shown,
        document=lambda: advice_document(advice, top),
        records=lambda: advice_records(shown),
        notes=advice.notes,
    )


def answer_trials(
    project: "api.project.Project", options: Input, goal: int | None, space: Space, top: int | None
) -> Answer[Advice]:
    # The code that builds is slow to import, and advice on a file needs none of it.
    from sizer.workflows.trials import try_settings

    with project.opened(options) as (builds, image):
        return _answer(try_settings(builds, image, space, goal, project.progress), top)
