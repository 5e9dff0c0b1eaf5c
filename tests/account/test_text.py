"""The account as people read it."""

import re

import pytest

from tests.account.programs import busy
from tests.cli import run
from tests.paths import elf


def figures(text, heading):
    table = text.split(f"{heading}\n")[1].split("\n\n")[0]
    return [int(n.replace(",", "")) for n in re.findall(r"^ *([-+]?[\d,]+) B", table, re.M)]


@pytest.mark.parametrize("options", [(), ("--top", "1"), ("--top", "0"), ("--no-dwarf",)])
def test_the_figures_add_up_however_they_are_cut(options):
    text = run("diff", elf("m4-base"), elf("m4-float"), *options).stdout
    assert sum(figures(text, "Why flash changed")) == 17_964 - 7_676


@pytest.mark.parametrize("head", ["c6-leak", "c6-variants", "c6-float"])
def test_the_usual_change_fits_one_screen(head):
    lines = run("diff", elf("c6-base"), elf(head)).stdout.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100


def test_equal_builds_are_told_from_those_of_equal_size():
    assert "the builds are equal" in run("diff", elf("m4-base"), elf("m4-unused")).stdout
    edited = run("diff", elf("m4-base"), elf("m4-edited")).stdout
    assert "the builds are equal" not in edited


def test_a_change_in_ram_alone_is_explained(project):
    project.write(
        "main.c",
        """
        -volatile char buffer[100];
        +volatile char buffer[4100];
        int main(void) { return buffer[1]; }
        """,
    )
    folder = project.pair().folder
    text = run("diff", folder / "base.elf", folder / "head.elf").stdout
    assert "Nothing in flash changed size." in text
    assert "Why RAM changed\n+4,000 B  changed  buffer  main.c:1\n" in text


@pytest.mark.parametrize(
    ("line", "operation"),
    [
        ("real = real / 3.3;", "double arithmetic"),
        ("real = real / 3.3f;", "float arithmetic"),
        ("wide = wide / (wide + 7);", "64-bit division"),
        ("wide = mix(wide);", None),
    ],
)
def test_a_row_of_the_compilers_helpers_says_what_the_source_does(project, line, operation):
    project.write(
        "main.c",
        f"""
        volatile float real; volatile unsigned long long wide;
        {busy("mix")}
        int main(void) {{
        +   {line}
        }}
        """,
    )
    row = project.pair().account()[0]
    assert (row.operation, row.at) == (operation, project.line("main.c", line))
    shown = run("diff", project.folder / "base.elf", project.folder / "head.elf").stdout
    assert (f"pulled in  {operation}: " in shown) == bool(operation)
