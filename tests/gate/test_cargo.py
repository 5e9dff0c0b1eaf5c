"""From a commit to a verdict, with real git and the host's Cargo."""

import json
import platform
import sys

import pytest

from tests.cli import run

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() != "x86_64",
    reason="the host must link x86-64 ELF files",
)

WORKSPACE = """\
[package]
name = "fw"
version = "0.1.0"
edition = "2021"
[dependencies]
op-ids = { path = "op-ids" }
[features]
float = ["op-ids/float"]
[profile.release]
opt-level = "s"
panic = "abort"
lto = true
codegen-units = 1
"""
LIBRARY = (
    '[package]\nname = "op-ids"\nversion = "0.1.0"\nedition = "2021"\n[features]\nfloat = []\n'
)
# Without these flags nothing links, so a base that lost them cannot pass.
CONFIG = '[build]\nrustflags = ["-Clink-arg=-nostartfiles"]\n'
MAIN = """\
#![no_std]
#![no_main]
use core::hint::black_box;

#[inline(never)]
fn link_import(name: &str, float: bool) -> usize {
    let _ = float;
    CHOICE
}

#[no_mangle]
extern "C" fn _start() -> ! {
    black_box(env!("CARGO_MANIFEST_DIR"));
    black_box(option_env!("SOURCE_DATE_EPOCH"));
    loop {
        black_box(link_import(black_box("add"), black_box(false)));
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
"""
ONLY_INT = "op_ids::int_id(name)"
BY_VALUE = "if float { op_ids::float_id(name) } else { op_ids::int_id(name) }"


def lookup(name, count, gate=""):
    names = ", ".join(f'"{name}_operation_{n}"' for n in range(count))
    return f"""
    {gate} #[inline(never)]
    pub fn {name}_id(name: &str) -> usize {{
        const NAMES: &[&str] = &[{names}];
        let wanted = name.as_ptr();
        core::hint::black_box(NAMES).iter().position(|n| n.as_ptr() == wanted).unwrap_or({count})
    }}"""


def sources(choice, gated=False):
    gate = '#[cfg(feature = "float")]' * gated
    if gated:
        choice = f"{gate} if float {{ return op_ids::float_id(name); }} {ONLY_INT}"
    return {
        "src/main.rs": MAIN.replace("CHOICE", choice),
        "op-ids/src/lib.rs": "#![no_std]" + lookup("int", 8) + lookup("float", 100, gate),
    }


def start(repo, rules, elf="target/release/fw", config=CONFIG):
    budget = f"[image.fw]\nbuild = 'cargo build --release --offline'\nelf = '{elf}'\n{rules}\n"
    files = {"Cargo.toml": WORKSPACE, "op-ids/Cargo.toml": LIBRARY, ".cargo/config.toml": config}
    repo.commit(files | {"sizer.toml": budget, ".gitignore": "target\n*.lock"} | sources(ONLY_INT))
    repo.git("switch", "-c", "change")


def check(repo):
    done = run("check", "--base", "main", "--format", "json", cwd=repo.root)
    assert done.returncode in (0, 1), done.stderr
    return done.returncode, json.loads(done.stdout)["images"][0]


def test_a_leaked_table_fails_with_its_crate_and_cause_and_the_fix_is_proved(repo, program):
    program("cargo")
    start(repo, "max_growth = 256\nzero_delta = 'symbols'")
    repo.commit(sources(BY_VALUE))
    code, image = check(repo)
    growth = image["rules"][0]
    assert (code, growth["rule"], growth["ok"]) == (1, "max_growth", False)
    assert growth["value"] > 100 * 16
    assert "op_ids" in dict(growth["blame"])
    cause = growth["causes"][0]
    assert (cause["from"], cause["to"]) == ("fw::link_import", "op_ids::float_id")

    repo.commit(sources(BY_VALUE, gated=True))
    code, image = check(repo)
    assert (code, image["proof"]["ok"]) == (0, True)
    assert repo.has_no_worktree() and not repo.git("status", "--porcelain")


def test_paths_and_dates_do_not_make_equal_sources_differ(repo, program, monkeypatch):
    program("cargo")
    monkeypatch.setenv("RUSTFLAGS", "-Clink-arg=-nostartfiles")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    start(repo, "zero_delta = 'bytes'", config="")
    monkeypatch.delenv("GIT_COMMITTER_DATE")
    repo.commit({"README": "words"})
    code, image = check(repo)
    assert (code, image["proof"]["residue"]) == (0, [])
    assert str(repo.root).encode() in (repo.root / "target/release/fw").read_bytes()


@pytest.mark.parametrize("by", ["variable", "config"])
def test_a_shared_target_folder_keeps_heads_file(repo, program, monkeypatch, by):
    program("cargo")
    config = CONFIG + 'target-dir = "../shared"' * (by == "config")
    if by == "variable":
        monkeypatch.setenv("CARGO_TARGET_DIR", str(repo.root.parent / "shared"))
    start(repo, "max_growth = 256", "../shared/release/fw", config)
    repo.commit(sources(BY_VALUE))
    assert check(repo)[0] == 1
    assert b"float_operation_99" in (repo.root.parent / "shared/release/fw").read_bytes()
    assert repo.has_no_worktree()


def test_an_old_file_in_target_is_not_taken_for_the_build(repo, program, monkeypatch):
    program("cargo")
    start(repo, "")
    assert repo.check().ok
    monkeypatch.setenv("CARGO_TARGET_DIR", str(repo.root.parent / "shared"))
    assert "Cargo's target folder is" in repo.check().images[0].error
