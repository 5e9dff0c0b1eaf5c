"""Run a budget's build commands."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from sizer.model.errors import SizerError

_STDERR = 2
_TAIL = 2000
_GRACE = 3.0


class Builder:
    def __init__(self, progress: Callable[[str], None], show_output: bool) -> None:
        self.progress = progress
        self._show_output = show_output
        self._last: tuple[str, Path] | None = None
        self._failure: SizerError | None = None

    def run(self, command: str, folder: Path, env: Mapping[str, str], what: str) -> None:
        """Images in a row that share a command are built once."""
        if self._last != (command, folder):
            self.progress(f"Building {what}: {command}")
            self._last, self._failure = (command, folder), self._run(command, folder, env)
        if self._failure:
            raise SizerError(f"building {what} failed: {self._failure.message}", self._failure.fix)

    def _run(self, command: str, folder: Path, env: Mapping[str, str]) -> SizerError | None:
        with tempfile.TemporaryFile() as log:
            try:
                status = _run_to_end(command, folder, env, _STDERR if self._show_output else log)
            except OSError as error:
                return SizerError(f"`{command}` cannot be run in {folder}: {error.strerror}")
            log.seek(max(log.seek(0, os.SEEK_END) - _TAIL, 0))
            tail = "\n  ".join(log.read().decode(errors="replace").splitlines())
        fix = "Its output is in the log." if self._show_output else tail
        return SizerError(f"`{command}` exited with {status}", fix) if status else None


def _run_to_end(command: str, folder: Path, env: Mapping[str, str], output: int | IO[bytes]) -> int:
    process = subprocess.Popen(
        command,
        shell=True,
        cwd=folder,
        env={**env, "PWD": str(folder)},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        return process.wait()
    except BaseException:
        _stop(process)
        raise


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """End the compilers too, or they would write into a worktree that is being removed."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        for how in (signal.SIGTERM, signal.SIGKILL):
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(process.pid, how)
                process.wait(_GRACE)
