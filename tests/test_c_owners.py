"""The libraries, files, folders and lines of C and C++ programs."""

import base64
import json
import subprocess
import zlib
from collections import Counter

import pycxxfilt
import pytest
from msgspec.structs import replace

import sizer
from sizer.measure.owners.libraries import (
    in_sdk,
    library_of_file,
    library_of_header,
    library_of_object,
    module_of_archive,
)
from sizer.readers.elf import read_elf
from sizer.readers.names import parse_name
from sizer.store.loading import Input, load, save
from tests.builds import built, deltas, sizes, under
from tests.c_programs import ARM, busy, main_calling, owner_of, project_for, rows_by
from tests.cli import run
from tests.gate.helpers import broken, check_one
from tests.paths import elf


@pytest.fixture
def project(tmp_path, program):
    return project_for(ARM, tmp_path, program)


def test_a_header_only_library_owns_what_it_defines_and_not_what_it_only_declares(project):
    ring = (
        "template <class T> struct Ring { T spin(T); T mix(T x) { return x * 77777 ^ x >> 3; } };\n"
    )
    project.write("vendor/ring/ring.hpp", ring + "inline " + busy("scatter", 9))
    project.write("sys/api.h", 'extern "C" unsigned checked(unsigned);\n')
    project.write(
        "app/main.cpp",
        '#include "ring.hpp"\n#include <api.h>\nvolatile int input;\n'
        "template <> __attribute__((noinline)) int Ring<int>::spin(int x) { return x * input; }\n"
        + busy("checked", 4)
        + "int main() { Ring<int> r; return scatter(checked(r.spin(r.mix(input)))); }\n",
    )
    path = project.link("fw.elf", "-g -Ivendor/ring -isystem sys app/main.cpp")
    ring_rows = under(sizer.report(path, by="crate,symbol").rows, "ring")
    assert [(row.name, row.inlined) for row in ring_rows] == [
        ("scatter(unsigned int)", False),
        ("main", True),
    ]
    assert ring_rows[0].bytes == project.sizes(path)["scatter(unsigned int)"]


@pytest.mark.parametrize(
    ("path", "library"),
    [
        ("/p/lib/etl/include/etl/private/vector_base.h", "etl"),
        ("/p/third_party/stb_image.h", "stb_image"),
        ("/p/json/detail/lexer.hpp", "json"),
        ("/idf/components/hal/esp32c6/include/hal/gpio_ll.h", "hal"),
        ("/usr/include/newlib/c++/12.2.1/bits/stl_vector.h", "libstdc++"),
    ],
)
def test_the_library_of_a_header(path, library):
    assert library_of_header(path) == library


@pytest.mark.parametrize(
    ("path", "library"),
    [
        ("CMakeFiles/blink.elf.dir/src/main.c.obj", "blink"),
        ("CMakeFiles/blink.dir/home/me/pico-sdk/src/common/pico_time/time.c.obj", "pico_time"),
        ("CMakeFiles/blink.dir/__/sdk/src/rp2_common/hardware_dma/dma.c.obj", "hardware_dma"),
        (r"CMakeFiles\blink.dir\C_\sdk\drivers\uart.c.obj", "drivers"),
        ("build/py/obj.o", "py"),
        ("/usr/lib/gcc/arm-none-eabi/12.2.1/thumb/v7e-m+fp/hard/crtbegin.o", "libgcc"),
        ("/opt/arm/arm-none-eabi/lib/thumb/v6-m/nofp/crt0.o", "libc"),
    ],
)
def test_the_library_of_an_object(path, library):
    assert library_of_object(path) == library


def test_a_library_keeps_its_name_with_a_map_and_a_budget_may_name_its_archive(project):
    project.archive("libs/libbsp.a", "drivers/uart/uart.c", busy("uart_send", 10), "-g")
    project.write("app/main.c", main_calling("uart_send"))
    path = project.link("out/fw.elf", "-g app/main.c libs/libbsp.a -Wl,-Map=link.map")
    with_map = sizer.load(path, map=project.folder / "link.map")
    assert owner_of(path, "uart_send") == owner_of(with_map, "uart_send") == "uart"
    budget = '[image.fw]\nelf = "out/fw.elf"\nmap = "link.map"\n'
    budget += '[[image.fw.limits]]\ncrate = "bsp"\nmax = 10\n'
    (image,) = sizer.check(project.write("sizer.toml", budget)).images
    assert [(rule.ok, rule.value) for rule in image.rules] == [
        (False, project.sizes(path)["uart_send"])
    ]


def test_a_vendors_main_component_is_not_the_programs(project):
    project.write("theirs/main/printf.c", busy("print", 10))
    project.write("ours/main/app.c", main_calling("print"))
    path = project.link("fw.elf", "-g ours/main/app.c theirs/main/printf.c")
    assert [owner_of(path, name) for name in ("main", "print")] == ["main", "printf"]


def test_a_string_that_the_linker_merged_is_shared_even_with_a_map(project):
    for name in ("left", "right"):
        project.write(
            f"{name}/a.c", f'unsigned {name}(unsigned x) {{ return (unsigned)"out of memory"; }}'
        )
    project.write("main.c", main_calling("left", "right"))
    path = project.link("fw.elf", "-g main.c left/a.c right/a.c -Wl,-Map=fw.map")
    (row,) = under(sizer.report(path, by="crate,symbol").rows, "[shared]")
    assert (row.name, row.users) == ('"out of memory"', ("left", "right"))


def test_a_second_file_of_the_same_name_gets_a_row_and_is_the_only_change_of_name(project):
    project.write("components/net/ipv4/util.c", busy("sum4", 5))
    project.write("main.c", main_calling("sum4"))
    base = project.link("base.elf", "-g main.c components/net/ipv4/util.c")
    project.write("components/net/ipv4/util.c", busy("sum4", 6))
    project.write("components/net/ipv6/util.c", busy("sum6", 9))
    project.write("main.c", main_calling("sum4", "sum6"))
    head = project.link(
        "head.elf", "-g main.c components/net/ipv4/util.c components/net/ipv6/util.c"
    )
    before, after = project.sizes(base), project.sizes(head)
    assert owner_of(base, "sum4", "file") == "net/util.c"
    assert deltas(under(sizer.diff(base, head, by="crate,file").rows, "net")) == {
        "net/ipv4/util.c": after["sum4"] - before["sum4"],
        "net/ipv6/util.c": after["sum6"],
    }


def test_a_format_1_base_that_named_a_library_by_its_archive_shows_only_the_growth(tmp_path):
    base = load(Input(elf("c-base")))
    spans = [
        replace(span, crate="bsp", module="bsp", file="bsp/sensor.c")
        if span.crate == "sensor"
        else span
        for span in base.spans["dwarf"]
    ]
    save(replace(base, format=1, spans=base.spans | {"dwarf": spans}), tmp_path / "base.json")
    change = sizer.diff(tmp_path / "base.json", elf("c-grown"), by="crate")
    assert deltas(change.rows) == {"sensor": 192 + 28 + 8}


def test_lines_are_addr2lines(program):
    path = elf("c-base")
    listed = subprocess.check_output([program("llvm-nm"), "-S", path], text=True).splitlines()
    (start, size) = next(line.split()[:2] for line in listed if line.endswith(" sensor_read"))
    addresses = (hex((int(start, 16) & ~1) + offset) for offset in range(int(size, 16)))
    places = subprocess.check_output([program("llvm-addr2line"), "-e", path, *addresses], text=True)
    right = Counter(place.split()[0].removeprefix("/firmware/c/") for place in places.splitlines())
    assert sizes(under(sizer.report(path, by="symbol,line").rows, "sensor_read")) == right


def test_folders_are_flat_in_json_and_a_tree_in_text():
    folders = rows_by(built("c-base"), "directory")
    assert folders["components/sensor"] == rows_by(built("c-base"))["sensor"]
    lines = run("report", elf("c-base"), "--by", "directory").stdout.splitlines()
    parent = next(n for n, line in enumerate(lines) if line.startswith("components "))
    assert f"{folders['components/sensor'] + folders['components/proto']:,} B" in lines[parent]
    assert [line.split()[0] for line in lines[parent + 1 : parent + 3]] == ["proto", "sensor"]


def test_a_new_line_is_the_only_row_although_it_shifts_the_others(project):
    steps = ["a = b + 1;", "b = a * c * 77777;", "c = a / (b | 3) + a;", "a = 0;", "return a + b;"]

    def build(name, lines):
        project.write(
            "main.c", "volatile int a, b, c;\nint main(void) {\n" + "\n".join(lines) + "}"
        )
        return project.link(name, "-g -O0 main.c")

    base, head = (
        build("base.elf", steps),
        build("head.elf", [steps[0], "c = b ^ a ^ c;", *steps[1:]]),
    )
    change = sizer.diff(base, head, by="line")
    assert deltas(change.rows) == {"main.c:4": change.flash.delta}
    assert deltas(sizer.diff(head, base, by="line").rows) == {"main.c:4": -change.flash.delta}


@pytest.mark.parametrize(("name", "heading"), [("c-base", "library"), ("m4-base", "crate")])
def test_the_heading_says_library_without_rust(name, heading):
    assert f"\n{heading}, symbol " in run("report", elf(name)).stdout


def test_without_dwarf_a_note_says_why_there_are_no_lines():
    report = sizer.report(built("c-base", dwarf=False), by="line")
    assert "no source lines" in report.notes[-1]


@pytest.mark.parametrize("target", ["thumbv7em-none-eabi", "thumbv6m-none-eabi", "riscv32"])
def test_a_table_belongs_to_the_inlined_code_that_reads_it_in_a_loop(tmp_path, program, target):
    (tmp_path / "curve").mkdir()
    numbers = ", ".join(str(n * 7919 % 251) for n in range(256))
    (tmp_path / "curve/curve.h").write_text(
        f"static inline int correct(unsigned char x) {{\n"
        f"  const unsigned char table[] = {{{numbers}}};\n"
        "  return table[x];\n}\n"
    )
    (tmp_path / "main.c").write_text(
        '#include "curve/curve.h"\nvolatile int port;\n'
        "int main(void) {\n  port = 5;\n  while (port) port = correct(port);\n}\n"
    )
    program("ld.lld")
    options = "-Os -g -nostdlib -fuse-ld=lld -Wl,-emain,--image-base=0x8000000 main.c -o fw.elf"
    subprocess.run(
        [program("clang"), f"--target={target}", *options.split()], cwd=tmp_path, check=True
    )
    rows = under(sizer.report(tmp_path / "fw.elf", by="crate,symbol,line").rows, "curve")
    assert (rows[0].label, sizes(rows[0].rows)) == ("table in correct", {"curve/curve.h:3": 256})


def as_format_2(path, mangled):
    """It lists each C++ symbol with the name that the host gave it."""
    file = json.loads(path.read_bytes())
    tables = json.loads(zlib.decompress(base64.b64decode(file["tables"]))) | {"mangled": mangled}
    packed = base64.b64encode(zlib.compress(json.dumps(tables).encode())).decode()
    path.write_text(json.dumps(file | {"version": 2, "tables": packed}))


def test_cxx_symbols_of_format_2_match_although_its_host_spelled_them(project, monkeypatch):
    source = (
        "volatile int port;\n"
        "template <unsigned char N, class F> __attribute__((noinline)) int twice(F f) {\n"
        "  return f(N) * f(port) + STEP;\n}\n"
        "int main() {\n"
        "  return twice<3>([](int x) __attribute__((noinline)) { return x * port; });\n}\n"
    )
    project.write("main.cpp", source)
    base, head = (
        project.link(name, f"-g -DSTEP={step} main.cpp")
        for name, step in (("base.elf", "0"), ("head.elf", "port"))
    )
    here, grown = sizer.load(base), sizer.load(head)

    with monkeypatch.context() as earlier:
        earlier.setattr(pycxxfilt, "demangle", lambda symbol: None)
        spelled_by_the_host = sizer.load(base)
        names = (parse_name(symbol.name) for symbol in read_elf(base).symbols)
        mangled = {name.mangled: name.text for name in names if name.mangled}
    if rows_by(here, "symbol").keys() == rows_by(spelled_by_the_host, "symbol").keys():
        pytest.skip("this host's demangler is LLVM's")
    spelled_by_the_host.save(project.folder / "base.json", code=True)
    as_format_2(project.folder / "base.json", mangled)
    elsewhere = sizer.load(project.folder / "base.json")
    assert rows_by(elsewhere, "symbol") == rows_by(here, "symbol")
    assert sizer.prove(elsewhere, here, level="code").ok
    change = sizer.diff(elsewhere, grown, by="symbol")
    assert [row.delta for row in change.rows] == [change.flash.delta]
    assert [row.reason for row in change.account] == ["changed"]


def test_why_takes_an_archive_with_several_libraries_whole(project):
    project.archive("libs/libbsp.a", "drivers/uart/uart.c", busy("uart_send", 10), "-g")
    project.write("drivers/spi/spi.c", busy("spi_send", 20))
    project.compile("-g -c drivers/spi/spi.c -o spi.o")
    project.run("ar", "rs libs/libbsp.a spi.o")
    project.write("app/main.c", main_calling("uart_send", "spi_send"))
    path = project.link("out/fw.elf", "-g app/main.c libs/libbsp.a -Wl,-Map=out/fw.map")
    found = sizer.why(path, "bsp")
    assert {each.target for each in found.through} == {"uart_send", "spi_send"}
    assert found.notes[-1] == "It stands for code of spi, uart."


@pytest.fixture
def vendored(project):
    """Two libraries whose sources are both in a folder `common`."""
    project.write("lib/rtos/common/src/queue.c", busy("queue_put", 10))
    project.write("lib/net/common/src/packet.c", busy("packet_send", 20))
    project.write("app/main.c", main_calling("queue_put", "packet_send"))
    sources = "app/main.c lib/rtos/common/src/queue.c lib/net/common/src/packet.c"
    return project.link("fw.elf", f"-g {sources}")


def test_vendored_libraries_are_apart_and_a_budget_may_name_their_parts(project, vendored):
    assert [owner_of(vendored, name) for name in ("queue_put", "packet_send")] == ["rtos", "net"]
    budget = '[image.fw]\nelf = "fw.elf"\nlimits = [{ crate = "common", max = 10 }]'
    (image,) = sizer.check(project.write("sizer.toml", budget)).images
    sizes = project.sizes(vendored)
    assert [rule.value for rule in image.rules] == [sizes["queue_put"] + sizes["packet_send"]]


def test_a_snapshot_with_older_library_names_shows_no_move(project, vendored, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("sizer.measure.owners.from_dwarf.vendored_library", lambda *_: None)
        older.setattr("sizer.measure.steps.NAMING", 1)
        sizer.load(vendored).save(project.folder / "old.json")
    assert owner_of(project.folder / "old.json", "queue_put") == "common"
    project.write("lib/rtos/common/src/queue.c", busy("queue_put", 12))
    sources = "app/main.c lib/rtos/common/src/queue.c lib/net/common/src/packet.c"
    grown = project.link("grown.elf", f"-g {sources}")
    growth = project.sizes(grown)["queue_put"] - project.sizes(vendored)["queue_put"]
    rows = sizer.diff(project.folder / "old.json", grown, by="crate").rows
    assert [(row.name, row.delta) for row in rows if row.name != "[padding]"] == [("rtos", growth)]


@pytest.mark.parametrize(
    ("path", "module"),
    [
        ("/w/zephyr/lib/libc/minimal/x.c", "zephyr_libc/minimal"),
        ("/w/zephyr/zephyr/lib/os/printk.c", "zephyr_os/os"),
        (r"C:\ncs\zephyr\arch\arm\core\aarch32\swap.c", "zephyr_arch/aarch32"),
        ("/w/zephyr/drivers/serial/uart.c", "serial_driver/serial"),
        ("/w/zephyr/modules/hal/nordic/nrfx/drivers/src/clock.c", "hal_nordic/drivers"),
        ("/w/zephyr/kernel/sched.c", "kernel"),
        ("/w/zephyr/subsys/logging/backends/uart.c", "logging"),
        ("/w/zephyr/app/src/main.c", "app"),
        ("/w/lamp/Core/Src/gpio.c", "application/Core"),
        ("CMakeFiles/lamp.dir/Core/Src/gpio.c", "application/Core"),
        ("/w/lamp/radio/Core/Src/link.c", "radio/Core"),
        ("/w/lamp/USB_DEVICE/App/usbd_desc.c", "USB_DEVICE_App/App"),
        (
            "/w/lamp/Middlewares/ST/STM32_USB_Device_Library/Core/Src/a.c",
            "STM32_USB_Device_Library/Core",
        ),
        ("/w/FreeRTOS/portable/RVDS/ARM_CM3/port.c", "FreeRTOS_port/ARM_CM3"),
        ("/idf/components/freertos/FreeRTOS-Kernel/portable/riscv/port.c", "freertos"),
    ],
)
def test_an_sdks_folder_is_a_part_of_a_library(path, module):
    assert in_sdk(library_of_file(path), path, "/w/lamp/Core/Src/main.c") == module


@pytest.mark.parametrize(
    ("archive", "library"),
    [
        ("zephyr/lib/libc/minimal/liblib__libc__minimal.a", "zephyr_libc"),
        ("zephyr/libsubsys__logging.a", "logging"),
        ("lib..__nrf__lib__fatal_error.a", "fatal_error"),
        ("libespressif__led_strip.a", "espressif__led_strip"),
        ("m7M_tls.a", "libm"),
        ("rt6M_tl.a", "iar_runtime"),
        ("libcpp_w.l", "libc++"),
        ("m4_dsp.a", "m4_dsp"),
    ],
)
def test_the_library_of_an_sdks_archive(archive, library):
    assert module_of_archive(archive).partition("/")[0] == library


@pytest.mark.parametrize("evidence", ["-g", "-Wl,-Map=fw.map"])
def test_a_budget_may_name_a_part_of_a_library_as_earlier_releases_did(project, tmp_path, evidence):
    sources = {
        "Core/Src/main.c": main_calling("copy"),
        "zephyr/lib/libc/minimal/copy.c": busy("copy", 8),
    }
    for path, text in sources.items():
        project.write(path, text)
        project.compile(f"{evidence} -c {path} -o {path[:-1]}o")
    path = project.link("fw.elf", " ".join((evidence, *(f"{each[:-1]}o" for each in sources))))
    assert set(rows_by(path)) - {"[padding]"} == {"application", "zephyr_libc"}
    size = project.sizes(path)
    for name, symbol in (("Core", "main"), ("minimal", "copy"), ("zephyr_libc", "copy")):
        rules = f'limits = [{{ crate = "{name}", max = 1 }}]'
        assert [each.value for each in broken(check_one(tmp_path, rules, path))] == [size[symbol]]


def test_the_growth_of_a_part_is_not_that_of_its_library(project, tmp_path):
    project.write("main.c", main_calling("swap", "guard"))
    project.write("zephyr/arch/aarch32/swap.c", busy("swap", 8))
    builds = {}
    for name, steps in (("base", 4), ("head", 9)):
        project.write("zephyr/arch/mpu/guard.c", busy("guard", steps))
        sources = "-g main.c zephyr/arch/aarch32/swap.c zephyr/arch/mpu/guard.c"
        builds[name] = project.link(f"{name}.elf", sources)
    grown = project.sizes(builds["head"])["guard"] - project.sizes(builds["base"])["guard"]
    for name, growth in (("aarch32", []), ("mpu", [grown]), ("zephyr_arch", [grown])):
        rules = f'limits = [{{ crate = "{name}", max_growth = 0 }}]'
        assert [each.value for each in broken(check_one(tmp_path, rules, **builds))] == growth
