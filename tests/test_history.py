"""`history`, `bisect`, variants and commands without an ELF path, in a real repository.

Each commit holds one of the test builds, and `build` copies it, so that no compiler is needed.
"""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.analysis.trend import find_boundary
from tests.cli import run
from tests.gate.copied import PYTHON
from tests.gate.helpers import Repository
from tests.paths import elf

BASE, LEAK, FLOAT = 7676, 10232, 17964  # readelf's sums for m4-base, m4-leak and m4-float
BUILD = f"{PYTHON} pick.py $SIZER_VARIANT"
PICK = """
import os, shutil, sys
print(file=open("../builds.log", "a"))
choice = sys.argv[1:] or [open("choice").read() if os.path.exists("choice") else "base"]
shutil.copyfile(f"{choice[0]}.in", "fw.elf")
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Seven commits: the fourth does not build, and the fifth and the last grow."""
    folder = tmp_path_factory.mktemp("history")
    repository = Repository(folder / "repo")
    files = {f"{name}.in": elf(f"m4-{name}").read_bytes() for name in ("base", "leak", "float")}
    files[".gitignore"] = "fw.elf\n.sizer/\n"
    files["sizer.toml"] = f"[image.fw]\nbuild = '{BUILD}'\nelf = 'fw.elf'\ncapacity = '16K'\n"
    files["pick.py"] = PICK
    files["main/app.c"] = ""
    choices = ("base", "base", "base", "missing", "leak", "leak", "float")
    repository.hashes = [
        repository.commit(files | {"choice": choice}, f"Step {n}")
        for n, choice in enumerate(choices)
    ]
    repository.builds = lambda: len((folder / "builds.log").read_text())
    (folder / "builds.log").touch()
    return repository


def data(project, *arguments):
    done = run(*arguments, "--format", "json", cwd=project.root)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_history_steps_over_a_failure_resumes_and_feeds_trend(project):
    found = data(project, "history", f"{project.hashes[0]}..")
    points = found["images"][0]["points"]
    assert [point["flash"] for point in points] == [BASE, BASE, BASE, LEAK, LEAK, FLOAT]
    assert [(each["commit"], each["subject"]) for each in found["unbuilt"]] == [
        (project.hashes[3], "Step 3")
    ]
    assert points[-1]["headroom"] == 16384 - FLOAT
    assert [bool(point["change"] and point["change"]["reason"]) for point in points].count(
        True
    ) == 2
    assert "opcodes::float_code" in json.dumps(points[3]["change"]["reason"])

    before = project.builds()
    text = run("history", "main", cwd=project.root).stdout
    assert project.builds() == before + 1  # only the commit that fails is tried again
    assert "Step 6" in text
    assert [point["commit"] for point in data(project, "trend")["images"][0]["points"]] == [
        point["commit"] for point in points
    ]
    assert project.has_no_worktree()


def test_bisect_finds_the_commit_that_breaks_the_budget(project):
    found = data(project, "bisect", project.hashes[0])
    assert (found["commit"], found["unbuilt"]) == (project.hashes[6], [])
    assert found["diff"]["flash"]["delta"] == FLOAT - LEAK


def test_bisect_says_when_a_commit_that_does_not_build_may_be_the_cause(project):
    found = data(project, "bisect", project.hashes[0], "--growth", LEAK - BASE)
    assert (found["commit"], found["unbuilt"]) == (project.hashes[4], [project.hashes[3]])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("history", "HEAD..HEAD"), "no commit after"),
        (("history", "mian..HEAD"), 'no commit "mian"'),
        (("bisect", "HEAD", "HEAD~2"), "not an ancestor"),
        (("bisect", "HEAD~6", "HEAD~1"), "meets the budget"),
        (("bisect", "HEAD~6", "--growth", "1M"), "less than"),
        (("bisect", "HEAD~3"), "does not build"),
        (("diff", "old.elf"), "old.elf does not exist"),
        (("report", "--image", "wf"), 'no image "wf"'),
        (("features", "--variant", "tls"), "not NAME=TEXT"),
    ],
)
def test_a_call_that_cannot_be_answered_is_exit_2(project, arguments, words):
    done = run(*arguments, cwd=project.root)
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr


def test_without_a_build_command_the_fix_is_named(tmp_path):
    repository = Repository(tmp_path)
    repository.commit({"sizer.toml": "[image.fw]\nelf = 'fw.elf'\n"})
    assert "Set build under [image.fw]" in run("history", "main", cwd=tmp_path).stderr


def test_commands_need_no_elf_path_and_diff_takes_refs(project):
    inside = run("report", "--format", "json", cwd=project.root / "main")
    assert json.loads(inside.stdout)["flash"] == FLOAT
    assert data(project, "diff", "HEAD~1")["flash"]["delta"] == FLOAT - LEAK
    assert data(project, "diff", "main", "HEAD~6")["flash"]["delta"] == BASE - FLOAT
    assert data(project, "diff", "base.in")["flash"]["delta"] == FLOAT - BASE


def test_variants_are_priced_apart_and_one_may_fail(project):
    variants = ("small=base", "same=float", "wrong=missing")
    options = [word for each in variants for word in ("--variant", each)]
    done = run("features", *options, "--format", "json", cwd=project.root)
    same, small, wrong = json.loads(done.stdout)["features"]
    assert (same["unchanged"], small["flash"]["delta"]) == (True, BASE - FLOAT)
    assert (done.returncode, wrong["flash"]) == (2, None)
    assert project.git("status", "--porcelain") == ""


def test_variants_are_priced_without_dwarf_if_asked(project):
    def crates(rows):
        return {row["name"]: (row["base"], row["head"]) for row in rows}

    (price,) = data(project, "features", "--variant", "small=base", "--no-dwarf")["features"]
    pair = ("diff", "float.in", "base.in", "--by", "crate")
    assert crates(price["rows"]) == crates(data(project, *pair, "--no-dwarf")["rows"])
    assert crates(price["rows"]) != crates(data(project, *pair)["rows"])


def test_trend_says_when_it_steps_across_to_a_sibling_branch(tmp_path):
    repository = Repository(tmp_path / "repo")
    root = repository.commit({"a": ""})
    left = repository.commit({"left": ""})
    repository.git("checkout", "-b", "right", root)
    right = [repository.commit({"right": str(n)}) for n in range(2)][-1]
    for name, commit in (("root", root), ("left", left), ("right", right)):
        saved = tmp_path / f"{name}.json"
        run("snapshot", elf("c-base"), "--commit", commit, "-o", saved, cwd=repository.root)
    assert "another branch" in run("trend", "left.json", "right.json", cwd=tmp_path).stderr
    assert "another branch" not in run("trend", "root.json", "right.json", cwd=tmp_path).stderr


@given(
    st.integers(2, 300).flatmap(
        lambda n: st.tuples(
            st.just(n), st.integers(1, n), st.sets(st.integers(1, n - 1), max_size=8)
        )
    )
)
def test_the_search_is_right_and_takes_about_log_n_steps(case):
    last, culprit, broken = case
    asked = []

    def is_bad(step):
        asked.append(step)
        return None if step in broken else step >= culprit

    good, bad = find_boundary(0, last, is_bad)
    assert good < culprit <= bad
    assert set(range(good + 1, bad)) <= broken
    assert len(asked) == len(set(asked)) <= math.ceil(math.log2(last)) + 2 * len(broken)


def test_a_diff_says_whether_the_working_tree_is_the_commit(tmp_path):
    """The untracked `choice` stands for what a build folder remembers."""
    repository = Repository(tmp_path / "repo")
    files = {f"{name}.in": elf(f"m4-{name}").read_bytes() for name in ("base", "leak")}
    files[".gitignore"] = "fw.elf\nchoice\n.sizer/\n"
    files["sizer.toml"] = f"[image.fw]\nbuild = '{BUILD}'\nelf = 'fw.elf'\n"
    repository.commit(files | {"main.c": "", "pick.py": PICK})
    (repository.root / "choice").write_text("leak")
    clean = run("diff", "HEAD", cwd=repository.root)
    assert ("builds of one commit" in clean.stderr, "edited" in clean.stdout) == (True, False)
    (repository.root / "main.c").write_text("int x;")
    edited = run("diff", "HEAD", cwd=repository.root)
    assert ("builds of one commit" in edited.stderr, "edited" in edited.stdout) == (False, True)
