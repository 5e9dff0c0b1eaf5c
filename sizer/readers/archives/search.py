"""Find the static libraries that a link may have used, from where its ELF file lies."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sizer.files import read_bytes
from sizer.model.errors import SizerError
from sizer.model.names import crate_spelling

_MAX_ENTRIES = 50_000
_DEPTH_IN_BUILD_FOLDER = 10
_DEPTH_ELSEWHERE = 2  # an ELF file may lie in a home folder, which is not worth walking
_MAX_RECIPE = 32 << 20
_SKIPPED = frozenset({"CMakeFiles", "deps", "incremental", "node_modules"})
_LISTED_ARCHIVE = re.compile(rb'(?:^|[ "])((?:/|[A-Za-z]\$?:|\.\./)[^\s"]*\.a)(?=[\s"]|$)')
_CARGO_SEARCH = re.compile(r"^cargo::?rustc-link-search=(?:native=|all=)?(.+?)\r?$", re.MULTILINE)
_CARGO_BUNDLED = re.compile(r"^cargo::?rustc-link-lib=static(?::(\S*))?=([^\s:]+)", re.MULTILINE)
_PACKAGE = re.compile(r"(.+)-[0-9a-f]+")


class Found(NamedTuple):
    path: Path
    bundled_in: str = ""  # as in `Archive`


def find_archives(elf: Path) -> list[Found] | None:
    """Sorted by path. None if the file lies in no build folder and near no archive."""
    folder = Path(os.path.normpath(elf.absolute())).parent
    builds = _build_folders(folder)
    paths = [path for build in builds for path in _walk(build, _DEPTH_IN_BUILD_FOLDER)]
    paths += _walk(folder, _DEPTH_ELSEWHERE)
    found = {path: Found(path) for path in paths}
    for build in builds:
        for path in _in_link_command(build, elf.name):
            found.setdefault(path, Found(path))
        found |= {each.path: each for each in _of_build_scripts(build)}
    # Any folder may be called "build". Only a build system's own shows that there is no archive.
    is_managed = any(map(_is_managed, (folder, folder.parent)))
    return sorted(found.values()) if found or is_managed else None


def _is_managed(folder: Path) -> bool:
    marks = ("CMakeCache.txt", ".fingerprint", ".cargo-lock")
    return ".pio" in folder.parts or any(os.path.exists(folder / mark) for mark in marks)  # noqa: PTH110


def _build_folders(folder: Path) -> list[Path]:
    """Cargo's is `build`, beside a program or beside the folder of the examples."""
    above = [folder, *folder.parents[:2]]
    cmake = next((each for each in above if os.path.isfile(each / "CMakeCache.txt")), None)  # noqa: PTH113
    own = [folder] if ".pio" in folder.parts else [cmake] if cmake else []
    named = [each / "build" for each in above[:2]]
    return list(dict.fromkeys(own + [each for each in named if os.path.isdir(each)]))  # noqa: PTH112


def _walk(top: Path, deepest: int) -> Iterator[Path]:
    """Breadth first, so that what lies nearest is found even in a tree that is too large."""
    waiting, seen = deque([(top, 0)]), 0
    while waiting and seen < _MAX_ENTRIES:
        folder, depth = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as listing:
            for entry in sorted(listing, key=lambda entry: entry.name):
                seen += 1
                if entry.name.endswith(".a") and entry.is_file():
                    yield folder / entry.name
                elif depth < deepest and _is_worth_entering(entry):
                    waiting.append((folder / entry.name, depth + 1))


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    is_skipped = entry.name.startswith(".") or entry.name in _SKIPPED
    return not is_skipped and entry.is_dir(follow_symlinks=False)


def _in_link_command(build: Path, program: str) -> Iterator[Path]:
    """Archives outside a CMake build folder, such as ESP-IDF's radio libraries."""
    targets = dict.fromkeys((program, Path(program).stem))
    recipes = ["build.ninja", *(f"CMakeFiles/{target}.dir/link.txt" for target in targets)]
    for recipe in recipes:
        for line in _contents(build / recipe).splitlines():
            is_link = recipe.endswith(".txt") or line.startswith(b"  LINK_LIBRARIES")
            for listed in dict.fromkeys(_LISTED_ARCHIVE.findall(line)) if is_link else ():
                path = Path(os.path.normpath(build / os.fsdecode(listed).replace("$:", ":")))
                if os.path.isfile(path):  # noqa: PTH113
                    yield path


def _of_build_scripts(build: Path) -> Iterator[Found]:
    """What Cargo's build scripts told the linker to search, which may be a crate's own folder."""
    for output in sorted(build.glob("*/output")):
        said = _contents(output).decode(errors="replace")
        package = _PACKAGE.fullmatch(output.parent.name)
        bundled = {
            f"lib{name}.a"
            for modifiers, name in _CARGO_BUNDLED.findall(said)
            if "-bundle" not in modifiers
        }
        # A target folder that was copied or restored from a cache still names its old place.
        elsewhere = [s for s in _CARGO_SEARCH.findall(said) if output.parent.name not in s]
        for folder in (output.parent / "out", *(Path(s) for s in elsewhere if "\0" not in s)):
            for path in _walk(folder, 0):
                crate = package[1] if package and path.name in bundled else ""
                yield Found(path, crate_spelling(crate))


def _contents(path: Path) -> bytes:
    """Nothing if it cannot be read: it would only have led to more evidence."""
    with suppress(SizerError):
        return read_bytes(path, _MAX_RECIPE) if os.path.isfile(path) else b""  # noqa: PTH113
    return b""
