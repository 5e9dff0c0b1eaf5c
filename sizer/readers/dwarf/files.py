"""The file table at the head of a unit's line program."""

import posixpath

from sizer.readers.dwarf.abbreviations import LEB, Widths
from sizer.readers.dwarf.entries import FORM_STRING, LINES, Entries
from sizer.readers.dwarf.sections import text_at
from sizer.readers.dwarf.walk import initial_length, skip
from sizer.readers.leb128 import read_uleb

_PATH, _FOLDER_INDEX = 1, 2
_MAX_FILES = 20_000


def file_table(entries: Entries, unit: int) -> list[str]:
    """Paths by DW_AT_decl_file number. Those in the unit's own folder stay relative."""
    sections, data = entries.sections, entries.sections.line
    start = entries.of_unit(unit, LINES)
    if start is None or not data:
        return []
    at, _, offset_width = initial_length(sections, data, start)
    version = sections.number(data, at, 2)
    at += 2 + (2 if version >= 5 else 0) + offset_width + (5 if version >= 4 else 4)
    at += data[at]  # past the standard opcodes' lengths
    if version >= 5:
        widths = entries.units[unit].widths._replace(offset=offset_width)
        folder_rows, at = _described(entries, unit, at, widths)
        files, _ = _described(entries, unit, at, widths)
        folders = ["", *(path for path, _ in folder_rows[1:])]
    else:
        folders, files = _listed(data, at)
    return [posixpath.join(folders[folder], name) for name, folder in files]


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
            if content == _PATH:
                inline = form == FORM_STRING
                path = text_at(data, at) if inline else entries.string(unit, form, value)
            elif content == _FOLDER_INDEX:
                folder = value
            at = at + width if width >= 0 else skip(sections, data, at, width)
        rows.append((path, folder))
    return rows, at
