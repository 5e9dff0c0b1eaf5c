"""`sizer init` finds Cargo's folders, the build's map, and a bootloader beside an app."""

import json
import subprocess

import pytest

from tests.cargo_projects import manifest
from tests.elf_writer import Sec, write_elf
from tests.paths import elf
from tests.test_init import BINARY_TABLE, IDF_CMAKE, M4, MEMORY_X, capacities, init

CRATE = {"Cargo.toml": manifest("fw"), "src/main.rs": ""}
WHOLE_FLASH = "MEMORY { FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 256K }"


def test_cargos_includes_build_folder_and_newer_layout(tmp_path, program):
    program("cargo")
    files = {
        ".cargo/config.toml": 'include = ["board.toml"]',
        ".cargo/board.toml": f'[build]\ntarget = "{M4}"\ntarget-dir = "out"\nbuild-dir = "work"',
        f"out/{M4}/release/fw": elf("m4-base"),
        f"work/{M4}/release/build/fw/0123456789abcdef/out/memory.x": MEMORY_X,
    }
    image = init(tmp_path, CRATE | files)[0]["fw"]
    assert (image["elf"], image["capacity"]) == (f"out/{M4}/release/fw", "256 KiB")


def test_host_tuple_is_this_machines_triple(tmp_path, program):
    shown = subprocess.run([program("rustc"), "-vV"], capture_output=True, text=True).stdout
    host = shown.partition("host: ")[2].split()[0]
    image = init(tmp_path, CRATE | {".cargo/config.toml": 'build.target = "host-tuple"'})[0]["fw"]
    assert image["elf"] == f"target/{host}/release/fw"


@pytest.mark.parametrize(
    "files",
    [
        {".cargo/config.toml": 'build.rustflags = ["-C", "link-arg=-Wl,-Map,target/a.map"]'},
        {"build.rs": 'fn main() { println!("cargo:rustc-link-arg=-Map=target/a.map"); }'},
    ],
)
def test_the_map_that_cargo_is_told_to_write(tmp_path, program, files):
    program("cargo")
    assert init(tmp_path, CRATE | files)[0]["fw"]["map"] == "target/a.map"


def test_a_map_of_another_name_is_taken_only_if_it_is_this_builds(tmp_path, link_map):
    files = {"fw.elf": elf("c-base"), "maps/a.map": link_map("m4-base")}
    assert "map" not in init(tmp_path / "one", files)[0]["fw"]
    files["maps/b.map"] = link_map("c-base")
    assert init(tmp_path / "two", files)[0]["fw"]["map"] == "maps/b.map"


def test_a_bootloader_ends_where_its_app_starts(tmp_path):
    files = {
        "build/boot.elf": write_elf([Sec(".text", 0x08000000, b"\1" * 900)]),
        "build/app.elf": write_elf([Sec(".text", 0x08004000, b"\1" * 900)]),
        "link.ld": WHOLE_FLASH,
    }
    assert list(init(tmp_path, files)[0]) == ["app", "boot"]
    assert capacities(tmp_path) == [240 << 10, 16 << 10]


def test_esp_idfs_bootloader_ends_at_the_partition_table(tmp_path):
    flashed = {"bootloader": {"offset": "0x1000"}, "partition-table": {"offset": "0x20000"}}
    files = {
        "CMakeLists.txt": IDF_CMAKE,
        "build/lamp.elf": elf("c6-base"),
        "build/bootloader/bootloader.elf": elf("c6-base"),
        "build/flasher_args.json": json.dumps(flashed),
        "build/partition_table/partition-table.bin": BINARY_TABLE,
    }
    assert list(init(tmp_path, files)[0]) == ["lamp", "lamp-bootloader"]
    assert capacities(tmp_path, "--no-build") == [3 << 19, 0x1F000]
