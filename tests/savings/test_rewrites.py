"""Each known rewrite: make the edit that it names, build again, and compare with `size`."""

import pytest
from msgspec.structs import replace

import sizer
from sizer.analysis.savings import advise
from sizer.analysis.savings.rewrites import REWRITES
from sizer.api.builds import measured
from sizer.model.columns import column
from tests.savings.firmware import M4, M4F, NANO, busy, offered


def crc_table(polynomial, bits, is_reflected):
    def entry(value):
        value = value if is_reflected else value << bits - 8
        for _ in range(8):
            if is_reflected:
                value = value >> 1 ^ (polynomial if value & 1 else 0)
            else:
                value = (value << 1 ^ (polynomial if value >> bits - 1 else 0)) % (1 << bits)
        return value

    return ", ".join(f"{entry(index):#x}" for index in range(256))


SHORT_PRINTF = """
    static void print(char *out, const char *format, ...) {
        va_list values;
        va_start(values, format);
        for (; *format; format++) {
            if (*format != '%') { *out++ = *format; continue; }
            int width = 0, count = 0;
            char fill = *++format == '0' ? '0' : ' ', digits[12];
            while (*format >= '0' && *format <= '9') width = 10 * width + *format++ - '0';
            if (*format == 'l') format++;
            if (*format == 's') {
                for (const char *text = va_arg(values, const char *); *text;) *out++ = *text++;
                continue;
            }
            unsigned value = va_arg(values, unsigned), base = *format == 'x' ? 16 : 10;
            if (*format == 'd' && (int)value < 0) *out++ = '-', value = -value;
            do digits[count++] = "0123456789abcdef"[value % base]; while (value /= base);
            while (width-- > count) *out++ = fill;
            while (count) *out++ = digits[--count];
        }
        *out = 0;
    }
"""
HEAD = """
    #include <math.h>
    #include <stdarg.h>
    #include <stdio.h>
    #include <stdlib.h>
    char line[32]; int values[16]; volatile int level; volatile float angle;
    volatile unsigned long long ticks;
"""
BY_BITS = """unsigned crc = level;
    for (char *at = line; *at; at++) {
        crc ^= *at;
        for (int n = 0; n < 8; n++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    level = crc;"""
# A rule, and the program before and after its edit: what comes before `main`, and its body.
IN_C = [
    (
        "crc-table",
        (
            f"const unsigned lookup[] = {{{crc_table(0xEDB88320, 32, True)}}};",
            "unsigned crc = level; for (char *at = line; *at; at++) "
            "crc = crc >> 8 ^ lookup[(crc ^ *at) & 255]; level = crc;",
        ),
        ("", BY_BITS),
    ),
    (
        "float-parse",
        ("", "angle = strtof(line, 0);"),
        (
            "",
            """int whole = 0, scale = 0;
            for (char *at = line; *at; at++)
                if (*at == '.') scale = 1; else whole = 10 * whole + *at - '0', scale *= 10;
            angle = (float)whole / (scale ? scale : 1);""",
        ),
    ),
    ("double-math", ("", "angle = angle / (1.0 + angle);"), ("", "angle /= 1.0f + angle;")),
    ("double-math", ("", "angle = sin(angle);"), ("", "angle = sinf(angle);")),
    ("double-math", ("", "angle = exp(angle);"), ("", "angle = expf(angle);")),
    ("long-division", ("", "level = ticks / level;"), ("", "level = (unsigned)ticks / level;")),
    (
        "general-sort",
        (
            "int before(const void *a, const void *b) { return *(int *)a - *(int *)b; }",
            "qsort(values, level, sizeof(int), before);",
        ),
        (
            "",
            """for (int i = 1, count = level; i < count; i++) {
                int value = values[i], j = i;
                for (; j && values[j - 1] > value; j--) values[j] = values[j - 1];
                values[j] = value;
            }""",
        ),
    ),
    (
        "printf",
        ("", 'snprintf(line, 32, "%s %04x", line, level);'),
        (SHORT_PRINTF, 'print(line, "%s %04x", line, level);'),
    ),
    ("scanf", ("", 'sscanf(line, "%d", values);'), ("", "values[0] = strtol(line, 0, 10);")),
]
IN_CPP = [
    (
        "throwing-new",
        ("int *volatile kept;", "kept = new int;"),
        (
            "int *volatile kept; void *operator new(size_t size) "
            "{ void *at = malloc(size); while (!at) {} return at; }",
            "kept = new int;",
        ),
    ),
    (
        "iostream",
        ("#include <iostream>", 'std::cout << "level " << level << std::endl;'),
        ("", 'printf("level %d\\n", level);'),
    ),
]
IN_RUST = [
    (
        "float-format",
        'writeln!(Uart, "{}: {:.2} V", black_box(1), black_box(1.5f32));',
        'writeln!(Uart, "{}: {} mV", black_box(1), (black_box(1.5f32) * 1000.0) as i32);',
    ),
    (
        "float-parse",
        'black_box(black_box("1.5").parse::<f32>().ok());',
        """black_box(black_box("1.5").split_once('.').and_then(|(whole, part)| {
            let scale = 10u32.pow(part.len() as u32) as f32;
            Some(whole.parse::<u32>().ok()? as f32 + part.parse::<u32>().ok()? as f32 / scale)
        }));""",
    ),
    (
        "general-sort",
        "black_box(&mut [1u32, 2][..]).sort_unstable();",
        """let mut two = [1u32, 2];
        let all = black_box(&mut two[..]);
        for i in 1..all.len() {
            for j in (0..i).rev() { if all[j] <= all[j + 1] { break } all.swap(j, j + 1) }
        }""",
    ),
    (
        "unicode-tables",
        "black_box(black_box('a').is_alphabetic());",
        "black_box(black_box('a').is_ascii_alphabetic());",
    ),
    (
        "debug-in-panic",
        "#[derive(Debug)] enum Fault { Late { by: u32 }, Overrun(u8, u16), Noise }\n"
        "black_box(black_box(Err::<u8, Fault>(Fault::Noise)).unwrap());",
        "enum Fault { Late { by: u32 }, Overrun(u8, u16), Noise }\n"
        "black_box(black_box(Err::<u8, Fault>(Fault::Noise)).ok().unwrap());",
    ),
]


def in_c(bench, program, name="main.c", flags=NANO, machine=M4F):
    top, body = program
    bench.write(name, f"{HEAD}\n{top}\nint main(void) {{\n{body}\nreturn 0; }}")
    return bench.c(f"{name} {flags} -lm", machine)


def holds(bench, rule, before, after, within=0.15):
    (saving,) = offered(before, rule)
    assert saving.effect == "rewrite"
    assert saving.at
    bench.holds(saving, before, after, within)
    assert not offered(after, rule)


def test_every_rewrite_is_rebuilt():
    assert {each.rule for each in REWRITES} == {row[0] for row in (*IN_C, *IN_CPP, *IN_RUST)}


@pytest.mark.parametrize(("rule", "before", "after"), IN_C, ids=[row[0] for row in IN_C])
def test_in_c(bench, rule, before, after):
    # sinf needs nearly as large a table for its range as sin.
    within = 0.3 if "sin(" in before[1] else 0.15
    holds(bench, rule, in_c(bench, before), in_c(bench, after), within)


@pytest.mark.parametrize(("rule", "before", "after"), IN_CPP, ids=[row[0] for row in IN_CPP])
def test_in_cpp(bench, rule, before, after):
    flags = "-fno-exceptions" if rule == "throwing-new" else ""
    holds(bench, rule, in_c(bench, before, "main.cpp", ""), in_c(bench, after, "main.cpp", flags))


@pytest.mark.parametrize(("rule", "before", "after"), IN_RUST, ids=[row[0] for row in IN_RUST])
def test_in_rust(rust_bench, rule, before, after):
    # A real program also prints numbers and can panic, whatever the edit.
    source = 'fn main() { writeln!(Uart, "{}", black_box(&[1u32][..])[black_box(0)]);\n%s\n}'
    holds(rust_bench, rule, rust_bench.rust(source % before), rust_bench.rust(source % after))


@pytest.mark.parametrize(
    ("kind", "entries", "is_crc"),
    [
        ("short", crc_table(0x1021, 16, False), True),
        ("char", crc_table(0x8C, 8, True), True),
        ("char", ", ".join(f"0b{f'{n:08b}'[::-1]}" for n in range(256)), False),
        ("short", ", ".join(str(n * n) for n in range(256)), False),
    ],
    ids=["crc-16", "crc-8", "reversed bits", "squares"],
)
def test_a_crc_table_is_known_by_its_contents(bench, kind, entries, is_crc):
    program = f"const unsigned {kind} curve[] = {{{entries}}};", "level = curve[level];"
    assert bool(offered(in_c(bench, program), "crc-table")) == is_crc


def test_doubles_are_no_waste_without_an_fpu(bench):
    assert not offered(in_c(bench, ("", "angle /= 1.0 + angle;"), machine=M4), "double-math")


def test_more_code_and_more_uses_make_no_saving_vanish(bench):
    users = "".join(
        f"__attribute__((noinline)) void init{n}(void) {{ level = ticks / (level + {n}); }}\n"
        for n in range(50)
    )
    table = "const char picture[400000] = {1};"
    body = "".join(f"init{n}();" for n in range(50)) + "level = picture[level];"
    assert offered(in_c(bench, (users + table, body)), "long-division")


def test_a_library_is_listed_last_and_is_in_no_plan(bench):
    bench.write("third_party/codec/codec.c", busy("pack", 50))
    top = busy("self_test", 40) + "unsigned pack(unsigned);"
    bench.write("main.c", top + "\nint main(void) {\nreturn self_test(PACK(1)); }")
    before = bench.c("main.c third_party/codec/codec.c -DPACK=pack")
    advice = sizer.advise(before, need=100)
    (saving,) = advice.savings
    assert (saving.subject, saving.effect, saving.at) == ("codec", "removes", ("main.c:4",))
    bench.holds(saving, before, bench.c("main.c -DPACK=pack -Wl,--defsym=pack=main"))
    assert (advice.plan.steps, advice.plan.reached) == ((), False)
    assert sizer.why(before, "codec").retained == saving.bytes


def test_a_saving_that_cuts_a_possible_reference_is_marked(bench):
    build = measured(in_c(bench, ("", "level = ticks / level;")))
    guessed = replace(build.graph, possible=column([1] * len(build.graph.sources)))
    for snapshot, is_marked in (build, False), (replace(build, graph=guessed), True):
        (saving,) = [n for n in advise(snapshot, "flash").savings if n.rule == "long-division"]
        assert saving.possible == is_marked
