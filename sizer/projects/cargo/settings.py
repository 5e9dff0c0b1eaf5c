"""Cargo's configuration files, and the toolchain that rustup picks for a folder."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.processes import run
from sizer.projects.cargo.metadata import CONFIG_FILES
from sizer.projects.clues import read_toml

_OVERRIDDEN = re.compile(r"(\S+) \((directory override for|overridden by) '(.+)'\)")


@dataclass(frozen=True)
class Override:
    """A toolchain that is chosen for one folder."""

    toolchain: str
    file: Path | None  # the toolchain file that chooses it; None for `rustup override`


def config_files(folder: Path) -> list[Path]:
    """Cargo's configuration for a build in `folder`, with its includes, the strongest first."""
    home = Path(os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo"))  # noqa: PTH111
    places = [[each / name for name in CONFIG_FILES] for each in (folder, *folder.parents)]
    places.append([home / Path(name).name for name in CONFIG_FILES])
    found: list[Path] = []
    for names in places:
        if file := next(filter(os.path.isfile, names), None):
            _add_with_includes(file, found)
    return found


def _add_with_includes(file: Path, found: list[Path]) -> None:
    if file in found or not os.path.isfile(file):  # noqa: PTH113
        return
    found.append(file)
    # A file's own values win over those that it includes, and a later include over an earlier.
    for name in reversed(list(_includes(file))):
        _add_with_includes(Path(os.path.normpath(file.parent / name)), found)


def _includes(file: Path) -> Iterator[str]:
    listed = read_config(file).get("include", [])
    for entry in listed if isinstance(listed, list) else [listed]:
        name = entry.get("path") if isinstance(entry, dict) else entry
        if isinstance(name, str):
            yield name


def read_config(file: Path) -> Mapping[str, object]:
    """Cargo itself reports a broken file."""
    try:
        return read_toml(file)
    except SizerError:
        return {}


def env_table(folder: Path) -> dict[str, object]:
    """The variables that the configuration sets for a build in `folder`."""
    merged: dict[str, object] = {}
    for file in reversed(config_files(folder)):
        table = read_config(file).get("env")
        merged |= table if isinstance(table, dict) else {}
    return merged


def ask_rustc(arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> str:
    """What the folder's compiler prints, or nothing if there is none."""
    return _ask(["rustc", *arguments], folder, env).strip()


def toolchain_override(folder: Path, env: Mapping[str, str]) -> Override | None:
    found = _OVERRIDDEN.match(_ask(["rustup", "show", "active-toolchain"], folder, env))
    if found is None:
        return None
    return Override(found[1], Path(found[3]) if found[2] == "overridden by" else None)


def _ask(command: list[str], folder: Path, env: Mapping[str, str]) -> str:
    try:
        return run(command, folder, {**env, "RUSTUP_AUTO_INSTALL": "0"}).stdout
    except OSError:
        return ""
