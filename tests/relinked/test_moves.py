"""What a linker may do to the same objects. The code level must pass."""

import pytest

import sizer
from tests.relinked.programs import run


def proved(base, head):
    proof = sizer.prove(base, head, level="code")
    assert proof.ok, proof.residue
    return proof


def test_riscv_relaxation_is_undone_and_reported(compiled):
    built = compiled(
        """
        int level, limit = 9;
        __attribute__((noinline)) int over(void) { return level > limit; }
        __attribute__((noinline)) int *where(void) { return &limit; }
        int main(void) { level = 4; return over() + *where(); }
        """,
        "riscv",
    )
    base, head = built.link(0, "-Wl,--no-relax"), built.link()
    listing = run("riscv64-unknown-elf-objdump", "-d", head)
    assert "(gp)" in listing
    proof = proved(base, head)
    assert {"main", "over"} <= {row.name for row in proof.relaxed}
    assert sum(row.head - row.base for row in proof.relaxed) < 0 > proof.flash.delta
    assert "relaxed" in proof.summary


def test_a_long_riscv_branch_equals_a_short_one(compiled):
    source = """
        .globl main; .type main, @function
        main: BRANCH; li a0, 1; done: ret
        .size main, . - main
    """
    short, long, opposite = (
        compiled({"main.S": source}, "riscv", f"-DBRANCH={branch}").link()
        for branch in ("beqz a0, done", "bnez a0, 1f; j done; 1:", "beqz a0, 1f; j done; 1:")
    )
    proved(short, long)
    assert not sizer.prove(short, opposite, level="code").ok


def test_xtensa_calls_and_literals_may_be_relaxed(compiled):
    built = compiled(
        """
        int level;
        __attribute__((noinline)) void raise(void) { level += 100000; }
        __attribute__((noinline)) void lower(void) { level -= 3; }
        """
        + "void report(void); int main(void) { report(); raise(); lower(); return level; }"
        + '__asm__(".text\\n.align 4\\n.type report, @function\\nreport: ret\\n.size report, 2");',
        "xtensa",
    )
    base, head = built.link(0, "-Wl,--no-relax"), built.link(1)
    calls = [run("xtensa-lx106-elf-objdump", "-d", elf).count("callx0") for elf in (base, head)]
    assert calls[0] > calls[1]
    proved(base, head)


@pytest.mark.parametrize("target", ["thumb", "thumb-m0"])
def test_a_veneer_stands_for_its_callee(compiled, target):
    source = """
        __attribute__((section(".ram_code"), noinline)) int fast(int x) { return x * 3; }
        __attribute__((section(".ram_code"), noinline)) int faster(int x) { return x * 5; }
        volatile int key;
        int main(void) { return FIRST(key) - 2 * SECOND(key); }
    """
    built = compiled(source, target, "-DFIRST=fast", "-DSECOND=faster")
    far, near = built.link(), built.link(ram=built.target.flash + 0x100000 - built.target.ram)
    assert ["veneer" in run("arm-none-eabi-nm", elf) for elf in (far, near)] == [True, False]
    proved(far, near)
    swapped = compiled(source, target, "-DFIRST=faster", "-DSECOND=fast").link()
    assert not sizer.prove(far, swapped, level="code").ok


@pytest.mark.parametrize("target", ["thumb", "riscv"])
def test_a_pointer_beside_its_array_belongs_to_it(compiled, target):
    built = compiled(
        """
        int before[2], array[40], after[3], other[5];
        volatile int key;
        __attribute__((noinline)) void show(int value) { key = value; }
        int main(void) {
            for (int *at = array; at != array + 40; at++) show(*at);
            for (int n = 39; n >= 0; n--) show(array[n]);
            return before[key] + after[key] + other[key];
        }
        """,
        target,
        "-O2",
    )
    orders = (("before", "array", "after", "other"), ("other", "array", "before", "after"))
    proved(*(built.link(order=[f".bss.{name}" for name in order]) for order in orders))


def test_a_fixed_address_and_a_call_into_rom_stay_as_they_are(compiled):
    source = """
        void rom_delay(int);
        int ticks = 5;
        int main(void) { *(volatile int *)REGISTER = 0x08000123; rom_delay(ticks); return 0; }
    """
    built = compiled(source, "riscv", "-DREGISTER=0x60004000")
    base = built.link(0, "-Wl,--defsym=rom_delay=0x40000040")
    proved(base, built.link(1, "-Wl,--defsym=rom_delay=0x40000040", flash=0x8000, ram=0x100))
    other_rom = built.link(0, "-Wl,--defsym=rom_delay=0x40000044")
    other_register = compiled(source, "riscv", "-DREGISTER=0x60005000")
    for head in (other_rom, other_register.link(0, "-Wl,--defsym=rom_delay=0x40000040")):
        (row,) = sizer.prove(base, head, level="code").residue
        assert (row.name, row.change) == ("main", "content")


def test_unwind_tables_follow_their_functions(compiled):
    source = """
        struct Fault { int code; };
        struct Other { int code; };
        volatile int key;
        __attribute__((noinline)) void risky() { if (key) throw Fault{key}; throw Other{2}; }
        extern "C" int main() { try { risky(); } catch (CAUGHT &) { return 1; } return 0; }
    """
    built = compiled({"main.cpp": source}, "thumb", "-DCAUGHT=Fault", libc=True)
    base = sizer.load(built.link())
    proved(base, built.link(1))
    other = compiled({"main.cpp": source}, "thumb", "-DCAUGHT=Other", libc=True)
    assert not sizer.prove(base, other.link(), level="code").ok


def test_a_renamed_function_is_the_same_code(compiled):
    source = "__attribute__((noinline)) static int NAME(int x) { return x * x; }\n"
    source += "volatile int key; int main(void) { return NAME(key); }"
    base, head = (compiled(source, "thumb", f"-DNAME={name}") for name in ("square", "power"))
    proved(base.link(), head.link(1))
