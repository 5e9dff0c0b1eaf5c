import os
import subprocess

import pytest

from tests.gate.helpers import Repository

ARM = ["-mcpu=cortex-m4", "-mthumb", "-Os"]


@pytest.fixture
def repo(tmp_path, program, monkeypatch):
    """An empty repository, away from the settings of whatever CI runs the tests."""
    program("git")
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "CI_", "CARGO_TARGET", "RUSTFLAGS", "SOURCE_DATE")):
            monkeypatch.delenv(name)
    return Repository(tmp_path / "my projéct")


@pytest.fixture
def gcc(tmp_path, program):
    def run(sources, *options):
        for name, text in sources.items():
            (tmp_path / name).write_text(text)
        command = [program("arm-none-eabi-gcc"), *ARM, *sources, *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / "a.out"

    return run
