"""What differs on Windows and macOS. Most of it is asked of every system.

`python -m tests.test_windows DIR` writes this system's answers there, for another to compare.
"""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sizer.budget import read_budget
from sizer.files import write_atomic
from sizer.model.errors import SizerError
from sizer.model.paths import project_root, shown_path
from sizer.model.source import SourceFile
from sizer.processes import command_line
from sizer.projects.clues import from_runner
from sizer.workflows.building import BuildFailed, open_builds
from sizer.workflows.building.shell import Shell, batch_lines
from sizer.workflows.check import run_check
from tests.cargo_projects import lay_out
from tests.cli import run
from tests.elf_writer import Sec, write_elf
from tests.gate.copied import PYTHON, budget, firmware, source
from tests.gate.helpers import MEMORY_X, PARTITIONS
from tests.paths import ROOT, elf

windows_only = pytest.mark.skipif(sys.platform != "win32", reason="it needs Windows")

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"

BUILDS = ("c6-base", "c6-leak", "m4-base", "m4-leak", "c-base", "c-grown")
BUDGET = """
[image.c6]
elf = "c6-leak.elf"
base = "c6-base.elf"
partitions = "größe/partitions.csv"
max_growth = 256

[image.m4]
elf = "m4-leak.elf"
base = "m4-base.elf"
memory = "größe/memory.x"
forbid = ["core::fmt::*"]
"""
QUESTIONS = {
    "diff-rust": ("diff", "c6-base.elf", "c6-leak.elf"),
    "diff-c": ("diff", "c-base.elf", "c-grown.elf"),
    "report-rust": ("report", "m4-leak.elf"),
    "report-c": ("report", "c-grown.elf"),
    "check": ("check",),
}


def answer(question):
    with TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(folder, {f"größe/{file.name}": file for file in (PARTITIONS, MEMORY_X)})
        lay_out(folder, {f"{build}.elf": elf(build) for build in BUILDS} | {"sizer.toml": BUDGET})
        done = run(*QUESTIONS[question], "--format", "json", cwd=folder, encoding=None)
    assert done.returncode == (1 if question == "check" else 0), done.stderr
    return done.stdout


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_json_is_the_same_as_on_linux(question):
    folder = os.environ.get("SIZER_FROM_LINUX") or pytest.skip("`dev.py wine` gives the answers")
    ours, theirs = answer(question), Path(folder, question).read_bytes()
    assert json.loads(ours) == json.loads(theirs)
    assert ours == theirs


def test_output_is_utf8_with_its_own_line_ends_in_any_code_page(tmp_path):
    lay_out(tmp_path, {"größe→.elf": firmware(4)})
    options = {"cwd": tmp_path, "encoding": None, "env": os.environ | {"PYTHONIOENCODING": "cp437"}}
    text = run("report", "größe→.elf", **options).stdout
    assert "größe→.elf".encode() in text and b"\r" not in text
    table = run("report", "größe→.elf", "--format", "csv", **options).stdout
    assert b"\n" in table and b"\r\r" not in table


def printed(command, folder, **variables):
    """The arguments that each `echo.py` in the command got."""
    lay_out(folder, {"echo.py": ECHO})
    command = command.replace("ECHO", f"{PYTHON} {command_line([(folder / 'echo.py').as_posix()])}")
    output = Shell(print, False).run(command, folder, os.environ | variables, "fw", show=False)
    return [json.loads(line) for line in output.splitlines()]


def test_a_build_means_the_same_on_every_system(tmp_path):
    command = """
        # A remark, which isn't run.
        ECHO $CHIP ${CHIP}_x "$CHIP y" '$CHIP & z' \\
            größe→ 50% $UNSET_IN_TESTS
        cd sub; ECHO "a;b" &&
            ECHO last
    """
    (tmp_path / "sub").mkdir()
    first = ["c6", "c6_x", "c6 y", "$CHIP & z", "größe→", "50%"]
    assert printed(command, tmp_path, CHIP="c6") == [first, ["a;b"], ["last"]]


def test_a_printed_command_gives_its_words_back(tmp_path):
    words = ["a b", "-DX=a;b", "a&b|c", "(x)", "it's", "C:\\my dir\\", "größe", ""]
    assert printed(f"ECHO {command_line(words)}", tmp_path) == [words]


@pytest.mark.parametrize("between", ["\n", "; ", " && "])
def test_a_part_that_fails_ends_the_build(tmp_path, between):
    lay_out(tmp_path, source(4))
    parts = [f'{PYTHON} -c "raise SystemExit(1)"', "cp source fw.elf"]
    with pytest.raises(BuildFailed, match="exited with 1"):
        printed(between.join(parts), tmp_path)
    assert not (tmp_path / "fw.elf").exists()


@windows_only
def test_a_batch_file_is_returned_from_and_may_set_variables_or_fail(tmp_path):
    lay_out(tmp_path, {"export.bat": "@set CHIP=c6\r\n", "fail.bat": "@exit /b 1\r\n"})
    assert printed("export.bat && ECHO %CHIP%\nECHO $CHIP", tmp_path) == [["c6"], ["c6"]]
    with pytest.raises(BuildFailed, match="exited with 1"):
        printed("fail.bat && ECHO", tmp_path, ERRORLEVEL="0")


@pytest.mark.parametrize(
    "line",
    [
        r"C:\Keil_v5\UV4\UV4.exe -b app.uvprojx || if not errorlevel 2 exit /b 0",
        r'"C:\Program Files (x86)\make.exe" -C Debug\ 2>&1',
        r"if exist out rmdir /s /q out && mkdir out",
        r"%ProgramFiles(x86)%\make.exe A=^& %PATH:a=b%",
    ],
)
def test_a_line_for_cmd_is_left_as_it_is(line):
    assert batch_lines(line) == [line]


@pytest.mark.parametrize(
    "command",
    [
        "make | tee log",
        "make & copy a b",
        "make -j$(nproc)",
        'make "V=$(git describe)"',
        "make V=`date`",
        "make ${JOBS:-1}",
        "if exist a (\nmake\n)",
        "make || true; make size",
    ],
)
def test_what_cmd_would_run_unchecked_or_otherwise_is_refused(command):
    with pytest.raises(SizerError, match=r"cmd\.exe"):
        batch_lines(command)


@pytest.fixture
def lamp(tmp_path):
    return tmp_path.resolve() / "My Lämp"


def built_in_a_twin(root, build, files=()):
    """The size of the image. It is 8 if the build takes the twin's file, and 100 if the user's."""
    lay_out(root, budget(build=f"cp new app/source\n{build}"))
    lay_out(root, source(100, "app/source") | source(8, "new") | dict(files))
    found = read_budget(root / "sizer.toml")
    with open_builds(found) as builds:
        return builds.variant(found.images["fw"], {}).snapshot.flash


def short_name(folder):
    if sys.platform != "win32":
        return None
    folder.mkdir(exist_ok=True)
    name = ctypes.create_unicode_buffer(1000)
    assert ctypes.windll.kernel32.GetShortPathNameW(str(folder), name, len(name))
    return name.value


def spellings(root):
    return {
        "backslashes": str(root),
        "slashes": root.as_posix(),
        "lower case": str(root).lower(),
        "upper case": str(root).upper(),
        "doubled": str(root).replace("\\", "\\\\"),
        "short name": short_name(root),
        "relative": f"..\\{root.name}",
        "variable": f"%PROJECTS%\\{root.name}",
    }


@windows_only
@pytest.mark.parametrize("spelling", spellings(Path()))
def test_a_path_into_the_checkout_is_redirected_or_refused(lamp, monkeypatch, spelling):
    monkeypatch.setenv("PROJECTS", str(lamp.parent))
    line = f'cp "{spellings(lamp)[spelling]}\\app\\source" fw.elf'
    assert built_in_a_twin(lamp, line) == 8
    with pytest.raises(SizerError, match=r"make\.bat names .*source, so a build in another folder"):
        built_in_a_twin(lamp, "make.bat", {"make.bat": line.encode("oem")})


@windows_only
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "mbcs"])
def test_a_file_that_names_the_checkout_is_refused_in_any_encoding(lamp, encoding):
    text = f'-T"{lamp}\\app\\link.ld"\r\n'.encode(encoding)
    assert built_in_a_twin(lamp, "cp app/source fw.elf", {".vscode/launch.json": text}) == 8
    with pytest.raises(SizerError, match="Debug/makefile names"):
        built_in_a_twin(lamp, "cp app/source fw.elf", {"Debug/makefile": text})


def test_a_variable_that_names_the_checkout_in_another_case(lamp, monkeypatch):
    lamp.mkdir()
    other = lamp.with_name("mY läMP")
    if not other.exists():
        pytest.skip("this file system tells upper from lower case")
    monkeypatch.setenv("APP", str(other / "app"))
    assert built_in_a_twin(lamp, 'cp "$APP/source" fw.elf') == 8


@windows_only
@pytest.mark.parametrize("spelling", ["backslashes", "slashes", "lower case", "short name"])
def test_a_program_made_from_the_checkouts_sources_is_refused(lamp, spelling):
    path = f"{spellings(lamp)[spelling]}\\app\\source".encode("mbcs")
    (lamp.parent / "made").write_bytes(write_elf([Sec(".rodata", 0x1000, b"\0%s\0" % path)]))
    with pytest.raises(SizerError, match="which is in your checkout"):
        built_in_a_twin(lamp, "cp ../made fw.elf")


def test_a_file_that_a_debugger_holds_open_is_confirmed_without_moving_it(tmp_path):
    make = "import os, shutil; os.path.exists('fw.elf') or shutil.copy('source', 'fw.elf')"
    root = tmp_path / "lamp"
    lay_out(root, budget("", f"{PYTHON} make.py") | source(8) | source(8, "fw.elf"))
    lay_out(root, {"make.py": make})
    with (root / "fw.elf").open("rb"):
        check = run_check(root / "sizer.toml")
        assert check.ok and check.images[0].flash == 8
        if sys.platform == "win32":
            lay_out(root, source(100))
            assert "Close the debugger" in run_check(root / "sizer.toml").images[0].error


@windows_only
def test_an_output_that_is_held_open_stays_whole(tmp_path):
    file = tmp_path / "sizes.csv"
    file.write_bytes(b"old")
    with file.open("rb"), pytest.raises(SizerError, match="another program has it open"):
        write_atomic(file, b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_a_source_is_in_its_project_whatever_case_a_windows_tool_gives_it():
    files = [
        SourceFile.compiled_in(r"C:\Work\Lamp", path)
        for path in (r"src\main.c", r"c:\work\lamp\src\led.c", "C:/Work/Lamp/src/uart.c")
    ]
    root = project_root(files)
    assert [shown_path(file, root) for file in files] == ["src/main.c", "src/led.c", "src/uart.c"]
    assert SourceFile.compiled_in("/work/lamp", "/work/Lamp/led.c").path == "/work/Lamp/led.c"


def test_cargos_runner_keeps_its_backslashes():
    runner = r"espflash flash --partition-table tables\big.csv"
    assert from_runner(runner, Path()).table == Path(r"tables\big.csv")


def test_actionlint_passes_the_workflow_for_all_systems(program):
    command = [program("actionlint"), ROOT / ".github/workflows/tests.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


if __name__ == "__main__":
    for each in QUESTIONS:
        Path(sys.argv[1], each).write_bytes(answer(each))
