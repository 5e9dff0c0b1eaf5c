"""Claims from DWARF: code and variables belong to the crate or library that declares them."""

import re
from collections import defaultdict
from pathlib import PurePosixPath
from posixpath import dirname
from typing import NamedTuple

import numpy as np

from sizer.measure.layout.extents import Extents
from sizer.measure.layout.items import ItemTable
from sizer.measure.owners.claims import NOBODY, Claims, Owner, Owners
from sizer.measure.owners.libraries import (
    file_names,
    in_sdk,
    is_system_header,
    library_of_file,
    library_of_header,
    short_rust_file,
    vendored_library,
)
from sizer.model.arrays import Flags, Ints, among, flag_at, ints
from sizer.model.contents import Contents
from sizer.model.names import PART, crate_spelling
from sizer.model.snapshot import SHARED, Evidence, Kind
from sizer.readers.dwarf import Source, Sources

_MAIN_COMPONENT = re.compile(r"/(?:components/main|COMPONENT_MAIN_DIR)/")
_MAIN_FUNCTIONS = ("main", "app_main")


class DwarfClaims(NamedTuple):
    declared: Claims
    compiled: Claims  # C and C++ by the file that was compiled, whichever header declares it
    crates: list[str]  # of each of `Sources.sources`


def live_ranges(contents: Contents, extents: Extents, sources: Sources) -> Flags:
    """Which ranges of `sources` are code that the linker kept."""
    start = contents.position(sources.start)
    end = start + np.minimum(sources.end - sources.start, len(contents.data))
    # The linker leaves discarded functions at address 0, where some chips have their flash.
    functions = extents.functions
    holder = functions.find(start)
    is_function = among(start, functions.start) & (np.append(functions.end, -1)[holder] == end)
    live: Flags = (start >= 0) & ((sources.start > 1) | is_function)
    live &= (sources.function < 0) | live[sources.function]
    return live


def claims_from_dwarf(
    contents: Contents,
    extents: Extents,
    items: ItemTable,
    sources: Sources,
    live: Flags,
    owners: Owners,
) -> DwarfClaims:
    """The owners of code and variables. Inlined code of a standard library is its caller's."""
    start = contents.position(sources.start)
    end = start + np.minimum(sources.end - sources.start, len(contents.data))
    variable = contents.position(sources.variable)
    item = items.ranges.find(variable)
    is_data = ~items.of_kind(Kind.CODE)
    placed = among(variable, extents.ranges.start) & is_data[item] & (sources.variable > 0)

    def claims(own: list[Owner], counted: Flags) -> Claims:
        numbers = ints(owners.number(owner) for owner in own)
        inlined = ints(owners.number(owner._replace(evidence=Evidence.INLINE)) for owner in own)
        claimed = np.where(sources.call >= 0, inlined[sources.source], numbers[sources.source])
        code = live & counted & (numbers[sources.source] != 0)
        data = placed & (numbers[sources.variable_source] != 0)
        holders = _with_merged_shared(
            items, item[data], numbers[sources.variable_source[data]], owners
        )
        return Claims(
            np.concatenate([start[code], variable[data]]),
            np.concatenate([end[code], items.ranges.end[item[data]]]),
            np.concatenate([claimed[code], holders]),
        )

    mains = ints(row.start for row in extents.rows if row.name.text in _MAIN_FUNCTIONS)
    at_main = sources.source[live & (sources.call < 0) & among(start, mains)]
    main_files = [sources.sources[number].unit for number in at_main.tolist()]
    libraries = _Libraries(sources.sources, main_files, extents.is_rust)
    declaring = [
        _rust_owner(source) if source.rust else libraries.declaring(source)
        for source in sources.sources
    ]
    is_callers = np.array(list(map(libraries.inlines_for_caller, sources.sources)), bool)
    is_standard = flag_at(sources.calls.is_standard, sources.call)
    is_standard |= (sources.call >= 0) & is_callers[sources.source]
    return DwarfClaims(
        declared=claims(declaring, ~is_standard),
        compiled=claims([libraries.owner(s.unit) for s in sources.sources], sources.call < 0),
        crates=[owner.crate for owner in declaring],
    )


def _with_merged_shared(items: ItemTable, item: Ints, owner: Ints, owners: Owners) -> Ints:
    """Equal constants of several libraries may be left as one, under all their names."""
    crates: dict[int, set[str]] = defaultdict(set)
    for index, number in zip(item.tolist(), owner.tolist(), strict=True):
        if (extent := items.extent[index]) and extent.others:
            crates[index].add(owners.rows[number].crate)
    for index, users in crates.items():
        if len(users) > 1:
            shared = Owner(SHARED, SHARED, "", Evidence.DWARF, tuple(sorted(users)))
            owner[item == index] = owners.number(shared)
    return owner


def _rust_owner(source: Source) -> Owner:
    crate = source.module.partition("::")[0]
    file = short_rust_file(crate, source.path)
    return Owner(crate, source.module, file, Evidence.DWARF) if crate else NOBODY


class _Libraries:
    """The libraries of a program's C, C++ and assembly files."""

    def __init__(self, sources: list[Source], main_files: list[str], is_rust: bool) -> None:
        units = sorted({source.unit for source in sources} - {""})
        homes = {_main_folder(path) for path in main_files} - {""}
        has_main = bool(homes) or is_rust
        self._library = {unit: library_of_file(unit) for unit in units}
        for unit, library in self._library.items():
            # Vendors build a library as the `main` component of a project of their own.
            is_component = bool(main_files) and _MAIN_COMPONENT.search(unit)
            if library == "main" and (has_main or is_component) and _main_folder(unit) not in homes:
                self._library[unit] = crate_spelling(unit.rpartition("/")[2].partition(".")[0])
        parts: dict[str, str] = {}  # by folder, the modules of vendored libraries
        for unit in units if main_files else ():
            if whole := vendored_library(unit, min(main_files)):
                parts[dirname(unit)] = f"{whole}{PART}{self._library[unit]}"
                self._library[unit] = whole
        self._compiled = set(self._library.values())
        self._folders = {str(folder) for unit in units for folder in PurePosixPath(unit).parents}
        by_folder = {dirname(unit): library for unit, library in self._library.items()}
        for header in {s.path for s in sources if not s.rust and s.path} - set(units):
            self._library[header] = by_folder.get(dirname(header)) or library_of_header(header)
        modules = {
            path: in_sdk(parts.get(dirname(path), library), path, min(main_files, default=""))
            for path, library in self._library.items()
        }
        wholes = {path: module.partition(PART)[0] for path, module in modules.items()}
        files = file_names((whole, path) for path, whole in wholes.items())
        self._owners = {
            path: Owner(whole, modules[path], files[whole, path], Evidence.DWARF)
            for path, whole in wholes.items()
        }

    def inlines_for_caller(self, source: Source) -> bool:
        """Whether code inlined from here is an accessor of an SDK's or the compiler's headers.

        Only a library that is all headers owns what is inlined from it.
        """
        library = self._library.get(source.path)
        if source.rust or library == self._library.get(source.unit):
            return False
        root, found, _ = source.path.rpartition("/include/")
        is_compiled = library in self._compiled or (bool(found) and root in self._folders)
        return is_compiled or is_system_header(source.path)

    def declaring(self, source: Source) -> Owner:
        """An SDK's static inline function in C is the caller's, also where it was not inlined."""
        is_copy = source.unit.endswith(".c") and self.inlines_for_caller(source)
        return self.owner(source.unit if is_copy else source.path)

    def owner(self, path: str) -> Owner:
        return self._owners.get(path, NOBODY)


def _main_folder(path: str) -> str:
    """The folder of ESP-IDF's `main` component that holds a file, or ""."""
    folder = re.match(r".*/(?:main|COMPONENT_MAIN_DIR)/", path)
    return folder[0] if folder else ""
