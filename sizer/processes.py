"""Run another program so that it, and all that it starts, ends when sizer is interrupted."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

_GRACE = 3.0
_GLANCE = 0.02


def run(
    command: str | Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    output: int | IO[bytes] | None = None,
) -> subprocess.CompletedProcess[str]:
    """Wait for the program. What it prints goes to `output`, or without one into the result.

    A string is run by the system's shell. Raises OSError if the program cannot be started.
    """
    with subprocess.Popen(
        command,
        shell=isinstance(command, str),
        cwd=folder,
        env={**env, "PWD": str(folder.absolute())},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE if output is None else output,
        stderr=subprocess.PIPE if output is None else subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            _end_all(process.pid)
            raise
    return subprocess.CompletedProcess(command, process.returncode, stdout or "", stderr or "")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes during a clean-up takes effect after it."""
    if sys.platform == "win32":
        yield
        return
    endings = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _end_all(leader: int) -> None:
    """End the compilers too, or they would write into a worktree that is being removed."""
    family: list[psutil.Process] = []
    for how in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
        family = list({*family, *_family_of(leader)})
        for member in family:
            with suppress(psutil.Error):
                member.send_signal(how)
        deadline = time.monotonic() + _GRACE
        while (family := list(filter(_is_running, family))) and time.monotonic() < deadline:
            time.sleep(_GLANCE)


def _family_of(leader: int) -> list[psutil.Process]:
    """Ninja gives each job its own process group, and an orphan is known only by its session."""
    family = []
    with suppress(psutil.Error):
        family += [psutil.Process(leader), *psutil.Process(leader).children(recursive=True)]
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if pid and os.getsid(pid) == leader:
                    family.append(psutil.Process(pid))
    return family


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
