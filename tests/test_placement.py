"""What counts as flash, as RAM, as a reserve, and as nothing."""

import pytest

import sizer
from tests.builds import RAM, TEXT, built, made, sizes
from tests.elf_writer import Sec, Sym
from tests.paths import elf

CODE = Sec(".text", TEXT, b"\x11" * 256, "AX")
DATA = Sec(".data", RAM, b"\x22" * 16, "WA", load=TEXT + 256)
BSS = Sec(".bss", RAM + 16, 100, "WA")


def charged(path, **options):
    build = sizer.load(path, **options)
    flash, ram = (sizer.report(build, by="section", space=space) for space in ("flash", "ram"))
    return sizes(flash.rows), sizes(ram.rows), flash.reserves


def test_data_is_charged_to_both(tmp_path):
    flash, ram, _ = charged(made(tmp_path, [CODE, DATA, BSS]))
    assert (flash, ram) == ({".text": 256, ".data": 16}, {".data": 16, ".bss": 100})


def test_writable_sections_in_flash_at_zero_are_not_ram(tmp_path):
    sections = [
        Sec("rom_start", 0, b"\1" * 64, "WAX"),
        Sec("sw_isr_table", 64, b"\1" * 32, "WA"),
        Sec("datas", RAM, b"\1" * 8, "WA", load=96),
        Sec("noinit", RAM + 8, 40, "WA"),
        Sec(".defmt", 0, b"\1" * 20, ""),
    ]
    flash, ram, _ = charged(made(tmp_path, sections))
    assert flash == {"rom_start": 64, "sw_isr_table": 32, "datas": 8}
    assert ram == {"datas": 8, "noinit": 40}


def test_placeholders_and_erased_flash_count_for_nothing(tmp_path):
    sections = [
        Sec(".text_gap", TEXT - 64, 64),
        CODE,
        DATA,
        Sec(".mirror", RAM, 16, "WA"),
        BSS,
        Sec(".rodata_dummy", TEXT + 0x8000, bytes(32)),
        Sec(".settings", TEXT + 0x3F000, 4096, "WA"),
    ]
    flash, ram, _ = charged(made(tmp_path, sections))
    assert (set(flash), set(ram)) == ({".text", ".data"}, {".data", ".bss"})


def test_on_an_esp_chip_its_address_map_decides(tmp_path):
    sections = [
        Sec(".iram0.text", 0x4080_0000, b"\1" * 64, "AX"),
        Sec(".dram0.dummy", 0x4080_0000, 64, "WA"),
        Sec(".flash.text", 0x4200_0020, b"\1" * 128, "AX"),
        Sec(".flash.rodata", 0x4201_0020, b"\1" * 32, "WA"),
    ]
    flash, ram, _ = charged(made(tmp_path, sections, machine="RISCV"), chip="esp32c6")
    assert (sum(flash.values()), ram) == (224, {".iram0.text": 64})


def test_a_stack_that_fills_ram_does_not_hide_growth():
    change = sizer.diff(built("c6-base"), built("c6-leak"))
    assert (change.ram.delta, change.reserves[".stack"].delta) == (224, -224)


@pytest.mark.parametrize(
    ("stack", "symbols", "is_reserve"),
    [
        (Sec(".stack", RAM + 116, 0x8000 - 116, "WA"), [], True),
        (Sec(".heap", RAM + 116, 0x8000 - 116, "WA"), [], True),
        (Sec(".stack", RAM + 116, 0x800, "WA"), [], False),
        (Sec(".stack_dummy", RAM + 0x7800, 0x800, "WA"), [], False),
        (
            Sec(".stack", RAM + 0x400, 0x800, "WA"),
            [Sym("STACK_SIZE", 0x800, 0, "ABS", "label")],
            False,
        ),
        (
            Sec(".heap", RAM + 116, 0x8000 - 116, "WA"),
            [Sym("POOL", RAM + 116, 64, ".heap", "object")],
            False,
        ),
    ],
)
def test_only_a_stack_or_heap_that_takes_what_is_left_is_a_reserve(
    tmp_path, stack, symbols, is_reserve
):
    _, ram, reserves = charged(made(tmp_path, [CODE, DATA, BSS, stack], symbols))
    assert (stack.name in reserves, stack.name in ram) == (is_reserve, not is_reserve)


def test_regions_come_from_the_map_or_the_chip(link_map):
    build = sizer.load(elf("c-base"), map=link_map("c-base"))
    assert sizes(sizer.report(build, by="region").rows) == {"FLASH": 6588}
    by_chip = sizes(sizer.report(built("c6-base"), by="region").rows)
    assert len(by_chip) == 2
    assert max(by_chip.values()) > 36_000


def test_an_esp_stack_is_a_reserve_with_reclaimed_ram_after_it(tmp_path):
    sections = [
        Sec(".bss", 0x4080_0000, 0x88, "WA"),
        Sec(".stack", 0x4080_0088, 0x6E610 - 0x88),
        Sec(".dram2_uninit", 0x4086_E610, 0x10000, "WA"),
        Sec(".text", 0x4200_0020, b"\1" * 128, "AX"),
    ]
    _, ram, reserves = charged(made(tmp_path, sections, machine="RISCV"), chip="esp32c6")
    assert (ram, reserves) == ({".bss": 0x88, ".dram2_uninit": 0x10000}, {".stack": 0x6E588})
