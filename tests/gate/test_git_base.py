"""Real git, with a build that only copies a file."""

import signal
import subprocess
import sys
import time

import pytest

from sizer.model.errors import SizerError
from tests.cli import COMMAND
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import Repository

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the builds are POSIX commands")


def source(size):
    sections = [Sec(".rodata", 0x1000, b"\1" * size)]
    return {"source": write_elf(sections, [Sym("TABLE", 0x1000, size, ".rodata", "object")])}


def budget(rules="max_growth = 0", build="cp source fw.elf", elf="fw.elf"):
    text = f"[image.fw]\nbuild = '{build}'\nelf = '{elf}'\n{rules}\n"
    return {"sizer.toml": text, ".gitignore": "*.elf\n"}


def growth(check):
    assert check.images[0].error is None
    return check.images[0].diff.flash.delta


@pytest.fixture
def branched(repo):
    """main has grown by 50 B since a branch that adds 8 B left it."""
    repo.fork = repo.commit(budget() | source(100))
    repo.main = repo.commit({"other": "x"} | source(150))
    repo.git("switch", "-c", "change", repo.fork)
    repo.tip = repo.commit(source(108))
    return repo


def merge_as_github_does(repo):
    repo.git("switch", "--detach", "main")
    repo.git("merge", "--no-commit", "-s", "ours", "change")
    repo.commit(source(158), f"Merge {repo.tip} into {repo.main}")
    repo.git("branch", "pull")


def clone(repo, depth, branch, *options):
    folder = repo.root.with_name("clone")
    repo.git("clone", f"--depth={depth}", "-b", branch, *options, repo.root.as_uri(), folder)
    return Repository(folder)


def test_the_base_is_where_the_branch_left_and_the_tree_is_untouched(branched):
    branched.write({"notes": "mine"} | source(110))
    before = branched.git("status", "--porcelain")
    check = branched.check(base="main")
    assert (check.base_commit, check.head_commit) == (branched.fork, branched.tip)
    assert growth(check) == 10 and check.command.endswith(f"--base {branched.fork[:12]}")
    assert branched.git("status", "--porcelain") == before and branched.has_no_worktree()


def test_a_pull_requests_merge_commit_sits_on_its_first_parent(branched):
    merge_as_github_does(branched)
    assert growth(branched.check(base=branched.fork)) == 8  # an event's base can be out of date
    assert growth(clone(branched, 2, "pull").check(base="origin/main")) == 8
    branched.git("tag", "v1", branched.fork)
    assert growth(branched.check(base="v1")) == 58


def test_merging_main_into_a_branch_hides_nothing(branched):
    branched.git("merge", "--no-commit", "-s", "ours", "main")
    branched.commit(source(158), "Merge main")
    assert growth(branched.check(base="main")) == 8


@pytest.mark.parametrize("how", [["pull"], ["change"], ["change", "--no-single-branch"]])
def test_a_shallow_clone_has_its_own_message(branched, how):
    merge_as_github_does(branched)
    with pytest.raises(SizerError, match=r"(?s)shallow clone.*fetch-depth"):
        clone(branched, 1, *how).check(base="main")


def test_an_unknown_ref(branched):
    with pytest.raises(SizerError, match="neither a folder nor a commit"):
        branched.check(base="--all")


def test_a_clean_head_fills_the_cache_and_other_settings_miss_it(repo, monkeypatch):
    def base_is_built():
        said = []
        assert growth(repo.check(base="main", progress=said.append)) == 8
        return any(line.startswith("Building fw at") for line in said)

    repo.commit(budget("") | source(100))
    repo.check()
    repo.write(source(999))
    repo.check()  # an edited tree must not be kept as its commit
    repo.git("switch", "-c", "change")
    repo.commit(source(108))
    assert not base_is_built()
    monkeypatch.setenv("CFLAGS", "-O3")
    assert base_is_built() and not base_is_built()
    for entry in (repo.root / ".sizer" / "cache").glob("*.json"):
        entry.write_text("{")
    assert base_is_built()


def test_accepted_growth_is_spent_once_it_is_merged(repo):
    repo.commit(budget() | source(100))
    repo.commit(budget('max_growth = 0\naccept = { growth = 40, reason = "r" }') | source(140))
    assert repo.check(base="HEAD^").ok
    repo.commit(source(141))
    assert not repo.check(base="HEAD^").ok


def test_the_base_is_built_with_its_own_command(repo):
    repo.commit(budget() | source(100) | {"big": source(300)["source"]})
    repo.commit(budget(build="cp big fw.elf"))
    assert growth(repo.check(base="HEAD^")) == 200


def test_a_first_budget_file_still_gets_its_base(repo):
    repo.commit(source(100))
    repo.commit(budget() | source(108))
    assert growth(repo.check(base="HEAD^")) == 8


def test_an_added_image_is_new_but_a_broken_base_is_an_error(repo):
    repo.commit(budget())
    added = "max_growth = 0\n[image.two]\nbuild = 'cp two two.elf'\nelf = 'two.elf'\nmax_growth = 0"
    repo.commit(budget(added) | source(100) | {"two": source(4)["source"]})
    old, new = repo.check(base="HEAD^").images
    assert "building fw at" in old.error and not old.ok
    assert new.new and new.ok and repo.has_no_worktree()


def test_a_failed_build_does_not_measure_an_old_file(repo):
    repo.commit(budget("", build="echo no compiler; exit 3") | {"fw.elf": source(4)["source"]})
    assert "exited with 3\n  no compiler" in repo.check().images[0].error
    assert repo.check(build=False).ok


def test_submodules_are_at_the_bases_commit_without_their_remote(repo):
    library = Repository(repo.root.with_name("library"))
    first, _ = library.commit(source(100)), library.commit(source(108))
    repo.git("submodule", "add", library.root, "lib")
    for commit in (first, "main"):
        repo.git("-C", "lib", "checkout", commit)
        repo.commit(budget(build="cp lib/source fw.elf"))
    library.root.rename(library.root.with_name("gone"))
    assert growth(repo.check(base="HEAD^")) == 8 and repo.has_no_worktree()


def test_an_output_outside_the_repository_is_refused(repo):
    outside = budget(build="cp source ../fw.elf", elf="../fw.elf")
    repo.commit(outside | source(100))
    repo.commit(source(108))
    assert "outside the repository" in repo.check(base="HEAD^").images[0].error
    assert (repo.root.parent / "fw.elf").read_bytes() == source(108)["source"]


def test_absolute_paths_into_the_checkout_lead_into_the_worktree(repo):
    build = f'cp "{repo.root}/source" "{repo.root}/fw.elf"'
    repo.commit(budget(build=build, elf=repo.root / "fw.elf") | source(100))
    repo.commit(source(108))
    assert growth(repo.check(base="HEAD^")) == 8
    assert (repo.root / "fw.elf").read_bytes() == source(108)["source"]


def test_in_a_git_hook_the_index_is_left_alone(branched, monkeypatch):
    branched.write(source(120))
    branched.git("add", "source")
    with monkeypatch.context() as hook:
        hook.setenv("GIT_INDEX_FILE", str(branched.root / ".git" / "index"))
        assert growth(branched.check(base="main")) == 20
    assert branched.git("status", "--porcelain") == "M  source"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_worktree(repo, how):
    started = repo.root.parent / "started"
    repo.commit(budget(build="sh build") | source(4) | {"build": "touch ../started; sleep 60"})
    repo.commit({"build": "cp source fw.elf"})
    with subprocess.Popen(
        [*COMMAND, "check", "--base", "HEAD^"],
        cwd=repo.root,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(how)
        process.communicate(timeout=30)  # it ends only when `sleep` has let go of stderr
    assert process.returncode == 130 and repo.has_no_worktree()
