"""Set up .venv beside the sources if need be, and run one job in it. Needs only Python.

    python scripts/dev.py demo    check the test firmware against budgets/demo.toml
    python scripts/dev.py test    run the tests; further arguments go to pytest
    python scripts/dev.py lint    run ruff, mypy and import-linter, and with npx from Node.js also
                                  Biome and TypeScript on the scripts of the HTML page

SIZER_VENV names another folder for the environment. With SIZER_OLDEST set, a new one gets the
oldest version of each library that pyproject.toml allows.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = Path(os.environ.get("SIZER_VENV", ROOT / ".venv")).absolute()
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")

JOBS = {
    "demo": (".", [["sizer", "check", "budgets/demo.toml"]]),
    "test": (".[test]", [["pytest", "--numprocesses=auto", "--maxprocesses=4"]]),
    "lint": (
        ".[lint]",
        [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]],
    ),
}
# The tools for the HTML page's scripts, as npx runs them.
SCRIPT_CHECKS = [
    ["--package=@biomejs/biome@2.6.11", "biome", "check", "--error-on-warnings"],
    ["--package=typescript@7.1.2", "tsc", "--project", "jsconfig.json"],
]


def run(*command: object) -> None:
    if code := subprocess.run([str(word) for word in command], cwd=ROOT).returncode:
        sys.exit(code)


def oldest_libraries() -> list[str]:
    import tomllib  # only once the version of Python is known to have it

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    return [library.replace(">=", "==") for library in project["dependencies"]]


def install(requirement: str) -> None:
    settings = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {requirement}".encode()
    done = VENV / f"installed-{hashlib.sha256(settings).hexdigest()[:16]}"
    if done.exists():
        return
    print(f"Installing sizer into {VENV}", file=sys.stderr)
    if not any(PROGRAMS.glob("pip*")):
        run(sys.executable, "-m", "venv", VENV)
    run(
        PROGRAMS / "python",
        "-m",
        "pip",
        "install",
        "-q",
        "--disable-pip-version-check",
        "-e",
        requirement,
        *(oldest_libraries() if os.environ.get("SIZER_OLDEST") else ()),
    )
    done.touch()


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


if __name__ == "__main__":
    main(sys.argv[1:])
