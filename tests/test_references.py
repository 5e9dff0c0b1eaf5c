"""References and owners, against relocations, link maps, objdump and llvm-symbolizer."""

import struct
from collections import defaultdict

import pytest

import sizer
from scripts.oracles.owners import frames_at
from scripts.score import score_owners, score_references, twin_of
from sizer.model.names import bare_name
from sizer.model.source import NO_CALL
from sizer.readers.names import parse_name
from sizer.store.loading import Input, load
from tests.builds import RAM, RODATA, TEXT, made, referrers, rust, sizes, thumb, under, words
from tests.elf_writer import Sec, Sym
from tests.paths import elf
from tests.relinked.programs import SMALL, TARGETS, Program

TWINS = ["c6-leak", "m4-leak", "c-base", "c-m0", "cpp-base", "xtensa-base"]


@pytest.mark.parametrize("name", TWINS)
def test_relocated_references_are_found_in_the_plain_file(name):
    assert score_references(elf(name)).recall >= 0.98


@pytest.mark.parametrize("name", TWINS[:2])
def test_what_is_found_in_rust_has_a_relocation(name):
    assert score_references(elf(name)).precision >= 0.99


@pytest.mark.parametrize("name", TWINS[2:])
def test_what_is_found_in_c_has_a_relocation_or_is_a_branch_in_objdump(name, program):
    program("xtensa-lx106-elf-objdump" if "xtensa" in name else "arm-none-eabi-objdump")
    assert score_references(elf(name)).precision_with_branches >= 0.99


@pytest.mark.parametrize("name", TWINS[:2])
def test_owners_agree_with_the_map_and_the_symbolizer(name, program):
    score = score_owners(elf(name), program("llvm-symbolizer"))
    assert score.checked > 8000
    assert score.agreed / score.checked >= 0.97


@pytest.mark.parametrize("name", TWINS)
def test_relocations_are_used_and_change_no_owner(name):
    plain, twin = (sizer.load(elf(n), dwarf=False) for n in (name, f"{name}-relocs"))
    assert "reference" not in sizer.report(twin).coverage.evidence
    assert sizer.diff(plain, twin, by="section,symbol").rows == ()


@pytest.mark.parametrize("name", TWINS[:2])
def test_the_inlined_function_that_makes_a_call_is_the_symbolizers(name, program):
    build = load(Input(elf(name)))
    items, graph = build.items, build.graph
    found = {
        (items[source].address, items[target].address): build.source.function_of(call).name
        for source, target, call in zip(graph.sources, graph.targets, graph.inlined, strict=True)
        if target >= 0 and items[target].kind == "code" and call != NO_CALL
    }
    twin = twin_of(elf(name))
    calls = [(r.site, r.target & ~1) for r in twin.references() if twin.symbol_at(r.site)]
    stacks = frames_at(elf(name), [site for site, _ in calls], program("llvm-symbolizer"))
    callers = defaultdict(set)
    for site, target in calls:
        callers[twin.symbol_at(site)[0], target].update(stacks[site][:-1])
    checked = [(frame, callers[call]) for call, frame in found.items() if callers[call]]
    assert len(checked) >= len(found) * 0.8 > 0
    for frame, symbols in checked:
        assert frame in {bare_name(parse_name(symbol).text) for symbol in symbols}


def short(*halves):
    return struct.pack(f"<{len(halves)}H", *halves)


def string_owners(folder, code, machine, extra=(), **header):
    """Who owns two strings at RODATA + 0x800, whose lower half is negative, and + 0x810."""
    data = Sec(".rodata", RODATA + 0x800, b"the first stringthe second one")
    symbols = [Sym(rust("app::main"), TEXT | (machine == "ARM"), len(code), ".text"), *extra]
    path = made(folder, [Sec(".text", TEXT, code, "AX"), data], symbols, machine=machine, **header)
    return sizes(under(sizer.report(path, by="kind,crate,symbol").rows, "string", "app"))


BOTH = {'"the first string"': 16, '"the second one"': 14}
# As llvm-mc encodes them.
LUI_S1, LUI_A0 = words(0x080114B7), words(0x08011537)  # lui s1 or a0, 0x8011
FIRST, SECOND = words(0x80048513), words(0x81048593)  # addi a0, s1, -2048; addi a1, s1, -2032
RET, JUMP_ON_12 = short(0x8082), short(0xA031)


@pytest.mark.parametrize(
    "code",
    [
        LUI_S1 + FIRST + SECOND + RET,
        # The upper half comes last, and jumps back to its users.
        JUMP_ON_12 + FIRST + SECOND + RET + LUI_S1 + short(0xBFCD),
        # beqz a0, +12. An early return restores s1, on a path that does not reach the second user.
        LUI_S1 + short(0xC511) + FIRST + words(0x00C12483) + RET + SECOND + RET,
        # auipc s1, 0x11
        words(0x00011497) + FIRST + SECOND + RET,
    ],
    ids=["shared", "hoisted", "branching", "auipc"],
)
def test_riscv_upper_halves_reach_their_users(tmp_path, code):
    assert string_owners(tmp_path, code, "RISCV") == BOTH


def test_riscv_a_call_ends_the_life_of_an_argument_register(tmp_path):
    # addi a1, a0, -2048; jal ra, +0x1000; addi a1, a0, -2032
    code = LUI_A0 + words(0x80050593, 0x000010EF, 0x81050593) + RET
    assert string_owners(tmp_path, code, "RISCV") == {'"the first stringthe second one"': 30}


def test_riscv_code_after_a_call_that_never_returns_still_refers(tmp_path):
    # jal ra, +10, which is a loop of one instruction
    code = LUI_S1 + FIRST + words(0x00A000EF) + SECOND + RET
    spin = Sym(rust("app::spin"), TEXT + len(code), 2, ".text")
    text = Sec(".text", TEXT, code + short(0xA001), "AX")
    data = Sec(".rodata", RODATA + 0x800, b"the first stringthe second one")
    symbols = [Sym(rust("app::main"), TEXT, len(code), ".text"), spin]
    path = made(tmp_path, [text, data], symbols, machine="RISCV")
    assert sizes(under(sizer.report(path, by="kind,crate,symbol").rows, "string", "app")) == BOTH


def test_riscv_offsets_from_the_global_pointer(tmp_path):
    code = words(0x80018513, 0x81018593) + RET  # addi a0, gp, -2048; addi a1, gp, -2032
    gp = Sym("__global_pointer$", RODATA + 0x1000, 0, "ABS", "label")
    assert string_owners(tmp_path, code, "RISCV", [gp]) == BOTH


def test_riscv_setting_the_global_pointer_refers_to_nothing(tmp_path):
    code = words(0x080111B7, 0x80018193) + RET  # lui gp, 0x8011; addi gp, gp, -2048
    data = Sec(".rodata", RODATA + 0x800, b"the first string")
    symbols = [Sym(rust("app::main"), TEXT, len(code), ".text")]
    path = made(tmp_path, [Sec(".text", TEXT, code, "AX"), data], symbols, machine="RISCV")
    assert sizes(sizer.report(path, by="crate").rows) == {"app": len(code), "[unattributed]": 16}


def test_thumb_interleaved_move_pairs(tmp_path):
    # movw r0, #0x800; movw r1, #0x810; movt r0, #0x801; movt r1, #0x801; bx lr
    code = short(0xF640, 0x0000, 0xF640, 0x0110, 0xF6C0, 0x0001, 0xF6C0, 0x0101, 0x4770)
    assert string_owners(tmp_path, code, "ARM") == BOTH


def test_x86_64_rip_relative_operands(tmp_path):
    code = b"\x48\x8d\x3d" + words(0x10800 - 7) + b"\x48\x8d\x35" + words(0x10810 - 14) + b"\xc3"
    assert string_owners(tmp_path, code, "X86_64", bits=64) == BOTH


@pytest.mark.parametrize(
    "call",
    # As Capstone decodes them: call4, call8 and call12 to . + 12; l32r a8 and callx8 a8.
    ["950000", "a50000", "b50000", "81feffe00800"],
)
def test_xtensa_windowed_calls(tmp_path, call):
    entry, leave = bytes.fromhex("364100"), bytes.fromhex("1df0")
    main = (entry + bytes.fromhex(call) + leave).ljust(12, b"\0")
    literal = words(TEXT + 16 if len(call) > 6 else 0)
    text = Sec(".text", TEXT, literal + main + entry + leave, "AX")
    symbols = [Sym("main", TEXT + 4, 12, ".text"), Sym("called", TEXT + 16, 5, ".text")]
    path = made(tmp_path, [text], symbols, machine="XTENSA", entry=TEXT + 4)
    assert [link.name for link in sizer.why(path, "called").chain] == ["main", "called"]


def test_xtensa_literals_belong_to_their_user_even_under_a_label(tmp_path):
    # l32r a2, -8; j over a byte of padding; l32r a3, -4; ret.n
    code = b"\x21\xfe\xff" + b"\x06\x00\x00" + b"\0" + b"\x31\xfd\xff" + b"\x0d\xf0"
    text = Sec(".text", TEXT, words(RODATA, RODATA + 5) + code, "AX")
    symbols = [
        Sym("sym_first", TEXT, 0, ".text", "label"),
        Sym(rust("app::main"), TEXT + 8, 12, ".text"),
    ]
    path = made(tmp_path, [text, Sec(".rodata", RODATA, b"firstsecond")], symbols, machine="XTENSA")
    assert sizes(under(sizer.report(path, by="crate,symbol").rows, "app")) == {
        "app::main": 12,
        "literal pool in app::main": 8,
        '"second"': 6,
        '"first"': 5,
    }


def test_a_number_in_a_table_of_numbers_is_no_pointer(tmp_path):
    noise = [0x9E3779B9 * n & 0xFFFFFFFF | 0x80000000 for n in range(40)]
    data = {"other": [0xF1F2F3F4] * 4, "numbers": [*noise, RODATA + 8, *noise]}
    path = thumb(
        tmp_path,
        {rust("a::f"): ["numbers"], rust("b::g"): ["other", RODATA + 4]},
        data,
        rodata=RODATA,
    )
    assert "[shared]" not in sizes(sizer.report(path, by="crate").rows)
    assert sizer.why(path, "table in a::f").retained == 81 * 4


def test_with_flash_at_zero_everyday_numbers_are_no_pointers(tmp_path):
    data = {"text": b"x" * 1500, "numbers": [1000, 1024, 1100, 1234, 2000, 33]}
    functions = {rust("a::f"): ["numbers", 2000, 2048], rust("b::g"): ["text"]}
    path = thumb(tmp_path, functions, data, text=0x100, rodata=0x404)
    assert sizes(under(sizer.report(path, by="kind,crate").rows, "string")) == {"b": 1500}


def test_a_loop_that_starts_before_its_table_still_owns_it(tmp_path):
    data = {"name": b"a string of another crate...", "row": b"row!", "table": ["row", 4, 7] * 5}
    functions = {rust("a::f"): [RODATA + 32 - 12], rust("b::g"): ["name"]}
    rows = sizer.report(thumb(tmp_path, functions, data, rodata=RODATA), by="crate,symbol").rows
    assert sizes(under(rows, "a")) == {"table in a::f": 60, "a::f": 12, '"row!"': 4}


def test_start_up_code_does_not_keep_the_first_variable_linked(tmp_path):
    def function(*loads):
        return short(0x4801, 0x4802, 0x4770, 0xBF00) + words(*loads)

    text = Sec(".text", TEXT, function(RAM, RAM + 8) + function(RAM, 7), "AX")
    symbols = [Sym("Reset", TEXT + 1, 16, ".text"), Sym("main", TEXT + 17, 16, ".text")]
    symbols += [Sym("$d", TEXT + at, 0, ".text", "label") for at in (8, 24)]
    symbols += [Sym("$t", TEXT + at, 0, ".text", "label") for at in (0, 16)]
    symbols += [
        Sym(name, RAM + at, 0, ".bss", "label") for name, at in (("_sbss", 0), ("_ebss", 8))
    ]
    symbols.append(Sym("counter", RAM, 8, ".bss", "object"))
    path = made(tmp_path, [text, Sec(".bss", RAM, 8, "WA")], symbols)
    assert referrers(sizer.why(path, "counter")) == ("main",)


def test_with_flash_at_zero_a_line_number_is_no_function(tmp_path):
    data = {"file": b"src/lib.rs", "at": ["file", 10, 0x10D, 9]}
    functions = {rust("a::f"): ["at"], rust("b::g"): []}  # b::g is called at 0x10D
    path = thumb(tmp_path, functions, data, text=0x100, rodata=0x404)
    assert referrers(sizer.why(path, "b::g")) == ()


def test_with_flash_at_zero_a_list_of_strings_needs_no_lengths(tmp_path):
    data = {"a": b"one", "b": b"three", "c": b"seven", "list": ["a", "b", "c"]}
    path = thumb(tmp_path, {rust("a::f"): ["list"]}, data, text=0x100, rodata=0x404)
    strings = under(sizer.report(path, by="kind,crate,symbol").rows, "string", "a")
    assert sizes(strings) == {'"one"': 3, '"three"': 5, '"seven"': 5}


def test_a_size_that_hangs_over_into_the_next_function_is_no_call():
    """nm gives newlib's strcmp 4 B of sensor_dew_point, which objdump shows one call of."""
    assert referrers(sizer.why(elf("c-base"), "sensor_dew_point")) == ("command_scale",)


COMPUTED = """
    #define FN __attribute__((noipa))
    const char table[40] = {1, 2};
    volatile int sink;
    void (*volatile hook)(void);
    FN void callback(void) { sink = table[sink]; }
    int main(void) { hook = callback; for (;;) hook(); }
"""


@pytest.mark.parametrize(
    ("target", "option"), [("thumb-m0", "-mpure-code"), ("thumb", "-fPIE"), ("riscv", "-fPIE")]
)
def test_an_address_that_code_computes_is_a_reference(tmp_path, program, target, option):
    program(f"{TARGETS[target].prefix}gcc")
    built = Program(tmp_path, target, {"main.c": COMPUTED}, (*SMALL, option))
    base = built.link()
    assert references_to(base, "callback") == {"main": False}
    assert references_to(base, "table") == {"callback": False}
    assert sizer.prove(base, built.link(order=[".text.main", ".text.callback"]), level="code").ok


def references_to(path, name):
    """For each item that refers to this one, whether it only possibly does."""
    build = load(Input(path))
    graph, items = build.graph, build.items
    rows = zip(graph.sources, graph.targets, graph.possible, strict=True)
    return {items[a].name: bool(doubt) for a, b, doubt in rows if b >= 0 and items[b].name == name}


def test_a_word_that_equals_a_functions_start_is_a_possible_reference(tmp_path):
    data = {"numbers": [*range(0x7000_0000, 0x7000_0020), 0x10D]}
    functions = {"first": ["numbers"], "second": []}  # second is called at 0x10D
    path = thumb(tmp_path, functions, data, text=0x100, rodata=0x404)
    assert references_to(path, "second") == {"table in first": True}


def test_flags_that_equal_a_variables_address_are_a_possible_reference(tmp_path):
    # As clang writes `*r0 = *r0 & 0x9FE00000 | 0x20000030` for ARMv6-M.
    code = short(0x6801, 0x4A03, 0x400A, 0x4903, 0x1851, 0x6001, 0x4770, 0x46C0)
    text = Sec(".text", TEXT, code + words(0x9FE00000, RAM + 0x30), "AX")
    symbols = [Sym("align", TEXT + 1, 24, ".text"), Sym("counter", RAM + 0x30, 4, ".bss", "object")]
    symbols += [Sym("$t", TEXT, 0, ".text", "label"), Sym("$d", TEXT + 16, 0, ".text", "label")]
    path = made(tmp_path, [text, Sec(".bss", RAM, 0x34, "WA")], symbols)
    assert references_to(path, "counter") == {"align": True}


def test_a_member_that_dwarf_calls_a_number_is_a_possible_reference(tmp_path, program):
    program("arm-none-eabi-gcc")
    source = """
        const char font[600] = {1};
        volatile struct { const char *glyph; int size; } typed = {font + 8, 1}, sized = {0, %d};
        int main(void) { return *typed.glyph + sized.size; }
    """

    def built(number):
        return Program(tmp_path, "thumb", {"main.c": source % number}, (*SMALL, "-g")).link()

    address = next(item.address for item in load(Input(built(1))).items if item.name == "font")
    assert references_to(built(address + 8), "font") == {"typed": False, "sized": True}


def test_a_function_pointer_in_a_packed_structure_is_a_possible_reference(tmp_path, program):
    program("arm-none-eabi-gcc")
    source = """
        void hidden(void) {}
        volatile struct __attribute__((packed)) { char tag; void (*run)(void); } job = {1, hidden};
        int main(void) { job.run(); }
    """
    built = Program(tmp_path, "thumb", {"main.c": source})
    assert references_to(built.link(), "hidden") == {"job": True}
