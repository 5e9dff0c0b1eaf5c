"""Ask Cargo what a workspace holds, and choose the program to build."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, field

from sizer.model.errors import SizerError
from sizer.model.suggestions import did_you_mean
from sizer.processes import run

MANIFEST = "Cargo.toml"
# Cargo prefers the name without a suffix.
CONFIG_FILES = (".cargo/config", ".cargo/config.toml")
TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
_LONGEST_COMPLAINT = 600


class Target(Struct, frozen=True):
    name: str
    kind: tuple[str, ...]
    required_features: tuple[str, ...] = field(name="required-features", default=())


class Dependency(Struct, frozen=True):
    name: str
    kind: str | None = None  # "dev" or "build"
    rename: str | None = None
    features: tuple[str, ...] = ()
    path: str | None = None

    @property
    def key(self) -> str:
        """What the manifest calls it, as in the feature "key/name"."""
        return self.rename or self.name


class Package(Struct, frozen=True):
    id: str
    name: str
    manifest_path: str
    targets: tuple[Target, ...]
    features: dict[str, tuple[str, ...]]
    dependencies: tuple[Dependency, ...]
    default_run: str | None = None

    @property
    def folder(self) -> Path:
        return Path(self.manifest_path).parent

    def targets_of(self, kind: str) -> list[Target]:
        return [target for target in self.targets if kind in target.kind]


class Workspace(Struct, frozen=True):
    packages: tuple[Package, ...]  # its members only
    workspace_root: str
    target_directory: str
    build_directory: str | None = None  # for intermediate files; since Cargo 1.91
    workspace_default_members: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """A binary or an example, and where Cargo has to run to build it."""

    workspace: Workspace
    package: Package
    target: Target
    folder: Path

    @property
    def is_example(self) -> bool:
        return "example" in self.target.kind

    def arguments(self) -> list[str]:
        """The fewest words that make `cargo build` build this program alone."""
        words = ["--package", self.package.name] if len(self.workspace.packages) > 1 else []
        if self.is_example:
            return [*words, "--example", self.target.name]
        if len(self.package.targets_of("bin")) > 1:
            return [*words, "--bin", self.target.name]
        return words


def cargo(
    folder: Path, arguments: Sequence[str], env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Run Cargo in `folder`, with exactly these variables or else with the user's."""
    settings = {**(user_environment() if env is None else env), "CARGO_TERM_COLOR": "never"}
    try:
        return run(["cargo", *arguments], folder, settings)
    except OSError as error:
        raise SizerError(
            f"cargo cannot be run: {error.strerror}", "Install Rust, and put cargo on PATH."
        ) from None


def user_environment() -> dict[str, str]:
    """A relative target folder starts where the user stands, and Cargo may run elsewhere."""
    target = os.environ.get("CARGO_TARGET_DIR")
    return {**os.environ, **({"CARGO_TARGET_DIR": str(Path(target).absolute())} if target else {})}


def complaint(stderr: str) -> str:
    """Cargo's first error and its causes, on one line."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    first = next((n for n, line in enumerate(lines) if line.startswith("error")), 0)
    lines = lines[first:]
    if "--- stderr" in lines:  # a build script's output, of which only this part says why
        lines = [f"{lines[0]}:", *lines[lines.index("--- stderr") + 1 :]]
    ends = ("stack backtrace:", "note: run with `RUST_BACKTRACE", "Usage:", "warning: build failed")
    last = next((n for n, line in enumerate(lines) if line.startswith(ends)), len(lines))
    return brief(" ".join(lines[:last]).removeprefix("error: "))


def brief(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_COMPLAINT else f"{text[:_LONGEST_COMPLAINT]}…"


def nearest_manifest(folder: Path) -> Path | None:
    manifests = (each / MANIFEST for each in (folder, *folder.parents))
    return next(filter(os.path.isfile, manifests), None)


def find_manifest(given: Path | None) -> Path:
    """The manifest that is named, by file or folder, or else the nearest one above."""
    if given is None:
        here = Path.cwd()
        if manifest := nearest_manifest(here):
            return manifest
        raise SizerError(
            f"there is no {MANIFEST} in {here} or above it",
            "Run this inside a Cargo project, or give --manifest-path. For another build system, "
            "price an option with --variant NAME=TEXT.",
        )
    manifest = given / MANIFEST if os.path.isdir(given) else given  # noqa: PTH112
    if not os.path.isfile(manifest):  # noqa: PTH113
        raise SizerError(f"{manifest} does not exist", f"Give the path of a {MANIFEST}.")
    return manifest.parent.resolve() / manifest.name


def read_workspace(
    manifest: Path,
    toolchain: Sequence[str] = (),
    *,
    run_in: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Workspace:
    """The workspace, with the folders of a build that is run in `run_in` or beside `manifest`.

    This needs no network and writes nothing, since dependencies are not resolved.
    """
    arguments = ["metadata", "--format-version=1", "--no-deps", f"--manifest-path={manifest}"]
    done = cargo(run_in or manifest.parent, [*toolchain, *arguments], env)
    fix = f"Make `cargo metadata --no-deps` work in {manifest.parent}."
    if done.returncode:
        raise SizerError(f"Cargo cannot read {manifest}: {complaint(done.stderr)}", fix)
    try:
        return msgspec.json.decode(done.stdout, type=Workspace)
    except msgspec.DecodeError as error:
        raise SizerError(f"Cargo's account of {manifest} cannot be read: {error}", fix) from None


def find_programs(
    manifest: Path,
    package: str | None = None,
    binary: str | None = None,
    example: str | None = None,
    toolchain: Sequence[str] = (),
) -> list[Program]:
    """All the programs that fit. A member's manifest means its own, if it has any."""
    if binary and example:
        raise SizerError("--bin and --example cannot be given together", "Choose one program.")
    workspace = read_workspace(manifest, toolchain)
    packages = list(workspace.packages)
    if package:
        packages = [member for member in packages if member.name == package]
        if not packages:
            names = (member.name for member in workspace.packages)
            raise unknown(f"the workspace of {manifest}", "package", package, names)
    kind, name = ("example", example) if example else ("bin", binary)
    found = [(member, target) for member in packages for target in member.targets_of(kind)]
    if name:
        names = (target.name for _, target in tuple(found))
        found = [(member, target) for member, target in found if target.name == name]
        if not found:
            raise unknown(package or str(manifest), "example" if example else "binary", name, names)
    if manifest.parent != Path(workspace.workspace_root):
        found = [pair for pair in found if pair[0].folder == manifest.parent] or found
    return [
        Program(workspace, member, target, _build_folder(member, manifest.parent))
        for member, target in found
        if name or member.default_run in (None, target.name)
    ]


def only_program(programs: Sequence[Program], manifest: Path) -> Program:
    usual = [p for p in programs if p.package.id in p.workspace.workspace_default_members]
    programs = usual or programs
    if not programs:
        raise SizerError(
            f"{manifest} has no binary to measure",
            "Name a program that links the library, with --example or --package.",
        )
    if len(programs) > 1:
        choices = "; ".join(sorted(" ".join(program.arguments()) for program in programs))
        raise SizerError(f"{manifest} has several programs", f"Choose one: {choices}.")
    return programs[0]


def unknown(owner: str, kind: str, name: str, names: Iterable[str]) -> SizerError:
    known = sorted(set(names))
    choice = f"Choose from {brief(', '.join(known))}." if known else "It has none."
    return SizerError(f'{owner} has no {kind} "{name}"', did_you_mean(name, known) + choice)


def _build_folder(package: Package, start: Path) -> Path:
    """Cargo reads its settings from where it runs, and a board often has its own."""
    for folder in (package.folder, *package.folder.parents):
        if start.is_relative_to(folder):
            break
        if any((folder / name).is_file() for name in (*CONFIG_FILES, *TOOLCHAIN_FILES)):
            return package.folder
    return start
