"""Work out a snapshot's image again: under other options, or for only some of its sections."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from sizer.image.layout import RAW
from sizer.image.ledger.names import C_SDK_SECTIONS
from sizer.image.measure import measure_image
from sizer.model.image import ImageOptions, Signing
from sizer.model.names import name_pattern
from sizer.model.snapshot import Snapshot
from sizer.readers.kconfig import find_signing


def repacked(snapshot: Snapshot, name: str, packing: ImageOptions | None = None) -> Snapshot:
    """What the user chose before holds, unless `packing` chooses again. A ready-made file stays."""
    image, packing = snapshot.image, packing or ImageOptions()
    if image.format == "bin":
        return snapshot
    kept = ImageOptions(
        chip=packing.chip or image.chip,
        packer=packing.packer or (RAW if image.format == "raw" else image.packer),
        page_size=packing.page_size or (None if packing.packer else image.page_size),
    )
    headers = [placed.header for placed in snapshot.sections if not placed.left_out]
    return replace(snapshot, image=measure_image(name, headers, snapshot.target, kept))


def signed_as_configured(snapshot: Snapshot, folders: Sequence[Path]) -> Snapshot:
    """With the signature that an sdkconfig in these folders asks for, unless that is known."""
    chip, target = snapshot.image.chip, snapshot.target
    on_c_sdk = any(placed.header.name in C_SDK_SECTIONS for placed in snapshot.sections)
    is_bootloader = target.boot == "bootloader"
    if not chip or not (is_bootloader or (on_c_sdk and target.boot == "app")):
        return snapshot
    return signed(snapshot, target.signing or find_signing(folders, chip, is_bootloader))


def signed(snapshot: Snapshot, signing: Signing | None) -> Snapshot:
    """With this signature, unless the build tells its own."""
    if snapshot.target.signing or not signing:
        return snapshot
    snapshot = replace(snapshot, target=replace(snapshot.target, signing=signing))
    return repacked(snapshot, snapshot.name) if signing.version else snapshot


def only_sections(snapshot: Snapshot, patterns: Sequence[str]) -> Snapshot:
    """The image of the sections that match, or of all without patterns. It is not yet settled."""
    matchers = [name_pattern(pattern) for pattern in patterns or ["*"]]
    sections = tuple(
        replace(placed, left_out=not any(each.match(placed.header.name) for each in matchers))
        for placed in snapshot.sections
    )
    if sections == snapshot.sections:
        return snapshot
    return repacked(replace(snapshot, sections=sections), snapshot.name)
