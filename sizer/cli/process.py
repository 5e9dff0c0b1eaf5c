"""sizer as a process: its signals and streams, and the exit code of whatever goes wrong.

Exit 1 says that a rule is broken, so no failure of sizer or of the system may end in it.
"""

import io
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn

from sizer.api.arguments import SizerError, one_command
from sizer.cli.output import say

UNUSABLE, INTERRUPTED = 2, 130
_STDOUT, _STDERR = 1, 2
# A cancelled CI job and a closed terminal must clean up as Ctrl-C does.
_ENDINGS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]


@contextmanager
def as_process() -> Iterator[None]:
    _prepare_streams()
    for ending in _ENDINGS:
        if signal.getsignal(ending) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(ending, _interrupt)
    try:
        with one_command():
            yield
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except SystemExit as stop:
        # typer and rich exit with 1 when the reader of stdout has left.
        if stop.code == 1 and isinstance(stop.__context__, OSError):
            _fail(_from_system(stop.__context__))
        raise
    except SizerError as error:
        _fail(error)
    except MemoryError:
        _fail(SizerError("there is not enough memory for this input", "Try --no-dwarf."))
    except OSError as error:
        _fail(_from_system(error))
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        _fail(
            SizerError(f"sizer has a fault: {error!r}", "Please report it, with the lines above.")
        )
    finally:
        _drop_unwritten()


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A CI runner sends one signal after another, and the next must not stop the clean-up."""
    for ending in _ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
    raise KeyboardInterrupt


def _prepare_streams() -> None:
    """A closed descriptor's number would go to the next file that is opened."""
    if sys.stdout is None:
        sys.stdout = _stand_in(_STDOUT, os.O_RDONLY)  # writing fails, and is reported
    if sys.stderr is None:
        sys.stderr = _stand_in(_STDERR, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _stand_in(descriptor: int, flags: int) -> io.TextIOWrapper:
    os.dup2(os.open(os.devnull, flags), descriptor)
    os.set_inheritable(descriptor, True)
    return io.TextIOWrapper(io.FileIO(descriptor, "w", closefd=False), encoding="utf-8")


def _drop_unwritten() -> None:
    """Python flushes on its way out, and would change the exit code if that failed."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _from_system(error: OSError) -> SizerError:
    subject = f"{error.filename} cannot be used" if error.filename else "the system refused"
    return SizerError(f"{subject}: {error.strerror or error}")


def _fail(error: SizerError) -> NoReturn:
    say(f"error: {error}")
    sys.exit(UNUSABLE)
