"""The comment's word on the stack, for images whose frames or depths changed much."""

from collections.abc import Sequence

from sizer.model.review import Reviewed
from sizer.model.sizes import exact, signed
from sizer.model.stack_change import StackChange
from sizer.render.comment.sections import name
from sizer.render.document import Block, Heading, Paragraph, Part, Toned, joined
from sizer.render.views.stack_change import depth_words, overflow_words, thread_blocks

_MOST_IMAGES = 10
_MOST_ROWS = 2
_MOST_THREADS = 8


def stack_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    changes = [
        (entry.image.name, entry.image.diff.stack)
        for entry in images
        if entry.image.diff and entry.image.diff.stack
    ]
    changes.sort(key=lambda each: (not _any_overflows(each[1]), -abs(each[1].depth.delta)))
    shown = changes[: min(most, _MOST_IMAGES)]
    blocks: list[Block] = [Heading("Stack")] if shown else []
    for image, change in shown:
        blocks.append(Paragraph((name(image), *_told(change)), depth=1))
        blocks += thread_blocks(change, min(most, _MOST_THREADS))
    if shown and len(changes) > len(shown):
        blocks.append(Paragraph((f"… and {len(changes) - len(shown):,} more",), depth=1))
    return blocks


def _any_overflows(change: StackChange) -> bool:
    return change.overflows or any(thread.overflows for thread in change.threads)


def _told(change: StackChange) -> list[Part]:
    depth = change.depth
    what = depth_words(change)
    parts: list[Part] = [f": the {what} is {exact(depth.head)} ({signed(depth.delta)})"]
    if change.overflows:
        room = exact(change.available or 0)
        parts += (", and ", Toned(f"{overflow_words(change)} the {room}", "bad"))
    elif change.available is not None:
        parts.append(f" of {exact(change.available)}")
    for title, rows in (("Frames", change.frames), ("Depths", change.entries)):
        listed = joined((name(row.label), f" {signed(row.delta)}") for row in rows[:_MOST_ROWS])
        parts += (f". {title}: ", *listed) if rows else ()
    return [*parts, "."]
