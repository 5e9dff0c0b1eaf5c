"""Find the images of a Cargo project."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sizer.image import CHIPS
from sizer.projects import esp
from sizer.projects.cargo.build import Recipe
from sizer.projects.cargo.features import Selection, baseline_of, enabled
from sizer.projects.cargo.link_map import map_asked_for
from sizer.projects.cargo.metadata import Program, find_programs, read_workspace
from sizer.projects.cargo.settings import ask_rustc, config_files, read_config
from sizer.projects.clues import Clues, Flashing, existing, value_at

_PROFILE_FOLDERS = {"dev": "debug", "test": "debug", "bench": "release"}
_HOST = "host-tuple"  # what Cargo takes in place of this machine's own triple
_BARE_TRIPLE = re.compile(r"-none\b|-espidf|^avr")

Configs = Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class Choice:
    """What the user says about the build."""

    package: str | None = None
    binary: str | None = None
    example: str | None = None
    triple: str | None = None
    profile: str = "release"
    features: Selection = Selection()  # noqa: RUF009


def cargo_images(manifest: Path, choice: Choice) -> list[Clues]:
    programs = find_programs(manifest, choice.package, choice.binary, choice.example)
    programs.sort(key=lambda program: (program.package.name, program.target.name))
    found = [_image(program, manifest, choice) for program in programs]
    # Beside firmware, a program for the host is a tool.
    return [clues for clues, is_firmware in found if is_firmware] or [clues for clues, _ in found]


def _image(program: Program, manifest: Path, choice: Choice) -> tuple[Clues, bool]:
    if program.folder != manifest.parent:  # its own settings may name other folders
        workspace = read_workspace(Path(program.package.manifest_path))
        program = Program(workspace, program.package, program.target, program.folder)
    configs = [read_config(file) for file in config_files(program.folder)]
    configured = _configured_triple(configs)
    triple = choice.triple or configured or _built_triple(program, choice.profile)
    flashing = (
        esp.from_runner(_runner(configs, triple), program.folder)
        .or_else(esp.from_espflash_toml(program.package.folder))
        .or_else(esp.from_sdkconfig(program.package.folder))
    )
    selection = _with_chip(program, baseline_of(program, choice.features), flashing.chip)
    chip = _chip_feature(program, selection) or _chip_setting(configs, triple)
    recipe = Recipe(program, choice.profile, None if triple == configured else triple)
    if triple == _HOST:
        triple = ask_rustc(["--print=host-tuple"], program.folder, os.environ)
    elf = _elf(program, triple, choice.profile)
    intermediate = program.workspace.build_directory or program.workspace.target_directory
    built = Path(intermediate, _subfolder(triple, choice.profile))
    generated = _generated_scripts(program, built)
    link_map = map_asked_for(program, configs, triple, built)
    clues = Clues(
        name=program.target.name,
        system=f"Cargo, {triple or 'for the host'}",
        folder=program.folder,
        elf=elf,
        build=("cargo", *recipe.arguments(selection)),
        cannot_build=not _has_library(program.folder, triple, configs),
        flashing=Flashing(chip).or_else(flashing).or_else(_table_in(program.package.folder)),
        memory=(*_written_memory(program, elf), *((path,) for path in generated)),
        unstable=generated,
        map=link_map,
    )
    return clues, bool(triple and _BARE_TRIPLE.search(triple)) and program.package.name != "xtask"


def _has_library(folder: Path, triple: str | None, configs: Configs) -> bool:
    """Whether plain `cargo build` finds `core` here. If not, the user builds some other way."""
    if triple is None or _setting(configs, "unstable", "build-std"):
        return True
    library = ask_rustc(["--print=target-libdir", f"--target={triple}"], folder, os.environ)
    return bool(library) and Path(library).is_dir()


def _table_in(folder: Path) -> Flashing:
    tables = esp.tables_near(folder)
    return Flashing(table=tables[0] if len(tables) == 1 else None)


def _setting(configs: Configs, *keys: str) -> object:
    return next(filter(None, (value_at(config, *keys) for config in configs)), None)


def _configured_triple(configs: Configs) -> str | None:
    triple = os.environ.get("CARGO_BUILD_TARGET") or _setting(configs, "build", "target")
    triple = triple[0] if isinstance(triple, list) else triple
    return triple if isinstance(triple, str) else None


def _built_triple(program: Program, profile: str) -> str | None:
    """For projects that give --target by hand: the one that was built last."""
    folders = sorted(Path(program.workspace.target_directory).glob("*-*"))
    built = [f.name for f in folders if _elf(program, f.name, profile).is_file()]
    return max(built, key=lambda name: _elf(program, name, profile).stat().st_mtime, default=None)


def _subfolder(triple: str | None, profile: str) -> Path:
    folder = Path(triple or "").name.removesuffix(".json")
    return Path(folder, _PROFILE_FOLDERS.get(profile, profile))


def _elf(program: Program, triple: str | None, profile: str) -> Path:
    folder = Path(program.workspace.target_directory, _subfolder(triple, profile))
    folder /= "examples" if program.is_example else ""
    return folder / f"{program.target.name}{'.elf' * (triple or '').startswith('avr')}"


def _runner(configs: Configs, triple: str | None) -> object:
    """The triple's own runner, or else one that is set for a cfg(...) expression."""

    def conditional() -> Iterator[object]:
        for config in configs:
            targets = config.get("target")
            for key in targets if isinstance(targets, dict) else ():
                if key.startswith("cfg("):
                    yield value_at(targets, key, "runner")

    own = _setting(configs, "target", triple or "", "runner")
    runners = list(filter(None, conditional()))
    # The expressions are not evaluated, so of several, none can be trusted.
    return own or (runners[0] if triple and len(runners) == 1 else None)


def _with_chip(program: Program, selection: Selection, chip: str | None) -> Selection:
    """A project for several chips has a feature for each, and needs the one that it flashes."""
    if chip and chip in program.package.features and not _chip_feature(program, selection):
        return Selection(selection.default, (*selection.named, chip))
    return selection


def _chip_feature(program: Program, selection: Selection) -> str | None:
    package = program.package
    names = {entry.rpartition("/")[2] for entry in enabled(package.features, selection.roots)}
    for dependency in package.dependencies:
        if dependency.name.startswith("esp") and dependency.kind is None:
            names.update(dependency.features)
    chips = names & CHIPS.keys()
    return chips.pop() if len(chips) == 1 else None


def _chip_setting(configs: Configs, triple: str | None) -> str | None:
    """esp-idf-sys reads MCU, and each Xtensa chip has triples of its own."""
    mcu = _setting(configs, "env", "MCU")
    in_triple = (triple or "").partition("-")[2].partition("-")[0]
    return esp.esp_chip(value_at(mcu, "value") or mcu) or esp.esp_chip(in_triple)


def _written_memory(program: Program, elf: Path) -> Iterator[tuple[Path, ...]]:
    folders = (program.package.folder, Path(program.workspace.workspace_root))
    for folder in folders:
        yield existing([folder / "memory.x"])
    yield existing([elf.with_name(f"{elf.name}.map"), *(f / f"{elf.name}.map" for f in folders)])[
        :1
    ]
    yield existing(sorted([*folders[0].glob("*.x"), *folders[0].glob("*.ld")]))


def _generated_scripts(program: Program, output: Path) -> tuple[Path, ...]:
    """Those that build scripts wrote: the package's own first, then the newest."""
    package = program.package
    makers = {package.name, *(dependency.name for dependency in package.dependencies)}

    def maker(script: Path) -> str:
        folder, *inner = script.parent.parent.relative_to(output / "build").parts
        return folder if inner else folder.rpartition("-")[0]

    # Cargo's newer layout has build/NAME/HASH in place of build/NAME-HASH.
    found = (*output.glob("build/*/out/memory.x"), *output.glob("build/*/*/out/memory.x"))
    scripts = (path for path in found if maker(path) in makers)
    return tuple(
        sorted(existing(scripts), key=lambda p: (maker(p) != package.name, -p.stat().st_mtime))
    )
