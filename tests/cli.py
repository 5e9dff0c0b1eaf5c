"""Run the command line."""

import subprocess
import sys

from tests.paths import ROOT

COMMAND = [sys.executable, "-m", "sizer"]


def run(*arguments, **options):
    options = {"cwd": ROOT, "capture_output": True, "encoding": "utf-8"} | options
    return subprocess.run([*COMMAND, *map(str, arguments)], **options)
