"""Firmware whose build only copies a file, so that a test of the gate needs no compiler."""

import sys
from pathlib import Path

import pytest

from sizer.processes import command_line
from tests.elf_writer import Sec, Sym, write_elf

PYTHON = command_line([Path(sys.executable).as_posix(), "-IS"])  # for a build on any system
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="the builds are POSIX commands")


def firmware(size, **options):
    sections = [Sec(".rodata", 0x1000, b"\1" * size)]
    return write_elf(sections, [Sym("TABLE", 0x1000, size, ".rodata", "object")], **options)


def source(size, name="source"):
    return {name: firmware(size)}


def budget(rules="max_growth = 0", build="cp source fw.elf", elf="fw.elf", name="fw"):
    text = f"[image.{name}]\nbuild = '''{build}'''\nelf = '{elf}'\n{rules}\n"
    return {"sizer.toml": text, ".gitignore": "*.elf\nlocal*\n"}


def growth(check):
    assert check.images[0].error is None
    return check.images[0].diff.flash.delta


def error_of(check):
    assert not check.ok
    return check.images[0].error
