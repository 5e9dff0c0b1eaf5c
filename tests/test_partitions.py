import hashlib
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.model.errors import SizerError
from sizer.readers.partitions import app_partition, read_partitions
from sizer.readers.partitions.rules import EITHER, ESP_IDF, ESPFLASH, Partition

CLEAN = """\
# Name,Type,SubType,Offset,Size,Flags
nvs,data,nvs,,20K,
otadata,data,ota,,0x2000,
loader,app,factory,,256K,
main,0,0x10,,1M,encrypted
rest,data,,,-2M,encrypted:readonly
"""
# As ESP-IDF's gen_esp32part.py places them.
PARTITIONS = (
    Partition("nvs", 1, 2, 0x9000, 0x5000),
    Partition("otadata", 1, 0, 0xE000, 0x2000),
    Partition("loader", 0, 0, 0x10000, 0x40000),
    Partition("main", 0, 0x10, 0x50000, 0x100000, ("encrypted",)),
    Partition("rest", 1, 6, 0x150000, 0xB0000, ("encrypted", "readonly")),
)


def binary(partitions=PARTITIONS, checksum=True):
    data = b"".join(
        struct.pack("<HBBII", 0x50AA, p.type, p.subtype, p.offset, p.size)
        + p.name.encode().ljust(16, b"\0")
        + struct.pack("<I", ("encrypted" in p.flags) + 2 * ("readonly" in p.flags))
        for p in partitions
    )
    if checksum:
        data += b"\xeb\xeb" + b"\xff" * 14 + hashlib.md5(data).digest()
    return data.ljust(0xC00, b"\xff")


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, table_offset=None, dialects=(ESP_IDF,)):
        path = tmp_path / "partitions.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_partitions(path, table_offset, dialects)

    return write_and_read


SAME_TABLE = {
    "clean": CLEAN,
    "binary": binary(),
    "binary without MD5": binary(checksum=False),
    "CRLF and BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "padded with tabs": CLEAN.replace(",", " ,\t\t"),
    "quotes": each_line(lambda line: '"' + line.replace(",", '", "') + '"'),
    "trailing commas": each_line(lambda line: line + ",,,"),
    "no flags column": CLEAN.replace(",\n", "\n"),
    "empty rows": each_line(lambda line: line + "\n,,,,,\n  "),
    "plain header": CLEAN.removeprefix("# "),
    "title": "Flash layout, rev B,,,,\n\n" + CLEAN.removeprefix("# "),
    "quote in a comment": '# for the 7" panel,"wide\n' + CLEAN,
    "upper case": each_line(lambda line: line[: line.index(",")] + line[line.index(",") :].upper()),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_every_form_gives_the_same_table(read, form):
    assert read(SAME_TABLE[form]).partitions == PARTITIONS


def test_table_offset_moves_blank_offsets(read):
    offsets = [p.offset for p in read(CLEAN, 0xD000).partitions]
    assert offsets == [0xE000, 0x13000, 0x20000, 0x60000, 0x160000]


def test_binary_table_needs_no_offset(read):
    low = (Partition("nvs", 1, 2, 0x7000, 0x6000),)
    assert read(binary(low)).partitions == low
    with pytest.raises(SizerError, match="table_offset"):
        read(binary(low), 0x8000)


@pytest.mark.parametrize("offset", [0, 0x8001, -0x1000])
def test_impossible_table_offset(read, offset):
    with pytest.raises(SizerError, match="4 KiB sector"):
        read(CLEAN, offset)


BOOT_ROWS = "boot,bootloader,primary,N/A,N/A\ntable,partition_table,primary,N/A,N/A\n"


def test_bootloader_and_table_rows_do_not_move_the_others(read):
    rows = read(BOOT_ROWS + CLEAN + "spare,bootloader,recovery,N/A,N/A").partitions
    assert rows[1] == Partition("table", 3, 0, 0x8000, 0x1000)
    assert rows[2:-1] == PARTITIONS


def test_a_bootloader_of_unknown_size_is_no_overlap(read):
    # It takes 0x7000 on a chip whose bootloader starts at 0x1000.
    table = read("new,bootloader,ota,,N/A\nfactory,app,factory,0x10000,1M")
    assert app_partition(table).size == 1 << 20


def test_environment_variables(read, monkeypatch):
    monkeypatch.setenv("APP_SIZE", "2M")
    assert app_partition(read("a,app,factory,,${APP_SIZE}")).size == 2 << 20
    monkeypatch.setenv("APP_SIZE", "private")
    with pytest.raises(SizerError) as caught:
        read("a,app,factory,,$APP_SIZE")
    assert "private" not in str(caught.value)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("b,app,ota_0,0x100000,1M", 'overlaps "a", which ends at 0x110000'),
        ("b,data,fat,0x9000,4K", "order of their offsets"),
        ("b,app,ota_0,0x118000,1M", "not aligned to 0x10000"),
        ("b,data,fat,0x110800,1M", "not aligned to 0x1000"),
        ("b,app,ota_0,,1000000", "multiple of 4K"),
        ("a,app,ota_0,,1M", "name of an earlier partition"),
        ("b,app,,,1M", "needs a subtype"),
        ("b,app,ota_0,,", "has no size"),
        ("b,app,ota_0,,1.5M", '"1.5M" is not valid in the size column'),
        ("b,app,ota_0,,1,048,576", '"048" is not valid in the flags column'),
        ("b,app,ota_0,-4K,1M", "offset column"),
        ("b,app,ota0,,1M", "Write ota_0 or"),
        ("b,0x100,0,,1M", "type column"),
        ("b,data,fat,,-1M", "starts at 0x110000"),
        ("b,data,fat,,4096M", "beyond 4 GiB"),
        ("b,data,ota,,4K", "Make its size 0x2000"),
        ("b,data,coredump,,64K,readonly", "must be writable"),
        ("b,data,fat,,$SIZER_UNSET", "environment variable"),
        ("b app ota_0 0x110000 1M", "has no type"),
        ("Name,Type,SubType,Size,Offset", "use this order"),
    ],
)
def test_invalid_row(read, row, reason):
    with pytest.raises(SizerError, match=r"partitions\.csv, line 3: ") as caught:
        read(f"# comment\na,app,factory,,1M\n{row}\n")
    assert reason in str(caught.value)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("# nothing\n", "lists no partitions"),
        (b"\xff" * 0xC00, "lists no partitions"),
        ("a,data,nvs,0x8000,16K", "line 1: .* reach to 0x9000"),
        ("a,data,ota,,8K\nb,data,ota,,8K", "line 2: .* second data partition"),
        ("a,bootloader,ota,,N/A\nb,data,fat,,-1M", "line 2: .* size of the bootloader"),
        ("".join(f"p{i},data,fat,,4K\n" for i in range(96)), "line 96: .* at most 95"),
        (BOOT_ROWS + "b,bootloader,primary,,", "line 3: .* second primary"),
        ("a\0,\0", "zero bytes"),
        ("x" * 5000, "not a partition table"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"\xe9\x03\x02", "is firmware"),
        (binary().replace(b"loader", b"Loader"), "row 6: the MD5 checksum"),
        (binary()[:100], "cut short"),
        (binary()[:32] + bytes(32), "row 2: starts with 00 00"),
        (binary([PARTITIONS[2], Partition("b", 1, 2, 0x20000, 0x3000)]), "row 2: .* overlaps"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_invalid_table(read, content, reason):
    with pytest.raises(SizerError, match=reason):
        read(content)


APP = "a,app,factory,0x10000,1M\n"
# Whether gen_esp32part.py and `espflash partition-table` take each table.
TAKEN_BY = {
    "an app of 1750K": ("a,app,factory,0x10000,1750K", False, True),
    "rows out of order": (APP + "n,data,nvs,0x9000,0x6000", False, True),
    "an unaligned custom row": ("k,0x40,0,0x9100,0x100\n" + APP, False, True),
    "a leading zero": ("a,app,factory,,0512K", False, True),
    "readonly OTA data": ("o,data,ota,,8K,readonly\n" + APP, False, True),
    "a component's subtype": (APP + "c,data,calibration,,64K", True, False),
    "a blank subtype": (APP + "c,data,,,64K", True, False),
    "a data subtype by number": (APP + "c,data,0x99,,64K", True, False),
    "a size up to an address": ("a,app,factory,,-2M", True, False),
    "a unit on a hex number": ("a,app,factory,,0x400K", True, False),
    "a blank offset after an odd size": ("k,0x40,0,,0x100\nn,data,nvs,,16K\n" + APP, True, False),
    "two factory apps": (APP + "b,app,factory,,1M", True, False),
    "20M of data": (APP + "m,data,fat,,20M", True, True),
    "a misspelt app subtype": ("a,app,factroy,,1M", False, False),
    "an overlap, out of order": (APP + "n,data,nvs,0x9000,0x8000", False, False),
}


@pytest.mark.parametrize("form", TAKEN_BY)
def test_each_program_takes_what_the_real_one_does(read, form):
    table, by_idf, by_espflash = TAKEN_BY[form]
    expected = {(ESP_IDF,): by_idf, (ESPFLASH,): by_espflash, EITHER: by_idf or by_espflash}
    for dialects, is_taken in expected.items():
        if is_taken:
            assert read(table, dialects=dialects).partitions
        else:
            with pytest.raises(SizerError, match="line"):
                read(table, dialects=dialects)


def test_no_app_has_more_than_16_mib(read):
    assert app_partition(read("a,app,factory,,16M", dialects=EITHER)).size == 16 << 20
    with pytest.raises(SizerError, match="16 MiB at most"):
        read("a,app,factory,,20M", dialects=EITHER)


def test_different_slots_need_a_choice(read):
    table = read(CLEAN)
    with pytest.raises(SizerError) as caught:
        app_partition(table, None, where="under [image.c6] in sizer.toml")
    assert caught.value.message.endswith(
        "partitions.csv has app partitions of different sizes: loader (256 KiB), main (1 MiB)"
    )
    assert caught.value.fix == 'Set partition = "main" under [image.c6] in sizer.toml.'


@pytest.mark.parametrize("name", ["main", "MAIN", "ota_0"])
def test_choice_by_name_or_subtype(read, name):
    assert app_partition(read(CLEAN), name) == PARTITIONS[3]


def test_a_name_outranks_a_subtype(read):
    assert app_partition(read("a,app,ota_0,,1M\nota_0,app,ota_1,,2M"), "ota_0").size == 2 << 20


def test_wrong_choice(read):
    with pytest.raises(SizerError, match='Set partition = "loader"'):
        app_partition(read(CLEAN), "laoder")
    with pytest.raises(SizerError, match='"nvs" is not an app partition'):
        app_partition(read(CLEAN), "nvs")


def test_tee_slots_are_not_app_slots(read):
    tee = "tee,app,tee_0,,192K\ntee_b,app,0x31,,192K\n"
    assert app_partition(read(tee + "a,app,ota_0,,1M\nb,app,ota_1,,1M")).size == 1 << 20
    assert app_partition(read(tee), "tee").size == 192 << 10
    with pytest.raises(SizerError, match="has no app partition"):
        app_partition(read(tee))


@given(st.sampled_from([CLEAN.encode(), binary()]), st.integers(0, 200), st.binary(max_size=4))
def test_damage_gives_a_table_or_a_message(tmp_path_factory, data, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(data[:at] + junk + data[at + len(junk) :])
    try:
        assert read_partitions(path).partitions
    except SizerError as error:
        assert str(path) in error.message
