"""Ask Cargo what a workspace holds and which folders it builds in, and choose the program."""

import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct, field

from sizer.model.errors import SizerError
from sizer.model.text import did_you_mean
from sizer.processes import run

MANIFEST = "Cargo.toml"
# Cargo prefers the name without a suffix.
CONFIG_FILES = (".cargo/config", ".cargo/config.toml")
TOOLCHAIN_FILES = ("rust-toolchain", "rust-toolchain.toml")
# A question about a folder must not make rustup download the toolchain that it asks for.
NO_DOWNLOADS = {"RUSTUP_AUTO_INSTALL": "0"}
_MAX_ERROR_LENGTH = 600

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|()=])+""")
_FOLDER_IN_COMMAND = {
    "CARGO_TARGET_DIR": re.compile(
        rf"(?:--target-dir[=\s]\s*|CARGO_(?:BUILD_)?TARGET_DIR=)({_WORD.pattern})"
    ),
    "CARGO_BUILD_BUILD_DIR": re.compile(rf"CARGO_BUILD_BUILD_DIR=({_WORD.pattern})"),
}
_TOOLCHAIN = re.compile(r"\bcargo\s+(\+[\w.-]+)")


class CargoTarget(Struct, frozen=True):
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
    targets: tuple[CargoTarget, ...]
    features: dict[str, tuple[str, ...]]
    dependencies: tuple[Dependency, ...]
    default_run: str | None = None

    @property
    def folder(self) -> Path:
        return Path(self.manifest_path).parent

    def targets_of(self, kind: str) -> list[CargoTarget]:
        return [target for target in self.targets if kind in target.kind]


class Workspace(Struct, frozen=True):
    packages: tuple[Package, ...]  # its members only
    workspace_root: str
    target_directory: str
    build_directory: str | None = None  # for intermediate files; since Cargo 1.91
    workspace_default_members: tuple[str, ...] = ()


@dataclass(frozen=True)
class CargoProgram:
    """A binary or an example, and where Cargo has to run to build it."""

    workspace: Workspace
    package: Package
    target: CargoTarget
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


def first_error_in(stderr: str) -> str:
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
    return text if len(text) <= _MAX_ERROR_LENGTH else f"{text[:_MAX_ERROR_LENGTH]}…"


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
        raise SizerError(f"Cargo cannot read {manifest}: {first_error_in(done.stderr)}", fix)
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
) -> list[CargoProgram]:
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
        CargoProgram(workspace, member, target, _build_folder(member, manifest.parent))
        for member, target in found
        if name or member.default_run in (None, target.name)
    ]


def only_program(programs: Sequence[CargoProgram], manifest: Path) -> CargoProgram:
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


@dataclass(frozen=True)
class CargoFolders:
    run_in: Path  # where Cargo is run, which decides its configuration and toolchain
    workspace: Path
    target: Path  # the programs
    build: Path  # all that is made on the way to them


def cargo_folders(
    command: str, folder: Path, output: Path, env: Mapping[str, str], others: Sequence[Path] = ()
) -> list[CargoFolders]:
    """Each workspace that `command`, run in `folder`, may build. The likeliest is first.

    They are those of the folders that it names, of `folder`, and above the file `output`. If
    none of them holds `output`, the workspaces of the folders in `others` are added.
    """
    toolchain = toolchain_in(command)
    env = {**env, **NO_DOWNLOADS}
    for variable, pattern in _FOLDER_IN_COMMAND.items():
        for named in pattern.findall(command)[:1]:
            if not set(named) & set("$`~"):
                env[variable] = _unquoted(named)
    places = _places(command, folder, output)
    found = _workspaces(places, toolchain, env)
    if not any(output.is_relative_to(folders.target) for folders in found):
        further = {each: nearest_manifest(each) for each in others if each not in places}
        found += _workspaces(further, toolchain, env)
    return sorted(found, key=lambda folders: not output.is_relative_to(folders.target))


def toolchain_in(command: str) -> list[str]:
    """The command's +toolchain, as a list of one or none."""
    return _TOOLCHAIN.findall(command)[:1]


def _workspaces(
    places: Mapping[Path, Path | None], toolchain: Sequence[str], env: Mapping[str, str]
) -> list[CargoFolders]:
    found = []
    for run_in, manifest in places.items():
        if manifest is None:
            continue
        with suppress(SizerError):  # the build will say what is wrong, if it does use Cargo
            answer = read_workspace(manifest, toolchain, run_in=run_in, env=env)
            target = Path(os.path.normpath(answer.target_directory))
            build = Path(os.path.normpath(answer.build_directory or target))
            found.append(CargoFolders(run_in, Path(answer.workspace_root), target, build))
    return found


def _unquoted(word: str) -> str:
    return re.sub("[\"']", "", word)


def _places(command: str, folder: Path, output: Path) -> dict[Path, Path | None]:
    """Manifests, by the folder in which Cargo would be run for them."""
    places: dict[Path, Path | None] = {}
    here = folder
    words = [_unquoted(word) for word in _WORD.findall(command)]
    for before, word in zip(["", *words], words, strict=False):
        named = Path(os.path.normpath(here / word))
        if named.name == MANIFEST and os.path.isfile(named):  # noqa: PTH113
            places[here] = named
        elif before in ("cd", "pushd", "-C") and os.path.isdir(named):  # noqa: PTH112
            here = named
            places[here] = nearest_manifest(here)
    places.setdefault(folder, nearest_manifest(folder))
    # A script that changes folder by itself is given away by where its output lands.
    if above := nearest_manifest(output.parent):
        places.setdefault(above.parent, above)
    return places
