"""The command line: options and exit codes only.

Exit 0: fine. Exit 1: a budget or proof failed. Exit 2: the input or the call cannot be used.
"""

import gc
import mmap
import os
import sys
from collections.abc import Sequence

_MEMORY_TO_START = 100 << 20


def main(arguments: Sequence[str] | None = None) -> None:
    # Short of memory, loading NumPy ends the process with exit 1, which would read as a verdict.
    try:
        mmap.mmap(-1, _MEMORY_TO_START).close()
    except OSError:
        print("error: there is not enough memory to start", file=sys.stderr)
        sys.exit(2)
    # sizer does no linear algebra, and starting those threads is much of NumPy's import time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(1_000_000)  # millions of small records are made, and few are in a cycle
    # Only now, since both settings make these imports quicker.
    from sizer.cli.app import as_process, make_app

    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        with as_process():
            make_app(arguments)(arguments, prog_name="sizer")
    finally:
        gc.freeze()  # so that Python does not walk them all once more on its way out
