"""From a commit to a verdict, with real git and the host's Cargo."""

import json
import os
import platform
import sys

import pytest

from tests.cargo_projects import PROFILE, lay_out, main_rs, manifest, sizer
from tests.cli import run
from tests.gate import copied
from tests.gate.helpers import Repository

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


def start(repo, rules, elf="target/release/fw", config=CONFIG, then=""):
    budget = (
        f"[image.fw]\nbuild = 'cargo build --release --offline{then}'\nelf = '{elf}'\n{rules}\n"
    )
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
    # On a host, the loader's relocations for the table come first, and nothing refers to those.
    cause = next(row["through"][0] for row in growth["account"] if row["through"])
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


@pytest.mark.parametrize("by", ["variable", "config", "option"])
def test_a_shared_target_folder_keeps_heads_file(repo, program, monkeypatch, by):
    program("cargo")
    config = CONFIG + 'target-dir = "../shared"' * (by == "config")
    if by == "variable":
        monkeypatch.setenv("CARGO_TARGET_DIR", str(repo.root.parent / "shared"))
    start(
        repo,
        "max_growth = 256",
        "../shared/release/fw",
        config,
        " --target-dir ../shared" * (by == "option"),
    )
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


@pytest.mark.parametrize("elf", ["target/release/fw", "target/copy"])
def test_the_file_of_a_renamed_program_is_not_measured(repo, program, elf):
    program("cargo")
    start(repo, "", elf, then=" && cp target/release/fw target/copy")
    assert repo.check().ok and repo.check().ok
    repo.write({"Cargo.toml": WORKSPACE.replace('name = "fw"', 'name = "lamp"')})
    assert "did not write" in repo.check().images[0].error


# A pinned dependency that logs each run of its build script, and one that reads the project.
LOGGING = """fn main() {
    use std::io::Write;
    let log = std::fs::OpenOptions::new().append(true).create(true).open(LOG);
    writeln!(log.unwrap(), env!("CARGO_PKG_NAME")).unwrap();
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-env=SIZE={}", HOW_MANY);
}"""
FROM_PROJECT = 'std::fs::read(std::env::var("BOARD_FILE").unwrap()).unwrap().len()'


def test_pinned_dependencies_are_reused_unless_they_read_the_project(repo, program, monkeypatch):
    program("cargo")
    monkeypatch.setenv("CARGO_HOME", str(repo.root.parent / "cargo-home"))
    monkeypatch.delenv("CARGO_NET_OFFLINE", raising=False)
    log, pinned = repo.root.parent / "log", Repository(repo.root.with_name("pinned"))
    for name, size in {"radio": "8", "board": FROM_PROJECT}.items():
        script = LOGGING.replace("LOG", json.dumps(str(log))).replace("HOW_MANY", size)
        library = '#![no_std]\npub const SIZE: &str = env!("SIZE");'
        files = {"Cargo.toml": manifest(name), "build.rs": script, "src/lib.rs": library}
        pinned.commit({f"{name}/{path}": text for path, text in files.items()})
    needs = "".join(f'{name}.git = "{pinned.root.as_uri()}"\n' for name in ("radio", "board"))
    body = "core::hint::black_box(&[1u8; board::SIZE.len() * 1000 + radio::SIZE.len()]);"
    files = {
        "Cargo.toml": manifest("fw", f"[dependencies]\n{needs}{PROFILE}"),
        "src/main.rs": main_rs(body),
        ".cargo/config.toml": '[env]\nBOARD_FILE = { value = "board.txt", relative = true }',
        "sizer.toml": "[image.fw]\nbuild = 'cargo build --release'\nelf = 'target/release/fw'",
        ".gitignore": "target",
    }
    repo.commit(files | {"board.txt": "x"})
    repo.commit({"board.txt": "x" * 100})
    (image,) = repo.check(base="HEAD^").images
    assert image.diff.flash.delta == pytest.approx(2000, abs=16)
    assert sorted(log.read_text().split()) == ["board", "board", "radio"]


def test_the_base_gets_the_checkouts_toolchain_override(repo, monkeypatch):
    """A stand-in answers as rustup does, since a second toolchain is rarely at hand."""
    answer = f'[ "$PWD" = "{repo.root}" ] && echo "esp (directory override for \'$PWD\')"'
    tools = lay_out(repo.root.with_name("tools"), {"rustup": f"#!/bin/sh\n{answer}"})
    (tools / "rustup").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.delenv("RUSTUP_TOOLCHAIN", raising=False)
    repo.commit(
        copied.budget(build="cp source${RUSTUP_TOOLCHAIN} fw.elf") | copied.source(100, "sourceesp")
    )
    repo.commit(copied.source(108))
    assert copied.growth(repo.check(base="HEAD^")) == 8


def test_a_feature_that_a_dependency_keeps_on_has_no_price(tmp_path, program):
    program("cargo")
    features = '[features]\ndefault = ["log/fast", "quick"]\nquick = ["log/fast"]\n'
    files = {
        "Cargo.toml": manifest("fw", f'[dependencies]\nlog.path = "log"\n{features}{PROFILE}'),
        "src/main.rs": main_rs(),
        "log/Cargo.toml": manifest("log", '[features]\ndefault = ["fast"]\nfast = []'),
        "log/src/lib.rs": "#![no_std]",
    }
    done = sizer(lay_out(tmp_path, files), "features", "log/fast", "quick", "-f", "json")
    errors = [price["error"] for price in json.loads(done.stdout)["features"]]
    assert done.returncode == 2 and all("log/fast stays on" in error for error in errors)
