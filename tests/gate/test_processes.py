"""Signals, runs that overlap, and failures of the system."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sizer.processes import build_lock
from sizer.workflows.check import run_check
from tests.cargo_projects import lay_out, main_rs, manifest
from tests.cli import COMMAND, run
from tests.gate.copied import budget, posix_only, source

pytestmark = posix_only
# The helper has a process group of its own, as Ninja's jobs do, and outlives its parent.
SLOW = """bash -c 'set -m; sleep 60 & echo $! > ../pid'; mv ../pid ../helper; sleep 60"""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_ends_the_whole_build_and_removes_the_worktree(repo, program, name):
    program("bash")
    how, helper = getattr(signal, name), repo.root.parent / "helper"
    repo.commit(budget(build="sh build") | source(4) | {"build": SLOW})
    repo.commit({"build": "cp source fw.elf"})
    with subprocess.Popen(
        [*COMMAND, "check", "--base", "HEAD^"],
        cwd=repo.root,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(how, signal.SIG_DFL),
    ) as process:
        while not helper.exists() and process.poll() is None:
            time.sleep(0.02)
        sleeper = psutil.Process(int(helper.read_text()))
        process.send_signal(how)
        process.send_signal(how)
        process.communicate(timeout=30)  # it ends only when all have let go of stderr
    assert process.returncode == 130 and repo.has_no_worktree()
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def test_two_checks_at_once_each_measure_their_own_build(tmp_path):
    lay_out(tmp_path, source(100, "small") | source(999, "large"))
    for name in ("small", "large"):
        text = budget("", f"cp {name} fw.elf; sleep 0.2")["sizer.toml"]
        (tmp_path / f"{name}.toml").write_text(text)
    with ThreadPoolExecutor() as pool:
        checks = pool.map(run_check, [tmp_path / "small.toml", tmp_path / "large.toml"])
        assert [check.images[0].flash for check in checks] == [100, 999]


def test_features_waits_its_turn_and_ends_its_build_on_a_signal(tmp_path, program):
    program("cargo")
    script = """fn main() {
        std::fs::write("pid", std::process::id().to_string()).unwrap();
        std::fs::rename("pid", "script").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(60));
    }"""
    files = {"Cargo.toml": manifest("fw", "[features]\na = []"), "src/main.rs": main_rs()}
    lay_out(tmp_path, files | {"build.rs": script})
    env = os.environ | {"CARGO_TARGET_DIR": str(tmp_path / "target")}
    with build_lock(tmp_path, print):
        process = subprocess.Popen(
            [*COMMAND, "features"], cwd=tmp_path, env=env, stderr=subprocess.PIPE
        )
        assert any(line.startswith(b"Waiting for another run") for line in process.stderr)
    while not (tmp_path / "script").exists() and process.poll() is None:
        time.sleep(0.02)
    sleeper = psutil.Process(int((tmp_path / "script").read_text()))
    process.terminate()
    process.communicate(timeout=30)
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def fill(descriptor):
    return lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), descriptor)


@pytest.mark.parametrize(
    ("arguments", "before"),
    [
        (["--save", "loop"], None),
        (["--base", "b" * 300], None),
        (["--base", "loop/" + "b" * 300, "-o", "b" * 300], None),
        ([], lambda: os.close(1)),
        ([], fill(1)),
        (["--help"], fill(1)),
    ],
    ids=["link loop", "long base", "long output", "closed", "full", "help"],
)
def test_a_failure_of_the_system_is_exit_2_with_a_message(tmp_path, arguments, before):
    if not os.path.exists("/dev/full"):  # noqa: PTH110
        pytest.skip("there is no device that is always full")
    lay_out(tmp_path, budget("") | source(4))
    (tmp_path / "loop").symlink_to("loop")
    done = run("check", *arguments, cwd=tmp_path, preexec_fn=before)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "error: " in done.stderr


def test_a_closed_stderr_changes_neither_verdict_nor_output(tmp_path):
    lay_out(tmp_path, budget("", "echo building; cp source fw.elf") | source(4))
    done = run("check", "-f", "json", cwd=tmp_path, preexec_fn=lambda: os.close(2))
    assert done.returncode == 0 and done.stdout.startswith("{")
