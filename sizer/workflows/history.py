"""Many commits: build them into the cache, search them for a growth, and find saved builds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.diff import diff_of
from sizer.analysis.matching import Matching, match
from sizer.analysis.trend import SavedBuild, commit_label, find_boundary, trend
from sizer.budget import ImageBudget
from sizer.budget.edits import total_of
from sizer.budget.judge import Base, judge, place_head
from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.sizes import signed
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.trend import Bisection, Trend, Unbuilt
from sizer.model.view import View
from sizer.readers.elf import parse_elf
from sizer.store.file import MARK, decode_snapshot, encode_snapshot, is_json
from sizer.store.loading import Input, load
from sizer.vcs.git import describe_commit, first_parents, split_range
from sizer.workflows.building import BuildFailed, Builds, NoSuchImage
from sizer.workflows.publishing import for_storing

MAX_SEARCHED = 200_000  # files and folders inside one folder


def measure_history(
    builds: Builds, images: Sequence[ImageBudget], commits: str, progress: Callable[[str], None]
) -> Trend:
    """Each image over a range such as "v1.0..main". A commit that is in the cache is not built."""
    root = builds.require_checkout().root
    hashes = first_parents(root, *split_range(commits))
    measured = _MeasuredCommits(builds)
    unbuilt = []
    for number, commit_id in enumerate(hashes, 1):
        commit = describe_commit(root, commit_id)
        progress(f"[{number}/{len(hashes)}] {commit_label(commit.id)} {commit.subject}")
        for image in images:
            try:
                measured.add(image, commit)
            except (BuildFailed, NoSuchImage) as error:
                unbuilt.append(Unbuilt(image.name, commit.id, commit.subject, error.message))
    if not measured.entries:
        raise SizerError(
            f"no commit of {commits} builds. At the last, {unbuilt[-1].reason}",
            "`build` must work in a fresh checkout, without untracked files.",
        )
    found = trend(measured.entries, measured.open)
    return replace(found, unbuilt=tuple(unbuilt), notes=(*found.notes, *measured.notes))


class _MeasuredCommits:
    """The builds so far. They stay on disk, since a long history would not fit in memory."""

    def __init__(self, builds: Builds) -> None:
        self.entries: list[SavedBuild] = []
        self.notes: dict[str, None] = {}
        self._builds = builds
        self._images: dict[str | None, ImageBudget] = {}
        self._uncached: dict[SavedBuild, bytes] = {}

    def add(self, image: ImageBudget, commit: Commit) -> None:
        built = self._builds.at(image, commit)
        snapshot = built.snapshot
        entry = SavedBuild(
            file=str(built.cache_file or f"{image.name} at {commit.id}"),
            elf_name=snapshot.name,
            machine=snapshot.target.machine,
            image_name=image.name,
            commit=commit,
        )
        self.entries.append(entry)
        self.notes.update(dict.fromkeys(built.notes))
        self._images[image.name] = image
        if built.cache_file is None:
            self._uncached[entry] = encode_snapshot(for_storing(snapshot, self._builds.checkout))

    def open(self, entry: SavedBuild) -> Snapshot:
        """With the capacity that today's budget gives."""
        if entry in self._uncached:
            snapshot = decode_snapshot(self._uncached[entry], entry.file)
        else:
            snapshot = load(Input(Path(entry.file)))
        return place_head(self._images[entry.image_name], snapshot).snapshot


@dataclass(frozen=True, kw_only=True)
class BisectRequest:
    good: str
    bad: str
    growth: int | None  # None asks for the first commit that breaks today's budget
    view: View  # its space is the one that `growth` is of


def bisect(
    builds: Builds, image: ImageBudget, request: BisectRequest, progress: Callable[[str], None]
) -> tuple[Bisection, Matching]:
    """The answer, and the two builds that its diff compares."""
    hashes = first_parents(builds.require_checkout().root, request.good, request.bad)
    search = _CommitSearch(builds, image, request, hashes, progress)
    search.require_good_start()
    good, bad = find_boundary(0, search.bad_end(), search.is_bad)
    commit, unbuilt = search.commit(bad), tuple(hashes[good + 1 : bad])
    matching = match(search.snapshots[good], search.snapshots[bad])
    change = diff_of(matching, request.view)
    found = Bisection(
        commit=commit.id,
        subject=commit.subject,
        image=image.name,
        reason=search.faults[bad],
        builds=search.builds_run,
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
    request: BisectRequest
    hashes: Sequence[str]
    progress: Callable[[str], None]
    builds_run: int = 0
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)  # "" for a good commit
    failures: dict[int, SizerError] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)

    def commit(self, index: int) -> Commit:
        return describe_commit(self.builds.require_checkout().root, self.hashes[index])

    def require_good_start(self) -> None:
        is_bad, good = self.is_bad(0), self.request.good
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
        label, growth = commit_label(self.hashes[last]), self.request.growth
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

    def is_bad(self, index: int) -> bool | None:
        """None if the commit does not build."""
        if index not in self.faults and index not in self.failures:
            commit = self.commit(index)
            outcome = self._try(index, commit)
            self.progress(f"{commit_label(commit.id)} {outcome}: {commit.subject}")
        return bool(self.faults[index]) if index in self.faults else None

    def _try(self, index: int, commit: Commit) -> str:
        try:
            built = self.builds.at(self.image, commit)
        except (BuildFailed, NoSuchImage) as error:
            self.builds_run += isinstance(error, BuildFailed)
            self.failures[index] = error
            return "does not build"
        self.builds_run += built.origin.how == "built"
        self.notes.update(dict.fromkeys(built.notes))
        self.snapshots[index] = replace(built.snapshot, commit=commit)
        self.faults[index] = self._fault(index)
        return "is bad" if self.faults[index] else "is good"

    def _fault(self, index: int) -> str:
        growth, snapshot = self.request.growth, self.snapshots[index]
        if growth is not None:
            return self._growth_at(index) if self._delta(index) >= growth else ""
        verdict = judge(self.image, place_head(self.image, snapshot), Base(self.snapshots[0]))
        broken = [rule.message for rule in verdict.rules if not (rule.ok or rule.warn)]
        if verdict.error and not broken:
            label = commit_label(self.hashes[index])
            raise SizerError(f"the budget cannot be checked at {label}: {verdict.error}")
        return "; ".join(broken)

    def _delta(self, index: int) -> int:
        space = self.request.view.space
        return total_of(self.snapshots[index], space) - total_of(self.snapshots[0], space)

    def _growth_at(self, index: int) -> str:
        space, good = self.request.view.space, self.request.good
        return f"{space} has changed by {signed(self._delta(index))} since {good}"


def find_entries(paths: Sequence[Path]) -> list[SavedBuild]:
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _builds_in(path) if path.is_dir() else (path,):
            files.setdefault(file.absolute(), file)
    return [_entry(file) for file in files.values()]


def _builds_in(folder: Path) -> list[Path]:
    """Its snapshots or, if it has none, its ELF files. In natural order: v1.9 before v1.10."""

    inside = list(islice(folder.rglob("*"), MAX_SEARCHED + 1))
    if len(inside) > MAX_SEARCHED:
        raise SizerError(
            f"{folder} holds more than {MAX_SEARCHED:,} files, which is the limit",
            "Name the folder that holds the snapshots.",
        )

    def ending(suffix: str) -> list[Path]:
        return [path for path in inside if path.suffix.lower() == suffix and path.is_file()]

    # CI artifacts hold reports and other JSON beside the snapshots.
    mark = f'"{MARK}"'.encode()
    found = [path for path in ending(".json") if mark in read_bytes(path)] or ending(".elf")
    if not found:
        raise SizerError(
            f"{folder} holds no snapshot and no .elf file",
            "Save some with `sizer check --save DIR` or `sizer snapshot`.",
        )
    return sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.as_posix()), p))


def _entry(path: Path) -> SavedBuild:

    data, file = read_bytes(path), str(path)
    if not path.is_file():
        raise SizerError(f"{path} is a pipe, and trend reads each build twice", "Save it first.")
    if is_json(data):
        saved = decode_snapshot(data, file)
        machine, sizes = saved.target.machine, (saved.flash, saved.ram)
        return SavedBuild(file, saved.name, machine, saved.image_name, saved.commit, sizes)

    return SavedBuild(file, path.name, parse_elf(data, file).machine)
