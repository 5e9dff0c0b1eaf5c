"""The package works outside the checkout. Dependencies come from this environment."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.paths import ROOT, elf

PIP = [sys.executable, "-m", "pip", "-q"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_sizer_diffs(source, tmp_path, program):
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
    # The page needs the files that are not Python.
    page = output("-m", "sizer", "diff", elf("m4-base"), elf("m4-leak"), "-f", "html")
    assert "opcodes::float_code" in page
