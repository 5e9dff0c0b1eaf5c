import json
import re
import sys

import pytest

import sizer
from sizer.api.diff import answer_code
from tests.builds import built
from tests.cli import run
from tests.paths import ROOT, elf
from tests.relinked.programs import Program
from tests.relinked.programs import run as output_of


def function(base, head, name):
    return answer_code(base, head, name, None).data.functions[0]


def test_a_new_call_is_shown_by_name_with_its_line():
    shown = function(built("c6-base"), built("c6-leak"), "resolve")
    assert (shown.name, shown.bytes.delta) == ("engine::resolve", 48)
    (call,) = {
        (line.change, line.head.at.rpartition("/")[2])
        for line in shown.lines
        if line.head and line.head.target == "opcodes::float_code"
    }
    assert call == ("added", "lib.rs:44")


@pytest.mark.parametrize(
    ("build", "name", "objdump"),
    [
        ("c-base", "main", "arm-none-eabi-objdump"),
        ("xtensa-base", "start", "xtensa-lx106-elf-objdump"),
    ],
)
def test_callees_are_those_that_objdump_names(program, build, name, objdump):
    listing = output_of(program(objdump), f"--disassemble={name}", elf(build))
    shown = function(built(build), built(build), name)
    assert not shown.differs
    calls = [each.head.target for each in shown.lines if re.match(r"bl |call0 ", each.head.text)]
    expected = re.findall(r"\t(?:bl|call0)\t\w+ <(\w+)>", listing)
    assert calls
    assert set(expected) <= set(calls)


def test_only_the_edit_is_marked_in_a_relinked_function(program, tmp_path):
    program("riscv64-unknown-elf-gcc")
    source = """
        int level, limit = 9;
        __attribute__((noipa)) void trip(void) { level = 0; }
        int main(void) { for (;;) if (level TEST limit) trip(); else __asm__("" ::: "memory"); }
    """
    base, head = (
        Program(tmp_path / name, "riscv", {"main.c": source.replace("TEST", test)})
        for name, test in (("base", "=="), ("head", "!="))
    )
    shown = function(base.link(0, "-Wl,--no-relax"), head.link(1), "main")
    (line,) = (line for line in shown.lines if line.change != "same")
    assert {line.base.text.split()[0], line.head.text.split()[0]} == {"beq", "bne"}


def test_a_function_that_only_one_build_has():
    shown = function(built("m4-base"), built("m4-leak"), "opcodes::float_code")
    assert {line.change for line in shown.lines} == {"added"}
    assert shown.bytes.base == 0


def test_the_command_gives_json():
    done = run("diff", elf("m4-base"), elf("m4-leak"), "--code", "resolve", "--format", "json")
    assert json.loads(done.stdout)["functions"][0]["name"] == "engine::resolve"


@pytest.mark.parametrize(
    ("base", "name", "message"),
    [
        (elf("c-base"), "mian", "main"),
        (elf("c-base"), "poll_interval", "is data"),
        (ROOT / "tests/stored/snapshot-1.json", "main", "without its code"),
    ],
)
def test_what_cannot_be_shown_says_why(base, name, message):
    with pytest.raises(sizer.SizerError, match=message):
        answer_code(base, built("c-base"), name, None)


def test_without_the_disassembler_it_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypcode", None)
    with pytest.raises(sizer.SizerError, match="pip install pypcode"):
        answer_code(built("c-base"), built("c-grown"), "main", None)
    assert not sizer.prove(built("c-base"), built("c-grown"), level="code").ok
