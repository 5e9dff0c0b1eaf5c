"""Made-up programs, against gcc's frames and the depth that an emulator sees."""

import pytest

import sizer
from scripts.stack.builds import GCC, build_c
from scripts.stack.c_programs import c_program
from scripts.stack.emulator import emulated_depth

# gcc leaves out the argument registers that a function stores before its frame.
STORES_ARGUMENTS = ("sum", "fold")


@pytest.mark.parametrize(
    ("seed", "target", "flags"),
    [
        (16, "m0", "-Os"),
        (16, "m3", "-O1"),
        (12, "m4f", "-O2"),
        (28, "rv32", "-Os"),
        (18, "rv32-save", "-O1"),
    ],
)
def test_a_complete_depth_is_at_or_just_over_the_emulated_one(
    program, tmp_path, seed, target, flags
):
    program(GCC[target].split()[0])
    built = build_c(c_program(seed), target, flags, tmp_path)
    stack, truth = sizer.stack(built.elf), emulated_depth(built.elf)
    assert stack.holes == ()
    assert truth <= stack.depth <= 1.25 * truth
    frames = [frame for frame in stack.frames if frame.address in built.frames]
    assert len(frames) > 8
    for frame in frames:
        more = 16 if frame.name in STORES_ARGUMENTS else 0
        assert 0 <= frame.bytes - built.frames[frame.address] <= more, frame.name
