import os
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from sizer.api.ci import AUTO, CiJob, run_base_step, run_check_step, run_comment_step
from sizer.cli import options as o
from sizer.cli.comment import exit_as_check_would
from sizer.cli.output import emit, say, write

_NOT_POSTED = "::warning title=sizer::No comment was posted. The log says why."


class Step(StrEnum):
    base = "base"
    check = "check"
    comment = "comment"


def command(
    step: Annotated[Step, typer.Argument(metavar="STEP", help="base, check or comment.")],
    budget_file: Annotated[
        Path, typer.Option("--budget", metavar="FILE", help="The budget file.")
    ] = Path("sizer.toml"),
    base: Annotated[
        str,
        typer.Option(
            "--base",
            metavar="DIR|GIT_REF",
            help='"auto" chooses by the CI event, and "" leaves it to the budget file.',
        ),
    ] = AUTO,
    images: Annotated[
        str, typer.Option("--images", metavar="NAMES", help="Between commas. Default: all.")
    ] = "",
    no_build: Annotated[
        bool, typer.Option("--no-build", help="Take head's files as they are.")
    ] = False,
    code: o.CodeOption = False,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="For report.json and snapshots/.")
    ] = Path(".sizer"),
    cache: Annotated[
        Path, typer.Option("--cache", metavar="DIR", help="The folder to keep between jobs.")
    ] = Path(".sizer/cache"),
    reports: Annotated[
        Path | None,
        typer.Option("--reports", metavar="PATH", help="Comment on other jobs' reports."),
    ] = None,
    no_comment: Annotated[
        bool, typer.Option("--no-comment", help="Only write the summary and annotations.")
    ] = False,
    key: Annotated[str, typer.Option("--key", metavar="TEXT", help="As for comment.")] = "default",
    author: Annotated[str, typer.Option("--author", metavar="LOGIN", help="As for comment.")] = "",
    skip_unchanged: Annotated[
        bool, typer.Option("--skip-unchanged", help="As for comment.")
    ] = False,
) -> None:
    """Run one step of a CI job.

    \b
    base     Fetch the history that the base needs, and print its commit.
    check    Do that, run the gate, write the report, and trim the cache for the next job.
    comment  Write the job's summary, and comment. On GitHub, then exit as the gate did.

    \b
    Examples:
      sizer ci check
      sizer ci check --base origin/main --images c6,m4
      sizer ci comment --reports reports/
    """
    names = [name.strip() for name in re.split("[,\n]", images) if name.strip()]
    job = CiJob(budget_file=budget_file, base=base, images=names, out=out, cache=cache)
    if step is Step.base:
        write(f"{commit}\n" if (commit := run_base_step(job)) else "")
        return
    if step is Step.check:
        emit(run_check_step(job, not no_build, code, say), o.Format.text, None)
    told = run_comment_step(
        job,
        reports,
        key=key,
        skip_unchanged=skip_unchanged,
        author=author or None,
        post=not no_comment,
        say=say,
    )
    if os.environ.get("GITHUB_ACTIONS"):
        lines = [*told.comment.annotations(), *([_NOT_POSTED] if told.is_unposted else [])]
        sys.stderr.writelines(f"{line}\n" for line in lines)
    if told.decides:
        exit_as_check_would(told.comment)
