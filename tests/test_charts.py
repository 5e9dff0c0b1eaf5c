import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from sizer.model.account import AccountRow, Reason, Through
from sizer.model.errors import SizerError
from sizer.model.results import Baseline, Change, Price, Prices
from sizer.model.trend import History, Point, SinceLast, Trend
from sizer.model.verdict import Check, Verdict
from sizer.render.charts import save_chart
from sizer.render.charts.bars import draw_headroom, draw_prices
from sizer.render.charts.sheet import house_style
from sizer.render.charts.trend import draw_trend
from sizer.render.charts.waterfall import draw_waterfall
from tests.cli import exit_code
from tests.paths import elf
from tests.pictured import HOSTILE, diff_with, image, leak

pytestmark = pytest.mark.filterwarnings("error")


def sizes_for(names):
    return {name: (-1) ** n * (90_000 // (n + 1)) for n, name in enumerate(names)}


def some_diff(names):
    account = tuple(
        AccountRow(Reason.PULLED_IN, name, size, (Through(name, name, None),), at=name)
        for name, size in sizes_for(names).items()
    )
    return diff_with(sizes_for(names), account=account)


def some_check(names):
    images = [
        image(name, 100_000 + size, (None, 1 << 16, 1 << 20)[n % 3], rules=(failed(name),))
        for n, (name, size) in enumerate(sizes_for(names).items())
    ]
    images += [image("broken", None, None, ok=False, error=name) for name in names[-1:]]
    return Check(ok=False, images=tuple(images))


def failed(rule):
    return Verdict(rule=rule, ok=False)


def prices_of(*prices):
    baseline = Baseline(package="fw", build=leak("crate").base, flash=9000, ram=100, image=None)
    return Prices(baseline=baseline, features=prices)


def some_prices(names):
    prices = [
        Price(name=name, flash=Change.between(0, size), ram=Change.between(0, size // 9))
        for name, size in sizes_for(names).items()
    ]
    return prices_of(*prices, *(Price(name="broken", error=name) for name in names[-1:]))


def history(name, jumps, capacity):
    size, points = 100_000, [Point(file=name, image=100_000, flash=0, ram=0)]
    for n, (crate, delta) in enumerate(jumps.items()):
        size += delta
        step = SinceLast(image=delta, flash=delta, ram=0, crate=crate, crate_flash=delta)
        room = {"capacity": capacity, "headroom": capacity and capacity - size}
        when = {"commit": f"{n:040x}"[::-1], "time": 86_400 * n}
        points.append(Point(file="f", image=size, flash=0, ram=0, change=step, **room, **when))
    return History(name, tuple(points))


def some_trend(names):
    name = names[-1] if names else "fw"
    return Trend(images=tuple(history(name, sizes_for(names), c) for c in (150_000, 1 << 24, None)))


KINDS = {
    "diff": (some_diff, draw_waterfall),
    "check": (some_check, draw_headroom),
    "features": (some_prices, draw_prices),
    "trend": (some_trend, draw_trend),
}
NAMES = {
    "none": (),
    "one": ("engine",),
    "many": tuple(f"crate_{n}" for n in range(200)),
    "hostile": HOSTILE,
}


def texts(path):
    return [e.text for e in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")]


def drawn(result, folder):
    save_chart(result, folder / "chart.svg")
    return texts(folder / "chart.svg")


def bars(draw, result):
    with house_style():
        patches = draw(result).figure.axes[0].patches
    return [(p.get_x(), p.get_x() + p.get_width()) for p in patches if not p.get_hatch()]


@pytest.mark.parametrize("names", NAMES)
@pytest.mark.parametrize("kind", KINDS)
def test_text_stays_on_the_page_and_never_overlaps(kind, names):
    make, draw = KINDS[kind]
    with house_style():
        figure = draw(make(NAMES[names])).figure
        FigureCanvasAgg(figure).draw()
        shown = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
        boxes = [(text.get_text(), text.get_window_extent().padded(-1)) for text in shown]
    assert boxes
    assert [t for t, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    assert [(s, t) for (s, a), (t, b) in combinations(boxes, 2) if a.overlaps(b)] == []


@pytest.mark.parametrize(("suffix", "start"), [(".PNG", b"\x89PNG"), (".svg", b"<?xml")])
@pytest.mark.parametrize("kind", KINDS)
def test_the_bytes_do_not_depend_on_the_run_or_the_users_settings(kind, suffix, start, tmp_path):
    make, _ = KINDS[kind]
    first, second = tmp_path / f"a{suffix}", tmp_path / "new földer" / f"b{suffix}"
    save_chart(make(("a", "b")), first)
    with matplotlib.rc_context({"text.usetex": True, "savefig.dpi": 20, "axes.facecolor": "red"}):
        save_chart(make(("a", "b")), second)
    assert first.read_bytes().startswith(start)
    assert first.read_bytes() == second.read_bytes()


def test_names_stay_text(tmp_path):
    shown = drawn(some_diff((*HOSTILE, "$x^2$")), tmp_path)
    assert {"$x^2$", "<img src=x onerror=alert(1)>", r"\u65e5\u672c\u8a9e"} <= {
        text.removeprefix("pulled in: ") for text in shown
    }
    assert r"pulled in: two\nlines\x00\u202e" in shown


def test_each_step_of_the_waterfall_starts_where_the_last_ended():
    found = bars(draw_waterfall, diff_with({"a": 100, "b": -300, "c": 50}))
    assert found == [(0, 100), (100, 150), (150, -150), (0, -150)]


def test_a_cut_waterfall_still_reaches_the_total(tmp_path):
    many = diff_with({f"crate_{n}": n for n in range(1, 201)})
    assert bars(draw_waterfall, many)[-2][1] == 20_100
    assert {"… 184 more", "+17,020 B"} <= set(drawn(many, tmp_path))


def test_headroom_bars_show_overflow_and_unknown_capacity(tmp_path):
    images = (image("fits", 250, 1000), image("over", 1250, 1000), image("free", 10, None))
    check = Check(ok=False, images=images)
    assert bars(draw_headroom, check) == [(0, 1), (0, 0.25), (0, 1), (0, 1), (1, 1.25)]
    shown = drawn(check, tmp_path)
    assert {"750 B free", "250 B over", "No capacity is set"} <= set(shown)


def test_features_without_a_price_say_why(tmp_path):
    same = Change.between(5, 5)
    prices = prices_of(
        Price(name="log", flash=Change.between(0, 1500), ram=same, in_baseline=True),
        Price(name="idle", flash=same, ram=same, unchanged=True),
        Price(name="wifi", error="no linker\nsecond line"),
    )
    shown = drawn(prices, tmp_path)
    assert {"log *", "+1,500 B", "changes nothing", "no price: no linker"} <= set(shown)


def test_only_the_largest_jumps_are_labelled(tmp_path):
    jumps = {"a": 5, "b": 900, "c": -800, "d": 7, "e": 700, "f": 600}
    shown = drawn(Trend(images=(history("fw", jumps, 1 << 20),)), tmp_path)
    assert [text for text in shown if text in jumps] == ["b", "c", "e", "f"]
    assert {"-800 B", "capacity", "1 MiB"} <= set(shown)


def test_a_wrong_suffix_is_refused(tmp_path):
    with pytest.raises(SizerError, match=r"chart\.pdf .* PNG or SVG"):
        save_chart(leak("crate"), tmp_path / "chart.pdf")
    assert not list(tmp_path.iterdir())


def test_diff_draws_the_test_firmware(tmp_path):
    assert exit_code("diff", elf("c6-base"), elf("c6-leak"), "--chart", tmp_path / "d.svg") == 0
    shown = texts(tmp_path / "d.svg")
    # 43,844 - 41,232 by readelf; the map has a table of 1,200 B, names of 1,271 B and 80 B of code.
    assert {"Flash grew by 2,612 B (+6.3%)", "pulled in: opcodes::float_code", "+2,551 B"} <= set(
        shown
    )
    assert "engine::resolve → opcodes::float_code" in shown


def test_matplotlib_is_imported_only_for_drawing():
    code = (
        "import sys, sizer.render.charts, sizer.render.html;"
        "assert 'matplotlib' not in sys.modules;"
        "import sizer.render.charts.trend; assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
