"""Compare with the real espflash 3, espflash 4 and esptool. Opt-in: see docs/figures.md."""

import os
import subprocess
from pathlib import Path

import pytest

from sizer.image import read_target
from sizer.readers.elf import read_elf
from tests.image_lengths.layouts import MEMORY, Case
from tests.image_lengths.programs import VARIABLES, real_length
from tests.image_lengths.recorded import cases, our_image, read_table, write_table

pytestmark = pytest.mark.skipif(
    not all(map(os.environ.get, VARIABLES.values())),
    reason=f"set {', '.join(VARIABLES.values())} to compare with the real packers",
)


def test_the_programs_give_the_recorded_lengths():
    lengths = {case.name: {p: real_length(p, case) for p in VARIABLES} for case in cases()}
    if os.environ.get("SIZER_RECORD"):
        write_table(lengths)
    assert lengths == read_table()


def test_other_firmware():
    folder = os.environ.get("SIZER_FIRMWARE")
    if not folder:
        pytest.skip("set SIZER_FIRMWARE to a folder of ELF files")
    ours, real = {}, {}
    for path in sorted(Path(folder).glob("*.elf")):
        target = read_target(read_elf(path))
        for chip in target.chips:
            case = Case(path.name, chip, path.read_bytes())
            for packer in VARIABLES:
                if length := real_length(packer, case):
                    real[path.name, chip, packer] = length
                    ours[path.name, chip, packer] = our_image(packer, case).length
    assert real
    assert ours == real


# The two ways in which linker scripts start the second segment on a new page.
GAP = """
  .rodata : { first.bin(.data) . = ALIGN(4); } > DROM
  .text_gap (NOLOAD) : { . = . + 8; . = ALIGN(0x10000) + 0x20; } > DROM
  .text : SUBALIGN(4) { second.bin(.data) } > DROM
"""
DUMMY = """
  .rodata : { first.bin(.data) . = ALIGN(4); } > DROM
  .rotext_dummy (NOLOAD) : { . += SIZEOF(.rodata); . = ALIGN(0x10000) + 0x20; } > IROM
  .text : SUBALIGN(4) { second.bin(.data) } > IROM
"""
FIXED_GAP = GAP.replace("ALIGN(0x10000)", "ALIGN(4)")


@pytest.mark.parametrize("packer", VARIABLES)
@pytest.mark.parametrize(
    ("chip", "script"),
    [("esp32c6", GAP), ("esp32c3", DUMMY), ("esp32c6", FIXED_GAP)],
    ids=["gap", "dummy", "fixed-gap"],
)
def test_step_against_a_real_link(program, tmp_path, chip, script, packer):
    if packer == "esptool" and script == FIXED_GAP:
        pytest.skip("esptool refuses two segments in one page")
    linker = program("ld.lld")
    _, _, drom, irom, dram, *_ = MEMORY[chip]
    origins = {"DROM": drom + 0x20, "IROM": irom + 0x20, "RAM": dram}
    memory = "\n".join(f"{name} : ORIGIN = {at}, LENGTH = 1M" for name, at in origins.items())
    (tmp_path / "link.x").write_text(
        f"MEMORY {{ {memory} }} SECTIONS {{ {script} .data : {{ ram.bin(.data) }} > RAM }}"
    )

    def link(growth):
        sizes = {"first.bin": 20_000 + growth, "second.bin": 30_000, "ram.bin": 2_000}
        for name, size in sizes.items():
            (tmp_path / name).write_bytes(bytes(size))
        command = [linker, "-m", "elf32lriscv", "-T", "link.x", "-b", "binary", *sizes]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        return Case("linked", chip, (tmp_path / "a.out").read_bytes())

    step = our_image(packer, link(0)).step
    start, last, jumped = (real_length(packer, link(growth)) for growth in (0, step, step + 1))
    assert last - start <= step + 64
    assert jumped - last > 60_000
