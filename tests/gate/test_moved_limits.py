"""A change that alters a capacity or loosens a rule is reported, with both values."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from sizer.budget import parse_budget
from sizer.budget.edits import moved_limits, rules_of
from sizer.budget.measure import bare_snapshot
from sizer.model.image import Image
from tests.cli import run
from tests.gate.helpers import MEMORY_X
from tests.paths import elf

BUDGET = "[image.fw]\nelf = 'fw.elf'\n"


def moved(before, after):
    snapshot = bare_snapshot("fw", Image(format="bin", length=1))
    images = (parse_budget(BUDGET + text, Path("sizer.toml")).images for text in (before, after))
    base, head = (replace(snapshot, rules=rules_of(each["fw"])) for each in images)
    return [(limit.name, limit.base, limit.head) for limit in moved_limits(base, head)]


@pytest.mark.parametrize(
    ("strict", "loose", "expected"),
    [
        ("max_growth = 1000", "max_growth = '2K'", ("max_growth", 1000, 2048)),
        ("max_growth = 0", "", ("max_growth", 0, None)),
        ("min_headroom = '10%'", "min_headroom = '9.5%'", ("min_headroom", "10%", "9.5%")),
        ("zero_delta = 'code'", "zero_delta = 'size'", ("zero_delta", "code", "size")),
        ("fpu = 'none'", "fpu = 'single'", ("fpu", "none", "single")),
        ("forbid = ['a', 'b']", "forbid = 'a'", ("forbid b", "on", None)),
        ("", "warn = 'stack'", ("breaking stack", "fails", "only warns")),
        ("", "stack.cost = { log = 8 }", ("stack.cost log", None, "8")),
        ("[groups]\ntls = ['a', 'b']", "[groups]\ntls = 'a'", ("groups b in tls", "on", None)),
        (
            "limits = { crate = 'ui', max = 10 }",
            "limits = { crate = 'ui', max = 11 }",
            ("max of crate ui", 10, 11),
        ),
        (
            "never_reach = { from = 'a', to = 'b' }",
            "never_reach = { from = 'a', to = 'b', except = 'c' }",
            ("never_reach b from a", "on", "on, except c"),
        ),
    ],
)
def test_only_the_looser_direction_is_news(strict, loose, expected):
    assert moved(strict, loose) == [expected]
    assert moved(loose, strict) == moved(loose, loose) == []


def test_a_size_in_place_of_a_percentage_is_told():
    assert moved("max_growth = '1%'", "max_growth = 5") == [("max_growth", "1%", 5)]


@pytest.mark.parametrize("base", ["HEAD^", "saved"])
def test_text_and_comment_tell_even_if_no_byte_changed(repo, base):
    script = "MEMORY { FLASH : ORIGIN = %s, LENGTH = %s\n RAM : ORIGIN = 0x20000000, LENGTH = %s }"
    origin = MEMORY_X.read_text().partition("ORIGIN = ")[2].partition(",")[0]
    rules = BUDGET + "memory = 'memory.x'\nmax_growth = %d\n"
    files = {"fw.elf": elf("m4-base").read_bytes(), ".gitignore": "saved\nreport.json\n"}
    repo.commit(files | {"memory.x": script % (origin, "1M", "1M"), "sizer.toml": rules % 10})
    repo.check(save=repo.root / "saved")
    repo.commit({"memory.x": script % (origin, "2M", "512K"), "sizer.toml": rules % 20})

    text = run("check", "--base", base, "-f", "json", "-o", "report.json", cwd=repo.root).stdout
    comment = run("comment", "report.json", "--dry-run", cwd=repo.root).stdout
    for values in ("1,048,576 B → 2,097,152 B", "1,048,576 B → 524,288 B", "10 B → 20 B"):
        assert text.count(values) == comment.count(values) == 1
    (image,) = json.loads((repo.root / "report.json").read_text())["images"]
    assert [each["name"] for each in image["moved_limits"]] == [
        "capacity",
        "region RAM",
        "max_growth",
    ]


def test_an_image_that_leaves_the_budget_is_told_and_a_renamed_one_is_not(repo):
    def image(name, file):
        return f"[image.{name}]\nelf = '{file}'\n"

    files = {name: elf("m4-base").read_bytes() for name in ("a.elf", "b.elf")}
    repo.commit(files | {"sizer.toml": image("a", "a.elf") + image("b", "b.elf")})
    repo.commit({"sizer.toml": image("c", "a.elf")})
    assert repo.check(base="HEAD^").removed_images == ("b",)
