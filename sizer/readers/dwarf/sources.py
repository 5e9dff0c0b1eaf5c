"""Say which source each function, inlined call and variable comes from."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from sizer.model.arrays import Flags, Ints, Ranges, among, first_from, ints
from sizer.model.names import STANDARD_CRATES
from sizer.model.source import NO_FILE, SourceFile
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.entries import UNIT_TAGS, Entries, follow, read_entries
from sizer.readers.dwarf.files import Files
from sizer.readers.dwarf.lines import LineRanges, read_lines
from sizer.readers.dwarf.ranges import code_ranges, variable_addresses
from sizer.readers.dwarf.sections import (
    DAMAGED,
    MAX_TEXT,
    DebugSections,
    DwarfError,
    damage_reported,
)
from sizer.readers.dwarf.walk import walk
from sizer.readers.names import module_path

_UNIT_RELATIVE_FORMS = (
    dw.DW_FORM_ref1,
    dw.DW_FORM_ref2,
    dw.DW_FORM_ref4,
    dw.DW_FORM_ref8,
    dw.DW_FORM_ref_udata,
)
_MAX_SCOPES = 64
_NO_FILE_NUMBER = 0xFFFFF


class Source(NamedTuple):
    """Where a function or variable is defined."""

    rust: bool
    module: str  # only for Rust
    path: str  # whole for C; for Rust, as the compiler was given it
    unit: str = ""  # except for Rust: the whole path of the file that was compiled


class Calls(Struct, frozen=True):
    """Inlined calls, outer before inner.

    Of those into core, alloc and std only the outermost are listed: their code owns no bytes, and
    counts as the line that calls them.
    """

    entry: Ints  # its own
    declared: Ints  # the entry that declares the function
    source: Ints  # an index into `Sources.sources`
    is_standard: Flags
    parent: Ints  # the listed call that holds this one, or -1
    file: Ints  # where the call is written: an index into `Files.rows`
    line: Ints


class Sources(Struct, frozen=True, kw_only=True):
    """Address ranges, outer before inner, and variables. `source` indexes `sources`."""

    sources: list[Source]
    start: Ints
    end: Ints
    source: Ints
    call: Ints  # for a range of inlined code, an index into `calls`; otherwise -1
    function: Ints  # the first range of the function that holds this one; -1 for a unit's range
    variable: Ints
    variable_source: Ints
    variable_file: Ints  # where it is defined: an index into `Files.rows`
    variable_line: Ints
    calls: Calls
    lines: LineRanges
    files: Files
    entries: Entries
    skipped: list[str]  # for each unit that is missing in whole or in part, the reason

    def symbols(self, declared: Ints) -> list[str]:
        """The symbols that these functions would have if they were not inlined."""
        with damage_reported():
            return [
                mangled if 0 < len(mangled) < MAX_TEXT else self.entries.text(entry, dw.DW_AT_name)
                for entry, mangled in zip(
                    declared, self.entries.texts(declared, dw.DW_AT_linkage_name), strict=True
                )
            ]

    def async_bodies(self) -> list[str]:
        """The symbols of Rust's async functions and blocks, which look like those of closures."""
        entries, names = self.entries, self.entries.columns[dw.DW_AT_name]
        is_rust = entries.in_language(dw.DW_LANG_Rust)
        rows = np.flatnonzero((entries.tag == dw.DW_TAG_subprogram) & is_rust & (names.form != 0))
        # Reading every name would be slow, so those in the string table are first sifted in bulk.
        places = ints(
            found.start() for found in re.finditer(rb"\{async_", entries.sections.strings)
        )
        rows = rows[(names.form[rows] != dw.DW_FORM_strp) | among(names.value[rows], places)]
        with damage_reported():
            is_async = [name.startswith("{async_") for name in entries.texts(rows, dw.DW_AT_name)]
        return self.symbols(rows[np.array(is_async, bool)])


def find_sources(sections: DebugSections) -> Sources | None:
    walked = walk(sections)
    if not walked.units:
        if walked.skipped:
            raise DwarfError(walked.skipped[0])
        return None
    entries = read_entries(sections, walked)
    files = Files(entries)
    tag, own = entries.tag, np.arange(len(entries.tag))
    columns = entries.columns
    is_inlined = tag == dw.DW_TAG_inlined_subroutine
    has_code = (columns[dw.DW_AT_high_pc].form != 0) | (columns[dw.DW_AT_ranges].form != 0)
    # Assembly has no functions of its own in DWARF, only the unit's ranges.
    assembly = np.isin(tag, UNIT_TAGS) & entries.in_language(dw.DW_LANG_Mips_Assembler)
    has_code &= assembly | is_inlined | (tag == dw.DW_TAG_subprogram)
    variables, addresses = variable_addresses(entries, np.flatnonzero(tag == dw.DW_TAG_variable))

    source = np.zeros(len(tag), np.int64)
    located = np.concatenate([np.flatnonzero(has_code), variables])
    origin = origins(entries)
    declared = follow(origin)
    # A definition repeats of its declaration's place only what differs.
    in_file, in_line = (
        follow(np.where(columns[attribute].form != 0, own, origin))
        for attribute in (dw.DW_AT_decl_file, dw.DW_AT_decl_line)
    )
    sources, source[located] = _sources_of(entries, files, declared[located], in_file[located])
    variable_file = files.numbers(
        entries.unit[in_file[variables]], columns[dw.DW_AT_decl_file].value[in_file[variables]]
    )
    never_owns = [s.rust and s.module.partition("::")[0] in {*STANDARD_CRATES, ""} for s in sources]
    is_standard = np.array([*never_owns, False], bool)[source]
    is_call = has_code & is_inlined & ~(is_standard & is_standard[entries.parent])

    entry, start, end = code_ranges(entries, np.flatnonzero(is_call | (has_code & ~is_inlined)))
    holder = follow(np.where(is_inlined, entries.parent, own))[entry]
    function = np.searchsorted(entry, holder)
    held = (entry[function] == holder) & (tag[holder] == dw.DW_TAG_subprogram)
    keep = held | assembly[entry]
    renumbered = np.where(held, np.cumsum(keep)[function] - 1, -1)

    rows = np.flatnonzero(is_call)
    call = np.where(is_call, np.cumsum(is_call) - 1, -1)
    listed_above = follow(np.where(is_inlined & ~is_call, entries.parent, own))[entries.parent]
    calls = Calls(
        entry=rows,
        declared=declared[rows],
        source=source[rows],
        is_standard=is_standard[rows],
        parent=call[listed_above[rows]],
        file=files.numbers(entries.unit[rows], columns[dw.DW_AT_call_file].value[rows]),
        line=columns[dw.DW_AT_call_line].value[rows],
    )
    lines = read_lines(entries, files)
    is_own = ~is_inlined[entry] & held
    source[entry[is_own]] = _without_prototypes(
        sources, source[entry[is_own]], Ranges(start[is_own], end[is_own]), lines, files
    )
    return Sources(
        sources=sources,
        start=start[keep],
        end=end[keep],
        source=source[entry[keep]],
        call=call[entry[keep]],
        function=renumbered[keep],
        variable=addresses,
        variable_source=source[variables],
        variable_file=variable_file,
        variable_line=np.maximum(columns[dw.DW_AT_decl_line].value[in_line[variables]], 0),
        calls=calls,
        lines=lines,
        files=files,
        entries=entries,
        skipped=walked.skipped + [DAMAGED] * len(files.damaged),
    )


def _without_prototypes(
    sources: list[Source], source: Ints, code: Ranges, lines: LineRanges, files: Files
) -> Ints:
    """The functions' sources, but the compiled file where a header has none of their lines.

    GCC gives a function the place of its prototype, if that is in a system header. What is not yet
    among `sources` is appended.
    """
    in_header = np.array([bool(each.unit) and each.path != each.unit for each in sources], bool)
    rows = np.flatnonzero(in_header[source])
    if not len(rows):
        return source
    order = np.argsort(lines.start, kind="stable")
    first, last = (np.searchsorted(lines.start[order], at[rows]) for at in (code.start, code.end))
    paths, file = [each.whole for each in files.rows], lines.file[order]
    numbers = {each: number for number, each in enumerate(sources)}
    for row, begin, end in zip(rows.tolist(), first.tolist(), last.tolist(), strict=True):
        declared = sources[source[row]]
        found = {paths[number] for number in file[begin:end].tolist()}
        if declared.unit in found and declared.path not in found:
            source[row] = numbers.setdefault(declared._replace(path=declared.unit), len(numbers))
    sources += list(numbers)[len(sources) :]
    return source


def origins(entries: Entries) -> Ints:
    """For each entry, its abstract origin or its specification, or else the entry itself."""
    column = entries.columns[dw.DW_AT_abstract_origin]
    unit_start = np.array([unit.start for unit in entries.units])[entries.unit]
    relative = np.isin(column.form, _UNIT_RELATIVE_FORMS)
    wanted = column.value + np.where(relative, unit_start, 0)
    found = np.minimum(first_from(entries.offset, wanted), len(wanted) - 1)
    linked = (relative | (column.form == dw.DW_FORM_ref_addr)) & (entries.offset[found] == wanted)
    return np.where(linked, found, np.arange(len(wanted)))


def _sources_of(
    entries: Entries, files: Files, declared: Ints, defined: Ints
) -> tuple[list[Source], Ints]:
    """`declared` are the entries that give the scope, and `defined` those that give the file."""
    tag, parent = entries.tag, entries.parent
    is_scope = (tag == dw.DW_TAG_namespace) | (parent == np.arange(len(tag)))
    scope = follow(np.where(is_scope, np.arange(len(tag)), parent))
    rust = entries.in_language(dw.DW_LANG_Rust)

    def names(namespace: int) -> tuple[str, ...]:
        found: list[str] = []
        while is_namespace[namespace] and len(found) < _MAX_SCOPES:
            found.append(name_of(namespace))
            namespace = outer_scope[namespace]
        return tuple(reversed(found))

    is_namespace, outer_scope = (tag == dw.DW_TAG_namespace).data, scope[parent].data
    name_of = cache(lambda entry: entries.text(entry, dw.DW_AT_name))
    module_of = cache(lambda parts: module_path(list(parts)))

    def describe(namespace: int, file: int, entry: int) -> Source:
        unit = int(entries.unit[namespace])
        if not rust[namespace]:
            folder, name = (entries.unit_text(unit, a) for a in (dw.DW_AT_comp_dir, dw.DW_AT_name))
            # With link-time optimisation, a unit holds code that the compiler made up.
            compiled = "" if name.startswith("<") else SourceFile.compiled_in(folder, name).whole
            source = files.file(unit, file) if file != _NO_FILE_NUMBER else NO_FILE
            return Source(False, "", source.whole if source.path else compiled, compiled)
        parts = names(namespace)
        module = module_of(parts)
        # A closure's scope is named after its function.
        if len(parts) > 1 and module != module_of(parts[:-1]) and name_of(entry).startswith("{"):
            module = module_of(parts[:-1])
        return Source(True, module, files.file(unit, file).path)

    where = np.where(rust[declared], scope[declared], entries.unit_entry[entries.unit[defined]])
    column = entries.columns[dw.DW_AT_decl_file]
    placed = np.where(rust[declared], declared, defined)
    file = np.where(column.form[placed] != 0, column.value[placed] & 0xFFFFF, _NO_FILE_NUMBER)
    keys, first, inverse = np.unique(where << 20 | file, return_index=True, return_inverse=True)
    numbers: dict[Source, int] = {}
    described = [
        numbers.setdefault(describe(key >> 20, key & 0xFFFFF, entry), len(numbers))
        for key, entry in zip(keys.tolist(), declared[first].tolist(), strict=True)
    ]
    return list(numbers), np.array(described, np.int64)[inverse]
