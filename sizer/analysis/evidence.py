"""Say which evidence was used that the user did not name."""

from collections.abc import Iterator
from posixpath import commonpath, dirname

from sizer.model.snapshot import Basis, Snapshot

_MOST_LISTED = 3


def found_evidence(snapshot: Snapshot, basis: Basis) -> Iterator[str]:
    if snapshot.found_map and "map" in basis:
        yield f"Libraries are named from {snapshot.found_map}, which lies beside it."
    used = snapshot.archives if "archives" in basis else ()
    if len(used) > _MOST_LISTED:
        is_near = not any(path.startswith("/") or path[1:2] == ":" for path in used)
        folder = commonpath([dirname(path) for path in used]) if is_near else ""
        yield f"Libraries are named from {len(used)} archives in {folder or 'its build'}."
    elif used:
        yield f"Libraries are named from {', '.join(used)}."
