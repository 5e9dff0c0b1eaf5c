"""Build the small programs beside this file."""

import subprocess
from pathlib import Path

HERE = Path(__file__).parent
GCC = ("arm-none-eabi-gcc", "-mcpu=cortex-m4")
CLANG = ("clang", "--target=thumbv7em-none-eabi", "-fuse-ld=lld")
_BARE = ("-g", "-Os", "-ffreestanding", "-nostdlib", "-fdata-sections", "-Wl,--gc-sections")


def _run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def build_c(out, compiler, *options):
    _run(*compiler, *_BARE, *options, HERE / "shapes.c", "-o", out)
    return out


def build_cpp(out, compiler):
    options = (*compiler, *_BARE, "-fno-rtti", "-fno-exceptions", HERE / "classes.cpp")
    key = out.with_suffix(".o")
    _run(*options, "-c", "-DKEY", "-o", key)
    _run(*options, key, "-o", out)
    return out


def build_rust(out, rustc):
    options = ("--edition=2021", "--crate-type=cdylib", "-g", "-Copt-level=s", "-Cpanic=abort")
    _run(rustc, *options, "-Clink-arg=-nostartfiles", HERE / "tasks.rs", "-o", out)
    return out
