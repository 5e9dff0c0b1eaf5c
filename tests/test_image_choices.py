"""How the chip, packer and page size are chosen, and how options override them."""

from itertools import pairwise

import msgspec
import pytest
from msgspec.structs import replace

from sizer.image import (
    CHIPS,
    chip_has_fpu,
    measure_image,
    normal_chip,
    normal_packer,
    read_target,
)
from sizer.image.chips import flash_windows
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions, Target
from sizer.readers.elf import parse_elf, read_elf
from tests.elf_writer import Sec, Sym, write_elf
from tests.image_lengths.layouts import MEMORY, descriptor
from tests.paths import elf

C6_LIKE = ("esp32c5", "esp32c6", "esp32c61", "esp32h2", "esp32h21")
RUSTC = Sec(".comment", 0, b"rustc version 1.96.0\0", "")
IDF = Sec(".iram0.text", 0x4080_1000, bytes(8), "AX")


def build(*extra, chip="esp32c6", symbols=(), rodata=b"data", **header):
    machine, _, drom, irom, dram, iram, _ = MEMORY[chip]
    sections = [
        Sec(".rodata", drom + 0x120, rodata),
        Sec(".text", irom + 0x1_0020, bytes(64), "AX"),
        Sec(".fast", iram, bytes(8), "AX"),
        Sec(".data", dram, bytes(8), "WA"),
    ]
    return parse_elf(write_elf([*extra, *sections], symbols, machine, **header), "fw.elf")


def absolute(**values):
    return [Sym(name, value, 0, "ABS", "label") for name, value in values.items()]


def function(name):
    return [Sym(name, 0x4201_0020, 4, ".text")]


def appdesc(page=None, address=0x4200_0020):
    return Sec(".flash.appdesc", address, descriptor(page))


def measure(built, **options):
    return measure_image("fw.elf", built.sections, read_target(built), ImageOptions(**options))


def test_esp_hal_firmware_tells_everything():
    built = read_elf(elf("c6-base"))
    image = measure(built)
    assert (image.format, image.chip, image.packer) == ("esp-app", "esp32c6", "espflash4")
    assert (image.page_size, image.notes) == (65536, ())
    assert measure(replace(built, symbols=())) == image
    target = read_target(built)
    assert msgspec.json.decode(msgspec.json.encode(target), type=Target) == target


@pytest.mark.parametrize(
    ("chip", "expected"),
    [
        *((chip, (chip,)) for chip in ("esp32", "esp32s2", "esp32s3", "esp32p4", "esp32s31")),
        ("esp32c3", ("esp32c3",)),
        ("esp32c2", ("esp32c2", "esp32c3")),
        ("esp32c6", C6_LIKE),
        ("esp32h4", (*C6_LIKE, "esp32h4")),
    ],
)
def test_chips_by_address(chip, expected):
    assert read_target(build(chip=chip)).chips == expected


@pytest.mark.parametrize(
    ("built", "expected"),
    [
        (build(symbols=absolute(IDF_TARGET_ESP32C61=0)), ("esp32c61",)),
        (build(symbols=absolute(CONFIG_SOC_SERIES_ESP32H2=1)), ("esp32h2",)),
        (build(symbols=absolute(IDF_TARGET_ESP32H22=0, memcpy=0x4000_04A4)), C6_LIKE),
        (build(symbols=absolute(memcpy=0x4000_04A4)), ("esp32h2",)),
        (build(symbols=absolute(memcpy=0x4000_04BC)), ("esp32c5", "esp32c61")),
        (build(Sec(".stack", 0x4084_0000, 0x2_E000, "WA")), ("esp32c6",)),
        (build(chip="esp32h4", flags=0x2), ("esp32h4",)),
        (build(Sec(".espressif.metadata", 0, b"ESP-IDFesp32h20", "")), ("esp32h2",)),
        (build(Sec(".espressif.metadata", 0, b"esp32c61", "")), ("esp32c6", "esp32c61")),
        (build(symbols=function("_ZN7esp32c611Peripherals5steal17h0E")), ("esp32c6",)),
        (build(symbols=function("_RNvCs1a_8esp32c615steal")), ("esp32c61",)),
        (build(symbols=function("_ZN9_$LT$esp32h2..GPIO$GT$3ptr17h0E")), ("esp32h2",)),
        (build(symbols=function("_ZN13esp32c6_blink4main17h0E")), C6_LIKE),
        (build(rodata=b"/esp-hal-1.0.0/src/soc/esp32c5/mod.rs"), ("esp32c5",)),
        (build(rodata=b"C:\\cargo\\esp32h2-0.17.0\\src\\lib.rs"), ("esp32h2",)),
        (build(rodata=b"/home/me/esp32c6/src/main.rs"), C6_LIKE),
    ],
)
def test_chips_by_other_evidence(built, expected):
    assert read_target(built).chips == expected


@pytest.mark.parametrize(
    ("machine", "text", "data"),
    [
        ("ARM", 0x4200_0020, 0x4080_0000),
        ("RISCV", 0x2000_0000, 0x8000_0000),  # SiFive
        ("RISCV", 0x4000_0000, 0x4000_1000),  # LiteX, inside the ESP32-P4's flash window
        ("RISCV", 0x2300_0000, 0x4201_4000),  # BL602
        ("RISCV", 0x5000_0000, 0x5000_0400),  # an ESP chip's low-power core
        ("XTENSA", 0x4020_1010, 0x3FFE_8000),  # ESP8266
    ],
)
def test_other_chips_are_raw(machine, text, data):
    sections = [Sec(".text", text, bytes(8), "AX"), Sec(".bss", data, 8, "WA")]
    sections.append(Sec(".data", data + 8, bytes(8), "WA", load=text + 8))
    built = parse_elf(write_elf(sections, machine=machine), "fw.elf")
    assert read_target(built).chips == ()
    assert (measure(built).format, measure(built).length) == ("raw", 16)


def test_unknown_chip_asks_for_it():
    image = measure(build())
    assert (image.length, image.chip) == (None, None)
    assert "--chip" in image.notes[0]
    assert "esp32c5, esp32c6, esp32c61, esp32h2 or esp32h21" in image.notes[0]


@pytest.mark.parametrize(
    ("built", "options", "packer"),
    [
        (build(), {}, "esptool"),
        (build(RUSTC), {}, "espflash3"),
        (build(RUSTC), {"page_size": 0x8000}, "espflash4"),
        (build(RUSTC), {"chip": "esp32c5"}, "espflash4"),
        (build(RUSTC, appdesc()), {}, "espflash4"),
        (build(RUSTC, appdesc()), {"packer": "esptool.py"}, "esptool"),
        (build(RUSTC, IDF, appdesc(), symbols=function("app_main")), {}, "esptool"),
        (build(IDF, appdesc(), symbols=function("_ZN3std2rt10lang_start17h0E")), {}, "espflash4"),
    ],
)
def test_packer(built, options, packer):
    assert measure(built, **{"chip": "esp32c6", **options}).packer == packer


@pytest.mark.parametrize(
    ("built", "options", "page", "noted"),
    [
        (build(), {}, 0x10000, False),
        (build(appdesc(0x4000)), {}, 0x4000, False),
        (build(appdesc(0x4000)), {"page_size": 0x2000}, 0x2000, False),
        (build(appdesc(0x4000)), {"packer": "espflash3"}, 0x10000, True),
        (build(appdesc(address=0x4202_8020)), {}, 0x8000, False),
        (build(appdesc(), symbols=absolute(_esp_mmu_block_size=0x8000)), {}, 0x8000, False),
        (
            build(appdesc(), symbols=absolute(_esp_mmu_page_size=0x8000)),
            {"packer": "espflash4"},
            0x10000,
            True,
        ),
    ],
)
def test_page_size(built, options, page, noted):
    image = measure(built, chip="esp32c6", **options)
    assert (image.page_size, bool(image.notes)) == (page, noted)


def test_bootloader():
    sections = [Sec(".iram_loader.text", 0x4086_E610, bytes(100), "AX")]
    image = measure(parse_elf(write_elf(sections, machine="RISCV"), "boot.elf"))
    assert (image.format, image.chip, image.packer) == ("esp-bootloader", "esp32c6", "esptool")
    assert (image.length, image.page_size, image.step) == (176, None, None)


def test_direct_boot_needs_no_chip():
    sections = [
        Sec(".header", 0x4200_0000, bytes.fromhex("1d04dbae") * 2, load=0),
        Sec(".text", 0x4200_0008, bytes(100), "AX", load=8),
        Sec(".rodata", 0x3C00_006C, bytes(20), load=108),
    ]
    image = measure(parse_elf(write_elf(sections, machine="RISCV"), "fw.elf"))
    assert (image.format, image.length, image.chip) == ("esp-direct-boot", 128, None)


def test_mcuboot_image_is_raw():
    image = measure(build(chip="esp32s3", symbols=absolute(CONFIG_BOOTLOADER_MCUBOOT=1)))
    assert (image.format, image.chip) == ("raw", "esp32s3")
    assert "signature" in image.notes[0]


def test_raw_packer_needs_no_chip():
    image = measure(build(), packer="raw")
    assert (image.format, image.length) == ("raw", 0x4201_0060 - 0x4080_0000)


def test_a_chip_that_fits_overrides_the_one_named():
    image = measure(read_elf(elf("c6-base")), chip="ESP32-H2")
    assert image.chip == "esp32h2"
    assert "looks built for esp32c6" in image.notes[0]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("c6-base", {"chip": "esp32c66"}, 'Did you mean "esp32c6"?'),
        ("c6-base", {"chip": ""}, "Choose from esp32, esp32c2"),
        ("c6-base", {"chip": "esp32s3"}, "runs XTENSA code\n  Use --chip esp32c6."),
        ("c6-base", {"chip": "esp32c3"}, "outside the memory of esp32c3"),
        ("c6-base", {"chip": "esp32p4"}, "where esp32p4 has flash"),
        ("c6-base", {"packer": "esptol"}, 'Did you mean "esptool"?'),
        ("c6-base", {"chip": "esp32c5", "packer": "espflash3"}, "espflash 3 cannot pack"),
        ("c6-base", {"page_size": 32}, "Use --page-size 32K."),
        ("c6-base", {"page_size": 0}, "Use --page-size 8K."),
        ("c6-base", {"page_size": 0x8000, "packer": "espflash3"}, "or --packer esptool"),
        ("m4-base", {"chip": "esp32c6"}, "holds ARM code"),
        ("m4-base", {"packer": "esptool"}, "not for an ESP chip"),
        ("m4-base", {"page_size": 0x8000}, "has no pages"),
    ],
)
def test_options_that_cannot_apply(name, options, words):
    with pytest.raises(SizerError) as raised:
        measure(read_elf(elf(name)), **options)
    assert words in str(raised.value)


def test_spellings():
    assert {normal_chip(text) for text in ("ESP32-C6", " esp32_c6 ", "C6")} == {"esp32c6"}
    assert {normal_packer(text) for text in ("espflash", "Espflash-4")} == {"espflash4"}


def test_chip_facts():
    assert [chip for chip in CHIPS if chip_has_fpu(chip)] == [
        "esp32", "esp32e22", "esp32h4", "esp32p4", "esp32s3", "esp32s31",
    ]  # fmt: skip
    for chip in CHIPS:
        assert all(a.end <= b.origin for a, b in pairwise(CHIPS[chip].regions))


def test_flash_windows():
    target = read_target(build())
    assert flash_windows(target, "ESP32-C6") == ((0x4200_0000, 0x4300_0000),)
    assert flash_windows(target, None) == ((0x4200_0000, 0x4400_0000),)
    assert flash_windows(Target(machine="ARM"), None) == ()
