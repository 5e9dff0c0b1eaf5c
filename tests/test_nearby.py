"""Evidence that lies near an ELF file: static libraries, and a link map."""

import json
import random
import shutil

import pytest

import sizer
from tests.builds import deltas, sizes, under
from tests.c_programs import ARM, RISCV, XTENSA, busy, main_calling, owner_of, project_for, rows_by
from tests.cli import run
from tests.paths import FIRMWARE, elf

CARGO_OUT = "release/build/vendor-sys-5f1c/out"
RADIO = "static " + busy("tune", 8) + busy("rf_start", 5, calls="tune(x + 1) + tune")


@pytest.fixture
def project(tmp_path, program):
    made = project_for(ARM, tmp_path, program)
    made.write("app/main.c", main_calling("rf_start"))
    return made


@pytest.mark.parametrize("target", [ARM, RISCV], ids=["thumb", "relaxed"])
def test_an_archive_owns_its_functions_and_their_statics(tmp_path, program, target):
    project = project_for(target, tmp_path, program)
    project.write("main.c", "static " + busy("tune", 3) + busy("main", 1, "rf_start(x) + tune"))
    project.archive(f"{CARGO_OUT}/libradio.a", "rf.c", RADIO)
    inputs = f"-w -Wno-implicit-function-declaration main.c {CARGO_OUT}/libradio.a"
    path = project.link("release/fw", inputs)
    listed = project.run("nm", "-S --size-sort release/fw").splitlines()
    larger_tune = [int(line.split()[1], 16) for line in listed if line.endswith(" tune")][-1]
    report = sizer.report(path, by="crate")
    assert rows_by(path)["radio"] == project.sizes(path)["rf_start"] + larger_tune
    assert report.notes == ("fw: Libraries are named from build/vendor-sys-5f1c/out/libradio.a.",)


def test_code_that_xtensas_linker_recodes_still_fits_its_archive(tmp_path, program):
    project = project_for(XTENSA, tmp_path, program)
    sources = FIRMWARE / "xtensa"
    project.compile(f"-c {sources}/driver.c {sources}/effects.c {sources}/text.c")
    project.run("ar", "rcs libfx.a driver.o effects.o text.o")
    project.compile(f"-nostdlib -T{sources}/link.ld {sources}/main.c libfx.a -lgcc -o fw.elf")
    owned = under(sizer.report(tmp_path / "fw.elf", by="crate,symbol").rows, "fx")
    assert {"rainbow", "sparkle", "put_hex", "get_number"} <= set(sizes(owned))


@pytest.mark.parametrize(
    ("path", "archive", "mark"),
    [
        ("release/examples/scan", f"{CARGO_OUT}/libradio.a", None),
        ("release/fw", "release/build/vendor-sys/5f1c/out/lib/libradio.a", None),
        ("out/blink.elf", "out/esp-idf/radio/deep/libradio.a", "out/CMakeCache.txt"),
        ("b/zephyr/zephyr.elf", "b/modules/hal/radio/libradio.a", "b/CMakeCache.txt"),
        (".pio/build/uno/firmware.elf", ".pio/build/uno/lib8f2/a/b/libradio.a", None),
    ],
)
def test_each_build_systems_archives_are_found(project, path, archive, mark):
    project.archive(archive, "rf.c", RADIO)
    if mark:
        project.write(mark, "")
    assert owner_of(project.link(path, f"app/main.c {archive}"), "tune") == "radio"


@pytest.mark.parametrize(
    ("path", "recipe", "text"),
    [
        (
            "out/fw.elf",
            "out/build.ninja",
            "build fw.elf: LINK\n  LINK_LIBRARIES = {}/libradio.a -lm\n",
        ),
        ("out/fw.elf", "out/CMakeFiles/fw.dir/link.txt", "gcc main.o {}/libradio.a -o fw.elf\n"),
        ("out/fw", "out/build/rf-sys-12ab/output", "cargo:rustc-link-search=native={}\n"),
    ],
)
def test_an_archive_outside_the_build_folder_is_found_by_the_link_command(
    project, path, recipe, text
):
    archive = project.archive("sdk/blobs/libradio.a", "rf.c", RADIO)
    project.write("out/CMakeCache.txt", "")
    project.write(recipe, text.format(archive.parent))
    assert owner_of(project.link(path, f"app/main.c {archive}"), "tune") == "radio"


def test_an_archive_that_cargo_bundles_has_the_name_that_a_map_gives_it(project):
    project.archive(f"{CARGO_OUT}/libradio.a", "rf.c", RADIO)
    project.write(f"{CARGO_OUT}/../output", "cargo:rustc-link-lib=static=radio\n")
    rlib = shutil.copy(
        project.folder / CARGO_OUT / "libradio.a",
        project.folder / "libvendor_sys-0123456789abcdef.rlib",
    )
    path = project.link("release/fw", f"app/main.c {rlib} -Wl,-Map=link.map")
    with_map = sizer.load(path, map=project.folder / "link.map")
    assert owner_of(path, "tune") == owner_of(with_map, "tune") == "vendor_sys"


@pytest.mark.parametrize("mode", ["rcS", "rcsT"], ids=["no index", "thin"])
def test_other_forms_of_archive(project, mode):
    project.archive("out/libradio.a", "a_name_longer_than_sixteen.c", RADIO, mode=mode)
    path = project.link("out/fw.elf", "app/main.c a_name_longer_than_sixteen.o")
    assert owner_of(path, "tune") == "radio"


def test_an_archive_with_the_same_names_and_sizes_but_other_code_is_not_used(project):
    project.archive("out/libradio.a", "rf.c", RADIO)
    path = project.link("out/fw.elf", "app/main.c out/libradio.a")
    project.archive("out/libradio.a", "rf.c", RADIO.replace("x ^ x", "x + x").replace(">>", "<<"))
    report = sizer.report(path, by="crate")
    assert "radio" not in {row.name for row in report.rows}
    assert "libradio.a are not used" in report.notes[0]


def test_a_function_that_overrides_a_weak_one_is_not_the_librarys(project):
    weak = "__attribute__((weak)) " + busy("hook", 9) + busy("rf_start", 5, calls="hook")
    project.archive("out/libradio.a", "rf.c", weak)
    project.write("hook.c", busy("hook", 2))
    path = project.link("out/fw.elf", "app/main.c hook.c out/libradio.a")
    assert [owner_of(path, name) for name in ("rf_start", "hook")] == ["radio", "[unattributed]"]


def test_a_damaged_archive_never_stops_a_report(project):
    archive = project.archive("out/libradio.a", "rf.c", RADIO)
    path, whole = project.link("out/fw.elf", "app/main.c out/libradio.a"), archive.read_bytes()
    flash, chance = sizer.load(path).flash, random.Random(1)
    archive.write_bytes(whole[: len(whole) // 2])
    assert "libradio.a is not used, because it is damaged" in sizer.report(path).notes[0]
    for _ in range(40):
        damaged = bytearray(whole)
        for at in chance.sample(range(8, len(whole)), 12):
            damaged[at] = chance.choice((0, 0xFF, chance.randrange(256)))
        archive.write_bytes(damaged)
        assert sum(rows_by(path).values()) == flash


def test_a_copied_base_uses_the_archives_of_head_even_if_one_was_rebuilt(project):
    project.archive("out/libradio.a", "rf.c", RADIO)
    (project.folder / "old" / "deep").mkdir(parents=True)
    base = shutil.copy(
        project.link("out/fw.elf", "app/main.c out/libradio.a"), project.folder / "old/deep"
    )
    project.archive("out/libradio.a", "rf.c", RADIO.replace("  return", "  x *= x + 77;\n  return"))
    head = project.link("out/fw.elf", "app/main.c out/libradio.a")
    change = json.loads(run("diff", base, head, "--by", "crate", "--format", "json").stdout)
    assert [(row["name"], row["delta"]) for row in change["rows"]] == [
        ("radio", change["flash"]["delta"])
    ]


def test_archives_that_only_one_side_has_are_used_for_neither(project):
    project.archive("out/libradio.a", "rf.c", RADIO)
    head = project.link("out/fw.elf", "app/main.c out/libradio.a")
    change = sizer.diff(elf("xtensa-base-relocs"), head, by="crate")
    assert "radio" not in deltas(change.rows)
    assert any(note.startswith("Only head was measured beside its arch") for note in change.notes)


def test_a_limit_on_a_librarys_growth_does_not_pass_if_the_base_cannot_see_it(project):
    archive = project.archive("out/libradio.a", "rf.c", RADIO)
    base = project.link("out/fw.elf", "-g app/main.c out/libradio.a")
    archive.unlink()
    (project.folder / "saved").mkdir()
    sizer.load(base).save(project.folder / "saved/fw.json")
    project.archive("out/libradio.a", "rf.c", RADIO.replace("  return", "  x *= x + 77;\n  return"))
    project.link("out/fw.elf", "-g app/main.c out/libradio.a")
    budget = (
        '[image.fw]\nelf = "out/fw.elf"\n[[image.fw.limits]]\ncrate = "radio"\nmax_growth = 0\n'
    )
    project.write("sizer.toml", budget)
    done = run("check", "--base", "saved", cwd=project.folder)
    assert (done.returncode, "its growth cannot be measured" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", ["fw.map", "fw.elf.map", "output.map"])
def test_a_map_beside_the_file_is_used(tmp_path, link_map, name):
    path = shutil.copy(elf("c-base"), tmp_path / "fw.elf")
    shutil.copy(link_map("c-base"), tmp_path / name)
    report = sizer.report(path)
    assert report.coverage.unattributed == 0
    assert report.notes == (f"fw.elf: Libraries are named from {name}, which lies beside it.",)


@pytest.mark.parametrize("fault", ["another build", "cut short", "no map"])
def test_a_wrong_map_beside_the_file_is_a_note_unless_it_is_named(tmp_path, link_map, fault):
    path, text = shutil.copy(elf("c-base"), tmp_path / "fw.elf"), link_map("c-base").read_bytes()
    wrong = {
        "another build": link_map("c-grown").read_bytes(),
        "cut short": text[: text.index(b"\n.rodata")],
        "no map": b'{"version": 3}',
    }
    (tmp_path / "fw.map").write_bytes(wrong[fault])
    report = sizer.report(path)
    assert report.rows == sizer.report(elf("c-base")).rows
    assert "not used" in report.notes[0]
    with pytest.raises(sizer.SizerError, match=r"fw\.map"):
        sizer.load(path, map=tmp_path / "fw.map")
