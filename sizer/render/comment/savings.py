"""The comment's ways to get bytes back, for images that failed for their size."""

from collections.abc import Sequence

from sizer.model.review import Reviewed
from sizer.render.comment.parts import name
from sizer.render.document import Block, Fold, Heading, Paragraph
from sizer.render.views.savings import brief

_MOST_IMAGES = 5
_MOST_SAVINGS = 6  # three of flash and three of RAM


def saving_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    """The first image's are open, and those of others are folded."""
    failed = [entry.image for entry in images if entry.image.savings][: min(most, _MOST_IMAGES)]
    blocks: list[Block] = [Heading("Largest savings")] if failed else []
    for image in failed:
        title = ("In ", name(image.name), ":")
        entries = [Paragraph(brief(saving), depth=1) for saving in image.savings[:_MOST_SAVINGS]]
        blocks += [Paragraph(title), *entries] if image is failed[0] else [Fold(title, (*entries,))]
    return blocks
