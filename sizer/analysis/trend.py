"""Follow each image's size over commits, and search them for the first bad one.

Builds are grouped and ordered from a few facts about each, so that the snapshots themselves can
be opened one after another, and no more than two are ever held.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from sizer.analysis.account import Accounts
from sizer.analysis.diff import changed_rows, comparison_notes, image_change
from sizer.analysis.matching import match
from sizer.analysis.report import notes_of
from sizer.model.arrays import grouped
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.text import listed
from sizer.model.trend import History, Point, SinceLast, Trend
from sizer.model.view import View

_NO_IMAGE_LENGTH = "An image length is not known, so flash is shown. Name the chip with --chip."
_MAX_STEP_NOTES = 5
# A step is a jump, and is explained, if flash moves by this much and by this share of itself.
_MIN_JUMP, _JUMP_SHARE = 256, 0.002


@dataclass(frozen=True)
class SavedBuild:
    """What places a build in a history."""

    file: str
    elf_name: str
    machine: str
    image_name: str | None = None
    commit: Commit | None = None
    sizes: tuple[int, int] | None = None  # flash and RAM, if it is a snapshot


def trend(
    entries: Sequence[SavedBuild],
    open_entry: Callable[[SavedBuild], Snapshot],
    capacity: int | None = None,
    only: Sequence[str] = (),
) -> Trend:
    """`capacity` replaces those that the snapshots recorded; `only` names the images to keep."""
    groups = _by_image(entries)
    if unknown := [name for name in only if name not in groups]:
        raise SizerError(
            f'no snapshot is of an image named "{unknown[0]}"', f"Choose from: {', '.join(groups)}."
        )
    histories, notes = [], []
    for name, group in groups.items():
        if not only or name in only:
            ordered, order_notes = _ordered(_without_repeats(group))
            history, step_notes = _followed(name, ordered, open_entry, capacity)
            histories.append(history)
            about = [*_doubts(ordered), *_branchings(ordered), *order_notes, *step_notes]
            about += [_NO_IMAGE_LENGTH] if history.measure == "flash" else []
            notes += [f"{name}: {note}" for note in about]
    return Trend(images=tuple(histories), notes=tuple(notes))


def commit_label(commit: str | None, file: str = "") -> str:
    """A build's name in a table or on an axis."""
    if commit is None:
        return file
    return commit[:8] if len(commit) >= 40 else commit


def _by_image(entries: Sequence[SavedBuild]) -> dict[str, list[SavedBuild]]:
    # A build that `check` did not save joins the image that is made from an ELF file of its name.
    named: dict[tuple[str, str], set[str]] = defaultdict(set)
    machines: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        machines[entry.elf_name].add(entry.machine)
        if entry.image_name:
            named[entry.elf_name, entry.machine].add(entry.image_name)

    def name_of(entry: SavedBuild) -> str:
        candidates = named[entry.elf_name, entry.machine]
        if entry.image_name or len(candidates) == 1:
            return entry.image_name or min(candidates)
        # Cargo gives a program the same name for every target.
        is_ambiguous = len(machines[entry.elf_name]) > 1
        return f"{entry.elf_name} ({entry.machine})" if is_ambiguous else entry.elf_name

    groups = grouped(entries, name_of)
    if len(groups) == len(entries) and not any(entry.image_name for entry in entries):
        groups = _as_releases(entries) or groups
    return dict(sorted(groups.items()))


def _as_releases(entries: Sequence[SavedBuild]) -> dict[str, list[SavedBuild]] | None:
    """Files such as fw-1.0.elf and fw-1.1.elf are one image, unless they share a commit."""
    commits = [entry.commit.id for entry in entries if entry.commit]
    if len(set(commits)) < len(commits):
        return None
    return {
        " … ".join(dict.fromkeys((group[0].elf_name, group[-1].elf_name))): group
        for group in grouped(entries, lambda entry: entry.machine).values()
    }


def _without_repeats(entries: Sequence[SavedBuild]) -> list[SavedBuild]:
    """A job that is run again saves the same build again."""
    kept: dict[object, SavedBuild] = {}
    for entry in entries:
        kept.setdefault((entry.commit, entry.sizes) if entry.commit else entry.file, entry)
    return list(kept.values())


def _ordered(entries: Sequence[SavedBuild]) -> tuple[list[SavedBuild], list[str]]:
    """Depth follows ancestry even where a clock was wrong, but a shallow clone cannot tell it."""
    dated = [(e.commit, e) for e in entries if e.commit and e.commit.time is not None]
    undated = [e for e in entries if not e.commit or e.commit.time is None]
    notes = []
    if all(commit.depth is not None for commit, _ in dated):
        dated.sort(key=lambda pair: (pair[0].depth, pair[0].time))
    elif len(dated) > 1:
        dated.sort(key=lambda pair: (pair[0].time, pair[0].depth or 0))
        notes.append(
            "Some snapshots come from a shallow clone, so they are ordered by commit time."
        )
    if undated and len(entries) > 1:
        which = f"{len(undated):,} of {len(entries):,} builds" if dated else "the builds"
        place = "last, in the order given" if dated else "in the order given"
        notes.append(
            f"No commit is known for {which}, so those come {place}. "
            "`sizer check --save` and `sizer snapshot --commit HEAD` record it."
        )
    return [entry for _, entry in dated] + undated, notes


def _doubts(entries: Sequence[SavedBuild]) -> Iterator[str]:
    counts = Counter(entry.commit.id for entry in entries if entry.commit)
    if repeated := [commit_label(commit) for commit, count in counts.items() if count > 1]:
        yield f"There are several different builds of commit {listed(repeated, 1)}; all are shown."


def _branchings(entries: Sequence[SavedBuild]) -> Iterator[str]:
    commits = [entry.commit for entry in entries if entry.commit]
    apart = [
        f"{commit_label(earlier.id)} to {commit_label(later.id)}"
        for earlier, later in pairwise(commits)
        if later.id != earlier.id and later.descends_from(earlier) is False
    ]
    if apart:
        others = f", and {len(apart) - 1:,} more," if len(apart) > 1 else ""
        yield (
            f"The step from {apart[0]}{others} goes across to another branch, so its change is no "
            "commit's growth. Give the snapshots of one branch, or use `sizer history`."
        )


def _followed(
    name: str,
    entries: Sequence[SavedBuild],
    open_entry: Callable[[SavedBuild], Snapshot],
    capacity: int | None,
) -> tuple[History, list[str]]:
    points, notes = [], []
    before: Snapshot | None = None
    for entry in entries:
        snapshot = open_entry(entry)
        step, remarks = _step(before, snapshot) if before else (None, [])
        point = _point(entry, snapshot, step, capacity or snapshot.capacity)
        points.append(point)
        notes += [f"At {commit_label(point.commit, point.file)}: {remark}" for remark in remarks]
        before = snapshot
    if rest := notes[_MAX_STEP_NOTES:]:
        notes[_MAX_STEP_NOTES:] = [f"Later steps have {len(rest):,} more such notes."]
    return History(name, tuple(points)), notes


def _step(base: Snapshot, head: Snapshot) -> tuple[SinceLast, list[str]]:
    matching = match(base, head)
    flash, image = head.flash - base.flash, image_change(base, head)
    rows = changed_rows(matching, View(("crate",)))
    is_jump = abs(flash) >= max(_MIN_JUMP, base.flash * _JUMP_SHARE)
    top = next((row for row in rows if row.delta and row.delta * flash >= 0), None)
    step = SinceLast(
        image=image.delta if image else None,
        flash=flash,
        ram=head.ram - base.ram,
        crate=top.name if top else None,
        crate_flash=top.delta if top else 0,
        reason=next(iter(Accounts(matching).of("flash")), None) if is_jump else None,
    )
    # What is said of one build alone would be said again at every step.
    alone = notes_of(base, head)
    return step, [note for note in comparison_notes(matching) if note not in alone]


def _point(
    entry: SavedBuild, snapshot: Snapshot, step: SinceLast | None, capacity: int | None
) -> Point:
    commit, length = entry.commit, snapshot.image.length
    return Point(
        file=entry.file,
        commit=commit.id if commit else None,
        time=commit.time if commit else None,
        subject=commit.subject if commit else "",
        image=length,
        flash=snapshot.flash,
        ram=snapshot.ram,
        capacity=capacity,
        headroom=None if capacity is None or length is None else capacity - length,
        change=step,
    )


# Find the first bad step in a row of steps, some of which cannot be tried.


class Boundary(NamedTuple):
    """The last good step and the first bad one. No step between them can be tried."""

    good: int
    bad: int


def find_boundary(good: int, bad: int, is_bad: Callable[[int], bool | None]) -> Boundary:
    """`is_bad` gives None for a step that cannot be tried, and is asked about each at most once."""
    untried: set[int] = set()
    failures_in_a_row = 0
    while open_steps := [step for step in range(good + 1, bad) if step not in untried]:
        # Commits that do not build come in runs, so each failure doubles the stride away from them.
        stride = (1 << failures_in_a_row >> 1) * (1 if failures_in_a_row % 2 else -1)
        aim = (good + bad) // 2 + stride
        step = min(open_steps, key=lambda each: abs(each - aim))
        verdict = is_bad(step)
        if verdict is None:
            untried.add(step)
            failures_in_a_row += 1
            continue
        failures_in_a_row = 0
        good, bad = (good, step) if verdict else (step, bad)
    return Boundary(good, bad)
