"""Decide which images a folder holds."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.projects.c_projects import loose_elfs, plain_image, sdk_images
from sizer.projects.cargo.images import Choice, cargo_images
from sizer.projects.cargo.metadata import MANIFEST, brief
from sizer.projects.clues import Clues, existing, files_in
from sizer.projects.make import MAKEFILES
from sizer.workflows.init.bootloader import (
    bounded_by_neighbours,
    side_by_side,
    with_idf_bootloaders,
)
from sizer.workflows.init.settings import relative

_PROJECT_FILES = (MANIFEST, "platformio.ini", "CMakeLists.txt")
_LONGEST_NAME = 60


def find_images(folder: Path, elfs: Sequence[Path], choice: Choice) -> list[Clues]:
    """The images with these ELF files, or else all. Each has a name of its own."""
    if not elfs:
        found = _known_images(folder, choice) or _loose_images(folder)
        return bounded_by_neighbours(_with_own_maps(_named_apart(found)))
    known: list[Clues] = []
    with suppress(SizerError):  # naming the file is the way past a project that cannot be read
        known = _known_images(folder, choice)
    found = [_image_of(elf, known, folder) for elf in elfs]
    return bounded_by_neighbours(_with_own_maps(_named_apart(found)))


def _with_own_maps(images: Sequence[Clues]) -> list[Clues]:
    """A map that several links write over is the last one's only."""
    uses = Counter(clues.map for clues in images)
    return [clues if uses[clues.map] == 1 else replace(clues, map=None) for clues in images]


def _known_images(folder: Path, choice: Choice) -> list[Clues]:
    """Those of the project in this folder, or else of the projects in the folders inside it."""
    if found := _project_images(folder, choice):
        return found
    if existing(folder / name for name in MAKEFILES) and loose_elfs(folder):
        return []  # what lies inside are its tools and libraries
    markers = (path for path in files_in(folder) if path.name in _PROJECT_FILES)
    inner = dict.fromkeys(path.parent for path in markers if path.parent.parent == folder)
    return [clues for project in inner for clues in _project_images(project, choice)]


def _project_images(folder: Path, choice: Choice) -> list[Clues]:
    found = sdk_images(folder) if choice == Choice() else []
    if not found and existing([folder / MANIFEST]):
        return cargo_images(folder / MANIFEST, choice)
    return list(with_idf_bootloaders(found))


def _loose_images(folder: Path) -> list[Clues]:
    """The one ELF file, or several that are flashed side by side."""
    elfs = loose_elfs(folder)
    elfs = [elf for elf in elfs if elf.suffix] or elfs
    if not elfs and existing([folder / "CMakeLists.txt"]):
        raise SizerError(
            f"{folder} is a CMake project with no ELF file yet",
            "Build it once, into a folder inside it, and run sizer init again.",
        )
    if not elfs:
        raise SizerError(
            f"{folder} has no ELF file within three folder levels, and no Cargo, ESP-IDF, Zephyr "
            "or PlatformIO program",
            "Build it first, run sizer init in the project's own folder, or name the file with "
            "--elf (a Cargo example with --example).",
        )
    if len(elfs) > 1 and not side_by_side(elfs):
        names = brief(", ".join(relative(elf, folder) for elf in elfs))
        raise SizerError(
            f"{folder} has several ELF files: {names}", "Give --elf for each one to check."
        )
    return [plain_image(folder, elf) for elf in elfs]


def _image_of(elf: Path, known: Sequence[Clues], folder: Path) -> Clues:
    if elf.is_dir():
        raise SizerError(f"{elf} is a folder", "Give --elf the file that the linker writes.")
    path = elf.parent.resolve() / elf.name
    for clues in known:
        if clues.elf.resolve() == path.resolve():
            return clues
    plain = plain_image(folder, path)
    known = [clues for clues in known if not clues.bound]
    if len(known) != 1:
        return plain
    # Another build of the project's one program is for the same board.
    return replace(
        plain,
        flashing=known[0].flashing.or_else(plain.flashing),
        memory=known[0].memory + plain.memory,
        unstable=known[0].unstable,
    )


def _named_apart(images: Sequence[Clues]) -> list[Clues]:
    """An image's name is also the file name of its snapshot."""
    taken: set[str] = set()
    named = []
    for clues in {clues.elf: clues for clues in images}.values():
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", clues.name)[:_LONGEST_NAME].strip("-_") or "firmware"
        name, count = stem, 1
        while name.lower() in taken:
            count += 1
            name = f"{stem}-{count}"
        taken.add(name.lower())
        named.append(replace(clues, name=name))
    return named
