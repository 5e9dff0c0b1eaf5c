"""Make a CI job's clone usable: fetch the history that it lacks, and let git open it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.vcs.checkout import Checkout
from sizer.vcs.git import ask, commit_of, git, is_shallow

_GLOBAL = "GIT_CONFIG_GLOBAL"
_ALL_REFS = ("+refs/heads/*:refs/remotes/origin/*", "refs/tags/*:refs/tags/*")


def fetch_parents(checkout: Checkout) -> None:
    """What fails here or in `fetch_history` is explained by the check."""
    if not commit_of(checkout.root, "HEAD^"):
        _fetch(checkout, "--no-tags", "--depth=2", "origin", checkout.head.id)


def fetch_history(checkout: Checkout, ref: str) -> None:
    """All that is needed to find where HEAD left `ref`."""
    if is_shallow(checkout.root):
        _fetch(checkout, "--unshallow", "origin", checkout.head.id, *_ALL_REFS)
    if re.fullmatch("[0-9a-f]{40,64}", ref):
        # After a force push no branch leads to it, but the forge still has it for a while.
        if not commit_of(checkout.root, ref):
            _fetch(checkout, "--no-tags", "origin", ref)
    elif not (commit_of(checkout.root, ref) or commit_of(checkout.root, f"origin/{ref}")):
        _fetch(checkout, "origin", *_ALL_REFS)


def _fetch(checkout: Checkout, *arguments: str) -> None:
    ask(checkout.root, "fetch", "--quiet", "--no-recurse-submodules", *arguments)


@contextmanager
def trusting_the_job(folder: Path) -> Iterator[None]:
    """In a container, the job's checkout belongs to another user, and git refuses to open it.

    The exception holds for this process and its builds alone. Older gits take it only from a
    global configuration, so they are given one that includes the user's.
    """
    if not os.environ.get("CI") or ask(folder, "rev-parse", "--git-dir") or not _in_git(folder):
        yield
        return
    before = os.environ.get(_GLOBAL)
    settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    with TemporaryDirectory() as scratch:
        file = str(Path(scratch, "config"))
        for own in [before] if before else [f"{settings}/git/config", "~/.gitconfig"]:
            git(Path(scratch), "config", "--file", file, "--add", "include.path", own)
        # Each submodule is a repository of its own.
        git(Path(scratch), "config", "--file", file, "--add", "safe.directory", "*")
        os.environ[_GLOBAL] = file
        try:
            yield
        finally:
            del os.environ[_GLOBAL]
            os.environ.update({_GLOBAL: before} if before else {})


def _in_git(folder: Path) -> bool:
    return any(os.path.lexists(each / ".git") for each in (folder, *folder.parents))
