"""The savings that a failed check offers."""

from collections.abc import Sequence

from sizer.analysis.savings import largest_savings
from sizer.model.savings import Saving
from sizer.model.snapshot import Snapshot
from sizer.model.verdict import Verdict

_OFFERED = 3


def savings_for(head: Snapshot, verdicts: Sequence[Verdict]) -> tuple[Saving, ...]:
    """The largest in each space where a rule failed for too many bytes."""
    spaces = {verdict.space for verdict in verdicts if verdict.space and not verdict.warn}
    if not head.items:
        return ()
    return tuple(
        saving for space in sorted(spaces) for saving in largest_savings(head, space, _OFFERED)
    )
