"""Inlined functions: their sizes, and the references that they make."""

from collections import Counter

import pytest
from msgspec.structs import replace

import sizer
from scripts.oracles.owners import frames_at
from sizer.analysis.selection import inlined_functions, inlined_spans
from sizer.model.names import bare_name
from sizer.readers.dwarf.sections import MAX_TEXT, text_at
from sizer.readers.names import parse_name
from sizer.store.file import encode_snapshot
from sizer.store.loading import Input, load
from tests.builds import built, sizes, under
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


@pytest.mark.parametrize(("dwarf", "source"), [(True, CLOSURE), (False, HOST)])
def test_the_account_names_it_only_if_both_sides_have_dwarf(base, dwarf, source):
    account = sizer.diff(sizer.load(base, dwarf=dwarf), built("m4-base")).account
    (row,) = [row for row in account if row.reason == "pulled-in"]
    assert (row.through[0].source, row.through[0].target) == (source, CALLED)


def test_the_account_names_the_source_function_and_not_its_host(base):
    first, *_ = (row for row in sizer.diff(base, built("m4-base")).account if row.bytes > 0)
    assert (first.through[0].source, first.through[0].target) == (CLOSURE, CALLED)


def test_a_chain_passes_through_it():
    chain = sizer.why(built("m4-base"), "engine::op::Op::cost").chain
    assert (chain[-2].name, chain[-2].steps[-1].name, chain[-1].steps) == (HOST, CLOSURE, ())
    assert "→ closure in engine::run" in run("why", elf("m4-base"), "engine::op::Op::cost").stdout


def test_why_finds_an_inlined_function_and_what_only_it_refers_to():
    found = sizer.why(built("m4-base"), CLOSURE)
    assert (found.matched, found.chain[-1].name) == ("inlined", HOST)
    assert {each.target for each in found.through} == {CLOSURE}
    assert CALLED in sizes(under(found.rows, "engine"))


@pytest.mark.parametrize("name", ["c6-base", "m4-base"])
def test_the_size_of_each_inlined_function_is_the_symbolizers(name, program):
    build = load(Input(elf(name)))
    hosts = [item for item in build.items if item.kind == "code" and "engine::" in item.name]
    addresses = [a for item in hosts for a in range(item.address, item.address + item.size)]
    expected = Counter(
        function
        for stack in frames_at(elf(name), addresses, program("llvm-symbolizer")).values()
        for function in {bare_name(parse_name(symbol).text) for symbol in stack[:-1]}
        if function.startswith(("engine::", "checksum::"))
    )
    found = Counter()
    for name in expected:
        for span in inlined_spans(build, inlined_functions(build, name.__eq__)):
            found[name] += span.size if build.items[span.item] in hosts else 0
    assert len(found) > 4
    assert found == expected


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
