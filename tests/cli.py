"""Run the command line."""

import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir, contextmanager
from unittest.mock import patch

from sizer.cli import main
from tests.paths import ROOT

COMMAND = [sys.executable, "-m", "sizer"]


def run(*arguments, cwd=ROOT, **options):
    """The finished command, as from `subprocess.run`.

    Starting Python takes longer than most commands, so this calls sizer in the tests' process.
    Any further option, such as `env`, is about a process, and so starts one.
    """
    if options:
        return run_process(*arguments, cwd=cwd, **options)
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as stdout,
        tempfile.TemporaryFile("w+", encoding="utf-8") as stderr,
    ):
        with chdir(cwd), _redirected("stdout", 1, stdout), _redirected("stderr", 2, stderr):
            code = exit_code(*arguments)
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


def run_process(*arguments, **options):
    options = {"cwd": ROOT, "capture_output": True, "encoding": "utf-8"} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], **options)


def exit_code(*arguments):
    """Call sizer, and keep what it sets up for a process of its own from later tests."""
    with (
        patch.dict(os.environ),
        patch("signal.signal"),
        patch("gc.freeze"),
        patch("tempfile.tempdir", None),
        warnings.catch_warnings(),
    ):
        # A user would see these on stderr, where pytest does not let them get.
        warnings.simplefilter("error", RuntimeWarning)
        warnings.simplefilter("error", UserWarning)
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            return stop.code
    return 0


@contextmanager
def _redirected(name, descriptor, file):
    """The descriptor too, so that the output of a program that sizer starts is not missed."""
    before = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with (
            os.fdopen(descriptor, "w", buffering=1, closefd=False) as stream,
            patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(before, descriptor)
        os.close(before)
