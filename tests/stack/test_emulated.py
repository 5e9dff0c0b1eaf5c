"""Made-up programs, against gcc's frames and the depths and calls that an emulator sees."""

import msgspec
import pytest

import sizer
from scripts.stack.builds import GCC, TARGETS, Recipe, build, build_c, make_recipe
from scripts.stack.c_programs import c_program
from scripts.stack.corpus import add_build, language_of, save_truth, truth_of
from scripts.stack.emulator import emulate
from scripts.stack.interrupts import RECIPES, add_traced_build
from scripts.stack.judge import judge
from scripts.stack.programs import make_program
from scripts.stack.trace import Call, functions_of


def need_tools(program, recipe):
    program(TARGETS[recipe.target].gcc)
    if recipe.compiler == "clang":
        program("clang")
    if recipe.linker == "lld":
        program("ld.lld")


def assert_sound(verdict):
    assert verdict.edges.missing == []
    assert not verdict.too_low


@pytest.mark.parametrize("seed", [5, 27, 49, 66, 69, 75])
def test_a_depth_is_complete_and_at_or_just_over_the_emulated_one(program, tmp_path, seed):
    need_tools(program, make_recipe(language_of(seed), seed))
    verdict = judge(add_build(tmp_path, seed))
    assert_sound(verdict)
    assert verdict.complete
    assert verdict.depth <= 1.25 * verdict.truth.depth


@pytest.mark.parametrize("seed", [0, 16])
def test_real_recursion_is_a_hole(program, tmp_path, seed):
    need_tools(program, make_recipe(language_of(seed), seed))
    verdict = judge(add_build(tmp_path, seed))
    assert_sound(verdict)
    assert verdict.truth.unbounded
    assert "recursion" in verdict.holes


@pytest.mark.parametrize("number", [2, 3, 6, 15])
def test_nested_interrupts_stay_within_a_complete_depth(program, tmp_path, number):
    program("qemu-system-arm")
    need_tools(program, RECIPES[number])
    verdict = judge(add_traced_build(tmp_path, number))
    assert_sound(verdict)
    # The locals on the deepest path, and 32 B that the core pushes for each of nine handlers.
    assert verdict.truth.depth > 3336 + 9 * 32


@pytest.mark.parametrize(
    ("seed", "target", "flags"),
    [(1, "m0", "-Os"), (2, "m3", "-O1"), (3, "m4f", "-O2"), (4, "rv32", "-Os")],
)
def test_frames_are_those_that_gcc_reports(program, tmp_path, seed, target, flags):
    program(GCC[target].split()[0])
    built = build_c(c_program(seed), target, flags, tmp_path)
    frames = [frame for frame in sizer.stack(built.elf).frames if frame.address in built.frames]
    assert len(frames) > 8
    for frame in frames:
        # gcc leaves out the argument registers that a function stores before its frame.
        more = 16 if frame.name.endswith(("_sum", "_fold")) else 0
        assert 0 <= frame.bytes - built.frames[frame.address] <= more, frame.name


@pytest.mark.parametrize(
    "recipe", [Recipe("gcc", "m0", "-Os", flash=0), Recipe("gcc", "rv32-save", "-O2")]
)
def test_a_run_records_the_calls_of_the_source(program, tmp_path, recipe):
    need_tools(program, recipe)
    source = tmp_path / "fw.c"
    source.write_text(make_program("c", 0, ["table"]).source)
    elf = build(source, recipe).elf
    # The program's functions end in their layer and their place in it.
    layers = {
        f.address: int(f.name[-2])
        for f in functions_of(elf)
        if f.name[-3:-2] == "_" and f.name[-2:].isdigit() and not f.is_glue
    }
    pairs = {(call.caller, call.callee) for call in emulate(elf).calls if call.callee in layers}
    between = sorted((layers[a], layers[b]) for a, b in pairs if a in layers)
    assert between == [(0, 1)] * 3 + [(1, 2)] * 9 + [(2, 3)] * 9


def test_the_judge_finds_a_deeper_run_and_a_call_that_is_no_edge(program, tmp_path):
    seed = 27
    need_tools(program, make_recipe(language_of(seed), seed))
    elf = add_build(tmp_path, seed)
    addresses = {function.name: function.address for function in functions_of(elf)}
    call = Call(addresses["SysTick"], addresses["SysTick"], addresses["Reset"])
    save_truth(
        elf, msgspec.structs.replace(truth_of(elf), depth=judge(elf).depth + 4, calls=[call])
    )
    verdict = judge(elf)
    assert verdict.too_low
    assert verdict.edges.missing == ["SysTick -> Reset"]


@pytest.mark.parametrize(
    "seed",
    [194, 1854, 2617, 2794, 2807],
    ids=[
        "an argument across a routine that saves registers",
        "half of an address in a slot of the frame pointer",
        "a table that the linker makes of single pointers",
        "an argument through a veneer that pops it",
        "a table that is indexed from 1",
    ],
)
def test_every_call_that_ran_is_an_edge(program, tmp_path, seed):
    need_tools(program, make_recipe(language_of(seed), seed))
    verdict = judge(add_build(tmp_path, seed))
    assert verdict.truth.calls
    assert (verdict.edges.missing, verdict.too_low) == ([], False)
