"""What an ELF file tells about its chip and the way it is packed."""

import re
from collections.abc import Iterator
from itertools import chain

from sizer.arch import architecture_of
from sizer.image.chips import CHIPS, Chip
from sizer.image.layout import (
    APP_DESCRIPTOR,
    BOOT_DESCRIPTOR,
    ESPFLASH3,
    ESPFLASH4,
    ESPTOOL,
    IMAGE_HEADER,
    SEGMENT_HEADER,
)
from sizer.image.ledger.facts import read_stack_symbols
from sizer.image.ledger.names import C_SDK_SECTIONS
from sizer.image.mcuboot import read_slot
from sizer.image.raw import stored_sections
from sizer.model.elf import SHN_ABS, Elf, Section
from sizer.model.image import Boot, Target

_DESCRIPTOR_MAGIC = (0xABCD5432).to_bytes(4, "little")
_DESCRIPTOR_PAGE_BYTE = 180
_DIRECT_BOOT_MAGIC = (0xAEDB041D).to_bytes(4, "little") * 2
_PAGE_SYMBOLS = ("_esp_mmu_page_size", "_esp_mmu_block_size")


def read_target(elf: Elf) -> Target:
    slot, stack = read_slot(elf), read_stack_symbols(elf)
    if all(chip.machine != elf.machine for chip in CHIPS.values()):
        core = architecture_of(elf.machine).read_core(elf)
        return Target(machine=elf.machine, core=core, slot=slot, stack=stack)
    absolute = {s.name: s.address for s in elf.symbols if s.section == SHN_ABS}
    chips = possible_chips(elf, absolute)
    return Target(
        machine=elf.machine,
        chips=chips,
        packer=_packer(elf),
        page_size=_descriptor_page_size(elf),
        linked_page_size=next((absolute[s] for s in _PAGE_SYMBOLS if s in absolute), None),
        boot=_boot(elf, absolute) if chips else "app",
        slot=slot,
        stack=stack,
    )


def _packer(elf: Elf) -> str:
    if not _built_by_cargo(elf):
        return ESPTOOL
    # espflash 4 refuses a file without an app descriptor.
    described = (
        elf.section_named(APP_DESCRIPTOR)
        or elf.section_named(".rodata_desc")
        or any(symbol.name == "esp_app_desc" for symbol in elf.symbols)
    )
    return ESPFLASH4 if described else ESPFLASH3


def _built_by_cargo(elf: Elf) -> bool:
    if elf.section_named(METADATA) or elf.section_named(".rwtext"):
        return True
    if elf.symbols and any(elf.section_named(name) for name in C_SDK_SECTIONS):
        # A Rust library in a C project has no Rust `main`, and is packed by that project's build.
        return any("lang_start" in symbol.name for symbol in elf.symbols)
    comment = elf.section_named(".comment")
    if comment and b"rustc" in bytes(elf.contents(comment)):
        return True
    return any("rust_begin_unwind" in s.name or "panicking" in s.name for s in elf.symbols)


def _descriptor_page_size(elf: Elf) -> int | None:
    section = elf.section_named(APP_DESCRIPTOR)
    descriptor = elf.contents(section) if section else b""
    if descriptor[:4] != _DESCRIPTOR_MAGIC or len(descriptor) <= _DESCRIPTOR_PAGE_BYTE:
        return None
    log2 = descriptor[_DESCRIPTOR_PAGE_BYTE]
    return 1 << log2 if 0 < log2 < 32 else None


def _boot(elf: Elf, absolute: dict[str, int]) -> Boot:
    first = min(stored_sections(elf.sections), key=lambda section: section.load_address)
    if elf.contents(first)[:8] == _DIRECT_BOOT_MAGIC:
        return "direct-boot"
    if "CONFIG_ESP_SIMPLE_BOOT" in absolute:
        return "simple-boot"
    if "CONFIG_BOOTLOADER_MCUBOOT" in absolute:
        return "mcuboot"
    if elf.section_named(BOOT_DESCRIPTOR) or elf.section_named(".iram_loader.text"):
        return "bootloader"
    return "app"


# Which ESP chips an ELF file could be for.

METADATA = ".espressif.metadata"

_NAME = r"esp32(?:[a-z]\d{1,2})?"
_BUILD_SYMBOL = re.compile(rf"(?:(?:CONFIG_)?IDF_TARGET|CONFIG_SOC(?:_SERIES)?)_({_NAME})", re.I)
# The chip's own crate or module, and the source folders of esp-hal and ESP-IDF. A bare folder
# name would not do: projects are often named after some other chip.
_RUST_NAME = re.compile(r"(?<!\d)(?:5(esp32)|7(esp32[a-z]\d)|8(esp32[a-z]\d\d))|\$(esp32\w*)\.\.")
_PATH = re.compile(rf"({_NAME})(?:(?:-hal)?-\d+\.\d+\.\d|[/\\])".encode())
_CHIP_FOLDERS = (b"soc", b"port", b"hal", b"esp_rom")
_MIN_PAGE = min(size for chip in CHIPS.values() for size in chip.pages)


def possible_chips(elf: Elf, absolute: dict[str, int]) -> tuple[str, ...]:
    """One chip if the file tells, else all that fit. `absolute` holds its ABS symbols."""
    if elf.bits != 32 or not elf.little_endian:
        return ()
    stored = stored_sections(elf.sections)
    runs_on = [c for c in CHIPS.values() if c.machine == elf.machine and _can_run(c, stored)]
    if not runs_on:
        return ()
    stated = _stated_chips(elf, absolute)
    named = [chip for chip in runs_on if chip.name in stated]
    chips = named or [chip for chip in runs_on if _has_esp_shape(chip, stored)]
    clues = _layout_clues(elf, chips)
    if named or not stated:  # a chip that is unknown here could be taken for a relative
        clues = chain(clues, _name_clues(elf, absolute, chips))
    while len(chips) > 1 and (clue := next(clues, None)) is not None:
        chips = [chip for chip in chips if chip.name in clue] or chips
    return tuple(chip.name for chip in chips)


def _can_run(chip: Chip, stored: list[Section]) -> bool:
    # What lies wholly in RTC memory is for the low-power core, and is embedded as a raw image.
    regions = {chip.region_at(section.address) for section in stored}
    return all(chip.holds(s) for s in stored if s.executable) and any(
        region and not region.startswith("RTC") for region in regions
    )


def _has_esp_shape(chip: Chip, stored: list[Section]) -> bool:
    """Other chips have memory at some of the same addresses, so lying there is not enough."""
    if any(
        chip.is_flash(s.address) and s.address % _MIN_PAGE == IMAGE_HEADER + SEGMENT_HEADER
        for s in stored
    ):
        return True
    regions = {chip.region_at(section.address) for section in stored}
    return not regions.isdisjoint(chip.telling) and all(chip.holds(section) for section in stored)


def _stated_chips(elf: Elf, absolute: dict[str, int]) -> set[str]:
    """What esp-hal, ESP-IDF or Zephyr wrote down at build time."""
    metadata = elf.section_named(METADATA)
    if metadata is None:
        matches = (_BUILD_SYMBOL.fullmatch(name) for name in absolute)
        return {match[1].lower() for match in matches if match}
    text = bytes(elf.contents(metadata))
    for symbol in elf.symbols:
        if symbol.section == metadata.index and symbol.name == "build_info.CHIP_NAME":
            start = symbol.address - metadata.address
            return {text[start : start + symbol.size].decode(errors="replace")}
    # Without symbols the values run together: "esp32c6" and revision "1" read as "esp32c61".
    return {name for name in CHIPS if re.search(f"{name}(?![a-z][0-9])".encode(), text)}


def _layout_clues(elf: Elf, chips: list[Chip]) -> Iterator[set[str]]:
    """Sets of chips that agree with one kind of evidence each, the strongest first."""
    used = [section for section in elf.sections if section.allocated and section.size]
    yield {c.name for c in chips if any(c.is_ram(s.address) for s in used)}
    yield {c.name for c in chips if all(c.holds(s) for s in used if s.has_contents)}
    yield {c.name for c in chips if all(c.holds(s) for s in used)}
    read_float_use = architecture_of(elf.machine).read_float_use
    if read_float_use and read_float_use(elf).abi not in ("soft", "unknown"):
        yield {chip.name for chip in chips if chip.fpu}


def _name_clues(elf: Elf, absolute: dict[str, int], chips: list[Chip]) -> Iterator[set[str]]:
    yield {c.name for c in chips if all(absolute.get(f, at) == at for f, at in c.rom.items())}
    names = (symbol.name for symbol in elf.symbols if "esp32" in symbol.name)
    yield {"".join(groups) for name in names for groups in _RUST_NAME.findall(name)}
    yield _chips_in_paths(elf)


def _chips_in_paths(elf: Elf) -> set[str]:
    """Panic and assertion messages keep source paths, also in a stripped file."""
    found = set()
    for section in stored_sections(elf.sections):
        text = elf.contents(section)
        for match in _PATH.finditer(text):
            before = bytes(text[max(0, match.start() - 16) : match.start()])
            is_crate = match[0][-1:].isdigit()
            if before.endswith((b"/", b"\\")) and (is_crate or before[:-1].endswith(_CHIP_FOLDERS)):
                found.add(match[1].decode())
    return found
