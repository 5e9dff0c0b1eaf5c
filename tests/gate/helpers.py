"""Write budgets and repositories for the gate's tests."""

import json
import shutil
import subprocess

import pytest

from sizer.workflows.check import run_check
from tests.paths import FIRMWARE, elf

MEMORY_X = FIRMWARE / "rust" / "board_m4" / "memory.x"
PARTITIONS = FIRMWARE / "partitions.csv"


def quoted(path):
    return json.dumps(str(path).replace("\\", "/"))


def write_budget(folder, rules, head="m4-leak", base=None):
    """`head` and `base` are test builds, or paths."""
    files = {"elf": head, "base": base}
    lines = [f"{k} = {quoted(elf(v) if isinstance(v, str) else v)}" for k, v in files.items() if v]
    path = folder / "sizer.toml"
    path.write_text("\n".join(["[image.fw]", *lines, rules, ""]), encoding="utf-8")
    return path


def check_one(folder, rules, head="m4-leak", base=None, **options):
    (image,) = run_check(write_budget(folder, rules, head, base), **options).images
    return image


def broken(image):
    assert image.error is None
    return [verdict for verdict in image.rules if not verdict.ok]


class Repository:
    def __init__(self, root):
        if not shutil.which("git"):
            pytest.skip("git is not on PATH")
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "-b", "main")

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        settings = ["-c", "commit.gpgsign=false", "-c", "protocol.file.allow=always"]
        settings += ["-c", "maintenance.auto=false"]  # or each commit starts another git
        command = ["git", *who, *settings, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files, message="Change"):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def check(self, **options):
        return run_check(self.root / "sizer.toml", **options)

    def has_no_worktree(self):
        listed = self.git("worktree", "list").splitlines()
        return len(listed) == 1 and not list(self.root.parent.glob(".*"))
