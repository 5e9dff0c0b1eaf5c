"""Run a budget's build command so that it fails when any part of it fails."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.processes import run
from sizer.workflows.building.results import BuildFailed

_STDERR = 2
_TAIL = 2000
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_STOP_ON_FAILURE = "case $? in 0) ;; *) exit ;; esac"
_PIPEFAIL = ("-o", "pipefail")


@dataclass(frozen=True)
class Shell:
    progress: Callable[[str], None]
    show_output: bool

    def build(self, command: str, folder: Path, env: Mapping[str, str], what: str) -> None:
        self.progress(f"Building {what}: {one_line(command)}")
        self.run(command, folder, env, what, self.show_output)

    def run(
        self, command: str, folder: Path, env: Mapping[str, str], what: str, show: bool
    ) -> None:
        """Raises BuildFailed."""
        failed = f"building {what} failed: `{one_line(command)}`"
        strict = _strict(command)
        with tempfile.TemporaryFile() as log:
            try:
                status = run(strict, folder, env, _STDERR if show else log).returncode
            except OSError as error:
                raise BuildFailed(f"{failed} cannot be run in {folder}: {error.strerror}") from None
            log.seek(max(log.seek(0, os.SEEK_END) - _TAIL, 0))
            tail = "\n  ".join(log.read().decode(errors="replace").splitlines())
        if status:
            fix = "Its own messages are above, on stderr." if show else tail
            raise BuildFailed(f"{failed} exited with {status}", fix)


def one_line(command: str) -> str:
    return "; ".join(_lines(command.replace("\\\n", " ")))


def _lines(command: str) -> list[str]:
    return [line.strip() for line in command.splitlines() if line.strip()]


def _strict(command: str) -> str | list[str]:
    if "\0" in command:
        raise SizerError("a build command holds a NUL character", "Remove it.")
    if sys.platform == "win32":
        return " && ".join(_lines(command))
    shell = _shell_with_pipefail() if _PIPE.search(command) else ("/bin/sh",)
    return [*shell, "-e", "-c", _with_stops(command)]


@cache
def _shell_with_pipefail() -> tuple[str, ...]:
    for shell in filter(None, ("/bin/sh", shutil.which("bash"))):
        if not subprocess.run([shell, *_PIPEFAIL, "-c", ":"], capture_output=True).returncode:
            return shell, *_PIPEFAIL
    raise SizerError(
        "a build command holds a pipe, and no shell here can tell whether its first part failed",
        "Install bash, or write the command without the pipe.",
    )


def _with_stops(command: str) -> str:
    """The command, with a test after each of its parts: `sh -e` goes on after `false && true`."""
    script = part = ""
    pieces = re.split(r"(\n|(?<!;);(?!;))", command.strip())
    for text, separator in zip(pieces[::2], pieces[1::2], strict=False):
        part += text
        if _is_whole(part, separator):
            script += part + separator + _STOP_ON_FAILURE + separator
            part = ""
        else:
            part += separator
    return script + part + pieces[-1]


def _is_whole(part: str, separator: str) -> bool:
    """Whether the shell takes what follows for a command of its own, and so refuses a stray `)`."""

    def parses(script: str) -> bool:
        shell = shutil.which("bash") or "/bin/sh"
        return not subprocess.run([shell, "-n", "-c", script], capture_output=True).returncode

    if not part.strip() or part.endswith("\\"):
        return False
    return parses(part) and not parses(f"{part}{separator})")
