"""Leave exactly one comment under a key, from the newest run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, unquote

from sizer.forge.api import Api, Refused, Transient
from sizer.forge.hosts import CiJob, Forge, PostedComment
from sizer.model.errors import SizerError

MAX_KEY = 100
_COMMIT = "[0-9a-f]{7,64}"
_MARKER = re.compile(
    rf"<!-- sizer key=(\S+)(?: commit=({_COMMIT}))?(?: run=(\d{{1,20}})\.(\d{{1,20}}))? -->"
)

Outcome = Literal["created", "updated", "current", "stale", "skipped"]


@dataclass(frozen=True)
class Marker:
    """The hidden first line that tells which comment is sizer's, and which run wrote it."""

    key: str
    commit: str | None = None
    run: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if not (0 < len(self.key) <= MAX_KEY and self.key.isprintable()):
            raise SizerError(f"--key must be 1 to {MAX_KEY} printable characters")

    def line(self) -> str:
        commit = f" commit={self.commit}" if self.commit else ""
        run = f" run={self.run[0]}.{self.run[1]}" if self.run else ""
        return f"<!-- sizer key={quote(self.key, safe='')}{commit}{run} -->\n"


def _read_marker(body: str, key: str) -> Marker | None:
    """The marker on the first line, if it has this key. One further down is a quotation."""
    found = _MARKER.match(body)
    if not found or unquote(found[1]) != key:
        return None
    return Marker(key, found[2], (int(found[3]), int(found[4])) if found[3] else None)


def commit_hash(text: str | None) -> str | None:
    """A report may hold any text where a commit belongs."""
    return text if text and re.fullmatch(_COMMIT, text) else None


@dataclass(frozen=True)
class Post:
    marker: Marker
    text: str
    create: bool = True  # false: only bring an existing comment up to date
    commit_was_head: bool = False  # the marker's commit is known to be no merge made for the build

    @property
    def body(self) -> str:
        return self.marker.line() + self.text


def find_number(forge: Forge, api: Api, repo: str, job: CiJob) -> int | None:
    """None if the job's commit is the head of no open pull request."""
    if job.number:
        return job.number
    if job.branch is None or not job.commit:
        raise SizerError("the pull request is not known", "Give --pr N, or use --dry-run.")
    with _explained(forge):
        numbers = forge.numbers(api, repo, job.branch, job.commit)
    if len(numbers) > 1:
        listed = ", ".join(map(str, sorted(numbers)))
        raise SizerError(f"the commit is the head of pull requests {listed}", "Choose with --pr N.")
    return numbers[0] if numbers else None


class Publisher:
    def __init__(self, forge: Forge, api: Api, repo: str, number: int, author: str | None) -> None:
        self._forge, self._api, self._repo, self._number = forge, api, repo, number
        with _explained(forge):
            self.author = author or forge.login(api)
        self.posted_as: str | None = None  # set if the token turns out to be another author's
        self._before_post: set[int] | None = None

    def publish(self, post: Post) -> Outcome:
        """No write is simply repeated: its reply may be lost, or a newer run may have come by."""
        with _explained(self._forge):
            while True:
                try:
                    return self._settle(post)
                except Transient as failure:
                    self._api.pause(failure)

    def _settle(self, post: Post) -> Outcome:
        listed = self._list(post)
        if not self._own(listed, post):
            if not post.create:
                return "skipped"
            self._before_post = {comment.id for comment, _ in listed}
            self._write("POST", None, post.body)
            # Another run may have made one at the same moment.
            listed = self._list(post)
        own = self._own(listed, post)
        if not own:
            return "created"  # the list lags behind

        newer = next((comment for comment, marker in own if self._is_newer(marker, post)), None)
        body = newer.body if newer else post.body
        # Every run keeps the oldest copy, so that two that tidy at once leave one.
        first, *copies = (comment for comment, _ in own)
        differs = not _same(first.body, body)
        if differs:
            self._write(self._forge.edit_method, first, body)
        for copy in copies:
            self._write("DELETE", copy)
        if newer:
            return "stale"
        if differs:
            return "updated"
        return "current" if self._before_post is None else "created"

    def _list(self, post: Post) -> list[tuple[PostedComment, Marker]]:
        """Each comment with the post's key, by any author, oldest first."""
        found = {
            comment.id: (comment, marker)
            for comment in self._forge.comments(self._api, self._repo, self._number)
            if (marker := _read_marker(comment.body, post.marker.key))
        }
        return [found[number] for number in sorted(found)]

    def _own(
        self, listed: list[tuple[PostedComment, Marker]], post: Post
    ) -> list[tuple[PostedComment, Marker]]:
        def by(author: str) -> list[tuple[PostedComment, Marker]]:
            return [entry for entry in listed if entry[0].author.lower() == author.lower()]

        if by(self.author) or self._before_post is None:
            return by(self.author)
        # Some tokens may not ask for their own name. What has just been posted shows it.
        for comment, _ in listed:
            if comment.id not in self._before_post and _same(comment.body, post.body):
                self.author = self.posted_as = comment.author
                return by(self.author)
        return []

    def _is_newer(self, theirs: Marker, post: Post) -> bool:
        ours = post.marker
        if theirs.run and ours.run and theirs.run > ours.run:
            return True
        if not (theirs.commit and ours.commit) or theirs.commit == ours.commit:
            return False
        # A fresh run of an old commit has the higher number, and some runs have none.
        try:
            heads = self._forge.heads(self._api, self._repo, self._number)
        except Refused:
            return False  # a token may comment without being allowed to read pull requests
        return ours.commit not in heads and (theirs.commit in heads or post.commit_was_head)

    def _write(self, method: str, comment: PostedComment | None, body: str | None = None) -> None:
        path = self._forge.comment_path(self._repo, self._number, comment.id if comment else None)
        try:
            self._api.write(method, path, body)
        except Refused as refusal:
            if refusal.status == 404 and comment:
                raise Transient(refusal.message) from None  # deleted since it was listed
            if refusal.status in (403, 404):
                message = f"the token may not comment: {refusal.message}"
                raise SizerError(message, self._forge.write_fix) from None
            raise


def _same(stored: str, body: str) -> bool:
    return stored.strip() == body.strip()  # GitLab trims a note


@contextmanager
def _explained(forge: Forge) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        fixes = {
            401: f"Check that {forge.token_variable} is valid and has not expired.",
            403: forge.write_fix,
            404: "Check --repo and --pr, and that the token may see the repository.",
        }
        raise SizerError(refusal.message, fixes.get(refusal.status, "")) from None
