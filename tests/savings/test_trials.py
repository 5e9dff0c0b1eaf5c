"""`advise --try`, on projects small enough to build many times."""

import json
import os
import re
import shutil
import subprocess
import tomllib

import pytest

import sizer
from tests.cli import run
from tests.savings.firmware import M4, RUST_LINK, RUST_START, SMALL

TRIPLE = "x86_64-unknown-linux-gnu"
ELF = f"target/{TRIPLE}/small/pump"


@pytest.fixture
def project(rust_bench, monkeypatch):
    for name in [
        name for name in os.environ if re.match("RUSTFLAGS|CARGO_(?!HOME)|RUSTC_BOOT", name)
    ]:
        monkeypatch.delenv(name)
    rust_bench.run("cargo --version")
    rust_bench.write("Cargo.toml", """
        [package]
        name = "pump"
        edition = "2021"
        [profile.release]
        panic = "abort"
        lto = true
        codegen-units = 1
        [profile.small]
        inherits = "release"
        opt-level = "s"
        overflow-checks = true
    """)  # fmt: skip
    rust_bench.write(
        ".cargo/config.toml",
        f'[build]\ntarget = "{TRIPLE}"\nrustflags = {json.dumps(RUST_LINK.split())}\n',
    )
    rust_bench.write(
        "src/main.rs",
        RUST_START + """fn main() {
            let (rates, n) = black_box(([1u32; 8], 3));
            writeln!(Uart, "{:?}", rates.get(n).map(|rate| rate * rates[n + 1] + rates[n + 2]));
        }""",
    )  # fmt: skip
    rust_bench.write(
        "sizer.toml", f'[image.fw]\nbuild = "cargo build --profile small"\nelf = "{ELF}"\n'
    )
    return rust_bench


def tried(bench, *options):
    done = run("advise", "--try", "--format", "json", "--patch", "p", *options, cwd=bench.folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def saved_by_patch(bench, elf):
    """With the budget's own command, before and after."""

    def size():
        shutil.rmtree(bench.folder / "out", ignore_errors=True)
        budget = tomllib.loads((bench.folder / "sizer.toml").read_text())
        subprocess.run(budget["image"]["fw"]["build"], shell=True, cwd=bench.folder, check=True)
        return sizer.load(bench.folder / elf).flash

    before = size()
    bench.run("git apply p")
    return before - size()


def test_each_lacking_setting_is_measured_and_the_patch_gives_the_best(project, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    manifest = project.folder / "Cargo.toml"
    manifest.write_bytes(b"# a pump\r\n" + manifest.read_bytes().strip().replace(b"\n", b"\r\n"))
    advice, progress = tried(project)
    *alone, together = advice["trials"]
    assert [trial["setting"] for trial in alone] == [
        'opt-level = "z"', "overflow-checks = false", "-Zlocation-detail=none", "-Zfmt-debug=none",
    ]  # fmt: skip
    assert re.search(r"2/4, about \d+ \w+ left", progress)
    assert not (project.folder / "target").exists()
    assert saved_by_patch(project, ELF) == together["bytes"] > 0
    assert manifest.read_bytes().startswith(b"# a pump\r\n")


def test_trials_stop_when_the_need_is_met(project):
    project.write("Cargo.toml", (project.folder / "Cargo.toml").read_text().replace('"s"', "0"))
    advice, _ = tried(project, "--need", "100")
    assert [trial["setting"] for trial in advice["trials"]] == ['opt-level = "s"']
    assert saved_by_patch(project, ELF) == advice["plan"]["bytes"] > 100


def with_library(project, features, source):
    project.write("dial/Cargo.toml", f'[package]\nname = "dial"\nedition = "2021"\n{features}')
    project.write("dial/src/lib.rs", f"#![no_std]\n{source}")
    with (project.folder / "Cargo.toml").open("a") as manifest:
        manifest.write('[dependencies]\ndial = { path = "dial" }\n')
    project.write("src/main.rs", RUST_START + "fn main() { black_box(dial::read(black_box(1))); }")


def test_a_default_feature_is_unused_only_if_no_code_changes_without_it(project):
    with_library(
        project,
        '[features]\ndefault = ["font", "trim", "read"]\nfont = []\ntrim = []\nread = []',
        """
        #[cfg(feature = "font")] #[used] static FONT: [u8; 3000] = [5; 3000];
        static TRIM: [u8; 500] = [7; 500];
        #[cfg(feature = "read")] #[inline(never)] pub fn read(n: usize) -> u8 {
            if cfg!(feature = "trim") { core::hint::black_box(&TRIM)[n % 500] } else { n as u8 }
        }""",
    )
    advice, _ = tried(project)
    trials = {trial["setting"]: trial for trial in advice["trials"]}
    font, trim, read = (trials[f"dial without {name}"] for name in ("font", "trim", "read"))
    assert (font["effect"], trim["effect"], read["bytes"]) == ("none", "removes", None)
    assert saved_by_patch(project, ELF) >= 3000
    assert 'features = ["trim", "read"]' in (project.folder / "Cargo.toml").read_text()


def test_a_stricter_defmt_filter_is_tried_and_turns_nothing_on(project):
    with (project.folder / ".cargo/config.toml").open("a") as config:
        config.write('\n[env]\nDEFMT_LOG = "error,app::net=debug,hal"\n')
    names = [trial["setting"] for trial in tried(project)[0]["trials"]]
    assert [name for name in names if name.startswith("DEFMT") and "+" not in name] == [
        f'DEFMT_LOG = "error,app::net={level},hal={level}"' for level in ("info", "warn")
    ]


COMPILE = f"arm-none-eabi-gcc {M4} {SMALL} -O0"
LINK = "-nostartfiles --specs=nano.specs --specs=nosys.specs -T board.ld"
WAYS_IN = {
    "command": (f"{COMPILE} {LINK} start.c main.c -o fw.elf", "fw.elf", {}),
    "make": (
        "make -B",
        "fw.elf",
        {"Makefile": f"fw.elf:\n\t{COMPILE} $(CFLAGS) {LINK} start.c main.c -o $@"},
    ),
    "cmake": (
        "cmake -B out && cmake --build out",
        "out/fw.elf",
        {
            "CMakeLists.txt": f"""
                cmake_minimum_required(VERSION 3.13)
                set(CMAKE_SYSTEM_NAME Generic)
                set(CMAKE_C_COMPILER arm-none-eabi-gcc)
                set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
                project(fw C)
                set(CMAKE_C_FLAGS "{M4} {SMALL} -O0")
                add_executable(fw.elf start.c main.c)
                target_link_options(fw.elf PRIVATE -nostartfiles --specs=nosys.specs
                    --specs=nano.specs -T${{CMAKE_SOURCE_DIR}}/board.ld)
            """
        },
    ),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_flags_of_c_are_tried_where_the_build_lets_them_in(bench, program, way):
    program("arm-none-eabi-gcc" if way == "command" else way)
    command, elf, files = WAYS_IN[way]
    for name, text in files.items():
        bench.write(name, text)
    bench.write("main.c", """
        #include <assert.h>
        volatile int level;
        int main(void) {
            assert(level < 5);
            return level * 3;
        }
    """)  # fmt: skip
    bench.write("sizer.toml", f'[image.fw]\nbuild = "{command}"\nelf = "{elf}"\n')
    advice, _ = tried(bench, "--need", "1M")
    saved = {trial["setting"]: trial["bytes"] for trial in advice["trials"]}
    assert saved["-Os"] > 0
    assert saved["-DNDEBUG"] > 1000
    assert not advice["plan"]["reached"]
    assert saved_by_patch(bench, elf) == advice["plan"]["steps"][0]["bytes"] >= saved["-DNDEBUG"]


@pytest.mark.parametrize(
    ("budget", "complaint"),
    [(None, "sizer init"), ('[image.fw]\nelf = "fw.elf"', "Set build")],
)
def test_it_says_what_a_project_lacks(tmp_path, budget, complaint):
    (tmp_path / ".git").mkdir()
    if budget:
        (tmp_path / "sizer.toml").write_text(budget)
    done = run("advise", "--try", cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr
