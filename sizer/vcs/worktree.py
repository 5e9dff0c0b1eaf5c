"""A temporary git worktree, at a path as long as that of the user's own checkout."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.processes import uninterrupted
from sizer.vcs.git import ask, commit_of, git

_PREFIX = ".sizer-"
_TRIES = 20
_SUBMODULE = "160000 commit "
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")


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
            start = _PREFIX[: max(length - 3, 0)]
            folder = parent / (start + secrets.token_hex(length))[:length]
            with suppress(OSError):
                folder.mkdir(mode=0o700)
                return folder
    return Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()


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
    _add_submodules(root, folder)


def remove_tree(folder: Path) -> None:
    """Also where a build has made folders read-only, as package caches do."""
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
