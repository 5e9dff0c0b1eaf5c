"""Find the first commit that breaks the budget, or that has grown too much."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from sizer.analysis.bisection import find_boundary
from sizer.analysis.diff import diff_of
from sizer.analysis.matching import Matching, match
from sizer.analysis.trend import commit_label
from sizer.budget import ImageBudget
from sizer.budget.accepted import total_of
from sizer.budget.judge import Base, judge, place_head
from sizer.model.bisect import Bisection
from sizer.model.errors import SizerError
from sizer.model.sizes import signed
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.view import View
from sizer.store.withholding import recognised
from sizer.vcs.git import describe_commit, first_parents
from sizer.workflows.building import BuildFailed, Builds, NoSuchImage


@dataclass(frozen=True, kw_only=True)
class Question:
    good: str
    bad: str
    growth: int | None  # None asks for the first commit that breaks today's budget
    view: View  # its space is the one that `growth` is of


def bisect(
    builds: Builds, image: ImageBudget, question: Question, progress: Callable[[str], None]
) -> tuple[Bisection, Matching]:
    """The answer, and the two builds that its diff compares."""
    hashes = first_parents(builds.require_checkout().root, question.good, question.bad)
    search = _CommitSearch(builds, image, question, hashes, progress)
    search.require_good_start()
    good, bad = find_boundary(0, search.bad_end(), search.is_bad)
    commit, unbuilt = search.commit(bad), tuple(hashes[good + 1 : bad])
    matching = match(*recognised(search.snapshots[good], search.snapshots[bad]))
    change = diff_of(matching, question.view)
    found = Bisection(
        commit=commit.id,
        subject=commit.subject,
        image=image.name,
        reason=search.faults[bad],
        builds=search.ran,
        diff=change,
        unbuilt=unbuilt,
        notes=(*search.notes, *change.notes),
    )
    return found, matching


@dataclass
class _CommitSearch:
    """The commits by their place in the range, and what is known of each."""

    builds: Builds
    image: ImageBudget
    question: Question
    hashes: Sequence[str]
    progress: Callable[[str], None]
    ran: int = 0
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)  # "" for a good commit
    failures: dict[int, SizerError] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def commit(self, step: int) -> Commit:
        return describe_commit(self.builds.require_checkout().root, self.hashes[step])

    def require_good_start(self) -> None:
        is_bad, good = self.is_bad(0), self.question.good
        if is_bad is None:
            raise SizerError(
                f"{good} does not build: {self.failures[0].message}",
                "Give a good commit that builds in a fresh checkout.",
            )
        if is_bad:
            raise SizerError(
                f"{good} is not good: {self.faults[0]}", "Give an older commit, or use --growth."
            )

    def bad_end(self) -> int:
        """The last commit that builds, which has to be bad."""
        last = next(n for n in reversed(range(len(self.hashes))) if self.is_bad(n) is not None)
        if self.faults[last]:
            return last
        label, growth = commit_label(self.hashes[last]), self.question.growth
        if last < len(self.hashes) - 1:
            label += ", the last commit that builds,"
        if growth is None:
            raise SizerError(
                f"{label} meets the budget, so there is nothing to find",
                "Uncommitted changes are not tried. To look for growth, give --growth SIZE.",
            )
        raise SizerError(
            f"at {label} {self._growth_at(last)}, which is less than {growth:,} B",
            "Give a smaller --growth, or an older good commit.",
        )

    def is_bad(self, step: int) -> bool | None:
        """None if the commit does not build."""
        if step not in self.faults and step not in self.failures:
            commit = self.commit(step)
            outcome = self._try(step, commit)
            self.progress(f"{commit_label(commit.id)} {outcome}: {commit.subject}")
        return bool(self.faults[step]) if step in self.faults else None

    def _try(self, step: int, commit: Commit) -> str:
        try:
            built = self.builds.at(self.image, commit)
        except (BuildFailed, NoSuchImage) as error:
            self.ran += isinstance(error, BuildFailed)
            self.failures[step] = error
            return "does not build"
        self.ran += built.origin.how == "built"
        self.notes.update(dict.fromkeys(built.notes))
        self.snapshots[step] = replace(built.snapshot, commit=commit)
        self.faults[step] = self._fault(step)
        return "is bad" if self.faults[step] else "is good"

    def _fault(self, step: int) -> str:
        growth, snapshot = self.question.growth, self.snapshots[step]
        if growth is not None:
            return self._growth_at(step) if self._delta(step) >= growth else ""
        base, head = recognised(self.snapshots[0], snapshot)
        verdict = judge(self.image, place_head(self.image, head), Base(base))
        broken = [rule.message for rule in verdict.rules if not (rule.ok or rule.warn)]
        if verdict.error and not broken:
            label = commit_label(self.hashes[step])
            raise SizerError(f"the budget cannot be checked at {label}: {verdict.error}")
        return "; ".join(broken)

    def _delta(self, step: int) -> int:
        space = self.question.view.space
        return total_of(self.snapshots[step], space) - total_of(self.snapshots[0], space)

    def _growth_at(self, step: int) -> str:
        space, good = self.question.view.space, self.question.good
        return f"{space} has changed by {signed(self._delta(step))} since {good}"
