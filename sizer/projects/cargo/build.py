"""Build one program with Cargo, and learn from its JSON messages what came of it."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from sizer.locks import turn_in
from sizer.model.errors import SizerError
from sizer.projects.cargo.features import Selection
from sizer.projects.cargo.metadata import Program, Target, brief, cargo, complaint, user_environment

# Any date would do. It is fixed so that Cargo can reuse the last run's work.
_EPOCH = "1704067200"
_OWN_FLAGS = {
    "--features": "-F", "--no-default-features": "", "--package": "-p", "--bin": "",
    "--example": "", "--profile": "", "--release": "-r", "--manifest-path": "",
}  # fmt: skip
_REFUSED_FLAGS = {
    "--target-dir": "Set CARGO_TARGET_DIR instead; sizer builds in a folder inside it.",
    "--artifact-dir": "Leave it out: it would be left holding some feature's build.",
    "--all-features": "Name the features that are always on with --features.",
    "--message-format": "Leave it out: sizer reads Cargo's JSON messages.",
    "--workspace": "Choose one program with --package.",
}
_LINKER_REASON = re.compile(r"error|overflowed|will not fit|undefined|cannot (find|open)")


class _Place(Struct):
    file_name: str
    line_start: int
    is_primary: bool


class _Diagnostic(Struct):
    level: str
    message: str
    spans: tuple[_Place, ...] = ()
    children: tuple["_Diagnostic", ...] = ()


class _Message(Struct):
    reason: str
    package_id: str = ""
    target: Target | None = None
    features: tuple[str, ...] = ()
    filenames: tuple[str, ...] = ()
    executable: str | None = None
    message: _Diagnostic | None = None


@dataclass(frozen=True)
class Crate:
    name: str  # of its package
    features: tuple[str, ...]


@dataclass(frozen=True)
class Built:
    elf: Path
    features: tuple[str, ...]  # of the program's package
    crates: tuple[Crate, ...]  # those compiled for the device


@dataclass(frozen=True)
class Recipe:
    """All that the builds of one run share."""

    program: Program
    profile: str = "release"
    triple: str | None = None
    toolchain: tuple[str, ...] = ()  # such as ("+esp",)
    extra: tuple[str, ...] = ()

    def arguments(self, selection: Selection) -> list[str]:
        profile = ["--release"] if self.profile == "release" else ["--profile", self.profile]
        triple = ["--target", self.triple] if self.triple else []
        chosen = (*profile, *triple, *self.program.arguments(), *selection.arguments())
        return [*self.toolchain, "build", *chosen, *self.extra]

    def command(self, selection: Selection) -> str:
        return shlex.join(["cargo", *self.arguments(selection)])


def check_extra(arguments: Sequence[str]) -> None:
    """Refuse arguments for Cargo that would undo what sizer chooses."""
    for word in arguments:
        flag = word.partition("=")[0] if word.startswith("--") else word[:2]
        if flag and flag in (*_OWN_FLAGS, *_OWN_FLAGS.values()):
            raise SizerError(f"{flag} cannot come after --", "Give it to sizer, before the --.")
        if flag in _REFUSED_FLAGS:
            raise SizerError(f"{flag} cannot be passed to Cargo", _REFUSED_FLAGS[flag])


@contextmanager
def turn_to_build(recipe: Recipe, progress: Callable[[str], None]) -> Iterator[None]:
    """Keep other runs out of the target folder. Cargo's own lock ends before a file is measured."""
    folder = _target_folder(recipe.program)
    folder.mkdir(parents=True, exist_ok=True)
    with turn_in(folder, progress):
        yield


def _target_folder(program: Program) -> Path:
    # In the usual folder, the last build would be left for the user to flash or check unawares.
    return Path(program.workspace.target_directory) / "sizer"


def build(recipe: Recipe, selection: Selection) -> Built:
    """Raises SizerError with the first error. The ELF file lasts until the next build."""
    program = recipe.program
    target_dir = _target_folder(program)
    arguments = recipe.arguments(selection)
    arguments += ["--message-format=json", f"--target-dir={target_dir}"]
    done = cargo(program.folder, arguments, _environment(program))
    messages = list(_messages(done.stdout))
    if done.returncode:
        silent = f"cargo ended with status {done.returncode}"
        raise SizerError(_first_error(messages) or complaint(done.stderr) or silent)
    artifacts = [message for message in messages if message.reason == "compiler-artifact"]
    linked = {
        message.executable: message.features
        for message in artifacts
        if message.executable
        and message.package_id == program.package.id
        and message.target
        and (message.target.name, message.target.kind) == (program.target.name, program.target.kind)
    }
    if len(linked) != 1:
        raise SizerError(
            f"Cargo linked {len(linked)} programs named {program.target.name}, and one is needed",
            "Build for a single --target, and choose a program that has an entry point.",
        )
    path, features = linked.popitem()
    # The triple, or for the host the profile. Build scripts have dependencies of their own.
    device = Path(os.path.relpath(path, target_dir)).parts[0]
    crates = tuple(
        Crate(_package_name(message.package_id), message.features)
        for message in artifacts
        if any(device in Path(file).parts for file in message.filenames)
    )
    return Built(Path(path), features, crates)


def _package_name(package_id: str) -> str:
    """From "URL#name@1.0", from "URL/name#1.0", or before Cargo 1.77 from "name 1.0 (URL)"."""
    if package_id.endswith(")"):
        return package_id.partition(" ")[0]
    url, _, fragment = package_id.rpartition("#")
    name, at, _ = fragment.partition("@")
    return name if at else url.partition("?")[0].rpartition("/")[2]


def _environment(program: Program) -> dict[str, str]:
    defaults = {"SOURCE_DATE_EPOCH": _EPOCH}
    if any(dependency.name.startswith("esp-idf-") for dependency in program.package.dependencies):
        # esp-idf-sys would look for sdkconfig.defaults in the folder above the target folder.
        defaults["CARGO_WORKSPACE_DIR"] = program.workspace.workspace_root
    unset = {name: value for name, value in defaults.items() if not os.environ.get(name)}
    return user_environment() | unset


def _messages(stdout: str) -> Iterator[_Message]:
    for line in stdout.split("\n"):
        # Procedural macros can print here too.
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=_Message)


def _first_error(messages: Sequence[_Message]) -> str:
    diagnostics = (message.message for message in messages if message.message)
    error = next((found for found in diagnostics if found.level.startswith("error")), None)
    if error is None:
        return ""
    if place := next((span for span in error.spans if span.is_primary), None):
        return brief(f"{place.file_name}:{place.line_start}: {error.message}")
    # A failed link has no place. Its notes hold the whole command line, and then the reason.
    said = (line for note in error.children for line in note.message.splitlines())
    reasons = (line for line in said if _LINKER_REASON.search(line) and '" "' not in line)
    return brief(next(reasons, error.message))
