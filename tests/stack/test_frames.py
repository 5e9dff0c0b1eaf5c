"""Frames and direct calls, on assembly whose stack can be counted by eye."""

import pytest

import sizer
from tests.builds import TEXT, made
from tests.elf_writer import Sec, Sym
from tests.paths import elf

LEAF = {
    "m4f": "function leaf; sub sp, #400; add sp, #400; bx lr",
    "rv32": "function leaf; addi sp, sp, -400; addi sp, sp, 400; ret",
}
START = {"m4f": "function Reset", "rv32": "function _start"}

# The entry point's code, its frame, and its depth.
COUNTED = {
    "floats and a pair": (
        "m4f",
        "push {r4, lr}; vpush {d8-d9}; strd r0, r1, [sp, #-8]!; bl leaf; b .",
        32,
        432,
    ),
    "pushed arguments": (
        "m4f",
        "push {r4, lr}; cbz r0, 1f; sub sp, #16; bl leaf; add sp, #16;"
        "1: sub sp, #8; add sp, #8; pop {r4, pc}",
        24,
        424,
    ),
    "a size in a register": (
        "m4f",
        "movw r1, #0x2340; movt r1, #1; sub sp, sp, r1; add sp, r1; bx lr",
        0x12340,
        0x12340,
    ),
    "a conditional tail call": (
        "m4f",
        "push {r4, lr}; cmp r0, #0; itt ne; popne {r4, lr}; bne leaf; pop {r4, pc}",
        8,
        400,
    ),
    "an epilogue in two it blocks": (
        "m4f",
        "push {r4, lr}; sub sp, #24; it eq; addeq sp, #24; it eq; popeq {r4, pc}; bl leaf; b .",
        32,
        432,
    ),
    "a jump that keeps the frame": ("m4f", "push {r4, lr}; b leaf", 8, 408),
    "running on into the next": ("m4f", "push {r4, lr}; movs r0, #1", 8, 408),
    "a call through a register": (
        "m4f",
        "push {r4, lr}; ldr r4, =leaf; blx r4; b .; .pool",
        8,
        408,
    ),
    "a table of cases": (
        "m4f",
        "tbb [pc, r0]; 0: .byte (1f - 0b) / 2, (2f - 0b) / 2;"
        "1: push {r4, lr}; pop {r4, pc}; 2: push {r4-r6, lr}; bl leaf; pop {r4-r6, pc}",
        16,
        416,
    ),
    "a loaded stack pointer": ("m4f", "ldr r0, =_top; mov sp, r0; bl leaf; b .; .pool", 0, 400),
    "gcc's interrupt attribute": (
        "m4f",
        "mov r0, sp; bic r1, r0, #7; mov sp, r1; push {r0, r7, lr}; sub sp, #20; mov r0, sp;"
        "bl leaf; add sp, #20; pop {r0, r7, lr}; mov sp, r0; bx lr",
        36,
        436,
    ),
    "nrfx's delay loop, which is an array": (
        "m4f",
        "push {r3, lr}; ldr r3, =delay; orr r3, #1; blx r3; b .; .pool;"
        ".section .rodata; delay: .short 0x3803, 0xd8fd, 0x4770; .text",
        8,
        8,
    ),
    "a frame in two steps": (
        "rv32",
        "addi sp, sp, -32; lui t0, 0xffffe; addi t0, t0, 16; add sp, sp, t0; call leaf; j .",
        8208,
        8608,
    ),
    "a computed jump among labels": (
        "rv32",
        "la sp, _top; la t0, first; slli a0, a0, 3; add t0, t0, a0; jr t0;"
        "first: nop; j .; second: j leaf",
        0,
        400,
    ),
    "a jump through t0": ("rv32", "la sp, _top; la t0, leaf; jr t0", 0, 400),
    "a return to an address": ("rv32", "la ra, leaf; ret", 0, 400),
    "two prologues": (
        "rv32",
        "beqz a0, 1f; addi sp, sp, -64; addi sp, sp, 64; ret;"
        "1: addi sp, sp, -16; call leaf; addi sp, sp, 16; ret",
        64,
        416,
    ),
    "a call that does not return": (
        "rv32",
        "beqz a0, 1f; addi sp, sp, -16; jalr a1; 1: addi sp, sp, -32; addi sp, sp, 32; ret;"
        ".data; .word leaf; .text",
        32,
        416,
    ),
    "an outlined prologue": (
        "rv32",
        "jal t0, OUTLINED_FUNCTION_0; call leaf; j .;"
        "function OUTLINED_FUNCTION_0; addi sp, sp, -48; jr t0",
        48,
        448,
    ),
    "an outlined epilogue": (
        "rv32",
        "addi sp, sp, -48; j OUTLINED_FUNCTION_0;"
        "function OUTLINED_FUNCTION_0; addi sp, sp, 48; j leaf",
        48,
        400,
    ),
    "a routine that saves registers": (
        "rv32",
        "jal t0, save; j .;function save; addi sp, sp, -64; li t1, -32; sub sp, sp, t1; jr t0",
        32,
        64,
    ),
}
DOUBTED = {
    "alloca": (
        "m4f",
        "push {r7, lr}; mov r7, sp; sub sp, sp, r0; mov sp, r7; pop {r7, pc}",
        "alloca",
    ),
    "pushes in a loop": ("m4f", "1: push {r0}; subs r0, #1; bne 1b; b .", "alloca"),
    "a return with more on the stack": ("rv32", "addi sp, sp, -16; ret", "alloca"),
    "ARM state": (
        "m4f",
        "blx other; b .; .cpu cortex-a7; .arm; .align 2; function other; bx lr; .thumb",
        "code",
    ),
    "a custom instruction": ("rv32", ".insn r 0x0b, 0, 0, sp, sp, a0; ret", "code"),
    "a computed target": ("rv32", "xor a0, a0, a1; jalr a0; j .", "pointer"),
    "a pointer with no candidate": ("rv32", "lw a0, 0(a0); jalr a0; j .", "pointer"),
    "ROM": ("rv32", "li a0, 0x40001234; jalr a0; j .", "rom"),
    "another image's vector": ("m4f", "ldr r0, =0x08100004; ldr r0, [r0]; bx r0; .pool", "rom"),
}


def stack_of(assembled, target, code):
    return sizer.stack(assembled(target, f"{START[target]}; {code}\n{LEAF[target]}"))


@pytest.mark.parametrize(("target", "code", "frame", "depth"), COUNTED.values(), ids=COUNTED)
def test_a_frame_and_a_depth(assembled, target, code, frame, depth):
    stack = stack_of(assembled, target, code)
    frames = {each.name: each.bytes for each in stack.frames}
    assert (frames[stack.start.name], stack.depth, stack.holes) == (frame, depth, ())
    assert sum(step.frame for step in stack.start.path) == depth


@pytest.mark.parametrize(("target", "code", "kind"), DOUBTED.values(), ids=DOUBTED)
def test_what_cannot_be_counted_is_a_hole(assembled, target, code, kind):
    stack = stack_of(assembled, target, code)
    assert not stack.complete
    assert [hole.kind for hole in stack.holes] == [kind]


def test_a_riscv_handler_is_found_through_mtvec(assembled):
    code = """la sp, _top; la t0, table + 1; csrw mtvec, t0; j .
    .align 2; function table; j on_fault; j on_timer
    function on_fault; addi sp, sp, -16; j .
    function on_timer; addi sp, sp, -64; call leaf; addi sp, sp, 64; mret"""
    stack = stack_of(assembled, "rv32", f".option arch, +zicsr; {code}")
    depths = {entry.name: entry.depth for entry in stack.entries}
    assert depths == {"_start": 0, "on_timer": 464, "on_fault": 16}
    assert (stack.depth, stack.interrupts.levels) == (464, 1)


def test_windowed_xtensa(tmp_path):
    code = bytes.fromhex(
        "366100 a50000 1df0 00000000"  # entry a1, 48; call8 leaf; retw.n
        "364100 82a400 80 81c0 101800 1df0"  # entry a1, 32; movi a8, 1024; sub a8, a1, a8; movsp
    )
    symbols = [Sym("start", TEXT, 8, ".text"), Sym("leaf", TEXT + 12, 14, ".text")]
    path = made(tmp_path, [Sec(".text", TEXT, code, "AX")], symbols, machine="XTENSA", entry=TEXT)
    stack = sizer.stack(path)
    assert [(step.name, step.frame) for step in stack.start.path] == [("start", 48), ("leaf", 1056)]
    assert (stack.depth, stack.spill, stack.complete) == (48 + 1056 + 16, 16, True)


@pytest.mark.parametrize("name", ["m4-float", "c6-float", "c-base", "c-m0", "xtensa-base"])
def test_every_frame_of_the_test_firmware_is_understood(name):
    stack = sizer.stack(elf(name))
    assert [frame.name for frame in stack.frames if not frame.complete] == []
    assert all(sum(step.frame for step in entry.path) == entry.depth for entry in stack.entries)


def test_a_file_without_frames_says_why(tmp_path):
    text = [Sec(".text", TEXT, bytes(16), "AX")]
    with pytest.raises(sizer.SizerError, match="stripped"):
        sizer.stack(made(tmp_path, text))
    with pytest.raises(sizer.SizerError, match="it is for AVR"):
        sizer.stack(made(tmp_path, text, [Sym("main", TEXT, 16, ".text")], machine="AVR"))


def test_a_loop_between_the_labels_of_assembly_is_no_recursion(assembled):
    source = """
        function Reset
            b test
        function fill
            stmia r1!, {r0}
        function test
            cmp r1, r2
            bne fill
            bl work
            b .
        function work
            push {r4, r5, lr}
            pop {r4, r5, pc}
    """
    stack = sizer.stack(assembled("m3", source))
    assert (stack.start.depth, stack.holes) == (12, ())


@pytest.mark.parametrize(("last", "depth"), [("bx lr; .inst.n 0", 0), ("adds r0, #1; nop", 64)])
def test_padding_neither_starts_nor_ends_a_way_into_the_next_function(assembled, last, depth):
    source = f"""
        function Reset
            {last}
        .size Reset, . - Reset
        function next
            sub sp, #64; add sp, #64; bx lr
    """
    assert sizer.stack(assembled("m3", source)).depth == depth


@pytest.mark.parametrize("flags", ["-O0", "-Os", "-gdwarf-4"])
def test_a_large_frame_opens_into_its_locals(compiled, flags):
    source = """
        FN void use(void *data) { PORT = (int)data; }
        FN int main(void) { char line[600]; int samples[50]; use(line); use(samples); return 0; }
    """
    (frame, *_) = sizer.stack(compiled(source, "fw", flags), entry="main").frames
    assert [(each.name, each.bytes) for each in frame.locals[:2]] == [
        ("line", 600),
        ("samples", 200),
    ]
    assert sum(each.bytes for each in frame.locals) == frame.bytes
