"""Random work in a real repository. Whenever the gate passes, clean builds of both sides agree.

SIZER_HISTORIES sets how many seeds are tried.
"""

import os
import random
import shutil
import subprocess
from collections import Counter

import pytest

from tests.gate.copied import posix_only

pytestmark = posix_only
LIMIT, STEPS = 40, 30
# The image is the source, then an ignored file, then as many spaces as a variable says.
MAKEFILE = """\
OUT = {out}
$(OUT): source settings.o $(wildcard local)
\t! grep -q broken source
\tcat source $(wildcard local) > $@ && printf '%$(or $(PADDING),1)s' '' >> $@
\t[ ! -e ../during ] || {{ sh ../during; rm ../during; }}
settings.o: FORCE
\techo '$(PADDING) $(wildcard local)' | cmp -s - $@ || echo '$(PADDING) $(wildcard local)' > $@
FORCE:
"""
BUDGET = f"""\
[image.fw]
build = '''
make -s | cat
true'''
bin = "fw.bin"
max_growth = {LIMIT}
"""


class Developer:
    def __init__(self, repo, monkeypatch, seed):
        self.repo, self.monkeypatch, self.random = repo, monkeypatch, random.Random(seed)
        self.branches, self.outcomes = ["main"], Counter()
        ignored = "*.bin\n*.o\nlocal\n"
        repo.commit({"sizer.toml": BUDGET, "source": "x" * 100, ".gitignore": ignored})
        repo.commit({"Makefile": MAKEFILE.format(out="fw.bin")})
        repo.commit({})

    def text(self):
        return "x" * self.random.randrange(60, 180)

    def edit(self):
        self.repo.write({"source": self.text()})

    def break_the_build(self):
        self.repo.write({"source": "broken"})

    def rename_the_output(self):
        self.repo.write({"Makefile": MAKEFILE.format(out="app.bin"), "source": self.text()})

    def mend(self):
        self.repo.write({"Makefile": MAKEFILE.format(out="fw.bin"), "source": self.text()})

    def hide_an_edit(self):
        self.repo.git("update-index", "--assume-unchanged", "source")
        self.edit()
        self.check()
        self.repo.git("update-index", "--no-assume-unchanged", "source")

    def toggle_an_ignored_file(self):
        local = self.repo.root / "local"
        local.unlink() if local.exists() else local.write_text(self.text())

    def change_a_variable(self):
        self.monkeypatch.setenv("PADDING", self.random.choice(["1", "90"]))

    def commit(self):
        self.repo.commit({})

    def branch(self):
        self.branches.append(f"topic-{len(self.branches)}")
        self.repo.git("switch", "-c", self.branches[-1])

    def switch(self):
        self.repo.git("switch", "--force", self.random.choice(self.branches))

    def start_afresh(self):
        self.commit()
        self.repo.git("clean", "-fdx", "-e", ".sizer")

    def build_by_hand(self):
        subprocess.run(["make"], cwd=self.repo.root, capture_output=True)

    def save_during_a_check(self):
        during = self.repo.root.parent / "during"
        during.write_text(f"sleep 0.01; printf {self.text()} > source")
        self.repo.check(base=None)
        during.unlink(missing_ok=True)

    def check(self):
        ref = self.random.choice(["main", "main", "HEAD", "HEAD^"])
        check = self.repo.check(base=ref)
        (image,) = check.images
        self.outcomes["error" if image.error else image.base.how, check.ok] += 1
        if image.error is None:
            base = self.repo.git("merge-base", "HEAD", ref)
            head_size, base_size = self.clean_build(None), self.clean_build(base)
            assert (image.image, image.rules[0].value) == (head_size, head_size - base_size)
            assert check.ok == (head_size - base_size <= LIMIT)
        assert self.repo.has_no_worktree()

    def clean_build(self, commit):
        """The size that `make` alone gives in an empty folder."""
        folder = self.repo.root.with_name("clean")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for name in ("Makefile", "source", "local"):
            if commit and name != "local":
                (folder / name).write_text(self.repo.git("show", f"{commit}:{name}"))
            elif not commit and (self.repo.root / name).exists():
                shutil.copy(self.repo.root / name, folder)
        subprocess.run(["make", "-s"], cwd=folder, check=True)
        return (folder / "fw.bin").stat().st_size


WEIGHTS = {
    Developer.check: 8, Developer.edit: 3, Developer.commit: 3, Developer.mend: 3,
    Developer.start_afresh: 2, Developer.switch: 2, Developer.toggle_an_ignored_file: 2,
    Developer.branch: 1, Developer.break_the_build: 1, Developer.rename_the_output: 1,
    Developer.hide_an_edit: 1, Developer.change_a_variable: 1, Developer.build_by_hand: 1,
    Developer.save_during_a_check: 1,
}  # fmt: skip


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIZER_HISTORIES", "2"))))
def test_a_verdict_is_that_of_clean_builds(repo, program, monkeypatch, seed):
    program("make")
    monkeypatch.setenv("CI", "true" if seed % 2 else "")
    developer = Developer(repo, monkeypatch, seed)
    for step in developer.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        step(developer)
    # A gate that never passes would agree with anything.
    developer.mend()
    developer.start_afresh()
    developer.commit()
    assert repo.check(base="HEAD").ok
    print(dict(developer.outcomes))
