"""Reading ELF files of every shape, and refusing what is not one."""

import json
import struct

import pytest

import sizer
from tests.builds import RAM, TEXT, built, made, referrers, sizes, under
from tests.elf_writer import Sec, Sym, write_elf
from tests.paths import FIRMWARE, elf

READELF = json.loads((FIRMWARE / "expected.json").read_text())
CODE = Sec(".text", TEXT, b"\x11" * 64, "AX")


@pytest.mark.parametrize("name", READELF)
def test_flash_is_the_stored_sections_that_readelf_lists(name):
    stored = {s["name"]: s["size"] for s in READELF[name]["sections"] if s["type"] != "NOBITS"}
    found = sizer.report(built(name))
    assert sizes(found.rows) == {name: size for name, size in stored.items() if size}
    assert found.flash == sum(stored.values()) == sum(found.coverage.evidence.values())


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("order", "<>")
def test_any_word_size_and_byte_order_gives_symbols_and_pointers(tmp_path, bits, order):
    pointer = struct.pack(order + {32: "I", 64: "Q"}[bits], TEXT + 24)
    sections = [CODE, Sec(".rodata", TEXT + 64, pointer)]
    symbols = [Sym("a", TEXT, 24, ".text"), Sym("b", TEXT + 24, 40, ".text")]
    symbols.append(Sym("handlers", TEXT + 64, bits // 8, ".rodata", "object"))
    path = made(tmp_path, sections, symbols, machine="MIPS", bits=bits, order=order)
    found = sizer.report(path, by="symbol")
    assert sizes(found.rows) == {"b": 40, "a": 24, "handlers": bits // 8}
    assert "References in MIPS code are not followed" in found.notes[0]
    assert referrers(sizer.why(path, "b")) == ("handlers",)


def test_aliases_count_once_and_gaps_are_rows(tmp_path):
    code = Sec(".text", TEXT, b"\x11" * 30 + b"\0\0" + b"\x11" * 32, "AX")
    symbols = [
        Sym("Default_Handler", TEXT | 1, 30, ".text"),
        Sym("A_Handler", TEXT | 1, 30, ".text", binding="weak"),
        Sym("outer", TEXT + 33, 20, ".text"),
        Sym("inner", TEXT + 37, 4, ".text"),
        Sym("rom_function", TEXT + 56, 8, "ABS"),
        Sym("_etext", TEXT + 52, 0, ".text", "label"),
    ]
    path = made(tmp_path, [code], symbols)
    expected = {"Default_Handler": 30, "outer": 20, "[unattributed]": 12, "[padding]": 2}
    assert sizes(sizer.report(path, by="symbol").rows) == expected
    assert sizer.why(path, "A_Handler").matches == ("Default_Handler",)


def test_assembly_without_a_size_reaches_to_the_next_symbol(tmp_path):
    symbols = [Sym("reset", TEXT, 0, ".text", "label"), Sym("main", TEXT + 41, 24, ".text")]
    rows = sizer.report(made(tmp_path, [CODE], symbols), by="symbol").rows
    assert sizes(rows) == {"reset": 40, "main": 24}


def test_a_symbol_ends_with_its_section(tmp_path):
    rows = sizer.report(
        made(tmp_path, [CODE], [Sym("f", TEXT | 1, 9999, ".text")]), by="symbol"
    ).rows
    assert sizes(rows) == {"f": 64}


def test_two_statics_with_one_name_are_summed():
    (clamp,) = (
        row for row in sizer.report(built("c-base"), by="symbol").rows if row.name == "clamp"
    )
    assert (clamp.bytes, clamp.count) == (8 + 24, 2)


def test_a_stripped_file_gives_sections_and_a_note(tmp_path):
    found = sizer.report(made(tmp_path, [CODE, Sec(".bss", RAM, 100, "WA")]))
    assert (found.flash, found.ram, found.image) == (64, 100, 64)
    assert sizes(under(found.rows, ".text")) == {"[unattributed]": 64}
    assert "stripped" in found.notes[0]


def test_without_section_headers_segments_stand_in(tmp_path):
    data = bytearray(write_elf([CODE, Sec(".bss", RAM, 100, "WA")]))
    data[32:36], data[48:52] = bytes(4), bytes(4)  # e_shoff; e_shnum and e_shstrndx
    (tmp_path / "fw.elf").write_bytes(data)
    found = sizer.report(tmp_path / "fw.elf")
    assert (found.flash, found.ram) == (64, 100)
    assert "no section headers" in found.notes[0]


def test_huge_sections_and_gaps_are_only_numbers(tmp_path):
    sections = [CODE, Sec(".far", TEXT + (2 << 30), b"data"), Sec(".bss", 1 << 40, 4 << 30, "WA")]
    symbols = [Sym("pool", 1 << 40, 3 << 30, ".bss", "object")]
    found = sizer.report(made(tmp_path, sections, symbols, bits=64), by="symbol", space="ram")
    assert sizes(found.rows) == {"pool": 3 << 30, "[unattributed]": 1 << 30}
    assert found.image == (2 << 30) + 4


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\x7fELF\1\1", "is cut short"),
        (elf("c-base").read_bytes()[:-100], "is cut short"),
        (b":020000040800F2\r\n", "Intel HEX"),
        (b"\xe9\x04\x02\x20" + bytes(60), "ESP flash image"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"!<arch>\nfile.o/", "archive"),
        (write_elf([CODE], kind=1), "object file"),
        (write_elf([Sec(".comment", 0, b"x", "")]), "no code or data"),
        (b'{"name": "package"}', "not a sizer snapshot"),
        (b"hello", "not an ELF file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, data, cause):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(sizer.SizerError, match=f"input .*{cause}"):
        sizer.load(tmp_path / "input")


def test_a_missing_file_a_folder_and_a_file_past_the_limit(tmp_path):
    with (tmp_path / "huge.elf").open("wb") as file:
        file.truncate((512 << 20) + 1)
    for name, cause in (("gone.elf", "does not exist"), (".", "folder"), ("huge.elf", "512 MiB")):
        with pytest.raises(sizer.SizerError, match=cause):
            sizer.load(tmp_path / name)


def test_a_ready_made_image_replaces_the_computed_length(tmp_path):
    (tmp_path / "fw.bin").write_bytes(b"\1" * 12345)
    assert sizer.load(elf("m4-base"), bin=tmp_path / "fw.bin").image == 12345
    with pytest.raises(sizer.SizerError, match="is an ELF file, not a flash image"):
        sizer.load(elf("m4-base"), bin=elf("m4-base"))


def test_more_loaded_bytes_than_the_limit_are_refused(tmp_path):
    path = made(tmp_path, [Sec(".assets", TEXT, bytes((64 << 20) + 1))])
    with pytest.raises(sizer.SizerError, match="loads more than 64 MiB"):
        sizer.load(path)
