"""The SRAM of the ESP chips, through their windows."""

import pytest

import sizer
from sizer.image import CHIPS
from sizer.image.ledger.banks import views_of
from tests.builds import built, made
from tests.elf_writer import Sec, Sym
from tests.gate.helpers import broken, check_one
from tests.memory.programs import K, code, constants, figures, linked, script, value_of, zeros

# In KiB, from the data sheets, without RTC memory.
SRAM = {
    "esp32": 520, "esp32c2": 272, "esp32c3": 400, "esp32c5": 384, "esp32c6": 512, "esp32c61": 320,
    "esp32h2": 320, "esp32h21": 320, "esp32p4": 768, "esp32s2": 320, "esp32s3": 512,
    "esp32s31": 512,
}  # fmt: skip


@pytest.mark.parametrize("name", SRAM)
def test_a_chips_banks_add_up_to_its_sram_and_hold_their_windows(name):
    chip = CHIPS[name]
    assert sum(bank.length for bank in chip.banks if "RTC" not in bank.name) == SRAM[name] * K
    for view in views_of(chip):
        start, end = view.in_bank(view.range.origin, view.range.end)
        assert view.bank.start <= start < end <= view.bank.start + view.bank.length


def c3(folder, iram, bss, dummy=True):
    data = 0x3FC8_0000 + iram * dummy
    sections = [
        code(".iram0.text", 0x4038_0000, iram),
        *([zeros(".dram0.dummy", 0x3FC8_0000, iram)] if dummy else []),
        zeros(".dram0.bss", data, bss),
        code(".flash.text", 0x4200_0020, 64),
    ]
    return linked(folder, sections, machine="RISCV")


def room(region, chip="esp32c3"):
    return f'chip = "{chip}"\nlimits = [{{ region = "{region}", min_headroom = 0, max = "1M" }}]'


@pytest.mark.parametrize(("window", "size"), [("IRAM", 10_000), ("DRAM", 50_000), ("SRAM", 60_000)])
def test_two_windows_have_their_own_sizes_and_one_room(tmp_path, window, size):
    image = check_one(tmp_path, room(window), c3(tmp_path, 10_000, 50_000))
    free = 0x4E710 - 60_000  # the length of ESP-IDF's dram0_0_seg
    assert figures(image, "SRAM") == (60_000, 400 * K - 0x4E710, free)
    assert (value_of(image, "limits.max"), value_of(image, "limits.min_headroom")) == (size, free)


@pytest.mark.parametrize("window", ["iram", "dram", "IRAM"])
def test_a_script_says_how_much_of_the_sram_the_linker_has(tmp_path, window):
    regions = "iram : o = 0x40380000, l = 100K\ndram : o = 0x3FC80000, l = 100K\n"
    rules = script(tmp_path, regions + "irom : o = 0x42000020, l = 4M") + room(window)
    image = check_one(tmp_path, rules, c3(tmp_path, 10_000, 50_000))
    assert [region.name for region in image.regions] == ["SRAM", "RTC"]
    assert value_of(image, "limits.min_headroom") == figures(image, "SRAM")[2] == 100 * K - 60_000


def test_a_scripts_region_can_be_overrun_while_the_sram_is_not(tmp_path):
    regions = "iram : o = 0x40380000, l = 9000\ndram : o = 0x3FC80000, l = 100K\n"
    rules = script(tmp_path, regions + "irom : o = 0x42000020, l = 4M") + 'chip = "c3"'
    image = check_one(tmp_path, rules, c3(tmp_path, 10_000, 50_000))
    assert [(verdict.subject, verdict.excess) for verdict in broken(image)] == [("iram", 1000)]


def test_an_empty_region_of_the_script_is_free_unless_the_chip_takes_it(tmp_path):
    regions = "ram : o = 0x40800000, l = 0x6E610\nreclaimed : o = 0x4086E610, l = 64K\n"
    regions += "lp : o = 0x50000000, l = 16K - 24\nlp_kept : o = 0x50003FE8, l = 24"
    sections = [code(".text", 0x4080_0000, 100), zeros(".rtc_reserved", 0x5000_3FE8, 24)]
    head = linked(tmp_path, sections, machine="RISCV")
    image = check_one(tmp_path, script(tmp_path, regions) + 'chip = "c6"', head)
    assert (figures(image, "RAM")[2], figures(image, "RTC")[2]) == (0x6E610 - 100, 16 * K - 24)


def test_code_and_data_in_the_same_cells_fail(tmp_path):
    image = check_one(tmp_path, 'chip = "c3"', c3(tmp_path, 10_000, 50_000, dummy=False))
    assert [(verdict.subject, verdict.excess) for verdict in broken(image)] == [("SRAM", 10_000)]


@pytest.mark.parametrize(("iram", "free", "in_dram"), [(120_000, 11_072, 0), (129 * K, 0, K)])
def test_an_esp32s_iram_ends_after_128_kib_and_goes_on_in_dram(tmp_path, iram, free, in_dram):
    sections = [code(".iram0.text", 0x4008_0000, iram), code(".flash.text", 0x400D_0020, 64)]
    image = check_one(tmp_path, room("IRAM", "esp32"), linked(tmp_path, sections, machine="XTENSA"))
    assert (figures(image, "IRAM")[2], figures(image, "DRAM")[0]) == (free, in_dram)


def test_growth_below_a_stack_and_a_heap_is_seen(tmp_path):
    def build(name, bss):
        sections = [
            zeros(".bss", 0x4080_0000, bss),
            zeros(".stack", 0x4080_0000 + bss, 0x6E610 - bss),
            zeros(".dram2_uninit", 0x4086_E610, 64 * K),
            code(".text", 0x4200_0020, 64),
        ]
        symbols = [Sym("HEAP", 0x4086_E610, 64 * K, ".dram2_uninit", "object")]
        return made(tmp_path, sections, symbols, name, machine="RISCV")

    rules = 'chip = "c6"\nlimits = [{ region = "RAM", max_growth = 0 }]'
    image = check_one(tmp_path, rules, build("b.elf", 6000), build("a.elf", 1000))
    assert value_of(image, "limits.max_growth") == 5000
    change = image.diff.regions[0]
    assert (change.used.delta, change.reserved.delta, change.free.delta) == (5000, 0, -5000)
    kinds = [(part.name, part.kind) for part in image.regions[0].parts]
    assert kinds == [
        (".bss", "data"),
        (".stack", "stack"),
        ("HEAP in .dram2_uninit", "heap"),
        ("ROM", "taken"),
    ]


def test_a_real_build_has_the_whole_sram():
    report = sizer.report(built("c6-base"))
    assert figures(report, "RAM")[2] == report.reserves[".stack"]
    assert report.regions[0].length == 512 * K


@pytest.mark.parametrize("size", [4396, 4400])
def test_simple_boot_fills_a_gap_that_alignment_left(tmp_path, size):
    sections = [
        code(".iram0.text", 0x4008_0000, 30_000),
        Sec(".dram0.data", 0x3FFB_0000, bytes(6000), "WA"),
        constants(".flash.rodata", 0x3F40_0000, size),
        constants("device_area", 0x3F40_0000 + 4400, 320, align=16),
        code(".flash.text", 0x400D_0000, 18_008),
    ]
    config = {"CONFIG_ESP_SIMPLE_BOOT": 1, "CONFIG_SOC_ESP32": 1}
    path = linked(tmp_path, sections, absolute=config, machine="XTENSA")
    assert sizer.load(path).image == 131_696  # as esptool 5.7 packs both


@pytest.mark.parametrize(
    ("marks", "takes_1750k", "takes_own_subtype"),
    [((".rwtext",), True, False), ((".iram0.text", ".flash.appdesc"), False, True)],
    ids=["esp-hal", "ESP-IDF"],
)
def test_a_table_is_read_as_the_builds_own_tools_do(
    tmp_path, marks, takes_1750k, takes_own_subtype
):
    sections = [
        code(".text", 0x4201_0020, 64),
        *map(code, marks, (0x4038_0000, 0x3C00_0020), (8, 8)),
    ]
    head = linked(tmp_path, sections, machine="RISCV")
    tables = {"a,app,factory,,1750K": takes_1750k, "a,app,0,,1M\nc,data,own,,4K": takes_own_subtype}
    for table, is_taken in tables.items():
        (tmp_path / "table.csv").write_text(table)
        assert check_one(tmp_path, 'chip = "c3"\npartitions = "table.csv"', head).ok is is_taken


@pytest.mark.parametrize(("count", "ok"), [(15, True), (16, False)])
def test_an_image_with_more_segments_than_the_bootloader_loads_fails(tmp_path, count, ok):
    parts = [constants(f".part{n}", 0x3FC8_0000 + n * K, 8) for n in range(count)]
    head = linked(tmp_path, [code(".flash.text", 0x4200_0020, 64), *parts], machine="RISCV")
    assert check_one(tmp_path, 'chip = "esp32c3"', head).ok is ok


SHORT = "CONFIG_SECURE_BOOT_ALLOW_SHORT_APP_PARTITION=y\n"


# The lengths are those of `esptool elf2image`, with --secure-pad-v2 unless the partition may be
# short, and then `espsecure sign-data`.
@pytest.mark.parametrize(
    ("name", "text", "length"),
    [
        ("sdkconfig", "# CONFIG_SECURE_BOOT is not set\nCONFIG_SOC_SECURE_BOOT_V2_RSA=y\n", 1152),
        ("sdkconfig", "CONFIG_SECURE_SIGNED_APPS_RSA_SCHEME=y\r\n", 69_632),
        ("sdkconfig", "CONFIG_SECURE_SIGNED_APPS_RSA_SCHEME=y\n" + SHORT, 8192),
        ("sdkconfig", 'CONFIG_IDF_TARGET="esp32s3"\nCONFIG_SECURE_BOOT=y\n', 1152),
        ("sdkconfig.defaults", "\ufeffCONFIG_SECURE_BOOT=y\n", 69_632),
        ("build/config/sdkconfig.h", "#define CONFIG_SECURE_SIGNED_APPS 1\n", 69_632),
    ],
)
def test_a_signature_that_sdkconfig_asks_for_counts(tmp_path, name, text, length):
    (tmp_path / "build/config").mkdir(parents=True)
    (tmp_path / "old/build").mkdir(parents=True)
    (tmp_path / name).write_bytes(text.encode())
    head, base = (c3(tmp_path / folder, 1000, 8) for folder in ("build", "old/build"))
    assert sizer.load(head, chip="esp32c3").image == length
    image = check_one(tmp_path, 'chip = "esp32c3"\ncapacity = "64K"', head, base)
    assert (image.image, image.ok, image.diff.image.delta) == (length, length <= 64 * K, 0)
