"""Causes and chains name the inlined function that makes a reference."""

import pytest
from msgspec.structs import replace

import sizer
from sizer.attribution.loading import Input, load
from sizer.attribution.store import encode_snapshot
from sizer.readers.dwarf.sections import MAX_TEXT, text_at
from tests.builds import built
from tests.cli import run
from tests.paths import elf

# engine::run passes a closure that describes each operation to engine::execute.
HOST, CLOSURE, CALLED = "engine::execute", "engine::run::{{closure}}", "engine::op::Op::describe"


@pytest.fixture
def base(tmp_path):
    """m4-base, with another function in place of the one that the closure calls."""
    build = load(Input(elf("m4-base")))
    items = [
        replace(i, name="engine::old", shape=0) if i.name == CALLED else i for i in build.items
    ]
    path = tmp_path / "base.json"
    path.write_bytes(encode_snapshot(replace(build, items=items)))
    return path


@pytest.mark.parametrize(("dwarf", "inlined"), [(True, CLOSURE), (False, None)])
def test_a_cause_has_it_only_if_both_sides_have_dwarf(base, dwarf, inlined):
    cause = sizer.diff(sizer.load(base, dwarf=dwarf), built("m4-base")).causes[0]
    assert (cause.source, cause.target, cause.inlined) == (HOST, CALLED, inlined)


def test_the_text_of_a_cause_has_both_functions(base):
    assert f"{CLOSURE}, inlined into {HOST} → {CALLED}" in run("diff", base, elf("m4-base")).stdout


def test_a_chain_passes_through_it():
    chain = sizer.why(built("m4-base"), "engine::op::Op::cost").chain
    assert (chain[-2].name, chain[-2].inlined, chain[-1].inlined) == (HOST, CLOSURE, None)
    assert f"→ {CLOSURE}" in run("why", elf("m4-base"), "engine::op::Op::cost").stdout


def test_a_link_is_in_its_own_crate_whatever_was_inlined_into_it():
    build = built("c6-base")
    rows = sizer.report(build, by="symbol,crate").rows
    hosts = [
        row for row in rows if row.rows[0].name == "vcell" and row.name.startswith("esp_hal::")
    ]
    assert hosts
    assert {sizer.why(build, row.name).chain[-1].crate for row in hosts} == {"esp_hal"}


def test_a_very_long_name_in_dwarf_is_cut_and_is_no_damage():
    assert text_at(b"x" * 10_000 + b"\0", 0) == "x" * MAX_TEXT
