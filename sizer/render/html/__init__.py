"""A report, a diff or the gate's verdict as one HTML file that needs no network.

Python writes all that can be read without scripts, and the modules in scripts/ add the explorer.
A page draws on nearly every analysis, so those are imported only when one is made.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from sizer.analysis.matching import Matching
from sizer.model.results import Diff, Report
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import Check
from sizer.model.view import View

if TYPE_CHECKING:
    from sizer.budget import ImageBudget


class Checked(NamedTuple):
    """What one image of a check was judged on."""

    budget: "ImageBudget"
    head: Snapshot
    base: Snapshot | None


def report_page(snapshot: Snapshot, report: Report, view: View, top: int | None) -> str:
    from sizer.analysis.survey import Stated, survey_of_build
    from sizer.render.html.pages import survey_page

    return survey_page(survey_of_build(snapshot, report, view, Stated()), top)


def diff_page(matching: Matching, diff: Diff, view: View, top: int | None) -> str:
    from sizer.analysis.survey import Stated, survey_of_pair
    from sizer.render.html.pages import survey_page

    return survey_page(survey_of_pair(matching, diff, view, Stated()), top)


def check_page(check: Check, builds: Mapping[str, Checked], top: int | None) -> str:
    from sizer.analysis.survey import Stated, survey_of_image
    from sizer.budget.measure import base_on_equal_terms
    from sizer.render.html.pages import gate_page

    changes = {image.name: image.diff for image in check.images}
    surveys = {}
    for name, (budget, head, base) in builds.items():
        if head.sections:
            before, after = base_on_equal_terms(budget, base, head) if base else (None, head)
            stated = Stated(budget.stack, budget.groups)
            surveys[name] = survey_of_image(after, before, changes[name], stated)
    return gate_page(check, surveys, top)
