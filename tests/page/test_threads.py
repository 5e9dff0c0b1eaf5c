"""Each thread's depth and room against the base's. The kernel is a stand-in."""

import pytest

from tests.page.browsers import PHONE
from tests.page.builds import figures
from tests.page.test_looks import CUT
from tests.stack.conftest import compiled, link  # noqa: F401
from tests.stack.test_threads import FREERTOS, SWITCH

CARD = ".card:last-child"


@pytest.fixture
def build(compiled):  # noqa: F811
    """build("base", radio=1024) has these threads, with stacks of so many bytes."""

    def with_threads(name, radio_locals=800, **sizes):
        kernel = FREERTOS.replace("LOCALS(800)", f"LOCALS({radio_locals})")
        made = "".join(
            f'xTaskCreate({run}, "{run}", {size // 4}, 0, 1);' for run, size in sizes.items()
        )
        source = f"""{kernel}
            FN void logger(void *_) {{ for (;;) {{ LOCALS(200); }} }}
            FN int main(void) {{ {made} return 0; }}"""
        return compiled(source, name, "-ffunction-sections", "-Wl,--gc-sections,-u,vectors")

    return with_threads


def stacks(page):
    rows = page.texts(".stacks tbody tr")
    return {row.split()[0]: row for row in rows}


def test_each_thread_has_its_depth_and_room_against_the_base(show, build):
    base = build("base", sensor=1024, radio=1024)
    head = build("head", radio_locals=880, sensor=600, radio=1024)
    page = show("diff", base, head, at="#tab=stack")
    rows, sensor, radio = stacks(page), 400 + SWITCH, 880 + SWITCH
    assert list(rows)[:2] == ["radio", "sensor"]
    assert figures(rows["radio"]) == [radio, +80, 1024, 1024 - radio, -80]
    assert figures(rows["sensor"]) == [sensor, 600, -424, 600 - sensor, -424]
    page.click(".stacks button", "radio")
    assert page.until(lambda: page.texts(".detail h3")) == ["radio"]
    assert show("diff", base, head, at="#tab=stack", size=PHONE).run(CUT) == []


def test_threads_that_come_and_go_are_named(show, build):
    base, head = build("base", sensor=512, radio=1024), build("head", sensor=512, logger=512)
    page = show("diff", base, head, at="#tab=stack")
    assert f"{200 + SWITCH} B new" in stacks(page)["logger"]
    assert stacks(page)["radio"] == "radio gone"
    assert page.text(f"{CARD} dt") == "Stack of logger"


def test_the_card_is_of_the_thread_that_overflows(show, build):
    base, head = build("base", sensor=512, radio=1024), build("head", sensor=400, radio=2048)
    page = show("diff", base, head)
    assert page.text(".card.over dt") == "Stack of sensor"
    assert page.texts(f"{CARD} dd") == [
        f"{400 + SWITCH} B",
        f"{SWITCH} B over the stack of 400 B",
        "its size was 512 B",
        "one of 3 stacks",
    ]


def test_a_stack_that_can_be_cut_leads_to_its_thread(show, build):
    page = show("report", build("roomy", sensor=4096), at="#tab=savings")
    assert "the stack of sensor" in page.text(".ledger li")
    page.click(".ledger .link", "sensor")
    assert page.until(lambda: page.texts(".detail h3")) == ["sensor"]


def test_the_likely_path_comes_before_one_that_is_a_wide_guess(show, compiled):  # noqa: F811
    hooks = "".join(f"FN int hook{n}(void) {{ LOCALS({8 * n + 8}); }}" for n in range(40))
    hidden = "".join(f"HIDE(hook{n});" for n in range(40))
    source = f"""{hooks} FN int plain(void) {{ LOCALS(96); }}
        FN int main(void) {{ {hidden} return HIDDEN() + plain(); }}"""
    page = show("report", compiled(source), at="#tab=stack")
    assert page.texts(".path[open] button") == ["Reset", "main", "plain"]
    page.click(".path[open] details summary")
    assert page.texts(".path[open] details button") == ["Reset", "main", "hook39"]
