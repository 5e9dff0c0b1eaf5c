"""Images that share one flash, as a bootloader and its app do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from sizer.image.raw import HUGE_GAP, stored_sections
from sizer.model.errors import SizerError
from sizer.projects.clues import Clues, Flashing, Stated, existing, json_of, value_at
from sizer.readers.elf import read_elf

_FLASHER_ARGS = "flasher_args.json"


def with_idf_bootloaders(images: Sequence[Clues]) -> Iterator[Clues]:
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
                bound=Stated(room, "the partition table"),
            )


def _room(build: Path) -> int | None:
    with suppress(ValueError):
        flashed = json_of(build / _FLASHER_ARGS)
        table = value_at(flashed, "partition-table") or value_at(flashed, "partition_table")
        start = int(str(value_at(flashed, "bootloader", "offset")), 0)
        return max(int(str(value_at(table, "offset")), 0) - start, 0)
    return None


def side_by_side(elfs: Sequence[Path]) -> dict[Path, range] | None:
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


def bounded_by_neighbours(images: Sequence[Clues]) -> list[Clues]:
    """An image must end where the next begins, even if its linker script allows it more."""
    places = side_by_side([clues.elf for clues in images]) if len(images) > 1 else None
    names = {clues.elf: clues.name for clues in images}
    bounds = {
        first: Stated(places[second].start - places[first].start, names[second])
        for first, second in (pairwise(places) if places else ())
        if places and places[second].start - places[first].start <= HUGE_GAP
    }
    return [replace(clues, bound=bounds.get(clues.elf, clues.bound)) for clues in images]
