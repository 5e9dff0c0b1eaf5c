"""Each browser is started once, and each page is made once."""

import pytest

from tests.cli import exit_code
from tests.page.browsers import PROGRAMS, start
from tests.paths import FIRMWARE, elf

BUDGET = f"""
[defaults]
max_growth = 1000

[image.fits]
elf = '{elf("c-grown")}'
base = '{elf("c-base")}'
capacity = "64 KiB"

[image.c6]
elf = '{elf("c6-leak")}'
base = '{elf("c6-base")}'
chip = "esp32c6"
partitions = '{FIRMWARE / "partitions.csv"}'

[image.m4]
elf = '{elf("m4-leak")}'
base = '{elf("m4-base")}'
memory = '{FIRMWARE / "rust" / "board_m4" / "memory.x"}'
"""


@pytest.fixture(scope="session", params=PROGRAMS)
def browser(request, program):
    browsers, driver = PROGRAMS[request.param]
    page = start(request.param, program(*browsers), program(driver))
    yield page
    page.driver.quit()


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """written("diff", base, head) is the address of the page that this command writes."""
    folder, known = tmp_path_factory.mktemp("pages"), {}

    def write(*arguments):
        if arguments not in known:
            known[arguments] = path = folder / f"päge {len(known)}.html"
            assert exit_code(*arguments, "--format", "html", "-o", path) in (0, 1, 2)
            assert path.exists()
        return known[arguments].as_uri()

    return write


@pytest.fixture(scope="session")
def budget(tmp_path_factory):
    path = tmp_path_factory.mktemp("budget") / "sizer.toml"
    path.write_text(BUDGET)
    return path


@pytest.fixture
def show(browser, written):
    """Open a command's page. An error, a request or a breach of its policy fails the test."""

    def open_page(*arguments, at="", **settings):
        assert browser.problems() == []
        return browser.open(written(*arguments) + at, **settings)

    yield open_page
    problems = browser.problems()
    browser.run("window.problems = []")
    assert problems == []
