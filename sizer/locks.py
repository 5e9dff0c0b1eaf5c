"""Let runs of sizer that build in the same folder take turns."""

import hashlib
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_POLL_SECONDS = 0.05
_INHERITED_LOCK = "SIZER_BUILDING_IN"
_held: ContextVar[tuple[Path, ...]] = ContextVar("held", default=())


@contextmanager
def turn_in(folder: Path, progress: Callable[[str], None]) -> Iterator[None]:
    """Wait until no other run has its turn in `folder`. The turn ends with the process, too."""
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


def passing_turn(folder: Path) -> dict[str, str]:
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
