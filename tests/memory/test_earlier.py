"""Snapshots of format 1, which the first release took of the programs here. Never rewrite them."""

from pathlib import Path

import pytest

import sizer
from tests.builds import RAM, TEXT
from tests.elf_writer import Sec
from tests.memory.programs import K, as_armlink, code, constants, linked, usual, zeros

FOLDER = Path(__file__).with_name("format-1")
# That release counted the smaller overlay, the second heap and the EEPROM, and not the top stack.
BUILDS = {
    "overlays": [*usual(), zeros(".radio", RAM + 1008, 2000), zeros(".audio", RAM + 1008, 4000)],
    "heaps": [
        *usual(),
        zeros(".heap", RAM + 1008, 18 * K - 1008),
        zeros(".stack", RAM + 18 * K, 2 * K),
        zeros(".heap2", 0x1000_0000, 16 * K),
    ],
    "armlink": usual(),
    "cube": [*usual(), zeros("._user_heap_stack", RAM + 1008, 2 * K)],
    "log": [code(".text", TEXT, 100), zeros(".bss", RAM, 1000), zeros(".log", TEXT + 60 * K, K)],
    "avr": [
        code(".text", 0, 100),
        constants(".rodata", 0x8064, 600, load=100),
        Sec(".eeprom", 0x81_0000, b"\1" * 64, "WA"),
    ],
}


def build(folder, name):
    path = linked(folder, BUILDS[name], machine="AVR" if name == "avr" else "ARM")
    return as_armlink(path) if name == "armlink" else path


@pytest.mark.parametrize("name", BUILDS)
def test_a_base_of_format_1_shows_no_change_against_its_own_file(tmp_path, name):
    base, head = FOLDER / f"{name}.json", build(tmp_path, name)
    for space in ("flash", "ram"):
        change = sizer.diff(base, head, space=space)
        assert (change.image.delta, change.flash.delta, change.ram.delta) == (0, 0, 0)
        assert (change.rows, change.account) == ((), ())
    assert sizer.prove(base, head, level="bytes").ok
