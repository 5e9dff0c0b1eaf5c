"""Small programs that the tests build, change as the advice says, and build again."""

import os
import random
import re
import shlex
import subprocess
from textwrap import dedent

import sizer

SCRIPT = """
MEMORY { FLASH : ORIGIN = 0x08000000, LENGTH = 512K  RAM : ORIGIN = 0x20000000, LENGTH = 128K }
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text : { *(.text .text.*) . = ALIGN(4); } > FLASH
  .rodata : { *(.rodata .rodata.* .got) . = ALIGN(4); } > FLASH
  .ARM.extab : { *(.ARM.extab*) } > FLASH
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
  .init_array : { KEEP(*(.init_array*)) } > FLASH
  .data : { *(.data .data.*) . = ALIGN(4); } > RAM AT > FLASH
  .bss (NOLOAD) : { *(.bss .bss.* COMMON) . = ALIGN(4); end = .; } > RAM AT > RAM
  /DISCARD/ : { *(.eh_frame .eh_frame_hdr .gcc_except_table* .note*) }
}
"""
START = """
int main(void);
void *__dso_handle;
void reset(void) { for (;;) main(); }
__attribute__((section(".vectors"), used)) void *const vectors[] = {(void *)0x20020000, reset};
"""
M4 = "-mcpu=cortex-m4 -mthumb"
M4F = f"{M4} -mfloat-abi=hard -mfpu=fpv4-sp-d16"
SMALL = "-Os -g -ffunction-sections -fdata-sections -Wl,--gc-sections"
NANO = "--specs=nano.specs"

RUST_START = """
#![no_std]
#![no_main]
#![allow(warnings)]
use core::{fmt::Write, hint::black_box};

pub struct Uart;
impl Write for Uart {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        text.bytes().for_each(|byte| unsafe { (0x4000_0000 as *mut u8).write_volatile(byte) });
        Ok(())
    }
}
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    #[cfg(not(silent))]
    let _ = writeln!(Uart, "{info}");
    loop {}
}
#[no_mangle]
extern "C" fn reset() -> ! {
    loop { main() }
}
"""
RUST_FLAGS = (
    "--edition=2021 -Copt-level=s -Cdebuginfo=1 -Cpanic=abort -Zplt=yes "
    "-Cforce-unwind-tables=no --cap-lints=allow"
)
RUST_LINK = (
    "-Clink-arg=-nostartfiles -Clink-arg=-static -Clink-arg=-no-pie -Clink-arg=-Tboard.ld "
    + " ".join(
        f"-Clink-arg=-Wl,--defsym={name}=0"
        for name in ("memcpy", "memset", "memcmp", "memmove", "bcmp", "rust_eh_personality")
    )
)


class Bench:
    """A folder to build in. Each build is a file of its own."""

    def __init__(self, folder, program):
        self.folder, self._program, self._count = folder, program, 0
        self.write("board.ld", SCRIPT)
        self.write("start.c", START)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(dedent(text).lstrip("\n"))

    def run(self, command):
        name, *words = shlex.split(command)
        done = subprocess.run(
            [self._program(name), *words],
            cwd=self.folder,
            env=os.environ | {"RUSTC_BOOTSTRAP": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def link(self, command):
        self._count += 1
        self.run(f"{command} -o fw{self._count}.elf")
        return self.folder / f"fw{self._count}.elf"

    def c(self, inputs, machine=M4, options=SMALL):
        driver = "g++" if ".cpp" in inputs else "gcc"
        return self.link(
            f"arm-none-eabi-{driver} {machine} {options} -nostartfiles --specs=nosys.specs "
            f"-T board.ld -x c start.c -x none {inputs}"
        )

    def rust(self, source, flags=""):
        """For the host's instruction set, as no other core library can be counted on."""
        self.write("app.rs", RUST_START + dedent(source))
        return self.link(f"rustc app.rs {RUST_FLAGS} -Clto {RUST_LINK} -L. {flags}")

    def crate(self, path, source, flags=""):
        """The option that makes it a dependency. `path` is like "log-0.4.0/src/lib.rs"."""
        name = re.search(r"(\w+)-[\d.]+/src/", path)[1]
        self.write(path, f"#![no_std]\n{dedent(source)}")
        self.run(
            f"rustc {self.folder / path} --crate-type=rlib --crate-name={name} {RUST_FLAGS} {flags}"
        )
        return f"--extern {name}"

    def size(self, elf, space="flash"):
        text, data, bss = map(int, self.run(f"size {elf}").splitlines()[1].split()[:3])
        return data + (text if space == "flash" else bss)

    def holds(self, saving, before, after, within=0.1):
        """The figure is near the rebuild's, or a bound that is not idle; 64 B aside."""
        real = self.size(before, saving.of) - self.size(after, saving.of)
        print(saving.rule, saving.figure, saving.bytes, real)
        if saving.figure == "at-most":
            assert (saving.least or saving.bytes / 3) <= real <= saving.bytes + 64
        else:
            assert abs(saving.bytes - real) <= max(real * within, 64)


def offered(elf, rule, subject="", space="flash"):
    savings = sizer.advise(elf, space=space).savings
    return [saving for saving in savings if saving.rule == rule and subject in saving.subject]


def steps(seed, count):
    """Statements on x, in C or Rust, that no compiler shortens."""
    draw = random.Random(seed).randrange
    return "".join(
        f"x = (x ^ x >> {draw(3, 17)}) * {draw(1 << 20, 1 << 31) | 1};" for _ in range(count)
    )


def busy(name, count, seed=None):
    return (
        f"__attribute__((noinline)) unsigned {name}(unsigned x) "
        f"{{ {steps(seed or name, count)} return x; }}\n"
    )
