"""Find the images of a PlatformIO project, reading its settings as PlatformIO does."""

import configparser
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.projects import esp
from sizer.projects.clues import (
    Clues,
    Flashing,
    Stated,
    existing,
    json_of,
    map_of,
    text_of,
    value_at,
)

_MAXIMUM_SIZE = "board_upload.maximum_size"
_REFERENCE = re.compile(r"\$\{(?:([^.}()]+)\.)?([^}]+)\}")


class _Settings:
    """platformio.ini with the files that `extra_configs` adds. A later file wins."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ini = configparser.ConfigParser(
            interpolation=None, strict=False, inline_comment_prefixes=("#", ";")
        )
        self._files: set[Path] = set()
        self._expanding: list[tuple[str, str]] = []
        self._read(folder / "platformio.ini")

    def _read(self, path: Path) -> None:
        self._files.add(path.resolve())
        try:
            self._ini.read_string(text_of(path), path.name)
        except configparser.Error as error:
            reason = " ".join(str(error).split())
            raise SizerError(f"{path} cannot be read: {reason}", "Correct it first.") from None
        for pattern in _items(self.value("platformio", "extra_configs")):
            names = glob.glob(os.path.expanduser(pattern), root_dir=self.folder, recursive=True)  # noqa: PTH111, PTH207
            for name in sorted(names):
                if (self.folder / name).resolve() not in self._files:
                    self._read(self.folder / name)

    @property
    def environments(self) -> list[str]:
        return [section[4:] for section in self._ini.sections() if section.startswith("env:")]

    def value(self, section: str, key: str) -> str:
        """The section's own, or else that of the last section that it extends, or of [env]."""
        waiting, seen = ["env", section] if section.startswith("env:") else [section], set()
        while waiting:
            if (name := waiting.pop()) not in seen and self._ini.has_section(name):
                seen.add(name)
                if self._ini.has_option(name, key):
                    return self._expanded(self._ini[name][key], section, key)
                waiting += _items(self._ini[name].get("extends", ""))
        return ""

    def directory(self, key: str, default: Path) -> Path:
        given = os.environ.get(f"PLATFORMIO_{key.upper()}") or self.value("platformio", key)
        return self.folder / os.path.expanduser(given or default)  # noqa: PTH111

    def _expanded(self, text: str, section: str, key: str) -> str:
        def replacement(found: re.Match[str]) -> str:
            scope, name = found.groups()
            if scope is None:
                return str(self.folder) if name == "PROJECT_DIR" else found[0]
            if scope == "sysenv":
                return os.environ.get(name, "")
            if (scope, name) == ("this", "__env__"):
                return section.removeprefix("env:")
            return self.value(section if scope == "this" else scope, name)

        if (section, key) in self._expanding:
            problem = f"{key} in [{section}] of platformio.ini refers to itself"
            raise SizerError(problem, "Correct it first.")
        self._expanding.append((section, key))
        expanded = _REFERENCE.sub(replacement, text)
        self._expanding.pop()
        return expanded


def _items(text: str) -> list[str]:
    return [item for each in re.split(r"[,\n]", text) if (item := each.strip())]


def platformio_images(folder: Path) -> Iterator[Clues]:
    settings = _Settings(folder)
    output = settings.directory(
        "build_dir", settings.directory("workspace_dir", Path(".pio")) / "build"
    )
    names, usual = settings.environments, _items(settings.value("platformio", "default_envs"))
    built = [name for name in names if existing([output / name / "firmware.elf"])]
    for name in built or [name for name in names if name in usual] or names:
        section, elf = f"env:{name}", output / name / "firmware.elf"
        table, script, chip = (
            settings.value(section, f"board_build.{key}")
            for key in ("partitions", "ldscript", "mcu")
        )
        # A table that is not in the project is one of the framework's, and only the build has it.
        tables = existing([folder / table, elf.with_name("partitions.bin")])
        scripts = existing([folder / script])
        yield Clues(
            name=name,
            system="PlatformIO",
            folder=folder,
            elf=elf,
            build=("pio", "run", "-e", name),
            flashing=Flashing(
                esp.esp_chip(chip),
                tables[0] if tables else None,
                esp.from_sdkconfig(folder, f"sdkconfig.{name}").table_offset,
            ),
            memory=(existing([elf.with_suffix(".map")]), scripts),
            # A framework's script may allow more than the board has. The project's own knows best.
            capacity=None if scripts else _board_capacity(settings, section),
            map=map_of(elf),
        )


def _board_capacity(settings: _Settings, section: str) -> Stated | None:
    """The limit that `pio run` holds the program to: the project's own, or else the board's."""
    if size := _size(settings.value(section, _MAXIMUM_SIZE)):
        return Stated(size, f"{_MAXIMUM_SIZE} in platformio.ini")
    board = settings.value(section, "board")
    if not board or Path(board).name != board:
        return None
    # Several releases of a platform may be installed, and the project's own file comes first.
    for files in _board_files(settings, f"{board}.json"):
        sizes = {_size(value_at(json_of(file), "upload", "maximum_size")) for file in files}
        if sizes:
            size = sizes.pop()
            return Stated(size, f"PlatformIO's board {board}") if size and not sizes else None
    return None


def _board_files(settings: _Settings, name: str) -> list[tuple[Path, ...]]:
    core = settings.directory("core_dir", Path("~/.platformio"))
    platforms = settings.directory("platforms_dir", core / "platforms")
    return [
        existing([settings.directory("boards_dir", Path("boards")) / name]),
        existing([core / "boards" / name]),
        existing(sorted(platforms.glob(f"*/boards/{glob.escape(name)}"))),
    ]


def _size(value: object) -> int | None:
    try:
        size = int(str(value), 0)
    except ValueError:
        return None
    return size if 0 < size < 1 << 32 else None
