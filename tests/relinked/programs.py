"""Programs that are compiled once and then linked in any order, and one-bit changes to them."""

import random
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

HERE = Path(__file__).parent
SMALL = ("-Os", "-ffunction-sections", "-fdata-sections")

# Each {group} takes the input sections that are to come first, in their shuffled order.
SCRIPT = """
MEMORY {{ FLASH (rx) : ORIGIN = {flash:#x}, LENGTH = 512K
          RAM (rw) : ORIGIN = {ram:#x}, LENGTH = {ram_size:#x} }}
ENTRY(reset)
SECTIONS {{
  .vectors : {{ KEEP(*(.vectors)) }} > FLASH
  .text : {{ {text} *(.literal .text .literal.* .text.*) . = ALIGN(4); }} > FLASH
  .rodata : {{ {rodata} *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); }} > FLASH
  .commands : {{ commands_start = .; KEEP(*(.commands)) commands_end = .; }} > FLASH
  .ARM.extab : {{ *(.ARM.extab* .gcc_except_table*) }} > FLASH
  .ARM.exidx : {{ __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; }} > FLASH
  .eh_frame : {{ KEEP(*(.eh_frame)) }} > FLASH
  .init_array : ALIGN(4) {{ ctors_start = .; KEEP(*(.init_array* .ctors*)) ctors_end = .; }} > FLASH
  .data : ALIGN(4) {{
    data_start = .; *(.ram_code) {data} *(.data .data.*) __global_pointer$ = . + 0x700;
    *(.sdata .sdata.*) . = ALIGN(4); data_end = .;
  }} > RAM AT > FLASH
  .bss (NOLOAD) : {{
    bss_start = .; {bss} *(.sbss .sbss.* .bss .bss.* COMMON) . = ALIGN(4); bss_end = .;
  }} > RAM AT > RAM
  data_load = LOADADDR(.data);
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  end = bss_end; __heap_start = bss_end; __heap_end = stack_top - 4K;
}}
"""
GROUPS = {"text": "text", "rodata": "s?rodata", "data": "s?data", "bss": "s?bss"}


@dataclass(frozen=True)
class Target:
    prefix: str
    flags: tuple[str, ...]
    flash: int
    ram: int
    libc: tuple[str, ...] | None = None  # the flags that link it


M4 = ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
NEWLIB, PICOLIBC = ("--specs=nosys.specs",), ("--specs=picolibc.specs",)
TARGETS = {
    "thumb": Target("arm-none-eabi-", M4, 0x0800_0000, 0x2000_0000, NEWLIB),
    "thumb-m0": Target(
        "arm-none-eabi-", ("-mcpu=cortex-m0", "-mthumb"), 0x1000_0000, 0x2000_0000, NEWLIB
    ),
    "riscv": Target(
        "riscv64-unknown-elf-",
        ("-march=rv32imac", "-mabi=ilp32"),
        0x2040_0000,
        0x8000_0000,
        PICOLIBC,
    ),
    "xtensa": Target("xtensa-lx106-elf-", ("-mlongcalls",), 0x4021_0000, 0x3FFE_8000),
}


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Program:
    """`sources` are paths, or a mapping from file names to their text. Start-up code is added."""

    def __init__(self, folder, target, sources, options=SMALL, libc=False):
        self.folder, self.target = Path(folder), TARGETS[target]
        self.folder.mkdir(parents=True, exist_ok=True)
        if isinstance(sources, dict):
            for name, text in sources.items():
                (self.folder / name).write_text(text)
            sources = [self.folder / name for name in sources]
        is_cxx = any(source.suffix == ".cpp" for source in sources)
        specs = self.target.libc if libc else ()
        self._gcc = (f"{self.target.prefix}gcc", *self.target.flags, *specs)
        self._libraries = ("-nostartfiles",) if libc else ("-nostdlib", "-lgcc")
        self._libraries += ("-lstdc++",) if is_cxx else ()
        compiled = [HERE / "c" / "start.c", *(each for each in sources if each.suffix != ".o")]
        defines = ("-DWITH_LIBC",) if libc else ("-ffreestanding",)
        run(*self._gcc, *options, *defines, "-c", *compiled, cwd=self.folder)
        self._objects = [self.folder / f"{source.stem}.o" for source in compiled]
        self._objects += [source for source in sources if source.suffix == ".o"]
        self._sections = None

    def link(self, seed=0, *options, flash=0, ram=0, ram_size=0x20000, order=()):
        """Seed 0 keeps the order. `flash` and `ram` move those, and `order` names what is first."""
        inputs = list(self._objects)
        first = {group: [] for group in GROUPS}
        if seed:
            chance = random.Random(seed)
            chance.shuffle(inputs)
            first = {
                g: chance.sample(names, len(names)) for g, names in self._inputs(options).items()
            }
        for name in reversed(order):
            first[next(g for g in GROUPS if re.match(rf"\.{GROUPS[g]}\b", name))].insert(0, name)
        patterns = {group: " ".join(map(_pattern, names)) for group, names in first.items()}
        places = {"flash": self.target.flash + flash, "ram": self.target.ram + ram}
        elf = self.folder / f"{len(list(self.folder.glob('*.elf')))}.elf"
        script = elf.with_suffix(".ld")
        script.write_text(SCRIPT.format(**places, **patterns, ram_size=ram_size))
        link = f"-Wl,--gc-sections,--no-warn-mismatch,-Map={elf.with_suffix('.map')}"
        run(*self._gcc, "-T", script, link, *options, *inputs, *self._libraries, "-o", elf)
        return elf

    def _inputs(self, options):
        """The names of the input sections in each group, from a map."""
        if self._sections is None:
            placed = (
                self.link(0, *options)
                .with_suffix(".map")
                .read_text()
                .partition("and memory map")[2]
            )
            self._sections = {
                group: sorted(set(re.findall(rf"^ (\.{start}\.\S+)", placed, re.M)))
                for group, start in GROUPS.items()
            }
        return self._sections

    def instruction_bits(self, elf):
        """The address of each instruction, by objdump, with each of its bits and its text."""
        with elf.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
            sized = [
                (s["st_value"], s["st_size"]) for s in symbols if s["st_info"].type == "STT_FUNC"
            ]
        thumb_bit = self.target.prefix.startswith("arm")
        code = {
            at for start, size in sized for at in range(start - thumb_bit, start - thumb_bit + size)
        }
        listing = run(f"{self.target.prefix}objdump", "-d", elf)
        found = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(\w.*)$", listing, re.M)
        return [
            (int(address, 16), bit, " ".join(text.split()))
            for address, digits, text in found
            if int(address, 16) in code
            for bit in range(4 * len(digits.replace(" ", "")))
        ]


def _pattern(section):
    # An Xtensa function's literals must come before it.
    literals = section.replace(".text", ".literal", 1) if section.startswith(".text") else ""
    return f"*({f'{literals} ' if literals else ''}{section})"


def station(folder, target, options=SMALL, libc=False):
    """The C program."""
    sources = [path for path in sorted((HERE / "c").glob("*.c")) if path.name != "start.c"]
    return Program(folder, target, sources, options, libc)


def meter(folder, target):
    """The Rust program."""
    return Program(folder, target, [HERE / "rust" / f"meter-{target}.o"], libc=True)


def flipped(elf, address, bit, copy):
    """Write a copy with one bit changed, counted from `address` in little-endian order."""
    data = bytearray(elf.read_bytes())
    with elf.open("rb") as file:
        offset = next(ELFFile(file).address_offsets(address + bit // 8))
    data[offset] ^= 1 << bit % 8
    copy.write_bytes(data)
    return copy


def chosen_flips(program, elf, count, seed):
    """Two in three go to instructions that form an address, since a proof masks bits of those."""
    bits = program.instruction_bits(elf)
    forms_address = re.compile(r"<|^(lui|auipc|movw|movt)")
    forming = [each for each in bits if forms_address.search(each[2])]
    others = [each for each in bits if not forms_address.search(each[2])]
    chance = random.Random(seed)
    return chance.sample(forming, count * 2 // 3) + chance.sample(others, count - count * 2 // 3)
