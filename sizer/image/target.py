"""What an ELF file tells about the way it is packed."""

from sizer.arch import architecture_of
from sizer.image.chips import CHIPS
from sizer.image.detect import METADATA, possible_chips
from sizer.image.ledger.facts import read_stack_symbols
from sizer.image.ledger.names import C_SDK_SECTIONS
from sizer.image.mcuboot import read_slot
from sizer.image.packers import APP_DESCRIPTOR, BOOT_DESCRIPTOR, ESPFLASH3, ESPFLASH4, ESPTOOL
from sizer.image.raw import stored_sections
from sizer.model.elf import SHN_ABS, Elf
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
