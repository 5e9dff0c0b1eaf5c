"""Import NumPy in a second process while the first is still reading the command line.

On a large pair, setting up the options and importing the readers each take a fifth of the whole
run, and neither needs the other.
"""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from sizer.model.errors import SizerError

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_LARGE = 4 << 20
_NEEDED = ("sizer.attribution.measure", "sizer.readers.elf", "sizer.cli.compare")

_waiting: "list[Connection]" = []


@contextmanager
def head_start(arguments: Sequence[str]) -> Iterator[None]:
    large = [a for a in arguments if os.path.isfile(a) and os.stat(a).st_size >= _LARGE]  # noqa: PTH113, PTH116
    if arguments[:1] != ["diff"] or not large or (os.cpu_count() or 1) < 2:
        yield
        return
    import multiprocessing

    here, there = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=_serve, args=(there, here))
    with there, suppress(OSError):
        worker.start()
        _waiting.append(here)
    try:
        yield
    finally:
        _waiting.clear()
        if worker.is_alive():
            worker.kill()


def call(
    function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """Run a function in the process that had the head start, or here if there is none."""
    if _waiting:
        with _waiting.pop() as connection, suppress(EOFError, OSError):
            connection.send((function, args, kwargs))
            outcome: _Result | SizerError = connection.recv()
            if isinstance(outcome, SizerError):
                raise outcome
            return outcome
    return function(*args, **kwargs)


def _serve(connection: "Connection", other_end: "Connection") -> None:
    """Any other failure is left for the first process to meet again and report."""
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(Exception, KeyboardInterrupt):
        for module in _NEEDED:
            import_module(module)
        function, args, kwargs = connection.recv()
        try:
            connection.send(function(*args, **kwargs))
        except SizerError as error:
            connection.send(error)
