"""Who owns what. The figures are those of the link maps; see firmware/README.md."""

import struct
import zlib

import pytest
import zstandard

import sizer
from sizer.measure.owners.libraries import library_of_archive, library_of_file, vendored_library
from sizer.readers.elf import read_elf
from tests.builds import RODATA, TEXT, built, deltas, made, rust, sizes, thumb, under, words
from tests.elf_writer import Sec, Sym
from tests.paths import elf

TABLE, NAMES = 1200, 1271


@pytest.mark.parametrize("dwarf", [True, False])
@pytest.mark.parametrize(("board", "function"), [("c6", 80), ("m4", 66)])
def test_a_leaked_table_is_its_crates_and_its_cause_is_named(board, function, dwarf):
    base, leak = built(f"{board}-base", dwarf), built(f"{board}-leak", dwarf)
    change = sizer.diff(base, leak, by="crate,kind")
    kinds = deltas(under(change.rows, "opcodes"))
    assert kinds == {"string": NAMES, "table": TABLE, "code": function}
    total = NAMES + TABLE + function
    row = change.account[0]
    assert (row.through[0].target, row.bytes) == ("opcodes::float_code", total)


def test_new_variants_grow_jump_tables():
    rows = sizer.diff(built("c6-base"), built("c6-variants"), by="kind,crate,symbol").rows
    tables = deltas(under(rows, "jump-table", "engine"))
    assert sorted(tables.values()) == [36, 36, 36]
    assert "jump table in engine::machine::Machine::step" in tables


def test_jump_tables_inside_thumb_functions_are_told_from_their_code():
    rows = sizer.report(built("m4-base"), by="kind,symbol").rows
    assert sizes(under(rows, "jump-table"))["engine::machine::Machine::step"] == 14


@pytest.mark.parametrize("board", ["c6", "m4"])
def test_a_leaked_message_is_named_by_its_text(board):
    rows = sizer.diff(built(f"{board}-base"), built(f"{board}-diag"), by="crate,symbol").rows
    name = '"float operand is not finite: check the scale of the inputs …"'
    assert deltas(under(rows, "engine"))[name] == 75


def test_soft_float_is_a_group():
    assert "soft-float" not in sizes(sizer.report(built("m4-base"), by="group").rows)
    rows = sizer.diff(built("m4-base"), built("m4-float"), by="group,crate").rows
    assert list(deltas(under(rows, "soft-float"))) == ["compiler_builtins"]


def test_rust_data_has_its_kinds():
    rows = sizer.report(built("c6-base"), by="kind,crate").rows
    assert sizes(under(rows, "panic-location"))["engine"] % 16 == 0
    assert "engine" in sizes(under(rows, "vtable"))
    assert "engine" in sizes(under(rows, "variable"))


@pytest.mark.parametrize("name", ["c6-base", "m4-base", "m4-leak-v0", "m4-dwarf5"])
def test_inlined_code_is_its_own_crates_only_with_dwarf(name):
    rows = sizer.report(built(name), by="crate,symbol").rows
    assert all(row.inlined for row in under(rows, "checksum"))
    assert "checksum" not in sizes(sizer.report(built(name, dwarf=False), by="crate").rows)
    assert "checksum/src/lib.rs" in sizes(sizer.report(built(name), by="file").rows)


@pytest.mark.parametrize("method", ["zlib", "zstd", "zdebug"])
def test_compressed_dwarf_gives_the_same_owners(tmp_path, method):
    def packed(section, data):
        if method == "zdebug":
            header = b"ZLIB" + len(data).to_bytes(8)
            return Sec(f".z{section.name[1:]}", 0, header + zlib.compress(data), "")
        number, compress = {"zlib": (1, zlib.compress), "zstd": (2, zstandard.compress)}[method]
        return Sec(section.name, 0, words(number, len(data), 1) + compress(data), "C")

    original = read_elf(elf("c-base"))
    stored = [(section, bytes(original.contents(section))) for section in original.sections]
    debug = [packed(*entry) for entry in stored if entry[0].name.startswith(".debug")]
    text = original.section_named(".text")
    code = Sec(".text", text.address, bytes(original.contents(text)), "AX")
    symbols = [
        Sym(s.name, s.address, s.size, ".text") for s in original.symbols if s.name == "sensor_read"
    ]
    rows = sizer.report(made(tmp_path, [code, *debug], symbols), by="crate,symbol").rows
    assert sizes(under(rows, "sensor"))["sensor_read"] == 132


def test_dwarf_that_cannot_be_read_gives_a_note_and_the_plain_result(tmp_path):
    symbols = [Sym(rust("app::main"), TEXT | 1, 8, ".text")]
    sections = [Sec(".text", TEXT, b"\1" * 8, "AX"), Sec(".debug_info", 0, b"\x40\0\0\0\4" * 5, "")]
    found = sizer.report(made(tmp_path, sections, symbols), by="crate")
    assert sizes(found.rows) == {"app": 8}
    assert found.notes == ("fw.elf: Its DWARF is not used, because it is damaged or cut short.",)


def test_dwarf_past_the_limit_is_not_unpacked(tmp_path):
    bomb = Sec(".debug_info", 0, struct.pack("<3I", 1, 3 << 30, 1) + b"x", "C")
    found = sizer.report(made(tmp_path, [Sec(".text", TEXT, b"\1" * 8, "AX"), bomb]))
    assert "more than 512 MiB" in found.notes[-1]


def test_data_that_two_crates_reach_is_shared_and_lists_them(tmp_path):
    data = {"both": b"in both", "own": b"only a", "table": ["both", 7, "own", 6]}
    path = thumb(
        tmp_path, {rust("a::f"): ["table"], rust("b::g"): ["both"]}, data, rodata=RODATA + 4
    )
    rows = sizer.report(path, by="crate,symbol").rows
    ((name, users),) = ((row.name, row.users) for row in under(rows, "[shared]"))
    assert (name, users) == ('"in both"', ("a", "b"))
    assert sizes(under(rows, "a")) == {"table in a::f": 16, "a::f": 12, '"only a"': 6}


def test_outlined_code_and_what_it_uses_belong_to_its_callers(tmp_path):
    functions = {rust("a::f"): ["OUTLINED_FUNCTION_7"], "OUTLINED_FUNCTION_7": ["text"]}
    path = thumb(tmp_path, functions, {"text": b"message"}, rodata=RODATA + 4)
    assert sizes(sizer.report(path, by="crate").rows) == {"a": 12 + 12 + 7}
    assert [link.name for link in sizer.why(path, "message").chain] == ["a::f", '"message"']


def test_identical_functions_merged_across_crates_are_shared(tmp_path):
    symbols = [Sym(rust(name), TEXT | 1, 8, ".text") for name in ("b::g", "a::f")]
    path = made(tmp_path, [Sec(".text", TEXT, b"\1" * 8, "AX")], symbols)
    (row,) = under(sizer.report(path, by="crate,symbol").rows, "[shared]")
    assert (row.name, row.bytes, row.users) == ("a::f", 8, ("a", "b"))


@pytest.mark.parametrize(
    ("other", "owner"), [("hal", "panic_uart"), ("panic_uart", "[unattributed]")]
)
def test_an_unmangled_function_is_its_objects_unless_lto_merged_them_all(tmp_path, other, owner):
    symbols = [
        Sym("panic_uart.5ff0baf1-cgu.0", 0, 0, "ABS", "file", "local"),
        Sym("$t", TEXT, 0, ".text", "label", "local"),
        Sym(f"{other}.6d88c955-cgu.1", 0, 0, "ABS", "file", "local"),
        Sym("rust_begin_unwind", TEXT | 1, 8, ".text"),
    ]
    path = made(tmp_path, [Sec(".text", TEXT, b"\1" * 8, "AX")], symbols)
    assert sizes(sizer.report(path, by="crate").rows) == {owner: 8}


@pytest.mark.parametrize("before", ["compiler_builtins.efe8a9d2-cgu.0", "printf.c"])
def test_a_stripped_library_is_not_taken_for_the_object_that_lld_put_before_it(tmp_path, before):
    symbols = [
        Sym("compiler_builtins.efe8a9d2-cgu.1", 0, 0, "ABS", "file", "local"),
        Sym("memcpy", TEXT | 1, 8, ".text", binding="local"),
        Sym(before, 0, 0, "ABS", "file", "local"),
        Sym("radio_scan", TEXT + 8 | 1, 8000, ".text", binding="local"),
        Sym(rust("app::run"), TEXT + 8008 | 1, 2000, ".text"),
    ]
    tools = Sec(".comment", 0, b"rustc version 1.96.0\0GCC: 8.2.0\0Linker: LLD 22.1.2\0", "")
    path = made(tmp_path, [Sec(".text", TEXT, b"\1" * 10008, "AX"), tools], symbols)
    found = sizer.report(path, by="crate,file")
    assert sizes(found.rows) == {"[unattributed]": 8000, "app": 2000, "compiler_builtins": 8}
    assert before not in sizes(under(found.rows, "[unattributed]"))
    assert found.notes[-1].startswith("80% of flash has no owner")
    assert "-C link-arg=-Map" in found.notes[-1]


@pytest.mark.parametrize(
    ("radio", "app", "is_noted"), [(0, 400, False), (2, 400, False), (400, 0, True)]
)
def test_a_diff_speaks_of_unowned_bytes_only_if_they_changed(tmp_path, radio, app, is_noted):
    def build(name, radio, app):
        symbols = [
            Sym("radio_scan", TEXT | 1, radio, ".text"),
            Sym(rust("app::run"), TEXT + radio | 1, app, ".text"),
        ]
        return made(tmp_path, [Sec(".text", TEXT, b"\1" * (radio + app), "AX")], symbols, name)

    found = sizer.diff(build("base.elf", 8000, 2000), build("head.elf", 8000 + radio, 2000 + app))
    assert any("has no owner" in note for note in found.notes) == is_noted


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/home/me/.cargo/registry/src/index-1949cf8c/log-0.4.22/src/a.rs", "/log-0.4.22/src/a.rs"),
        ("/home/me/" + "a-long-folder" * 5 + "/engine/src/op.rs", "/engine/src/op.rs"),
    ],
)
def test_a_long_path_is_named_by_whole_folders_at_its_end(tmp_path, path, name):
    build = thumb(tmp_path, {rust("a::f"): ["path"]}, {"path": path.encode()}, rodata=RODATA + 4)
    assert sizes(sizer.report(build, by="symbol").rows)[f'"…{name}"'] == len(path)


def test_a_panic_location_names_its_crate_when_its_user_has_no_name(tmp_path):
    file = b"/cargo/esp-hal-1.0.0/src/uart.rs"
    path = thumb(
        tmp_path,
        {"Handler": ["at"]},
        {"file": file, "at": ["file", len(file), 12, 5]},
        rodata=RODATA + 4,
    )
    rows = sizer.report(path, by="crate,kind").rows
    assert sizes(under(rows, "esp_hal")) == {"string": len(file), "panic-location": 16}


def test_eh_frame_entries_go_to_their_functions_even_inside_text(tmp_path):
    cie = words(16, 0) + b"\1zR\0\1\x7c\1\1\x1b\x0c\2\0"
    fdes = words(16, 24, -44 & 0xFFFFFFFF, 8, 0) + words(20, 44, -56 & 0xFFFFFFFF, 8, 0, 0)
    text = Sec(".text", TEXT, b"\x01\x00" * 8 + cie + fdes, "AX")
    symbols = [Sym(rust("a::f"), TEXT, 8, ".text"), Sym(rust("b::g"), TEXT + 8, 8, ".text")]
    rows = sizer.report(made(tmp_path, [text], symbols, machine="RISCV"), by="kind,crate").rows
    assert sizes(under(rows, "unwind")) == {"a": 20, "b": 24, "[shared]": 20}


def test_exidx_entries_go_to_their_functions():
    rows = under(sizer.report(built("cpp-base"), by="section,symbol").rows, ".ARM.exidx")
    assert sizes(rows)["unwind entry of main"] == 8


@pytest.mark.parametrize("evidence", ["dwarf", "map"])
def test_c_growth_has_its_library(evidence, link_map):
    maps = {name: link_map(name) if evidence == "map" else None for name in ("c-base", "c-grown")}
    base, head = (sizer.load(elf(n), map=file, dwarf=not file) for n, file in maps.items())
    change = sizer.diff(base, head, by="crate,symbol")
    expected = {"calibration_table": 192, "sensor_smooth": 28, "sensor_read": 8}
    assert deltas(under(change.rows, "sensor")) == expected
    (row,) = [row for row in change.account if row.name == "sensor_smooth"]
    assert (row.through[0].source, row.bytes) == ("sensor_read", 28)


def test_a_map_gives_the_toolchains_libraries_and_blobs_a_row(link_map):
    found = sizer.report(sizer.load(elf("c-base"), map=link_map("c-base")), by="crate,symbol")
    assert {"app", "sensor", "proto", "libgcc", "libc"} <= set(sizes(found.rows))
    assert found.coverage.unattributed == 0
    assert sizes(sizer.report(built("c-base"), by="symbol").rows)["_binary_banner_txt"] == 164


def test_a_map_does_not_give_all_of_a_fat_lto_build_to_one_crate(link_map):
    base, head = (sizer.load(elf(name), map=link_map(name)) for name in ("m4-base", "m4-leak"))
    assert deltas(sizer.diff(base, head, by="crate").rows)["opcodes"] == NAMES + TABLE + 66


@pytest.mark.parametrize(("build", "other"), [("c-base", "c-grown"), ("c6-leak", "c6-base")])
def test_the_map_of_another_build_is_refused(build, other, link_map):
    with pytest.raises(sizer.SizerError, match=rf"{other}\.map is not the map of .*{build}\.elf"):
        sizer.load(elf(build), map=link_map(other))


@pytest.mark.parametrize(
    ("path", "library"),
    [
        ("C:/esp/esp-idf/components/esp_wifi/src/wifi_init.c", "esp_wifi"),
        ("/p/managed_components/espressif__led-strip/src/rmt.c", "espressif__led_strip"),
        ("/COMPONENT_WPA_SUPPLICANT_DIR/src/crypto/aes-gcm.c", "wpa_supplicant"),
        ("/build/gcc/libgcc/config/arm/lib1funcs.S", "libgcc"),
        ("/build/newlib/newlib/libc/stdio/puts.c", "libc"),
        ("/p/motor/Src/pid.c", "motor"),
        ("main.o", "main"),
    ],
)
def test_the_library_of_a_file(path, library):
    assert library_of_file(path) == library


@pytest.mark.parametrize("project", ["/home/me/fw", "/var/lib/builder/fw", "C:/vendor/fw"])
@pytest.mark.parametrize(
    ("path", "library"),
    [
        ("lib/rtos/common/src/queue.c", "rtos"),
        ("lib/net/common/src/packet.c", "net"),
        ("lib/net/addons/dhcp/dhcp.c", None),
        ("lib/net/deps/codec/src/runtime/emit.c", "codec"),
        ("lib/Kernel/Source/portable/GCC/CM4/port.c", "Kernel"),
        ("lib/common/log.c", None),
        ("src/motor/pid.c", None),
        ("Core/Src/gpio.c", None),
    ],
)
def test_the_parts_of_a_vendored_library_count_with_it(project, path, library):
    assert vendored_library(f"{project}/{path}", f"{project}/app/main.c") == library


def test_the_library_of_an_archive():
    archives = ("/x/libc_nano.a", r"esp-idf\log\liblog.a", "deps/libop_ids-0123456789abcdef.rlib")
    assert [library_of_archive(path) for path in archives] == ["libc", "log", "op_ids"]


@pytest.mark.parametrize("name", ["c6-base", "m4-base"])
def test_start_up_code_has_a_row_and_little_is_left_without_an_owner(name):
    found = sizer.report(built(name), by="crate,symbol")
    assert {"_start", "Reset"} & set(sizes(under(found.rows, "[start-up]")))
    assert found.coverage.unattributed <= found.flash // 100


def test_an_unmangled_function_has_the_crate_of_its_closure(tmp_path):
    closure = rust("hal::irq::on_edge::_$u7b$$u7b$closure$u7d$$u7d$")
    functions = {rust("app::main"): [], "on_edge": [closure], closure: [], "other": []}
    rows = sizer.report(thumb(tmp_path, functions), by="crate,symbol").rows
    assert "on_edge" in sizes(under(rows, "hal"))
    assert list(sizes(under(rows, "[unattributed]"))) == ["other"]


@pytest.mark.parametrize(
    ("reader", "owner"), [("core::fmt::hex", "[shared]"), ("app::hex", "json")]
)
def test_a_named_constant_that_core_reads_was_merged_with_cores_own(tmp_path, reader, owner):
    functions = {rust("json::escape"): [RODATA], rust(reader): [RODATA]}
    code = read_elf(thumb(tmp_path, functions, {"digits": b"0123456789abcdef"}))
    text, rodata = (code.section_named(name) for name in (".text", ".rodata"))
    sections = [
        Sec(".text", TEXT, bytes(code.contents(text)), "AX"),
        Sec(".rodata", RODATA, bytes(code.contents(rodata))),
    ]
    symbols = [Sym(name, TEXT + 12 * n | 1, 12, ".text") for n, name in enumerate(functions)]
    symbols.append(Sym(rust("json::DIGITS"), RODATA, 16, ".rodata", "object"))
    rows = sizer.report(made(tmp_path, sections, symbols), by="symbol,crate").rows
    assert sizes(under(rows, "json::DIGITS")) == {owner: 16}
