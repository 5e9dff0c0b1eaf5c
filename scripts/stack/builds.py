"""Compile the made-up programs, and read the frames that the compiler reports."""

import io
import os
import random
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile

from scripts.stack.emulator import FLASH, FLASH_SIZE, RAM, RAM_SIZE
from scripts.stack.programs import SOURCES
from scripts.stack.trace import functions_of


class Target(NamedTuple):
    gcc: str  # the driver
    machine: str  # flags that gcc and clang share
    triple: str  # for clang
    rust_triple: str
    entry: str
    libc: tuple[str, ...]


def _arm(machine: str, rust_triple: str) -> Target:
    libc = ("--specs=nano.specs", "--specs=nosys.specs")
    return Target(
        "arm-none-eabi-gcc", f"-mthumb {machine}", "arm-none-eabi", rust_triple, "Reset", libc
    )


def _riscv(machine: str) -> Target:
    return Target(
        "riscv64-unknown-elf-gcc",
        f"-march=rv32imac -mabi=ilp32 {machine}",
        "riscv32-unknown-elf",
        "riscv32imac-unknown-none-elf",
        "_start",
        ("--specs=picolibc.specs",),
    )


TARGETS = {
    "m0": _arm("-mcpu=cortex-m0", "thumbv6m-none-eabi"),
    "m3": _arm("-mcpu=cortex-m3", "thumbv7m-none-eabi"),
    "m4f": _arm("-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", "thumbv7em-none-eabihf"),
    "rv32": _riscv(""),
    "rv32-save": _riscv("-msave-restore"),
}
GCC = {name: f"{t.gcc} {t.machine} -Wl,-e,{t.entry}" for name, t in TARGETS.items()}
_CPP = "-std=gnu++17 -fno-exceptions -fno-rtti -fno-threadsafe-statics"


class Recipe(NamedTuple):
    compiler: str  # gcc, clang or rustc
    target: str
    flags: str
    linker: str = "ld"  # or lld
    link_flags: str = ""
    flash: int = FLASH


class Built(NamedTuple):
    elf: Path
    frames: dict[int, int]  # by address; empty if the compiler does not say


def make_recipe(language: str, seed: int) -> Recipe:
    choose = random.Random(f"recipe {seed}")

    def sometimes(flag: str, share: float) -> str:
        return flag if choose.random() < share else ""

    compiler = "rustc" if language == "rs" else choose.choice(("gcc", "clang"))
    target = choose.choice(list(TARGETS))
    arm = target.startswith("m")
    if compiler == "rustc":
        target = target.removesuffix("-save")  # compiler_builtins lacks those routines.
        addressing = ["-Crelocation-model=pie"]
        addressing += ["-Crelocation-model=ropi", "-Ctarget-feature=+execute-only"] if arm else []
        flags = [
            f"-Copt-level={choose.choice('0123sszz')}",
            sometimes("-Clto=fat", 0.5),
            choose.choice(("-g", "-Cstrip=debuginfo")),
            sometimes("-Csymbol-mangling-version=legacy -Zunstable-options", 0.3)
            or "-Csymbol-mangling-version=v0",
            sometimes("-Cforce-frame-pointers=yes", 0.15),
            sometimes(choose.choice(addressing), 0.3),
        ]
        linker = "lld"
    else:
        levels = ["-O0", "-O1", "-O2", "-O3", "-Og", "-Os", "-Os", "-Oz"]
        if not arm:
            addressing = ["-fPIE", "-mcmodel=medany"]
        elif compiler == "gcc":
            addressing = ["-fPIE", "-mpure-code"]
        else:
            # clang has no pure code for ARMv6-M, and no ROPI for C++.
            addressing = ["-fPIE"]
            addressing += ["-mpure-code"] if target != "m0" else []
            addressing += ["-fropi"] if language == "c" else []
        lto = sometimes("-flto", 0.25)
        flags = [
            choose.choice(levels),
            lto,
            sometimes("-g", 0.5),
            sometimes("-fdata-sections", 0.5),
            sometimes("-fno-omit-frame-pointer", 0.1),
            sometimes(choose.choice(addressing), 0.35),
        ]
        # Each compiler's LTO needs its own linker.
        linker = "lld" if compiler == "clang" else "ld"
        if not lto and choose.random() < 0.25:
            linker = "ld" if linker == "lld" else "lld"
        if target == "m0" and "-mpure-code" in flags:
            linker = "ld"  # lld 14 lacks its relocations.
    link_flags = [
        sometimes("--icf=all", 0.5 if linker == "lld" else 0),
        sometimes("--emit-relocs", 0.1),
    ]
    flash = choose.choice((0, 0, FLASH, FLASH, 0x1000_0000, 0x6000_0000))
    return Recipe(compiler, target, _joined(flags), linker, _joined(link_flags), flash)


def _joined(flags: list[str]) -> str:
    return " ".join(flag for flag in flags if flag)


def build(source: Path, recipe: Recipe, sysroot: Path | None = None) -> Built:
    """Build `source` in its folder. For Rust, `sysroot` holds `core` for the target."""
    memory = (
        f"MEMORY {{ FLASH : ORIGIN = {recipe.flash}, LENGTH = {FLASH_SIZE}\n"
        f"RAM : ORIGIN = {RAM}, LENGTH = {RAM_SIZE} }}\n"
    )
    source.with_name("link.x").write_text(memory + (SOURCES / "program.ld").read_text())
    elf = source.with_suffix(".elf")
    link = ["-Tlink.x", "--gc-sections", f"--entry={TARGETS[recipe.target].entry}"]
    link += recipe.link_flags.split()
    if recipe.compiler == "rustc":
        _run_rustc(source, recipe, link, sysroot)
        return Built(elf, stack_sizes(elf))
    _compile_and_link(source, recipe, link)
    usage = source.with_suffix(".su")
    sizes = dict(
        re.findall(r":([\w.]+)\t(\d+)\tstatic", usage.read_text() if usage.exists() else "")
    )
    frames = {f.address: int(sizes[f.name]) for f in functions_of(elf) if f.name in sizes}
    return Built(elf, frames)


def build_c(source: str, target: str, flags: str, folder: Path, libc: bool = True) -> Built:
    """Build C with gcc. The C library is always linked."""
    (folder / "fw.c").write_text(source)
    return build(folder / "fw.c", Recipe("gcc", target, flags))


def _compile_and_link(source: Path, recipe: Recipe, link: list[str]) -> None:
    target = TARGETS[recipe.target]
    flags = [*target.machine.split(), *recipe.flags.split(), "-ffunction-sections", "-w"]
    if recipe.compiler == "gcc":
        compiler = [target.gcc, *flags]
    else:
        compiler = ["clang", f"--target={target.triple}", "-fshort-enums", *flags]
        if "riscv" in target.triple and recipe.linker == "lld":
            compiler.append("-mno-relax")  # lld 14 does not relax.
    compiler += _CPP.split() if source.suffix == ".cpp" else []
    compiler += [] if "-flto" in flags else ["-fstack-usage"]
    files = [f"{source.stem}.o", "-o", f"{source.stem}.elf"]
    _run([*compiler, "-c", source.name, "-o", files[0]], source.parent)
    if recipe.linker == "lld":
        _run(["ld.lld", *link, *files, *_libraries(recipe.target)], source.parent)
    else:
        driver = [target.gcc, *(flags if recipe.compiler == "gcc" else target.machine.split())]
        options = [option if option[1] == "T" else f"-Wl,{option}" for option in link]
        _run([*driver, *target.libc, "-nostartfiles", *options, *files], source.parent)


@cache
def _libraries(target_name: str) -> list[str]:
    """The folders and libraries that gcc gives its own linker."""
    target = TARGETS[target_name]
    command = [target.gcc, *target.machine.split(), *target.libc, "-###", "-lm"]
    words = _run(command, Path()).stderr.replace('"', "").split()
    return [word for word in words if word.startswith(("-L", "-l"))]


def _run_rustc(source: Path, recipe: Recipe, link: list[str], sysroot: Path | None) -> None:
    command = ["rustc", source.name, "-o", f"{source.stem}.elf", "--edition=2024"]
    command += [f"--target={TARGETS[recipe.target].rust_triple}", f"-Clinker={_rust_lld()}"]
    command += [f"--sysroot={sysroot}"] if sysroot else []
    command += [f"-Clink-args={' '.join(link)}", "-Cpanic=abort", "-Ccodegen-units=1"]
    _run([*command, "-Zemit-stack-sizes", *recipe.flags.split()], source.parent)


@cache
def _rust_lld() -> Path:
    toolchain = _run(["rustc", "--print", "sysroot"], Path()).stdout.strip()
    return next(Path(toolchain).glob("lib/rustlib/*/bin/rust-lld"))


def _run(command: list[str], folder: Path) -> subprocess.CompletedProcess:
    environment = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True, text=True
    )


def stack_sizes(path: Path) -> dict[int, int]:
    """What `-Z emit-stack-sizes` wrote. It books outlined code to the functions that it is from."""
    elf = ELFFile(io.BytesIO(path.read_bytes()))
    stream, frames = io.BytesIO(elf.get_section_by_name(".stack_sizes").data()), {}
    read_size = elf.structs.Elf_uleb128("").parse_stream
    while word := stream.read(4):
        frames[int.from_bytes(word, "little") & ~1] = read_size(stream)
    outlined = {f.address for f in functions_of(path) if f.is_glue}
    return {address: size for address, size in frames.items() if address not in {0, *outlined}}
