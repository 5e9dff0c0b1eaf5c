"""Small made-up programs and their scripts."""

import struct

from tests.builds import RAM, TEXT, made
from tests.elf_writer import Sec, Sym
from tests.gate.helpers import check_one

K = 1024
USUAL = "FLASH (rx) : o = 0x08000000, l = 64K\nRAM (rwx) : o = 0x20000000, l = 20K"


def code(name, address, size, **more):
    return Sec(name, address, b"\x11" * size, "AX", **more)


def constants(name, address, size, **more):
    return Sec(name, address, b"\x22" * size, "A", **more)


def zeros(name, address, size):
    return Sec(name, address, size, "WA")


def usual(text=1000, bss=1000, at=TEXT):
    """Code, 8 B of initialised data and zeroed variables."""
    data = Sec(".data", RAM, b"\x33" * 8, "WA", load=at + text)
    return [code(".text", at, text), data, zeros(".bss", RAM + 8, bss)]


def linked(folder, sections, name="fw.elf", bare=(), absolute=None, **header):
    """Each section holds one object, unless it is a stack, a heap, a dummy or named in `bare`."""
    symbols = [
        Sym(f"in_{s.name.strip('.')}", s.address, size_of(s), s.name, "object")
        for s in sections
        if s.name not in bare and not any(word in s.name for word in ("stack", "heap", "dummy"))
    ]
    symbols += [Sym(key, value, 0, "ABS", "label") for key, value in (absolute or {}).items()]
    return made(folder, sections, symbols, name, **header)


def as_armlink(path):
    """Make the file of `usual()` one segment that also stores the data."""
    data = bytearray(path.read_bytes())
    struct.pack_into("<II", data, 52 + 16, 1008, 2008)  # the first segment's two sizes
    struct.pack_into("<H", data, 44, 1)  # the number of segments
    path.write_bytes(data)
    return path


def size_of(section):
    return section.data if isinstance(section.data, int) else len(section.data)


def script(folder, regions=USUAL, sections=""):
    """Write link.ld, and return the budget's line for it."""
    (folder / "link.ld").write_text(f"MEMORY {{\n{regions}\n}}\nSECTIONS {{\n{sections}\n}}\n")
    return 'memory = "link.ld"\n'


def checked(folder, sections, rules="", regions=USUAL, statements="", **options):
    budget = script(folder, regions, statements) + rules
    return check_one(folder, budget, linked(folder, sections, **options))


def figures(result, name):
    """Used, reserved and free, once every region is seen to add up."""
    for each in result.regions:
        assert each.used + each.reserved + each.free == each.length
        assert sum(part.bytes for part in each.parts) == each.length - min(each.free, 0)
    (region,) = (each for each in result.regions if each.name == name)
    return region.used, region.reserved, region.free


def value_of(image, rule):
    (value,) = (verdict.value for verdict in image.rules if verdict.rule == rule)
    return value
