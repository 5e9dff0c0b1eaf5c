import csv
import json
import shutil
import subprocess

import pytest
from msgspec.structs import replace

from sizer.model.snapshot import ANCESTOR_LENGTH, MAX_ANCESTORS, Commit
from sizer.store.loading import save
from sizer.vcs.git import describe_commit
from tests.cli import exit_code
from tests.gate.helpers import Repository
from tests.paths import elf
from tests.pictured import snapshot

# From readelf and objcopy; see firmware/README.md.
M4 = {"base": 7676, "leak": 10232, "float": 17964, "fixed": 7676}
DAY = 86_400


@pytest.fixture
def saved(tmp_path):
    def write(file, build, depth=None, time=None, **fields):
        commit = None if time is None else Commit(f"{time:040x}"[::-1], time, depth, "=subject")
        path = tmp_path / file
        save(replace(snapshot(build), **{"name": "fw", "commit": commit} | fields), path)
        return path

    return write


@pytest.fixture
def trend(capsys):
    def run(*arguments, form="json"):
        assert exit_code("trend", *arguments, "--format", form) == 0
        out = capsys.readouterr().out
        return json.loads(out) if form == "json" else out

    return run


def flash(result):
    return {image["name"]: [p["flash"] for p in image["points"]] for image in result["images"]}


def test_commits_are_ordered_by_ancestry_whatever_the_clocks_said(saved, trend, tmp_path):
    for file, build, depth, time in (
        ("a", "float", 9, 1),
        ("b", "base", 7, 3),
        ("c", "leak", 8, 2),
    ):
        saved(f"{file}/m4.json", f"m4-{build}", depth, time, image_name="m4", capacity=16384)
    saved("d/m4.json", "m4-fixed", 10, 4, image_name="m4", capacity=32768)
    result = trend(tmp_path)
    assert flash(result) == {"m4": list(M4.values())}
    assert result["notes"] == []
    points = result["images"][0]["points"]
    capacities = (16384, 16384, 16384, 32768)
    assert [p["headroom"] + p["image"] for p in points] == list(capacities)
    assert points[2]["headroom"] < 0
    assert points[0]["change"] is None
    steps = [(p["change"]["flash"], p["change"]["crate"]) for p in points[1:]]
    assert steps == [(2556, "opcodes"), (7732, "compiler_builtins"), (-10288, "compiler_builtins")]


def test_shallow_clones_are_ordered_by_time(saved, trend):
    result = trend(saved("a.json", "m4-leak", None, 2), saved("b.json", "m4-base", 50, 1))
    assert flash(result) == {"fw": [M4["base"], M4["leak"]]}
    assert "shallow clone" in result["notes"][0]


def test_an_elf_file_follows_the_history_of_its_image(saved, trend, tmp_path):
    shutil.copy(elf("m4-float"), tmp_path / "fw")
    saved("h/1.json", "m4-base", 1, 1, image_name="m4")
    saved("h/2.json", "c6-base", 1, 1, image_name="c6")
    result = trend(tmp_path / "fw", tmp_path / "h")
    assert flash(result) == {"c6": [41232], "m4": [M4["base"], M4["float"]]}
    assert "No commit is known for 1 of 2 builds" in result["notes"][0]


def test_images_go_by_the_recorded_name_and_not_the_files(saved, trend, tmp_path):
    for n in (1, 2):
        saved(f"x{n}.json", "m4-base", n, n, name="app")
        saved(f"y{n}.json", "c-base", n, n, name="boot")
    assert list(flash(trend(tmp_path))) == ["app", "boot"]
    assert list(flash(trend(tmp_path, "--image", "boot"))) == ["boot"]


def test_one_name_for_two_processors_is_two_images(saved, trend):
    result = trend(saved("a.json", "m4-base", 1, 1), saved("b.json", "c6-base", 1, 1))
    assert flash(result) == {"fw (ARM)": [M4["base"]], "fw (RISCV)": [41232]}


def test_a_folder_of_releases_is_one_image_in_natural_order(trend, tmp_path):
    shutil.copy(elf("m4-leak"), tmp_path / "fw-1.10.elf")
    shutil.copy(elf("m4-base"), tmp_path / "fw-1.9.elf")
    result = trend(tmp_path, "--capacity", "256K")
    assert flash(result) == {"fw-1.9.elf … fw-1.10.elf": [M4["base"], M4["leak"]]}
    assert {point["capacity"] for point in result["images"][0]["points"]} == {262144}


def test_repeats_and_other_json_are_left_out(saved, trend, tmp_path):
    first = saved("a.json", "m4-base", 1, 1)
    saved("again.json", "m4-base", 1, 1)
    saved("dirty.json", "m4-leak", 1, 1)
    (tmp_path / "report.json").write_text('{"ok": true}')
    result = trend(tmp_path, first)
    assert flash(result) == {"fw": [M4["base"], M4["leak"]]}
    assert "several different builds of commit 10000000" in result["notes"][0]


def test_without_an_image_length_flash_is_shown_and_no_headroom(saved, trend):
    unknown = replace(snapshot("c6-base").image, length=None, chip=None)
    path = saved("a.json", "c6-base", 1, 1, image=unknown, capacity=1 << 20)
    assert trend(path, form="text").startswith("fw: flash 41,232 B\n")
    assert trend(path)["images"][0]["points"][0]["headroom"] is None
    assert "fw: image " in trend(path, "--chip", "esp32c6", form="text")


def test_tables_and_chart(saved, trend, tmp_path):
    saved("a.json", "c6-base", 1, DAY, capacity=1 << 20)
    saved("b.json", "c6-leak", 2, 10**18, capacity=1 << 20)
    text = trend(tmp_path, "--chart", tmp_path / "t.svg", form="text")
    table, jumps = text.split("\nLargest jumps\n")
    *_, first, last = table.splitlines()
    assert "+2,612 B: " in jumps
    assert "1970-01-02" in first
    assert last.split()[-6:-1] == ["+2,612", "B", "opcodes", "+2,551", "B"]
    assert ">opcodes<" in (tmp_path / "t.svg").read_text(encoding="utf-8")
    assert "| `opcodes` | +2,551 B |" in trend(tmp_path, form="markdown")
    rows = list(csv.DictReader(trend(tmp_path, form="csv").splitlines()))
    assert [(row["flash_change"], row["subject"]) for row in rows] == [
        ("", "'=subject"),
        ("2612", "'=subject"),
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "holds no snapshot"),
        (["missing.json"], "missing.json does not exist"),
        (["cut"], "damaged or cut-short"),
        (["a.json", "--image", "c3"], "Choose from: fw."),
        (["a.json", "--capacity", "big"], '"big" is not a size'),
        (["a.json", "--capacity", "0"], "--capacity is 0"),
        (["missing.json", "--chart", "t.pdf"], "PNG or SVG"),
        (["a.json", "--format", "html"], "cannot make HTML"),
    ],
)
def test_what_cannot_be_used_is_named(arguments, message, saved, tmp_path, monkeypatch, capsys):
    whole = saved("a.json", "m4-base").read_bytes()
    saved("cut/a.json", "m4-base").write_bytes(whole[:500])
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert exit_code("trend", *arguments) == 2
    assert message in capsys.readouterr().err


def test_a_commit_has_its_depth_and_ancestors_however_many_there_are(tmp_path, program):
    program("git")
    repo = Repository(tmp_path)
    one = "commit refs/heads/main\ncommitter T <t@example.com> {} +0000\ndata 3\na b\n"
    history = "".join(map(one.format, range(1, MAX_ANCESTORS + 4)))
    subprocess.run(["git", "fast-import", "--quiet"], input=history.encode(), cwd=repo.root)
    hashes = repo.git("rev-list", "--reverse", "main").split()
    for depth in (1, 2, *range(MAX_ANCESTORS, MAX_ANCESTORS + 3)):
        commit = describe_commit(repo.root, hashes[depth - 1])
        assert (commit.depth, commit.time, commit.subject) == (depth, depth, "a b")
        before = hashes[: depth - 1][::-1][:MAX_ANCESTORS]
        assert commit.ancestry.split() == [each[:ANCESTOR_LENGTH] for each in before]
