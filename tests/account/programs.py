"""Small C programs, built twice, and what binutils say about them."""

import random
import subprocess
import textwrap
from collections import Counter
from pathlib import Path

import sizer

ARM = ("arm-none-eabi-", "-mcpu=cortex-m4 -mthumb --specs=nosys.specs")
SMALL = "-Os -g -ffunction-sections -fdata-sections"

SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
         RAM (rw) : ORIGIN = 0x20000000, LENGTH = 128K }
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text : { *(.text .text.*) . = ALIGN(4); } > FLASH
  .rodata : { *(.rodata .rodata.*) . = ALIGN(4); } > FLASH
  .commands : { commands_start = .; KEEP(*(.commands)) commands_end = .; } > FLASH
  .ARM.extab : { *(.ARM.extab*) } > FLASH
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
  .init_array : ALIGN(4) { ctors_start = .; KEEP(*(.init_array*)) ctors_end = .; } > FLASH
  .data : ALIGN(4) { data_start = .; *(.data .data.*) . = ALIGN(4); } > RAM AT > FLASH
  .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(4); bss_end = .; } > RAM AT > RAM
  end = bss_end;
}
"""
START = """
extern unsigned bss_start[], bss_end[];
extern void (*ctors_start[])(void), (*ctors_end[])(void);
int main(void);
void *__dso_handle;
void reset(void) {
    for (volatile unsigned *to = bss_start; to < bss_end;) *to++ = 0;
    for (void (**ctor)(void) = ctors_start; ctor < ctors_end; ctor++) (*ctor)();
    main();
}
void unexpected(void) { for (;;) {} }
void uart_irq(void) __attribute__((weak, alias("unexpected")));
__attribute__((weak)) void timer_irq(void) {}
__attribute__((section(".vectors"), used))
void *const vectors[] = {(void *)0x20020000, reset, unexpected, uart_irq, timer_irq};
"""


def busy(name, steps=12, lead="__attribute__((noinline))"):
    """On one line, a function that no compiler shortens. Its constants depend on its name."""
    numbers = random.Random(name)
    body = "".join(
        f"x = (x ^ x >> {numbers.randrange(3, 17)}) * {numbers.randrange(1 << 20, 1 << 31) | 1}u; "
        for _ in range(steps)
    )
    return f"{lead} unsigned {name}(unsigned x) {{ {body}return x; }}"


class Project:
    """Sources in a folder. A line that starts with + is only in head, and with - only in base."""

    def __init__(self, folder: Path, compiler: str):
        self.folder, self._prefix, self._sources = folder, compiler.removesuffix("gcc"), {}
        (folder / "board.ld").write_text(SCRIPT)
        (folder / "start.c").write_text(START)

    def write(self, name, text):
        self._sources[name] = textwrap.dedent(text).lstrip("\n").splitlines()

    def line(self, name, text, side="head"):
        """The "file:line" that holds this text."""
        (number,) = (n for n, line in enumerate(self._lines(name, side), 1) if text in line)
        return f"{name}:{number}"

    def run(self, command):
        done = subprocess.run(
            f"{self._prefix}{command}".split(), cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def save(self, side):
        for name in self._sources:
            (self.folder / name).write_text("\n".join(self._lines(name, side)) + "\n")

    def build(self, side, inputs, options=SMALL):
        self.save(side)
        driver = "g++" if ".cpp" in inputs else "gcc"
        self.run(
            f"{driver} {ARM[1]} {options} -nostartfiles -T board.ld -Wl,--gc-sections "
            f"-x c start.c -x none {inputs} -o {side}.elf"
        )

    def pair(self, inputs="main.c", head_inputs=None, options=SMALL):
        self.build("base", inputs, options)
        self.build("head", head_inputs or inputs, options)
        return self

    def account(self, space="flash", dwarf=True):
        """The account, once it is seen to add up to what `size` says, and to mirror."""
        base, head = (sizer.load(self.folder / f"{s}.elf", dwarf=dwarf) for s in ("base", "head"))
        rows = sizer.diff(base, head, space=space).account
        growth = self.total("head", space) - self.total("base", space)
        assert sum(row.bytes for row in rows) == growth
        assert_mirrored(rows, sizer.diff(head, base, space=space).account)
        return rows

    def total(self, side, space):
        text, data, bss = map(int, self.run(f"size {side}.elf").splitlines()[1].split()[:3])
        return text + data if space == "flash" else data + bss

    def sizes(self, side="head"):
        lines = (line.split() for line in self.run(f"nm -S {side}.elf").splitlines())
        return {line[3]: int(line[1], 16) for line in lines if len(line) == 4}

    def _lines(self, name, side):
        other = "-" if side == "head" else "+"
        lines = self._sources[name]
        return [line.lstrip("+-") for line in lines if not line.startswith(other)]


def assert_mirrored(forward, back):
    def rows(account, sign):
        came_or_went = ("pulled-in", "forced", "dropped")
        return Counter(
            (row.reason in came_or_went or row.reason, row.name, sign * row.bytes, row.through)
            for row in account
        )

    assert rows(forward, 1) == rows(back, -1)
    for row in (*forward, *back):
        assert row.bytes < 0 if row.reason == "dropped" else row.bytes != 0
        assert row.bytes > 0 or row.reason not in ("pulled-in", "forced")


def references(row):
    return {(t.source, t.target, t.at) for t in row.through if not t.target.startswith('"')}


def share(rows, row=0):
    return rows[row].bytes / sum(each.bytes for each in rows)
