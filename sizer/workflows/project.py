"""Find the budget file of the project that the user is in, and the image that is meant."""

from collections.abc import Sequence
from pathlib import Path

from sizer.budget import Budget, ImageBudget, read_budget
from sizer.model.errors import SizerError
from sizer.model.text import did_you_mean

BUDGET_FILE = "sizer.toml"


def nearest_budget_file() -> Path | None:
    """That of the current folder or one above it, up to the top of the repository."""
    here = Path.cwd()
    for depth, folder in enumerate((here, *here.parents)):
        if (folder / BUDGET_FILE).is_file():
            return Path(*[".."] * depth, BUDGET_FILE)
        if (folder / ".git").exists():
            break
    return None


def open_budget(path: Path | None) -> Budget:
    found = path or nearest_budget_file()
    if found is None:
        raise SizerError(
            f"there is no {BUDGET_FILE} here or above, to say what is built and how",
            "Run `sizer init`, or name the file with --budget.",
        )
    return read_budget(found)


def chosen_images(budget: Budget, names: Sequence[str]) -> list[ImageBudget]:
    """The images of these names, or all of them."""
    for name in names:
        if name not in budget.images:
            raise SizerError(
                f'{budget.path} has no image "{name}"',
                f"{did_you_mean(name, budget.images)}Its images are: {', '.join(budget.images)}.",
            )
    return [image for name, image in budget.images.items() if not names or name in names]


def chosen_image(budget: Budget, name: str | None) -> ImageBudget:
    image, *others = chosen_images(budget, [name] if name else [])
    if others:
        raise SizerError(
            f"{budget.path} has several images",
            f"Choose one with --image: {', '.join(budget.images)}.",
        )
    return image


def require_build(image: ImageBudget) -> ImageBudget:
    if not image.build:
        raise SizerError(f"there is no command to build {image.name}", f"Set build {image.where}.")
    return image
