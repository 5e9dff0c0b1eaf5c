import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sizer.integrations.forge.publish import Post
    from sizer.integrations.forge.thread import Forge, Job


class ForgeName(StrEnum):
    github = "github"
    gitlab = "gitlab"


_OUTCOMES = {
    "created": "Posted the comment on {}.",
    "updated": "Updated the comment on {}.",
    "current": "The comment on {} is up to date.",
    "stale": "This run is stale: the comment on {} is from a newer one, and is left as it is.",
    "skipped": "Nothing changed, so no comment is posted on {}.",
}


def command(
    reports: Annotated[
        list[Path],
        typer.Argument(metavar="REPORT...", help="JSON from `sizer check`, or folders of it."),
    ],
    repo: Annotated[
        str | None, typer.Option("--repo", metavar="OWNER/NAME", help="Default: from CI.")
    ] = None,
    number: Annotated[
        int | None, typer.Option("--pr", metavar="N", min=1, help="Default: from CI.")
    ] = None,
    forge_name: Annotated[
        ForgeName | None, typer.Option("--forge", case_sensitive=False, help="Default: from CI.")
    ] = None,
    key: Annotated[
        str, typer.Option("--key", metavar="TEXT", help="Each key has a comment of its own.")
    ] = "default",
    expect: Annotated[
        list[str] | None,
        typer.Option(
            "--expect",
            metavar="NAMES",
            help="Images that must have a report. Default: all in the budget file.",
        ),
    ] = None,
    author: Annotated[
        str | None,
        typer.Option("--author", metavar="LOGIN", help="For a GitHub App's token: NAME[bot]."),
    ] = None,
    skip_unchanged: Annotated[
        bool,
        typer.Option("--skip-unchanged", help="With no change, only update an existing comment."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the comment, and send nothing.")
    ] = False,
    annotate: Annotated[
        bool, typer.Option("--annotate", help="Also print GitHub Actions annotations, on stderr.")
    ] = False,
    exit_code: Annotated[
        bool,
        typer.Option(
            "--exit-code", help="Then exit 1 if a rule failed, or 2 if an image was not checked."
        ),
    ] = False,
) -> None:
    """Post or update the pull request's comment from the JSON of `sizer check`.

    \b
    Examples:
      sizer comment report.json --dry-run
      sizer comment reports/ --expect c6,m4 --exit-code
      sizer comment report.json --repo OWNER/NAME --pr 12

    The token is read from GITHUB_TOKEN or GITLAB_TOKEN, and the API's address from
    GITHUB_API_URL or CI_API_V4_URL.
    """
    from dataclasses import replace

    from sizer.cli.output import write
    from sizer.integrations.forge.connect import choose_forge
    from sizer.integrations.forge.marker import Marker, commit_hash
    from sizer.integrations.forge.publish import Post
    from sizer.integrations.reports import read_review
    from sizer.model.errors import SizerError
    from sizer.render.comment import MAX_COMMENT, draw_comment
    from sizer.render.comment_annotations import draw_annotations

    expected = [name.strip() for names in expect or () for name in names.split(",") if name.strip()]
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
    if annotate:
        sys.stderr.writelines(f"{line}\n" for line in draw_annotations(review))
    if dry_run:
        write(post.body)
    else:
        _publish(forge, job, post, author)
    if exit_code and review.incomplete:
        raise SizerError("not every image was checked", "The comment says which, and why.")
    if exit_code and review.having("failed"):
        raise typer.Exit(1)


def _publish(forge: "Forge", job: "Job", post: "Post", author: str | None) -> None:
    from contextlib import closing

    from sizer.cli.output import say
    from sizer.integrations.forge.connect import checked_repo, open_api
    from sizer.integrations.forge.publish import Publisher, find_number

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
