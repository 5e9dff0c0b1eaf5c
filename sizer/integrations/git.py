"""Ask git about commits."""

import subprocess
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit


def git(folder: Path, *arguments: str) -> str:
    """Run git and return what it prints. Raises SizerError with git's own words if it fails."""
    try:
        done = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise SizerError(f"git cannot be run: {error.strerror}", "Install git.") from None
    if done.returncode:
        raise SizerError(f"git {arguments[0]} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()


def describe_commit(folder: Path, ref: str) -> Commit:
    """What `trend` needs to order a commit. A ref that git does not know is kept as a label."""
    try:
        commit = git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    except SizerError:
        return Commit(ref)
    shown = git(folder, "log", "-1", "--no-show-signature", "--format=%ct %s", commit)
    time, _, subject = shown.partition(" ")
    shallow = git(folder, "rev-parse", "--is-shallow-repository") == "true"
    depth = None if shallow else int(git(folder, "rev-list", "--count", commit))
    return Commit(commit, int(time), depth, subject)
