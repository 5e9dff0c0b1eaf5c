"""Real git, with a build that only copies a file."""

import pytest

from sizer.model.errors import SizerError
from sizer.workflows.check import run_check
from tests.cli import run
from tests.gate.copied import budget, error_of, growth, source
from tests.gate.helpers import Repository
from tests.paths import elf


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
    assert "exited with 3" in repo.check().images[0].error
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


def test_a_folder_of_sources_does_not_hide_the_branch_of_its_name(branched, monkeypatch):
    monkeypatch.chdir(branched.root)
    branched.write({"main/app.c": "", "main/fw.json": '{"pins": 4}'})
    assert growth(branched.check(base="main")) == 8
    (branched.root / "main/fw.json").unlink()
    branched.write(source(1, "main/fw.elf"))
    assert growth(branched.check(base="main")) == 107


def test_the_only_image_is_followed_to_its_new_name(repo):
    repo.commit(budget() | source(100))
    repo.commit(budget(build="cp source app.elf", elf="app.elf", name="app") | source(108))
    check = repo.check(base="HEAD^")
    assert growth(check) == 8 and "it is the image fw" in check.images[0].notes[0]


def test_two_renamed_images_must_say_which_was_which(repo):
    def images(*names, extra=""):
        tables = (budget(build=f"cp {n}.in {n}.elf", elf=f"{n}.elf", name=n) for n in names)
        return {"sizer.toml": "".join(table["sizer.toml"] for table in tables) + extra}

    repo.commit(budget() | images("a", "b") | source(100, "a.in") | source(200, "b.in"))
    repo.commit(images("c", "d") | source(108, "c.in") | source(208, "d.in"))
    assert "renamed_from" in error_of(repo.check(base="HEAD^"))
    repo.write(images("c", "d", extra="renamed_from = 'b'"))
    assert [image.diff.flash.delta for image in repo.check(base="HEAD^").images] == [8, 8]


@pytest.mark.parametrize("name", ["sizer.toml", "size.toml"])
def test_a_moved_folder_is_followed_and_a_new_one_is_new(repo, name):
    repo.commit({"fw/sizer.toml": budget()["sizer.toml"]} | source(100, "fw/source"))
    repo.git("mv", "fw", "board")
    (repo.root / "board/sizer.toml").rename(repo.root / "board" / name)
    repo.commit(source(108, "board/source"))
    assert growth(run_check(repo.root / "board" / name, base="HEAD^")) == 8

    repo.commit({"boot/sizer.toml": budget()["sizer.toml"]} | source(9, "boot/source"))
    assert run_check(repo.root / "boot/sizer.toml", base="HEAD^").images[0].new


def test_a_folder_that_moves_as_it_gets_its_first_budget_is_not_new(repo):
    repo.commit(source(100, "fw/source"))
    repo.git("mv", "fw", "board")
    repo.commit({"board/sizer.toml": budget()["sizer.toml"]})
    assert "fw has moved" in error_of(run_check(repo.root / "board/sizer.toml", base="HEAD^"))


@pytest.mark.parametrize("refs", [["HEAD"], ["HEAD", "HEAD"], ["HEAD^", "HEAD"]])
def test_prove_takes_refs_and_builds_them_with_their_code(repo, refs):
    files = budget("") | {"source": elf("m4-base").read_bytes(), ".gitignore": "fw.elf"}
    repo.commit(files)
    repo.commit({"README": "words"})
    done = run("prove", *refs, "--level", "code", cwd=repo.root)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(("setting", "end"), [("true", b"\n"), ("input", b"\r\n")])
def test_the_base_has_the_line_ends_that_the_checkout_has(repo, setting, end):
    repo.git("config", "core.autocrlf", setting)
    build = "git diff-files --quiet -- same && cp page fw.bin"
    text = f"[image.fw]\nbuild = '{build}'\nbin = 'fw.bin'\nmax_growth = 0"
    line = b"<br>" + end
    repo.commit({"sizer.toml": text, ".gitignore": "*.bin", "page": line * 100, "same": line})
    repo.commit({"page": line * 104})
    (rule,) = repo.check(base="HEAD^").images[0].rules
    assert rule.value == 4 * len(line)


@pytest.mark.parametrize("manifest", ["west.yml", "west-ncs.yml"])
def test_a_base_that_pins_other_west_modules_is_refused(repo, manifest):
    named = "" if manifest == "west.yml" else f"file = {manifest}\n"
    repo.write({"../.west/config": f"[manifest]\npath = app\n{named}"})
    repo.commit(source(100) | {manifest: "revision: v4.1.0\n"})
    repo.commit(budget() | source(108) | {manifest: "# Zephyr\n\nrevision: v4.1.0\n"})
    assert growth(repo.check(base="HEAD^")) == 8
    repo.commit({manifest: "revision: v4.2.0\n"})
    assert f"has another {manifest}" in error_of(
        repo.check(base="HEAD^", cache=repo.root / "local")
    )
