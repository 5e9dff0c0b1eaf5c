import os
import socket
from types import SimpleNamespace

import pytest

from tests.bot.calls import served_sizer
from tests.bot.project import Project
from tests.bot.stand_in import StandIn
from tests.cli import exit_code


@pytest.fixture(autouse=True)
def no_live_forge(monkeypatch, tmp_path):
    """Whatever CI runs these tests, its forge and token are out of reach."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "GITLAB_", "CI_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    # No certificate is trusted either, which saves reading them all for each comment.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    connect = socket.create_connection

    def only_loopback(address, *rest, **named):
        assert address[0] == "127.0.0.1"
        return connect(address, *rest, **named)

    monkeypatch.setattr(socket, "create_connection", only_loopback)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that sizer would have slept."""
    slept = []
    monkeypatch.setattr("sizer.forge.api.time.sleep", slept.append)
    return slept


@pytest.fixture
def comment(capsys, monkeypatch, waits):
    """comment(*arguments, NAME=VALUE) runs `sizer comment` with those variables added."""

    def run(*arguments, **environment):
        with monkeypatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(name, str(value))
            code = exit_code("comment", *arguments)
        out, err = capsys.readouterr()
        return SimpleNamespace(code=code, out=out, err=err)

    return run


def _serving(kind, monkeypatch):
    with StandIn(kind) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(params=["github", "gitlab"])
def forge(request, monkeypatch):
    yield from _serving(request.param, monkeypatch)


@pytest.fixture
def github(monkeypatch):
    yield from _serving("github", monkeypatch)


@pytest.fixture
def gitlab(monkeypatch):
    yield from _serving("gitlab", monkeypatch)


@pytest.fixture
def sizer_command(tmp_path, program):
    program("bash"), program("git")
    with served_sizer(tmp_path / "calls") as command:
        yield command


@pytest.fixture
def project(tmp_path, github, sizer_command, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    return Project(tmp_path, github, sizer_command)
