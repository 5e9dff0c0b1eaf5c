"""Write small ELF files for tests, with nothing but struct."""

import struct
from dataclasses import dataclass

MACHINES = {"ARM": 40, "RISCV": 243, "XTENSA": 94, "X86_64": 62, "MIPS": 8, "PPC64": 21}
MACHINES |= {"AVR": 83}
TYPES = {"PROGBITS": 1, "NOTE": 7, "NOBITS": 8, "INIT_ARRAY": 14, "FINI_ARRAY": 15}
TYPES |= {"PREINIT_ARRAY": 16, "ARM_EXIDX": 0x70000001, "ATTRIBUTES": 0x70000003}
FLAGS = {"W": 1, "A": 2, "X": 4, "T": 0x400, "C": 0x800}


@dataclass
class Sec:
    """`data` is the contents, or a size for a NOBITS section."""

    name: str
    address: int
    data: bytes | int
    flags: str = "A"
    load: int | None = None
    type: str | None = None
    align: int = 4


@dataclass
class Sym:
    """`section` is a section's name, or "ABS"."""

    name: str
    address: int
    size: int
    section: str
    type: str = "func"
    binding: str = "global"


def write_elf(sections, symbols=(), machine="ARM", bits=32, order="<", entry=0, flags=0, kind=2):
    """Return an ELF file with one PT_LOAD for each allocated section. No symbols: stripped."""
    word = "I" if bits == 32 else "Q"
    header_size, load_size, entry_size = (52, 32, 40) if bits == 32 else (64, 56, 64)
    loaded = sum("A" in section.flags for section in sections)
    body = bytearray(header_size + loaded * load_size)
    section_names = bytearray(b"\0")
    headers, loads = [bytes(entry_size)], []

    def add(name, type_, flag_bits, address, data, align=1, link=0, stride=0):
        body.extend(bytes(-len(body) % 8))
        offset, size = len(body), data if isinstance(data, int) else len(data)
        body.extend(b"" if isinstance(data, int) else data)
        fields = (len(section_names), type_, flag_bits, address, offset, size, link, 0, align)
        headers.append(struct.pack(f"{order}II4{word}II2{word}", *fields, stride))
        section_names.extend(name.encode() + b"\0")
        return offset, size

    for s in sections:
        empty = isinstance(s.data, int)
        type_ = TYPES[s.type or ("NOBITS" if empty else "PROGBITS")]
        offset, size = add(s.name, type_, sum(map(FLAGS.get, s.flags)), s.address, s.data, s.align)
        if "A" in s.flags:
            rights = 4 | 2 * ("W" in s.flags) | ("X" in s.flags)
            load = s.address if s.load is None else s.load
            place = (offset, s.address, load, 0 if empty else size, size)
            if bits == 32:
                loads.append(struct.pack(f"{order}8I", 1, *place, rights, 1))
            else:
                loads.append(struct.pack(f"{order}II6Q", 1, rights, *place, 1))

    if symbols:
        table, names = _symbol_table(sections, symbols, bits, order)
        add(".symtab", 2, 0, 0, table, 4, len(headers) + 1, 16 if bits == 32 else 24)
        add(".strtab", 3, 0, 0, names)
    add(".shstrtab", 3, 0, 0, bytes(section_names) + b".shstrtab\0")
    body.extend(bytes(-len(body) % 8))

    ident = b"\x7fELF" + bytes([bits // 32, 1 if order == "<" else 2, 1]) + bytes(9)
    fields = (kind, MACHINES[machine], 1, entry, header_size, len(body), flags, header_size)
    counts = (load_size, loaded, entry_size, len(headers), len(headers) - 1)
    start = ident + struct.pack(f"{order}HHI3{word}I6H", *fields, *counts) + b"".join(loads)
    body[: len(start)] = start
    return bytes(body) + b"".join(headers)


def _symbol_table(sections, symbols, bits, order):
    index = {s.name: n + 1 for n, s in enumerate(sections)} | {"ABS": 0xFFF1}
    names, entries = bytearray(b"\0"), [bytes(16 if bits == 32 else 24)]
    for s in symbols:
        binding = ["local", "global", "weak"].index(s.binding)
        info = binding << 4 | {"label": 0, "object": 1, "func": 2, "section": 3, "file": 4}[s.type]
        about, place = (info, 0, index[s.section]), (s.address, s.size)
        if bits == 32:
            entries.append(struct.pack(f"{order}IIIBBH", len(names), *place, *about))
        else:
            entries.append(struct.pack(f"{order}IBBHQQ", len(names), *about, *place))
        names.extend(s.name.encode() + b"\0")
    return b"".join(entries), bytes(names)
