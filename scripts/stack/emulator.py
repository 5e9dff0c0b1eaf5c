"""Run a program in Unicorn, and watch its stack pointer and its calls.

Reading the word at PORT gives noise, and writing the word after it ends the run. The page
at SCRATCH is a peripheral's registers, which keep what is written.
"""

import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm_const, riscv_const

from scripts.stack.trace import Call, calls_in, functions_of, riscv_step, thumb_step

FLASH, FLASH_SIZE = 0x0800_0000, 0x8_0000
RAM, RAM_SIZE = 0x2000_0000, 0x2_0000
PORT, SCRATCH = 0x4000_0000, 0x4000_1000
TOP = RAM + RAM_SIZE
_MAX_INSTRUCTIONS = 3_000_000

# For tests whose programs have no start-up code.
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


class Run(NamedTuple):
    depth: int  # how far the stack pointer got below the top of RAM
    calls: set[Call]


def emulated_depth(path: Path) -> int:
    return emulate(path).depth


def emulate(path: Path) -> Run:
    with path.open("rb") as file:
        elf = ELFFile(file)
        if elf["e_machine"] == "EM_ARM":
            cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
            stack_pointer, decode = arm_const.UC_ARM_REG_SP, thumb_step
        else:
            cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            stack_pointer, decode = riscv_const.UC_RISCV_REG_SP, riscv_step
        entry = elf["e_entry"]
        cpu.mem_map(entry - entry % FLASH_SIZE, FLASH_SIZE)
        cpu.mem_map(RAM, RAM_SIZE)
        cpu.mem_map(SCRATCH, 0x1000)
        for segment in elf.iter_segments("PT_LOAD"):
            for section in elf.iter_sections():
                if section["sh_type"] != "SHT_NOBITS" and segment.section_in_segment(section):
                    offset = section["sh_addr"] - segment["p_vaddr"]
                    cpu.mem_write(segment["p_paddr"] + offset, section.data())

    noise, addresses, pointers, ended = random.Random(0), [], set(), []

    def on_write(cpu, offset, size, value, _):
        if offset == 4:
            ended.append(value)
            cpu.emu_stop()

    def on_instruction(cpu, address, size, _):
        addresses.append(address)
        pointers.add(cpu.reg_read(stack_pointer))

    cpu.mmio_map(PORT, 0x1000, lambda *_: noise.getrandbits(32), None, on_write, None)
    cpu.hook_add(unicorn.UC_HOOK_CODE, on_instruction)
    cpu.reg_write(stack_pointer, TOP)
    cpu.emu_start(entry, until=PORT, count=_MAX_INSTRUCTIONS)
    if not ended:
        raise RuntimeError(f"{path} did not run to its end")

    step_at = cache(lambda address: decode(address, cpu.mem_read(address, 4)))
    # `la sp` goes through a number outside RAM.
    depth = TOP - min(value for value in pointers if value >= RAM)
    return Run(depth, calls_in(map(step_at, addresses), functions_of(path)))
