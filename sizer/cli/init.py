import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sizer.cli import features as cargo
from sizer.cli import options as o
from sizer.model.errors import SizerError

if TYPE_CHECKING:
    from sizer.integrations.init.draft import Draft
    from sizer.render.document import Document


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The project.", show_default=False)
    ] = Path(),
    elfs: Annotated[
        list[Path] | None,
        typer.Option(
            "--elf", metavar="FILE", help="An image's ELF file, built or not. Repeatable."
        ),
    ] = None,
    chip: o.ChipOption = None,
    package: cargo.PackageOption = None,
    binary: cargo.BinaryOption = None,
    example: cargo.ExampleOption = None,
    target: cargo.TargetOption = None,
    profile: cargo.ProfileOption = "release",
    features: cargo.FeaturesOption = None,
    no_default: cargo.NoDefaultOption = False,
) -> None:
    """Write a first sizer.toml from what the project holds.

    It knows Cargo, ESP-IDF, Zephyr and PlatformIO projects, and any folder with an ELF file. It
    builds nothing and never overwrites.

    \b
    Examples:
      sizer init
      sizer init --package board --features esp32c6
      sizer init --elf build/app.elf
    """
    from dataclasses import replace

    from sizer.cli.output import working, write
    from sizer.files import write_atomic
    from sizer.image import normal_chip
    from sizer.integrations.cargo_features import Selection, feature_list
    from sizer.integrations.init.clues import Flashing
    from sizer.integrations.init.draft import budget_file, draft_image
    from sizer.integrations.init.project import find_images
    from sizer.integrations.init.rust import Choice
    from sizer.integrations.init.settings import BUDGET_FILE
    from sizer.render.text import draw_text

    path = folder / BUDGET_FILE
    if not os.path.isdir(folder):  # noqa: PTH112
        raise SizerError(f"{folder} is not a folder", "Name the project, or its ELF with --elf.")
    _require_absent(path)
    home = folder.resolve()
    given = Flashing(chip and normal_chip(chip))
    selection = Selection(not no_default, feature_list(features or ()))
    choice = Choice(package, binary, example, target, profile, selection)
    with working("Looking at the project"):
        drafts = [
            draft_image(replace(clues, flashing=given.or_else(clues.flashing)), home)
            for clues in find_images(home, elfs or (), choice)
        ]
    _require_absent(path)
    write_atomic(path, budget_file(drafts, path))
    write(draw_text(_summary(path, drafts)))


def _require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise SizerError(f"{path} already exists", "Edit it, or move it away to start again.")


def _summary(path: Path, drafts: Sequence["Draft"]) -> "Document":
    from sizer.render.document import Block, Document, Heading, Name, Paragraph, Toned

    blocks: list[Block] = [Paragraph(("Wrote ", Name(str(path))))]
    for draft in drafts:
        blocks.append(Heading(f"[image.{draft.name}]"))
        blocks += (Paragraph((f"{label:<10}", Name(fact)), 1, True) for label, fact in draft.facts)
        blocks += (Paragraph((Toned(doubt, "warn"),), 1, True) for doubt in draft.doubts)
    check = "sizer check" if path.parent == Path() else f"sizer check {shlex.quote(str(path))}"
    blocks.append(Paragraph(("Next: adjust the limits, and run ", Name(check))))
    return Document("sizer init", tuple(blocks))
