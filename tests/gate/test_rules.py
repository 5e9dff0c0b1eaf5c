"""Sizes are those that readelf, objcopy and the packers give: see tests/firmware/README.md."""

import pytest

from sizer.workflows.check import run_check
from tests.c_programs import ARM, RISCV, project_for
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import MEMORY_X, PARTITIONS, broken, check_one, quoted
from tests.paths import elf

MEMORY = f"memory = {quoted(MEMORY_X)}\n"
TABLE = f"partitions = {quoted(PARTITIONS)}\n"
M4, C6, C = ("m4-leak", "m4-base"), ("c6-leak", "c6-base"), ("c-grown", "c-base")


def limit(text):
    return f"limits = [{{ {text} }}]"


# The rule, its text, the builds, the value that just passes, and the way to one that does not.
EDGES = [
    ("capacity", "capacity = @", M4, 10_232, -1),
    ("capacity", "capacity = @", C6, 94_080, -1),
    ("min_headroom", MEMORY + "min_headroom = @", M4, 256 * 1024 - 10_232, +1),
    ("min_headroom", TABLE + "min_headroom = @", C6, 0x100000 - 94_080, +1),
    ("min_step", "min_step = @", C6, 54_060, +1),
    ("max_flash", "max_flash = @", C6, 43_844, -1),
    ("max_ram", "max_ram = @", ("c-base", None), 32 + 108 + 3072, -1),
    ("max_growth", "max_growth = @", C6, 43_844 - 41_232, -1),
    ("max_ram_growth", "max_ram_growth = @", C6, 224, -1),
    ("max_growth", 'max_growth = 0\naccept = {growth=@, reason="r", over=7676}', M4, 2556, -1),
    ("limits.max", limit('section = ".rodata", max = @'), C, 676, -1),
    ("limits.max", limit('section = ".*data", max = @'), C, 676 + 32, -1),
    ("limits.max_growth", limit('section = ".text", max_growth = @'), C, 36, -1),
    ("limits.min", limit('section = ".stack", min = @'), C6, 447_328, +1),
    ("limits.max", MEMORY + limit('region = "FLASH", max = @'), M4, 10_232, -1),
    ("limits.max_growth", MEMORY + limit('region = "flash", max_growth = @'), M4, 2556, -1),
    ("limits.min_headroom", MEMORY + limit('region = "RAM", min_headroom = @'), C, 65536 - 3216, 1),
    ("limits.max", limit('symbol = "sensor_smooth", max = @'), C, 28, -1),
    ("limits.max_growth", limit('symbol = "calibration_*", max_growth = @'), C, 192, -1),
    ("limits.max_growth", limit('crate = "*sensor", max_growth = @'), C, 192 + 28 + 8, -1),
    (
        "limits.max_growth",
        limit('group = "s", max_growth = @') + '\n[groups]\ns = ["sensor_smooth", "sensor_read"]',
        C, 28 + 8, -1,
    ),
]  # fmt: skip


@pytest.mark.parametrize(("rule", "text", "builds", "edge", "step"), EDGES)
def test_a_rule_passes_at_its_limit_and_fails_one_byte_beyond(
    tmp_path, rule, text, builds, edge, step
):
    passing = check_one(tmp_path, text.replace("@", str(edge)), *builds)
    assert passing.ok and not broken(passing)
    beyond = text.replace("@", str(edge + step))
    failing = check_one(tmp_path, beyond, *builds)
    assert not failing.ok
    assert [(v.rule, v.excess) for v in broken(failing)] == [(rule, 1)]
    warned = check_one(tmp_path, f'warn = "{rule.partition(".")[0]}"\n{beyond}', *builds)
    assert warned.ok and [v.warn for v in broken(warned)] == [True]


def firmware(path, text, bss=16, more=()):
    sections = [
        Sec(".text", 0x0800_0000, b"\1" * text, "AX"),
        Sec(".data", 0x2000_0000, b"\2" * 8, "WA", load=0x0800_0000 + text),
        Sec(".bss", 0x2000_0008, bss, "WA"),
        *more,
    ]
    path.write_bytes(write_elf(sections, [Sym("main", 0x0800_0000, text, ".text")]))
    return path


def script(folder, flash=1000, ram=100, more=""):
    regions = f"FLASH : o = 0x08000000, l = {flash}\nRAM : o = 0x20000000, l = {ram}\n{more}"
    (folder / "memory.x").write_text(f"MEMORY {{\n{regions}\n}}")
    return 'memory = "memory.x"\n'


@pytest.mark.parametrize(
    ("text", "bss", "over"),
    [(992, 92, {}), (993, 92, {"FLASH": 1}), (992, 93, {"RAM": 1}), (1200, 92, {"FLASH": 208})],
)
def test_an_overrun_region_fails_by_what_lies_beyond_it(tmp_path, text, bss, over):
    image = check_one(tmp_path, script(tmp_path), firmware(tmp_path / "fw.elf", text, bss))
    assert {v.subject: v.excess for v in broken(image) if v.rule == "memory"} == over
    assert (image.ok, image.headroom) == (not over, 992 - text)


def test_spilling_into_the_next_region_is_an_overrun(tmp_path):
    memory = script(tmp_path, more="SETTINGS : o = 0x08000000 + 1000, l = 4K")
    image = check_one(tmp_path, memory, firmware(tmp_path / "fw.elf", 1004))
    assert (image.capacity, image.headroom) == (1000, -12)


def test_option_bytes_far_away_do_not_eat_the_headroom(tmp_path):
    memory = script(tmp_path, more="OPTIONS : o = 0x1FFF7800, l = 16")
    head = firmware(tmp_path / "fw.elf", 500, more=[Sec(".options", 0x1FFF_7800, b"\3" * 8)])
    image = check_one(tmp_path, memory, head)
    assert (image.ok, image.image, image.headroom) == (True, 508, 492)


@pytest.mark.parametrize(("text", "ok"), [(1002, True), (1003, False)])
def test_percentages(tmp_path, text, ok):
    base, head = firmware(tmp_path / "a.elf", 992), firmware(tmp_path / "b.elf", text)
    assert check_one(tmp_path, 'max_growth = "1%"', head, base).ok is ok
    assert check_one(tmp_path, 'capacity = 2000\nmin_headroom = "49.5 %"', head).ok is ok


@pytest.mark.parametrize("level", ["size", "symbols", "bytes"])
def test_zero_delta(tmp_path, level):
    rule = f'zero_delta = "{level}"'
    assert check_one(tmp_path, rule, "c6-unused", "c6-base").proof.ok
    assert check_one(tmp_path, rule, "m4-edited", "m4-base").ok is (level != "bytes")
    base, head = firmware(tmp_path / "a.elf", 100), firmware(tmp_path / "b.elf", 101)
    assert [v.excess for v in broken(check_one(tmp_path, rule, head, base))] == [1]


def test_stamps_are_masked(tmp_path):
    for name in "ab":
        sections = [Sec(".rodata", 0x1000, name.encode() * 8)]
        data = write_elf(sections, [Sym("BUILD_TIME", 0x1000, 8, ".rodata", "object")])
        (tmp_path / name).write_bytes(data)
    builds = tmp_path / "b", tmp_path / "a"
    assert not check_one(tmp_path, 'zero_delta = "bytes"', *builds).ok
    assert check_one(tmp_path, 'zero_delta = "bytes"\nstamps = ["BUILD_*"]', *builds).ok


def test_a_failure_names_the_crate_the_table_and_the_cause(tmp_path):
    (verdict,) = broken(check_one(tmp_path, "max_growth = 0", *C6))
    assert verdict.grown and verdict.blame[0][0] == "opcodes"
    assert ("table in opcodes::float_code", 1200) in verdict.blame
    cause = verdict.account[0].through[0]
    assert (cause.source, cause.target) == ("engine::resolve", "opcodes::float_code")


def test_forbid_gives_the_chain(tmp_path):
    rule = 'forbid = ["opcodes::float_*"]'
    assert check_one(tmp_path, rule, "c6-base").ok
    (verdict,) = broken(check_one(tmp_path, rule, "c6-leak"))
    assert verdict.chain[-2:] == ("engine::resolve", "opcodes::float_code")


@pytest.mark.parametrize(
    ("pattern", "build"),
    [
        ("checksum", "m4-base"),  # always inlined
        ("checksum::*", "m4-base"),
        ("checksum::mi*", "m4-base"),
        ("engine::machine::Machine::peek", "m4-base"),
        ("board-m4", "m4-base"),
        ("NMI_Handler", "c-base"),  # an alias
        ("Default_Handler", "c-base"),
        ("soft-float", "m4-float"),
        ("Soft_Float", "c-base"),
        ("opcodes::float_code", "m4-leak-v0"),
        ('\\"f64.narrow*', "m4-leak"),
    ],
)
def test_forbid_sees(tmp_path, pattern, build):
    image = check_one(tmp_path, f'forbid = "{pattern}"', build)
    assert not image.ok and broken(image)[0].chain


@pytest.mark.parametrize(
    ("rule", "hint"),
    [
        (limit('crate = "opcode", max = 1'), 'Did you mean "opcodes"'),
        (limit('section = "text", max = 1'), 'Did you mean ".text"'),
        ('forbid = "Opcodes"', "other letter case"),
    ],
)
def test_a_pattern_that_matches_nothing_is_reported(tmp_path, rule, hint):
    image = check_one(tmp_path, rule)
    assert image.ok and hint in broken(image)[0].message


@pytest.mark.parametrize(
    ("fpu", "build", "ok"),
    [("none", "c6-base", True), ("none", "c-m0", True), ("none", "m4-base", False),
     ("single", "m4-base", True), ("double", "m4-base", True)],
)  # fmt: skip
def test_fpu(tmp_path, fpu, build, ok):
    image = check_one(tmp_path, f'fpu = "{fpu}"', build)
    assert (image.ok, image.error) == (ok, None)


def test_on_a_chip_without_fpu_the_abi_fails_unasked_and_unused_attributes_never(tmp_path):
    data, head = elf("c6-base").read_bytes(), tmp_path / "fw.elf"
    head.write_bytes(data[:36] + bytes([data[36] | 2]) + data[37:])  # EF_RISCV_FLOAT_ABI_SINGLE
    assert [v.rule for v in broken(check_one(tmp_path, "", head))] == ["fpu"]
    head.write_bytes(data.replace(b"_a2p1_", b"_f2p2_"))
    assert check_one(tmp_path, "", head).ok
    assert check_one(tmp_path, 'fpu = "none"', head).ok


@pytest.mark.parametrize(
    "target",
    [
        (RISCV[0], "-march=rv32imafdc -mabi=ilp32"),
        (RISCV[0], "-march=rv32imafd -mabi=ilp32"),
        (ARM[0], "-mcpu=cortex-m7 -mfpu=fpv5-d16 -mfloat-abi=softfp"),
    ],
)
@pytest.mark.parametrize(
    ("statement", "runs_on"),
    [
        ("i *= i", ["none", "single", "double"]),
        ("f *= f", ["single", "double"]),
        ("d *= d", ["double"]),
        ("d = f", ["double"]),
    ],
)
def test_the_linked_instructions_tell_the_fpu(tmp_path, program, target, statement, runs_on):
    project = project_for(target, tmp_path, program)
    variables = "volatile int i; volatile float f; volatile double d;"
    project.write(
        "main.c", f"{variables} void unused(void) {{ d /= d; }} int main(void) {{ {statement}; }}"
    )
    head = project.link("fw.elf", "main.c")
    fpus = ("none", "single", "double")
    assert [fpu for fpu in fpus if check_one(tmp_path, f'fpu = "{fpu}"', head).ok] == runs_on


@pytest.mark.parametrize(
    ("rule", "build", "cause"),
    [
        ("max_growth = 0", "m4-leak", "needs a base"),
        ('max_growth = 0\nwarn = "max_growth"', "m4-leak", "needs a base"),
        ('zero_delta = "size"', "m4-leak", "needs a base"),
        (limit('crate = "engine", max_growth = 0'), "m4-leak", "needs a base"),
        ('base = "gone.json"', "m4-leak", "gone.json does not exist"),
        ("min_headroom = 1", "m4-leak", "needs the capacity"),
        ("min_step = 1", "m4-leak", "only an ESP image"),
        (TABLE + 'partition = "ota_2"', "c6-leak", 'no partition "ota_2"'),
        (MEMORY + "min_headroom = 1", "c6-leak", "goes into a partition"),
        (MEMORY + 'region = "FLASH"', "c6-leak", "goes into a partition"),
        (MEMORY + 'region = "FLSH"', "m4-leak", 'Did you mean "FLASH"'),
        (MEMORY, "xtensa-base", "no part of it"),
        (limit('region = "RAM", max = 1'), "m4-leak", "Set memory"),
        (limit('section = ".stack", min = 1'), "m4-leak", "matches nothing"),
        (limit('crate = "*sensor", max = 1'), "c-base-relocs", "which library owns"),
        ('forbid = "malloc"', None, "is stripped"),
        (limit('crate = "engine", max = 1'), None, "is stripped"),
        ('fpu = "none"', None, "does not say which FPU"),
    ],
)
def test_the_gate_does_not_pass_where_it_cannot_look(tmp_path, rule, build, cause):
    stripped = tmp_path / "stripped.elf"
    stripped.write_bytes(write_elf([Sec(".text", 0x1000, b"\1" * 64, "AX")]))
    image = check_one(tmp_path, rule, build or stripped)
    assert not image.ok and cause in image.error


def test_a_limit_that_cannot_look_does_not_hide_the_next(tmp_path):
    rules = 'limits = [{ region = "RAM", max = 1 }, { section = ".text", max = 1 }]'
    image = check_one(tmp_path, rules)
    assert image.error and [(v.subject, v.ok) for v in image.rules] == [(".text", False)]


def test_an_unknown_chip_is_an_error(tmp_path):
    sections = [Sec(".text", 0x4200_0020, b"\1" * 64, "AX"), Sec(".rwtext", 0x4080_0000, b"\1" * 8)]
    head = tmp_path / "fw.elf"
    head.write_bytes(write_elf(sections, machine="RISCV"))
    assert "Set chip under [image.fw]" in check_one(tmp_path, 'capacity = "1M"', head).error
    assert check_one(tmp_path, 'capacity = "1M"\nchip = "ESP32-C6"', head).ok


def test_an_image_may_be_only_a_bin(tmp_path):
    (tmp_path / "fw.bin").write_bytes(bytes(1000))
    rules = 'bin = "fw.bin"\n' + TABLE
    assert check_one(tmp_path, rules, None, save=tmp_path / "old").headroom == 0x100000 - 1000
    (tmp_path / "fw.bin").write_bytes(bytes(1011))
    grown = check_one(tmp_path, rules + "max_growth = 10", None, tmp_path / "old" / "fw.json")
    assert [v.excess for v in broken(grown)] == [1]
    assert "only a flash image" in check_one(tmp_path, rules + "max_ram = 1", None).error


def test_accepted_growth_is_spent_once_in_a_saved_base(tmp_path):
    def check(text, accept, base=None):
        head, saved = firmware(tmp_path / "fw.elf", text), tmp_path / str(text)
        rules = f"accept = [{accept}]\n" + "max_growth = 0" * bool(base)
        image = check_one(tmp_path, rules, head, base and tmp_path / base / "fw.json", save=saved)
        if base:
            assert run_check(tmp_path / "sizer.toml", base=tmp_path / base).ok is image.ok
        return image

    check(100, "")
    assert check(140, '{ growth = 40, reason = "a table" }', "100").ok
    again = check(141, '{ growth = 40, reason = "A  table." }', "140")
    assert not again.ok and "is spent" in again.notes[-1]
    assert check(150, '{ growth = 50, reason = "a table" }', "140").ok
    assert not check(151, '{ growth = 50, reason = "a table" }', "140").ok
    assert not check(101, '{ growth = 50, reason = "a buffer", space = "ram" }', "100").ok


def test_against_an_elf_accepted_growth_must_name_its_base(tmp_path):
    rules = 'max_growth = 0\naccept = {{ growth = "4K", reason = "r"{} }}'
    unpinned = check_one(tmp_path, rules.format(""), *M4)
    assert not unpinned.ok and "add over = 7676" in unpinned.notes[-1]
    assert not check_one(tmp_path, rules.format(", over = 7000"), *M4).ok
