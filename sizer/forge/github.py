"""GitHub and GitHub Enterprise, and the environment of GitHub Actions."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from sizer.files import read_bytes
from sizer.forge.api import Api, Refused
from sizer.forge.thread import Comment, Job, whole_number
from sizer.model.errors import SizerError

_ACTIONS_BOT = "github-actions[bot]"
_MAX_EVENT = 32 << 20


class _User(Struct):
    login: str


class _Comment(Struct):
    id: int
    user: _User | None = None  # null for a deleted account
    body: str | None = None


class _Head(Struct):
    sha: str | None = None
    ref: str | None = None


class _Pull(Struct):
    number: int | None = None
    head: _Head | None = None
    base: _Head | None = None
    merge_commit_sha: str | None = None


class _Repository(Struct):
    full_name: str = ""
    default_branch: str | None = None


class _MergeGroup(Struct):
    base_sha: str


class _WorkflowRun(Struct):
    id: int
    head_sha: str
    run_attempt: int = 1
    head_branch: str | None = None
    head_repository: _Repository | None = None


class _Event(Struct):
    number: int | None = None
    pull_request: _Pull | None = None
    workflow_run: _WorkflowRun | None = None
    merge_group: _MergeGroup | None = None
    repository: _Repository | None = None
    before: str | None = None


class GitHub:
    name = "GitHub"
    url_variable = "GITHUB_API_URL"
    default_url = "https://api.github.com"
    token_variable = "GITHUB_TOKEN"
    token_fix = "In a workflow, give the step `env: GITHUB_TOKEN: ${{ github.token }}`."
    write_fix = (
        "Give the job `permissions: pull-requests: write`. A run for a fork's pull request has a "
        "read-only token whatever it asks for: comment from a workflow_run job, as in the fork "
        "recipe in docs/ci.md."
    )
    repo_pattern = r"[\w.-]+/[\w.-]+"
    headers: Mapping[str, str] = {"Accept": "application/vnd.github+json"}
    edit_method = "PATCH"

    def job(self, environment: Mapping[str, str]) -> Job:
        repo = environment.get("GITHUB_REPOSITORY")
        event = read_event(environment.get("GITHUB_EVENT_PATH"))
        if source := event.workflow_run:
            # The run that measured is the one that counts, not the one that comments for it.
            fork = source.head_repository.full_name if source.head_repository else None
            branch = _labelled(fork, source.head_branch) or ""
            source_run = (source.id, source.run_attempt)
            return Job(repo, None, branch, source.head_sha, source_run, relayed=True)
        run_id = whole_number(environment.get("GITHUB_RUN_ID"))
        attempt = whole_number(environment.get("GITHUB_RUN_ATTEMPT")) or 1
        run = None if run_id is None else (run_id, attempt)
        ref = environment.get("GITHUB_REF", "")
        if pull := event.pull_request:
            commit = pull.head.sha if pull.head else None
            merge = environment.get("GITHUB_SHA") if ref.startswith("refs/pull/") else None
            return Job(repo, pull.number or event.number, None, commit, run, merge=merge)
        if found := re.fullmatch(r"refs/pull/(\d+)/\w+", ref):
            return Job(repo, whole_number(found[1]), run=run)
        own_branch = _labelled(repo, ref.removeprefix("refs/heads/"))
        return Job(repo, None, own_branch, environment.get("GITHUB_SHA"), run)

    def login(self, api: Api) -> str:
        try:
            return api.get("/user", _User).login
        except Refused as refusal:
            if refusal.status == 401:
                raise
            # An installation's token is no user. Taking any bot's comment for ours would not do.
            return _ACTIONS_BOT

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        # The list of a commit's pull requests leaves out those from forks.
        query = {"head": branch} if branch else {}
        pulls = api.pages(f"/repos/{repo}/pulls", list[_Pull], state="open", **query)
        return [p.number for p in pulls if p.number and p.head and p.head.sha == commit]

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        pull = api.get(f"/repos/{repo}/pulls/{number}", _Pull)
        return {pull.head.sha if pull.head else None, pull.merge_commit_sha}

    def comments(self, api: Api, repo: str, number: int) -> Iterator[Comment]:
        for found in api.pages(self.comment_path(repo, number), list[_Comment]):
            yield Comment(found.id, found.user.login if found.user else "", found.body or "")

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        tail = f"{number}/comments" if comment is None else f"comments/{comment}"
        return f"/repos/{repo}/issues/{tail}"


def _labelled(repo: str | None, branch: str | None) -> str | None:
    return f"{repo.partition('/')[0]}:{branch}" if repo and branch else None


def read_event(path: str | None) -> _Event:
    if not path:
        return _Event()
    try:
        return msgspec.json.decode(read_bytes(Path(path), _MAX_EVENT), type=_Event)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise SizerError(
            f"{path} is not a GitHub event: {error}", "Check or unset GITHUB_EVENT_PATH."
        ) from None
