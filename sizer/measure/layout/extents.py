"""Turn symbols, which overlap and leave gaps, into extents that do neither."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sizer.model.arrays import Flags, Ints, Ranges, distinct, ints
from sizer.model.contents import Contents
from sizer.model.elf import Symbol
from sizer.readers.names import SymbolName, parse_name

# Labels that a linker script sets at the edge of something, and that name nothing.
_EDGE = re.compile(
    r"^_+[se]i?_?(?:r[ow])?(?:text|data|bss|init|fini|vector|trap)|^__(?:start|stop|end)_"
    r"|[^_]_+(?:start|end|begin|base|limit|top|size)_*$|^\.L|^\$|\$\$",
    re.IGNORECASE,
)
_BLOB = re.compile(r"(_binary_.+)_(start|end)")
# The start-up files of Keil and IAR give the table no size, or only that of its first word.
VECTOR_TABLES = ("__Vectors", "__vector_table")
# Where armlink's or ILINK's table of what to copy and zero starts. No mapping symbol marks it.
REGION_TABLE = "Region$$Table$$Base"
_RANK = {"global": 0, "weak": 1, "local": 2}
# The size of newlib's strcmp for ARM includes some code before its label. So it hangs over into
# the next function, which it never reaches.
_MAX_OVERHANG = 8


class Extent(Struct, gc=False):
    """The bytes that one symbol and its aliases name."""

    start: int
    end: int
    code: bool
    name: SymbolName
    others: tuple[SymbolName, ...] = ()
    sized: bool = True  # false for a label in assembly, which reaches to the next symbol
    runs_on: bool = False  # it falls through into what follows


class Extents(Struct, frozen=True, dict=True):
    rows: list[Extent]
    edges: Ints  # the addresses, not positions, of labels such as _sdata and __bss_end
    jump_tables: Ints  # where the compiler's own labels say that one starts
    constants: Ints
    data_marks: Ints  # $d mapping symbols: each starts an input section or data inside code
    data_in_code: Ranges  # in executable sections, what mapping symbols say is not code to decode

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(ints([row.start for row in self.rows]), ints([row.end for row in self.rows]))

    @cached_property
    def code(self) -> Flags:
        return np.array([row.code for row in self.rows], bool)

    @cached_property
    def outlined(self) -> Flags:
        """For each of `functions`."""
        return np.array([row.name.role == "outlined" for row in self.rows if row.code], bool)

    @cached_property
    def functions(self) -> Ranges:
        return self.ranges.only(self.code)

    @cached_property
    def is_rust(self) -> bool:
        return any(row.name.role == "rust" for row in self.rows)


def find_extents(contents: Contents) -> Extents:
    symbols = contents.elf.symbols
    section, address = ints([s.section for s in symbols]), ints([s.address for s in symbols])
    position = contents.position_in(section, address)
    slot = contents.section_at(position)
    order = np.argsort(position, kind="stable")
    order = order[position[order] >= 0]
    data_marks, data_in_code = _marks(contents)
    may_be_code = contents.executable[slot] & ~data_in_code.holds(position)

    sized: dict[int, list[Symbol]] = defaultdict(list)
    bare: dict[int, list[Symbol]] = defaultdict(list)
    jump_tables: list[int] = []
    constants: list[int] = []
    blobs = _blob_sizes(symbols)
    columns = (order.tolist(), position[order].tolist(), may_be_code[order].tolist())
    for index, start, in_code in zip(*columns, strict=True):
        symbol = symbols[index]
        name = symbol.name
        if name in VECTOR_TABLES and symbol.type == "object" and symbol.size <= contents.word_size:
            bare[start].append(symbol)
        elif symbol.size:
            # LLVM's merged globals are a base address for variables that keep their own symbols.
            if not name.startswith(".L_MergedGlobals"):
                sized[start].append(symbol)
        elif name.startswith((".LJTI", ".LCPI")):
            (jump_tables if name[2] == "J" else constants).append(start)
        elif name.endswith(REGION_TABLE):
            data_marks = distinct(data_marks, ints([start]))
        elif name in blobs:
            blob = name.removesuffix("_start"), symbol.address, blobs[name], symbol.section
            sized[start].append(Symbol(*blob, "object", symbol.binding))
        elif in_code and (symbol.type == "func" or not _EDGE.search(name)):
            bare[start].append(symbol)

    rows = _tile(contents, sized, bare, data_in_code)
    return Extents(
        rows,
        distinct(ints([s.address for s in symbols if s.type == "label" and _is_edge(s)])),
        distinct(ints(jump_tables)),
        distinct(ints(constants)),
        data_marks,
        data_in_code,
    )


def _is_edge(symbol: Symbol) -> bool:
    is_the_scripts = symbol.name.startswith(("_", "data_", "bss_"))
    return not symbol.size and is_the_scripts and _EDGE.search(symbol.name) is not None


def without_literals(extents: Extents, literals: Ints) -> Extents:
    """End each label that has no size at the first literal in its reach, or drop it there."""
    holder = extents.ranges.find(literals)
    rows = list(extents.rows)
    for number, literal in zip(holder[::-1].tolist(), literals[::-1].tolist(), strict=True):
        if number >= 0 and not rows[number].sized:
            rows[number] = replace(rows[number], end=literal)
    return replace(extents, rows=[row for row in rows if row.start < row.end])


def _blob_sizes(symbols: tuple[Symbol, ...]) -> dict[str, int]:
    """objcopy and ESP-IDF bracket an embedded file with two labels and give it no size."""
    labels = {s.name: s.address for s in symbols if s.name.startswith("_binary_")}
    ends = {name: labels.get(name.removesuffix("_start") + "_end", 0) for name in labels}
    return {
        name: ends[name] - start
        for name, start in labels.items()
        if _BLOB.fullmatch(name) and ends[name] > start
    }


def _marks(contents: Contents) -> tuple[Ints, Ranges]:
    marks = contents.elf.marks
    position = contents.position_in(marks.section, marks.address)
    is_data = marks.letter == ord("d")
    data_marks = distinct(position[is_data & (position >= 0)])
    # Where marks share a position, the one before is empty; code wins.
    order = np.lexsort((~is_data, position))
    order = order[
        (position[order] >= 0) & contents.executable[contents.section_at(position[order])]
    ]
    start = position[order]
    end = np.minimum(
        np.append(start[1:], 1 << 62)[: len(start)], contents.end[contents.section_at(start)]
    )
    return data_marks, Ranges(start, end).only(is_data[order] & (start < end))


def _tile(
    contents: Contents,
    sized: dict[int, list[Symbol]],
    bare: dict[int, list[Symbol]],
    data_in_code: Ranges,
) -> list[Extent]:
    starts = distinct(ints(sized), ints(bare))
    slot = contents.section_at(starts)
    limit = contents.end[slot]
    # A label with no size reaches to the next symbol.
    reach = np.minimum(np.append(starts[1:], 1 << 62)[: len(starts)], limit)
    executable, in_data = contents.executable[slot], data_in_code.holds(starts)

    rows: list[Extent] = []
    columns = (starts, limit, reach, executable, in_data)
    for start, last, next_start, can_run, is_data in zip(
        *(c.tolist() for c in columns), strict=True
    ):
        named, labels = sized.get(start), bare.get(start)
        outer = rows[-1] if rows and rows[-1].end > start else None
        others: tuple[SymbolName, ...] = ()
        if named and len(named) == 1 and not labels:
            best = named[0]
            name, size = parse_name(best.name), best.size
        else:
            best, name, others = _choose(named or [], labels or [])
            size = max((symbol.size for symbol in named or ()), default=0)
        end = min(start + size, last) if named else next_start
        code = can_run and (
            best.type == "func" or not (is_data or (named and best.type == "object"))
        )
        if outer:
            # An entry point whose code ends where the outer's does takes over; all else is inside.
            if not named or end < outer.end or (end == outer.end and not (code and outer.code)):
                outer.others += (name, *others) if named and len(outer.others) < 1000 else ()
                continue
            is_oversized = end > outer.end and outer.end - start <= _MAX_OVERHANG
            outer.end, outer.runs_on = start, outer.code and not is_oversized
        elif not named and rows and not rows[-1].sized and rows[-1].end == start:
            rows[-1].runs_on = True
        rows.append(Extent(start, end, code, name, others, bool(named)))
    return rows


def _choose(
    named: list[Symbol], labels: list[Symbol]
) -> tuple[Symbol, SymbolName, tuple[SymbolName, ...]]:
    """Among aliases, pick the same name in every build: the most telling, then the first."""

    def rank(pair: tuple[Symbol, SymbolName]) -> tuple[bool, bool, bool, bool, int, str]:
        symbol, name = pair
        return (
            not symbol.size,
            name.role == "anonymous",
            name.role != "rust",
            symbol.type == "label",
            0 if name.role == "rust" else _RANK[symbol.binding],
            name.text,
        )

    pairs = sorted(((symbol, parse_name(symbol.name)) for symbol in named + labels), key=rank)
    best, name = pairs[0]
    others = (other for _, other in pairs if other.text not in ("", name.text))
    return best, name, tuple(dict.fromkeys(others))
