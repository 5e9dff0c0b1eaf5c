"""Seeded ESP layouts whose segments end near page boundaries, for every chip and page size."""

import random
from dataclasses import dataclass

from tests.elf_writer import Sec, Sym, write_elf

K = 1024
SMALL = (8 * K, 16 * K, 32 * K, 64 * K)

# Machine, page sizes, and where DROM, IROM, DRAM, IRAM and RTC memory begin in esp-hal's scripts.
MEMORY = {
    "esp32": ("XTENSA", [64 * K], 0x3F400000, 0x400D0000, 0x3FFDF000, 0x40080000, 0x50000000),
    "esp32c2": ("RISCV", SMALL[1:], 0x3C000000, 0x42000000, 0x3FCA0000, 0x40380000, None),
    "esp32c3": ("RISCV", [64 * K], 0x3C000000, 0x42000000, 0x3FC87000, 0x40380000, 0x50000000),
    "esp32c5": ("RISCV", [64 * K], 0x42000000, 0x42000000, 0x40830000, 0x40800000, 0x50000000),
    "esp32c6": ("RISCV", SMALL, 0x42000000, 0x42000000, 0x40830000, 0x40800000, 0x50000000),
    "esp32c61": ("RISCV", SMALL, 0x42000000, 0x42000000, 0x40830000, 0x40800000, None),
    "esp32e22": ("RISCV", [64 * K], 0x3C000000, 0x3C000000, 0x31030000, 0x31000000, 0xC0000000),
    "esp32h2": ("RISCV", SMALL, 0x42000000, 0x42000000, 0x40830000, 0x40800000, 0x50000000),
    "esp32h21": ("RISCV", SMALL, 0x42000000, 0x42000000, 0x40830000, 0x40800000, 0x50000000),
    "esp32h4": ("RISCV", SMALL, 0x42000000, 0x42000000, 0x40840000, 0x40810000, None),
    "esp32p4": ("RISCV", [64 * K], 0x40000000, 0x40000000, 0x4FF70000, 0x4FF40000, 0x50108000),
    "esp32s2": ("XTENSA", [64 * K], 0x3F000000, 0x40080000, 0x3FFB2000, 0x40022000, 0x50000000),
    "esp32s3": ("XTENSA", [64 * K], 0x3C000000, 0x42000000, 0x3FC88000, 0x40378000, 0x600FE000),
    "esp32s31": (
        "RISCV", [32 * K, 64 * K, 128 * K, 256 * K],
        0x40000000, 0x40000000, 0x2F030000, 0x2F000000, 0x2E000000,
    ),
}  # fmt: skip
PSRAM = {"esp32p4": 0x48000000, "esp32s31": 0x50000000}
STYLES = ("rodata-first", "text-first", "fixed-gap", "rodata-first", "text-first", "odd", "simple")


@dataclass
class Case:
    name: str
    chip: str
    data: bytes
    page_option: int | None = None
    ram_only_header: bool = False


def up(value, boundary):
    return -(-value // boundary) * boundary


def descriptor(page=None):
    log2 = page.bit_length() - 1 if page else 0
    return bytes.fromhex("3254cdab") + bytes(176) + bytes([log2]) + bytes(75)


def generated(each=16):
    for chip, (_, pages, *_) in MEMORY.items():
        for page in pages:
            for number in range(each):
                yield _case(chip, page, number)


def _case(chip, page, number):
    name = f"{chip}-{page // K}K-{number}"
    pick = random.Random(name)
    style = "bootloader" if number == 15 else STYLES[number % len(STYLES)]
    told_by = pick.choice(["option", "descriptor", "alignment"])
    if page > 64 * K:  # esptool's option stops there
        told_by = "descriptor"
    sections = _ram(pick, chip, page)
    if style == "bootloader":
        sections.append(Sec(".dram0.bootdesc", MEMORY[chip][4] + 0x6000, bytes(80)))
    else:
        ram_bytes = sum(len(s.data) + 8 for s in sections if isinstance(s.data, bytes))
        stated = page if told_by == "descriptor" else None
        described = style != "simple" and (told_by != "option" or pick.random() < 0.5)
        sections += _flash(pick, chip, page, style, descriptor(stated) * described, ram_bytes)
    if pick.random() < 0.2:
        pick.shuffle(sections)
    symbols = [Sym("CONFIG_ESP_SIMPLE_BOOT", 1, 0, "ABS", "label")] * (style == "simple")
    data = write_elf(sections, symbols, machine=MEMORY[chip][0], entry=MEMORY[chip][5])
    page_option = min(page, 64 * K) if told_by == "option" or style == "simple" else None
    return Case(name, chip, data, page_option, style == "simple")


def _run(address, *parts):
    """Sections one after another, each a name, a size and flags."""
    sections = []
    for name, size, flags, *kind in parts:
        if size:
            sections.append(Sec(name, address, bytes(size), flags, type=kind[0] if kind else None))
            address = up(address + size, 4)
    return sections


def _ram(pick, chip, page):
    *_, dram, iram, rtc = MEMORY[chip]
    code = pick.choice([0, 6, 1001, 4096, 30_002, min(page + 4000, 100_000)])
    sections = _run(iram, (".vectors", 1024, "AX"), (".rwtext", code, "AX"))
    data, more = pick.choice([0, 4, 13, 4096, 9000]), pick.choice([0, 0, 30])
    sections += _run(dram, (".data", data, "WA"), (".data.wifi", more, "WA"))
    sections.append(Sec(".bss", dram + 0x3000, 500, "WA"))
    if rtc and pick.random() < 0.3:
        sections.append(Sec(".rtc.data", rtc, bytes(pick.choice([4, 8, 33])), "WA"))
    if pick.random() < 0.15:
        sections.append(Sec(".unflagged", dram + 0x4000, bytes(20), ""))
    if pick.random() < 0.15:
        sections.append(Sec(".copied", dram + 0x5000, bytes(12), "WA", load=iram - 12))
    return sections


def _flash(pick, chip, page, style, described, ram_bytes):
    _, _, drom, irom, *_ = MEMORY[chip]

    def near_boundary(before):
        # The end falls near the boundary, or leaves a gap that the RAM segments just about fill.
        short = pick.choice([0, 0, 0, ram_bytes % page])
        miss = pick.choice([pick.randrange(-48, 72), 4 * pick.randrange(-8, 12)])
        return max(4, pick.choice([1, 1, 2]) * page - 0x20 - before - short + miss)

    array = pick.choice([None, None, None, "INIT_ARRAY", "FINI_ARRAY", "PREINIT_ARRAY"])
    rodata = [
        (".rodata", near_boundary(len(described)), "A"),
        (".array", 8 if array else 0, "WA", array),
    ]
    text = [(".text", near_boundary(0), "AX")]

    def place_rodata(address):
        head = [Sec(".flash.appdesc", address, described)] if described else []
        return head + _run(address + len(described), *rodata)

    def end(sections):
        return sections[-1].address + len(sections[-1].data)

    if style == "text-first":
        first = _run(irom + 0x20, *text)
        return first + place_rodata(drom + up(end(first) - irom, page) + 0x20)
    first = place_rodata(drom + 0x20)
    offset = up(end(first) - drom + 8, page) + 0x20
    if style == "fixed-gap":
        offset = up(end(first) - drom, 4) + pick.choice([4, 8, 12, 16, 20, 36, 40])
    elif style == "odd":
        offset += pick.choice([-0x20, -0x1C, -8, 0xE0, 0x1000])
    sections = first + _run(irom + offset, *text)
    if style == "odd" and chip in PSRAM:
        sections.append(Sec(".psram.data", PSRAM[chip] + 0x20, bytes(100), "WA"))
    return sections
