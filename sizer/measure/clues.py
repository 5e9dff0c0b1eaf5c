"""Take from the bytes and from DWARF the few facts that savings need."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from sizer.arch import architecture_of
from sizer.model.arrays import Flags, Ints, ints
from sizer.model.clues import Clues, Compiled, LogCall, LogLevel
from sizer.model.columns import rows_with
from sizer.model.contents import Contents
from sizer.model.graph import Graph
from sizer.model.names import is_log_call
from sizer.model.snapshot import Item, Kind
from sizer.model.source import SourceFile
from sizer.readers.dwarf import Sources
from sizer.readers.dwarf import constants as dw
from sizer.readers.dwarf.sections import damage_reported

_PATH_ENDINGS = ('.rs"', '.c"', '.cc"', '.cpp"', '.h"', '.hpp"')
_PATH = re.compile(rb"[ -~\x80-\xff]{1,1000}\.(?:rs|c|cc|cpp|h|hpp)(?=\0|\Z)")
_CONVERSION = rb"%(?:%|[-+#0]*[\d*]{0,3}(?:\.[\d*]{0,3})?(LETTERS))"
_MIN_VARIABLE = 64
_WORD = 4
_ARGUMENTS = range(1, 4)  # the level follows the message, which takes one or two registers
_BEFORE_CALL = 48
_CRC_WIDTHS = (1, 2, 4, 8)
_CRC_ENTRIES = 256
_IDF_VERSION_OFFSET = 112  # of idf_ver in esp_app_desc_t
_IDF_VERSION = re.compile(rb"v?(\d{1,2})\.(\d{1,2})")


def find_clues(
    contents: Contents, starts: Ints, items: Sequence[Item], graph: Graph, known: Clues
) -> Clues:
    """Add to what is known from DWARF. `starts` are the items' positions."""
    data, start = contents.data, starts.tolist()
    paths = {}
    for index, item in enumerate(items):
        if item.name.endswith(_PATH_ENDINGS) and (
            path := _PATH.match(data, start[index], start[index] + item.size)
        ):
            paths[index] = path[0].decode(errors="replace")
    return replace(
        known,
        paths=list(paths.items()),
        float_formats=_formats(data, starts, items, rb"[lL]?[feEgG]"),
        wide_formats=_formats(data, starts, items, rb"(?:ll|hh|[zjt])[diuxX]"),
        nonzero_words=list(_nonzero_words(contents, start, items).items()),
        crc_tables=_crc_tables(contents, start, items),
        idf_version=_idf_version(data, start, items),
        log_calls=[
            LogCall(graph.sources[row], graph.sites[row], level)
            for row, level in _log_levels(contents, start, items, graph).items()
        ],
    )


def clues_from_dwarf(sources: Sources, live: Flags) -> Clues:
    """`live` marks the ranges of `sources` whose code the linker kept."""
    entries, attributes = sources.entries, (dw.DW_AT_producer, dw.DW_AT_comp_dir, dw.DW_AT_name)
    with damage_reported():
        units = [[entries.unit_text(n, a) for a in attributes] for n in range(len(entries.units))]
    files: dict[str, list[str]] = defaultdict(list)
    for producer, folder, name in units:
        if producer.startswith("GNU C"):
            files[producer].append(SourceFile.compiled_in(folder, name).whole)
    compiled = [
        Compiled(tuple(re.findall(r"(?<= )-[Ofm]\S*", producer)), tuple(dict.fromkeys(paths)))
        for producer, paths in files.items()
    ]
    return Clues(compiled=compiled, collected=not live.all())


def _formats(data: bytes, starts: Ints, items: Sequence[Item], letters: bytes) -> list[int]:
    """The strings with a conversion that ends in these letters."""
    conversions = re.finditer(_CONVERSION.replace(b"LETTERS", letters), data)
    places = ints(found.start() for found in conversions if found[1])
    order = np.argsort(starts, kind="stable")
    holders = order[np.searchsorted(starts[order], places, "right") - 1]
    return sorted({index for index in holders.tolist() if items[index].kind is Kind.STRING})


def _nonzero_words(contents: Contents, start: list[int], items: Sequence[Item]) -> dict[int, int]:
    found = {}
    for index, item in enumerate(items):
        is_large = item.kind is Kind.VARIABLE and item.size >= _MIN_VARIABLE
        if is_large and start[index] < len(contents.data):
            words = np.frombuffer(contents.data, np.uint32, item.size // _WORD, start[index])
            count = int(np.count_nonzero(words))
            if 2 * count < len(words):
                found[index] = count
    return found


def _crc_tables(
    contents: Contents, start: list[int], items: Sequence[Item]
) -> list[tuple[int, int]]:
    """An item may hold further tables after the first, and a few words at either end."""
    order = "<" if contents.elf.little_endian else ">"
    found = {}
    for index, item in enumerate(items):
        is_stored = start[index] + item.size <= len(contents.data)
        if item.size < _CRC_ENTRIES or item.kind is Kind.CODE or not is_stored:
            continue
        for width in _CRC_WIDTHS:
            count, rest = divmod(item.size, width * _CRC_ENTRIES)
            for offset in {0, rest} if count else ():
                place = start[index] + offset
                table = np.frombuffer(contents.data, f"{order}u{width}", _CRC_ENTRIES, place)
                if not table[0] and _is_crc_table(table.tolist(), 8 * width):
                    found[index] = item.size - rest
    return list(found.items())


def _is_crc_table(table: list[int], bits: int) -> bool:
    """Whether each entry is its index's remainder by one polynomial, in either order of bits."""
    powers = [table[1 << bit] for bit in range(8)]
    # With a single bit for a polynomial, a table only shifts or reverses its index.
    is_normal = powers[0].bit_count() > 1 and all(
        higher == (lower << 1) % (1 << bits) ^ (powers[0] if lower >> bits - 1 else 0)
        for lower, higher in pairwise(powers)
    )
    is_reflected = powers[-1].bit_count() > 1 and all(
        lower == higher >> 1 ^ (powers[-1] if higher & 1 else 0)
        for lower, higher in pairwise(powers)
    )
    return (is_normal or is_reflected) and all(
        entry == table[index & -index] ^ table[index & index - 1]
        for index, entry in enumerate(table)
    )


def _idf_version(data: bytes, start: list[int], items: Sequence[Item]) -> tuple[int, int] | None:
    for index, item in enumerate(items):
        if item.name == "esp_app_desc":
            found = _IDF_VERSION.match(data, start[index] + _IDF_VERSION_OFFSET)
            return (int(found[1]), int(found[2])) if found else None
    return None


def _log_levels(
    contents: Contents, start: list[int], items: Sequence[Item], graph: Graph
) -> dict[int, LogLevel]:
    """Which argument is the level depends on the compiler. It is the one that most calls set."""
    encode = architecture_of(contents.elf.machine).encode_argument
    loggers = {index for index, item in enumerate(items) if is_log_call(item.name)}
    if not (encode and loggers):
        return {}
    before: dict[int, bytes] = {}  # the code that leads up to each call
    last_call = 0
    for row in rows_with(graph.targets, loggers):
        function = start[graph.sources[row]]
        call = function + graph.sites[row]
        before[row] = contents.data[max(call - _BEFORE_CALL, function, last_call) : call]
        last_call = call

    def levels_in(argument: int) -> dict[int, LogLevel]:
        forms = [(form, level) for level in LogLevel for form in encode(argument, level)]
        nearest = {
            row: max((code.rfind(form), level) for form, level in forms)
            for row, code in before.items()
        }
        return {row: level for row, (place, level) in nearest.items() if place >= 0}

    levels = max(map(levels_in, _ARGUMENTS), key=len)
    return levels if 2 * len(levels) > len(before) else {}
