import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sizer.model.text import printable
from sizer.render.document import (
    Column,
    Document,
    Fold,
    Heading,
    Line,
    Name,
    Paragraph,
    Table,
    Toned,
)
from sizer.render.formats.markdown import draw_markdown
from tests.bot.hostile import HOSTILE, assert_inert
from tests.bot.rendered import Rendered


def draw(*blocks):
    return draw_markdown(Document("", blocks))


def everywhere(parts):
    table = Table((Column("a"), Column("b")), (Line((parts, "end")),))
    entries = (Paragraph(("one",), 1), Paragraph(parts, 2), Paragraph(parts, 1))
    return Paragraph(parts), *entries, table, Fold(parts, (Paragraph(parts),))


def check(parts):
    markdown = draw(*everywhere(parts))
    page = assert_inert(markdown)
    assert not page.comments
    text = printable("".join(part if isinstance(part, str) else part.text for part in parts))
    if text.strip():
        (table,) = page.tables
        assert [[cell.strip() for cell in row] for row in table[1:]] == [[text.strip(), "end"]]
        expected = [*text.split(), "one", *text.split() * 2, "a", "b", *text.split(), "end"]
        assert page.text.split() == [*expected, *text.split() * 2]
        assert (page.tags.count("li"), page.tags.count("details")) == (3, 1)


@pytest.mark.parametrize("face", [str, Name, lambda text: Toned(text, "strong")])
def test_hostile_text_reads_as_it_was_given(face):
    for text in HOSTILE:
        check((face(text),))
        check(("x", face(text), "y"))


def test_halves_do_not_join_into_markup():
    for text in HOSTILE:
        for at in range(1, len(text), 2):
            check((text[:at], text[at:]))
            check((Name(text[:at]), Name(text[at:])))


_pieces = st.sampled_from(
    [*"`|\\<>!-#[]()*_~@:/&;$%+=.\"' \n1aé", "www.", "http://", "<!--", "a.b"]
)
_texts = st.lists(_pieces, max_size=8).map("".join)
_parts = st.one_of(_texts, _texts.map(Name), _texts.map(lambda text: Toned(text, "bad")))


@settings(max_examples=600)
@given(st.lists(_parts, min_size=1, max_size=4))
def test_any_parts_stay_text(parts):
    check(tuple(parts))


def test_headings_and_column_titles_stay_text():
    for text in HOSTILE:
        table = Table((Column(text), Column("b")), (Line(("1", "2")),))
        page = assert_inert(draw(Heading(text), table))
        assert [len(row) for row in page.tables[0]] == [2, 2]
        assert page.text.split()[: len(printable(text).split())] == printable(text).split()


def test_every_length_of_backtick_run_in_one_name():
    name = " @all ".join("`" * length for length in range(1, 100))
    assert_inert(draw(Paragraph((Name(name),))))


def test_ordinary_text_is_left_readable():
    parts = (
        Toned("Over budget:", "bad"),
        " flash grew by 2,612 B (6.3%), and max_growth, in sizer.toml, allows feedback. ",
        Name("<T as core::fmt::Debug>::fmt"),
    )
    assert draw(Paragraph(parts)) == (
        "**Over budget:** flash grew by 2,612 B (6.3%), and `max_growth`, in sizer.toml, allows "
        "feedback. `<T as core::fmt::Debug>::fmt`\n"
    )


def test_a_summary_stays_on_the_line_of_its_triangle():
    html = Rendered(draw(Fold((Name("c6"), " +12 B"), (Paragraph(("inside",)),)))).html
    assert re.search(r"<summary><code>c6</code> \+12 B</summary>\s*<p>inside</p>", html)
