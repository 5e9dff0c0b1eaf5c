"""Notes on what may save bytes but has no figure, and on what the advice could not see."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Program, listed

PROFILE_HINT = (
    "Only a build can tell what opt-level, LTO and their like would save: `sizer advise --try`."
)
DEFMT_HINT = "It logs with defmt. A stricter DEFMT_LOG often saves much, and --try prices that too."
_FILES_FOR_LTO = 5
_FOR_SIZE = ("-Os", "-Oz")


def hints(program: Program) -> Iterator[str]:
    snapshot = program.snapshot
    if snapshot.is_stripped:
        yield f"{snapshot.name} is stripped, so no saving can be found. Keep its symbols."
        return
    if snapshot.format == 1:
        yield (
            f"{snapshot.name} is a snapshot of an earlier release, which lacks what most rules "
            "need. Give the ELF file."
        )
    elif not any(program.owners.own_files):
        option = "debug = 1 in the profile" if program.has_rust else "-g"
        yield (
            "Without debug information for your code there are no lines to name, and fewer "
            f"savings are found. Build with {option}, which adds nothing to the image."
        )
    if program.space == "flash":
        yield from _optimization(program)
        yield from _link_time_optimization(program)
    if program.space == "flash" and program.has_rust:
        yield PROFILE_HINT
        if "defmt" in program.owners.crates:
            yield DEFMT_HINT


def _optimization(program: Program) -> Iterator[str]:
    levels: dict[str, list[str]] = {}
    for compiled in program.own_compiled:
        given = [option for option in compiled.options if option.startswith("-O")] or ["-O0"]
        if given[-1] not in _FOR_SIZE:
            levels.setdefault(given[-1], []).extend(compiled.files)
    for level, paths in sorted(levels.items()):
        names = listed(sorted(path.rpartition("/")[2] for path in paths))
        yield (
            f"{level} is used for {names}. -Os is nearly always smaller, but only a build can "
            "tell by how much: `sizer features --variant` prices it."
        )


def _link_time_optimization(program: Program) -> Iterator[str]:
    compiled = program.own_compiled
    has_lto = any(option.startswith("-flto") for each in compiled for option in each.options)
    if not has_lto and sum(len(each.files) for each in compiled) >= _FILES_FOR_LTO:
        yield (
            "Your files are compiled without -flto. Adding it, also to the link, often saves "
            "bytes: `sizer features --variant` prices it."
        )
