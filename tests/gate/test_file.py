import json
import shutil
import tomllib
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.budget import parse_budget, read_budget
from sizer.budget.file import budget_schema
from sizer.budget.keys import RULES, Acceptance, ImageBudget, Limit
from sizer.budget.rules import CHECKS
from sizer.budget.values import keys_of
from sizer.model.errors import SizerError
from sizer.workflows.check import run_check
from tests.cli import run
from tests.elf_writer import Sec, Sym, write_elf
from tests.gate.helpers import MEMORY_X, PARTITIONS, quoted, write_budget
from tests.paths import ROOT, elf

BUDGETS = ROOT / "budgets"
CLEAN = """\
[image.c6]
elf = "out/fw.elf"
chip = "esp32c6"
partitions = "partitions.csv"
partition = "ota_1"
min_headroom = "64 KiB"
warn = ["min_step"]
"""
TYPED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "empty rows": lambda text: text.replace("\n", "\n\n \n"),
    "spaces": lambda text: text.replace("\n", " \t\n ").replace('= "', '= " ').replace(",", " , "),
    "case": lambda text: text.replace("esp32c6", "ESP32-C6").replace("KiB", "kib").replace(
        "ota_1", "OTA_1").replace("min_step", "MIN_STEP").replace("app", "APP"),
    "backslashes": lambda text: text.replace('"out/fw.elf"', r"'out\fw.elf'"),
}  # fmt: skip


@pytest.mark.parametrize("how", TYPED)
def test_files_as_people_save_them(tmp_path, how):
    (tmp_path / "out").mkdir()
    shutil.copy(elf("c6-leak"), tmp_path / "out" / "fw.elf")
    for name, text in (("sizer.toml", CLEAN), ("partitions.csv", PARTITIONS.read_text())):
        (tmp_path / name).write_bytes(TYPED[how](text).encode())
    (image,) = run_check(tmp_path / "sizer.toml").images
    assert (image.ok, image.image, image.capacity) == (True, 94_080, 0x100000)
    assert image.rules[0].limit == 65_536


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "max_grwth = 1", ["image.c6.max_grwth", 'Did you mean "max_growth"']),
        (CLEAN + "MAX_GROWTH = 1", ['Did you mean "max_growth"']),
        (CLEAN + "max-growth = 1", ['Did you mean "max_growth"']),
        (CLEAN.replace("[image", "[Images"), ['Did you mean "image"']),
        (CLEAN.replace("[image.c6]", "[image]"), ["needs a name"]),
        (CLEAN.replace("[image.c6]", "[[image]]"), ["needs a name"]),
        (CLEAN.replace("[image.c6]", '[image."../c6"]'), ["name of a snapshot file"]),
        (CLEAN.replace("[image.c6]", ""), ["is in no table"]),
        (CLEAN.replace("out/fw", r"out\fw"), ["image.c6.elf", "forward slashes"]),
        (CLEAN.replace("out/fw", r"out\app"), ["line 2", "forward slashes"]),
        (CLEAN.replace('"64 KiB"', "64 KiB"), ["line 6", "in quotes"]),
        (CLEAN.replace('"64 KiB"', "“64 KiB”"), ["straight quotes"]),
        (CLEAN.replace("64 KiB", "64 KiBs"), ["image.c6.min_headroom", "not a size"]),
        (CLEAN.replace("esp32c6", "esp32c66"), ["image.c6.chip", 'Did you mean "esp32c6"']),
        (CLEAN + "max_flash = -1", ["image.c6.max_flash", "-1"]),
        (CLEAN + "max_flash = true", ["must be a size"]),
        (CLEAN + 'max_flash = "5%"', ["not a size"]),
        (CLEAN + 'zero_delta = "symbol"', ['Did you mean "symbols"']),
        (CLEAN + "capacity = 1", ["capacity and partitions"]),
        (CLEAN + 'include_dirs = "x"', ["without memory"]),
        (CLEAN + 'limits = [{ crate = "a", mx = 1 }]', ["(entry 1).mx", 'Did you mean "max"']),
        (CLEAN + 'limits = [{ crate = "a" }]', ["sets no limit"]),
        (CLEAN + "limits = [{ max = 1 }]", ["must name one thing"]),
        (CLEAN + 'limits = { group = "panic", max = 1 }', ['Did you mean "panics"']),
        (CLEAN + "accept = [{ growth = 1 }]", ["has no reason"]),
        (CLEAN + '[groups]\nmy_tls = ["x"]\nmy-tls = ["y"]', ["exists already"]),
        ("", ["has no image"]),
        ("[image.a]", ["names no firmware"]),
        pytest.param("a = " + "[" * 5000, ["too deeply"], id="nested lists"),
        pytest.param("a" + ".a" * 50_000 + " = 1", ["too deeply"], id="dotted key"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_fix(text, words):
    with pytest.raises(SizerError) as caught:
        parse_budget(text, Path("my.toml"))
    assert all(word in str(caught.value) for word in ["my.toml", *words]), str(caught.value)


def test_defaults_are_replaced_added_to_or_turned_off():
    text = """
    [defaults]
    capacity = 1
    max_growth = 2
    forbid = ["a"]
    limits = [{ crate = "x", max = 1 }, { crate = "y", max = 1 }]
    [image.one]
    elf = "e"
    partitions = "p"
    forbid = ["b"]
    limits = [{ crate = "x", max = 5 }]
    [image.two]
    elf = "e"
    max_growth = false
    forbid = false
    """
    one, two = parse_budget(text, Path("sizer.toml")).images.values()
    assert (one.capacity, one.max_growth, one.forbid) == (None, 2, ("a", "b"))
    assert [(limit.crate, limit.max) for limit in one.limits] == [("y", 1), ("x", 5)]
    assert (two.capacity, two.max_growth, two.forbid) == (1, None, ())


KEYS = [*keys_of(ImageBudget), *keys_of(Limit), *keys_of(Acceptance)]
VALUES = st.recursive(
    st.sampled_from(["0", "-1", "1.5", "nan", "true", "false", '""', '"5%"', '"x"', "2026-01-01"]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda values: f"[{', '.join(values)}]")
        | st.tuples(st.sampled_from(KEYS), inner).map(lambda pair: f"{{ {pair[0]} = {pair[1]} }}")
    ),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_is_read_or_refused_with_a_message(value):
    for key in keys_of(ImageBudget):
        try:
            assert parse_budget(f"[defaults]\n{key} = {value}\n[image.a]\nbin = 'b'", Path("f"))
        except SizerError as error:
            assert error.message.startswith("f: ")


def test_the_published_schema_is_the_parsers():
    """To update it, write json.dumps(budget_schema(), indent=2) to budgets/sizer.schema.json."""
    assert json.loads((BUDGETS / "sizer.schema.json").read_text()) == budget_schema()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(CLEAN + "max_grwth = 1"), budget_schema())


def test_every_rule_can_warn_and_every_key_is_documented():
    assert set(RULES) == set(CHECKS)
    page = (ROOT / "docs" / "budget.md").read_text(encoding="utf-8")
    assert [key for key in KEYS if f"`{key}`" not in page] == []


@pytest.mark.parametrize("path", sorted(BUDGETS.glob("*.toml")), ids=lambda path: path.name)
def test_shipped_budgets_are_valid_also_with_their_examples_turned_on(path):
    text = path.read_text(encoding="utf-8")
    for key in keys_of(ImageBudget):
        text = text.replace(f"\n# {key} = ", f"\n{key} = ")
    assert parse_budget(text, path).images
    jsonschema.validate(tomllib.loads(text), budget_schema())


def xtensa(irom, drom, iram, dram):
    sections = [
        Sec(".rodata", drom + 0x20, b"\1" * 256),
        Sec(".text", irom + 0x20, b"\1" * 256, "AX"),
        Sec(".rwtext", iram, b"\1" * 64, "AX"),
        Sec(".stack", dram, 100_000, "WA"),
    ]
    main = Sym("main", irom + 0x20, 256, ".text", binding="local")
    return write_elf(sections, [main], "XTENSA")


@pytest.mark.parametrize(
    ("name", "firmware"),
    [
        ("esp32c6", lambda: elf("c6-base").read_bytes()),
        ("cortex-m", lambda: elf("m4-base").read_bytes()),
        ("esp32s3", lambda: xtensa(0x4201_0000, 0x3C00_0000, 0x4037_8000, 0x3FC9_0000)),
        ("esp32", lambda: xtensa(0x400D_0000, 0x3F40_0000, 0x4008_0000, 0x3FFB_0000)),
    ],
)
def test_starting_points_pass(tmp_path, name, firmware):
    path = Path(shutil.copy(BUDGETS / f"{name}.toml", tmp_path))
    (image,) = read_budget(path).images.values()
    files = {
        image.elf: firmware(),
        tmp_path / "base" / f"{image.name}.elf": firmware(),
        image.partitions or image.memory[0]: (
            MEMORY_X if image.memory else PARTITIONS
        ).read_bytes(),
    }
    for file, data in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
    (verdict,) = run_check(path, base=tmp_path / "base", build=False).images
    assert verdict.error is None and all(rule.ok for rule in verdict.rules)


def test_the_demo_passes_and_shows_the_cause_and_the_headroom():
    done = run("check", "budgets/demo.toml")
    assert done.returncode == 0 and done.stdout.startswith("Budget met")
    assert "engine::resolve → opcodes::float_code" in done.stdout
    assert f"{0x100000 - 94_080:,} B" in done.stdout


def test_all_images_are_checked_and_the_json_is_written_whatever_the_exit(tmp_path):
    more = f'[image.gone]\nelf = "gone.elf"\n[image.c]\nelf = {quoted(elf("c-base"))}'
    budget = write_budget(tmp_path, f"capacity = 10000\n{more}", base="m4-base")
    report = tmp_path / "report.json"
    done = run("check", budget, "--format", "json", "--top", "1", "-o", report)
    assert done.returncode == 2 and "gone.elf does not exist" in done.stderr
    assert "232 B over" in done.stdout
    over, gone, fine = json.loads(report.read_text(encoding="utf-8"))["images"]
    assert (over["headroom"], gone["ok"], fine["ok"]) == (-232, False, True)
    assert len(over["diff"]["rows"]) == 2
    assert sum(row["delta"] for row in over["diff"]["rows"]) == 10_232 - 7676

    done = run("check", budget, "--image", "fw", "--format", "json")
    assert done.returncode == 1 and json.loads(done.stdout)["expected"] == ["fw", "gone", "c"]


def test_a_folder_without_the_image_makes_it_new_and_an_empty_one_is_an_error(tmp_path):
    budget = write_budget(tmp_path, f"max_growth = 0\n[image.c]\nelf = {quoted(elf('c-base'))}")
    (old := tmp_path / "old").mkdir()
    assert all("no snapshot" in image.error for image in run_check(budget, base=old).images)
    run_check(budget, images=["c"], save=old)
    check = run_check(budget, base=old)
    assert check.ok and [image.new for image in check.images] == [True, False]
