import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.model.errors import SizerError
from sizer.model.memory import Region
from sizer.readers.ldscript import read_plan
from tests.paths import FIRMWARE

SCRIPT = """\
/* MEMORY { OLD : ORIGIN = 0, LENGTH = 1 } */
# if this looks like a directive, it is still a comment
OUTPUT_FORMAT("elf32-littlearm", "a)b") ENTRY(reset)
boot = 16K;
heap = end - SIZEOF(.bss) + 1 / 0;
MEMORY
{
  FLASH (rx) : ORIGIN = 0x08000000 + boot, LENGTH = 1M - boot /* } */
  RAM(rw!x): org = 0x20000000 len = 64k,
}
MEMORY { ram-view : o = ORIGIN(DATA), l = LENGTH(RAM) / 2 }
REGION_ALIAS("DATA", RAM)
REGION_ALIAS(BSS, "DATA");
ASSERT(heap > 0, "no heap :(")
SECTIONS {
  .text : { */build/*.o(.text) "odd}name.o" /* { */ } > FLASH
#if DEBUG
  .log : { *(.log) } > RAM AT > FLASH
#endif
} INSERT AFTER .vectors;
"""
REGIONS = (
    Region("FLASH", 0x08004000, 0xFC000, "xr"),
    Region("RAM", 0x20000000, 0x10000, "rw!x", ("DATA", "BSS")),
    Region("ram-view", 0x20000000, 0x8000),
)


def memory(length):
    return f"MEMORY {{ A : ORIGIN = 0, LENGTH = {length} }}\n"


def read_regions(*files, **options):
    return read_plan(*files, **options).regions


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write_file


@pytest.mark.parametrize("text", [SCRIPT, "\ufeff" + SCRIPT.replace("\n", " \r\n\r\n")])
def test_script(write, text):
    assert read_regions([write("memory.x", text)]) == REGIONS


def test_script_and_its_map_agree(link_map):
    regions = read_regions([link_map("c-base")])
    assert len(regions) == 2
    assert read_regions([FIRMWARE / "c" / "link.ld"]) == regions


def test_maps_that_cannot_be_used(link_map, write):
    with pytest.raises(SizerError, match="lists no memory regions"):
        read_regions([link_map("m4-base")])
    with pytest.raises(SizerError, match="cannot be combined"):
        read_regions([write("a.ld", ""), link_map("c-base")])


# The lengths are GNU ld's, with --defsym given=100 before the script.
@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("x = 1;" + memory("x") + "x = 2;", 2),
        ("x = 1; y = x; x = 2;" + memory("y"), 1),
        ("y = DEFINED(x) ? 1 : 2; x = 0;" + memory("y"), 2),
        (memory("DEFINED(x) ? 1 : 2") + "x = 0;", 1),
        ("x = DEFINED(x) ? x : 7; x += 1;" + memory("x"), 8),
        ("given = DEFINED(given) ? given : 7;" + memory("given"), 100),
        ("given = 3;" + memory("given"), 3),
        ("given += 3;" + memory("given"), 103),
        ("PROVIDE(given = 3);" + memory("given"), 100),
        ("PROVIDE(x = 3); PROVIDE(x = 4);" + memory("x"), 3),
        ("PROVIDE(x = 3); x = 4;" + memory("x"), 4),
        ('HIDDEN(x = 3); "a b" = 4, y = 5;' + memory('x + "a b" + y'), 12),
        (memory("1 ? 2 : unknown"), 2),
        (memory("010K + 0x1m + $ff + 10h + 101b + 17o + 19d"), 0x102136),
        (memory("6 ^ 3"), 5),
        (memory("ALIGN(-1, 191)"), 0),
        (memory('ASSERT(3, "text")'), 3),
        ("x = 0;" + "x += 1;" * 500 + memory("x" + " + 1" * 500), 1000),
    ],
    ids=lambda value: str(value)[:40],
)
def test_values(write, text, length):
    assert read_regions([write("a.ld", text)], {"given": 100})[0].length == length


def test_several_files_and_includes(write, tmp_path):
    chip = write("chip.ld", "size = 1M;")
    main = write(
        "my app/link.x", 'INCLUDE sizes.x\nMEMORY { INCLUDE "flash é.ld" }\nINCLUDE gone.x'
    )
    write("my app/sizes.x", "size -= 4K;")
    write("out/sizes.x", "size = 0;")
    write("out/flash é.ld", "FLASH : ORIGIN = 0, LENGTH = size")
    regions = read_regions([chip, main], search=[tmp_path / "out"])
    assert regions == (Region("FLASH", 0, 0xFF000),)


def test_wrapper_includes_a_file_of_its_own_name(write):
    real = write("hal/memory.x", memory(5))
    assert (
        read_regions([write("memory.x", "INCLUDE memory.x")], search=[real.parent])[0].length == 5
    )


def test_include_loop(write):
    write("b.ld", "\nINCLUDE a.ld")
    with pytest.raises(SizerError, match=r"b\.ld, line 2: .* loop: a\.ld → b\.ld → a\.ld"):
        read_regions([write("a.ld", "INCLUDE b.ld")])


@pytest.mark.parametrize(
    ("files", "times", "reason"), [(25, 1, "files deep"), (15, 2, "1,000 INCLUDEs")]
)
def test_include_limits(write, files, times, reason):
    paths = [write(f"{i}.ld", f"INCLUDE {i + 1}.ld\n" * times) for i in range(files)]
    with pytest.raises(SizerError, match=reason):
        read_regions(paths[:1])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (memory("_codesize"), "symbols = { _codesize = "),
        ("x = x + 1;" + memory("x"), '"x" is not defined'),
        ("x = y; y = x;" + memory("x"), "in terms of itself"),
        (memory("LENGTH(A)"), "in terms of itself"),
        (memory("LENGTH(B)"), 'no region is named "B"'),
        ('REGION_ALIAS("C", B)' + memory(1), 'no region is named "B"'),
        ('REGION_ALIAS("A", A)' + memory(1), "already names a region"),
        ("MEMORY { A : o = 0, l = 1 A : o = 0, l = 2 }", "declared again"),
        ("MEMORY { A : o = 0, size = 1 }", "not ORIGIN and LENGTH"),
        (memory("4K - 8K"), "negative length, -4,096 B"),
        (memory("1 / 0"), "division by zero"),
        (memory("1 % 0"), "division by zero"),
        (memory("1 << 0xffffffffff"), "a shift by"),
        (memory("64KB"), '"64KB" is not a 64-bit number'),
        (memory("09"), "octal"),
        (memory("9" * 5000), "not a 64-bit number"),
        (memory("-" * 5000 + "1"), "nested more than"),
        (memory("SIZEOF(.text)"), "until the firmware is linked"),
        ("x = 1; SECTIONS { x = .; }" + memory("x"), "set inside SECTIONS"),
        ("INCLUDE gone.x", '"gone.x" was not found, and may hold the MEMORY block'),
        ("MEMORY { INCLUDE gone.x }", "is part of MEMORY"),
        ("INCLUDE gone.x\n" + memory("x"), 'may define "x"'),
        ("INCLUDE gone.x\n" + memory("DEFINED(x) ? x : 1"), 'may define "x"'),
        ("INCLUDE gone.x\nPROVIDE(x = 1);" + memory("x"), 'may define "x"'),
        ("INCLUDE gone.x\n" + memory(1) + "SECTIONS { .a : {} > B }", 'declare the region "B"'),
        ("INCLUDE " + "x" * 5000, "include_dirs"),
        ('#IF FEATURE("a")\nx = 1;\n#ELSE\nx = 2;\n#ENDIF\n' + memory("x"), "OUT_DIR"),
        ('#include "config.h"\n' + memory(1), "C preprocessor"),
        ("# ifdef BIG\nx = 1;\n# endif\n" + memory(1), "C preprocessor"),
        (memory("${FLASH_SIZE}"), '"${FLASH_SIZE}" makes this a template'),
        (memory("@FLASH_SIZE@"), '"@FLASH_SIZE@" makes this a template'),
        ("// note\n" + memory(1), "no // comments"),
        ("/* note\n" + memory(1), "never closed"),
        ("SECTIONS { .text : {", "ends in the middle"),
        ("memory { A : o = 0, l = 1 }", "not valid here"),
    ],
    ids=lambda value: value[:30],
)
def test_error_gives_the_line_and_the_cause(write, text, reason):
    with pytest.raises(SizerError, match=r"a\.ld, line 2: ") as caught:
        read_regions([write("a.ld", "/* first line */\n" + text)])
    assert reason in str(caught.value)
    assert caught.value.fix


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no MEMORY region in"),
        ("define symbol __rom_start__ = 0x08000000;", "IAR"),
        ("LR_1 0x0 0x8000 {\n  ER_1 0x0 0x8000 {\n    .ANY (+RO)\n  }\n}", "Keil"),
        ("\x7fELF\x01\0", "is an ELF file"),
        ("M\0E\0M\0", "not UTF-8"),
        (";" * 100_001, "past 100,000 tokens"),
        (" " * (3 << 20) + ";", "past 2 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_other_files(write, text, reason):
    with pytest.raises(SizerError, match=reason):
        read_regions([write("a.ld", text)])


@given(st.integers(0, len(SCRIPT)), st.text('(){}"/*#=;:,\n 0A', max_size=4))
def test_damage_gives_regions_or_a_message(tmp_path_factory, at, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.ld"
    path.write_text(SCRIPT[:at] + junk + SCRIPT[at + len(junk) :])
    try:
        assert read_regions([path])
    except SizerError as error:
        assert str(path) in error.message


OPERATORS = ["+", "-", "*", "&", "|", "==", "!=", "<", "<=", ">", ">=", "&&", "||"]


def expression(rng, names, depth=3):
    if depth == 0:
        number = rng.randrange(1, 300)
        return rng.choice([*names[-6:], f"{number}", f"{number:#x}", f"0{number:o}", f"{number}K"])
    a, b, c = (expression(rng, names, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *[f"{a} {rng.choice(OPERATORS)} {b} {rng.choice(OPERATORS)} {c}"] * 4,
            f"{a} {rng.choice('/%')} (({b}) & 0xff | 2)",
            f"({a} {rng.choice(['<<', '>>'])} {rng.randrange(20)} + 1)",
            f"{rng.choice('-~!')}({a})",
            f"{a} ? {b} : {c}",
            f"DEFINED(v{rng.randrange(12)}) ? {a} : {b}",
            f"{rng.choice(['MAX', 'MIN', 'ALIGN'])}({a}, {b})",
            f"{rng.choice(['ABSOLUTE', 'LOG2CEIL'])}({a})",
        ]
    )


def generated_script(rng):
    names, lines = ["given"], []
    for index in range(10):
        lines.append(f"v{index} = {expression(rng, names)};")
        names.append(f"v{index}")
        operator = rng.choice(["=", "+=", "-=", "*=", "|=", "&="])
        lines.append(f"{rng.choice(names)} {operator} {expression(rng, names)};")
    at = rng.randrange(len(lines))
    regions = []
    for index in range(12):
        attributes = rng.choice(["", "(rx)", "( RW )", "(xrw)", "(rwai)", "(!w)", "(r!x)"])
        origin, length = (f"({expression(rng, names)}) & 0x3fffffff" for _ in range(2))
        regions.append(f"R{index} {attributes} : org = {origin}, LENGTH = {length}")
        names += [f"ORIGIN(R{index})", f"LENGTH(R{index})"]
    return "\n".join([*lines[:at], "MEMORY {", *regions, "}", *lines[at:]])


@pytest.mark.parametrize("seed", range(25))
def test_generated_scripts_give_the_regions_of_gnu_ld(program, write, tmp_path, seed):
    script = write("link.ld", generated_script(random.Random(seed)))
    write("empty.a", "!<arch>\n")
    link = [program("ld.bfd", "ld"), "--defsym=given=77", "-T", script, "-Map=ld.map", "empty.a"]
    subprocess.run(link, cwd=tmp_path, check=True)
    expected = read_regions([tmp_path / "ld.map"])
    assert len(expected) == 12
    assert read_regions([script], {"given": 77}) == expected


def test_bare_commands_and_a_slash_in_a_regions_name(tmp_path):
    (tmp_path / "link.ld").write_text(
        "FORCE_COMMON_ALLOCATION FORCE_GROUP_ALLOCATION INHIBIT_COMMON_ALLOCATION\n"
        "MEMORY { flash/boot : ORIGIN = 0, LENGTH = 8K  b : o = 8K, l = LENGTH(flash/boot)/2 }\n"
        "SECTIONS { .text : { *(.text) } > flash/boot }"
    )
    plan = read_plan([tmp_path / "link.ld"])
    assert plan.regions == (Region("flash/boot", 0, 8192), Region("b", 8192, 4096))
    assert plan.statements[0].region == "flash/boot"
