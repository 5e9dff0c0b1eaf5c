"""Run a build command so that it fails when any part of it fails."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sizer.model.errors import SizerError
from sizer.processes import run, started

_STDERR = 2
_ECHO_SECONDS = 0.1
_MAX_QUOTED = 2000
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_STOP_ON_FAILURE = "case $? in 0) ;; *) exit ;; esac"
_PIPEFAIL = ("-o", "pipefail")


class BuildFailed(SizerError):
    """The build command failed, or did not make the image. Another commit may still build."""

    output = ""  # all that the command printed


@dataclass(frozen=True)
class Shell:
    progress: Callable[[str], None]
    show_output: bool

    def build(self, command: str, folder: Path, env: Mapping[str, str], what: str) -> None:
        self.progress(f"Building {what}: {one_line(command)}")
        self.run(command, folder, env, what, self.show_output)

    def run(self, command: str, folder: Path, env: Mapping[str, str], what: str, show: bool) -> str:
        """Return what the command prints, which `show` copies to stderr. Raises BuildFailed."""
        failed = f"building {what} failed: `{one_line(command)}`"
        try:
            status, output = _run_logged(_strict(command), folder, env, show)
        except OSError as error:
            raise BuildFailed(f"{failed} cannot be run in {folder}: {error.strerror}") from None
        if status:
            tail = "\n  ".join(output[-_MAX_QUOTED:].splitlines())
            fix = "Its own messages are above, on stderr." if show else tail
            failure = BuildFailed(f"{failed} exited with {status}", fix)
            failure.output = output
            raise failure
        return output


def _run_logged(
    command: str | list[str], folder: Path, env: Mapping[str, str], show: bool
) -> tuple[int, str]:
    """The exit status and the output.

    It goes through a file, since a daemon that the build starts would hold a pipe open.
    """
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        path, output = Path(scratch, "log"), bytearray()
        with (
            path.open("ab") as log,
            path.open("rb") as reader,
            started(command, folder, env, stdout=log, stderr=log) as process,
        ):
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_ECHO_SECONDS)
                output += (printed := reader.read())
                with suppress(OSError):  # stderr may be closed
                    while show and printed:
                        printed = printed[os.write(_STDERR, printed) :]
    return process.returncode, output.decode(errors="replace")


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
        if _succeeds(shell, *_PIPEFAIL, "-c", ":"):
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
        return _succeeds(shell, "-n", "-c", script)

    if not part.strip() or part.endswith("\\"):
        return False
    return parses(part) and not parses(f"{part}{separator})")


def _succeeds(*command: str) -> bool:
    return run(command, Path(), os.environ).returncode == 0
