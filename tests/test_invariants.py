"""Spans tile, rows add up, and diffs are symmetric, whatever the symbols and bytes."""

from hypothesis import given, settings
from hypothesis import strategies as st

import sizer
from sizer.model.view import DIMENSIONS
from sizer.store.loading import Input, load
from tests.builds import RAM, RODATA, TEXT, built, made, rust, words
from tests.elf_writer import Sec, Sym

NAMES = [
    *(rust(path, n) for path in ("a::f", "a::m::g", "b::f", "core::fmt::write") for n in (1, 2)),
    *("main", "count.1", "count.2", "OUTLINED_FUNCTION_1", ".Lanon.0.1", ".LJTI0_0", "$d", "$t"),
]
PLACES = {".text": TEXT, ".rodata": RODATA, ".data": RAM, ".bss": RAM + 0x200}

pointers = st.builds(
    lambda at, n: words(at + n), st.sampled_from(list(PLACES.values())), st.integers(0, 64)
)
pieces = st.one_of(
    pointers, st.sampled_from([b"text", b"\0\0\0\0", b"\x01\x48\x70\x47"]), st.binary(max_size=6)
)
contents = st.lists(pieces, min_size=1, max_size=20).map(lambda parts: b"".join(parts) + b"\1")
symbols = st.builds(
    lambda name, section, offset, size, kind: Sym(
        name, PLACES[section] + offset, size, section, kind
    ),
    st.sampled_from(NAMES),
    st.sampled_from(list(PLACES)),
    st.integers(0, 70),
    st.sampled_from([0, 1, 4, 8, 12, 40, 500]),
    st.sampled_from(["func", "object", "label"]),
)
programs = st.tuples(
    contents, contents, contents, st.integers(1, 99), st.lists(symbols, max_size=14)
)
machines = st.sampled_from(["ARM", "RISCV", "XTENSA", "X86_64", "MIPS"])
views = st.fixed_dictionaries(
    {
        "by": st.lists(st.sampled_from(list(DIMENSIONS)), min_size=1, max_size=4, unique=True),
        "space": st.sampled_from(["flash", "ram"]),
        "top": st.sampled_from([None, 1, 3]),
        "filter": st.sampled_from([None, None, "f", "a::*"]),
    }
)
firmware = st.sampled_from(
    ["c6-base", "c6-float", "c6-leak-v0", "m4-variants", "m4-dwarf5", "c-base"]
).map(built)


def write(factory, program, machine):
    text, rodata, data, bss, names = program
    sections = [
        Sec(".text", TEXT, text, "AX"),
        Sec(".rodata", RODATA, rodata),
        Sec(".data", RAM, data, "WA", load=RODATA + 0x200),
        Sec(".bss", RAM + 0x200, bss, "WA"),
    ]
    return made(factory.mktemp("elf"), sections, names, machine=machine)


def total(rows, field):
    for row in rows:
        assert not row.rows or total(row.rows, field) == getattr(row, field)
    return sum(getattr(row, field) for row in rows)


def mirrored(rows):
    return [(row.name, row.head, row.base, -row.delta, mirrored(row.rows)) for row in rows]


def plain(rows):
    return [(row.name, row.base, row.head, row.delta, plain(row.rows)) for row in rows]


def check_pair(base, head, view):
    there, back = sizer.diff(base, head, **view), sizer.diff(head, base, **view)
    assert total(there.rows, "delta") == getattr(there, view["space"]).delta
    assert plain(there.rows) == mirrored(back.rows)
    same = sizer.diff(head, head, **view)
    assert (same.rows, same.account) == ((), ())


@given(programs, machines)
def test_items_tile_each_section_and_spans_each_item(tmp_path_factory, program, machine):
    snapshot = load(Input(write(tmp_path_factory, program, machine)))
    reached = [placed.header.address for placed in snapshot.sections]
    for item in snapshot.items:
        assert item.address == reached[item.section]
        reached[item.section] += item.size
    assert reached == [placed.header.end for placed in snapshot.sections]
    left = [item.size for item in snapshot.items]
    for span in snapshot.spans["plain"]:
        assert span.size > 0
        left[span.item] -= span.size
    assert not any(left)


@given(programs, machines, views)
def test_rows_add_up_at_every_level(tmp_path_factory, program, machine, view):
    found = sizer.report(write(tmp_path_factory, program, machine), **view)
    text, rodata, data, bss, _ = program
    expected = {"flash": len(text + rodata + data), "ram": len(data) + bss}
    assert total(found.rows, "bytes") == expected[view["space"]]


@given(programs, programs, machines, views)
def test_diffs_of_made_up_builds_add_up_and_mirror(tmp_path_factory, one, other, machine, view):
    # Most of a real pair is alike, so let these two share some of their parts.
    other = (one[0], other[1], one[2], other[3], one[4][1:] + other[4][:3])
    check_pair(*(sizer.load(write(tmp_path_factory, p, machine)) for p in (one, other)), view)


@settings(max_examples=20)
@given(firmware, firmware, views)
def test_diffs_of_real_builds_add_up_and_mirror(base, head, view):
    check_pair(base, head, view)
