"""The gate: build and measure each image, find its base, and judge it."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.selection import group_named
from sizer.budget import Budget, ImageBudget, read_budget
from sizer.budget.judge import Base, PlacedBuild, judge, place_head, place_together, unchecked
from sizer.budget.keys import Limit
from sizer.budget.measure import measure_base
from sizer.files import declare_inputs, is_same_file
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.verdict import Check, ImageVerdict, Origin
from sizer.processes import command_line
from sizer.readers.flash_file import SUFFIXES
from sizer.store import loading
from sizer.vcs.git import Checkout, base_commit, find_checkout, names_a_commit, why_no_checkout
from sizer.workflows.building import BuildFailed, Builds, Built, NoSuchImage, open_builds
from sizer.workflows.project import BUDGET_FILE, chosen_images
from sizer.workflows.publishing import for_showing, for_storing, without_values

DEFAULT_BUDGET = Path(BUDGET_FILE)

StrPath = str | os.PathLike[str]
OnJudged = Callable[[ImageBudget, Snapshot, Snapshot | None], None]
Measured = tuple[Built, PlacedBuild]

BASE_SUFFIXES = (".json", ".elf", *SUFFIXES)
_SNAPSHOT_MARK = b'"sizer-snapshot"'
_FILL = "Fill it with `sizer check --save DIR` at the base commit."

# A folder of snapshots, a commit, or nothing, which leaves it to each image's `base` key.
BaseSource = Path | Commit | None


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
        opened(cache=cache, with_code=True) as uncached,
    ):
        # Every head is measured before any base is built, so nothing can take its place.
        heads = [(image, _measure(builds, image, build)) for image in chosen]
        heads = _placed_together(budget, heads)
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
        removed_images=builds.removed_images(commit) if commit else (),
        notes=tuple(dict.fromkeys(notes)),
    )


def _measure(builds: Builds, image: ImageBudget, build: bool) -> Measured | SizerError:
    try:
        built = builds.working_tree(image, build)
        return built, place_head(image, built.snapshot)
    except SizerError as error:
        return error


def _placed_together(
    budget: Budget, heads: Sequence[tuple[ImageBudget, Measured | SizerError]]
) -> list[tuple[ImageBudget, Measured | SizerError]]:
    builds = {image.name: head[1] for image, head in heads if not isinstance(head, SizerError)}
    placed = place_together(budget, builds)
    return [
        (image, head if isinstance(head, SizerError) else (head[0], placed[image.name]))
        for image, head in heads
    ]


def _verdict(
    image: ImageBudget,
    head: PlacedBuild,
    base: Base,
    checkout: Checkout | None,
    on_judged: OnJudged,
) -> ImageVerdict:
    """The rules, and so all that is made from their verdicts, get only what may be shown."""
    before = base.snapshot and for_showing(base.snapshot, checkout)
    after = for_showing(head.snapshot, checkout)
    base = dataclasses.replace(base, snapshot=before, error=base.error and _without_log(base.error))
    verdict = judge(image, dataclasses.replace(head, snapshot=after), base)
    on_judged(image, after, before)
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
    words += [] if base is None else ["--base", os.fspath(base).replace(os.sep, "/")]
    return command_line(words + [word for image in images for word in ("--image", image.name)])


def saved_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.json"


def protect_inputs(
    budget: Budget,
    base_folder: Path | None,
    save: str | os.PathLike[str] | None,
    chosen: Sequence[ImageBudget],
) -> None:
    """Refuse before any build is spent. Images that this run leaves out are protected too."""
    inputs = list(_inputs(budget, base_folder))
    declare_inputs(inputs)
    for file in (saved_file(Path(save), image.name) for image in chosen) if save else ():
        if any(is_same_file(file, each) for each in inputs):
            raise SizerError(
                f"--save would write {file}, which this check reads, so the next run would "
                "compare head with itself",
                "Save to another folder, and copy from there once the check has passed.",
            )


def _inputs(budget: Budget, base_folder: Path | None) -> Iterator[Path]:
    for image in budget.images.values():
        yield from filter(None, (image.elf, image.bin, image.map, image.partitions, *image.memory))
        if base_folder:
            yield from (base_folder / f"{image.name}{suffix}" for suffix in BASE_SUFFIXES)
        elif image.base:
            yield image.base


@dataclass(frozen=True)
class FoundBase:
    base: Base
    origin: Origin | None = None


def resolve_base(budget: Budget, base: str | os.PathLike[str] | None) -> BaseSource:
    """A folder wins over a git ref of its name only if it holds a base: main/ often has sources."""
    if base is None:
        return None
    ref, path, folder = os.fspath(base), Path(base), budget.path.parent.resolve()
    checkout = find_checkout(folder)
    is_ref = checkout is not None and names_a_commit(checkout, ref)
    if os.path.isdir(path) and (not is_ref or holds_a_base(path, budget)):  # noqa: PTH112
        return path
    if os.path.isfile(path) and not is_ref:  # noqa: PTH113
        raise SizerError(
            f"--base {base} is a file, not a folder of snapshots or a git ref",
            "Give its folder, or name it as base in the budget file.",
        )
    if checkout is None:
        reason = why_no_checkout(folder)
        raise SizerError(f'--base "{base}" is not a folder, and cannot be a git ref: {reason}')
    return base_commit(checkout, ref)


def holds_a_base(folder: Path, budget: Budget) -> bool:
    """A source folder may hold data.json or a blob that happens to have an image's name."""
    for image in budget.images.values():
        file = _file_for(image, folder)
        is_build = file and (_is_build(file) or (file.suffix in SUFFIXES and not image.elf))
        if file and is_build and not _is_heads(file, image):
            return True
    return any(_starts_with_mark(file) for file in folder.glob("*.json"))


def needs_rebuilding(image: ImageBudget, base: Snapshot, head: Snapshot) -> bool:
    """Whether a rule reads the bytes of a base that came from the cache, which holds none."""
    if not base.withheld:
        return False
    if image.zero_delta == "symbols" and base.flash == head.flash:
        return True  # only its contents tell a renamed function from a new one
    growing = [limit for limit in image.limits if limit.max_growth is not None]
    return image.zero_delta in ("code", "bytes") or _names_strings(image, _patterns(growing))


def reads_bytes(image: ImageBudget) -> bool:
    """Whether a rule reads the bytes of either side."""
    patterns = [*image.forbid, *_patterns(image.limits)]
    return image.zero_delta in ("code", "bytes") or _names_strings(image, patterns)


def _patterns(limits: Sequence[Limit]) -> list[str]:
    return [limit.symbol or limit.group or "" for limit in limits]


def _names_strings(image: ImageBudget, patterns: Sequence[str]) -> bool:
    groups = (group_named(pattern, image.groups) or "" for pattern in patterns)
    members = [member for group in groups for member in image.groups.get(group, ())]
    return any('"' in pattern for pattern in (*patterns, *members))


def find_base(
    builds: Builds, budget: Budget, source: BaseSource, image: ImageBudget, head: Snapshot
) -> FoundBase:
    try:
        if isinstance(source, Commit):
            return _at_commit(builds, source, image, head)
        file = _in_folder(source, budget, image) if source else image.base
        if file is None:
            return FoundBase(Base(new=source is not None))
        return _given(builds, file, image, head)
    except SizerError as error:
        return FoundBase(Base(error=error))


def _at_commit(builds: Builds, commit: Commit, image: ImageBudget, head: Snapshot) -> FoundBase:
    try:
        built = builds.at(image, commit, like=head)
    except NoSuchImage:
        return FoundBase(Base(new=True))
    notes = built.notes
    if other := _other_processor(built.snapshot, head):
        if built.snapshot.image_name != image.name and not image.renamed_from:
            raise SizerError(
                f"{image.name} has taken the place of {built.snapshot.image_name}, which {other}",
                f"If it is the same image, set renamed_from {image.where}. If it is new, remove "
                "the other in a change of its own.",
            )
        notes = (*notes, f"The base {other}.")
    return FoundBase(Base(built.snapshot, notes=notes), built.origin)


def _in_folder(folder: Path, budget: Budget, image: ImageBudget) -> Path | None:
    """None for an image that is new."""
    if file := _file_for(image, folder):
        return file
    known = {file for each in budget.images.values() if (file := _file_for(each, folder))}
    stems = {file.stem for file in known}
    gone = sorted({file.stem for file in folder.iterdir() if _is_build(file)} - stems)
    if gone:
        raise SizerError(
            f"{folder} has no {image.name}.json, but has {', '.join(gone)}, which {budget.path} "
            "does not",
            f"If {image.name} was renamed, set renamed_from {image.where}. If it is new, take the "
            "others out of the folder.",
        )
    # An empty folder is a download that failed, and not a base without this image.
    if not known:
        raise SizerError(
            f"{folder} has no {image.name}.json, and no snapshot of any other image", _FILL
        )
    return None


def _file_for(image: ImageBudget, folder: Path) -> Path | None:
    names = filter(None, (image.name, image.renamed_from))
    files = (folder / f"{name}{suffix}" for name in names for suffix in BASE_SUFFIXES)
    return next(filter(os.path.lexists, files), None)


def _given(builds: Builds, file: Path, image: ImageBudget, head: Snapshot) -> FoundBase:
    if _is_heads(file, image):
        raise SizerError(
            f"the base of {image.name}, {file}, is head's own file, so nothing can have changed",
            "Compare with a copy that was kept from before, or give --base GIT_REF.",
        )
    snapshot = measure_base(image, file)
    if other := _other_processor(snapshot, head):
        raise SizerError(
            f"{file} cannot be the base of {image.name}: it {other}",
            "Give an earlier build of this image as its base.",
        )
    builds.require_same_options(image, snapshot, head)
    commit = snapshot.commit.id if snapshot.commit else None
    return FoundBase(Base(snapshot), Origin(how="given", commit=commit, file=file.as_posix()))


def _other_processor(base: Snapshot, head: Snapshot) -> str:
    """Such as "is for RISCV, and head for ARM", or nothing if they may be for the same."""
    old, new = base.target, head.target
    if old.machine and new.machine and old.machine != new.machine:
        return f"is for {old.machine}, and head for {new.machine}"
    if old.core and new.core and old.core != new.core:
        return f"is for {old.core}, and head for {new.core}"
    if old.machine and new.machine and (old.chips or new.chips) and not {*old.chips} & {*new.chips}:
        before, now = (" or ".join(side.chips) or "another chip" for side in (old, new))
        return f"is for {before}, and head for {now}"
    if base.loaded and head.loaded and base.loaded.bits != head.loaded.bits:
        return f"is {base.loaded.bits}-bit code, and head {head.loaded.bits}-bit"
    return ""


def _is_heads(file: Path, image: ImageBudget) -> bool:
    return any(is_same_file(file, own) for own in (image.elf, image.bin) if own)


def _is_build(file: Path) -> bool:
    return (file.suffix == ".elf" and file.is_file()) or _starts_with_mark(file)


def _starts_with_mark(file: Path) -> bool:
    if file.suffix != ".json" or not file.is_file():
        return False
    with file.open("rb") as opened:
        return _SNAPSHOT_MARK in opened.read(4096)
