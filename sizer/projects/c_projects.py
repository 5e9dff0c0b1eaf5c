"""Find the images of ESP-IDF, Zephyr, PlatformIO, CMake and plain C projects."""

import configparser
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.projects import esp
from sizer.projects.boards import board_capacity
from sizer.projects.clues import Clues, Flashing, existing, files_in, text_of
from sizer.projects.cmake import cmake_build

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_ELF_SUFFIXES = (".elf", ".axf", ".out", "")
_SCRIPT_SUFFIXES = (".ld", ".lds", ".x")
_EXECUTABLE = (b"\x02\0", b"\0\x02")
_CMAKE_PROJECT = re.compile(r"""^[ \t]*project[ \t]*\(\s*"?([^\s")$]+)""", re.I | re.M)


def sdk_images(folder: Path) -> list[Clues]:
    return list(_platformio(folder)) or list(_zephyr(folder)) or list(_idf(folder))


def _map_of(elf: Path) -> Path | None:
    names = (f"{elf.stem}.map", f"{elf.name}.map")
    return next(iter(existing(elf.with_name(name) for name in names)), None)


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
        usual = elf.parent.name == "build"
        built = Flashing(table=elf.parent / esp.BUILT_TABLE)
        # The project's sdkconfig may be for another board than this folder's.
        flashing = esp.from_sdkconfig(folder).or_else(built) if usual else built
        yield Clues(
            name=_named(elf.stem, elf.parent),
            system="ESP-IDF",
            folder=folder,
            elf=elf,
            build=("idf.py", *(() if usual else ("-B", elf.parent.name)), "build"),
            flashing=flashing,
            map=_map_of(elf),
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
            map=_map_of(elf),
        )


def _platformio(folder: Path) -> Iterator[Clues]:
    path = folder / "platformio.ini"
    ini = configparser.ConfigParser(
        interpolation=None, strict=False, inline_comment_prefixes=";", default_section="env"
    )
    try:
        ini.read_string(text_of(path), path.name)
    except configparser.Error as error:
        reason = " ".join(str(error).split())
        raise SizerError(f"{path} cannot be read: {reason}", "Correct it first.") from None
    output = folder / ini.get("platformio", "build_dir", fallback=".pio/build")
    names = [section[4:] for section in ini.sections() if section.startswith("env:")]
    usual = ini.get("platformio", "default_envs", fallback="").replace(",", " ").split()
    built = [name for name in names if existing([output / name / "firmware.elf"])]
    for name in built or [name for name in names if name in usual] or names:
        settings, elf = ini[f"env:{name}"], output / name / "firmware.elf"
        table, script = (
            settings.get(f"board_build.{key}", "") for key in ("partitions", "ldscript")
        )
        # A table that is not in the project is one of the framework's, and only the build has it.
        tables = existing([folder / table, elf.with_name("partitions.bin")])
        yield Clues(
            name=name,
            system="PlatformIO",
            folder=folder,
            elf=elf,
            build=("pio", "run", "-e", name),
            flashing=Flashing(
                esp.esp_chip(settings.get("board_build.mcu")),
                tables[0] if tables else None,
                esp.from_sdkconfig(folder, f"sdkconfig.{name}").table_offset,
            ),
            memory=(existing([elf.with_suffix(".map")]), existing([folder / script])),
            # A framework's script may allow more than the board has. The project's own knows best.
            capacity=None if existing([folder / script]) else board_capacity(ini, name, folder),
            map=_map_of(elf),
        )


def loose_elfs(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if _is_program(path)]


def plain_image(folder: Path, elf: Path) -> Clues:
    """An image that no SDK explains: one of CMake, of make, or of an unknown build."""
    files = files_in(folder)
    makefiles = existing(folder / name for name in MAKEFILES)
    scripts = [path for path in files if path.suffix.lower() in _SCRIPT_SUFFIXES]
    maps = [path for path in files if path.suffix.lower() == ".map"]
    own_map = _map_of(elf)
    clues = Clues(
        name=elf.stem,
        system="Make" if makefiles else "ELF file",
        folder=folder,
        elf=elf,
        build=("make",) if makefiles else (),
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
        return replace(clues, system="CMake", configure=cmake.configure, build=cmake.build)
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
