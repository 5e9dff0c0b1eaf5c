"""`sizer check`: hold each image against its budget."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from sizer.analysis.diff import cut_diff
from sizer.api.answer import Answer
from sizer.api.arguments import as_names
from sizer.api.builds import StrPath
from sizer.budget import ImageBudget
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import Check
from sizer.render.charts import save_chart
from sizer.render.html import Checked, check_page
from sizer.render.views.check import check_document, check_records
from sizer.workflows.check import run_check


def check(
    budget_file: StrPath = "sizer.toml",
    *,
    base: StrPath | None = None,
    images: Sequence[str] = (),
    save: StrPath | None = None,
    build: bool = True,
) -> Check:
    """Run the gate. An image that could not be checked has `error` set, and is not `ok`.

    sizer.check("sizer.toml", base="main").ok
    """
    return answer_check(budget_file, base=base, images=images, save=save, build=build).data


def answer_check(
    budget_file: StrPath,
    *,
    base: StrPath | None,
    images: Sequence[str],
    save: StrPath | None,
    build: bool,
    save_code: bool = False,
    cache: StrPath | None = None,
    top: int | None = None,
    progress: Callable[[str], None] | None = None,
    notes: Sequence[str] = (),
    for_page: bool = False,
) -> Answer[Check]:
    """With `progress`, builds also write to stderr. `notes` are the caller's, for the report."""
    builds: dict[str, Checked] = {}

    def keep_for_page(image: ImageBudget, head: Snapshot, before: Snapshot | None) -> None:
        if for_page:
            builds[image.name] = Checked(image, head, before)

    whole = run_check(
        budget_file,
        base=base,
        images=as_names(images),
        save=save,
        save_code=save_code,
        cache=cache,
        build=build,
        progress=progress or (lambda message: None),
        show_builds=progress is not None,
        on_judged=keep_for_page,
    )
    whole = replace(whole, notes=(*notes, *whole.notes))
    shown = _cut(whole, top) if top else whole
    # A note may start with the ELF file's name, which is often the image's too.
    image_notes = (
        f"{image.name}: {note.removeprefix(f'{image.name}: ')}"
        for image in whole.images
        for note in image.notes
    )
    return Answer(
        data=shown,
        document=lambda: check_document(whole, top),
        records=lambda: check_records(whole),
        page=lambda: check_page(whole, builds, top),
        chart=lambda path: save_chart(whole, path),
        notes=(*whole.notes, *image_notes),
        ok=whole.ok,
        errors=[f"{image.name}: {image.error}" for image in whole.images if image.error],
    )


def _cut(check: Check, top: int) -> Check:
    images = []
    for image in check.images:
        diff, proof = image.diff and cut_diff(image.diff, top), image.proof
        proof = proof and replace(proof, residue=proof.residue[:top])
        images.append(replace(image, diff=diff, proof=proof))
    return replace(check, images=tuple(images))
