"""Say which source each function, inlined call and variable comes from."""

import posixpath
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from sizer.model.names import STANDARD_CRATES
from sizer.readers.dwarf import entries as dw
from sizer.readers.dwarf.abbreviations import FORM_REF_ADDR
from sizer.readers.dwarf.entries import Entries, follow, read_entries
from sizer.readers.dwarf.files import file_table
from sizer.readers.dwarf.ranges import code_ranges, variable_addresses
from sizer.readers.dwarf.sections import MAX_TEXT, DebugSections, damage_reported
from sizer.readers.dwarf.walk import Ints, walk
from sizer.readers.rust_paths import module_path

_RUST, _ASSEMBLY = 0x1C, 0x8001
_UNIT_RELATIVE_FORMS = (0x11, 0x12, 0x13, 0x14, 0x15)
_MAX_SCOPES = 64


class Source(NamedTuple):
    """For Rust, a module and the file of the item. For other languages, the compiled file."""

    rust: bool
    module: str
    path: str


@dataclass(frozen=True)
class Sources:
    """Address ranges, outer before inner, and variables. `source` indexes `sources`.

    Inlined calls into core, alloc and std are left out: they never own bytes.
    """

    sources: list[Source]
    start: Ints
    end: Ints
    source: Ints
    frame: Ints  # for an inlined call, the entry that declares its function; otherwise 0
    function: Ints  # the first range of the function that holds this one; -1 for a unit's range
    variable: Ints
    variable_source: Ints
    entries: Entries

    def symbols(self, frames: Ints) -> list[str]:
        """The symbols that these functions would have if they were not inlined."""
        with damage_reported():
            return [
                mangled if 0 < len(mangled) < MAX_TEXT else self.entries.text(entry, dw.NAME)
                for entry, mangled in zip(
                    frames, self.entries.texts(frames, dw.SYMBOL), strict=True
                )
            ]


def find_sources(sections: DebugSections) -> Sources | None:
    walked = walk(sections)
    if not walked.units:
        return None
    entries = read_entries(sections, walked)
    tag, own = entries.tag, np.arange(len(entries.tag))
    columns = entries.columns
    has_code = (columns[dw.HIGH].form != 0) | (columns[dw.RANGES].form != 0)
    # Assembly has no functions of its own in DWARF, only the unit's ranges.
    assembly = np.isin(tag, dw.UNIT_TAGS) & (columns[dw.LANGUAGE].value == _ASSEMBLY)
    code = np.flatnonzero(has_code & (assembly | np.isin(tag, (dw.SUBPROGRAM, dw.INLINED))))
    variables, addresses = variable_addresses(entries, np.flatnonzero(tag == dw.VARIABLE))

    source = np.zeros(len(tag), np.int64)
    located = np.concatenate([code, variables])
    declared = _declarations(entries)
    sources, source[located] = _sources_of(entries, declared[located])
    never_owns = [s.rust and s.module.partition("::")[0] in {*STANDARD_CRATES, ""} for s in sources]
    code = code[(tag[code] != dw.INLINED) | ~np.array(never_owns, bool)[source[code]]]

    entry, start, end = code_ranges(entries, code)
    holder = follow(np.where(tag == dw.INLINED, entries.parent, own))[entry]
    function = np.searchsorted(entry, holder)
    held = (entry[function] == holder) & (tag[holder] == dw.SUBPROGRAM)
    keep = held | assembly[entry]
    renumbered = np.where(held, np.cumsum(keep)[function] - 1, -1)
    frame = np.where(tag == dw.INLINED, declared, 0)
    return Sources(
        sources, start[keep], end[keep], source[entry[keep]], frame[entry[keep]],
        renumbered[keep], addresses, source[variables], entries,
    )  # fmt: skip


def _declarations(entries: Entries) -> Ints:
    """For each entry, the one that declares it: at the end of its origins and specifications."""
    column = entries.columns[dw.ORIGIN]
    unit_start = np.array([unit.start for unit in entries.units])[entries.unit]
    relative = np.isin(column.form, _UNIT_RELATIVE_FORMS)
    wanted = column.value + np.where(relative, unit_start, 0)
    found = np.minimum(np.searchsorted(entries.offset, wanted), len(wanted) - 1)
    linked = (relative | (column.form == FORM_REF_ADDR)) & (entries.offset[found] == wanted)
    return follow(np.where(linked, found, np.arange(len(wanted))))


def _sources_of(entries: Entries, declared: Ints) -> tuple[list[Source], Ints]:
    tag, parent = entries.tag, entries.parent
    is_scope = (tag == dw.NAMESPACE) | (parent == np.arange(len(tag)))
    scope = follow(np.where(is_scope, np.arange(len(tag)), parent))
    rust = (entries.columns[dw.LANGUAGE].value[entries.unit_entry] == _RUST)[entries.unit]

    @cache
    def files(unit: int) -> list[str]:
        return file_table(entries, unit)

    @cache
    def names(namespace: int) -> tuple[str, ...]:
        found: list[str] = []
        while tag[namespace] == dw.NAMESPACE and len(found) < _MAX_SCOPES:
            found.append(entries.text(namespace, dw.NAME))
            namespace = int(scope[parent[namespace]])
        return tuple(reversed(found))

    def describe(namespace: int, file: int, entry: int) -> Source:
        unit = int(entries.unit[namespace])
        if not rust[namespace]:
            folder, name = (entries.text(namespace, a) for a in (dw.FOLDER, dw.NAME))
            # With link-time optimisation, a unit holds code that the compiler made up.
            return Source(False, "", "" if name.startswith("<") else _join(folder, name))
        parts = list(names(namespace))
        if len(parts) > 1 and entries.text(entry, dw.NAME).startswith("{"):
            parts.pop()  # a closure's scope is named after its function
        paths = files(unit)
        return Source(True, module_path(parts), _join("", paths[file]) if file < len(paths) else "")

    where = np.where(rust[declared], scope[declared], entries.unit_entry[entries.unit[declared]])
    file = np.where(rust[declared], entries.columns[dw.FILE].value[declared] & 0xFFFFF, 0)
    keys, first, inverse = np.unique(where << 20 | file, return_index=True, return_inverse=True)
    numbers: dict[Source, int] = {}
    described = [
        numbers.setdefault(describe(key >> 20, key & 0xFFFFF, entry), len(numbers))
        for key, entry in zip(keys.tolist(), declared[first].tolist(), strict=True)
    ]
    return list(numbers), np.array(described, np.int64)[inverse]


def _join(folder: str, name: str) -> str:
    name = name.replace("\\", "/")
    if name[1:2] != ":":  # not a Windows drive
        name = posixpath.join(folder.replace("\\", "/"), name)
    return posixpath.normpath(name) if name else ""
