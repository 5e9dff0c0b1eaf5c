"""Find the images of a Cargo project, with their chips, linker scripts and maps."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sizer.image import CHIPS
from sizer.projects.cargo.config import CargoConfig, ask_rustc
from sizer.projects.cargo.features import CargoCommand, FeatureFlags, baseline_of, enabled
from sizer.projects.cargo.workspace import CargoProgram, find_programs, read_workspace
from sizer.projects.clues import (
    Flashing,
    FoundImage,
    esp_chip,
    existing,
    from_espflash_toml,
    from_runner,
    from_sdkconfig,
    tables_near,
    text_of,
    value_at,
)

_PROFILE_FOLDERS = {"dev": "debug", "test": "debug", "bench": "release"}
_HOST = "host-tuple"  # what Cargo takes in place of this machine's own triple
_BARE_TRIPLE = re.compile(r"-none\b|-espidf|^avr")

# As in -Map=fw.map, -Wl,-Map,fw.map, or a pair of link arguments.
_ASKS_FOR_MAP = re.compile(r"""-Map(?:[=,]|\s+-C\s*link-arg=)([^\s"',\\]+)""")


@dataclass(frozen=True)
class CargoOptions:
    """What the user says about the build."""

    package: str | None = None
    binary: str | None = None
    example: str | None = None
    triple: str | None = None
    profile: str = "release"
    features: FeatureFlags = FeatureFlags()  # noqa: RUF009


def cargo_images(manifest: Path, choice: CargoOptions) -> list[FoundImage]:
    programs = find_programs(manifest, choice.package, choice.binary, choice.example)
    programs.sort(key=lambda program: (program.package.name, program.target.name))
    found = [_image(program, manifest, choice) for program in programs]
    # Beside firmware, a program for the host is a tool.
    return [image for image, is_firmware in found if is_firmware] or [image for image, _ in found]


def _image(program: CargoProgram, manifest: Path, choice: CargoOptions) -> tuple[FoundImage, bool]:
    if program.folder != manifest.parent:  # its own settings may name other folders
        workspace = read_workspace(Path(program.package.manifest_path))
        program = CargoProgram(workspace, program.package, program.target, program.folder)
    config = CargoConfig.of(program.folder)
    configured = config.triple(os.environ)
    triple = choice.triple or configured or _built_triple(program, choice.profile)
    flashing = (
        from_runner(_runner(config, triple), program.folder)
        .or_else(from_espflash_toml(program.package.folder))
        .or_else(from_sdkconfig(program.package.folder))
    )
    selection = _with_chip(program, baseline_of(program, choice.features), flashing.chip)
    chip = _chip_feature(program, selection) or _chip_setting(config, triple)
    recipe = CargoCommand(program, choice.profile, None if triple == configured else triple)
    if triple == _HOST:
        triple = ask_rustc(["--print=host-tuple"], program.folder, os.environ)
    elf = _elf(program, triple, choice.profile)
    intermediate = program.workspace.build_directory or program.workspace.target_directory
    built = Path(intermediate, _subfolder(triple, choice.profile))
    generated = _generated_scripts(program, built)
    link_map = _map_asked_for(program, config, triple, built)
    image = FoundImage(
        name=program.target.name,
        system=f"Cargo, {triple or 'for the host'}",
        folder=program.folder,
        elf=elf,
        build=("cargo", *recipe.arguments(selection)),
        cannot_build=not _has_library(program.folder, triple, config),
        flashing=Flashing(chip).or_else(flashing).or_else(_table_in(program.package.folder)),
        memory=(*_written_memory(program, elf), *((path,) for path in generated)),
        unstable=generated,
        map=link_map,
    )
    return image, bool(triple and _BARE_TRIPLE.search(triple)) and program.package.name != "xtask"


def _has_library(folder: Path, triple: str | None, config: CargoConfig) -> bool:
    """Whether plain `cargo build` finds `core` here. If not, the user builds some other way."""
    if triple is None or config.get("unstable", "build-std"):
        return True
    library = ask_rustc(["--print=target-libdir", f"--target={triple}"], folder, os.environ)
    return bool(library) and Path(library).is_dir()


def _table_in(folder: Path) -> Flashing:
    tables = tables_near(folder)
    return Flashing(table=tables[0] if len(tables) == 1 else None)


def _built_triple(program: CargoProgram, profile: str) -> str | None:
    """For projects that give --target by hand: the one that was built last."""
    folders = sorted(Path(program.workspace.target_directory).glob("*-*"))
    built = [f.name for f in folders if _elf(program, f.name, profile).is_file()]
    return max(built, key=lambda name: _elf(program, name, profile).stat().st_mtime, default=None)


def _subfolder(triple: str | None, profile: str) -> Path:
    folder = Path(triple or "").name.removesuffix(".json")
    return Path(folder, _PROFILE_FOLDERS.get(profile, profile))


def _elf(program: CargoProgram, triple: str | None, profile: str) -> Path:
    folder = Path(program.workspace.target_directory, _subfolder(triple, profile))
    if program.is_example:
        folder /= "examples"
    suffix = ".elf" if triple and triple.startswith("avr") else ""
    return folder / f"{program.target.name}{suffix}"


def _runner(config: CargoConfig, triple: str | None) -> object:
    """The triple's own runner, or else the only one that is set for a cfg(...) expression."""
    if triple is None:
        return None
    runners = config.for_target(triple, "runner")
    return config.get("target", triple, "runner") or (runners[0] if len(runners) == 1 else None)


def _with_chip(program: CargoProgram, selection: FeatureFlags, chip: str | None) -> FeatureFlags:
    """A project for several chips has a feature for each, and needs the one that it flashes."""
    if chip and chip in program.package.features and not _chip_feature(program, selection):
        return FeatureFlags(selection.default, (*selection.named, chip))
    return selection


def _chip_feature(program: CargoProgram, selection: FeatureFlags) -> str | None:
    package = program.package
    names = {entry.rpartition("/")[2] for entry in enabled(package.features, selection.roots)}
    for dependency in package.dependencies:
        if dependency.name.startswith("esp") and dependency.kind is None:
            names.update(dependency.features)
    chips = names & CHIPS.keys()
    return chips.pop() if len(chips) == 1 else None


def _chip_setting(config: CargoConfig, triple: str | None) -> str | None:
    """esp-idf-sys reads MCU, and each Xtensa chip has triples of its own."""
    mcu = config.get("env", "MCU")
    in_triple = (triple or "").partition("-")[2].partition("-")[0]
    return esp_chip(value_at(mcu, "value") or mcu) or esp_chip(in_triple)


def _written_memory(program: CargoProgram, elf: Path) -> Iterator[tuple[Path, ...]]:
    folders = (program.package.folder, Path(program.workspace.workspace_root))
    for folder in folders:
        yield existing([folder / "memory.x"])
    maps = existing(folder / f"{elf.name}.map" for folder in (elf.parent, *folders))
    yield maps[:1]
    yield existing(sorted([*folders[0].glob("*.x"), *folders[0].glob("*.ld")]))


def _generated_scripts(program: CargoProgram, output: Path) -> tuple[Path, ...]:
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


def _map_asked_for(
    program: CargoProgram, config: CargoConfig, triple: str | None, built: Path
) -> Path | None:
    """The link map that the build asks for. `built` holds the intermediate files."""
    given = os.environ.get("RUSTFLAGS")
    flags = [given] if given else config.rustflags(triple)
    for text in (*flags, *_script_texts(program, built)):
        for name in _ASKS_FOR_MAP.findall(text):
            # Cargo runs the linker at the top of the workspace.
            path = Path(os.path.normpath(Path(program.workspace.workspace_root, name)))
            # The path of OUT_DIR changes between builds, and a format string is no path yet.
            if "{" not in name and not path.is_relative_to(built / "build"):
                return path
    return None


def _script_texts(program: CargoProgram, built: Path) -> Iterable[str]:
    """What the package's build script printed, or before a build, what it says."""
    name = program.package.name
    printed = (*built.glob(f"build/{name}-*/output"), *built.glob(f"build/{name}/*/run/stdout"))
    newest = sorted(printed, key=os.path.getmtime)[-1:]
    text = text_of(newest[0] if newest else program.package.folder / "build.rs")
    return [line for line in text.splitlines() if not line.lstrip().startswith("//")]
