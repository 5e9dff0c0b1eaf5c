"""`sizer init` on projects laid out around the test firmware. What it writes must pass."""

import json
import os
import re
import struct
import sys
import tomllib

import pytest

from tests.cargo_projects import PROFILE, lay_out, main_rs, manifest, sizer
from tests.paths import FIRMWARE, elf

C6 = "riscv32imac-unknown-none-elf"
M4 = "thumbv7em-none-eabihf"
MEMORY_X = FIRMWARE / "rust/board_m4/memory.x"  # FLASH is 256K
LINK_LD = FIRMWARE / "c/link.ld"
TWO_SIZES = "factory, app, factory, , 256K\nota_0, app, ota_0, , 1M\n"
IDF_CMAKE = "include($ENV{IDF_PATH}/tools/cmake/project.cmake)\nproject(lamp)\n"
BINARY_TABLE = (
    struct.pack("<2sBBII16sI", b"\xaaP", 0, 0, 0x10000, 3 << 19, b"app", 0) + b"\xff" * 32
)


def init(folder, files, *arguments):
    """The images of the budget that is written, and what is printed."""
    done = sizer(lay_out(folder, files), "init", *arguments)
    assert done.returncode == 0, done.stderr
    budget = tomllib.loads((folder / "sizer.toml").read_text("utf-8"))
    return budget["image"], " ".join(done.stdout.split())


def capacities(folder, *arguments):
    """Run the gate, which must pass."""
    done = sizer(folder, "check", "--format", "json", *arguments)
    assert done.returncode == 0, done.stderr + done.stdout
    return [image["capacity"] for image in json.loads(done.stdout)["images"]]


def flash_of(map_path):
    return int(re.search(r"^FLASH +\S+ +(\S+)", map_path.read_text(), re.M)[1], 16)


@pytest.fixture
def crate(program):
    program("cargo")

    def files(triple, build=None, config="", rest=""):
        built = {f"target/{triple}/release/fw": elf(build)} if build else {}
        settings = {".cargo/config.toml": f'{config}\n[build]\ntarget = "{triple}"'}
        return {"Cargo.toml": manifest("fw", rest), "src/main.rs": "", **settings, **built}

    return files


@pytest.mark.skipif(sys.platform != "linux", reason="the host must link ELF files")
def test_a_workspace_passes_before_and_after_its_first_build(program, tmp_path):
    program("cargo")
    files = {
        "Cargo.toml": f'[workspace]\nmembers = ["my app", "b"]\nresolver = "2"\n{PROFILE}',
        "my app/Cargo.toml": manifest("a"),
        "my app/src/main.rs": main_rs('const _: &str = env!("BOARD");'),
        "my app/.cargo/config.toml": '[env]\nBOARD = "b"\n[build]\ntarget-dir = "out"\n',
        "b/Cargo.toml": manifest("b"),
        "b/src/main.rs": main_rs(),
    }
    images, said = init(tmp_path, files)
    assert [image["elf"] for image in images.values()] == [
        "my app/out/release/a",
        "target/release/b",
    ]
    assert "not built yet" in said
    assert capacities(tmp_path) == [None, None]
    (tmp_path / "sizer.toml").unlink()
    assert "max_flash" in init(tmp_path, {})[0]["a"]
    assert capacities(tmp_path) == [None, None]


def test_the_runner_names_the_table_its_offset_and_the_slot(crate, tmp_path):
    runner = (
        "espflash flash --chip=esp32c6 --partition-table flash/big.csv "
        "--partition-table-offset 0x10000 --target-app-partition factory"
    )
    files = crate(C6, "c6-base", f'[target.\'cfg(target_arch = "riscv32")\']\nrunner = "{runner}"')
    files[".cargo/config.toml"] += '\n[unstable]\nbuild-std = ["core"]'
    files |= {"flash/big.csv": TWO_SIZES, "partitions.csv": "app, app, factory, , 2M"}
    image = init(tmp_path, files)[0]["fw"]
    assert (image["chip"], image["table_offset"]) == ("esp32c6", "0x10000")
    assert image["build"] == "cargo build --release"
    assert capacities(tmp_path, "--no-build") == [256 << 10]


@pytest.mark.parametrize("heading", ["", "[idf]\n", "[idf_format_args]\n"])
def test_espflash_toml_names_the_table(crate, tmp_path, heading):
    settings = {"espflash.toml": f'{heading}partition_table = "t.bin"', "t.bin": BINARY_TABLE}
    init(tmp_path, crate(C6, "c6-base") | settings)
    assert capacities(tmp_path, "--no-build") == [3 << 19]


def test_no_table_is_assumed_and_no_linker_region_stands_in(crate, tmp_path):
    rom = "MEMORY { ROM : ORIGIN = 0x42000000, LENGTH = 4M }"
    _, said = init(tmp_path, crate(C6, "c6-base") | {"memory.x": rom})
    assert "Set partitions or capacity" in said
    assert capacities(tmp_path, "--no-build") == [None]


@pytest.mark.parametrize(
    ("table", "capacity", "words"),
    [
        (TWO_SIZES, 256 << 10, "factory (256 KiB), ota_0 (1 MiB)"),
        (TWO_SIZES.replace("256K", "64K"), 1 << 20, "factory (64 KiB), ota_0 (1 MiB)"),
        ("app, app, factory, , 96K", 96 << 10, "96 KiB, app in partitions.csv"),
        ("app, app, factory, , 64K", None, "the image does not fit"),
        ("app, app, factory, 0x10010, 1M", None, "No capacity is set: partitions.csv"),
    ],
)
def test_awkward_tables_are_explained(crate, tmp_path, table, capacity, words):
    _, said = init(tmp_path, crate(C6, "c6-base") | {"partitions.csv": table})
    assert words in said
    assert capacities(tmp_path, "--no-build") == [capacity]


def test_before_a_build_the_chip_comes_from_a_feature(crate, tmp_path):
    rest = '[dependencies]\nesp-hal = { version = "1", features = ["esp32c3"] }'
    files = crate(C6, rest=rest) | {"partitions.csv": FIRMWARE / "partitions.csv"}
    image = init(tmp_path, files)[0]["fw"]
    assert (image["chip"], image["partitions"]) == ("esp32c3", "partitions.csv")
    assert image["elf"] == f"target/{C6}/release/fw"


def test_the_flashed_chip_selects_its_feature(crate, tmp_path):
    runner = f'[target.{C6}]\nrunner = ["probe-rs", "run", "--chip", "esp32h2"]'
    image = init(tmp_path, crate(C6, None, runner, "[features]\nesp32c6 = []\nesp32h2 = []"))[0][
        "fw"
    ]
    assert image["build"] == "cargo build --release --features esp32h2"


@pytest.mark.parametrize("script", ["memory.x", f"target/{M4}/release/build/fw-0a1b/out/memory.x"])
def test_memory_x_written_or_generated(crate, tmp_path, script):
    runner = f'[target.{M4}]\nrunner = "probe-rs run --chip STM32F401CC"'
    image = init(tmp_path, crate(M4, "m4-base", runner) | {script: MEMORY_X})[0]["fw"]
    assert "0a1b" not in str(image)
    assert capacities(tmp_path, "--no-build") == [256 << 10]


def test_a_build_that_cannot_work_here_is_left_as_a_comment(crate, tmp_path):
    image = init(tmp_path, crate("thumbv99-none-eabi", "m4-base"))[0]["fw"]
    assert "build" not in image
    assert capacities(tmp_path) == [None]


def test_a_target_that_is_given_by_hand_is_found_by_its_build(crate, tmp_path):
    files = crate(M4, "m4-base") | {".cargo/config.toml": "", "memory.x": MEMORY_X}
    inner = {f"firmware/{name}": content for name, content in files.items()}
    init(tmp_path, inner)
    written = (tmp_path / "sizer.toml").read_text()
    assert f'build = "cd firmware && cargo build --release --target {M4}"' in written
    assert capacities(tmp_path, "--no-build") == [256 << 10]


@pytest.mark.parametrize(("custom", "capacity"), [("y", 1 << 20), ("n", 3 << 19)])
def test_esp_idf_uses_the_chosen_table_or_the_built_one(tmp_path, custom, capacity):
    sdkconfig = (
        f'CONFIG_IDF_TARGET="esp32c6"\r\nCONFIG_PARTITION_TABLE_CUSTOM={custom}\r\n'
        'CONFIG_PARTITION_TABLE_CUSTOM_FILENAME="ota.csv"\r\nCONFIG_PARTITION_TABLE_OFFSET=0xA000\r\n'
    )
    files = {
        "CMakeLists.txt": IDF_CMAKE,
        "sdkconfig": sdkconfig,
        "ota.csv": "app, app, factory, , 1M",
        "build/lamp.elf": elf("c6-base"),
        "build/bootloader/bootloader.elf": elf("c-base"),
        "build/partition_table/partition-table.bin": BINARY_TABLE,
    }
    assert init(tmp_path, files)[0]["lamp"]["table_offset"] == "0xa000"
    assert capacities(tmp_path) == [capacity]


def test_esp_idf_before_a_build(tmp_path):
    image = init(tmp_path, {"CMakeLists.txt": IDF_CMAKE})[0]["lamp"]
    built = {"build/lamp.elf": elf("c6-base"), image["partitions"]: BINARY_TABLE}
    assert capacities(lay_out(tmp_path, built), "--no-build") == [3 << 19]


def test_zephyr_takes_the_regions_of_its_map(tmp_path, link_map):
    files = {
        "build/zephyr/zephyr.elf": elf("c-base"),
        "build/zephyr/zephyr_pre0.elf": elf("c-base"),
        "build/zephyr/zephyr.map": link_map("c-base"),
    }
    assert list(init(tmp_path / "blinky", files)[0]) == ["blinky"]
    assert capacities(tmp_path / "blinky") == [flash_of(link_map("c-base"))]


def test_platformio_has_an_image_for_each_built_environment(tmp_path, link_map):
    files = {
        "platformio.ini": "[env:c6] ; lamp\n[env:nucleo]\nboard_build.ldscript = a.ld\n[env:old]\n",
        "a.ld": LINK_LD,
        ".pio/build/c6/firmware.elf": elf("c6-base"),
        ".pio/build/c6/partitions.bin": BINARY_TABLE,
        ".pio/build/nucleo/firmware.elf": elf("c-base"),
    }
    assert list(init(tmp_path, files)[0]) == ["c6", "nucleo"]
    assert capacities(tmp_path) == [3 << 19, flash_of(link_map("c-base"))]


def test_platformio_follows_extends_references_and_extra_configs(tmp_path, link_map):
    files = {
        "platformio.ini": (
            "[platformio]\nextra_configs = ini/*.ini\n[env]\nboard_build.ldscript = large.ld\n"
            "[paths]\nscripts = ld\n[first]\nboard_build.ldscript = large.ld\n"
        ),
        "ini/boards.ini": (
            "[second]\nboard_build.ldscript = ${paths.scripts}/${this.__env__}.ld # its own\n"
            "[env:boot]\nextends = first, second\n"
        ),
        "ld/boot.ld": LINK_LD,
        "large.ld": "MEMORY { FLASH : ORIGIN = 0, LENGTH = 1024M }",
        ".pio/build/boot/firmware.elf": elf("c-base"),
    }
    assert init(tmp_path, files)[0]["boot"]["memory"] == "ld/boot.ld"


def test_esp_idf_repeats_the_target_and_the_sdkconfig_of_a_build_folder(tmp_path):
    described = {
        "project_path": "/project",
        "target": "esp32c6",
        "config_file": "/project/build-c6/sdkconfig",
        "config_defaults": "/project/sdkconfig.defaults;/project/c6.conf",
    }
    files = {
        "CMakeLists.txt": IDF_CMAKE,
        "sdkconfig": 'CONFIG_IDF_TARGET="esp32"',
        "build-c6/lamp.elf": elf("c6-base"),
        "build-c6/project_description.json": json.dumps(described),
    }
    init(tmp_path, files)
    assert (
        "idf.py -B build-c6 -DIDF_TARGET=esp32c6 -DSDKCONFIG=build-c6/sdkconfig "
        r"\"-DSDKCONFIG_DEFAULTS=sdkconfig.defaults;c6.conf\" build"
    ) in (tmp_path / "sizer.toml").read_text("utf-8")


COPY = "\n\tcp firmware.in out/fw.elf\n"


@pytest.mark.parametrize(
    ("makefiles", "command"),
    [
        ({"Makefile": f"all: out/fw.hex\nout/fw.hex: out/fw.elf\nout/fw.elf:{COPY}"}, "make"),
        ({"Makefile": f"help:\n\t@echo Say what\nout/fw.elf:{COPY}"}, "make out/fw.elf"),
        ({"Makefile": f"help:\n\t@echo Say what\nout/%.elf: firmware.in{COPY}"}, "make out/fw.elf"),
        ({"Makefile": f"all:{COPY}"}, "make"),
        ({"Makefile": "all:\n\t$(MAKE) -f own.mk", "own.mk": f"out/fw.elf:{COPY}"}, "make"),
        ({"out/Makefile": "fw.elf:\n\tcp ../firmware.in $@"}, "make -C out"),
        ({"Makefile": "manual:\n\ttouch manual"}, None),
    ],
    ids=["default", "another goal", "pattern", "recipe", "recursive", "inside", "unrelated"],
)
def test_the_make_command_builds_the_file(tmp_path, program, makefiles, command):
    program("make")
    files = makefiles | {"firmware.in": elf("c-base"), "out/fw.elf": elf("c-base")}
    assert init(tmp_path, files)[0]["fw"].get("build") == command
    assert capacities(tmp_path) == [None]
    assert not (tmp_path / "manual").exists()


def test_a_makefile_picks_among_scripts(tmp_path, link_map):
    files = {
        "Makefile": "LDFLAGS = -T ld/board.ld",
        "ld/board.ld": LINK_LD,
        "ld/another.ld": "MEMORY { FLASH : ORIGIN = 0, LENGTH = 1024M }",
        "out/app.elf": elf("c-base"),
        "out/app.map": "Tool: armlink",
    }
    init(tmp_path, files)
    assert capacities(tmp_path) == [flash_of(link_map("c-base"))]
    (tmp_path / "sizer.toml").unlink()
    assert "could be any of ld/another.ld, ld/board.ld" in init(tmp_path, {"Makefile": ""})[1]
    assert capacities(tmp_path) == [None]


@pytest.mark.skipif(os.name == "nt", reason="Windows forbids these names")
def test_odd_names_stay_text(tmp_path):
    name = 'é "x" [image.y] $HOME #\x7f'
    files = {f"{name}.elf": elf("m4-base"), f"{name}/{name}.elf": elf("m4-base")}
    files[f"{name}.ld"] = MEMORY_X
    images, _ = init(tmp_path, files, *(f"--elf={path}" for path in list(files)[:2]))
    assert [image["elf"] for image in images.values()] == list(files)[:2]
    assert capacities(tmp_path) == [256 << 10] * 2


def test_an_elf_that_is_not_built_yet(tmp_path):
    _, said = init(tmp_path, {"memory.x": MEMORY_X}, "--elf", "out/fw.elf")
    assert "Build out/fw.elf before the first check" in said
    assert capacities(lay_out(tmp_path, {"out/fw.elf": elf("m4-base")})) == [256 << 10]


def test_another_folder(tmp_path):
    lay_out(tmp_path, {"my fw/a.elf": elf("m4-base")})
    assert 'sizer check "my fw/sizer.toml"' in sizer(tmp_path, "init", "my fw").stdout
    assert capacities(tmp_path, "my fw/sizer.toml") == [None]


@pytest.mark.parametrize(
    ("files", "arguments", "words"),
    [
        ({}, "", "--elf"),
        ({}, "nowhere", "is not a folder"),
        ({"a.elf": elf("c-base"), "b/b.elf": elf("c-base")}, "", "a.elf, b/b.elf"),
        ({"a.elf": "text"}, "--elf a.elf", "a.elf"),
        ({}, "--elf a\x01.elf", "a name cannot go into sizer.toml"),
        ({"platformio.ini": "board = uno"}, "", "platformio.ini cannot be read"),
        ({"a.elf": elf("c6-base"), "espflash.toml": "["}, "", "espflash.toml is not valid TOML"),
    ],
)
def test_nothing_is_written_on_an_error(tmp_path, files, arguments, words):
    done = sizer(lay_out(tmp_path, files), "init", *arguments.split())
    assert done.returncode == 2
    assert words in done.stderr
    assert not (tmp_path / "sizer.toml").exists()


def test_it_never_overwrites(tmp_path):
    lay_out(tmp_path, {"sizer.toml": "mine", "a.elf": elf("c-base")})
    done = sizer(tmp_path, "init")
    assert (done.returncode, (tmp_path / "sizer.toml").read_text()) == (2, "mine")
    assert "already exists" in done.stderr
