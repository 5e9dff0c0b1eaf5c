"""The package works outside the checkout. Dependencies come from this environment."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.cli import run
from tests.gate.helpers import Repository
from tests.paths import ROOT, elf

PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
DEMO = ROOT / "budgets/demo.toml"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT / "sizer", folder / "sizer", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(package, project, folder):
    """Returns a function that runs the installed sizer, whose files are those of `project`."""
    site = folder / "site"
    options = [*OFFLINE, "--no-compile", "--target", site]
    subprocess.run([*PIP, "install", *options, package], check=True)

    def output(*arguments):
        env = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=folder, env=env, encoding="utf-8")

    assert output("-c", "import sizer; print(sizer.__file__)").startswith(str(site))
    assert _files_of(site / "sizer") == _files_of(project / "sizer")
    (script,) = site.glob("bin/sizer*")  # sizer.exe on Windows, which Python runs too
    return lambda *arguments: output(script, *arguments)


def test_git_installs_the_same_files_as_the_wheel(project, tmp_path, program):
    program("git")
    repository = Repository(shutil.copytree(project, tmp_path / "repository"))
    repository.commit({})
    sizer = install(f"git+{repository.root.as_uri()}", project, tmp_path)
    assert sizer("--version") == run("--version").stdout


def test_an_installed_wheel_answers(project, tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "-w", tmp_path, project], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    sizer = install(wheel, project, tmp_path)

    # The page needs the files that are not Python.
    diff = ("diff", elf("m4-base"), elf("m4-leak"), "-f", "html")
    assert sizer(*diff) == run(*diff).stdout

    # A linker script needs its grammar. The sizes are objcopy's, and that of memory.x.
    (image,) = json.loads(sizer("check", DEMO, "--image", "m4", "-f", "json"))["images"]
    assert (image["ok"], image["image"], image["capacity"]) == (True, 10232, 256 * 1024)

    (reset, *_) = json.loads(sizer("stack", elf("m4-base"), "-f", "json"))["entries"]
    assert [step["name"] for step in reset["path"][:2]] == ["Reset", "main"]

    assert "-fno-exceptions" in sizer("advise", elf("cpp-base"))


def _files_of(package):
    files = (path for path in package.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package): path.read_text("utf-8") for path in files}
