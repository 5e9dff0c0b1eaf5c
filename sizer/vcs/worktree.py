"""Temporary copies of the user's checkout, and what the checkout holds beyond its commit.

A copy is called a twin: its path is as long as that of the original.
"""

import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.processes import uninterrupted
from sizer.vcs.git import Checkout, ask, commit_of, git

_PREFIX = ".sizer-"
_TRIES = 20
_SUBMODULE = "160000 commit "
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")

_NEVER_COPIED = (".git", ".sizer", ".pio", ".vs")
_MARKS_OF_A_BUILD = ("CACHEDIR.TAG", "CMakeCache.txt", "build.ninja", "pyvenv.cfg")
_BUILD_FOLDER = re.compile(r"(?i)[._]?(build|out|output|obj|bin|target|debug|release)([-_.].*)?")
_PRODUCTS = (".o", ".obj", ".d", ".elf", ".map", ".gch", ".su", ".lst")
# Kconfig writes these from the defaults, and from then on they win over the defaults.
_GENERATED_CONFIGS = ("sdkconfig", "sdkconfig.old", ".config", ".config.old")

SUBMODULE_MODE = "160000"
# A user's settings can make git trust less of a file's status, or ask a daemon.
_STRICT_STATUS = (
    "-c", "core.fsmonitor=false", "-c", "core.trustctime=true", "-c", "core.checkStat=default",
    "-c", "core.untrackedCache=false",
)  # fmt: skip
_ORDINARY = "H"
_SKIPPED = "S"


@contextmanager
def twin_folder(original: Path) -> Iterator[Path]:
    """An empty folder whose path is, if at all possible, as long as that of `original`.

    Builds put their paths into firmware, so another length would be another size. Beside the
    original it also finds the same `../library` and the same `.cargo/config.toml` above it.
    """
    folder = _make_twin(original)
    try:
        yield folder
    finally:
        with uninterrupted():
            remove_tree(folder)


def _make_twin(original: Path) -> Path:
    for parent in (original.parent, Path(tempfile.gettempdir()).resolve()):
        length = len(os.fsencode(original)) - len(os.fsencode(parent / "x")) + 1
        for _ in range(_TRIES if length > 0 else 0):
            folder = parent / _random_name(length, original.name)
            with suppress(OSError):
                folder.mkdir(mode=0o700)
                return folder
    return Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()


def _random_name(length: int, like: str) -> str:
    """`length` bytes. It has the letters of `like` that are not ASCII, if they fit, and so is as
    long in the code page in which a Windows compiler writes paths.
    """
    letters = [letter for letter in like if not letter.isascii()]
    secrets.SystemRandom().shuffle(letters)
    kept = "".join(letters) if len(os.fsencode("".join(letters))) <= length else ""
    length -= len(os.fsencode(kept))
    return (_PREFIX[: max(length - 3, 0)] + secrets.token_hex(length))[:length] + kept


@contextmanager
def worktree(root: Path, commit: str) -> Iterator[Path]:
    """A worktree at `commit` that holds no files yet. `switch` or a copy fills it."""
    with twin_folder(root) as folder:
        try:
            git(
                root,
                *_NO_HOOKS,
                "worktree",
                "add",
                "--detach",
                "--no-checkout",
                str(folder),
                commit,
            )
            yield folder
        finally:
            with uninterrupted():
                remove_tree(folder)  # git gives up on a folder that a build has made read-only
                ask(root, "worktree", "remove", "--force", "--force", str(folder))


def switch(root: Path, folder: Path, commit: str) -> None:
    """Make the worktree `folder` hold the files of `commit`, and nothing else."""
    for _, name in _submodules(folder):
        remove_tree(folder / name)
    git(folder, *_NO_HOOKS, "checkout", "--force", "--detach", "--no-recurse-submodules", commit)
    git(folder, "clean", "-ffdx")
    _match_line_ends(root, folder)
    _add_submodules(root, folder)


def _match_line_ends(root: Path, folder: Path) -> None:
    """Where git converts line ends, give the worktree's files those that the checkout's have.

    git leaves a file that the user wrote as it is, but checks it out with CRLF. A page that the
    firmware embeds would then be larger in the base, and hide growth.
    """
    converts_all = (ask(root, "config", "core.autocrlf") or "false") != "false"
    if not converts_all and os.name != "nt":
        return
    wanted, changed = _line_ends(root), False
    for key, ends in _line_ends(folder).items():
        name, _, attributes = key
        is_converted = converts_all or attributes.startswith("text")
        if is_converted and attributes != "-text" and {ends, wanted.get(key)} == {"lf", "crlf"}:
            file = folder / name
            old, new = (b"\r\n", b"\n") if ends == "crlf" else (b"\n", b"\r\n")
            file.write_bytes(file.read_bytes().replace(old, new))
            changed = True
    if changed:
        git(folder, "-c", "core.safecrlf=false", "add", "--update")  # or they count as edited


def _line_ends(folder: Path) -> dict[tuple[str, str, str], str]:
    """Those of each file, by its name, its line ends in the index and its attributes."""
    listed = git(folder, "ls-files", "--eol", "-z")
    found = re.findall(r"i/(\S*) +w/(\S*) +attr/([^\t]*)\t([^\0]+)", listed)
    return {(name, stored, attributes.strip()): ends for stored, ends, attributes, name in found}


def remove_tree(folder: Path) -> None:
    """Remove a folder, also where a build has made folders read-only, as package caches do."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, files in os.walk(folder):
        for path in (Path(parent, name) for name in (*names, *files)):
            with suppress(OSError):
                if not path.is_symlink() and (path.is_dir() or os.name == "nt"):
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _submodules(folder: Path) -> Iterator[tuple[str, str]]:
    """The commit and the path of each."""
    for entry in git(folder, "ls-tree", "-r", "-z", "HEAD").split("\0"):
        if entry.startswith(_SUBMODULE):
            commit, _, name = entry.removeprefix(_SUBMODULE).partition("\t")
            yield commit, name


def _add_submodules(source: Path, folder: Path) -> None:
    """Take them from the user's own copies, which needs no network and no credentials."""
    for commit, name in _submodules(folder):
        own, copy = source / name, folder / name
        present = (own / ".git").exists()
        if present and commit_of(own, commit):
            git(folder, *_NO_HOOKS, "clone", "--shared", "--no-checkout", str(own), str(copy))
            if not commit_of(copy, commit):  # a shallow submodule cannot be shared
                git(copy, "fetch", "--depth=1", str(own), commit)
            git(copy, *_NO_HOOKS, "checkout", "--detach", commit)
            _match_line_ends(own, copy)
            _add_submodules(own, copy)
        elif present or not own.is_dir():  # one that head does without is left empty here too
            _fetch_submodule(folder, name, commit)


def _fetch_submodule(folder: Path, name: str, commit: str) -> None:
    try:
        git(folder, "submodule", "update", "--init", "--recursive", "--", name)
    except SizerError as error:
        raise SizerError(
            f"the base needs {commit[:12]} of the submodule {name}: {error.message}",
            f"Fetch that commit into {name}.",
        ) from None


@contextmanager
def tree_copy(
    root: Path, checkout: Checkout | None, outputs: Collection[Path], only_tracked: bool = False
) -> Iterator[Path]:
    """A copy of the working tree, edits included, without what earlier builds have left in it.

    In git the copy is a worktree, so that a build can still ask git for its version.
    """
    with worktree(root, checkout.head.id) if checkout else twin_folder(root) as twin:
        tracked = _tracked(root) if checkout else set()

        def left_out(folder: str, names: list[str]) -> list[str]:
            paths = (Path(folder, name) for name in names)
            return [
                path.name
                for path in paths
                if path not in tracked
                and (only_tracked or _is_left_by_a_build(path, outputs, bool(checkout)))
            ]

        # The copies are new, so that nothing that was generated from them counts as up to date.
        try:
            shutil.copytree(
                root,
                twin,
                symlinks=True,
                ignore=left_out,
                copy_function=shutil.copy,
                dirs_exist_ok=True,
            )
        except shutil.Error as error:
            file, _, reason = error.args[0][0]
            raise SizerError(
                f"{file} cannot be copied for a build in another folder: {reason}",
                "Close the program that has it open. On Windows, a link needs Developer Mode.",
            ) from None
        for output in outputs:
            if output.is_relative_to(root) and output.parent.is_dir():
                (twin / output.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        if checkout:
            ask(twin, "reset", "--quiet")
        yield twin


def _tracked(root: Path) -> set[Path]:
    """The files, and the folders that hold them."""
    names = git(root, "ls-files", "-z", "--recurse-submodules").split("\0")
    files = {root / name for name in names if name}
    return files | {
        above for folder in {file.parent for file in files} for above in (folder, *folder.parents)
    }


def _is_left_by_a_build(path: Path, outputs: Collection[Path], in_git: bool) -> bool:
    if path.name in _NEVER_COPIED or path in outputs:
        return True
    if os.path.isdir(path):  # noqa: PTH112
        if any(os.path.lexists(path / mark) for mark in _MARKS_OF_A_BUILD):
            return True
        if not any(output.is_relative_to(path) for output in outputs):
            return False
        ignored = in_git and ask(path.parent, "check-ignore", "--", path.name)
        return bool(ignored or _BUILD_FOLDER.fullmatch(path.name))
    if path.name in _GENERATED_CONFIGS:
        return in_git or path.with_name(f"{path.name}.defaults").exists()
    return path.suffix in _PRODUCTS or not (path.is_symlink() or path.is_file())


@dataclass(frozen=True)
class TreeState:
    """How a checkout and its submodules differ from the commit, whatever `git status` hides.

    A path in `untracked` or `ignored` may be a folder.
    """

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
class _IndexEntry:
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
            repository, *_STRICT_STATUS, "status", "--porcelain", "-z", "--no-renames", *options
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


def _repositories(root: Path) -> Iterator[tuple[Path, list[_IndexEntry]]]:
    entries = []
    for line in filter(None, git(root, "ls-files", "-z", "-v", "--stage").split("\0")):
        details, _, name = line.partition("\t")
        flag, mode, blob, _ = details.split()
        entries.append(_IndexEntry(flag, mode, blob, name))
    yield root, entries
    for entry in entries:
        if entry.mode == SUBMODULE_MODE and (root / entry.name / ".git").exists():
            yield from _repositories(root / entry.name)


def _hides_an_edit(repository: Path, entry: _IndexEntry) -> bool:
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
