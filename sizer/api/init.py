"""`sizer init`: write a first budget file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sizer.files import write_atomic
from sizer.image import normal_chip
from sizer.model.errors import SizerError
from sizer.processes import command_line
from sizer.projects.cargo.images import CargoOptions
from sizer.projects.clues import Flashing
from sizer.render.document import Block, Document, Heading, Name, Paragraph, Toned
from sizer.render.formats.text import draw_text
from sizer.workflows.init.draft import Draft, budget_file, draft_image, with_boards
from sizer.workflows.init.images import find_images
from sizer.workflows.project import BUDGET_FILE


def write_budget(folder: Path, elfs: Sequence[Path], chip: str | None, choice: CargoOptions) -> str:
    """Return a summary of what was written."""
    path = folder / BUDGET_FILE
    if not os.path.isdir(folder):  # noqa: PTH112
        raise SizerError(f"{folder} is not a folder", "Name the project, or its ELF with --elf.")
    _require_absent(path)
    home = folder.resolve()
    given = Flashing(chip and normal_chip(chip))
    drafts = [
        draft_image(replace(image, flashing=given.or_else(image.flashing)), home)
        for image in find_images(home, elfs or (), choice)
    ]
    drafts = with_boards(drafts, path)
    _require_absent(path)
    write_atomic(path, budget_file(drafts, path))
    return draw_text(_summary(path, drafts))


def _require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise SizerError(f"{path} already exists", "Edit it, or move it away to start again.")


def _summary(path: Path, drafts: Sequence[Draft]) -> Document:
    blocks: list[Block] = [Paragraph(("Wrote ", Name(str(path))))]
    for draft in drafts:
        blocks.append(Heading(f"[image.{draft.name}]"))
        blocks += (Paragraph((f"{label:<10}", Name(fact)), 1, True) for label, fact in draft.facts)
        blocks += (Paragraph((Toned(doubt, "warn"),), 1, True) for doubt in draft.doubts)
    check = command_line(["sizer", "check", *([] if path.parent == Path() else [path.as_posix()])])
    blocks.append(Paragraph(("Next: adjust the limits, and run ", Name(check))))
    return Document("sizer init", tuple(blocks))
