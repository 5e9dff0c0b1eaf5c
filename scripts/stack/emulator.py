"""Run a program in Unicorn, and watch its stack pointer.

Reading the word at PORT gives noise, and writing the word after it ends the run.
"""

import random
from pathlib import Path

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const, riscv_const

FLASH, FLASH_SIZE = 0x0800_0000, 0x8_0000
RAM, RAM_SIZE = 0x2000_0000, 0x2_0000
PORT = 0x4000_0000
TOP = RAM + RAM_SIZE
_MOST_INSTRUCTIONS = 3_000_000

LINKER_SCRIPT = f"""
MEMORY {{
  FLASH : ORIGIN = {FLASH}, LENGTH = {FLASH_SIZE}
  RAM : ORIGIN = {RAM}, LENGTH = {RAM_SIZE}
}}
_top = {TOP};
SECTIONS {{
  .vectors : {{ KEEP(*(.vectors)) }} > FLASH
  .text : ALIGN(4) {{ KEEP(*(.init)) *(.text .text.*) }} > FLASH
  .rodata : ALIGN(4) {{ *(.rodata .rodata.* .srodata .srodata.*) }} > FLASH
  .data : ALIGN(4) {{ *(.data .data.* .sdata .sdata.*) }} > RAM AT > FLASH
  .bss (NOLOAD) : ALIGN(4) {{ *(.bss .bss.* .sbss .sbss.*) end = .; }} > RAM
  /DISCARD/ : {{ *(.eh_frame .ARM.exidx .ARM.exidx.* .ARM.extab.*) }}
}}
"""


def emulated_depth(path: Path) -> int:
    """How far the stack pointer gets below the top of RAM."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        if elf["e_machine"] == "EM_ARM":
            cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
            stack_pointer = arm_const.UC_ARM_REG_SP
        else:
            cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            stack_pointer = riscv_const.UC_RISCV_REG_SP
        cpu.mem_map(FLASH, FLASH_SIZE)
        cpu.mem_map(RAM, RAM_SIZE)
        for section in elf.iter_sections("SHT_PROGBITS"):
            if section["sh_addr"]:
                cpu.mem_write(section["sh_addr"], section.data())
        entry = elf["e_entry"]

    noise, seen, ended = random.Random(0), set(), []

    def on_write(cpu, offset, size, value, _):
        if offset == 4:
            ended.append(value)
            cpu.emu_stop()

    cpu.mmio_map(PORT, 0x1000, lambda *_: noise.getrandbits(32), None, on_write, None)
    cpu.hook_add(unicorn.UC_HOOK_CODE, lambda *_: seen.add(cpu.reg_read(stack_pointer)))
    cpu.reg_write(stack_pointer, TOP)
    cpu.emu_start(entry, 0, count=_MOST_INSTRUCTIONS)
    if not ended:
        raise RuntimeError(f"{path} did not run to its end")
    # `la sp` goes through a number outside RAM.
    return TOP - min(value for value in seen if value >= RAM)
