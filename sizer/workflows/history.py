"""Build and measure past commits into the cache."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.analysis.trend import Entry, commit_label, trend
from sizer.budget import ImageBudget
from sizer.budget.judge import place_head
from sizer.model.errors import SizerError
from sizer.model.snapshot import Commit, Snapshot
from sizer.model.trend import Trend, Unbuilt
from sizer.store.file import decode_snapshot, encode_snapshot
from sizer.store.loading import Input, load
from sizer.vcs.git import describe_commit, first_parents, split_range
from sizer.workflows.building import BuildFailed, Builds, NoSuchImage
from sizer.workflows.publishing import for_storing


def measure_history(
    builds: Builds, images: Sequence[ImageBudget], commits: str, progress: Callable[[str], None]
) -> Trend:
    """Each image over a range such as "v1.0..main". A commit that is in the cache is not built."""
    root = builds.require_checkout().root
    hashes = first_parents(root, *split_range(commits))
    measured = _Measured(builds)
    unbuilt = []
    for number, commit_id in enumerate(hashes, 1):
        commit = describe_commit(root, commit_id)
        progress(f"[{number}/{len(hashes)}] {commit_label(commit.id)} {commit.subject}")
        for image in images:
            try:
                measured.add(image, commit)
            except (BuildFailed, NoSuchImage) as error:
                unbuilt.append(Unbuilt(image.name, commit.id, commit.subject, error.message))
    if not measured.entries:
        raise SizerError(
            f"no commit of {commits} builds. At the last, {unbuilt[-1].reason}",
            "`build` must work in a fresh checkout, without untracked files.",
        )
    found = trend(measured.entries, measured.open)
    return replace(found, unbuilt=tuple(unbuilt), notes=(*found.notes, *measured.notes))


class _Measured:
    """The builds so far. They stay on disk, since a long history would not fit in memory."""

    def __init__(self, builds: Builds) -> None:
        self.entries: list[Entry] = []
        self.notes: dict[str, None] = {}
        self._builds = builds
        self._images: dict[str | None, ImageBudget] = {}
        self._uncached: dict[Entry, bytes] = {}

    def add(self, image: ImageBudget, commit: Commit) -> None:
        built = self._builds.at(image, commit)
        snapshot = built.snapshot
        entry = Entry(
            file=str(built.cache_file or f"{image.name} at {commit.id}"),
            elf_name=snapshot.name,
            machine=snapshot.target.machine,
            image_name=image.name,
            commit=commit,
            sha256=snapshot.sha256,
        )
        self.entries.append(entry)
        self.notes.update(dict.fromkeys(built.notes))
        self._images[image.name] = image
        if built.cache_file is None:
            self._uncached[entry] = encode_snapshot(for_storing(snapshot, self._builds.checkout))

    def open(self, entry: Entry) -> Snapshot:
        """With the capacity that today's budget gives."""
        if entry in self._uncached:
            snapshot = decode_snapshot(self._uncached[entry], entry.file)
        else:
            snapshot = load(Input(Path(entry.file)))
        return place_head(self._images[entry.image_name], snapshot).snapshot
