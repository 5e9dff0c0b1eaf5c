"""Snapshots on disk.

The file is JSON. Totals and section headers are plain; the tables of items, references and
spans are JSON too, but deflated and in Base64, which makes them about eight times smaller.
"""

import zlib
from array import array
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sizer._version import __version__
from sizer.files import read_bytes
from sizer.image.ledger.settle import settle
from sizer.model.columns import Column, column
from sizer.model.errors import SizerError
from sizer.model.snapshot import FORMAT, Snapshot
from sizer.store import format_1, format_2
from sizer.store.validation import validate

MARK = "sizer-snapshot"
MAX_UNPACKED = 256 << 20
# What a person may want to read. All other fields are tables, and are packed.
_PLAIN = frozenset(
    {
        "name",
        "sha256",
        "target",
        "image",
        "entry",
        "toolchain",
        "floats",
        "sections",
        "format",
        "stamps",
        "regions",
        "commit",
        "edited",
        "features",
        "capacity",
        "image_name",
        "accepted",
        "notes",
    }
)
_DAMAGE = (ValueError, LookupError, OverflowError, RecursionError, zlib.error, msgspec.MsgspecError)


class _Head(Struct):
    format: str = ""
    version: int = 0
    sizer: str = ""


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


def is_of_this_version(path: Path) -> bool:
    """Whether this very release wrote the snapshot."""
    try:
        return msgspec.json.decode(read_bytes(path), type=_Head) == _Head(MARK, FORMAT, __version__)
    except (SizerError, *_DAMAGE):
        return False


def encode_snapshot(snapshot: Snapshot) -> bytes:
    fields = msgspec.structs.asdict(snapshot)
    del fields["ledger"], fields["lacks"]
    tables = msgspec.json.encode(
        {name: fields.pop(name) for name in fields.keys() - _PLAIN},
        enc_hook=array.tolist,
        order="sorted",
    )
    file = _File(
        format=MARK,
        version=FORMAT,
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
        if head.format != MARK:
            raise SizerError(
                f"{path} is JSON, but not a sizer snapshot",
                "Make one with `sizer snapshot ELF -o FILE`.",
            )
        if head.version > FORMAT:
            raise SizerError(
                f"{path} is a snapshot of format {head.version}, from a newer sizer; "
                f"sizer {__version__} reads up to format {FORMAT}",
                "Upgrade sizer, or take the snapshot again.",
            )
        file = msgspec.json.decode(data, type=_File)
        fields: dict[str, Any] = file.build | _unpack(file.tables, path)
        if head.version == 1:
            fields = format_1.migrate(fields)
        text = msgspec.json.encode(fields, enc_hook=array.tolist)
        snapshot = msgspec.json.decode(text, type=Snapshot, dec_hook=_read_column)
        validate(snapshot)
        if head.version <= 2:
            snapshot = format_2.migrate(snapshot, text)
    except _DAMAGE as error:
        raise SizerError(
            f"{path} is a damaged or cut-short snapshot: {error}", "Take the snapshot again."
        ) from None
    if snapshot.format == 1:  # also if a later release has saved it again
        snapshot = replace(snapshot, lacks=format_1.LACKS, naming=0)
    return settle(format_1.with_memory_facts(snapshot) if head.version == 1 else snapshot)


def _read_column(_: type, numbers: Any) -> Column:
    return column(array("q", numbers))  # unlike NumPy, this takes nothing but whole numbers


def _unpack(packed: bytes, path: str) -> dict[str, msgspec.Raw]:
    stream = zlib.decompressobj()
    tables = stream.decompress(packed, MAX_UNPACKED)
    if stream.unconsumed_tail:
        raise SizerError(
            f"{path} unpacks to more than {MAX_UNPACKED >> 20} MiB, which is the limit"
        )
    return msgspec.json.decode(tables, type=dict[str, msgspec.Raw])
