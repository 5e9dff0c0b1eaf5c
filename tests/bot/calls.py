"""A `sizer` for shell scripts, which hands each call to the tests' process.

A job calls sizer three times, and starting Python would be most of its work.
"""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

from tests.cli import run

_CLIENT = r"""#!/bin/sh
calls=${0%/*}
printf '%s\0' "$@" > "$calls/arguments"
env -0 > "$calls/variables"
pwd > "$calls/request"
read -r code < "$calls/reply"
cat "$calls/stdout"
cat "$calls/stderr" >&2
exit "$code"
"""


@contextmanager
def served_sizer(folder):
    """The command, quoted for a shell. It takes one call at a time."""
    folder.mkdir()
    (folder / "sizer").write_text(_CLIENT)
    (folder / "sizer").chmod(0o755)
    os.mkfifo(folder / "request")
    os.mkfifo(folder / "reply")
    with ThreadPoolExecutor() as thread:
        serving = thread.submit(_serve, folder)
        try:
            yield shlex.quote(str(folder / "sizer"))
        finally:
            if not serving.done():
                (folder / "request").write_text("")
    serving.result()


def _serve(folder):
    def words(name):
        return os.fsdecode((folder / name).read_bytes()).split("\0")[:-1]

    while cwd := os.fsdecode((folder / "request").read_bytes()).rstrip("\n"):
        variables = dict(word.split("=", 1) for word in words("variables"))
        with (folder / "reply").open("w") as reply, patch.dict(os.environ, variables, clear=True):
            done = run(*words("arguments"), cwd=cwd)
            (folder / "stdout").write_text(done.stdout, "utf-8")
            (folder / "stderr").write_text(done.stderr, "utf-8")
            reply.write(f"{done.returncode}\n")
