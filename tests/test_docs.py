"""The docs' examples are run, and their links followed.

In a console block, each `$ sizer` command is run from the root of the repository, and what it
prints must equal the lines below it. A line of three dots stands for any lines.
"""

import doctest
import re
import shlex

import pytest

from sizer.budget import parse_budget
from sizer.cli.app import COMMANDS
from tests.cli import run
from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [(page, block) for page in PAGES for block in pattern.findall(page.read_text("utf-8"))]


EXAMPLES = [
    pytest.param(command, output, id=f"{page.name}: {command[:50]}")
    for page, block in blocks("console")
    for command, output in re.findall(r"^\$ sizer (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE)
]


@pytest.mark.parametrize(("command", "output"), EXAMPLES)
def test_a_command_prints_what_the_docs_show(command, output):
    done = run(*shlex.split(command))
    lines = output.rstrip("\n").split("\n")
    pattern = "".join(r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n" for line in lines)
    printed = done.stdout if done.returncode < 2 else done.stderr
    assert re.fullmatch(pattern, printed), printed


def test_the_python_examples_give_what_the_docs_show(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = "\n".join(block for _, block in blocks("pycon"))
    failed, tried = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, "docs", None, 0)
    )
    assert (failed, tried > 0) == (0, True)


def test_the_budget_files_in_the_docs_are_valid():
    whole = [
        (page, block) for page, block in blocks("toml") if re.search("^(elf|bin) =", block, re.M)
    ]
    assert whole
    assert all(parse_budget(block, page).images for page, block in whole)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_docs(command):
    options = set(
        re.findall(r"^  (?:-\w, )?(--[\w-]+)", run(command, "--help").stdout, re.MULTILINE)
    )
    text = " ".join(page.read_text("utf-8") for page in PAGES)
    assert options - set(re.findall(r"--[\w-]+", text)) <= {"--help"}
