"""The comment's word on the stack, for images whose frames or depths changed much."""

from collections.abc import Sequence

from sizer.model.review import Reviewed
from sizer.model.sizes import exact, signed
from sizer.model.stack_change import StackChange
from sizer.render.comment.sections import name
from sizer.render.document import Block, Heading, Paragraph, Part, Toned, joined
from sizer.render.views.stack_change import overflow_words, room_words

_MOST_IMAGES = 10
_MOST_ROWS = 2


def stack_blocks(images: Sequence[Reviewed], most: int) -> list[Block]:
    changes = [
        (entry.image.name, entry.image.diff.stack)
        for entry in images
        if entry.image.diff and entry.image.diff.stack
    ]
    changes.sort(key=lambda each: (not each[1].overflows, -abs(each[1].depth.delta)))
    shown = changes[: min(most, _MOST_IMAGES)]
    blocks: list[Block] = [Heading("Stack")] if shown else []
    blocks += (Paragraph((name(image), *_told(change)), depth=1) for image, change in shown)
    if shown and len(changes) > len(shown):
        blocks.append(Paragraph((f"… and {len(changes) - len(shown):,} more",), depth=1))
    return blocks


def _told(change: StackChange) -> list[Part]:
    depth = change.depth
    what = "depth" if change.complete else "deepest known path"
    parts: list[Part] = [f": the {what} is {exact(depth.head)} ({signed(depth.delta)})"]
    if change.overflows:
        room = exact(change.available or 0)
        parts += (", and ", Toned(f"{overflow_words(change)} the {room}", "bad"))
    elif change.available is not None:
        parts.append(f" of {exact(change.available)}")
    for thread in change.threads[:_MOST_ROWS]:
        delta = "new" if thread.base is None else signed(thread.head - thread.base)
        parts += (". The thread ", name(thread.label), f" takes {exact(thread.head)} ({delta}) ")
        parts.append(room_words(thread))
    for title, rows in (("Frames", change.frames), ("Depths", change.entries)):
        listed = joined((name(row.label), f" {signed(row.delta)}") for row in rows[:_MOST_ROWS])
        parts += (f". {title}: ", *listed) if rows else ()
    return [*parts, "."]
