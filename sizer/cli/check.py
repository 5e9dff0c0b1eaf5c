from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sizer.cli import options as o

if TYPE_CHECKING:
    from sizer.model.verdict import Check


def command(
    budget_file: Annotated[
        Path,
        typer.Argument(metavar="[BUDGET_FILE]", help="Default: sizer.toml.", show_default=False),
    ] = Path("sizer.toml"),
    base: Annotated[
        str | None,
        typer.Option(
            "--base",
            metavar="DIR|GIT_REF",
            help="Compare with a folder of snapshots, or with the commit where HEAD left this ref.",
        ),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option("--image", metavar="NAME", help="Check only this image. Repeatable."),
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option("--save", metavar="DIR", help="Save each image's snapshot as DIR/NAME.json."),
    ] = None,
    cache: Annotated[
        Path | None,
        typer.Option(
            "--cache",
            metavar="DIR",
            help="Where snapshots of commits are kept. Default: .sizer/cache by the budget file.",
        ),
    ] = None,
    no_build: Annotated[
        bool,
        typer.Option("--no-build", help="Take head's files as they are. A base is still built."),
    ] = False,
    top: o.TopOption = None,
    output_format: o.FormatOption = o.Format.text,
    output: o.OutputOption = None,
    chart: o.ChartOption = None,
) -> None:
    """Hold each image against its budget. Exits with 1 if a rule is broken.

    \b
    Examples:
      sizer check
      sizer check --base main
      sizer check firmware/sizer.toml --image c6 --save snapshots
      sizer check --base snapshots --format json -o report.json
    """
    from sizer.cli.output import Result, emit, say
    from sizer.integrations.check import run_check
    from sizer.model.errors import SizerError
    from sizer.render.check import check_document, check_records

    if base is not None and not base.strip():
        raise SizerError("--base is empty", "Give a folder of snapshots or a git ref.")
    if chart:
        from sizer.render.charts import require_chart_path

        require_chart_path(chart)
    check = run_check(
        budget_file,
        base=base,
        images=images or (),
        save=save,
        cache=cache,
        build=not no_build,
        progress=say,
        show_builds=True,
    )

    def page() -> str:
        from sizer.render.html import check_page

        return check_page(_cut(check, top))

    notes = [*check.notes, *(f"{i.name}: {note}" for i in check.images for note in i.notes)]
    result = Result(
        lambda: _cut(check, top),
        lambda: check_document(check, top),
        lambda: check_records(check),
        page,
    )
    for note in notes:
        say(f"note: {note}")
    emit(result, output_format, output)
    if output:
        emit(result, o.Format.text, None)
    if chart:
        from sizer.render.charts import save_check_chart

        save_check_chart(check, chart)
    errors = [image for image in check.images if image.error]
    for image in errors:
        say(f"error: {image.name}: {image.error}")
    raise typer.Exit(2 if errors else 0 if check.ok else 1)


def _cut(check: "Check", top: int | None) -> "Check":
    from msgspec.structs import replace

    from sizer.analysis.tally import cut

    if not top:
        return check
    images = []
    for image in check.images:
        diff, proof = image.diff, image.proof
        diff = diff and replace(diff, rows=cut(diff.rows, top), causes=diff.causes[:top])
        proof = proof and replace(proof, residue=proof.residue[:top], causes=proof.causes[:top])
        images.append(replace(image, diff=diff, proof=proof))
    return replace(check, images=tuple(images))
