"""The folders that a shell command's run of Cargo writes to. Cargo itself is asked."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sizer.model.errors import SizerError
from sizer.projects.cargo.metadata import MANIFEST, nearest_manifest, read_workspace

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|[^\s"';&|()=])+""")
_FOLDER_IN_COMMAND = {
    "CARGO_TARGET_DIR": re.compile(
        rf"(?:--target-dir[=\s]\s*|CARGO_(?:BUILD_)?TARGET_DIR=)({_WORD.pattern})"
    ),
    "CARGO_BUILD_BUILD_DIR": re.compile(rf"CARGO_BUILD_BUILD_DIR=({_WORD.pattern})"),
}
_TOOLCHAIN = re.compile(r"\bcargo\s+(\+[\w.-]+)")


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
    toolchain = _TOOLCHAIN.findall(command)[:1]
    # A guess at a workspace must not make rustup download the toolchain that it asks for.
    env = {**env, "RUSTUP_AUTO_INSTALL": "0"}
    for variable, pattern in _FOLDER_IN_COMMAND.items():
        for named in pattern.findall(command)[:1]:
            if not set(named) & set("$`~"):
                env[variable] = _unquoted(named)
    places = _places(command, folder, output)
    found = _ask(places, toolchain, env)
    if not any(output.is_relative_to(folders.target) for folders in found):
        further = {each: nearest_manifest(each) for each in others if each not in places}
        found += _ask(further, toolchain, env)
    return sorted(found, key=lambda folders: not output.is_relative_to(folders.target))


def _ask(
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
