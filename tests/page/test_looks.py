"""Every page can be read: in a narrow window, in both schemes, and whatever its names are."""

import re
from pathlib import Path
from urllib.request import url2pathname

import pytest

from sizer.model.text import printable
from tests.builds import TEXT, made
from tests.elf_writer import Sec, Sym
from tests.page.browsers import PHONE
from tests.page.builds import LEAK, REPORT, table
from tests.pictured import HOSTILE

TABS = ("sizes", "memory", "stack", "savings")

# Text that reaches out of the window, or that an element around it clips. Tiles are pictures.
CUT = """
const isCut = (e) => e.getBoundingClientRect().right > innerWidth + 1
  || (getComputedStyle(e).overflowX !== "visible" && e.scrollWidth > e.clientWidth + 1);
return [...document.querySelectorAll("main *:not(.map, .map *, svg *, input, option)")]
  .filter((e) => e.checkVisibility() && isCut(e)).map((e) => e.outerHTML.slice(0, 99));
"""

# The lowest contrast of any text, by the formula of WCAG 2, from the colours as they are painted.
LOWEST_CONTRAST = """
const pen = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
const luminance = (layers) => {
  for (const [colour, alpha] of layers) {
    Object.assign(pen, {fillStyle: colour, globalAlpha: alpha}).fillRect(0, 0, 1, 1);
  }
  const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
};
const behind = (e) =>
  (e ? [...behind(e.parentElement), [getComputedStyle(e).backgroundColor, 1]] : []);
const hasText = (e) => [...e.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
const found = [...document.body.querySelectorAll("*")]
  .filter((e) => e.checkVisibility() && hasText(e)).map((e) => {
    const {color, opacity} = getComputedStyle(e), layers = behind(e);
    const both = [luminance(layers), luminance([...layers, [color, opacity]])];
    return [(Math.max(...both) + 0.05) / (Math.min(...both) + 0.05), e.outerHTML.slice(0, 99)];
  });
return found.sort((a, b) => a[0] - b[0])[0];
"""


def each_tab(page):
    for tab in TABS:
        page.click(f'[data-tab="{tab}"]')
        yield tab


def test_nothing_is_cut_at_390_px(show, budget):
    page = show("check", budget, size=PHONE)
    assert len(page.texts('td[data-title="headroom"]')) == 3
    assert {"table", "new"} <= set(page.texts(".row .tag"))
    page.click(".row", table())
    assert page.texts(".chain button")
    for tab in each_tab(page):
        assert page.run(CUT) == [], tab
    page = show(*REPORT, at="#by=symbol", size=PHONE)
    assert max(map(len, page.texts(".row .name"))) > 60
    assert page.run(CUT) == []


def test_the_names_of_the_tabs_stay_whole_at_320_px(show, budget):
    page = show("check", budget, size=(320, 640))
    lines = page.run(
        "return [...document.querySelectorAll('#image-2 [data-tab]')].map((tab) => {"
        "const text = new Range(); text.selectNodeContents(tab);"
        "return text.getClientRects().length})"
    )
    assert lines == [1] * len(TABS)
    assert page.run(CUT) == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_a_contrast_of_four_and_a_half(scheme, show, budget):
    for command in (("check", budget), REPORT):
        page = show(*command, scheme=scheme)
        paper = page.run("return getComputedStyle(document.body).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
        page.click(".row", "opcodes")
        for tab in each_tab(page):
            ratio, where = page.run(LOWEST_CONTRAST)
            assert ratio >= 4.5, (tab, where)


def functions(folder, file, names):
    symbols = [Sym(name, TEXT + 8 * n | 1, 8, ".text") for n, name in enumerate(names)]
    code = b"".join(b"\x70\x47" + n.to_bytes(6, "little") for n in range(len(names)))
    return made(folder, [Sec(".text", TEXT, code, "AX")], symbols, file, entry=TEXT | 1)


def source_of(address):
    return Path(url2pathname(address.removeprefix("file://"))).read_text("utf-8")


def test_hostile_names_stay_text(show, written, tmp_path):
    names = [name.replace("\0", "") for name in HOSTILE]
    base = functions(tmp_path, "base.elf", ["main"])
    command = ("diff", base, functions(tmp_path, "<img src=x>.elf", ["main", *names]))
    assert "##[" not in source_of(written(*command))
    page = show(*command, at="#by=symbol", size=PHONE)
    assert {printable(name) for name in names[:-1]} < set(page.texts(".row .name"))
    page.click(".row", "www")
    assert (page.count("img"), page.count("script")) == (0, 2)
    assert page.driver.title.endswith("<img src=x>.elf · sizer")
    for tab in each_tab(page):
        assert page.run(CUT) == [], tab


def test_thousands_of_rows_make_few_elements(show, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    page = show("report", functions(folder, "many.elf", [f"f{n}" for n in range(4000)]))
    for act in (
        lambda: page.click(".more"),
        lambda: page.click("button.tile"),
        lambda: page.click("button.rest"),
        lambda: page.search("f"),
    ):
        act()
        assert page.count("*") < 3000
    assert "4,000 rows, 32,000 B" in page.text(".readings")


def test_totals_and_the_account_need_no_script(written):
    text = re.sub(r"<(script|style).*?</\1>|<.*?>", "", source_of(written(*LEAK)), flags=re.DOTALL)
    assert "Flash+2,612 B" in text
    assert "engine::resolve → opcodes::float_code" in text
