"""The headers of line programs, and the source files that they list."""

import posixpath
from functools import cache
from typing import NamedTuple

import numpy as np

from sizer.model.arrays import Ints, firsts, ints
from sizer.model.elf import read_uleb
from sizer.model.source import NO_FILE, SourceFile
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.abbreviations import LEB, Widths
from sizer.readers.dwarf.entries import Entries
from sizer.readers.dwarf.sections import DAMAGE, DwarfError, text_at
from sizer.readers.dwarf.walk import initial_length, skip

_FILE_BITS = 20
_MAX_FILES = 20_000


class LineHeader(NamedTuple):
    start: int  # of the program's opcodes
    end: int
    minimum_instruction_length: int
    line_base: int
    line_range: int
    operand_counts: bytes  # of each standard opcode, from 1 on
    paths: list[tuple[str, str]]  # a folder and a name by file number; the unit's own folder is ""


class Files:
    """Numbers the source files of all units in one list."""

    def __init__(self, entries: Entries) -> None:
        self.rows = [NO_FILE]
        self.damaged: set[int] = set()  # the units whose line program cannot be read
        self._entries = entries
        self._numbers = {NO_FILE: 0}
        self._headers: dict[int, LineHeader | None] = {}
        self._folder_of = cache(lambda unit: entries.unit_text(unit, dw.DW_AT_comp_dir))
        self._compiled_in = cache(_source_file)

    def header(self, unit: int) -> LineHeader | None:
        if unit not in self._headers:
            try:
                self._headers[unit] = _read_header(self._entries, unit)
            except (DwarfError, *DAMAGE):
                self._headers[unit] = None
                self.damaged.add(unit)
        return self._headers[unit]

    def file(self, unit: int, number: int) -> SourceFile:
        """The file that a unit knows by this number."""
        header = self.header(unit)
        if header is None or number >= len(header.paths):
            return NO_FILE
        return self._compiled_in(self._folder_of(unit), *header.paths[number])

    def numbers(self, unit: Ints, number: Ints) -> Ints:
        """For pairs of a unit and its own file number, the indexes into `rows`."""
        mask = (1 << _FILE_BITS) - 1
        pairs = unit << _FILE_BITS | number & mask
        is_new = firsts(pairs)  # most rows repeat the one before
        keys, inverse = np.unique(pairs[is_new], return_inverse=True)
        files = (self.file(key >> _FILE_BITS, key & mask) for key in keys.tolist())
        found = ints(self._numbers.setdefault(file, len(self._numbers)) for file in files)
        self.rows = list(self._numbers)
        return np.repeat(found[inverse], np.diff(np.flatnonzero(is_new), append=len(pairs)))


def _source_file(compiled_in: str, folder: str, name: str) -> SourceFile:
    return SourceFile.compiled_in(compiled_in, posixpath.join(folder, name))


def _read_header(entries: Entries, unit: int) -> LineHeader | None:
    sections, data = entries.sections, entries.sections.line
    start = entries.of_unit(unit, dw.DW_AT_stmt_list)
    if start is None or not data:
        return None
    at, end, offset_width = initial_length(sections, data, start)
    version = sections.number(data, at, 2)
    at += 4 if version >= 5 else 2
    opcodes = at + offset_width + sections.number(data, at, offset_width)
    at += offset_width
    minimum_instruction_length = data[at]
    at += 3 if version >= 4 else 2
    line_base, line_range, opcode_base = data[at : at + 3]
    operand_counts = data[at + 3 : at + 2 + opcode_base]
    at += 2 + opcode_base
    if version >= 5:
        widths = entries.units[unit].widths._replace(offset=offset_width)
        folder_rows, at = _described(entries, unit, at, widths)
        files, _ = _described(entries, unit, at, widths)
        folders = ["", *(path for path, _ in folder_rows[1:])]
    else:
        folders, files = _listed(data, at)
    return LineHeader(
        start=opcodes,
        end=end,
        minimum_instruction_length=minimum_instruction_length,
        line_base=line_base - 256 if line_base >= 128 else line_base,
        line_range=line_range,
        operand_counts=operand_counts,
        paths=[(folders[folder], name) for name, folder in files],
    )


def _listed(data: bytes, at: int) -> tuple[list[str], list[tuple[str, int]]]:
    folders, files = [""], [("", 0)]
    while data[at] and len(folders) < _MAX_FILES:
        folders.append(text_at(data, at))
        at = data.index(0, at) + 1
    at += 1
    while data[at] and len(files) < _MAX_FILES:
        folder, after = read_uleb(data, data.index(0, at) + 1)
        files.append((text_at(data, at), folder))
        at = read_uleb(data, read_uleb(data, after)[1])[1]
    return folders, files


def _described(
    entries: Entries, unit: int, at: int, widths: Widths
) -> tuple[list[tuple[str, int]], int]:
    """DWARF 5 gives the columns of a table, then its rows. Keep the path and the folder."""
    sections, data = entries.sections, entries.sections.line
    columns = []
    at += 1
    for _ in range(data[at - 1]):
        content, at = read_uleb(data, at)
        form, at = read_uleb(data, at)
        columns.append((content, form, widths.of(form)))
    count, at = read_uleb(data, at)
    if count > _MAX_FILES or len(columns) > 16:
        raise ValueError(count)
    rows = []
    for _ in range(count):
        path, folder = "", 0
        for content, form, width in columns:
            value = (
                read_uleb(data, at)[0] if width == LEB else sections.number(data, at, max(width, 0))
            )
            if content == dw.DW_LNCT_path:
                inline = form == dw.DW_FORM_string
                path = text_at(data, at) if inline else entries.string(unit, form, value)
            elif content == dw.DW_LNCT_directory_index:
                folder = value
            at = at + width if width >= 0 else skip(sections, data, at, width)
        rows.append((path, folder))
    return rows, at
