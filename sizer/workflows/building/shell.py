"""Run a build command so that it fails when any part of it fails.

A budget file is shared by people on every system. So cmd.exe is given the simple parts of sh's
syntax in its own, and a command that it would read otherwise, or could not check, is refused.
"""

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

_CONTINUED = re.compile(r"(?:(?<=\s)\\|\^|(?<=&&)|(?<=\|\|))[ \t]*\r?\n\s*")
_REMARK = re.compile(r"#|::|rem\s", re.IGNORECASE)
_CMD_SYNTAX = re.compile(
    r"""
    (?<![^\s=])'(?P<literal>[^'"\n]*)'
    | (?P<end>;(?=\s|$) | &&)
    | (?P<same>"[^"\n]*"? | \^. | [<>]& | \|\| | \$(?:\w+|\{\w+\}))
    | (?P<refused>[|&`] | \$[({] | (?<![^\s=])')
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(r""""[^"]*"|'[^']*'|\^.""")
_CONDITIONAL = re.compile(r"^@?(if|for)\s|\|\||\(", re.IGNORECASE)
_SH_VARIABLE = re.compile(r"\$(?!env:)(?:([A-Za-z_]\w*)|\{(\w+)\})")
_PERCENT = re.compile(r"(%%|%[\w()]+(?::[^%\s]*)?%)|%")
_STOP_IN_BATCH = "@if %errorlevel% neq 0 exit %errorlevel%"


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
            status, output = _run_logged(command, folder, env, show)
        except OSError as error:
            raise BuildFailed(f"{failed} cannot be run in {folder}: {error.strerror}") from None
        if status:
            tail = "\n  ".join(output[-_MAX_QUOTED:].splitlines())
            fix = "Its own messages are above, on stderr." if show else tail
            failure = BuildFailed(f"{failed} exited with {status}", fix)
            failure.output = output
            raise failure
        return output


def _run_logged(command: str, folder: Path, env: Mapping[str, str], show: bool) -> tuple[int, str]:
    """The exit status and the output.

    It goes through a file, since a daemon that the build starts would hold a pipe open.
    """
    if "\0" in command:
        raise SizerError("a build command holds a NUL character", "Remove it.")
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if sys.platform == "win32":
            words, env = _for_cmd(command, folder, env, Path(scratch))
        else:
            words = _for_sh(command)
        path, output = Path(scratch, "log"), bytearray()
        with (
            path.open("ab") as log,
            path.open("rb") as reader,
            started(words, folder, env, stdout=log, stderr=log) as process,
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


def _for_cmd(
    command: str, folder: Path, env: Mapping[str, str], scratch: Path
) -> tuple[list[str], Mapping[str, str]]:
    """The words and variables that run the command from batch files, written to `scratch`.

    Each line has its own file, since a batch file that starts another is not returned to.
    """
    if folder.drive.startswith("\\"):
        raise SizerError(
            f"{folder} is on a network share, where cmd.exe cannot run a build",
            "Work on a local disk, or build by yourself and give --no-build.",
        )
    variables = {name: value for name, value in env.items() if name != "ERRORLEVEL"}

    # A batch file is read in the console's code page, but a variable can hold any text.
    def as_variable(found: re.Match[str]) -> str:
        name = f"SIZER_TEXT_{len(variables)}"
        variables[name] = found[0]
        return f"%{name}%"

    calls = []
    for number, line in enumerate(batch_lines(command)):
        plain = re.sub(r"[^\0-\x7f]+", as_variable, line)
        (scratch / f"line{number}.cmd").write_text(f"@echo off\n{plain}\n", "ascii")
        calls += [f'@call "%~dp0line{number}.cmd"', _STOP_IN_BATCH]
    script = scratch / "build.cmd"
    script.write_text("\n".join([*calls, ""]), "ascii")
    return [env.get("COMSPEC", "cmd.exe"), "/d", "/v:off", "/c", "call", str(script)], variables


def batch_lines(command: str) -> list[str]:
    """The command as lines of a batch file, of which each must succeed before the next."""
    lines = (line for line in _lines(_CONTINUED.sub(" ", command)) if not _REMARK.match(line))
    return [part for line in lines for part in _batch_parts(line)]


def _batch_parts(line: str) -> list[str]:
    """A line is split at `&&` where it can be, since that misses the failure of a batch file."""
    bare = _QUOTED.sub("", line)
    is_conditional = bool(_CONDITIONAL.search(bare))

    def translated(found: re.Match[str]) -> str:
        if found["literal"] is not None:
            return f'"{found["literal"]}"'
        if found["refused"] or "$(" in found[0] or (found[0] == ";" and is_conditional):
            raise _not_for_cmd(line, found[0])
        if found["end"]:
            return found[0] if is_conditional else "\n"
        return _SH_VARIABLE.sub(lambda name: f"%{name[1] or name[2]}%", found[0])

    if bare.count("(") != bare.count(")"):
        raise _not_for_cmd(line, "a bracket that spans lines")
    return _lines(_CMD_SYNTAX.sub(translated, _PERCENT.sub(lambda found: found[1] or "%%", line)))


def _not_for_cmd(line: str, part: str) -> SizerError:
    return SizerError(
        f"the build command `{line}` holds {part}, which cmd.exe would read otherwise than sh, "
        "or run without noticing a failure",
        'Join commands with && or new lines, quote with ", or move that part to a script.',
    )


def _for_sh(command: str) -> list[str]:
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
