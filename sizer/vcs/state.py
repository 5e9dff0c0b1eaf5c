"""What a checkout holds beyond its commit, including what `git status` is told not to show."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sizer.vcs.git import git

SUBMODULE_MODE = "160000"
# A user's settings can make git trust less of a file's status, or ask a daemon.
_THOROUGH = (
    "-c", "core.fsmonitor=false", "-c", "core.trustctime=true", "-c", "core.checkStat=default",
    "-c", "core.untrackedCache=false",
)  # fmt: skip
_ORDINARY = "H"
_SKIPPED = "S"


@dataclass(frozen=True)
class TreeState:
    """All of it covers submodules too. A path in `untracked` or `ignored` may be a folder."""

    edited: bool  # a tracked file is not as the commit has it
    untracked: frozenset[Path]
    ignored: frozenset[Path]
    stamps: dict[Path, tuple[int, int] | None]  # of each tracked file; any write changes it

    def extras(self, but: Iterable[Path]) -> set[Path]:
        """What git does not track, apart from these paths and all under them."""
        known = list(but)
        others = self.untracked | self.ignored
        return {path for path in others if not _holds_only(path, known)}


@dataclass(frozen=True)
class _Entry:
    flag: str
    mode: str
    blob: str
    name: str


def read_state(root: Path) -> TreeState:
    edited = False
    untracked, ignored = set(), set()
    stamps: dict[Path, tuple[int, int] | None] = {}
    for repository, entries in _repositories(root):
        options = ("--ignored", "--untracked-files=normal", "--ignore-submodules=dirty")
        status = git(
            repository, *_THOROUGH, "status", "--porcelain", "-z", "--no-renames", *options
        )
        for line in filter(None, status.split("\0")):
            if line.startswith("?? "):
                untracked.add(repository / line[3:])
            elif line.startswith("!! "):
                ignored.add(repository / line[3:])
            else:
                edited = True
        edited = edited or any(_hides_an_edit(repository, entry) for entry in entries)
        for entry in entries:
            if entry.mode != SUBMODULE_MODE:
                stamps[repository / entry.name] = _stamp(repository / entry.name)
            elif not (repository / entry.name / ".git").exists():
                # git does not look into the folder of a submodule that is not checked out.
                untracked.update((repository / entry.name).glob("*"))
    return TreeState(edited, frozenset(untracked), frozenset(ignored), stamps)


def _repositories(root: Path) -> Iterator[tuple[Path, list[_Entry]]]:
    entries = []
    for line in filter(None, git(root, "ls-files", "-z", "-v", "--stage").split("\0")):
        details, _, name = line.partition("\t")
        flag, mode, blob, _ = details.split()
        entries.append(_Entry(flag, mode, blob, name))
    yield root, entries
    for entry in entries:
        if entry.mode == SUBMODULE_MODE and (root / entry.name / ".git").exists():
            yield from _repositories(root / entry.name)


def _hides_an_edit(repository: Path, entry: _Entry) -> bool:
    """git does not look at a file that is marked assume-unchanged or skip-worktree."""
    if entry.flag == _ORDINARY or entry.mode == SUBMODULE_MODE:
        return False
    if not (repository / entry.name).is_file():
        return entry.flag != _SKIPPED  # a sparse checkout leaves it out of worktrees too
    return git(repository, "hash-object", "--", entry.name) != entry.blob


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.lstat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns


def _holds_only(path: Path, known: list[Path]) -> bool:
    if any(path.is_relative_to(each) for each in known):
        return True
    leads_to_one = any(each.is_relative_to(path) for each in known) and os.path.isdir(path)  # noqa: PTH112
    return leads_to_one and all(_holds_only(child, known) for child in path.iterdir())
