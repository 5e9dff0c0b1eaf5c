"""What a page says besides its rows: the account, verdicts, regions, the stack and savings."""

import pytest

import sizer
from tests.builds import RAM, TEXT, built, made
from tests.elf_writer import Sec, Sym
from tests.page.builds import LEAK, REPORT, figures, table
from tests.paths import elf


def test_the_account_adds_up_and_a_cause_leads_to_just_its_bytes(show):
    account = sizer.diff(built("m4-base"), built("m4-float")).account
    page = show("diff", elf("m4-base"), elf("m4-float"))
    if page.texts(".account summary"):
        page.click(".account summary")
    assert figures(page.text(".account .numeric")) == [row.bytes for row in account]
    assert account[0].at in page.text(".account tr")
    for number, row in enumerate(account[:3], 1):
        page.click(f'[data-only="flash-{number}"]')
        page.until(lambda row=row: figures(page.text(".readings")) == [row.bytes])
        assert sum(page.sizes(1)) == row.bytes
    page.click(".readings button")
    assert sum(page.sizes(1)) == 10_288


def test_a_diff_in_which_only_ram_changed_shows_the_ram_rows(show, tmp_path):
    def program(name, size):
        sections = [Sec(".text", TEXT, b"\x70\x47", "AX"), Sec(".bss", RAM, size, "WA")]
        symbols = [Sym("main", TEXT | 1, 2, ".text"), Sym("buffer", RAM, size, ".bss", "object")]
        return made(tmp_path, sections, symbols, name)

    page = show("diff", program("base.elf", 100), program("head.elf", 612))
    assert page.texts(".pane h3")[0] == "Why RAM changed"
    assert page.rows(2, "ram") == {"buffer": 512}
    assert page.count("button.tile") == 1
    assert not page.texts(".sameness")


def test_equal_builds_are_called_equal_and_can_still_be_explored(show):
    page = show("diff", elf("m4-base"), elf("m4-unused"))
    assert "the builds are equal" in page.text(".sameness")
    assert sum(page.sizes(1)) == 7676
    assert "contents differ" in show("diff", elf("m4-base"), elf("m4-edited")).text(".sameness")


def test_every_failing_image_is_open_and_linked_from_an_overview_of_flash_growth(show, budget):
    page = show("check", budget)
    assert "max_growth" in page.text(".verdict.failed")
    assert figures(page.text('td[data-title="flash change"]')) == [228, 2612, 2556]
    assert page.texts("details.panel[open] > summary") == ["c6: fails", "m4: fails"]
    assert page.texts(".row .name").count(table()) == 2

    page.click("main > table a", "fits")
    page.until(lambda: "sensor_smooth" in page.text(".row"))
    page.click("main > table a", "m4")
    assert (
        abs(page.run("return document.getElementById('image-3').getBoundingClientRect().top")) < 2
    )
    page.press("/", *"float_code")
    assert page.texts("#image-3 .readings button") and not page.texts("#image-2 .readings button")


def test_the_figures_under_a_rule_can_be_added(show, budget):
    page = show("check", budget)
    (grew,) = (line for line in page.texts("#image-3 .rules p") if line.startswith("grew:"))
    crates = sizer.diff(built("m4-base"), built("m4-leak"), by="crate").rows
    assert figures(grew) == [row.delta for row in crates if row.delta > 0]


def test_a_check_without_a_base_has_rows_and_a_missing_image_its_error(show, tmp_path):
    budget = tmp_path / "sizer.toml"
    budget.write_text(
        f"[image.m4]\nelf = '{elf('m4-base')}'\ncapacity = 9000\n"
        "[image.lost]\nelf = 'fw.elf'\ncapacity = 9000\n"
    )
    page = show("check", budget, at="#m4.fold=open")
    assert sum(page.sizes(1)) == 7676
    assert "fw.elf" in page.text("#image-2 .rules")


def test_regions_show_their_shares_and_their_change(show):
    regions = sizer.diff(built("c6-base"), built("c6-leak")).regions
    page = show(*LEAK, at="#tab=memory")
    assert page.texts(".region h3 div code") == [region.name for region in regions]
    for region, shares in zip(regions, page.texts(".shares"), strict=True):
        changes = (region.used, region.reserved, region.free)
        expected = [[c.head, c.delta] if c.delta else [c.head] for c in changes]
        assert figures(shares) == [figure for pair in expected for figure in pair]
    assert regions


def test_the_stack_has_each_path_and_leads_to_its_functions(show):
    stack = sizer.stack(elf("c-base"))
    page = show("report", elf("c-base"), at="#tab=stack")
    assert figures(page.text(".card:last-child"))[0] == stack.depth
    assert page.texts(".path[open] button") == [step.label for step in stack.start.path]
    assert sum(figures(page.text('.path[open] [data-title="frame"]'))) == stack.start.depth
    assert page.count(".path") == len(stack.entries)
    page.click(".path[open] button", "main")
    page.until(lambda: page.texts(".detail h3") == ["main"])


def test_savings_come_with_their_edits(show):
    savings = sizer.advise(built("c6-leak")).savings
    page = show(*REPORT, at="#tab=savings")
    assert figures(page.text(".ledger .amount"))[:3] == [saving.bytes for saving in savings[:3]]
    assert savings[0].how in page.text(".ledger li")


def test_a_checks_regions_change_against_the_base_when_the_budget_gives_them(show, budget):
    page = show("check", budget, at="#m4.tab=memory")
    length, sizes = 256 * 1024, (7676, 10_232)  # as tests/firmware/README.md has them
    used, change, _, free, loss = figures(page.texts("#image-3 .shares")[0])
    assert change == -loss == pytest.approx(sizes[1] - sizes[0], abs=8)  # padding may differ
    assert used + free == length


def test_the_cards_give_the_room_left_and_an_overrun(show, tmp_path):
    script = tmp_path / "small.ld"
    script.write_text(
        "MEMORY { FLASH : ORIGIN = 0x08000000, LENGTH = 6K\n"
        "RAM : ORIGIN = 0x20000000, LENGTH = 32K }"
    )
    page = show("report", elf("c-base"), "--memory", script, at="#tab=memory")
    assert page.texts(".card.over dt") == ["Flash"]
    assert f"FLASH is overrun by {6644 - 6144} B" in page.text(".card.over")  # 6,644 in the map
    used, reserved, free = figures(page.texts(".shares")[1])
    total, padding, room = page.texts(".card:nth-child(2) dd")[:3]
    assert room == f"{free:,} B free in RAM: {used:,} used, {reserved:,} reserved"
    assert sum(figures(f"{total} {padding}")) == used + reserved


def test_a_checks_cards_give_the_headroom_and_keep_a_lower_bound(show, budget):
    page = show("check", budget)
    headroom = page.texts('td[data-title="headroom"]')[1]
    assert f"{headroom} left of 1,048,576 B" in page.text("#image-2 .card")
    stack = sizer.stack(elf("c6-leak"))
    assert not stack.complete
    assert f"≥ {stack.depth:,} B" in page.text("#image-2 .card:last-child")
