"""Snapshots of commits, kept by all that decides what a commit's build gives."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sizer._version import __version__
from sizer.budget import ImageBudget
from sizer.files import read_bytes, write_atomic
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot
from sizer.projects.cargo.folders import config_files, output_folders
from sizer.store.file import decode_snapshot
from sizer.store.loading import save
from sizer.workflows.building.sandbox import absolute

_SETTINGS = re.compile(
    r"(?!MAKE|MF).*FLAGS(_\w+)?|CC|CXX|RUSTC|RUSTC_BOOTSTRAP|RUSTUP_TOOLCHAIN|DEFMT_\w+|ESP_\w+"
    r"|IDF_TARGET|MCU|BOARD|CARGO_(PROFILE_\w+|UNSTABLE_\w+|BUILD_TARGET|TARGET_\w+_LINKER)"
)


@dataclass(frozen=True)
class Cache:
    folder: Path
    root: Path  # of the repository
    env: Mapping[str, str]  # of the builds

    def path(self, commit: str, recipe: ImageBudget, head: Snapshot, exact: bool) -> Path:
        """With `exact`, stamps and paths must be the same, and not only as long."""
        folder = recipe.file.parent.resolve()
        named = re.findall(r"[$%]\{?(\w+)", recipe.build or "")
        folders = [self.root, *output_folders(folder).values()]
        settings = [
            __version__,
            head.toolchain,  # so that a compiler upgrade is not taken for a change
            recipe.build,
            [recipe.chip, recipe.packer, recipe.page_size],
            [self._within(p, recipe) for p in (recipe.file, recipe.elf, recipe.bin, recipe.map)],
            {k: v for k, v in self.env.items() if k in named or _SETTINGS.fullmatch(k)},
            [_digest(f) for f in config_files(folder) if not f.is_relative_to(self.root)],
            [str(each) if exact else len(os.fsencode(each)) for each in folders],
            exact and self.env.get("SOURCE_DATE_EPOCH"),
        ]
        key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        return self.folder / f"{commit}-{key[:16]}.json"

    def _within(self, path: Path | None, recipe: ImageBudget) -> str:
        return absolute(path, recipe).as_posix().removeprefix(self.root.as_posix()) if path else ""

    def read(self, path: Path) -> Snapshot | None:
        """A damaged entry is built again."""
        with suppress(SizerError):
            return decode_snapshot(read_bytes(path), str(path))
        return None

    def write(self, path: Path, snapshot: Snapshot) -> tuple[str, ...]:
        """Return a note if it cannot be kept, which costs only time."""
        try:
            if not self.folder.exists():
                write_atomic(self.folder / ".gitignore", b"*\n")
            save(replace(snapshot, accepted=None), path)
        except SizerError as error:
            return (f"The snapshot is not cached: {error.message}.",)
        return ()


def _digest(file: Path) -> str:
    return hashlib.sha256(read_bytes(file)).hexdigest()
