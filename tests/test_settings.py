"""A diff names the feature, option or version behind a change, and the line that asks for it."""

import json
import subprocess
import sys
import tomllib

import pytest

import sizer
from sizer.projects.cargo.settings import toml_lines
from sizer.render.comment import draw_comment
from sizer.workflows.reports import merge
from tests.cli import run
from tests.gate.helpers import Repository
from tests.paths import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="links ELF files for the host")

MAIN = """#![no_std]
#![no_main]
static TABLE: [u8; dsp::STEPS] = [7; dsp::STEPS];
#[no_mangle]
extern "C" fn _start() -> ! { loop { core::hint::black_box((&TABLE, &dsp::TRIM)); } }
#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! { loop {} }
"""
DSP = """#![no_std]
pub const STEPS: usize = 64;
const LENGTH: usize = if cfg!(feature = "lab") { 4160 } else { 64 };
pub static TRIM: [u8; LENGTH] = [3; LENGTH];
"""
PROGRAM = """[package]
name = "fw"
version = "0.1.0"
edition = "2021"
[profile.release]
panic = "abort"
debug = 1
opt-level = "s"
[features]
calibrate = ["dep:calib"]
[dependencies]
dsp = { path = "dsp" }
calib = { path = "calib", optional = true }
[build-dependencies]
dsp = { path = "dsp", features = ["for-host"] }
"""


def library(name, rest="", version="0.1.0"):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n{rest}'


def budget(build, elf, rules=""):
    return f"[image.fw]\nelf = '{elf}'\nbuild = '{build}'\n{rules}"


def cargo_budget(build="cargo build --release", rules=""):
    return budget(build, "target/release/fw", rules)


@pytest.fixture
def crate(tmp_path, program, monkeypatch):
    program("cargo")
    for name in "CARGO_TARGET_DIR", "RUSTFLAGS":
        monkeypatch.delenv(name, raising=False)
    repository = Repository(tmp_path / "project")
    features = '[features]\nlab = ["tables"]\ntables = []\nfor-host = []\n'
    uses_lab = '[dependencies.dsp]\npath = "../dsp"\nfeatures = [\n  "lab",\n]\n'
    files = {
        "Cargo.toml": PROGRAM,
        "build.rs": 'fn main() { println!("cargo:rustc-link-arg-bins=-nostartfiles"); }',
        "src/main.rs": MAIN,
        "dsp/Cargo.toml": library("dsp", features),
        "dsp/src/lib.rs": DSP,
        "calib/Cargo.toml": library("calib", uses_lab),
        "calib/src/lib.rs": "#![no_std]\n",
        "build.sh": "cargo build --release",
        "sizer.toml": cargo_budget("sh build.sh"),
        ".gitignore": "target\nCargo.lock\n",
    }
    repository.commit(files)
    return repository


def changes(diff):
    return [(each.name, each.base, each.head, each.at) for each in diff.settings]


def test_a_feature_that_a_script_turns_on_through_another_crate(crate):
    crate.commit(
        {
            "build.sh": "cargo build --release --features calibrate",
            "sizer.toml": cargo_budget("sh build.sh", "forbid = ['feature:dsp/tables']"),
        }
    )
    check = crate.check(base="HEAD^")
    (image,) = check.images
    assert changes(image.diff) == [
        ("dsp/lab", "off", "on", "calib/Cargo.toml:8"),
        ("fw/calibrate", "off", "on", "sizer.toml:3"),
        ("dsp/tables", "off", "on", "dsp/Cargo.toml:6"),
        ("calib", None, "0.1.0", "Cargo.toml:13"),
    ]
    assert [each.follows for each in image.diff.settings] == [
        (), (), ("dsp/lab",), ("fw/calibrate",),
    ]  # fmt: skip
    row = image.diff.account[0]
    assert (row.name, row.bytes, row.settings[0]) == ("dsp::TRIM", 4096, "dsp/lab")
    (rule,) = (rule for rule in image.rules if not rule.ok)
    assert "calib (calib/Cargo.toml:8), through dsp/lab" in rule.message
    assert "calib/Cargo.toml:8" in draw_comment(merge({crate.root: check}))

    why = json.loads(run("why", "target/release/fw", "dsp", "-f", "json", cwd=crate.root).stdout)
    path = [(step["name"], step["features"], step["at"]) for step in why["dependency_path"]]
    assert path == [("fw", ["calibrate"], None), ("dsp", ["lab", "tables"], "Cargo.toml:12")]


def test_forbid_goes_by_what_was_compiled_for_the_image(crate):
    entries = ["dsp/for-host", "dsp/lab", "calib/*", "dsp/labs"]
    rules = f"forbid = {[f'feature:{entry}' for entry in entries]}"
    crate.write({"sizer.toml": cargo_budget(rules=rules)})
    for build in True, False:
        (image,) = crate.check(build=build).images
        assert [(rule.ok, rule.warn) for rule in image.rules] == [(True, False)] * 3 + [
            (False, True)
        ]
    altered = "cargo build --release && strip -g -o fw.elf target/release/fw"
    crate.write({"sizer.toml": budget(altered, "fw.elf", rules)})
    assert "cannot tell whether dsp/for-host is on" in crate.check().images[0].error


def test_features_names_the_manifest_that_keeps_a_feature_on(crate):
    done = run("features", "dsp/lab", "--features", "calibrate", cwd=crate.root)
    assert "calib (calib/Cargo.toml:8) turns it on" in " ".join(done.stdout.split())


def test_versions_profile_keys_flags_and_a_secret_variable(crate, monkeypatch):
    monkeypatch.setenv("WIFI_KEY", "hunter2-horse")
    dsp = (crate.root / "dsp/Cargo.toml").read_text().replace("0.1.0", "0.2.0")
    config = '[env]\nWIFI_KEY = ""\n[build]\nrustflags = [\n  "-C", "code-model=small",\n]\n'
    manifest = PROGRAM.replace('"s"', "3")
    crate.commit({"Cargo.toml": manifest, "dsp/Cargo.toml": dsp, ".cargo/config.toml": config})
    check = crate.check(base="HEAD^")
    assert changes(check.images[0].diff) == [
        ("-C code-model", None, "small", ".cargo/config.toml:5"),
        ("WIFI_KEY", None, "…", None),
        ("opt-level", "s", "3", "Cargo.toml:8"),
        ("dsp", "0.1.0", "0.2.0", "dsp/Cargo.toml:3"),
    ]
    crate.commit({"src/main.rs": MAIN.replace("[7;", "[8;")})
    (image,) = crate.check(base="HEAD^").images
    assert image.diff.settings == ()


FUNCTIONS = "".join(
    f"int step{n}(int x) {{ CHECK(x, {n}); return x * {n + 3}; }}\n" for n in range(12)
)
CHECKED = """
volatile int port;
#if CHECKS
#define CHECK(x, n) if (x > n * 1000) port = x ^ n
#else
#define CHECK(x, n)
#endif
void _start(void) {}
"""


def configured(folder, program, *, lines, **options):
    """A build as Zephyr leaves it: with its options as symbols, below a prj.conf."""
    (folder / "build").mkdir(parents=True)
    (folder / "prj.conf").write_bytes(lines)
    (folder / "main.c").write_text(CHECKED + FUNCTIONS)
    symbols = [f"-Wl,--defsym,CONFIG_{name}={value}" for name, value in options.items()]
    elf = folder / "build/zephyr.elf"
    done = subprocess.run(
        [program("gcc"), "-nostdlib", "-static", *symbols, folder / "main.c", "-o", elf]
    )
    assert done.returncode == 0
    return elf


def test_the_kconfig_option_with_a_changed_line_comes_first(tmp_path, program, monkeypatch):
    base = configured(tmp_path / "a", program, lines=b"CONFIG_GPIO=y\n", GPIO=1, PIN=27182)
    head = configured(
        tmp_path / "b",
        program,
        lines=b"\xef\xbb\xbfCONFIG_GPIO=y\r\nCONFIG_SHELL=y\r\n",
        **{"GPIO": 1, "PIN": 314159, "SHELL": 1, "LOG": 1, "LOG_LEVEL": 3, "LOG_SIZE": 1024},
    )
    first, *rest = sizer.diff(base, head).settings
    assert (first.name, first.at) == ("CONFIG_SHELL", "prj.conf:2")
    assert {each.follows for each in rest} == {("CONFIG_SHELL",)}

    monkeypatch.chdir(tmp_path)  # where no commit holds anything
    sizer.load(head).save("head.json")
    assert sizer.diff("head.json", head).settings == ()
    saved = {each.name: each.head for each in sizer.diff(base, "head.json").settings}
    assert (saved["CONFIG_PIN"], saved["CONFIG_LOG_SIZE"]) == ("…", "1024")


def test_an_sdkconfig_is_read_and_one_side_alone_gives_a_note(tmp_path, program):
    pair = [configured(tmp_path / side, program, lines=b"") for side in "ab"]
    (tmp_path / "b/sdkconfig").write_text('CONFIG_NANO=y\nCONFIG_NAME="a b"\n')
    (tmp_path / "b/sdkconfig.defaults").write_text("# Smaller\nCONFIG_NANO=y\n")
    alone = sizer.diff(*pair)
    assert alone.settings == ()
    assert any("Kconfig" in note for note in alone.notes)
    (tmp_path / "a/sdkconfig").write_text('# CONFIG_NANO is not set\nCONFIG_NAME="a b"\n')
    assert changes(sizer.diff(*pair)) == [("CONFIG_NANO", None, "y", "sdkconfig.defaults:2")]


def test_a_macro_that_changes_many_functions_is_one_row(tmp_path, program):
    program("cmake"), program("gcc")
    script = (
        "cmake_minimum_required(VERSION 3.16)\nproject(fw C)\nadd_executable(fw main.c other.c)\n"
        "target_link_options(fw PRIVATE -nostdlib -static)\nadd_compile_definitions(CHECKS=0)\n"
        "target_compile_options(fw PRIVATE -Os -g -fno-asynchronous-unwind-tables)\n"
    )
    build = "cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON && cmake --build build"
    repository = Repository(tmp_path / "project")
    other = "int other(int x) { return x%s; }\n"
    files = {"main.c": CHECKED + FUNCTIONS, "other.c": other % "", "CMakeLists.txt": script}
    repository.commit({**files, "sizer.toml": budget(build, "build/fw"), ".gitignore": "build\n"})
    repository.commit(
        {"CMakeLists.txt": script.replace("CHECKS=0", "CHECKS=1"), "other.c": other % " / 7 % 5"}
    )
    diff = repository.check(base="HEAD^").images[0].diff
    assert changes(diff) == [("-DCHECKS", "0", "1", "CMakeLists.txt:5")]
    changed = [(r.count, r.at, r.settings) for r in diff.account if r.reason == "changed"]
    assert changed == [(12, "CMakeLists.txt:5", ("-DCHECKS",)), (0, "other.c:1", ())]
    assert sum(row.bytes for row in diff.account) == diff.flash.delta


def test_a_submodule_is_named_with_its_commits(tmp_path, program):
    program("gcc")
    sdk, repository = Repository(tmp_path / "sdk"), Repository(tmp_path / "project")
    old = sdk.commit({"sdk.c": "void _start(void) {}\n"})
    repository.git("submodule", "add", sdk.root, "sdk")
    build = "gcc -nostdlib -static sdk/sdk.c -o fw.elf"
    repository.commit({"sizer.toml": budget(build, "fw.elf"), ".gitignore": "fw.elf\n"})
    new = sdk.commit({"sdk.c": CHECKED + FUNCTIONS})
    repository.git("submodule", "update", "--remote")
    repository.commit({})
    diff = repository.check(base="HEAD^").images[0].diff
    assert changes(diff) == [("sdk", old[:12], new[:12], ".gitmodules:2")]


def keys_of(table, outer=()):
    for key, value in table.items():
        yield (*outer, key)
        if isinstance(value, dict):
            yield from keys_of(value, (*outer, key))


TOML = '''top = 1 # [not.a.table]
[target.'cfg(any(a, b = "]"))'.dependencies]
text = """
[nor.this]
"""
serde.features = ["a", # "b"
  'c']
"log" = { version = "1", features = [
  "std" ], optional = true }
[[bin]]
name = "x"
[ profile . release ]
when = 1979-05-27 07:32:00.5
lto = true
'''


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_line_of_each_toml_key_is_found(end):
    lines = toml_lines(TOML.replace("\n", end))
    table = ("target", 'cfg(any(a, b = "]"))', "dependencies")
    assert lines[(*table, "serde", "features", "c")] == 7
    assert lines[(*table, "log", "features", "std")] == lines[(*table, "log", "optional")] == 9
    assert lines["profile", "release", "lto"] == 14
    for text in TOML, (ROOT / "pyproject.toml").read_text("utf-8"):
        assert set(keys_of(tomllib.loads(text))) <= toml_lines(text).keys()


def test_a_feature_is_named_when_it_keeps_the_image_from_linking(crate):
    script = """MEMORY { FLASH : ORIGIN = 0x400000, LENGTH = 4K }
        SECTIONS { .text : { *(.text* .rodata*) } > FLASH /DISCARD/ : { *(.eh_frame* .note*) } }"""
    arguments = '["-nostartfiles", "-static", "-Tlink.x"]'
    tell = f'for a in {arguments} {{ println!("cargo:rustc-link-arg={{a}}") }}'
    config = '[build]\nrustflags = ["-Crelocation-model=static"]\n'
    crate.commit(
        {"link.x": script, ".cargo/config.toml": config, "build.rs": f"fn main() {{ {tell} }}"}
    )
    crate.commit({"build.sh": "cargo build --release --features calibrate"})
    (image,) = crate.check(base="HEAD^").images
    assert (image.error, image.ok) == (None, False)
    assert changes(image.diff)[0] == ("dsp/lab", "off", "on", "calib/Cargo.toml:8")
    assert not any("not compared" in note for note in image.diff.notes)
