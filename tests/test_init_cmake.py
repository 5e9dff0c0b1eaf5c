"""`sizer init` on a CMake project: the command that it suggests must make the same ELF file."""

import json
import shutil
import subprocess
import tomllib

import pytest

from tests.cargo_projects import lay_out, sizer
from tests.paths import elf

PROJECT = {
    "CMakeLists.txt": (
        "cmake_minimum_required(VERSION 3.21)\nproject(fw C)\nadd_executable(fw.elf main.c)\n"
        "target_link_options(fw.elf PRIVATE -nostdlib)\n"
        'set(MY_BOARD 1 CACHE STRING "")\n'
        'option(FAST "" ON)\nset(DIGIT 0 CACHE STRING "")\n'
        "target_compile_definitions(fw.elf PRIVATE\n"
        "  STEP=${MY_BOARD}${DIGIT}${STEP}$<BOOL:${FAST}>)\n"
    ),
    "arm.cmake": (
        "set(CMAKE_SYSTEM_NAME Generic)\nset(CMAKE_C_COMPILER arm-none-eabi-gcc)\n"
        "set(CMAKE_C_COMPILER_FORCED TRUE)\n"
    ),
    "main.c": "volatile int ticks;\nvoid _start(void) { for (;;) ticks += STEP; }\n",
}
WITHOUT_A_FILE = [
    "-DCMAKE_SYSTEM_NAME=Generic",
    "-DCMAKE_C_COMPILER=arm-none-eabi-gcc",
    "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
]
PRESETS = {
    "version": 3,
    "configurePresets": [
        {
            "name": "board",
            "hidden": True,
            "binaryDir": "${sourceDir}/out/${presetName}",
            "toolchainFile": "${sourceDir}/arm.cmake",
        },
        {"name": "debug", "inherits": "board"},
        {"name": "small", "inherits": ["board"], "cacheVariables": {"CMAKE_C_FLAGS": "-Os"}},
    ],
}


@pytest.mark.parametrize(
    ("options", "folder"),
    [
        (["--preset", "small"], "out/small"),
        (["-B", "my build", "--toolchain", "arm.cmake", "-DCMAKE_BUILD_TYPE=Release"], "my build"),
        (["-B", "b", "--toolchain", "arm.cmake", "-DSTEP=3", "-DMY_BOARD=7", "-DPSK=hush"], "b"),
        (["-B", "b", "--toolchain", "arm.cmake", "-DFAST=OFF", "-DCMAKE_C_FLAGS=-O2"], "b"),
        (["--preset", "small", "-DDIGIT=4"], "out/small"),
        (["-B", "b", *WITHOUT_A_FILE], "b"),
    ],
    ids=["preset", "options", "own options", "declared options", "beyond a preset", "compiler"],
)
def test_the_suggested_build_makes_the_same_file(tmp_path, program, options, folder):
    program("arm-none-eabi-gcc")
    program("make")
    lay_out(tmp_path, PROJECT | {"CMakePresets.json": json.dumps(PRESETS)})
    for step in (options, ["--build", folder]):
        subprocess.run([program("cmake"), *step], cwd=tmp_path, check=True)
    built = (tmp_path / folder / "fw.elf").read_bytes()

    assert ("leaves out PSK" in sizer(tmp_path, "init").stdout) == ("-DPSK=hush" in options)
    assert sizer(tmp_path, "check").returncode == 0
    budget = (tmp_path / "sizer.toml").read_text("utf-8")
    command = tomllib.loads(budget)["image"]["fw"]["build"]
    assert str(tmp_path) not in command
    assert "hush" not in budget
    shutil.rmtree(tmp_path / folder)
    subprocess.run(command, shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / folder / "fw.elf").read_bytes() == built


def test_a_multi_config_generator_builds_the_files_own_configuration(tmp_path, program):
    program("arm-none-eabi-gcc")
    program("ninja")
    lay_out(tmp_path, PROJECT)
    for step in (
        ["-B", "b", "-G", "Ninja Multi-Config", "--toolchain", "arm.cmake"],
        ["--build", "b", "--config", "Release"],
    ):
        subprocess.run([program("cmake"), *step], cwd=tmp_path, check=True)
    sizer(tmp_path, "init")
    assert sizer(tmp_path, "check").returncode == 0
    assert not (tmp_path / "b" / "Debug" / "fw.elf").exists()


def test_the_pico_sdks_platform_is_kept_though_the_sdk_is_missing(tmp_path):
    cache = f"CMAKE_HOME_DIRECTORY:INTERNAL={tmp_path}\nPICO_PLATFORM:STRING=rp2350-riscv\n"
    lay_out(tmp_path, {"b/CMakeCache.txt": cache, "b/fw.elf": elf("c-base")})
    assert "could not configure" in sizer(tmp_path, "init").stdout
    assert "-DPICO_PLATFORM=rp2350-riscv" in (tmp_path / "sizer.toml").read_text("utf-8")


def test_a_project_that_was_never_built_is_told_to_build(tmp_path):
    done = sizer(lay_out(tmp_path, PROJECT), "init")
    assert done.returncode == 2
    assert "is a CMake project with no ELF file yet" in done.stderr


def test_lines_start_at_the_project_though_cmake_gives_whole_paths(tmp_path, program):
    program("arm-none-eabi-gcc")
    program("make")
    lay_out(tmp_path, PROJECT)
    for folder, step in (("old", "-DSTEP="), ("new", "-DSTEP=2345678")):
        options = ["-B", folder, "--toolchain", "arm.cmake", "-DCMAKE_C_FLAGS=-g", step]
        for arguments in (options, ["--build", folder]):
            subprocess.run([program("cmake"), *arguments], cwd=tmp_path, check=True)
    result = json.loads(sizer(tmp_path, "diff", "old/fw.elf", "new/fw.elf", "-f", "json").stdout)
    assert result["account"][0]["at"] == "main.c:2"


@pytest.mark.parametrize(
    "options", [["--preset", "small"], ["-Bout/small", "--toolchain=arm.cmake"]]
)
def test_a_project_deep_in_the_repository(tmp_path, program, options):
    program("arm-none-eabi-gcc")
    board = lay_out(tmp_path / "boards" / "one", PROJECT)
    if "--preset" in options:
        lay_out(board, {"CMakePresets.json": json.dumps(PRESETS)})
    for step in (options, ["--build", "out/small"]):
        subprocess.run([program("cmake"), *step], cwd=board, check=True)
    built = (board / "out/small/fw.elf").read_bytes()
    assert "the project's own folder" in sizer(tmp_path, "init").stderr

    sizer(tmp_path, "init", "--elf", "boards/one/out/small/fw.elf")
    budget = (tmp_path / "sizer.toml").read_text("utf-8")
    shutil.rmtree(board / "out")
    subprocess.run(["sh", "-c", tomllib.loads(budget)["image"]["fw"]["build"]], cwd=tmp_path)
    assert (board / "out/small/fw.elf").read_bytes() == built


def test_the_ram_limit_leaves_half_of_what_is_free(tmp_path, program):
    script = (
        "MEMORY { FLASH : ORIGIN = 0x08000000, LENGTH = 64K "
        "RAM : ORIGIN = 0x20000000, LENGTH = 16K }"
        "SECTIONS { .text : { *(.text*) } > FLASH  .bss : { *(.bss*) } > RAM }"
    )
    main = "volatile char log[16000]; void _start(void) { for (;;) log[0]++; }"
    lay_out(tmp_path, {"link.ld": script, "main.c": main})
    link = [program("arm-none-eabi-gcc"), "-w", "-nostdlib", "-Tlink.ld", "main.c", "-ofw.elf"]
    subprocess.run(link, cwd=tmp_path, check=True)
    sizer(tmp_path, "init")
    budget = tomllib.loads((tmp_path / "sizer.toml").read_text("utf-8"))
    assert budget["image"]["fw"]["max_ram"] == f"{16000 + (16384 - 16000) // 2} B"
