"""Build small C and C++ programs in a test's folder, and ask binutils about them."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import sizer
from tests.builds import sizes

ARM = "arm-none-eabi-", "-mcpu=cortex-m4 -mthumb"
XTENSA = "xtensa-lx106-elf-", "-mlongcalls"
RISCV = "riscv64-unknown-elf-", "-march=rv32imac -mabi=ilp32"


def busy(name, steps, calls=""):
    """A function that no compiler shortens, and that differs from those of other names."""
    factor = int.from_bytes(name.encode()) % 99_991 * 2 + 1_000_001
    body = "".join(f"  x = (x ^ x >> {3 + n % 9}) * {factor + 2 * n}u;\n" for n in range(steps))
    head = f"__attribute__((noinline)) unsigned {name}(unsigned x)"
    return f"{head} {{\n{body}  return {calls}(x);\n}}\n"


def main_calling(*names):
    declared = "".join(f"unsigned {name}(unsigned);\n" for name in names)
    return f"{declared}int main(void) {{ return {' + '.join(f'{name}(1)' for name in names)}; }}\n"


@dataclass
class Project:
    folder: Path
    prefix: str
    flags: str

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, tool, arguments):
        command = [self.prefix + tool, *arguments.split()]
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def compile(self, arguments):
        small = "-Os -ffunction-sections -fdata-sections -fno-exceptions"
        self.run("gcc", f"{self.flags} {small} {arguments}")

    def archive(self, path, source, text, options="", mode="rcs"):
        """An archive with one member, which has no DWARF unless `options` ask for it."""
        self.write(source, text)
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).unlink(missing_ok=True)
        member = Path(source).with_suffix(".o")
        self.compile(f"{options} -c {source} -o {member}")
        self.run("ar", f"{mode} {path} {member}")
        return self.folder / path

    def link(self, elf, inputs):
        (self.folder / elf).parent.mkdir(parents=True, exist_ok=True)
        self.compile(f"-nostdlib -Wl,--gc-sections,-emain,-Ttext=0x8000000 {inputs} -o {elf}")
        return self.folder / elf

    def sizes(self, elf):
        """Of each symbol, by nm."""
        listed = re.findall(r"^\w+ (\w+) \w (.+)$", self.run("nm", f"-SC {elf}"), re.MULTILINE)
        return {name: int(size, 16) for size, name in listed}


def project_for(target, folder, program):
    program(f"{target[0]}gcc")
    return Project(folder, *target)


def rows_by(build, by="crate"):
    return sizes(sizer.report(build, by=by).rows)


def owner_of(build, symbol, by="crate"):
    rows = sizer.report(build, by=f"symbol,{by}").rows
    (row,) = (row for row in rows if row.name == symbol)
    return row.rows[0].name
