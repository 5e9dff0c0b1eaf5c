"""The treemap, the tree and the search. Their figures must be those of the commands."""

import pytest

import sizer
from tests.builds import built, deltas, sizes, under
from tests.page.builds import LEAK, REPORT, figures, table
from tests.paths import elf

CHOSEN = '.readings [aria-pressed="true"]'


def nonzero(rows):
    return {name: size for name, size in rows.items() if size}


def test_ram_stands_beside_flash(show):
    page = show("report", elf("c-base"))
    for space in ("flash", "ram"):
        expected = sizer.report(built("c-base"), by="crate", space=space).rows
        assert nonzero(page.rows(1, space)) == sizes(expected)
    assert page.text(".heads").startswith("library, symbol")
    page.click(".spaces button", "RAM")
    assert page.sizes(1, "ram") == sorted(page.sizes(1, "ram"), reverse=True)


@pytest.mark.parametrize("by", ["section", "kind", "group"])
def test_a_diff_has_the_rows_of_the_command(by, show):
    expected = sizer.diff(built("c6-base"), built("c6-leak"), by=by).rows
    assert nonzero(show(*LEAK, at=f"#by={by}").rows(1)) == nonzero(deltas(expected))


def test_base_and_head_stand_beside_the_chosen_space(show):
    page = show("diff", elf("c-base"), elf("cpp-base"), at="#by=symbol")
    for space in ("RAM", "flash"):
        page.click(".spaces button", space)
        assert page.text(".heads .sides + .size") == space
        base, head = page.texts(".row .sides")[0].replace(",", "").split(" → ")
        assert figures(page.texts(".row .sides + .size")[0]) == [int(head) - int(base)]


def test_source_folders_nest(show):
    page = show("report", elf("c-base"), at="#by=folder")
    assert sum(page.sizes(1)) == built("c-base").flash
    expected = sizer.report(built("c-base"), by="directory").rows
    assert page.rows(1)["components"] == sum(
        row.bytes for row in expected if row.name.startswith("components/")
    )
    page.search("sensor_read")
    names = page.texts(".row .name")
    assert names[-2:] == ["sensor.c", "sensor_read"]
    assert names[:-2] == ["components/sensor"]


def test_a_variable_opens_to_its_fields(show):
    page = show("report", elf("cpp-base"), at="#by=symbol&space=ram")
    page.click(".row", "keys")
    assert page.rows(2, "ram") == {"items_": 50, "next_": 4, "[padding]": 2}


def test_a_crates_strings_are_one_row(show):
    rows = under(sizer.report(built("c6-leak"), by="crate,symbol").rows, "opcodes")
    strings = [row.bytes for row in rows if row.name.startswith('"')]
    page = show(*REPORT)
    page.click(".row", "opcodes")
    assert page.rows(2)[f"{len(strings)} strings"] == sum(strings)
    assert sum(page.sizes(2)) == sum(row.bytes for row in rows)
    page.click(".row", " strings")
    assert sum(page.sizes(3)) == sum(strings)


def test_a_crates_name_gives_the_crate_and_not_every_row_with_that_text(show):
    crates = sizes(sizer.report(built("c6-leak"), by="crate").rows)
    page = show(*REPORT)
    page.search("core")
    assert page.text(CHOSEN).startswith(f"crate core: {crates['core']:,} B flash")
    assert page.rows(1) == {"core": crates["core"]}
    page.click(".readings button", "names with")
    assert sum(page.sizes(1)) > crates["core"]
    assert "matches only" in page.texts(".row .tag")

    page.search("ESP-*")
    assert page.rows(1) == {name: n for name, n in crates.items() if name.startswith("esp_")}
    page.search("no such (name[")
    assert page.text(".readings") == "No match"
    page.search("")
    assert sum(page.sizes(1)) == 43_844


def test_a_tag_finds_the_rows_that_carry_it(show):
    page = show("diff", elf("c-base"), elf("c-grown"))
    page.search("new")
    assert page.rows(2) == {"sensor_smooth": 28}
    assert page.texts('.row[aria-level="2"] .tag') == ["new"]
    page.search("grew table")
    assert page.rows(2) == {"calibration_table": 192}


def test_tiles_fill_the_map_in_proportion(show):
    page = show("diff", elf("c-base"), elf("c-grown"), at="#by=symbol")
    whole, tiles = page.find(".map").rect, page.driver.find_elements("css selector", ".tile.grew")
    shares = [t.rect["width"] * t.rect["height"] / whole["width"] / whole["height"] for t in tiles]
    assert shares == pytest.approx([192 / 228, 28 / 228, 8 / 228], abs=0.005)


def test_any_row_gives_the_chain_that_keeps_it_linked(show):
    expected = sizer.why(built("c6-leak"), "opcodes::float_code")
    page = show(*REPORT)
    page.click(".row", "opcodes")
    assert page.texts(".chain button")[-1].startswith("opcodes::")
    page.click(".row", table())
    for fold in page.driver.find_elements("css selector", ".detail summary"):
        fold.click()
    assert page.texts(".chain button") == [*(k.label or k.name for k in expected.chain), table()]
    assert expected.root in page.text(".chain")
    assert "engine::resolve" in page.text(".chain")
    page.click(".chain button", "opcodes::float_code")
    assert page.focused()[0] == "opcodes::float_code"


def test_a_row_that_is_gone_has_its_chain_from_base(show):
    page = show("diff", elf("c6-leak"), elf("c6-base"))
    page.click(".row", table())
    assert page.text(".detail h4") == "In base, it was linked through"
    assert page.texts(".chain button")[-2:] == ["opcodes::float_code", table()]


def test_the_options_set_how_the_page_starts(show):
    page = show(*REPORT, "--by", "kind,module", "--filter", "float_code", "--top", "1")
    assert page.text(".heads").startswith("kind, module")
    assert page.texts('.row[aria-level="1"] .name')[0] == "table"
    page.search("")
    assert len(page.sizes(1)) == 2
    assert sum(page.sizes(1)) == 43_844
