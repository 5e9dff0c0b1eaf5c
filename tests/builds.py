"""Measured builds for tests: the test firmware, and small made-up programs."""

import struct
from functools import cache

import sizer
from tests.elf_writer import Sec, Sym, write_elf
from tests.paths import elf

TEXT, RODATA, RAM = 0x0800_0000, 0x0801_0000, 0x2000_0000


@cache
def built(name, dwarf=True):
    return sizer.load(elf(name), dwarf=dwarf)


def made(folder, sections, symbols=(), name="fw.elf", **header):
    path = folder / name
    path.write_bytes(write_elf(sections, symbols, **header))
    return path


def sizes(rows):
    return {row.name: row.bytes for row in rows}


def deltas(rows):
    return {row.name: row.delta for row in rows}


def under(rows, *path):
    for name in path:
        (rows,) = (row.rows for row in rows if row.name == name)
    return rows


def referrers(why):
    return tuple(sorted({each.source for each in why.through}))


def rust(path, hash_=1):
    """The legacy symbol for a path such as "app::main"."""
    parts = "".join(f"{len(part)}{part}" for part in path.split("::"))
    return f"_ZN{parts}17h{hash_:016x}E"


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def thumb(folder, functions, data=(), name="fw.elf", text=TEXT, rodata=RODATA):
    """A Cortex-M program whose functions each load some addresses from a literal pool.

    `functions` maps a symbol to the labels or numbers that it loads; the first is the entry.
    `data` maps a label to bytes, or to a list of labels and numbers. Data has no symbols.
    """
    data, address, at = dict(data), {}, rodata
    for label, value in data.items():
        at += 0 if isinstance(value, bytes) else -at % 4
        address[label] = at
        at += len(value) * (1 if isinstance(value, bytes) else 4)
    at = text
    for symbol, loads in functions.items():
        address[symbol] = at | 1
        at += 4 + 8 * len(loads)

    code, symbols = b"", []
    for symbol, loads in functions.items():
        start, count = text + len(code), len(loads)
        # ldr r0, [pc, #4 * count]; nop. Then bx lr; nop.
        code += struct.pack("<2H", 0x4800 | count, 0xBF00) * count + b"\x70\x47\x00\xbf"
        symbols += [
            Sym(symbol, start | 1, 4 + 8 * count, ".text"),
            Sym("$t", start, 0, ".text", "label"),
        ]
        symbols += [Sym("$d", text + len(code), 0, ".text", "label")] * bool(loads)
        code += words(*(address.get(load, load) for load in loads))
    constants = b""
    for label, value in data.items():
        constants = constants.ljust(address[label] - rodata, b"\0")
        constants += (
            value if isinstance(value, bytes) else words(*(address.get(v, v) for v in value))
        )
    sections = [Sec(".text", text, code, "AX"), Sec(".rodata", rodata, constants)]
    return made(folder, sections, symbols, name, entry=text | 1)
