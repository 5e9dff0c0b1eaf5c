"""The forges' APIs for comments, and what their CI jobs' environments tell.

Gitea and Forgejo have GitHub's routes, events and variables, so `GitHub` serves them too.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

import httpx
import msgspec
from msgspec import Struct

from sizer.files import read_bytes
from sizer.forge.api import Api, Refused
from sizer.model.errors import SizerError

_ACTIONS_BOT = "github-actions[bot]"
_MAX_EVENT = 32 << 20

# A CI system's own flag says more than an address, and an address more than a token.
_SIGNS = (
    ("GITHUB_ACTIONS", "github"),
    ("GITLAB_CI", "gitlab"),
    ("CI_API_V4_URL", "gitlab"),
    ("GITHUB_API_URL", "github"),
    ("GITHUB_TOKEN", "github"),
    ("GITLAB_TOKEN", "gitlab"),
)


@dataclass(frozen=True)
class CiJob:
    """What the CI environment tells. None of it comes from a report."""

    repo: str | None = None
    number: int | None = None
    branch: str | None = None  # to look the number up by; on GitHub, OWNER:BRANCH
    commit: str | None = None  # the pull request's head when the run began
    run: tuple[int, int] | None = None  # the run and its attempt; a re-run keeps the first
    relayed: bool = False  # the commit and run are those of the run that set this one off
    merge: str | None = None  # the commit that the forge made of that head, for this run

    def is_for(self, commit: str, parents: Sequence[str]) -> bool:
        """Whether a report on `commit` is this job's, as far as the job can tell."""
        if self.commit is None or commit in (self.commit, self.merge):
            return True
        if self.merge:
            return False  # it may be a merge of the same head into an older target
        # Older reports name no parents. A relay gets its reports from the run itself.
        return self.commit in parents[1:] or (self.relayed and not parents)


@dataclass(frozen=True)
class PostedComment:
    id: int
    author: str
    body: str


class Forge(Protocol):
    """One repository's pull requests."""

    name: str
    url_variable: str
    default_url: str
    token_variable: str
    token_fix: str  # for a token that is missing or not known
    write_fix: str  # for a token that may only read
    repo_pattern: str
    headers: Mapping[str, str]
    edit_method: str

    def job(self, environment: Mapping[str, str]) -> CiJob: ...

    def login(self, api: Api) -> str:
        """Whose comments the token writes."""

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        """The open pull requests from `branch` whose head is `commit`."""

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        """The commits that stand for the pull request now."""

    def comments(self, api: Api, repo: str, number: int) -> Iterator[PostedComment]: ...

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        """Of one comment, or of the list that takes a new one."""


def _whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,19}", text) else None


class _Account(Struct):
    login: str


class _IssueComment(Struct):
    id: int
    user: _Account | None = None  # null for a deleted account
    body: str | None = None


class _Repository(Struct):
    full_name: str = ""
    default_branch: str | None = None


class _Branch(Struct):
    sha: str | None = None
    ref: str | None = None
    repo: _Repository | None = None  # null for a deleted fork

    @property
    def label(self) -> str | None:
        return _labelled(self.repo.full_name if self.repo else None, self.ref)


class _Pull(Struct):
    number: int | None = None
    head: _Branch | None = None
    base: _Branch | None = None
    merge_commit_sha: str | None = None


class _MergeGroup(Struct):
    base_sha: str


class _WorkflowRun(Struct):
    id: int
    head_sha: str
    run_attempt: int = 1
    head_branch: str | None = None
    head_repository: _Repository | None = None


class _Payload(Struct):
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
        "recipe in docs/ci.md. A Gitea or Forgejo access token needs the scope write:issue."
    )
    repo_pattern = r"[\w.-]+/[\w.-]+"
    headers: Mapping[str, str] = {"Accept": "application/vnd.github+json"}
    edit_method = "PATCH"

    def job(self, environment: Mapping[str, str]) -> CiJob:
        repo = environment.get("GITHUB_REPOSITORY")
        event = _read_event(environment.get("GITHUB_EVENT_PATH"))
        if source := event.workflow_run:
            # The run that measured is the one that counts, not the one that comments for it.
            fork = source.head_repository.full_name if source.head_repository else None
            branch = _labelled(fork, source.head_branch) or ""
            source_run = (source.id, source.run_attempt)
            return CiJob(repo, None, branch, source.head_sha, source_run, relayed=True)
        run_id = _whole_number(environment.get("GITHUB_RUN_ID"))
        attempt = _whole_number(environment.get("GITHUB_RUN_ATTEMPT")) or 1
        run = None if run_id is None else (run_id, attempt)
        ref = environment.get("GITHUB_REF", "")
        if pull := event.pull_request:
            commit = pull.head.sha if pull.head else None
            merge = _merge_commit(environment)
            return CiJob(repo, pull.number or event.number, None, commit, run, merge=merge)
        if found := re.fullmatch(r"refs/pull/(\d+)/\w+", ref):
            return CiJob(repo, _whole_number(found[1]), run=run)
        own_branch = _labelled(repo, ref.removeprefix("refs/heads/"))
        return CiJob(repo, None, own_branch, environment.get("GITHUB_SHA"), run)

    def login(self, api: Api) -> str:
        try:
            return api.get("/user", _Account).login
        except Refused as refusal:
            if refusal.status == 401:
                raise
            # An installation's token is no user. Taking any bot's comment for ours would not do.
            return _ACTIONS_BOT

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        # The list of a commit's pull requests leaves out those from forks.
        query = {"head": branch} if branch else {}
        pulls = api.pages(f"/repos/{repo}/pulls", list[_Pull], state="open", **query)
        # Gitea and Forgejo ignore `head`, and list the pull requests from every branch.
        return [
            pull.number
            for pull in pulls
            if pull.number and pull.head and pull.head.sha == commit
            if not branch or pull.head.label == branch
        ]

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        pull = api.get(f"/repos/{repo}/pulls/{number}", _Pull)
        return {pull.head.sha if pull.head else None, pull.merge_commit_sha}

    def comments(self, api: Api, repo: str, number: int) -> Iterator[PostedComment]:
        for found in api.pages(self.comment_path(repo, number), list[_IssueComment]):
            yield PostedComment(found.id, found.user.login if found.user else "", found.body or "")

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        tail = f"{number}/comments" if comment is None else f"comments/{comment}"
        return f"/repos/{repo}/issues/{tail}"


def _merge_commit(environment: Mapping[str, str]) -> str | None:
    """GitHub merges a pull request for its job. Gitea and Forgejo run it on refs/pull/N/head."""
    is_merge = re.fullmatch(r"refs/pull/\d+/merge", environment.get("GITHUB_REF", ""))
    return environment.get("GITHUB_SHA") if is_merge else None


def _labelled(repo: str | None, branch: str | None) -> str | None:
    return f"{repo.partition('/')[0]}:{branch}" if repo and branch else None


def _read_event(path: str | None) -> _Payload:
    if not path:
        return _Payload()
    try:
        return msgspec.json.decode(read_bytes(Path(path), _MAX_EVENT), type=_Payload)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise SizerError(
            f"{path} is not a GitHub event: {error}", "Check or unset GITHUB_EVENT_PATH."
        ) from None


class _User(Struct):
    username: str


class _Note(Struct):
    id: int
    author: _User | None = None
    body: str | None = None
    system: bool = False


class _MergeRequest(Struct):
    iid: int
    sha: str | None = None


class GitLab:
    name = "GitLab"
    url_variable = "CI_API_V4_URL"
    default_url = "https://gitlab.com/api/v4"
    token_variable = "GITLAB_TOKEN"
    token_fix = (
        "CI_JOB_TOKEN cannot post notes. Put an access token with the api scope in a masked "
        "variable GITLAB_TOKEN; a protected variable does not reach merge requests."
    )
    write_fix = (
        "The token needs the api scope and the Reporter role. For merge requests from forks, see "
        "the fork recipe in docs/ci.md."
    )
    repo_pattern = r"\d+|[\w.-]+(?:/[\w.-]+)+"
    headers: Mapping[str, str] = {"Accept": "application/json"}
    edit_method = "PUT"

    def job(self, environment: Mapping[str, str]) -> CiJob:
        def first(*names: str) -> str | None:
            return next(filter(None, map(environment.get, names)), None)

        pipeline = _whole_number(first("CI_PIPELINE_ID"))
        return CiJob(
            # A fork's pipeline has its own project, and the notes are the target's.
            first("CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID", "CI_PROJECT_PATH"),
            _whole_number(first("CI_MERGE_REQUEST_IID")),
            first("CI_COMMIT_REF_NAME"),
            # In a merged results pipeline, CI_COMMIT_SHA is a merge that GitLab made.
            first("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "CI_COMMIT_SHA"),
            None if pipeline is None else (pipeline, _whole_number(first("CI_JOB_ID")) or 1),
            merge=first("CI_COMMIT_SHA") if first("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") else None,
        )

    def login(self, api: Api) -> str:
        return api.get("/user", _User).username

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        found = api.pages(_path(repo), list[_MergeRequest], state="opened", source_branch=branch)
        return [request.iid for request in found if request.sha == commit]

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        return {api.get(f"{_path(repo)}/{number}", _MergeRequest).sha}

    def comments(self, api: Api, repo: str, number: int) -> Iterator[PostedComment]:
        # Oldest first, so that a note that arrives meanwhile does not shift the pages.
        for note in api.pages(self.comment_path(repo, number), list[_Note], sort="asc"):
            if note.author and not note.system:
                yield PostedComment(note.id, note.author.username, note.body or "")

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        return f"{_path(repo)}/{number}/notes" + ("" if comment is None else f"/{comment}")


def _path(repo: str) -> str:
    return f"/projects/{quote(repo, safe='')}/merge_requests"


@dataclass(frozen=True, kw_only=True)
class Event:
    base: str | None = None  # a git ref; None outside a CI system that sizer knows
    merge: str | None = None  # the commit that the forge made of a pull request and its target
    is_pull_request: bool = False
    is_push_to_main: bool = False  # `base` is the commit before the push
    is_relay: bool = False  # it only comments on what another run has measured
    verdict_waits: bool = False  # a step that fails ends the job, so the comment's step fails it


def read_ci_event(env: Mapping[str, str]) -> Event:
    if env.get("GITHUB_EVENT_NAME"):
        return _on_github(env)
    return _on_gitlab(env) if env.get("CI_COMMIT_SHA") else Event()


def _on_github(env: Mapping[str, str]) -> Event:
    name, ref = env["GITHUB_EVENT_NAME"], env.get("GITHUB_REF", "")
    event = _read_event(env.get("GITHUB_EVENT_PATH"))
    main = event.repository and event.repository.default_branch
    if name.startswith("pull_request"):
        pull = event.pull_request
        target = env.get("GITHUB_BASE_REF") or (pull and pull.base and pull.base.ref) or main
        merge = _merge_commit(env)
        return Event(base=f"origin/{target}", merge=merge, is_pull_request=True, verdict_waits=True)
    if event.merge_group:
        return Event(base=event.merge_group.base_sha, verdict_waits=True)
    if name == "push" and ref == f"refs/heads/{main}":
        return Event(base=_commit(event.before) or "HEAD", is_push_to_main=True, verdict_waits=True)
    base = f"origin/{main or env.get('GITHUB_REF_NAME')}"
    is_relay = name == "workflow_run"
    return Event(base=base, is_relay=is_relay, verdict_waits=not is_relay)


def _on_gitlab(env: Mapping[str, str]) -> Event:
    main = env.get("CI_DEFAULT_BRANCH")
    if fork := env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA"):
        is_merge = env.get("CI_MERGE_REQUEST_EVENT_TYPE") in ("merged_result", "merge_train")
        merge = env["CI_COMMIT_SHA"] if is_merge else None
        return Event(base=fork, merge=merge, is_pull_request=True)
    if main and env.get("CI_COMMIT_BRANCH") == main:
        return Event(base=_commit(env.get("CI_COMMIT_BEFORE_SHA")) or "HEAD", is_push_to_main=True)
    return Event(base=f"origin/{main}" if main else None)


def _commit(text: str | None) -> str | None:
    """Both forges give zeros for the commit before a branch's first."""
    return text if text and text.strip("0") else None


def choose_forge(name: str | None, environment: Mapping[str, str]) -> Forge:
    name = name or next((forge for sign, forge in _SIGNS if environment.get(sign)), "github")
    return GitLab() if name == "gitlab" else GitHub()


def checked_repo(forge: Forge, repo: str | None) -> str:
    if not repo:
        raise SizerError(
            "the repository is not known outside CI",
            "Give --repo OWNER/NAME and --pr N, or use --dry-run.",
        )
    if not re.fullmatch(forge.repo_pattern, repo, re.ASCII) or {".", ".."} & {*repo.split("/")}:
        raise SizerError(f"--repo is not a {forge.name} repository", "Write it as OWNER/NAME.")
    return repo


def open_api(forge: Forge, environment: Mapping[str, str], say: Callable[[str], None]) -> Api:
    return Api(_address(forge, environment), _token(forge, environment), forge.headers, say)


def _token(forge: Forge, environment: Mapping[str, str]) -> str:
    token = environment.get(forge.token_variable, "").strip()
    if not token:
        raise SizerError(f"{forge.token_variable} is not set", forge.token_fix)
    if token == environment.get("CI_JOB_TOKEN"):
        raise SizerError(f"{forge.token_variable} holds the job's token", forge.token_fix)
    # The HTTP library would refuse it too, and quote it while doing so.
    if not re.fullmatch(r"[!-~]+", token):
        raise SizerError(
            f"{forge.token_variable} holds a space or another character that no token has",
            "Copy the token again.",
        )
    return token


def _address(forge: Forge, environment: Mapping[str, str]) -> httpx.URL:
    try:
        url = httpx.URL(environment.get(forge.url_variable, "").strip() or forge.default_url)
        plain = not (url.userinfo or url.query or url.fragment)
        if url.scheme in ("http", "https") and url.host and plain and (url.port or 0) < 1 << 16:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    # It is not quoted, as it may hold a password.
    raise SizerError(
        f"{forge.url_variable} is not an API's address", f"Write it like {forge.default_url}."
    )
