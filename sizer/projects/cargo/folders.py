"""Where Cargo is told to put its output, if not in the project's own target/."""

import os
import tomllib
from contextlib import suppress
from pathlib import Path

from sizer.files import read_text
from sizer.model.errors import SizerError


def config_files(folder: Path) -> list[Path]:
    """Cargo's configuration for a build in `folder`, the strongest first."""
    home = os.environ.get("CARGO_HOME") or os.path.expanduser("~/.cargo")  # noqa: PTH111
    folders = (*(above / ".cargo" for above in (folder, *folder.parents)), Path(home))
    files = (each / name for each in folders for name in ("config", "config.toml"))
    return [file for file in dict.fromkeys(files) if os.path.isfile(file)]  # noqa: PTH113


def output_folders(folder: Path) -> dict[str, Path]:
    """By the environment variable that overrides each."""
    found = {
        "CARGO_TARGET_DIR": _setting(
            folder, "target-dir", "CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"
        ),
        "CARGO_BUILD_BUILD_DIR": _setting(folder, "build-dir", "CARGO_BUILD_BUILD_DIR"),
    }
    # A template that names the workspace gives each worktree its own folder already.
    return {
        name: Path(os.path.normpath(path))
        for name, path in found.items()
        if path and "{workspace" not in str(path)
    }


def require_current(elf: Path, folder: Path) -> None:
    """Refuse an old file in target/, where Cargo now writes that file somewhere else."""
    target = output_folders(folder).get("CARGO_TARGET_DIR")
    parts = elf.resolve().parts
    if target is None or "target" not in parts or elf.resolve().is_relative_to(target.resolve()):
        return
    real = target.joinpath(*parts[len(parts) - parts[::-1].index("target") :])
    if real.is_file() and not (elf.is_file() and elf.stat().st_mtime >= real.stat().st_mtime):
        raise SizerError(
            f"Cargo's target folder is {target}, so it built {real} and not {elf}",
            "Set elf to that file, or add `--target-dir target` to build.",
        )


def _setting(folder: Path, key: str, *variables: str) -> Path | None:
    for variable in variables:
        if value := os.environ.get(variable):
            return folder / value
    for file in config_files(folder):
        # Cargo itself reports a broken file.
        with suppress(SizerError, ValueError, KeyError, TypeError):
            return file.parent.parent / str(tomllib.loads(read_text(file))["build"][key])
    return None
