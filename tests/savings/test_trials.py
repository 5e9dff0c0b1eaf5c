"""`advise --try`, on a Cargo project small enough to build many times."""

import json
import os
import re

import pytest

from sizer.budget import read_budget
from sizer.projects.cargo.config import read_cargo_build
from sizer.workflows.trials import lacking, variables_for
from tests.cli import run
from tests.savings.firmware import RUST_LINK, RUST_START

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


def cargo_build(project):
    return read_cargo_build(read_budget(project.folder / "sizer.toml").images["fw"])


def test_each_lacking_setting_is_measured_and_then_the_best_together(project, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    done = run("advise", "--try", "--need", "100", "--format", "json", cwd=project.folder)
    assert done.returncode == 0, done.stderr
    advice = json.loads(done.stdout)
    *alone, together = advice["trials"]
    assert [trial["setting"] for trial in alone] == [
        'opt-level = "z"', "overflow-checks = false", "-Zlocation-detail=none", "-Zfmt-debug=none",
    ]  # fmt: skip
    assert advice["plan"]["reached"]
    assert advice["plan"]["steps"][0]["figure"] == "measured"
    assert not (project.folder / "target").exists()

    project.run("cargo build --profile small")
    before = project.size(ELF)
    manifest, config = project.folder / "Cargo.toml", project.folder / ".cargo/config.toml"
    for key, value in re.findall(r'([\w-]+) = ("z"|false)', together["how"]):
        manifest.write_text(re.sub(f"{key} = .*", f"{key} = {value}", manifest.read_text()))
    for flag in re.findall(r"-Z[\w=-]+", together["how"]):
        config.write_text(config.read_text().replace("= [", f'= ["{flag}", '))
    project.run("cargo build --profile small")
    assert together["bytes"] == before - project.size(ELF) > 0


@pytest.mark.parametrize(
    ("configured", "tried"),
    [
        ('"trace"', ["info", "warn"]),
        ('{ value = "info" }', ["warn"]),
        (
            '"error,app::net=debug,hal"',
            ["error,app::net=info,hal=info", "error,app::net=warn,hal=warn"],
        ),
        ('"warn"', []),
        ('{ value = "trace", force = true }', []),
    ],
)
def test_a_stricter_defmt_filter_is_tried_and_turns_nothing_on(project, configured, tried):
    with (project.folder / ".cargo/config.toml").open("a") as config:
        config.write(f"\n[env]\nDEFMT_LOG = {configured}\n")
    settings = [each for each in lacking(cargo_build(project)) if each.key == "DEFMT_LOG"]
    assert [each.variables["DEFMT_LOG"] for each in settings] == tried


def test_a_stable_toolchain_gets_only_stable_settings(project):
    if "nightly" in project.run("rustc --version"):
        pytest.skip("this toolchain is not stable")
    assert [setting.key for setting in lacking(cargo_build(project))] == [
        "opt-level",
        "overflow-checks",
    ]


@pytest.mark.parametrize(
    ("config", "variable", "expected"),
    [
        ("", "RUSTFLAGS", {"RUSTFLAGS": "-g -Zfmt-debug=none"}),
        ("", "CARGO_ENCODED_RUSTFLAGS", {"CARGO_ENCODED_RUSTFLAGS": "-g\x1f-Zfmt-debug=none"}),
        (
            "[target.'cfg(unix)']\nrustflags = ['-g']",
            "UNRELATED",
            dict.fromkeys(
                ["CARGO_BUILD_RUSTFLAGS", "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUSTFLAGS"],
                "-Zfmt-debug=none",
            ),
        ),
    ],
)
def test_a_flag_is_added_where_cargo_reads_the_users_own(
    project, monkeypatch, config, variable, expected
):
    project.write(".cargo/config.toml", config)
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    monkeypatch.setenv(variable, "-g")
    build = cargo_build(project)
    chosen = [setting for setting in lacking(build) if setting.key == "fmt-debug"]
    assert variables_for(build, chosen) == expected


@pytest.mark.parametrize(
    ("budget", "complaint"),
    [
        (None, "sizer init"),
        ('[image.fw]\nelf = "fw.elf"', "Set build"),
        ('[image.fw]\nelf = "fw.elf"\nbuild = "make"', "features --variant"),
    ],
)
def test_it_says_what_a_project_lacks(tmp_path, budget, complaint):
    (tmp_path / ".git").mkdir()
    if budget:
        (tmp_path / "sizer.toml").write_text(budget)
    done = run("advise", "--try", cwd=tmp_path)
    assert done.returncode == 2
    assert complaint in done.stderr
