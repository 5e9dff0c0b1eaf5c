"""A firmware repository with a pull request, and its jobs."""

import shutil
import subprocess

from tests.bot.runner import Job
from tests.bot.stand_in import NUMBER, REPO
from tests.cargo_projects import lay_out
from tests.paths import elf

BUDGET = """
[image.m4]
elf = "out/fw.elf"
build = "sh build.sh"
capacity = "256 KiB"
max_growth = "1 KiB"

[image.twin]
elf = "out/fw.elf"
build = "sh build.sh"
capacity = "256 KiB"
"""
BUILD = 'echo "built $GITHUB_TOKEN" >> "$BUILD_LOG"; mkdir -p out; cp source.elf out/fw.elf\n'


class Project:
    """A repository whose pull request makes the firmware grow, merged as GitHub merges it."""

    def __init__(self, folder, forge, sizer):
        self.folder, self.forge, self.origin = folder, forge, folder / "origin"
        self.sizer = sizer
        self.origin.mkdir()
        (folder / "caches").mkdir()
        self.git("init", "-b", "main")
        for name, text in {"sizer.toml": BUDGET, "build.sh": BUILD, ".gitignore": "out\n"}.items():
            (self.origin / name).write_text(text)
        self.first = self.commit("m4-fixed")
        self.base = self.commit("m4-base")
        self.git("switch", "-c", "topic")
        self.head = forge.pulls[0]["sha"] = self.commit("m4-leak")
        self.git("switch", "--detach", "main")
        self.git("merge", "--no-ff", "topic", "-m", f"Merge {self.head} into {self.base}")
        self.merge = self.git("rev-parse", "HEAD")
        self.git("update-ref", f"refs/pull/{NUMBER}/merge", self.merge)
        self.runs, self.left_by_a_step, self.variables = 0, None, {}

    def git(self, *arguments, cwd=None):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        done = subprocess.run(command, cwd=cwd or self.origin, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def commit(self, firmware):
        shutil.copy(elf(firmware), self.origin / "source.elf")
        self.git("add", ".")
        self.git("commit", "-m", firmware)
        return self.git("rev-parse", "HEAD")

    def job(self, name, ref, sha, event, inputs, checkout=None):
        """The checkout has one commit, as actions/checkout leaves it."""
        self.runs += 1
        workspace = self.folder / f"work é {self.runs}"
        self.git("init", str(workspace))
        self.git("remote", "add", "origin", self.origin.as_uri(), cwd=workspace)
        self.git("fetch", "--depth=1", "origin", checkout or sha, cwd=workspace)
        self.git("checkout", "FETCH_HEAD", cwd=workspace)
        (self.folder / "builds").write_text("")
        lay_out(workspace, {self.left_by_a_step: ""} if self.left_by_a_step else {})
        variables = self.forge.environment() | {
            "BUILD_LOG": str(self.folder / "builds"),
            "GITHUB_BASE_REF": "main" * (name == "pull_request"),
            "GITHUB_EVENT_NAME": name,
            "GITHUB_REF": ref,
            "GITHUB_REPOSITORY": REPO,
            "GITHUB_RUN_ID": str(self.runs),
            "GITHUB_SHA": sha,
            "REAL_SIZER": self.sizer,
            **self.variables,
        }
        event = {"repository": {"default_branch": "main"}, **event}
        return Job(workspace, self.folder / "caches", variables, event, inputs).run()

    def pull_request(self, checkout=None, **inputs):
        event = {"pull_request": {"number": NUMBER, "head": {"sha": self.head}}}
        ref = f"refs/pull/{NUMBER}/merge"
        return self.job("pull_request", ref, self.merge, event, inputs, checkout)

    @property
    def builds(self):
        return (self.folder / "builds").read_text().splitlines()
