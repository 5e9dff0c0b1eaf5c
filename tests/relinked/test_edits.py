"""Edits that change little more than addresses. No level may put them down to a move."""

from itertools import permutations

import pytest

import sizer
from tests.relinked.programs import SMALL

TARGETS = ("thumb", "riscv", "xtensa")
PRINT = """
__attribute__((noipa)) void print(const char *s) { while (*s) *(volatile char *)0x4000 = *s++; }
"""


def assert_differs(base, head, *names, change="content"):
    base, head = sizer.load(base), sizer.load(head)
    proof = sizer.prove(base, head, level="code")
    assert not proof.ok
    assert {(name, change) for name in names} <= {(r.name, r.change) for r in proof.residue}
    assert not sizer.prove(base, head, level="bytes").summary.startswith("Only")


def variants(compiled, source, target, *edits, **options):
    return [compiled(source, target, *edit.split(), **options) for edit in edits]


@pytest.mark.parametrize("target", TARGETS)
def test_variables_that_trade_both_places_and_roles(compiled, target):
    source = """
        int first, second, kept;
        __attribute__((noipa)) void set(int *at) { *at = 1; }
        __attribute__((noipa)) int get(void) { return first - 2 * second; }
        int main(void) { set(&kept); set(&WHICH); return get(); }
    """
    base, head = variants(compiled, source, target, "-DWHICH=first", "-DWHICH=second")
    section = ".sbss" if target == "riscv" else ".bss"
    # They lie at the label that starts .bss, and then at the end of `kept`, which could be meant.
    for start, change in (((), "content"), (("kept",), "undecided")):
        links = [
            built.link(order=[f"{section}.{name}" for name in (*start, *order)])
            for built, order in ((base, ("first", "second")), (head, ("second", "first")))
        ]
        assert_differs(*links, "main", change=change)


def test_statics_of_one_name_are_told_apart_by_their_users(compiled):
    part = (
        "static int count; int *{0}_count(void) {{ return &count; }} void {0}(void) {{ count++; }}"
    )
    main = """
        int *left_count(void), *right_count(void); void left(void), right(void);
        int main(void) { left(); right(); return *left_count() - *right_count(); }
    """
    sources = {"main.c": main, "left.c": part.format("left"), "right.c": part.format("right")}
    built = compiled(sources)
    base = built.link()
    assert all(sizer.prove(base, built.link(seed), level="code").ok for seed in (1, 2))
    # Now `right` counts in the other file's variable.
    sources["left.c"] += " void right(void) { count++; }"
    sources["right.c"] = "static int count; int *right_count(void) { return &count; }"
    assert_differs(base, compiled(sources).link())


def test_variables_behind_a_section_anchor(compiled):
    source = """
        int anchor = 1, ORDER;
        __attribute__((noipa)) void store(void) { anchor = 5; WRITTEN = 6; }
        int main(void) { store(); return load(); }
    """
    user = "extern int one, two; int load(void) { return one - 2 * two; }"
    edits = ("-DORDER=one=2,two=2 -DWRITTEN=one", "-DORDER=two=2,one=2 -DWRITTEN=two")
    sources = {"main.c": f"int load(void);{source}", "user.c": user}
    base, head = variants(compiled, sources, "thumb", *edits, base=("-O2", "-ffunction-sections"))
    assert_differs(base.link(), head.link(), "store")


def test_strings_that_share_their_ends(compiled):
    source = PRINT + "int main(void) { print(A); print(B); print(C); print(D); }"
    base, head = (
        compiled(
            source,
            "thumb",
            *(f'-D{macro}="{word}"' for macro, word in zip("ABCD", words, strict=True)),
        )
        for words in (("reopen", "open", "unlock", "lock"), ("relock", "open", "unopen", "lock"))
    )
    assert_differs(base.link(), head.link())


def test_rows_of_text_that_nothing_points_at(compiled):
    source = PRINT + "volatile int key; int main(void) { print(TEXT + 6 * key); }"
    texts = (r'"north\0south\0east \0west "', r'"north\0east \0south\0west "')
    base, head = (compiled(source, "thumb", f"-DTEXT={text}") for text in texts)
    assert_differs(base.link(), head.link(1))


@pytest.mark.parametrize("options", ["", "-mcmodel=medany"])
def test_the_cases_of_a_jump_table(compiled, options):
    cases = "".join(
        f"case {label}: key = {n * 7 + 1}; tick(); break;" for n, label in enumerate("AB23456")
    )
    source = "volatile int key; __attribute__((noipa)) void tick(void) {}\n"
    source += f"int main(void) {{ for (;;) switch (key) {{ {cases} }} }}"
    edits = (f"{options} -O1 -DA=0 -DB=1", f"{options} -O1 -DA=1 -DB=0")
    base, head = variants(compiled, source, "riscv", *edits)
    assert sizer.prove(base.link(0, "-Wl,--no-relax"), base.link(1), level="code").ok
    assert_differs(base.link(), head.link(1))


@pytest.mark.parametrize(
    ("edit", "name", "change"),
    [
        ("-DGAIN=4", "gain", "content"),
        ("-DENTRY=2", "chosen", "content"),
        ("-DLENGTH=12", "buffer", "size"),
        ("-DPACKED=table", "packed", "content"),
    ],
)
def test_initial_values_and_sizes_of_variables(compiled, edit, name, change):
    defaults = {"GAIN": 3, "ENTRY": 1, "LENGTH": 8, "PACKED": "buffer"}
    source = "".join(f"#ifndef {k}\n#define {k} {v}\n#endif\n" for k, v in defaults.items())
    source += """
        int gain = GAIN, table[4] = {1, 1, 1, 1}, *chosen = &table[ENTRY], buffer[LENGTH];
        struct __attribute__((packed)) { char tag; int *at; } packed = {1, PACKED};
        int main(void) { return gain + *chosen + buffer[gain] + *packed.at; }
    """
    base, head = variants(compiled, source, "thumb", "", edit)
    assert sizer.prove(base.link(), base.link(3), level="code").ok
    assert_differs(base.link(), head.link(1), name, change=change)


def test_a_handler_in_another_slot_of_the_vector_table(compiled):
    source = "volatile int key; void HANDLER(void) { key++; } int main(void) { return key; }"
    base, head = variants(compiled, source, "thumb", "-DHANDLER=timer_irq", "-DHANDLER=uart_irq")
    assert_differs(base.link(), head.link(), "vectors")


def test_a_setting_of_the_linker_script_is_no_move(compiled):
    built = compiled("int level = 1, count; int main(void) { return level + count; }")
    assert sizer.prove(built.link(), built.link(ram=0x400), level="code").ok
    assert_differs(built.link(), built.link(ram_size=0x10000), "vectors")


@pytest.mark.parametrize("entry", ["constructor", "command"])
def test_the_order_of_a_table_that_the_linker_collects(compiled, entry):
    texts = {
        "constructor": "__attribute__((constructor)) void {0}(void) {{ key = key * {1}; }}",
        "command": '__attribute__((section(".commands"))) const int {0} = {1};',
    }
    main = """
        volatile int key; extern const int commands_start[], commands_end[];
        int main(void) { for (const int *at = commands_start; at < commands_end; at++) key = *at; }
    """
    parts = {
        f"{name}.c": "extern volatile int key;" + texts[entry].format(name, value)
        for name, value in (("one", 3), ("two", 5))
    }
    base = compiled({"main.c": main, **parts})
    head = compiled({"main.c": main, **dict(reversed(parts.items()))})
    assert_differs(base.link(), head.link())


def test_the_order_of_such_a_table_whose_entries_are_also_used_by_name(compiled):
    main = """
        volatile int key; extern const int commands_start[], commands_end[], one, two, three;
        int main(void) {
            for (const int *at = commands_start; at < commands_end; at++) key = *at;
            return one - two * three;
        }
    """
    entry = '__attribute__((section(".commands"))) const int {} = {};'
    parts = {f"{name}.c": entry.format(name, n) for n, name in enumerate(("one", "two", "three"))}
    base, head = (
        compiled({"main.c": main} | {file: parts[file] for file in order})
        for order in (("one.c", "two.c", "three.c"), ("one.c", "three.c", "two.c"))
    )
    assert_differs(base.link(), head.link(), "three")


def test_the_order_of_such_a_table_that_is_a_whole_section_of_ram(compiled):
    main = """
        volatile int key; extern int data_start[], data_end[];
        int main(void) { for (int *at = data_start; at < data_end; at++) key = *at; }
    """
    parts = {f"{n}.c": f"int entry_{n} = {n};" for n in (1, 2, 3)}
    kept = [f"-Wl,-u,entry_{n}" for n in (1, 2, 3)]
    base, head = (
        compiled({"main.c": main} | {file: parts[file] for file in order}).link(0, *kept)
        for order in (("1.c", "2.c", "3.c"), ("1.c", "3.c", "2.c"))
    )
    assert_differs(base, head, "entry_3")


def test_the_order_of_such_a_table_that_ends_with_a_zero(compiled):
    main = """
        volatile int key; extern const int commands_start[];
        int main(void) { for (const int *at = commands_start; *at; at++) key = *at; }
    """
    entry = '__attribute__((section(".commands"))) const int entry_{0} = {0};'
    parts = {f"{n}.c": entry.format(n) for n in range(4)}
    # Its end is then not the start of the constructors, which start-up code holds.
    main += '__attribute__((section(".eh_frame"))) const int after = 0;'
    base, head = (
        compiled({"main.c": main} | {file: parts[file] for file in order}).link()
        for order in (("1.c", "2.c", "3.c", "0.c"), ("1.c", "3.c", "2.c", "0.c"))
    )
    assert_differs(base, head, "entry_3")


def test_words_that_only_hardware_reads_keep_their_places(compiled):
    word = '__attribute__((section(".commands"))) const {} = 1;'
    parts = {"lock.c": word.format("int lock"), "key.c": word.format("long long key")}
    base, head = (
        compiled({"main.c": "int main(void) { return 0; }"} | {n: parts[n] for n in order}).link()
        for order in (("lock.c", "key.c"), ("key.c", "lock.c"))
    )
    assert_differs(base, head, "key")


def test_a_function_that_moves_to_ram(compiled):
    source = "__attribute__((noipa PLACE)) int f(void) { return 7; } int main(void) { return f(); }"
    base, head = variants(compiled, source, "riscv", "-DPLACE=", '-DPLACE=,section(".ram_code")')
    assert_differs(base.link(), head.link(), "f")


def test_assembly_that_runs_on_into_another_function(compiled):
    def function(name, body):
        return f".globl {name}; .type {name}, @function; {name}: {body}; .size {name}, . - {name}\n"

    main = function("main", "call one; call two; li a0, 5")
    one, two = function("one", "li a0, 1; ret"), function("two", "li a0, 2; ret")
    base, head = (compiled({"main.S": main + rest}, "riscv") for rest in (one + two, two + one))
    assert_differs(base.link(), head.link(), "main", change="undecided")


def test_a_no_op_that_was_written_is_no_alignment(compiled):
    source = "volatile int key; int main(void) { key = 1; __asm__ volatile(WAIT); return key; }"
    base, head = variants(compiled, source, "riscv", '-DWAIT="nop"', '-DWAIT="nop;nop"')
    assert_differs(base.link(), head.link(), "main", change="size")


def test_bytes_that_no_symbol_covers(compiled):
    source = 'int main(void) { return 0; } __asm__(".section .vectors; .word MARK");'
    base, head = (compiled(source.replace("MARK", mark)) for mark in ("0x1234", "0x1235"))
    assert_differs(base.link(), head.link())


def test_a_constant_that_looks_like_an_address_needs_relocations(compiled):
    built = compiled(
        """
        int first[4], second[4];
        __attribute__((noipa)) void send(unsigned value) { first[value & 3] = second[value & 3]; }
        int main(void) { send(0x20000008); }
        """,
        base=SMALL,
    )
    orders = ((".bss.first", ".bss.second"), (".bss.second", ".bss.first"))
    proof = sizer.prove(*(built.link(order=order) for order in orders), level="code")
    assert [(row.name, row.change) for row in proof.residue] == [("main", "undecided")]
    assert (proof.ok, "cannot be decided" in proof.summary) == (False, True)
    links = (built.link(0, "-Wl,--emit-relocs", order=order) for order in orders)
    assert sizer.prove(*links, level="code").ok


@pytest.mark.parametrize("use", ["at == WHICH", "WHICH[key + 2]", "last(WHICH + 2)"])
def test_an_edited_pointer_is_not_taken_for_a_bound(compiled, use):
    source = f"""
        int kept[8], first[4], second[4], *volatile at;
        volatile int key;
        __attribute__((noipa)) int last(int *of) {{ return *of + first[key] - second[key]; }}
        int main(void) {{ return last(kept) + ({use}); }}
    """
    base, head = variants(compiled, source, "riscv", "-DWHICH=first", "-DWHICH=second")
    orders = (("kept", "first", "second"), ("kept", "second", "first"))
    links = [
        built.link(0, "-Wl,--no-relax", order=[f".bss.{name}" for name in order])
        for built, order in zip((base, head), orders, strict=True)
    ]
    assert_differs(*links)


def test_a_jump_past_the_half_of_an_address_that_relaxation_removes(compiled):
    source = """
        .section .sdata; .type level, @object; level: .word 1; .size level, 4
        .text; .globl main; .type main, @function
        main: beqz a0, LANDING; li a1, 2
        before: lui a5, %hi(level)
        after: lw a0, %lo(level)(a5); ret
        .size main, . - main
    """
    right, wrong = variants(
        compiled, {"main.S": source}, "riscv", "-DLANDING=before", "-DLANDING=after"
    )
    assert sizer.prove(right.link(), right.link(0, "-Wl,--no-relax"), level="code").ok
    assert_differs(right.link(), wrong.link(0, "-Wl,--no-relax"))


def test_a_pointer_that_keeps_its_value_but_not_its_meaning(compiled):
    source = """
        const char locked[64] = {1}, opened[64] = {2};
        const char *const icons[] = {FIRST + 5, SECOND + 5};
        volatile int key;
        int main(void) { return *icons[key]; }
    """
    links = [
        compiled(source, "thumb", f"-DFIRST={first}", f"-DSECOND={second}").link(
            flash=-0x0800_0000, order=(f".rodata.{first}", f".rodata.{second}")
        )
        for first, second in (("locked", "opened"), ("opened", "locked"))
    ]
    assert_differs(*links, "icons", change="undecided")
    assert "--emit-relocs" in sizer.prove(*links, level="code").summary


@pytest.mark.parametrize(
    "holder",
    [
        "const struct __attribute__((packed)) { char tag; const char *at; } held = {1, WHICH + 5};"
        "int use(void) { const typeof(held) *volatile it = &held; return *it->at; }",
        "int use(void) { return key | (int)WHICH; }",
    ],
    ids=["unaligned", "merged with flags"],
)
def test_an_unusual_pointer_that_keeps_its_value(compiled, holder):
    source = f"""
        const char locked[64] = {{1}}, opened[64] = {{2}};
        volatile int key;
        __attribute__((noipa)) int use(void);
        {holder}
        int main(void) {{ return use() + locked[key] - opened[key]; }}
    """
    built = variants(compiled, source, "thumb", "-DWHICH=locked", "-DWHICH=opened")
    orders = ((".rodata.locked", ".rodata.opened"), (".rodata.opened", ".rodata.locked"))
    for options in ((), ("-Wl,--emit-relocs",)):
        base = built[0].link(0, *options, order=orders[0])
        assert_differs(base, built[1].link(0, *options, order=orders[1]))
        assert sizer.prove(base, built[0].link(0, *options, order=orders[1]), level="code").ok


def test_bytes_of_a_font_that_spell_an_address_are_told_by_their_type(compiled):
    source = """
        const unsigned char font[] = {7, 4, 0, 0, 0x20, 7, 7, 7};
        int first[4], second[4];
        int main(void) { return font[first[1]] + second[first[2]]; }
    """
    orders = ((".bss.first", ".bss.second"), (".bss.second", ".bss.first"))
    for option, ok in (("-g0", False), ("-g", True)):
        built = compiled(source, "thumb", option)
        assert sizer.prove(*(built.link(order=order) for order in orders), level="code").ok is ok


@pytest.mark.parametrize(
    ("target", "option"),
    [("thumb-m0", "-mpure-code"), ("thumb", "-mpure-code"), ("thumb", "-fPIE")],
)
def test_swapped_callbacks_whose_addresses_are_computed(compiled, target, option):
    source = """
        volatile int key;
        void start(void) { key = 1; }
        void stop(void) { key = 0; }
        void (*volatile on_press)(void), (*volatile on_release)(void);
        int main(void) { on_press = FIRST; on_release = SECOND; return 0; }
    """
    links = [
        compiled(source, target, option, f"-DFIRST={first}", f"-DSECOND={second}").link(
            order=(f".text.{first}", f".text.{second}")
        )
        for first, second in (("start", "stop"), ("stop", "start"))
    ]
    assert_differs(*links, "main")


@pytest.mark.parametrize("target", ["thumb", "riscv"])
def test_the_end_of_an_array_that_is_only_stored_needs_relocations(compiled, target):
    built = compiled(
        """
        int ring[8], first[4], second[4];
        int *const volatile bounds[] = {ring, ring + 8};
        int main(void) { return *bounds[first[1] - second[1]]; }
        """,
        target,
    )
    orders = [(".bss.ring", *rest) for rest in permutations((".bss.first", ".bss.second"))]
    assert_differs(*(built.link(order=order) for order in orders), "bounds", change="undecided")
    links = (built.link(0, "-Wl,--emit-relocs", order=order) for order in orders)
    assert sizer.prove(*links, level="code").ok
