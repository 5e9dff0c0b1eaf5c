"""The ledger in text, in the comment and as a chart, and the capacity that `init` finds."""

import json
import tomllib

import pytest

import sizer
from sizer.render.comment import draw_comment
from sizer.workflows.reports import read_review
from tests.builds import RAM
from tests.cli import run
from tests.gate.helpers import write_budget
from tests.memory.programs import K, linked, script, usual, zeros


def pair(folder):
    def build(name, bss):
        return linked(
            folder, [*usual(bss=bss), zeros(".stack", RAM + 8 + bss, 20 * K - 8 - bss)], name
        )

    return build("a.elf", 1000), build("b.elf", 1500)


def words(text):
    return " ".join(text.split())


def test_report_and_diff_print_the_ledger(tmp_path):
    base, head = pair(tmp_path)
    script(tmp_path)
    memory = "--memory", tmp_path / "link.ld"
    assert "RAM 20,480 1,508 0 18,972" in words(run("report", head, *memory).stdout)
    parts = words(run("report", head, *memory, "--space", "ram").stdout)
    assert ".stack 18,972 stack, takes what is left" in parts
    changed = words(run("diff", base, head, *memory).stdout)
    assert "RAM 20,480 1,508 (+500) 0 18,972 (-500) free goes to .stack" in changed


def test_the_comment_has_the_ledger(tmp_path):
    base, head = pair(tmp_path)
    report = tmp_path / "report.json"
    report.write_text(
        sizer.to_json(sizer.check(write_budget(tmp_path, script(tmp_path), head, base)))
    )
    comment = draw_comment(read_review([report]))
    assert "| `fw` | `RAM` | 1,508 B | +500 B | 0 B | 18,972 B |" in words(comment)


def test_the_memory_map_names_each_part_or_asks_for_regions(tmp_path):
    _, head = pair(tmp_path)
    script(tmp_path)
    chart = tmp_path / "map.svg"
    assert "--memory" in run("report", head, "--chart", chart).stderr
    run("report", head, "--chart", chart, "--memory", tmp_path / "link.ld")
    drawn = chart.read_text()
    assert all(text in drawn for text in ("RAM, 20 KiB", ".stack", "18,972 B free", "0x20005000"))


@pytest.mark.parametrize(
    ("settings", "files", "capacity"),
    [
        ("board = uno", {"core/platforms/avr/boards": 32_256}, 32_256),
        ("extends = small\n[small]\nboard = uno", {"core/platforms/avr/boards": 32_256}, 32_256),
        ("board = uno", {"core/platforms/avr/boards": 32_256, "boards": 30_000}, 30_000),
        ("board = uno\nboard_upload.maximum_size = 20000", {"boards": 30_000}, 20_000),
        ("board = uno", {"core/platforms/a/boards": 32_256, "core/platforms/b/boards": 9000}, None),
        ("board = uno", {}, None),
    ],
)
def test_init_finds_a_platformio_boards_capacity(tmp_path, monkeypatch, settings, files, capacity):
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(tmp_path / "core"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "platformio.ini").write_text(f"[env:uno]\n{settings}\n")
    for folder, size in files.items():
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "uno.json").write_text(json.dumps({"upload": {"maximum_size": size}}))
    (tmp_path / ".pio/build/uno").mkdir(parents=True)
    linked(tmp_path / ".pio/build/uno", usual(), "firmware.elf")
    run("init", cwd=tmp_path)
    image = tomllib.loads((tmp_path / "sizer.toml").read_text())["image"]["uno"]
    assert ("capacity" in image) is bool(capacity)
    assert sizer.check(build=False).images[0].capacity == capacity
