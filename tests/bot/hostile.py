"""Text that a forge or a CI runner would act on, and a check that none of it is left active."""

import re

from tests.bot.rendered import LAYOUT_TAGS, Rendered

HOSTILE = [
    "a|b", "a\\|b", "a\\\\|b", "ends\\", "| x | y |\n|--|--|", "`", "``a`", "` @all `", "```sh",
    "@all", "@org/team", "(@all)", "a|`@all` <img src=x>", "me@example.com", "`me@example.com|",
    "#1", "owner/repo#1", "GH-1", "!12", "%12", "%v1", '%"next release"', "~bug", "$12", "&12",
    "deadbeef", "1234567", "https://example.com", "www.example.com", "[a](//example.com)",
    "![a](b)", "[^1]", "[a]: b", "<https://example.com>", "<img src=x onerror=y>", "</code>@all",
    "</summary></details>", "<!-- sizer key=default run=9.9 -->", "<!--", "-->", "&#64;all",
    "*a*", "**", "_a_", "~~a~~", "$x$", "$$", "$`x`$", "{+ a +}", "[[_TOC_]]", "[ ] task",
    ":tada:", ":+1:", "a:x:", "\n/close", "/merge", " /approve", "\r/close", "\u2028/close",
    "::error::x", "\n::stop-commands::x", "##[error]x", "# a", "> a", ">>>", "- a", "+ a", "1. a",
    "1) a", "---", "===", "+++", ";;;", ": a", "    code", "\ta", "\x1b[31m", "\u202egnp", "\0",
]  # fmt: skip

_ACTIVE = re.compile(
    r"[@#<>&$~*_`|\[\]{}\\/]|[!%][\w-]|:[-+\w]+:|www\.|\b[0-9a-f]{7,}\b|GH-\d", re.ASCII
)


def assert_inert(markdown):
    for line in markdown.splitlines():
        assert not line.lstrip().startswith(("/", "::")), line
    assert "##[" not in markdown
    assert "<!--" not in markdown
    assert markdown.replace("\n", "").isprintable()
    page = Rendered(markdown)
    assert set(page.tags) <= LAYOUT_TAGS
    assert not [text for text in page.prose if _ACTIVE.search(text)]
    return page
