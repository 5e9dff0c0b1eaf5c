"""The user's git checkout, and the commit that its change sits on."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit
from sizer.vcs.git import ask, commit_of, describe_commit, git, is_shallow

_DEEPEN = (
    "Run `git fetch --unshallow`. In CI, set fetch-depth: 0 on GitHub or GIT_DEPTH: 0 on GitLab."
)
_HASH = "[0-9a-f]{40,64}"


@dataclass(frozen=True)
class Checkout:
    root: Path
    head: Commit
    parents: tuple[str, ...]


def find_checkout(folder: Path) -> Checkout | None:
    root = ask(folder, "rev-parse", "--show-toplevel")
    head = describe_commit(folder, "HEAD") if root else None
    if not root or not head or head.time is None:
        return None
    # In a shallow clone, only the commit's own text still lists its parents.
    header = git(folder, "cat-file", "commit", head.id).partition("\n\n")[0]
    parents = re.findall(rf"^parent ({_HASH})$", header, re.MULTILINE)
    return Checkout(Path(root).resolve(), head, tuple(parents))


def why_no_checkout(folder: Path) -> str:
    try:
        git(folder, "rev-parse", "--verify", "HEAD")
    except SizerError as error:
        return error.message
    return f"{folder} is not in a git checkout"


def names_a_commit(checkout: Checkout, ref: str) -> bool:
    """Also a pull request's target branch, which the clone of a CI job may not have."""
    return bool(_target(checkout.root, ref)) or ref == _target_branch()


def _target(root: Path, ref: str) -> str | None:
    # A CI checkout has remote branches only.
    return commit_of(root, ref) or commit_of(root, f"origin/{ref}")


def _target_branch() -> str | None:
    env = os.environ
    return env.get("GITHUB_BASE_REF") or env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")


def base_commit(checkout: Checkout, ref: str) -> Commit:
    """The first parent of a PR's merge commit, or else the merge base with `ref`."""
    root = checkout.root
    if parent := _pull_request_parent(checkout, ref):
        if not commit_of(root, parent):
            raise SizerError(
                f"{root} is a shallow clone without {parent[:12]}, the commit that this pull "
                "request is merged into",
                "Run `git fetch --deepen=1`. In CI, set fetch-depth: 2 on GitHub or GIT_DEPTH: 2 "
                "on GitLab.",
            )
        return describe_commit(root, parent)

    target = _target(root, ref)
    if target is None:
        unknown = f'--base "{ref}" is neither a folder nor a commit that {root} has'
        if is_shallow(root):
            raise SizerError(f"{unknown}, which is a shallow clone", _DEEPEN)
        raise SizerError(unknown, "Check its spelling, or run `git fetch`.")
    if common := ask(root, "merge-base", "HEAD", target):
        return describe_commit(root, common)
    if is_shallow(root):
        raise SizerError(
            f"{root} is a shallow clone, which lacks the commit where HEAD left {ref}", _DEEPEN
        )
    raise SizerError(f"HEAD and {ref} have no commit in common", "Name the branch that it left.")


def _pull_request_parent(checkout: Checkout, ref: str) -> str | None:
    """Not for just any merge: the first parent of "merge main into my branch" is the branch."""
    root, head, parents, env = checkout.root, checkout.head, checkout.parents, os.environ
    made_by_forge = (
        re.fullmatch(f"Merge {_HASH} into {_HASH}", head.subject)
        or (env.get("GITHUB_SHA") == head.id and env.get("GITHUB_REF", "").startswith("refs/pull/"))
        or (
            env.get("CI_COMMIT_SHA") == head.id
            and env.get("CI_MERGE_REQUEST_EVENT_TYPE") in ("merged_result", "merge_train")
        )
    )
    if len(parents) != 2 or not made_by_forge:
        return None
    # Someone who names a release, or counts back from HEAD, means just that.
    if re.search(r"^HEAD$|[~^]", ref) or commit_of(root, f"refs/tags/{ref}"):
        return None
    branch = _target_branch()
    is_target = not branch or f"/{ref}".endswith(f"/{branch}") or re.fullmatch(_HASH, ref)
    return parents[0] if is_target else None
