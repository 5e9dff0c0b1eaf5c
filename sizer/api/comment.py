"""`sizer comment`: the pull request's comment, from the gate's reports."""

import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, replace

from sizer.forge.hosts import CiJob, Forge, checked_repo, choose_forge, open_api
from sizer.forge.publish import Marker, Post, Publisher, commit_hash, find_number
from sizer.model.errors import SizerError
from sizer.model.review import Review
from sizer.render.comment import MAX_COMMENT, draw_annotations, draw_comment
from sizer.workflows.reports import read_review

__all__ = ["Comment", "comment_on", "read_review"]

_OUTCOMES = {
    "created": "Posted the comment on {}.",
    "updated": "Updated the comment on {}.",
    "current": "The comment on {} is up to date.",
    "stale": "This run is stale: the comment on {} is from a newer one, and is left as it is.",
    "skipped": "Nothing changed, so no comment is posted on {}.",
}


@dataclass(frozen=True)
class Comment:
    """A comment that is written, and where it would go."""

    review: Review
    forge: Forge
    job: CiJob
    post: Post

    def annotations(self) -> Iterable[str]:
        return draw_annotations(self.review)

    def publish(self, author: str | None, say: Callable[[str], None]) -> None:
        forge, job, post = self.forge, self.job, self.post
        repo = checked_repo(forge, job.repo)
        with closing(open_api(forge, os.environ, say)) as api:
            number = find_number(forge, api, repo, job)
            if number is None:
                say("No open pull request has this commit as its head, so no comment is posted.")
                return
            publisher = Publisher(forge, api, repo, number, author)
            outcome = publisher.publish(post)
        say(_OUTCOMES[outcome].format(f"{repo}#{number}"))
        if login := publisher.posted_as:
            say(
                f"note: the token posts as {login}. Give --author '{login}', or each run has to "
                "post a comment to learn that."
            )


def comment_on(
    review: Review,
    *,
    key: str,
    skip_unchanged: bool,
    forge_name: str | None = None,
    repo: str | None = None,
    number: int | None = None,
    commit: str | None = None,
) -> Comment:
    """`commit` is the one that the reports must be of, if that is not the job's."""
    forge = choose_forge(forge_name, os.environ)
    job = forge.job(os.environ)
    if number and number != job.number and not job.relayed:
        job = replace(job, commit=None)  # the job's own commit is not that pull request's
    job = replace(job, repo=repo or job.repo, number=number or job.number)
    _require_own_report(review, job, commit)

    head = commit_hash(job.commit)
    marker = Marker(key, head or commit_hash(review.head_commit), job.run)
    text = draw_comment(review, MAX_COMMENT - len(marker.line()), head)
    post = Post(marker, text, not (skip_unchanged and review.uneventful), head is not None)
    return Comment(review, forge, job, post)


def _require_own_report(review: Review, job: CiJob, commit: str | None) -> None:
    measured = review.head_commit
    if measured is None:
        return
    if not (measured.startswith(commit) if commit else job.is_for(measured, review.head_parents)):
        shown = measured[:12] if commit_hash(measured) else "another commit"
        raise SizerError(
            f"the report is of {shown}, and this job is for {(commit or job.commit or '')[:12]}",
            "Remove the reports that earlier jobs have left. If the firmware is in another "
            "repository, name its commit with --commit.",
        )
