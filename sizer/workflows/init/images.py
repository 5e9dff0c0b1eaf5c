"""Decide which images a folder holds, and which of them share a flash."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from sizer.budget import ImageBudget
from sizer.budget.shared_flash import FlashLayout, find_pairs, layout_from_script
from sizer.image.raw import HUGE_GAP, stored_sections
from sizer.model.errors import SizerError
from sizer.projects.c_projects import loose_elfs, plain_image, sdk_images
from sizer.projects.cargo.images import CargoOptions, cargo_images
from sizer.projects.cargo.workspace import MANIFEST, brief
from sizer.projects.clues import (
    Flashing,
    FoundImage,
    StatedCapacity,
    existing,
    files_in,
    json_of,
    value_at,
)
from sizer.projects.commands import MAKEFILES
from sizer.projects.ide_projects import ide_images
from sizer.readers.elf import read_elf
from sizer.workflows.init.draft import relative
from sizer.workflows.project import BUDGET_FILE

_PROJECT_FILES = (MANIFEST, "platformio.ini", "CMakeLists.txt")
_MAX_NAME_LENGTH = 60

_FLASHER_ARGS = "flasher_args.json"


def find_images(folder: Path, elfs: Sequence[Path], choice: CargoOptions) -> list[FoundImage]:
    """The images with these ELF files, or else all. Each has a name of its own."""
    if not elfs:
        found = _known_images(folder, choice) or _ide_or_loose_images(folder)
        return _bounded_by_neighbours(_with_own_maps(_named_apart(found)))
    known: list[FoundImage] = []
    with suppress(SizerError):  # naming the file is the way past a project that cannot be read
        known = _known_images(folder, choice)
    # Two targets of an IDE's project need not be for one board.
    of_ides = {image.elf.resolve(): image for image in reversed(ide_images(folder))}
    found = [of_ides.get(elf.resolve()) or _image_of(elf, known, folder) for elf in elfs]
    return _bounded_by_neighbours(_with_own_maps(_named_apart(found)))


def _with_own_maps(images: Sequence[FoundImage]) -> list[FoundImage]:
    """A map that several links write over is the last one's only."""
    uses = Counter(image.map for image in images)
    return [image if uses[image.map] == 1 else replace(image, map=None) for image in images]


def _known_images(folder: Path, choice: CargoOptions) -> list[FoundImage]:
    """Those of the project in this folder, or else of the projects in the folders inside it."""
    if found := _project_images(folder, choice):
        return found + _partners_inside(folder, found)
    if existing(folder / name for name in MAKEFILES) and loose_elfs(folder):
        return []  # what lies inside are its tools and libraries
    markers = (path for path in files_in(folder) if path.name in _PROJECT_FILES)
    inner = dict.fromkeys(path.parent for path in markers if path.parent.parent == folder)
    return [image for project in inner for image in _project_images(project, choice)]


def _partners_inside(folder: Path, found: Sequence[FoundImage]) -> list[FoundImage]:
    """A bootloader is often a Cargo project of its own, in a folder of its application's."""

    def layout(image: FoundImage) -> FlashLayout | None:
        script = existing([image.folder / "memory.x"])
        budget = ImageBudget(name=str(image.elf), file=folder / BUDGET_FILE, memory=script)
        return layout_from_script(budget)

    partners = []
    own = list(filter(None, map(layout, found)))
    for script in sorted(folder.glob("*/memory.x")) if own else ():
        with suppress(SizerError):  # it need not be a project that Cargo can read
            for image in cargo_images(script.with_name(MANIFEST), CargoOptions()):
                inner = layout(image) if all(image.elf != each.elf for each in found) else None
                if inner and any(p.partner_of(inner.image) for p in find_pairs([*own, inner])):
                    partners.append(image)
    return partners


def _project_images(folder: Path, choice: CargoOptions) -> list[FoundImage]:
    found = sdk_images(folder) if choice == CargoOptions() else []
    if not found and existing([folder / MANIFEST]):
        return cargo_images(folder / MANIFEST, choice)
    return list(_with_idf_bootloaders(found))


def _ide_or_loose_images(folder: Path) -> list[FoundImage]:
    """An SDK's examples bring IDE projects too, so these count only if no other build is there."""
    elfs, of_ides = loose_elfs(folder), ide_images(folder)
    built = {image.elf: image for image in reversed(of_ides) if existing([image.elf])}
    if of_ides and built.keys() >= set(elfs):
        if built:
            return list(reversed(built.values()))
        if not existing(folder / name for name in (*MAKEFILES, *_PROJECT_FILES)):
            return of_ides[:1]
    return _loose_images(folder, elfs)


def _loose_images(folder: Path, elfs: Sequence[Path]) -> list[FoundImage]:
    """The one ELF file, or several that are flashed side by side."""
    elfs = [elf for elf in elfs if elf.suffix] or elfs
    if not elfs and existing([folder / "CMakeLists.txt"]):
        raise SizerError(
            f"{folder} is a CMake project with no ELF file yet",
            "Build it once, into a folder inside it, and run sizer init again.",
        )
    if not elfs:
        raise SizerError(
            f"{folder} has no ELF file within three folder levels, and no Cargo, ESP-IDF, Zephyr, "
            "PlatformIO, Keil or IAR project",
            "Build it first, run sizer init in the project's own folder, or name the file with "
            "--elf (a Cargo example with --example).",
        )
    if len(elfs) > 1 and not _side_by_side(elfs):
        names = brief(", ".join(relative(elf, folder) for elf in elfs))
        raise SizerError(
            f"{folder} has several ELF files: {names}", "Give --elf for each one to check."
        )
    return [plain_image(folder, elf) for elf in elfs]


def _image_of(elf: Path, known: Sequence[FoundImage], folder: Path) -> FoundImage:
    if elf.is_dir():
        raise SizerError(f"{elf} is a folder", "Give --elf the file that the linker writes.")
    path = elf.parent.resolve() / elf.name
    for image in known:
        if image.elf.resolve() == path.resolve():
            return image
    plain = plain_image(folder, path)
    known = [image for image in known if not image.bound]
    if len(known) != 1:
        return plain
    # Another build of the project's one program is for the same board.
    return replace(
        plain,
        flashing=known[0].flashing.or_else(plain.flashing),
        memory=known[0].memory + plain.memory,
        unstable=known[0].unstable,
    )


def _named_apart(images: Sequence[FoundImage]) -> list[FoundImage]:
    """An image's name is also the file name of its snapshot."""
    taken: set[str] = set()
    named = []
    for image in {image.elf: image for image in images}.values():
        stem = (
            re.sub(r"[^A-Za-z0-9_-]+", "-", image.name)[:_MAX_NAME_LENGTH].strip("-_") or "firmware"
        )
        name, count = stem, 1
        while name.lower() in taken:
            count += 1
            name = f"{stem}-{count}"
        taken.add(name.lower())
        named.append(replace(image, name=name))
    return named


def _with_idf_bootloaders(images: Sequence[FoundImage]) -> Iterator[FoundImage]:
    """ESP-IDF builds one with each app, and it must end before the partition table."""
    for app in images:
        yield app
        elf = app.elf.parent / "bootloader" / "bootloader.elf"
        if app.system == "ESP-IDF" and existing([elf]) and (room := _room(app.elf.parent)):
            yield replace(
                app,
                name=f"{app.name}-bootloader",
                elf=elf,
                map=elf.with_suffix(".map"),
                flashing=Flashing(chip=app.flashing.chip),
                bound=StatedCapacity(room, "the partition table"),
            )


def _room(build: Path) -> int | None:
    with suppress(ValueError):
        flashed = json_of(build / _FLASHER_ARGS)
        table = value_at(flashed, "partition-table") or value_at(flashed, "partition_table")
        start = int(str(value_at(flashed, "bootloader", "offset")), 0)
        return max(int(str(value_at(table, "offset")), 0) - start, 0)
    return None


def _side_by_side(elfs: Sequence[Path]) -> dict[Path, range] | None:
    """Where each is stored, in order, if all can be flashed to one chip at once."""
    places, machines = {}, set()
    for path in elfs:
        try:
            elf = read_elf(path)
        except SizerError:
            return None
        stored = sorted(stored_sections(elf.sections), key=lambda section: section.load_address)
        near = [s for s in stored if s.load_address - stored[0].load_address < 16 * HUGE_GAP]
        if not near:
            return None
        machines.add(elf.machine)
        places[path] = range(near[0].load_address, max(s.load_address + s.size for s in near))
    ordered = dict(sorted(places.items(), key=lambda entry: entry[1].start))
    apart = all(first.stop <= second.start for first, second in pairwise(ordered.values()))
    return ordered if apart and len(machines) == 1 else None


def _bounded_by_neighbours(images: Sequence[FoundImage]) -> list[FoundImage]:
    """An image must end where the next begins, even if its linker script allows it more."""
    places = _side_by_side([image.elf for image in images]) if len(images) > 1 else None
    names = {image.elf: image.name for image in images}
    bounds = {
        first: StatedCapacity(places[second].start - places[first].start, names[second])
        for first, second in (pairwise(places) if places else ())
        if places and places[second].start - places[first].start <= HUGE_GAP
    }
    return [replace(image, bound=bounds.get(image.elf, image.bound)) for image in images]
