"""Stacks, heaps and overlays in the regions of a script."""

import pytest

import sizer
from tests.builds import RAM, TEXT, sizes
from tests.elf_writer import Sec
from tests.gate.helpers import broken, check_one
from tests.memory.programs import (
    USUAL,
    K,
    checked,
    code,
    figures,
    linked,
    script,
    usual,
    value_of,
    zeros,
)

END = RAM + 20 * K
ROOM = 'limits = [{ region = "RAM", min_headroom = 0 }]'
WITH_SRAM2 = USUAL + "\nSRAM2 (rw) : o = 0x10000000, l = 16K"


@pytest.mark.parametrize(
    ("reserves", "reserved", "headroom"),
    [
        ([], 0, 20 * K - 1008),
        ([zeros(".stack", END - 2 * K, 2 * K)], 2 * K, 18 * K - 1008),
        ([zeros(".stack", RAM + 8 * K, 2 * K)], 2 * K, 8 * K - 1008),
        ([zeros(".stack", RAM + 1008, 2 * K)], 2 * K, 18 * K - 1008),
        ([zeros(".stack", RAM + 1008, 20 * K - 1008)], 0, 20 * K - 1008),
        (
            [zeros(".heap", RAM + 1008, 18 * K - 1008), zeros(".stack", END - 2 * K, 2 * K)],
            2 * K,
            18 * K - 1008,
        ),
        ([zeros(".heap", RAM + 1008, 16 * K - 1008)], 4 * K, 16 * K - 1008),
        ([zeros(".stack", END - 3000, 3000)], 3000, 20 * K - 4008),
    ],
    ids=["none", "top", "middle", "after", "fills", "heap and top", "heap below the top", "odd"],
)
def test_the_room_ends_where_a_fixed_reserve_begins(tmp_path, reserves, reserved, headroom):
    image = checked(tmp_path, [*usual(), *reserves], ROOM)
    assert figures(image, "RAM") == (1008, reserved, 20 * K - 1008 - reserved)
    assert value_of(image, "limits.min_headroom") == headroom


def test_variables_on_top_of_the_stack_grow_downwards(tmp_path):
    image = checked(tmp_path, [code(".text", TEXT, 100), zeros(".bss", END - 1000, 1000)], ROOM)
    assert value_of(image, "limits.min_headroom") == figures(image, "RAM")[2] == 20 * K - 1000


def test_ram_below_the_first_section_is_not_the_programs(tmp_path):
    image = checked(tmp_path, [code(".text", TEXT, 100), zeros(".bss", RAM + 8 * K, 1000)], ROOM)
    assert figures(image, "RAM") == (1000, 8 * K, 12 * K - 1000)


def test_the_least_heap_and_stack_are_a_reserve_with_a_name(tmp_path):
    script(tmp_path)
    path = linked(tmp_path, [*usual(), zeros("._user_heap_stack", RAM + 1008, 2 * K)])
    report = sizer.report(sizer.load(path, memory=tmp_path / "link.ld"), space="ram", by="crate")
    assert sizes(report.rows)["[stack and heap]"] == 2 * K
    assert (report.ram, figures(report, "RAM")) == (1008 + 2 * K, (1008, 2 * K, 18 * K - 1008))


@pytest.mark.parametrize(
    ("move", "free", "is_guessed"),
    [(". += 4K;", 0, False), (". = ORIGIN(RAM) + LENGTH(RAM);", 4 * K, False), ("", 4 * K, True)],
)
def test_the_script_tells_whether_a_stack_at_the_end_gives_way(tmp_path, move, free, is_guessed):
    sections = [*usual(bss=16 * K - 8), zeros(".stack", END - 4 * K, 4 * K)]
    image = checked(
        tmp_path, sections, "max_ram = 30_000", statements=f".stack (NOLOAD) : {{ {move} }} > RAM"
    )
    assert figures(image, "RAM")[2] == free
    assert any("by its name and place" in note for note in image.notes) is is_guessed


@pytest.mark.parametrize(
    ("rules", "is_refused"),
    [
        ('max_ram = "18K"', True),
        ('max_ram = "20K"', False),
        ('limits = [{ region = "RAM", min_headroom = "1K" }]', True),
    ],
)
def test_no_limit_passes_on_the_guess_that_a_round_stack_gives_way(tmp_path, rules, is_refused):
    image = checked(tmp_path, [*usual(bss=16 * K - 8), zeros(".stack", END - 4 * K, 4 * K)], rules)
    assert ("may take what is left" in (image.error or "")) is is_refused


def test_a_stack_at_the_start_of_its_own_region_is_fixed(tmp_path):
    image = checked(tmp_path, [*usual(), zeros(".stack", 0x1000_0000, 2 * K)], regions=WITH_SRAM2)
    assert figures(image, "SRAM2") == (0, 2 * K, 14 * K)


@pytest.mark.parametrize("at", [0x1000_0000, END], ids=["apart", "adjoining"])
@pytest.mark.parametrize("has_script", [True, False])
def test_a_second_heap_hides_no_growth(tmp_path, has_script, at):
    first = zeros(".heap", RAM + 1008, 20 * K - 1008)
    base = linked(tmp_path, [*usual(), first, zeros(".heap2", at, 16 * K)], "base.elf")
    second = [zeros(".sram2", at, 3000), zeros(".heap2", at + 3000, 16 * K - 3000)]
    regions = WITH_SRAM2.replace("0x10000000", hex(at))
    rules = (script(tmp_path, regions) if has_script else "") + "max_ram_growth = 0"
    image = check_one(tmp_path, rules, linked(tmp_path, [*usual(), first, *second]), base)
    assert (image.diff.ram.base, value_of(image, "max_ram_growth")) == (1008, 3000)


def test_a_stack_that_had_a_memory_to_itself_hides_no_growth(tmp_path):
    base = linked(tmp_path, [*usual(), zeros(".stack", 0x1000_0000, 16 * K)], "base.elf")
    shared = [zeros(".fast", 0x1000_0000, 3000), zeros(".stack", 0x1000_0BB8, 16 * K - 3000)]
    head = linked(tmp_path, [*usual(), *shared])
    assert (sizer.diff(base, head).ram.delta, sizer.diff(head, base).ram.delta) == (3000, -3000)


def test_ram_holds_the_larger_overlay_and_flash_both(tmp_path):
    modes = [
        code(".encode", RAM + 1008, 3000, load=TEXT + 1008),
        code(".decode", RAM + 1008, 4000, load=TEXT + 4008),
    ]
    image = checked(tmp_path, [*usual(), *modes])
    assert (image.ok, image.flash, image.ram) == (True, 8008, 5008)
    assert figures(image, "RAM")[0] == 5008
    assert sum(sizes(sizer.report(tmp_path / "fw.elf", space="ram").rows).values()) == 5008


@pytest.mark.parametrize(("radio", "audio", "growth"), [(2000, 10_000, 6000), (3900, 4000, 0)])
def test_only_the_larger_scratch_area_is_growth(tmp_path, radio, audio, growth):
    def build(name, *lengths):
        areas = [zeros(f".area{n}", RAM + 1008, size) for n, size in enumerate(lengths)]
        return linked(tmp_path, [*usual(), *areas], name)

    change = sizer.diff(build("a.elf", 2000, 4000), build("b.elf", radio, audio), space="ram")
    assert change.ram.delta == sum(row.delta for row in change.rows) == growth


def test_max_ram_counts_all_that_overlays_cover(tmp_path):
    head = linked(
        tmp_path, [*usual(), zeros(".a", RAM + 1008, 2000), zeros(".b", RAM + 2008, 2000)]
    )
    assert [check_one(tmp_path, f"max_ram = {n}", head).ok for n in (4007, 4008)] == [False, True]


def test_a_section_that_is_aligned_to_a_page_moves_by_whole_pages(tmp_path):
    pages = Sec(".dma", RAM + 4 * K, 15 * K, "WA", align=4 * K)
    image = checked(tmp_path, [*usual(bss=4 * K - 108), pages], ROOM)
    assert (value_of(image, "limits.min_headroom"), figures(image, "RAM")[2]) == (100, K)


def test_variables_that_run_into_a_pinned_stack_are_an_overrun(tmp_path):
    image = checked(tmp_path, [*usual(bss=8 * K + 92), zeros(".stack", RAM + 8 * K, 2 * K)])
    assert [(v.subject, v.excess) for v in broken(image)] == [("RAM", 100)]
    assert figures(image, "RAM")[2] == -100


@pytest.mark.parametrize(
    ("address", "ok"), [(END - 256, True), (END - 252, False), (END, False), (0x3000_0000, False)]
)
def test_a_section_outside_the_regions_fails(tmp_path, address, ok):
    assert checked(tmp_path, [*usual(), zeros(".mailbox", address, 256)]).ok is ok


def test_a_report_notes_a_section_outside_the_regions(tmp_path):
    script(tmp_path)
    path = linked(tmp_path, [*usual(), zeros(".dma", 0x3000_0000, 256)])
    report = sizer.report(sizer.load(path, memory=tmp_path / "link.ld"), space="ram", by="region")
    assert "fw.elf: .dma has 256 B at 0x30000000, which is in no region." in report.notes
    assert sizes(report.rows) == {"RAM": 1008, "[no region]": 256}


def test_an_image_that_runs_from_ram_shares_it_with_its_variables(tmp_path):
    sections = [code(".text", RAM, 5000), zeros(".bss", RAM + 5000, 10_000)]
    image = checked(tmp_path, sections, regions="RAM : o = 0x20000000, l = 20K")
    assert image.headroom == figures(image, "RAM")[2] == 20 * K - 15_000


def test_a_region_limit_follows_a_region_that_the_base_called_otherwise(tmp_path):
    script(tmp_path, USUAL.replace("RAM", "SRAM"))
    base = sizer.load(linked(tmp_path, usual(), "base.elf"), memory=tmp_path / "link.ld")
    base.save(tmp_path / "base.json")
    rules = script(tmp_path) + 'limits = [{ region = "RAM", max_growth = 0 }]'
    image = check_one(tmp_path, rules, linked(tmp_path, usual(bss=1100)), tmp_path / "base.json")
    assert value_of(image, "limits.max_growth") == 100
