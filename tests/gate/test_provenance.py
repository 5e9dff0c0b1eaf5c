"""A file that is older than its sources, or built with other options than its base, is refused."""

import os
import subprocess

import pytest

from tests.gate.copied import error_of, growth
from tests.gate.helpers import Repository

MAKEFILE = (
    "LEVEL = {}\n-include local.mk\nfw.elf: src/fw.c Makefile\n"
    "\tarm-none-eabi-gcc $(LEVEL) $(EXTRA) -nostdlib -ereset src/fw.c -o fw.elf\n"
)
SOURCE = (
    "const char table[{}] = {{1}}; volatile int n; void reset(void) {{ for (;;) n = table[n]; }}"
)
GIVEN = "[image.fw]\nelf = 'fw.elf'\n"


@pytest.fixture
def project(tmp_path, program):
    program("arm-none-eabi-gcc")
    program("make")
    repository = Repository(tmp_path / "fw")
    files = {"Makefile": MAKEFILE.format("-O0 -g"), "src/fw.c": SOURCE.format(100)}
    budget = f"{GIVEN}build = 'make'\nmax_growth = 64\n"
    repository.commit(files | {"sizer.toml": budget, ".gitignore": "*.elf\nlocal.mk\n.sizer\n"})
    repository.git("checkout", "-b", "change")
    return repository


def make(project, *variables):
    subprocess.run(["make", "-B", *variables], cwd=project.root, check=True, capture_output=True)


def touch(file, after):
    os.utime(file, (after.stat().st_mtime + 5,) * 2)


@pytest.mark.parametrize(
    "flags",
    ["-g", "-g -ffile-prefix-map=$(CURDIR)=.", "-g -ffile-prefix-map=$(CURDIR)=/docker", "-g0"],
)
def test_a_given_file_must_be_newer_than_its_sources(project, flags):
    project.commit({"sizer.toml": GIVEN, "notes.c": ""})
    make(project, f"EXTRA={flags}")
    touch(project.root / "notes.c", after=project.root / "fw.elf")
    assert project.check().ok
    touch(project.root / "src/fw.c", after=project.root / "fw.elf")
    assert "fw.elf is older than its source src/fw.c" in error_of(project.check())


def test_a_committed_file_is_as_old_as_its_commit(project):
    make(project)
    project.commit({"sizer.toml": GIVEN, ".gitignore": ""})
    touch(project.root / "src/fw.c", after=project.root / "fw.elf")
    assert project.check().ok
    project.commit({"src/fw.c": SOURCE.format(900)})
    touch(project.root / "fw.elf", after=project.root / "src/fw.c")
    assert "older than its source" in error_of(project.check())


@pytest.mark.parametrize(
    ("local", "words"),
    [
        ("LEVEL = -Os -g", "fw.c is compiled with -O0 in the base, and with -Os in head"),
        ("EXTRA = -fomit-frame-pointer", "-fomit-frame-pointer only in head"),
        ("EXTRA = -mthumb", "-marm in the base, and with -mthumb in head"),
        ("LEVEL = -Os", "only one of head and the base has debug information"),
    ],
)
def test_an_ignored_file_may_not_change_heads_options(project, local, words):
    project.commit({"Makefile": MAKEFILE.format("-O0 -g") + "# a remark\n"})
    project.write({"local.mk": local})
    assert words in error_of(project.check(base="main"))


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_tracked_change_may(project, is_committed):
    (project.commit if is_committed else project.write)({"Makefile": MAKEFILE.format("-Os -g")})
    assert growth(project.check(base="main")) < 0


def test_a_saved_base_needs_a_changed_build_file_to_explain_other_options(project, tmp_path):
    assert project.check(base="main", save=tmp_path / "base").ok
    project.commit({"src/fw.c": SOURCE.format(101), "NOTES.txt": "Larger."})
    project.write({"local.mk": "LEVEL = -Os -g"})
    assert "no tracked change" in error_of(project.check(base=tmp_path / "base"))
    project.commit({"Makefile": MAKEFILE.format("-Os -g")})
    assert project.check(base=tmp_path / "base").ok


def test_a_base_of_no_known_commit_must_have_heads_options(project, tmp_path):
    make(project, "LEVEL=-Os -g")
    (tmp_path / "base").mkdir()
    (project.root / "fw.elf").rename(tmp_path / "base" / "fw.elf")
    assert "--base GIT_REF" in error_of(project.check(base=tmp_path / "base"))
