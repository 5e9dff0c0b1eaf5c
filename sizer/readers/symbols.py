"""Decode a symbol table in bulk.

A RISC-V build keeps about ten assembler labels for each real symbol, so they are dropped with
array operations before any name becomes a Python string.
"""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sizer.model.elf import SHN_ABS, Marks, Symbol
from sizer.model.errors import SizerError

MAX_SYMBOLS = 5_000_000
MAX_NAME = 16_384
_MAX_NAME_BYTES = 256 << 20

_OBJECT, _FUNC, _SECTION, _FILE, _TLS = 1, 2, 3, 4, 6
_TYPES: dict[int, Literal["func", "object"]] = {_FUNC: "func", _OBJECT: "object", _TLS: "object"}
_BINDINGS: dict[int, Literal["global", "weak", "local"]] = {0: "local", 2: "weak"}
_MACHINES_WITH_MARKS = ("ARM", "AARCH64", "RISCV")


def symbol_array(entries: bytes | memoryview, bits: int, little_endian: bool) -> NDArray[np.void]:
    order = "<" if little_endian else ">"
    word = f"{order}u{bits // 8}"
    place = [("value", word), ("size", word)]
    about = [("info", "u1"), ("other", "u1"), ("section", f"{order}u2")]
    layout = np.dtype([("name", f"{order}u4"), *(place + about if bits == 32 else about + place)])
    return np.frombuffer(entries, layout, len(entries) // layout.itemsize)


def read_symbols(
    path: str, entries: bytes, names: bytes, bits: int, little_endian: bool, machine: str
) -> tuple[tuple[Symbol, ...], Marks]:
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
    if machine == "ARM":
        address[kind == _FUNC] &= ~1

    defined = (section != 0) & (first != 0) & (kind != _SECTION)
    bare = (kind == 0) & (size == 0)
    mark = defined & bare & (first == ord("$")) & (machine in _MACHINES_WITH_MARKS)
    # Of the assembler's labels, only .LJTI (a jump table) and .LCPI (a constant) name anything.
    noise = bare & (first == ord(".")) & (second == ord("L"))
    noise &= (third != ord("J")) & (third != ord("C"))
    keep = np.flatnonzero(defined & ~mark & ~noise)

    symbols = []
    file = ""
    name_bytes = 0
    columns = (column[keep].tolist() for column in (offset, address, size, section, table["info"]))
    for start, value, length, index, info in zip(*columns, strict=True):
        end = names.find(0, start, start + MAX_NAME)
        name = names[start : end if end >= 0 else start + MAX_NAME].decode(errors="replace")
        name_bytes += len(name)
        if name_bytes > _MAX_NAME_BYTES:
            raise SizerError(f"{path} has more than 256 MiB of symbol names, which is the limit")
        if info & 15 == _FILE:
            file = name
        elif index < 0xFF00 or index == SHN_ABS:
            binding = _BINDINGS.get(info >> 4, "global")
            symbols.append(
                Symbol(
                    name, value, length, index, _TYPES.get(info & 15, "label"), binding,
                    file if binding == "local" else "",
                )
            )  # fmt: skip

    marked = np.flatnonzero(mark)
    marked = marked[np.argsort(address[marked], kind="stable")]
    return tuple(symbols), Marks(address[marked], section[marked], second[marked])
