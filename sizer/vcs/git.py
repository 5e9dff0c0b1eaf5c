"""Ask git about the user's checkout and its commits, and fetch those that a CI job lacks."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.model.errors import SizerError
from sizer.model.snapshot import ANCESTOR_LENGTH, MAX_ANCESTORS, Commit
from sizer.processes import run

# A git hook sets these. They would point commands in a worktree at the user's own index.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_PREFIX")

_DEEPEN = (
    "Run `git fetch --unshallow`. In CI, set fetch-depth: 0 on GitHub or GIT_DEPTH: 0 on GitLab."
)
_HASH = "[0-9a-f]{40,64}"

MAX_COMMITS = 100_000

_GLOBAL = "GIT_CONFIG_GLOBAL"
_ALL_REFS = ("+refs/heads/*:refs/remotes/origin/*", "refs/tags/*:refs/tags/*")


def plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}


def git(folder: Path, *arguments: str) -> str:
    """Run git and return what it prints. Raises SizerError with git's own words if it fails."""
    env = plain_environment() | {"GIT_OPTIONAL_LOCKS": "0"}
    try:
        # A file's name need not be UTF-8.
        done = run(["git", *arguments], folder, env, errors="surrogateescape")
    except OSError as error:
        raise SizerError(f"git cannot be run: {error.strerror}", "Install git.") from None
    if done.returncode:
        action = next(
            word for word in arguments if word.replace("-", "").isalpha() and word != "-c"
        )
        raise SizerError(f"git {action} failed in {folder}: {done.stderr.strip()}")
    return done.stdout.rstrip("\r\n")


def ask(folder: Path, *arguments: str) -> str | None:
    """What git prints, or None if it fails, which is how it answers many questions with no."""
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
    # A check describes several commits, so each start of git answers as much as it can.
    verify = ("--verify", "--end-of-options", f"{ref}^{{commit}}")
    found = ask(folder, "rev-parse", "--is-shallow-repository", *verify)
    if found is None:
        return Commit(ref)
    shallow, commit = found.split()
    most = f"--max-count={MAX_ANCESTORS + 1}"
    log = git(folder, "log", most, "--no-show-signature", "--format=%H %ct %s", commit)
    own, *ancestors = log.encode(errors="replace").decode().split("\n")
    _, time, subject = own.split(" ", 2)
    if shallow == "true":
        depth = None
    elif len(ancestors) < MAX_ANCESTORS:
        depth = 1 + len(ancestors)
    else:
        depth = int(git(folder, "rev-list", "--count", commit))
    ancestry = " ".join(line[:ANCESTOR_LENGTH] for line in ancestors)
    return Commit(commit, int(time), depth, subject, ancestry)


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
    """Whether the ref is known, or is a pull request's target, which a CI clone may lack."""
    return bool(resolve_ref(checkout.root, ref)) or ref == _target_branch()


def resolve_ref(root: Path, ref: str) -> str | None:
    """The hash of the ref or else of origin's, since a CI checkout has remote branches only."""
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

    target = resolve_ref(root, ref)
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
    """HEAD's first parent, if the forge made HEAD by merging a pull request into `ref`.

    No other merge counts: the first parent of "merge main into my branch" is the branch.
    """
    root, head, parents, env = checkout.root, checkout.head, checkout.parents, os.environ
    made_by_forge = (
        re.fullmatch(f"Merge {_HASH} into {_HASH}", head.subject)
        # Gitea and Forgejo run a job on refs/pull/N/head, which is the author's own commit.
        or (
            env.get("GITHUB_SHA") == head.id
            and re.fullmatch(r"refs/pull/\d+/merge", env.get("GITHUB_REF", ""))
        )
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


def require_commit(root: Path, ref: str) -> Commit:
    found = resolve_ref(root, ref)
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


def fetch_parents(checkout: Checkout) -> None:
    """Deepen a CI job's clone by one commit. If that fails, the check says what is missing."""
    if not commit_of(checkout.root, "HEAD^"):
        _fetch(checkout, "--no-tags", "--depth=2", "origin", checkout.head.id)


def fetch_history(checkout: Checkout, ref: str) -> None:
    """Fetch all that is needed to find where HEAD left `ref`."""
    if is_shallow(checkout.root):
        _fetch(checkout, "--unshallow", "origin", checkout.head.id, *_ALL_REFS)
    if re.fullmatch(_HASH, ref):
        # After a force push no branch leads to it, but the forge still has it for a while.
        if not commit_of(checkout.root, ref):
            _fetch(checkout, "--no-tags", "origin", ref)
    elif not (resolve_ref(checkout.root, ref)):
        _fetch(checkout, "origin", *_ALL_REFS)


def _fetch(checkout: Checkout, *arguments: str) -> None:
    ask(checkout.root, "fetch", "--quiet", "--no-recurse-submodules", *arguments)


@contextmanager
def trust_ci_checkout(folder: Path) -> Iterator[None]:
    """Let git open a checkout that belongs to another user, as a CI job's does in a container.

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
