"""The commands of the gate: write a budget, check it, and tell the pull request."""

import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from sizer import api
from sizer.api.answer import OutputFormat
from sizer.api.arguments import AUTO_BASE, SizerError
from sizer.cli import options as o
from sizer.cli.options import argument, flag, option
from sizer.cli.output import emit, say, working, write

_NOT_POSTED = "::warning title=sizer::No comment was posted. The log says why."

_NoBuildOption = Annotated[
    bool, flag("--no-build", "Take head's files as they are. A base is still built.")
]


@dataclass(frozen=True)
class _Posting:
    key: Annotated[str, option("--key", "TEXT", "Each key has a comment of its own.")] = "default"
    author: Annotated[
        str | None, option("--author", "LOGIN", "For a GitHub App's token: NAME[bot].")
    ] = None
    skip_unchanged: Annotated[
        bool, flag("--skip-unchanged", "With no change, only update an existing comment.")
    ] = False


def init(
    folder: Annotated[Path, argument("FOLDER", "The project.")] = Path(),
    *,
    elfs: Annotated[
        list[Path] | None, option("--elf", "FILE", "An image's ELF file, built or not. Repeatable.")
    ] = None,
    chip: o.ChipOption = None,
    cargo: o.Cargo,
) -> None:
    """Write a first sizer.toml from what the project holds.

    It knows Cargo, ESP-IDF, Zephyr, PlatformIO, Keil and IAR projects, a built CMake project,
    and any folder with an ELF file. It builds nothing and never overwrites.

    \b
    Examples:
      sizer init
      sizer init --package board --features esp32c6
      sizer init --elf build/app.elf
    """
    with working("Looking at the project"):
        summary = api.init.write_budget(folder, elfs or (), chip, cargo.choice)
    write(summary)


def check(
    budget_file: Annotated[Path, argument("[BUDGET_FILE]", "Default: sizer.toml.")] = Path(
        "sizer.toml"
    ),
    *,
    base: Annotated[
        str | None,
        option(
            "--base",
            "DIR|GIT_REF",
            "Compare with a folder of snapshots, or with the commit where HEAD left this ref.",
        ),
    ] = None,
    images: o.ImagesOption = None,
    save: Annotated[
        Path | None, option("--save", "DIR", "Save each image's snapshot as DIR/NAME.json.")
    ] = None,
    cache: Annotated[
        Path | None,
        option(
            "--cache",
            "DIR",
            "Where snapshots of commits are kept. Default: .sizer/cache by the budget file.",
        ),
    ] = None,
    code: o.CodeOption = False,
    no_build: _NoBuildOption = False,
    top: o.TopOption = None,
    output: o.ChartOutput,
) -> None:
    """Hold each image against its budget. Exits with 1 if a rule is broken.

    \b
    Examples:
      sizer check
      sizer check --base main
      sizer check firmware/sizer.toml --image c6 --save snapshots
      sizer check --base snapshots --format json -o report.json
    """
    if base is not None and not base.strip():
        raise SizerError("--base is empty", "Give a folder of snapshots or a git ref.")
    answer = api.check.answer_check(
        budget_file,
        base=base,
        images=images or (),
        save=save,
        save_code=code,
        build=not no_build,
        cache=cache,
        top=top,
        progress=say,
        for_page=output.is_page,
    )
    output.emit(answer, also_text=True)


def comment(
    reports: Annotated[
        list[Path], argument("REPORT...", "JSON from `sizer check`, or folders of it.")
    ],
    *,
    repo: Annotated[str | None, option("--repo", "OWNER/NAME", "Default: from CI.")] = None,
    number: Annotated[
        int | None, typer.Option("--pr", metavar="N", min=1, help="Default: from CI.")
    ] = None,
    forge: Annotated[
        Literal["github", "gitlab"] | None,
        typer.Option("--forge", case_sensitive=False, help="Default: from CI."),
    ] = None,
    posting: _Posting,
    expect: Annotated[
        list[str] | None,
        option(
            "--expect", "NAMES", "Images that must have a report. Default: all in the budget file."
        ),
    ] = None,
    commit: Annotated[
        str | None, option("--commit", "HASH", "The commit that was checked. Default: the job's.")
    ] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Print the comment, and send nothing.")] = False,
    annotate: Annotated[
        bool, flag("--annotate", "Also print GitHub Actions annotations, on stderr.")
    ] = False,
    exit_code: Annotated[
        bool, flag("--exit-code", "Then exit 1 if a rule failed, or 2 if an image was not checked.")
    ] = False,
) -> None:
    """Post or update the pull request's comment from the JSON of `sizer check`.

    \b
    Examples:
      sizer comment report.json --dry-run
      sizer comment reports/ --expect c6,m4 --exit-code
      sizer comment report.json --repo OWNER/NAME --pr 12

    The token is read from GITHUB_TOKEN or GITLAB_TOKEN, and the API's address from
    GITHUB_API_URL or CI_API_V4_URL. For Gitea or Forgejo, set GITHUB_TOKEN, and GITHUB_API_URL
    to https://HOST/api/v1.
    """
    draft = api.comment.comment_on(
        api.comment.read_review(reports, _names_in(expect or ())),
        forge_name=forge,
        repo=repo,
        number=number,
        key=posting.key,
        skip_unchanged=posting.skip_unchanged,
        commit=commit,
    )
    if annotate:
        sys.stderr.writelines(f"{line}\n" for line in draft.annotations())
    if dry_run:
        write(draft.post.body)
    else:
        draft.publish(posting.author, say)
    if exit_code:
        _exit_as_check_would(draft)


def ci(
    step: Annotated[
        Literal["base", "check", "comment"], argument("STEP", "base, check or comment.")
    ],
    *,
    budget_file: Annotated[Path, option("--budget", "FILE", "The budget file.")] = Path(
        "sizer.toml"
    ),
    base: Annotated[
        str,
        option(
            "--base",
            "DIR|GIT_REF",
            '"auto" chooses by the CI event, and "" leaves it to the budget file.',
        ),
    ] = AUTO_BASE,
    images: Annotated[str, option("--images", "NAMES", "Between commas. Default: all.")] = "",
    no_build: _NoBuildOption = False,
    code: o.CodeOption = False,
    out: Annotated[Path, option("--out", "DIR", "For report.json and snapshots/.")] = Path(
        ".sizer"
    ),
    cache: Annotated[Path, option("--cache", "DIR", "The folder to keep between jobs.")] = Path(
        ".sizer/cache"
    ),
    reports: Annotated[
        Path | None, option("--reports", "PATH", "Comment on other jobs' reports.")
    ] = None,
    no_comment: Annotated[
        bool, flag("--no-comment", "Only write the summary and annotations.")
    ] = False,
    posting: _Posting,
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
    names = _names_in([images])
    job = api.ci.CiJob(budget_file=budget_file, base=base, images=names, out=out, cache=cache)
    if step == "base":
        commit = api.ci.run_base_step(job)
        write(f"{commit}\n" if commit else "")
        return
    if step == "check":
        emit(api.ci.run_check_step(job, not no_build, code, say), OutputFormat.text, None)
    outcome = api.ci.run_comment_step(
        job,
        reports,
        key=posting.key,
        skip_unchanged=posting.skip_unchanged,
        author=posting.author or None,
        post=not no_comment,
        say=say,
    )
    if os.environ.get("GITHUB_ACTIONS"):
        lines = [*outcome.comment.annotations(), *([_NOT_POSTED] if outcome.is_unposted else [])]
        sys.stderr.writelines(f"{line}\n" for line in lines)
    if outcome.decides:
        _exit_as_check_would(outcome.comment)


def _names_in(lists: Iterable[str]) -> list[str]:
    names = (name.strip() for text in lists for name in re.split("[,\n]", text))
    return [name for name in names if name]


def _exit_as_check_would(draft: "api.comment.Comment") -> None:
    if draft.review.incomplete:
        raise SizerError("not every image was checked", "The comment says which, and why.")
    if draft.review.having("failed"):
        raise typer.Exit(1)
