"""The CSV form of a partition table, as typed or as a spreadsheet saves it."""

import csv
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from sizer.model.errors import SizerError
from sizer.model.sizes import align_up
from sizer.model.text import nearest
from sizer.readers.partitions.rules import (
    APP,
    BOOTLOADER,
    DATA,
    FLAGS,
    MAX_ROWS,
    SECTOR,
    SUBTYPES,
    TABLE,
    TYPES,
    Partition,
    TableDialect,
    TableRow,
    check_follows,
    is_primary,
)

MAX_LINES = 10_000
MAX_LINE = 4096

_COLUMNS = ("name", "type", "subtype", "offset", "size", "flags")
_LAYOUT = "Name, Type, SubType, Offset, Size, Flags"
_UNITS = {"k": 1 << 10, "m": 1 << 20}
_EXTRA_SUBTYPE = 0xFE
_NUMBER_FIX = "Write a whole number such as 0x10000, 65536, 64K or 1M."


@dataclass(frozen=True)
class _CsvLine:
    place: str
    cells: list[str]
    dialect: TableDialect

    def cell(self, column: str) -> str:
        index = _COLUMNS.index(column)
        return self.cells[index] if index < len(self.cells) else ""

    def value(self, column: str) -> str:
        """ESP-IDF fills in environment variables. Messages quote the cell, never their values."""
        cell = self.cell(column)
        return (os.path.expandvars(cell) if self.dialect.extended else cell).strip().lower()

    def number(self, column: str) -> int | None:
        text = self.value(column)
        if not self.dialect.extended:
            if text.startswith(("0x", "-")) and text.endswith(tuple(_UNITS)):
                return None
            text = re.sub(r"^0+(?=\d)", "", text)
        number = _integer(text)
        return None if number is not None and number < 0 and not self.dialect.extended else number

    def error(self, problem: str, fix: str) -> SizerError:
        return SizerError(f"{self.place}: {problem}", fix)

    @property
    def labels(self) -> list[str]:
        return [re.sub(r"[\W_]", "", cell).lower() for cell in self.cells[: 2 * len(_COLUMNS)]]

    @property
    def is_header(self) -> bool:
        return {"type", "size"} <= set(self.labels)

    @property
    def is_comment(self) -> bool:
        return next(filter(None, self.cells)).startswith("#")


def parse_csv(text: str, path: Path, table_offset: int, dialect: TableDialect) -> list[TableRow]:
    lines = _partition_lines(_split(text, path, dialect))
    if len(lines) > MAX_ROWS:
        raise lines[MAX_ROWS].error(
            f"a table holds at most {MAX_ROWS} partitions", "Check that this is the right file."
        )
    rows: list[TableRow] = []
    for line in lines:
        rows.append(_row(line, rows, table_offset))
    return rows


def _split(text: str, path: Path, dialect: TableDialect) -> list[_CsvLine]:
    """The cells of each line that has any."""
    lines = text.splitlines()
    if "\0" in text:
        raise SizerError(
            f"{path} is not a partition table: it has zero bytes, but no binary table's magic",
            "Give a CSV file saved as UTF-8, or the partition-table.bin of the build.",
        )
    if len(lines) > MAX_LINES or any(len(line) > MAX_LINE for line in lines):
        raise SizerError(
            f"{path} is not a partition table: it has too many lines, or too long a line",
            f"Give a CSV file with the columns {_LAYOUT}.",
        )
    rows = [line for line in lines if not line.lstrip(' \t"').startswith("#")]
    separator = max(",;\t|", key=lambda mark: sum(row.count(mark) >= 4 for row in rows))
    found = []
    for number, line in enumerate(lines, 1):
        # Line by line, so that a quote in a comment cannot swallow the rows below it.
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        cells = [cell.strip().strip('"').strip() for cell in cells]
        if any(cells) and not line.lower().startswith("sep="):
            found.append(_CsvLine(f"{path}, line {number}", cells, dialect))
    return found


def _partition_lines(lines: list[_CsvLine]) -> list[_CsvLine]:
    """Leave out comments, the header, and a title above the header."""
    header = next((index for index, line in enumerate(lines) if line.is_header), 0)
    kept = []
    for index, line in enumerate(lines):
        if line.is_comment or (index < header and _is_title(line)):
            continue
        if not line.is_header:
            kept.append(line)
        elif tuple(line.labels[1:5]) != _COLUMNS[1:5]:
            raise line.error(
                "the columns are not the ones that ESP-IDF reads",
                f"Start in the first column and use this order: {_LAYOUT}.",
            )
    return kept


def _is_title(line: _CsvLine) -> bool:
    return not any(line.cells[2:])


def _row(line: _CsvLine, earlier: list[TableRow], table_offset: int) -> TableRow:
    partition = _unplaced(line)
    if not line.dialect.extended:
        return _plain_row(line, partition, earlier, table_offset)
    if partition.type == TABLE and is_primary(partition):
        return TableRow(line.place, replace(partition, offset=table_offset, size=SECTOR))
    if is_primary(partition):
        # It starts at 0, 0x1000 or 0x2000, depending on the chip.
        return TableRow(line.place, replace(partition, size=table_offset), exact=False)
    earlier = [row for row in earlier if not is_primary(row.partition)]
    offset = _offset(line, partition)
    exact = offset is not None or not earlier or earlier[-1].exact
    if offset is None:
        free = earlier[-1].partition.end if earlier else table_offset + SECTOR
        offset = align_up(free, partition.alignment)
    sizes = {BOOTLOADER: table_offset, TABLE: SECTOR}
    size = sizes.get(partition.type) or _size(line, offset, exact)
    exact = exact and partition.type != BOOTLOADER
    row = TableRow(line.place, replace(partition, offset=offset, size=size), exact)
    if line.dialect.in_order and (before := [other.partition for other in earlier if other.exact]):
        check_follows(row, before[-1])
    return row


def _plain_row(
    line: _CsvLine, partition: Partition, earlier: list[TableRow], table_offset: int
) -> TableRow:
    """espflash aligns a blank offset only to a word, unless it is an app's."""
    offset = _offset(line, partition)
    if offset is None:
        free = earlier[-1].partition.end if earlier else table_offset + SECTOR
        offset = align_up(free, partition.alignment if partition.type == APP else 4)
    return TableRow(line.place, replace(partition, offset=offset, size=_size(line, offset, True)))


def _unplaced(line: _CsvLine) -> Partition:
    if not line.cell("type"):
        raise line.error(
            f'"{line.cell("name")[:60]}" has no type, so it is not a partition',
            f"Write rows as {_LAYOUT}, and start titles and comments with #.",
        )
    extended = line.dialect.extended
    kind = _code(line, "type", {n: code for n, code in TYPES.items() if extended or code <= DATA})
    if line.value("subtype") or (kind != APP and not extended):
        subtype = _subtype(line, kind)
    elif kind == APP:
        raise line.error("an app partition needs a subtype", 'Write "factory" or "ota_0".')
    else:
        subtype = SUBTYPES[DATA]["undefined"]
    return Partition(line.cell("name"), kind, subtype, 0, 0, _flags(line))


def _subtype(line: _CsvLine, kind: int) -> int:
    text, names = line.value("subtype"), SUBTYPES.get(kind, {})
    if line.dialect.extended:
        # A component can add subtypes with EXTRA_PARTITION_SUBTYPES. Their numbers do not matter.
        is_extra = kind not in (APP, BOOTLOADER, TABLE) and text.isidentifier()
        return names.get(text, _EXTRA_SUBTYPE) if is_extra else _code(line, "subtype", names)
    is_custom = kind not in (APP, DATA)
    names = SUBTYPES[APP] | SUBTYPES[DATA] if is_custom else names
    names = {name: code for name, code in names.items() if not name.startswith("tee_")}
    code = _code(line, "subtype", names)
    if not is_custom and code not in names.values():
        raise _bad_cell(line, "subtype", "Use a named one, or a type of your own such as 0x40.")
    return code


def _code(line: _CsvLine, column: str, names: Mapping[str, int]) -> int:
    text = line.value(column)
    code = names.get(text, line.number(column))
    if code is None or not 0 <= code <= 0xFF:
        near = nearest(text, names)
        choices = [near] if near else list(names)
        fix = ", ".join(choices) + " or " if choices else ""
        raise _bad_cell(line, column, f"Write {fix}a number up to 0xff.")
    return code


def _flags(line: _CsvLine) -> tuple[str, ...]:
    flags = {flag.strip() for flag in line.value("flags").split(":")}
    if not flags <= {*FLAGS, ""}:
        raise _bad_cell(line, "flags", "Write encrypted, readonly, encrypted:readonly or nothing.")
    return tuple(flag for flag in FLAGS if flag in flags)


def _offset(line: _CsvLine, partition: Partition) -> int | None:
    text = line.value("offset")
    is_recovery = partition.type == BOOTLOADER and partition.subtype_name == "recovery"
    if not text or (is_recovery and line.dialect.extended):
        return None
    offset = line.number("offset")
    if offset is None or offset < 0:
        raise _bad_cell(line, "offset", _NUMBER_FIX)
    return offset


def _size(line: _CsvLine, offset: int, offset_is_exact: bool) -> int:
    if not line.value("size"):
        raise line.error(f'"{line.cell("name")}" has no size', f"Write rows as {_LAYOUT}.")
    size = line.number("size")
    if size is None:
        raise _bad_cell(line, "size", _NUMBER_FIX)
    if size >= 0:
        return size
    meaning = f'the size "{line.cell("size")}" means "up to the address {-size:#x}"'
    if not offset_is_exact:
        raise line.error(
            f"{meaning}, but the start depends on the size of the bootloader row above",
            "Write the offset, or give the partition-table.bin of the build.",
        )
    if -size < offset:
        raise line.error(f"{meaning}, but the partition starts at {offset:#x}", _NUMBER_FIX)
    return -size - offset


def _integer(text: str) -> int | None:
    unit = _UNITS.get(text[-1:], 1)
    try:
        number = int(text[:-1] if unit > 1 else text, 0) * unit
    except ValueError:
        return None
    return number if abs(number) <= 1 << 32 else None


def _bad_cell(line: _CsvLine, column: str, fix: str) -> SizerError:
    if "$" in line.value(column) and line.dialect.extended:
        fix = "Set that environment variable, or give the partition-table.bin of the build."
    reader = "" if line.dialect.extended else f" for {line.dialect.name}"
    cell = line.cell(column)[:60]
    return line.error(f'"{cell}" is not valid in the {column} column{reader}', fix)
