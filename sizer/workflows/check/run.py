"""A whole run of the gate."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from sizer.budget import Budget, ImageBudget, read_budget
from sizer.budget.judge import Base, PlacedBuild, judge, place_head, unchecked
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.verdict import Check, ImageVerdict
from sizer.store import loading
from sizer.store.withholding import recognised, with_true_sameness
from sizer.vcs.git import Checkout
from sizer.workflows.building import BuildFailed, Builds, Built, open_builds
from sizer.workflows.check.bases import find_base, needs_rebuilding, resolve_base
from sizer.workflows.check.inputs import protect_inputs, saved_file
from sizer.workflows.project import BUDGET_FILE, chosen_images
from sizer.workflows.publishing import for_showing, for_storing, without_values

DEFAULT_BUDGET = Path(BUDGET_FILE)

StrPath = str | os.PathLike[str]
OnJudged = Callable[[ImageBudget, Snapshot, Snapshot | None], None]
Measured = tuple[Built, PlacedBuild]


def run_check(
    budget_file: StrPath = DEFAULT_BUDGET,
    *,
    base: StrPath | None = None,
    images: Sequence[str] = (),
    save: StrPath | None = None,
    save_code: bool = False,
    cache: StrPath | None = None,
    build: bool = True,
    progress: Callable[[str], None] = lambda message: None,
    show_builds: bool = False,
    on_judged: OnJudged = lambda image, head, base: None,
) -> Check:
    """Check the images of a budget file, or those named in `images`.

    `base` is a folder of snapshots or a git ref. `save` is a folder for head's snapshots. Without
    `build`, head's files are taken as they are. With `show_builds`, builds write to stderr.
    `on_judged` gets each image that was measured, with the snapshots of head and the base.

    Raises SizerError if the budget file or `base` cannot be used. An image that cannot be checked
    has `error` set, and the others are still checked.
    """
    budget = read_budget(Path(budget_file))
    chosen = chosen_images(budget, images)
    source = resolve_base(budget, base)
    commit = source if isinstance(source, Commit) else None
    protect_inputs(budget, source if isinstance(source, Path) else None, save, chosen)

    date = commit.time if commit else None
    opened = partial(open_builds, budget, progress=progress, show_output=show_builds, date=date)
    with (
        opened(cache=cache) as builds,
        TemporaryDirectory() as empty,
        opened(cache=empty) as uncached,
    ):
        # Every head is measured before any base is built, so nothing can take its place.
        heads = [(image, _measure(builds, image, build)) for image in chosen]
        verdicts = []
        for image, head in heads:
            if isinstance(head, SizerError):
                verdicts.append(unchecked(image, _without_log(head)))
                continue
            built, placed = head
            found = find_base(builds, budget, source, image, placed.snapshot)
            before = found.base.snapshot
            if commit and before and needs_rebuilding(image, before, placed.snapshot):
                found = find_base(uncached, budget, source, image, placed.snapshot)
            verdict = _verdict(image, placed, found.base, builds.checkout, on_judged)
            verdicts.append(replace(verdict, head=built.origin, base=found.origin))
    measured = [head for _, head in heads if not isinstance(head, SizerError)]
    head_commit = builds.checkout.head if builds.checkout else None
    if save:
        _save(measured, Path(save), builds.checkout, save_code)

    notes = [note for built, _ in measured for note in built.notes]
    if head_commit and (save or commit) and any(built.origin.edited for built, _ in measured):
        notes.append(f"Head is {head_commit.id[:12]} with uncommitted changes.")
    return Check(
        ok=all(verdict.ok for verdict in verdicts),
        base_commit=commit.id if commit else _common_commit(verdicts),
        head_commit=head_commit.id if head_commit else None,
        head_parents=builds.checkout.parents if builds.checkout else (),
        command=_command(budget, commit.id[:12] if commit else base, chosen if images else ()),
        expected=tuple(budget.images),
        images=tuple(verdicts),
        notes=tuple(dict.fromkeys(notes)),
    )


def _measure(builds: Builds, image: ImageBudget, build: bool) -> Measured | SizerError:
    try:
        built = builds.working_tree(image, build)
        return built, place_head(image, built.snapshot)
    except SizerError as error:
        return error


def _verdict(
    image: ImageBudget,
    head: PlacedBuild,
    base: Base,
    checkout: Checkout | None,
    on_judged: OnJudged,
) -> ImageVerdict:
    """The rules, and so all that is made from their verdicts, get only what may be shown."""
    before, after = base.snapshot, for_showing(head.snapshot, checkout)
    if before:
        before, after = recognised(for_showing(before, checkout), after)
    base = dataclasses.replace(base, snapshot=before, error=base.error and _without_log(base.error))
    verdict = judge(image, PlacedBuild(after, head.room), base)
    on_judged(image, after, before)
    if before and verdict.diff:
        verdict = replace(verdict, diff=with_true_sameness(verdict.diff, before, after))
    return without_values(verdict)


def _without_log(error: SizerError) -> SizerError:
    """A build may print a secret. A forge masks that in its log, but not in a report."""
    if isinstance(error, BuildFailed) and " exited with " in error.message:
        return SizerError(error.message, "Its own messages are on the stderr of `sizer check`.")
    return error


def _save(
    measured: Sequence[Measured], folder: Path, checkout: Checkout | None, code: bool
) -> None:
    """A build of edited sources is not any commit's."""
    for built, head in measured:
        snapshot = head.snapshot if code else for_storing(head.snapshot, checkout)
        commit = snapshot.commit or (checkout.head if checkout else None)
        labelled = replace(snapshot, commit=None if built.origin.edited else commit)
        loading.save(labelled, saved_file(folder, snapshot.image_name or ""))


def _common_commit(verdicts: Sequence[ImageVerdict]) -> str | None:
    commits = {verdict.diff.base.commit for verdict in verdicts if verdict.diff}
    return commits.pop() if len(commits) == 1 else None


def _command(budget: Budget, base: StrPath | None, images: Sequence[ImageBudget]) -> str:
    words = ["sizer", "check", *([] if budget.path == DEFAULT_BUDGET else [budget.path.as_posix()])]
    words += [] if base is None else ["--base", os.fspath(base)]
    return shlex.join(words + [word for image in images for word in ("--image", image.name)])
