"""A whole run of the gate: build, measure, find the bases and judge."""

import os
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sizer.budget import Budget, ImageBudget, read_budget
from sizer.budget.judge import Base, Head, judge, place_head, unchecked
from sizer.budget.measure import measure_base, measure_build
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.suggestions import did_you_mean
from sizer.model.verdict import Check, ImageVerdict
from sizer.projects.cargo.folders import require_current
from sizer.store import loading
from sizer.vcs.checkout import Checkout, base_commit, find_checkout
from sizer.vcs.git import git, plain_environment
from sizer.workflows.building.builder import Builder
from sizer.workflows.building.cache import Cache
from sizer.workflows.building.git_base import GitBase

DEFAULT_BUDGET = Path("sizer.toml")
DEFAULT_CACHE = Path(".sizer", "cache")

StrPath = str | os.PathLike[str]
FindBase = Callable[[ImageBudget, Snapshot], Base]

_BASE_SUFFIXES = (".json", ".elf", ".bin")


def run_check(
    budget_file: StrPath = DEFAULT_BUDGET,
    *,
    base: StrPath | None = None,
    images: Sequence[str] = (),
    save: StrPath | None = None,
    cache: StrPath | None = None,
    build: bool = True,
    progress: Callable[[str], None] = lambda message: None,
    show_builds: bool = False,
) -> Check:
    """Check the images of a budget file, or those named in `images`.

    `base` is a folder of snapshots or a git ref. `save` is a folder for head's snapshots. Without
    `build`, head's files are taken as they are. With `show_builds`, builds write to stderr.

    Raises SizerError if the budget file or `base` cannot be used. An image that cannot be checked
    has `error` set, and the others are still checked.
    """
    budget = read_budget(Path(budget_file))
    chosen = _chosen(budget, images)
    folder = budget.path.parent.resolve()
    checkout = find_checkout(folder)
    commit = None if base is None or Path(base).is_dir() else _commit(folder, checkout, base)
    env = _build_environment(commit or (checkout.head if checkout else None))
    cache_folder = Path(cache) if cache else folder / DEFAULT_CACHE
    store = Cache(cache_folder, checkout.root, env) if checkout else None
    builder = Builder(progress, show_builds)
    heads = _Heads(folder, checkout, store, builder if build else None, env, [])

    with ExitStack() as cleanup:
        find: FindBase = _named_base
        if commit and store:
            find = GitBase(budget, commit, store, builder, cleanup).find
        elif base is not None:
            find = _folder_base(Path(base), budget)
        # Every head is measured before any base is built, so nothing can take its place.
        measured = [(image, heads.measure(image)) for image in chosen]
        verdicts = [_verdict(image, head, find) for image, head in measured]
    if save:
        _save([head.snapshot for _, head in measured if isinstance(head, Head)], save, checkout)

    if checkout and checkout.edited and (save or commit):
        heads.notes.append(f"Head is {checkout.head.id[:12]} with uncommitted changes.")
    return Check(
        ok=all(verdict.ok for verdict in verdicts),
        base_commit=commit.id if commit else _common_commit(verdicts),
        head_commit=checkout.head.id if checkout else None,
        command=_command(budget, commit.id[:12] if commit else base, chosen if images else ()),
        expected=tuple(budget.images),
        images=tuple(verdicts),
        notes=tuple(dict.fromkeys(heads.notes)),
    )


@dataclass(frozen=True)
class _Heads:
    folder: Path
    checkout: Checkout | None
    cache: Cache | None
    builder: Builder | None
    env: dict[str, str]
    notes: list[str]

    def measure(self, image: ImageBudget) -> Head | SizerError:
        try:
            return place_head(image, self._snapshot(image))
        except SizerError as error:
            return error

    def _snapshot(self, image: ImageBudget) -> Snapshot:
        built = False
        if self.builder and image.build:
            self.builder.run(image.build, self.folder, self.env, image.name)
            built = True
            if image.elf:
                require_current(image.elf, self.folder)
        snapshot = measure_build(image)
        # A file that sizer did not build may be left from any commit.
        if not (built and self.checkout):
            return snapshot
        commit = self.checkout.head
        snapshot = replace(snapshot, commit=commit)
        if self.cache and self.checkout.clean:
            path = self.cache.path(commit.id, image, snapshot, image.zero_delta == "bytes")
            self.notes.extend(self.cache.write(path, snapshot))
        return snapshot


def _verdict(image: ImageBudget, head: Head | SizerError, find: FindBase) -> ImageVerdict:
    if isinstance(head, SizerError):
        return unchecked(image, head)
    try:
        base = find(image, head.snapshot)
    except SizerError as error:
        base = Base(error=error)
    return judge(image, head, base)


def _save(snapshots: Sequence[Snapshot], folder: StrPath, checkout: Checkout | None) -> None:
    for snapshot in snapshots:
        commit = snapshot.commit or (checkout.head if checkout else None)
        loading.save(replace(snapshot, commit=commit), Path(folder, f"{snapshot.image_name}.json"))


def _chosen(budget: Budget, names: Sequence[str]) -> list[ImageBudget]:
    names = [names] if isinstance(names, str) else names
    for name in names:
        if name not in budget.images:
            raise SizerError(
                f'{budget.path} has no image "{name}"',
                f"{did_you_mean(name, budget.images)}Its images are: {', '.join(budget.images)}.",
            )
    return [image for name, image in budget.images.items() if not names or name in names]


def _commit(folder: Path, checkout: Checkout | None, base: StrPath) -> Commit:
    if Path(base).is_file():
        raise SizerError(
            f"--base {base} is a file, not a folder of snapshots or a git ref",
            "Give its folder, or name it as base in the budget file.",
        )
    if checkout:
        return base_commit(checkout, os.fspath(base))
    try:
        git(folder, "rev-parse", "--verify", "HEAD")
        reason = f"{folder} is not in a git checkout"
    except SizerError as error:
        reason = error.message
    raise SizerError(f'--base "{base}" is not a folder, and cannot be a git ref: {reason}')


def _build_environment(commit: Commit | None) -> dict[str, str]:
    """Both sides get one date, so that __DATE__ and its like do not differ."""
    dated = {"SOURCE_DATE_EPOCH": str(commit.time)} if commit and commit.time else {}
    return dated | plain_environment()


def _named_base(image: ImageBudget, head: Snapshot) -> Base:
    return Base(measure_base(image, image.base)) if image.base else Base()


def _folder_base(folder: Path, budget: Budget) -> FindBase:
    def find(image: ImageBudget, head: Snapshot) -> Base:
        for suffix in _BASE_SUFFIXES:
            if (path := folder / f"{image.name}{suffix}").exists():
                return Base(measure_base(image, path))
        # An empty folder is a download that failed, and not a base without this image.
        if not any((folder / f"{n}{s}").exists() for n in budget.images for s in _BASE_SUFFIXES):
            raise SizerError(
                f"{folder} has no {image.name}.json, and no snapshot of any other image",
                "Fill it with `sizer check --save DIR` at the base commit.",
            )
        return Base(new=True)

    return find


def _common_commit(verdicts: Sequence[ImageVerdict]) -> str | None:
    commits = {verdict.diff.base.commit for verdict in verdicts if verdict.diff}
    return commits.pop() if len(commits) == 1 else None


def _command(budget: Budget, base: StrPath | None, images: Sequence[ImageBudget]) -> str:
    words = ["sizer", "check", *([] if budget.path == DEFAULT_BUDGET else [budget.path.as_posix()])]
    words += [] if base is None else ["--base", os.fspath(base)]
    return shlex.join(words + [word for image in images for word in ("--image", image.name)])
