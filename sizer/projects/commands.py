"""Work out the commands that build an ELF file again, from a CMake cache or the rules of make."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from sizer.processes import output_of, run
from sizer.projects.clues import existing, json_of, text_of, value_at

_ENTRY = re.compile(r"^([\w.+-]+):(\w+)=(.*?)\r?$", re.MULTILINE)
_UNTYPED = "UNINITIALIZED"  # given with -D, and never declared by the project
# These choose the toolchain, so a first configuration needs them.
_TARGET = re.compile(r"BOARD$|^PICO_(?:PLATFORM|COMPILER)$")
_COMPILERS = ("CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_ASM_COMPILER")
# The budget file is committed, so it must hold no secret.
_SECRET = re.compile(r"PASS|SECRET|TOKEN|KEY|PSK|SSID", re.IGNORECASE)
_UNTRIED = "The build key could not configure a fresh folder. Add the options that it lacks."

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
# In make's database, a file for which there is no rule follows the line "# Not a target:".
_RULE = re.compile(r"^(?<!# Not a target:\n)([^\s#][^:=\n]*)::?(?: ([^=\n]*))?$", re.MULTILINE)
_DEFAULT_GOAL = re.compile(r"^\.DEFAULT_GOAL :?= (.*)$", re.MULTILINE)


class CMakeBuild(NamedTuple):
    configure: tuple[str, ...]
    build: tuple[str, ...]
    doubt: str


class _CMakeCache(NamedTuple):
    values: dict[str, str]
    types: dict[str, str]

    @staticmethod
    def of(folder: Path) -> "_CMakeCache":
        entries = _ENTRY.findall(text_of(folder / "CMakeCache.txt"))
        values = {name: value for name, _, value in entries}
        return _CMakeCache(values, {name: kind for name, kind, _ in entries})


def cmake_build(project: Path, elf: Path) -> CMakeBuild | None:
    """None unless `elf` lies in a build folder of this project, or of one inside it."""
    for folder in elf.parents:
        if not folder.is_relative_to(project):
            break
        cache = _CMakeCache.of(folder)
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


def _options(source: Path, folder: Path, name: str, cache: _CMakeCache) -> tuple[list[str], str]:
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
        elsewhere = Path(scratch).as_posix()  # CMake writes forward slashes on Windows too
        given += [
            name
            for name, value in cache.values.items()
            if cache.types[name] in ("BOOL", "STRING", _UNTYPED)
            and value != fresh.values.get(name, value).replace(elsewhere, folder.as_posix())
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


def _plainly_given(cache: _CMakeCache) -> Iterator[str]:
    values = cache.values
    names = ["CMAKE_BUILD_TYPE"]
    if "CMAKE_TOOLCHAIN_FILE" not in values:
        names += [
            name
            for name in _COMPILERS
            if Path(values.get(name, "")).name.removesuffix(".exe") not in ("cc", "c++")
        ]
    # The Pico SDK picks the file itself, and refuses a build folder where it is given as well.
    elif "PICO_SDK_PATH" not in values:
        names.append("CMAKE_TOOLCHAIN_FILE")
    names += [name for name in values if cache.types[name] == _UNTYPED or _TARGET.search(name)]
    return (name for name in names if values.get(name))


def _defined(names: Sequence[str], source: Path, cache: _CMakeCache) -> Iterator[str]:
    """With paths that hold on another machine too, where that is possible."""
    for name in dict.fromkeys(names):
        value = cache.values[name]
        if name == "CMAKE_TOOLCHAIN_FILE" and Path(value).is_relative_to(source):
            value = Path(value).relative_to(source).as_posix()
        elif name in _COMPILERS and Path(shutil.which(Path(value).name) or "") == Path(value):
            value = Path(value).name.removesuffix(".exe")
        yield f"-D{name}={value}"


def _configured(source: Path, folder: Path, options: Sequence[str]) -> _CMakeCache | None:
    with suppress(OSError):
        if not run(["cmake", *options, "-B", str(folder)], source, os.environ).returncode:
            return _CMakeCache.of(folder)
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


def make_build(project: Path, elf: Path) -> tuple[str, ...]:
    """Empty unless a Makefile in the project, or on the way down to `elf`, knows that file."""
    below = [folder for folder in reversed(elf.parents) if folder.is_relative_to(project)]
    for folder in dict.fromkeys((project, *below)):
        if existing(folder / name for name in MAKEFILES):
            goals = _goals(folder, elf)
            if goals is not None:
                inside = () if folder == project else ("-C", folder.relative_to(project).as_posix())
                return ("make", *inside, *goals)
    return ()


def _goals(folder: Path, elf: Path) -> tuple[str, ...] | None:
    """Empty where the default goal will do, since it may also make the folders that are needed."""
    printed = _dry_run(folder)
    rules = _rules(printed)
    target = Path(os.path.relpath(elf, folder)).as_posix()
    waiting, reached = _DEFAULT_GOAL.findall(printed), set()
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += rules.get(name, ())
    if any(Path(name).name == elf.name for name in reached):
        return ()
    if target in _rules(_dry_run(folder, target)):
        return (target,)
    # A recipe may write the file without a rule for it.
    commands = printed.partition("\n# Make data base")[0]
    return () if elf.name in commands else None


def _dry_run(folder: Path, *goals: str) -> str:
    """The commands that make would run, and its database. A make inside it prints its own too."""
    command = ["make", "--dry-run", "--print-data-base", "--", *goals]
    return output_of(command, folder, {**os.environ, "LC_ALL": "C"})


def _rules(printed: str) -> dict[str, list[str]]:
    rules: dict[str, list[str]] = defaultdict(list)
    for target, needed in _RULE.findall(printed):
        rules[target] += needed.split()
    return rules
