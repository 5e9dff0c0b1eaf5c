"""All that a page shows about one build, or about a pair."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from sizer.analysis.account import Accounts
from sizer.analysis.diff import sides_of
from sizer.analysis.dimensions import copies_in, sharer_of
from sizer.analysis.matching import Matching, match
from sizer.analysis.report import report
from sizer.analysis.savings import advise
from sizer.analysis.stack import analyse_stack
from sizer.analysis.tally import Groups, Path, group_spans
from sizer.model.account import AccountRow
from sizer.model.errors import SizerError
from sizer.model.results import Diff, Report
from sizer.model.savings import Saving
from sizer.model.snapshot import Evidence, Snapshot, Space, Span
from sizer.model.stack import Stack, StackSettings
from sizer.model.view import DIRECTORY, FIELD, LINE, View

# All of a build's bytes with their name in every dimension, so that a page can nest them any way.
#
# The names come from the labellers and the pairing that `report` and `diff` use, so every sum is
# the one that those give.

# The file that a line is in. "file" is that of its owner, which for inlined code may be another.
SOURCE = "source"

_USUAL = ("crate", "module", "file", "section", "region", "kind", "group", "generic", "symbol")


@dataclass
class Holding:
    """What one build has of a leaf."""

    size: int = 0
    items: set[int] = field(default_factory=set)
    copies: int = 0  # of a field


@dataclass
class Leaf:
    """The bytes that have the same name in every dimension."""

    names: Path
    space: Space
    base: Holding = field(default_factory=Holding)
    head: Holding = field(default_factory=Holding)
    is_inlined: bool = True
    users: set[str] = field(default_factory=set)  # the crates that share it
    shares: str | None = None  # as in Row


@dataclass(frozen=True)
class Inventory:
    dimensions: tuple[str, ...]
    leaves: list[Leaf]


def inventory_of_build(snapshot: Snapshot, by: Sequence[str]) -> Inventory:
    """Lines are kept apart only if `by` names them."""
    leaves = _Leaves(LINE in by)
    for space in get_args(Space):
        groups = group_spans(snapshot, snapshot.spans[snapshot.basis], leaves.view(space))
        for leaf, spans in leaves.of(groups, space):
            _add(leaf.head, spans)
    return leaves.inventory()


def inventory_of_pair(matching: Matching, by: Sequence[str]) -> Inventory:
    leaves = _Leaves(LINE in by)
    for space in get_args(Space):
        before, after, same_as_base, same_as_head = sides_of(matching, leaves.view(space))
        for leaf, spans in leaves.of(before.groups, space):
            _add(leaf.base, spans)
        for leaf, spans in leaves.of(after.groups, space):
            _add(leaf.head, spans)
        for leaf, spans in leaves.of(same_as_base.groups, space):
            _add(leaf.base, spans)
            _add(leaf.head, spans, matching.in_head)
        for leaf, spans in leaves.of(same_as_head.groups, space):
            _add(leaf.base, spans, matching.in_base)
            _add(leaf.head, spans)
    return leaves.inventory()


class _Leaves:
    def __init__(self, with_lines: bool) -> None:
        self._with_lines = with_lines
        self._found: dict[tuple[Space, Path], Leaf] = {}

    def view(self, space: Space) -> View:
        return View((*_USUAL, FIELD, DIRECTORY, LINE), space)

    def of(self, groups: Groups, space: Space) -> list[tuple[Leaf, list[Span]]]:
        """The leaf of each group, which takes on what the group's spans have in common."""
        merged: Groups = defaultdict(list)
        for (*names, line), spans in groups.items():
            source = line.rpartition(":")[0]  # none, for bytes that have no line
            merged[(*names, source, line) if self._with_lines else (*names, source)] += spans
        pairs = []
        for path, spans in merged.items():
            leaf = self._found.get((space, path)) or Leaf(path, space)
            self._found[space, path] = leaf
            leaf.is_inlined &= all(span.evidence == Evidence.INLINE for span in spans)
            leaf.users.update(user for span in spans for user in span.users)
            leaf.shares = leaf.shares or sharer_of(spans)
            pairs.append((leaf, spans))
        return pairs

    def inventory(self) -> Inventory:
        dimensions = (*_USUAL, FIELD, DIRECTORY, SOURCE, *([LINE] if self._with_lines else []))
        return Inventory(dimensions, [self._found[key] for key in sorted(self._found)])


def _add(holding: Holding, spans: Sequence[Span], partners: dict[int, int] | None = None) -> None:
    """With `partners`, the spans are the other build's, and stand for their items' partners."""
    holding.size += sum(span.size for span in spans)
    holding.items.update(partners[span.item] if partners else span.item for span in spans)
    holding.copies += copies_in(spans)


# The inventory, with the account, the savings and the stack.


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
    stack = _stack(snapshot, stated)
    return Survey(
        summary=summary,
        view=view,
        head=snapshot,
        base=None,
        inventory=inventory_of_build(snapshot, view.by),
        accounts={},
        savings=_savings(snapshot, stack, None),
        stack=stack,
        base_stack=None,
    )


def survey_of_pair(matching: Matching, summary: Diff, view: View, stated: Stated) -> Survey:
    accounts, stack = Accounts(matching), _stack(matching.head, stated)
    return Survey(
        summary=summary,
        view=view,
        head=matching.head,
        base=matching.base,
        inventory=inventory_of_pair(matching, view.by),
        accounts={space: accounts.of(space, every_part=True) for space in get_args(Space)},
        savings=_savings(matching.head, stack, matching),
        stack=stack,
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


def _savings(
    snapshot: Snapshot, stack: Stack | SizerError, change: Matching | None
) -> dict[Space, tuple[Saving, ...]]:
    depths = stack if isinstance(stack, Stack) else None
    return {
        space: advise(snapshot, space, stack=depths, change=change).savings
        for space in get_args(Space)
    }
