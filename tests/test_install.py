"""The package works outside the checkout. Dependencies come from this environment."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cli import run
from tests.paths import ROOT, elf

PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
DEMO = ROOT / "budgets/demo.toml"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_sizer_answers(source, tmp_path, program):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "sizer", project / "sizer", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, project], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        git = [
            program("git"),
            "-C",
            project,
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
        ]
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
            subprocess.run([*git, *step], check=True)
        package = f"git+{project.as_uri()}"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, package], check=True)

    def output(*arguments):
        env = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=env, encoding="utf-8")

    assert output("-c", "import sizer; print(sizer.__file__)").startswith(str(site))
    assert _files_of(site / "sizer") == _files_of(project / "sizer")

    def sizer(*arguments):
        return output(site / "bin" / "sizer", *arguments)

    # The page needs the files that are not Python.
    diff = ("diff", elf("m4-base"), elf("m4-leak"), "-f", "html")
    assert sizer(*diff) == run(*diff, check=True).stdout

    # A linker script needs its grammar. The sizes are objcopy's, and that of memory.x.
    (image,) = json.loads(sizer("check", DEMO, "--image", "m4", "-f", "json"))["images"]
    assert (image["ok"], image["image"], image["capacity"]) == (True, 10232, 256 * 1024)

    (reset, *_) = json.loads(sizer("stack", elf("m4-base"), "-f", "json"))["entries"]
    assert [step["name"] for step in reset["path"][:2]] == ["Reset", "main"]

    assert "-fno-exceptions" in sizer("advise", elf("cpp-base"))


def _files_of(package):
    files = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package) for path in files}
