"""`forbid` passes only where it could have seen the name."""

import subprocess
import sys

import pytest
from msgspec.structs import replace

import sizer
from sizer.analysis.selection import spellings_of
from sizer.model.groups import group_of_name
from sizer.model.names import without_return_type
from sizer.store.loading import Input, load, save
from tests.cargo_projects import lay_out
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import broken, check_one
from tests.paths import elf

BARE = ["-nostdlib", "-ereset"]
BOTH = "rustc version 1.90.0\0GCC: (GNU) 13.2.0"


@pytest.mark.parametrize("debug", [[], ["-g"]])
def test_a_library_without_dwarf_needs_the_map(tmp_path, gcc, program, debug):
    gcc({"shake.c": "int shake(int key) { return key * key + 3; }"}, "-c")
    subprocess.run([program("arm-none-eabi-ar"), "rcs", "libtls.a", "shake.o"], cwd=tmp_path)
    main = "int shake(int); volatile int port; void reset(void) { for (;;) port = shake(port); }"
    (tmp_path / "out").mkdir()
    linked = gcc({"fw.c": main}, *BARE, *debug, "-L.", "-ltls", "-Wl,-Map=out/link.txt")
    (tmp_path / "libtls.a").unlink()
    assert (
        "cannot tell whether a library tls" in check_one(tmp_path, "forbid = 'tls'", linked).error
    )
    assert check_one(tmp_path, "forbid = ['symbol:tls', 'printf', 'heap']", linked).ok
    mapped = check_one(tmp_path, "map = 'out/link.txt'\nforbid = ['tls', 'zlib']", linked)
    assert [verdict.subject for verdict in broken(mapped)] == ["tls"]


UNLOCK = """
volatile int port;
static __attribute__((noipa)) void unlock(void) { for (int n = 0; n < port; n++) port = n * 77; }
void step(void) { unlock(); port = 0; }
"""
RESET = "void step(void); static int turns; void reset(void) { for (;; turns++) step(); }"


def test_discarded_local_symbols_are_exit_2(tmp_path, gcc):
    linked = gcc({"step.c": UNLOCK, "fw.c": RESET}, *BARE, "-Wl,-x")
    assert "no local symbols" in check_one(tmp_path, "forbid = 'symbol:unlock'", linked).error


def test_one_object_without_its_local_symbols_is_exit_2(tmp_path, gcc, program):
    gcc({"step.c": UNLOCK}, "-c")
    subprocess.run([program("arm-none-eabi-strip"), "-x", "step.o"], cwd=tmp_path, check=True)
    linked = gcc({"fw.c": RESET}, *BARE, "step.o")
    assert "has no symbol" in check_one(tmp_path, "forbid = 'symbol:unlock'", linked).error


@pytest.mark.parametrize("pattern", ["debug::dump", "debug::*", "debug", "_ZN5debug4dumpIiEEiT_"])
def test_a_template_is_found_behind_its_return_type(tmp_path, gcc, pattern):
    source = """
        volatile int port;
        namespace debug { template <class T> __attribute__((noipa)) int dump(T v) { return v; } }
        extern "C" void reset() { for (;;) port = debug::dump<int>(port); }
    """
    linked = gcc({"fw.cpp": source}, *BARE, "-fno-exceptions")
    (verdict,) = broken(check_one(tmp_path, f"forbid = '{pattern}'", linked))
    assert not verdict.warn


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("std::pair<int, char> const& ui::pick<int>(int)", "ui::pick"),
        ("void (*ui::handler<3>(int))(char)", "ui::handler"),
        ("ui::(anonymous namespace)::draw(int)", "ui::draw"),
        ("ui::title[abi:cxx11]()", "ui::title"),
        ("bool ui::operator==<int>(int, int)", "ui::operator=="),
        ("operator new(unsigned int)", "operator new"),
        ("<ui::Page<u8> as core::fmt::Debug>::fmt", "ui::Page::fmt"),
    ],
)
def test_spellings(name, spelling):
    assert spelling in spellings_of(name)


@pytest.mark.parametrize(
    ("name", "is_heap"),
    [
        ("_malloc_r", True),
        ("pvPortMalloc", True),
        ("operator new[](unsigned int)", True),
        ("__rustc::__rust_alloc", True),
        ("<app::Bump as core::alloc::global::GlobalAlloc>::alloc", True),
        ("operator new(unsigned int, void*)", False),
        ("heapless::vec::Vec::push", False),
        ("free_slot", False),
    ],
)
def test_the_heap_group(name, is_heap):
    assert (group_of_name(name) == "heap") == is_heap


def test_newlibs_heap_is_found_without_a_symbol_named_malloc(tmp_path, gcc):
    main = '#include <stdio.h>\nint main(int count) { return printf("%d", count); }'
    linked = gcc({"fw.c": main}, "--specs=nano.specs", "--specs=nosys.specs", "-Wl,--gc-sections")
    heap, malloc = broken(check_one(tmp_path, "forbid = ['heap', 'malloc']", linked))
    assert (heap.warn, malloc.warn, "_malloc_r" in malloc.message) == (False, True, True)


def test_a_budgets_own_group_replaces_a_built_in_one(tmp_path):
    (verdict,) = broken(check_one(tmp_path, "forbid = 'heap'\n[groups]\nheap = ['opcodes']"))
    assert "opcodes" in verdict.blame[0][0]


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("formating", "formatting"),
        ("opcdoes", "opcodes"),
        ("float_code", "opcodes::float_code"),
        ("opcodes::flaot_*", "opcodes::float_"),
        ("symbol:opcdoes", None),
        ("opcodes::double_*", None),
        ("serde_json", None),
    ],
)
def test_a_near_miss_warns(tmp_path, pattern, meant):
    image = check_one(tmp_path, f"forbid = '{pattern}'")
    assert image.ok
    assert [meant in verdict.message for verdict in broken(image)] == ([True] if meant else [])


def rust_beside(tmp_path, compilers, unowned):
    """A Rust program with a function of `unowned` bytes whose library nothing tells."""
    start, nop = 0x0800_0000, b"\0\xbf"
    sections = [
        Sec(".text", start, nop * (2 + unowned // 2), "AX"),
        Sec(".comment", 0, compilers.encode() + b"\0", ""),
    ]
    symbols = [
        Sym("_ZN3app4main17h0123456789abcdefE", start + 1, 4, ".text"),
        Sym("shake", start + 5, unowned, ".text"),
    ]
    (tmp_path / "fw.elf").write_bytes(write_elf(sections, symbols, entry=start + 1))
    return tmp_path / "fw.elf"


@pytest.mark.parametrize("compilers", ["rustc version 1.90.0", BOTH])
def test_rust_without_dwarf_could_have_inlined_a_crate(tmp_path, compilers):
    linked = rust_beside(tmp_path, compilers, 2)
    for pattern in "tls", "tls::*", "symbol:tls", "heap":
        assert "debug = 1" in check_one(tmp_path, f"forbid = '{pattern}'", linked).error
    assert check_one(tmp_path, "forbid = 'soft-float'", linked).ok


RUST = """
    #![no_std]
    #![no_main]
    use core::hint::black_box;
    mod cipher { #[inline(always)] pub fn mix(key: u32) -> u32 { key * key + 77 } }
    #[no_mangle]
    extern "C" fn _start() -> ! { run() }
    #[inline(never)]
    fn run() -> ! { loop { black_box(cipher::mix(black_box(3)).rotate_left(black_box(5))); } }
    #[panic_handler]
    fn halt(_: &core::panic::PanicInfo) -> ! { loop {} }
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it links an ELF file for the host")
@pytest.mark.parametrize(
    "debug", ["0", "line-tables-only", "1", "2", "2 -Csplit-debuginfo=unpacked"]
)
def test_inlined_rust_never_passes_for_absent(tmp_path, program, debug):
    (tmp_path / "app.rs").write_text(RUST)
    options = f"-O -Cpanic=abort -Clink-arg=-nostartfiles -Cdebuginfo={debug} app.rs"
    subprocess.run([program("rustc"), *options.split()], cwd=tmp_path, check=True)
    for pattern in "app::cipher::*", "u32::rotate_left":
        image = check_one(tmp_path, f"forbid = '{pattern}'", tmp_path / "app")
        assert not image.ok
        assert image.error is None or debug not in ("1", "2")


def test_no_code_is_too_small_to_be_a_library(tmp_path, gcc):
    gcc({"mix.c": "int mix(int key) { return key + 1; }"}, "-c", "-fno-ident")
    main = "int mix(int); volatile int port; void reset(void) { for (;;) port = mix(port); }"
    linked = gcc({"fw.c": main}, *BARE, "-g", "mix.o")
    assert "the library of 4 B" in check_one(tmp_path, "forbid = 'tls'", linked).error


FONTS = "const char glyphs[6000] = {1, 2}; int row(int at) { return glyphs[at]; }"
DRAW = "int row(int); volatile int port; void reset(void) { for (;;) port = row(port); }"


@pytest.mark.parametrize(
    "rule",
    [
        "forbid = 'fonts'",
        "forbid = 'symbol:row'",
        "limits = { crate = 'fonts', max = 2048 }",
        "limits = { symbol = 'row', max = 2 }",
        "limits = { group = 'ui', max = 2048 }\n[groups]\nui = ['fonts']",
    ],
)
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_link_time_optimisation_hides_no_library(tmp_path, gcc, program, compiler, rule):
    if compiler == "gcc":
        gcc({"fonts.c": FONTS, "fw.c": DRAW}, *BARE, "-flto", "-Wl,-Map=a.map")
    else:
        lay_out(tmp_path, {"fonts.c": FONTS, "fw.c": DRAW})
        options = ["--target=thumbv7em-none-eabi", "-Os", "-flto", "-c"]
        subprocess.run([program("clang"), *options, "fonts.c", "fw.c"], cwd=tmp_path, check=True)
        link = [program("ld.lld"), "-ereset", "fonts.o", "fw.o", "-Map=a.map"]
        subprocess.run(link, cwd=tmp_path, check=True)
    assert "-g" in check_one(tmp_path, f"map = 'a.map'\n{rule}", tmp_path / "a.out").error


@pytest.mark.parametrize(
    ("debug", "rule"),
    [
        ("-g", "forbid = 'fonts'"),
        ("-g", "limits = { crate = 'fonts', max = 2048 }"),
        ("-g0", "limits = { crate = 'fonts', max = 2048 }"),
    ],
)
def test_dwarf_does_not_bring_back_an_archives_name(tmp_path, gcc, debug, rule):
    gcc({"fonts.c": FONTS}, "-c", "-flto", debug)
    linked = gcc({"fw.c": DRAW}, *BARE, "-g", "-flto", "fonts.o", "-Wl,-Map=a.map")
    assert "archives" in check_one(tmp_path, f"map = 'a.map'\n{rule}", linked).error
    assert check_one(tmp_path, "map = 'a.map'\nforbid = 'zlib'", linked).ok


def test_a_crates_limit_needs_dwarf_to_pass_but_not_to_fail(tmp_path):
    rule = "limits = { crate = 'engine', max = %d }"
    assert "debug = 1" in check_one(tmp_path, rule % 99_999, "m4-leak-relocs").error
    assert broken(check_one(tmp_path, rule % 1, "m4-leak-relocs"))


def test_a_limit_counts_a_function_that_is_only_inlined(tmp_path, gcc):
    linked = gcc({"fonts.c": FONTS, "fw.c": DRAW}, *BARE, "-flto", "-g")
    (verdict,) = broken(check_one(tmp_path, "limits = { symbol = 'row', max = 0 }", linked))
    assert (verdict.rule, verdict.warn) == ("limits.max", False)


LONG = "The debug console is on UART2 at 115200 baud; log in with the factory password hunter2"


@pytest.mark.parametrize(
    "use",
    [
        f'send("{LONG}");',
        f'static const char banner[] = "{LONG}"; send(banner);',
        f'static struct {{ int n; char text[90]; }} login = {{1, "{LONG}"}}; send(login.text);',
        f'send("{LONG}"); send("word hunter2");',
    ],
    ids=["a literal", "an array", "a member", "merged with its own end"],
)
def test_a_string_is_found_by_its_whole_text_and_is_not_quoted(tmp_path, gcc, use):
    send = "__attribute__((noipa)) void send(const char *s) { *(const char *volatile *)4 = s; }"
    linked = gcc({"fw.c": f"{send} void reset(void) {{ {use} }}"}, *BARE)
    for pattern in '"*password*', '"The debug*password*"':
        (verdict,) = broken(check_one(tmp_path, f"forbid = '{pattern}'", linked))
        assert not verdict.warn and "reset" in verdict.chain
        assert "UART2" not in repr(verdict) and "hunter2" not in repr(verdict)
    assert broken(check_one(tmp_path, """forbid = ['"*secret*', '"debug*']""", linked)) == []


def test_a_snapshot_without_code_cannot_answer_for_strings(tmp_path):
    save(replace(load(Input(elf("m4-leak"))), loaded=None), tmp_path / "fw.json")
    assert "no text" in check_one(tmp_path, """forbid = '"*a*'""", tmp_path / "fw.json").error


@pytest.mark.parametrize("pattern", ["soft-float", "__mulsf3", "symbol:__mul*", "times"])
def test_a_call_into_rom_is_forbidden_too(tmp_path, gcc, pattern):
    source = "volatile float level; void reset(void) { for (;;) level *= level; }"
    names = "__aeabi_fmul", "__mulsf3", "times"
    (tmp_path / "rom.ld").write_text("".join(f"{name} = 0x40001;\n" for name in names))
    linked = gcc({"fw.c": source}, *BARE, "-g", "rom.ld")
    (verdict,) = broken(check_one(tmp_path, f"forbid = ['{pattern}', 'heap']", linked))
    assert "in ROM" in verdict.message and verdict.chain[0] == "reset"
    sizer.load(linked).save(tmp_path / "fw.json")
    assert not check_one(tmp_path, f"forbid = '{pattern}'", tmp_path / "fw.json").ok


@pytest.mark.parametrize("inlining", ["noipa", "always_inline"])
def test_a_return_type_is_not_the_namespace(tmp_path, gcc, inlining):
    source = f"""
        volatile int port;
        namespace util {{ template <class A> struct Box {{ A value; }}; }}
        namespace codec {{
        template <class T> __attribute__(({inlining})) inline util::Box<T> parse(T text) {{
            return {{text * port}};
        }} }}
        extern "C" void reset() {{ for (;;) port = codec::parse<int>(port).value; }}
    """
    linked = gcc({"fw.cpp": source}, *BARE, "-g", "-fno-exceptions")
    found = broken(check_one(tmp_path, "forbid = ['util', 'util::*', 'codec::parse']", linked))
    assert [verdict.subject for verdict in found] == ["codec::parse"]


def test_an_inlined_static_function_may_be_in_any_namespace(tmp_path, gcc):
    source = """
        volatile int port;
        namespace debug { static int dump(int value) { return value * port; } }
        extern "C" void reset() { for (;;) port = debug::dump(port); }
    """
    linked = gcc({"fw.cpp": source}, *BARE, "-g", "-fno-exceptions")
    assert not check_one(tmp_path, "forbid = 'debug::dump'", linked).ok


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("a::P<int, b::Q<char> > const& c::D<x, y>::f<int>(int)", "c::D<x, y>::f<int>(int)"),
        ("a::P (anonymous namespace)::f<int>()", "(anonymous namespace)::f<int>()"),
        ("a::P ui::operator<< <int>(int, int)", "ui::operator<< <int>(int, int)"),
        ("ui::Pin::operator unsigned int() const", None),
        ("operator new(unsigned int)", None),
        ("guard variable for ui::draw()::count", None),
        ("<ui::Page<fn(u8)> as core::fmt::Debug>::fmt", None),
    ],
)
def test_without_return_type(name, rest):
    assert without_return_type(name) == (rest or name)


@pytest.mark.parametrize("name", ["fonts", "libfonts.a"])
def test_an_archive_that_was_not_read_may_be_linked(tmp_path, gcc, program, name):
    gcc({"glyphs.c": FONTS}, "-c", "-g")
    archive = tmp_path / "vendor/acme/lib/m4/libfonts.a"
    archive.parent.mkdir(parents=True)
    subprocess.run([program("ar"), "rcs", archive, "glyphs.o"], cwd=tmp_path, check=True)
    linked = gcc({"fw.c": DRAW}, *BARE, "-g", str(archive), "-Wl,-Map=link.txt")
    assert "libfonts.a" in check_one(tmp_path, f"forbid = '{name}'", linked).error
    assert check_one(tmp_path, "forbid = 'zlib'", linked).ok
    assert broken(check_one(tmp_path, f"map = 'link.txt'\nforbid = '{name}'", linked))
