"""Ask git about commits."""

import os
import subprocess
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import ANCESTOR_LENGTH, MOST_ANCESTORS, Commit

# A git hook sets these. They would point commands in a worktree at the user's own index.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}


def git(folder: Path, *arguments: str) -> str:
    """Run git and return what it prints. Raises SizerError with git's own words if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=plain_environment() | {"GIT_OPTIONAL_LOCKS": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",  # a file's name need not be UTF-8
        )
    except OSError as error:
        raise SizerError(f"git cannot be run: {error.strerror}", "Install git.") from None
    if done.returncode:
        action = next(
            word for word in arguments if word.replace("-", "").isalpha() and word != "-c"
        )
        raise SizerError(f"git {action} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.rstrip("\r\n")


def ask(folder: Path, *arguments: str) -> str | None:
    """For questions to which git answers no by failing."""
    try:
        return git(folder, *arguments)
    except SizerError:
        return None


def commit_of(folder: Path, ref: str) -> str | None:
    return ask(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def is_shallow(folder: Path) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository") == "true"


def describe_commit(folder: Path, ref: str) -> Commit:
    """What `trend` needs to order a commit. A ref that git does not know is kept as a label."""
    commit = commit_of(folder, ref)
    if commit is None:
        return Commit(ref)
    shown = git(folder, "log", "-1", "--no-show-signature", "--format=%ct %s", commit)
    time, _, subject = shown.encode(errors="replace").decode().partition(" ")
    depth = None if is_shallow(folder) else int(git(folder, "rev-list", "--count", commit))
    ancestors = git(folder, "rev-list", f"--max-count={MOST_ANCESTORS}", "--skip=1", commit)
    ancestry = " ".join(each[:ANCESTOR_LENGTH] for each in ancestors.split())
    return Commit(commit, int(time), depth, subject, ancestry)
