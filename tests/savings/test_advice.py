"""What holds for all advice: its order, its plans, and where it is shown."""

import json
import re

import pytest

import sizer
from tests.builds import built, made
from tests.cli import run
from tests.elf_writer import Sec, Sym
from tests.paths import ROOT, elf
from tests.savings.firmware import NANO, SCRIPT, START, offered

FIRMWARE = ("c6-float", "m4-float", "c-base", "cpp-base", "xtensa-base")


@pytest.mark.parametrize("name", FIRMWARE)
@pytest.mark.parametrize("space", ["flash", "ram"])
def test_savings_are_ranked_and_fit_in_the_build(name, space):
    advice = sizer.advise(built(name), need="1M", space=space)
    effects = ["none", "diagnostics", "rewrite", "removes"]
    order = [(effects.index(s.effect), bool(s.needs), -s.bytes) for s in advice.savings]
    assert order == sorted(order)
    usable = [s for s in advice.savings if s.effect != "removes" and not s.needs]
    assert {step.subject for step in advice.plan.steps} <= {saving.subject for saving in usable}
    assert all(step.figure != "at-most" for step in advice.plan.steps)
    assert all(0 < s.bytes < advice.total for s in advice.savings if s.of == space)
    assert not advice.plan.reached
    assert advice.plan.bytes == sum(step.bytes for step in advice.plan.steps) < advice.total


@pytest.mark.parametrize("name", ["c6-float", "m4-float"])
def test_the_platform_and_the_application_are_not_offered(name):
    subjects = " ".join(s.subject for s in sizer.advise(built(name)).savings if "drop" in s.rule)
    assert not re.search(r"esp_hal|cortex_m|board_\w+|\bengine\b(?!::)|\bmain\b", subjects)


def test_a_saved_snapshot_gives_the_same_advice(tmp_path):
    built("c6-float").save(tmp_path / "saved.json")
    assert sizer.advise(tmp_path / "saved.json").savings == sizer.advise(built("c6-float")).savings


def test_a_snapshot_of_the_first_format_says_what_it_lacks():
    notes = sizer.advise(ROOT / "tests/stored/snapshot-1.json").notes
    assert any("earlier release" in note for note in notes)


def test_a_plan_prefers_settings_and_counts_overlaps_once(bench):
    bench.write("main.c", """
        #include <stdio.h>
        struct { int limit, entries[512]; } events = {1};
        char line[32];
        int main(void) { return snprintf(line, events.entries[line[0]], "%d", events.limit); }
    """)  # fmt: skip
    before = bench.c("main.c")
    assert [step.rule for step in sizer.advise(before, need="10K").plan.steps] == ["full-newlib"]
    advice = sizer.advise(before, need="1M")
    assert sum(saving.bytes for saving in advice.savings) > advice.plan.bytes
    bench.write("main.c", "int main(void) { return 0; }")
    real = bench.size(before) - bench.size(bench.c("main.c"))
    assert 0.9 * real < advice.plan.bytes <= real


def test_the_few_bytes_that_give_back_a_page(tmp_path):
    def link(constants):
        code = 0x4200_0020 + (constants + 0x20 + 0xFFFF & ~0xFFFF)
        sections = [
            Sec(".flash.rodata", 0x4200_0020, b"\1" * constants),
            Sec(".flash.text", code, b"\1\0" * 500, "AX"),
        ]
        path = made(
            tmp_path,
            sections,
            [Sym("main", code, 1000, ".flash.text")],
            machine="RISCV",
            entry=code,
        )
        return sizer.load(path, chip="esp32c6", packer="esptool")

    def pages(build):
        return [saving for saving in sizer.advise(build).savings if saving.rule == "page"]

    (saving,) = pages(link(66_000))
    shrink = int(re.search(r"Take (\d+) B", saving.how)[1])
    assert saving.of == "image"
    assert link(66_000).image - link(66_000 - shrink).image == saving.bytes > 65_000
    assert link(66_000).image - link(66_000 - shrink + 4).image < 1000
    assert not pages(link(66_000 - shrink))


def test_the_command_and_its_refusals():
    done = run("advise", elf("m4-float"), "--need", "2K", "--top", "2", "--format", "json")
    advice = json.loads(done.stdout)
    assert (done.returncode, len(advice["savings"]), advice["plan"]["reached"]) == (0, 2, True)
    for option, complaint in (
        (["--need", "lots"], "not a size"),
        (["--try"], "cannot take"),
        (["--patch", "smaller.patch"], "Add --try"),
    ):
        done = run("advise", elf("m4-float"), *option)
        assert done.returncode == 2
        assert complaint in done.stderr


@pytest.mark.parametrize(
    ("rule", "spaces"),
    [
        ("max_flash = 100", ["flash"] * 3),
        ('max_flash = 100\nwarn = ["max_flash"]', []),
        ('forbid = ["soft-float"]', []),
        ('max_flash = "1 MiB"', []),
    ],
)
def test_a_check_that_fails_for_size_offers_savings(tmp_path, rule, spaces):
    (tmp_path / "sizer.toml").write_text(f"[image.fw]\nelf = '{elf('m4-float')}'\n{rule}\n")
    (image,) = sizer.check(tmp_path / "sizer.toml").images
    assert [saving.of for saving in image.savings][: len(spaces) or None] == spaces


def test_the_check_and_its_comment_show_them(tmp_path):
    (tmp_path / "sizer.toml").write_text(f"[image.fw]\nelf = '{elf('m4-float')}'\nmax_flash = 9\n")
    text = run("check", "--format", "json", "-o", "report.json", cwd=tmp_path).stdout
    comment = run("comment", "report.json", "--dry-run", cwd=tmp_path).stdout
    (image,) = json.loads((tmp_path / "report.json").read_text())["images"]
    assert len(image["savings"]) == 3
    for saving in image["savings"]:
        assert f"{saving['bytes']:,} B" in text
        assert f"{saving['bytes']:,} B" in comment


def test_the_saving_that_undoes_a_change_comes_first(bench):
    bench.write("main.c", """
        #include <stdio.h>
        char line[32];
        volatile unsigned TYPE ticks;
        int main(void) { line[0] = ticks / line[1]; return sscanf(line, "%c", line); }
    """)  # fmt: skip
    base, head = (bench.c(f"main.c {NANO} '-DTYPE={kind}'") for kind in ("int", "long long"))
    growth = bench.size(head) - bench.size(base)
    (saving,) = sizer.diff(base, head).savings
    assert saving.rule == "long-division"
    assert 0.9 * growth < saving.undoes <= growth
    assert not sizer.diff(head, base).savings
    assert "B of the growth" in run("diff", base, head).stdout

    (bench.folder / "base").mkdir()
    base.rename(bench.folder / "base" / "fw.elf")
    bench.write("sizer.toml", f"[image.fw]\nelf = '{head.name}'\nmax_flash = 100\n")
    done = run("check", "--base", "base", "--format", "json", cwd=bench.folder)
    first, second, *_ = json.loads(done.stdout)["images"][0]["savings"]
    assert (first["rule"], second["rule"]) == ("long-division", "scanf")
    assert first["bytes"] < second["bytes"]


def test_a_stack_is_cut_to_its_depth_and_a_margin_only_if_that_is_known(bench):
    def link(size, call=""):
        bench.write(
            "board.ld",
            SCRIPT.replace(
                "  /DISC", f"  .stack (NOLOAD) : {{ . += {size}; top = .; }} > RAM\n  /DISC"
            ),
        )
        bench.write(
            "start.c",
            START.replace("(void *)0x20020000", "top").replace(
                "void *__dso", "extern char top[]; void *__dso"
            ),
        )
        bench.write(
            "main.c", f"int main(void) {{ volatile char local[600]; {call} return local[5]; }}"
        )
        return bench.c("main.c")

    before = link(4096)
    (saving,) = offered(before, "stack-size", space="ram")
    assert 750 <= 4096 - saving.bytes <= 850
    after = link(4096 - saving.bytes)
    assert bench.size(before, "ram") - bench.size(after, "ram") == saving.bytes
    assert not offered(after, "stack-size", space="ram")
    unbounded = link(4096, "*(volatile char *)__builtin_alloca(*(volatile int *)0x40000000) = 1;")
    assert not sizer.advise(unbounded, space="ram").savings
