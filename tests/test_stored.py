"""Files that a release wrote or read keep opening whole. Never rewrite those in stored/."""

import json

import msgspec
import pytest

import sizer
from sizer.render.comment import draw_comment
from sizer.workflows.reports import read_review
from tests.builds import deltas, under
from tests.paths import ROOT, elf

STORED = ROOT / "tests" / "stored"


def test_a_snapshot_of_format_1_still_opens_whole():
    change = sizer.diff(STORED / "snapshot-1.json", elf("m4-leak"), by="crate,kind")
    assert (change.flash.base, change.base.features) == (7676, ("none",))
    assert deltas(under(change.rows, "opcodes")) == {"string": 1271, "table": 1200, "code": 66}
    assert sizer.prove(STORED / "snapshot-1.json", elf("m4-unused"), level="bytes").ok


def test_a_budget_file_of_the_first_release_gives_the_same_verdicts():
    (image,) = sizer.check(STORED / "budget-1.toml").images
    assert (image.error, image.headroom) == (None, 256 * 1024 - 10232)
    broken = {rule.rule: rule.warn for rule in image.rules if not rule.ok}
    assert broken == {"max_growth": False, "forbid": False, "zero_delta": True}


def test_a_snapshot_of_format_2_still_opens_whole():
    stored = STORED / "snapshot-2.json"
    first = sizer.diff(stored, elf("m4-leak")).account[0]
    assert (first.bytes, first.at) == (1271 + 1200 + 66, "engine/src/lib.rs:44")
    assert sizer.diff(stored, elf("m4-base")).rows == ()
    assert sizer.prove(stored, elf("m4-unused"), level="code").ok
    assert sizer.stack(stored).frames == sizer.stack(elf("m4-base")).frames


def test_a_snapshot_without_code_still_opens_whole():
    stored = STORED / "snapshot-2-without-code.json"
    assert sizer.diff(stored, elf("m4-base")).rows == ()
    assert sizer.prove(stored, elf("m4-unused"), level="bytes").ok
    assert not sizer.prove(stored, elf("m4-edited"), level="bytes").ok
    assert sizer.stack(stored).holes == sizer.stack(elf("m4-base")).holes


def test_a_snapshot_of_format_3_still_opens_whole():
    stored = STORED / "snapshot-3.json"
    assert sizer.diff(stored, elf("m4-base")).rows == ()
    assert sizer.diff(stored, elf("m4-leak")).account[0].bytes == 1271 + 1200 + 66
    assert sizer.prove(stored, elf("m4-unused")).ok


def test_a_budget_file_with_the_stack_and_reach_keys_gives_the_same_verdicts():
    (image,) = sizer.check(STORED / "budget-2.toml").images
    assert image.error is None
    assert {(rule.rule, rule.warn) for rule in image.rules if not rule.ok} == {
        ("max_growth", False),
        ("forbid", False),
        ("max_stack", False),
        ("never_reach", False),
        ("zero_delta", True),
    }


@pytest.mark.parametrize("name", ["check-1.json", "check-2.json"])
def test_a_report_of_schema_1_loses_no_field_and_gives_a_comment(name):
    def holds(new, old):
        if isinstance(old, dict):
            # The account holds what causes did; the comment below shows that.
            return all(holds(new[key], value) for key, value in old.items() if key != "causes")
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    path = STORED / name
    opened = msgspec.json.decode(path.read_bytes(), type=sizer.Check)
    assert holds(json.loads(sizer.to_json(opened)), json.loads(path.read_bytes()))
    cause = "Cause: +2,537 B pulled in through `engine::resolve` → `opcodes::float_code`"
    assert cause in draw_comment(read_review([path]))
