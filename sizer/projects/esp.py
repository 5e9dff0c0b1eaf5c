"""Find the chip and partition table in an ESP project's settings."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from sizer.image import normal_chip
from sizer.model.errors import SizerError
from sizer.model.sizes import parse_size
from sizer.projects.clues import Flashing, existing, read_toml, text_of, value_at

BUILT_TABLE = "partition_table/partition-table.bin"

_SETTING = re.compile(r'^CONFIG_(\w+) ?= ?"?([^"\r\n]*)', re.MULTILINE)


def esp_chip(text: object) -> str | None:
    """Runners name the chips of other makers too."""
    try:
        return normal_chip(text) if isinstance(text, str) else None
    except SizerError:
        return None


def kconfig(*paths: Path) -> dict[str, str]:
    """The settings of the first of these files that has any."""
    found = (dict(_SETTING.findall(text_of(path))) for path in paths)
    return next(filter(None, found), {})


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
    with suppress(ValueError):
        words = shlex.split(runner) if isinstance(runner, str) else words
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
