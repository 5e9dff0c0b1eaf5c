"""Work out the commands that make a CMake build folder again, from the cache that it holds."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from sizer.projects.clues import text_of, value_at

_ENTRY = re.compile(r"^(\w+):(\w+)=(.*?)\r?$", re.MULTILINE)
_UNTYPED = "UNINITIALIZED"  # given with -D, and never declared by the project
# The budget file is committed, so it must hold no secret.
_SECRET = re.compile(r"PASS|SECRET|TOKEN|KEY|PSK|SSID", re.IGNORECASE)


class CMakeBuild(NamedTuple):
    configure: tuple[str, ...]
    build: tuple[str, ...]


def cmake_build(project: Path, elf: Path) -> CMakeBuild | None:
    """None unless `elf` lies in a build folder of this project, or of one inside it."""
    for folder in elf.parents:
        if not folder.is_relative_to(project):
            break
        entries = _ENTRY.findall(text_of(folder / "CMakeCache.txt"))
        cache = {name: value for name, _, value in entries}
        given = [name for name, kind, _ in entries if kind == _UNTYPED or name.endswith("BOARD")]
        source = Path(cache.get("CMAKE_HOME_DIRECTORY", "")).resolve()
        if "CMAKE_HOME_DIRECTORY" in cache and source.is_relative_to(project):
            name = folder.relative_to(project).as_posix()
            inside = () if source == project else ("-S", source.relative_to(project).as_posix())
            preset = _preset_for(source, folder)
            options = (
                ("--preset", preset) if preset else ("-B", name, *_options(source, cache, given))
            )
            return CMakeBuild(("cmake", *inside, *options), ("cmake", "--build", name))
    return None


def _options(project: Path, cache: dict[str, str], given: list[str]) -> list[str]:
    """The usual ones and those that were `given`. A cache does not tell who set the others."""
    options = ["-G", generator] if (generator := cache.get("CMAKE_GENERATOR")) else []
    names = ["CMAKE_BUILD_TYPE", *(name for name in given if not _SECRET.search(name))]
    # The Pico SDK picks the file itself, and refuses a build folder where it is given as well.
    if "PICO_SDK_PATH" not in cache:
        names.insert(1, "CMAKE_TOOLCHAIN_FILE")
    for name in dict.fromkeys(names):
        if value := cache.get(name):
            if name == "CMAKE_TOOLCHAIN_FILE" and Path(value).is_relative_to(project):
                value = Path(value).relative_to(project).as_posix()
            options.append(f"-D{name}={value}")
    return options


def _preset_for(project: Path, folder: Path) -> str | None:
    """The one preset that builds into `folder`."""
    try:
        listed = value_at(json.loads(text_of(project / "CMakePresets.json")), "configurePresets")
    except (ValueError, RecursionError):
        return None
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
