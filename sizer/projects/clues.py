"""What a project's files suggest about an image, such as its chip and partition table."""

import json
import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from sizer.files import read_text
from sizer.image import normal_chip
from sizer.model.errors import SizerError
from sizer.model.sizes import parse_size
from sizer.readers.kconfig import read_options

MAX_FOLDERS = 2_000
_MAX_DEPTH = 3
_NOT_SEARCHED = frozenset(
    ("CMakeFiles", "node_modules", "managed_components", "esp-idf", "bootloader", "target", "venv")
)

BUILT_TABLE = "partition_table/partition-table.bin"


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


class StatedCapacity(NamedTuple):
    """A capacity that a project gives as a number."""

    size: int
    source: str


@dataclass(frozen=True)
class FoundImage:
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
    capacity: StatedCapacity | None = None
    bound: StatedCapacity | None = None  # the room before what is flashed next, and what that is


def files_in(folder: Path) -> list[Path]:
    """The files near the top of a project, those least deep first."""

    def walk() -> Iterator[list[Path]]:
        for parent, folders, names in os.walk(folder):
            deep = len(Path(parent).relative_to(folder).parts) >= _MAX_DEPTH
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


def read_toml(path: Path) -> Mapping[str, object]:
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise SizerError(f"{path} is not valid TOML: {error}", "Correct it first.") from None


def value_at(table: object, *keys: str) -> object:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def esp_chip(text: object) -> str | None:
    """Runners name the chips of other makers too."""
    try:
        return normal_chip(text) if isinstance(text, str) else None
    except SizerError:
        return None


def kconfig(*paths: Path) -> dict[str, str]:
    """The settings of the first of these files that has any."""
    return next(filter(None, map(read_options, paths)), {})


def from_sdkconfig(folder: Path, name: str = "sdkconfig") -> Flashing:
    settings = kconfig(folder / name, folder / "sdkconfig.defaults")
    table = None
    # The file's name is there even when one of ESP-IDF's own tables is chosen.
    if settings.get("PARTITION_TABLE_CUSTOM") == "y":
        table = folder / settings.get("PARTITION_TABLE_CUSTOM_FILENAME", "partitions.csv")
    offset = _number(settings.get("PARTITION_TABLE_OFFSET"))
    return Flashing(esp_chip(settings.get("IDF_TARGET")), table, offset)


def from_runner(runner: object, folder: Path) -> Flashing:
    """`runner` is Cargo's: a command as text or as a list."""
    words: Sequence[object] = runner if isinstance(runner, list) else ()
    if isinstance(runner, str):
        words = runner.split()  # as Cargo does, which knows no quotes or backslashes
    split = (part for word in map(str, words) for part in _flag_and_value(word))
    given = dict(pairwise(split))
    table = given.get("--partition-table") or given.get("--idf-partition-table")
    return Flashing(
        esp_chip(given.get("--chip") or given.get("-c")),
        folder / table if table else None,
        _number(given.get("--partition-table-offset")),
        given.get("--target-app-partition") or given.get("--idf-target-app-partition"),
        _number(given.get("--mmu-page-size")),
    )


def from_espflash_toml(folder: Path) -> Flashing:
    """espflash looks where it runs, and in the folder above."""
    for path in existing(parent / "espflash.toml" for parent in (folder, folder.parent)):
        whole = read_toml(path)
        # Version 4 moved these keys into a table.
        settings = whole.get("idf_format_args") or whole.get("idf") or whole
        table, offset, partition = (
            value_at(settings, key)
            for key in ("partition_table", "partition_table_offset", "target_app_partition")
        )
        tables = [base / table for base in (folder, path.parent)] if isinstance(table, str) else []
        return Flashing(
            table=next(iter(existing(tables) or tables), None),
            table_offset=_number(offset),
            partition=partition if isinstance(partition, str) else None,
        )
    return Flashing()


def tables_near(folder: Path) -> tuple[Path, ...]:
    """Files that look like partition tables by their names."""
    with suppress(OSError):
        return existing(
            path
            for path in sorted(folder.iterdir())
            if "part" in path.stem.lower() and path.suffix.lower() in (".csv", ".bin")
        )
    return ()


def _flag_and_value(word: str) -> list[str]:
    return word.split("=", 1) if word.startswith("--") else [word]


def _number(value: object) -> int | None:
    try:
        return None if value is None else parse_size(str(value))
    except ValueError:
        return None
