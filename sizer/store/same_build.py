"""Whether a ready-made image was made from an ELF file, so that its length is that file's."""

import struct
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from sizer.image.layout import IMAGE_HEADER, MAX_SEGMENTS, SEGMENT_HEADER
from sizer.model.sizes import exact
from sizer.model.snapshot import Snapshot

# Tools fill in checksums, hashes and signed headers after the link, but move nothing.
_FILLED_IN = (0x00, 0xFF)
_MOST_PATCHED = 64
# A section that starts this soon after the image's end was cut off, and not left out.
_ADJOINING = 256
_SAMPLE, _SAMPLES, _PLACES = 32, 16, 4
_ESP_MAGIC, _ESP_SECTOR = 0xE9, 0x1000
_INCOMPRESSIBLE = 0.98


class _Stored(Struct, frozen=True):
    name: str
    address: int
    load_address: int
    data: bytes


def is_opaque(image: bytes) -> bool:
    """Whether it is encrypted or compressed, so that nothing can be found in it."""
    return len(zlib.compress(image, 1)) > len(image) * _INCOMPRESSIBLE


def mismatch(snapshot: Snapshot, image: bytes) -> str | None:
    """How `image` differs from what the build stores, or None if it holds that.

    Of a snapshot that keeps no bytes, only the length can be compared.
    """
    stored = list(_stored(snapshot))
    if snapshot.loaded is None:
        least = max((p.header.size for p in snapshot.sections if p.flash), default=0)
        return f"it is shorter than a section of {exact(least)}" if len(image) < least else None
    if not stored:
        return None
    reasons = [_against_segments(stored, segments) for segments in _esp_images(image)]
    if None in reasons:
        return None
    flat = [_against_flat(stored, image, start) for start in _starts(stored, image)]
    return None if None in flat else [*flat[:1], *reasons][-1]


def _stored(snapshot: Snapshot) -> Iterator[_Stored]:
    contents = snapshot.loaded.sections if snapshot.loaded else ()
    for placed, data in zip(snapshot.sections, contents, strict=False):
        if placed.flash and data:
            header = placed.header
            yield _Stored(header.name, header.address, header.load_address, data)


def _starts(stored: Sequence[_Stored], image: bytes) -> list[int]:
    """The addresses that the image's first byte may stand for. A header may come first."""
    largest = max(stored, key=lambda section: len(section.data))
    starts = [min(section.load_address for section in stored), largest.load_address]
    for section in dict.fromkeys((largest, *stored[:_PLACES])):
        for at in range(0, len(section.data), max(len(section.data) // _SAMPLES, _SAMPLE)):
            sample, found = section.data[at : at + _SAMPLE], -1
            for _ in range(_PLACES if len(set(sample)) > 2 else 0):
                if (found := image.find(sample, found + 1)) < 0:
                    break
                starts.append(section.load_address + at - found)
    return list(dict.fromkeys(starts))


def _against_flat(stored: Sequence[_Stored], image: bytes, start: int) -> str | None:
    """Sections may be left out, as option bytes and external flash are, but none may be cut."""
    compared, changed = 0, Counter[str]()
    for section in stored:
        at = section.load_address - start
        if at + len(section.data) <= 0 or at >= len(image) + _ADJOINING:
            continue
        if at < 0 or at + len(section.data) > len(image):
            return f"it does not hold all of {section.name}, which has {exact(len(section.data))}"
        held = image[at : at + len(section.data)]
        if held == section.data or len(set(held)) > 1:  # a gap is filled with one value
            compared += len(held)
            changed[section.name] += _changed(section.data, held)
    if changed.total() > min(_MOST_PATCHED, compared // 8):
        return f"it holds another {changed.most_common(1)[0][0]}"
    return None if compared else "it holds none of its sections"


def _against_segments(stored: Sequence[_Stored], segments: list[tuple[int, bytes]]) -> str | None:
    changed = 0
    for section in stored:
        found = 0
        for address, data in segments:
            first = max(address, section.address)
            last = min(address + len(data), section.address + len(section.data))
            if first < last:
                found += last - first
                linked = section.data[first - section.address : last - section.address]
                changed += _changed(linked, data[first - address : last - address])
        # A packer leaves out the sections that are of a type it does not know, such as notes.
        if found < len(section.data) and (found or len(section.data) > _ADJOINING):
            return f"it does not hold all of {section.name}, which has {exact(len(section.data))}"
        if changed > _MOST_PATCHED:
            return f"it holds another {section.name}"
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
