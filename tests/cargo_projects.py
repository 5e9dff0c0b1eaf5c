"""Small Cargo projects without dependencies, and a way to run sizer in them."""

import os
import subprocess
from unittest.mock import patch

from tests import cli

PROFILE = '[profile.release]\npanic = "abort"\nopt-level = "s"\nlto = true\ncodegen-units = 1\n'
# Without std a program links and is measured in a moment.
PRELUDE = """#![no_std]
#![no_main]
#[link(name = "c")]
extern "C" {}
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! { loop {} }
"""


def manifest(name, rest=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{rest}\n'


def main_rs(body=""):
    return f'{PRELUDE}#[no_mangle]\nextern "C" fn main() -> i32 {{\n{body}\n0\n}}\n'


def lay_out(folder, files):
    """Write files given as text or bytes, or as the path of a file to copy."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, os.PathLike):
            content = content.read_bytes()
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def _environment(added):
    settings = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET", "RUSTFLAGS", "SOURCE_DATE_EPOCH")
    inherited = {name: value for name, value in os.environ.items() if name not in settings}
    return {**inherited, "CARGO_NET_OFFLINE": "true", **added}


def run(folder, *command, **environment):
    return subprocess.run(
        list(map(str, command)),
        cwd=folder,
        env=_environment(environment),
        capture_output=True,
        encoding="utf-8",
    )


def sizer(folder, *arguments, **environment):
    variables = {name: str(value) for name, value in _environment(environment).items()}
    with patch.dict(os.environ, variables, clear=True):
        done = cli.run(*arguments, cwd=folder)
    assert "Traceback" not in done.stderr, done.stderr
    return done
