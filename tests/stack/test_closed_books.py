"""What runs where sizer cannot see it is a hole, and handlers nest as far as they can."""

import pytest

import sizer
from tests.gate.helpers import check_one

TWO_HANDLERS = """
#define PRIORITY(irq) ((volatile unsigned char *)0xE000E400)[irq]
FN void on_byte(void) { LOCALS(200); }
FN void on_tick(void) { LOCALS(96); }
FN int main(void) { %s; return PORT; }
VECTORS([16] = on_byte, [17] = on_byte, [18] = on_tick);
"""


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
    ],
)
def test_handlers_nest_once_for_each_priority_that_is_set(compiled, setting, frames):
    stack = sizer.stack(compiled(TWO_HANDLERS % setting))
    assert stack.interrupts.bytes == sum(frames) + 36 * len(frames)
    assert stack.complete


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
