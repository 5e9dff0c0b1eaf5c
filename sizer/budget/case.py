"""All that a rule may look at. What takes time is worked out once, and only if a rule asks."""

from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import replace

from sizer.analysis.diff import diff_of
from sizer.analysis.matching import Matching, match
from sizer.analysis.proof import prove
from sizer.analysis.selection import Names
from sizer.analysis.stack import analyse_stack
from sizer.analysis.stack.change import stack_change
from sizer.budget.capacity import ImageRoom
from sizer.budget.edits import Allowance, allowances
from sizer.budget.keys import ImageBudget
from sizer.model.errors import SizerError
from sizer.model.names import without_return_type
from sizer.model.results import Diff, Proof
from sizer.model.snapshot import Basis, Snapshot, Space
from sizer.model.stack import Stack
from sizer.model.stack_change import StackChange
from sizer.model.verdict import Verdict
from sizer.model.view import View

BY = ("crate", "symbol")


@dataclass(frozen=True)
class Case:
    budget: ImageBudget
    head: Snapshot
    room: ImageRoom | None
    base: Snapshot | None
    new: bool  # a base was asked for, and it has no such image
    conflicts: tuple[Verdict, ...] = ()  # on the images that share its flash
    _diffs: dict[Space, Diff] = field(default_factory=dict)
    _names: dict[tuple[bool, Basis], Names] = field(default_factory=dict)
    _stacks: dict[bool, Stack] = field(default_factory=dict)

    def base_for(self, rule: str) -> Snapshot | None:
        """None for a new image."""
        if self.base is None and not self.new:
            raise SizerError(
                f"{rule} needs a base to compare {self.head.name} with, and there is none",
                f"Give --base GIT_REF or --base DIR, or set base {self.budget.where}. "
                "`--base HEAD` compares with the last commit.",
            )
        return self.base

    def require_elf(self, rule: str, snapshot: Snapshot) -> None:
        if not snapshot.sections:
            raise SizerError(
                f"{rule} cannot be measured in {snapshot.name}, which is only a flash image",
                f"Add elf, or set {rule} = false, {self.budget.where}.",
            )

    def require_names(self, rule: str, snapshot: Snapshot) -> None:
        self.require_elf(rule, snapshot)
        if snapshot.is_stripped:
            raise SizerError(
                f"{snapshot.name} is stripped, so {rule} cannot look for names in it",
                "Keep its symbols (in Cargo, strip = false). They are not flashed.",
            )

    def names(self, snapshot: Snapshot, basis: Basis) -> Names:
        key = snapshot is self.head, basis
        if key not in self._names:
            self._names[key] = Names(_by_own_names(snapshot), basis, self.budget.groups)
        return self._names[key]

    def stack(self, rule: str, snapshot: Snapshot) -> Stack:
        """The base may lack functions that the budget names."""
        self.require_elf(rule, snapshot)
        is_head, budget = snapshot is self.head, self.budget
        if is_head not in self._stacks:
            found = analyse_stack(snapshot, budget.stack, groups=budget.groups, strict=is_head)
            self._stacks[is_head] = found
        return self._stacks[is_head]

    @property
    def stack_notes(self) -> tuple[str, ...]:
        """Those on head, if a rule has looked at its stack."""
        return self._stacks[True].notes if True in self._stacks else ()

    def diff(self, space: Space) -> Diff | None:
        if self.matching and space not in self._diffs:
            whole = diff_of(self.matching, View(BY, space))
            self._diffs[space] = replace(whole, stack=self._stack_change)
        return self._diffs.get(space)

    @cached_property
    def _stack_change(self) -> StackChange | None:
        matching, budget = self.matching, self.budget
        return stack_change(matching, budget.stack, budget.groups) if matching else None

    @cached_property
    def matching(self) -> Matching | None:
        comparable = self.base and self.base.sections and self.head.sections
        return match(self.base, self.head) if self.base and comparable else None

    @cached_property
    def proof(self) -> Proof | None:
        if not (self.base and self.budget.zero_delta):
            return None
        return prove(self.base, self.head, self.budget.zero_delta, self.budget.stamps)

    @cached_property
    def allowances(self) -> tuple[Allowance, ...]:
        return tuple(allowances(self.budget, self.base)) if self.base else ()


def _by_own_names(snapshot: Snapshot) -> Snapshot:
    """Without C++ return types, which a pattern such as `util::*` would take for the namespace."""
    symbols = (item for item in snapshot.items if item.origin == "symbol")
    names = (name for item in symbols for name in (item.name, *item.aliases))
    shorter = {name: own for name in names if (own := without_return_type(name)) != name}
    return snapshot.respelled(shorter, {})
