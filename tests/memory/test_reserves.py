"""Heaps and stacks as real scripts set them aside, and the room that the stack then has."""

import subprocess

import pytest

import sizer
from tests.gate.helpers import broken, check_one
from tests.memory.programs import K, figures

SCRIPT = """
MEMORY {
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 64K
  RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 32K
  SRAM2 (rw) : ORIGIN = 0x20040000, LENGTH = 4K
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) } > FLASH
  .bss : { *(.bss*) } > RAM
  %s
}
"""
SOURCE = """
extern char _estack[];
volatile char samples[8192];
void reset(void) { volatile char line[LINE]; for (;;) samples[0] = line[samples[1]]; }
__attribute__((section(".vectors"), used)) const void *const vectors[] = {_estack, reset};
asm(".section .heap; .space 4096; .section .stack; .space 2048; .text");
"""
AT_TOP = "_estack = ORIGIN(RAM) + LENGTH(RAM);"
DISCARD = "/DISCARD/ : { *(.heap) *(.stack) }"
CMSIS = f"""
  .heap (COPY) : {{ KEEP(*(.heap)) __HeapLimit = .; }} > RAM
  .stack_dummy (COPY) : {{ KEEP(*(.stack)) }} > RAM
  {AT_TOP} __StackTop = _estack; __StackLimit = __StackTop - SIZEOF(.stack_dummy);
"""
CUBE = f"""{DISCARD} {AT_TOP} _Min_Heap_Size = 512; _Min_Stack_Size = 1K;
  ._user_heap_stack : {{ . += _Min_Heap_Size + _Min_Stack_Size; }} > RAM
"""
HEAP_BY_SYMBOLS = f"{DISCARD} {AT_TOP} __heap_end = ORIGIN(RAM) + 30K;"
OTHER_BANK = f"{DISCARD} _estack = ORIGIN(SRAM2) + LENGTH(SRAM2);"


@pytest.fixture
def link(tmp_path, program):
    def linked(reserves, line=200):
        (tmp_path / "fw.ld").write_text(SCRIPT % reserves)
        (tmp_path / "fw.c").write_text(SOURCE)
        options = f"-mcpu=cortex-m3 -mthumb -Os -nostdlib -DLINE={line} -Tfw.ld fw.c -o fw.elf"
        subprocess.run([program("arm-none-eabi-gcc"), *options.split()], cwd=tmp_path, check=True)
        return tmp_path / "fw.elf"

    return linked


def test_reserves_without_the_alloc_flag_take_ram(link, tmp_path):
    report = sizer.report(sizer.load(link(CMSIS), memory=tmp_path / "fw.ld"), space="ram")
    assert (report.ram, figures(report, "RAM")) == (14 * K, (8 * K, 6 * K, 18 * K))


@pytest.mark.parametrize(
    ("reserves", "with_script", "without"),
    [
        (DISCARD + AT_TOP, 24 * K, 24 * K),
        (CMSIS, 2 * K, 2 * K),
        (CUBE, 24 * K - 512, 24 * K - 512),
        (HEAP_BY_SYMBOLS, 2 * K, 2 * K),
        (OTHER_BANK, 4 * K, None),
    ],
    ids=["at the top", "CMSIS", "STM32Cube", "heap by symbols", "another bank"],
)
def test_the_room_of_the_stack(link, tmp_path, reserves, with_script, without):
    elf = link(reserves)
    assert sizer.stack(sizer.load(elf, memory=tmp_path / "fw.ld")).available == with_script
    assert sizer.stack(elf).available == without


@pytest.mark.parametrize(
    ("reserves", "line", "fails"),
    [(CMSIS, 5000, False), (CMSIS, 25_000, True), (OTHER_BANK, 300_000, True)],
    ids=["into free RAM", "into the variables", "more than any gap"],
)
def test_an_overflow_is_sure_once_it_reaches_variables(link, tmp_path, reserves, line, fails):
    image = check_one(tmp_path, "", link(reserves, line))
    assert [verdict.rule for verdict in broken(image)] == ["stack"] * fails
