#!/usr/bin/env python3
"""Rebuild the test firmware in built/, and expected.json. README.md lists the tools needed."""

from __future__ import annotations

import argparse
import fnmatch
import json
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILT = HERE / "built"
EPOCH = "1767225600"  # 2026-01-01, the date in the ESP app descriptor.

# Board name: Rust target and linker script.
BOARDS = {
    "m4": ("thumbv7em-none-eabihf", "link.x"),
    "c6": ("riscv32imac-unknown-none-elf", "linkall.x"),
}


def run(*command: str | Path, cwd: Path = HERE, env: dict[str, str] | None = None) -> str:
    """Run a tool and return its output; its errors go to the terminal."""
    words = [str(word) for word in command]
    if shutil.which(words[0]) is None:
        sys.exit(f"build.py: {words[0]} is not on PATH")
    environment = {**os.environ, "LC_ALL": "C", "SOURCE_DATE_EPOCH": EPOCH, **(env or {})}
    done = subprocess.run(
        words, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    if done.returncode:
        sys.exit(f"build.py: failed: {shlex.join(words)}")
    return done.stdout


def remap(text: str, prefixes: dict[Path, str]) -> str:
    for old in sorted(prefixes, key=lambda path: -len(str(path))):
        text = text.replace(str(old), prefixes[old])
    return text


def store(name: str, elf: Path, link_map: str | None, work: Path) -> None:
    """Copy a finished build into built/, unless it holds a path of the build machine."""
    data = elf.read_bytes()
    for private in (f"{HERE}/", f"{work}/", f"{Path.home()}/", "index.crates"):
        if private.encode() in data or private in (link_map or ""):
            sys.exit(f"build.py: {name} still holds the path {private}")
    (BUILT / f"{name}.elf").write_bytes(data)
    if link_map is not None:
        (BUILT / f"{name}.map.xz").write_bytes(lzma.compress(link_map.encode()))


@dataclass(frozen=True)
class Rust:
    """One build of the Cargo workspace."""

    board: str
    feature: str | None = None
    keep_map: bool = False
    relocs: bool = False
    mangling: str = "legacy"
    dwarf5: bool = False

    def build(self, name: str, work: Path) -> None:
        target, script = BOARDS[self.board]
        package = f"board_{self.board}"
        source = HERE / "rust"
        cargo = ["cargo", "-Zbuild-std=core"]
        env = {"RUSTC_BOOTSTRAP": "1", "CARGO_TARGET_DIR": str(work / "target")}
        run("cargo", "fetch", "--locked", "--target", target, cwd=source)
        prefixes = rust_prefixes(work)

        # Flags for every crate. Builds that agree on these share their compiled dependencies.
        flags = [f"--remap-path-prefix={old}={new}" for old, new in prefixes.items()]
        flags += ["-Zunstable-options", f"-Csymbol-mangling-version={self.mangling}"]
        link_map = work / f"{name}.map"
        link = [f"-L{source / package}", f"-T{script}", f"-Map={link_map}"]
        linker = []
        if self.relocs:
            link.append("--emit-relocs")
        if self.dwarf5:
            env["CARGO_PROFILE_RELEASE_DEBUG"] = "2"
            flags += ["-Cdwarf-version=5", "-Cforce-unwind-tables=yes"]
            # lld drops .ARM.exidx whenever link.x discards it; GNU ld lets exidx.x claim it.
            linker = ["-Clinker=arm-none-eabi-ld", "-Clinker-flavor=ld"]
            link = [f"-T{source / package}/exidx.x", *link, "--compress-debug-sections=zlib"]
        else:
            # This crate is outside LTO, so the DWARF of all its dropped functions would stay.
            cargo += ["--config", "profile.release.package.compiler_builtins.debug=0"]
        if self.board == "m4":
            link.append("--nmagic")  # No page padding in the file.
        env["CARGO_ENCODED_RUSTFLAGS"] = "\x1f".join(flags)

        command = [*cargo, "rustc", "--release", "--locked", "--target", target, "-p", package]
        if self.feature:
            command += ["--features", f"engine/{self.feature}"]
        command += ["--", *linker, *(f"-Clink-arg={word}" for word in link)]
        run(*command, cwd=source, env=env)

        elf = work / f"{name}.elf"
        shutil.copyfile(work / "target" / target / "release" / package, elf)
        if self.relocs:
            run("llvm-objcopy", "--strip-debug", elf)
        text = None
        if self.keep_map:
            # rustc links from a temporary folder with a random name.
            text = re.sub(r"/rustc\w{6}/", "/rustc/", remap(link_map.read_text(), prefixes))
        store(name, elf, text, work)


def rust_prefixes(work: Path) -> dict[Path, str]:
    """Folders of the build machine and what to call them. Where two match, the later wins."""
    sysroot = Path(run("rustc", "--print", "sysroot").strip())
    commit = run("rustc", "-vV").partition("commit-hash: ")[2].split()[0]
    cargo_home = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"))
    registries = sorted((cargo_home / "registry/src").iterdir())
    return {
        HERE / "rust": "/firmware/rust",
        work: "/build",
        sysroot: "/rust",
        sysroot / "lib/rustlib/src/rust": f"/rustc/{commit}",
        **dict.fromkeys(registries, "/cargo/registry/src/crates"),
    }


GCC_FLAGS = ("-Os", "-g", "-Wall", "-ffunction-sections", "-fdata-sections")
CXX_FLAGS = ("-std=c++17", "-fno-exceptions", "-fno-rtti", "-funwind-tables")
CORTEX_M4 = ("-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=soft")
CORTEX_M0 = ("-mthumb", "-mcpu=cortex-m0")


@dataclass(frozen=True)
class Gcc:
    """One build with a GNU toolchain. Sources are patterns, relative to the folder."""

    prefix: str
    folder: str
    sources: tuple[str, ...]
    flags: tuple[str, ...]
    libraries: tuple[str, ...]
    components: tuple[str, ...] = ()
    blob: str | None = None
    keep_map: bool = False
    relocs: bool = False

    def compile(self, patterns: Sequence[str], out: Path) -> list[str]:
        """Compile sources, and return the objects' paths relative to `out`."""
        source = HERE / self.folder
        flags = [*GCC_FLAGS, *self.flags, "-Icomponents"]
        toolchain = Path(shutil.which(f"{self.prefix}gcc") or "").parent.parent
        flags.append(f"-fdebug-prefix-map={toolchain}=/toolchain")
        flags.append(f"-fdebug-prefix-map={source}=/firmware/{self.folder}")
        objects = []
        for path in (path for pattern in patterns for path in sorted(source.glob(pattern))):
            name = path.relative_to(source)
            target = out / f"{name}.o"
            target.parent.mkdir(parents=True, exist_ok=True)
            extra = (*CXX_FLAGS, f"-frandom-seed={name}") if path.suffix == ".cpp" else ()
            run(f"{self.prefix}gcc", *flags, *extra, "-c", name, "-o", target, cwd=source)
            objects.append(f"{name}.o")
        return objects

    def build(self, name: str, work: Path) -> None:
        source, out = HERE / self.folder, work / name
        shutil.rmtree(out, ignore_errors=True)
        gcc, objcopy = f"{self.prefix}gcc", f"{self.prefix}objcopy"
        inputs = self.compile(self.sources, out)
        if self.blob:
            blob = source / self.blob
            formats = ("-I", "binary", "-O", "elf32-littlearm", "-B", "arm")
            rename = "--rename-section=.data=.rodata.blob,alloc,load,readonly,data,contents"
            run(objcopy, *formats, rename, blob.name, out / f"{blob.name}.o", cwd=blob.parent)
            inputs.append(f"{blob.name}.o")
        for component in self.components:
            archive = f"components/{component}/lib{component}.a"
            members = self.compile([f"components/{component}/*.c"], out)
            run(f"{self.prefix}ar", "rcsD", archive, *members, cwd=out)
            inputs.append(archive)

        # Copies of the toolchain's libraries, without the DWARF that names their builder's folders.
        (out / "toolchain").mkdir()
        for library in self.libraries:
            original = run(gcc, *self.flags, f"-print-file-name={library}").strip()
            run(objcopy, "--strip-debug", original, out / "toolchain" / library)
            inputs.append(f"toolchain/{library}")

        link = ["-nostdlib", "-T", str(source / "link.ld")]
        link.append("-Wl,--gc-sections,--nmagic,-z,noexecstack,-Map=firmware.map")
        if self.relocs:
            link.append("-Wl,--emit-relocs")
        elf = out / f"{name}.elf"
        run(gcc, *self.flags, *inputs, *link, "-o", elf.name, cwd=out)
        if self.relocs:
            run(objcopy, "--strip-debug", elf)
        store(name, elf, (out / "firmware.map").read_text() if self.keep_map else None, work)


def gcc_builds() -> dict[str, Gcc]:
    c = Gcc(
        "arm-none-eabi-",
        "c",
        sources=("app/*.c", "app/*.S"),
        flags=CORTEX_M4,
        libraries=("libgcc.a", "libc_nano.a"),
        components=("sensor", "proto"),
        blob="app/banner.txt",
    )
    m0 = replace(c, flags=CORTEX_M0)
    cpp = replace(c, sources=("app/startup.c", "cpp/*.cpp"), components=("proto",), blob=None)
    xtensa = Gcc(
        "xtensa-lx106-elf-",
        "xtensa",
        sources=("*.c",),
        flags=("-ffreestanding", "-mlongcalls", "-Wno-parentheses"),
        libraries=("libgcc.a",),
    )
    return {
        "c-base": replace(c, keep_map=True),
        "c-base-relocs": replace(c, relocs=True),
        "c-grown": replace(c, flags=(*CORTEX_M4, "-DGROWN"), keep_map=True),
        "c-m0": m0,
        "c-m0-relocs": replace(m0, relocs=True),
        "cpp-base": replace(cpp, keep_map=True),
        "cpp-base-relocs": replace(cpp, relocs=True),
        "xtensa-base": replace(xtensa, keep_map=True),
        "xtensa-base-relocs": replace(xtensa, relocs=True),
    }


def all_builds() -> dict[str, Rust | Gcc]:
    """Every build, ordered so that those with the same compiler flags are neighbours."""
    builds: dict[str, Rust | Gcc] = {**gcc_builds()}
    for board in BOARDS:
        builds[f"{board}-base"] = Rust(board, keep_map=True)
        builds[f"{board}-leak"] = Rust(board, "leak", keep_map=True)
        builds[f"{board}-leak-relocs"] = Rust(board, "leak", relocs=True)
        for feature in ("fixed", "variants", "diag", "float", "unused"):
            builds[f"{board}-{feature}"] = Rust(board, feature)
    builds["m4-edited"] = Rust("m4", "edited")
    for board in BOARDS:
        builds[f"{board}-leak-v0"] = Rust(board, "leak", mangling="v0")
    builds["m4-dwarf5"] = Rust("m4", "leak", dwarf5=True)
    return builds


SECTION_ROW = re.compile(
    r"^ *\[ *\d+\] (?P<name>\S+) +(?P<type>\S+) +(?P<address>[0-9a-f]{8}) [0-9a-f]+"
    r" (?P<size>[0-9a-f]+) [0-9a-f]+ +(?P<flags>[A-Za-z]*) ",
    re.MULTILINE,
)


def measure(elf: Path, work: Path) -> dict[str, object]:
    """What readelf and objcopy say about one ELF."""
    facts: dict[str, object] = {}
    if not elf.name.startswith("c6-"):
        prefix = "xtensa-lx106-elf-" if elf.name.startswith("xtensa-") else "arm-none-eabi-"
        image = work / "image.bin"
        run(f"{prefix}objcopy", "-O", "binary", elf, image)
        facts["raw_image"] = image.stat().st_size
    facts["sections"] = [
        {
            "name": row["name"],
            "type": row["type"],
            "address": int(row["address"], 16),
            "size": int(row["size"], 16),
        }
        for row in SECTION_ROW.finditer(run("readelf", "--sections", "--wide", elf))
        if "A" in row["flags"]
    ]
    return facts


def write_expected(work: Path) -> None:
    expected = {elf.stem: measure(elf, work) for elf in sorted(BUILT.glob("*.elf"))}
    text = json.dumps(expected, indent=2)
    # One section a line.
    text = re.sub(r'\{\s+("name"[^}]*)\}', lambda row: f"{{{' '.join(row[1].split())}}}", text)
    (HERE / "expected.json").write_text(text + "\n")


def main(arguments: Sequence[str] | None = None) -> None:
    builds = all_builds()
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"builds: {', '.join(builds)}")
    parser.add_argument("names", nargs="*", help="builds, or patterns like 'm4-*' (default: all)")
    parser.add_argument("--work", type=Path, help="keep intermediate files in this folder")
    options = parser.parse_args(arguments)
    patterns = options.names or ["*"]
    for pattern in patterns:
        if not fnmatch.filter(builds, pattern):
            parser.error(f"no build matches {pattern}")

    BUILT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for name, build in builds.items():
            if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
                print(name, flush=True)
                build.build(name, work)
        write_expected(work)


if __name__ == "__main__":
    main()
