"""Work out the commands that make a CMake build folder again, from the cache that it holds."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sizer import processes
from sizer.projects.clues import json_of, text_of, value_at

_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*?)\r?$", re.MULTILINE)
_UNTYPED = "UNINITIALIZED"  # given with -D, and never declared by the project
# These choose the toolchain, so a first configuration needs them.
_TARGET = re.compile(r"BOARD$|^PICO_(?:PLATFORM|COMPILER)$")
_COMPILERS = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_ASM_COMPILER")
# The budget file is committed, so it must hold no secret.
_SECRET = re.compile(r"PASS|SECRET|TOKEN|KEY|PSK|SSID", re.IGNORECASE)
_UNTRIED = "The build key could not configure a fresh folder. Add the options that it lacks."


class CMakeBuild(NamedTuple):
    configure: tuple[str, ...]
    build: tuple[str, ...]
    doubt: str


class _Cache(NamedTuple):
    values: dict[str, str]
    types: dict[str, str]

    @staticmethod
    def of(folder: Path) -> "_Cache":
        entries = _ENTRY.findall(text_of(folder / "CMakeCache.txt"))
        values = {name: value for name, _, value in entries}
        return _Cache(values, {name: kind for name, kind, _ in entries})


def cmake_build(project: Path, elf: Path) -> CMakeBuild | None:
    """None unless `elf` lies in a build folder of this project, or of one inside it."""
    for folder in elf.parents:
        if not folder.is_relative_to(project):
            break
        cache = _Cache.of(folder)
        home = cache.values.get("CMAKE_HOME_DIRECTORY")
        if home and (source := Path(home).resolve()).is_relative_to(project):
            name = folder.relative_to(project).as_posix()
            inside = () if source == project else ("-S", source.relative_to(project).as_posix())
            options, doubt = _options(source, folder, name, cache)
            # A multi-config generator builds Debug unless it is told otherwise.
            configurations = cache.values.get("CMAKE_CONFIGURATION_TYPES", "").split(";")
            chosen = [part for part in elf.relative_to(folder).parts if part in configurations]
            build = ("cmake", "--build", name, *(("--config", chosen[0]) if chosen else ()))
            return CMakeBuild(("cmake", *inside, *options), build, doubt)
    return None


def _options(source: Path, folder: Path, name: str, cache: _Cache) -> tuple[list[str], str]:
    """The options that configure `folder`, whose name is given, and what they lack.

    A cache does not tell who set a value. So a scratch folder is configured, and each value that
    comes out otherwise there is taken for the user's.
    """
    if preset := _preset_for(source, folder):
        place, common, given = [], ["--preset", preset], []
    else:
        generator = cache.values.get("CMAKE_GENERATOR")
        place, common = ["-B", name], ["-G", generator] if generator else []
        given = list(_plainly_given(cache))
    with TemporaryDirectory() as scratch:
        fresh = _configured(source, Path(scratch), [*common, *_defined(given, source, cache)])
    if fresh:
        given += [
            name
            for name, value in cache.values.items()
            if cache.types[name] in ("BOOL", "STRING", _UNTYPED)
            and value != fresh.values.get(name, value).replace(scratch, str(folder))
        ]
    secrets = [
        name
        for name in dict.fromkeys(given)
        if cache.types[name] != "BOOL" and _SECRET.search(f"{name}={cache.values[name]}")
        if name != "CMAKE_TOOLCHAIN_FILE"
    ]
    doubt = "" if fresh else _UNTRIED
    if fresh and secrets:
        doubt = f"The build key leaves out {', '.join(secrets)}. Give secrets as -DNAME=$VARIABLE."
    public = [name for name in given if name not in secrets]
    return [*place, *common, *_defined(public, source, cache)], doubt


def _plainly_given(cache: _Cache) -> Iterator[str]:
    values = cache.values
    names = ["CMAKE_BUILD_TYPE"]
    if "CMAKE_TOOLCHAIN_FILE" not in values:
        names += [
            name for name in _COMPILERS if Path(values.get(name, "")).name not in ("cc", "c++")
        ]
    # The Pico SDK picks the file itself, and refuses a build folder where it is given as well.
    elif "PICO_SDK_PATH" not in values:
        names.append("CMAKE_TOOLCHAIN_FILE")
    names += [name for name in values if cache.types[name] == _UNTYPED or _TARGET.search(name)]
    return (name for name in names if values.get(name))


def _defined(names: Sequence[str], source: Path, cache: _Cache) -> Iterator[str]:
    """With paths that hold on another machine too, where that is possible."""
    for name in dict.fromkeys(names):
        value = cache.values[name]
        if name == "CMAKE_TOOLCHAIN_FILE" and Path(value).is_relative_to(source):
            value = Path(value).relative_to(source).as_posix()
        elif name in _COMPILERS and shutil.which(Path(value).name) == value:
            value = Path(value).name
        yield f"-D{name}={value}"


def _configured(source: Path, folder: Path, options: Sequence[str]) -> _Cache | None:
    with suppress(OSError):
        if not processes.run(["cmake", *options, "-B", str(folder)], source, os.environ).returncode:
            return _Cache.of(folder)
    return None


def _preset_for(project: Path, folder: Path) -> str | None:
    """The one preset that builds into `folder`."""
    listed = value_at(json_of(project / "CMakePresets.json"), "configurePresets")
    if not isinstance(listed, list):
        return None
    presets = {str(value_at(preset, "name")): preset for preset in listed}
    fitting = []
    for name, preset in presets.items():
        pattern = _binary_dir(name, presets)
        if pattern and not value_at(preset, "hidden"):
            path = pattern.replace("${sourceDir}", str(project)).replace("${presetName}", name)
            if project / path == folder:
                fitting.append(name)
    return fitting[0] if len(fitting) == 1 else None


def _binary_dir(name: str, presets: dict[str, object]) -> str | None:
    """A preset's own, or else that of the first that it inherits from."""
    unseen = dict(presets)
    waiting = [name]
    while waiting:
        preset = unseen.pop(waiting.pop(0), None)
        if isinstance(folder := value_at(preset, "binaryDir"), str):
            return folder
        parents = value_at(preset, "inherits") or []
        waiting[:0] = map(str, parents if isinstance(parents, list) else [parents])
    return None
