"""The docs' examples are run, and their links followed.

In a console block, each `$ sizer` command is run from the root of the repository, and what it
prints must equal the lines below it. A line of three dots stands for any lines.
"""

import doctest
import re
import shlex

import msgspec
import pytest
import typer

from sizer import Advice, Check, Diff, Proof, Report, Stack, Why, __version__
from sizer.budget import parse_budget
from sizer.cli.app import COMMANDS, make_app
from sizer.model.results import CodeDiff
from tests.cli import run
from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CHANGELOG = ROOT / "CHANGELOG.md"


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


def test_the_comment_in_the_guide_is_part_of_a_real_one(tmp_path):
    run("check", "tests/firmware/tight.toml", "--format", "json", "-o", tmp_path / "report.json")
    comment = run("comment", tmp_path / "report.json", "--dry-run").stdout.splitlines()
    quoted = re.findall(r"^> (.+)", (ROOT / "docs/guide.md").read_text("utf-8"), re.MULTILINE)
    assert quoted
    assert [line for line in quoted if line not in comment] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("result", [Report, Diff, Why, Proof, Stack, Advice, Check, CodeDiff])
def test_every_json_field_is_in_the_docs(result):
    records = msgspec.json.schema(result)["$defs"].values()
    fields = {field for record in records for field in record.get("properties", ())}
    text = (ROOT / "docs/formats.md").read_text("utf-8")
    assert fields - set(re.findall(r'[`".](\w+)[`"]', text)) == set()


def test_the_changelog_starts_with_this_version():
    assert re.findall("^## (.*)", CHANGELOG.read_text("utf-8"), re.MULTILINE)[0] == __version__


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in (re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles)


def options_of(command):
    parameters = typer.main.get_command(make_app([command])).commands[command].params
    return {name for each in parameters for name in each.opts if name.startswith("-")}


def whole_text():
    return " ".join(page.read_text("utf-8") for page in PAGES)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_docs(command):
    options = {name for name in options_of(command) if name.startswith("--")}
    assert options - set(re.findall(r"--[\w-]+", whole_text())) == set()


def test_commands_that_cannot_be_run_here_have_only_real_options():
    lines = [line for _, block in blocks("sh") for line in re.findall("^sizer (.*)", block, re.M)]
    assert lines
    for line in lines:
        command, *words = shlex.split(line.partition(" -- ")[0], comments=True)
        assert {word for word in words if word.startswith("-")} <= options_of(command), line
