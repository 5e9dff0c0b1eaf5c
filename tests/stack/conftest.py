import subprocess
import textwrap

import pytest

from scripts.stack.builds import GCC
from scripts.stack.emulator import LINKER_SCRIPT

_FUNCTION = r"""
.macro function name
.global \name
.type \name, %function
\name:
.endm
"""
_C_START = r"""
#define FN __attribute__((noipa))
#define PORT (*(volatile int *)0x40000000)
#define LOCALS(bytes) volatile char locals[bytes]; locals[0] = PORT; PORT = locals[0]
/* A pointer that sizer cannot follow. It may be any function whose address has gone to HIDE. */
#define HIDDEN (*(int (*volatile *)(void))(PORT ^ PORT))
#define HIDE(function) (HIDDEN = function)
extern char _top[];
int counters[16];
int main(void);
FN void Reset(void) { for (;;) PORT = main(); }
#define VECTORS(...) __attribute__((section(".vectors"), used)) \
    const void *const vectors[] = {_top, Reset, __VA_ARGS__}
"""


@pytest.fixture
def link(program, tmp_path):
    """link(target, file name, source) is the path of an ELF file."""

    def run(target, name, source, *flags):
        compiler, *machine = GCC[target].split()
        (tmp_path / name).write_text(source)
        (tmp_path / "fw.ld").write_text(LINKER_SCRIPT)
        out = (tmp_path / name).with_suffix(".elf")
        command = [program(compiler), *machine, "-nostdlib", "-Tfw.ld", name, *flags, "-o", out]
        subprocess.run(command, cwd=tmp_path, check=True)
        return out

    return run


@pytest.fixture
def assembled(link):
    """`function NAME` starts a function, which reaches to the next."""

    def assemble(target, source):
        syntax = ".syntax unified\n.thumb\n" if target.startswith("m") else ""
        vectors = '.section .vectors, "a"; .word _top, Reset\n' if syntax else ""
        return link(target, "fw.s", f"{syntax}{_FUNCTION}{vectors}.text\n{source}\n")

    return assemble


@pytest.fixture
def compiled(link):
    """C for a Cortex-M3. The source gives main, and may give VECTORS(...) after Reset."""

    def compile_c(source, name="fw", *flags):
        vectors = "" if "VECTORS" in source else "VECTORS(0);"
        text = _C_START + textwrap.dedent(source) + vectors
        return link("m3", f"{name}.c", text, "-Os", "-g", *flags)

    return compile_c
