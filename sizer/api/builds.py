"""Builds, as the API takes them: a file with what the user says about it, or one measured."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from sizer.analysis.report import notes_of
from sizer.image.ledger.settle import on_equal_terms
from sizer.model import snapshot as model
from sizer.model.image import ImageOptions
from sizer.model.settings import SettingGroup
from sizer.store import loading
from sizer.store.loading import Input
from sizer.vcs.git import describe_commit, find_checkout
from sizer.workflows.executor import load_pair
from sizer.workflows.publishing import for_storing

__all__ = [
    "Build",
    "Input",
    "Snapshot",
    "StrPath",
    "is_file",
    "load",
    "measured",
    "measured_pair",
    "save_snapshot",
]

StrPath = str | os.PathLike[str]

_CARGO_TARGET_MARK = ".rustc_info.json"


class Snapshot:
    """One measured build. Get it from `load`, and use it in as many calls as you like."""

    def __init__(self, measured: model.Snapshot) -> None:
        self._measured = measured

    @property
    def flash(self) -> int:
        return self._measured.flash

    @property
    def ram(self) -> int:
        return self._measured.ram

    @property
    def image(self) -> int | None:
        """None if the file is for an ESP chip that cannot be told."""
        return self._measured.image.length

    def save(
        self,
        path: StrPath,
        *,
        commit: str | None = None,
        features: Sequence[str] | None = None,
        code: bool = False,
    ) -> None:
        """Write what `sizer snapshot` writes. With `code`, it holds the bytes, and any secret."""
        recorded = describe_commit(Path.cwd(), commit) if commit else None
        whole = self._measured.labelled(recorded, features)
        loading.save(whole if code else for_storing(whole, find_checkout(Path.cwd())), Path(path))

    def __repr__(self) -> str:
        name = self._measured.name
        return f"<Snapshot of {name}: flash={self.flash} ram={self.ram} image={self.image}>"


def load(
    path: StrPath,
    *,
    chip: str | None = None,
    packer: str | None = None,
    page_size: int | None = None,
    bin: StrPath | None = None,
    map: StrPath | None = None,
    memory: StrPath | Sequence[StrPath] = (),
    dwarf: bool = True,
) -> Snapshot:
    """Measure an ELF file, or open a saved snapshot.

    build = sizer.load("fw.elf", chip="esp32c6")
    """
    packing = ImageOptions(chip=chip, packer=packer, page_size=page_size)
    image, link_map = (None if file is None else Path(file) for file in (bin, map))
    listed = [memory] if isinstance(memory, str | os.PathLike) else memory
    scripts = tuple(Path(script) for script in listed)
    source = Input(Path(path), packing, image, link_map, scripts, dwarf)
    return Snapshot(_with_crates(loading.load(source), source.path))


Build = Snapshot | Input | StrPath


def measured(build: Build, *, fields: bool = False, calls: bool = False) -> model.Snapshot:
    """Types are read only if `fields` asks for them, and frames only if `calls` does."""
    if isinstance(build, Snapshot):
        return build._measured
    source = build if isinstance(build, Input) else Input(Path(build))
    return _with_crates(loading.load(replace(source, fields=fields, calls=calls)), source.path)


def _with_crates(snapshot: model.Snapshot, elf: Path) -> model.Snapshot:
    """With the features and dependencies that Cargo has recorded, if the file is still in place."""
    elf = elf.resolve()
    targets = [folder for folder in elf.parents if (folder / _CARGO_TARGET_MARK).is_file()]
    if not targets:
        return snapshot
    from sizer.projects.cargo.settings import crates_in_target  # it is slow to import

    crates = crates_in_target(elf, targets[0])
    groups = snapshot.settings.groups | ({SettingGroup.CRATES: crates} if crates else {})
    return structs.replace(snapshot, settings=structs.replace(snapshot.settings, groups=groups))


def measured_pair(
    base: Build, head: Build, *, fields: bool = False, calls: bool = False
) -> tuple[model.Snapshot, model.Snapshot]:
    """Only the command line gives an `Input`, and only it may start a second process."""
    if isinstance(base, Input) and isinstance(head, Input):
        base, head = (replace(side, fields=fields, calls=calls) for side in (base, head))
        old, new = load_pair(base, head, parallel=True)
        pair = _with_crates(old, base.path), _with_crates(new, head.path)
    else:
        pair = (
            measured(base, fields=fields, calls=calls),
            measured(head, fields=fields, calls=calls),
        )
    return on_equal_terms(*pair)


def save_snapshot(
    source: Input, path: Path, commit: str | None, features: str | None, code: bool
) -> tuple[str, ...]:
    """Measure and save a build, and return the notes on it."""
    snapshot = measured(source, fields=True, calls=True)
    Snapshot(snapshot).save(path, commit=commit, features=features, code=code)
    return notes_of(snapshot)


def is_file(path: Path) -> bool:
    """Pipes count. A folder does not: `main` is a folder in every ESP-IDF project."""
    return os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112
