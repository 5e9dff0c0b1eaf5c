"""The files that an image's build makes."""

import os
from pathlib import Path

from sizer.budget import ImageBudget

OUTPUT_KEYS = ("elf", "bin", "map")


def folder_of(image: ImageBudget) -> Path:
    """Where the image's command runs."""
    return image.file.parent.resolve()


def outputs_of(image: ImageBudget) -> dict[str, Path]:
    """Absolute paths, by their keys in the budget file."""
    named = {key: getattr(image, key) for key in OUTPUT_KEYS}
    return {key: absolute(path, image) for key, path in named.items() if path}


def main_key(image: ImageBudget) -> str:
    """The key of the file that is measured. The others are checked against that one."""
    return "elf" if image.elf else "bin"


def main_output(image: ImageBudget) -> Path:
    return outputs_of(image)[main_key(image)]


def main_name(image: ImageBudget) -> str:
    """That file as the user knows it."""
    return Path(getattr(image, main_key(image))).as_posix()


def absolute(path: Path, image: ImageBudget) -> Path:
    """Links below the budget's folder are not followed: a worktree may not have them."""
    folder = image.file.parent
    inside = path.is_relative_to(folder) and path.is_absolute() == folder.is_absolute()
    return Path(os.path.normpath(folder.resolve() / path.relative_to(folder) if inside else path))
