"""Compile the made-up programs, and read the frames that the compiler reports."""

import io
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from scripts.stack.emulator import LINKER_SCRIPT

_RV32 = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 -Wl,-e,_start"
_ARM = "arm-none-eabi-gcc -mthumb -Wl,-e,Reset"
GCC = {
    "m0": f"{_ARM} -mcpu=cortex-m0",
    "m3": f"{_ARM} -mcpu=cortex-m3",
    "m4f": f"{_ARM} -mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
    "rv32": _RV32,
    "rv32-save": f"{_RV32} -msave-restore",
}
_LIBC = {
    "arm-none-eabi-gcc": ["--specs=nano.specs", "--specs=nosys.specs"],
    "riscv64-unknown-elf-gcc": ["--specs=picolibc.specs"],
}
RUSTC = {
    "m4f": ("thumbv7em-none-eabihf", "Reset"),
    "rv32": ("riscv32imac-unknown-none-elf", "_start"),
}


class Built(NamedTuple):
    elf: Path
    frames: dict[int, int]  # by address


def build_c(source: str, target: str, flags: str, folder: Path, libc: bool = False) -> Built:
    (folder / "fw.c").write_text(source)
    (folder / "fw.ld").write_text(LINKER_SCRIPT)
    compiler = [*GCC[target].split(), *flags.split(), "-ffunction-sections", "-w"]
    libraries = _LIBC[compiler[0]] if libc else ["-nostdlib", "-lgcc"]
    link = ["-nostartfiles", "-Tfw.ld", "-Wl,--gc-sections", *libraries]
    subprocess.run([*compiler, "-fstack-usage", "-c", "fw.c"], cwd=folder, check=True)
    subprocess.run(
        [*compiler, "fw.o", *link, "-o", "fw.elf"], cwd=folder, check=True, capture_output=True
    )
    usage = re.findall(r":([\w.]+)\t(\d+)\tstatic", (folder / "fw.su").read_text())
    addresses = _functions(folder / "fw.elf")
    frames = {addresses[name]: int(size) for name, size in usage if name in addresses}
    return Built(folder / "fw.elf", frames)


def build_rust(source: str, target: str, flags: str, folder: Path, sysroot: Path) -> Built:
    """`sysroot` holds `core` for the target."""
    (folder / "fw.rs").write_text(source)
    (folder / "fw.ld").write_text(LINKER_SCRIPT)
    triple, entry = RUSTC[target]
    toolchain = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    linker = next(Path(toolchain).glob("lib/rustlib/*/bin/rust-lld"))
    command = ["rustc", "fw.rs", "-o", "fw.elf", "--edition=2024", f"--target={triple}"]
    command += [f"--sysroot={sysroot}", f"-Clinker={linker}", f"-Clink-args=-Tfw.ld -e{entry}"]
    command += ["-Clto=fat", "-Cpanic=abort", "-Zemit-stack-sizes", "-Awarnings", *flags.split()]
    subprocess.run(command, cwd=folder, env=os.environ | {"RUSTC_BOOTSTRAP": "1"}, check=True)
    return Built(folder / "fw.elf", stack_sizes(folder / "fw.elf"))


def stack_sizes(path: Path) -> dict[int, int]:
    """What `-Z emit-stack-sizes` wrote. It books outlined code to the functions that it is from."""
    elf = ELFFile(io.BytesIO(path.read_bytes()))
    stream, frames = io.BytesIO(elf.get_section_by_name(".stack_sizes").data()), {}
    while word := stream.read(4):
        frames[int.from_bytes(word, "little") & ~1] = elf.structs.Elf_uleb128("").parse_stream(
            stream
        )
    outlined = {at for name, at in _functions(path).items() if name.startswith("OUTLINED_FUNCTION")}
    return {address: size for address, size in frames.items() if address not in {0, *outlined}}


def _functions(path: Path) -> dict[str, int]:
    symbols = ELFFile(io.BytesIO(path.read_bytes())).get_section_by_name(".symtab").iter_symbols()
    return {s.name: s["st_value"] & ~1 for s in symbols if s["st_info"]["type"] == "STT_FUNC"}
