"""An `accept` entry that names the one limit that it raises."""

import pytest

import sizer
from tests.gate.helpers import broken, check_one

LIMITS = "max_growth = 0\nlimits = [{ crate = 'opcodes', max_growth = 0 }]\n"


def check(tmp_path, limit):
    entry = f"accept = [{{ growth = 4000, reason = 'names', over = 7676{limit} }}]"
    return check_one(tmp_path, LIMITS + entry, base="m4-base")


@pytest.mark.parametrize(
    ("limit", "still_broken"),
    [
        ("max_growth", "limits.max_growth"),
        ("opcodes", "max_growth"),
        ("crate opcodes", "max_growth"),
    ],
)
def test_it_raises_only_that_limit(tmp_path, limit, still_broken):
    image = check(tmp_path, f", limit = '{limit}'")
    assert [verdict.rule for verdict in broken(image)] == [still_broken]
    assert not any("also excused" in note for note in image.notes)


def test_without_a_name_it_raises_all_and_says_which(tmp_path):
    image = check(tmp_path, "")
    assert image.ok
    assert any("also excused the growth of opcodes (+2,537 B)" in note for note in image.notes)


def test_a_limit_that_the_budget_lacks_is_refused(tmp_path):
    with pytest.raises(sizer.SizerError, match='no growth limit "opcode"'):
        check(tmp_path, ", limit = 'opcode'")
