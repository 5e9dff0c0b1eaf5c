"""Find the images of C and C++ projects: those of an SDK, and those of CMake or make alone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sizer.projects import esp
from sizer.projects.clues import (
    Clues,
    Flashing,
    existing,
    files_in,
    json_of,
    map_of,
    text_of,
    value_at,
)
from sizer.projects.cmake import cmake_build
from sizer.projects.make import MAKEFILES, make_build
from sizer.projects.platformio import platformio_images

_ELF_SUFFIXES = (".elf", ".axf", ".out", "")
_SCRIPT_SUFFIXES = (".ld", ".lds", ".x")
_EXECUTABLE = (b"\x02\0", b"\0\x02")
_CMAKE_PROJECT = re.compile(r"""^[ \t]*project[ \t]*\(\s*"?([^\s")$]+)""", re.I | re.M)


def sdk_images(folder: Path) -> list[Clues]:
    return list(platformio_images(folder)) or list(_zephyr(folder)) or list(_idf(folder))


def _named(project: str, build: Path) -> str:
    """build-c6 and build_s3 are builds of one project for several boards."""
    return project + build.name.removeprefix("build")


def _idf(folder: Path) -> Iterator[Clues]:
    cmake = text_of(folder / "CMakeLists.txt")
    if "IDF_PATH" not in cmake and (
        existing([folder / "Cargo.toml"])  # esp-idf-sys projects have these files too
        or not existing([folder / "sdkconfig", folder / "build" / esp.BUILT_TABLE])
    ):
        return
    elfs = list(existing(sorted(folder.glob("build*/*.elf"))))
    if project := _CMAKE_PROJECT.search(cmake):
        expected = folder / "build" / f"{project[1]}.elf"
        elfs = [elf for elf in elfs if elf.name == expected.name] or elfs or [expected]
    for elf in elfs:
        yield _idf_image(folder, elf)


def _idf_image(folder: Path, elf: Path) -> Clues:
    """A fresh checkout has no build folder to remember the chip and the sdkconfig files by."""
    build, described = elf.parent, json_of(elf.with_name("project_description.json"))
    # The build may have run in a container, under another path.
    home = str(value_at(described, "project_path") or folder)

    def stated(key: str) -> str:
        parts = str(value_at(described, key) or "").split(";")
        return ";".join(part.removeprefix(f"{home}/") for part in parts)

    is_usual, config = build.name == "build", stated("config_file")
    flashing = Flashing(esp.esp_chip(stated("target")), build / esp.BUILT_TABLE)
    # The project's sdkconfig may be for another board than this folder's.
    if is_usual or config not in ("", "sdkconfig"):
        configured = esp.from_sdkconfig(folder, config or "sdkconfig")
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
    return Clues(
        name=_named(elf.stem, build),
        system="ESP-IDF",
        folder=folder,
        elf=elf,
        build=("idf.py", *(() if is_usual else ("-B", build.name)), *options, "build"),
        flashing=flashing,
        map=map_of(elf),
    )


def _zephyr(folder: Path) -> Iterator[Clues]:
    # With sysbuild, or one folder for each board, the builds are a level deeper.
    elfs = existing(sorted(folder.glob("build*/zephyr/zephyr.elf"))) or existing(
        sorted(folder.glob("build*/*/zephyr/zephyr.elf"))
    )
    if not elfs and "find_package(Zephyr" in text_of(folder / "CMakeLists.txt"):
        elfs = (folder / "build/zephyr/zephyr.elf",)
    for elf in elfs:
        top, *inner = elf.parent.parent.relative_to(folder).parts
        settings = esp.kconfig(elf.with_name(".config"))
        board = settings.get("BOARD_TARGET") or settings.get("BOARD")
        build = ("west", "build", "-b", board, "-d", top) if board and not inner else ()
        scripts = existing([elf.with_name("zephyr.map"), elf.with_name("linker.cmd")])
        yield Clues(
            name=_named(inner[0] if inner else folder.name, Path(top)),
            system="Zephyr",
            folder=folder,
            elf=elf,
            build=build,
            memory=tuple((path,) for path in scripts),
            map=map_of(elf),
        )


def loose_elfs(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if _is_program(path)]


def plain_image(folder: Path, elf: Path) -> Clues:
    """An image that no SDK explains: one of CMake, of make, or of an unknown build."""
    files = files_in(folder)
    makefiles = existing(folder / name for name in MAKEFILES)
    scripts = [path for path in files if path.suffix.lower() in _SCRIPT_SUFFIXES]
    maps = [path for path in files if path.suffix.lower() == ".map"]
    own_map = map_of(elf)
    clues = Clues(
        name=elf.stem,
        system="Make" if makefiles else "ELF file",
        folder=folder,
        elf=elf,
        flashing=esp.from_espflash_toml(folder).or_else(esp.from_sdkconfig(folder)),
        memory=(
            (own_map,) if own_map else (),
            _mentioned(scripts, [*makefiles, folder / "CMakeLists.txt"]),
            tuple(scripts),
            tuple(maps),
        ),
        map=own_map,
    )
    if cmake := cmake_build(folder, elf):
        configure, build, doubt = cmake
        return replace(clues, system="CMake", configure=configure, build=build, doubt=doubt)
    if build := make_build(folder, elf):
        return replace(clues, system="Make", build=build)
    return clues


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
