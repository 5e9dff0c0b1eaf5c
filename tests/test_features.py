"""`sizer features`, with the host's Cargo. Expected sizes come from readelf."""

import csv
import io
import json
import re
import shlex
import sys

import pytest

from sizer.projects.cargo.features import FeatureFlags, PriceRequest, plan
from sizer.projects.cargo.workspace import CargoProgram, CargoTarget, Package, Workspace
from tests.cargo_projects import PROFILE, lay_out, main_rs, manifest, run, sizer

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the host must link ELF files")

FEATURES = """[dependencies]
tables = { path = "../tables", features = ["always"] }
[features]
default = ["full"]
full = ["banner", "buffer"]
banner = []
buffer = []
table = ["tables/big"]
unused = []
other-text = []
broken = []
unlinked = []
"""
BODY = """use core::hint::black_box;
const _: &str = env!("SOURCE_DATE_EPOCH");
black_box(tables::get());
black_box(if cfg!(feature = "other-text") { b"these words" } else { b"those words" });
#[cfg(feature = "banner")]
{ static BANNER: [u8; 1024] = [1; 1024]; black_box(&BANNER); }
#[cfg(feature = "buffer")]
{ static mut BUFFER: [u8; 65536] = [0; 65536]; black_box(core::ptr::addr_of_mut!(BUFFER)); }
#[cfg(feature = "broken")]
no_such_function();
#[cfg(feature = "unlinked")]
{ extern "C" { fn nowhere(); } unsafe { nowhere() } }
"""
TABLES = """#![no_std]
static BIG: [u8; 4096] = [7; 4096];
pub fn get() -> &'static [u8] { if cfg!(feature = "big") { &BIG } else { &[] } }
"""
TOOLS = """[[example]]
name = "demo"
required-features = ["board"]
[features]
board = []
extra = []
"""


@pytest.fixture(scope="module")
def workspace(program, tmp_path_factory):
    program("cargo")
    return lay_out(
        tmp_path_factory.mktemp("cargo") / "mön projet",
        {
            "Cargo.toml": f'[workspace]\nmembers = ["*s", "app"]\nresolver = "2"\n{PROFILE}',
            "app/Cargo.toml": manifest("app", FEATURES),
            "app/src/main.rs": main_rs(BODY),
            "tables/Cargo.toml": manifest("tables", "[features]\nbig = []\nalways = []"),
            "tables/src/lib.rs": TABLES,
            "tools/Cargo.toml": manifest("tools", TOOLS),
            "tools/src/bin/one.rs": main_rs(),
            "tools/src/bin/two.rs": main_rs(),
            "tools/examples/demo.rs": main_rs('const _: &str = env!("BOARD");'),
            "tools/.cargo/config.toml": '[env]\nBOARD = "b"\n',
        },
    )


@pytest.fixture(scope="module")
def everything(workspace):
    done = sizer(workspace / "app", "features", "--format", "json")
    return done, json.loads(done.stdout)


@pytest.fixture(scope="module")
def prices(everything):
    return {price["name"]: price for price in everything[1]["features"]}


def stored_bytes(program, workspace, command, target_dir):
    """Run a command that sizer printed, and add up what readelf lists."""
    words = [*shlex.split(command), "--target-dir", target_dir]
    assert run(workspace, *words, SOURCE_DATE_EPOCH="1").returncode == 0
    listing = run(workspace, program("readelf"), "-SW", target_dir / "release/app").stdout
    rows = re.findall(r"\] \S+ +(\S+) +\w{8,16} \w+ (\w+) \w+ +\w*A", listing)
    return sum(int(size, 16) for kind, size in rows if kind != "NOBITS")


def test_prices_equal_what_readelf_shows(program, workspace, everything, prices, tmp_path):
    baseline, table, banner = (
        stored_bytes(program, workspace, result["command"], tmp_path)
        for result in (everything[1]["baseline"], prices["table"], prices["banner"])
    )
    assert prices["table"]["flash"]["delta"] == table - baseline >= 4096
    assert prices["banner"]["flash"]["delta"] == baseline - banner >= 1024


def test_the_crate_that_holds_the_bytes_is_named(prices):
    rows = prices["table"]["rows"]
    assert (rows[0]["name"], rows[0]["delta"]) == ("tables", 4096)
    assert sum(row["delta"] for row in rows) == prices["table"]["flash"]["delta"]


def test_a_default_feature_is_turned_off_alone(prices):
    assert prices["banner"]["in_baseline"]
    assert prices["banner"]["command"].endswith("--no-default-features --features buffer")
    assert prices["buffer"]["ram"]["delta"] == pytest.approx(65536, abs=4096)  # page padding
    assert prices["buffer"]["flash"]["delta"] < 512


def test_only_a_toggle_that_changes_no_byte_is_flagged(prices):
    assert [name for name, price in prices.items() if price["unchanged"]] == ["unused"]
    assert prices["other-text"]["flash"]["delta"] == 0


def test_failed_builds_lose_nothing_else(everything, prices):
    done, _ = everything
    assert done.returncode == 2
    assert next(iter(prices)) == "table"
    assert list(prices)[-2:] == ["broken", "unlinked"]
    assert re.match(r"app/src/main.rs:\d+: .*no_such_function", prices["broken"]["error"])
    assert re.search("undefined.*nowhere", prices["unlinked"]["error"])
    assert "[9/9] Building" in done.stderr
    assert "error: broken, unlinked of app could not be priced" in done.stderr


def test_the_usual_build_folder_is_left_alone(workspace, everything):
    assert (workspace / "target/sizer/release/app").exists()
    assert not (workspace / "target/release").exists()


def test_text_with_sets_and_a_baseline_of_its_own(workspace):
    done = sizer(
        workspace.parent,
        *("features", "unused", "--set", "both=table, banner", "--no-default-features"),
        *("-F", "buffer", "--manifest-path", workspace.name, "-p", "app", "--", "--offline"),
    )
    assert done.returncode == 0
    assert done.stdout.startswith("baseline  app with buffer\n")
    assert re.search(r"^both +\+5,\d{3} B .*\n  tables +\+4,096 B", done.stdout, re.M)
    assert re.search(r"^unused +0 B +0 B +0 B +changes nothing", done.stdout, re.M)


def test_csv_and_features_of_a_dependency(workspace):
    done = sizer(workspace / "app/src", "features", "tables/big,tables/always", "-f", "csv")
    big, always = csv.DictReader(io.StringIO(done.stdout))
    assert big["crates"].startswith("tables +4096")
    assert (always["flash"], always["unchanged"]) == ("", "false")
    assert "turns it on for the baseline too" in always["error"]


def test_markdown_and_chart(workspace, tmp_path):
    chart, page = tmp_path / "prices.svg", tmp_path / "prices.md"
    arguments = ("table", "-f", "markdown", "-o", page, "--chart", chart)
    assert sizer(workspace / "app", "features", *arguments).returncode == 0
    assert "| &emsp;`tables` | +4,096 B |" in page.read_text("utf-8")
    assert "table" in chart.read_text("utf-8")


def test_an_example_gets_its_required_features_and_its_package_settings(workspace):
    done = sizer(workspace, "features", "--example", "demo", "-f", "json")
    result = json.loads(done.stdout)
    assert result["baseline"]["build"]["features"] == ["board"]
    assert [price["name"] for price in result["features"]] == ["extra"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "--package app; --package tools --bin one; --package tools --bin two"),
        ("-p tables", "has no binary"),
        ("-p ap", 'Did you mean "app"?'),
        ("--bin tow", 'Did you mean "two"?'),
        ("-p app baner", 'Did you mean "banner"?'),
        ("-p app tables/bigg", 'Did you mean "big"?'),
        ("-p app table/big", 'no dependency "table"'),
        ("-p app banner -F full", "always on"),
        ("-p app table --set table=banner", "twice"),
        ("-p app --set banner", "--set net=wifi,tls"),
        ("--bin one --skip board,extra", "no feature left"),
        ("-p app --chip esp33", "not a chip"),
        ("-p app --chart prices.txt", "prices.txt"),
        ("-p app -- --features=table", "before the --"),
        ("-p app -- --target-dir target", "CARGO_TARGET_DIR"),
        ("--manifest-path missing/Cargo.toml", "does not exist"),
    ],
)
def test_a_wrong_call_is_refused_before_any_build(workspace, arguments, words):
    done = sizer(workspace, "features", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert "Building" not in done.stderr


def test_a_baseline_that_fails_stops_the_run(workspace):
    done = sizer(workspace / "app", "features", "-F", "broken")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search("baseline .* does not build: .*no_such_function", done.stderr)


def test_another_order_changes_nothing_but_another_reference_does(program, tmp_path):
    program("cargo")

    def tables(*names):
        rows = (
            f".globl {n}; .type {n}, %object; {n}: .fill 64, 1, {ord(n)}; .size {n}, 64"
            for n in names
        )
        return f'core::arch::global_asm!(".section .rodata.tables; {"; ".join(rows)}; .text");\n'

    body = """extern "C" { static A: [u8; 64]; static B: [u8; 64]; }
    static PICK: &[u8; 64] = unsafe { if cfg!(feature = "pick") { &B } else { &A } };
    core::hint::black_box(&PICK);"""
    source = main_rs(body) + f'#[cfg(feature = "order")]\n{tables("B", "A")}'
    source += f'#[cfg(not(feature = "order"))]\n{tables("A", "B")}'
    features = f"[features]\norder = []\npick = []\n{PROFILE}"
    lay_out(tmp_path, {"Cargo.toml": manifest("app", features), "src/main.rs": source})
    order, pick = json.loads(sizer(tmp_path, "features", "-f", "json").stdout)["features"]
    assert (order["unchanged"], order["summary"]) == (True, "Only addresses moved.")
    assert not pick["unchanged"]


def test_a_build_script_that_fails_is_quoted(program, tmp_path):
    program("cargo")
    files = {
        "Cargo.toml": manifest("app", "[features]\na = []"),
        "src/main.rs": main_rs(),
        "build.rs": 'fn main() { panic!("choose one chip") }',
    }
    assert "choose one chip" in sizer(lay_out(tmp_path, files), "features").stderr


def test_no_cargo_no_manifest_and_a_broken_manifest(program, tmp_path):
    program("cargo")
    assert "there is no Cargo.toml" in sizer(tmp_path, "features").stderr
    lay_out(tmp_path, {"Cargo.toml": "[package"})
    assert "cargo cannot be run" in sizer(tmp_path, "features", PATH=str(tmp_path)).stderr
    assert "Cargo cannot read" in sizer(tmp_path, "features").stderr


@pytest.mark.parametrize(
    ("table", "arguments", "switched"),
    [
        ({"default": ["a", "b"]}, "--no-default-features --features b", "a"),
        ({"default": ["a"], "a": ["b"]}, "--no-default-features", "a b"),
        (
            {"default": ["a", "c"], "a": ["b"], "c": ["b"]},
            "--no-default-features --features c",
            "a",
        ),
        ({"default": ["b"], "b": ["a", "x/y"]}, "--no-default-features --features x/y", "a b"),
        ({"default": ["a", "dep:x"]}, "--no-default-features", "a dep:x"),
        ({"default": ["a/std"], "a": ["dep:a"]}, "--no-default-features", "a a/std"),
        (
            {"default": ["a", "c"], "a": ["b"], "b": ["a"]},
            "--no-default-features --features c",
            "a b",
        ),
        ({"a": ["b", "dep:x", "x/y"]}, "--features a", "a b"),
    ],
)
def test_what_a_toggle_switches(tmp_path, table, arguments, switched):
    target = CargoTarget("app", ("bin",))
    package = Package("", "app", "Cargo.toml", (target,), {"a": [], "b": [], "c": [], **table}, ())
    app = CargoProgram(Workspace((package,), "", ""), package, target, tmp_path)
    (toggle,) = plan(app, FeatureFlags(), PriceRequest(names=("a",)))
    assert toggle.selection.arguments() == arguments.split()
    assert toggle.switched == tuple(switched.split())
