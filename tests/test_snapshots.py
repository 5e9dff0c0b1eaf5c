import base64
import json
import zlib

import pytest
from msgspec.structs import replace

import sizer
from sizer.store.file import encode_snapshot
from sizer.store.loading import Input, load
from tests.builds import built, made
from tests.elf_writer import Sec
from tests.paths import elf


@pytest.fixture
def saved(tmp_path):
    def save(build, name="saved.json", **labels):
        build.save(tmp_path / name, **labels)
        return tmp_path / name

    return save


@pytest.mark.parametrize("dwarf", [True, False])
def test_a_snapshot_gives_what_its_elf_gives(saved, dwarf):
    from_file = sizer.load(saved(built("c6-base")), dwarf=dwarf)
    direct, stored = (
        sizer.diff(base, built("c6-float")) for base in (built("c6-base", dwarf), from_file)
    )
    assert (stored.rows, stored.account, stored.image) == (
        direct.rows,
        direct.account,
        direct.image,
    )
    assert (
        sizer.why(from_file, "opcodes").chain == sizer.why(built("c6-base", dwarf), "opcodes").chain
    )
    assert sizer.prove(from_file, built("c6-unused")).ok


def test_it_records_the_toolchain_commit_and_features(saved):
    path = saved(built("m4-base"), commit="release-7", features=["wifi,ota", "log"])
    build = sizer.report(path).build
    assert (build.commit, build.features) == ("release-7", ("log", "ota", "wifi"))
    assert any(tool.startswith("rustc version 1.96.0") for tool in build.toolchain)
    assert json.loads(path.read_text())["flash"] == 7676


def test_the_chip_can_be_named_afterwards(saved, tmp_path):
    sections = [
        Sec(".text", 0x4200_0020, b"\1" * 64, "AX"),
        Sec(".data", 0x4080_0000, b"\1" * 8, "WA"),
    ]
    path = made(tmp_path, sections, machine="RISCV")
    snapshot = saved(sizer.load(path))
    assert sizer.load(snapshot).image is None
    assert sizer.load(snapshot, chip="esp32c6").image == sizer.load(path, chip="esp32c6").image > 72


def test_it_opens_after_a_windows_checkout(saved):
    path = saved(built("m4-base"))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert sizer.load(path).flash == 7676


def packed(tables):
    return base64.b64encode(zlib.compress(tables, 1)).decode()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields | {"version": 99}, "from a newer sizer"),
        (lambda fields: fields | {"tables": fields["tables"][:400]}, "damaged"),
        (lambda fields: fields | {"build": fields["build"] | {"sections": []}}, "damaged"),
        (lambda fields: fields | {"tables": packed(b" " * (257 << 20))}, "more than 256 MiB"),
    ],
)
def test_what_cannot_be_used_is_refused(saved, edit, message):
    path = saved(built("m4-base"))
    path.write_text(json.dumps(edit(json.loads(path.read_text()))))
    with pytest.raises(sizer.SizerError, match=f"saved.json .*{message}"):
        sizer.load(path)


@pytest.mark.parametrize(
    ("column", "damage"),
    [
        ("graph.sources", lambda values: values[::-1]),
        ("graph.inlined", lambda values: values[1:]),
        ("graph.kinds", lambda values: [99, *values[1:]]),
        ("source.calls.function", lambda values: [10**6, *values[1:]]),
        ("source.calls.host", lambda values: [-1, *values[1:]]),
        ("source.calls.size", lambda values: values[1:]),
        ("source.calls.parent", lambda values: [0, *values[1:]]),
        ("source.lines.first", lambda values: values[::-1]),
        ("source.lines.file", lambda values: [10**6, *values[1:]]),
    ],
)
def test_a_snapshot_whose_tables_cannot_be_looked_up_is_refused(tmp_path, column, damage):
    def damaged(record, name, *deeper):
        value = getattr(record, name)
        return replace(record, **{name: damaged(value, *deeper) if deeper else damage(value)})

    path = tmp_path / "damaged.json"
    path.write_bytes(encode_snapshot(damaged(load(Input(elf("m4-base"))), *column.split("."))))
    with pytest.raises(sizer.SizerError, match="damaged or cut-short snapshot"):
        sizer.load(path)


def test_one_without_code_still_compares_but_proves_no_code(saved):
    path = saved(built("m4-base"), code=False)
    assert load(Input(path)).loaded is None
    assert (
        sizer.diff(path, built("m4-leak")).account
        == sizer.diff(built("m4-base"), built("m4-leak")).account
    )
    assert sizer.prove(path, built("m4-unused"), level="symbols").ok
    with pytest.raises(sizer.SizerError, match="without its code"):
        sizer.prove(path, built("m4-unused"), level="code")
