"""Intel HEX, UF2 and signed files, as `bin`."""

import struct
import subprocess

import pytest

import sizer
from sizer.readers.flash_file import read_flash_file
from tests.builds import TEXT
from tests.elf_writer import Sec
from tests.gate.helpers import check_one
from tests.memory.programs import USUAL, K, constants, linked, script, usual

STORED = b"\x11" * 1000 + b"\x33" * 8


def record(kind, address, data):
    fields = bytes([len(data)]) + address.to_bytes(2) + bytes([kind]) + data
    return ":" + (fields + bytes([-sum(fields) % 256])).hex().upper() + "\n"


def intel_hex(*chunks):
    lines = []
    for start, data in chunks:
        lines.append(record(4, 0, (start >> 16).to_bytes(2)))
        lines += [record(0, start + n & 0xFFFF, data[n : n + 16]) for n in range(0, len(data), 16)]
    return "".join(lines) + record(1, 0, b"")


def uf2(start, data, family=0x1234, flags=0x2000):
    count = -(-len(data) // 256)
    return b"".join(
        struct.pack("<8I", 0x0A324655, 0x9E5D5157, flags, start + 256 * n, 256, n, count, family)
        + data[256 * n : 256 * (n + 1)].ljust(476, b"\0")
        + struct.pack("<I", 0x0AB16F30)
        for n in range(count)
    )


def read(folder, data, name="fw.hex"):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return read_flash_file(folder / name)


HEX = intel_hex((TEXT, STORED))


@pytest.mark.parametrize(
    "text", [HEX, HEX.replace("\n", "\r\n"), "\ufeff" + HEX, HEX.lower(), f"\n{HEX}\n\x1a"], ids=len
)
def test_intel_hex_counts_what_it_stores(tmp_path, text):
    found = read(tmp_path, text)
    assert (found.contents, found.ranges) == (STORED, ((TEXT, TEXT + 1008),))


def test_a_long_file_keeps_its_base_address(tmp_path):
    assert read(tmp_path, intel_hex((TEXT, bytes(40_000)))).ranges == ((TEXT, TEXT + 40_000),)


def test_objcopys_hex_file_leaves_out_the_gap_before_option_bytes(program, tmp_path):
    rules = script(tmp_path, USUAL + "\nOPT : o = 0x1FFF7800, l = 16") + 'bin = "fw.hex"'
    head = linked(tmp_path, [*usual(), constants(".options", 0x1FFF_7800, 16)])
    convert = [program("arm-none-eabi-objcopy"), "-O", "ihex", head, tmp_path / "fw.hex"]
    subprocess.run(convert, check=True)
    assert sizer.load(head, bin=tmp_path / "fw.hex").image == 1024
    assert check_one(tmp_path, rules, head).headroom == 64 * K - 1008


@pytest.mark.parametrize("has_elf", [True, False])
def test_uf2_takes_whole_blocks_from_its_own_address(tmp_path, has_elf):
    (tmp_path / "fw.uf2").write_bytes(uf2(TEXT + 16 * K, STORED))
    head = linked(tmp_path, usual(at=TEXT + 16 * K)) if has_elf else None
    image = check_one(tmp_path, script(tmp_path) + 'bin = "fw.uf2"', head)
    assert (image.error, image.image, image.headroom) == (None, 1024, 47 * K)


def test_uf2_blocks_for_another_family_or_no_flash_do_not_count(tmp_path):
    data = uf2(0x10FF_FF00, b"x", family=9) + uf2(TEXT, STORED) + uf2(0, b"x", flags=0x2001)
    found = read(tmp_path, data, "fw.uf2")
    assert (len(found.contents), len(found.notes)) == (1024, 1)


def test_a_hex_file_of_another_build_is_refused(tmp_path):
    (tmp_path / "fw.hex").write_text(intel_hex((TEXT, bytes(range(252)) * 4)))
    assert "not made from" in check_one(tmp_path, 'bin = "fw.hex"', linked(tmp_path, usual())).error


def test_intel_hex_with_segment_addresses(tmp_path):
    text = record(2, 0, b"\x10\0") + record(0, 4, b"ab") + record(3, 0, bytes(4))
    assert read(tmp_path, text + record(1, 0, b"")).ranges == ((0x1_0004, 0x1_0006),)


@pytest.mark.parametrize("text", [b"\1\2\3\4", b"\1\2" * 500], ids=["short", "long"])
@pytest.mark.parametrize("gap", [0, 4 * K, 200 * K])
def test_a_file_must_hold_every_section_of_the_programs_flash(tmp_path, text, gap):
    table, at = bytes(range(200)) * 2, TEXT + len(text) + gap
    head = linked(tmp_path, [Sec(".text", TEXT, text, "AX"), Sec(".rodata", at, table)])
    (tmp_path / "fw.bin").write_bytes(text)
    assert "all of .rodata" in check_one(tmp_path, 'bin = "fw.bin"', head).error
    assert check_one(tmp_path, 'bin = "fw.bin"\nsections = ".text"', head).error is None
    (tmp_path / "fw.hex").write_text(intel_hex((TEXT, text), (at, table)))
    assert check_one(tmp_path, 'bin = "fw.hex"', head).error is None


def test_the_padding_of_a_signed_slot_is_not_image(tmp_path):
    header = struct.pack("<IIHHI", 0x96F3B83D, 0, 512, 0, len(STORED)).ljust(512, b"\0")
    signed = header + STORED + struct.pack("<HH", 0x6907, 40) + b"h" * 36
    assert read(tmp_path, signed, "fw.bin").contents == signed
    assert read(tmp_path, signed.ljust(8000, b"\xff") + b"m" * 16, "fw.bin").contents == signed


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HEX[:-12], "cut short"),
        (HEX.replace("1111", "1112", 1), "damaged Intel HEX"),
        (HEX.replace("1111", "11zz", 1), "damaged Intel HEX"),
        (intel_hex((0, b"ab"), (1, b"cd")), "twice"),
        (intel_hex(), "is empty"),
        (intel_hex(*((4 * n, b"a") for n in range(1001))), "the limit"),
        (HEX.encode("utf-16"), "UTF-16"),
        ("S00600004844521B\n", "S-records"),
        ("<html>", "does not start as"),
        (uf2(0, STORED)[:-1], "cut short"),
        (uf2(0, STORED)[:-512], "lacks 1 of"),
        (uf2(0, STORED)[:512] + bytes(512), "block 2"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_damaged_file_is_refused_with_its_cause(tmp_path, data, cause):
    with pytest.raises(sizer.SizerError, match=f"fw.hex .*{cause}"):
        read(tmp_path, data)
