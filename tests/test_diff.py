"""Matching across builds, causes, and chains."""

import pytest

import sizer
from tests.builds import RODATA, built, deltas, rust, thumb, under
from tests.paths import elf

MAIN, F, G, H = (rust(name) for name in ("app::main", "a::f", "b::g", "b::h"))


@pytest.fixture
def pair(tmp_path):
    def make(base, head, data=(), head_data=None):
        sides = (("base.elf", base, data), ("head.elf", head, head_data or data))
        return [thumb(tmp_path, code, rows, name, rodata=RODATA + 4) for name, code, rows in sides]

    return make


@pytest.mark.parametrize("board", ["c6", "m4"])
@pytest.mark.parametrize("head", ["unused", "fixed"])
def test_other_hashes_are_no_change(board, head):
    change = sizer.diff(built(f"{board}-base"), built(f"{board}-{head}"))
    assert (change.rows, change.account, change.flash.delta) == ((), (), 0)


def test_moving_and_renumbering_are_no_change(pair):
    base = {MAIN: [F, "OUTLINED_FUNCTION_1"], F: ["table"], "OUTLINED_FUNCTION_1": [7]}
    moved = f"{rust('a::f', 99)}.llvm.4711"
    head = {MAIN: [moved, "OUTLINED_FUNCTION_9"], "OUTLINED_FUNCTION_9": [7], moved: ["table"]}
    data = {"text": b"abcd", "table": ["text", 4]}
    change = sizer.diff(*pair(base, head, data, dict(reversed(data.items()))))
    assert (change.rows, change.account) == ((), ())


def test_a_change_of_owner_is_not_growth(pair):
    base, head = {F: ["text", G], G: [7]}, {F: ["text", G], G: ["text"]}
    assert sizer.diff(*pair(base, head, {"text": b"now used by both"})).rows == ()


def test_a_merged_function_under_another_name_is_no_change(pair):
    assert sizer.diff(*pair({MAIN: [F], F: [7]}, {MAIN: [G], G: [7]})).rows == ()


def test_a_function_with_other_targets_is_not_the_same_one(pair):
    base, head = {MAIN: [F], F: ["old"]}, {MAIN: [G], G: ["new"]}
    change = sizer.diff(*pair(base, head, {"old": b"old!"}, {"new": b"new!"}), by="crate")
    assert deltas(change.rows) == {"a": -16, "b": 16}


def test_instances_with_one_name_do_not_overwrite_each_other(pair):
    instances = [rust("a::f", n) for n in range(3)]
    base = {name: [7] * n for n, name in enumerate(instances[:2])}
    head = {name: [7] * n for n, name in reversed(list(enumerate(instances)))}
    (row,) = sizer.diff(*pair(base, head), by="symbol").rows
    assert (row.name, row.base, row.head, row.count.delta) == ("a::f", 16, 36, 1)


def test_a_change_of_mangling_alone_keeps_crates_apart():
    change = sizer.diff(built("m4-leak"), built("m4-leak-v0"), by="crate")
    assert sum(abs(row.delta) for row in change.rows) < 100


def test_dwarf_on_one_side_is_used_for_neither():
    one_sided = sizer.diff(built("c6-base", dwarf=False), built("c6-variants"))
    neither = sizer.diff(built("c6-base", dwarf=False), built("c6-variants", dwarf=False))
    assert one_sided.rows == neither.rows
    assert "Only head has DWARF, so it is not used for either side." in one_sided.notes


def test_a_map_on_one_side_is_used_for_neither(link_map):
    change = sizer.diff(sizer.load(elf("c-base"), map=link_map("c-base")), built("c-grown"))
    assert change.rows == sizer.diff(built("c-base"), built("c-grown")).rows
    assert "Only base has a map, so it is not used for either side." in change.notes


def test_other_toolchains_are_noted():
    assert "toolchains differ" in sizer.diff(built("c-base"), built("m4-base")).notes[0]


def test_a_filter_leaves_the_rest_in_one_row():
    change = sizer.diff(built("m4-base"), built("m4-leak"), by="crate,symbol", filter="FLOAT_code")
    assert deltas(under(change.rows, "opcodes")) == {
        "table in opcodes::float_code": 1200,
        "opcodes::float_code": 66,
    }
    assert deltas(change.rows)["[filtered out]"] == 2556 - 1266


def pulled_in(change):
    """For each set of new references, the bytes behind it."""
    rows = (row for row in change.account if row.reason == "pulled-in")
    return {tuple(sorted((t.source, t.target) for t in row.through)): row.bytes for row in rows}


def test_a_cause_has_only_the_bytes_that_it_alone_keeps(pair):
    head = {MAIN: [F, G], F: ["own", H], G: [H], H: ["common"]}
    data = {"own": b"twelve bytes", "common": b"reached by both"}
    change = sizer.diff(*pair({MAIN: [1, 2]}, head, (), data))
    assert pulled_in(change)[("app::main", "a::f"),] == 32
    assert pulled_in(change)[("app::main", "b::g"),] == 12


def test_two_references_to_one_function_keep_it_only_together(pair):
    change = sizer.diff(*pair({MAIN: [F, 1], F: [2]}, {MAIN: [F, G], F: [G], G: [3]}))
    assert pulled_in(change) == {(("a::f", "b::g"), ("app::main", "b::g")): 12}


def test_why_gives_the_shortest_chain_from_the_entry():
    found = sizer.why(built("m4-leak"), "float_code")
    names = [link.name for link in found.chain]
    assert (found.root, names[0]) == ("entry point", "Reset")
    assert names[-3:] == ["engine::serve", "engine::resolve", "opcodes::float_code"]
    assert (found.flash, found.retained) == (66, 66 + 1200 + 1271)


def test_why_finds_handlers_through_the_vector_table():
    found = sizer.why(built("c-base"), "Default_Handler")
    assert (found.root, len(found.chain)) == ("vector table", 2)


@pytest.mark.parametrize(
    ("name", "matched"),
    [
        ("opcodes", "crate"),
        ("soft-float", "group"),
        ("opcodes::float_*", "symbol"),
        ("narrow_to", "symbol"),
    ],
)
def test_why_takes_crates_groups_patterns_and_text(name, matched):
    found = sizer.why(built("m4-float"), name)
    assert (found.matched, found.root) == (matched, "entry point")
    assert found.retained == sum(row.bytes for row in found.rows) >= found.flash > 0


def test_why_counts_inlined_code_but_not_the_function_around_it():
    found = sizer.why(built("m4-base"), "checksum")
    assert found.retained == found.flash
    assert "inlined" in found.notes[0]


def test_why_says_when_no_chain_is_found(tmp_path):
    found = sizer.why(thumb(tmp_path, {MAIN: [], F: [G], G: [H], H: [G]}), "b::h")
    assert found.root is None
    assert [link.name for link in found.chain] == ["a::f", "b::g", "b::h"]


def test_why_suggests_a_spelling():
    with pytest.raises(sizer.SizerError, match='Did you mean "opcodes'):
        sizer.why(built("m4-leak"), "opcdoes")


def test_a_very_deep_chain_does_not_overflow_the_stack(pair):
    nodes = {f"n{n}": [f"n{n + 1}" if n < 19_999 else 0, "text", 4] for n in range(20_000)}
    base, head = pair({MAIN: [1]}, {MAIN: ["n0"]}, (), {"text": b"last"} | nodes)
    head = sizer.load(head)
    assert sizer.diff(base, head).account[0].bytes == 20_000 * 12 + 4
    assert sizer.why(head, "app").retained == head.flash
