"""Read an ESP partition table, CSV or binary, and find the slot that an app must fit."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from sizer.files import MAX_TEXT, read_bytes, read_text
from sizer.model.errors import SizerError
from sizer.model.sizes import round_size
from sizer.model.text import nearest
from sizer.readers.partitions.csv_table import parse_csv
from sizer.readers.partitions.rules import (
    APP,
    EITHER,
    FLAGS,
    SECTOR,
    Partition,
    PartitionTable,
    TableDialect,
    TableRow,
    check_rows,
    check_table_offset,
)

DEFAULT_TABLE_OFFSET = 0x8000

_ENTRY = struct.Struct("<2sBBII16sI")
_ENTRY_MAGIC = b"\xaa\x50"
_CHECKSUM_MAGIC = b"\xeb\xeb"
_END = b"\xff" * _ENTRY.size
_BUILD_AGAIN = "Build the table again, or give the CSV file that it is made from."
_GIVE_TABLE = "Give the project's partitions.csv, or the partition-table.bin of its build."


def read_partitions(
    path: Path, table_offset: int | None = None, dialects: Sequence[TableDialect] = EITHER
) -> PartitionTable:
    """Read and check a table as the first of these programs that takes it does.

    `table_offset` is where the table itself is flashed (CONFIG_PARTITION_TABLE_OFFSET). Blank
    offsets in a CSV file are counted from there; a binary table does not need it.
    """
    if table_offset is not None and (table_offset <= 0 or table_offset % SECTOR):
        raise SizerError(
            f"{path} cannot be at {table_offset:#x}: a table starts on a 4 KiB sector after the "
            "bootloader",
            "Set table_offset to the project's CONFIG_PARTITION_TABLE_OFFSET, such as 0x8000.",
        )
    data = read_bytes(path, MAX_TEXT)
    if data.startswith((b"\x7fELF", b"\xe9")):
        raise SizerError(f"{path} is firmware, not a partition table", _GIVE_TABLE)
    is_built = data.startswith((_ENTRY_MAGIC, _END))
    errors = []
    # Either program may have made a binary table, whichever one flashes it.
    for dialect in EITHER if is_built else dialects:
        try:
            return _table(path, data if is_built else read_text(path), table_offset, dialect)
        except SizerError as error:
            errors.append(error)
    raise errors[0]


def _table(
    path: Path, contents: bytes | str, table_offset: int | None, dialect: TableDialect
) -> PartitionTable:
    if isinstance(contents, bytes):
        rows = list(_binary_rows(contents, path))
    else:
        table_offset = table_offset or DEFAULT_TABLE_OFFSET
        rows = parse_csv(contents, path, table_offset, dialect)
    if not rows:
        raise SizerError(f"{path} lists no partitions", _GIVE_TABLE)
    if table_offset is not None:
        check_table_offset(rows, table_offset)
    check_rows(rows, dialect)
    return PartitionTable(str(path), tuple(row.partition for row in rows))


def app_partition(
    table: PartitionTable, name: str | None = None, where: str = "in the budget file"
) -> Partition:
    """The app partition with this name or subtype; without one, the first of equal app slots.

    `where` ends the advice to set `partition`, as in "under [image.c6] in sizer.toml".
    """
    if name is not None and (named := _find(table, name)):
        if named.type != APP:
            raise SizerError(
                f'{table.path}: "{named.name}" is not an app partition',
                _advise(table, where),
            )
        return named
    slots = _slots(table)
    if not slots:
        raise SizerError(f"{table.path} has no app partition", _advise(table, where))
    if name is not None:
        near = nearest(name, [slot.name for slot in slots])
        raise SizerError(
            f'{table.path} has no partition "{name}"; its app partitions are {_listed(slots)}',
            _advise(table, where, near) if near else _advise(table, where),
        )
    if len({slot.size for slot in slots}) > 1:
        raise SizerError(
            f"{table.path} has app partitions of different sizes: {_listed(slots)}",
            _advise(table, where),
        )
    return slots[0]


def _slots(table: PartitionTable) -> list[Partition]:
    return [partition for partition in table.partitions if partition.is_app_slot]


def _find(table: PartitionTable, name: str) -> Partition | None:
    loose = name.strip().lower()
    for found in (
        [p for p in table.partitions if p.name == name],
        [p for p in table.partitions if p.name.lower() == loose],
        [p for p in table.partitions if p.type == APP and p.subtype_name == loose],
    ):
        if len(found) == 1:
            return found[0]
    return None


def _listed(slots: list[Partition]) -> str:
    return ", ".join(f"{slot.name} ({round_size(slot.size)})" for slot in slots)


def _advise(table: PartitionTable, where: str, name: str = "") -> str:
    slots = _slots(table)
    if not slots:
        return 'Add a row such as "factory, app, factory, , 1M", or give the table that is flashed.'
    # Small slots tend to hold a loader or a test app.
    name = name or max(slots, key=lambda slot: slot.size).name
    return f'Set partition = "{name}" {where}.'


def _binary_rows(data: bytes, path: Path) -> Iterator[TableRow]:
    table = data[:SECTOR]
    for start in range(0, len(table) - _ENTRY.size + 1, _ENTRY.size):
        entry = table[start : start + _ENTRY.size]
        place = f"{path}, row {start // _ENTRY.size + 1}"
        if entry == _END:
            return
        if entry.startswith(_CHECKSUM_MAGIC):
            if entry[16:] != hashlib.md5(table[:start], usedforsecurity=False).digest():
                raise SizerError(
                    f"{place}: the MD5 checksum does not match the rows above it", _BUILD_AGAIN
                )
            continue
        magic, kind, subtype, offset, size, label, bits = _ENTRY.unpack(entry)
        if magic != _ENTRY_MAGIC:
            raise SizerError(f"{place}: starts with {magic.hex(' ')}, not aa 50", _BUILD_AGAIN)
        name = label.partition(b"\0")[0].decode(errors="replace")
        flags = tuple(flag for bit, flag in enumerate(FLAGS) if bits >> bit & 1)
        yield TableRow(place, Partition(name, kind, subtype, offset, size, flags))
    raise SizerError(f"{path} is cut short: the table has no end marker", _BUILD_AGAIN)
