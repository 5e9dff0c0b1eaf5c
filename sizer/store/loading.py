"""Open what a user names, an ELF file or a snapshot, with the evidence that lies near it."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.files import read_bytes, write_atomic
from sizer.image.ledger.settle import settle
from sizer.image.repack import only_sections, repacked, signed_as_configured
from sizer.measure.steps import Wanted, measure
from sizer.model.archives import Archive, Nearby
from sizer.model.elf import Elf
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions
from sizer.model.memory import LinkMap, MemoryPlan
from sizer.model.settings import Settings
from sizer.model.snapshot import Snapshot
from sizer.readers.archives import read_members
from sizer.readers.archives.search import find_archives
from sizer.readers.elf import parse_elf
from sizer.readers.flash_file import read_flash_file
from sizer.readers.kconfig import read_kconfig
from sizer.readers.linkmap import map_named_after, read_map
from sizer.store.consistency import foreign_image, require_contents
from sizer.store.file import decode_snapshot, encode_snapshot, is_json


@dataclass(frozen=True)
class Input:
    """A build, and what the user says about it."""

    path: Path
    packing: ImageOptions = field(default_factory=ImageOptions)
    bin: Path | None = None  # a ready-made image, whose length replaces the computed one
    map: Path | None = None
    memory: tuple[Path, ...] = ()  # linker scripts or a map, whose regions replace those of map
    dwarf: bool = True
    sections: tuple[str, ...] = ()  # patterns, if the image is only a part of the file
    digests: bool = True  # only saved snapshots and proofs need them
    calls: bool = True  # frames and calls, which only what shows the stack needs
    fields: bool = True  # only saved snapshots, pages and `--by field` need them
    built_at: Path | None = None  # if `path` is a copy: the original, near which evidence lies
    compared_with: Path | None = None  # a build near which its archives may lie too
    finds_map: bool = True  # whether to read a map that lies beside it, unless `map` names one


def load(source: Input) -> Snapshot:
    snapshot = _open(source)
    require_contents(snapshot, source.path)
    if source.sections:
        snapshot = settle(only_sections(snapshot, source.sections))
    image = snapshot.image
    if source.bin:
        image = read_flash_file(source.bin).image(image.chip)
        if reason := foreign_image(snapshot, source.path, source.bin):
            image = replace(image, notes=(*image.notes, f"{reason}."))
    plan = read_plan(source.memory, snapshot) if source.memory else snapshot.plan
    return settle(replace(snapshot, image=image), plan)


def read_plan(
    paths: Sequence[Path],
    linked: Snapshot,
    symbols: Mapping[str, int] = {},
    search: Sequence[Path] = (),
) -> MemoryPlan:
    """Read linker scripts as the linker that made this build does."""
    from sizer.readers import ldscript  # its parser takes long to import

    return ldscript.read_plan(paths, symbols, search, ldscript.linker_of(linked.toolchain))


def paired(source: Input, other: Input) -> Input:
    """The input, set to find the same kinds of evidence as the build that it is compared with."""
    is_snapshot = other.path.suffix.lower() == ".json"
    # Reading a map takes time, and it is of no use unless the other side has one too.
    finds_map = is_snapshot or bool(other.map or map_beside(other.path))
    compared_with = None if is_snapshot else other.path
    return dataclasses.replace(source, compared_with=compared_with, finds_map=finds_map)


def save(snapshot: Snapshot, path: Path) -> None:
    write_atomic(path, encode_snapshot(snapshot))


def _open(source: Input) -> Snapshot:
    data = read_bytes(source.path)
    return _from_snapshot(source, data) if is_json(data) else _from_elf(source, data)


def _from_elf(source: Input, data: bytes) -> Snapshot:
    elf = parse_elf(data, str(source.path))
    link_map = read_map(source.map) if source.map else None
    digests = source.digests or source.bin is not None  # they come with the bytes to look for
    wanted = Wanted(dwarf=source.dwarf, digests=digests, fields=source.fields, calls=source.calls)
    places = list(filter(None, (source.built_at or source.path, source.compared_with)))
    nearby = read_nearby(
        elf, places, None if source.map else map_beside(places[0]), source.finds_map
    )
    snapshot = measure(elf, source.packing, link_map, wanted, nearby)
    snapshot = replace(snapshot, settings=Settings(groups=read_kconfig(elf, places[0])))
    build_folder = places[0].absolute().parent
    return signed_as_configured(snapshot, [build_folder, build_folder.parent])


def _from_snapshot(source: Input, data: bytes) -> Snapshot:
    snapshot = decode_snapshot(data, str(source.path))
    if source.map and "map" not in snapshot.spans:
        raise SizerError(
            f"{source.path} is a snapshot, so {source.map} cannot be applied to it",
            "Give --map to `sizer snapshot`, or use the ELF file.",
        )
    if not source.dwarf:
        snapshot = snapshot.without_dwarf()
    if source.packing != ImageOptions():
        snapshot = repacked(snapshot, str(source.path), source.packing)
    return replace(snapshot, name=source.path.name)


def read_nearby(
    elf: Elf, places: Sequence[Path], map_path: Path | None, is_map_of_use: bool
) -> Nearby:
    """`places` are ELF files: where this one was built, then others that share its libraries."""
    link_map, map_notes = _read_map(map_path, is_map_of_use) if map_path else (None, [])
    archives, archive_notes = _read_archives(elf, places) if elf.symbols else (None, [])
    return Nearby(link_map, archives, (*map_notes, *archive_notes))


def map_beside(elf: Path) -> Path | None:
    """The map that is named after an ELF file, or else the folder's only map if it is nobody's."""
    if named := map_named_after(elf):
        return named
    with suppress(OSError):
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
