"""`sizer ci`: the steps of a CI job. Only the last needs the token, and it builds nothing."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sizer.api.answer import Answer, OutputFormat
from sizer.api.arguments import AUTO_BASE
from sizer.api.check import answer_check
from sizer.api.comment import Comment, comment_on
from sizer.budget import read_budget
from sizer.files import write_atomic
from sizer.forge.hosts import read_ci_event
from sizer.model.errors import SizerError
from sizer.model.verdict import Check
from sizer.render.formats.data import draw_json
from sizer.vcs.git import trust_ci_checkout
from sizer.workflows.ci import cache_head, cache_name, get_base, keep_only
from sizer.workflows.reports import merge, read_review

_NO_RESULT = Check(ok=False, images=())

Say = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class CiJob:
    budget_file: Path
    base: str
    images: Sequence[str]
    out: Path
    cache: Path

    @property
    def named_base(self) -> str | None:
        return None if self.base == AUTO_BASE else self.base

    @property
    def report(self) -> Path:
        return self.out / "report.json"

    @property
    def snapshots(self) -> Path:
        return self.out / "snapshots"


@dataclass(frozen=True)
class CommentOutcome:
    comment: Comment
    decides: bool  # false if the job that measured has given the verdict already
    is_unposted: bool = False  # posting failed, which does not change the verdict


def run_base_step(job: CiJob) -> str | None:
    """Return the base's commit, and name the cache that may hold it."""
    with trust_ci_checkout(job.budget_file.parent.absolute()):
        budget = read_budget(job.budget_file)
        commit = get_base(budget, job.named_base, read_ci_event(os.environ)).commit
    if commit:
        _set_outputs({"cache": f"{cache_name(budget, job.images)}-{commit}"})
    return commit


def run_check_step(job: CiJob, build: bool, save_code: bool, say: Say) -> Answer[Check]:
    """Leave a report whatever happens, so that an earlier commit's pass is not left standing."""
    write_atomic(job.report, draw_json(_NO_RESULT).encode(), renew=True)
    _set_outputs({"report": str(job.report), "snapshots": str(job.snapshots)})
    _restore_library_path()
    event = read_ci_event(os.environ)
    with trust_ci_checkout(job.budget_file.parent.absolute()):
        budget = read_budget(job.budget_file)
        base = get_base(budget, job.named_base, event)
        answer = answer_check(
            job.budget_file,
            base=base.ref,
            images=job.images,
            save=job.snapshots,
            save_code=save_code,
            build=build,
            cache=job.cache,
            progress=say,
            notes=base.notes,
        )
        answer.save(OutputFormat.json, job.report)
        if event.is_push_to_main and base.commit:
            cache_head(budget, job.images, job.cache, say)
    # A pull request needs its base again. A branch's head is the base of what comes next.
    commit = answer.data.base_commit if event.is_pull_request else answer.data.head_commit
    if base.commit and commit and (digest := keep_only(job.cache, commit)):
        _set_outputs({"cache": f"{cache_name(budget, job.images)}-{commit}-{digest}"})
    return answer


def run_comment_step(
    job: CiJob,
    reports: Path | None,
    *,
    key: str,
    skip_unchanged: bool,
    author: str | None,
    post: bool,
    say: Say,
) -> CommentOutcome:
    """Write the job's summary and comment. Without `reports`, of this job's own check."""
    event = read_ci_event(os.environ)
    try:
        review = read_review([reports or job.report], job.images)
        own = None if reports else review.head_commit
        comment = comment_on(review, key=key, skip_unchanged=skip_unchanged, commit=own)
    except SizerError as error:
        # That no report has arrived, or that one is refused, is news for the pull request too.
        say(f"error: {error}")
        review = merge({job.report: _NO_RESULT}, job.images)
        comment = comment_on(review, key=key, skip_unchanged=skip_unchanged)
    _append("GITHUB_STEP_SUMMARY", comment.post.body)
    if post and (event.is_pull_request or event.is_relay or comment.job.number):
        try:
            comment.publish(author, say)
        except SizerError as error:
            if not event.verdict_waits:
                raise
            say(f"error: {error}")
            return CommentOutcome(comment, decides=True, is_unposted=True)
    return CommentOutcome(comment, decides=event.verdict_waits)


def _restore_library_path() -> None:
    """The action has added to it so that Python can start. The builds get the job's own."""
    own = os.environ.pop("SIZER_CI_LIBRARY_PATH", None)
    if own:
        os.environ["LD_LIBRARY_PATH"] = own
    elif own is not None:
        os.environ.pop("LD_LIBRARY_PATH", None)


def _set_outputs(outputs: Mapping[str, str]) -> None:
    lines = (f"{name}={value}\n" for name, value in outputs.items() if "\n" not in value)
    _append("GITHUB_OUTPUT", "".join(lines))


def _append(variable: str, text: str) -> None:
    """GitHub Actions names a file for each thing that a step can hand back."""
    if name := os.environ.get(variable):
        with Path(name).open("a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
