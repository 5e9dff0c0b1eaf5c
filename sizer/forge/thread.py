"""What GitHub and GitLab have in common."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from sizer.forge.api import Api


@dataclass(frozen=True)
class Job:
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
class Comment:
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

    def job(self, environment: Mapping[str, str]) -> Job: ...

    def login(self, api: Api) -> str:
        """Whose comments the token writes."""

    def numbers(self, api: Api, repo: str, branch: str, commit: str) -> list[int]:
        """The open pull requests from `branch` whose head is `commit`."""

    def heads(self, api: Api, repo: str, number: int) -> set[str | None]:
        """The commits that stand for the pull request now."""

    def comments(self, api: Api, repo: str, number: int) -> Iterator[Comment]: ...

    def comment_path(self, repo: str, number: int, comment: int | None = None) -> str:
        """Of one comment, or of the list that takes a new one."""


def whole_number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,19}", text) else None
