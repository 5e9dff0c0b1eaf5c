"""What runs where sizer cannot see it is a hole, and handlers nest as far as they can."""

import pytest

import sizer
from tests.gate.helpers import broken, check_one

TWO_HANDLERS = """
#define PRIORITY(irq) ((volatile unsigned char *)0xE000E400)[irq]
#define NVIC ((volatile unsigned *)0xE000E100)
#define ENABLE NVIC[0]
FN void attach(int irq, int priority) { PRIORITY(irq) = priority; ENABLE = 1 << irq; }
FN void set_in_word(int index, int bits) { NVIC[index] |= bits; }
FN void HAL_NVIC_SetPriority(int irq, int major, int minor) { PRIORITY(irq) = major << PORT; }
FN void HAL_NVIC_EnableIRQ(int irq) { NVIC[irq >> 5] = 1 << irq; }
FN void hal(int irq, int major) { HAL_NVIC_SetPriority(irq, major, 0); HAL_NVIC_EnableIRQ(irq); }
FN void on_byte(void) { LOCALS(200); }
FN void on_tick(void) { LOCALS(96); }
FN int main(void) { %s; return PORT; }
VECTORS([16] = on_byte, [17] = on_byte, [18] = on_tick);
"""


ONLY_WHAT_IS_USED = ("-ffunction-sections", "-Wl,--gc-sections")


def kinds_of(stack):
    return [hole.kind for hole in stack.holes]


@pytest.mark.parametrize(
    ("setting", "frames"),
    [
        ("", [200]),
        ("PRIORITY(1) = 0x80", [200, 200]),
        ("PRIORITY(1) = 0x80; PRIORITY(2) = 0x80", [200, 200]),
        ("PRIORITY(1) = 0x80; PRIORITY(2) = 0x40", [200, 200, 96]),
        ("PRIORITY(PORT) = PORT << 7", [200, 200]),
        ("PRIORITY(PORT) = PORT", [200, 200, 96]),
        ("PRIORITY(2) = 0x80", [200, 96]),
        ("PRIORITY(2) = PORT", [200, 96]),
        ("PRIORITY(0) = PRIORITY(1) = 0x80; ENABLE = 3", [200, 96]),
        ("ENABLE = 3; PRIORITY(0) = PRIORITY(1) = 0x80", [200, 200]),
        ("PRIORITY(0) = 0x80; if (PORT) PRIORITY(1) = 0x80; ENABLE = 3", [200, 200]),
        ("PRIORITY(0) = PRIORITY(1) = 0x80; ENABLE = 3; PRIORITY(1) = 0x40", [200, 200, 96]),
        ("attach(0, 0x80); attach(1, 0x80)", [200, 96]),
        ("attach(0, 0x80); attach(1, 0x40)", [200, 200, 96]),
        ("hal(0, 5); hal(1, 5); hal(2, 5)", [200]),
        ("hal(0, 5); hal(1, 5); hal(2, 6)", [200, 96]),
        ("hal(0, 5); hal(1, PORT); hal(2, 5)", [200, 200]),
        ("hal(0, 5); hal(1, 5); hal(2, 5); hal(PORT, 6)", [200, 200]),
        ("set_in_word(PORT, PORT)", [200, 200, 96]),
    ],
)
def test_handlers_nest_once_for_each_priority_that_is_set(compiled, setting, frames):
    stack = sizer.stack(compiled(TWO_HANDLERS % setting, "fw", *ONLY_WHAT_IS_USED))
    assert stack.interrupts.bytes == sum(frames) + 36 * len(frames)
    assert stack.complete


@pytest.mark.parametrize(
    ("setting", "frames"), [("", [200, 200, 96]), ("hal(0, 5); hal(1, 5)", [200, 96])]
)
def test_a_bootloader_may_have_left_any_priority(compiled, setting, frames):
    behind = "-Wl,--section-start=.vectors=0x08004000"
    stack = sizer.stack(compiled(TWO_HANDLERS % setting, "fw", behind, *ONLY_WHAT_IS_USED))
    assert stack.interrupts.bytes == sum(frames) + 36 * len(frames)


SHARED_HANDLER = """
FN void uart(void) { LOCALS(400); }
FN void timer(void) { LOCALS(200); }
FN void spare(void) { LOCALS(96); }
void (*%s table[])(void) = {uart, timer, spare};
FN void wrapper(void) { int n; asm volatile("mrs %%0, ipsr" : "=r"(n)); table[n - 16](); PORT = 0; }
FN int main(void) { *(volatile int *)0xE000E400 = 0x808040; *(volatile int *)0xE000E100 = 7; }
VECTORS([16] = wrapper, wrapper, wrapper);
"""


@pytest.mark.parametrize(("kind", "frames"), [("const", 400 + 200), ("volatile", 400 + 400)])
def test_a_shared_handler_calls_its_vectors_entry_of_a_constant_table(compiled, kind, frames):
    stack = sizer.stack(compiled(SHARED_HANDLER % kind))
    assert stack.interrupts.bytes == frames + 2 * (8 + 36)


def test_faults_with_one_handler_and_handlers_that_spin_count_once(compiled):
    stack = sizer.stack(
        compiled("""
        FN void fault(void) { LOCALS(200); }
        FN void hang(void) { for (;;) PORT = 0; }
        FN void stop(void) { for (;;) PORT = 1; }
        FN int main(void) { ((volatile char *)0xE000E400)[PORT] = PORT; return 0; }
        VECTORS(0, fault, fault, fault, fault, [16] = hang, stop, hang);
    """)
    )
    assert stack.interrupts.bytes == 200 + 2 * 36


@pytest.mark.parametrize(("report", "depth"), [(304, 2 * 200 + 3 * 36), (800, 800 + 36)])
def test_zephyr_reports_a_crash_on_a_stack_without_other_handlers(compiled, report, depth):
    stack = sizer.stack(
        compiled(f"""
        FN void z_cstart(void) {{}}
        FN void z_arm_fatal_error(void) {{ LOCALS({report}); }}
        FN void fault(void) {{ z_arm_fatal_error(); }}
        FN void on_byte(void) {{ LOCALS(200); }}
        FN int main(void) {{ *(volatile char *)0xE000E400 = 0x80; return 0; }}
        VECTORS(0, fault, [16] = on_byte, on_byte);
    """)
    )
    assert (stack.interrupts.bytes, stack.interrupts.with_crash) == (depth, 508 + report)


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ('__asm__ volatile("msr psp, %0" :: "r"(PORT))', "threads"),
        ('__asm__ volatile("msr msp, %0" :: "r"(PORT))', "threads"),
        ('__asm__ volatile("mov sp, %0" :: "r"(PORT))', "threads"),
        ("*(volatile int *)0xE000ED08 = PORT", "interrupts"),
    ],
    ids=["PSP", "MSP", "SP", "VTOR"],
)
def test_an_unknown_stack_pointer_or_table_is_a_hole(compiled, statement, kind):
    stack = sizer.stack(compiled(f"FN int main(void) {{ {statement}; return PORT; }}"))
    assert kind in kinds_of(stack)
    assert not stack.complete


def test_a_function_that_only_somebody_else_can_call_is_a_hole(compiled, tmp_path):
    built = compiled("""
        FN int callback(void) { LOCALS(900); return 0; }
        FN int main(void) { HIDE(callback); return PORT; }
    """)
    assert 'stack.uncalled = ["callback"]' in check_one(tmp_path, "max_stack = 500", built).error
    assert check_one(tmp_path, 'max_stack = 500\nstack.uncalled = ["callback"]', built).ok


def test_a_riscv_handler_that_unmasks_interrupts_may_nest(assembled):
    source = """
        .option arch, +zicsr
        function Reset
            la sp, _top; la t0, trap; csrw mtvec, t0
        1:  j 1b
        .align 2
        function trap
            addi sp, sp, -64; %s; addi sp, sp, 64; mret
    """
    assert sizer.stack(assembled("rv32", source % "nop")).complete
    assert kinds_of(sizer.stack(assembled("rv32", source % "csrsi mstatus, 8"))) == ["interrupts"]


def test_mret_leads_to_the_function_in_mepc(assembled):
    source = """
        .option arch, +zicsr
        function Reset
            la sp, _top; %s; csrw mepc, t0; mret
        function user
            addi sp, sp, -512
        1:  j 1b
    """
    assert sizer.stack(assembled("rv32", source % "la t0, user")).depth == 512
    assert not sizer.stack(assembled("rv32", source % "csrr t0, mscratch")).complete


def test_a_handler_without_a_symbol_is_counted(assembled):
    """It follows the literals of a function whose symbol has no size, as IAR links it."""
    source = """
        .section .vectors, "a"; .word 0, 0, .Lweak + 1; .text
        function Reset
            ldr r0, =counter
        1:  b 1b
        .ltorg
        .Lweak: sub sp, #256; add sp, #256; bx lr
        .bss; counter: .word 0
    """
    stack = sizer.stack(assembled("m3", source))
    assert (stack.depth, stack.complete) == (256 + 36, True)


CALLBACKS = """
FN int blink(void) { LOCALS(40); return 0; }
FN int upload(void) { LOCALS(900); return 0; }
FN int dispatch(void) { LOCALS(400); return HIDDEN() + 1; }
FN int main(void) { HIDE(blink); %s; return upload() + dispatch(); }
"""


@pytest.mark.parametrize(
    "rule", ["max_stack = 1000", 'never_reach = [{ from = "dispatch", to = "upload" }]']
)
def test_a_line_of_calls_cannot_hide_a_function_that_becomes_a_candidate(compiled, tmp_path, rule):
    lines = f'{rule}\nstack.calls.dispatch = ["%s"]'
    assert check_one(tmp_path, lines % "blink", compiled(CALLBACKS % "", "before")).ok
    built = compiled(CALLBACKS % "HIDE(upload)")
    assert 'stack.uncalled = ["upload"]' in check_one(tmp_path, lines % "blink", built).error
    assert check_one(tmp_path, lines % "blink" + '\nstack.uncalled = ["upload"]', built).ok
    assert broken(check_one(tmp_path, lines % 'blink", "upload', built))


def test_iars_start_up_code_calls_the_routines_of_its_table(assembled):
    source = """
        function Reset
            bl __iar_data_init3
        1:  b 1b
        function __iar_data_init3
            push {r4, lr}; ldr r1, =Region$$Table$$Base
        1:  ldr r2, [r1]; adds r0, r1, #4; add r1, r2; blx r1; movs r1, r0; bne 1b
            pop {r4, pc}
        function __iar_zero_init3
            sub sp, #64; add sp, #64; ldr r0, [r0]; bx lr
        .ltorg
        .section .rodata; .align 2
        Region$$Table$$Base: .word __iar_zero_init3 - ., 4, 0x20000000, 0
        Region$$Table$$Limit:
    """
    stack = sizer.stack(assembled("m3", source))
    assert (stack.depth, stack.holes) == (8 + 64, ())


@pytest.mark.parametrize(
    ("number", "handler", "is_outside"),
    [(0x60, "serve", True), (1, "hang", True), (1, "serve", False)],
)
def test_a_supervisor_call_may_be_served_by_the_image_before(compiled, number, handler, is_outside):
    source = f"""
        FN void hang(void) {{ for (;;) PORT = 0; }}
        FN void serve(void) {{ LOCALS(40); }}
        FN int main(void) {{ asm volatile("svc {number}"); return 0; }}
        VECTORS([11] = {handler});
    """
    stack = sizer.stack(compiled(source, "fw", "-Wl,--section-start=.vectors=0x08004000"))
    assert kinds_of(stack) == ["rom"] * is_outside


def test_a_function_that_hardware_is_given_and_that_never_returns_has_a_stack_of_its_own(compiled):
    source = """
        static int stack[64];
        FN void work(void) { LOCALS(400); }
        FN void second_core(void) { for (;;) work(); }
        FN int main(void) { PORT = (int)&stack[64]; PORT = (int)second_core; return 0; }
    """
    assert kinds_of(sizer.stack(compiled(source))) == ["threads"]
