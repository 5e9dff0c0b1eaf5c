"""A snapshot serves as a commit's only if it is that commit's own build."""

import pytest

from tests.gate.copied import budget, firmware, growth, posix_only, source
from tests.gate.helpers import Repository

pytestmark = posix_only
BUILD = "sh -e script"
SCRIPT = """
[ ! -e ../during ] || sh ../during
cp source fw.elf
for file in local lib/part lib/local $(printenv TRACE GITHUB_REF_NAME); do
  [ ! -s $file ] || cp $file fw.elf
done
[ ! -e ../after ] || sh ../after
"""


@pytest.fixture
def main(repo, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    repo.commit(budget("", BUILD) | source(100) | source(999, "big") | {"script": SCRIPT})
    return repo


def later(repo):
    """The growth of a branch that adds 8 B, and how its base was had."""
    repo.git("switch", "-c", "change")
    repo.commit(source(108))
    check = repo.check(base="main")
    return growth(check), check.images[0].base.how


def test_an_ignored_file(main):
    main.write(source(999, "local"))
    assert main.check().images[0].flash == 999
    (main.root / "local").unlink()
    assert later(main) == (8, "built")


@pytest.mark.parametrize("flag", ["assume-unchanged", "skip-worktree"])
def test_an_edit_that_git_is_told_to_overlook(main, flag):
    main.git("update-index", f"--{flag}", "source")
    main.write(source(999))
    assert main.check().images[0].head.edited
    main.git("update-index", f"--no-{flag}", "source")
    assert later(main) == (8, "built")


@pytest.mark.parametrize("file", ["part", "local"])
def test_a_submodule_that_git_is_told_to_overlook(main, file):
    library = Repository(main.root.with_name("library"))
    library.commit({"part": "", ".gitignore": "local"})
    main.git("submodule", "add", library.root, "lib")
    main.git("config", "-f", ".gitmodules", "submodule.lib.ignore", "all")
    main.commit({})
    main.write(source(999, f"lib/{file}"))
    assert main.check().images[0].flash == 999
    main.write({f"lib/{file}": ""})
    assert later(main) == (8, "built")


@pytest.mark.parametrize(
    ("during", "after"),
    [("cp source ../kept; cp big source", "cp ../kept source"), ("cp big local", "")],
)
def test_a_file_that_is_saved_during_the_build(main, during, after):
    hooks = {main.root.parent / "during": during, main.root.parent / "after": after}
    for hook, command in hooks.items():
        hook.write_text(command)
    main.check()
    for file in (*hooks, main.root / "local"):
        file.unlink(missing_ok=True)
    assert (main.root / "source").read_bytes() == firmware(100)
    assert later(main) == (8, "built")


@pytest.mark.parametrize("name", ["TRACE", "GITHUB_REF_NAME"])
def test_a_variable_that_only_a_script_reads(main, monkeypatch, name):
    monkeypatch.setenv(name, "big")
    assert main.check().images[0].flash == 999
    monkeypatch.delenv(name)
    assert later(main) == (8, "built")


def test_a_job_on_main_serves_a_later_job(main, monkeypatch):
    main.commit({"script": "cp source local.o; cp local.o fw.elf", ".github/a.yml": "$GITHUB_SHA"})
    monkeypatch.setenv("CI", "true")
    monkeypatch.setenv("GITHUB_SHA", "1")
    main.check()
    monkeypatch.setenv("GITHUB_SHA", "2")
    monkeypatch.setenv("GITHUB_HEAD_REF", "change")
    assert later(main) == (8, "cached")


def test_a_base_is_built_again_when_a_source_outside_the_repository_changes(tmp_path, program):
    program("arm-none-eabi-gcc")
    sdk = tmp_path / "sdk.c"
    source = "const char table[%d] = {1}; int lookup(int n) { return table[n]; }"
    sdk.write_text(source % 900)
    build = f"arm-none-eabi-gcc -mthumb -g -Os -nostdlib -Wl,-elookup {sdk.as_posix()} -o fw.elf"
    repository = Repository(tmp_path / "project")
    budget = f"[image.fw]\nelf = 'fw.elf'\nbuild = '{build}'\n"
    repository.commit({"sizer.toml": budget, ".gitignore": "fw.elf\n"})
    repository.commit({"notes.txt": "no change to the firmware"})
    hows = [repository.check(base="HEAD^").images[0].base.how for _ in range(2)]
    assert hows == ["built", "cached"]

    sdk.write_text(source % 100)
    (image,) = repository.check(base="HEAD^").images
    assert (image.base.how, image.diff.flash.delta) == ("built", 0)
