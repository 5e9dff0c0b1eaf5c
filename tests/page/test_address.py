"""The view is in the address, and the keyboard never loses its place."""

import pytest
from selenium.webdriver import Keys

from tests.page.builds import LEAK, REPORT, table

SELECTED = '.row[aria-selected="true"] .name'


def view_of(page):
    field = page.find("[role=searchbox]").get_property("value")
    return field, page.texts(".trail button"), page.texts(".row"), page.text(".detail")


def test_reload_back_and_a_copied_address_give_the_same_view(show):
    page = show(*REPORT)
    views = [view_of(page)]
    for step in (
        lambda: page.search("code"),
        lambda: page.click("button.tile", "opcodes"),
        lambda: page.click(".row", "opcodes::float_code"),
    ):
        step()
        views.append(view_of(page))
    assert len({str(view) for view in views}) == 4
    address = page.driver.current_url

    page.reload()
    assert view_of(page) == views[-1]
    for earlier in views[-2::-1]:
        page.driver.back()
        page.until(lambda earlier=earlier: view_of(page) == earlier)
    assert view_of(page.open(address)) == views[-1]
    assert page.focused()[0] == "opcodes::float_code"


def test_the_address_keeps_the_tab_the_grouping_and_the_open_rows(show):
    page = show(*REPORT, at="#by=section")
    page.click(".row", ".rodata")
    page.click('.row[aria-level="2"]', "opcodes")
    rows = page.texts(".row")
    page.click("[data-tab]", "Savings")
    page.open(page.driver.current_url)
    assert page.texts('[data-tab][aria-current="true"]') == ["Savings"]
    page.click("[data-tab]", "Sizes")
    assert page.until(lambda: page.texts(".row")) == rows
    assert any(table() in row for row in rows)


def test_an_address_from_another_build_gives_the_start(show):
    start = show(*LEAK).texts(".row")
    odd = "#zoom=x.y&row=z&skip=-9&by=__proto__&space=%ff&tab=no&only=flash-99&open=_-_"
    assert show(*LEAK, at=odd).texts(".row") == start


def test_slash_escape_and_the_arrows_keep_focus_and_scroll_with_the_row(show):
    page = show(*REPORT, at="#by=symbol")
    page.click(".row")
    page.press(*[Keys.DOWN] * 35)
    name, top = page.focused()
    place = (name, pytest.approx(top, abs=1))  # a browser scrolls by whole pixels
    assert page.texts(SELECTED) == [name]
    assert 50 < top < 880
    scrolled = page.run("return scrollY")
    assert scrolled > 500

    page.press("/")
    assert page.focused()[0] == "Search"
    assert page.run("return scrollY") == pytest.approx(scrolled, abs=1)
    page.press(Keys.ESCAPE)
    assert page.focused() == place
    page.press(Keys.UP, Keys.DOWN)
    assert page.focused() == place
    page.press("/", *"no such name", Keys.ESCAPE)
    assert page.focused()[0] == name
    assert 0 < page.focused()[1] < 880


def test_escape_zooms_out_and_leaves_the_row_where_it_was(show):
    page = show(*REPORT)
    page.click("button.tile", "opcodes")
    page.click(".row", table())
    name, top = page.focused()
    page.press(Keys.ESCAPE)
    assert page.texts(".trail button") == ["All"]
    assert page.focused() == (name, pytest.approx(top, abs=1))


def test_the_keyboard_reaches_the_map_and_the_tree(show):
    page = show(*REPORT)
    page.run("document.querySelector('button.tile').focus()")
    page.press(Keys.RIGHT)
    second = page.focused()[0]
    page.press(Keys.ENTER)
    assert len(page.texts(".trail button")) == 2
    page.press(Keys.ESCAPE)
    assert page.focused()[0] == second
    page.press(Keys.TAB, Keys.DOWN, Keys.RIGHT, Keys.RIGHT)
    assert page.focused()[0] == page.texts('.row[aria-level="2"] .name')[0]
    page.press(Keys.LEFT, Keys.LEFT)
    assert page.count('.row[aria-level="2"]') == 0
    page.press("/", *"float_code", Keys.ENTER, Keys.DOWN)
    assert page.focused()[0] == table()


def test_a_link_leads_to_its_target_whether_it_is_opened_or_pasted(show, budget):
    page = show("check", budget, at="#fits.tab=savings")
    assert page.is_in_view('#image-1 [aria-current="true"]')
    page.click("#image-3 .row", table())
    row = page.run("return new URLSearchParams(location.hash.slice(1)).get('m4.row')")

    for address, target in (
        ("c6.tab=stack", '#image-2 [data-pane="stack"] p'),
        (f"m4.row={row}", f"#image-3 {SELECTED}"),
        ("fits.tab=memory", '#image-1 [data-pane="memory"] p'),
    ):
        page.run("location.hash = arguments[0]", address)
        page.until(lambda target=target: page.texts(target) and page.is_in_view(target))


def test_zoom_in_brings_the_map_into_view(show):
    page = show(*REPORT)
    page.click(".row")
    page.run("document.body.style.paddingBottom = '200vh'")

    def scrolls_away():
        page.run("scrollTo(0, document.body.scrollHeight)")
        return not page.is_in_view(".trail")

    page.until(scrolls_away)
    page.run("arguments[0].click()", page.find(".detail button", "Zoom in"))
    assert len(page.texts(".trail button")) == 2
    assert page.is_in_view(".trail") and page.is_in_view("button.tile")


def test_escape_works_before_the_explorer_has_the_focus(show):
    page = show(*LEAK, at="#only=flash-1&q=table")
    assert page.run("return document.activeElement === document.body")
    assert len(page.texts('.readings [aria-pressed="true"]')) == 2
    page.press(Keys.ESCAPE, Keys.ESCAPE)
    assert page.texts(".readings button") == []
