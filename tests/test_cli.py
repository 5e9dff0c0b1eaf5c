"""The commands as a user or a script meets them."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import sizer
from scripts.synthetic import synthetic_elf
from tests.builds import TEXT, made
from tests.cli import COMMAND, run, run_process
from tests.elf_writer import Sec, Sym
from tests.paths import elf

PAIR = elf("c6-base"), elf("c6-leak")
SMALL = elf("c-base"), elf("c-grown")  # for a process of its own, which measures them anew
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals, signals or limits")


def test_diff_json_has_the_fixed_fields_and_equals_the_api():
    done = run("diff", *PAIR, "--format", "json")
    assert done.stdout == sizer.to_json(sizer.diff(*PAIR))
    found = json.loads(done.stdout)
    assert (found["schema"], found["flash"]) == (1, {"base": 41232, "head": 43844, "delta": 2612})
    assert {"name": ".rodata", "delta": 2248}.items() <= found["rows"][0].items()
    assert {"from": "engine::resolve", "to": "opcodes::float_code"}.items() <= found["account"][0][
        "through"
    ][0].items()
    assert (found["base"]["name"], found["head"]["name"]) == ("c6-base.elf", "c6-leak.elf")


def test_report_json_is_cut_by_top_and_still_adds_up():
    found = json.loads(run("report", PAIR[0], "-f", "JSON", "--by", "Crates", "--top", "2").stdout)
    assert [row["rows"] for row in found["rows"]] == [[], [], []]
    assert sum(row["bytes"] for row in found["rows"]) == found["flash"] == 41232


def test_csv_has_a_record_for_each_innermost_row():
    rows = list(
        csv.DictReader(io.StringIO(run("diff", *PAIR, "-f", "csv", "--space", "ram").stdout))
    )
    assert list(rows[0]) == ["section", "crate", "symbol", "base", "head", "delta"]
    assert sum(int(row["delta"]) for row in rows) == 224


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_pages_label_both_sides_and_name_the_cause(output_format):
    text = run("diff", elf("c6-base"), elf("c6-float"), "-f", output_format).stdout.replace("`", "")
    assert "base  c6-base.elf" in text
    assert "head  c6-float.elf" in text
    assert "engine::resolve → opcodes::float_code" in text
    assert output_format != "text" or max(map(len, text.splitlines())) <= 100


def test_two_builds_with_one_name_are_labelled_by_their_paths(tmp_path):
    for side, build in zip(("old", "new"), PAIR, strict=True):
        (tmp_path / side).mkdir()
        shutil.copy(build, tmp_path / side / "fw")
    base, head, *_ = run("diff", "old/fw", "new/fw", cwd=tmp_path).stdout.split("\n")
    assert (base.split()[1], head.split()[1]) == ("old/fw", "new/fw")


def test_the_same_input_gives_the_same_bytes(tmp_path):
    outputs = set()
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        run("snapshot", PAIR[1], "-o", tmp_path / "s.json", env=env, check=True)
        text = run("diff", elf("m4-dwarf5"), PAIR[1], "-f", "json", env=env).stdout
        outputs.add((text, (tmp_path / "s.json").read_bytes()))
    assert len(outputs) == 1


def test_an_unknown_chip_leaves_the_image_null_and_asks_on_stderr(tmp_path):
    sections = [
        Sec(".text", 0x4200_0020, b"\1" * 64, "AX"),
        Sec(".data", 0x4080_0000, b"\1" * 8, "WA"),
    ]
    done = run("report", made(tmp_path, sections, machine="RISCV"), "-f", "json")
    assert (done.returncode, json.loads(done.stdout)["image"]) == (0, None)
    assert "--chip" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (("prove", PAIR[0], elf("c6-unused"), "--level", "bytes"), 0, "Zero delta proved"),
        (("prove", *PAIR), 1, "table in opcodes::float_code"),
        (("why", PAIR[1], "opcodes::float_code"), 0, "→ engine::resolve"),
        (("--version",), 0, f"sizer {sizer.__version__}"),
        (("diff", PAIR[0], "gone.elf"), 2, "error: gone.elf does not exist"),
        (("report", PAIR[0], "--by", "crat"), 2, 'Did you mean "crate"?'),
        (("report", PAIR[0], "--page-size", "big"), 2, "is not a size"),
        (("report", PAIR[0], "--top", "-1"), 2, "--top"),
        (("why", PAIR[0], "main", "-f", "html"), 2, "only report, diff and check"),
    ],
)
def test_exit_codes(arguments, code, words):
    done = run(*arguments)
    assert done.returncode == code
    assert words in (done.stderr if code == 2 else done.stdout)
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["snapshot", "report"])
def test_an_input_is_never_overwritten(tmp_path, command):
    copy = shutil.copy(PAIR[0], tmp_path)
    assert run(command, copy, "-o", copy).returncode == 2
    assert sizer.load(copy).flash == 41232


def test_paths_with_spaces_and_accents_in_an_ascii_locale(tmp_path):
    copy = shutil.copy(SMALL[0], tmp_path / "größe é 1.elf")
    done = run("diff", copy, SMALL[1], env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "base  größe é 1.elf" in done.stdout


@pytest.mark.parametrize("output_format", ["text", "markdown", "csv", "json"])
def test_names_stay_text(tmp_path, output_format):
    names = [
        "\x1b[2Jwipe\x9b\u202e",
        "=cmd|'/c calc'!A0",
        "::error::boom",
        "two\n::lines",
        "##[error]x",
    ]
    symbols = [Sym(name, TEXT + 4 * n + 1, 4, ".text") for n, name in enumerate(names)]
    path = made(tmp_path, [Sec(".text", TEXT, b"\1" * 20, "AX")], symbols)
    text = run("report", path, "--by", "symbol", "-f", output_format).stdout
    assert "wipe" in text
    assert all(line.isprintable() for line in text.split("\n"))
    starts = ("::", "=") if output_format == "csv" else "::"
    assert not any(line.lstrip().startswith(starts) for line in text.split("\n"))
    assert "##[" not in text


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    for name, functions in (("base.elf", 5000), ("head.elf", 5003)):
        (folder / name).write_bytes(synthetic_elf(functions))
    return folder / "base.elf", folder / "head.elf"


def test_a_pair_that_is_measured_in_parallel_gives_the_same_result(large):
    assert large[0].stat().st_size > 4 << 20
    assert run_process("diff", *large, "-f", "json").stdout == sizer.to_json(sizer.diff(*large))


@pytest.mark.parametrize("side", [0, 1])
def test_an_error_in_either_parallel_side_is_reported(large, tmp_path, side):
    pair = list(large)
    pair[side] = tmp_path / "cut.elf"
    pair[side].write_bytes(large[side].read_bytes()[:-99])
    done = run_process("diff", *pair)
    assert (done.returncode, done.stderr.count("cut.elf is cut short")) == (2, 1)


@posix
def test_ctrl_c_leaves_no_traceback_and_no_file(tmp_path):
    os.mkfifo(tmp_path / "slow.elf")
    arguments = [*COMMAND, "snapshot", tmp_path / "slow.elf", "-o", tmp_path / "out.json"]
    # Opening the pipe returns once sizer is reading it.
    with (
        subprocess.Popen(arguments, stderr=subprocess.PIPE) as process,
        (tmp_path / "slow.elf").open("wb"),
    ):
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read().strip()) == (130, b"")
    assert [file.name for file in tmp_path.iterdir()] == ["slow.elf"]


@pytest.mark.skipif(
    sys.platform != "linux" or os.cpu_count() < 2, reason="needs Linux and two cores"
)
@pytest.mark.parametrize(
    ("how", "of_worker", "code"), [("SIGINT", 0, 130), ("SIGTERM", 0, 130), ("SIGKILL", 1, 2)]
)
def test_a_signal_in_a_parallel_diff_leaves_no_process(large, how, of_worker, code):
    def worker_is_measuring(pid):
        # Python drops a signal that comes while it forks, so the worker must be well under way.
        return any(child.cpu_times().user > 0.03 for child in psutil.Process(pid).children())

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "diff", *large], **pipes) as process:
        while not worker_is_measuring(process.pid):
            assert process.poll() is None
            time.sleep(0.005)
        target = psutil.Process(process.pid).children()[0] if of_worker else process
        target.send_signal(getattr(signal, how))
        # The pipes close only when the last process that holds them has ended.
        _, errors = process.communicate(timeout=60)
    assert process.returncode == code
    assert b"was killed" in errors if of_worker else not errors.strip()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on address space")
@pytest.mark.parametrize("mebibytes", [40, 80, 150, 180, 210])
def test_short_of_memory_it_ends_with_a_result_or_exit_2(large, mebibytes):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2)

    assert run("diff", *large, preexec_fn=limit, timeout=120).returncode in (0, 2)


@posix
def test_a_closed_pipe_keeps_the_exit_code():
    reader, writer = os.pipe()
    os.close(reader)
    done = run("prove", *SMALL, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, "")


@posix
def test_a_write_that_fails_half_way_keeps_the_old_file(tmp_path):
    import resource

    (tmp_path / "out.json").write_text("old")
    done = run(
        "snapshot", SMALL[0], "-o", tmp_path / "out.json", cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )  # fmt: skip
    assert done.returncode == 2
    assert "out.json cannot be written" in done.stderr
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.json": "old"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_on_stdout_is_an_error():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = run("report", SMALL[0], capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (
        2,
        "error: the result cannot be written: No space left on device\n",
    )


@posix
@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_a_terminal_gets_colour_unless_no_color_is_set(no_color, coloured):
    screen, terminal = os.openpty()
    env = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    run("diff", *SMALL, "--top", "1", capture_output=False, stdout=terminal, env=env)
    shown = os.read(screen, 1 << 16)
    os.close(terminal)
    os.close(screen)
    assert b"c-base.elf" in shown
    assert (b"\x1b[" in shown) == coloured


def test_long_section_names_are_folded_before_a_figure_is_cut(tmp_path):
    names = [f".a_section_with_a_long_name_{n}" for n in range(4)]
    sections = [Sec(name, 0x2000_0000 + 1000 * n, 1000, "WA") for n, name in enumerate(names)]
    stack = Sec(".stack", 0x2000_0000 + 4000, 0x8000 - 4000, "WA")
    path = made(tmp_path, [Sec(".text", TEXT, b"\1" * 8, "AX"), *sections, stack])
    lines = [line.split() for line in run("report", path, "--space", "ram").stdout.splitlines()]
    assert lines[3] == ["ram", "4,000", "B", names[0], "1,000", "others", "3,000"]
    assert lines[4] == ["reserve", ".stack", "28,768"]
