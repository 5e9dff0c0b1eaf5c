"""Snapshots on disk.

The file is JSON. Totals and section headers are plain; the tables of items, references and
spans are JSON too, but deflated and in Base64, which makes them about eight times smaller.
"""

import zlib
from typing import Any

import msgspec
from msgspec import Struct

from sizer._version import __version__
from sizer.model.errors import SizerError
from sizer.model.snapshot import Snapshot

FORMAT = "sizer-snapshot"
VERSION = 1
MAX_UNPACKED = 256 << 20
_TABLES = ("items", "graph", "spans", "frames")


class _Head(Struct):
    format: str = ""
    version: int = 0


class _File(Struct, kw_only=True):
    format: str
    version: int
    sizer: str
    image: int | None
    flash: int
    ram: int
    build: dict[str, msgspec.Raw]
    tables: bytes


def is_json(data: bytes) -> bool:
    return data[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def encode_snapshot(snapshot: Snapshot) -> bytes:
    fields = msgspec.structs.asdict(snapshot)
    tables = msgspec.json.encode({name: fields.pop(name) for name in _TABLES}, order="sorted")
    file = _File(
        format=FORMAT,
        version=VERSION,
        sizer=__version__,
        image=snapshot.image.length,
        flash=snapshot.flash,
        ram=snapshot.ram,
        build={name: msgspec.Raw(msgspec.json.encode(value)) for name, value in fields.items()},
        tables=zlib.compress(tables),
    )
    return msgspec.json.format(msgspec.json.encode(file), indent=1) + b"\n"


def decode_snapshot(data: bytes, path: str) -> Snapshot:
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        head = msgspec.json.decode(data, type=_Head)
        if head.format != FORMAT:
            raise SizerError(
                f"{path} is JSON, but not a sizer snapshot",
                "Make one with `sizer snapshot ELF -o FILE`.",
            )
        if head.version > VERSION:
            raise SizerError(
                f"{path} is a snapshot of format {head.version}, from a newer sizer; "
                f"sizer {__version__} reads format {VERSION}",
                "Upgrade sizer, or take the snapshot again.",
            )
        file = msgspec.json.decode(data, type=_File)
        fields: dict[str, Any] = file.build | _unpack(file.tables, path)
        snapshot = msgspec.json.decode(msgspec.json.encode(fields), type=Snapshot)
        _validate(snapshot)
    except (ValueError, IndexError, zlib.error, RecursionError, msgspec.MsgspecError) as error:
        raise SizerError(
            f"{path} is a damaged or cut-short snapshot: {error}", "Take the snapshot again."
        ) from None
    return snapshot


def _unpack(packed: bytes, path: str) -> dict[str, msgspec.Raw]:
    stream = zlib.decompressobj()
    tables = stream.decompress(packed, MAX_UNPACKED)
    if stream.unconsumed_tail:
        raise SizerError(
            f"{path} unpacks to more than {MAX_UNPACKED >> 20} MiB, which is the limit"
        )
    return msgspec.json.decode(tables, type=dict[str, msgspec.Raw])


def _validate(snapshot: Snapshot) -> None:
    """Check all that the analyses rely on. Raises ValueError or IndexError."""
    items, graph, sections = snapshot.items, snapshot.graph, snapshot.sections
    for header in (placed.header for placed in sections):
        numbers = (header.address, header.load_address, header.size, header.align, header.flags)
        if min(numbers) < 0 or max(numbers) >= 1 << 64 or not header.size:
            raise ValueError(f"section {header.name} is out of range")
    indexes = [*graph.sources, *graph.targets, *(root for root, _ in graph.roots)]
    if len(graph.sources) != len(graph.targets) or not all(0 <= n < len(items) for n in indexes):
        raise ValueError("a reference leads nowhere")
    if graph.sources != sorted(graph.sources):
        raise ValueError("its references are out of order")
    _validate_frames(snapshot)

    left = [placed.header.size if placed.flash or placed.ram else 0 for placed in sections]
    for item in items:
        left[item.section] -= item.size
    if any(left) or any(item.size <= 0 or item.section < 0 for item in items):
        raise ValueError("its items do not add up to its sections")
    if "plain" not in snapshot.spans:
        raise ValueError("it has no spans")
    for spans in snapshot.spans.values():
        left = [item.size for item in items]
        for span in spans:
            left[span.item] -= span.size
        if any(left) or any(span.size <= 0 or span.item < 0 for span in spans):
            raise ValueError("its spans do not add up to its items")


def _validate_frames(snapshot: Snapshot) -> None:
    frames, items = snapshot.frames, snapshot.items
    calls = zip(frames.function, frames.host, frames.size, strict=True)
    if (
        len(frames.of_reference) not in (0, len(snapshot.graph.sources))
        or not all(0 <= n < len(frames.functions) for n in {*frames.of_reference, *frames.function})
        or not all(host >= 0 and 0 < size <= items[host].size for _, host, size in calls)
    ):
        raise ValueError("its inlined functions do not fit its items and references")
