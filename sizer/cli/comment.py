import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sizer.api.arguments import SizerError
from sizer.api.comment import Comment, draft_comment
from sizer.cli.output import say, write


class ForgeName(StrEnum):
    github = "github"
    gitlab = "gitlab"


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
    commit: Annotated[
        str | None,
        typer.Option(
            "--commit", metavar="HASH", help="The commit that was checked. Default: the job's."
        ),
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
    expected = [name.strip() for names in expect or () for name in names.split(",") if name.strip()]
    comment = draft_comment(
        reports,
        expected=expected,
        forge_name=forge_name,
        repo=repo,
        number=number,
        key=key,
        skip_unchanged=skip_unchanged,
        commit=commit,
    )
    if annotate:
        sys.stderr.writelines(f"{line}\n" for line in comment.annotations())
    if dry_run:
        write(comment.post.body)
    else:
        comment.publish(author, say)
    if exit_code:
        exit_as_check_would(comment)


def exit_as_check_would(comment: Comment) -> None:
    if comment.review.incomplete:
        raise SizerError("not every image was checked", "The comment says which, and why.")
    if comment.review.having("failed"):
        raise typer.Exit(1)
