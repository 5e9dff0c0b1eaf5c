"""The command line: options and exit codes only.

Exit 0: fine. Exit 1: a budget or proof failed. Exit 2: the input or the call cannot be used.
"""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from sizer.api.arguments import SizerError
from sizer.cli.app import make_app
from sizer.cli.output import say


def main(arguments: Sequence[str] | None = None) -> None:
    # sizer does no linear algebra, and starting those threads is much of NumPy's import time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # millions of small records are made, and none is in a cycle
    # A cancelled CI job must clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        make_app(arguments)(arguments, prog_name="sizer")
    except SizerError as error:
        _fail(error)
    except MemoryError:
        _fail(SizerError("there is not enough memory for this input", "Try --no-dwarf."))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # so that Python does not walk them all once more on its way out


def _fail(error: SizerError) -> None:
    say(f"error: {error}")
    sys.exit(2)
