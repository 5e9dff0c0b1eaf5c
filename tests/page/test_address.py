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
    odd = "#zoom=x.y&row=z&skip=-9&by=__proto__&space=%ff&tab=no&cause=flash-99&open=_-_"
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
