"""The part of `diff` that takes time, in a form that another process can run."""

from collections.abc import Sequence

from sizer.analysis.diff import diff_of
from sizer.analysis.matching import match
from sizer.analysis.tally import View
from sizer.attribution.loading import Input
from sizer.attribution.pair import load_pair
from sizer.model.results import Diff


def compare(base: Input, head: Input, views: Sequence[View]) -> list[Diff]:
    matching = match(*load_pair(base, head))
    return [diff_of(matching, view) for view in views]
