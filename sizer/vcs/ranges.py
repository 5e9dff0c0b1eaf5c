"""The commits that a user's refs and ranges stand for."""

from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit
from sizer.vcs.git import ask, commit_of, describe_commit, git, is_shallow

MAX_COMMITS = 100_000


def require_commit(root: Path, ref: str) -> Commit:
    # A CI checkout has remote branches only.
    found = commit_of(root, ref) or commit_of(root, f"origin/{ref}")
    if found is None:
        fetch = "git fetch --unshallow" if is_shallow(root) else "git fetch"
        raise SizerError(f'{root} has no commit "{ref}"', f"Check its spelling, or run `{fetch}`.")
    return describe_commit(root, found)


def first_parents(root: Path, start: str | None, end: str) -> list[str]:
    """The hashes from `start` to `end`, both included, oldest first. A merge is one step."""
    last = require_commit(root, end).id
    first = require_commit(root, start).id if start else None
    if first and ask(root, "merge-base", "--is-ancestor", first, last) is None:
        raise SizerError(
            f"{start} is not an ancestor of {end}",
            f"Give the older commit first, or start at `git merge-base {start} {end}`.",
        )
    span = f"{first}..{last}" if first else last
    listed = git(root, "rev-list", "--first-parent", f"--max-count={MAX_COMMITS + 1}", span).split()
    if not listed:
        raise SizerError(
            f"there is no commit after {start} up to {end}",
            "Start further back, as with HEAD~20.",
        )
    if len(listed) > MAX_COMMITS:
        raise SizerError(
            f"the range has more than {MAX_COMMITS:,} commits, which is the limit",
            "Start later.",
        )
    return [*([first] if first else []), *reversed(listed)]


def split_range(text: str) -> tuple[str | None, str]:
    """The two ends of "v1.0..main" or "v1.0..". One ref alone stands for its whole history."""
    if "..." in text or not text.strip():
        raise SizerError(
            f'"{text}" is not a range of commits', "Write it as v1.0..main or HEAD~20..HEAD."
        )
    start, dots, end = text.partition("..")
    return (start or "HEAD", end or "HEAD") if dots else (None, text)
