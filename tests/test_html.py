"""The pages, opened as files in headless Chromium."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright

from sizer.analysis.report import report
from sizer.analysis.tally import View
from sizer.model.results import Cause, DiffRow, Row
from sizer.model.text import printable
from sizer.model.verdict import Check, Verdict
from sizer.render.html import check_page, diff_page, report_page
from tests.paths import elf
from tests.pictured import HOSTILE, diff_with, exit_code, image, leak, snapshot

FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
TABLE = "table in opcodes::float_code"


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS.split())


@pytest.fixture
def show(browser, tmp_path):
    """Open a page. Any console message, error, dialog or further request fails the test."""
    pages, problems = [], []

    def open_page(html, **settings):
        path = tmp_path / f"päge {len(pages)}.html"
        path.write_text(html, encoding="utf-8")
        page = browser.new_page(**settings)
        pages.append(page)
        page.on("request", lambda sent: sent.url == path.as_uri() or problems.append(sent.url))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: problems.append(str(what)))
        page.goto(path.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert problems == []


def leak_report():
    return report(snapshot("c6-leak"), View(("crate", "symbol")))


def row(page, name):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True))


def sizes(page, level):
    texts = page.locator(f'[aria-level="{level}"] .size').all_text_contents()
    return [int(text.removesuffix(" B").replace(",", "")) for text in texts]


def test_a_report_opens_from_crate_to_table(show, capsys):
    assert exit_code("report", elf("c6-leak"), "--format", "html") == 0
    page = show(capsys.readouterr().out)
    expect(page.locator(".card").first).to_contain_text("43,844 B")
    assert sum(sizes(page, 1)) == 43_844
    expect(row(page, TABLE)).to_have_count(0)
    row(page, "opcodes").click()
    expect(row(page, TABLE)).to_contain_text("1,200 B")
    expect(row(page, "opcodes")).to_contain_text(f"{sum(sizes(page, 2)):,} B")
    row(page, "opcodes").click()
    expect(row(page, TABLE)).to_have_count(0)


def test_search_narrows_the_tree_and_the_map(show):
    page = show(report_page(leak_report()))
    page.get_by_role("searchbox").fill("FLOAT-code table")
    expect(page.locator(".row .name")).to_have_text(["opcodes", TABLE])
    expect(page.get_by_role("status")).to_have_text("1 row, 1,200 B")
    expect(page.locator("button.tile")).to_have_count(1)
    page.get_by_role("searchbox").fill("no such (name[")
    expect(page.get_by_role("status")).to_have_text("No match")
    page.get_by_role("searchbox").fill("")
    assert sum(sizes(page, 1)) == 43_844


def test_tiles_fill_the_map_in_proportion_and_zoom(show):
    page = show(diff_page(diff_with({"a": 500, "b": -300, "c": 200})))
    whole = page.locator(".map").bounding_box()
    boxes = [tile.bounding_box() for tile in page.locator("button.tile").all()]
    shares = [b["width"] * b["height"] / whole["width"] / whole["height"] for b in boxes]
    assert shares == pytest.approx([0.5, 0.3, 0.2], abs=0.005)
    expect(page.locator(".tile.shrank")).to_have_accessible_name("b, -300 B")

    page = show(report_page(leak_report()))
    page.get_by_role("button", name="opcodes,").click()
    expect(page.locator(".trail button")).to_have_text(["All flash", "opcodes"])
    page.get_by_role("button", name=TABLE).click()
    expect(row(page, TABLE)).to_be_focused()
    page.get_by_role("button", name="All flash").click()
    assert sum(sizes(page, 1)) == 43_844


def test_the_keyboard_reaches_everything(show):
    page = show(report_page(leak_report()))

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("/", "Tab", "ArrowRight", "Enter")
    expect(page.locator(".trail button")).to_have_count(2)
    press("Escape")
    expect(page.locator("button.tile").nth(1)).to_be_focused()
    press("Tab", "ArrowDown", "ArrowRight", "ArrowRight")
    expect(page.locator('[aria-level="2"]').first).to_be_focused()
    press("ArrowLeft", "ArrowLeft")
    expect(page.locator('[aria-level="2"]')).to_have_count(0)
    press("/", *"float_code", "Enter", "ArrowDown")
    expect(row(page, TABLE)).to_be_focused()


def test_a_diff_leads_from_the_cause_to_its_rows(show, capsys):
    assert exit_code("diff", elf("c6-base"), elf("c6-leak"), "--format", "html") == 0
    page = show(capsys.readouterr().out)
    expect(page.locator(".card").first).to_contain_text("+2,612 B")
    assert sum(sizes(page, 1)) == 2612
    cause = page.get_by_role("listitem")
    expect(cause).to_contain_text("engine::resolve → opcodes::float_code")
    cause.get_by_role("button").click()
    expect(page.locator(".row .name")).to_have_text(["opcodes", TABLE, "opcodes::float_code"])


def test_no_change_is_said_in_words(show):
    expect(show(diff_page(diff_with({}))).get_by_text("Nothing in flash changed")).to_be_visible()


def test_a_check_gives_the_verdicts_and_opens_each_image(show):
    rule = Verdict(rule="max_growth", ok=False, message="flash grew too much")
    images = (
        image("fits", 1000, 4096, diff=diff_with({"other": 8})),
        image("grew", 5000, 4096, rules=(rule,), diff=leak("crate", "symbol")),
        image("lost", None, None, ok=False, error="fw.elf does not exist"),
    )
    page = show(check_page(Check(ok=False, images=images)))
    expect(page.locator(".verdict.failed")).to_contain_text("max_growth")
    for words in ("flash grew too much", "fw.elf does not exist", "3,096 B"):
        expect(page.get_by_text(words).first).to_be_visible()
    expect(row(page, TABLE)).to_be_visible()
    expect(row(page, "other")).to_have_count(0)
    page.locator("summary", has_text="fits").click()
    expect(row(page, "other")).to_contain_text("+8 B")


def test_hostile_names_stay_text(show):
    inner = tuple(DiffRow(n, 0, 9, 9, (), kind=n, users=(n,)) for n in HOSTILE)
    named = replace(leak("crate").head, name="".join(HOSTILE[:-1]), commit=HOSTILE[1])
    found = diff_with(
        {},
        rows=tuple(DiffRow(name, 0, 72, 72, inner) for name in HOSTILE),
        causes=tuple(Cause(name, name, 9, 9, name) for name in HOSTILE),
        head=named,
        notes=HOSTILE,
    )
    rules = tuple(Verdict(rule=n, ok=False, subject=n, message=n, chain=(n,)) for n in HOSTILE)
    images = (image(HOSTILE[0], 9, 8, rules=rules, diff=found, notes=HOSTILE),)
    for html in (diff_page(found), check_page(Check(ok=False, images=images, command=HOSTILE[1]))):
        assert "##[" not in html
        page = show(html, viewport={"width": 390, "height": 800})
        page.locator("button.tile").first.hover()
        names = page.locator('[aria-level="1"] .name').all_text_contents()
        assert names == [printable(name) for name in HOSTILE]
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
        assert page.title().endswith(" · sizer")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_hundred_thousand_rows_make_few_elements(show):
    leaves = tuple(Row(f"function_{n}", 10, ()) for n in range(20_000))
    rows = tuple(Row(f"crate_{n}", 200_000, leaves) for n in range(5))
    page = show(report_page(replace(leak_report(), rows=rows)))
    for act in (
        lambda: row(page, "crate_0").click(),
        lambda: page.locator(".more").click(),
        lambda: page.locator("button.tile").first.click(),
        lambda: page.locator("button.rest").click(),
        lambda: page.get_by_role("searchbox").fill("function"),
    ):
        act()
        assert page.locator("*").count() < 4000
    expect(page.get_by_role("status")).to_have_text("100,000 rows, 1,000,000 B")


def test_the_page_follows_the_colour_scheme(show):
    html, paper = report_page(leak_report()), "getComputedStyle(document.body).backgroundColor"
    colours = [show(html, color_scheme=scheme).evaluate(paper) for scheme in ("light", "dark")]
    assert colours == ["rgb(255, 255, 255)", "rgb(15, 19, 24)"]


def test_totals_need_no_script(show):
    page = show(diff_page(leak("crate")), java_script_enabled=False)
    assert "+2,612 B" in page.locator("main").inner_text()
