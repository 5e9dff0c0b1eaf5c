"""Find the images of C and C++ projects: ESP-IDF, Zephyr, PlatformIO, and CMake or make alone."""

import configparser
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.projects.clues import (
    BUILT_TABLE,
    Flashing,
    FoundImage,
    StatedCapacity,
    esp_chip,
    existing,
    files_in,
    from_espflash_toml,
    from_sdkconfig,
    json_of,
    kconfig,
    text_of,
    value_at,
)
from sizer.projects.commands import MAKEFILES, cmake_build, make_build
from sizer.readers.linkmap import map_named_after

_ELF_SUFFIXES = (".elf", ".axf", ".out", "")
_SCRIPT_SUFFIXES = (".ld", ".lds", ".x")
_EXECUTABLE = (b"\x02\0", b"\0\x02")
_CMAKE_PROJECT = re.compile(r"""^[ \t]*project[ \t]*\(\s*"?([^\s")$]+)""", re.I | re.M)

_MAXIMUM_SIZE = "board_upload.maximum_size"
_REFERENCE = re.compile(r"\$\{(?:([^.}()]+)\.)?([^}]+)\}")


def sdk_images(folder: Path) -> list[FoundImage]:
    return list(_platformio_images(folder)) or list(_zephyr(folder)) or list(_idf(folder))


def _named(project: str, build: Path) -> str:
    """build-c6 and build_s3 are builds of one project for several boards."""
    return project + build.name.removeprefix("build")


def _idf(folder: Path) -> Iterator[FoundImage]:
    cmake = text_of(folder / "CMakeLists.txt")
    if "IDF_PATH" not in cmake and (
        existing([folder / "Cargo.toml"])  # esp-idf-sys projects have these files too
        or not existing([folder / "sdkconfig", folder / "build" / BUILT_TABLE])
    ):
        return
    elfs = list(existing(sorted(folder.glob("build*/*.elf"))))
    if project := _CMAKE_PROJECT.search(cmake):
        expected = folder / "build" / f"{project[1]}.elf"
        elfs = [elf for elf in elfs if elf.name == expected.name] or elfs or [expected]
    for elf in elfs:
        yield _idf_image(folder, elf)


def _idf_image(folder: Path, elf: Path) -> FoundImage:
    """A fresh checkout has no build folder to remember the chip and the sdkconfig files by."""
    build, described = elf.parent, json_of(elf.with_name("project_description.json"))
    # The build may have run in a container, under another path.
    home = str(value_at(described, "project_path") or folder)

    def stated(key: str) -> str:
        parts = str(value_at(described, key) or "").split(";")
        return ";".join(part.removeprefix(f"{home}/") for part in parts)

    is_usual, config = build.name == "build", stated("config_file")
    flashing = Flashing(esp_chip(stated("target")), build / BUILT_TABLE)
    # The project's sdkconfig may be for another board than this folder's.
    if is_usual or config not in ("", "sdkconfig"):
        configured = from_sdkconfig(folder, config or "sdkconfig")
        flashing = Flashing(flashing.chip).or_else(configured).or_else(flashing)
    variables = {
        "IDF_TARGET": stated("target") or flashing.chip,
        "SDKCONFIG": config,
        "SDKCONFIG_DEFAULTS": stated("config_defaults"),
    }
    options = [
        f"-D{name}={value}"
        for name, value in variables.items()
        if value and value not in ("sdkconfig", "sdkconfig.defaults")
    ]
    return FoundImage(
        name=_named(elf.stem, build),
        system="ESP-IDF",
        folder=folder,
        elf=elf,
        build=("idf.py", *(() if is_usual else ("-B", build.name)), *options, "build"),
        flashing=flashing,
        map=map_named_after(elf),
    )


def _zephyr(folder: Path) -> Iterator[FoundImage]:
    # With sysbuild, or one folder for each board, the builds are a level deeper.
    elfs = existing(sorted(folder.glob("build*/zephyr/zephyr.elf"))) or existing(
        sorted(folder.glob("build*/*/zephyr/zephyr.elf"))
    )
    if not elfs and "find_package(Zephyr" in text_of(folder / "CMakeLists.txt"):
        elfs = (folder / "build/zephyr/zephyr.elf",)
    for elf in elfs:
        top, *inner = elf.parent.parent.relative_to(folder).parts
        settings = kconfig(elf.with_name(".config"))
        board = settings.get("BOARD_TARGET") or settings.get("BOARD")
        build = ("west", "build", "-b", board, "-d", top) if board and not inner else ()
        scripts = existing([elf.with_name("zephyr.map"), elf.with_name("linker.cmd")])
        yield FoundImage(
            name=_named(inner[0] if inner else folder.name, Path(top)),
            system="Zephyr",
            folder=folder,
            elf=elf,
            build=build,
            memory=tuple((path,) for path in scripts),
            map=map_named_after(elf),
        )


def loose_elfs(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if _is_program(path)]


def plain_image(folder: Path, elf: Path) -> FoundImage:
    """An image that no SDK explains: one of CMake, of make, or of an unknown build."""
    files = files_in(folder)
    makefiles = existing(folder / name for name in MAKEFILES)
    scripts = [path for path in files if path.suffix.lower() in _SCRIPT_SUFFIXES]
    maps = [path for path in files if path.suffix.lower() == ".map"]
    own_map = map_named_after(elf)
    image = FoundImage(
        name=elf.stem,
        system="Make" if makefiles else "ELF file",
        folder=folder,
        elf=elf,
        flashing=from_espflash_toml(folder).or_else(from_sdkconfig(folder)),
        memory=(
            (own_map,) if own_map else (),
            _own_scripts(scripts, elf),
            _mentioned(scripts, [*makefiles, folder / "CMakeLists.txt"]),
            tuple(scripts),
            tuple(maps),
        ),
        map=own_map,
    )
    if cmake := cmake_build(folder, elf):
        configure, build, doubt = cmake
        return replace(image, system="CMake", configure=configure, build=build, doubt=doubt)
    if build := make_build(folder, elf):
        return replace(image, system="Make", build=build)
    return image


def _own_scripts(scripts: Sequence[Path], elf: Path) -> tuple[Path, ...]:
    """Those named after the image, or in a folder that is, such as boot.ld for boot.elf."""
    return tuple(path for path in scripts if elf.stem in (path.stem, path.parent.name))


def _mentioned(scripts: Sequence[Path], recipes: Sequence[Path]) -> tuple[Path, ...]:
    text = "\n".join(map(text_of, recipes))
    return tuple(script for script in scripts if script.name in text)


def _is_program(path: Path) -> bool:
    if path.suffix.lower() in _ELF_SUFFIXES:
        with suppress(OSError), path.open("rb") as file:
            header = file.read(18)
            # A host tool beside the firmware is position-independent, and so of another type.
            return header.startswith(b"\x7fELF") and header[16:] in _EXECUTABLE
    return False


class _PlatformioIni:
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


def _platformio_images(folder: Path) -> Iterator[FoundImage]:
    settings = _PlatformioIni(folder)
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
        yield FoundImage(
            name=name,
            system="PlatformIO",
            folder=folder,
            elf=elf,
            build=("pio", "run", "-e", name),
            flashing=Flashing(
                esp_chip(chip),
                tables[0] if tables else None,
                from_sdkconfig(folder, f"sdkconfig.{name}").table_offset,
            ),
            memory=(existing([elf.with_suffix(".map")]), scripts),
            # A framework's script may allow more than the board has. The project's own knows best.
            capacity=None if scripts else _board_capacity(settings, section),
            map=map_named_after(elf),
        )


def _board_capacity(settings: _PlatformioIni, section: str) -> StatedCapacity | None:
    """The limit that `pio run` holds the program to: the project's own, or else the board's."""
    if size := _size(settings.value(section, _MAXIMUM_SIZE)):
        return StatedCapacity(size, f"{_MAXIMUM_SIZE} in platformio.ini")
    board = settings.value(section, "board")
    if not board or Path(board).name != board:
        return None
    # Several releases of a platform may be installed, and the project's own file comes first.
    for files in _board_files(settings, f"{board}.json"):
        sizes = {_size(value_at(json_of(file), "upload", "maximum_size")) for file in files}
        if sizes:
            size = sizes.pop()
            return (
                StatedCapacity(size, f"PlatformIO's board {board}") if size and not sizes else None
            )
    return None


def _board_files(settings: _PlatformioIni, name: str) -> list[tuple[Path, ...]]:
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
