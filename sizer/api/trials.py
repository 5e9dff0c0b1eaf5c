"""`sizer advise --try`: measure what each Cargo setting would save."""

from sizer.api.advise import answer_of
from sizer.api.answer import Answer
from sizer.api.builds import Input
from sizer.api.project import Project
from sizer.model.savings import Advice
from sizer.model.snapshot import Space
from sizer.workflows.trials import try_settings


def answer_trials(
    project: Project, options: Input, goal: int | None, space: Space, top: int | None
) -> Answer[Advice]:
    with project.opened(options) as (builds, image):
        return answer_of(try_settings(builds, image, space, goal, project.progress), top)
