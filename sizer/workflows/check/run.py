"""A whole run of the gate."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.budget import Budget, ImageBudget, read_budget
from sizer.budget.judge import Head, judge, place_head, unchecked
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.verdict import Check, ImageVerdict
from sizer.store import loading
from sizer.workflows.building import Builds, Built, open_builds
from sizer.workflows.check.bases import FoundBase, find_base, resolve_base
from sizer.workflows.check.inputs import protect_inputs, saved_file
from sizer.workflows.project import BUDGET_FILE, chosen_images

DEFAULT_BUDGET = Path(BUDGET_FILE)

StrPath = str | os.PathLike[str]
OnJudged = Callable[[ImageBudget, Snapshot, Snapshot | None], None]
Measured = tuple[Built, Head]


def run_check(
    budget_file: StrPath = DEFAULT_BUDGET,
    *,
    base: StrPath | None = None,
    images: Sequence[str] = (),
    save: StrPath | None = None,
    save_code: bool = True,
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
    with open_builds(
        budget, progress=progress, show_output=show_builds, cache=cache, date=date
    ) as builds:
        # Every head is measured before any base is built, so nothing can take its place.
        heads = [(image, _measure(builds, image, build)) for image in chosen]
        verdicts = []
        for image, head in heads:
            if isinstance(head, SizerError):
                verdicts.append(unchecked(image, head))
                continue
            found = find_base(builds, budget, source, image, head[1].snapshot)
            verdicts.append(_verdict(image, head, found))
            on_judged(image, head[1].snapshot, found.base.snapshot)
    measured = [head for _, head in heads if not isinstance(head, SizerError)]
    head_commit = builds.checkout.head if builds.checkout else None
    if save:
        _save(measured, Path(save), head_commit, save_code)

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


def _verdict(image: ImageBudget, measured: Measured, found: FoundBase) -> ImageVerdict:
    built, head = measured
    return replace(judge(image, head, found.base), head=built.origin, base=found.origin)


def _save(measured: Sequence[Measured], folder: Path, commit: Commit | None, code: bool) -> None:
    """A build of edited sources is not any commit's."""
    for built, head in measured:
        snapshot = head.snapshot if code else head.snapshot.without_code()
        labelled = replace(
            snapshot, commit=None if built.origin.edited else snapshot.commit or commit
        )
        loading.save(labelled, saved_file(folder, snapshot.image_name or ""))


def _common_commit(verdicts: Sequence[ImageVerdict]) -> str | None:
    commits = {verdict.diff.base.commit for verdict in verdicts if verdict.diff}
    return commits.pop() if len(commits) == 1 else None


def _command(budget: Budget, base: StrPath | None, images: Sequence[ImageBudget]) -> str:
    words = ["sizer", "check", *([] if budget.path == DEFAULT_BUDGET else [budget.path.as_posix()])]
    words += [] if base is None else ["--base", os.fspath(base)]
    return shlex.join(words + [word for image in images for word in ("--image", image.name)])
