"""The headroom of images in one flash memory and in several."""

import pytest

import sizer
from tests.builds import RAM, TEXT, made
from tests.elf_writer import Sec, Sym
from tests.gate.helpers import broken, check_one
from tests.memory.programs import (
    USUAL,
    K,
    as_armlink,
    checked,
    code,
    constants,
    figures,
    linked,
    script,
    usual,
    zeros,
)

END = TEXT + 64 * K
QSPI = 0x9000_0000
WITH_QSPI = USUAL + "\nQSPI (r) : o = 0x90000000, l = 64K"


@pytest.mark.parametrize(
    ("extra", "used", "reserved", "headroom"),
    [
        (zeros(".settings", TEXT + 1008, 8 * K), 1008, 8 * K, 56 * K - 1008),
        (zeros(".settings", END - 8 * K, 8 * K), 1008, 8 * K, 56 * K - 1008),
        (zeros(".settings", TEXT + 16 * K, 8 * K), 1008, 8 * K, 16 * K - 1008),
        (zeros(".crash_dump", TEXT + 1008, 64 * K - 1008), 1008, 0, 64 * K - 1008),
        (constants(".version", END - 256, 256), 1008 + 256, 0, 64 * K - 1008 - 256),
    ],
    ids=["after", "top", "middle", "fills", "stored at the top"],
)
def test_what_else_is_in_flash(tmp_path, extra, used, reserved, headroom):
    image = checked(tmp_path, [*usual(), extra], bare=[extra.name])
    assert (image.ok, image.headroom, image.ram) == (True, headroom, 1008)
    assert figures(image, "FLASH") == (used, reserved, 64 * K - used - reserved)


@pytest.mark.parametrize("has_script", [True, False])
def test_a_log_in_flash_is_no_ram_although_nothing_is_copied(tmp_path, has_script):
    sections = [code(".text", TEXT, 100), zeros(".bss", RAM, 1000), zeros(".log", END - K, K)]
    rules = (script(tmp_path) if has_script else "") + "max_ram = 1000"
    image = check_one(tmp_path, rules, linked(tmp_path, sections))
    assert image.ok
    assert any("by its address it is in flash" in note for note in image.notes) is not has_script


@pytest.mark.parametrize(
    ("text", "pictures", "short"),
    [
        (63 * K, K, ["FLASH"]),
        (K, 63 * K, ["QSPI"]),
        (63 * K, 62 * K, ["FLASH", "QSPI"]),
        (K, K, []),
    ],
)
def test_each_flash_keeps_the_headroom(tmp_path, text, pictures, short):
    sections = [*usual(text), constants(".pictures", QSPI, pictures)]
    image = checked(tmp_path, sections, 'min_headroom = "4K"', WITH_QSPI)
    assert [verdict.subject for verdict in broken(image)] == short
    assert image.headroom == 64 * K - max(text + 8, pictures)


@pytest.mark.parametrize(("name", "length"), [("BOOT", "32K"), ("WORDS", "16"), ("PAGE", "8K")])
def test_boot_and_configuration_memory_is_not_held_to_the_headroom(tmp_path, name, length):
    regions = f"{USUAL}\n{name} (rx) : o = 0x1FC00000, l = {length}"
    sections = [*usual(8), code(".startup", 0x1FC0_0000, 16)]
    image = checked(tmp_path, sections, 'min_headroom = "16K"', regions)
    assert (image.ok, image.headroom) == (True, 64 * K - 16)
    assert any(f"leaves out {name}" in note for note in image.notes)


def test_a_slot_inside_the_flash_is_the_capacity_and_counts_once(tmp_path):
    regions = USUAL + "\nAPP (rx) : o = 0x08004000, l = 16K"
    rules = 'limits = [{ region = "FLASH", max = 1007, warn = true }]'
    image = checked(tmp_path, usual(at=TEXT + 16 * K), rules, regions)
    assert (image.capacity, figures(image, "APP")) == (16 * K, (1008, 0, 16 * K - 1008))
    assert figures(image, "FLASH") == (0, 16 * K, 48 * K)
    assert [verdict.value for verdict in broken(image)] == [1008]


def test_a_slot_that_is_overrun_inside_the_flash_fails(tmp_path):
    regions = USUAL + "\nAPP (rx) : o = 0x08004000, l = 1000"
    assert checked(tmp_path, usual(at=TEXT + 16 * K), regions=regions).headroom == -8


@pytest.mark.parametrize(("named", "capacity"), [("FLASH", 64 * K), ("LOW", 16 * K)])
def test_of_two_regions_with_one_origin_the_script_names_one(tmp_path, named, capacity):
    statements = f".text : {{ *(.text) }} > {named}\n.data : {{ *(.data) }} > RAM AT > {named}"
    regions = USUAL + "\nLOW : o = 0x08000000, l = 16K"
    assert checked(tmp_path, usual(), "", regions, statements).capacity == capacity


def test_an_image_that_runs_into_what_is_stored_above_it_fails(tmp_path):
    image = checked(tmp_path, [*usual(), constants(".version", TEXT + 1004, 256)])
    assert (image.ok, image.headroom) == (False, -4)


def test_a_signed_file_starts_where_the_image_does(tmp_path):
    (tmp_path / "fw.bin").write_bytes(b"\x11" * 1000 + b"\x33" * 8 + b"S" * 512)
    image = checked(tmp_path, usual(at=TEXT + 32 * K), 'bin = "fw.bin"')
    assert (image.image, image.headroom) == (1520, 32 * K - 1520)


def test_a_file_that_spans_two_regions_ends_in_the_second(tmp_path):
    regions = "BOOT2 : o = 0x07FFFF00, l = 256\n" + USUAL
    (tmp_path / "fw.bin").write_bytes(b"\x22" * 256 + b"\x11" * 1000 + b"\x33" * 8 + b"S" * 100)
    sections = [constants(".boot2", TEXT - 256, 256), *usual()]
    assert checked(tmp_path, sections, 'bin = "fw.bin"', regions).headroom == 64 * K - 1108


def test_each_part_of_a_split_image_has_its_own_headroom(tmp_path):
    core = [code(".core.text", QSPI, 3000), constants(".core.rodata", QSPI + 3000, 200)]
    base = linked(tmp_path, [*usual(), *core[:1]], "base.elf")
    head = linked(tmp_path, [*usual(2000), *core])
    image = check_one(tmp_path, 'sections = ".core*"\ncapacity = "4K"', head, base)
    assert (image.image, image.flash, image.ram, image.headroom) == (3200, 3200, 0, 896)
    assert (image.diff.flash.delta, image.diff.image.delta) == (200, 200)
    assert "no section that matches .cor" in check_one(tmp_path, 'sections = ".cor"', head).error


def test_a_part_cannot_grow_into_the_other(tmp_path):
    sections = [*usual(), code(".engine", TEXT + 16 * K, 100)]
    image = checked(tmp_path, sections, 'sections = [".text", ".data", ".bss"]')
    assert image.headroom == 16 * K - 1008
    image = checked(tmp_path, sections, 'sections = ".engine"')
    assert (image.image, image.headroom) == (100, 48 * K - 100)
    assert figures(image, "FLASH") == (1108, 0, 64 * K - 1108)


@pytest.mark.parametrize(("name", "ok"), [("in_engine", False), ("in_text", True)])
def test_a_part_is_searched_and_proved_alone(tmp_path, name, ok):
    base = linked(tmp_path, [*usual(), code(".engine", QSPI, 100)], "base.elf")
    head = linked(tmp_path, [*usual(2000), code(".engine", QSPI, 100)])
    rules = f'sections = ".engine"\nzero_delta = "bytes"\nforbid = "symbol:{name}"'
    assert [v.rule for v in broken(check_one(tmp_path, rules, head, base))] == ["forbid"] * (not ok)


def test_a_proof_sees_eeprom(tmp_path):
    base, head = (
        linked(
            tmp_path, [code(".text", 0, 8), Sec(".eeprom", 0x81_0000, data)], name, machine="AVR"
        )
        for name, data in (("a.elf", b"ab"), ("b.elf", b"cd"))
    )
    assert not sizer.prove(base, head, level="bytes").ok


def test_an_avrs_eeprom_and_mapped_flash_are_neither_image_nor_ram(tmp_path):
    sections = [
        code(".text", 0, 100),
        constants(".rodata", 0x8064, 6000, load=100),
        Sec(".data", 0x80_3800, b"\1" * 4, "WA", load=6100),
        Sec(".eeprom", 0x81_0000, b"\1" * 64, "WA"),
        constants(".fuse", 0x82_0000, 4),
    ]
    regions = "text (rx) : o = 0, l = 32K\ndata (rw!x) : o = 0x803800, l = 2K\n"
    regions += "eeprom : o = 0x810000, l = 256\nfuse : o = 0x820000, l = 4"
    image = checked(tmp_path, sections, regions=regions, machine="AVR")
    assert (image.ok, image.image, image.flash, image.ram) == (True, 6104, 6104, 4)
    assert figures(image, "eeprom") == (64, 0, 192)


def test_flash_that_runs_through_a_second_window_is_no_ram(tmp_path):
    sections = [constants(".vectors", TEXT, 512), code(".text", 0x20_0200, 1000, load=TEXT + 512)]
    regions = USUAL + "\nITCM_FLASH (rx) : o = 0x00200000, l = 64K"
    image = checked(tmp_path, [*sections, zeros(".bss", RAM, 8)], regions=regions)
    assert (image.ram, figures(image, "FLASH")[0], figures(image, "ITCM_FLASH")[0]) == (8, 1512, 0)


def test_armlinks_one_segment_stores_the_data_after_the_code(tmp_path):
    build = sizer.load(as_armlink(linked(tmp_path, usual())))
    assert (build.image, build.ram) == (1008, 1008)


ZEPHYR = {
    "CONFIG_BOOTLOADER_MCUBOOT": 1,
    "CONFIG_FLASH_BASE_ADDRESS": TEXT,
    "CONFIG_FLASH_LOAD_SIZE": 64 * K,
    "CONFIG_ROM_START_OFFSET": 512,
}


SCRATCH = {"CONFIG_MCUBOOT_BOOTLOADER_MODE_SWAP_SCRATCH": 1}
NORDIC = {"CONFIG_SOC_FAMILY_NORDIC_NRF": 1}


# With a scratch area, these are the most that `imgtool sign` takes with an RSA-2048 key.
# Without one, MCUboot's app_max_size gives 57,344 B for the signed image in sectors of 4 KiB.
@pytest.mark.parametrize(
    ("config", "capacity"),
    [
        ({"CONFIG_ROM_END_OFFSET": 4246}, 64 * K - 4246),
        (SCRATCH | {"CONFIG_DT_FLASH_WRITE_BLOCK_SIZE": 4}, 63_616),
        (SCRATCH, 62_080),
        ({"CONFIG_MCUBOOT_IMGTOOL_OVERWRITE_ONLY": 1}, 65_168),
        (NORDIC, 57_344 - 336),
    ],
)
@pytest.mark.parametrize("has_script", [True, False])
def test_mcuboots_trailer_comes_off_the_slot_once(tmp_path, config, capacity, has_script):
    regions = USUAL.replace("64K", f"64K - {config.get('CONFIG_ROM_END_OFFSET', 0)}")
    rules = script(tmp_path, regions) if has_script else ""
    for spare in (0, -1):
        head = linked(tmp_path, usual(capacity - 8 - spare), absolute=ZEPHYR | config)
        image = check_one(tmp_path, rules, head)
        assert (image.capacity, image.headroom, image.ok) == (capacity, spare, not spare)


def test_mcuboots_header_comes_off_the_slot_where_the_image_lacks_it(tmp_path):
    config = ZEPHYR | {"CONFIG_ROM_END_OFFSET": 4 * K}
    head = linked(tmp_path, usual(at=TEXT + 512), absolute=config)
    assert check_one(tmp_path, "", head).capacity == 60 * K - 512


@pytest.mark.parametrize("has_script", [True, False])
@pytest.mark.parametrize(("size", "outcome"), [(30_000, True), (50_000, None), (63_000, False)])
def test_an_unknown_sector_size_decides_no_verdict(tmp_path, has_script, size, outcome):
    rules = script(tmp_path) if has_script else ""
    image = check_one(tmp_path, rules, linked(tmp_path, usual(size), absolute=ZEPHYR))
    assert image.ok is bool(outcome)
    assert ("sector size" in (image.error or "")) is (outcome is None)


def test_a_slot_that_only_the_devicetree_has_needs_the_script(tmp_path):
    config = NORDIC | {"CONFIG_BOOTLOADER_MCUBOOT": 1, "CONFIG_FLASH_USES_MAPPED_PARTITION": 1}
    head = linked(tmp_path, usual(), absolute=config)
    assert "size of its slot" in check_one(tmp_path, "", head).error
    assert check_one(tmp_path, script(tmp_path), head).capacity == 57_344 - 336


@pytest.mark.parametrize(
    ("in_ram", "end"),
    [
        (
            [
                Sec("datas", RAM, b"\1" * 4, "WA", load=TEXT + 1004),
                Sec("k_timer_area", RAM + 8, b"\2" * 8, "WA", load=TEXT + 1012, align=8),
            ],
            1020,
        ),
        (
            [zeros(".stack", RAM, 4 * K), Sec(".data", RAM + 4 * K, b"\1" * 8, load=TEXT + 5100)],
            5108,
        ),
    ],
    ids=["ALIGN_WITH_INPUT", "NOLOAD with a load address"],
)
def test_a_gap_that_moves_with_the_image_is_not_its_headroom(tmp_path, in_ram, end):
    assert checked(tmp_path, [code(".text", TEXT, 1004), *in_ram]).headroom == 64 * K - end


def test_compressed_data_counts_packed_in_flash_and_whole_in_ram(tmp_path):
    data = Sec("RW_IRAM1", RAM, b"\x33" * 8, "WA", load=TEXT + 1000)
    symbols = [Sym("table", RAM, 600, "RW_IRAM1", "object")]
    sections = [code("ER_IROM1", TEXT, 1000), data, zeros("ZI", RAM + 600, 1000)]
    build = sizer.load(as_armlink(made(tmp_path, sections, symbols)))
    assert (build.image, build.flash, build.ram) == (1008, 1008, 1600)
