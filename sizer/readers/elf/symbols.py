"""Decode a symbol table in bulk.

A RISC-V build keeps about ten assembler labels for each real symbol, so they are dropped with
array operations before any name becomes a Python string.
"""

import numpy as np
from numpy.typing import NDArray

from sizer.arch import architecture_of
from sizer.model.elf import SHN_ABS, Locals, Marks, Symbol
from sizer.model.errors import SizerError

MAX_SYMBOLS = 5_000_000
MAX_NAME = 16_384
_MAX_NAME_BYTES = 256 << 20

_FUNC, _SECTION, _FILE = 2, 3, 4
# By the low and the high half of st_info. Thread-local data counts as an object.
_TYPES = np.array(["label", "object", "func", *["label"] * 3, "object", *["label"] * 9], object)
_BINDINGS = np.array(["local", "global", "weak", *["global"] * 13], object)


def symbol_array(entries: bytes | memoryview, bits: int, little_endian: bool) -> NDArray[np.void]:
    order = "<" if little_endian else ">"
    word = f"{order}u{bits // 8}"
    place = [("value", word), ("size", word)]
    about = [("info", "u1"), ("other", "u1"), ("section", f"{order}u2")]
    layout = np.dtype([("name", f"{order}u4"), *(place + about if bits == 32 else about + place)])
    return np.frombuffer(entries, layout, len(entries) // layout.itemsize)


def read_symbols(
    path: str, entries: bytes, names: bytes, bits: int, little_endian: bool, machine: str
) -> tuple[tuple[Symbol, ...], Marks, Locals]:
    table = symbol_array(entries, bits, little_endian)
    if len(table) > MAX_SYMBOLS:
        raise SizerError(f"{path} has more than {MAX_SYMBOLS:,} symbols, which is the limit")
    names += bytes(4)
    letters = np.frombuffer(names, np.uint8)
    offset = np.minimum(table["name"], len(names) - 4).astype(np.int64)
    first, second, third = letters[offset], letters[offset + 1], letters[offset + 2]
    kind, section = table["info"] & 15, table["section"].astype(np.int64)
    size = np.minimum(table["size"].astype(np.uint64), 1 << 61).astype(np.int64)
    address = np.minimum(table["value"].astype(np.uint64), 1 << 62).astype(np.int64)
    architecture = architecture_of(machine)
    address[kind == _FUNC] &= ~architecture.code_bit

    defined = (section != 0) & (first != 0) & (kind != _SECTION)
    bare = (kind == 0) & (size == 0)
    mark = defined & bare & (first == ord("$")) & architecture.has_mapping_symbols
    # Of the assembler's labels, only .LJTI (a jump table) and .LCPI (a constant) name anything.
    noise = bare & (first == ord(".")) & (second == ord("L"))
    noise &= (third != ord("J")) & (third != ord("C"))
    is_file = kind == _FILE
    kept = defined & ~mark & ~noise & ~is_file & ((section < 0xFF00) | (section == SHN_ABS))
    keep = np.flatnonzero(kept)
    info = table["info"]
    texts = _strings(path, names, np.append(offset[keep], offset[is_file]))
    symbols = map(
        Symbol,
        texts[: len(keep)],
        *(column[keep].tolist() for column in (address, size, section)),
        _TYPES[info[keep] & 15].tolist(),
        _BINDINGS[info[keep] >> 4].tolist(),
    )

    marked = np.flatnonzero(mark)
    marked = marked[np.argsort(address[marked], kind="stable")]
    file = np.cumsum(is_file) - 1
    rows = np.flatnonzero((info >> 4 == 0) & (file >= 0) & (section != 0) & (kind < _SECTION))
    starts = (size > 0) | mark | (kept & (first == ord(".")))
    # Hidden symbols were global until the linker was done with them.
    private = starts & ~mark & (table["other"] & 3 == 0)
    local = Locals(
        tuple(texts[len(keep) :]),
        file[rows],
        address[rows],
        section[rows],
        starts[rows],
        private[rows],
    )
    return tuple(symbols), Marks(address[marked], section[marked], second[marked]), local


def _strings(path: str, names: bytes, start: NDArray[np.int64]) -> list[str]:
    zeros = np.flatnonzero(np.frombuffer(names, np.uint8) == 0)
    end = np.minimum(zeros[np.searchsorted(zeros, start)], start + MAX_NAME)
    if (end - start).sum() > _MAX_NAME_BYTES:
        raise SizerError(f"{path} has more than 256 MiB of symbol names, which is the limit")
    return [
        names[first:last].decode(errors="replace")
        for first, last in zip(start.tolist(), end.tolist(), strict=True)
    ]
