"""Whether the files that are given for a build are all of it, and belong together."""

import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct

from sizer.image.layout import IMAGE_HEADER, MAX_SEGMENTS, SEGMENT_HEADER
from sizer.model.elf import Section, bank_of
from sizer.model.errors import SizerError
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot
from sizer.readers.flash_file import read_flash_file


def require_contents(snapshot: Snapshot, path: Path) -> None:
    """A debug file keeps every section's header and drops its bytes, and so seems to be empty."""
    headers = [placed.header for placed in snapshot.sections if placed.header.size]
    dropped = any(h.executable or not h.writable for h in headers if not h.has_contents)
    if dropped and all(header.type == "NOTE" for header in headers if header.has_contents):
        raise SizerError(
            f"{path} holds only debug information: its code and data have been taken out",
            "Give the ELF file that the linker wrote, before `objcopy --only-keep-debug`.",
        )


def foreign_image(snapshot: Snapshot, elf: Path, image: Path) -> str | None:
    """Why `image` is not that of the build in `elf`, or None if it is."""
    data = read_flash_file(image).as_binary(program_address(snapshot))
    reason = mismatch(snapshot, data)
    if reason and is_opaque(snapshot, data):
        is_older = image.stat().st_mtime < elf.stat().st_mtime
        reason = "it is encrypted or compressed, and older than that file" if is_older else None
    return reason and f"{image.name} was not made from {elf.name}: {reason}"


# Whether a ready-made image was made from an ELF file, so that its length is that file's.

# Tools fill in checksums, hashes and signed headers after the link, but move nothing.
_FILLED_IN = (0x00, 0xFF)
_MAX_PATCHED = 64
_SAMPLE, _SAMPLES, _PLACES = 32, 16, 4
_ESP_MAGIC, _ESP_SECTOR = 0xE9, 0x1000
_INCOMPRESSIBLE = 0.98


class _Stored(Struct, frozen=True):
    header: Section
    data: bytes

    @property
    def missing(self) -> str:
        return f"it does not hold all of {self.header.name}, which has {exact(len(self.data))}"


def is_opaque(snapshot: Snapshot, image: bytes) -> bool:
    """Whether it is encrypted or compressed, so that nothing can be found in it."""
    # A short file does not compress either.
    stored = list(_stored(snapshot))
    if any(image.startswith(section.data[: len(image)]) for section in stored):
        return False
    if stored and _program(stored).data in image:
        return False
    return len(zlib.compress(image, 1)) > len(image) * _INCOMPRESSIBLE


def program_address(snapshot: Snapshot) -> int:
    """Where the largest section of code is stored."""
    headers = [placed.header for placed in snapshot.sections if placed.flash]
    largest = max(headers, key=lambda header: (header.executable, header.size), default=None)
    return largest.load_address if largest else 0


def mismatch(snapshot: Snapshot, image: bytes) -> str | None:
    """How `image` differs from what the build stores, or None if it holds that.

    Of a snapshot that keeps no bytes, only the length can be compared.
    """
    stored = list(_stored(snapshot))
    if snapshot.loaded is None:
        bank = bank_of(program_address(snapshot))
        headers = (placed.header for placed in snapshot.sections if placed.flash)
        least = sum(header.size for header in headers if bank_of(header.load_address) == bank)
        return f"it is shorter than its sections, of {exact(least)}" if len(image) < least else None
    if not stored:
        return None
    reasons = [_against_segments(stored, segments) for segments in _esp_images(image)]
    if None in reasons:
        return None
    flat = [_against_flat(stored, image, start) for start in _starts(stored, image)]
    return None if None in flat else [*flat[:1], *reasons][-1]


def _program(stored: Sequence[_Stored]) -> _Stored:
    return max(stored, key=lambda section: (section.header.executable, len(section.data)))


def _stored(snapshot: Snapshot) -> Iterator[_Stored]:
    contents = snapshot.loaded.sections if snapshot.loaded else ()
    for placed, data in zip(snapshot.sections, contents, strict=False):
        if placed.flash and data:
            yield _Stored(placed.header, data)


def _starts(stored: Sequence[_Stored], image: bytes) -> list[int]:
    """The addresses that the image's first byte may stand for. A header may come first."""
    largest = max(stored, key=lambda section: len(section.data))
    starts = [min(section.header.load_address for section in stored), largest.header.load_address]
    for section in dict.fromkeys((largest, *stored[:_PLACES])):
        for at in range(0, len(section.data), max(len(section.data) // _SAMPLES, _SAMPLE)):
            sample, found = section.data[at : at + _SAMPLE], -1
            for _ in range(_PLACES if len(set(sample)) > 2 else 0):
                if (found := image.find(sample, found + 1)) < 0:
                    break
                starts.append(section.header.load_address + at - found)
    return list(dict.fromkeys(starts))


def _against_flat(stored: Sequence[_Stored], image: bytes, start: int) -> str | None:
    """It must hold all of the program's memory, but may leave out option bytes or another flash."""
    bank = bank_of(_program(stored).header.load_address)
    compared, changed = 0, Counter[str]()
    for section in stored:
        at, size = section.header.load_address - start, len(section.data)
        is_outside = at + size <= 0 or at >= len(image)
        if is_outside and bank_of(section.header.load_address) != bank:
            continue
        if at < 0 or at + size > len(image):
            return section.missing
        held = image[at : at + size]
        if held == section.data or len(set(held)) > 1:  # a gap is filled with one value
            compared += size
            changed[section.header.name] += _changed(section.data, held)
    if changed.total() > min(_MAX_PATCHED, compared // 8):
        return f"it holds another {changed.most_common(1)[0][0]}"
    return None if compared else "it holds none of its sections"


def _against_segments(stored: Sequence[_Stored], segments: list[tuple[int, bytes]]) -> str | None:
    changed = 0
    for section in stored:
        start, found = section.header.address, 0
        for address, data in segments:
            first, last = max(address, start), min(address + len(data), section.header.end)
            if first < last:
                found += last - first
                linked = section.data[first - start : last - start]
                changed += _changed(linked, data[first - address : last - address])
        # A packer leaves out the sections that are of a type it does not know, such as notes.
        if found < len(section.data) and (found or section.header.type == "PROGBITS"):
            return section.missing
        if changed > _MAX_PATCHED:
            return f"it holds another {section.header.name}"
    return None


def _esp_images(image: bytes) -> Iterator[list[tuple[int, bytes]]]:
    """The address and bytes of each segment. A merged file holds a bootloader and apps."""
    for start in range(0, len(image) - IMAGE_HEADER, _ESP_SECTOR):
        if image[start] != _ESP_MAGIC or not 0 < image[start + 1] <= MAX_SEGMENTS:
            continue
        segments: list[tuple[int, bytes]] = []
        at = start + IMAGE_HEADER
        while len(segments) < image[start + 1] and at + SEGMENT_HEADER <= len(image):
            address, size = struct.unpack_from("<II", image, at)
            at += SEGMENT_HEADER + size
            segments.append((address, image[at - size : at]))
        if at <= len(image):
            yield segments


def _changed(linked: bytes, held: bytes) -> int:
    """How many bytes differ, other than those that the linker left blank."""
    if linked == held:
        return 0
    ours, theirs = np.frombuffer(linked, np.uint8), np.frombuffer(held, np.uint8)
    return int(np.count_nonzero((ours != theirs) & ~np.isin(ours, _FILLED_IN)))
