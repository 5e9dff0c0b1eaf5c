"""What a project's files suggest about one image, before any of it is checked."""

import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sizer.files import read_text
from sizer.model.errors import SizerError

MAX_FOLDERS = 2_000
_DEEPEST = 3
_NOT_SEARCHED = frozenset(
    ("CMakeFiles", "node_modules", "managed_components", "esp-idf", "bootloader", "target", "venv")
)


@dataclass(frozen=True)
class Flashing:
    """What an ESP project says about its flash."""

    chip: str | None = None
    table: Path | None = None
    table_offset: int | None = None
    partition: str | None = None
    page_size: int | None = None

    def or_else(self, other: "Flashing") -> "Flashing":
        return Flashing(
            self.chip or other.chip,
            self.table or other.table,
            self.table_offset or other.table_offset,
            self.partition or other.partition,
            self.page_size or other.page_size,
        )


class Stated(NamedTuple):
    """A capacity that a project gives as a number."""

    size: int
    source: str


@dataclass(frozen=True)
class Clues:
    name: str
    system: str  # such as "Cargo" or "ESP-IDF"
    folder: Path  # of the project, where `build` runs
    elf: Path
    build: tuple[str, ...] = ()
    configure: tuple[str, ...] = ()  # runs before `build`
    cannot_build: bool = False  # the toolchain is known to lack what `build` needs
    doubt: str = ""  # what the user has to add to `build`
    flashing: Flashing = Flashing()
    # Groups of scripts or maps. The first group that has a region for the image counts.
    memory: tuple[tuple[Path, ...], ...] = ()
    unstable: tuple[Path, ...] = ()  # those of `memory` whose path changes between builds
    map: Path | None = None
    capacity: Stated | None = None
    bound: Stated | None = None  # the room before what is flashed next, and what that is


def files_in(folder: Path) -> list[Path]:
    """The files near the top of a project, those least deep first."""

    def walk() -> Iterator[list[Path]]:
        for parent, folders, names in os.walk(folder):
            deep = len(Path(parent).relative_to(folder).parts) >= _DEEPEST
            wanted = (f for f in folders if f not in _NOT_SEARCHED and not f.startswith("."))
            folders[:] = () if deep else sorted(wanted)
            yield [Path(parent, name) for name in names]

    found = (path for paths in islice(walk(), MAX_FOLDERS) for path in paths)
    return sorted(existing(found), key=lambda path: (len(path.parts), path))


def existing(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(path for path in dict.fromkeys(paths) if os.path.isfile(path))  # noqa: PTH113


def text_of(path: Path) -> str:
    """A file that is only a clue may be missing or unreadable."""
    try:
        return read_text(path) if existing([path]) else ""
    except SizerError:
        return ""


def json_of(path: Path) -> object:
    try:
        return json.loads(text_of(path))
    except (ValueError, RecursionError):
        return None


def map_of(elf: Path) -> Path | None:
    names = (f"{elf.stem}.map", f"{elf.name}.map")
    return next(iter(existing(elf.with_name(name) for name in names)), None)


def read_toml(path: Path) -> Mapping[str, object]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SizerError(f"{path} is not valid TOML: {error}", "Correct it first.") from None


def value_at(table: object, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
