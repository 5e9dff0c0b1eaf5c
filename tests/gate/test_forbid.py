"""`forbid` passes only where it could have seen the name."""

import subprocess
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

import sizer
from sizer.analysis.selection import Names
from sizer.analysis.spellings import spellings_of
from sizer.api.builds import measured
from sizer.budget.absence import require_libraries_seen
from sizer.model.groups import group_of_name
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import broken, check_one

ARM = ["-mcpu=cortex-m4", "-mthumb", "-Os"]
BARE = ["-nostdlib", "-ereset"]
BOTH = "rustc version 1.90.0\0GCC: (GNU) 13.2.0"


@pytest.fixture
def gcc(tmp_path, program):
    def run(sources, *options):
        for name, text in sources.items():
            (tmp_path / name).write_text(text)
        command = [program("arm-none-eabi-gcc"), *ARM, *sources, *options]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return tmp_path / "a.out"

    return run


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


def test_a_budgets_own_group_named_heap_keeps_its_meaning(tmp_path):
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


@pytest.mark.parametrize(
    ("compilers", "unowned", "is_known"),
    [("rustc version 1.90.0", 4096, True), ("rustc version 1.90.0", 4098, False), (BOTH, 2, False)],
)
def test_only_pure_rust_may_have_some_code_without_an_owner(tmp_path, compilers, unowned, is_known):
    result = check_one(tmp_path, "forbid = 'tls'", rust_beside(tmp_path, compilers, unowned))
    assert result.ok is is_known
    assert is_known or f"the library of {unowned:,} B" in result.error


@pytest.mark.parametrize(("unowned", "is_known"), [(64, True), (66, False)])
def test_rust_with_c_may_have_stubs_once_its_archives_are_read(tmp_path, unowned, is_known):
    snapshot = replace(measured(rust_beside(tmp_path, BOTH, unowned)), archives=("libphy.a",))
    with nullcontext() if is_known else pytest.raises(sizer.SizerError, match="library of 66 B"):
        require_libraries_seen(Names(snapshot), "tls", "")
