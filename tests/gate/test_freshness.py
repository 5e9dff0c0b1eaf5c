"""The file that is measured is the one that this build made."""

import pytest

from sizer.workflows.check import run_check
from tests.cargo_projects import lay_out
from tests.gate.copied import budget, error_of, firmware, posix_only, source

pytestmark = posix_only
IF_NEWER = "[ fw.elf -nt source ] || cp source fw.elf"


def check(folder, build, rules="", **files):
    lay_out(folder, budget(rules, build) | source(100) | files)
    return run_check(folder / "sizer.toml")


@pytest.mark.parametrize(
    "build",
    [
        "false\ncp source fw.elf",
        "false; cp source fw.elf",
        "false && true\ncp source fw.elf",
        "false && true; cp source fw.elf",
        "false | cat && cp source fw.elf",
        "cp source fw.elf\r\nfalse | cat\r\n",
        "for n in 1; do false; done\ncp source fw.elf",
        "true # a; b\nfalse && true\ncp source fw.elf",
    ],
)
def test_a_command_fails_when_any_part_fails(tmp_path, build):
    assert "exited with 1" in error_of(check(tmp_path, build))


@pytest.mark.parametrize(
    "build",
    [
        "false || true\ncp source fw.elf",
        "cp source \\\n  fw.elf",
        "true &&\n  cp source fw.elf;",
        "if false\nthen false; else\n cp source fw.elf\nfi",
        "case a in a) cp source fw.elf;; esac",
        'test "a;\nb" = "a;\nb"\n\n# then; copy\nname=fw\ncat source | cat > $name.elf',
        "cat > script <<END\ncp source one\ncp one fw.elf\nEND\n! grep case script; sh script",
        "find . -name source -exec cp {} fw.elf \\;\ntrue",
    ],
)
def test_the_shells_own_syntax_keeps_its_meaning(tmp_path, build):
    assert check(tmp_path, build).images[0].flash == 100


def test_a_build_with_nothing_to_do_passes(tmp_path):
    assert check(tmp_path, IF_NEWER).ok
    (tmp_path / "fw.elf").touch()
    assert run_check(tmp_path / "sizer.toml").images[0].head.how == "built"
    assert not list(tmp_path.glob(".*.sizer"))


def test_a_build_that_writes_another_file_leaves_the_old_one_unmeasured(tmp_path):
    assert check(tmp_path, IF_NEWER).ok
    error = error_of(check(tmp_path, "sleep 0.02; cp source app.elf"))
    assert "did not write" in error and "It wrote app.elf" in error
    assert (tmp_path / "fw.elf").read_bytes() == firmware(100)


def test_a_file_that_is_copied_only_after_a_link_is_confirmed_by_a_clean_build(tmp_path):
    build = "[ -e linked.o ] || { cp source linked.o; cp linked.o fw.elf; }"
    assert check(tmp_path / "fw", build).ok
    assert check(tmp_path / "fw", build).ok
    assert "did not write" in error_of(check(tmp_path / "fw", build, **source(108)))


def test_a_source_that_is_saved_during_the_build_is_built_too(repo):
    build = "cp source fw.elf; [ ! -e ../edit ] || mv ../edit source"
    repo.commit(budget("", build) | source(100))
    (repo.root.parent / "edit").write_bytes(firmware(108))
    (image,) = repo.check().images
    assert (image.flash, image.head.edited) == (108, True)


def test_the_evidence_names_each_sides_commit_and_how_it_was_had(repo):
    old = repo.commit(budget() | source(100))
    new = repo.commit({"notes": ""})

    def evidence(**options):
        (image,) = repo.check(**options).images
        return [(side.how, side.commit, side.edited) for side in (image.head, image.base)]

    saved = repo.root.parent / "saved"
    assert evidence(base=old, save=saved) == [("built", new, False), ("built", old, False)]
    repo.write({"notes": "more"})
    assert evidence(base=old, build=False) == [("given", new, True), ("cached", old, False)]
    assert evidence(base=saved, save=saved / "next")[1] == ("given", new, False)
    assert evidence(base=saved / "next")[1] == ("given", None, False)
