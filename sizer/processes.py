"""The one way to start another program, and the lock that keeps two runs' builds apart.

A program, and all that it starts, ends when sizer is interrupted.
"""

import hashlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_GRACE_SECONDS = 3.0
_POLL_SECONDS = 0.02

_INHERITED_LOCK = "SIZER_BUILDING_IN"
_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


@contextmanager
def started(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    *,
    stdin: int | IO[bytes] = subprocess.DEVNULL,
    stdout: int | IO[bytes] = subprocess.PIPE,
    stderr: int | IO[bytes] = subprocess.PIPE,
) -> Iterator[subprocess.Popen[bytes]]:
    """The running program. An exception in the block ends it and all that it has started.

    Raises OSError if the program cannot be started.
    """
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**env, "PWD": str(folder.absolute())},
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    ) as process:
        try:
            yield process
        except BaseException:
            _kill_tree(process.pid)
            raise


def run(
    command: Sequence[str], folder: Path, env: Mapping[str, str], errors: str = "replace"
) -> subprocess.CompletedProcess[str]:
    """Wait for the program, and return what it prints. `errors` is as in `bytes.decode`."""
    with started(command, folder, env) as process:
        printed = process.communicate()
    stdout, stderr = (each.decode(errors=errors).replace("\r\n", "\n") for each in printed)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def output_of(command: Sequence[str], folder: Path, env: Mapping[str, str]) -> str:
    """What the program prints, or nothing if it is not installed."""
    try:
        return run(command, folder, env).stdout
    except OSError:
        return ""


def command_line(words: Sequence[str]) -> str:
    """The words, quoted so that sh, cmd.exe and PowerShell all read them, where that can be done.

    A command in a budget file or a comment is also run on other systems than this.
    """
    return " ".join(map(_quoted, words))


def with_variable(name: str, value: str, command: str) -> str:
    """The command for this system's shell, after one that sets a variable for it."""
    if sys.platform == "win32":
        return f'set "{name}={value}"\n{command}'
    return f"{name}={shlex.quote(value)}; {command}"


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@+=:,./-]+", word):
        return word
    if not re.search(r'["$`\\!%\n]', word):
        return f'"{word}"'
    if sys.platform != "win32":
        return shlex.quote(word)
    # Windows doubles the backslashes before a quote. "" keeps cmd.exe inside the quotes.
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'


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


def _kill_tree(leader: int) -> None:
    """End the compilers too, or they would write into a worktree that is being removed."""
    import psutil  # only an interruption needs it

    def members() -> Iterator[psutil.Process]:
        """Ninja gives each job its own process group, and an orphan is known by its session."""
        with suppress(psutil.Error):
            yield from (psutil.Process(leader), *psutil.Process(leader).children(recursive=True))
        if sys.platform != "win32":
            for pid in filter(None, psutil.pids()):
                with suppress(OSError, psutil.Error):
                    if os.getsid(pid) == leader:
                        yield psutil.Process(pid)

    def is_running(process: psutil.Process) -> bool:
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    tree: set[psutil.Process] = set()
    for how in (signal.SIGTERM, getattr(signal, "SIGKILL", signal.SIGTERM)):
        tree.update(members())
        for member in tree:
            with suppress(psutil.Error):
                member.send_signal(how)
        deadline = time.monotonic() + _GRACE_SECONDS
        while (tree := set(filter(is_running, tree))) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


@contextmanager
def build_lock(folder: Path, progress: Callable[[str], None]) -> Iterator[None]:
    """Keep other runs of sizer from building in `folder`. The lock ends with the process, too."""
    if folder in _held.get() or os.environ.get(_INHERITED_LOCK) == str(folder):
        yield
        return
    descriptor = _open(folder)
    token = _held.set((*_held.get(), folder))
    try:
        if not _try_lock(descriptor):
            progress(f"Waiting for another run of sizer in {folder}")
            while not _try_lock(descriptor):
                time.sleep(_POLL_SECONDS)
        yield
    finally:
        _held.reset(token)
        os.close(descriptor)


def inherited_lock(folder: Path) -> dict[str, str]:
    """Variables for a build, which may itself call sizer, and must not wait for its own end."""
    return {_INHERITED_LOCK: str(folder)}


def _open(folder: Path) -> int:
    """Locking the folder itself leaves no file in it. Windows can lock only files."""
    if sys.platform != "win32":
        return os.open(folder, os.O_RDONLY)
    name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    return os.open(Path(tempfile.gettempdir(), f"sizer-{name}.lock"), os.O_RDWR | os.O_CREAT)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        pass  # some network file systems have no locks, and Cargo builds there regardless too
    return True
