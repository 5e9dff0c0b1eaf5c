"""`--by field`. The expected sizes follow from the sources, which assert them where they can."""

import pytest

import sizer
from sizer.measure import steps
from sizer.measure.fields import flatten
from sizer.measure.fields.flatten import MAX_PIECES
from sizer.readers.dwarf.types.records import Composite, Member, Scalar
from tests.builds import deltas, sizes, under
from tests.fields.programs import CLANG, GCC, build_c, build_cpp, build_rust
from tests.paths import elf

BY = {"by": "symbol,field", "space": "ram"}
PEER = {"id": 1, "seen": 4, "name": 13, "[padding]": 6}
C_BUILDS = {
    "gcc": (GCC,),
    "gcc, DWARF 2": (GCC, "-gdwarf-2", "-gstrict-dwarf"),
    "gcc, LTO": (GCC, "-flto"),
    "gcc, big-endian": (GCC, "-mbig-endian", "-gdwarf-3"),
    "clang": (CLANG,),
    "clang, DWARF 3": (CLANG, "-gdwarf-3"),
}


def fields(report, name):
    (row,) = (row for row in report.rows if name in row.name.replace(".", "::").split("::"))
    return row.rows


@pytest.fixture(scope="module")
def c_build(program, tmp_path_factory):
    program(GCC[0])
    return build_c(tmp_path_factory.mktemp("c") / "fw.elf", GCC)


@pytest.fixture(scope="module")
def rust(program, tmp_path_factory):
    built = build_rust(tmp_path_factory.mktemp("rust") / "fw.so", program("rustc"))
    return sizer.report(built, **BY)


@pytest.mark.parametrize("name", C_BUILDS)
def test_c_structs_arrays_unions_and_bit_fields(name, program, tmp_path):
    compiler, *options = C_BUILDS[name]
    program(compiler[0])
    report = sizer.report(build_c(tmp_path / "fw.elf", compiler, *options), **BY)
    assert sizes(fields(report, "net")) == {
        "port": 2,
        "peers[].id": 6,
        "peers[].seen": 24,
        "peers[].name": 78,
        "rx": 100,
        "[padding]": 38,
    }
    assert {row.count for row in fields(report, "net") if "[]." in row.name} == {6}
    assert sizes(fields(report, "message")) == {"kind": 1, "large": 64, "[padding]": 3}
    assert fields(report, "message")[0].shares == "small"
    assert sizes(fields(report, "flags")) == {
        "{ready, mode, level}": 2,
        "count": 1,
        "after": 4,
        "[padding]": 1,
    }
    assert sizes(fields(report, "packed")) == {"{low, wide}": 5, "last": 1}
    assert sizes(fields(report, "table")) == {"length": 4, "values": 8}
    assert sizes(fields(report, "declared_first")) == sizes(fields(report, "local")) == PEER
    assert fields(report, "plain") == ()


@pytest.mark.parametrize("compiler", [GCC, CLANG], ids=["gcc", "clang"])
def test_cpp_classes(compiler, program, tmp_path):
    program(compiler[0])
    report = sizer.report(build_cpp(tmp_path / "fw.elf", compiler), **BY)
    assert sizes(fields(report, "uart")) == {
        "name": 10,
        "baud": 2,
        "tx": 64,
        "driver.[vtable pointer]": 4,
        "driver.fifo": 32,
        "hook": 8,
    }
    # Only the running program knows where a virtual base is, so its bytes are no padding.
    assert sizes(fields(report, "diamond")) == {"[vtable pointer]": 4, "own": 4, "[not known]": 4}


def test_rust_wrappers_and_enums(rust):
    assert sizes(fields(rust, "CONFIG")) == {"name": 16, "retries": 1, "key": 16, "[padding]": 7}
    assert sizes(fields(rust, "COUNTS")) == {"borrow": 8, "value.0": 8, "value.1": 24}
    assert sizes(fields(rust, "LINK")) == {"Up.0": 64, "Up.1": 1, "[tag]": 1}
    assert fields(rust, "LINK")[0].shares == "Scanning.found"


def test_a_task_shows_the_locals_that_it_holds_across_an_await(rust):
    sector, rx, header, *others = fields(rust, "POOL")
    assert (sector.name, sector.bytes, sector.count) == ("download().sector", 2 * 4096, 2)
    assert sector.shares == "verify().digest"
    assert (rx.name, rx.bytes, rx.count, rx.shares) == ("rx", 2 * 512, 2, None)
    assert sizes([header, *others])["[task header]"] == 2 * 24
    assert sum(row.bytes for row in others) < 200
    assert sum(sum(sizes(row.rows).values()) or row.bytes for row in rust.rows) == rust.ram


def test_without_the_symbol_above_it_a_field_names_its_variable(c_build):
    rows = sizes(sizer.report(c_build, by="field", space="ram").rows)
    assert (rows["net.peers[].name"], rows["plain"]) == (78, 300)


def test_a_diff_shows_members_that_trade_bytes_also_from_a_snapshot(c_build, tmp_path):
    head = build_c(tmp_path / "head.elf", GCC, "-DNAME_LENGTH=16")
    sizer.load(c_build).save(tmp_path / "base.json")
    assert sizer.report(tmp_path / "base.json", **BY).rows == sizer.report(c_build, **BY).rows
    change = sizer.diff(tmp_path / "base.json", head, **BY)
    assert change.ram.delta == 0
    assert deltas(under(change.rows, "net")) == {"peers[].name": 18, "[padding]": -18}
    assert sizer.diff(c_build, tmp_path / "base.json", **BY).rows == ()


def test_a_side_without_types_makes_no_noise_and_is_named(c_build, tmp_path):
    bare = build_c(tmp_path / "bare.elf", GCC, "-g0")
    change = sizer.diff(bare, c_build, **BY)
    assert change.rows == ()
    assert any("bare.elf: Its variables are not split" in note for note in change.notes)


def test_a_discarded_variable_does_not_describe_what_is_at_address_0(program, tmp_path):
    program(GCC[0])
    (tmp_path / "vectors.s").write_text(
        '.section .vectors,"a"\n.global vectors\n.type vectors,%object\n'
        "vectors: .space 24\n.size vectors,24\n"
    )
    options = (tmp_path / "vectors.s", "-Wl,--section-start=.vectors=0,-u,vectors")
    report = sizer.report(build_c(tmp_path / "fw.elf", GCC, *options), by="symbol,field")
    assert sizes(fields(report, "vectors")) == {"[no type]": 24}


def test_a_plain_diff_reads_no_types(monkeypatch):
    monkeypatch.setattr(steps, "find_fields", None)
    assert sizer.diff(elf("c-base"), elf("c-grown")).flash.delta > 0


def test_a_type_that_doubles_at_each_level_stays_small():
    type_ = Scalar(1)
    for _ in range(30):
        halves = (Member("a", 0, type_.size, type_), Member("b", type_.size, type_.size, type_))
        type_ = Composite(name="pair", size=2 * type_.size, members=halves)
    pieces = flatten.Flattener().pieces(type_)
    assert len(pieces) <= MAX_PIECES
    assert sum(piece.size for piece in pieces) == 1 << 30
