"""Lengths against those recorded from the real programs, and the step to the next jump."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sizer.image import CHIPS, measure_image, read_target
from sizer.model.elf import Section
from sizer.model.errors import SizerError
from sizer.model.image import ImageOptions, Target
from sizer.readers.elf import parse_elf, read_elf
from tests.elf_writer import Sec, write_elf
from tests.image_lengths.layouts import MEMORY, Case, descriptor, up
from tests.image_lengths.programs import VARIABLES
from tests.image_lengths.recorded import cases, our_image, read_table
from tests.paths import FIRMWARE, elf

EXPECTED = json.loads((FIRMWARE / "expected.json").read_text())


def measure(built, **options):
    return measure_image("fw.elf", built.sections, read_target(built), ImageOptions(**options))


def test_recorded_lengths():
    recorded, ours, real = read_table(), {}, {}
    for case in cases():
        for packer, length in recorded.pop(case.name).items():
            if length:
                real[case.name, packer] = length
                ours[case.name, packer] = our_image(packer, case).length
    assert not recorded
    assert len(real) > 900
    assert ours == real


def test_what_a_packer_refuses_gets_an_error_or_a_note():
    recorded = read_table()
    for case in cases():
        for packer in ("espflash4", "esptool"):
            if recorded[case.name][packer] is None:
                try:
                    assert our_image(packer, case).notes, (case.name, packer)
                except SizerError as error:
                    assert "pages of" in error.message or "cannot pack" in error.message


def test_every_chip_and_page_size_is_recorded():
    assert {name: tuple(row[1]) for name, row in MEMORY.items()} == {
        name: chip.pages for name, chip in CHIPS.items()
    }


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("c6-")])
def test_raw_image_is_what_objcopy_wrote(name):
    image = measure(read_elf(elf(name)))
    assert (image.length, image.format) == (EXPECTED[name]["raw_image"], "raw")
    assert (image.chip, image.step, image.notes) == (None, None, ())


def test_raw_image_with_a_huge_gap_keeps_its_length_and_says_why():
    sections = [Sec(".text", 0x0800_0000, bytes(100), "AX"), Sec(".opt", 0x1FFF_C000, bytes(16))]
    image = measure(parse_elf(write_elf(sections), "fw.elf"))
    assert image.length == 0x1FFF_C010 - 0x0800_0000
    assert "before .opt" in image.notes[0]


def test_raw_image_of_a_file_that_stores_nothing():
    only_bss = write_elf([Sec(".bss", 0x4080_0000, 64, "WA")], machine="RISCV")
    assert measure(parse_elf(only_bss, "fw.elf")).length == 0


def linked(chip, page, rodata, text, ram, text_first):
    """What a linker makes of these sizes, when it starts the second segment on a new page."""
    machine, _, drom, irom, dram, *_ = MEMORY[chip]
    second = up(0x20 + (text if text_first else 256 + rodata), page)
    drom, irom = (drom + second, irom) if text_first else (drom, irom + second)
    sections = [
        Sec(".flash.appdesc", drom + 0x20, descriptor(page)),
        Sec(".rodata", drom + 0x120, bytes(rodata)),
        Sec(".text", irom + 0x20, bytes(text), "AX"),
        Sec(".data", dram, bytes(ram), "WA"),
    ]
    return Case("linked", chip, write_elf(sections, machine=machine))


@given(
    chip=st.sampled_from(["esp32", "esp32c3", "esp32c6", "esp32s3"]),
    packer=st.sampled_from(list(VARIABLES)),
    rodata=st.integers(1, 140_000),
    text=st.integers(1, 140_000),
    ram=st.integers(1, 30_000),
    text_first=st.booleans(),
)
def test_one_byte_past_the_step_is_the_jump(chip, packer, rodata, text, ram, text_first):
    text_first &= packer != "espflash3"  # which would not put the descriptor first

    def image(growth):
        return our_image(packer, linked(chip, 0x10000, rodata + growth, text, ram, text_first))

    start = image(0)
    assert image(start.step).length - start.length <= start.step + 64
    assert image(start.step + 1).length - image(start.step).length > 0x10000 - ram - 128


def test_step_on_the_test_firmware():
    rodata = next(s for s in EXPECTED["c6-base"]["sections"] if s["name"] == ".rodata")
    to_boundary = -(rodata["address"] + rodata["size"]) % 0x10000
    # espflash extends a segment that ends on the boundary, so the last safe word is the one before.
    assert measure(read_elf(elf("c6-base"))).step == to_boundary - 4


def test_no_step_when_ram_segments_fill_any_gap():
    case = linked("esp32c6", 0x2000, 3_000, 5_000, 40_000, True)
    assert our_image("esptool", case).step is None
    lengths = [
        our_image("esptool", linked("esp32c6", 0x2000, rodata, 5_000, 40_000, True)).length - rodata
        for rodata in range(3_000, 3_000 + 0x2000, 100)
    ]
    assert max(lengths) - min(lengths) < 64


def header(index, address, size):
    return Section(index, f".s{index}", "PROGBITS", 2, address, address, size)


def test_too_many_segments():
    target = Target(machine="RISCV", chips=("esp32c6",))
    sections = [header(n, 0x4080_0000 + 16 * n, 4) for n in range(256)]
    assert "17 segments" in measure_image("fw", sections[:17], target, ImageOptions()).notes[0]
    with pytest.raises(SizerError, match="more than 255 segments"):
        measure_image("fw", sections, target, ImageOptions())


@given(
    places=st.lists(
        st.tuples(
            st.sampled_from([0, 0x4080_0000, 0x4200_0000, 0x4200_FFF0, 1 << 61]),
            st.integers(0, 64),
            st.integers(0, 300) | st.integers(0, 1 << 60),
        ),
        max_size=20,
    ),
    packer=st.sampled_from([*VARIABLES, "raw"]),
    boot=st.sampled_from(["app", "simple-boot"]),
)
def test_any_headers_give_a_length_or_an_error(places, packer, boot):
    sections = [header(n, base + past, size) for n, (base, past, size) in enumerate(places)]
    target = Target(machine="RISCV", chips=("esp32c6",), boot=boot)
    try:
        image = measure_image("fw", sections, target, ImageOptions(packer=packer))
    except SizerError as error:
        assert "segments" in error.message
    else:
        assert image.length >= max((s.size for s in sections if s.address), default=0)
