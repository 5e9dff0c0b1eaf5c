"""A link that fails for lack of room is measured. Expected overruns are the linker's own."""

import json
import re
import subprocess

import pytest

from tests.cargo_projects import manifest, sizer
from tests.gate.copied import posix_only

pytestmark = posix_only

MEMORY = """MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 1 << 13 /* FLASH : ORIGIN = 0, LENGTH = 1 */
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 4K
}
"""
SCRIPT = """INCLUDE memory.x
ENTRY(reset)
SECTIONS {
  .text : { *(.text*) *(.rodata*) } > FLASH
  .bss : { *(.bss*) end = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx*) }
}
ASSERT(end + 1K <= ORIGIN(RAM) + LENGTH(RAM), "region RAM overflowed with stack")
"""
GCC = "arm-none-eabi-gcc -mcpu=cortex-m4 -mthumb -Os -g -nostdlib"
CLANG = "clang --target=thumbv7em-none-eabi -g -nostdlib"
LINK = f"{GCC} -Tlink.ld fw.c"
CMAKE = """cmake_minimum_required(VERSION 3.13)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(fw C)
add_executable(fw.elf fw.c)
target_link_options(fw.elf PRIVATE -nostdlib -L${CMAKE_SOURCE_DIR} -Wl,--script=link.ld,-Map,fw.map)
"""


def source(flash, ram=4, more=""):
    text = f"const char table[{flash}] = {{1}}; volatile char buffer[{ram}]; void missing(void);\n"
    return {"fw.c": text + f"void reset(void) {{ buffer[0] = table[buffer[1]]; {more} }}\n"}


def project(build, keys="elf = 'fw.elf'\nmemory = 'memory.x'"):
    return source(4000) | {
        "memory.x": MEMORY,
        "link.ld": SCRIPT,
        "CMakeLists.txt": CMAKE,
        ".gitignore": "*.elf\n*.o\n*.bin\n*.map\nbuild\ntarget\nCargo.lock\n",
        "sizer.toml": f"[image.fw]\nbuild = '''{build}'''\n{keys}\n",
    }


def linker_says(repo, build):
    done = subprocess.run(build, shell=True, cwd=repo.root, capture_output=True, text=True)
    return max(map(int, re.findall(r"overflowed by (\d+)", done.stdout + done.stderr)))


def overruns(image):
    assert image.error is None
    return {rule.subject: rule.excess for rule in image.rules if rule.rule == "link"}


def products(repo):
    files = (file for suffix in ("elf", "bin") for file in repo.root.parent.rglob(f"*.{suffix}"))
    return [file.name for file in files if "CMakeFiles" not in file.parts]


@pytest.fixture(autouse=True)
def _toolchain(program):
    program("arm-none-eabi-gcc")


@pytest.mark.parametrize(
    ("tool", "build", "elf"),
    [
        ("sh", f"{LINK} -o fw.elf && cp fw.elf ../flashed.elf", "fw.elf"),
        ("sh", f"{GCC} -c fw.c && arm-none-eabi-ld -T link.ld fw.o -o fw.elf", "fw.elf"),
        ("ld.lld", f"{GCC} -c fw.c && ld.lld --script link.ld fw.o -o fw.elf", "fw.elf"),
        ("clang", f"{CLANG} -Tlink.ld fw.c -o fw.elf", "fw.elf"),
        ("cmake", "cmake -B build -DCMAKE_BUILD_TYPE=Debug && cmake --build build", "build/fw.elf"),
        # As Zephyr does, with a first link that the second one needs.
        ("sh", f"{LINK} -o first.elf && {LINK} -o fw.elf && cp fw.elf ../flashed.elf", "fw.elf"),
        ("sh", f"{LINK} -o out.elf && arm-none-eabi-objcopy out.elf fw.elf", "fw.elf"),
    ],
    ids=["gcc", "ld", "lld", "clang", "cmake", "two links", "copied"],
)  # fmt: skip
def test_the_overrun_and_its_cause_are_told_and_no_file_is_left(repo, program, tool, build, elf):
    program(tool)
    repo.commit(project(build, f"elf = '{elf}'\nmemory = 'memory.x'"))
    repo.commit(source(10000))
    (image,) = repo.check().images
    by = linker_says(repo, build)
    assert (overruns(image), image.headroom, products(repo)) == ({"FLASH": by}, -by, [])
    if "first" in build or "cmake" in build:
        top = repo.check(base="HEAD^").images[0].diff.account[0]
        assert (top.name, top.bytes) == ("table", 6000)
    assert repo.has_no_worktree()


def test_an_assertion_that_gives_no_number(repo):
    repo.commit(project(f"{LINK} -o fw.elf", "elf = 'fw.elf'\nwarn = 'memory'") | source(8, 3500))
    (image,) = repo.check().images
    assert (overruns(image), image.ok) == ({"RAM": 3500 + 1024 - 4096}, False)
    assert image.rules[0].space == "ram"


def test_two_regions_and_a_map_that_keeps_their_true_lengths(repo):
    build = f"{LINK} -o first.elf && {LINK} -Wl,-Map=final.map -o fw.elf && cp final.map fw.map"
    repo.commit(project(build, "elf = 'fw.elf'\nmemory = 'fw.map'") | source(9000, 5000))
    (image,) = repo.check().images
    assert overruns(image) == {"FLASH": -image.headroom, "RAM": 5000 - 4096}
    assert image.capacity == 8192


def test_an_image_that_is_only_a_bin(repo):
    build = f"{LINK} -o fw.elf && arm-none-eabi-objcopy -O binary fw.elf fw.bin"
    repo.commit(project(build, "bin = 'fw.bin'\nmemory = 'memory.x'\nmax_growth = 0"))
    repo.commit(source(10000))
    (image,) = repo.check(base="HEAD^").images
    assert overruns(image) == {"FLASH": linker_says(repo, build)} and products(repo) == []
    assert [rule.value for rule in image.rules if rule.rule == "max_growth"] == [6000]


@pytest.mark.parametrize(
    ("build", "more"),
    [
        (f"{LINK} -o fw.elf", "missing();"),
        (f"{LINK} -o test.elf && {LINK} -Tlarge.ld -o fw.elf", ""),
        ("echo \"region 'FLASH' overflowed by 4 bytes\"; false", ""),
    ],
    ids=["undefined too", "another program", "only words"],
)
def test_any_other_failure_is_an_error(repo, build, more):
    large = {"large.ld": SCRIPT.replace("INCLUDE memory.x", MEMORY.replace("13", "20"))}
    repo.commit(project(build.replace("-Tlink.ld fw.c -Tl", "fw.c -Tl")) | large)
    repo.commit(source(10000, more=more))
    assert "exited with" in repo.check().images[0].error
    assert products(repo) == []


def test_an_image_that_fits_is_measured_beside_one_that_does_not(repo):
    build = f"{LINK} -o fw.elf && {GCC} -Tlink.ld small.c -o small.elf"
    keys = f"elf = 'fw.elf'\n[image.small]\nelf = 'small.elf'\nbuild = '''{build}'''"
    repo.commit(project(build, keys) | source(10000) | {"small.c": source(100)["fw.c"]})
    large, small = repo.check().images
    assert overruns(large) == {"FLASH": linker_says(repo, build)}
    assert small.ok and products(repo) == []


def test_every_command_that_builds_answers(repo):
    repo.commit(project(f"{LINK} -o fw.elf"))
    repo.commit(source(5000))
    culprit = repo.commit(source(10000))
    repo.commit(source(10004))

    def answer(*arguments, status=0):
        done = sizer(repo.root, *arguments)
        assert done.returncode == status, done.stderr
        return done.stdout

    change = json.loads(answer("diff", "HEAD~3", "-f", "json"))
    assert change["flash"]["delta"] == 6004 and "does not link" in " ".join(change["notes"])
    answer("prove", "HEAD~3", "--level", "code", status=1)
    assert "reset" in answer("why", "table")
    assert json.loads(answer("bisect", "HEAD~3", "HEAD", "-f", "json"))["commit"] == culprit
    assert not json.loads(answer("history", "HEAD~3..", "-f", "json"))["unbuilt"]
    answer("check", "--base", "HEAD~3", "-f", "json", "-o", "../report.json", status=1)
    comment = answer("comment", "../report.json", "--dry-run")
    assert "Does not fit" in comment and "does not link" in comment and "+6,004 B" in comment


def test_cargo_prices_a_feature_that_does_not_fit(repo, program):
    program("cargo")
    arguments = '["-nostartfiles", "-static", "-Tlink.x"]'
    tell = 'println!("cargo:rustc-link-arg={a}")'
    files = {
        "Cargo.toml": manifest("fw", '[features]\nbig = []\n[profile.release]\npanic = "abort"'),
        ".cargo/config.toml": '[build]\nrustflags = ["-Crelocation-model=static"]\n',
        "link.x": """MEMORY { FLASH : ORIGIN = 0x400000, LENGTH = 8K }
            SECTIONS { .text : { *(.text* .rodata*) } > FLASH /DISCARD/ : { *(.eh_frame* .note*) } }
            """,
        "build.rs": f'fn main() {{ for a in {arguments} {{ {tell} }} }}',
        "src/main.rs": """#![no_std] #![no_main]
            static TABLE: [u8; N] = [7; N];
            const N: usize = if cfg!(feature = "big") { 10000 } else { 4000 };
            #[no_mangle] extern "C" fn _start() -> ! { loop { core::hint::black_box(&TABLE); } }
            #[panic_handler] fn halt(_: &core::panic::PanicInfo) -> ! { loop {} }
            """,
        ".gitignore": "target\n",
    }  # fmt: skip
    repo.commit(files)
    result = json.loads(sizer(repo.root, "features", "-f", "json").stdout)
    assert result["features"][0]["flash"]["delta"] == 6000
    by = linker_says(repo, "cargo build --release --features big")
    assert f"with big does not link: FLASH overflows by {by:,} B" in " ".join(result["notes"])
