"""Open what a user names, an ELF file or a snapshot, as a snapshot."""

from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from sizer.files import read_bytes, write_atomic
from sizer.image import chip_regions, measure_image
from sizer.measure.steps import Wanted, measure
from sizer.model.errors import SizerError
from sizer.model.image import Image, ImageOptions
from sizer.model.memory import Region
from sizer.model.snapshot import Snapshot
from sizer.readers.elf import parse_elf
from sizer.readers.linkmap import read_map
from sizer.store.file import decode_snapshot, encode_snapshot, is_json


@dataclass(frozen=True)
class Input:
    """A build, and what the user says about it."""

    path: Path
    packing: ImageOptions = field(default_factory=ImageOptions)
    bin: Path | None = None  # a ready-made image, whose length replaces the computed one
    map: Path | None = None
    regions: tuple[Region, ...] = ()  # they replace those of a map or chip
    dwarf: bool = True
    digests: bool = True  # only saved snapshots and proofs need them
    fields: bool = True  # only saved snapshots, pages and `--by field` need them


def load(source: Input) -> Snapshot:
    data = read_bytes(source.path)
    snapshot = _from_snapshot(source, data) if is_json(data) else _from_elf(source, data)
    image = snapshot.image
    if source.bin:
        image = Image(length=bin_length(source.bin), format="bin", chip=image.chip)
    regions = source.regions or snapshot.regions or (chip_regions(image.chip) if image.chip else ())
    return replace(snapshot, image=image, regions=regions)


def save(snapshot: Snapshot, path: Path) -> None:
    write_atomic(path, encode_snapshot(snapshot))


def bin_length(path: Path) -> int:
    data = read_bytes(path)
    if not data:
        raise SizerError(f"{path} is empty", "Build the image again.")
    for start, what in (
        (b"\x7fELF", "an ELF file"),
        (b"version https://git-lfs", "a Git LFS pointer"),
        (b":10", "an Intel HEX file"),
        (b":02", "an Intel HEX file"),
        (b"UF2\n", "a UF2 file"),
    ):
        if data.startswith(start):
            raise SizerError(
                f"{path} is {what}, not a flash image", "Give the .bin that is flashed."
            )
    return len(data)


def _from_elf(source: Input, data: bytes) -> Snapshot:
    elf = parse_elf(data, str(source.path))
    link_map = read_map(source.map) if source.map else None
    wanted = Wanted(dwarf=source.dwarf, digests=source.digests, fields=source.fields)
    return measure(elf, source.packing, link_map, wanted)


def _from_snapshot(source: Input, data: bytes) -> Snapshot:
    snapshot = decode_snapshot(data, str(source.path))
    if source.map and "map" not in snapshot.spans:
        raise SizerError(
            f"{source.path} is a snapshot, so {source.map} cannot be applied to it",
            "Give --map to `sizer snapshot`, or use the ELF file.",
        )
    if not source.dwarf:
        snapshot = snapshot.without_dwarf()
    image, packing = snapshot.image, source.packing
    if packing != ImageOptions() and image.format != "bin":
        headers = [placed.header for placed in snapshot.sections]
        # What the user chose when taking the snapshot holds unless it is chosen again.
        kept = ImageOptions(
            chip=packing.chip or image.chip,
            packer=packing.packer or image.packer,
            page_size=packing.page_size or (None if packing.packer else image.page_size),
        )
        image = measure_image(str(source.path), headers, snapshot.target, kept)
    return replace(snapshot, name=source.path.name, image=image)
