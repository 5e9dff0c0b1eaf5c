"""Add to a snapshot what only its project can tell about how it was built."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sizer.files import read_bytes
from sizer.model.clues import Compiled
from sizer.model.errors import SizerError
from sizer.model.origin import is_users
from sizer.model.settings import Request, Setting, SettingGroup, SourceState, hint_of, split_option
from sizer.model.snapshot import Snapshot
from sizer.model.source import SourceFile
from sizer.projects.cargo.settings import (
    CargoProject,
    TomlFile,
    crate_settings,
    option_settings,
    toolchain_line,
)
from sizer.projects.cargo.units import read_units
from sizer.projects.clues import existing, text_of
from sizer.projects.relink import Link
from sizer.vcs.git import ask
from sizer.workflows.building.overflow import link_of
from sizer.workflows.building.sandbox import FinishedBuild

_BUILD_SCRIPT = re.compile(
    r"CMakeLists\.txt|CMakePresets\.json|(GNUm|M|m)akefile|.*\.(cmake|mk)|platformio\.ini"
    r"|meson\.build|sizer\.toml"
)
_OTHER_SETTINGS = re.compile(
    r"Cargo\.(toml|lock)|config(\.toml)?|rust-toolchain(\.toml)?|.*\.conf|sdkconfig(\..*)?"
    r"|\.gitmodules|dependencies\.lock|idf_component\.yml|.*\.(md|rst)"
)
_SUBMODULE_MODE = "160000"
# A macro that is defined as a string holds a version, a date or a secret, and switches no code.
_OPTION = re.compile(r""" (-[Ofm][^\s"'\\]*|-[DU]\w+(?:=[^\s"'\\]*)?)(?!\S)""")
_COMPONENT = re.compile(r"^  ([\w./-]+):\r?\n(?:   .*\n)*?    version: '?([^\s']+)", re.MULTILINE)
_SUBMODULE_PATH = re.compile(r"^[ \t]*path *= *(.*\S)", re.MULTILINE)


class _CompileCommand(Struct):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


def with_settings(
    build: FinishedBuild, links: Sequence[Link] = (), is_fresh: bool = True
) -> Snapshot:
    """Unless the build has just run, only Cargo's record of that very file can be trusted.

    `links` are those of a build that has overflowed.
    """
    snapshot, image, root = build.snapshot, build.image, build.root
    elf = image.outputs.get("elf")
    if elf is None:
        return snapshot
    groups, lines = dict(snapshot.settings.groups), {}
    link = None if elf.exists() else link_of(elf, links)
    call = link.rustc_call if link else None
    if build.cargo and (program := read_units(elf, build.cargo, call)):
        budget = TomlFile(image.absolute(image.file), root)
        command_at = budget.at("image", image.name, "build") or budget.at("defaults", "build")
        project = CargoProject(build.cargo, root, image.build or "", command_at, build.env)
        groups[SettingGroup.CRATES] = crate_settings(program, project)
        if is_fresh:
            groups |= option_settings(program, project)
            lines = {"rustc": at} if (at := toolchain_line(project)) else {}
    settings = replace(snapshot.settings, groups=groups)
    if is_fresh:
        groups[SettingGroup.COMPONENTS] = dict(
            (*_submodules(root), *_components(image.folder, root))
        )
        tracked = _tracked_files(root)
        commands = _compile_commands(elf, snapshot, root)
        settings = replace(
            settings,
            commands=commands,
            lines=lines
            | _option_lines([*(commands or ()), *snapshot.clues.compiled], root, tracked),
            sources=_source_state(snapshot, tracked) if tracked else None,
        )
    return replace(snapshot, settings=settings)


def _tracked_files(root: Path) -> dict[str, str]:
    """git's ID for each file, or "" for one that is edited or new."""
    listed = re.findall(r"(\d+) (\w+) \d\t([^\0]*)", ask(root, "ls-files", "--stage", "-z") or "")
    files = {name: blob for mode, blob, name in listed if mode != _SUBMODULE_MODE}
    status = files and ask(
        root, "status", "--porcelain=v2", "-z", "--no-renames", "-unormal", "--ignore-submodules"
    )
    edited = re.findall(r"(?:^|\0)(?:1(?: \S+){7}|u(?: \S+){9}|\?) ([^\0]*)", status or "")
    return files | dict.fromkeys(edited, "")


def _source_state(snapshot: Snapshot, tracked: dict[str, str]) -> SourceState:
    names = {path: path.rpartition("/")[2] for path in tracked}
    sources = {
        path: tracked[path]
        for path, name in names.items()
        if not (_BUILD_SCRIPT.fullmatch(name) or _OTHER_SETTINGS.fullmatch(name))
    }
    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    # DWARF's paths may start anywhere, so a file is known by its name.
    compiled = {PurePosixPath(file.path).name for file in snapshot.source.files if is_users(file)}
    files = {path: blob[:12] for path, blob in sources.items() if names[path] in compiled}
    return SourceState(digest if all(sources.values()) else "", files)


def _submodules(root: Path) -> Iterator[tuple[str, Setting]]:
    """The commit that is checked out, which need not be the one that the project names."""
    text = text_of(root / ".gitmodules")
    for found in _SUBMODULE_PATH.finditer(text):
        folder, at = root / found[1], f".gitmodules:{_line_at(text, found.start())}"
        if (folder / ".git").exists() and (commit := ask(folder, "rev-parse", "HEAD")):
            yield found[1], Setting("dependency", commit[:12], (Request("", at),))


def _components(folder: Path, root: Path) -> Iterator[tuple[str, Setting]]:
    """ESP-IDF and its managed components, from the lock file that the build writes."""
    lock = folder / "dependencies.lock"
    text = text_of(lock) if lock.is_relative_to(root) else ""
    for found in _COMPONENT.finditer(text):
        at = f"{lock.relative_to(root).as_posix()}:{_line_at(text, found.end())}"
        yield found[1], Setting("dependency", found[2], (Request("", at, hint_of(found[2])),))


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def _compile_commands(elf: Path, snapshot: Snapshot, root: Path) -> list[Compiled] | None:
    """Of the files that the image has code from, where DWARF tells which those are."""
    folders = (folder for folder in elf.parents if folder.is_relative_to(root))
    # One at the top of the project may be an editor's, and left from any build.
    databases = existing(
        f / "compile_commands.json" for f in folders if (f / "CMakeCache.txt").exists()
    )
    if not databases:
        return None
    try:
        entries = msgspec.json.decode(read_bytes(databases[0]), type=list[_CompileCommand])
    except (SizerError, msgspec.DecodeError):
        return None
    linked = {PurePosixPath(file.path).name for file in snapshot.source.files}
    files: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for entry in entries:
        path = SourceFile.compiled_in(entry.directory, entry.file).whole
        if not linked or PurePosixPath(path).name in linked:
            command = entry.command or " ".join(entry.arguments)
            command = command.replace(str(root), ".").replace(root.as_posix(), ".")
            files[tuple(_OPTION.findall(command))].append(path.removeprefix(f"{root.as_posix()}/"))
    return [Compiled(options, tuple(paths)) for options, paths in files.items()]


def _option_lines(
    compiled: Sequence[Compiled], root: Path, tracked: dict[str, str]
) -> dict[str, str]:
    """For each option that only one line of the build scripts has, that line.

    A macro is listed by its name alone, since its value may be a secret.
    """
    options = {option for each in compiled for option in each.options}
    scripts = [
        path for path in tracked if options and _BUILD_SCRIPT.fullmatch(path.rpartition("/")[2])
    ]
    places: dict[str, set[str]] = defaultdict(set)
    for path in scripts:
        for number, line in enumerate(text_of(root / path).split("\n"), 1):
            for word in re.findall(r"""[^\s"'();:<>]+""", line.partition("#")[0]):
                # CMake takes macros without the -D, and make has CFLAGS=-Os.
                for option in options & {word, f"-D{word}", word.partition("=")[2]}:
                    key = split_option(option)[0] if option.startswith("-D") else option
                    places[key].add(f"{path}:{number}")
    return {option: min(lines) for option, lines in places.items() if len(lines) == 1}
