"""`sizer why`: the chain that keeps something linked."""

from typing import get_args

from msgspec.structs import replace

from sizer.analysis import why as chains
from sizer.analysis.tally import cut
from sizer.api.answer import Answer
from sizer.api.arguments import require_choice
from sizer.api.builds import Build, Snapshot, StrPath, measured
from sizer.model.results import Why
from sizer.model.snapshot import Space
from sizer.render.views.why import why_document, why_records


def why(build: Snapshot | StrPath, name: str, *, space: Space = "flash") -> Why:
    """The chain that keeps a symbol, crate or group linked.

    [link.name for link in sizer.why("fw.elf", "soft-float").chain]
    """
    return answer_why(build, name, space, None).data


def answer_why(build: Build, name: str, space: Space, top: int | None) -> Answer[Why]:
    require_choice("space", space, get_args(Space))
    found = chains.why(measured(build), name, space)
    return Answer(
        data=replace(found, rows=cut(found.rows, top or 0)),
        document=lambda: why_document(found, top),
        records=lambda: why_records(found),
        notes=found.notes,
    )
