"""The quick version of scripts/soundness.py."""

import pytest

import sizer
from tests.relinked.programs import TARGETS, chosen_flips, flipped, meter, station


@pytest.mark.parametrize(
    ("make", "target"),
    [
        (station, "thumb"),
        (station, "riscv"),
        (station, "xtensa"),
        (meter, "thumb"),
        (meter, "riscv"),
    ],
)
def test_a_shuffled_link_passes_and_no_changed_bit_does(program, tmp_path, make, target):
    program(f"{TARGETS[target].prefix}gcc")
    built = make(tmp_path, target)
    base, head = sizer.load(built.link()), built.link(seed=1, flash=0x8000)
    proof = sizer.prove(base, head, level="code")
    assert (proof.ok, proof.residue) == (True, ())
    assert not sizer.prove(base, head, level="bytes").ok
    for address, bit, text in chosen_flips(built, head, count=6, seed=1):
        changed = flipped(head, address, bit, tmp_path / "flipped")
        assert not sizer.prove(base, changed, level="code").ok, (bit, text)


def test_a_saved_snapshot_serves_as_either_side(program, tmp_path):
    program("riscv64-unknown-elf-gcc")
    built = station(tmp_path, "riscv")
    for name, seed in (("base", 0), ("head", 2)):
        sizer.load(built.link(seed)).save(tmp_path / f"{name}.json", code=True)
    assert sizer.prove(tmp_path / "base.json", tmp_path / "head.json", level="code").ok
    other = station(tmp_path / "other", "riscv", ("-O1",)).link()
    assert not sizer.prove(tmp_path / "base.json", other, level="code").ok
