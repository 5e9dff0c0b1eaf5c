"""Make up a RISC-V build of any size, shaped like a Rust image with fat LTO and debug = 1."""

import random
import struct

from tests.elf_writer import Sec, Sym, write_elf

FUNCTIONS = 8_500  # at 1×: about 2.9 MB of flash and 180,000 symbols
RODATA, TEXT = 0x2000_0000, 0x2800_0000
_CRATES = 24
_LABELS_PER_FUNCTION = 18
_INLINED_PER_FUNCTION = 12

_ABBREVIATIONS = bytes.fromhex(
    "01 11 01 0308 1305 0000"  # unit: name, language
    "02 39 01 0308 0000"  # namespace: name
    "03 2e 00 0308 0000"  # declared function: name
    "04 2e 01 1101 1206 0000"  # function with code: address, size
    "05 1d 00 3113 1101 1206 0000 00"  # inlined call: origin, address, size
)


def synthetic_elf(functions: int) -> bytes:
    """With more functions, the earlier ones stay the same, so two sizes make a pair."""
    sizes = [random.Random(n).randrange(24, 52) * 8 for n in range(functions)]
    starts = [TEXT]
    for size in sizes:
        starts.append(starts[-1] + size)
    rodata, text, symbols = bytearray(), bytearray(), []
    for n in range(functions):
        table = _add_table(rodata, n, symbols)
        callees = [starts[c] for c in (2 * n + 1, 2 * n + 2, n // 3, n // 5) if c < functions]
        text += _function(starts[n], sizes[n], table, callees, random.Random(n))
        crate, name = f"crate_{n % _CRATES}", f"function_{n}"
        mangled = f"_ZN{len(crate)}{crate}{len(name)}{name}17h{n * functions:016x}E"
        symbols.append(Sym(mangled, starts[n], sizes[n], ".text", binding="local"))
        labels = range(starts[n], starts[n] + 8 * _LABELS_PER_FUNCTION, 8)
        symbols += (Sym(".L0", at, 0, ".text", "label", "local") for at in labels)
        symbols.append(Sym("$x", starts[n], 0, ".text", "label", "local"))
    sections = [
        Sec(".rodata", RODATA, bytes(rodata)),
        Sec(".text", TEXT, bytes(text), "AX"),
        Sec(".debug_abbrev", 0, _ABBREVIATIONS, ""),
        Sec(".debug_info", 0, _debug_info(starts), ""),
    ]
    return write_elf(sections, symbols, "RISCV", entry=TEXT)


def _add_table(rodata: bytearray, n: int, symbols: list[Sym]) -> int:
    """A string with no symbol, then a table of one row that points at it."""
    string, text = RODATA + len(rodata), f"message number {n:09}".encode()
    rodata += text + struct.pack("<4I", string, len(text), n, 0)
    symbols.append(Sym(f".Lanon.{n % 97:032x}.{n}", string + len(text), 16, ".rodata", "object"))
    return string + len(text)


def _function(start: int, size: int, table: int, callees: list[int], dice: random.Random) -> bytes:
    code = bytearray(_pair(0x37, 10, 0x13, table))
    for callee in callees:
        code += _pair(0x17, 1, 0x67, callee - start - len(code))
    while len(code) < size - 2:  # c.addi, c.lw, c.mv or c.beqz
        code += struct.pack("<H", dice.choice((0x0505, 0x4108, 0x852E, 0x8532, 0x0591, 0xC111)))
    return bytes(code) + b"\x82\x80"


def _pair(upper: int, register: int, lower: int, value: int) -> bytes:
    high, low = (value + 0x800) & 0xFFFFF000, value & 0xFFF
    return struct.pack(
        "<2I", high | register << 7 | upper, low << 20 | register << 15 | register << 7 | lower
    )


def _debug_info(starts: list[int]) -> bytes:
    info = bytearray(struct.pack("<IHIB", 0, 4, 0, 4) + b"\1main.rs\0\x1c\0")
    declared = []
    for crate in ("core", "helpers"):
        info += b"\2" + crate.encode() + b"\0"
        declared.append(len(info))
        info += b"\3inlined\0\0"
    for crate in range(_CRATES):
        info += b"\2crate_%d\0" % crate
        for n in range(crate, len(starts) - 1, _CRATES):
            info += struct.pack("<B2I", 4, starts[n], starts[n + 1] - starts[n])
            for call in range(_INLINED_PER_FUNCTION):
                info += struct.pack("<B3I", 5, declared[call % 2], starts[n] + 48 + 12 * call, 8)
            info += b"\0"
        info += b"\0"
    info += b"\0"
    info[:4] = struct.pack("<I", len(info) - 4)
    return bytes(info)
