import os

import pytest

from tests.gate.helpers import Repository


@pytest.fixture
def repo(tmp_path, program, monkeypatch):
    """An empty repository, away from the settings of whatever CI runs the tests."""
    program("git")
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "CI_", "CARGO_TARGET", "RUSTFLAGS", "SOURCE_DATE")):
            monkeypatch.delenv(name)
    return Repository(tmp_path / "my projéct")
