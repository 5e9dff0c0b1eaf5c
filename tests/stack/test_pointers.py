"""Calls through pointers that are narrowed, each beside a program in which that would be wrong."""

import subprocess

import pytest

import sizer
from scripts.stack.builds import GCC, build_c
from scripts.stack.c_programs import c_program
from scripts.stack.emulator import emulated_depth
from scripts.stack.programs import SOURCES
from sizer.api.stack import StackSettings, answer_stack
from tests.cli import run

ACTIONS = """
typedef int (*action)(void);
FN int small(void) { LOCALS(100); return 1; }
FN int large(void) { LOCALS(4000); return 2; }
action volatile hook = large;
FN void swap(action *act) { *act = hook; }
"""


@pytest.mark.parametrize(("first", "is_swapped"), [("", False), ("swap(&act);", True)])
@pytest.mark.parametrize(
    ("flags", "others", "passed"),
    [("-Os", "int a, int b, int c, int d,", "1, 2, 3, 4,"), ("-O0", "", "")],
    ids=["on the stack", "kept in a local"],
)
def test_an_argument_is_what_callers_pass_unless_its_address_is_taken(
    compiled, flags, others, passed, first, is_swapped
):
    source = f"""
FN int run({others} action act) {{ {first} return act() + 1; }}
int main(void) {{ return run({passed} small) + 1; }}
"""
    stack = sizer.stack(compiled(ACTIONS + source, "fw", flags))
    assert stack.complete
    assert stack.start.path[-1].name == ("large" if is_swapped else "small")


@pytest.mark.parametrize(("target", "flags"), [("m0", "-Og"), ("m3", "-Os"), ("rv32", "-O2")])
def test_snprintf_is_no_hole(program, tmp_path, target, flags):
    program(GCC[target].split()[0])
    built = build_c(c_program(26, prints=True), target, flags, tmp_path, libc=True)
    stack, truth = sizer.stack(built.elf), emulated_depth(built.elf)
    assert stack.holes == ()
    assert truth <= stack.depth <= 2 * truth


def as_rust(*path):
    mangled = "".join(f"{len(part)}{part}" for part in path)
    return f'asm("_ZN{mangled}17h0123456789abcdefE")'


FORMATTING = f"""
typedef int (*method)(void);
int write(method volatile *) {as_rust("core", "fmt", "write")};
int number(void) {as_rust("_$LT$u32$u20$as$u20$core..fmt..Display$GT$", "fmt")};
int real(void) {as_rust("_$LT$f32$u20$as$u20$core..fmt..Display$GT$", "fmt")};
void panic(void) {as_rust("core", "panicking", "panic_fmt")};
#define PRINT(how) ({{ method volatile argument = how; write(&argument); }})
FN int write(method volatile *argument) {{ return argument[PORT]() + 1; }}
FN int number(void) {{ LOCALS(40); return 0; }}
FN int real(void) {{ LOCALS(2000); if (PORT) panic(); return 0; }}
int main(void) {{ return PRINT(real) + PRINT(number); }}
"""


@pytest.mark.parametrize(("in_panic", "is_repeated"), [("number", False), ("real", True)])
def test_a_float_counts_again_under_a_panic_only_if_the_panic_prints_one(
    compiled, in_panic, is_repeated
):
    elf = compiled(FORMATTING + f"FN void panic(void) {{ PRINT({in_panic}); }}")
    stack = answer_stack(sizer.load(elf), StackSettings(recursion={"formatting": 3}), (), None).data
    assert stack.complete
    assert sum(step.frame >= 2000 for step in stack.start.path) == 1 + is_repeated


@pytest.mark.parametrize(("inner", "is_complete"), [("leaf", True), ("outer", False)])
def test_a_helper_at_two_levels_recurses_only_if_it_is_passed_its_caller(
    compiled, inner, is_complete
):
    source = f"""
FN int with(int (*act)(void)) {{ LOCALS(200); return act() + 1; }}
FN int leaf(void) {{ LOCALS(1000); return 0; }}
FN int outer(void) {{ LOCALS(40); return with(leaf) + with({inner}); }}
FN int first(void) {{ return with(outer) + 1; }}
int main(void) {{ return with(first) + 1; }}
"""
    stack = sizer.stack(compiled(source))
    assert stack.complete is is_complete
    if is_complete:
        names = [step.name for step in stack.start.path]
        assert (names.count("with"), names[-1]) == (3, "leaf")


def test_a_pointer_in_data_can_change_though_its_section_is_not_marked_writable(
    compiled, program, tmp_path
):
    built = compiled("""
        FN int small(void) { return PORT; }
        FN int large(void) { LOCALS(900); return PORT; }
        int (*hook)(void) = small;
        FN void choose(void) { hook = large; }
        FN int main(void) { choose(); return hook() + 1; }
    """)
    flags = ("--set-section-flags", ".data=alloc,load,readonly,code")
    objcopy = [program("arm-none-eabi-objcopy"), *flags, built, tmp_path / "flagged.elf"]
    subprocess.run(objcopy, check=True)
    assert sizer.stack(tmp_path / "flagged.elf").depth == sizer.stack(built).depth > 900


@pytest.mark.parametrize(
    ("block", "is_resolved"),
    [
        ("itt ne\n ldrne r1, =small\n blxne r1", True),
        ("ite eq\n ldreq r1, =small\n blxne r1", False),
        ("itet ne\n ldrne r1, =small\n cmpeq r2, #0\n blxne r1", False),
        ("it ne\n ldrne r1, =small\n cmp r2, #0\n it ne\n blxne r1", False),
    ],
)
def test_a_call_on_the_condition_of_its_load_has_no_other_target(assembled, block, is_resolved):
    built = assembled(
        "m3",
        f"""
        function Reset
            push {{lr}}
            muls r1, r2
            cmp r0, #0
            {block}
            pop {{pc}}
            .ltorg
        function small
            bx lr
        """,
    )
    assert sizer.stack(built).complete is is_resolved


def test_a_cycle_through_more_pointers_than_the_example_bound_is_named_by_a_function(compiled):
    """`stack.recursion.pointers = 3` would end each path before its first round is over."""
    source = "".join(
        f"struct s{n} {{ int pad[{n + 1}]; int (*run)(struct s{n} *); }};" for n in range(5)
    )
    source += "".join(
        f"""FN int step{n}(struct s{n} *_) {{
            LOCALS(40); struct s{(n + 1) % 5} *s = (void *)PORT; return s->run(s) + 1; }}
        struct s{n} object{n} = {{.run = step{n}}};"""
        for n in range(5)
    )
    published = "".join(f"PORT = (int)&object{n};" for n in range(5))
    source += f"FN int main(void) {{ {published} return step2(0) + 1; }}"
    (hole,) = sizer.stack(compiled(source)).holes
    assert hole.lines == ("stack.recursion.step2 = 4",)


def test_a_wide_guess_counts_but_the_path_that_is_shown_has_none(compiled):
    source = "".join(f"FN int hook{n}(void) {{ LOCALS({8 * n + 8}); }}" for n in range(40))
    hidden = "".join(f"HIDE(hook{n});" for n in range(40))
    source += f"""FN int plain(void) {{ LOCALS(96); }}
        FN int main(void) {{ {hidden} return HIDDEN() + plain(); }}"""
    built = compiled(source)
    start = sizer.stack(built).start
    assert (start.path[-1].name, start.likely_path[-1].name) == ("hook39", "plain")
    assert start.depth == sum(step.frame for step in start.path)
    assert "Deepest likely path from Reset" in run("stack", built).stdout


JUMPS = """
int setjmp(void *) __attribute__((returns_twice));
void longjmp(void *, int) __attribute__((noreturn));
static unsigned saved[80] __attribute__((aligned(8)));
"""
UNUSUAL_WAYS = {
    "a nested function's static chain": """
    unsigned (*act)(unsigned) = small;
    FN unsigned inner(unsigned y) { unsigned result = act(y); act = large; return result; }
    return inner(x) + inner(x) + 1;""",
    "a local that is read after longjmp": """
    unsigned (*volatile act)(unsigned) = small;
    if (setjmp(saved)) return act(x) + 1;
    act = large;
    longjmp(saved, 1);""",
    "the value of longjmp": """
    int thrown = setjmp(saved);
    if (thrown) return ((action)thrown)(x) + small(x);
    longjmp(saved, (int)large);""",
    "a block on the heap": """
    action *block = malloc(8);
    set(block + 1, large);
    return block[1](x) + small(x);""",
    "the argument of a call through a table": """
    static void (*const setters[])(action *, action) = {set, set_twice};
    action act = small;
    setters[PORT & 1](&act, large);
    return act(x) + 1;""",
}


@pytest.mark.parametrize(("target", "flags"), [("m3", "-Os -g"), ("rv32", "-O1")])
@pytest.mark.parametrize("way", UNUSUAL_WAYS)
def test_the_deepest_call_is_found_however_its_pointer_travels(
    program, tmp_path, way, target, flags
):
    program(GCC[target].split()[0])
    source = f"""{(SOURCES / "start.h").read_text()}{JUMPS}
FN unsigned small(unsigned x) {{ LOCALS(8); return x; }}
FN unsigned large(unsigned x) {{ LOCALS(3000); return x; }}
FN void set(action *place, action act) {{ *place = act; }}
FN void set_twice(action *place, action act) {{ *place = small; PORT = 0; *place = act; }}
static FN unsigned application(unsigned x) {{ {UNUSUAL_WAYS[way]} }}
"""
    elf = build_c(source, target, flags, tmp_path).elf
    start = sizer.stack(elf).start
    assert start.complete
    assert 3000 < emulated_depth(elf) <= start.depth < 3200


def test_a_table_that_only_has_the_shape_of_a_vtable_may_be_copied_from(compiled):
    source = f"""
int small(void) {as_rust("fw", "small")};
int large(void) {as_rust("fw", "large")};
FN int small(void) {{ LOCALS(100); return 1; }}
FN int large(void) {{ LOCALS(4000); return 2; }}
extern const int table[] asm(".Ltable");
FN void describe(void) {{
    asm(".pushsection .rodata; .balign 4; .Ltable: .word %c0, 8, 4, %c1; .popsection"
        :: "i"(small), "i"(large));
}}
#define ANY ((int (*volatile *)(void))PORT)
int main(void) {{ PORT = (int)table; ANY[0] = ANY[3]; return ANY[0]() + 1; }}
"""
    assert sizer.stack(compiled(source, "fw", "-g0")).start.path[-1].name == "fw::large"


def test_the_first_half_of_an_address_may_lie_under_zero(link):
    source = """
        .type large, %function
        large: addi sp, sp, -2000; addi sp, sp, 2000; ret
        .size large, . - large
        .skip 0x900
        .global _start; .type _start, %function
        _start: 1: auipc a0, %pcrel_hi(large)
        lui a1, 0x40000
        addi a0, a0, %pcrel_lo(1b)
        sw a0, 0(a1)
        2: j 2b
        .size _start, . - _start
    """
    outside_its_region = "-Wl,--section-start=.text=0x10,--noinhibit-exec"
    built = link("rv32", "fw.s", source, outside_its_region, "-Wl,--no-relax")
    assert sizer.stack(built).depth == 2000
