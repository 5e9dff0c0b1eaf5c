"""The room that a PlatformIO board has for a program."""

import json
import os
from collections.abc import Mapping
from configparser import ConfigParser
from glob import escape
from pathlib import Path

from sizer.projects.clues import Stated, existing, text_of, value_at

_KEY = "board_upload.maximum_size"


def board_capacity(ini: ConfigParser, environment: str, folder: Path) -> Stated | None:
    """The limit that `pio run` holds the program to: the project's own, or else the board's."""
    settings = _settings(ini, f"env:{environment}")
    if size := _size(settings.get(_KEY)):
        return Stated(size, f"{_KEY} in platformio.ini")
    board = settings.get("board", "")
    if not board or Path(board).name != board:
        return None
    # Several releases of a platform may be installed, and the project's own file comes first.
    for files in _board_files(ini, folder, f"{board}.json"):
        sizes = {_size(value_at(_json(file), "upload", "maximum_size")) for file in files}
        if sizes:
            size = sizes.pop()
            return Stated(size, f"PlatformIO's board {board}") if size and not sizes else None
    return None


def _settings(ini: ConfigParser, section: str) -> Mapping[str, str]:
    """A section's own keys, then those of the sections that it extends, then those of [env]."""
    shared = ini.defaults()
    settings: dict[str, str] = {}
    waiting, seen = [section], set()
    while waiting:
        name = waiting.pop()
        if name in seen or not ini.has_section(name):
            continue
        seen.add(name)
        settings = {k: v for k, v in ini[name].items() if shared.get(k) != v} | settings
        waiting += ini[name].get("extends", "").replace(",", " ").split()
    return {**shared, **settings}


def _board_files(ini: ConfigParser, folder: Path, name: str) -> list[tuple[Path, ...]]:
    def directory(key: str, default: Path) -> Path:
        given = os.environ.get(f"PLATFORMIO_{key.upper()}") or ini.get(
            "platformio", key, fallback=""
        )
        return folder / os.path.expanduser(given or default)  # noqa: PTH111

    core = directory("core_dir", Path("~/.platformio"))
    platforms = directory("platforms_dir", core / "platforms")
    return [
        existing([directory("boards_dir", Path("boards")) / name]),
        existing([core / "boards" / name]),
        existing(sorted(platforms.glob(f"*/boards/{escape(name)}"))),
    ]


def _json(path: Path) -> object:
    try:
        return json.loads(text_of(path))
    except (ValueError, RecursionError):
        return None


def _size(value: object) -> int | None:
    try:
        size = int(str(value), 0)
    except ValueError:
        return None
    return size if 0 < size < 1 << 32 else None
