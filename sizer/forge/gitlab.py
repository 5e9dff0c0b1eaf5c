"""GitLab, and the environment of GitLab CI."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from msgspec import Struct

from sizer.forge.api import Api
from sizer.forge.thread import Comment, Job, whole_number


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

    def job(self, environment: Mapping[str, str]) -> Job:
        def first(*names: str) -> str | None:
            return next(filter(None, map(environment.get, names)), None)

        pipeline = whole_number(first("CI_PIPELINE_ID"))
        return Job(
            # A fork's pipeline has its own project, and the notes are the target's.
            first("CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID", "CI_PROJECT_PATH"),
            whole_number(first("CI_MERGE_REQUEST_IID")),
            first("CI_COMMIT_REF_NAME"),
            # In a merged results pipeline, CI_COMMIT_SHA is a merge that GitLab made.
            first("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "CI_COMMIT_SHA"),
            None if pipeline is None else (pipeline, whole_number(first("CI_JOB_ID")) or 1),
            merge=first("CI_COMMIT_SHA") if first("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") else None,
        )

    def login(self, api: Api) -> str:
        return api.get("/user", _User).username

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        found = api.pages(_path(repo), list[_MergeRequest], state="opened", source_branch=branch)
        return [request.iid for request in found if request.sha == commit]

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        return {api.get(f"{_path(repo)}/{number}", _MergeRequest).sha}

    def comments(self, api: Api, repo: str, number: int) -> Iterator[Comment]:
        # Oldest first, so that a note that arrives meanwhile does not shift the pages.
        for note in api.pages(self.comment_path(repo, number), list[_Note], sort="asc"):
            if note.author and not note.system:
                yield Comment(note.id, note.author.username, note.body or "")

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        return f"{_path(repo)}/{number}/notes" + ("" if comment is None else f"/{comment}")


def _path(repo: str) -> str:
    return f"/projects/{quote(repo, safe='')}/merge_requests"
