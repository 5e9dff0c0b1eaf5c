"""Snapshots of commits, kept by all that decides what a commit's build gives."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from sizer._version import __version__
from sizer.budget import ImageBudget
from sizer.files import read_bytes, read_text, write_atomic
from sizer.model.errors import SizerError
from sizer.model.snapshot import FORMAT, Snapshot
from sizer.projects.cargo.settings import config_files
from sizer.store.file import decode_snapshot, encode_snapshot
from sizer.vcs.checkout import find_checkout
from sizer.workflows.building.outputs import folder_of, outputs_of
from sizer.workflows.building.variables import DATE, deciding, job_variables_in
from sizer.workflows.publishing import for_storing

_COMPILER = re.compile(r"(.*-)?(cc|gcc|g\+\+|clang|ld|ld\.lld|armclang|iccarm)(\.exe)?")


@dataclass(frozen=True)
class Setting:
    """What an image's builds get from this machine, whatever the commit."""

    env: Mapping[str, str]
    rustc: str  # its version, in a Cargo project
    exact: bool  # dates and paths must be the same, and not only as long


@dataclass(frozen=True)
class Cache:
    """An entry is COMMIT-KEY.json. COMMIT-KEY.sources describes its sources outside the
    repository, and COMMIT.variables lists the CI variables that COMMIT names.

    A fork's job can restore a CI cache, so no entry ever holds the firmware's bytes.
    """

    folder: Path
    root: Path  # of the repository

    def find(
        self, commit: str, recipe: ImageBudget, setting: Setting
    ) -> tuple[Snapshot, Path] | None:
        """A damaged entry is built again."""
        with suppress(SizerError):
            mentioned = read_text(self._variables_file(commit)).split()
            path = self._path(commit, recipe, setting, mentioned)
            snapshot = decode_snapshot(read_bytes(path), str(path))
            then = read_text(path.with_suffix(".sources")).split("\n")
            # A source may be missing, such as that of a crate which head no longer uses.
            marks = zip(then, self._outside_sources(snapshot), strict=False)
            is_current = all(old == new for old, new in marks if old and new)
            if snapshot.commit and snapshot.commit.id == commit and is_current:
                return snapshot, path
        return None

    def keep(self, snapshot: Snapshot, recipe: ImageBudget, setting: Setting) -> Path:
        """Raises SizerError if it cannot be written."""
        assert snapshot.commit
        commit = snapshot.commit.id
        if not os.path.lexists(self.folder):
            write_atomic(self.folder / ".gitignore", b"*\n", renew=True)
        mentioned = job_variables_in(self.root, commit)
        path = self._path(commit, recipe, setting, mentioned)
        write_atomic(self._variables_file(commit), "\n".join(mentioned).encode(), renew=True)
        sources = "\n".join(self._outside_sources(snapshot))
        write_atomic(path.with_suffix(".sources"), sources.encode(), renew=True)
        entry = replace(snapshot, accepted=None, image_name=recipe.name)
        stored = for_storing(entry, find_checkout(self.root))
        write_atomic(path, encode_snapshot(stored), renew=True)
        return path

    def _outside_sources(self, snapshot: Snapshot) -> Iterator[str]:
        names = {file.whole for file in snapshot.source.files}
        names.update(name for unit in snapshot.clues.compiled for name in unit.files)
        for path in map(Path, sorted(names)):
            if path.is_absolute() and not path.is_relative_to(self.root):
                yield _mark(path)

    def _variables_file(self, commit: str) -> Path:
        return self.folder / f"{commit}.variables"

    def _path(
        self, commit: str, recipe: ImageBudget, setting: Setting, mentioned: list[str]
    ) -> Path:
        env, root = setting.env, str(self.root)
        configs = [f for f in config_files(folder_of(recipe)) if not f.is_relative_to(self.root)]
        paths = {"folder": folder_of(recipe), **outputs_of(recipe)}
        parts = [
            [__version__, FORMAT],
            [recipe.build, recipe.chip, recipe.packer, recipe.page_size],
            {key: str(path).removeprefix(root) for key, path in paths.items()},
            {
                name: value.replace(root, "\0")
                for name, value in deciding(env, recipe.build or "", mentioned).items()
            },
            [setting.rustc, _compilers(env.get("PATH", ""))],
            [hashlib.sha256(read_bytes(file)).hexdigest() for file in configs],
            [root, env.get(DATE)] if setting.exact else [len(os.fsencode(root)), DATE in env],
        ]
        key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
        return self.folder / f"{commit}-{key[:16]}.json"


def _mark(file: Path) -> str:
    """Its size and one byte of its hash, which is too little to test guesses of a secret."""
    with suppress(SizerError):
        if os.path.isfile(file):  # noqa: PTH113
            data = read_bytes(file)
            return f"{len(data)} {hashlib.sha256(data).digest()[0]}"
    return ""


@cache
def _compilers(search_path: str) -> list[tuple[str, int]]:
    """Names and sizes, so that an upgrade is not taken for a change in the source."""
    found = []
    for folder in search_path.split(os.pathsep):
        with suppress(OSError), os.scandir(folder) as entries:
            named = (entry for entry in entries if _COMPILER.fullmatch(entry.name))
            found += [(entry.name, entry.stat().st_size) for entry in named if entry.is_file()]
    return sorted(found)
