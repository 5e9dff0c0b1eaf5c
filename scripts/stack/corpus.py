"""A folder of builds. Each has an ELF file, its source, and the truth of a run in the emulator."""

import graphlib
import shutil
import tempfile
from pathlib import Path

import msgspec

from scripts.stack.builds import Recipe, build, make_recipe
from scripts.stack.emulator import emulate
from scripts.stack.programs import make_program
from scripts.stack.trace import Call

_LANGUAGES = ("c", "cpp", "c", "rs", "c")  # by seed, in turn


class Truth(msgspec.Struct, kw_only=True):
    depth: int
    calls: list[Call]
    recipe: Recipe
    ways: list[str] = []
    unbounded: bool = False  # it really recurses, or uses alloca
    formats: bool = False  # it uses core::fmt
    interrupts: bool = False  # some were taken, and count in `depth`
    frames: dict[int, int] = {}  # as the compiler reports them


def language_of(seed: int) -> str:
    return _LANGUAGES[seed % len(_LANGUAGES)]


def add_build(folder: Path, seed: int, sysroot: Path | None = None) -> Path:
    """Build and run the seed's program, unless the folder has it, and return its ELF file."""
    language = language_of(seed)
    program, recipe = make_program(language, seed), make_recipe(language, seed)
    elf = folder / f"{seed:05}-{language}-{recipe.compiler}-{recipe.target}.elf"
    if elf.with_suffix(".json").exists():
        return elf
    elf.with_suffix(f".{language}").write_text(program.source)
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, f"fw.{language}")
        source.write_text(program.source)
        built = build(source, recipe, sysroot)
        shutil.copyfile(built.elf, elf)
    run = emulate(elf)
    formats = "formats" in program.traits
    truth = Truth(
        depth=run.depth,
        calls=sorted(run.calls),
        recipe=recipe,
        ways=program.ways,
        # Folding identical helpers of two layers makes recursion that the source does not have.
        unbounded="unbounded" in program.traits or (_has_cycle(run.calls) and not formats),
        formats=formats,
        frames=built.frames,
    )
    save_truth(elf, truth)
    return elf


def save_truth(elf: Path, truth: Truth) -> None:
    partial = elf.with_suffix(".partial")
    partial.write_bytes(msgspec.json.encode(truth))
    partial.replace(elf.with_suffix(".json"))


def truth_of(elf: Path) -> Truth:
    return msgspec.json.decode(elf.with_suffix(".json").read_bytes(), type=Truth)


def _has_cycle(calls: set[Call]) -> bool:
    graph = graphlib.TopologicalSorter()
    for call in calls:
        graph.add(call.caller, call.callee)
    try:
        graph.prepare()
    except graphlib.CycleError:
        return True
    return False
