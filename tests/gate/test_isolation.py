"""Another commit, or a variant, is built without reading the checkout or writing to it."""

import os

import pytest

from sizer.budget import read_budget
from sizer.vcs.git import describe_commit
from sizer.workflows.building import BuildFailed, NoSuchImage, open_builds
from tests.cargo_projects import lay_out
from tests.elf_writer import Sec, write_elf
from tests.gate.copied import budget, error_of, firmware, growth, posix_only, source
from tests.gate.helpers import Repository

pytestmark = posix_only


@pytest.fixture
def repo(repo):
    """One whose path needs no quotes."""
    return Repository(repo.root.with_name("lamp"))


def grown(repo, build, files=None):
    repo.commit(budget(build=build) | source(100, "app/source") | (files or {}))
    repo.commit(source(108, "app/source"))
    return repo.check(base="HEAD^")


@pytest.mark.parametrize("value", ["{root}/app", "../lamp/app", "{root}/../link/app"])
def test_a_variable(repo, monkeypatch, value):
    repo.root.with_name("link").symlink_to(repo.root)
    monkeypatch.setenv("APP", value.format(root=repo.root))
    assert growth(grown(repo, "sh script", {"script": "cp $APP/source fw.elf"})) == 8


@pytest.mark.parametrize("path", ["{root}", "../lamp", "$HOME/lamp", "~/lamp", "$PWD/../lamp"])
@pytest.mark.parametrize("place", ["build", "script"])
def test_a_path_in_the_command_or_a_tracked_file(repo, monkeypatch, path, place):
    monkeypatch.setenv("HOME", str(repo.root.parent))
    line = f"git diff --quiet && cp {path.format(root=repo.root)}/app/source fw.elf"
    check = grown(repo, line if place == "build" else "sh script", {"script": line})
    assert growth(check) == 8


def test_a_longer_path_in_the_bases_firmware_does_not_hide_growth(repo, monkeypatch):
    repo.root.with_name("l").symlink_to(repo.root)
    monkeypatch.setenv("APP", str(repo.root.with_name("l") / "app"))
    text = "[image.fw]\nbuild = 'echo $APP > fw.bin'\nbin = 'fw.bin'\nmax_growth = 0"
    assert "is longer than" in error_of(grown(repo, "", {"sizer.toml": text}))


def test_a_tracked_link(repo):
    (repo.root / "sources").symlink_to(repo.root / "app")
    assert growth(grown(repo, "cp sources/source fw.elf")) == 8


def test_a_script_outside_that_names_the_checkout_is_refused(repo):
    (repo.root.parent / "script").write_text(f"cp {repo.root}/app/source fw.elf")
    assert "would use the checkout's files" in error_of(grown(repo, "sh ../script"))


def test_a_program_that_names_a_source_in_the_checkout_is_refused(repo):
    path = os.fsencode(repo.root / "app/source")
    (repo.root.parent / "made").write_bytes(write_elf([Sec(".rodata", 0x1000, b"\0%s\0" % path)]))
    assert "which is in your checkout" in error_of(grown(repo, "cp ../made fw.elf"))


def test_an_output_folder_is_moved_and_an_untracked_tool_is_shared(repo, monkeypatch):
    repo.write({"local/bin/compile": '#!/bin/sh\nmkdir -p "$OUT"; cp $1 "$OUT/a.elf"'})
    (repo.root / "local/bin/compile").chmod(0o755)
    monkeypatch.setenv("PATH", f"{repo.root}/local/bin:{os.environ['PATH']}")
    monkeypatch.setenv("OUT", str(repo.root / "local-out"))
    assert growth(grown(repo, "compile app/source; cp $OUT/a.elf fw.elf")) == 8
    assert (repo.root / "local-out/a.elf").read_bytes() == firmware(108)


@pytest.mark.parametrize("build", ["sh make.sh", "sh -s ../objects < make.sh"])
def test_objects_outside_the_repository_are_not_left_for_heads_build(repo, build):
    objects = "../objects" if build == "sh make.sh" else "$1"
    script = f"mkdir -p {objects}; cp app/source {objects}/a.o; cp {objects}/a.o fw.elf"
    assert "outside the repository" in error_of(grown(repo, build, {"make.sh": script}))
    assert (repo.root.parent / "objects/a.o").stat().st_mtime == 0


def test_an_image_that_another_images_command_makes(repo):
    both = budget(build="cp source fw.elf; cp source boot.elf")
    both["sizer.toml"] += "[image.boot]\nelf = 'boot.elf'\nmax_growth = 0"
    repo.commit(both | source(100))
    repo.commit(source(108))
    repo.check(base="HEAD^", images=["fw"])
    assert [image.diff.flash.delta for image in repo.check(base="HEAD^").images] == [8, 8]


def test_commits_in_a_row_share_a_worktree_and_nothing_else(repo):
    build = "[ -e local.o ] || cp source local.o; cp local.o fw.elf"
    other = budget(name="other", build="false", elf="other.elf")
    ids = [repo.commit(other), repo.commit(budget(build=build) | source(100))]
    ids += [repo.commit(budget(build="false")), repo.commit(budget(build=build) | source(108))]
    repo.write({"sizer.toml": budget(build="false")["sizer.toml"] + other["sizer.toml"]})
    before, first, broken, last = (describe_commit(repo.root, each) for each in ids)
    found = read_budget(repo.root / "sizer.toml")
    with open_builds(found) as builds:
        image = found.images["fw"]
        assert builds.cached(image, first) is None
        assert builds.at(image, first).snapshot.flash == 100
        with pytest.raises(BuildFailed):
            builds.at(image, broken)
        with pytest.raises(NoSuchImage):
            builds.at(image, before)
        assert builds.at(image, last).snapshot.flash == 108
        assert builds.at(image, first).origin.how == "cached"
        assert len(repo.git("worktree", "list").splitlines()) == 2
    assert repo.has_no_worktree()


@pytest.mark.parametrize("in_git", [True, False])
def test_a_variant_has_the_edits_and_no_earlier_builds_settings(repo, in_git):
    root = repo.root if in_git else repo.root.with_name("plain")
    build = 'mkdir -p build; [ -e build/chosen ] || echo "$PART" > build/chosen; '
    build += 'cp "$(cat build/chosen)" build/fw.elf'
    lay_out(root, budget(build=build, elf="build/fw.elf") | source(100, "small"))
    repo.commit({".gitignore": "build\nlocal"})
    lay_out(root, source(104, "small") | source(300, "local") | {"build/chosen": "other"})
    before = {file: file.stat().st_mtime_ns for file in root.rglob("*") if ".git" not in file.parts}
    found = read_budget(root / "sizer.toml")
    with open_builds(found) as builds:
        variants = [builds.variant(found.images["fw"], {"PART": n}) for n in ("small", "local")]
    assert [built.snapshot.flash for built in variants] == [104, 300]
    assert before == {f: f.stat().st_mtime_ns for f in root.rglob("*") if ".git" not in f.parts}
    assert repo.has_no_worktree()
