"""Lay out the commit that `bisect` found, with its diff."""

from sizer.analysis.trend import commit_label
from sizer.model.bisect import Bisection
from sizer.render.document import Block, Document, Name, Paragraph, Toned
from sizer.render.views.sizes import diff_document


def bisection_document(found: Bisection, top: int | None) -> Document:
    commit = commit_label(found.commit)
    builds = f"{found.builds:,} build{'' if found.builds == 1 else 's'}"
    blocks: list[Block] = [
        Paragraph((Toned("First bad commit: ", "strong"), Name(commit), f" {found.subject}")),
        Paragraph((f"There, {found.reason}. ", Toned(f"Found in {builds}.", "faint")), tight=True),
    ]
    if found.unbuilt:
        listed = Name(" ".join(commit_label(each) for each in found.unbuilt))
        doubt = "The cause may be in a commit just before it that does not build: "
        blocks.append(Paragraph((Toned(doubt, "warn"), listed), tight=True))
    return Document(
        f"First bad commit: {commit}", (*blocks, *diff_document(found.diff, top).blocks)
    )
