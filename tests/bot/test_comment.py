"""What the comment says."""

import random
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from sizer.model.account import AccountRow, Reason, Share, Through
from sizer.model.results import Change
from sizer.model.text import printable
from sizer.render.comment import draw_annotations, draw_comment
from sizer.workflows.check import run_check
from sizer.workflows.reports import merge
from tests.bot.hostile import HOSTILE, assert_inert
from tests.bot.rendered import Rendered
from tests.bot.reports import broken, check, image, made_up_diff, save, unchanged
from tests.bot.stand_in import HEAD, OLD
from tests.paths import elf


def review(*images, **fields):
    return merge({Path("report.json"): check(*images, **fields)})


def draw(*images, **fields):
    return draw_comment(review(*images, **fields))


def number(text):
    return int(re.search(r"[-+]?[\d,]+(?= B)", text)[0].replace(",", ""))


def column(table, title):
    return [row[table[0].index(title)] for row in table[1:]]


def test_the_verdict_the_cost_and_the_reason_come_first():
    text = draw(image(), base_commit=OLD, head_commit=HEAD, command="sizer check --base main")
    verdict, gist, table, *_, footer = text.split("\n\n")
    assert verdict == "**✅ Size check passed:** the image fits."
    # The figures are those of tests/firmware/README.md.
    assert gist.startswith("`c6` grew by 2,612 B of flash: `opcodes` +2,5")
    assert "`engine::resolve` → `opcodes::float_code` (`engine/src/lib.rs:44`)" in gist
    (rows,) = Rendered(table).tables
    assert column(rows, "Δ flash") == ["+2,612 B"]
    assert number(column(rows, "size")[0]) + number(column(rows, "headroom")[0]) == 1 << 20
    assert column(rows, "used") == ["█░░░░░░░░░ 8%"]
    assert footer == (
        "Base `aaaaaaaaaaaa`, head `bbbbbbbbbbbb`. Reproduce with `sizer check --base main`\n"
    )


def test_failures_lead_and_say_why():
    rule = broken("forbid", blame=(("opcodes", 80),), chain=("main", *"abcdefgh", "float_code"))
    text = draw(image("fine"), unchanged("bad", rules=(rule,)), unchanged("full", capacity=90_000))
    assert text.startswith("**❌ Does not fit:** `full`; 1 other image over budget.")
    assert column(Rendered(text).tables[0], "image") == ["❌ full", "❌ bad", "✅ fine"]
    assert "  - Largest: `opcodes` 80 B\n" in text
    assert "  - Linked by `main` → `a` → `b` → … → `g` → `h` → `float_code`\n" in text


def test_the_gates_own_report_shows_accepted_growth(tmp_path):
    (tmp_path / "sizer.toml").write_text(f"""
        [image.m4]
        elf = '{elf("m4-leak")}'
        base = '{elf("m4-base")}'
        capacity = "256 KiB"
        max_growth = 100
        accept = [{{ growth = 3000, over = 7676, reason = "asked for by @all" }}]
    """)
    text = draw(*run_check(tmp_path / "sizer.toml").images)
    assert text.startswith("**✅")
    assert "+2,556 B" in text
    assert 'accepted for "asked for by @all"' in assert_inert(text).text


def test_no_change_is_one_line():
    text = draw(unchanged("a"), unchanged("b", step=10), base_commit=OLD, head_commit=HEAD)
    assert text.startswith("**✅ No size change** in `a`, `b`.")
    assert text.count("\n") == 1
    assert "⚠️ `b`: 64 KiB page jump in 10 B" in text


@pytest.mark.parametrize(
    "other",
    [
        lambda: unchanged(diff=None, new=True),
        lambda: unchanged(diff=replace(unchanged().diff, ram=Change.between(8, 12))),
        lambda: unchanged(diff=made_up_diff({"a": {"x": 4}, "b": {"y": -4}})),
        lambda: unchanged(rules=(broken(warn=True),)),
    ],
)
def test_what_is_not_known_to_be_unchanged_gets_the_table(other):
    assert len(Rendered(draw(unchanged("calm"), other())).tables[0]) == 3


def test_an_image_without_a_capacity_is_not_said_to_fit():
    assert "fit" not in draw(image(capacity=None))


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"step": 4097}, None),
        ({"step": 4096}, "64 KiB page jump in 4,096 B."),
        ({"step": 2000, "page_size": 8192}, "8 KiB page jump in 2,000 B."),
        ({"step": 0, "capacity": 128 << 10}, "64 KiB page jump in 0 B, which may not fit."),
    ],
)
def test_a_near_page_jump_is_flagged(fields, warning):
    text = draw(image(**fields))
    assert f"⚠️ `c6`: {warning}" in text if warning else "⚠️" not in text
    assert ("% ⚠️ |" in text) == bool(warning)


def test_a_page_jump_explains_an_image_that_outgrew_its_flash():
    jumped = replace(image().diff, image=Change.between(90_000, 90_000 + 65_536))
    assert "`c6` grew by a page jump." in draw(image(diff=jumped))


def crowd(count, crates, symbols, rules=0):
    chance = random.Random(count)

    def sizes():
        names = (f"driver::Device<Bus>::{'handler_' * 6}{n}" for n in range(symbols))
        return {name: chance.randint(-300, 900) for name in names}

    return [
        image(
            f"board-{n}",
            diff=made_up_diff({f"crate_{c}": sizes() for c in range(crates)}),
            rules=(broken(message="Flash grew by more than the limit allows. " * 3),) * rules,
        )
        for n in range(count)
    ]


@pytest.mark.parametrize(
    ("count", "crates", "symbols", "rules"),
    [(1, 60, 60, 0), (50, 40, 50, 0), (300, 5, 5, 3), (2000, 2, 2, 1), (2, 5, 5, 3000)],
)
def test_a_large_comment_fits_and_adds_up(comment, tmp_path, count, crates, symbols, rules):
    images = crowd(count, crates, symbols, rules)
    body = comment(save(tmp_path / "report.json", check(*images)), "--dry-run").out
    assert len(body.encode()) <= 65_536
    page = Rendered(body)
    growth = sorted((one.diff.flash.delta for one in images), key=abs, reverse=True)

    listed = [cell for t in page.tables if t[0][0] == "image" for cell in column(t, "Δ flash")]
    assert sum(map(number, listed)) == sum(growth)
    assert len(listed) == count or (count > 300 and len(listed) > 300)

    explained = [table for table in page.tables if table[0][0] != "image"]
    assert len(explained) == count or count > 50
    for table, total in zip(explained, growth, strict=False):
        groups = []
        for row, cell in zip(table[1:], column(table, "change"), strict=True):
            if row[0].startswith("\u2003"):
                groups[-1].append(number(cell))
            else:
                groups.append([number(cell)])
        assert sum(crate for crate, *_ in groups) == total
        assert all(sum(inner) == crate for crate, *inner in groups if inner)
    if rest := growth[len(explained) :]:
        assert f"… {len(rest):,} more images, together {sum(rest):+,} B" in page.text

    left_out = re.search(r"([\d,]+) more, left out", page.text)
    hidden = int(left_out[1].replace(",", "")) if left_out else 0
    assert page.text.count(", max_growth:") + hidden == count * rules


def everywhere(text):
    rule = broken(text, message=text, blame=((text, 1),), chain=(text, text))
    row = AccountRow(Reason.PULLED_IN, text, 50, (Through(text, text, text),), at=text, count=2)
    account = (replace(row, crates=(Share(text, 50),)), replace(row, kept_by=text, label=text))
    diff = made_up_diff({text: {text: 50}}, account=account, notes=(text,), by=(text, text))
    rules = (replace(rule, account=account), replace(rule, warn=True, chain=()))
    return review(
        image(text, diff=diff, rules=rules, notes=(text,)),
        image(f"{text}2", error=text),
        base_commit=text,
        head_commit=text,
        command=text,
        expected=(f"{text}3",),
        notes=(text,),
    )


def test_every_string_of_a_report_stays_text():
    plain = Rendered(draw_comment(everywhere("name")))
    for text in HOSTILE:
        page = assert_inert(draw_comment(everywhere(text)))
        assert [t for t in page.tags if t != "code"] == [t for t in plain.tags if t != "code"]
        assert page.tables[-1][1][0] == printable(text)


@pytest.mark.parametrize("unit", ["x", "\U000e0001", "<!--", "@ ", "`", "\\|"])
def test_huge_strings_leave_room_for_the_table(unit):
    text = draw_comment(everywhere(unit * 100_000))
    assert len(text.encode()) <= 65_536
    assert Rendered(text).tables


def test_annotations_are_escaped_and_few():
    nasty = image("a,b::c", rules=(broken(message="100%0A\n::stop-commands::x ##[error]"),))
    assert draw_annotations(review(nasty)) == [
        "::error title=sizer%3A a%2Cb%3A%3Ac%2C max_growth::"
        "100%250A\\n::stop-commands::x ##\\[error]"
    ]
    lines = draw_annotations(review(image(rules=(broken(warn=True),) * 20 + (broken(),) * 3)))
    assert [line.split()[0] for line in lines] == ["::error"] * 3 + ["::warning"] * 7
    assert lines[-1].endswith("::14 more in the summary")
