"""On ESP, the few bytes that would make the image a whole flash page shorter."""

from collections.abc import Iterator

from sizer.analysis.savings.program import Program
from sizer.model.savings import Figure, Saving
from sizer.model.sizes import exact

_MOST_OF_GAIN = 0.5


def find(program: Program) -> Iterator[Saving]:
    """Its bytes are padding, which is in no item. So it is no Finding, and no part of a plan."""
    drop = program.snapshot.image.drop
    if program.space == "flash" and drop and drop.shrink <= _MOST_OF_GAIN * drop.bytes:
        holds = "code" if "text" in drop.section else "constants and strings"
        yield Saving(
            rule="page",
            subject=f"a flash page after {holds}",
            bytes=drop.bytes,
            figure=Figure.COUNTED,
            how=f"Take {exact(drop.shrink)} of {holds} out of the segment that starts with "
            f"{drop.section}, by any of the other savings. The padding after it then goes too",
            of="image",
        )
