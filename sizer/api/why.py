"""`sizer why`: the chain that keeps something linked."""

from collections.abc import Sequence
from typing import get_args

from msgspec.structs import replace

from sizer.analysis.tally import cut
from sizer.analysis.why import Questions
from sizer.api.answer import Answer
from sizer.api.arguments import require_choice
from sizer.api.builds import Build, Snapshot, StrPath, measured
from sizer.model.results import Why, WhyEach
from sizer.model.snapshot import Space
from sizer.render.views.why import each_document, each_records, why_document, why_records


def why(build: Snapshot | StrPath, name: str, *, space: Space | None = None) -> Why:
    """The chain that keeps a symbol, crate or group linked.

    [link.name for link in sizer.why("fw.elf", "soft-float").chain]
    """
    return _questions(build, space).why(name, space)


def answer_why(
    build: Build, names: Sequence[str], space: Space | None, top: int | None
) -> Answer[Why | WhyEach]:
    questions = _questions(build, space)
    answers = tuple(questions.why(name, space) for name in dict.fromkeys(names))
    shown = tuple(replace(answer, rows=cut(answer.rows, top or 0)) for answer in answers)
    notes = tuple(dict.fromkeys(note for answer in answers for note in answer.notes))
    if len(names) == 1:
        return Answer(
            data=shown[0],
            document=lambda: why_document(answers[0], top),
            records=lambda: why_records(answers[0]),
            notes=notes,
        )
    common: Space = "ram" if all(answer.space == "ram" for answer in answers) else "flash"
    each = WhyEach(
        space=common, retained=questions.retained_together(names, common), answers=answers
    )
    return Answer(
        data=replace(each, answers=shown),
        document=lambda: each_document(each, top),
        records=lambda: each_records(each),
        notes=notes,
    )


def _questions(build: Build, space: Space | None) -> Questions:
    if space is not None:
        require_choice("space", space, get_args(Space))
    return Questions(measured(build))
