"""The account, the stack, the savings, the regions and the search all lead to the tree's rows."""

import pytest
from selenium.webdriver import Keys

import sizer
from tests.builds import built, sizes
from tests.page.browsers import DESKTOP, PHONE
from tests.page.builds import LEAK, REPORT, figures, table
from tests.paths import elf

CHIP = ".readings .removable"


def test_a_table_in_the_account_is_the_row_of_the_tree(show):
    page = show(*LEAK)
    page.click(".row", table())
    in_tree = page.texts(".detail :is(h3, dd, .chain)")
    page.click('[data-only="flash-1"]')
    page.click(".row", "+1,200 B")
    in_account = page.texts(".detail :is(h3, dd, .chain)")
    assert in_account[:2] == [table(), "+1,200 B"]
    assert in_account[2:] == in_tree[2:]
    assert "opcodes/src/lib.rs" in in_account
    assert "engine::resolve" in page.text(".chain")


def test_a_variable_in_the_account_opens_to_its_fields(show):
    page = show("diff", elf("c-base"), elf("cpp-base"))
    page.run("document.querySelectorAll('.account details').forEach((fold) => fold.open = true)")
    page.click('[data-only^="ram"]', "keys")
    assert page.rows(3, "ram") == {"items_": 50, "next_": 4, "[padding]": 2}


def test_a_link_to_a_function_selects_all_of_it(show):
    functions = sizer.report(built("c6-leak"), by="symbol,crate").rows
    whole = next(row for row in functions if row.name == "main")
    assert len(whole.rows) > 2
    page = show(*REPORT, at="#tab=stack")
    page.click(".path[open] button", "main")
    assert page.texts(".detail :is(h3, dd)")[:2] == ["main", f"{whole.bytes:,} B"]
    assert page.rows(1) == {"main": whole.bytes}
    assert page.rows(2).items() >= sizes(whole.rows[:3]).items()

    page.press(Keys.ESCAPE)
    page.search("opcodes::float_code")
    page.click(".row", "opcodes::float_code")
    page.click(".detail summary")
    page.click(".chain button", "main")
    assert page.rows(1) == {"main": whole.bytes}


def test_a_click_on_a_chain_stays_in_the_diff(show):
    page = show(*LEAK)
    changes = page.texts(".row")
    page.click(".row", table())
    page.click(".chain button", "opcodes::float_code")
    assert page.texts(".row .size.flash")[0].startswith("+")
    page.click(".detail summary")
    page.click(".chain button", "_start")
    assert "No change" in page.text(".readings")
    assert "no change" in page.text(".detail dd")
    page.press(Keys.ESCAPE)
    assert page.texts(".row") == changes


@pytest.mark.parametrize("size", [(DESKTOP[0], 600), PHONE])
def test_the_users_line_of_a_chain_is_in_view(size, show):
    page = show(*LEAK, size=size)
    page.click(".row", table())
    assert page.text(".chain .own small").startswith("opcodes/src/lib.rs:")
    assert page.is_in_view(".chain .own small")
    assert page.is_in_view('.row[aria-selected="true"] .name')
    assert "_start" not in page.texts(".chain button")


def test_the_search_finds_every_name_that_the_page_prints(show):
    page = show(*LEAK)
    page.click(".row", table())
    printed = page.run(
        "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
        ".account code, .chain :is(code, button, small), .pane .link code, .path td code",
    )
    assert {"engine::resolve", ".bss", "panic messages"} < set(printed)
    assert any(name.startswith("engine/src/lib.rs:") for name in printed)
    in_rom = {step.label for entry in sizer.stack(elf("c6-leak")).entries for step in entry.path}
    in_rom -= {row.label or row.name for row in sizer.report(built("c6-leak"), by="symbol").rows}
    without_rows = page.run(
        "const field = document.querySelector('[role=searchbox]');"
        "return arguments[0].filter((name) => {"
        "  field.value = name; field.dispatchEvent(new Event('input'));"
        "  return !document.querySelector('.row')})",
        sorted(set(printed) - in_rom),
    )
    assert without_rows == []


@pytest.mark.parametrize("short", ["engine::Fault::fmt", "<Fault as Display>::fmt"])
def test_the_search_finds_a_name_that_was_shortened(short, show):
    page = show(*REPORT, at="#by=symbol")
    page.search(short)
    assert list(page.rows(1)) == ["<engine::Fault as core::fmt::Display>::fmt"]


def test_an_inlined_function_and_a_line_lead_to_the_function_that_holds_them(show):
    page = show(*REPORT, at="#by=symbol")
    page.search("engine/src/lib.rs:44")  # where resolve calls float_code
    assert list(page.rows(1)) == ["engine::resolve"]
    page.search("checksum::fletcher16")
    assert list(page.rows(1)) == ["engine::run"]


def test_the_names_under_memory_and_savings_lead_to_their_bytes(show):
    sections = sizes(sizer.report(built("c6-leak"), space="ram").sections)
    page = show(*REPORT, at="#tab=memory")
    page.click(".region .link", ".bss")
    assert figures(page.text(CHIP)) == [sum(page.sizes(1, "ram"))]
    assert sum(page.sizes(1, "ram")) == sections[".bss"]

    counted = next(s for s in sizer.advise(built("c6-leak")).savings if s.figure == "counted")
    page.click("[data-tab]", "Savings")
    page.click(".ledger .link", counted.subject)
    assert sum(page.sizes(1)) == counted.bytes
    assert page.is_in_view(CHIP)


def test_a_saving_that_has_a_replacement_says_why_its_rows_have_more(show):
    saving = next(s for s in sizer.advise(built("m4-float")).savings if s.rule == "double-math")
    page = show("report", elf("m4-float"), at="#tab=savings")
    page.click(".ledger .link", saving.label or saving.subject)
    assert sum(page.sizes(1)) > saving.bytes
    assert "replacement is not subtracted" in page.text(CHIP)
