"""All that a page shows about one build, or about a pair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from sizer.analysis.account import Accounts
from sizer.analysis.inventory import Inventory, inventory_of_build, inventory_of_pair
from sizer.analysis.matching import Matching, match
from sizer.analysis.report import report
from sizer.analysis.savings import advise
from sizer.analysis.stack import analyse_stack
from sizer.analysis.tally import View
from sizer.model.account import AccountRow
from sizer.model.errors import SizerError
from sizer.model.results import Diff, Report
from sizer.model.savings import Saving
from sizer.model.snapshot import Snapshot, Space
from sizer.model.stack import Stack, StackSettings


@dataclass(frozen=True)
class Stated:
    """What a budget file says about a build's stack, and the groups of names that it may use."""

    stack: StackSettings = field(default_factory=StackSettings)
    groups: Mapping[str, Sequence[str]] | None = None


@dataclass(frozen=True, kw_only=True)
class Survey:
    summary: Report | Diff
    view: View  # the one that the page starts with
    head: Snapshot
    base: Snapshot | None
    inventory: Inventory
    accounts: dict[Space, tuple[AccountRow, ...]]  # with every part; empty for one build
    savings: dict[Space, tuple[Saving, ...]]  # in head
    stack: Stack | SizerError  # or why it is not known
    base_stack: Stack | SizerError | None


def survey_of_build(snapshot: Snapshot, summary: Report, view: View, stated: Stated) -> Survey:
    return Survey(
        summary=summary,
        view=view,
        head=snapshot,
        base=None,
        inventory=inventory_of_build(snapshot, view.by),
        accounts={},
        savings=_savings(snapshot),
        stack=_stack(snapshot, stated),
        base_stack=None,
    )


def survey_of_pair(matching: Matching, summary: Diff, view: View, stated: Stated) -> Survey:
    accounts = Accounts(matching)
    return Survey(
        summary=summary,
        view=view,
        head=matching.head,
        base=matching.base,
        inventory=inventory_of_pair(matching, view.by),
        accounts={space: accounts.of(space, every_part=True) for space in get_args(Space)},
        savings=_savings(matching.head),
        stack=_stack(matching.head, stated),
        base_stack=_stack(matching.base, stated),
    )


def survey_of_image(
    head: Snapshot, base: Snapshot | None, change: Diff | None, stated: Stated
) -> Survey:
    """For an image of a check, whose verdict has `change` if the two could be compared."""
    view = View(("crate", "symbol"))
    if base and change:
        return survey_of_pair(match(base, head), change, view, stated)
    return survey_of_build(head, report(head, view), view, stated)


def _stack(snapshot: Snapshot, stated: Stated) -> Stack | SizerError:
    try:
        return analyse_stack(snapshot, stated.stack, groups=stated.groups, strict=False)
    except SizerError as error:
        return error


def _savings(snapshot: Snapshot) -> dict[Space, tuple[Saving, ...]]:
    return {space: advise(snapshot, space).savings for space in get_args(Space)}
