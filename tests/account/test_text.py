"""The account as people read it."""

import re

import pytest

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
