"""Set up .venv beside the sources if need be, and run one job in it. Needs only Python.

    python scripts/dev.py demo    check the test firmware against budgets/demo.toml
    python scripts/dev.py test    run the tests; further arguments go to pytest
    python scripts/dev.py lint    run ruff, mypy and import-linter, and with npx from Node.js also
                                  Biome and TypeScript on the scripts of the HTML page
    python scripts/dev.py wine    on Linux, run the tests in a Windows Python; needs Wine 8 or
                                  later, micromamba and lld-link. Further arguments go to pytest

SIZER_VENV names another folder for the environment. With SIZER_OLDEST set, a new one gets the
oldest version of each library that pyproject.toml allows. Tests that need git or another program
run under Wine only if WINEPATH names a folder with its Windows build.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
VENV = Path(os.environ.get("SIZER_VENV", ROOT / ".venv")).absolute()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
WINDOWS = VENV / "windows"
# Two levels down, or it would take the environment's pyvenv.cfg for its own.
WINDOWS_PYTHON = WINDOWS / "python"

JOBS = {
    "demo": (".", [["sizer", "check", "budgets/demo.toml"]]),
    # With worksteal, neighbouring tests stay in one process, which has their browser or fixture.
    "test": (".[test]", [["pytest", "-n", "auto", "--maxprocesses=4", "--dist=worksteal"]]),
    "lint": (
        ".[lint]",
        [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
    ),
    "wine": (".[test]", []),
}
# The tools for the HTML page's scripts, as npx runs them.
SCRIPT_CHECKS = [
    ["--package=@biomejs/biome@2.6.11", "biome", "check", "--error-on-warnings"],
    ["--package=typescript@7.1.2", "tsc", "--project", "jsconfig.json"],
]


def run(*command: object) -> None:
    if code := subprocess.run([str(word) for word in command], cwd=ROOT).returncode:
        sys.exit(code)


def libraries(*extras: str) -> list[str]:
    import tomllib  # only once the version of Python is known to have it

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = project["optional-dependencies"]
    return project["dependencies"] + [library for extra in extras for library in optional[extra]]


def mark_of(folder: Path, requirement: str) -> Path:
    """A file that exists once this is installed, and until pyproject.toml changes."""
    settings = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {requirement}".encode()
    return folder / f"installed-{hashlib.sha256(settings).hexdigest()[:16]}"


def pip_install(*arguments: object) -> None:
    run(
        PROGRAMS / "python", "-m", "pip", "-q", "--disable-pip-version-check", "install", *arguments
    )


def install(requirement: str) -> None:
    done = mark_of(VENV, requirement)
    if done.exists():
        return
    print(f"Installing sizer into {VENV}", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        run(sys.executable, "-m", "venv", VENV)
    oldest = [library.replace(">=", "==") for library in libraries()]
    pip_install("-e", requirement, *(oldest if os.environ.get("SIZER_OLDEST") else ()))
    done.touch()


def wine(*command: object, **variables: str) -> None:
    env = {
        **os.environ,
        **variables,
        "WINEPREFIX": str(WINDOWS / "wine"),
        "WINEDEBUG": "-all",
        # NumPy needs Microsoft's C library. Without the other two, Wine offers to download them.
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree,mshtml=",
        "LC_ALL": "C.UTF-8",  # for file names
        "PYTHONUNBUFFERED": "1",
        "PYTHONDONTWRITEBYTECODE": "",
        "SIZER_REQUIRE_PROGRAMS": "",
    }
    # Under Wine, Python does not start if its output is a file. So all goes through a pipe.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["wine", *map(str, command)], cwd=ROOT, env=env, **streams) as process:
        while printed := process.stdout.read1():
            sys.stdout.buffer.write(printed)
            sys.stdout.flush()
    if process.returncode:
        sys.exit(process.returncode)


def install_for_windows() -> None:
    done = mark_of(WINDOWS, "test")
    if done.exists():
        return
    print(f"Installing a Windows Python into {WINDOWS}", file=sys.stderr)
    shutil.rmtree(WINDOWS, ignore_errors=True)
    conda = ("--yes", "--quiet", "--channel=conda-forge", "--platform=win-64")
    run("micromamba", "create", *conda, "--prefix", WINDOWS_PYTHON, "python=3.12")
    packages = WINDOWS_PYTHON / "Lib" / "site-packages"
    wheels = ("--platform=win_amd64", "--python-version=3.12", "--only-binary=:all:")
    # pip leaves out what a library needs only on Windows, which is colorama.
    wanted = (*libraries("test"), "colorama", "pip")
    pip_install("--target", packages, "--no-compile", *wheels, *wanted)
    # Wine 8 has no CopyFile2, which shutil uses if it finds it.
    (packages / "sizer.pth").write_text(
        f"Z:{ROOT}\nimport _winapi; del _winapi.CopyFile2\n", "utf-8"
    )
    # Libraries written in Rust need ProcessPrng, which Wine 8 has only under its older name.
    empty = WINDOWS / "empty.obj"
    empty.write_bytes(b"\x64\x86".ljust(20, b"\0"))  # a COFF header for x86-64
    export = "/export:ProcessPrng=advapi32.SystemFunction036"
    library = WINDOWS_PYTHON / "bcryptprimitives.dll"
    run("lld-link", "/dll", "/noentry", export, f"/out:{library}", empty)
    (WINDOWS_PYTHON / "DLLs" / "_wmi.pyd").unlink()  # optional, and its first query crashes Wine 8
    wine("winecfg", "-v", "win10")
    done.touch()


def test_under_wine(arguments: list[str]) -> None:
    if missing := [name for name in ("wine", "micromamba", "lld-link") if not shutil.which(name)]:
        sys.exit(f"Install these first: {', '.join(missing)}.")
    install_for_windows()
    with TemporaryDirectory() as results:
        run(PROGRAMS / "python", "-m", "tests.test_windows", results)
        wine(
            WINDOWS_PYTHON / "python.exe",
            "-m",
            "pytest",
            *arguments,
            SIZER_FROM_LINUX=f"Z:{results}",
        )


def check_scripts() -> None:
    npx = shutil.which("npx") or sys.exit("npx is not on PATH. Install Node.js 20 or later.")
    for command in SCRIPT_CHECKS:
        run(npx, "--yes", *command)


def main(arguments: list[str]) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sizer needs Python 3.11 or later.")
    if not arguments or arguments[0] not in JOBS:
        sys.exit(__doc__)
    requirement, commands = JOBS[arguments[0]]
    install(requirement)
    # The tests start sizer hundreds of times, and Python may be set not to keep what it compiles.
    run(PROGRAMS / "python", "-m", "compileall", "-q", "sizer")
    for program, *options in commands:
        run(PROGRAMS / program, *options, *arguments[1:])
    if arguments[0] == "lint":
        check_scripts()
    if arguments[0] == "wine":
        test_under_wine(arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
