"""Read the evidence that lies near an ELF file: a link map, and static libraries."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sizer.arch import architecture_of
from sizer.model.archives import Archive, Nearby
from sizer.model.elf import Elf
from sizer.model.errors import SizerError
from sizer.model.memory import LinkMap
from sizer.readers.archives import read_members
from sizer.readers.archives.search import find_archives
from sizer.readers.linkmap import read_map


def read_nearby(
    elf: Elf, places: Sequence[Path], map_path: Path | None, is_map_of_use: bool
) -> Nearby:
    """`places` are ELF files: where this one was built, then others that share its libraries."""
    link_map, map_notes = _read_map(map_path, is_map_of_use) if map_path else (None, [])
    archives, archive_notes = _read_archives(elf, places) if elf.symbols else (None, [])
    return Nearby(link_map, archives, (*map_notes, *archive_notes))


def map_beside(elf: Path) -> Path | None:
    """The map that is named after an ELF file, or else the folder's only map if it is nobody's."""
    with suppress(OSError):
        for name in (f"{elf.name}.map", f"{elf.stem}.map"):
            if elf.with_name(name).is_file():
                return elf.with_name(name)
        maps = [path for path in elf.parent.glob("*.map") if path.is_file()]
        if len(maps) == 1 and not any(maps[0].with_suffix(s).exists() for s in ("", elf.suffix)):
            return maps[0]
    return None


def _read_map(path: Path, is_of_use: bool) -> tuple[LinkMap | None, list[str]]:
    if not is_of_use:
        return None, [f"{path.name} is not used, because the other build has no map."]
    try:
        return read_map(path), []
    except SizerError as error:
        problem = error.message.replace(str(path), path.name)
        return None, [f"The map beside it is not used: {problem}."]


def _read_archives(elf: Elf, places: Sequence[Path]) -> tuple[list[Archive] | None, list[str]]:
    searches = [(place, found) for place in places if (found := find_archives(place)) is not None]
    if not searches:
        return None, []
    names = {symbol.name for symbol in elf.symbols}
    code_bit = architecture_of(elf.machine).code_bit
    archives, notes, seen = [], [], set()
    for place, found in searches:
        for path, bundled_in in (each for each in found if each.path not in seen):
            seen.add(path)
            try:
                if members := read_members(path, names, code_bit):
                    archives.append(Archive(_seen_from(place, path), members, bundled_in))
            except SizerError as error:
                notes.append(f"{_seen_from(place, path)} is not used, because it {error.message}.")
    return archives, notes


def _seen_from(elf: Path, archive: Path) -> str:
    """A path that is the same in every checkout, if the archive lies in the build folder."""
    folder = Path(os.path.normpath(elf.absolute())).parent
    for prefix, above in (("", folder), ("../", folder.parent)):
        if archive.is_relative_to(above):
            return prefix + archive.relative_to(above).as_posix()
    return archive.as_posix()
