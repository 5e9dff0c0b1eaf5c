"""Each rule for C and C++: follow its advice, build again, and compare with `size`."""

import re

import pytest

import sizer
from tests.savings.firmware import M4, NANO, SMALL, busy, offered

PRINTS = """
    #include <stdio.h>
    char line[32];
    volatile int ticks;
    int main(void) { return %s; }
"""
TO_STRING = 'snprintf(line, sizeof line, "up %d s", ticks)'


@pytest.mark.parametrize("options", [SMALL, SMALL.replace("-g ", "")])
def test_float_printf(bench, options):
    bench.write("main.c", PRINTS % TO_STRING)
    before = bench.c(f"main.c {NANO} -u _printf_float", options=options)
    after = bench.c(f"main.c {NANO}", options=options)
    (saving,) = offered(before, "float-printf")
    bench.holds(saving, before, after)
    assert not saving.cost
    assert not offered(after, "float-printf")


def test_float_printf_of_picolibc(bench):
    bench.write("main.c", PRINTS % TO_STRING)
    link = "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32 --specs=picolibc.specs -Os main.c"
    before, after = bench.link(link), bench.link(f"{link} -DPICOLIBC_INTEGER_PRINTF_SCANF")
    (saving,) = offered(before, "float-printf")
    bench.holds(saving, before, after)
    assert not offered(after, "float-printf")


def test_float_printf_names_the_formats_that_need_it(bench):
    bench.write("main.c", PRINTS % 'snprintf(line, 32, "100%%f: %5.1f V", (double)ticks)')
    (saving,) = offered(bench.c(f"main.c {NANO} -u _printf_float"), "float-printf")
    assert '"100%%f: %5.1f V"' in saving.how
    assert saving.at == ("main.c:4",)


@pytest.mark.parametrize(
    "call",
    [
        TO_STRING,
        'printf("up %d s", ticks)',
        'printf("%f", (double)ticks)',
        "(int)__builtin_malloc(ticks)",
    ],
)
def test_full_newlib(bench, call):
    bench.write("main.c", PRINTS % call)
    before = bench.c("main.c")
    (saving,) = offered(before, "full-newlib")
    after = bench.c(" ".join(["main.c", *re.findall(r"--specs=\S+specs|-u \w+", saving.how)]))
    bench.holds(saving, before, after)
    assert not offered(after, "full-newlib")


CLEANS_UP = """
    void drive(int value);
    struct Select { Select() { drive(0); } ~Select() { drive(1); } };
    int main() { Select chip; drive(7); %s }
"""


def test_exceptions(bench):
    bench.write("port.cpp", "volatile int level;\nvoid drive(int value) { level = value; }\n")
    bench.write("main.cpp", CLEANS_UP % "")
    before, after = bench.c("main.cpp port.cpp"), bench.c("main.cpp port.cpp -fno-exceptions")
    (saving,) = offered(before, "exceptions")
    bench.holds(saving, before, after)
    assert not offered(after, "exceptions")


def test_exceptions_that_are_used_or_that_the_library_throws_stay(bench):
    bench.write("port.cpp", "volatile int level;\nvoid drive(int value) { level = value; }\n")
    bench.write("main.cpp", CLEANS_UP % "try { drive(2); } catch (int) { drive(3); }")
    assert not offered(bench.c("main.cpp port.cpp"), "exceptions")
    bench.write("main.cpp", CLEANS_UP % "drive((int)new int);")
    before, after = bench.c("main.cpp port.cpp"), bench.c("main.cpp port.cpp -fno-exceptions")
    real = bench.size(before) - bench.size(after)
    assert sum(saving.bytes for saving in offered(before, "exceptions")) <= real + 64


def test_rtti(bench):
    bench.write("main.cpp", """
        struct Sensor { virtual int read() { return 0; } };
        struct Barometer : Sensor { int read() override { return 1; } } barometer;
        struct Hygrometer : Sensor { int read() override { return 2; } } hygrometer;
        Sensor *volatile sensors[] = {&barometer, &hygrometer};
        int main() { return READ; }
    """)  # fmt: skip
    plain = f"main.cpp {NANO} -fno-exceptions '-DREAD=sensors[0]->read()'"
    before, after = bench.c(plain), bench.c(f"{plain} -fno-rtti")
    (saving,) = offered(before, "rtti")
    bench.holds(saving, before, after)
    assert not offered(after, "rtti")
    casts = bench.c(f"main.cpp {NANO} '-DREAD=!dynamic_cast<Barometer *>(sensors[0])'")
    assert not offered(casts, "rtti")


def test_copies_of_a_template(bench):
    calls = " + ".join(f"scale<SIZE({n})>(level, {n})" for n in range(1, 6))
    body = (
        busy("scale", 30)
        .replace("unsigned x", "unsigned x, int by")
        .replace("x; }", "x * N + by; }")
    )
    bench.write(
        "main.cpp", f"template <int N> {body} volatile int level; int main() {{ return {calls}; }}"
    )
    before, after = (bench.c(f"main.cpp '-DSIZE(n)={size}'") for size in ("n", "1"))
    (saving,) = offered(before, "generic-copies", "5 copies")
    bench.holds(saving, before, after)


def test_asserts(bench):
    checks = "".join(f"assert(levels[{n}] < {100 + n});\nlevels[{n}] = 0;\n" for n in range(8))
    bench.write(
        "main.c", f"#include <assert.h>\nvolatile int levels[8]; int main(void) {{ {checks} }}"
    )
    before, after = bench.c(f"main.c {NANO}"), bench.c(f"main.c {NANO} -DNDEBUG")
    (saving,) = offered(before, "asserts")
    bench.holds(saving, before, after)
    assert not offered(after, "asserts")


def test_paths_in_c(bench):
    for name in ("uart", "spi", "adc"):
        bench.write(f"src/{name}.c", f"const char *{name}(void) {{ return __FILE__; }}")
    bench.write(
        "main.c", "int uart(), spi(), adc(); int main(void) { return uart() + spi() + adc(); }"
    )
    inputs = "main.c " + " ".join(str(path) for path in sorted(bench.folder.glob("src/*.c")))
    before = bench.c(inputs)
    (saving,) = offered(before, "path-prefixes")
    after = bench.c(f"{inputs} {saving.how.partition(': ')[2]}")
    bench.holds(saving, before, after)
    assert not offered(after, "path-prefixes")


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ("-Os -g", "-ffunction-sections"),
        ("-Os -g -Wl,--gc-sections", "-ffunction-sections"),
        ("-Os -g -ffunction-sections -fdata-sections", "Link with -Wl,--gc-sections"),
    ],
)
def test_sections_that_were_not_collected(bench, options, lacking):
    table = "const char curve[300] = {1}; int bend(int n) { return curve[n]; }"
    bench.write("driver.c", busy("used", 10) + busy("spare", 40) + table)
    bench.write("main.c", "unsigned used(unsigned); int main(void) { return used(1); }")
    before, after = bench.c("main.c driver.c", options=options), bench.c("main.c driver.c")
    (saving,) = offered(before, "uncollected", "spare")
    assert lacking in saving.how
    bench.holds(saving, before, after)
    assert not offered(after, "uncollected")


def test_zeros_in_data(bench):
    bench.write("main.c", """
        struct { unsigned limit, next, entries[512]; } events INITIALIZER;
        unsigned char weights[128] = {[0 ... 127] = 7};
        volatile unsigned event;
        int main(void) { SET_UP; return events.entries[event % events.limit] += weights[event]++; }
    """)  # fmt: skip
    before = bench.c("main.c '-DINITIALIZER=={500, 3}' -DSET_UP=")
    after = bench.c("main.c -DINITIALIZER= '-DSET_UP=events.limit = 500, events.next = 3'")
    (saving,) = offered(before, "zero-data")
    assert saving.subject == "events"
    bench.holds(saving, before, after)
    assert not offered(after, "zero-data")


def test_identical_functions_and_their_callers(bench):
    ports = {"uart1": "settle", "uart2": "settle", "uart3": "settle", "spi": "hurry"}
    for port, callee in ports.items():
        baud = busy(f"{port}_baud", 20, "baud").replace("return x", f"return {callee}(x) + 1")
        opens = busy(f"{port}_open", 10, "open").replace("return x", f"return {port}_baud(x) + 1")
        bench.write(f"{port}.c", f"unsigned {callee}(unsigned);\n{baud}{opens}")
    calls = " + ".join(f"{port}_open(1)" for port in ports)
    bench.write(
        "main.c", busy("settle", 2) + busy("hurry", 2) + f"int main(void) {{ return {calls}; }}"
    )
    names = ["start", "main", *ports]
    bench.run(f"arm-none-eabi-gcc {M4} {SMALL} -std=gnu89 -c " + " ".join(f"{n}.c" for n in names))
    link = "ld.lld -T board.ld --gc-sections " + " ".join(f"{name}.o" for name in names)
    before, after = bench.link(link), bench.link(f"{link} --icf=all")
    (saving,) = offered(before, "identical-functions", "4 copies")
    bench.holds(saving, before, after)
    assert not offered(after, "identical-functions")


def test_formats_that_newlib_nano_lacks_make_it_a_rewrite(bench):
    bench.write("main.c", PRINTS % 'snprintf(line, 32, "up %lld s", (long long)ticks)')
    (saving,) = offered(bench.c("main.c"), "full-newlib")
    assert (saving.effect, saving.at) == ("rewrite", ("main.c:4",))


def test_log_levels_of_esp_idf(bench):
    lines = "".join(
        f'LOG({level}, "{letter}", "sensor {n} reads %d at level {letter}", reading);\n'
        for level, letter in enumerate("EWI", 1)
        for n in range(8)
    )
    bench.write(
        "log.c",
        "volatile int now; int esp_log_timestamp(void) { return now; } void esp_log_write() {}",
    )
    bench.write("main.c", f"""
        int esp_log_timestamp(void);
        void esp_log_write(int, const char *, const char *, ...);
        #define LOG(level, letter, text, value) if (level <= MOST) \\
            esp_log_write(level, "ui", letter " (%lu) %s: " text, esp_log_timestamp(), "ui", value)
        int reading;
        int main(void) {{ {lines} }}
    """)  # fmt: skip
    before = bench.c("main.c log.c -DMOST=3")
    (saving,) = offered(before, "log-level", "8 log lines below warn")
    bench.holds(saving, before, bench.c("main.c log.c -DMOST=2"))


def test_a_build_that_is_not_for_size_is_noted(bench):
    bench.write("main.c", "int main(void) { return 0; }")
    note, _ = sizer.advise(bench.c("main.c", options=f"{SMALL} -O2")).notes
    assert note.endswith("Compile main.c and start.c with -Os in place of -O2.")
    assert not sizer.advise(bench.c("main.c", options=f"{SMALL} -flto")).notes
