"""Find the builds that `trend` is given, in files and folders."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from sizer.analysis.trend import Entry
from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.readers.elf import parse_elf
from sizer.store.file import MARK, decode_snapshot, is_json

MAX_SEARCHED = 200_000  # files and folders inside one folder


def find_entries(paths: Sequence[Path]) -> list[Entry]:
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _builds_in(path) if path.is_dir() else (path,):
            files.setdefault(file.absolute(), file)
    return [_entry(file) for file in files.values()]


def _builds_in(folder: Path) -> list[Path]:
    """Its snapshots or, if it has none, its ELF files. In natural order: v1.9 before v1.10."""

    inside = list(islice(folder.rglob("*"), MAX_SEARCHED + 1))
    if len(inside) > MAX_SEARCHED:
        raise SizerError(
            f"{folder} holds more than {MAX_SEARCHED:,} files, which is the limit",
            "Name the folder that holds the snapshots.",
        )

    def ending(suffix: str) -> list[Path]:
        return [path for path in inside if path.suffix.lower() == suffix and path.is_file()]

    # CI artifacts hold reports and other JSON beside the snapshots.
    mark = f'"{MARK}"'.encode()
    found = [path for path in ending(".json") if mark in read_bytes(path)] or ending(".elf")
    if not found:
        raise SizerError(
            f"{folder} holds no snapshot and no .elf file",
            "Save some with `sizer check --save DIR` or `sizer snapshot`.",
        )
    return sorted(found, key=lambda p: (re.sub(r"\d+", lambda n: n[0].zfill(20), p.as_posix()), p))


def _entry(path: Path) -> Entry:

    data, file = read_bytes(path), str(path)
    if not path.is_file():
        raise SizerError(f"{path} is a pipe, and trend reads each build twice", "Save it first.")
    if is_json(data):
        saved = decode_snapshot(data, file)
        machine = saved.target.machine
        return Entry(file, saved.name, machine, saved.image_name, saved.commit, saved.sha256)

    return Entry(file, path.name, parse_elf(data, file).machine)
