"""`sizer comment`: the pull request's comment, from the gate's reports."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from sizer.forge.connect import checked_repo, choose_forge, open_api
from sizer.forge.marker import Marker, commit_hash
from sizer.forge.publish import Post, Publisher, find_number
from sizer.forge.thread import Forge, Job
from sizer.model.review import Review
from sizer.render.comment import MAX_COMMENT, draw_comment
from sizer.render.comment.annotations import draw_annotations
from sizer.workflows.reports import read_review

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
    job: Job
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
            say(f"note: the token posts as {login}. Give --author '{login}', or each run adds one.")


def draft_comment(
    reports: Sequence[Path],
    *,
    expected: Sequence[str],
    forge_name: str | None,
    repo: str | None,
    number: int | None,
    key: str,
    skip_unchanged: bool,
) -> Comment:
    review = read_review(reports, expected)
    forge = choose_forge(forge_name, os.environ)
    job = forge.job(os.environ)
    if number and number != job.number and not job.relayed:
        job = replace(job, commit=None)  # the job's own commit is not that pull request's
    job = replace(job, repo=repo or job.repo, number=number or job.number)

    commit = commit_hash(job.commit)
    marker = Marker(key, commit or commit_hash(review.head_commit), job.run)
    text = draw_comment(review, MAX_COMMENT - len(marker.line()), commit)
    post = Post(marker, text, not (skip_unchanged and review.uneventful), commit is not None)
    return Comment(review, forge, job, post)
